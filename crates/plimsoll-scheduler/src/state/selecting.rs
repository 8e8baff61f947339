//! Objects that select pods, found from a pod.

use foldhash::HashMap;
use plimsoll_model::{Key, Meta, Selector};
use slab::Slab;

use super::selector_index::{IndexKey, SelectorIndex, keys_within};
use crate::id::id_type;

/// Objects that select pods in their own namespace, such as Services, each with a value `T`.
pub struct Selecting<T> {
    ids: HashMap<Key, EntryId>,
    entries: Slab<Entry<T>>,
    index: SelectorIndex<EntryId>,
}

id_type!(EntryId);

struct Entry<T> {
    key: Key,
    selector: Selector,
    index_keys: Vec<IndexKey>,
    value: T,
}

impl<T> Default for Selecting<T> {
    fn default() -> Self {
        Self { ids: HashMap::default(), entries: Slab::new(), index: SelectorIndex::default() }
    }
}

impl<T> Selecting<T> {
    /// Adds or replaces the object with this namespace and name, or with `None` removes it.
    pub fn set(&mut self, key: Key, object: Option<(Selector, T)>) {
        if let Some(id) = self.ids.remove(&key) {
            let old = self.entries.remove(id.index());
            self.index.remove(id, old.index_keys);
        }
        if let Some((selector, value)) = object {
            let id = EntryId::new(self.entries.vacant_key());
            let index_keys = self.index.insert_selector(id, Some(&key.namespace), &selector);
            self.ids.insert(key.clone(), id);
            self.entries.insert(Entry { key, selector, index_keys, value });
        }
    }

    /// The value of the object with this namespace and name.
    pub fn get(&self, key: &Key) -> Option<&T> {
        self.ids.get(key).map(|id| &self.entries[id.index()].value)
    }

    pub(crate) fn selector(&self, key: &Key) -> Option<&Selector> {
        self.ids.get(key).map(|id| &self.entries[id.index()].selector)
    }

    /// The selector and the value of each object that selects the pod.
    pub fn selecting<'a>(&'a self, pod: &'a Meta) -> impl Iterator<Item = (&'a Selector, &'a T)> {
        let candidates = self.index.find(keys_within(Some(&pod.namespace), &pod.labels));
        candidates
            .into_iter()
            .map(|id| &self.entries[id.index()])
            .filter(|entry| entry.key.namespace == pod.namespace && entry.selector.matches(&pod.labels))
            .map(|entry| (&entry.selector, &entry.value))
    }
}

use foldhash::HashMap;
use plimsoll_model::{Key, Meta, Selector};
use slab::Slab;

use super::selector_index::{Anchor, AnchorIndex, anchors_of_pod};

/// Objects that select pods in their own namespace, such as Services, found from a pod.
pub struct Selecting<T> {
    ids: HashMap<Key, usize>,
    entries: Slab<Filed<T>>,
    index: AnchorIndex,
}

struct Filed<T> {
    key: Key,
    selector: Selector,
    anchors: Vec<Anchor>,
    value: T,
}

impl<T> Default for Selecting<T> {
    fn default() -> Self {
        Self { ids: HashMap::default(), entries: Slab::new(), index: AnchorIndex::default() }
    }
}

impl<T> Selecting<T> {
    /// Adds, replaces or, with `None`, removes the object.
    pub fn set(&mut self, key: Key, object: Option<(Selector, T)>) {
        if let Some(id) = self.ids.remove(&key) {
            self.index.remove(id, self.entries.remove(id).anchors);
        }
        if let Some((selector, value)) = object {
            let anchors = self.index.insert_selector(self.entries.vacant_key(), Some(&key.namespace), &selector);
            self.ids.insert(key.clone(), self.entries.insert(Filed { key, selector, anchors, value }));
        }
    }

    pub fn get(&self, key: &Key) -> Option<&T> {
        self.ids.get(key).map(|id| &self.entries[*id].value)
    }

    pub(crate) fn selector(&self, key: &Key) -> Option<&Selector> {
        self.ids.get(key).map(|id| &self.entries[*id].selector)
    }

    pub fn selecting<'a>(&'a self, pod: &'a Meta) -> impl Iterator<Item = (&'a Selector, &'a T)> {
        let candidates = self.index.find(anchors_of_pod(&pod.namespace, &pod.labels));
        candidates
            .into_iter()
            .map(|id| &self.entries[id])
            .filter(|entry| entry.key.namespace == pod.namespace && entry.selector.matches(&pod.labels))
            .map(|entry| (&entry.selector, &entry.value))
    }
}

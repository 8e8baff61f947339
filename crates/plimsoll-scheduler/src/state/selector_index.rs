//! Finds the selectors that may match a pod, and the pods that a selector may match, without trying them all.
//!
//! A pod has many keys, and a selector has a few of which each pod that it matches has one. Either side can be filed
//! under its keys, and looked up by the other's. Keys are hashes: a collision only adds a candidate, and callers test
//! each candidate.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use plimsoll_model::{Labels, Operator, Requirement, Selector, Str};

use super::maps::remove_if;

/// The hash of a namespace or of none, together with a label, a label's key alone, or neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct IndexKey(u64);

impl IndexKey {
    fn new(namespace: Option<&Str>, label_key: Option<&Str>, label_value: Option<&Str>) -> Self {
        Self(FixedState::default().hash_one((namespace, label_key, label_value)))
    }
}

/// Every key under which a selector that matches this pod can be filed.
pub(crate) fn keys_of_pod<'a>(namespace: &'a Str, labels: &'a Labels) -> impl Iterator<Item = IndexKey> {
    keys_within(Some(namespace), labels).chain(keys_within(None, labels))
}

/// Those of a pod's keys that are for the selectors of its own namespace, or with `None` for those of any.
pub(super) fn keys_within<'a>(namespace: Option<&'a Str>, labels: &'a Labels) -> impl Iterator<Item = IndexKey> {
    let keys_of_label = move |(key, value)| {
        [IndexKey::new(namespace, Some(key), Some(value)), IndexKey::new(namespace, Some(key), None)]
    };
    labels.iter().flat_map(keys_of_label).chain(std::iter::once_with(move || IndexKey::new(namespace, None, None)))
}

/// Keys of which each matching pod has exactly one, from the requirement whose keys `cost` least.
pub(super) fn keys_of_selector(
    namespace: Option<&Str>,
    selector: &Selector,
    cost: impl Fn(IndexKey) -> usize,
) -> Vec<IndexKey> {
    let requirements = |operator| selector.0.iter().filter(move |requirement| requirement.operator == operator);
    let keys_of_values = |requirement: &Requirement| {
        let key_of = |value| IndexKey::new(namespace, Some(&requirement.key), Some(value));
        let mut keys: Vec<_> = requirement.values.iter().map(key_of).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    };
    let total_cost = |keys: &Vec<IndexKey>| keys.iter().map(|key| cost(*key)).sum::<usize>();
    if let Some(cheapest) = requirements(Operator::In).map(keys_of_values).min_by_key(total_cost) {
        return cheapest;
    }
    let required_label = requirements(Operator::Exists).next().map(|requirement| &requirement.key);
    vec![IndexKey::new(namespace, required_label, None)]
}

/// The ids of pods or of selectors, filed by key.
pub(crate) struct SelectorIndex<Id>(HashMap<IndexKey, Bucket<Id>>);

/// Most keys, such as that of a label with a pod's own name, have a single id.
enum Bucket<Id> {
    One(Id),
    Many(Box<HashSet<Id>>),
}

impl<Id> Default for SelectorIndex<Id> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<Id: Copy + Ord + Hash> SelectorIndex<Id> {
    /// How many ids are filed under the key.
    pub(super) fn n_under(&self, key: IndexKey) -> usize {
        match self.0.get(&key) {
            None => 0,
            Some(Bucket::One(_)) => 1,
            Some(Bucket::Many(ids)) => ids.len(),
        }
    }

    pub(super) fn insert(&mut self, id: Id, keys: impl IntoIterator<Item = IndexKey>) {
        for key in keys {
            let bucket = self.0.entry(key).or_insert(Bucket::One(id));
            match bucket {
                Bucket::One(only) if *only == id => {}
                Bucket::One(only) => *bucket = Bucket::Many(Box::new(HashSet::from_iter([*only, id]))),
                Bucket::Many(ids) => {
                    ids.insert(id);
                }
            }
        }
    }

    /// Files a selector under its least crowded keys, and returns those for [`Self::remove`].
    pub(crate) fn insert_selector(&mut self, id: Id, namespace: Option<&Str>, selector: &Selector) -> Vec<IndexKey> {
        let keys = keys_of_selector(namespace, selector, |key| self.n_under(key));
        self.insert(id, keys.iter().copied());
        keys
    }

    pub(crate) fn remove(&mut self, id: Id, keys: impl IntoIterator<Item = IndexKey>) {
        for key in keys {
            remove_if(&mut self.0, key, |bucket| match bucket {
                Bucket::One(only) => *only == id,
                Bucket::Many(ids) => ids.remove(&id) && ids.is_empty(),
            });
        }
    }

    /// The ids under any of the keys, each once and in order.
    pub(crate) fn find(&self, keys: impl IntoIterator<Item = IndexKey>) -> Vec<Id> {
        let mut found = Vec::new();
        if self.0.is_empty() {
            return found;
        }
        for key in keys {
            match self.0.get(&key) {
                None => {}
                Some(Bucket::One(id)) => found.push(*id),
                Some(Bucket::Many(ids)) => found.extend(ids.iter()),
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

//! Finds the selectors that may match a pod, and the pods that a selector may match, without trying them all.
//!
//! Both sides are filed under hashes. A collision only adds a candidate, and callers test each candidate.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashSet};
use plimsoll_model::{Labels, Operator, Selector, Str};

use super::nodes::remove_if;

/// A namespace or any, with a label, a label key or neither.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Anchor(u64);

fn anchor(namespace: Option<&Str>, key: Option<&Str>, value: Option<&Str>) -> Anchor {
    Anchor(FixedState::default().hash_one((namespace, key, value)))
}

/// Every anchor under which a selector that matches this pod can be filed.
pub(crate) fn anchors_of_pod<'a>(namespace: &'a Str, labels: &'a Labels) -> impl Iterator<Item = Anchor> {
    [Some(namespace), None].into_iter().flat_map(|namespace| {
        let of_label =
            move |(key, value)| [anchor(namespace, Some(key), Some(value)), anchor(namespace, Some(key), None)];
        labels.iter().flat_map(of_label).chain([anchor(namespace, None, None)])
    })
}

/// Anchors of which each matching pod has exactly one, from the requirement whose anchors `cost` least.
pub(crate) fn anchors_of_selector(
    namespace: Option<&Str>,
    selector: &Selector,
    cost: impl Fn(Anchor) -> usize,
) -> Vec<Anchor> {
    let with = |operator| selector.0.iter().filter(move |requirement| requirement.operator == operator);
    let by_value = with(Operator::In).map(|requirement| {
        let mut anchors: Vec<_> =
            requirement.values.iter().map(|v| anchor(namespace, Some(&requirement.key), Some(v))).collect();
        anchors.sort_unstable_by_key(|anchor| anchor.0);
        anchors.dedup();
        anchors
    });
    by_value
        .min_by_key(|anchors| anchors.iter().map(|anchor| cost(*anchor)).sum::<usize>())
        .unwrap_or_else(|| vec![anchor(namespace, with(Operator::Exists).next().map(|r| &r.key), None)])
}

/// Ids, filed by anchor.
#[derive(Default)]
pub(crate) struct AnchorIndex(HashMap<Anchor, Bucket>);

/// Most anchors, such as a label with a pod's own name, have a single id.
enum Bucket {
    One(u32),
    Many(Box<HashSet<u32>>),
}

impl AnchorIndex {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn n_at(&self, anchor: Anchor) -> usize {
        match self.0.get(&anchor) {
            None => 0,
            Some(Bucket::One(_)) => 1,
            Some(Bucket::Many(ids)) => ids.len(),
        }
    }

    pub(crate) fn insert(&mut self, id: usize, anchors: impl IntoIterator<Item = Anchor>) {
        let id = id as u32;
        for anchor in anchors {
            match self.0.entry(anchor).or_insert(Bucket::One(id)) {
                Bucket::One(only) if *only == id => {}
                Bucket::Many(ids) => drop(ids.insert(id)),
                bucket @ &mut Bucket::One(only) => *bucket = Bucket::Many(Box::new([only, id].into_iter().collect())),
            }
        }
    }

    /// Files a selector under its least crowded anchors, and returns those for [`Self::remove`].
    pub(crate) fn insert_selector(&mut self, id: usize, namespace: Option<&Str>, selector: &Selector) -> Vec<Anchor> {
        let anchors = anchors_of_selector(namespace, selector, |anchor| self.n_at(anchor));
        self.insert(id, anchors.iter().copied());
        anchors
    }

    pub(crate) fn remove(&mut self, id: usize, anchors: impl IntoIterator<Item = Anchor>) {
        for anchor in anchors {
            remove_if(&mut self.0, anchor, |bucket| match bucket {
                Bucket::One(only) => *only as usize == id,
                Bucket::Many(ids) => ids.remove(&(id as u32)) && ids.is_empty(),
            });
        }
    }

    /// The ids under any of the anchors, each once and in order.
    pub(crate) fn find(&self, anchors: impl IntoIterator<Item = Anchor>) -> Vec<usize> {
        let mut found = Vec::new();
        if self.is_empty() {
            return found;
        }
        for anchor in anchors {
            match self.0.get(&anchor) {
                None => {}
                Some(Bucket::One(id)) => found.push(*id as usize),
                Some(Bucket::Many(ids)) => found.extend(ids.iter().map(|id| *id as usize)),
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

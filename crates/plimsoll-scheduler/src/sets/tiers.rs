use super::{NodeId, NodeSet};

/// A value for each of some nodes, as disjoint, non-empty sets of nodes that share one.
///
/// Scores that come from labels and counts take few distinct values, so each is worked out once for a whole tier.
#[derive(Clone, Debug)]
pub(crate) struct Tiers<T>(Vec<(T, NodeSet)>);

impl<T: Copy + PartialOrd> Tiers<T> {
    pub(crate) fn uniform(nodes: NodeSet, value: T) -> Self {
        let mut tiers = Self(Vec::with_capacity(4));
        tiers.push(nodes, value);
        tiers
    }

    /// Adds nodes that are in no tier yet.
    pub(crate) fn push(&mut self, nodes: NodeSet, value: T) {
        if !nodes.is_empty() {
            self.0.push((value, nodes));
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (T, &NodeSet)> {
        self.0.iter().map(|(value, nodes)| (*value, nodes))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn value_of(&self, node: NodeId) -> Option<T> {
        self.iter().find(|(_, nodes)| nodes.contains(node)).map(|(value, _)| value)
    }

    /// Changes the value of those nodes that are in `nodes`.
    pub(crate) fn update(&mut self, nodes: &NodeSet, change: impl Fn(T) -> T) {
        for i in 0..self.0.len() {
            let (value, tier) = &mut self.0[i];
            if tier.is_subset(nodes) {
                *value = change(*value);
            } else if tier.intersects(nodes) {
                let split = (change(*value), tier.and(nodes));
                tier.subtract(nodes);
                self.0.push(split);
            }
        }
    }

    /// Folds each node's value in `other` into its value here. `neutral` is the one that changes nothing.
    pub(crate) fn combine<U: Copy + PartialOrd>(&mut self, other: &Tiers<U>, neutral: U, fold: impl Fn(T, U) -> T) {
        for (theirs, nodes) in other.iter().filter(|(value, _)| *value != neutral) {
            self.update(nodes, |ours| fold(ours, theirs));
        }
        self.merge();
    }

    pub(crate) fn map<U: Copy + PartialOrd>(self, change: impl Fn(T) -> U) -> Tiers<U> {
        let mut tiers = Tiers(self.0.into_iter().map(|(value, nodes)| (change(value), nodes)).collect());
        tiers.merge();
        tiers
    }

    /// Unites tiers of equal value, and puts the highest first.
    pub(crate) fn merge(&mut self) {
        self.0.sort_unstable_by(|a, b| b.0.partial_cmp(&a.0).unwrap_or(std::cmp::Ordering::Equal));
        self.0.dedup_by(|later, kept| {
            let equal = later.0 == kept.0;
            if equal {
                kept.1.unite(&later.1);
            }
            equal
        });
    }
}

impl Tiers<i64> {
    /// The least and the greatest value.
    pub(crate) fn range(&self) -> (i64, i64) {
        let values = || self.iter().map(|(value, _)| value);
        (values().min().unwrap_or(0), values().max().unwrap_or(0))
    }
}

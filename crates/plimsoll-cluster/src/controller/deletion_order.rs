//! The order in which a ReplicaSet deletes its pods.
//!
//! Upstream: `ActivePodsWithRanks.Less` in `pkg/controller/controller_utils.go`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use plimsoll_model::Str;

use super::replica::{Replica, Replicas};
use super::spec::RevisionId;
use crate::ids::PodIndex;

/// A pod's rank depends on how many of the workload's pods share its node. The pods of one node keep their order as
/// that number changes, so only the first of each node is ranked against the other nodes'.
#[derive(Default)]
pub(super) struct DeletionOrder {
    /// For each revision, the first pod of each node.
    firsts: BTreeMap<RevisionId, BTreeMap<Rank, Option<Str>>>,
    /// The pods that have no node are under `None`.
    by_node: HashMap<Option<Str>, Neighbours>,
}

/// The workload's pods on one node, by revision. Their ranks here leave `n_on_node` out.
#[derive(Default)]
struct Neighbours(BTreeMap<RevisionId, BTreeSet<Rank>>);

/// The least goes first. The fields are in the order in which they decide.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    is_bound: bool,
    is_ready: bool,
    deletion_cost: i32,
    n_on_node: Reverse<usize>,
    ready_since: Reverse<Option<i64>>,
    pod: Reverse<PodIndex>,
}

impl Neighbours {
    /// The whole ranks of one revision's pods, in order.
    fn ranks(&self, revision: RevisionId) -> impl Iterator<Item = Rank> {
        let n_on_node = Reverse(self.0.values().map(BTreeSet::len).sum());
        self.0.get(&revision).into_iter().flatten().map(move |rank| Rank { n_on_node, ..*rank })
    }

    fn firsts(&self) -> impl Iterator<Item = (RevisionId, Rank)> {
        self.0.keys().filter_map(|revision| Some((*revision, self.ranks(*revision).next()?)))
    }
}

impl DeletionOrder {
    pub(super) fn of(replicas: &Replicas) -> Self {
        let mut order = Self::default();
        for (pod, replica) in replicas {
            order.set(*pod, replica, true);
        }
        order
    }

    /// Adds a pod, or takes out one that was added as this replica.
    pub(super) fn set(&mut self, pod: PodIndex, replica: &Replica, is_present: bool) {
        let rank = Rank {
            is_bound: replica.node.is_some(),
            is_ready: replica.ready_since.is_some(),
            deletion_cost: replica.deletion_cost,
            n_on_node: Reverse(0),
            ready_since: Reverse(replica.ready_since),
            pod: Reverse(pod),
        };
        let neighbours = self.by_node.entry(replica.node.clone()).or_default();
        for (revision, first) in neighbours.firsts() {
            self.firsts.entry(revision).or_default().remove(&first);
        }
        let ranks = neighbours.0.entry(replica.revision).or_default();
        if is_present {
            ranks.insert(rank);
        } else if ranks.remove(&rank) && ranks.is_empty() {
            neighbours.0.remove(&replica.revision);
        }
        for (revision, first) in neighbours.firsts() {
            self.firsts.entry(revision).or_default().insert(first, replica.node.clone());
        }
        if neighbours.0.is_empty() {
            self.by_node.remove(&replica.node);
        }
    }

    /// Up to `count` of a revision's pods, in the order in which they are deleted.
    pub(super) fn first(&self, revision: RevisionId, count: usize) -> Vec<PodIndex> {
        // A node whose first pod is not among the first `count` nodes' has none that is early enough.
        let nodes = self.firsts.get(&revision).into_iter().flatten().take(count).map(|(_, node)| &self.by_node[node]);
        let mut ranks: Vec<Rank> = nodes.flat_map(|neighbours| neighbours.ranks(revision).take(count)).collect();
        ranks.sort_unstable();
        ranks.into_iter().take(count).map(|rank| rank.pod.0).collect()
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::format_str;

    use super::super::replica::Slot;
    use super::*;

    #[test]
    fn agrees_with_a_sort_of_all_pods() {
        let mut rng = fastrand::Rng::with_seed(3);
        let revisions = [RevisionId(0), RevisionId(1)];
        let mut order = DeletionOrder::default();
        let mut pods: BTreeMap<PodIndex, Replica> = BTreeMap::new();
        for _ in 0..2000 {
            let pod = PodIndex::new(rng.usize(..60));
            if let Some(old) = pods.remove(&pod) {
                order.set(pod, &old, false);
            } else {
                let node = (rng.u8(..6) > 0).then(|| format_str!("n{}", rng.u8(..5)));
                let replica = Replica {
                    revision: revisions[rng.usize(..2)],
                    slot: Slot::Any,
                    is_running: node.is_some(),
                    ready_since: node.as_ref().filter(|_| rng.bool()).map(|_| rng.i64(0..3)),
                    node,
                    deletion_cost: rng.i32(0..2),
                    is_available: false,
                };
                order.set(pod, &replica, true);
                pods.insert(pod, replica);
            }
            let revision = revisions[rng.usize(..2)];
            let count = rng.usize(1..12);
            let mut sorted: Vec<_> = pods.iter().filter(|(_, it)| it.revision == revision).collect();
            sorted.sort_by_key(|(pod, it)| {
                let n_on_node = pods.values().filter(|other| it.node.is_some() && other.node == it.node).count();
                let is_ready = it.ready_since.is_some();
                (it.node.is_some(), is_ready, it.deletion_cost, Reverse((n_on_node, it.ready_since, **pod)))
            });
            let expected: Vec<_> = sorted.into_iter().take(count).map(|(pod, _)| *pod).collect();
            assert_eq!(order.first(revision, count), expected);
        }
    }
}

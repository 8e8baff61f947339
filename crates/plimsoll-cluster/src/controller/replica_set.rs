//! The ReplicaSet controller: it keeps a number of pods, and chooses which to delete.
//!
//! Upstream: `pkg/controller/replicaset/replica_set.go`.

use std::collections::BTreeMap;

use super::deletion_order::DeletionOrder;
use super::replica::{NewPod, Replica, Replicas, Slot, Step};
use super::spec::{RevisionId, Spec};
use crate::ids::PodIndex;

/// A workload's pods by revision.
#[derive(Default)]
pub(super) struct ReplicaSets {
    counts: BTreeMap<RevisionId, Counts>,
    /// Most workloads never shrink, so this is built at the first deletion.
    deletion_order: Option<DeletionOrder>,
}

#[derive(Default)]
struct Counts {
    n_pods: usize,
    n_available: u32,
}

impl ReplicaSets {
    pub(super) fn add(&mut self, pod: PodIndex, replica: &Replica) {
        let counts = self.counts.entry(replica.revision).or_default();
        counts.n_pods += 1;
        counts.n_available += u32::from(replica.is_available);
        if let Some(order) = &mut self.deletion_order {
            order.set(pod, replica, true);
        }
    }

    pub(super) fn remove(&mut self, pod: PodIndex, replica: &Replica) {
        let Some(counts) = self.counts.get_mut(&replica.revision) else { return };
        counts.n_pods -= 1;
        counts.n_available -= u32::from(replica.is_available);
        if counts.n_pods == 0 {
            self.counts.remove(&replica.revision);
        }
        if let Some(order) = &mut self.deletion_order {
            order.set(pod, replica, false);
        }
    }

    pub(super) fn n_pods(&self, revision: RevisionId) -> usize {
        self.counts.get(&revision).map_or(0, |counts| counts.n_pods)
    }

    pub(super) fn n_available(&self, revision: RevisionId) -> u32 {
        self.counts.get(&revision).map_or(0, |counts| counts.n_available)
    }

    /// One sync for a workload that keeps a number of pods and never replaces them: a ReplicaSet, or a Job.
    pub(super) fn step(&mut self, spec: &Spec, replicas: &Replicas) -> Step {
        let n_wanted = spec.replicas as usize;
        let new_pod = NewPod { revision: spec.latest, slot: Slot::Any };
        let mut step = Step { create: vec![new_pod; n_wanted.saturating_sub(replicas.len())], ..Step::default() };
        for &revision in spec.revisions.keys() {
            let n_surplus = replicas.len().saturating_sub(n_wanted + step.delete.len());
            step.delete.extend(self.pods_to_delete(revision, n_surplus, replicas));
        }
        step
    }

    /// Up to `count` of a revision's pods, in the order in which they are deleted.
    pub(super) fn pods_to_delete(&mut self, revision: RevisionId, count: usize, replicas: &Replicas) -> Vec<PodIndex> {
        if count == 0 {
            return Vec::new();
        }
        if count >= self.n_pods(revision) && self.deletion_order.is_none() {
            return replicas.iter().filter(|(_, replica)| replica.revision == revision).map(|(pod, _)| *pod).collect();
        }
        self.deletion_order.get_or_insert_with(|| DeletionOrder::of(replicas)).first(revision, count)
    }
}

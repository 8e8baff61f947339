//! Placed pods that are alike, so that what is true of one is worked out once for all of them.

use plimsoll_model::{Labels, Pod, PodSpec, Release, Shared, Str};
use slab::Slab;

use super::requests::PodRequests;
use crate::id::id_type;
use crate::sets::NodeId;

id_type! {
    /// A [`ReplicaGroup`].
    pub(crate) GroupId
}

id_type! {
    /// A pod among those of its [`ReplicaGroup`].
    pub(super) MemberId
}

id_type! {
    /// A query of incoming pods, for which placed pods are counted.
    pub(crate) QueryId
}

id_type! {
    /// An affinity or anti-affinity term that placed pods carry.
    pub(crate) TermId
}

/// A placed pod's group, and its place in it.
#[derive(Clone, Copy)]
pub(super) struct Membership {
    pub(super) group: GroupId,
    pub(super) member: MemberId,
}

/// What placed pods must share to count alike everywhere.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct GroupKey {
    pub(super) namespace: Str,
    pub(super) labels: Labels,
    pub(super) spec: Shared<PodSpec>,
    pub(super) is_terminating: bool,
    release: Release,
}

impl GroupKey {
    pub(super) fn of(pod: &Pod, release: Release) -> Self {
        Self {
            namespace: pod.meta.namespace.clone(),
            labels: pod.meta.labels.clone(),
            spec: pod.held_spec(release),
            release,
            is_terminating: pod.meta.terminating,
        }
    }

    pub(super) fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }
}

/// The placed pods that have the same namespace, labels and spec, as a workload's replicas do.
pub(crate) struct ReplicaGroup {
    pub(super) key: GroupKey,
    pub(crate) requests: PodRequests,
    pub(crate) has_host_ports: bool,
    pub(crate) has_volumes: bool,
    /// The queries that count these pods.
    pub(crate) queries: Vec<QueryId>,
    /// The affinity and anti-affinity terms that these pods carry.
    pub(crate) terms: Vec<TermId>,
    /// For each [`MemberId`], the pod's node, or `None` while the pod is not counted.
    pub(super) members: Slab<Option<NodeId>>,
}

impl ReplicaGroup {
    /// A group that has no members yet.
    pub(super) fn new(key: GroupKey, queries: Vec<QueryId>, terms: Vec<TermId>) -> Self {
        let requests = PodRequests::of_placed(&key.spec, key.release);
        let has_host_ports = key.spec.host_ports(key.release).next().is_some();
        let has_volumes = !key.spec.volumes.is_empty();
        Self { key, requests, has_host_ports, has_volumes, queries, terms, members: Slab::with_capacity(1) }
    }

    pub(crate) fn release(&self) -> Release {
        self.key.release
    }

    /// The node of each member that is counted.
    pub(super) fn hosts(&self) -> impl Iterator<Item = NodeId> {
        self.members.iter().filter_map(|(_, node)| *node)
    }
}

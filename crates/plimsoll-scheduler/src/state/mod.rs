//! What the scheduler knows of the cluster and shares among its plugins. Every index here follows adds, updates and
//! removals. What a single plugin needs is in that plugin's module.
//!
//! Upstream: `pkg/scheduler/backend/cache/cache.go`.

mod attachments;
mod conflicts;
mod devices;
mod maps;
mod matcher;
mod node_info;
mod node_rules;
mod nodes;
mod objects;
mod pod_counts;
mod replica_groups;
mod requests;
mod resources;
mod selecting;
mod selector_index;
mod storage;

use std::sync::Arc;

use plimsoll_model::{Node, Pod, Release, ResourceList, Str};
use slab::Slab;

pub(crate) use attachments::{Attachments, Driver, VolumeSource};
pub(crate) use conflicts::ConflictIndex;
pub(crate) use devices::{Demand, Devices};
pub(crate) use matcher::PodMatcher;
pub(crate) use node_info::{Allocation, NodeInfo, NodeInfos};
pub(crate) use node_rules::{NodeRule, NodeRules, RuleId};
pub(crate) use nodes::Nodes;
pub(crate) use pod_counts::{PodCounts, PodQuery, TermKind};
pub(crate) use replica_groups::{QueryId, ReplicaGroup, TermId};
pub(crate) use requests::{PodRequests, Resource};
pub(crate) use resources::{JournalMark, Resources};
pub use selecting::Selecting;
pub(crate) use selector_index::{IndexKey, SelectorIndex, keys_of_pod};
pub use storage::Storage;
pub(crate) use storage::named_claims;

use crate::id::id_type;
use crate::sets::{Delta, NodeId};
use objects::NodeStorage;
use replica_groups::Membership;

/// When this many nodes change their labels between two decisions, it is cheaper to drop the queries than to keep
/// every count up to date.
const MANY_NODES: usize = 8;

id_type! {
    /// The handle of a pod that is on a node or nominated for one. It may be given to another pod once this one is
    /// removed.
    pub PodId
}

/// How a pod is tied to its node.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// The pod is bound or assumed there, and takes room.
    Running,
    /// The pod has preempted there. It takes no room: the filters add it for as long as they need.
    Nominated,
}

/// A pod that is on a node or nominated for one.
pub(crate) struct PlacedPod {
    pub(crate) pod: Arc<Pod>,
    pub(crate) node: NodeId,
    pub(crate) priority: i32,
    pub(crate) placement: Placement,
    membership: Membership,
}

/// A node that has been added, replaced or removed.
pub(crate) struct NodeUpdate {
    pub(crate) id: NodeId,
    pub(crate) old: Option<Arc<Node>>,
    pub(crate) new: Option<Arc<Node>>,
}

/// The nodes, the pods on them, the storage objects and the devices.
#[derive(Default)]
pub(crate) struct ClusterState {
    pub(crate) release: Release,
    pub(crate) nodes: Nodes,
    pub(crate) node_rules: NodeRules,
    pub(crate) resources: Resources,
    pub(crate) pod_counts: PodCounts,
    pub(crate) storage: Storage,
    pub(crate) attachments: Attachments,
    pub(crate) devices: Devices,
    pub(crate) nominated_pods: Vec<PodId>,
    pods: Slab<PlacedPod>,
    pods_by_node: Vec<Vec<PodId>>,
    node_storage: NodeStorage,
    /// How many nodes have changed their labels since the last decision.
    pub(crate) n_relabelled_nodes: usize,
    /// Rises with every change, so that a failure is known to hold for as long as this stays the same.
    pub(crate) version: u64,
    /// Whether something has changed that pod classes have built in, so that they must be compiled again.
    pub(crate) classes_are_stale: bool,
}

impl ClusterState {
    pub(crate) fn new(release: Release) -> Self {
        Self { release, ..Self::default() }
    }

    pub(crate) fn placed(&self, id: PodId) -> &PlacedPod {
        &self.pods[id.index()]
    }

    pub(crate) fn group_of(&self, placed: &PlacedPod) -> &ReplicaGroup {
        self.pod_counts.group(placed.membership.group)
    }

    /// The pods that take room on the node, in the order in which they came.
    pub(crate) fn pods_on(&self, node: NodeId) -> &[PodId] {
        self.pods_by_node.get(node.index()).map_or(&[], Vec::as_slice)
    }

    /// Every pod that takes room on a node.
    pub(crate) fn running_pods(&self) -> impl Iterator<Item = &PlacedPod> {
        self.pods.iter().map(|(_, placed)| placed).filter(|placed| placed.placement == Placement::Running)
    }

    /// Starts to keep the set of nodes that pass the rule, unless it is kept already.
    pub(crate) fn intern_rule(&mut self, rule: NodeRule) -> RuleId {
        self.node_rules.intern(rule, &self.nodes)
    }

    /// Starts to keep the counts of the pods that match the query, unless they are kept already.
    pub(crate) fn intern_query(&mut self, query: PodQuery) -> QueryId {
        self.pod_counts.intern_query(query, &self.nodes, &mut self.node_rules)
    }

    /// Drops the rules and queries, which exist only for pod classes.
    pub(crate) fn forget_rules_and_queries(&mut self) {
        self.pod_counts.forget_queries();
        self.node_rules = NodeRules::default();
        self.classes_are_stale = false;
    }

    /// Adds, replaces or, with `None`, removes a node. Its pods stay until they are removed themselves.
    fn set_node(&mut self, name: &Str, new: Option<Arc<Node>>) -> NodeUpdate {
        let id = self.nodes.acquire_id(name);
        let old = self.nodes.get(id).cloned();
        match &new {
            Some(node) => self.resources.set_allocatable(id, &node.allocatable),
            None => self.resources.set_allocatable(id, &ResourceList::default()),
        }
        // Where the node's labels or taints change, so does where its pods count.
        let is_same_topology = nodes::same_topology(old.as_deref(), new.as_deref());
        let pods_to_recount = if is_same_topology { Vec::new() } else { self.pods_on(id).to_vec() };
        for &pod in &pods_to_recount {
            self.count_in_domains(pod, Delta::Remove);
        }
        let is_relabelled = old.as_ref().map(|node| &node.meta.labels) != new.as_ref().map(|node| &node.meta.labels);
        let shared_before = if is_relabelled { self.pod_counts.shared_domains_of(id, &self.nodes) } else { Vec::new() };
        self.nodes.replace(id, new.clone());
        self.devices.forget_node(id);
        if is_relabelled {
            self.n_relabelled_nodes += 1;
            if self.n_relabelled_nodes == MANY_NODES {
                self.pod_counts.forget_queries();
                self.classes_are_stale = true;
            }
            self.pod_counts.update_domains_of(id, &shared_before, &self.nodes);
        }
        for &pod in &pods_to_recount {
            self.count_in_domains(pod, Delta::Add);
        }
        // The reference taken above takes the place of the old node's, and is the new node's if there is one.
        if old.is_some() {
            self.nodes.release_id(id);
        }
        if new.is_none() {
            self.nodes.release_id(id);
        }
        NodeUpdate { id, old, new }
    }

    /// Puts a pod on a node, or nominates it for one.
    pub(crate) fn add_pod(&mut self, pod: Arc<Pod>, node: NodeId, placement: Placement) -> PodId {
        self.version += 1;
        self.nodes.acquire_id_again(node);
        let membership = self.pod_counts.join_group(&pod, self.release);
        let id = PodId::new(self.pods.insert(PlacedPod { priority: pod.priority(), pod, node, placement, membership }));
        if placement == Placement::Nominated {
            self.nominated_pods.push(id);
            return id;
        }
        if self.pods_by_node.len() <= node.index() {
            self.pods_by_node.resize_with(node.index() + 1, Vec::new);
        }
        self.pods_by_node[node.index()].push(id);
        self.resources.count_pod(node, &self.pod_counts.group(membership.group).requests, Delta::Add);
        self.count_pod(id, Delta::Add);
        id
    }

    /// Takes a pod off its node, or ends its nomination.
    pub(crate) fn remove_pod(&mut self, id: PodId) -> Arc<Pod> {
        self.version += 1;
        let &PlacedPod { node, placement, membership, .. } = self.placed(id);
        match placement {
            Placement::Nominated => self.nominated_pods.retain(|other| *other != id),
            Placement::Running => {
                self.count_pod(id, Delta::Remove);
                self.resources.count_pod(node, &self.pod_counts.group(membership.group).requests, Delta::Remove);
                self.pods_by_node[node.index()].retain(|other| *other != id);
            }
        }
        self.pod_counts.leave_group(membership);
        self.nodes.release_id(node);
        self.pods.remove(id.index()).pod
    }

    /// Counts a pod in or out of everything but its node's [`NodeInfo`].
    pub(crate) fn count_pod(&mut self, id: PodId, delta: Delta) {
        self.count_in_domains(id, delta);
        let placed = &self.pods[id.index()];
        if self.pod_counts.group(placed.membership.group).has_volumes {
            for source in VolumeSource::all_of(&placed.pod) {
                self.attachments.count(source, placed.node, delta, &self.storage);
            }
        }
    }

    fn count_in_domains(&mut self, id: PodId, delta: Delta) {
        let &PlacedPod { node, membership, .. } = self.placed(id);
        self.pod_counts.count_pod(membership, node, delta, &self.nodes, &mut self.node_rules);
    }
}

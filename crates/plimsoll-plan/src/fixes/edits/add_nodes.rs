//! More nodes, like some that the cluster has.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_cluster::{Cluster, Denial};
use plimsoll_model::*;
use plimsoll_scheduler::{Cause, Plugin};

use super::label_nodes::missing_labels;
use crate::fixes::evidence::{Evidence, RejectedNode};
use crate::fixes::remedy::{Extent, Inapplicable, MAX_OF_A_KIND, Remedy, Scope};

/// As many nodes as Kubernetes supports in a cluster.
const MAX_NEW_NODES: usize = 5000;
/// No nodes are added for more pods than Kubernetes supports in a cluster.
const MAX_NEW_PODS: usize = 150_000;

/// Up to so many pods are each offered a node of their own.
const FEW_PODS: usize = 64;

/// Adds copies of some nodes, taking those in turn.
#[derive(Clone, Debug, PartialEq)]
pub struct AddNodes {
    /// How many nodes are added in all.
    pub count: usize,
    /// The nodes that are copied.
    pub like: Vec<Arc<Node>>,
    /// The labels that the copies have besides.
    pub labels: Labels,
    /// The resources that each copy has at least, where its model is too small.
    pub at_least: ResourceList,
}

impl AddNodes {
    /// Enough copies of each model for all the pods.
    fn for_pods(evidence: &Evidence, like: Vec<Arc<Node>>) -> Self {
        let n_each = like.iter().map(|model| n_nodes_to_try(evidence, model)).max().unwrap_or(0);
        let count = n_each.saturating_mul(like.len()).min(MAX_NEW_NODES);
        Self { count, like, labels: Labels::default(), at_least: ResourceList::default() }
    }
}

impl Remedy for AddNodes {
    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        let lacks_pods = evidence.workloads.iter().any(|(workload, _)| cluster[*workload].shortfall() > 0);
        let is_budget_short = matches!(evidence.denial(), Some(Denial::Budget { .. })) && lacks_pods;
        let may_help = (evidence.pending_pod().is_some() && !evidence.is_daemon_pod()) || is_budget_short;
        if !may_help || (evidence.is_at_maxima && evidence.n_pods > MAX_NEW_PODS) {
            return Vec::new();
        }
        let mut edits = vec![like_earlier_nodes(evidence)];
        edits.extend(like_full_nodes(evidence, &daemon_set_requests(cluster)));
        let needs_other_node = |rejected: &RejectedNode| missing_labels(rejected).filter(|it| !it.can_be_added);
        for (missing, nodes) in evidence.commonest(MAX_OF_A_KIND, needs_other_node) {
            edits.push(Self { labels: missing.labels, ..Self::for_pods(evidence, nodes[..1].to_vec()) });
        }
        // Nobody adds a node by hand to a pool that grows: the fix is whatever lets the pool add it.
        let grows = |node: &Arc<Node>| cluster.pools().of_node(node).is_some_and(|pool| cluster.pools()[pool].grows());
        edits.retain(|edit| edit.count > 0 && !(cluster.grows() && edit.like.iter().any(grows)));
        // Nor can a type be had with more of a resource than it has.
        edits.retain(|edit| edit.at_least.is_empty() || !cluster.grows());
        edits
    }

    fn apply(&self, cluster: &mut Cluster, _: &Scope) -> Result<(), Inapplicable> {
        for (number, model) in self.like.iter().cycle().take(self.count).enumerate() {
            let name = format_str!("(new node {number} like {})", self.like[0].meta.name);
            let mut node = Node { images: Vec::new(), health: NodeHealth::Ready, ..model.cordoned(false) };
            node.taints.retain(|taint| !taint.is_of_node_state());
            node.meta.labels = node.meta.labels.with(self.labels.pairs()).with([(HOSTNAME_LABEL, name.clone())]);
            node.meta.name = name.clone();
            node.allocatable.raise_to(&self.at_least);
            cluster.apply(Object::Node(Arc::new(node)));
            // The same drivers register on the copy, with the same limits on volumes.
            if let Some(csi_node) = cluster.scheduler().csi_node(&model.meta.name).map(|it| CsiNode::clone(it)) {
                cluster.apply(Object::CsiNode(Arc::new(CsiNode { meta: Meta::named("", name), ..csi_node })));
            }
        }
        Ok(())
    }

    fn repeats(&self, other: &Self) -> bool {
        let size = |edit: &Self| edit.like.first().map(|node| node.allocatable.clone());
        self.labels == other.labels && self.at_least == other.at_least && size(self) == size(other)
    }

    fn extent(&self) -> Option<Extent> {
        Some(Extent { no_op_size: 0, size: self.count as i64 })
    }

    fn resize(&mut self, size: i64) {
        self.count = size as usize;
    }

    fn enlarge(&mut self, other: &Self) {
        self.count = (self.count + other.count * self.like.len()).min(MAX_NEW_NODES);
    }
}

/// A node for each pod is sure to be enough, but slow to try for many. They get twice what their requests add up to.
fn n_nodes_to_try(evidence: &Evidence, model: &Node) -> usize {
    let Some(demand) = &evidence.demand else { return evidence.n_pods };
    let mut n_nodes = FEW_PODS.max(demand.n_kept_apart);
    for (resource, _) in demand.requests.iter() {
        let share = demand.requests.amount(resource) as f64 / model.allocatable.amount(resource).max(1) as f64;
        n_nodes = n_nodes.max((2.0 * share).ceil() as usize);
    }
    n_nodes.min(evidence.n_pods)
}

/// Copies of the nodes that have held the pods: the largest of each zone.
fn like_earlier_nodes(evidence: &Evidence) -> AddNodes {
    let size = |node: &Node| (node.allocatable.amount(CPU), Reverse(node.meta.name.clone()));
    let mut by_zone = BTreeMap::new();
    for node in &evidence.earlier_nodes {
        let largest = by_zone.entry(node.meta.labels.get(ZONE_LABEL)).or_insert(node);
        if size(node) > size(largest) {
            *largest = node;
        }
    }
    AddNodes::for_pods(evidence, by_zone.into_values().cloned().collect())
}

/// Copies of the nodes that suit the pod and are only full or taken, made larger if the pod is too large for them.
fn like_full_nodes(evidence: &Evidence, daemon_sets: &ResourceList) -> Vec<AddNodes> {
    let is_only_taken = |rejected: &&RejectedNode| {
        use Plugin::*;
        matches!(
            rejected.plugin,
            NodePorts | NodeResourcesFit | NodeVolumeLimits | PodTopologySpread | InterPodAffinity
        )
    };
    let suitable = evidence.rejections.iter().filter(is_only_taken);
    let mut models: Vec<_> = suitable.map(|rejected| (rejected, size_needed(rejected, daemon_sets))).collect();
    models.sort_by_key(|(rejected, needed)| {
        let is_too_small = !needed.is_empty();
        (is_too_small, rejected.plugin == Plugin::PodTopologySpread, Reverse(rejected.node.allocatable.amount(CPU)))
    });
    let mut zones = HashSet::default();
    models.retain(|(rejected, _)| zones.insert(rejected.node.meta.labels.get(ZONE_LABEL)));

    let copy = |models: &[(&RejectedNode, ResourceList)]| {
        let mut edit = AddNodes::for_pods(evidence, models.iter().map(|(it, _)| it.node.clone()).collect());
        for (_, needed) in models {
            edit.at_least.raise_to(needed);
        }
        edit
    };
    // One zone at a time comes first, and then all in turn, which is what a spread needs.
    let mut edits: Vec<AddNodes> = models.chunks(1).take(MAX_OF_A_KIND).map(copy).collect();
    if models.len() > 1 {
        edits.push(copy(&models));
    }
    edits
}

/// The resources of which even an empty copy of the node would have too little, with the amounts that would do.
fn size_needed(rejected: &RejectedNode, daemon_sets: &ResourceList) -> ResourceList {
    let mut needed = ResourceList::default();
    for cause in &rejected.causes {
        if let Cause::Shortfall { resource, requested, allocatable, .. } = cause
            && requested.saturating_add(daemon_sets.amount(resource)) > *allocatable
        {
            needed.set(resource, quantity_of(resource, *requested) + daemon_sets.get(resource).unwrap_or_default());
        }
    }
    needed
}

/// What DaemonSets may take of a new node.
fn daemon_set_requests(cluster: &Cluster) -> ResourceList {
    let mut total = ResourceList::default();
    for workload in cluster.daemon_sets() {
        total.add(&workload.object().template.spec.requests());
    }
    total
}

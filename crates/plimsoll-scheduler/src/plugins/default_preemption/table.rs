//! What could be freed on each node below one priority. A node's entry is worked out again only once it has changed.

use plimsoll_model::Str;

use super::bounds::{Bounds, MAX_LEVELS};
use super::budgets::Budgets;
use super::victims::{Disruption, LowerPod};
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{ClusterState, Resources};

/// The pods that a pod of one priority may evict, node by node.
pub(super) struct Table {
    pub(super) priority: i32,
    /// The lowest priorities that pods have had since the table was made, in ascending order.
    lowest_priorities: Vec<i32>,
    /// The nodes whose entries are up to date. The fields below are not to be read for any other.
    fresh: NodeSet,
    lower_pods: Vec<Vec<LowerPod>>,
    pub(super) with_lower_pods: NodeSet,
    /// The nodes' resources without those pods.
    pub(super) emptied: Resources,
    pub(super) bounds: Bounds,
}

/// What trials have found for pods with the same needs as the last, on the nodes where only room counts.
#[derive(Default)]
pub(super) struct Outcomes {
    needs: Vec<(Str, i64)>,
    known: NodeSet,
    by_node: Vec<Option<Disruption>>,
}

impl Table {
    pub(super) fn new(priority: i32) -> Self {
        Self {
            priority,
            lowest_priorities: Vec::new(),
            fresh: NodeSet::new(),
            lower_pods: Vec::new(),
            with_lower_pods: NodeSet::new(),
            emptied: Resources::default(),
            bounds: Bounds::new(&[]),
        }
    }

    /// The node's pods below the table's priority, the most important first.
    pub(super) fn lower_pods(&self, node: NodeId) -> &[LowerPod] {
        &self.lower_pods[node.index()]
    }

    /// Notes that the node, its pods or their budgets have changed.
    pub(super) fn forget(&mut self, node: NodeId) {
        self.fresh.set_sparingly(node, false);
    }

    /// Brings the entries of these nodes up to date. Returns those that were not.
    pub(super) fn refresh(&mut self, nodes: &NodeSet, cluster: &ClusterState, budgets: &Budgets) -> NodeSet {
        self.follow_priorities(cluster);
        let stale = nodes.minus(&self.fresh);
        for node in stale.iter() {
            if self.lower_pods.len() <= node.index() {
                self.lower_pods.resize_with(node.index() + 1, Vec::new);
            }
            let lower = &mut self.lower_pods[node.index()];
            LowerPod::update(lower, node, self.priority, cluster, budgets);
            let node_info = cluster.resources.node_info(node);
            let mut emptied = node_info.clone();
            for pod in &*lower {
                emptied.count_pod(&pod.requests, Delta::Remove);
            }
            self.emptied.set(node, emptied);
            self.bounds.set(node, node_info, lower);
            self.with_lower_pods.set(node, !lower.is_empty());
        }
        self.fresh.unite(&stale);
        stale
    }

    /// Starts afresh if a pod has come with a priority that should have a level of its own.
    fn follow_priorities(&mut self, cluster: &ClusterState) {
        let mut priorities = self.lowest_priorities.clone();
        priorities.extend(cluster.pod_counts.priorities_below(self.priority).take(MAX_LEVELS));
        priorities.sort_unstable();
        priorities.dedup();
        priorities.truncate(MAX_LEVELS);
        if priorities != self.lowest_priorities {
            self.bounds = Bounds::new(&priorities);
            self.lowest_priorities = priorities;
            self.fresh = NodeSet::new();
        }
    }
}

impl Outcomes {
    /// Keeps only what still holds for a pod with these needs, now that some nodes have changed.
    pub(super) fn keep_for(&mut self, needs: Vec<(Str, i64)>, changed: &NodeSet) {
        if needs == self.needs {
            self.known.subtract(changed);
        } else {
            self.needs = needs;
            self.known = NodeSet::new();
        }
    }

    /// What the eviction from the node costs, if any helps. The `trial` is made only if that is not known.
    pub(super) fn on(&mut self, node: NodeId, trial: impl FnOnce() -> Option<Disruption>) -> Option<Disruption> {
        if !self.known.contains(node) {
            if self.by_node.len() <= node.index() {
                self.by_node.resize(node.index() + 1, None);
            }
            self.by_node[node.index()] = trial();
            self.known.set(node, true);
        }
        self.by_node[node.index()]
    }
}

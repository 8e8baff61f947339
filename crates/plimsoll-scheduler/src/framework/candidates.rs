//! The nodes that a filter narrows down.

use super::status::{Code, Status};
use crate::sets::NodeSet;
use crate::state::NodeInfos;

/// The nodes that have passed the earlier filters, as one plugin sees them. `R` is that plugin's rejection.
///
/// The same filter serves a decision, which wants only the nodes that are left, and a failure or an explanation, which
/// also records why each of the others was rejected.
pub(crate) struct Candidates<'a, R> {
    nodes: &'a mut NodeSet,
    resources: ResourceView<'a>,
    log: Option<&'a mut RejectionLog<R>>,
}

/// What the filters take to be free on the candidates.
#[derive(Clone, Copy)]
pub(crate) enum ResourceView<'a> {
    /// What is free in the cluster as it is. The table of resource scores must be up to date.
    Actual,
    /// The candidates' resources are these.
    Simulated(&'a dyn NodeInfos),
    /// Every node has room, whatever the pod requests.
    Unlimited,
}

/// Why one plugin rejected which nodes.
pub(crate) struct RejectionLog<R> {
    pub(crate) rejected: Vec<(R, NodeSet)>,
    /// The rejected nodes on which no eviction could help.
    pub(crate) unresolvable: NodeSet,
}

impl<R> Default for RejectionLog<R> {
    fn default() -> Self {
        Self { rejected: Vec::new(), unresolvable: NodeSet::new() }
    }
}

impl<'a, R: Status> Candidates<'a, R> {
    /// Narrows `nodes` in place, and records the reasons if there is a log.
    pub(crate) fn new(
        nodes: &'a mut NodeSet,
        resources: ResourceView<'a>,
        log: Option<&'a mut RejectionLog<R>>,
    ) -> Self {
        Self { nodes, resources, log }
    }

    /// The nodes that are left.
    pub(crate) fn nodes(&self) -> &NodeSet {
        self.nodes
    }

    pub(crate) fn resources(&self) -> ResourceView<'a> {
        self.resources
    }

    /// Whether reasons are wanted. A filter whose reasons are costly to work out skips them otherwise.
    pub(crate) fn is_recording(&self) -> bool {
        self.log.is_some()
    }

    /// Rejects every node that is not in `passing`.
    pub(crate) fn keep(&mut self, passing: &NodeSet, rejection: R) {
        if self.is_recording() {
            self.record(self.nodes.minus(passing), rejection);
        }
        self.nodes.intersect(passing);
    }

    /// Rejects every node that is in `failing`.
    pub(crate) fn reject(&mut self, failing: &NodeSet, rejection: R) {
        if self.is_recording() {
            self.record(self.nodes.and(failing), rejection);
        }
        self.nodes.subtract(failing);
    }

    /// Rejects several sets at once, so that a node that is in more than one gets each of their reasons.
    pub(crate) fn reject_each(&mut self, failures: impl IntoIterator<Item = (NodeSet, R)>) {
        let before = self.nodes.clone();
        for (failing, rejection) in failures {
            self.nodes.subtract(&failing);
            self.record(before.and(&failing), rejection);
        }
    }

    /// The nodes that are left, for a filter that narrows them itself and [records](Self::record) its reasons apart.
    pub(crate) fn nodes_mut(&mut self) -> &mut NodeSet {
        self.nodes
    }

    /// Records a reason for some nodes, without taking them out.
    pub(crate) fn record(&mut self, nodes: NodeSet, rejection: R) {
        let Some(log) = &mut self.log else { return };
        if nodes.is_empty() {
            return;
        }
        if rejection.code() != Code::Unschedulable {
            log.unresolvable.unite(&nodes);
        }
        log.rejected.push((rejection, nodes));
    }

    /// Records that no eviction could help on these nodes, though it can in general with their reason.
    pub(crate) fn record_unresolvable(&mut self, nodes: &NodeSet) {
        if let Some(log) = &mut self.log {
            log.unresolvable.unite(nodes);
        }
    }
}

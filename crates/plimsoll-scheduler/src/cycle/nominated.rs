//! The room that a pod must leave for the pods which are nominated for a node.
//!
//! Upstream: `RunFilterPluginsWithNominatedPods` in `pkg/scheduler/framework/runtime/framework.go`.

use foldhash::HashMap;

use super::filtering::{FilterResult, Reasons};
use super::state::CycleState;
use crate::framework::ResourceView;
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{ClusterState, NodeInfo, NodeInfos, PodId};

/// The other nominated pods that one pod must leave room for: those of the same priority or higher.
#[derive(Default)]
pub(super) struct NominatedPods {
    /// In the order of their nodes.
    pods: Vec<(NodeId, PodId)>,
    pub(super) nodes: NodeSet,
    /// The nodes with one that matters to a filter by more than its requests.
    pub(super) affected_nodes: NodeSet,
}

impl NominatedPods {
    fn on(&self, node: NodeId) -> impl Iterator<Item = PodId> {
        let first = self.pods.partition_point(|(other, _)| *other < node);
        self.pods[first..].iter().take_while(move |(other, _)| *other == node).map(|(_, pod)| *pod)
    }

    /// The node's resources with the requests of its nominated pods.
    pub(super) fn added_to(&self, node: NodeId, node_info: &NodeInfo, cluster: &ClusterState) -> NodeInfo {
        let mut sum = node_info.clone();
        for pod in self.on(node) {
            sum.count_pod(&cluster.group_of(cluster.placed(pod)).requests, Delta::Add);
        }
        sum
    }
}

impl CycleState<'_> {
    pub(super) fn nominated_pods(&self) -> NominatedPods {
        let mut nominated = NominatedPods::default();
        if self.profile.is_kubelet {
            return nominated;
        }
        let own = &self.pod.meta;
        for &id in &self.cluster().nominated_pods {
            let other = self.cluster().placed(id);
            let is_this_pod = || other.pod.meta.name == own.name && other.pod.meta.namespace == own.namespace;
            if other.priority < self.pod.priority() || is_this_pod() {
                continue;
            }
            nominated.pods.push((other.node, id));
            nominated.nodes.set(other.node, true);
            if self.is_affected_by(self.cluster().group_of(other)) {
                nominated.affected_nodes.set(other.node, true);
            }
        }
        nominated.pods.sort_unstable();
        nominated
    }

    /// Judges again those of the nodes that have nominated pods. Without `simulated`, their resources are as they are.
    pub(super) fn leave_room(
        &mut self,
        nominated: &NominatedPods,
        nodes: &NodeSet,
        simulated: Option<&dyn NodeInfos>,
        result: &mut FilterResult,
    ) {
        // A node that has been rejected stays so, and only its reasons can change.
        let mut nodes = nominated.nodes.and(if result.reasons == Reasons::Skip { &result.feasible } else { nodes });
        for node in nodes.and(&nominated.affected_nodes).iter() {
            let node_info = simulated.unwrap_or(&self.cluster().resources).of(node).clone();
            result.overrule(&NodeSet::only(node), self.filter_node(node, &node_info, nominated, result.reasons));
        }
        nodes.subtract(&nominated.affected_nodes);
        if nodes.is_empty() {
            return;
        }
        let cluster = self.cluster();
        let node_infos = simulated.unwrap_or(&cluster.resources);
        let with_nominated: HashMap<NodeId, NodeInfo> =
            nodes.iter().map(|node| (node, nominated.added_to(node, node_infos.of(node), cluster))).collect();
        let verdict = self.run_filters(nodes.clone(), ResourceView::Simulated(&with_nominated), result.reasons);
        result.overrule(&nodes, verdict);
    }

    /// Filters one node as if these were its resources. If pods are nominated for it, it must pass both with and without
    /// them: with them for the room that they will take, and without since they may yet go elsewhere.
    pub(super) fn filter_node(
        &mut self,
        node: NodeId,
        node_info: &NodeInfo,
        nominated: &NominatedPods,
        reasons: Reasons,
    ) -> FilterResult {
        if nominated.nodes.contains(node) {
            let mut with_nominated = node_info.clone();
            for pod in nominated.on(node) {
                self.simulate(&mut with_nominated, pod, Delta::Add);
            }
            let result = self.run_filters(NodeSet::only(node), ResourceView::Simulated(&with_nominated), reasons);
            for pod in nominated.on(node) {
                self.simulate(&mut with_nominated, pod, Delta::Remove);
            }
            if result.feasible.is_empty() {
                return result;
            }
        }
        self.run_filters(NodeSet::only(node), ResourceView::Simulated(node_info), reasons)
    }

    /// The node that the pod itself is nominated for, if it passes the filters. No other node is then looked at.
    ///
    /// Upstream: `evaluateNominatedNode` in `pkg/scheduler/schedule_one.go`.
    pub(crate) fn feasible_nominated_node(&mut self) -> Option<NodeId> {
        let node = self.cluster().nodes.find(self.pod.status.nominated_node_name.as_ref()?)?;
        let node_info = self.cluster().resources.node_info(node).clone();
        let result = self.filter_node(node, &node_info, &self.nominated_pods(), Reasons::Skip);
        result.feasible.contains(node).then_some(node)
    }
}

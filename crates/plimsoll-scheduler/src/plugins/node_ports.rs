//! NodePorts keeps two pods on a node from holding the same host port.
//!
//! Upstream: `pkg/scheduler/framework/plugins/nodeports/node_ports.go`.

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter};
use plimsoll_model::{Pod, Port, Protocol};

use crate::framework::{BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, Status};
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{ClusterState, ConflictIndex, PlacedPod, PodRequests, ReplicaGroup};

#[derive(Clone, Debug, Default)]
pub(crate) struct NodePorts;

/// What two host ports must share to conflict. Whether they do also depends on their addresses.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct PortKey {
    number: u16,
    protocol: Protocol,
}

impl PortKey {
    fn of(port: &Port) -> Self {
        Self { number: port.host_port, protocol: port.protocol }
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("node(s) didn't have free ports for the requested pod ports")]
    Ports,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::Unschedulable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Pods]
    }
}

impl BuiltInPlugin for NodePorts {
    const NAME: &'static str = "NodePorts";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = Rejection;
    /// The host ports that are held on each node.
    type PluginState = ConflictIndex<PortKey, Port>;
    /// The host ports that the pod asks for.
    type ClassState = Vec<Port>;
    type CycleState = ();

    fn handle_pod(held_ports: &mut Self::PluginState, placed: &PlacedPod, group: &ReplicaGroup, delta: Delta) {
        if !group.has_host_ports {
            return;
        }
        for port in placed.pod.spec.host_ports(group.release()) {
            held_ports.count(PortKey::of(port), port, placed.node, delta);
        }
    }

    fn compile(&self, pod: &Pod, _: &PodRequests, _: &mut Self::PluginState, cluster: &mut ClusterState) -> Vec<Port> {
        pod.spec.host_ports(cluster.release).cloned().collect()
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        for port in context.class_state {
            let taken = context.plugin_state.nodes_in_conflict(&PortKey::of(port), |held| held.clashes_with(port));
            candidates.reject(&taken, Rejection::Ports);
        }
    }

    fn causes(&self, context: &Context<'_, Self>, _: &Rejection, node: NodeId, _: &mut BlockingPods) -> Vec<Cause> {
        let cluster = context.cluster;
        let mut causes = Vec::new();
        for port in context.class_state {
            let mut pods = cluster.pods_on(node).iter().map(|id| &cluster.placed(*id).pod);
            if let Some(holder) =
                pods.find(|pod| pod.spec.host_ports(cluster.release).any(|held| held.clashes_with(port)))
            {
                causes.push(Cause::PortTaken { port: port.clone(), pod: holder.meta.key() });
            }
        }
        causes
    }

    fn add_nodes_with_affecting_pods(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {
        for port in context.class_state {
            nodes.unite(&context.plugin_state.nodes_in_conflict(&PortKey::of(port), |held| held.clashes_with(port)));
        }
    }

    fn is_affected_by(&self, context: &Context<'_, Self>, group: &ReplicaGroup) -> bool {
        group.has_host_ports && !context.class_state.is_empty()
    }
}

#[cfg(test)]
mod reference {
    use plimsoll_model::Node;

    use crate::Reason;
    use crate::tests::reference::{Case, Check, Reference, Resident, pods_on, unschedulable_unless};

    impl Reference for super::NodePorts {
        fn filter(case: &Case<'_>, node: &Node, pods: &[Resident<'_>]) -> Check {
            let held = || pods_on(node, pods).flat_map(|placed| placed.pod.spec.host_ports(Default::default()));
            let is_taken =
                case.pod.spec.host_ports(Default::default()).any(|port| held().any(|held| held.clashes_with(port)));
            unschedulable_unless(!is_taken, Reason::Ports)
        }
    }
}

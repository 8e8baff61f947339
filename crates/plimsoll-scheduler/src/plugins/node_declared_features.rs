//! NodeDeclaredFeatures keeps a pod off the nodes whose kubelet does not declare a feature that the pod needs.
//!
//! Upstream: `pkg/scheduler/framework/plugins/nodedeclaredfeatures/nodedeclaredfeatures.go`.

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter};
use plimsoll_model::{Feature, Node, PodSpec};

use crate::framework::{BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, Status};
use crate::sets::NodeId;

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeDeclaredFeatures;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("node(s) didn't match Pod's required features")]
    MissingFeatures,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::UnschedulableAndUnresolvable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[]
    }
}

impl BuiltInPlugin for NodeDeclaredFeatures {
    const NAME: &'static str = "NodeDeclaredFeatures";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;
    const IGNORES_OTHER_PODS: bool = true;

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = ();
    type CycleState = ();

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let Context { pod, cluster, .. } = *context;
        if pod.spec.required_node_features.is_empty() || !cluster.release.has(Feature::NodeDeclaredFeatures) {
            return;
        }
        let lacks_one = |id| cluster.nodes.get(id).is_some_and(|node| missing(&pod.spec, node).next().is_some());
        candidates.reject(&candidates.nodes().filter(lacks_one), Rejection::MissingFeatures);
    }

    fn causes(&self, context: &Context<'_, Self>, _: &Rejection, node: NodeId, _: &mut BlockingPods) -> Vec<Cause> {
        let node = context.cluster.nodes.get(node).into_iter();
        node.flat_map(|node| missing(&context.pod.spec, node)).map(Cause::MissingFeature).collect()
    }
}

/// A node that is only made up has no kubelet to speak for it, and is taken to be a current one.
fn missing(spec: &PodSpec, node: &Node) -> impl Iterator<Item = &'static str> {
    let is_described = node.meta.stored || node.kubelet_version.is_some() || !node.declared_features.is_empty();
    let lacks = move |feature: &&str| is_described && !node.declared_features.iter().any(|it| it == feature);
    spec.required_node_features.iter().copied().filter(lacks)
}

/// The seeded pods need no feature.
#[cfg(test)]
impl crate::tests::reference::Reference for NodeDeclaredFeatures {}

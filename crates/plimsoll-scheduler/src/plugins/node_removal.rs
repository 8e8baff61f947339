//! NodeRemoval keeps pods off the nodes that are being removed, even those pods that tolerate every taint.
//! kube-scheduler has no such plugin, so it puts such a pod back on the node that it has just been evicted from.

use plimsoll_model::{ExtensionPoint, OWN_SCHEDULER};

use crate::framework::{BuiltInPlugin, Candidates, Change, Code, Context, DefaultIn, Status};

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeRemoval;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("node(s) were being removed")]
    BeingRemoved,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::UnschedulableAndUnresolvable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[]
    }
}

impl BuiltInPlugin for NodeRemoval {
    const NAME: &'static str = "NodeRemoval";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[ExtensionPoint::Filter];
    const DEFAULT_IN: DefaultIn = DefaultIn::Profile(OWN_SCHEDULER);
    const ONLY_GUARDS_ENTRY: bool = true;
    const IGNORES_OTHER_PODS: bool = true;

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = ();
    type CycleState = ();

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        // A node needs its DaemonSets' pods for as long as it is there.
        if !context.is_daemon_set_pod() {
            candidates.reject(&context.cluster.nodes.being_removed, Rejection::BeingRemoved);
        }
    }
}

/// The reference is of kube-scheduler, which lacks this plugin.
#[cfg(test)]
impl crate::tests::reference::Reference for NodeRemoval {}

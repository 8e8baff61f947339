//! SchedulingGates keeps a pod out of the queue while it has any `schedulingGates`.
//!
//! Upstream: `pkg/scheduler/framework/plugins/schedulinggates/scheduling_gates.go`.

use plimsoll_model::{ExtensionPoint, Pod, Str};

use crate::framework::{BuiltInPlugin, Change, Code, DefaultIn, Status};
use crate::state::ClusterState;

#[derive(Clone, Debug, Default)]
pub(crate) struct SchedulingGates;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("waiting for scheduling gates: [{}]", .0.join(" "))]
    Gated(Vec<Str>),
}

impl Status for Rejection {
    fn code(&self) -> Code {
        Code::UnschedulableAndUnresolvable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[]
    }
}

impl BuiltInPlugin for SchedulingGates {
    const NAME: &'static str = "SchedulingGates";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[ExtensionPoint::PreEnqueue];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = ();
    type CycleState = ();

    fn pre_enqueue(&self, pod: &Pod, _: &ClusterState) -> Result<(), Rejection> {
        let gates = &pod.spec.scheduling_gates;
        if gates.is_empty() { Ok(()) } else { Err(Rejection::Gated(gates.clone())) }
    }
}

/// A gated pod gets no decision to compare.
#[cfg(test)]
impl crate::tests::reference::Reference for SchedulingGates {}

#[cfg(test)]
mod tests {
    use crate::tests::fixtures::{node, pending_message, pod, scheduler_with};

    #[test]
    fn a_gated_pod_is_not_tried() {
        let mut gated = pod("web", 1, 0);
        gated.spec = gated.spec.with(|spec| spec.scheduling_gates = vec!["quota".into(), "audit".into()]);
        let message = pending_message(&mut scheduler_with([node("n", 1000)]), &gated);
        assert_eq!(message, "waiting for scheduling gates: [quota audit]");
    }
}

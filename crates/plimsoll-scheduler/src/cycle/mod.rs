//! The scheduling cycle: the steps that take one pod from the queue to a node, whichever driver runs them.
//!
//! Upstream: `pkg/scheduler/schedule_one.go`.

mod binding;
mod extenders;
mod filtering;
mod nominated;
mod nomination;
mod post_filter;
mod pre_enqueue;
mod reservation;
mod scoring;
mod state;

use std::sync::Arc;

use plimsoll_model::{Pod, Volume};

use crate::class::{KnownFailure, PodClass};
use crate::failure::Failure;
use crate::profile::ProfileId;
use crate::scheduler::Scheduler;
use crate::sets::NodeId;
use crate::state::ClusterState;
pub use binding::{Binding, BindingError, BindingStep, PreBindCause};
pub(crate) use extenders::Step;
pub use extenders::{Answer, Candidate, NodeAdvice, Objection, Question};
pub(crate) use filtering::{FilterResult, Reasons};
pub use nomination::Nomination;
pub use reservation::{PreBindTask, Reservation};
pub(crate) use scoring::ScoreTable;
pub(crate) use state::CycleState;

/// Where a pod would go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// The pod would be bound to this node.
    Bind(NodeId),
    /// The pod would stay Pending, for this reason.
    Pending(Arc<Failure>),
}

/// Whether a cycle may end by asking for evictions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PreemptionMode {
    /// The pod preempts if its profile and its `preemptionPolicy` allow that.
    On,
    /// The cycle never ends in [`CycleOutcome::Preempting`]. The pod's failure still says what preemption would do.
    Off,
}

/// How [`Scheduler::run_cycle`] ended. Each variant says what the driver does next.
#[derive(Debug)]
#[must_use = "a reservation has changed the scheduler, and must be bound or taken back"]
pub enum CycleOutcome {
    /// The pod has a node, and has passed Reserve and Permit. The driver puts it on that node before it runs another
    /// cycle, carries out the reservation's writes, and binds the pod.
    Reserved(Reservation),
    /// The pod fits once some others are gone. Nothing has changed yet. The driver evicts the victims, sets the pod's
    /// `nominatedNodeName`, and runs the cycle again.
    Preempting(Nomination),
    /// The pod stays Pending, and nothing has changed. The driver parks it in its [`Queue`](crate::Queue).
    Unschedulable(Arc<Failure>),
}

impl Scheduler {
    /// Runs the plugins of the pod's profile from PreEnqueue to Permit.
    ///
    /// The pod must not be on a node. It may be nominated for one, which it then gets if it fits there. The
    /// documentation of [`Scheduler`] gives the calls that follow.
    pub fn run_cycle(&mut self, pod: &Pod, preemption: PreemptionMode) -> CycleOutcome {
        let failure = match self.find_node_and_then(pod, |cycle, node| cycle.reserve_and_permit(node)) {
            Ok(reservation) => return CycleOutcome::Reserved(reservation),
            Err(failure) => failure,
        };
        if preemption == PreemptionMode::On
            && let Some(nomination) = Nomination::after(&failure, pod, &self.cache.cluster)
        {
            return CycleOutcome::Preempting(nomination);
        }
        CycleOutcome::Unschedulable(failure)
    }

    /// Where the pod would go: the cycle from PreEnqueue to PostFilter, which changes nothing.
    ///
    /// A pod that names its node is checked as the kubelet there would check it.
    pub fn schedule(&mut self, pod: &Pod) -> Decision {
        match self.find_node_and_then(pod, |_, node| Ok(node)) {
            Ok(node) => Decision::Bind(node),
            Err(failure) => Decision::Pending(failure),
        }
    }

    /// Runs the cycle from PreEnqueue to PostFilter, and hands it to `go_on` if that finds a node.
    #[inline]
    fn find_node_and_then<T>(
        &mut self,
        pod: &Pod,
        go_on: impl FnOnce(&mut CycleState<'_>, NodeId) -> Result<T, Arc<Failure>>,
    ) -> Result<T, Arc<Failure>> {
        let profile_id = self.pre_enqueue(pod)?;
        let profile = self.profiles.get(profile_id);
        let class = self.classes.of(pod, profile_id, profile, &mut self.cache);
        if let Some(failure) = known_failure(pod, class, &self.cache.cluster) {
            return Err(failure.clone());
        }
        let mut cycle = CycleState::start(pod, profile, class, &mut self.cache);
        cycle.pre_filter()?;
        let found = cycle.feasible_nominated_node().or_else(|| {
            let table = cycle.refresh_score_tables();
            cycle.find_best_node(table)
        });
        if let Some(node) = found {
            return go_on(&mut cycle, node);
        }
        let failure = Arc::new(cycle.diagnose());
        if fails_like_its_class(pod, &self.cache.cluster) {
            let cluster_version = self.cache.cluster.version;
            class.last_failure = Some(KnownFailure { failure: failure.clone(), cluster_version });
        }
        Err(failure)
    }

    /// Starts a cycle for the pod and runs it up to and including PreFilter, for a caller that asks its own questions.
    pub(crate) fn start_cycle<'a>(&'a mut self, pod: &'a Pod) -> Result<CycleState<'a>, Arc<Failure>> {
        self.start_cycle_in(self.pre_enqueue(pod)?, pod)
    }

    fn start_cycle_in<'a>(&'a mut self, profile_id: ProfileId, pod: &'a Pod) -> Result<CycleState<'a>, Arc<Failure>> {
        let profile = self.profiles.get(profile_id);
        let class = self.classes.of(pod, profile_id, profile, &mut self.cache);
        let mut cycle = CycleState::start(pod, profile, class, &mut self.cache);
        cycle.pre_filter()?;
        Ok(cycle)
    }
}

/// The failure of an earlier pod of the class, if nothing has changed since and it holds for this pod too.
fn known_failure<'a>(pod: &Pod, class: &'a PodClass, cluster: &ClusterState) -> Option<&'a Arc<Failure>> {
    let known = class.last_failure.as_ref()?;
    (known.cluster_version == cluster.version && fails_like_its_class(pod, cluster)).then_some(&known.failure)
}

/// Replicas fail alike, unless the pod's own name or status enters into it. Some claims are named for their pod.
fn fails_like_its_class(pod: &Pod, cluster: &ClusterState) -> bool {
    pod.node_name.is_none()
        && pod.spec.resource_claims.is_empty()
        && cluster.devices.inventory().extended_claim_of(pod).is_none()
        && pod.status.nominated_node_name.is_none()
        && !pod.spec.volumes.iter().any(|volume| matches!(volume, Volume::Ephemeral { .. }))
}

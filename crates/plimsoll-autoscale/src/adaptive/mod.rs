//! The `adaptive` mode: enough pods for the demand that is expected once new ones would be ready, and a headroom that
//! past errors show to leave the chosen share unserved.
//!
//! It only replaces the proposal of the CPU metric. Windows, policies, bounds and other metrics apply as ever.

mod demand;
mod forecast;
mod headroom;
mod jumps;
mod learner;
mod startup;

use plimsoll_model::{Autoscaler, Str};

use demand::Demand;
use learner::Learner;
pub use learner::{AdaptiveStatus, Plan};

use crate::metric::Evaluation;
use crate::observation::Observation;
use crate::scale_events::ScaleEvents;

/// What the adaptive mode knows of one workload.
#[derive(Clone, Debug)]
pub(crate) enum AdaptiveState {
    /// This process runs the autoscaler, and learns from its samples.
    Own(Box<Learner>),
    /// Another process has the history, and its status gives this size.
    Reported(u32),
}

impl Default for AdaptiveState {
    fn default() -> Self {
        Self::Own(Box::default())
    }
}

impl AdaptiveState {
    /// Starts from what an earlier process has left in the status, if it has left anything for this target.
    pub(crate) fn restored(autoscaler: &Autoscaler) -> Self {
        Self::Own(Box::new(Learner::restored(autoscaler).unwrap_or_default()))
    }

    /// What has been learnt, as text for the status. It changes once in half an hour.
    pub(crate) fn learnt(&self) -> Option<&Str> {
        if let Self::Own(learner) = self { learner.saved() } else { None }
    }

    /// Makes the CPU metric propose what the history calls for. Returns `None`, and changes nothing, unless the
    /// autoscaler is adaptive and that metric has worked.
    pub(crate) fn apply(
        &self,
        metrics: &mut [Evaluation],
        observation: &Observation<'_>,
        scale_events: &ScaleEvents,
    ) -> Option<AdaptiveStatus> {
        let position = adaptive_metric(observation)?;
        let demand = Demand::measure(position, metrics, observation, scale_events)?;
        let status = match self {
            Self::Own(learner) => learner.status(&demand, observation),
            Self::Reported(replicas) => AdaptiveStatus::Reported(*replicas),
        };
        let proposal = metrics[position].outcome.as_mut().ok()?;
        proposal.planned = match status {
            AdaptiveStatus::Learning(_) => None,
            AdaptiveStatus::Throttled(plan) if plan.replicas < proposal.replicas => None,
            AdaptiveStatus::Throttled(plan) | AdaptiveStatus::Planned(plan) => Some(plan.replicas),
            AdaptiveStatus::Reported(replicas) => Some(replicas),
        };
        if let Some(replicas) = proposal.planned {
            proposal.replicas = replicas;
            proposal.stale_samples = None;
        }
        Some(status)
    }

    /// Learns from the demand that a decision's metrics show.
    pub(crate) fn learn(&mut self, metrics: &[Evaluation], observation: &Observation<'_>, scale_events: &ScaleEvents) {
        if let Self::Own(learner) = self
            && let Some(position) = adaptive_metric(observation)
            && let Some(demand) = Demand::measure(position, metrics, observation, scale_events)
        {
            learner.learn(&demand, observation);
        }
    }
}

/// Returns the position in the spec of the metric whose proposal the adaptive mode replaces, if the mode is on.
fn adaptive_metric(observation: &Observation<'_>) -> Option<usize> {
    let spec = &observation.autoscaler.spec;
    spec.adaptive?;
    spec.cpu_target().map(|(position, _)| position)
}

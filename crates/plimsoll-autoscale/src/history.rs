//! What an autoscaler remembers from one decision to the next.

use plimsoll_model::{Autoscaler, AutoscalerStatus};

use crate::adaptive::AdaptiveState;
use crate::behavior::Direction;
use crate::decision::{Decision, Verdict};
use crate::metric::Evaluation;
use crate::observation::{Now, Observation};
use crate::report::reasons;
use crate::scale_events::ScaleEvents;
use crate::stabilization::Recommendations;

/// One autoscaler's recent proposals and rescales, and what its adaptive mode has learnt.
#[derive(Clone, Debug)]
pub struct History {
    pub(crate) recommendations: Recommendations,
    pub(crate) scale_events: ScaleEvents,
    pub(crate) adaptive: AdaptiveState,
}

impl History {
    /// Starts the history of an autoscaler whose target has `replicas` now.
    ///
    /// The present size counts as a proposal, so after a restart a scale-down waits for a whole window.
    pub fn new(autoscaler: &Autoscaler, replicas: u32, now: Now) -> Self {
        Self {
            recommendations: Recommendations::new(replicas, now),
            scale_events: ScaleEvents::new(&autoscaler.status, now),
            adaptive: AdaptiveState::restored(autoscaler),
        }
    }

    /// Puts what the adaptive mode has learnt into a status, from which [`Self::new`] takes it up again.
    pub fn store_in(&self, status: &mut AutoscalerStatus) {
        if let Some(learnt) = self.adaptive.learnt() {
            status.learnt = Some(learnt.clone());
        }
    }

    /// Guesses the history of an autoscaler that another process runs, from its status.
    pub(crate) fn inferred(autoscaler: &Autoscaler, replicas: u32, now: Now) -> Self {
        let status = &autoscaler.status;
        let has_reason = |reason: &str| status.conditions.iter().any(|condition| condition.reason == reason);
        let mut history = Self::new(autoscaler, replicas, now);

        // Limits apply after the window, so a status that names a limit has passed the window in that direction.
        let is_held_by_window = has_reason(reasons::SCALE_UP_STABILIZED) || has_reason(reasons::SCALE_DOWN_STABILIZED);
        if !is_held_by_window {
            if has_reason(reasons::SCALE_DOWN_LIMIT) || has_reason(reasons::TOO_FEW_REPLICAS) {
                history.recommendations.clear(Direction::Down);
            }
            if has_reason(reasons::SCALE_UP_LIMIT) || has_reason(reasons::TOO_MANY_REPLICAS) {
                history.recommendations.clear(Direction::Up);
            }
        }
        if has_reason(reasons::FORECASTING) {
            history.adaptive = AdaptiveState::Reported(status.desired_replicas);
        }
        history
    }

    /// Remembers a decision, with the observation that it was made from.
    ///
    /// `has_rescaled` says that the target was given the decision's size, or may have been.
    pub fn record(&mut self, observation: &Observation<'_>, decision: &Decision, has_rescaled: bool) {
        self.adaptive.learn(&decision.metrics, observation, &self.scale_events);
        if let Verdict::Sized(sizing) = &decision.verdict {
            // An overshoot must not linger in the scale-down window, and a wait for new samples must restart neither.
            let lower_proposal = sizing.proposal.min(sizing.unadjusted_proposal);
            self.recommendations.record(Direction::Down, lower_proposal, observation);
            self.recommendations.record(Direction::Up, sizing.unadjusted_proposal, observation);
        }
        if has_rescaled && let Some(replicas) = decision.rescale() {
            self.scale_events.record(replicas, observation);
            if let Verdict::Sized(_) = decision.verdict {
                let proposals = decision.metrics.iter().filter_map(Evaluation::proposal);
                self.scale_events.set_acted_on(proposals.flat_map(|proposal| &proposal.fingerprints).copied());
            }
        }
    }
}

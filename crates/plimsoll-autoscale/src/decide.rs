//! The order of the steps in a decision.
//!
//! Upstream: `reconcileAutoscaler` and `computeReplicasForMetrics` in `pkg/controller/podautoscaler/horizontal.go`.

use crate::behavior::{Direction, SYNC_PERIOD, stabilization_window};
use crate::decision::{Decision, SCALED_TO_ZERO, Verdict};
use crate::history::History;
use crate::limits::{Limit, Sizing, cap_on};
use crate::metric::{self, Evaluation, Proposal};
use crate::observation::Observation;
use crate::obstacle::Obstacle;

/// Works out what size the observed autoscaler's target should have. It changes nothing, so it can be called again.
pub fn decide(observation: &Observation<'_>, history: &History) -> Decision {
    let mut decision = Decision {
        current: observation.scale.replicas,
        metrics: Vec::new(),
        verdict: Verdict::Unknown,
        adaptive: None,
        is_dry_run: observation.autoscaler.spec.dry_run,
        is_contested: history.scale_events.was_undone_within(SYNC_PERIOD, observation),
    };
    if let Some(verdict) = verdict_without_metrics(observation) {
        decision.verdict = verdict;
        return decision;
    }
    decision.metrics = metric::evaluate_all(observation, &history.scale_events);
    decision.adaptive = history.adaptive.apply(&mut decision.metrics, observation, &history.scale_events);
    if let Some(sizing) = size_by_metrics(&decision.metrics, observation, history) {
        decision.verdict = Verdict::Sized(sizing);
    }
    decision
}

/// Returns the verdict if the spec and the scale alone settle it.
fn verdict_without_metrics(observation: &Observation<'_>) -> Option<Verdict> {
    let spec = &observation.autoscaler.spec;
    let current = observation.scale.replicas;
    if let Some(obstacle @ (Obstacle::NoScale(_) | Obstacle::InvalidSpec(_) | Obstacle::StandingAside(_))) =
        observation.obstacle
    {
        return Some(Verdict::Stopped(obstacle.clone()));
    }
    if current == 0 && !may_wake(observation) {
        return Some(Verdict::Disabled);
    }
    if current > spec.max_replicas {
        return Some(Verdict::OutOfBounds(spec.max_replicas));
    }
    if current < spec.min_replicas {
        return Some(Verdict::OutOfBounds(spec.min_replicas));
    }
    // The other obstacles are faults of the selector, which the bounds have no need of.
    observation.obstacle.cloned().map(Verdict::Stopped)
}

/// Whether the autoscaler may take its target up from zero.
fn may_wake(observation: &Observation<'_>) -> bool {
    let Observation { autoscaler, settings, .. } = observation;
    if !settings.tracks_zero(autoscaler) {
        return autoscaler.spec.min_replicas == 0;
    }
    autoscaler.status.conditions.iter().any(|condition| condition.r#type == SCALED_TO_ZERO && condition.status)
}

/// Takes the largest proposal through the window and the limits. Returns `None` if the metrics cannot give a size.
fn size_by_metrics(metrics: &[Evaluation], observation: &Observation<'_>, history: &History) -> Option<Sizing> {
    let current = observation.scale.replicas;
    let proposals = || metrics.iter().filter_map(Evaluation::proposal);
    let unadjusted_proposal = proposals().map(Proposal::unadjusted_replicas).max()?;
    // The metric that failed might have asked for more, so the others may raise the size but not lower it.
    let has_failed_metric = proposals().count() < metrics.len();
    if has_failed_metric && unadjusted_proposal < current {
        return None;
    }

    let (metric, proposal) = largest_proposal(metrics)?;
    let stabilized = history.recommendations.stabilize(proposal, observation);
    let held_direction = if stabilized > proposal { Direction::Down } else { Direction::Up };
    let cap = cap_on(stabilized, observation, &history.scale_events);
    let mut sizing = Sizing {
        metric,
        proposal,
        unadjusted_proposal,
        stabilized,
        window: stabilization_window(observation, held_direction),
        limit: cap.map(|cap| cap.limit),
        replicas: cap.map_or(stabilized, |cap| cap.replicas),
    };
    if sizing.replicas != current && !proposals().any(|proposal| proposal.has_new_sample) {
        sizing.replicas = current;
        sizing.limit = Some(Limit::NoNewSample);
    }
    Some(sizing)
}

/// Returns the position of the metric that proposes the most replicas, and how many it proposes.
fn largest_proposal(metrics: &[Evaluation]) -> Option<(usize, u32)> {
    let mut largest = None;
    for (position, metric) in metrics.iter().enumerate() {
        let Some(proposal) = metric.proposal() else { continue };
        // As upstream, the first wins a tie, except at zero.
        if largest.is_none_or(|(_, most)| most == 0 || proposal.replicas > most) {
            largest = Some((position, proposal.replicas));
        }
    }
    largest
}

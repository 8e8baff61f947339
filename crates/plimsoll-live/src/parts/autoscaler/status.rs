//! Writes one autoscaler's status and events. It decides several times a second, and most of that is not worth a write.

use std::time::Duration;

use plimsoll_autoscale::{AutoscalerId, Event};
use plimsoll_client::{ApiPath, Backoff, Error, Patch};
use plimsoll_model::{Autoscaler, AutoscalerKind, AutoscalerStatus, Condition, Kind, Str, format_str};
use serde_json::json;
use tokio::time::Instant;

use super::term::Term;
use crate::event_writer::{EventWriter, Subject};
use crate::leader_client::LeaderClient;

/// The least time between two writes, for a new spec, a new sort of event, or a failure that begins or ends.
const URGENT_GAP: Duration = Duration::from_secs(1);
/// The least time between two writes, for a change in the sizes or the conditions.
const SIZE_GAP: Duration = Duration::from_secs(5);
const MAX_BACKOFF: Duration = Duration::from_secs(30);
/// The reason of the event that says what a dry run would do.
const DRY_RUN: &str = "DryRun";

#[derive(Default)]
pub(super) struct StatusWriter {
    state: State,
    /// The reasons of the events that came with the last write.
    last_reasons: Vec<&'static str>,
    events: EventWriter,
}

#[derive(Default)]
enum State {
    #[default]
    NeverWritten,
    Written {
        status: AutoscalerStatus,
        at: Instant,
    },
    /// The last write may have failed, so what the cluster has is not known.
    Failed {
        at: Instant,
        wait: Duration,
        backoff: Backoff,
    },
}

impl StatusWriter {
    /// Returns when a status and its events should be written, if at all. A change in values alone waits for `period`.
    pub(super) fn due(&self, status: &AutoscalerStatus, events: &[Event], period: Duration) -> Option<Instant> {
        match &self.state {
            State::NeverWritten => Some(Instant::now()),
            State::Failed { at, wait, .. } => Some(*at + SIZE_GAP.min(period).max(*wait)),
            State::Written { status: old, at } => {
                let has_new_reason = events.iter().any(|event| !self.last_reasons.contains(&event.reason));
                let has_new_spec = old.observed_generation != status.observed_generation;
                let gap = if has_new_spec || has_new_reason || !failures(old).eq(failures(status)) {
                    URGENT_GAP
                } else if differ_in_sizes(old, status) || old.conditions != status.conditions {
                    SIZE_GAP
                } else if old != status || events.iter().any(|event| event.is_warning) {
                    period
                } else {
                    return None;
                };
                Some(*at + gap.min(period))
            }
        }
    }

    pub(super) async fn publish(
        &mut self,
        term: &Term,
        autoscaler: &Autoscaler,
        status: &AutoscalerStatus,
        mut events: Vec<Event>,
    ) {
        let id = AutoscalerId::of(autoscaler);
        // What a dry run would do is told only when it changes.
        let has_same_size = self.last_written().is_some_and(|old| old.desired_replicas == status.desired_replicas);
        let has_told_dry_run = has_same_size && self.last_reasons.contains(&DRY_RUN);
        self.last_reasons = events.iter().map(|event| event.reason).collect();
        if has_told_dry_run {
            events.retain(|event| event.reason != DRY_RUN);
        }
        for event in events.iter().filter(|event| !event.is_warning) {
            tracing::info!("{id}: {}", event.message.escape_debug());
        }
        if term.context.settings.shadow {
            self.state = State::Written { status: status.clone(), at: Instant::now() };
            return;
        }

        let _permit = term.status_permits.acquire().await;
        let is_written = self.last_written() == Some(status);
        let outcome = if is_written { Ok(()) } else { write_status(&term.client, autoscaler, status).await };
        match &outcome {
            Ok(()) => {}
            // The autoscaler is gone, or has been made again.
            Err(error) if error.is_not_found() || error.is_conflict() => events.clear(),
            Err(error) => {
                tracing::warn!("cannot write the status of {id}: {error}");
                events.push(Event { is_warning: true, reason: "FailedUpdateStatus", message: format_str!("{error}") });
            }
        }
        let component = match autoscaler.kind {
            AutoscalerKind::Autoscaler => "plimsoll",
            AutoscalerKind::HorizontalPodAutoscaler | AutoscalerKind::ScaledObject => "horizontal-pod-autoscaler",
        };
        let subject = Subject { kind: autoscaler.kind.into(), meta: &autoscaler.meta, component };
        for event in events {
            if let Err(error) = self.events.record(&term.client, subject, event).await {
                tracing::debug!("dropped an event for {id}: {error}");
                term.context.event_metrics.count_dropped();
            }
        }
        self.state = match outcome {
            Ok(()) => State::Written { status: status.clone(), at: Instant::now() },
            Err(error) => self.state_after_failure(&error),
        };
    }

    fn last_written(&self) -> Option<&AutoscalerStatus> {
        if let State::Written { status, .. } = &self.state { Some(status) } else { None }
    }

    fn state_after_failure(&self, error: &Error) -> State {
        let mut backoff = match &self.state {
            State::Failed { backoff, .. } => backoff.clone(),
            State::NeverWritten | State::Written { .. } => Backoff::new(URGENT_GAP, MAX_BACKOFF),
        };
        State::Failed { at: Instant::now(), wait: backoff.after(error), backoff }
    }
}

/// Returns the reasons of the conditions that say that something is wrong.
fn failures(status: &AutoscalerStatus) -> impl Iterator<Item = &Str> {
    // For this one condition, false is the good state.
    let has_failed = |condition: &&Condition| !condition.status && condition.r#type != "ScalingLimited";
    status.conditions.iter().filter(has_failed).map(|condition| &condition.reason)
}

fn differ_in_sizes(old: &AutoscalerStatus, new: &AutoscalerStatus) -> bool {
    old.current_replicas != new.current_replicas
        || old.desired_replicas != new.desired_replicas
        || old.last_scale_time != new.last_scale_time
}

async fn write_status(client: &LeaderClient, autoscaler: &Autoscaler, status: &AutoscalerStatus) -> Result<(), Error> {
    let path = ApiPath::object(Kind::from(autoscaler.kind), &autoscaler.meta.key()).join("status");
    // The UID spares an autoscaler that has been made again under the same name.
    let mut patch = json!({"metadata": {"uid": autoscaler.meta.uid}, "status": status});
    // An empty list is written too, or the old one would stay.
    patch["status"]["currentMetrics"] = json!(status.current_metrics);
    // Once the Lease is lost, the status is the next leader's to write.
    let Ok(client) = client.permit().await else { return Ok(()) };
    client.patch(&path, Patch::Merge, &patch).await?;
    Ok(())
}

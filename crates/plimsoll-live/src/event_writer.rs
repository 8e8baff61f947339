//! Writes the events of one object. One that repeats is counted, and not made again.
//!
//! Upstream: `staging/src/k8s.io/client-go/tools/record/events_cache.go`.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use plimsoll_autoscale::Event;
use plimsoll_client::{ApiPath, Error, Patch};
use plimsoll_model::{Kind, Meta};
use serde_json::json;
use tokio::time::Instant;

use crate::events::{EventMetrics, event_name, truncate_note};
use crate::leader_client::LeaderClient;

/// The time between two updates to the count of a warning that repeats.
const SERIES_PERIOD: Duration = Duration::from_secs(60);
/// Every metric may have a warning of its own.
const MAX_SERIES: usize = plimsoll_model::MAX_METRICS + 16;

/// The object that an event is about, and who tells of it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub(crate) kind: Kind,
    pub(crate) meta: &'a Meta,
    pub(crate) component: &'static str,
}

/// Writes an event that does not repeat. One that cannot be written is counted, and dropped.
pub(crate) async fn record_once(client: &LeaderClient, metrics: &EventMetrics, subject: Subject<'_>, event: Event) {
    if let Err(error) = EventWriter::default().record(client, subject, event).await {
        tracing::debug!("dropped an event for {}: {error}", subject.meta.key());
        metrics.count_dropped();
    }
}

#[derive(Default)]
pub(crate) struct EventWriter {
    /// The events that happened lately, the latest last.
    recent: VecDeque<Series>,
}

/// An event, and how often it has happened.
struct Series {
    event: Event,
    first: Timestamp,
    count: u32,
    last_written: Instant,
}

impl EventWriter {
    pub(crate) async fn record(
        &mut self,
        client: &LeaderClient,
        subject: Subject<'_>,
        event: Event,
    ) -> Result<(), Error> {
        let now = Timestamp::now();
        let series = self.count(event, now);
        let can_wait = series.event.is_warning && series.count > 2 && series.last_written.elapsed() < SERIES_PERIOD;
        if can_wait {
            return Ok(());
        }
        series.last_written = Instant::now();
        write(client, subject, series, now).await
    }

    /// Adds one to an event's series, which becomes the latest.
    fn count(&mut self, event: Event, now: Timestamp) -> &mut Series {
        let position = self.recent.iter().position(|series| series.event == event);
        let known = position.and_then(|position| self.recent.remove(position));
        let mut series = known.unwrap_or(Series { event, first: now, count: 0, last_written: Instant::now() });
        series.count = series.count.saturating_add(1);
        if self.recent.len() == MAX_SERIES {
            self.recent.pop_front();
        }
        self.recent.push_back_mut(series)
    }
}

/// Writes in the core group, as Kubernetes' controller does, since only there can an event have a `source`.
async fn write(client: &LeaderClient, subject: Subject<'_>, series: &Series, now: Timestamp) -> Result<(), Error> {
    let Subject { kind, meta, component } = subject;
    let collection = ApiPath::collection(Kind::CoreEvent, &meta.namespace);
    let name = event_name(&meta.name, series.first);
    let last_timestamp = format!("{now:.0}");
    let client = client.permit_event().await;
    if series.count > 1 {
        let patch = json!({"count": series.count, "lastTimestamp": last_timestamp});
        match client.patch(&collection.clone().join(&name), Patch::Merge, &patch).await {
            Ok(_) => return Ok(()),
            // Events expire after an hour, and this one is then made again.
            Err(error) if error.is_not_found() => {}
            Err(error) => return Err(error),
        }
    }
    let body = json!({
        "metadata": {"name": name},
        "involvedObject": {
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "namespace": meta.namespace,
            "name": meta.name,
            "uid": meta.uid,
        },
        "type": if series.event.is_warning { "Warning" } else { "Normal" },
        "reason": series.event.reason,
        "message": truncate_note(series.event.message.to_string()),
        "source": {"component": component},
        "reportingComponent": component,
        "count": series.count,
        "firstTimestamp": format!("{:.0}", series.first),
        "lastTimestamp": last_timestamp,
    });
    client.post(&collection, &body).await?;
    Ok(())
}

//! The leader's requests: statuses, events, new targets, resizes and evictions.

use foldhash::HashMap;
use futures_util::StreamExt;
use plimsoll_autoscale::Event;
use plimsoll_client::{ApiPath, Client, Error, Patch};
use plimsoll_model::{Key, Kind, Object, Pod, PodSpec, Str, VerticalStatus, format_str};
use plimsoll_sizing::{Retarget, describe_resize};
use serde_json::{Value, json};

use super::metrics::SizerMetrics;
use super::pass::{Outcome, Step};
use super::webhook::changed_resources;
use crate::cluster_model::evict;
use crate::context::Context;
use crate::event_writer::{Subject, record_once};
use crate::leader_client::LeaderClient;

const AUTOSCALERS_AT_ONCE: usize = 8;
/// The annotation in which an autoscaler keeps the metrics that it had, so that they can be put back.
const WRITTEN_METRICS: &str = "plimsoll.dev/written-metrics";

pub(super) struct Writer<'a> {
    context: &'a Context,
    metrics: &'a SizerMetrics,
    /// What the last pass had to say of each VerticalPodAutoscaler. Only a thing that was done is said twice.
    said: HashMap<Key, Vec<Event>>,
}

impl<'a> Writer<'a> {
    pub(super) fn new(context: &'a Context, metrics: &'a SizerMetrics) -> Self {
        Self { context, metrics, said: HashMap::default() }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        self.context.settings.sizer.dry_run || self.context.settings.shadow
    }

    /// Carries a pass out. With no client, it only logs what it would do.
    pub(super) async fn carry_out(&mut self, client: Option<&LeaderClient>, outcomes: Vec<Outcome>) {
        self.metrics.blocked.set(outcomes.iter().filter(|outcome| !outcome.holds.is_empty()).count() as i64);
        let serve = async |outcome: &Outcome| (outcome.autoscaler.meta.key(), self.serve(client, outcome).await);
        self.said =
            futures_util::stream::iter(&outcomes).map(serve).buffer_unordered(AUTOSCALERS_AT_ONCE).collect().await;
    }

    /// Returns the events that are not to be repeated in the next pass.
    async fn serve(&self, client: Option<&LeaderClient>, outcome: &Outcome) -> Vec<Event> {
        let meta = &outcome.autoscaler.meta;
        let blocked = |hold: &String| Event { is_warning: true, reason: "UpdateBlocked", message: hold.into() };
        let mut lasting: Vec<Event> = outcome.holds.iter().map(blocked).collect();
        let mut done: Vec<Event> = Vec::new();
        if let Some(client) = client {
            write_status(client, outcome).await;
        }
        for step in &outcome.steps {
            let (action, reason, what) = describe(step);
            let Some(client) = client.filter(|_| !self.is_dry_run()) else {
                lasting.push(Event { is_warning: false, reason: "DryRun", message: format_str!("Would {what}") });
                continue;
            };
            let Ok(client) = client.permit().await else { break };
            let result = match step {
                Step::Retarget(change) => self.retarget(client, change).await,
                Step::Resize(pod, spec) => resize(client, pod, spec).await,
                Step::Evict(pod, _) => evict(client, &pod.meta.key(), &pod.meta.uid).await,
            };
            self.metrics.count(action, if result.is_ok() { "success" } else { "error" });
            match result {
                Ok(()) => done.push(Event { is_warning: false, reason, message: format_str!("Asked to {what}") }),
                Err(error) if error.is_not_found() => {}
                Err(error) => lasting.push(Event {
                    is_warning: true,
                    reason: "FailedUpdate",
                    message: format_str!("Cannot {what}: {error}"),
                }),
            }
        }
        let said = self.said.get(&meta.key());
        let news = lasting.iter().filter(|event| said.is_none_or(|said| !said.contains(event))).cloned();
        for event in summarised(done).into_iter().chain(summarised(news.collect())) {
            tracing::info!("VerticalPodAutoscaler {}: {}", meta.key(), event.message.escape_debug());
            if let Some(client) = client {
                let subject = Subject { kind: Kind::VerticalPodAutoscaler, meta, component: "plimsoll-sizer" };
                record_once(client, &self.context.event_metrics, subject, event).await;
            }
        }
        lasting
    }

    /// A status changes all the time, so it is the generation that shows whether the spec is still the one that was read.
    async fn retarget(&self, client: &Client, Retarget { autoscaler, metrics }: &Retarget) -> Result<(), Error> {
        let key = autoscaler.meta.key();
        let kind = Kind::from(autoscaler.kind);
        let is_unchanged = |object: &Object| matches!(object, Object::Autoscaler(now) if now.spec == autoscaler.spec);
        let Some(entry) = self.context.store.get(kind, &key).filter(|entry| is_unchanged(&entry.object)) else {
            return Ok(());
        };
        let annotations = json!({WRITTEN_METRICS: json!(autoscaler.spec.metrics).to_string()});
        let patch = json!({"metadata": {"resourceVersion": entry.resource_version, "annotations": annotations}, "spec": {"metrics": metrics}});
        client.patch(&ApiPath::object(kind, &key), Patch::Merge, &patch).await?;
        Ok(())
    }
}

/// Returns a step's name in the metrics, the reason of its event, and what it does.
fn describe(step: &Step) -> (&'static str, &'static str, String) {
    match step {
        Step::Retarget(change) => {
            let name = format!("{}/{}", change.autoscaler.kind.as_str(), change.autoscaler.meta.name);
            (
                "retarget",
                "Retargeted",
                format!("restate the utilization target of {name} as the amount that it stands for"),
            )
        }
        Step::Resize(pod, spec) => (
            "resize",
            "ResizedPod",
            format!("resize {} in place ({})", pod.meta.name, describe_resize(&pod.spec, spec)),
        ),
        Step::Evict(pod, spec) => (
            "evict",
            "EvictedPod",
            format!("evict {} for its new size ({})", pod.meta.name, describe_resize(&pod.spec, spec)),
        ),
    }
}

/// Of several events about pods with one reason, the first stands for all.
fn summarised(events: Vec<Event>) -> Vec<Event> {
    let is_alike = |one: &Event, other: &Event| one.reason == other.reason && one.reason != "UpdateBlocked";
    let summary = |alike: &[Event]| match alike.len() - 1 {
        0 => alike[0].clone(),
        n_more => Event { message: format_str!("{}, and {n_more} more", alike[0].message), ..alike[0].clone() },
    };
    events.chunk_by(is_alike).map(summary).collect()
}

async fn resize(client: &Client, pod: &Pod, spec: &PodSpec) -> Result<(), Error> {
    let mut lists = HashMap::<&str, Vec<Value>>::default();
    for change in changed_resources(&pod.spec, spec) {
        lists.entry(change.list).or_default().push(json!({"name": change.name, "resources": change.resources}));
    }
    // The UID spares a later pod of the same name.
    let patch = json!({"metadata": {"uid": pod.meta.uid}, "spec": lists});
    client.patch(&ApiPath::object(Kind::Pod, &pod.meta.key()).join("resize"), Patch::Strategic, &patch).await?;
    Ok(())
}

async fn write_status(client: &LeaderClient, Outcome { autoscaler, status, .. }: &Outcome) {
    let VerticalStatus { observed_generation, containers, conditions } = status;
    let old = &autoscaler.status;
    // An older definition of the kind drops `observedGeneration`.
    let has_generation = old.observed_generation.is_none() || old.observed_generation == *observed_generation;
    if has_generation && old.containers == *containers && old.conditions == *conditions {
        return;
    }
    let recommendation = (!containers.is_empty()).then(|| json!({"containerRecommendations": containers}));
    let status =
        json!({"observedGeneration": observed_generation, "recommendation": recommendation, "conditions": conditions});
    let uid: &Str = &autoscaler.meta.uid;
    let Ok(client) = client.permit().await else { return };
    let path = ApiPath::object(Kind::VerticalPodAutoscaler, &autoscaler.meta.key()).join("status");
    let answer = client.patch(&path, Patch::Merge, &json!({"metadata": {"uid": uid}, "status": status})).await;
    if let Some(error) = answer.err().filter(|error| !error.is_not_found() && !error.is_conflict()) {
        tracing::warn!("cannot write the status of VerticalPodAutoscaler {}: {error}", autoscaler.meta.key());
    }
}

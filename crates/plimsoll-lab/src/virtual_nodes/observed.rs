//! What a kubelet reads from pods and nodes besides the scheduler's model of them.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use plimsoll_model::Str;
use serde::Deserialize;

use super::script::Script;
use super::{FAILED_ANNOTATION, Millis, VIRTUAL_ANNOTATION};

/// The pod conditions that a kubelet writes.
pub(super) const POD_CONDITIONS: [&str; 5] =
    ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"];
pub(super) const RESIZE_PENDING: &str = "PodResizePending";

#[derive(Clone, Debug, Default)]
pub(super) struct ObservedPod {
    pub(super) version: u64,
    pub(super) generation: i64,
    pub(super) created_at: Millis,
    pub(super) script: Script,
    /// How long its containers run, if they end by themselves.
    pub(super) run_time: Option<Millis>,
    pub(super) deadline: Option<Millis>,
    /// Present once the pod is being deleted.
    pub(super) grace: Option<Millis>,
    /// In the order of [`POD_CONDITIONS`].
    pub(super) conditions: [Option<bool>; 5],
    pub(super) has_resize_pending: bool,
    /// Why its readiness gates keep it from being Ready.
    pub(super) unmet_gates: Option<Str>,
    pub(super) address: Option<Ipv4Addr>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct ObservedNode {
    pub(super) is_virtual: bool,
    pub(super) is_failed: bool,
    /// The status of its `Ready` condition, or nothing.
    pub(super) ready: String,
    pub(super) port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Object {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    resource_version: String,
    generation: i64,
    creation_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
    annotations: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    restart_policy: String,
    active_deadline_seconds: Option<i64>,
    readiness_gates: Vec<Gate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gate {
    condition_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    pod_ip: String,
    daemon_endpoints: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

impl Status {
    fn condition(&self, kind: &str) -> Option<&str> {
        self.conditions.iter().find(|it| it.r#type == kind).map(|it| it.status.as_str())
    }
}

impl Metadata {
    /// The lab's API server counts its versions up, so they tell which of two copies is the newer.
    fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or(0)
    }
}

/// The resource version of any object, or 0.
pub(super) fn version_of(json: &[u8]) -> u64 {
    #[derive(Deserialize)]
    struct Versioned {
        metadata: Metadata,
    }
    serde_json::from_slice::<Versioned>(json).map_or(0, |it| it.metadata.version())
}

impl ObservedPod {
    pub(super) fn read(json: &str, is_of_job: bool) -> serde_json::Result<Self> {
        let Object { metadata, spec, status } = serde_json::from_str(json)?;
        let mut script = Script::read(&metadata.annotations);
        let can_end = matches!(spec.restart_policy.as_str(), "Never" | "OnFailure");
        let run_time = script.run_time.or(is_of_job.then_some(0)).filter(|_| can_end);
        if script.run_time.is_some() && !can_end {
            script.problems.push("Ignoring the annotation lab.plimsoll.dev/run-time: restartPolicy is Always".into());
        }
        let unmet = |Gate { condition_type: gate }: &Gate| match status.condition(gate) {
            Some("True") => None,
            Some(other) => Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {other}")),
            None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
        };
        let unmet_gates: Vec<_> = spec.readiness_gates.iter().filter_map(unmet).collect();
        let created_at = metadata.creation_timestamp.as_ref().and_then(|it| it.parse().ok());
        Ok(Self {
            version: metadata.version(),
            generation: metadata.generation,
            created_at: created_at.map_or(0, jiff::Timestamp::as_millisecond),
            script,
            run_time,
            deadline: spec.active_deadline_seconds.map(|it| it.saturating_mul(1000)),
            grace: metadata.deletion_grace_period_seconds.map(|it| it.saturating_mul(1000)),
            conditions: POD_CONDITIONS.map(|kind| status.condition(kind).map(|it| it == "True")),
            has_resize_pending: status.condition(RESIZE_PENDING).is_some(),
            unmet_gates: (!unmet_gates.is_empty()).then(|| unmet_gates.join(", ").into()),
            address: status.pod_ip.parse().ok(),
        })
    }

    pub(super) fn is_ready(&self) -> bool {
        POD_CONDITIONS.into_iter().zip(self.conditions).any(|condition| condition == ("Ready", Some(true)))
    }
}

impl ObservedNode {
    /// With its resource version.
    pub(super) fn read(json: &str) -> serde_json::Result<(Self, u64)> {
        let Object { metadata, status, .. } = serde_json::from_str(json)?;
        let says = |key| metadata.annotations.get(key).is_some_and(|value| value == "true");
        let port = status.daemon_endpoints["kubeletEndpoint"]["Port"].as_u64();
        let node = Self {
            is_virtual: says(VIRTUAL_ANNOTATION),
            is_failed: says(FAILED_ANNOTATION),
            ready: status.condition("Ready").unwrap_or_default().into(),
            port: port.and_then(|it| it.try_into().ok()).unwrap_or(0),
        };
        Ok((node, metadata.version()))
    }
}

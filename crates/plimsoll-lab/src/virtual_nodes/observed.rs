//! What a kubelet reads from pods and nodes, besides what the scheduler's model of them holds.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use plimsoll_model::{ResourceList, Str};
use serde::Deserialize;

use super::allocatable::{self, AllocatableChanges};
use super::annotations::PodBehavior;
use super::{FAILED_ANNOTATION, RESERVED_ANNOTATION, VIRTUAL_ANNOTATION};
use crate::clock::{self, Millis};

/// The type of the condition that a pod has while its node cannot grant a resize.
pub(super) const RESIZE_PENDING: &str = "PodResizePending";

/// An object's `resourceVersion`. The lab's API server counts these up, so the larger of two is the newer.
///
/// The default is older than any that the server gives out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ResourceVersion(pub(super) u64);

impl ResourceVersion {
    /// Reads the version of any object. JSON that has none gives the default.
    pub(super) fn of(json: &[u8]) -> Self {
        #[derive(Deserialize)]
        struct Versioned {
            metadata: Metadata,
        }
        let object = serde_json::from_slice::<Versioned>(json);
        object.map(|object| object.metadata.version()).unwrap_or_default()
    }
}

/// The `status` of a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ConditionStatus {
    True,
    False,
    Unknown,
}

/// A condition that a kubelet keeps on every pod that it has admitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PodCondition {
    /// The pod has its sandbox and its network.
    ReadyToStartContainers,
    /// Its init containers have finished.
    Initialized,
    /// Its containers are ready, and its readiness gates are met.
    Ready,
    /// Its containers are ready.
    ContainersReady,
    /// It has a node.
    Scheduled,
}

impl PodCondition {
    /// Every condition, in the order in which a kubelet lists them.
    pub(super) const ALL: [Self; 5] =
        [Self::ReadyToStartContainers, Self::Initialized, Self::Ready, Self::ContainersReady, Self::Scheduled];

    /// Returns the condition's `type`.
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::ReadyToStartContainers => "PodReadyToStartContainers",
            Self::Initialized => "Initialized",
            Self::Ready => "Ready",
            Self::ContainersReady => "ContainersReady",
            Self::Scheduled => "PodScheduled",
        }
    }
}

/// A pod as the API server last showed it.
#[derive(Clone, Debug, Default)]
pub(super) struct ObservedPod {
    /// The version of this copy.
    pub(super) version: ResourceVersion,
    /// Its `metadata.generation`, which its status repeats.
    pub(super) generation: i64,
    /// When it was created.
    pub(super) created_at: Millis,
    /// What its annotations say that its containers do.
    pub(super) behavior: PodBehavior,
    /// How long its containers run, if they end by themselves.
    pub(super) run_time: Option<Millis>,
    /// Its `activeDeadlineSeconds`.
    pub(super) active_deadline: Option<Millis>,
    /// How long its containers have to stop. This is present once the pod is being deleted.
    pub(super) deletion_grace_period: Option<Millis>,
    /// Each of the kubelet's conditions that the pod has, and whether it is `True`.
    pub(super) conditions: Vec<(PodCondition, bool)>,
    /// Whether it has the condition [`RESIZE_PENDING`].
    pub(super) has_resize_pending: bool,
    /// Why its readiness gates keep it from being Ready, if they do.
    pub(super) unmet_gates: Option<Str>,
    /// The address in its status.
    pub(super) ip: Option<Ipv4Addr>,
}

impl ObservedPod {
    /// Reads a pod. One that `belongs_to_job` ends at once, unless an annotation gives it a run time.
    pub(super) fn parse(json: &str, belongs_to_job: bool) -> serde_json::Result<Self> {
        let Object { metadata, spec, status } = serde_json::from_str(json)?;
        let mut behavior = PodBehavior::from_annotations(&metadata.annotations);
        let can_end = matches!(spec.restart_policy.as_str(), "Never" | "OnFailure");
        let run_time = match behavior.run_time {
            Some(_) if !can_end => {
                let warning = "Ignoring the annotation lab.plimsoll.dev/run-time: restartPolicy is Always";
                behavior.warnings.push(warning.into());
                None
            }
            None if can_end && belongs_to_job => Some(0),
            annotated => annotated,
        };
        let mut conditions = Vec::new();
        for condition in PodCondition::ALL {
            if let Some(status) = status.condition(condition.name()) {
                conditions.push((condition, status == "True"));
            }
        }
        let created_at = metadata.creation_timestamp.as_ref().and_then(|time| time.parse().ok());
        Ok(Self {
            version: metadata.version(),
            generation: metadata.generation,
            created_at: created_at.map_or(0, jiff::Timestamp::as_millisecond),
            behavior,
            run_time,
            active_deadline: spec.active_deadline_seconds.map(clock::from_seconds),
            deletion_grace_period: metadata.deletion_grace_period_seconds.map(clock::from_seconds),
            conditions,
            has_resize_pending: status.condition(RESIZE_PENDING).is_some(),
            unmet_gates: unmet_gates(&spec.readiness_gates, &status),
            ip: status.pod_ip.parse().ok(),
        })
    }

    /// Says whether the pod has this condition, as `True` if `is_true` and as anything else if not.
    pub(super) fn has_condition(&self, condition: PodCondition, is_true: bool) -> bool {
        self.conditions.contains(&(condition, is_true))
    }

    /// Says whether the pod's `Ready` condition is `True`.
    pub(super) fn is_ready(&self) -> bool {
        self.has_condition(PodCondition::Ready, true)
    }
}

/// Returns the message that names each readiness gate whose condition is not `True`, if there is any.
///
/// Upstream: `pkg/kubelet/status/generate.go`.
fn unmet_gates(gates: &[ReadinessGate], status: &Status) -> Option<Str> {
    let mut messages = Vec::new();
    for ReadinessGate { condition_type: gate } in gates {
        messages.push(match status.condition(gate) {
            Some("True") => continue,
            Some(other) => format!("the status of pod readiness gate {gate:?} is not \"True\", but {other}"),
            None => format!("corresponding condition of pod readiness gate {gate:?} does not exist."),
        });
    }
    (!messages.is_empty()).then(|| messages.join(", ").into())
}

/// A node as the API server last showed it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct ObservedNode {
    /// Whether it is one of the lab's virtual nodes.
    pub(super) is_virtual: bool,
    /// Whether `lab fail-node` has cut its power.
    pub(super) is_failed: bool,
    /// The status of its `Ready` condition, if it has one.
    pub(super) ready: Option<ConditionStatus>,
    /// The kubelet's port that its status gives, or 0.
    pub(super) port: u16,
    /// Where its `allocatable` has yet to follow its `capacity`.
    pub(super) allocatable_changes: AllocatableChanges,
}

impl ObservedNode {
    /// Reads a node. Its version is apart, so that two copies are equal unless something of interest has changed.
    pub(super) fn parse(json: &str) -> serde_json::Result<(Self, ResourceVersion)> {
        let Object { metadata, status, .. } = serde_json::from_str(json)?;
        let is_annotated = |key| metadata.annotations.get(key).is_some_and(|value| value == "true");
        let ready = status.condition("Ready").map(|status| match status {
            "True" => ConditionStatus::True,
            "Unknown" => ConditionStatus::Unknown,
            _ => ConditionStatus::False,
        });
        let port = status.daemon_endpoints["kubeletEndpoint"]["Port"].as_u64();
        let node = Self {
            is_virtual: is_annotated(VIRTUAL_ANNOTATION),
            is_failed: is_annotated(FAILED_ANNOTATION),
            ready,
            port: port.and_then(|port| port.try_into().ok()).unwrap_or(0),
            allocatable_changes: allocatable_changes(&metadata, &status).unwrap_or_default(),
        };
        Ok((node, metadata.version()))
    }
}

/// Returns `None` for a node that does not say what it reserves, such as one made by hand, which keeps its amounts.
fn allocatable_changes(metadata: &Metadata, status: &Status) -> Option<AllocatableChanges> {
    let reserved = serde_json::from_str(metadata.annotations.get(RESERVED_ANNOTATION)?).ok()?;
    let reserved = parse_amounts(&reserved)?;
    let capacity = parse_amounts(&status.capacity)?;
    Some(allocatable::changes(&capacity, &reserved, &parse_amounts(&status.allocatable)?))
}

fn parse_amounts(amounts: &BTreeMap<String, String>) -> Option<ResourceList> {
    amounts.iter().map(|(name, amount)| Some((name.as_str(), amount.parse().ok()?))).collect()
}

/// The fields that are read from the JSON of a pod or of a node.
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

impl Metadata {
    fn version(&self) -> ResourceVersion {
        self.resource_version.parse().map(ResourceVersion).unwrap_or_default()
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    restart_policy: String,
    active_deadline_seconds: Option<i64>,
    readiness_gates: Vec<ReadinessGate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReadinessGate {
    condition_type: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Vec<Condition>,
    #[serde(rename = "podIP")]
    pod_ip: String,
    daemon_endpoints: serde_json::Value,
    capacity: BTreeMap<String, String>,
    allocatable: BTreeMap<String, String>,
}

impl Status {
    /// Returns the `status` of the condition that has this type.
    fn condition(&self, condition_type: &str) -> Option<&str> {
        let condition = self.conditions.iter().find(|condition| condition.r#type == condition_type)?;
        Some(&condition.status)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

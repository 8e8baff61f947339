//! HorizontalPodAutoscalers, and our own `Autoscaler`, which has the same spec and status.
//!
//! `crds/autoscalers.yaml` is generated from these types, so the comments on their fields are what `kubectl explain`
//! shows. `#[schemars(description = "")]` keeps the comment on the type of a list's items out of it.

mod adaptive;
mod metric;
mod status;

use schemars::JsonSchema;
use serde::Serialize;

pub use adaptive::*;
pub use metric::*;
pub use status::*;

use crate::{Kind, Meta, Quantity, Str};

/// The most entries that an autoscaler's `spec.metrics` may have.
pub const MAX_METRICS: usize = 100;
/// The most scaling policies that each direction of `spec.behavior` may have.
pub const MAX_POLICIES: usize = 100;
/// The longest `stabilizationWindowSeconds` that the API server accepts.
///
/// Upstream: `pkg/apis/autoscaling/validation/validation.go`.
pub const MAX_WINDOW_SECONDS: u32 = 3600;
/// The longest `periodSeconds` of a scaling policy that the API server accepts.
///
/// Upstream: `pkg/apis/autoscaling/validation/validation.go`.
pub const MAX_PERIOD_SECONDS: u32 = 1800;

/// A HorizontalPodAutoscaler or an `Autoscaler`, which sets a workload's replicas from metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Autoscaler {
    /// The autoscaler's name, namespace and labels.
    pub meta: Meta,
    /// Which of the two kinds the object is.
    pub kind: AutoscalerKind,
    /// The `metadata.generation`, which the API server raises with each change of the spec. A manifest has none.
    pub generation: Option<i64>,
    /// What the autoscaler is asked to do.
    pub spec: AutoscalerSpec,
    /// What the autoscaler last saw and did.
    pub status: AutoscalerStatus,
}

/// The kinds of object that are read as an [`Autoscaler`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum AutoscalerKind {
    /// Kubernetes' own kind, in the group `autoscaling`.
    HorizontalPodAutoscaler,
    /// Plimsoll's custom resource, which adds `dryRun` and `adaptive` to the same spec.
    Autoscaler,
    /// KEDA's custom resource, for which KEDA makes a HorizontalPodAutoscaler.
    ScaledObject,
}

impl Autoscaler {
    /// Returns the size within the autoscaler's bounds that is nearest to `replicas`. Only KEDA acts on a size of 0.
    pub fn bounded(&self, replicas: u32) -> u32 {
        if replicas == 0 && self.kind != AutoscalerKind::ScaledObject {
            0
        } else {
            replicas.max(self.spec.min_replicas).min(self.spec.max_replicas)
        }
    }
}

impl From<AutoscalerKind> for Kind {
    fn from(kind: AutoscalerKind) -> Self {
        match kind {
            AutoscalerKind::HorizontalPodAutoscaler => Self::HorizontalPodAutoscaler,
            AutoscalerKind::Autoscaler => Self::Autoscaler,
            AutoscalerKind::ScaledObject => Self::ScaledObject,
        }
    }
}

impl AutoscalerKind {
    /// Returns the kind as a manifest's `kind` spells it.
    pub fn as_str(self) -> &'static str {
        Kind::from(self).name()
    }

    /// Returns the kind that a manifest's `kind` names, if it is one of the two that Plimsoll can run.
    pub fn from_name(name: &str) -> Option<Self> {
        [Self::HorizontalPodAutoscaler, Self::Autoscaler].into_iter().find(|kind| kind.as_str() == name)
    }
}

/// What to scale, between which sizes, and by which metrics. It takes the spec of an autoscaling/v2
/// HorizontalPodAutoscaler as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "self.minReplicas <= self.maxReplicas", "message": "maxReplicas must be at least minReplicas"},
    {
        "rule": "self.minReplicas > 0 || has(self.metrics) && self.metrics.exists(m, m.type in ['Object', 'External'])",
        "message": "minReplicas can be 0 only with an Object or External metric",
    },
    {
        "rule": "!has(self.adaptive) || !has(self.metrics) || size(self.metrics) == 0 || self.metrics.exists(m, \
            m.type == 'Resource' && m.resource.name == 'cpu' && m.resource.target.type == 'Utilization' || \
            m.type == 'ContainerResource' && m.containerResource.name == 'cpu' && \
            m.containerResource.target.type == 'Utilization')",
        "message": "adaptive needs a cpu metric with a Utilization target",
    },
]))]
pub struct AutoscalerSpec {
    /// The object to scale, in this namespace. It must have a scale subresource.
    pub scale_target_ref: ObjectReference,
    /// The fewest replicas. It can be 0 only with an Object or External metric.
    #[serde(default = "one")]
    pub min_replicas: u32,
    /// The most replicas.
    #[schemars(range(min = 1))]
    pub max_replicas: u32,
    /// Each metric proposes a size, and the largest wins. With none, the target is 80% of the requested CPU.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_METRICS))]
    pub metrics: Vec<MetricSpec>,
    /// How fast the size may change. Without it the size at most doubles, or reaches 4, in 15 s, and falls only to the
    /// highest proposal of the last 5 minutes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub behavior: Option<Behavior>,
    /// Change nothing, and record in the status and in events what would be done.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    /// Size the headroom from the workload's own history, start-up time and forecast errors. This takes the place of
    /// the first cpu Utilization target, which still applies during the first hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub adaptive: Option<Adaptive>,
}

impl AutoscalerSpec {
    /// Returns the position in `metrics` of the first CPU utilisation metric, and its target in percent.
    pub fn cpu_target(&self) -> Option<(usize, u32)> {
        self.metrics.iter().enumerate().find_map(|(index, metric)| Some((index, metric.cpu_utilization_target()?)))
    }
}

fn one() -> u32 {
    1
}

/// A reference to another object in the autoscaler's namespace, which upstream calls `CrossVersionObjectReference`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectReference {
    /// Such as apps/v1.
    #[serde(default, skip_serializing_if = "Str::is_empty")]
    pub api_version: Str,
    /// Such as Deployment.
    #[schemars(length(min = 1))]
    pub kind: Str,
    /// The object's name.
    #[schemars(length(min = 1))]
    pub name: Str,
}

impl ObjectReference {
    /// Returns the object's API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

/// An autoscaler's `spec.behavior`, which limits how fast the size changes in each direction.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Behavior {
    /// By default: no window, and 4 pods or 100% in 15 s, whichever is more.
    #[serde(default, skip_serializing_if = "ScalingRules::is_unset")]
    pub scale_up: ScalingRules,
    /// By default: a window of 5 minutes, and no limit.
    #[serde(default, skip_serializing_if = "ScalingRules::is_unset")]
    pub scale_down: ScalingRules,
}

/// The limits on scaling in one direction, up or down.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScalingRules {
    /// The size moves only as far as every proposal of this many seconds agrees.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = MAX_WINDOW_SECONDS))]
    pub stabilization_window_seconds: Option<u32>,
    /// Max, the default, takes the policy that allows the most change, Min the least, and Disabled allows none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub select_policy: Option<SelectPolicy>,
    /// Limits on the change in a period.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = MAX_POLICIES))]
    pub policies: Vec<ScalingPolicy>,
    /// The share by which a metric must miss its target before the size changes. The default is 0.1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerance: Option<Quantity>,
}

impl ScalingRules {
    fn is_unset(&self) -> bool {
        *self == Self::default()
    }
}

/// Which scaling policy applies where a direction has several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum SelectPolicy {
    /// The policy that allows the most change applies.
    Max,
    /// The policy that allows the least change applies.
    Min,
    /// The size never changes in this direction.
    Disabled,
}

/// A limit on how far the size may change within a period.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "")]
pub struct ScalingPolicy {
    /// Whether the value is a number of pods, or a percentage of the size at the start of the period.
    pub r#type: PolicyType,
    /// The change that is allowed.
    #[schemars(range(min = 1))]
    pub value: u32,
    /// The period.
    #[schemars(range(min = 1, max = MAX_PERIOD_SECONDS))]
    pub period_seconds: u32,
}

/// The unit of a scaling policy's `value`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub enum PolicyType {
    /// The value is a number of pods.
    Pods,
    /// The value is a percentage of the size at the start of the period.
    Percent,
}

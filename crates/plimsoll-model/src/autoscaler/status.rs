//! What an autoscaler last saw and did.

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::{MetricIdentifier, ObjectReference, Quantity, Str};

/// What the autoscaler last saw and did.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerStatus {
    /// The generation of the spec that this status is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// When it last changed the size.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_scale_time: Option<Time>,
    /// The size that it found.
    pub current_replicas: u32,
    /// The size that it set, or in a dry run would have set.
    pub desired_replicas: u32,
    /// The last value of each metric, in the order of the spec. One that could not be read has an empty type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current_metrics: Option<Vec<MetricStatus>>,
    /// AbleToScale, ScalingActive and ScalingLimited as a HorizontalPodAutoscaler has them, and ContainersLeftOut.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
    /// What the adaptive mode has learnt, encoded, so that it outlasts a restart. Remove it to have that learnt anew.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub learnt: Option<Str>,
}

/// One entry of `status.conditions`, which says whether something holds, why, and since when.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "")]
pub struct Condition {
    /// What the condition is about.
    pub r#type: Str,
    /// True or False.
    #[serde(serialize_with = "serialize_condition_status")]
    #[schemars(with = "String")]
    pub status: bool,
    /// When the status last flipped.
    pub last_transition_time: Time,
    /// Why, in one word.
    pub reason: Str,
    /// Why, for people.
    pub message: Str,
}

fn serialize_condition_status<S: Serializer>(holds: &bool, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(if *holds { "True" } else { "False" })
}

/// A moment in a status, which is written in RFC 3339's form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", extend("format" = "date-time"))]
pub struct Time(
    /// The seconds since the Unix epoch.
    pub i64,
);

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(&jiff::Timestamp::from_second(self.0).map_err(serde::ser::Error::custom)?)
    }
}

/// One entry of an autoscaler's `status.currentMetrics`, which holds the last value of a metric in its spec.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
#[schemars(description = "")]
pub enum MetricStatus {
    /// The value is of a Resource metric.
    Resource {
        /// CPU or memory, over all of a pod's containers.
        resource: ResourceMetricStatus,
    },
    /// The value is of a ContainerResource metric.
    ContainerResource {
        /// CPU or memory, of one container in each pod.
        container_resource: ResourceMetricStatus,
    },
    /// The value is of a Pods metric.
    Pods {
        /// A custom metric of each pod.
        pods: NamedMetricStatus,
    },
    /// The value is of an Object metric.
    Object {
        /// A custom metric of one object.
        object: NamedMetricStatus,
    },
    /// The value is of an External metric.
    External {
        /// A metric from outside the cluster.
        external: NamedMetricStatus,
    },
    /// The metric could not be read. The entry keeps its place in the list, with an empty type.
    #[serde(rename = "")]
    Unknown,
}

/// The last value of a Resource or ContainerResource metric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ResourceMetricStatus {
    /// cpu or memory.
    pub name: Str,
    /// The container's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub container: Option<Str>,
    /// The last value, in the terms of the target.
    pub current: MetricValue,
}

/// The last value of a Pods, Object or External metric.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NamedMetricStatus {
    /// Which metric.
    pub metric: MetricIdentifier,
    /// The object that the metric is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub described_object: Option<ObjectReference>,
    /// The last value, in the terms of the target.
    pub current: MetricValue,
}

/// A metric's value, in whichever forms suit the type of its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetricValue {
    /// The metric as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value: Option<Quantity>,
    /// The metric for each pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_value: Option<Quantity>,
    /// Usage as a percentage of the pods' requests.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub average_utilization: Option<i32>,
}

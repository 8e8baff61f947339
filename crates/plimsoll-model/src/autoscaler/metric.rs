//! What an autoscaler measures, and the level at which it keeps it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;

use crate::{CPU, ObjectReference, Quantity, Requirement, Selector, Str};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum MetricSpec {
    Resource {
        /// CPU or memory, over all of a pod's containers.
        resource: ResourceMetricSource,
    },
    ContainerResource {
        /// CPU or memory, of one container in each pod.
        container_resource: ContainerResourceMetricSource,
    },
    Pods {
        /// A custom metric of each pod.
        pods: PodsMetricSource,
    },
    Object {
        /// A custom metric of one object in this namespace.
        object: ObjectMetricSource,
    },
    External {
        /// A metric from outside the cluster. Its series are added up.
        external: ExternalMetricSource,
    },
}

impl MetricSpec {
    pub fn cpu_utilization(percent: u32) -> Self {
        let target = ResourceTarget::Utilization { average_utilization: percent };
        Self::Resource { resource: ResourceMetricSource { name: CPU.into(), target } }
    }

    /// Whether it is read from pods' usage, and not from the custom or external metrics API.
    pub fn is_usage(&self) -> bool {
        matches!(self, Self::Resource { .. } | Self::ContainerResource { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ResourceMetricSource {
    /// cpu or memory.
    pub name: Str,
    pub target: ResourceTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ContainerResourceMetricSource {
    /// cpu or memory.
    pub name: Str,
    /// The container's name.
    pub container: Str,
    pub target: ResourceTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct PodsMetricSource {
    pub metric: MetricIdentifier,
    pub target: PodsTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectMetricSource {
    /// The object that the metric is about.
    pub described_object: ObjectReference,
    pub metric: MetricIdentifier,
    pub target: ValueTarget,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ExternalMetricSource {
    pub metric: MetricIdentifier,
    pub target: ValueTarget,
}

/// The level to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum ResourceTarget {
    Utilization {
        /// Usage as a percentage of the pods' requests. A request that is not set takes the value of its limit.
        #[schemars(range(min = 1))]
        average_utilization: u32,
    },
    AverageValue {
        /// Usage for each pod.
        average_value: Quantity,
    },
}

/// The level to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum PodsTarget {
    AverageValue {
        /// The metric's mean over the pods.
        average_value: Quantity,
    },
}

/// The level to keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum ValueTarget {
    Value {
        /// The metric as it is.
        value: Quantity,
    },
    AverageValue {
        /// The metric, divided by the number of replicas.
        average_value: Quantity,
    },
}

/// Which metric.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
pub struct MetricIdentifier {
    /// The metric's name.
    #[schemars(length(min = 1))]
    pub name: Str,
    /// Picks among the metric's series.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<LabelSelector>,
}

// A selector in the shape in which it was written, since the status repeats it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LabelSelector {
    /// Labels that must all be there.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: BTreeMap<Str, Str>,
    /// Requirements that must all hold.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub match_expressions: Vec<Requirement>,
}

impl From<&LabelSelector> for Selector {
    fn from(selector: &LabelSelector) -> Self {
        let labels = selector.match_labels.iter().map(|(key, value)| Requirement::equals(key.clone(), value.clone()));
        Self(labels.chain(selector.match_expressions.iter().cloned()).collect())
    }
}

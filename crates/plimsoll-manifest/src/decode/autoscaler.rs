//! Autoscalers of both kinds, in every version that has been served.
//!
//! Upstream: `pkg/apis/autoscaling/v2/defaults.go` and `pkg/apis/autoscaling/validation/validation.go`.

use plimsoll_model::{
    Adaptive, Autoscaler, AutoscalerKind, AutoscalerSpec, AutoscalerStatus, Behavior, Condition,
    ContainerResourceMetricSource, ExternalMetricSource, LabelSelector, MAX_METRICS, MAX_PERIOD_SECONDS, MAX_POLICIES,
    MAX_UNSERVED_PERCENT, MAX_WINDOW_SECONDS, MIN_UNSERVED_PERCENT, Meta, MetricIdentifier, MetricSpec,
    ObjectMetricSource, ObjectReference, PodsMetricSource, PodsTarget, PolicyType, Quantity, ResourceMetricSource,
    ResourceTarget, ScalingPolicy, ScalingRules, SelectPolicy, Time, ValueTarget,
};

use super::affinity;
use crate::limits::MAX_PODS;
use crate::syntax::Value;

/// The most that the API's `int32` fields hold.
const MAX_INT32: u32 = i32::MAX as u32;
/// The CPU utilisation, in percent, that an autoscaler with no metrics aims for.
const DEFAULT_CPU_TARGET: u32 = 80;

pub(super) fn autoscaler(object: Value<'_>, kind: AutoscalerKind, meta: Meta) -> Autoscaler {
    Autoscaler {
        meta,
        kind,
        spec: spec(object.require("spec"), kind, object.peek("apiVersion").text()),
        generation: object.peek("metadata").peek("generation").int(0..=i64::MAX),
        status: status(object.get("status")),
    }
}

fn spec(value: Value<'_>, kind: AutoscalerKind, api_version: &str) -> AutoscalerSpec {
    let is_own_kind = kind == AutoscalerKind::Autoscaler;
    let min_replicas = value.get("minReplicas").int(0..=MAX_PODS).unwrap_or(1);
    let metrics = metrics(value, api_version);
    let behavior = value.get("behavior").present().map(behavior);
    let written_adaptive = value.get("adaptive").present().filter(|_| is_own_kind);
    let spec = AutoscalerSpec {
        scale_target_ref: reference(value.get("scaleTargetRef")),
        min_replicas,
        max_replicas: value.get("maxReplicas").int(min_replicas..=MAX_INT32).unwrap_or(MAX_INT32),
        metrics,
        behavior,
        dry_run: is_own_kind && value.get("dryRun").flag(),
        adaptive: written_adaptive.map(adaptive),
    };
    if let Some(written) = written_adaptive
        && spec.cpu_target().is_none()
    {
        written.fail("`adaptive` needs a cpu metric with a Utilization target", "add one, or remove `adaptive`");
    }
    spec
}

fn adaptive(value: Value<'_>) -> Adaptive {
    match value.get("unservedPercent").number(MIN_UNSERVED_PERCENT..=MAX_UNSERVED_PERCENT) {
        Some(unserved_percent) => Adaptive { unserved_percent },
        None => Adaptive::default(),
    }
}

pub(super) fn reference(value: Value<'_>) -> ObjectReference {
    ObjectReference {
        api_version: value.get("apiVersion").name(),
        kind: value.get("kind").name(),
        name: value.get("name").str().into(),
    }
}

/// Decodes a spec's metrics. With none, it has the one CPU target that is all that `autoscaling/v1` can state.
fn metrics(spec: Value<'_>, api_version: &str) -> Vec<MetricSpec> {
    let layout = if api_version == "autoscaling/v2beta1" { Layout::Flat } else { Layout::Nested };
    let entries = spec.get("metrics").list_of_at_most(MAX_METRICS);
    let mut metrics: Vec<MetricSpec> = entries.filter_map(|entry| metric(entry, layout)).collect();
    if metrics.is_empty() {
        let percent = spec.get("targetCPUUtilizationPercentage").int(1..=MAX_INT32).unwrap_or(DEFAULT_CPU_TARGET);
        metrics.push(MetricSpec::cpu_utilization(percent));
    }
    metrics
}

/// Where a metric's source keeps the metric's name and its target.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Layout {
    /// They are fields of the source itself, as in `autoscaling/v2beta1`.
    Flat,
    /// They are under the source's `metric` and `target`, as in every later version.
    Nested,
}

#[derive(Clone, Copy)]
enum MetricType {
    Resource,
    ContainerResource,
    Pods,
    Object,
    External,
}

impl MetricType {
    const NAMES: [(&str, Self); 5] = [
        ("Resource", Self::Resource),
        ("ContainerResource", Self::ContainerResource),
        ("Pods", Self::Pods),
        ("Object", Self::Object),
        ("External", Self::External),
    ];

    /// Returns the field that holds the source of a metric of this type.
    fn source_field(self) -> &'static str {
        match self {
            Self::Resource => "resource",
            Self::ContainerResource => "containerResource",
            Self::Pods => "pods",
            Self::Object => "object",
            Self::External => "external",
        }
    }
}

/// Decodes one entry of `metrics`. Returns `None` after reporting that it has no usable type or target.
fn metric(value: Value<'_>, layout: Layout) -> Option<MetricSpec> {
    let metric_type = value.require("type").choice(&MetricType::NAMES)?;
    let source = value.require(metric_type.source_field()).present()?;
    let written = WrittenTarget::of(source, layout);
    let metric = match metric_type {
        MetricType::Resource => {
            let name = source.require("name").name();
            MetricSpec::Resource { resource: ResourceMetricSource { name, target: written.for_resource()? } }
        }
        MetricType::ContainerResource => {
            let container = source.require("container").name();
            let target = written.for_resource()?;
            let name = source.require("name").name();
            MetricSpec::ContainerResource {
                container_resource: ContainerResourceMetricSource { name, container, target },
            }
        }
        MetricType::Pods => {
            let target = written.for_pods()?;
            MetricSpec::Pods { pods: PodsMetricSource { metric: identifier(source, layout), target } }
        }
        MetricType::Object => {
            let object_field = if layout == Layout::Flat { "target" } else { "describedObject" };
            let described_object = reference(source.require(object_field));
            let metric = identifier(source, layout);
            MetricSpec::Object { object: ObjectMetricSource { described_object, metric, target: written.for_value()? } }
        }
        MetricType::External => {
            let metric = identifier(source, layout);
            MetricSpec::External { external: ExternalMetricSource { metric, target: written.for_value()? } }
        }
    };
    Some(metric)
}

/// Decodes the name and selector of a custom or external metric from its `source`.
fn identifier(source: Value<'_>, layout: Layout) -> MetricIdentifier {
    match layout {
        Layout::Flat => {
            let selector = source.get("selector").present().unwrap_or(source.get("metricSelector"));
            MetricIdentifier { name: source.require("metricName").name(), selector: label_selector(selector) }
        }
        Layout::Nested => {
            let metric = source.require("metric");
            MetricIdentifier { name: metric.require("name").name(), selector: label_selector(metric.get("selector")) }
        }
    }
}

/// The levels that a metric's target states. As in Kubernetes' controller, which of them is set counts for more than
/// the target's `type`.
struct WrittenTarget<'a> {
    /// The map that holds the levels.
    map: Value<'a>,
    average_utilization: Option<Value<'a>>,
    value: Option<Value<'a>>,
    average_value: Option<Value<'a>>,
}

impl<'a> WrittenTarget<'a> {
    fn of(source: Value<'a>, layout: Layout) -> Self {
        match layout {
            Layout::Flat => Self {
                map: source,
                average_utilization: source.get("targetAverageUtilization").present(),
                value: source.get("targetValue").present(),
                // Only an Object metric spells it the second way.
                average_value: source.get("targetAverageValue").present().or(source.get("averageValue").present()),
            },
            Layout::Nested => {
                let map = source.require("target");
                Self {
                    map,
                    average_utilization: map.get("averageUtilization").present(),
                    value: map.get("value").present(),
                    average_value: map.get("averageValue").present(),
                }
            }
        }
    }

    fn for_resource(&self) -> Option<ResourceTarget> {
        if let Some(average) = self.average_value {
            return Some(ResourceTarget::AverageValue { average_value: level(average)? });
        }
        let percent = self.require(self.average_utilization, "`averageUtilization` or `averageValue`")?;
        Some(ResourceTarget::Utilization { average_utilization: percent.int(1..=MAX_INT32)? })
    }

    fn for_pods(&self) -> Option<PodsTarget> {
        let average = self.require(self.average_value, "`averageValue`")?;
        Some(PodsTarget::AverageValue { average_value: level(average)? })
    }

    fn for_value(&self) -> Option<ValueTarget> {
        // The type settles it only where both levels are set.
        let prefers_value = self.value.is_some() && self.map.peek("type").text() == "Value";
        if !prefers_value && let Some(average) = self.average_value {
            return Some(ValueTarget::AverageValue { average_value: level(average)? });
        }
        let value = self.require(self.value, "`value` or `averageValue`")?;
        Some(ValueTarget::Value { value: level(value)? })
    }

    /// Returns the level, or reports that the target needs one of the fields that `wanted` names.
    fn require(&self, level: Option<Value<'a>>, wanted: &str) -> Option<Value<'a>> {
        if level.is_none() {
            self.map.fail("the target has no level", format!("add {wanted}"));
        }
        level
    }
}

/// Reads the level of a target. It cannot be zero, since the metric's values are divided by it.
fn level(value: Value<'_>) -> Option<Quantity> {
    let level = value.quantity("");
    // Text that is no quantity also reads as zero, and has been reported already.
    if value.text().parse() == Ok(Quantity::ZERO) {
        value.fail("a target cannot be 0", "write the level at which to keep the metric");
    }
    Some(level).filter(|level| !level.is_zero())
}

fn label_selector(value: Value<'_>) -> Option<LabelSelector> {
    let value = value.present()?;
    Some(LabelSelector {
        match_labels: value.get("matchLabels").labels().pairs().collect(),
        match_expressions: affinity::match_expressions(value).collect(),
    })
}

fn behavior(value: Value<'_>) -> Behavior {
    Behavior { scale_up: scaling_rules(value.get("scaleUp")), scale_down: scaling_rules(value.get("scaleDown")) }
}

fn scaling_rules(value: Value<'_>) -> ScalingRules {
    const SELECT_POLICIES: [(&str, SelectPolicy); 3] =
        [("Max", SelectPolicy::Max), ("Min", SelectPolicy::Min), ("Disabled", SelectPolicy::Disabled)];
    ScalingRules {
        stabilization_window_seconds: value.get("stabilizationWindowSeconds").int(0..=MAX_WINDOW_SECONDS),
        select_policy: value.get("selectPolicy").choice(&SELECT_POLICIES),
        policies: value.get("policies").list_of_at_most(MAX_POLICIES).filter_map(scaling_policy).collect(),
        tolerance: value.get("tolerance").present().map(|tolerance| tolerance.quantity("")),
    }
}

fn scaling_policy(value: Value<'_>) -> Option<ScalingPolicy> {
    Some(ScalingPolicy {
        r#type: value.require("type").choice(&[("Pods", PolicyType::Pods), ("Percent", PolicyType::Percent)])?,
        value: value.require("value").int(1..=MAX_INT32)?,
        period_seconds: value.require("periodSeconds").int(1..=MAX_PERIOD_SECONDS)?,
    })
}

/// Decodes one entry of `status.conditions`.
pub(super) fn condition(value: Value<'_>) -> Condition {
    Condition {
        r#type: value.get("type").text().into(),
        status: value.get("status").text() == "True",
        last_transition_time: Time(value.get("lastTransitionTime").time().unwrap_or_default()),
        reason: value.get("reason").text().into(),
        message: value.get("message").text().into(),
    }
}

/// Decodes an autoscaler's status without its metrics, which no decision reads.
fn status(value: Value<'_>) -> AutoscalerStatus {
    AutoscalerStatus {
        observed_generation: value.get("observedGeneration").int(0..=i64::MAX),
        last_scale_time: value.get("lastScaleTime").time().map(Time),
        current_replicas: value.get("currentReplicas").int(0..=MAX_INT32).unwrap_or(0),
        desired_replicas: value.get("desiredReplicas").int(0..=MAX_INT32).unwrap_or(0),
        current_metrics: None,
        learnt: value.peek("learnt").optional_name(),
        conditions: value.get("conditions").list().map(condition).collect(),
    }
}

//! Autoscalers of both kinds, in every version that has been served.

use plimsoll_model::*;

use super::{Fields, affinity, fields};
use crate::syntax::Value;

const MAX: u32 = i32::MAX as u32;
const SPEC: Fields = Fields::new(&["scaleTargetRef", "minReplicas", "maxReplicas", "metrics", "behavior"]);
const OWN_SPEC: Fields =
    Fields::new(&["scaleTargetRef", "minReplicas", "maxReplicas", "metrics", "behavior", "dryRun", "adaptive"]);
const V1_SPEC: Fields =
    Fields::new(&["scaleTargetRef", "minReplicas", "maxReplicas", "targetCPUUtilizationPercentage"]);
const METRIC: Fields = Fields::new(&["type", "resource", "containerResource", "pods", "object", "external"]);
const TARGET: Fields = Fields::new(&["type", "value", "averageValue", "averageUtilization"]);
const RULES: Fields = Fields::new(&["stabilizationWindowSeconds", "selectPolicy", "policies", "tolerance"]);

pub(super) fn autoscaler(object: Value<'_>, kind: AutoscalerKind, meta: Meta) -> Autoscaler {
    let (spec, version) = (object.require("spec"), object.peek("apiVersion").text());
    match (kind, version) {
        (AutoscalerKind::Autoscaler, _) => spec.only(&OWN_SPEC),
        (_, "autoscaling/v1") => spec.only(&V1_SPEC),
        (_, "extensions/v1beta1") => spec,
        _ => spec.only(&SPEC),
    };
    let min_replicas = spec.get("minReplicas").int(0..=crate::limits::MAX_PODS).unwrap_or(1);
    let listed = spec.get("metrics").list_of_at_most(MAX_METRICS);
    let mut metrics: Vec<_> = listed.filter_map(|it| metric(it, version == "autoscaling/v2beta1")).collect();
    if metrics.is_empty() {
        metrics
            .push(MetricSpec::cpu_utilization(spec.get("targetCPUUtilizationPercentage").int(1..=MAX).unwrap_or(80)));
    }
    let behavior = spec.get("behavior").present().map(|it| Behavior {
        scale_up: rules(it.only(&Fields::new(&["scaleUp", "scaleDown"])).get("scaleUp")),
        scale_down: rules(it.get("scaleDown")),
    });
    let mode = spec.get("adaptive").present().filter(|_| kind == AutoscalerKind::Autoscaler);
    let spec = AutoscalerSpec {
        scale_target_ref: reference(spec.get("scaleTargetRef")),
        min_replicas,
        max_replicas: spec.get("maxReplicas").int(min_replicas..=MAX).unwrap_or(MAX),
        metrics,
        behavior,
        dry_run: kind == AutoscalerKind::Autoscaler && spec.get("dryRun").flag(),
        adaptive: mode.map(adaptive),
    };
    if let Some(mode) = mode.filter(|_| spec.cpu_target().is_none()) {
        mode.fail("`adaptive` needs a cpu metric with a Utilization target", "add one, or remove `adaptive`");
    }
    let generation = object.peek("metadata").peek("generation").int(0..=i64::MAX);
    Autoscaler { meta, kind, generation, spec, status: status(object.get("status")) }
}

fn adaptive(value: Value<'_>) -> Adaptive {
    let share = value.only(&Fields::new(&["unservedPercent"])).get("unservedPercent");
    let share = share.number(MIN_UNSERVED_PERCENT..=MAX_UNSERVED_PERCENT);
    share.map_or_else(Adaptive::default, |unserved_percent| Adaptive { unserved_percent })
}

fn reference(value: Value<'_>) -> ObjectReference {
    ObjectReference {
        api_version: value.only(&Fields::new(&["apiVersion", "kind", "name"])).get("apiVersion").name(),
        kind: value.get("kind").name(),
        name: value.get("name").str().into(),
    }
}

/// `autoscaling/v2beta1` kept the metric's name and its target in the source itself.
fn metric(value: Value<'_>, is_flat: bool) -> Option<MetricSpec> {
    const SOURCES: [(&str, &str); 5] = [
        ("Resource", "resource"),
        ("ContainerResource", "containerResource"),
        ("Pods", "pods"),
        ("Object", "object"),
        ("External", "external"),
    ];
    let field = value.only(&METRIC).require("type").choice(&SOURCES)?;
    let source = value.require(field).present()?;
    let target = if is_flat { source } else { source.require("target").only(&TARGET) };
    let pick = |flat, nested| target.get(if is_flat { flat } else { nested }).present();
    let (utilization, total) = (pick("targetAverageUtilization", "averageUtilization"), pick("targetValue", "value"));
    let average = pick("targetAverageValue", "averageValue").or(pick("averageValue", "averageValue"));

    // As in the controller, the field that is set counts for more than the target's type.
    let resource_target = || match (average, utilization) {
        (Some(average), _) => Some(ResourceTarget::AverageValue { average_value: level(average)? }),
        (_, Some(percent)) => Some(ResourceTarget::Utilization { average_utilization: percent.int(1..=MAX)? }),
        _ => lacks(target, "`averageUtilization` or `averageValue`"),
    };
    let value_target = || match (average, total) {
        (Some(average), _) if total.is_none() || target.peek("type").text() != "Value" => {
            Some(ValueTarget::AverageValue { average_value: level(average)? })
        }
        (_, Some(total)) => Some(ValueTarget::Value { value: level(total)? }),
        _ => lacks(target, "`value` or `averageValue`"),
    };
    let identifier = || {
        if is_flat {
            let selector = source.get("selector").present().unwrap_or(source.get("metricSelector"));
            return MetricIdentifier { name: source.require("metricName").name(), selector: label_selector(selector) };
        }
        let metric = source.require("metric").only(&Fields::new(&["name", "selector"]));
        MetricIdentifier { name: metric.require("name").name(), selector: label_selector(metric.get("selector")) }
    };
    let name = || source.require("name").name();
    Some(match field {
        "resource" => {
            MetricSpec::Resource { resource: ResourceMetricSource { name: name(), target: resource_target()? } }
        }
        "containerResource" => {
            let (container, target) = (source.require("container").name(), resource_target()?);
            MetricSpec::ContainerResource {
                container_resource: ContainerResourceMetricSource { name: name(), container, target },
            }
        }
        "pods" => {
            let average = average.or_else(|| lacks(target, "`averageValue`"))?;
            let target = PodsTarget::AverageValue { average_value: level(average)? };
            MetricSpec::Pods { pods: PodsMetricSource { metric: identifier(), target } }
        }
        "object" => {
            let described_object = reference(source.require(if is_flat { "target" } else { "describedObject" }));
            MetricSpec::Object {
                object: ObjectMetricSource { described_object, metric: identifier(), target: value_target()? },
            }
        }
        _ => MetricSpec::External { external: ExternalMetricSource { metric: identifier(), target: value_target()? } },
    })
}

fn lacks<T>(target: Value<'_>, wanted: &str) -> Option<T> {
    target.fail("the target has no level", format!("add {wanted}"));
    None
}

/// Values are divided by it.
fn level(value: Value<'_>) -> Option<Quantity> {
    let level = value.quantity("");
    if value.text().parse() == Ok(Quantity::ZERO) {
        value.fail("a target cannot be 0", "write the level at which to keep the metric");
    }
    Some(level).filter(|level| !level.is_zero())
}

fn label_selector(value: Value<'_>) -> Option<LabelSelector> {
    let value = value.present()?.only(&fields::SELECTOR);
    Some(LabelSelector {
        match_labels: value.get("matchLabels").labels().pairs().collect(),
        match_expressions: affinity::match_expressions(value).collect(),
    })
}

fn rules(value: Value<'_>) -> ScalingRules {
    use SelectPolicy::*;
    let policy = |value: Value<'_>| {
        let r#type = value.only(&Fields::new(&["type", "value", "periodSeconds"])).require("type");
        Some(ScalingPolicy {
            r#type: r#type.choice(&[("Pods", PolicyType::Pods), ("Percent", PolicyType::Percent)])?,
            value: value.require("value").int(1..=MAX)?,
            period_seconds: value.require("periodSeconds").int(1..=MAX_PERIOD_SECONDS)?,
        })
    };
    ScalingRules {
        stabilization_window_seconds: value.only(&RULES).get("stabilizationWindowSeconds").int(0..=MAX_WINDOW_SECONDS),
        select_policy: value.get("selectPolicy").choice(&[("Max", Max), ("Min", Min), ("Disabled", Disabled)]),
        policies: value.get("policies").list_of_at_most(MAX_POLICIES).filter_map(policy).collect(),
        tolerance: value.get("tolerance").present().map(|it| it.quantity("")),
    }
}

pub(super) fn condition(value: Value<'_>) -> Condition {
    Condition {
        r#type: value.get("type").text().into(),
        status: value.get("status").text() == "True",
        last_transition_time: Time(value.get("lastTransitionTime").time().unwrap_or_default()),
        reason: value.get("reason").text().into(),
        message: value.get("message").text().into(),
    }
}

/// Without the metrics, which no decision reads.
fn status(value: Value<'_>) -> AutoscalerStatus {
    AutoscalerStatus {
        observed_generation: value.get("observedGeneration").int(0..=i64::MAX),
        last_scale_time: value.get("lastScaleTime").time().map(Time),
        current_replicas: value.get("currentReplicas").int(0..=MAX).unwrap_or(0),
        desired_replicas: value.get("desiredReplicas").int(0..=MAX).unwrap_or(0),
        current_metrics: None,
        conditions: value.get("conditions").list().map(condition).collect(),
    }
}

//! The controller's words for metrics and their failures, oddities included, since people search and alert on them.

use std::fmt::Write;

use plimsoll_model::{Autoscaler, AutoscalerSpec, LabelSelector, MetricSpec, ResourceTarget, ValueTarget};

use crate::{Failure, Outlook, Plan};

/// As in `cpu resource utilization (percentage of request)`.
pub fn describe(metric: &MetricSpec) -> String {
    let resource = |name, target, scope| match target {
        ResourceTarget::Utilization { .. } => format!("{name} {scope} utilization (percentage of request)"),
        ResourceTarget::AverageValue { .. } => format!("{name} resource"),
    };
    match metric {
        MetricSpec::Resource { resource: it } => resource(&it.name, it.target, "resource"),
        MetricSpec::ContainerResource { container_resource: it } => resource(&it.name, it.target, "container resource"),
        MetricSpec::Pods { pods } => format!("pods metric {}", pods.metric.name),
        MetricSpec::Object { object } if matches!(object.target, ValueTarget::Value { .. }) => {
            format!("{} metric {}", object.described_object.kind, object.metric.name)
        }
        MetricSpec::Object { object: plimsoll_model::ObjectMetricSource { metric, .. } }
        | MetricSpec::External { external: plimsoll_model::ExternalMetricSource { metric, .. } } => {
            format!("external metric {}({})", metric.name, as_go_prints(metric.selector.as_ref()))
        }
    }
}

pub(crate) fn failure_reason(metric: &MetricSpec) -> &'static str {
    match metric {
        MetricSpec::Resource { .. } => "FailedGetResourceMetric",
        MetricSpec::ContainerResource { .. } => "FailedGetContainerResourceMetric",
        MetricSpec::Pods { .. } => "FailedGetPodsMetric",
        MetricSpec::Object { .. } => "FailedGetObjectMetric",
        MetricSpec::External { .. } => "FailedGetExternalMetric",
    }
}

/// The text of the metric's own event.
pub fn describe_failure(autoscaler: &Autoscaler, metric: &MetricSpec, failure: &Failure) -> String {
    const NO_PODS: &str = "no pods returned by selector while calculating replica count";
    let namespace = &autoscaler.meta.namespace;
    let unfetched = |error: Option<&str>| {
        let cause = |api| match error {
            Some(error) => format!("unable to fetch metrics from {api} metrics API: {error}"),
            None => format!("no metrics returned from {api} metrics API"),
        };
        match metric {
            MetricSpec::Resource { resource: plimsoll_model::ResourceMetricSource { name, .. } }
            | MetricSpec::ContainerResource {
                container_resource: plimsoll_model::ContainerResourceMetricSource { name, .. },
            } => format!("unable to get metrics for resource {name}: {}", cause("resource")),
            MetricSpec::Pods { pods } => format!("unable to get metric {}: {}", pods.metric.name, cause("custom")),
            MetricSpec::Object { object: it } => {
                let (metric, kind, name) = (&it.metric.name, &it.described_object.kind, &it.described_object.name);
                format!("unable to get metric {metric}: {kind} on {namespace} {name}/{}", cause("custom"))
            }
            MetricSpec::External { external: it } => {
                let (metric, selector) = (&it.metric.name, as_go_prints(it.metric.selector.as_ref()));
                format!("unable to get external metric {namespace}/{metric}/{selector}: {}", cause("external"))
            }
        }
    };
    let cause = match failure {
        Failure::Unavailable(error) => unfetched(Some(error)),
        Failure::NoSamples => unfetched(None),
        Failure::NoPods if matches!(metric, MetricSpec::Object { .. } | MetricSpec::External { .. }) => {
            format!("unable to calculate ready pods: {NO_PODS}")
        }
        Failure::NoPods => NO_PODS.into(),
        Failure::NoneCounted => "did not receive metrics for targeted pods (pods might be unready)".into(),
        Failure::MissingRequest { resource, container: Some(container), pod } => {
            format!("missing request for {resource} in container {container} of Pod {pod}")
        }
        Failure::MissingRequest { resource, pod, .. } => {
            format!("missing pod-level request for {resource} in Pod {pod}")
        }
        Failure::ZeroRequests => "no metrics returned matched known pods".into(),
    };
    let (name, target) = match metric {
        MetricSpec::Resource { resource: it } => (&it.name, it.target),
        MetricSpec::ContainerResource { container_resource: it } => (&it.name, it.target),
        _ => return cause,
    };
    match target {
        ResourceTarget::Utilization { .. } => format!("failed to get {name} utilization: {cause}"),
        ResourceTarget::AverageValue { .. } => format!("failed to get {name} usage: {cause}"),
    }
}

/// The message of the `Adaptive` condition.
pub fn describe_outlook(spec: &AutoscalerSpec, outlook: &Outlook) -> String {
    match outlook {
        Outlook::Learning(left) => {
            format!(
                "the utilization target applies while the workload is learnt, for {} min more",
                left.as_secs().div_ceil(60)
            )
        }
        Outlook::Planned(Plan { startup, expected, headroom, .. }) => format!(
            "{expected:.0}m of cpu is expected after a start-up of {} s, and {headroom:.0}m of headroom should leave {}% unserved",
            startup.as_secs(),
            spec.adaptive.unwrap_or_default().unserved_percent,
        ),
        Outlook::Throttled(_) => {
            "the pods are at their cpu limits, which hides the demand, so the utilization target applies too".into()
        }
        Outlook::Reported(size) => {
            format!("only its controller has the workload's history, and that has come to {size}")
        }
    }
}

/// The same failure as `FailedComputeMetricsReplicas` quotes it.
pub(crate) fn quoted(metric: &MetricSpec, text: &str) -> String {
    let is_total = |target| matches!(target, ValueTarget::Value { .. });
    match metric {
        MetricSpec::Resource { resource } => format!("failed to get {} resource metric value: {text}", resource.name),
        MetricSpec::ContainerResource { container_resource: it } => {
            format!("failed to get {} container metric value: {text}", it.container)
        }
        MetricSpec::Pods { .. } => format!("failed to get pods metric value: {text}"),
        MetricSpec::Object { object } if is_total(object.target) => {
            format!("failed to get object metric value: {text}")
        }
        MetricSpec::Object { object } => {
            format!("failed to get object metric value: failed to get {} object metric: {text}", object.metric.name)
        }
        MetricSpec::External { external: it } => {
            let name = &it.metric.name;
            let inner =
                if is_total(it.target) { format!("external metric {name}") } else { format!("{name} external metric") };
            format!("failed to get {name} external metric value: failed to get {inner}: {text}")
        }
    }
}

fn as_go_prints(selector: Option<&LabelSelector>) -> String {
    let Some(selector) = selector else { return "nil".into() };
    let mut text = String::from("&LabelSelector{MatchLabels:map[string]string{");
    selector.match_labels.iter().for_each(|(key, value)| _ = write!(text, "{key}: {value},"));
    text.push_str("},MatchExpressions:[]LabelSelectorRequirement{");
    for it in &selector.match_expressions {
        let (key, operator, values) = (&it.key, it.operator, it.values.join(" "));
        _ = write!(text, "LabelSelectorRequirement{{Key:{key},Operator:{operator:?},Values:[{values}],}},");
    }
    text + "},}"
}

//! The rules for budgets, autoscalers, priority classes and limit ranges.

use plimsoll_model::{Autoscaler, AutoscalerKind, LimitRange, LimitRangeItem, MetricSpec, PriorityClass};

use super::faults::{Faults, each, is_unset};
use super::placement;
use crate::syntax::Value;

const HIGHEST_USER_PRIORITY: i32 = 1_000_000_000;

/// Upstream: `pkg/apis/policy/validation/validation.go`.
pub(super) fn check_budget<'a>(spec: Value<'a>, faults: &mut Faults<'a>) {
    if !spec.peek("minAvailable").is_null() && !spec.peek("maxUnavailable").is_null() {
        faults.invalid(spec, "minAvailable and maxUnavailable cannot be both set", "keep only one");
    }
    placement::check_selector(spec.peek("selector"), faults);
}

/// Upstream: `pkg/apis/autoscaling/validation/validation.go`. The rules of our own kind are all in its schema.
pub(super) fn check_autoscaler<'a>(spec: Value<'a>, autoscaler: &Autoscaler, faults: &mut Faults<'a>) {
    const SOURCES: [&str; 5] = ["resource", "containerResource", "pods", "object", "external"];
    faults.at_least(1, spec, &["maxReplicas"]);
    if autoscaler.kind != AutoscalerKind::HorizontalPodAutoscaler {
        return;
    }
    let target = &autoscaler.spec.scale_target_ref;
    if !target.api_version.contains('/') && target.kind != "ReplicationController" && !target.kind.is_empty() {
        let written = spec.peek("scaleTargetRef");
        let help = "write the target's group and version, such as `apiVersion: apps/v1`";
        match written.peek("apiVersion").present() {
            Some(version) => faults.invalid(version, "apiVersion must specify API group", help),
            None => faults.missing(written, "apiVersion", help),
        }
    }
    if autoscaler.spec.min_replicas == 0 {
        let works_without_pods =
            |it: &MetricSpec| matches!(it, MetricSpec::Object { .. } | MetricSpec::External { .. });
        if !autoscaler.spec.metrics.iter().any(works_without_pods) {
            faults.at_least(1, spec, &["minReplicas"]);
        }
    }
    for metric in spec.peek("metrics").items() {
        faults.exactly_one(metric, &SOURCES);
        for target in ["resource", "containerResource"].map(|source| metric.peek(source).peek("target")) {
            faults.exactly_one(target, &["averageUtilization", "averageValue"]);
        }
    }
    for rules in ["scaleUp", "scaleDown"].map(|direction| spec.peek("behavior").peek(direction)) {
        if rules.peek("policies").is_list() && is_unset(rules.peek("policies")) {
            faults.missing(rules, "policies", "list at least one, or remove the list for the default");
        }
    }
}

/// Upstream: `pkg/apis/scheduling/validation/validation.go`.
pub(super) fn check_priority_class<'a>(object: Value<'a>, class: &PriorityClass, faults: &mut Faults<'a>) {
    let name = &class.meta.name;
    if name == "system-cluster-critical" || name == "system-node-critical" {
        return;
    }
    if name.starts_with("system-") {
        let rule = "priority class names with 'system-' prefix are reserved for system use only";
        faults.forbid(object.peek("metadata").peek("name"), rule, "rename it");
    } else if class.value > HIGHEST_USER_PRIORITY {
        let rule = format!("maximum allowed value of a user defined priority is {HIGHEST_USER_PRIORITY}");
        faults.forbid(object.peek("value"), &rule, "lower it");
    }
}

/// Upstream: `ValidateLimitRange` in `pkg/apis/core/validation/validation.go`.
pub(super) fn check_limit_range<'a>(spec: Value<'a>, range: &LimitRange, faults: &mut Faults<'a>) {
    let limits = spec.peek("limits");
    faults.unique(each(limits, "type"), "put the limits of one type in one entry");
    // The decoder leaves out the types of other distributions.
    let decoded = limits.items().filter(|item| !item.peek("type").text().contains('/'));
    for (written, item) in decoded.zip(&range.limits) {
        check_order(written, item, faults);
        if written.peek("type").text() == "Pod" {
            for field in ["default", "defaultRequest"].map(|field| written.peek(field)) {
                if field.pairs().next().is_some() {
                    faults.forbid(field, "may not be specified when `type` is 'Pod'", "move it to `type: Container`");
                }
            }
        }
    }
}

fn check_order<'a>(written: Value<'a>, item: &LimitRangeItem, faults: &mut Faults<'a>) {
    let rising =
        [("min", &item.min), ("defaultRequest", &item.default_request), ("default", &item.default), ("max", &item.max)];
    for (position, (lower_field, lower_amounts)) in rising.iter().enumerate() {
        for (name, lower) in lower_amounts.iter() {
            let mut higher = rising[position + 1..].iter().filter_map(|(field, list)| Some((field, list.get(name)?)));
            if let Some((higher_field, higher)) = higher.find(|(_, higher)| lower > *higher) {
                let rule = format!("{lower_field} value {lower} is greater than {higher_field} value {higher}");
                let help = "keep them in the order min, defaultRequest, default, max";
                faults.invalid(written.peek(lower_field).peek(name), &rule, help);
            }
        }
    }
}

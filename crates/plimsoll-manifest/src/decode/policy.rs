//! Priority and runtime classes, limit ranges, quotas and disruption budgets.

use plimsoll_model::{
    IntOrPercent, LimitRange, LimitRangeItem, LimitType, Meta, Operator, PodDisruptionBudget, PriorityClass,
    Requirement, ResourceQuota, RuntimeClass,
};

use super::{affinity, fields, node};
use crate::syntax::{Kind, Value};

pub(super) fn never_preempts(value: Value<'_>) -> bool {
    value.get("preemptionPolicy").choice(&[("Never", true), ("PreemptLowerPriority", false)]) == Some(true)
}

pub(super) fn priority_class(object: Value<'_>, meta: Meta) -> PriorityClass {
    PriorityClass {
        meta,
        value: object.only(&fields::PRIORITY_CLASS).get("value").int(i32::MIN..=i32::MAX).unwrap_or(0),
        global_default: object.get("globalDefault").flag(),
        never_preempts: never_preempts(object),
    }
}

pub(super) fn runtime_class(object: Value<'_>, meta: Meta) -> RuntimeClass {
    let scheduling = object.only(&fields::RUNTIME_CLASS).get("scheduling");
    RuntimeClass {
        meta,
        overhead: object.get("overhead").get("podFixed").resource_list(),
        node_selector: scheduling.get("nodeSelector").labels(),
        tolerations: node::tolerations(scheduling.get("tolerations")),
    }
}

pub(super) fn limit_range(object: Value<'_>, meta: Meta) -> LimitRange {
    use LimitType::*;
    let item = |value: Value<'_>| {
        let list = |key| value.get(key).resource_list();
        // Other types belong to other distributions, and bound no pod.
        let kind = [("Container", Container), ("Pod", Pod), ("PersistentVolumeClaim", PersistentVolumeClaim)];
        let written = value.only(&fields::LIMIT).require("type");
        Some(LimitRangeItem {
            kind: (!written.text().contains('/')).then(|| written.choice(&kind))??,
            min: list("min"),
            max: list("max"),
            default: list("default"),
            default_request: list("defaultRequest"),
            max_limit_request_ratio: value
                .get("maxLimitRequestRatio")
                .map()
                .map(|(name, ratio)| (name.name(), ratio.quantity("")))
                .collect(),
        })
    };
    LimitRange {
        meta,
        limits: object.only(&fields::OBJECT).get("spec").get("limits").list().filter_map(item).collect(),
    }
}

pub(super) fn quota(object: Value<'_>, meta: Meta) -> ResourceQuota {
    const SCOPES: [&str; 7] = [
        "Terminating",
        "NotTerminating",
        "BestEffort",
        "NotBestEffort",
        "PriorityClass",
        "CrossNamespacePodAffinity",
        "VolumeAttributesClass",
    ];
    let spec = object.only(&fields::OBJECT).get("spec").only(&fields::QUOTA_SPEC);
    let scope = |value: Value<'_>| value.choice(&SCOPES.map(|name| (name, name))).unwrap_or_default().into();
    let plain = spec.get("scopes").list().map(|it| Requirement {
        key: scope(it),
        operator: Operator::Exists,
        values: Vec::new(),
    });
    let selected = spec.get("scopeSelector").get("matchExpressions").list().map(|it| Requirement {
        key: scope(it.require("scopeName")),
        operator: it.require("operator").choice(&affinity::OPERATORS[..4]).unwrap_or(Operator::Exists),
        values: it.get("values").names(),
    });
    let (hard, used) = (spec.get("hard").resource_list(), object.get("status").get("used").resource_list());
    ResourceQuota { meta, hard, used, scopes: plain.chain(selected).collect() }
}

pub(super) fn budget(object: Value<'_>, meta: Meta) -> PodDisruptionBudget {
    let (spec, status) = (object.only(&fields::OBJECT).get("spec").only(&fields::BUDGET_SPEC), object.get("status"));
    let amount = |key| int_or_percent(spec.get(key), 100);
    PodDisruptionBudget {
        meta,
        selector: affinity::selector(spec.get("selector")),
        min_available: amount("minAvailable"),
        max_unavailable: amount("maxUnavailable"),
        evicts_unhealthy: spec
            .get("unhealthyPodEvictionPolicy")
            .choice(&[("AlwaysAllow", true), ("IfHealthyBudget", false)])
            == Some(true),
        disruptions_allowed: status.get("disruptionsAllowed").int(i32::MIN..=i32::MAX),
        disrupted_pods: status.get("disruptedPods").map().map(|(name, _)| name.name()).collect(),
    }
}

pub(super) fn int_or_percent(value: Value<'_>, most_percent: u32) -> Option<IntOrPercent> {
    match value.text().strip_suffix('%').and_then(|digits| digits.parse().ok()) {
        Some(percent) if percent <= most_percent && value.kind() == Kind::String => {
            Some(IntOrPercent::Percent(percent))
        }
        _ => value.int(0..=u32::MAX).map(IntOrPercent::Int),
    }
}

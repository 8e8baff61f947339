//! Decodes a VerticalPodAutoscaler.

use std::collections::BTreeMap;

use plimsoll_model::{
    CPU, ContainerPolicy, ContainerRecommendation, EvictionRequirement, MEMORY, Meta, Quantity, Str, UpdateMode,
    VerticalPodAutoscaler, VerticalStatus,
};

use super::autoscaler::{condition, reference};
use super::keep::{Keep, fields};
use crate::limits::MAX_PODS;
use crate::syntax::Value;

pub(super) const SPEC: Keep = fields!("targetRef", "recommenders", "updatePolicy", "resourcePolicy");
pub(super) const STATUS: Keep = fields!("recommendation", "observedGeneration", "conditions": Keep::Conditions);

const MODES: [(&str, UpdateMode); 6] = [
    ("Off", UpdateMode::Off),
    ("Initial", UpdateMode::Initial),
    ("Recreate", UpdateMode::Recreate),
    ("Auto", UpdateMode::Recreate),
    ("InPlaceOrRecreate", UpdateMode::InPlaceOrRecreate),
    ("InPlace", UpdateMode::InPlace),
];

pub(super) fn autoscaler(object: Value<'_>, meta: Meta) -> VerticalPodAutoscaler {
    let spec = object.require("spec");
    let update_policy = spec.get("updatePolicy");
    let mode = update_policy.get("updateMode");
    // A mode that is not understood must not be taken for one that evicts.
    let update_mode =
        if mode.is_null() { UpdateMode::default() } else { mode.choice(&MODES).unwrap_or(UpdateMode::Off) };
    VerticalPodAutoscaler {
        meta,
        generation: object.peek("metadata").peek("generation").int(0..=i64::MAX),
        target_ref: reference(spec.require("targetRef")),
        recommender: spec.get("recommenders").list().next().map(|recommender| recommender.get("name").name()),
        update_mode,
        min_replicas: update_policy.get("minReplicas").int(0..=MAX_PODS),
        eviction_requirements: update_policy.get("evictionRequirements").list().map(eviction_requirement).collect(),
        container_policies: spec.get("resourcePolicy").get("containerPolicies").list().map(container_policy).collect(),
        status: status(object.get("status")),
    }
}

fn eviction_requirement(value: Value<'_>) -> EvictionRequirement {
    const DIRECTIONS: [(&str, bool); 2] = [("TargetHigherThanRequests", true), ("TargetLowerThanRequests", false)];
    EvictionRequirement {
        resources: resource_names(value.require("resources")),
        is_higher: value.require("changeRequirement").choice(&DIRECTIONS).unwrap_or_default(),
    }
}

fn container_policy(value: Value<'_>) -> ContainerPolicy {
    const VALUES: [(&str, bool); 2] = [("RequestsAndLimits", false), ("RequestsOnly", true)];
    let policy = ContainerPolicy {
        container_name: value.get("containerName").name(),
        is_off: value.get("mode").choice(&[("Auto", false), ("Off", true)]).unwrap_or_default(),
        min_allowed: value.get("minAllowed").resource_list(),
        max_allowed: value.get("maxAllowed").resource_list(),
        controlled_resources: value.get("controlledResources").present().map(resource_names),
        is_requests_only: value.get("controlledValues").choice(&VALUES).unwrap_or_default(),
    };
    for (name, least) in policy.min_allowed.iter() {
        if policy.max_allowed.get(name).is_some_and(|most| most < least) {
            value
                .get("maxAllowed")
                .fail(format!("the most {name} is less than the least"), "raise it, or lower minAllowed");
        }
    }
    policy
}

fn resource_names(list: Value<'_>) -> Vec<Str> {
    list.list().filter_map(|name| name.choice(&[(CPU, CPU), (MEMORY, MEMORY)])).map(Str::new_static).collect()
}

fn status(value: Value<'_>) -> VerticalStatus {
    let recommendation = |container: Value<'_>| ContainerRecommendation {
        container_name: container.get("containerName").name(),
        target: amounts(container.get("target")),
        lower_bound: amounts(container.get("lowerBound")),
        upper_bound: amounts(container.get("upperBound")),
        uncapped_target: amounts(container.get("uncappedTarget")),
    };
    VerticalStatus {
        observed_generation: value.get("observedGeneration").int(0..=i64::MAX),
        containers: value.get("recommendation").get("containerRecommendations").list().map(recommendation).collect(),
        conditions: value.get("conditions").list().map(condition).collect(),
    }
}

fn amounts(value: Value<'_>) -> BTreeMap<Str, Quantity> {
    value.resource_list().iter().map(|(name, amount)| (name.clone(), amount)).collect()
}

//! The Rollouts of Argo Rollouts. Each pause and each analysis is taken to end in a promotion.
//!
//! Upstream: `utils/replicaset/canary.go` and `rollout/bluegreen.go` in argoproj/argo-rollouts.

use plimsoll_model::{IntOrPercent, Strategy};

use super::allow_list::POD_TEMPLATE;
use super::keep::{Keep, fields};
use super::policy::int_or_percent;
use super::workload::MAX_SURGE_PERCENT;
use crate::syntax::Value;

/// The arguments of analyses and the settings of routers may hold secrets, and are left out.
pub(super) const ROLLOUT_SPEC: Keep = fields!(
    "replicas", "selector", "minReadySeconds", "paused",
    "template": POD_TEMPLATE,
    "workloadRef": fields!("kind", "name"),
    "strategy": fields!(
        "blueGreen": fields!(),
        "canary": fields!(
            "maxSurge", "maxUnavailable", "dynamicStableScale",
            "trafficRouting": fields!(),
            "steps": fields!("setWeight"),
        ),
    ),
);

pub(super) fn strategy(written: Value<'_>) -> Strategy {
    let canary = written.get("canary");
    if !written.get("blueGreen").is_null() {
        return Strategy::BlueGreen;
    }
    if canary.get("trafficRouting").is_null() {
        // Without a router the weights are numbers of pods, and each step stays within these two.
        let bound = |field, most| int_or_percent(canary.get(field), most).unwrap_or(IntOrPercent::Percent(25));
        let max_surge = bound("maxSurge", MAX_SURGE_PERCENT);
        return Strategy::RollingUpdate { max_surge, max_unavailable: bound("maxUnavailable", 100), partition: 0 };
    }
    if !canary.get("dynamicStableScale").flag() {
        return Strategy::BlueGreen;
    }
    // The old pods go only once a step's new ones have the traffic, so the largest step is the surge.
    let weights = canary.get("steps").list().filter_map(|step| step.get("setWeight").int(0..=u32::MAX));
    let mut earlier = 0;
    let mut largest_step = 1;
    for weight in weights.chain([100]).map(|weight| weight.min(100)) {
        largest_step = largest_step.max(weight.saturating_sub(earlier));
        earlier = weight;
    }
    let max_surge = IntOrPercent::Percent(largest_step);
    Strategy::RollingUpdate { max_surge, max_unavailable: IntOrPercent::Int(0), partition: 0 }
}

/// Whether a step runs pods beyond those that the weights call for.
pub(super) fn has_further_pods(strategy: Value<'_>, replicas: u32) -> bool {
    strategy.peek("canary").peek("steps").items().any(|step| {
        let scale = step.peek("setCanaryScale").peek("replicas").text().parse::<u32>();
        !step.peek("experiment").is_null() || scale.is_ok_and(|scale| scale > replicas)
    })
}

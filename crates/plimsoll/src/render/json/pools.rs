//! The JSON of pools and prices, in the same form for every command.

use plimsoll_cluster::AddedNode;
use plimsoll_model::CAPACITY_TYPE_LABEL;
use plimsoll_plan::PoolCost;
use plimsoll_pools::{Halt, PoolRefusal, Refusal};
use serde_json::{Value, json};

use crate::render::pools;

/// Sums of prices have noise in their last digits.
pub(super) fn rounded(hourly: f64) -> f64 {
    (hourly * 1e6).round() / 1e6
}

pub(super) fn nodes_added_json(added: &[AddedNode]) -> Value {
    let entry = |AddedNode { node, pool_name, price, .. }: &AddedNode| {
        json!({
            "name": node.meta.name,
            "pool": pool_name,
            "instanceType": node.instance_type(),
            "zone": node.zone(),
            "capacityType": node.meta.labels.get(CAPACITY_TYPE_LABEL),
            "hourlyPrice": rounded(price.hourly),
            "estimated": price.is_estimate,
        })
    };
    added.iter().map(entry).collect()
}

pub(super) fn total_cost_json(costs: &[PoolCost]) -> Value {
    let [before, after] = pools::totals(costs);
    json!({"before": rounded(before.hourly), "after": rounded(after.hourly), "estimated": before.is_estimate || after.is_estimate})
}

pub(super) fn costs_json(costs: &[PoolCost]) -> Value {
    let entry = |cost: &PoolCost| {
        let nodes = json!({"before": cost.before.n_nodes, "after": cost.after.n_nodes});
        json!({"name": cost.name, "nodes": nodes, "hourlyCost": total_cost_json(std::slice::from_ref(cost))})
    };
    costs.iter().map(entry).collect()
}

pub(super) fn refusals_json(refusals: &[PoolRefusal]) -> Value {
    let entry = |PoolRefusal { name, refusal, .. }: &PoolRefusal| {
        let reason = match refusal {
            Refusal::Taints(_) => "taint",
            Refusal::Label(_) => "label",
            Refusal::NothingOffered | Refusal::TooSmall { .. } | Refusal::MinValues(_) => "noType",
            Refusal::MaxNodes(_) | Refusal::Limit { .. } | Refusal::TooManyNodes | Refusal::Halted(Halt::Static(_)) => {
                "limit"
            }
            Refusal::Halted(_) => "notGrowing",
            Refusal::LowPriority => "priority",
            Refusal::LostZone => "lostZone",
            Refusal::Rules(_) => "scheduler",
        };
        json!({"name": name, "reason": reason, "message": pools::refusal(refusal)})
    };
    refusals.iter().map(entry).collect()
}

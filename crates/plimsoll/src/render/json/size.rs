//! The JSON of `size`.

use std::io::{self, Write};

use plimsoll_load::Resource;
use plimsoll_plan::{NamespaceCost, SizedContainer, Sizing};
use plimsoll_pools::Price;
use serde_json::{Value, json};

use super::check::finding_json;
use super::pools::{nodes_added_json, rounded};
use super::{Displayed, unjudged_json};
use crate::render::size::{in_units, reason, risk_name};

/// Writes the answer of `size`.
pub(crate) fn sizing(out: &mut dyn Write, sizing: &Sizing<'_>) -> io::Result<()> {
    let new_findings = sizing.stuck.iter().chain(sizing.removal.gives_up.iter().flatten());
    let mut output = json!({
        "nodes": {"now": sizing.n_nodes[0], "after": sizing.n_nodes[1]},
        "hourlyCost": cost_json(sizing.hourly_cost),
        "namespaces": Value::from_iter(sizing.namespaces.iter().map(namespace_json)),
        "nodesAdded": nodes_added_json(&sizing.removal.nodes_added),
        "drainOrder": sizing.removal.drain_order,
        "findings": Value::from_iter(new_findings.map(finding_json)),
        "leavesOne": crate::render::removal::last_domain_name(&sizing.removal),
        "checked": sizing.removal.gives_up.is_some(),
        "unjudged": unjudged_json(&sizing.unjudged),
    });
    output["containers"] = sizing.containers.iter().map(container_json).collect();
    super::write(out, &output)
}

fn cost_json([now, after]: [Price; 2]) -> Value {
    json!({"now": rounded(now.hourly), "after": rounded(after.hourly), "estimated": now.is_estimate || after.is_estimate})
}

fn container_json(container: &SizedContainer<'_>) -> Value {
    let amount_json = |resource: Resource| {
        let amount = &container.amounts[resource];
        let units = |amount: i64| in_units(resource, amount);
        json!({
            "now": units(amount.now.request),
            "recommended": amount.recommended.map(|size| units(size.request)),
            "limit": amount.now.limit.map(units),
            "recommendedLimit": amount.recommended.and_then(|size| size.limit).map(units),
            "peak": amount.peak.map(|peak| units(peak as i64)),
        })
    };
    json!({
        "subject": Displayed(&container.subject),
        "namespace": container.subject.key.namespace,
        "container": container.name,
        "pods": container.n_pods,
        "risk": container.risk.map(risk_name),
        "reason": reason(container),
        "cpuMilli": amount_json(Resource::Cpu),
        "memoryMiB": amount_json(Resource::Memory),
        "hourlySaving": rounded(container.saving),
    })
}

fn namespace_json(namespace: &NamespaceCost) -> Value {
    let requests_json = |resource: Resource| {
        let [now, after] = namespace.requests.map(|requests| in_units(resource, requests[resource]));
        json!({"now": now, "after": after})
    };
    json!({
        "name": namespace.name,
        "cpuMilli": requests_json(Resource::Cpu),
        "memoryMiB": requests_json(Resource::Memory),
        "hourlyCost": cost_json(namespace.hourly_cost),
    })
}

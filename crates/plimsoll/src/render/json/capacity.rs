//! The JSON of `capacity`, for a workload and for the whole fleet.

use std::io::{self, Write};

use plimsoll_plan::{Capacity, Cheapest, Immovable, PackedPod, Packing, Removal, UnplacedPod};
use serde_json::{Value, json};

use super::check::finding_json;
use super::pools::{nodes_added_json, refusals_json, rounded};
use super::unjudged_json;
use crate::render::capacity::why_no_more;
use crate::render::packing::why_unplaced;

/// Writes the answer of `capacity` for a workload or a pod.
pub(crate) fn capacity(out: &mut dyn Write, capacity: &Capacity) -> io::Result<()> {
    let output = json!({
        "subject": capacity.subject.to_string(),
        "namespace": capacity.subject.key.namespace,
        "running": capacity.n_running,
        "more": capacity.n_more,
        "moreOnPresentNodes": capacity.n_more_on_present_nodes,
        "nodesAdded": nodes_added_json(&capacity.nodes_added),
        "pools": refusals_json(&capacity.pools),
        "message": why_no_more(capacity),
        "unjudged": unjudged_json(&capacity.unjudged),
    });
    super::write(out, &output)
}

/// Writes the answer of `capacity --fewest-nodes`.
pub(crate) fn packing(out: &mut dyn Write, packing: &Packing) -> io::Result<()> {
    let unplaced = packing.unplaced.iter().map(|UnplacedPod { pod, failure }| {
        json!({"namespace": pod.meta.namespace, "name": pod.meta.name, "message": why_unplaced(failure.as_deref())})
    });
    let mut output = json!({
        "nodes": packing.kept.len(),
        "lowerBound": packing.lower_bound,
        "outOfSteps": packing.is_out_of_steps,
        "inUse": packing.n_in_use,
        "kept": packing.kept,
        "removable": packing.removable,
        "drainOrder": packing.removal.drain_order,
        "leavesOne": crate::render::removal::last_domain_name(&packing.removal),
        "givesUp": gives_up_json(&packing.removal),
        "uncreated": packing.n_uncreated,
        "unjudged": unjudged_json(&packing.unjudged),
    });
    // The lists of pods may be long, and `json!` would copy them.
    output["unplaced"] = unplaced.collect();
    output["pods"] = packing.pods.iter().map(packed_pod_json).collect();
    super::write(out, &output)
}

/// Writes the answer of `capacity --cheapest`.
pub(crate) fn cheapest(out: &mut dyn Write, cheapest: &Cheapest) -> io::Result<()> {
    let output = json!({
        "hourlyCost": {
            "now": rounded(cheapest.now.hourly),
            "best": rounded(cheapest.best.hourly),
            "lowerBound": rounded(cheapest.lower_bound),
            "estimated": cheapest.now.is_estimate || cheapest.best.is_estimate,
        },
        "nodesAdded": nodes_added_json(&cheapest.removal.nodes_added),
        "drainOrder": cheapest.removal.drain_order,
        "leavesOne": crate::render::removal::last_domain_name(&cheapest.removal),
        "givesUp": gives_up_json(&cheapest.removal),
        "outOfSteps": cheapest.is_out_of_steps,
        "unplaced": cheapest.n_unplaced,
        "unjudged": unjudged_json(&cheapest.unjudged),
    });
    super::write(out, &output)
}

fn gives_up_json(removal: &Removal) -> Option<Value> {
    Some(removal.gives_up.as_ref()?.iter().map(finding_json).collect())
}

fn packed_pod_json(packed: &PackedPod) -> Value {
    let tie = packed.immovable.map(|reason| match reason {
        Immovable::BelongsToNode => "resident",
        Immovable::Pinned => "pinned",
        Immovable::Unjudged => "unjudged",
    });
    let meta = &packed.pod.meta;
    json!({"namespace": meta.namespace, "name": meta.name, "node": packed.node, "from": packed.from, "tie": tie})
}

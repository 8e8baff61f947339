//! The JSON of `capacity`, with and without `--fewest-nodes`.

use std::io::{self, Write};

use plimsoll_plan::{Capacity, Immovable, PackedPod, Packing, UnplacedPod};
use serde_json::{Value, json};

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
        "uncreated": packing.n_uncreated,
        "unjudged": unjudged_json(&packing.unjudged),
    });
    // The lists of pods may be long, and `json!` would copy them.
    output["unplaced"] = unplaced.collect();
    output["pods"] = packing.pods.iter().map(packed_pod_json).collect();
    super::write(out, &output)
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

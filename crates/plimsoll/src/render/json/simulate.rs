//! The JSON of `simulate`.

use std::io::{self, Write};

use plimsoll_simulate::{Outcome, Scaling};
use serde_json::{Value, json};

/// Writes the answer of `simulate`, with a result for each policy.
pub(crate) fn simulation(out: &mut dyn Write, outcomes: &[Outcome]) -> io::Result<()> {
    // Every policy is run on the same nodes, and for the same time.
    let timeline = outcomes.first().map(|outcome| &outcome.timeline);
    let output = json!({
        "durationSeconds": timeline.map(|timeline| timeline.duration),
        "warmupSeconds": timeline.map(|timeline| timeline.warmup),
        "nodes": timeline.map(|timeline| timeline.n_nodes_at_start),
        "results": Value::from_iter(outcomes.iter().map(result_json)),
    });
    super::write(out, &output)
}

fn result_json(outcome: &Outcome) -> Value {
    let figures = &outcome.figures;
    json!({
        "scheduler": outcome.policy.scheduler,
        "autoscaler": outcome.policy.autoscaler.map(Scaling::as_str),
        "hotNodeMinutes": figures.hot_node_minutes,
        "hotPercent": to_six_decimals(figures.hot_percent()),
        "utilisation": to_six_decimals(figures.utilisation),
        "pendingMinutes": to_six_decimals(figures.pending_hours * 60.0),
        "pendingPercent": to_six_decimals(figures.pending_percent()),
        "unservedPercent": figures.unserved_percent().map(to_six_decimals),
        "podHours": to_six_decimals(figures.pod_hours),
        "requestedCoreHours": to_six_decimals(figures.requested),
        "resizes": outcome.resizes.map_or(0, |(n_in_place, _)| n_in_place),
        "evictedForSize": outcome.resizes.map_or(0, |(_, n_evicted)| n_evicted),
        "moves": outcome.n_moves.unwrap_or(0),
        "nodeHours": to_six_decimals(figures.node_hours),
        "cost": to_six_decimals(figures.cost),
        "costEstimated": outcome.is_cost_estimated,
        "addedNodes": outcome.node_changes.map_or(0, |(n_added, _)| n_added),
        "removedNodes": outcome.node_changes.map_or(0, |(_, n_removed)| n_removed),
        "bound": outcome.stays.len(),
        "pendingAtEnd": outcome.n_pending,
        "notCreatedAtEnd": outcome.n_refused,
    })
}

fn to_six_decimals(number: f64) -> f64 {
    (number * 1e6).round() / 1e6
}

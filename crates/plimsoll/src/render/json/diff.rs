//! The JSON of `diff`.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::check::{finding_json, located_json, workload_json};
use super::pools::{nodes_added_json, rounded};
use super::unjudged_json;
use crate::render::diff::Verdict;

/// Writes the answer of `diff`.
pub(crate) fn diff(out: &mut dyn Write, verdict: &Verdict<'_>) -> io::Result<()> {
    let [before, after] = verdict.diff.hourly_cost;
    let output = json!({
        "new": Value::from_iter(verdict.new.iter().map(located_json)),
        "fixed": Value::from_iter(verdict.diff.fixed.iter().map(finding_json)),
        "existing": verdict.diff.n_existing,
        "removed": Value::from_iter(verdict.removed.iter().map(workload_json)),
        "unjudged": unjudged_json(&verdict.unjudged),
        "narrowed": verdict.diff.is_narrowed,
        "nodesAdded": nodes_added_json(&verdict.diff.nodes_added),
        "hourlyCost": {
            "before": rounded(before.hourly),
            "after": rounded(after.hourly),
            "estimated": before.is_estimate || after.is_estimate,
        },
    });
    super::write(out, &output)
}

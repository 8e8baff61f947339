//! The JSON of `check`.

use std::io::{self, Write};
use std::time::Duration;

use plimsoll_cluster::WorkloadId;
use plimsoll_model::{Check, Str};
use plimsoll_plan::{Finding, Report};
use serde_json::{Value, json};

use super::fixes::fixes_json;
use super::unjudged_json;
use crate::render::finding::{Detail, check_name, id, message, severity_name};
use crate::review::Located;

/// Writes the answer of `check`, which took `decision_time` to work out.
pub(crate) fn report(
    out: &mut dyn Write,
    report: &Report,
    findings: &[Located<'_>],
    decision_time: Duration,
) -> io::Result<()> {
    let cases = Value::from_iter(report.n_cases.iter().map(|(check, n_cases)| (check.as_str(), *n_cases)));
    let output = json!({
        "summary": {"cases": cases, "silenced": report.n_silenced, "decisionSeconds": decision_time.as_secs_f64()},
        "findings": Value::from_iter(findings.iter().map(located_json)),
        "unjudged": unjudged_json(&report.unjudged),
    });
    super::write(out, &output)
}

pub(super) fn finding_json(finding: &Finding) -> Value {
    located_json(&Located::nowhere(finding))
}

pub(super) fn located_json(located: &Located<'_>) -> Value {
    let Located { finding, origin, patches, .. } = located;
    let mut fixes = fixes_json(&finding.fixes);
    for (place, patch) in patches.iter().enumerate() {
        fixes[place]["patch"] = json!(patch);
    }
    let nodes: &[Str] = if finding.check == Check::Drain { &finding.places } else { &[] };
    let zones: &[Str] = if finding.check == Check::ZoneLoss { &finding.places } else { &[] };
    json!({
        "id": id(located),
        "check": check_name(finding),
        "severity": severity_name(finding.severity),
        "subject": finding.subject.to_string(),
        "namespace": finding.subject.key.namespace,
        "message": message(finding, Detail::Full),
        "brief": message(finding, Detail::Brief),
        "file": origin.as_ref().map(|origin| &*origin.file),
        "line": origin.as_ref().map(|origin| origin.line),
        "affected": Value::from_iter(finding.affected.iter().map(workload_json)),
        "nodes": nodes,
        "zones": zones,
        "fixes": fixes,
    })
}

pub(super) fn workload_json(workload: &WorkloadId) -> Value {
    json!({"subject": workload.to_string(), "namespace": workload.key.namespace})
}

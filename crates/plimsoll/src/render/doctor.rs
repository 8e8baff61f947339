//! A diagnosis of Windows nodes, for people and for programs.

use std::io::{self, Write};

use plimsoll_manifest::some_of;
use plimsoll_windows::{Diagnosis, Finding};
use serde_json::{Value, json};

use super::{BAD, BOLD, GOOD, counted, plain, styled};

const MOST_FINDINGS: usize = 30;
const MOST_NAMES: usize = 6;

fn message(finding: &Finding, all: &[Finding]) -> String {
    let cause =
        finding.symptom_of.map(|i| format!(" This is a symptom of finding {}, {}.", i + 1, all[i].check.as_str()));
    let inference = if finding.is_inference { " This is an inference." } else { "" };
    format!("{}{}{inference}", finding.message, cause.unwrap_or_default())
}

fn unknown(diagnosis: &Diagnosis) -> Option<String> {
    let logs = &diagnosis.unknown_logs;
    (!logs.is_empty())
        .then(|| format!("No known failure is in {}. That does not show that all is well.", some_of(logs, MOST_NAMES)))
}

pub(crate) fn write(out: &mut dyn Write, diagnosis: &Diagnosis, wide: bool) -> io::Result<()> {
    let (findings, most) = (&diagnosis.findings, if wide { usize::MAX } else { MOST_FINDINGS });
    for (i, finding) in findings.iter().enumerate().take(most) {
        let label = match finding.symptom_of {
            Some(_) => styled(BOLD, "[symptom]"),
            None => styled(BAD, if i == 0 { "[root cause]" } else { "[cause]" }),
        };
        let namespace = finding.namespace.as_ref().map(|it| format!(" in {it}")).unwrap_or_default();
        let title = format!("{}: {}{namespace}", finding.check.as_str(), finding.subject);
        writeln!(out, "{}. {label} {}\n  {}", i + 1, styled(BOLD, title), plain(&message(finding, findings)))?;
        if finding.nodes.len() > usize::from(finding.subject.starts_with("Node/")) {
            writeln!(out, "  On: {}", plain(&some_of(&finding.nodes, if wide { usize::MAX } else { MOST_NAMES })))?;
        }
        for quote in &finding.evidence {
            writeln!(out, "  Seen in {}: {}", plain(&quote.source), plain(&quote.text))?;
        }
        for fix in &finding.fixes {
            writeln!(out, "  Fix{}: {}.", if fix.is_inference { " (an inference)" } else { "" }, plain(&fix.summary))?;
        }
        writeln!(out)?;
    }
    if findings.len() > most {
        writeln!(out, "... and {} more (-o wide shows all)\n", findings.len() - most)?;
    }
    let style = if findings.is_empty() && diagnosis.collect.is_empty() { GOOD } else { BAD };
    let verdict = styled(style, format!("{}.", counted(findings.len(), "finding")));
    writeln!(out, "{verdict} The input has {}.", counted(diagnosis.n_windows_nodes, "Windows node"))?;
    unknown(diagnosis).iter().try_for_each(|line| writeln!(out, "{}", plain(line)))?;
    if !diagnosis.collect.is_empty() {
        writeln!(out, "\nThe cause is unknown. Collect these next, and give them with --log and -f:")?;
    }
    diagnosis.collect.iter().try_for_each(|item| writeln!(out, "  {item}"))
}

pub(crate) fn json(out: &mut dyn Write, diagnosis: &Diagnosis) -> io::Result<()> {
    let finding = |it: &Finding| {
        json!({
            "check": it.check.as_str(),
            "role": if it.symptom_of.is_some() { "symptom" } else { "cause" },
            "symptomOf": it.symptom_of,
            "subject": it.subject,
            "namespace": it.namespace,
            "nodes": it.nodes,
            "message": message(it, &diagnosis.findings),
            "inference": it.is_inference,
            "evidence": Value::from_iter(it.evidence.iter().map(|it| json!({"source": it.source, "text": it.text}))),
            "fixes": Value::from_iter(it.fixes.iter().map(|it| json!({"summary": it.summary, "inference": it.is_inference}))),
        })
    };
    let answer = json!({
        "summary": {"windowsNodes": diagnosis.n_windows_nodes, "message": unknown(diagnosis)},
        "findings": Value::from_iter(diagnosis.findings.iter().map(finding)),
        "unknownLogs": diagnosis.unknown_logs,
        "collect": diagnosis.collect,
    });
    super::json::write(out, &answer)
}

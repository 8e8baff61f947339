//! Findings in SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;
use std::io::{self, Write};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use crate::render::ci::{Review, paragraphs};
use crate::render::{finding, unjudged};
use crate::review::Located;

/// Writes a log with one run.
pub(crate) fn sarif(out: &mut dyn Write, review: &Review<'_>) -> io::Result<()> {
    let checks: BTreeSet<&str> = review.findings.iter().map(|located| finding::check_name(located.finding)).collect();
    let rule =
        |check: &str| json!({"id": check, "shortDescription": {"text": format!("Something goes wrong on {check}")}});
    let notification = |line: String| json!({"level": "warning", "message": message(&format!("Not judged: {line}"))});
    let run = json!({
        "tool": {"driver": {
            "name": "Plimsoll",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": Value::from_iter(checks.into_iter().map(rule)),
        }},
        "invocations": [{
            "executionSuccessful": true,
            "toolExecutionNotifications": Value::from_iter(unjudged::lines(review.unjudged).into_iter().map(notification)),
        }],
        "results": Value::from_iter(review.findings.iter().map(result)),
    });
    super::write(
        out,
        &json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}),
    )
}

fn result(located: &Located<'_>) -> Value {
    let found = located.finding;
    let mut location = json!({"logicalLocations": [{"name": finding::name_of(&found.subject), "kind": "resource"}]});
    if let Some(origin) = &located.origin {
        location["physicalLocation"] =
            json!({"artifactLocation": {"uri": uri(&origin.file)}, "region": {"startLine": origin.line}});
    }
    json!({
        "ruleId": finding::check_name(found),
        "level": "error",
        "message": message(&paragraphs(located).join("\n")),
        "locations": [location],
        "partialFingerprints": {"plimsollId/v1": finding::id(located)},
    })
}

/// In SARIF's plain text, square brackets would make a link and braces a placeholder.
fn message(text: &str) -> Value {
    let escaped = text.replace('\\', r"\\").replace('[', r"\[").replace(']', r"\]");
    json!({"text": escaped.replace('{', "{{").replace('}', "}}")})
}

fn uri(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'/');
    utf8_percent_encode(path.trim_start_matches("./"), ESCAPED).to_string()
}

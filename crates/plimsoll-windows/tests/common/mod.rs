//! What the doctor's tests share.

use plimsoll_manifest::{Dump, Log};
use plimsoll_windows::{Diagnosis, Facts};

/// A dump of a cluster whose one Windows node has several faults at once.
pub(crate) const CRASH_LOOP: &str = include_str!("../../../../examples/windows/crash-loop.yaml");

/// Diagnoses a dump, which may be empty, and some logs that are each named `log`.
pub(crate) fn diagnose(objects: &str, logs: &[&str]) -> Diagnosis {
    let mut dump = if objects.is_empty() { Dump::default() } else { Dump::parse("dump", objects, &Facts::KINDS) };
    assert!(dump.diagnostics.is_empty(), "{:?}", dump.diagnostics);
    dump.logs.extend(logs.iter().map(|text| Log { name: "log".into(), pod: None, text: (*text).into() }));
    let mut facts = Facts::default();
    facts.add_dump(dump);
    plimsoll_windows::diagnose(&facts)
}

/// Returns a word for each finding: its check, then `?` for an inference, and for a symptom, `<` and its cause's check.
///
/// It also asserts what holds of every diagnosis: each finding has a fix, and comes after its cause.
pub(crate) fn outline(diagnosis: &Diagnosis) -> String {
    let mut words = Vec::new();
    for (position, finding) in diagnosis.findings.iter().enumerate() {
        assert!(!finding.fixes.is_empty());
        let mut word = finding.check.as_str().to_owned();
        if finding.is_inference {
            word += "?";
        }
        if let Some(cause) = finding.symptom_of {
            assert!(cause.position() < position);
            word += &format!("<{}", diagnosis.finding(cause).check.as_str());
        }
        words.push(word);
    }
    words.join(" ")
}

#![allow(dead_code, reason = "each test file uses some of these")]

use plimsoll_manifest::{Dump, Log};
use plimsoll_windows::{Diagnosis, Facts};

pub(crate) const CRASH_LOOP: &str = include_str!("../../../../examples/windows/crash-loop.yaml");

pub(crate) fn diagnose(objects: &str, logs: &[&str]) -> Diagnosis {
    let mut dump = if objects.is_empty() { Dump::default() } else { Dump::parse("dump", objects, &Facts::KINDS) };
    assert!(dump.diagnostics.is_empty(), "{:?}", dump.diagnostics);
    dump.logs.extend(logs.iter().map(|text| Log { name: "log".into(), pod: None, text: (*text).into() }));
    let mut facts = Facts::default();
    facts.add_dump(dump);
    plimsoll_windows::diagnose(&facts)
}

/// Each check, with `?` for an inference, and for a symptom, `<` and its cause's check.
pub(crate) fn outline(diagnosis: &Diagnosis) -> String {
    let findings = &diagnosis.findings;
    assert!(findings.iter().all(|it| !it.fixes.is_empty()));
    let words = findings.iter().enumerate().map(|(i, it)| {
        assert!(it.symptom_of.is_none_or(|cause| cause < i));
        let cause = it.symptom_of.map(|cause| format!("<{}", findings[cause].check.as_str()));
        format!("{}{}{}", it.check.as_str(), if it.is_inference { "?" } else { "" }, cause.unwrap_or_default())
    });
    Vec::from_iter(words).join(" ")
}

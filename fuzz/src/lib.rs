//! The checks that several targets share.

use std::sync::Once;

use plimsoll_manifest::{Diagnostic, Dump, Input, Options, Severity};
use serde_json::Value;

/// Keeps the readers' parallel work on this thread, so that an input always covers the same code.
pub fn use_one_thread() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap());
}

/// Checks that an error says where it is and what to do, and that any excerpt can be shown.
pub fn check_diagnostic(diagnostic: &Diagnostic) {
    if diagnostic.severity == Severity::Error {
        assert!(diagnostic.help.is_some() && diagnostic.origin.is_some(), "{diagnostic:?}");
    }
    if let Some(excerpt) = &diagnostic.excerpt {
        assert!(excerpt.text.get(excerpt.highlight.clone()).is_some(), "{diagnostic:?}");
    }
}

/// Reads the text as `plan -f` does, through the decoders and the API server's rules.
pub fn check_as_manifests(text: &str) {
    Input::parse("input", text, &Options::default()).diagnostics.iter().for_each(check_diagnostic);
}

/// Returns the JSON of each object of the made-up kind `Probe`, which no decoder looks at.
pub fn probes(text: &str) -> Vec<Box<str>> {
    Dump::parse("input", text, &["Probe"]).objects.into_iter().map(|(_, json)| json).collect()
}

/// Whether two values are equal, but for how a number is stored and its last digit.
pub fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) => {
            let close = |(one, other): (f64, f64)| (one - other).abs() <= one.abs() * 1e-14 + f64::MIN_POSITIVE;
            one.as_f64().zip(other.as_f64()).is_some_and(close)
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(one, other)| is_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.keys().eq(other.keys()) && one.values().zip(other.values()).all(|(one, other)| is_same(one, other))
        }
        _ => one == other,
    }
}

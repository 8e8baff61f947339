//! Our JSON parser takes the texts that serde_json takes, and reads the same values.

#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_fuzz::{check_as_manifests, is_same, probes, use_one_thread};
use plimsoll_manifest::StoredDecoder;
use plimsoll_model::Kind;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

fuzz_target!(init: use_one_thread(), |text: &str| {
    check_as_manifests(text);
    let theirs = serde_json::from_str::<Value>(text).ok();
    if let Some(kind) = theirs.as_ref().and_then(|object| Kind::from_name(object["kind"].as_str()?)) {
        StoredDecoder::default().decode(kind, text);
    }

    // Our parser skips the value of this key on purpose, and checks only its brackets.
    if text.contains("\"managedFields\"") {
        return;
    }
    let object = format!(r#"{{"apiVersion": "v1", "kind": "Probe", "metadata": {{"name": "a"}}, "value": {text}}}"#);
    // Unlike a file, an object from an API server gets no second reading as YAML.
    let is_taken = StoredDecoder::default().decode(Kind::Namespace, &object).is_some();
    if is_taken {
        let first_value = Deserializer::from_str(&object).into_iter::<&RawValue>().next();
        assert!(matches!(first_value, Some(Ok(_))), "only we take it: {first_value:?}");
    }
    if theirs.is_some() {
        assert!(is_taken, "only serde_json takes it");
    }
    // The object around the value may take it past serde_json's limit on nesting.
    if theirs.is_some()
        && let Ok(theirs) = serde_json::from_str::<Value>(&object)
    {
        let ours = serde_json::from_str(&probes(&object)[0]).unwrap();
        assert!(is_same(&ours, &theirs), "{ours} is not {theirs}");
    }
});

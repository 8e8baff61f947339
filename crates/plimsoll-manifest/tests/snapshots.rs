//! Holds the fields that a snapshot keeps to the decoders.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader};

use plimsoll_manifest::{Input, Options, SnapshotItem};
use plimsoll_model::Kind;
use serde_json::{Value, json};

const EVERYTHING: &str = include_str!("data/everything.yaml");

fn everything() -> Vec<Value> {
    serde_saphyr::from_str(EVERYTHING).unwrap()
}

/// From indented text, as a proxy might send it.
fn stripped(object: &Value) -> String {
    let kind = Kind::from_name(object["kind"].as_str().unwrap()).unwrap();
    SnapshotItem::new(kind, &format!("{object:#}")).unwrap().json().into()
}

#[track_caller]
fn assert_decodes_alike(objects: &[Value]) {
    let decode = |text: &str| {
        let input = Input::parse("objects", text, &Options::default());
        assert!(!input.has_errors(), "{:?}", input.diagnostics);
        input.objects
    };
    let kept = decode(&objects.iter().map(stripped).collect::<String>());
    assert_eq!(kept.len(), objects.len());
    for (kept, whole) in kept.iter().zip(decode(&json!(objects).to_string())) {
        assert_eq!(*kept, whole);
    }
}

fn decoder(name: &str) -> String {
    std::fs::read_to_string(format!("{}/src/decode/{name}.rs", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

#[test]
fn every_field_that_is_decoded_is_kept() {
    assert_decodes_alike(&everything());
}

#[test]
fn the_recorded_clusters_decode_as_before() {
    let recording = &include_bytes!("../../plimsoll/tests/data/scheduler-decisions.jsonl.gz")[..];
    for line in BufReader::new(flate2::read::GzDecoder::new(recording)).lines() {
        let case: Value = serde_json::from_str(&line.unwrap()).unwrap();
        let pods = case["steps"].as_array().unwrap().iter().filter_map(|step| step.get("stored"));
        assert_decodes_alike(&Vec::from_iter(case["objects"].as_array().unwrap().iter().chain(pods).cloned()));
    }
}

/// Without this, a decoder could come to read a field that no test has, and snapshots would lack it in silence.
#[test]
fn the_sample_has_every_field_that_a_decoder_names() {
    // A snapshot's own time stands for the heartbeat, and the API server writes the replacement policy that follows.
    // Only a manifest in a beta version has `basic`.
    let not_needed = ["lastHeartbeatTime", "podFailurePolicy", "basic"];
    // The types that `affinity` decodes are kept whole.
    for name in ["devices", "karpenter", "meta", "node", "pod", "policy", "storage", "workload"] {
        let source = decoder(name);
        for call in [".get(\"", ".peek(\"", ".require(\"", "annotation(object, \""] {
            for field in source.split(call).skip(1).filter_map(|rest| rest.split('"').next()) {
                let is_there = EVERYTHING.contains(&format!("{field}:")) || not_needed.contains(&field);
                assert!(is_there, "add `{field}`, of {name}.rs, to everything.yaml");
            }
        }
    }
}

#[test]
fn the_sample_has_every_kind_that_a_snapshot_takes_and_each_is_decoded_as_itself() {
    let is_taken = |kind: &Kind| kind.snapshot_need().is_some() && *kind != Kind::ConfigMap;
    let taken: BTreeSet<_> = Kind::ALL.into_iter().filter(is_taken).collect();
    let sample = everything();
    let objects = Input::parse("objects", &json!(sample).to_string(), &Options::default()).objects;
    assert_eq!(taken, objects.iter().map(|object| object.api_kind()).collect());
    for (object, written) in objects.iter().zip(&sample) {
        assert_eq!(written["kind"], object.kind());
    }
}

#[test]
fn no_secret_is_kept_and_an_object_takes_one_line() {
    for text in everything().iter().map(stripped) {
        assert!(!text.contains("SECRET") && !text.contains('\n'), "{text}");
    }
}

#[test]
fn of_a_config_map_only_a_checkpoint_is_kept() {
    let data = json!({"format": "1", "history": "AAAA", "password": "SECRET"});
    let text = stripped(&json!({"kind": "ConfigMap", "metadata": {"name": "plimsoll-history"}, "data": data}));
    let (checkpoint, _) = Input::parse("snapshot", &text, &Options::default()).checkpoint.unwrap();
    assert!(checkpoint.format == "1" && checkpoint.history == "AAAA" && !text.contains("SECRET"), "{text}");
}

#[test]
fn what_drains_and_rollouts_need_is_kept() {
    let text: String = everything().iter().map(stripped).collect();
    for part in [r#""emptyDir":{}"#, r#""hostPath":{}"#, r#"pod-deletion-cost":"5""#, r#""maxSurge": 0"#] {
        assert!(text.contains(part), "{part}");
    }
}

#[test]
fn an_object_of_the_wrong_shape_is_an_error() {
    let deep = format!(r#"{{"metadata":{}{}}}"#, "[".repeat(10_000), "]".repeat(10_000));
    for text in ["null", "7", "{}", "[]", r#"[{"metadata":{"name":"a"}}]"#, r#"{"metadata":"a"}"#, &deep] {
        assert!(SnapshotItem::new(Kind::Namespace, text).is_err(), "{text}");
    }
}

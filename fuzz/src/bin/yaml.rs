//! YAML reads the same with Windows' line endings, and again once what was read has been written out.

#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_fuzz::{check_as_manifests, is_same, probes, use_one_thread};
use serde_json::Value;

const HEAD: &str = "apiVersion: v1\nkind: Probe\n";

fuzz_target!(init: use_one_thread(), |text: &str| {
    check_as_manifests(text);

    // The text's own type would hide the probe's.
    let text = format!("{HEAD}{}", text.replace("kind", "sort"));
    let read = probes(&text);
    if !text.contains('\r') {
        assert_eq!(probes(&text.replace('\n', "\r\n")), read);
    }
    // serde_json allows less nesting than we do.
    for value in read.iter().filter_map(|json| serde_json::from_str::<Value>(json).ok()) {
        let written = format!("{HEAD}value: {}", flow_style(&value));
        let Ok(again) = serde_json::from_str::<Value>(&probes(&written)[0]) else { continue };
        assert!(is_same(&again["value"], &value), "{value} became {}", again["value"]);
    }
});

fn flow_style(value: &Value) -> String {
    match value {
        Value::Array(items) => format!("[{}]", items.iter().map(flow_style).collect::<Vec<_>>().join(", ")),
        Value::Object(pairs) => {
            // Only a key that is marked with `?` may be of any length.
            let pairs = pairs.iter().map(|(key, value)| format!("? {}: {}", quoted(key), flow_style(value)));
            format!("{{{}}}", pairs.collect::<Vec<_>>().join(", "))
        }
        Value::String(text) => quoted(text),
        _ => value.to_string(),
    }
}

fn quoted(text: &str) -> String {
    let mut quoted = String::from('"');
    for character in text.chars() {
        if character.is_ascii_alphanumeric() {
            quoted.push(character);
        } else {
            quoted += &format!("\\U{:08x}", u32::from(character));
        }
    }
    quoted + "\""
}

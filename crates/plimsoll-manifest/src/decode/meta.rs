use std::sync::Arc;

use plimsoll_model::{Check, Checks, IGNORE_ANNOTATION, Labels, Meta, Owner, Str};

use super::read::{brief, is_placeholder};
use super::{Decoder, fields, memoised};
use crate::syntax::{Kind, Value};

impl Decoder<'_> {
    /// `None` for an object without a name.
    pub(super) fn meta(&mut self, object: Value<'_>, namespaced: bool) -> Option<Meta> {
        let metadata = object.get("metadata").only(&fields::METADATA);
        let Some(name) = ["name", "generateName"]
            .into_iter()
            .map(|key| metadata.get(key))
            .find(|name| !name.is_null() && (name.kind(), name.text()) != (Kind::String, ""))
        else {
            object.only(&fields::OBJECT);
            metadata.fail("the object has no name", "add `metadata.name`");
            return None;
        };
        let namespace = Some(object_name(metadata.get("namespace"))).filter(|namespace| !namespace.is_empty());
        Some(Meta {
            name: object_name(name),
            namespace: if namespaced {
                namespace.unwrap_or_else(|| self.reading.options.namespace.clone())
            } else {
                Str::default()
            },
            uid: metadata.get("uid").text().into(),
            labels: self.labels(metadata.get("labels")),
            controller: controller(metadata)
                .map(|owner| Arc::new(Owner { kind: owner.get("kind").name(), name: owner.get("name").name() })),
            terminating: !metadata.get("deletionTimestamp").is_null(),
            stored: !object.tree.strict.get(),
            ignored: ignored(annotation(object, IGNORE_ANNOTATION)),
        })
    }

    pub(super) fn labels(&mut self, value: Value<'_>) -> Labels {
        memoised(self.text, value, (&mut self.labels_by_text, &self.reading.labels), |value| value.labels())
    }
}

fn ignored(annotation: Value<'_>) -> Checks {
    let names = annotation.text().split(',').map(str::trim).filter(|name| !name.is_empty());
    let checks = |name: &str| {
        let named = Vec::from_iter(Check::ALL.into_iter().filter(|check| name == "all" || name == check.as_str()));
        if named.is_empty() {
            let help = format!("write `all`, or some of {}", Check::ALL.map(Check::as_str).join(", "));
            annotation.warn(format!("`{}` is not a check, so it silences nothing", brief(name)), help);
        }
        named
    };
    names.flat_map(checks).collect()
}

/// A name that the API server would refuse changes no placement, so it is only a warning.
fn object_name(value: Value<'_>) -> Str {
    let text = value.text();
    if is_placeholder(text) && value.tree.strict.get() {
        value.warn("placeholder not substituted in a name", "put the real name in, for example with envsubst");
        return text.into();
    }
    let valid =
        || text.len() <= 253 && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'));
    if value.tree.strict.get() && !valid() && !text.contains(['{', '“', '”', '‘', '’']) {
        value.warn("the API server would refuse this name", "use up to 253 lower-case letters, digits, `-` and `.`");
    }
    value.name()
}

pub(super) fn controller(metadata: Value<'_>) -> Option<Value<'_>> {
    metadata.get("ownerReferences").list().find(|owner| owner.get("controller").flag())
}

pub(super) fn annotation<'a>(object: Value<'a>, key: &str) -> Value<'a> {
    object.peek("metadata").peek("annotations").peek(key)
}

//! An object's `metadata`.

use std::sync::Arc;

use plimsoll_model::{Check, Checks, Deletion, EvictionHint, IGNORE_ANNOTATION, Kind, Labels, Meta, Owner, Str};

use super::read::{CURLY_QUOTES, brief, is_placeholder, is_subdomain};
use super::{Decoder, memoised};
use crate::syntax::{Value, ValueType};

/// The Job controller takes this finalizer off a pod as soon as it has counted the pod.
const JOB_FINALIZER: &str = "batch.kubernetes.io/job-tracking";
pub(super) const DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";

/// The annotations that ask a node autoscaler to keep a node, each with the value that does so.
pub(super) const SCALE_DOWN_OPT_OUTS: [(&str, &str); 3] = [
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("cluster-autoscaler.kubernetes.io/scale-down-disabled", "true"),
];

/// The descheduler's annotation that asks for a pod to be left alone, whatever its value.
pub(super) const PREFER_NO_EVICTION: &str = "descheduler.alpha.kubernetes.io/prefer-no-eviction";
/// The descheduler's annotation that lifts its protections, whatever its value.
pub(super) const ALLOW_EVICTION: &str = "descheduler.alpha.kubernetes.io/evict";
/// Koordinator never evicts a pod for which this is the largest 32-bit number.
pub(super) const EVICTION_COST: &str = "scheduling.koordinator.sh/eviction-cost";

impl Decoder<'_> {
    /// Decodes an object's metadata. Returns `None` after reporting that the object has no name.
    ///
    /// An object with only a `generateName` has that as its name, until the files are put together.
    pub(super) fn meta(&mut self, object: Value<'_>, namespaced: bool) -> Option<Meta> {
        let metadata = object.get("metadata");
        let Some(name) = non_empty(metadata.get("name")).or_else(|| non_empty(metadata.get("generateName"))) else {
            metadata.fail("the object has no name", "add `metadata.name`");
            return None;
        };
        let mut namespace = object_name(metadata.get("namespace"), false);
        if !namespaced {
            namespace = Str::default();
        } else if namespace.is_empty() {
            namespace = self.reading.options.namespace.clone();
        }
        Some(Meta {
            name: object_name(name, non_empty(metadata.peek("name")).is_none()),
            namespace,
            uid: metadata.get("uid").text().into(),
            labels: self.labels(metadata.get("labels")),
            controller: controller_reference(metadata).map(|reference| Arc::new(owner(reference))),
            is_operated: metadata.peek("ownerReferences").items().any(is_custom_resource),
            created_at: lenient_time(metadata.get("creationTimestamp")),
            terminating: !metadata.get("deletionTimestamp").is_null(),
            deletion: deletion(metadata).map(Arc::new),
            deletion_cost: annotation(object, DELETION_COST).text().parse().unwrap_or(0),
            stored: !object.is_strict(),
            blocks_scale_down: blocks_scale_down(object),
            eviction: eviction_hint(object),
            ignored: ignored_checks(annotation(object, IGNORE_ANNOTATION)),
        })
    }

    /// Decodes a map of labels, which it shares with every other object that has the same ones.
    pub(super) fn labels(&mut self, value: Value<'_>) -> Labels {
        memoised(self.text, value, (&mut self.labels_by_text, &self.reading.labels), |value| value.labels())
    }
}

/// Returns the value unless it is null or empty text. One of the wrong type is kept, for its reader to report.
fn non_empty(value: Value<'_>) -> Option<Value<'_>> {
    let is_empty_text = value.kind() == ValueType::String && value.text().is_empty();
    value.present().filter(|_| !is_empty_text)
}

/// Reads a time that the API server has written. A dump whose times have been masked is still of use without them.
pub(super) fn lenient_time(value: Value<'_>) -> Option<i64> {
    value.present()?.text().parse().ok().map(jiff::Timestamp::as_second)
}

/// Whether a pod, a template or a node has one of [`SCALE_DOWN_OPT_OUTS`].
pub(super) fn blocks_scale_down(object: Value<'_>) -> bool {
    let mut annotations = object.peek("metadata").peek("annotations").pairs();
    annotations.any(|(key, value)| SCALE_DOWN_OPT_OUTS.contains(&(key.text(), value.text())))
}

/// What the annotations of a pod or a template say of evictions. An opt-out wins over all else.
pub(super) fn eviction_hint(object: Value<'_>) -> EvictionHint {
    const DO_NOT_DISRUPT: &str = SCALE_DOWN_OPT_OUTS[0].0;
    const SAFE_TO_EVICT: &str = SCALE_DOWN_OPT_OUTS[1].0;
    let mut hint = EvictionHint::Unstated;
    for (key, value) in object.peek("metadata").peek("annotations").pairs() {
        match (key.text(), value.text()) {
            (DO_NOT_DISRUPT, "false") => {}
            (DO_NOT_DISRUPT | PREFER_NO_EVICTION, _) | (SAFE_TO_EVICT, "false") | (EVICTION_COST, "2147483647") => {
                return EvictionHint::OptedOut;
            }
            (ALLOW_EVICTION, _) | (SAFE_TO_EVICT, "true") => hint = EvictionHint::Allowed,
            _ => {}
        }
    }
    hint
}

fn deletion(metadata: Value<'_>) -> Option<Deletion> {
    let due_at = lenient_time(metadata.peek("deletionTimestamp"))?;
    // A kubelet cuts the grace period to 0 once it has stopped the pod's containers.
    let has_ended = metadata.peek("deletionGracePeriodSeconds").text() == "0";
    let mut finalizers = metadata.peek("finalizers").items().map(Value::text);
    let held_by = finalizers.find(|finalizer| has_ended && *finalizer != JOB_FINALIZER).map(Str::from);
    Some(Deletion { due_at, held_by })
}

/// Returns the condition of this type in the object's status.
pub(super) fn condition<'a>(object: Value<'a>, r#type: &str) -> Option<Value<'a>> {
    object.peek("status").peek("conditions").items().find(|condition| condition.peek("type").text() == r#type)
}

fn is_custom_resource(reference: Value<'_>) -> bool {
    let group = reference.peek("apiVersion").text().split_once('/').map_or("", |(group, _)| group);
    group.contains('.') || Kind::from_name(reference.peek("kind").text()).is_none()
}

fn owner(reference: Value<'_>) -> Owner {
    Owner { kind: reference.get("kind").name(), name: reference.get("name").name() }
}

/// Reads the annotation that silences checks, which lists them between commas.
fn ignored_checks(annotation: Value<'_>) -> Checks {
    let mut checks = Vec::new();
    for name in annotation.text().split(',').map(str::trim).filter(|name| !name.is_empty()) {
        if name == "all" {
            checks.extend(Check::ALL);
        } else if let Some(check) = Check::from_name(name) {
            checks.push(check);
        } else {
            let help = format!("write `all`, or some of {}", Check::ALL.map(Check::as_str).join(", "));
            annotation.warn(format!("`{}` is not a check, so it silences nothing", brief(name)), help);
        }
    }
    Checks::from_iter(checks)
}

/// Reads a name, a namespace, or the prefix in a `generateName`.
///
/// One that the API server would refuse changes no placement, so it is only a warning.
fn object_name(value: Value<'_>, is_prefix: bool) -> Str {
    if !value.is_strict() {
        return value.name();
    }
    let text = value.text();
    if is_placeholder(text) {
        value.warn("placeholder not substituted in a name", "put the real name in, for example with envsubst");
        return text.into();
    }
    let is_valid = text.is_empty() || is_subdomain(if is_prefix { text.trim_end_matches('-') } else { text });
    // Reading it as a name has better messages for templates and curly quotes.
    if !is_valid && !text.contains('{') && !text.contains(CURLY_QUOTES) {
        value.warn(
            "the API server would refuse this name",
            "use up to 253 lower-case letters, digits, `-` and `.`, with a letter or digit at each end",
        );
    }
    value.name()
}

/// Returns the entry of `ownerReferences` that has `controller: true`.
pub(super) fn controller_reference(metadata: Value<'_>) -> Option<Value<'_>> {
    metadata.get("ownerReferences").list().find(|reference| reference.get("controller").flag())
}

/// Returns the object's annotation with this key, which is an absent value if it has none.
pub(super) fn annotation<'a>(object: Value<'a>, key: &str) -> Value<'a> {
    object.peek("metadata").peek("annotations").peek(key)
}

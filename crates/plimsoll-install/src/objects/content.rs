//! Tells what an installation puts in an object from what the server, the controllers and the replicas write there.

use plimsoll_model::{Checkpoint, Kind, SizesCheckpoint};
use serde_json::Value;

use super::object::is_of_kind;

/// The fields that change with no apply, each as the pointer of the object that holds it and its name.
const BOOKKEEPING: [(&str, &str); 8] = [
    ("", "status"),
    ("/metadata", "creationTimestamp"),
    ("/metadata", "generation"),
    ("/metadata", "managedFields"),
    ("/metadata", "resourceVersion"),
    ("/metadata", "uid"),
    ("/metadata/annotations", "deployment.kubernetes.io/revision"),
    ("/metadata/annotations", "plimsoll.dev/rotated-at"),
];

/// Returns the fields of this object that others fill in while the installation runs.
fn fields_of_replicas(object: &Value) -> &'static [(&'static str, &'static str)] {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    if is_of_kind(object, Kind::Secret) || name == Checkpoint::NAME || SizesCheckpoint::NAMES.contains(&name) {
        &[("", "data"), ("", "binaryData")]
    } else if is_of_kind(object, Kind::ApiService) {
        &[("/spec", "caBundle")]
    } else if is_of_kind(object, Kind::MutatingWebhookConfiguration) {
        &[("/webhooks/0/clientConfig", "caBundle")]
    } else {
        &[]
    }
}

/// Returns an object with only what an apply decides. It has no key or token, and so can be shown.
pub(crate) fn settings_of(object: &Value) -> Value {
    let mut settings = object.clone();
    for (holder, name) in BOOKKEEPING.into_iter().chain(fields_of_replicas(object).iter().copied()) {
        if let Some(Value::Object(fields)) = settings.pointer_mut(holder) {
            fields.remove(name);
        }
    }
    settings
}

/// Gives an earlier copy of an object the certificate or the history that the replicas have written since.
pub(crate) fn keep_replicas_writes(earlier: &mut Value, now: &Value) {
    for &(holder, name) in fields_of_replicas(now) {
        if let Some(written) = now.pointer(&format!("{holder}/{name}"))
            && let Some(fields) = earlier.pointer_mut(holder)
        {
            fields[name] = written.clone();
        }
    }
}

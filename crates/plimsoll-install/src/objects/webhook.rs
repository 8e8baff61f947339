//! The registration of the webhook that sizes new pods. The replicas fill in its `caBundle`.

use plimsoll_model::Kind;
use plimsoll_model::installed::{NAME, SIZER_WEBHOOK, SIZER_WEBHOOK_PATH};
use serde_json::{Value, json};

use super::object::{NAME_LABEL, labelled};

/// Returns the configuration for a sizer behind this Service. A pod is created as it is written if that does not answer.
pub fn configuration(namespace: &str, service: &str, port: u16) -> Value {
    let webhook = json!({
        "name": "sizer.plimsoll.dev",
        "admissionReviewVersions": ["v1"],
        "clientConfig": {"service": {"namespace": namespace, "name": service, "path": SIZER_WEBHOOK_PATH, "port": port}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "objectSelector": {"matchExpressions": [{"key": NAME_LABEL, "operator": "NotIn", "values": [NAME]}]},
        "failurePolicy": "Ignore",
        "timeoutSeconds": 2,
        "sideEffects": "None",
        // A sidecar that a later webhook adds is sized too.
        "reinvocationPolicy": "IfNeeded",
    });
    labelled(Kind::MutatingWebhookConfiguration, None, SIZER_WEBHOOK, json!({"webhooks": [webhook]}))
}

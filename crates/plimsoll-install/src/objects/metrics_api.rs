//! The registration of `metrics.k8s.io`. The replicas fill in the Secret's data and the APIService's `caBundle`.

use serde_json::{Value, json};

use super::{METRICS_API, NAME, SECRET, object};

pub(super) fn secret(namespace: &str) -> Value {
    object("v1", "Secret", Some(namespace), SECRET, json!({"type": "Opaque"}))
}

pub(super) fn api_service(namespace: &str) -> Value {
    let spec = json!({
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": namespace, "name": NAME, "port": 443},
    });
    object("apiregistration.k8s.io/v1", "APIService", None, METRICS_API, json!({"spec": spec}))
}

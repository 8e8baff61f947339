//! The registration of `metrics.k8s.io`. The replicas fill in the APIService's `caBundle`.

use plimsoll_model::Kind;
use plimsoll_model::installed::{METRICS_API_SERVICE, NAME};
use serde_json::{Value, json};

use super::object::labelled;

pub(super) fn api_service(namespace: &str) -> Value {
    let spec = json!({
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "service": {"namespace": namespace, "name": NAME, "port": 443},
    });
    labelled(Kind::ApiService, None, METRICS_API_SERVICE, json!({"spec": spec}))
}

//! What a lab has in place of the VerticalPodAutoscaler project: its kind, and the registration of the sizer's webhook.

use std::net::SocketAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plimsoll_client::{ApiPath, Client, Event, Watch};
use plimsoll_install::objects::{collection_of, webhook};
use plimsoll_model::Kind;
use serde_json::{Value, json};

use crate::addons::{METRICS_SERVICE, NAMESPACE, create};

/// Returns a definition of the kind that takes any fields. The sizer says in its log what it does not understand.
pub(crate) fn definition() -> Value {
    let kind = Kind::VerticalPodAutoscaler;
    let column = |name: &str, path: &str| json!({"name": name, "type": "string", "jsonPath": path});
    let target = ".status.recommendation.containerRecommendations[0].target";
    let version = json!({
        "name": "v1",
        "served": true,
        "storage": true,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "additionalPrinterColumns": [
            column("Mode", ".spec.updatePolicy.updateMode"),
            column("CPU", &format!("{target}.cpu")),
            column("Mem", &format!("{target}.memory")),
            column("Provided", ".status.conditions[?(@.type=='RecommendationProvided')].status"),
            {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
        ],
    });
    json!({
        "apiVersion": Kind::CustomResourceDefinition.api_version(),
        "kind": Kind::CustomResourceDefinition.name(),
        "metadata": {
            "name": kind.qualified_plural(),
            // The API server demands this of every group under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "https://github.com/kubernetes/kubernetes/pull/63797"},
        },
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {"kind": kind.name(), "plural": kind.plural(), "shortNames": ["vpa"]},
            "versions": [version],
        },
    })
}

/// Registers the webhook once there is a VerticalPodAutoscaler, so that until then pods are created at full speed.
pub(crate) async fn register_webhook_when_needed(client: &Client, address: SocketAddr, ca: &str) {
    let mut watch = Watch::new(client, &ApiPath::all(Kind::VerticalPodAutoscaler));
    let mut is_needed = false;
    while !is_needed {
        watch.next(|event| is_needed |= matches!(event, Event::Applied(_))).await;
    }
    let mut configuration = webhook::configuration(NAMESPACE, METRICS_SERVICE, address.port());
    configuration["webhooks"][0]["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(ca).into();
    // Without the label, `plimsoll install` and `uninstall` in the lab leave it alone.
    configuration["metadata"]["labels"].take();
    if let Err(error) = create(client, &collection_of(&configuration), &configuration).await {
        tracing::warn!("new pods will not be sized: {error:#}");
    }
}

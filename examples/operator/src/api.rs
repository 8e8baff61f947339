//! The resource. Its CRD is generated from these types, and their comments are what `kubectl explain` shows.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the user asks for.
#[derive(Clone, Debug, CustomResource, Deserialize, JsonSchema, Serialize)]
#[kube(group = "demo.example.com", version = "v1alpha1", namespaced)]
#[kube(kind = "Widget", plural = "widgets", status = "WidgetStatus")]
#[kube(doc = "Keeps a ConfigMap of the same name in step with its spec.")]
#[kube(printcolumn = r#"{"name": "Resource", "type": "string", "jsonPath": ".spec.resourceName"}"#)]
#[kube(printcolumn = r#"{"name": "Ready", "type": "boolean", "jsonPath": ".status.ready"}"#)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[serde(rename_all = "camelCase")]
pub struct WidgetSpec {
    /// The name of the thing that this stands for.
    #[schemars(length(min = 1, max = 253))]
    pub resource_name: String,
    /// Any text to keep beside the name.
    #[serde(default)]
    #[schemars(length(max = 4096))]
    pub additional_info: String,
}

/// What the operator has made of the spec.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WidgetStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: i64,
    /// Whether the ConfigMap matches that spec.
    pub ready: bool,
    /// Why it is not ready.
    pub message: String,
}

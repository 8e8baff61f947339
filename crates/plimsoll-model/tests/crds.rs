//! Generates the custom resource definitions from the types. `UPDATE_CRDS=1 cargo test` writes them.

use plimsoll_model::{AutoscalerKind, AutoscalerSpec, AutoscalerStatus};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

/// The API server takes only structural schemas: one type for each field, named outside any `oneOf`.
fn make_structural(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    if schema.get("format").is_some_and(|format| format == "uint32") {
        schema["format"] = json!("int32");
    }
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        let (mut properties, mut types, mut forms) = (Map::new(), Vec::new(), Vec::new());
        for variant in &variants {
            let name = &variant["properties"]["type"]["const"];
            properties.extend(variant["properties"].as_object().unwrap().clone());
            types.push(name);
            forms.push(json!({"properties": {"type": {"enum": [name]}}, "required": variant["required"]}));
        }
        properties["type"] = json!({"type": "string", "enum": types, "description": "Which other field is set."});
        let merged = json!({"type": "object", "properties": properties, "required": ["type"], "anyOf": forms});
        schema.extend(merged.as_object().unwrap().clone());
    }
}

fn schema_of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(make_structural));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.into()
}

fn autoscalers() -> Value {
    let kind = AutoscalerKind::Autoscaler;
    let (group, version) = kind.api_version().split_once('/').unwrap();
    let column = |name, r#type, path| json!({"name": name, "type": r#type, "jsonPath": path});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{}.{group}", kind.plural())},
        "spec": {
            "group": group,
            "names": {"kind": kind.as_str(), "plural": kind.plural(), "singular": kind.as_str().to_lowercase()},
            "scope": "Namespaced",
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": [
                    column("Kind", "string", ".spec.scaleTargetRef.kind"),
                    column("Target", "string", ".spec.scaleTargetRef.name"),
                    column("MinPods", "integer", ".spec.minReplicas"),
                    column("MaxPods", "integer", ".spec.maxReplicas"),
                    column("Replicas", "integer", ".status.currentReplicas"),
                    column("Desired", "integer", ".status.desiredReplicas"),
                    column("DryRun", "boolean", ".spec.dryRun"),
                    column("State", "string", ".status.conditions[?(@.type==\"ScalingActive\")].reason"),
                    column("Age", "date", ".metadata.creationTimestamp"),
                ],
                "schema": {"openAPIV3Schema": {
                    "description": "Sets the replicas of a workload from its metrics, as each sample arrives. \
                        It stands aside where a HorizontalPodAutoscaler has the same target.",
                    "type": "object",
                    "required": ["spec"],
                    "properties": {"spec": schema_of::<AutoscalerSpec>(), "status": schema_of::<AutoscalerStatus>()},
                }},
            }],
        },
    })
}

#[test]
fn the_committed_definitions_are_up_to_date() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../crds/autoscalers.yaml");
    let heading = "# Generated from the types of plimsoll-model by `UPDATE_CRDS=1 cargo test`.";
    let generated = format!("{heading}\n{}", serde_saphyr::to_string(&autoscalers()).unwrap());
    if std::env::var_os("UPDATE_CRDS").is_some() {
        std::fs::write(path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run UPDATE_CRDS=1 cargo test");
}

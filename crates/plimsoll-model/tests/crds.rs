//! Generates the custom resource definitions from the types. `UPDATE_CRDS=1 cargo test` writes them.

use plimsoll_model::{AutoscalerKind, AutoscalerSpec, AutoscalerStatus, LoadPolicySpec, LoadPolicyStatus};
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
    if schema.get("format").is_some_and(|format| format == "uint32" || format == "uint8") {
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

/// Each column has a name, a type and a path.
fn definition(kind: &str, plural: &str, scope: &str, columns: &[[&str; 3]], schema: Value) -> Value {
    let (group, version) = AutoscalerKind::Autoscaler.api_version().split_once('/').unwrap();
    let columns = columns.iter().chain([&["Age", "date", ".metadata.creationTimestamp"]]);
    let columns = Vec::from_iter(columns.map(|[name, of, path]| json!({"name": name, "type": of, "jsonPath": path})));
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural, "singular": kind.to_lowercase()},
            "scope": scope,
            "versions": [{
                "name": version,
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

fn autoscalers() -> Value {
    let columns = [
        ["Kind", "string", ".spec.scaleTargetRef.kind"],
        ["Target", "string", ".spec.scaleTargetRef.name"],
        ["MinPods", "integer", ".spec.minReplicas"],
        ["MaxPods", "integer", ".spec.maxReplicas"],
        ["Replicas", "integer", ".status.currentReplicas"],
        ["Desired", "integer", ".status.desiredReplicas"],
        ["DryRun", "boolean", ".spec.dryRun"],
        ["State", "string", ".status.conditions[?(@.type==\"ScalingActive\")].reason"],
    ];
    let schema = json!({
        "description": "Sets the replicas of a workload from its metrics, as each sample arrives. \
            It stands aside where a HorizontalPodAutoscaler has the same target.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": schema_of::<AutoscalerSpec>(), "status": schema_of::<AutoscalerStatus>()},
    });
    let kind = AutoscalerKind::Autoscaler;
    definition(kind.as_str(), kind.plural(), "Namespaced", &columns, schema)
}

fn load_policies() -> Value {
    let columns = [
        ["CPU", "integer", ".spec.hardLimit.cpu"],
        ["Memory", "integer", ".spec.hardLimit.memory"],
        ["MaxSampleAge", "string", ".spec.maxSampleAge"],
        ["Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status"],
        ["Overruled", "string", ".status.conditions[?(@.type==\"Overruled\")].status"],
    ];
    let schema = json!({
        "description": "Says how Plimsoll's scheduler places pods by load, from the next pod on. \
            Where there are several, the strictest value of each setting holds.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": schema_of::<LoadPolicySpec>(), "status": schema_of::<LoadPolicyStatus>()},
    });
    definition("LoadPolicy", "loadpolicies", "Cluster", &columns, schema)
}

#[test]
fn the_committed_definitions_are_up_to_date() {
    for definition in [autoscalers(), load_policies()] {
        let plural = definition["spec"]["names"]["plural"].as_str().unwrap();
        let path = format!("{}/../../crds/{plural}.yaml", env!("CARGO_MANIFEST_DIR"));
        let heading = "# Generated from the types of plimsoll-model by `UPDATE_CRDS=1 cargo test`.";
        let generated = format!("{heading}\n{}", serde_saphyr::to_string(&definition).unwrap());
        if std::env::var_os("UPDATE_CRDS").is_some() {
            std::fs::write(&path, &generated).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == generated, "{plural}: run UPDATE_CRDS=1 cargo test");
    }
}

#[test]
fn kubectl_can_explain_every_field() {
    fn undescribed(schema: &Value, path: &str) -> Vec<String> {
        let schema = schema.get("items").unwrap_or(schema);
        let fields = schema["properties"].as_object().into_iter().flatten().flat_map(|(name, field)| {
            let path = format!("{path}.{name}");
            undescribed(field, &path).into_iter().chain(field["description"].is_null().then_some(path))
        });
        fields.collect()
    }
    for definition in [autoscalers(), load_policies()] {
        assert_eq!(undescribed(&definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""), [""; 0]);
    }
}

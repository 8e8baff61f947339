//! Generates the custom resource definitions from the types. `UPDATE_CRDS=1 cargo test` writes them.

use plimsoll_model::{
    AutoscalerKind, AutoscalerSpec, AutoscalerStatus, LoadPolicySpec, LoadPolicyStatus, MoveSpec, MoveStatus,
    RebalancePolicy, RebalancePolicySpec,
};
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Map, Value, json};

/// Rewrites a schema into the structural form that the API server takes: one type for each field, named outside any
/// `oneOf`.
fn make_structural(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    drop_null(schema);
    if let Some(Value::String(text)) = schema.get_mut("description") {
        *text = text.replace('\n', " ");
    }
    if schema.get("format").is_some_and(|format| format == "uint32" || format == "uint8") {
        schema["format"] = json!("int32");
    }
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        let are_words = variants.iter().all(|variant| variant["const"].is_string());
        let merged = if are_words { merge_words(&variants) } else { merge_tagged_variants(&variants) };
        schema.extend(merged.as_object().unwrap().clone());
    }
}

/// Removes the null that an `Option` allows, since an optional field is simply left out.
fn drop_null(schema: &mut Map<String, Value>) {
    if let Some(Value::Array(types)) = schema.get("type") {
        schema["type"] = types[0].clone();
    }
    if let Some(Value::Array(words)) = schema.get_mut("enum") {
        words.retain(|word| !word.is_null());
    }
    if let Some(Value::Array(alternatives)) = schema.get("anyOf")
        && let [Value::Object(present), null] = alternatives.clone().as_slice()
        && null["type"] == "null"
    {
        schema.remove("anyOf");
        for (key, value) in present {
            schema.entry(key).or_insert_with(|| value.clone());
        }
    }
}

/// Merges the variants of an enum that has no fields into one list of words.
fn merge_words(variants: &[Value]) -> Value {
    let words: Vec<&Value> = variants.iter().map(|variant| &variant["const"]).collect();
    json!({"type": "string", "enum": words})
}

/// Merges the variants of an enum that is tagged with `type` into one object that has the fields of all.
fn merge_tagged_variants(variants: &[Value]) -> Value {
    let mut properties = Map::new();
    let mut tags = Vec::new();
    let mut forms = Vec::new();
    for variant in variants {
        let tag = &variant["properties"]["type"]["const"];
        properties.extend(variant["properties"].as_object().unwrap().clone());
        tags.push(tag);
        forms.push(json!({"properties": {"type": {"enum": [tag]}}, "required": variant["required"]}));
    }
    properties["type"] = json!({"type": "string", "enum": tags, "description": "Which other field is set."});
    json!({"type": "object", "properties": properties, "required": ["type"], "anyOf": forms})
}

fn schema_of<T: JsonSchema>() -> Value {
    let mut settings = SchemaSettings::draft07().with_transform(RecursiveTransform(make_structural));
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.into()
}

/// Describes a column that `kubectl get` prints.
fn column(name: &str, value_type: &str, json_path: &str) -> Value {
    json!({"name": name, "type": value_type, "jsonPath": json_path})
}

fn definition(kind: &str, plural: &str, scope: &str, columns: &[Value], schema: Value) -> Value {
    let (group, version) = plimsoll_model::Kind::Autoscaler.api_version().split_once('/').unwrap();
    let mut columns = columns.to_vec();
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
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
        column("Kind", "string", ".spec.scaleTargetRef.kind"),
        column("Target", "string", ".spec.scaleTargetRef.name"),
        column("MinPods", "integer", ".spec.minReplicas"),
        column("MaxPods", "integer", ".spec.maxReplicas"),
        column("Replicas", "integer", ".status.currentReplicas"),
        column("Desired", "integer", ".status.desiredReplicas"),
        column("DryRun", "boolean", ".spec.dryRun"),
        column("State", "string", ".status.conditions[?(@.type==\"ScalingActive\")].reason"),
    ];
    let schema = json!({
        "description": "Sets the replicas of a workload from its metrics, as each sample arrives. \
            It stands aside where a HorizontalPodAutoscaler has the same target.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": schema_of::<AutoscalerSpec>(), "status": schema_of::<AutoscalerStatus>()},
    });
    let kind = AutoscalerKind::Autoscaler;
    definition(kind.as_str(), plimsoll_model::Kind::from(kind).plural(), "Namespaced", &columns, schema)
}

fn load_policies() -> Value {
    let columns = [
        column("CPU", "integer", ".spec.hardLimit.cpu"),
        column("Memory", "integer", ".spec.hardLimit.memory"),
        column("MaxSampleAge", "string", ".spec.maxSampleAge"),
        column("Ready", "string", ".status.conditions[?(@.type==\"Ready\")].status"),
        column("Overruled", "string", ".status.conditions[?(@.type==\"Overruled\")].status"),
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

fn rebalance_policies() -> Value {
    let columns = [
        column("DryRun", "boolean", ".spec.dryRun"),
        column("HotCPU", "integer", ".spec.hotCpuPercent"),
        column("MovesPerHour", "integer", ".spec.maxMovesPerHour"),
    ];
    let schema = json!({
        "description": "Says when Plimsoll's rebalancer moves pods, and how many. It does not turn the rebalancer on.",
        "type": "object",
        "required": ["spec"],
        "x-kubernetes-validations": [{
            "rule": format!("self.metadata.name == '{}'", RebalancePolicy::NAME),
            "message": format!("a cluster has one policy, which is named {}", RebalancePolicy::NAME),
        }],
        "properties": {"spec": schema_of::<RebalancePolicySpec>()},
    });
    let mut definition = definition("RebalancePolicy", "rebalancepolicies", "Cluster", &columns, schema);
    definition["spec"]["versions"][0].as_object_mut().unwrap().remove("subresources");
    definition
}

fn moves() -> Value {
    let columns = [
        column("Pod", "string", ".spec.pod"),
        column("From", "string", ".spec.from"),
        column("To", "string", ".spec.to"),
        column("Phase", "string", ".status.phase"),
        column("Reason", "string", ".spec.reason"),
    ];
    let schema = json!({
        "description": "Records one move of a pod. Only Plimsoll's rebalancer should create one.",
        "type": "object",
        "required": ["spec"],
        "properties": {"spec": schema_of::<MoveSpec>(), "status": schema_of::<MoveStatus>()},
    });
    definition("Move", "moves", "Namespaced", &columns, schema)
}

#[test]
fn the_committed_definitions_are_up_to_date() {
    for definition in [autoscalers(), load_policies(), rebalance_policies(), moves()] {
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
        let mut paths = Vec::new();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let path = format!("{path}.{name}");
            paths.extend(undescribed(field, &path));
            if field["description"].is_null() {
                paths.push(path);
            }
        }
        paths
    }
    for definition in [autoscalers(), load_policies(), rebalance_policies(), moves()] {
        assert_eq!(undescribed(&definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"], ""), [""; 0]);
    }
}

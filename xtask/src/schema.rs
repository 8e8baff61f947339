//! Writes the table of the API's types, which manifests are checked against, from a real API server's OpenAPI.
//!
//! The table's format is described in `crates/plimsoll-manifest/src/schema/mod.rs`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::lab::{Lab, THREE_NODES};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const TABLE: &str = "crates/plimsoll-manifest/src/schema/api.txt";
const OWN_KINDS: [&str; 4] = [
    "plimsoll.dev/v1alpha1.Autoscaler",
    "plimsoll.dev/v1alpha1.LoadPolicy",
    "plimsoll.dev/v1alpha1.Move",
    "plimsoll.dev/v1alpha1.RebalancePolicy",
];

/// The OpenAPI calls these required, but the API server takes an object without them.
const OPTIONAL: [&str; 13] = [
    "apps/v1.ControllerRevision.revision",
    "batch.v1.PodFailurePolicy.rules",
    "batch.v1.PodFailurePolicyOnPodConditionsPattern.status",
    "core.v1.HTTPHeader.value",
    "core.v1.ISCSIPersistentVolumeSource.lun",
    "core.v1.ISCSIVolumeSource.lun",
    "core.v1.LimitRangeSpec.limits",
    "core.v1.PreferredSchedulingTerm.preference",
    "core.v1.SleepAction.seconds",
    "core.v1.Sysctl.value",
    "scheduling.k8s.io/v1.PriorityClass.value",
    "storage.k8s.io/v1.CSIDriver.spec",
    "storage.v1.CSINodeSpec.drivers",
];

/// Brings a lab up, reads its OpenAPI, and writes the table.
pub(crate) fn run() -> Result<()> {
    let (_, lab) = Lab::up_named(&crate::build("dev")?, "schema", THREE_NODES, &["--no-metrics"])?;
    crate::lab::output(lab.kubectl_command("apply --server-side --force-conflicts -f").arg(format!("{ROOT}/crds")))?;
    let table = table_with_own_kinds(&lab)?;
    let version = get(&lab, "/version")?;
    let version = version["gitVersion"].as_str().context("the API server gives no version")?;
    let mut text =
        format!("# `cargo xtask schema` writes this, from the OpenAPI of Kubernetes {version} and from crds/.\n");
    for (name, fields) in &table.types {
        writeln!(text, "{name} {}", fields.join(" "))?;
    }
    std::fs::write(format!("{ROOT}/{TABLE}"), text)?;
    println!("{TABLE}: {} types", table.types.len());
    Ok(())
}

/// The API server publishes a custom resource's schema a moment after it has taken the definition.
fn table_with_own_kinds(lab: &Lab) -> Result<Table> {
    for _ in 0..10 {
        let table = Table::read(lab)?;
        if OWN_KINDS.iter().all(|kind| table.types.contains_key(*kind)) {
            return Ok(table);
        }
        std::thread::sleep(Duration::from_secs(1));
    }
    bail!("the API server has not published the schemas of crds/")
}

fn get(lab: &Lab, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&lab.kubectl(&format!("get --raw {path}"))?)?)
}

#[derive(Default)]
struct Table {
    /// Each type's fields, as the table writes them.
    types: BTreeMap<String, Vec<String>>,
}

impl Table {
    fn read(lab: &Lab) -> Result<Self> {
        let mut table = Self::default();
        let index = get(lab, "/openapi/v3")?;
        for path in index["paths"].as_object().context("the OpenAPI has no paths")?.keys() {
            // A CustomResourceDefinition is mostly a schema itself, which may be very large.
            if !path.starts_with("api") || path.contains("apiextensions") {
                continue;
            }
            let document = get(lab, &format!("/openapi/v3/{path}"))?;
            let schemas = &document["components"]["schemas"];
            for schema in schemas.as_object().into_iter().flat_map(|schemas| schemas.values()) {
                if let Some(name) = kind_name(schema) {
                    table.shape(schema, &name, schemas);
                }
            }
        }
        Ok(table)
    }

    /// Returns how the table writes `schema`, and adds the types that it is made of. An object is given `name`.
    fn shape(&mut self, schema: &Value, name: &str, schemas: &Value) -> String {
        if let Some(reference) = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()) {
            let id = reference.rsplit('/').next().unwrap_or_default();
            if id.ends_with(".Quantity") {
                return "quantity".into();
            }
            let name = kind_name(&schemas[id]).unwrap_or_else(|| short_name(id));
            return self.shape(&schemas[id], &name, schemas);
        }
        if schema["format"] == "int-or-string" || schema["x-kubernetes-int-or-string"] == true {
            return "int-or-string".into();
        }
        if let Some(words) = schema["enum"].as_array() {
            let words: Vec<&str> = words.iter().filter_map(Value::as_str).filter(|word| !word.is_empty()).collect();
            // Spaces part the fields of a line.
            let can_be_listed = !words.is_empty() && !words.iter().any(|word| word.contains(' '));
            if can_be_listed {
                return format!("({})", words.join("|"));
            }
        }
        match schema["type"].as_str() {
            Some("array") => format!("[]{}", self.shape(&schema["items"], name, schemas)),
            Some("object") if schema["additionalProperties"].is_object() => {
                format!("{{}}{}", self.shape(&schema["additionalProperties"], name, schemas))
            }
            Some("object") if schema["properties"].is_object() => {
                self.add_type(schema, name, schemas);
                name.into()
            }
            Some(scalar @ ("string" | "integer" | "number" | "boolean")) => scalar.into(),
            _ => "any".into(),
        }
    }

    fn add_type(&mut self, schema: &Value, name: &str, schemas: &Value) {
        if self.types.contains_key(name) {
            return;
        }
        // A type may hold itself.
        self.types.insert(name.into(), Vec::new());
        let properties: BTreeMap<_, _> = schema["properties"].as_object().into_iter().flatten().collect();
        let mut fields = Vec::new();
        for (field, property) in properties {
            let path = format!("{name}.{field}");
            let is_listed = schema["required"].as_array().is_some_and(|required| required.iter().any(|it| it == field));
            let mark = if is_listed && !OPTIONAL.contains(&path.as_str()) { "!" } else { "" };
            fields.push(format!("{field}{mark}:{}", self.shape(property, &path, schemas)));
        }
        self.types.insert(name.into(), fields);
    }
}

/// Returns a name such as `apps/v1.Deployment`, if the schema is that of a kind which a manifest can have.
fn kind_name(schema: &Value) -> Option<String> {
    let [id] = schema["x-kubernetes-group-version-kind"].as_array()?.as_slice() else { return None };
    let group = id["group"].as_str()?;
    let version = id["version"].as_str()?;
    let kind = id["kind"].as_str()?;
    if kind.ends_with("List") || schema["properties"]["metadata"].is_null() {
        return None;
    }
    Some(if group.is_empty() { format!("{version}.{kind}") } else { format!("{group}/{version}.{kind}") })
}

/// Cuts `io.k8s.api.core.v1.PodSpec` to `core.v1.PodSpec`.
fn short_name(id: &str) -> String {
    let parts: Vec<&str> = id.split('.').collect();
    parts[parts.len().saturating_sub(3)..].join(".")
}

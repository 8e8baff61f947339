//! The API's schema, which the API server merges into its own and `kubectl explain` shows.

use serde_json::{Map, Value, json};

use super::{GROUP, Kind, ROOT, VERSION};

pub(super) fn v2() -> Value {
    let (paths, definitions) = describe(false);
    json!({"swagger": "2.0", "info": info(), "paths": paths, "definitions": definitions})
}

pub(super) fn v3() -> Value {
    let (paths, schemas) = describe(true);
    json!({"openapi": "3.0.0", "info": info(), "paths": paths, "components": {"schemas": schemas}})
}

/// Without a hash in the URL, clients do not keep the document for ever.
pub(super) fn v3_index() -> Value {
    json!({"paths": {&ROOT[1..]: {"serverRelativeURL": format!("/openapi/v3{ROOT}")}}})
}

fn info() -> Value {
    json!({"title": "Plimsoll's metrics API", "version": VERSION})
}

/// The paths and the schemas.
fn describe(is_v3: bool) -> (Map<String, Value>, Map<String, Value>) {
    let id = |name: &str| format!("io.k8s.metrics.pkg.apis.metrics.{VERSION}.{name}");
    let link = |name: &str| json!({"$ref": format!("#/{}/{}", if is_v3 { "components/schemas" } else { "definitions" }, id(name))});
    let kind_of = |name: &str| json!({"group": GROUP, "version": VERSION, "kind": name});
    let (mut paths, mut schemas) = (Map::new(), Map::new());
    for kind in Kind::ALL {
        let (name, list_name) = (kind.name(), format!("{}List", kind.name()));
        let list = json!({"description": format!("A list of {name}."), "properties": {"items": {"type": "array", "items": link(name)}}});
        for (name, mut schema) in [(name, schema(kind)), (&list_name, list)] {
            (schema["type"], schema["x-kubernetes-group-version-kind"]) = ("object".into(), json!([kind_of(name)]));
            schema["properties"]["apiVersion"] = text("The API's group and version.");
            schema["properties"]["kind"] = text("The kind of object.");
            schema["properties"]["metadata"] = json!({"type": "object", "description": "Standard metadata."});
            schemas.insert(id(name), schema);
        }
    }
    for (kind, path, operation) in [
        (Kind::Node, "nodes", "listMetricsV1beta1NodeMetrics"),
        (Kind::Node, "nodes/{name}", "readMetricsV1beta1NodeMetrics"),
        (Kind::Pod, "pods", "listMetricsV1beta1PodMetricsForAllNamespaces"),
        (Kind::Pod, "namespaces/{namespace}/pods", "listMetricsV1beta1NamespacedPodMetrics"),
        (Kind::Pod, "namespaces/{namespace}/pods/{name}", "readMetricsV1beta1NamespacedPodMetrics"),
    ] {
        let (action, suffix) = if path.ends_with('}') { ("get", "") } else { ("list", "List") };
        let schema = link(&format!("{}{suffix}", kind.name()));
        let response = match is_v3 {
            true => json!({"description": "OK", "content": {"application/json": {"schema": schema}}}),
            false => json!({"description": "OK", "schema": schema}),
        };
        let parameter = |name| match is_v3 {
            true => json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}),
            false => json!({"name": name, "in": "path", "required": true, "type": "string"}),
        };
        let parameters: Value =
            path.split('/').filter_map(|it| it.strip_prefix('{')?.strip_suffix('}')).map(parameter).collect();
        let get = json!({
            "operationId": operation, "responses": {"200": response},
            "x-kubernetes-action": action, "x-kubernetes-group-version-kind": kind_of(kind.name()),
        });
        paths.insert(format!("{ROOT}/{path}"), json!({"get": get, "parameters": parameters}));
    }
    (paths, schemas)
}

fn schema(kind: Kind) -> Value {
    let usage = json!({
        "type": "object", "additionalProperties": {"type": "string"},
        "description": "Quantities: `cpu` is the average over the window, and `memory` is the working set at its end.",
    });
    let (description, field, value) = match kind {
        Kind::Node => ("What a node uses.", "usage", usage),
        Kind::Pod => {
            let container =
                json!({"type": "object", "properties": {"name": text("The container's name."), "usage": usage}});
            let containers = json!({"type": "array", "description": "Its running containers.", "items": container});
            ("What a pod uses.", "containers", containers)
        }
    };
    let (timestamp, window) =
        (text("The end of the window, by the node's clock."), text("Over how long CPU was averaged."));
    json!({
        "description": description, "required": ["timestamp", "window", field],
        "properties": {"timestamp": timestamp, "window": window, field: value},
    })
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

//! What the API says of itself.

use http::StatusCode;
use plimsoll_serve::Reply;
use serde_json::{Value, json};

use super::{GROUP, GROUP_VERSION, JSON, Kind, ROOT, VERSION, conversion, openapi};

const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";
const VERBS: [&str; 2] = ["get", "list"];
/// A field of our own in the list of resources. The API server passes it on, and clients pass over it.
const MARKER: (&str, &str) = ("servedBy", "plimsoll");

pub(crate) fn is_ours(resources: &Value) -> bool {
    resources[MARKER.0] == MARKER.1
}

pub(super) fn answer(path: &str, accept: &str) -> Option<Reply> {
    let version = json!({"groupVersion": GROUP_VERSION, "version": VERSION});
    let group = json!({"kind": "APIGroup", "apiVersion": "v1", "name": GROUP, "versions": [version], "preferredVersion": version});
    let (media, body) = match path {
        "/apis" if conversion(accept, "APIGroupDiscoveryList", &["v2"]).is_some() => (AGGREGATED, aggregated()),
        "/apis" => (JSON, json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": [group]})),
        "/apis/metrics.k8s.io" => (JSON, group),
        ROOT => (JSON, resources()),
        "/openapi/v2" => (JSON, openapi::v2()),
        "/openapi/v3" => (JSON, openapi::v3_index()),
        _ if path.strip_prefix("/openapi/v3") == Some(ROOT) => (JSON, openapi::v3()),
        _ => return None,
    };
    Some(Reply { status: StatusCode::OK, media, body: body.to_string() })
}

fn resources() -> Value {
    let resources = Kind::ALL.map(|kind| {
        json!({"name": kind.resource(), "singularName": "", "namespaced": kind == Kind::Pod, "kind": kind.name(), "verbs": VERBS})
    });
    json!({
        "kind": "APIResourceList", "apiVersion": "v1", "groupVersion": GROUP_VERSION, "resources": resources,
        MARKER.0: MARKER.1,
    })
}

fn aggregated() -> Value {
    let resources = Kind::ALL.map(|kind| {
        json!({
            "resource": kind.resource(),
            "responseKind": {"group": GROUP, "version": VERSION, "kind": kind.name()},
            "scope": if kind == Kind::Pod { "Namespaced" } else { "Cluster" },
            "singularResource": "",
            "verbs": VERBS,
        })
    });
    let versions = json!([{"version": VERSION, "freshness": "Current", "resources": resources}]);
    json!({
        "kind": "APIGroupDiscoveryList", "apiVersion": "apidiscovery.k8s.io/v2", "metadata": {},
        "items": [{"metadata": {"name": GROUP}, "versions": versions}],
    })
}

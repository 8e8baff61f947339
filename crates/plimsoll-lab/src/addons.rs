//! What a cluster needs for `plimsoll run`: the CRD, the rights of each part, and the metrics API's registration.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use base64::Engine;
use plimsoll_client::Client;
use serde_json::{Value, json};

use crate::definition::Definition;
use crate::real;
use crate::wait::until;

/// Who `plimsoll run` is. Under this name the API server gives its requests the priority of kube-scheduler's.
pub(crate) const USER: &str = "system:serviceaccount:kube-system:plimsoll";
/// The name under which the API server verifies its certificate.
pub(crate) const METRICS_HOST: &str = "plimsoll.kube-system.svc";
const SERVICE: &str = "plimsoll";
const SYSTEM: &str = "kube-system";

const CRD: &str = include_str!("../../../crds/autoscalers.yaml");
const POLICY_CRD: &str = include_str!("../../../crds/loadpolicies.yaml");
const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const METRICS_API: &str = "v1beta1.metrics.k8s.io";
const RBAC: &str = "/apis/rbac.authorization.k8s.io/v1";
const AUTOSCALER_LEASE: &str = "plimsoll-autoscaler";

/// Returns once `plimsoll run` would meet no refusal.
pub(crate) async fn install(client: &Client, lab: &Definition) -> Result<()> {
    let crd: Value = serde_saphyr::from_str(CRD)?;
    let grants = if lab.runs_plimsoll() { grants(lab) } else { Vec::new() };
    create(
        client,
        [vec![(CRDS.into(), serde_saphyr::from_str(POLICY_CRD)?), (CRDS.into(), crd)], roles_of_users(), grants]
            .concat(),
    )
    .await?;
    let crd = format!("{CRDS}/autoscalers.plimsoll.dev");
    until("the Autoscaler resource", async || has_condition(client, &crd, "Established").await).await?;
    if lab.runs_plimsoll() {
        // The authoriser learns of each kind in order, and these two rest on the last object of every kind.
        for right in [
            json!({"verb": "list", "group": "plimsoll.dev", "resource": "autoscalers"}),
            json!({"verb": "update", "group": "coordination.k8s.io", "resource": "leases", "namespace": SYSTEM, "name": AUTOSCALER_LEASE}),
        ] {
            until("Plimsoll's rights", async || is_allowed(client, &right).await).await?;
        }
    }
    Ok(())
}

/// With the path of its collection.
type Object = (String, Value);

async fn create(client: &Client, objects: Vec<Object>) -> Result<()> {
    for (path, object) in objects {
        let created = client.post(&path, &object).await;
        created.with_context(|| format!("cannot create {} in {path}", object["metadata"]["name"]))?;
    }
    Ok(())
}

fn rule(groups: &[&str], resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
}

/// They join the built-in roles, which then cover metrics, and Autoscalers as they do HPAs.
fn roles_of_users() -> Vec<Object> {
    let role = |name: &str, into: &[&str], rule: Value| {
        let label = |role| (format!("rbac.authorization.k8s.io/aggregate-to-{role}"), "true");
        let metadata = json!({"name": name, "labels": Value::from_iter(into.iter().map(label))});
        (format!("{RBAC}/clusterroles"), json!({"metadata": metadata, "rules": [rule]}))
    };
    let (all, read) = (["view", "edit", "admin"], ["get", "list", "watch"]);
    let write = ["create", "delete", "deletecollection", "patch", "update"];
    vec![
        role("plimsoll:view-metrics", &all, rule(&["metrics.k8s.io"], &["pods", "nodes"], &read)),
        role("plimsoll:view-autoscalers", &all, rule(&["plimsoll.dev"], &["autoscalers", "autoscalers/status"], &read)),
        role("plimsoll:edit-autoscalers", &all[1..], rule(&["plimsoll.dev"], &["autoscalers"], &write)),
    ]
}

fn grants(lab: &Definition) -> Vec<Object> {
    let mut objects = Vec::new();
    // A role without rules is one of Kubernetes' own.
    let mut grant = |kind: &str, name: &str, rules: Vec<Value>| {
        let roles = match kind {
            "Role" => format!("{RBAC}/namespaces/{SYSTEM}/role"),
            _ => format!("{RBAC}/clusterrole"),
        };
        if !rules.is_empty() {
            objects.push((format!("{roles}s"), json!({"metadata": {"name": name}, "rules": rules})));
        }
        let binding = json!({
            "metadata": {"name": format!("plimsoll:{}", name.trim_start_matches("plimsoll:"))},
            "roleRef": {"kind": kind, "name": name},
            "subjects": [{"kind": "User", "name": USER}],
        });
        objects.push((format!("{roles}bindings"), binding));
    };
    if !lab.stock {
        grant("ClusterRole", "system:kube-scheduler", Vec::new());
        grant("ClusterRole", "system:volume-scheduler", Vec::new());
        let on = |resource, verbs| rule(&["plimsoll.dev"], &[resource], verbs);
        grant(
            "ClusterRole",
            "plimsoll:load",
            vec![on("loadpolicies", &["list", "watch"]), on("loadpolicies/status", &["patch"])],
        );
        let mut on_its_own = rule(&[""], &["configmaps"], &["get", "update"]);
        on_its_own["resourceNames"] = json!([plimsoll_model::Checkpoint::NAME]);
        grant("Role", "plimsoll:history", vec![rule(&[""], &["configmaps"], &["create"]), on_its_own]);
    }
    if lab.metrics {
        let rules =
            vec![rule(&[""], &["nodes/metrics"], &["get"]), rule(&[""], &["pods", "nodes"], &["list", "watch"])];
        grant("ClusterRole", "plimsoll:metrics", rules);
        grant("ClusterRole", "system:auth-delegator", Vec::new());
        grant("Role", "extension-apiserver-authentication-reader", Vec::new());
    }
    let mut rules = vec![
        rule(&[""], &["pods"], &["list", "watch"]),
        rule(&[""], &["events"], &["create", "patch"]),
        rule(&["autoscaling"], &["horizontalpodautoscalers"], &["list", "watch"]),
        rule(&["plimsoll.dev"], &["autoscalers"], &["list", "watch"]),
        rule(&["plimsoll.dev"], &["autoscalers/status"], &["patch"]),
        rule(&["*"], &["*/scale"], &["get", "update"]),
        rule(&["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"], &["*"], &["get", "list"]),
    ];
    rules.extend((!lab.stock).then(|| rule(&["autoscaling"], &["horizontalpodautoscalers/status"], &["patch"])));
    grant("ClusterRole", "plimsoll:autoscaler", rules);
    let on_leases = |verbs: &[&str]| rule(&["coordination.k8s.io"], &["leases"], verbs);
    let mut on_its_own = on_leases(&["get", "update"]);
    on_its_own["resourceNames"] = json!([AUTOSCALER_LEASE]);
    grant("Role", "plimsoll:autoscaler", vec![on_leases(&["create"]), on_its_own]);
    objects
}

async fn is_allowed(client: &Client, right: &Value) -> bool {
    let review = json!({"spec": {"user": USER, "resourceAttributes": right}});
    let answer = client.post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review).await.unwrap_or_default();
    serde_json::from_slice::<Value>(&answer).is_ok_and(|answer| answer["status"]["allowed"] == true)
}

async fn has_condition(client: &Client, path: &str, kind: &str) -> bool {
    let object: Value = client.read(path).await.unwrap_or_default();
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == kind && it["status"] == "True")
}

/// Where `plimsoll run` listens, if the lab has a metrics API. The gateway is in the lab's own network namespace.
pub(crate) fn metrics_address(lab: &Definition) -> Option<SocketAddr> {
    Some((if lab.real { real::GATEWAY } else { Ipv4Addr::LOCALHOST }, lab.metrics_port?).into())
}

pub(crate) async fn wait_for_listener(address: SocketAddr) -> Result<()> {
    until("Plimsoll to listen", move || async move { tokio::net::TcpStream::connect(address).await.is_ok() }).await
}

pub(crate) async fn register_metrics_api(client: &Client, address: SocketAddr, ca: &str) -> Result<()> {
    // The API server would wait ever longer after each try that failed.
    wait_for_listener(address).await?;
    let in_system = |api: &str, resource: &str| format!("{api}/namespaces/{SYSTEM}/{resource}");
    let (ip, port) = (address.ip(), address.port());
    let service = |spec| (in_system("/api/v1", "services"), json!({"metadata": {"name": SERVICE}, "spec": spec}));
    let mut objects = if ip.is_loopback() {
        // Endpoints may not hold a loopback address.
        vec![service(json!({"type": "ExternalName", "externalName": "localhost"}))]
    } else {
        let ports = json!([{"name": "https", "port": port}]);
        // The API server reads Endpoints up to 1.33, and EndpointSlices after.
        let endpoints = json!({
            "metadata": {"name": SERVICE, "labels": {"endpointslice.kubernetes.io/skip-mirror": "true"}},
            "subsets": [{"addresses": [{"ip": ip}], "ports": ports}],
        });
        let slice = json!({
            "metadata": {"name": SERVICE, "labels": {"kubernetes.io/service-name": SERVICE}},
            "addressType": "IPv4",
            "endpoints": [{"addresses": [ip], "conditions": {"ready": true}}],
            "ports": ports,
        });
        vec![
            service(json!({"ports": ports})),
            (in_system("/api/v1", "endpoints"), endpoints),
            (in_system("/apis/discovery.k8s.io/v1", "endpointslices"), slice),
        ]
    };
    let spec = json!({
        "group": "metrics.k8s.io",
        "version": "v1beta1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "caBundle": base64::engine::general_purpose::STANDARD.encode(ca),
        "service": {"namespace": SYSTEM, "name": SERVICE, "port": port},
    });
    objects.push((API_SERVICES.into(), json!({"metadata": {"name": METRICS_API}, "spec": spec})));
    create(client, objects).await
}

/// It is available, and has the usage of at least this many nodes.
pub(crate) async fn is_metrics_api_ready(client: &Client, n_nodes: usize) -> bool {
    let has_nodes = |list: Value| list["items"].as_array().map_or(0, Vec::len) >= n_nodes;
    has_condition(client, &format!("{API_SERVICES}/{METRICS_API}"), "Available").await
        && client.read("/apis/metrics.k8s.io/v1beta1/nodes").await.is_ok_and(has_nodes)
}

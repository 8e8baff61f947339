//! What a cluster needs for `plimsoll run`: the CRDs, the rights of each part, and the metrics API's registration.

use std::net::SocketAddr;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plimsoll_client::json::{condition, items};
use plimsoll_client::{ApiPath, Client};
use plimsoll_install::objects::rbac::{self, Grant, Rule};
use plimsoll_install::objects::{self, collection_of, path_of};
use plimsoll_model::Kind;
use plimsoll_model::installed::{AUTOSCALER_LEASE, METRICS_API_SERVICE, REBALANCER_LEASE, SIZER_LEASE};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::definition::Definition;
use crate::wait;

/// The user of `plimsoll run`. Under this name the API server gives its requests the priority of kube-scheduler's.
///
/// Upstream: `staging/src/k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap/default.go`.
pub(crate) const USER: &str = "system:serviceaccount:kube-system:plimsoll";
/// The name that the API server expects in the certificate of the metrics API. It follows from the Service's.
pub(crate) const METRICS_HOST: &str = "plimsoll.kube-system.svc";
pub(crate) const METRICS_SERVICE: &str = "plimsoll";
pub(crate) const NAMESPACE: &str = "kube-system";

/// The lab's roles have names of their own, so that `plimsoll install` and `uninstall` in a lab leave them alone.
const ROLE_PREFIX: &str = "plimsoll-lab";

/// Creates the CRDs and the roles, and returns once `plimsoll run` would meet no refusal.
pub(crate) async fn install(client: &Client, lab: &Definition) -> Result<()> {
    let mut crds = objects::crds();
    if lab.sizer {
        crds.push(crate::vertical::definition());
    }
    let mut roles = rbac::of_users(ROLE_PREFIX, true);
    if lab.runs_plimsoll() {
        roles.extend(rights_of_plimsoll(lab));
    }
    for object in crds.iter().chain(&roles) {
        create(client, &collection_of(object), object).await?;
    }
    for crd in &crds {
        let path = path_of(crd);
        wait::until("Plimsoll's resources", async || has_true_condition(client, &path, "Established").await).await?;
    }
    if lab.runs_plimsoll() {
        wait_for_rights(client, lab).await?;
    }
    Ok(())
}

/// Returns the roles and bindings of an installation, and those to stand in for kube-scheduler and make the checkpoint.
fn rights_of_plimsoll(lab: &Definition) -> Vec<Value> {
    let mut grants = Vec::new();
    if !lab.stock {
        grants.push(Grant::new(None, "system:kube-scheduler", Vec::new()));
    }
    grants.push(Grant::new(Some(NAMESPACE), "history", vec![Rule::on(Kind::ConfigMap, &["create"])]));
    let manages_hpas = !lab.stock;
    grants.extend(rbac::of_parts(lab.plimsoll_parts(), manages_hpas));
    let subject = json!({ "kind": "User", "name": USER });
    grants.iter().flat_map(|grant| grant.objects(ROLE_PREFIX, &subject)).collect()
}

/// The authoriser learns of each kind of role and binding in order. These two rights rest on the last of every kind.
async fn wait_for_rights(client: &Client, lab: &Definition) -> Result<()> {
    let (kind, lease) = match lab.plimsoll_parts() {
        parts if parts.rebalancer => (Kind::RebalancePolicy, REBALANCER_LEASE),
        parts if parts.sizer => (Kind::VerticalPodAutoscaler, SIZER_LEASE),
        _ => (Kind::Autoscaler, AUTOSCALER_LEASE),
    };
    let cluster_wide = json!({ "verb": "list", "group": kind.group(), "resource": kind.plural() });
    let namespaced = json!({
        "verb": "update",
        "group": Kind::Lease.group(),
        "resource": Kind::Lease.plural(),
        "namespace": NAMESPACE,
        "name": lease,
    });
    for right in [cluster_wide, namespaced] {
        wait::until("Plimsoll's rights", async || is_allowed(client, &right).await).await?;
    }
    Ok(())
}

async fn is_allowed(client: &Client, resource_attributes: &Value) -> bool {
    let review = json!({ "spec": { "user": USER, "resourceAttributes": resource_attributes } });
    let Ok(answer) = client.post(&ApiPath::all(Kind::SubjectAccessReview), &review).await else { return false };
    serde_json::from_slice::<Value>(&answer).is_ok_and(|answer| answer["status"]["allowed"] == true)
}

/// Waits until `plimsoll run` accepts connections at this address.
pub(crate) async fn wait_for_listener(address: SocketAddr) -> Result<()> {
    wait::until("Plimsoll to listen", move || async move { TcpStream::connect(address).await.is_ok() }).await
}

/// Has the API server pass `metrics.k8s.io` on to `address`, where it will find a certificate that `ca` has signed.
pub(crate) async fn register_metrics_api(client: &Client, address: SocketAddr, ca: &str) -> Result<()> {
    // The API server would wait ever longer after each try that failed.
    wait_for_listener(address).await?;
    create_metrics_service(client, address).await?;
    let api_service = json!({
        "metadata": { "name": METRICS_API_SERVICE },
        "spec": {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
            "caBundle": BASE64_STANDARD.encode(ca),
            "service": { "namespace": NAMESPACE, "name": METRICS_SERVICE, "port": address.port() },
        },
    });
    create(client, &ApiPath::all(Kind::ApiService), &api_service).await
}

/// Creates a Service that leads to `address`, which is no pod's.
async fn create_metrics_service(client: &Client, address: SocketAddr) -> Result<()> {
    let collection = |kind| ApiPath::collection(kind, NAMESPACE);
    let service = |spec| json!({ "metadata": { "name": METRICS_SERVICE }, "spec": spec });
    if address.ip().is_loopback() {
        // Endpoints may not hold a loopback address.
        let alias = service(json!({ "type": "ExternalName", "externalName": "localhost" }));
        return create(client, &collection(Kind::Service), &alias).await;
    }
    let ports = json!([{ "name": "https", "port": address.port() }]);
    create(client, &collection(Kind::Service), &service(json!({ "ports": ports }))).await?;

    // The API server reads Endpoints up to 1.33, and EndpointSlices after.
    let endpoints = json!({
        "metadata": { "name": METRICS_SERVICE, "labels": { "endpointslice.kubernetes.io/skip-mirror": "true" } },
        "subsets": [{ "addresses": [{ "ip": address.ip() }], "ports": ports }],
    });
    create(client, &collection(Kind::Endpoints), &endpoints).await?;
    let slice = json!({
        "metadata": { "name": METRICS_SERVICE, "labels": { "kubernetes.io/service-name": METRICS_SERVICE } },
        "addressType": "IPv4",
        "endpoints": [{ "addresses": [address.ip()], "conditions": { "ready": true } }],
        "ports": ports,
    });
    create(client, &collection(Kind::EndpointSlice), &slice).await
}

/// Says whether the metrics API is available, and has the usage of at least this many nodes.
pub(crate) async fn is_metrics_api_ready(client: &Client, n_nodes: usize) -> bool {
    let api_service = ApiPath::all(Kind::ApiService).join(METRICS_API_SERVICE);
    if !has_true_condition(client, &api_service, "Available").await {
        return false;
    }
    let usage = client.read::<Value>(&ApiPath::all(Kind::NodeMetrics)).await;
    usage.is_ok_and(|list| items(&list["items"]).count() >= n_nodes)
}

async fn has_true_condition(client: &Client, path: &ApiPath, condition_type: &str) -> bool {
    client.read::<Value>(path).await.is_ok_and(|object| condition(&object, condition_type)["status"] == "True")
}

pub(crate) async fn create(client: &Client, collection: &ApiPath, object: &Value) -> Result<()> {
    let created = client.post(collection, object).await;
    created.with_context(|| format!("cannot create {} in {collection}", object["metadata"]["name"]))?;
    Ok(())
}

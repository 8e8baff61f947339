//! What users have that an uninstall bears on.

use anyhow::Result;
use plimsoll_client::escaped;
use plimsoll_client::json::{items, text};
use plimsoll_manifest::some_of;
use plimsoll_model::OWN_SCHEDULER;
use serde_json::Value;

use crate::cluster::{Cluster, api_root, is_ours};

const MAX_NAMED: usize = 10;
const TEMPLATE: &str = "/spec/template/spec/schedulerName";
/// The kind, its collection, and where it names a scheduler.
const WORKLOADS: [(&str, &str, &str); 8] = [
    ("deployment", "/apis/apps/v1/deployments", TEMPLATE),
    ("statefulset", "/apis/apps/v1/statefulsets", TEMPLATE),
    ("daemonset", "/apis/apps/v1/daemonsets", TEMPLATE),
    ("replicaset", "/apis/apps/v1/replicasets", TEMPLATE),
    ("replicationcontroller", "/api/v1/replicationcontrollers", TEMPLATE),
    ("job", "/apis/batch/v1/jobs", TEMPLATE),
    ("cronjob", "/apis/batch/v1/cronjobs", "/spec/jobTemplate/spec/template/spec/schedulerName"),
    ("pod", "/api/v1/pods", "/spec/schedulerName"),
];

/// A warning for each sort of object that still counts on Plimsoll.
pub(crate) async fn dependants(cluster: &Cluster<'_>) -> Result<Vec<String>> {
    let (mut workloads, mut autoscalers) = (Vec::new(), Vec::new());
    let name = |it: &Value| format!("{} in {}", text(&it["metadata"]["name"]), text(&it["metadata"]["namespace"]));
    for (kind, collection, pointer) in WORKLOADS {
        let query =
            if kind == "pod" { format!("fieldSelector=spec.schedulerName%3D{OWN_SCHEDULER}&") } else { "".into() };
        let look = |object: &Value| {
            // One that another of these kinds owns is changed through that.
            let is_listed = |owner: &Value| WORKLOADS.iter().any(|it| it.0.eq_ignore_ascii_case(text(&owner["kind"])));
            if object.pointer(pointer).is_some_and(|it| it == OWN_SCHEDULER)
                && !items(&object["metadata"]["ownerReferences"]).any(is_listed)
            {
                workloads.push(format!("{kind}/{}", name(object)));
            }
        };
        cluster.list(collection, &query, look).await?;
    }
    cluster.list("/apis/plimsoll.dev/v1alpha1/autoscalers", "", |it| autoscalers.push(name(it))).await?;
    let warnings = [
        ("these name the scheduler plimsoll, so new pods stay Pending until you remove their schedulerName", workloads),
        ("these Autoscalers no longer scale anything", autoscalers),
    ];
    let warnings = warnings.iter().filter(|(_, names)| !names.is_empty());
    Ok(warnings.map(|(words, names)| format!("{words}: {}", some_of(names, MAX_NAMED))).collect())
}

/// An object of any kind in the namespace that is neither ours nor made by Kubernetes.
pub(crate) async fn stranger_in(cluster: &Cluster<'_>, namespace: &str) -> Result<Option<String>> {
    let groups = cluster.get("/apis").await?.unwrap_or_default();
    let versions = items(&groups["groups"]).flat_map(|group| items(&group["versions"]));
    let is_stored = |version: &&str| !version.split('/').next().is_some_and(|group| group.ends_with("metrics.k8s.io"));
    for root in versions.map(|it| text(&it["groupVersion"])).chain(["v1"]).filter(is_stored).map(api_root) {
        let listing = cluster.get(&root).await?.unwrap_or_default();
        for resource in items(&listing["resources"]) {
            let (plural, mut found) = (text(&resource["name"]), None);
            if resource["namespaced"] == true && plural != "events" && items(&resource["verbs"]).any(|it| it == "list")
            {
                let look = |object: &Value| {
                    if is_stranger(plural, object) {
                        found = Some(format!("{plural}/{}", text(&object["metadata"]["name"])));
                    }
                };
                cluster
                    .list(&format!("{root}/namespaces/{}/{}", escaped(namespace), escaped(plural)), "", look)
                    .await?;
            }
            if found.is_some() {
                return Ok(found);
            }
        }
    }
    Ok(None)
}

fn is_stranger(plural: &str, object: &Value) -> bool {
    let metadata = &object["metadata"];
    let is_built_in = matches!(
        (plural, text(&metadata["name"])),
        ("serviceaccounts", "default") | ("configmaps", "kube-root-ca.crt")
    );
    // These are made from our Service and Deployment, carry their label, and may take a moment to follow them.
    let is_derived = matches!(plural, "endpoints" | "endpointslices" | "replicasets") && is_ours(object);
    !(is_built_in || is_derived || metadata["deletionTimestamp"].is_string())
}

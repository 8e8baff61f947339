//! A Node, its status and its Lease, as a kubelet words them.
//!
//! Upstream: `pkg/kubelet/nodestatus/setters.go`.

use std::net::Ipv4Addr;

use plimsoll_model::{ARCH_LABEL, Node, ResourceList, Str, WINDOWS, WINDOWS_BUILD_LABEL, WindowsServer};
use serde_json::{Value, json};

use super::admission::os_of;
use super::observed::{ConditionStatus, ObservedNode};
use super::patch::{quantities, status_patch};
use super::{RESERVED_ANNOTATION, STAND_IN_ADDRESS, VIRTUAL_ANNOTATION, allocatable};
use crate::clock::{Millis, rfc3339};

/// The default of a kubelet's `nodeLeaseDurationSeconds`.
const LEASE_DURATION_SECONDS: u32 = 40;

/// One of the conditions that a kubelet keeps on its node, as it is while all is well.
struct HealthyCondition {
    condition_type: &'static str,
    status: &'static str,
    reason: &'static str,
    message: &'static str,
}

const HEALTHY_CONDITIONS: [HealthyCondition; 4] = [
    HealthyCondition {
        condition_type: "MemoryPressure",
        status: "False",
        reason: "KubeletHasSufficientMemory",
        message: "kubelet has sufficient memory available",
    },
    HealthyCondition {
        condition_type: "DiskPressure",
        status: "False",
        reason: "KubeletHasNoDiskPressure",
        message: "kubelet has no disk pressure",
    },
    HealthyCondition {
        condition_type: "PIDPressure",
        status: "False",
        reason: "KubeletHasSufficientPID",
        message: "kubelet has sufficient PID available",
    },
    HealthyCondition {
        condition_type: "Ready",
        status: "True",
        reason: "KubeletReady",
        message: "kubelet is posting ready status",
    },
];

/// Returns the Node to create for a virtual node. Its heartbeat fills in the rest of its status.
pub(crate) fn node_object(node: &Node, capacity: &ResourceList) -> Value {
    let labels: Value = node.meta.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let mut taints = Vec::new();
    for taint in &node.taints {
        taints.push(json!({ "key": *taint.key, "value": *taint.value, "effect": format!("{:?}", taint.effect) }));
    }
    let mut capacity = capacity.clone();
    capacity.fill_from(&node.allocatable);
    let reserved = quantities(&allocatable::reserved(&capacity, &node.allocatable));
    let annotations = json!({ VIRTUAL_ANNOTATION: "true", RESERVED_ANNOTATION: reserved.to_string() });
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": { "name": *node.meta.name, "labels": labels, "annotations": annotations },
        "spec": { "taints": taints, "unschedulable": node.unschedulable },
        "status": { "capacity": quantities(&capacity), "allocatable": quantities(&node.allocatable) },
    })
}

/// Returns the patch by which a kubelet of the release `kubernetes` says that it is Ready, and listens on `port`.
pub(super) fn ready_patch(node: &Node, observed: &ObservedNode, port: u16, kubernetes: &str, now: Millis) -> Value {
    let conditions = HEALTHY_CONDITIONS.map(|healthy| {
        let mut condition = json!({
            "type": healthy.condition_type,
            "status": healthy.status,
            "reason": healthy.reason,
            "message": healthy.message,
            "lastHeartbeatTime": rfc3339(now),
        });
        if observed.ready != Some(ConditionStatus::True) {
            condition["lastTransitionTime"] = rfc3339(now).into();
        }
        condition
    });
    let status = json!({
        "conditions": conditions,
        "addresses": [
            { "type": "InternalIP", "address": Ipv4Addr::LOCALHOST },
            { "type": "Hostname", "address": *node.meta.name },
            { "type": "ExternalDNS", "address": STAND_IN_ADDRESS },
        ],
        "daemonEndpoints": { "kubeletEndpoint": { "Port": port } },
        "nodeInfo": node_info(node, kubernetes),
    });
    let mut patch = status_patch(&node.meta.uid, status);
    if !observed.allocatable_changes.is_empty() {
        patch["status"]["allocatable"] = json!(observed.allocatable_changes);
    }
    // Without this, the attach/detach controller leaves the node alone.
    patch["metadata"]["annotations"] = json!({ "volumes.kubernetes.io/controller-managed-attach-detach": "true" });
    patch
}

/// Returns `status.nodeInfo`. What a kubelet would learn from its machine comes from the node's labels and its UID.
fn node_info(node: &Node, kubernetes: &str) -> Value {
    let label_or = |key, default| node.meta.labels.get(key).map_or(default, Str::as_str);
    let is_windows = os_of(node) == WINDOWS;
    let os_image = if is_windows { "Windows Server (virtual)" } else { "Linux (virtual)" };
    let kernel = if is_windows { label_or(WINDOWS_BUILD_LABEL, WindowsServer::V2022.build()) } else { "virtual" };
    let uid = node.meta.uid.as_str();
    json!({
        "operatingSystem": os_of(node),
        "architecture": label_or(ARCH_LABEL, "amd64"),
        "osImage": os_image,
        "kernelVersion": kernel,
        "kubeletVersion": format!("v{}", kubernetes.trim_start_matches('v')),
        "containerRuntimeVersion": concat!("virtual://", env!("CARGO_PKG_VERSION")),
        "machineID": uid.replace('-', ""),
        "systemUUID": uid,
        "bootID": uid,
    })
}

/// Returns the patch that the node controller would make to a silent node once its grace period ran out.
///
/// Upstream: `pkg/controller/nodelifecycle/node_lifecycle_controller.go`.
pub(super) fn unknown_patch(node: &Node, now: Millis) -> Value {
    let conditions = HEALTHY_CONDITIONS.map(|healthy| {
        json!({
            "type": healthy.condition_type,
            "status": "Unknown",
            "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.",
            "lastTransitionTime": rfc3339(now),
        })
    });
    status_patch(&node.meta.uid, json!({ "conditions": conditions }))
}

/// Returns the node's Lease, renewed at `now`. The Node owns it, so that it is deleted with the Node.
///
/// Upstream: `staging/src/k8s.io/component-helpers/apimachinery/lease/controller.go`.
pub(super) fn lease(node: &Node, now: Millis) -> Value {
    let name = node.meta.name.as_str();
    let renewed_at = jiff::Timestamp::from_millisecond(now).unwrap_or_default();
    json!({
        "metadata": {
            "name": name,
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Node", "name": name, "uid": *node.meta.uid }],
        },
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": LEASE_DURATION_SECONDS,
            // The API server insists on exactly six decimals here.
            "renewTime": format!("{renewed_at:.6}"),
        },
    })
}

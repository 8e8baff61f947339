//! A Node, its status and its Lease, as a kubelet words them.

use std::net::Ipv4Addr;

use plimsoll_model::{ARCH_LABEL, Node, ResourceList, Str, Taint, WINDOWS_BUILD_LABEL};
use serde_json::{Value, json};

use super::admission::os_of;
use super::observed::ObservedNode;
use super::pod_status::{guarded, quantities};
use super::{Millis, STAND_IN_ADDRESS, VIRTUAL_ANNOTATION, rfc3339};

/// The type, status, reason and message of each condition of a healthy node.
const HEALTHY: [[&str; 4]; 4] = [
    ["MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"],
    ["DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"],
    ["PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"],
    ["Ready", "True", "KubeletReady", "kubelet is posting ready status"],
];

/// The Node to create. The virtual kubelet fills in the rest of its status.
pub(crate) fn node_object(node: &Node, capacity: &ResourceList) -> Value {
    let labels: Value = node.meta.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
    let taint = |it: &Taint| json!({ "key": *it.key, "value": *it.value, "effect": format!("{:?}", it.effect) });
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": { "name": *node.meta.name, "labels": labels, "annotations": { VIRTUAL_ANNOTATION: "true" } },
        "spec": { "taints": node.taints.iter().map(taint).collect::<Value>(), "unschedulable": node.unschedulable },
        "status": { "capacity": quantities(capacity), "allocatable": quantities(&node.allocatable) },
    })
}

pub(super) fn ready_patch(node: &Node, observed: &ObservedNode, port: u16, kubernetes: &str, now: Millis) -> Value {
    let conditions = HEALTHY.map(|[kind, status, reason, message]| {
        let mut condition = json!({
            "type": kind, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": rfc3339(now),
        });
        if observed.ready != "True" {
            condition["lastTransitionTime"] = rfc3339(now).into();
        }
        condition
    });
    let label = |key, default| node.meta.labels.get(key).map_or(default, Str::as_str);
    let (image, kernel) = match os_of(node) {
        "windows" => ("Windows Server (virtual)", label(WINDOWS_BUILD_LABEL, "10.0.20348")),
        _ => ("Linux (virtual)", "virtual"),
    };
    let uid = node.meta.uid.as_str();
    let status = json!({
        "conditions": conditions,
        "addresses": [
            { "type": "InternalIP", "address": Ipv4Addr::LOCALHOST },
            { "type": "Hostname", "address": *node.meta.name },
            { "type": "ExternalDNS", "address": STAND_IN_ADDRESS },
        ],
        "daemonEndpoints": { "kubeletEndpoint": { "Port": port } },
        "nodeInfo": {
            "operatingSystem": os_of(node),
            "architecture": label(ARCH_LABEL, "amd64"),
            "osImage": image,
            "kernelVersion": kernel,
            "kubeletVersion": format!("v{}", kubernetes.trim_start_matches('v')),
            "containerRuntimeVersion": concat!("virtual://", env!("CARGO_PKG_VERSION")),
            "machineID": uid.replace('-', ""),
            "systemUUID": uid,
            "bootID": uid,
        },
    });
    guarded(uid, status)
}

/// What the node controller would write once its patience ran out.
pub(super) fn unknown_patch(node: &Node, now: Millis) -> Value {
    let conditions = HEALTHY.map(|[kind, ..]| {
        json!({
            "type": kind,
            "status": "Unknown",
            "reason": "NodeStatusUnknown",
            "message": "Kubelet stopped posting node status.",
            "lastTransitionTime": rfc3339(now),
        })
    });
    guarded(&node.meta.uid, json!({ "conditions": conditions }))
}

pub(super) fn lease(node: &Node, now: Millis) -> Value {
    let name = node.meta.name.as_str();
    let renewed_at = jiff::Timestamp::from_millisecond(now).unwrap_or_default();
    json!({
        "metadata": {
            "name": name,
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Node", "name": name, "uid": *node.meta.uid }],
        },
        "spec": { "holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": format!("{renewed_at:.6}") },
    })
}

//! Nodes, taints and tolerations.

use plimsoll_model::{Effect, Meta, Node, NodeHealth, PODS, ResourceList, Str, Taint, Toleration, Version};

use super::meta::{annotation, condition, lenient_time};
use super::validate;
use crate::annotation::figure;
use crate::syntax::Value;

/// The annotation in which Cluster API names the owner of a node's machine.
pub(super) const MACHINE_OWNER: &str = "cluster.x-k8s.io/owner-name";

pub(super) fn node(object: Value<'_>, meta: Meta) -> Node {
    let spec = object.get("spec");
    let status = object.get("status");
    // The API server fills in what is allocatable from the capacity. Upstream: `pkg/apis/core/v1/defaults.go`.
    let allocatable = status.get("allocatable").present().unwrap_or(status.get("capacity"));
    let images = status.get("images").list().flat_map(names_with_size);
    let annotations = object.peek("metadata").peek("annotations").pairs();
    let ready = condition(object, "Ready");
    let health = match ready.map(|condition| condition.peek("status").text()) {
        Some("False" | "false") => NodeHealth::NotReady,
        Some("Unknown") => NodeHealth::Unreachable,
        _ => NodeHealth::Ready,
    };
    // On a live cluster each heartbeat would count as a change of the node.
    let heartbeat = ready.filter(|_| !object.tree.is_from_server).map(|condition| condition.peek("lastHeartbeatTime"));
    let node = Node {
        health,
        last_heartbeat: heartbeat.and_then(lenient_time),
        meta,
        unschedulable: spec.get("unschedulable").flag(),
        taints: spec.get("taints").list().map(taint).collect(),
        allocatable: allocatable.resource_list(),
        // Only the offline commands read it, to hold a pool to its limits.
        capacity: if object.tree.is_from_server {
            ResourceList::default()
        } else {
            status.get("capacity").resource_list()
        },
        machine_owner: Some(annotation(object, MACHINE_OWNER).text()).filter(|name| !name.is_empty()).map(Str::from),
        images: images.collect(),
        declared_features: status.get("declaredFeatures").names(),
        kubelet_version: Version::leading(status.peek("nodeInfo").peek("kubeletVersion").text()),
        figures: annotations.filter_map(|(key, value)| figure(key.text(), value.text())).collect(),
        ..Node::default()
    };
    if node.allocatable.get(PODS).is_none() {
        let help = "give `status.allocatable` its cpu, memory and `pods: 110`";
        allocatable.warn("the node has no room for pods, as it lists no `pods`", help);
    }
    node
}

/// Returns each name of one of a node's images, with the image's size in bytes.
fn names_with_size(image: Value<'_>) -> impl Iterator<Item = (Str, i64)> {
    let size = image.get("sizeBytes").int(0..=i64::MAX).unwrap_or(0);
    image.get("names").list().map(move |name| (name.str().into(), size))
}

/// Decodes the taints in a cluster's config, which is no manifest and so is not checked as a whole.
pub(crate) fn taints(list: Value<'_>) -> Vec<Taint> {
    list.items().for_each(validate::taint_fields);
    list.list().map(taint).collect()
}

pub(super) fn taint(value: Value<'_>) -> Taint {
    Taint {
        key: value.require("key").label_key(),
        value: value.get("value").label_value(),
        effect: value.require("effect").choice(&Effect::NAMES).unwrap_or(Effect::NoSchedule),
    }
}

pub(super) fn tolerations(list: Value<'_>) -> Vec<Toleration> {
    list.list().filter(|value| !compares_numbers(*value)).map(toleration).collect()
}

/// Whether a stored toleration has one of the operators `Gt` and `Lt`, which need a feature gate that is off by default.
pub(super) fn compares_numbers(toleration: Value<'_>) -> bool {
    !toleration.is_strict() && matches!(toleration.peek("operator").text(), "Gt" | "Lt")
}

/// Upstream: `ValidateTolerations` in `pkg/apis/core/validation/validation.go`.
fn toleration(value: Value<'_>) -> Toleration {
    let is_exists = value.get("operator").choice(&[("Exists", true), ("Equal", false)]).unwrap_or(false);
    let key = value.get("key").name();
    let taint_value = value.get("value").name();
    if is_exists && !taint_value.is_empty() {
        value.get("value").fail("the operator Exists takes no value", "remove the value, or use Equal");
    }
    if !is_exists && key.is_empty() && value.get("key").is_null() {
        let help = "add `key`, or `operator: Exists` to tolerate every taint";
        value.fail("a toleration without a key needs the operator Exists", help);
    }
    Toleration {
        key,
        value: if is_exists { None } else { Some(taint_value) },
        effect: value.get("effect").choice(&Effect::NAMES),
        seconds: value.get("tolerationSeconds").int(i64::MIN..=i64::MAX),
    }
}

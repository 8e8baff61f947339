//! The nodes that `kind create cluster` would make from a config.

mod kubelet;
mod lab;
mod networking;
mod patch;
mod unhonoured;

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::*;

pub use lab::{KindCluster, KindMount, KindNode};
pub use networking::{KindNetworking, KindPortMapping};

use super::{ClusterConfig, NodeSize, is_within_limit, registered};
use crate::decode::Fields;
use crate::syntax::Value;
use kubelet::{Kubelet, is_reserved};
use patch::{INIT, JOIN, KUBELET, warn_of_wrong_kind};

#[rustfmt::skip]
const CLUSTER: Fields = Fields::new(&[
    "apiVersion", "kind", "name", "nodes", "networking", "featureGates", "runtimeConfig", "kubeadmConfigPatches",
    "kubeadmConfigPatchesJSON6902", "containerdConfigPatches", "containerdConfigPatchesJSON6902",
]);
#[rustfmt::skip]
const NODE: Fields = Fields::new(&[
    "role", "image", "labels", "extraMounts", "extraPortMappings", "kubeadmConfigPatches", "kubeadmConfigPatchesJSON6902",
]);

const DEFAULT_NAME: &str = "kind";

/// One of a config's `nodes`, and what it stands for.
struct Member<'a> {
    entry: Value<'a>,
    /// The first control-plane node, which the others join.
    is_first: bool,
    node: Node,
    capacity: ResourceList,
}

pub(crate) fn cluster(object: Value<'_>, size: &NodeSize) -> ClusterConfig {
    let name = object.only(&CLUSTER).get("name").optional_name().unwrap_or(DEFAULT_NAME.into());
    if !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-')) {
        object.get("name").warn("kind would refuse this name", "use lower-case letters, digits, `-` and `.`");
    }
    let assumptions = format!(
        "a kind config gives no sizes, so each node is assumed to have {size} (set with --node-size) and no system pods"
    );
    let mut objects: Vec<_> =
        members(object, &name, size).into_iter().map(|it| Object::Node(Arc::new(it.node))).collect();
    objects.push(Object::StorageClass(Arc::new(StorageClass {
        meta: Meta::named("", "standard"),
        provisioner: "rancher.io/local-path".into(),
        wait_for_first_consumer: true,
        allowed_topologies: Vec::new(),
        is_default: true,
    })));
    ClusterConfig { name, objects, assumptions }
}

fn members<'a>(object: Value<'a>, name: &str, size: &NodeSize) -> Vec<Member<'a>> {
    let mut entries: Vec<_> = object.get("nodes").list().collect();
    if entries.is_empty() {
        entries.push(object.get("nodes").peek(""));
    }
    let is_worker = |entry: Value<'_>| {
        entry.only(&NODE).get("role").choice(&[("worker", true), ("control-plane", false)]) == Some(true)
    };
    let workers: Vec<_> = entries.iter().map(|entry| is_worker(*entry)).collect();
    let Some(first) = workers.iter().position(|worker| !worker) else {
        object.get("nodes").fail("the cluster has no control-plane node", "add `- role: control-plane`");
        return Vec::new();
    };
    let mut shared = Kubelet::default();
    for holder in [object, entries[first]] {
        shared.apply_patches(holder, KUBELET);
    }
    let [init, join] = [INIT, JOIN].map(|kind| {
        let mut kubelet = shared.clone();
        kubelet.apply_patches(object, kind);
        kubelet
    });

    let (mut members, mut counts, mut names, mut n_entries) = (Vec::new(), [0, 0], BTreeSet::new(), 0);
    for (i, (entry, worker)) in entries.iter().zip(workers).enumerate() {
        let (mut kubelet, own, other) =
            if i == first { (init.clone(), INIT, JOIN) } else { (join.clone(), JOIN, INIT) };
        if !kubelet.apply_patches(*entry, own) && Kubelet::default().apply_patches(*entry, other) {
            warn_of_wrong_kind(*entry, other, own);
        }
        let written = entry.get("labels").loose_labels(Value::as_written);
        let labels = kubelet.labels.take().unwrap_or(written);
        if let Some((key, _)) = labels.iter().find(|(key, _)| is_reserved(key)) {
            let help = "use another key, or set it with `kubectl label` once the cluster is up";
            entry.warn(format!("a kubelet may not give itself the label {key}, so this node would not start"), help);
        }
        counts[usize::from(worker)] += 1;
        let number =
            Some(counts[usize::from(worker)]).filter(|number| *number > 1).map(|it| it.to_string()).unwrap_or_default();
        let name = kubelet
            .name
            .take()
            .unwrap_or_else(|| format_str!("{name}-{}{number}", if worker { "worker" } else { "control-plane" }));
        if !names.insert(name.clone()) {
            entry.fail(format!("a second node is named {name}"), "give each node its own `nodeRegistration.name`");
        }
        let (capacity, allocatable) = (kubelet.capacity(size), kubelet.allocatable(size, *entry));
        let default_taint = (!worker).then(|| Taint::new(CONTROL_PLANE_LABEL, Effect::NoSchedule));
        let mut taints = kubelet.taints.unwrap_or_else(|| default_taint.into_iter().collect());
        taints.extend(kubelet.registered_taints);
        let mut roles = if worker {
            vec![]
        } else {
            vec![(CONTROL_PLANE_LABEL, ""), ("node.kubernetes.io/exclude-from-external-load-balancers", "")]
        };
        if entries.len() == 1 {
            taints.retain(|taint| taint.key != CONTROL_PLANE_LABEL);
            roles.truncate(1);
        }
        n_entries += labels.iter().count() + taints.len();
        if !is_within_limit(n_entries, *entry) {
            break;
        }
        let node = registered(name, &labels.with(roles), taints, allocatable);
        members.push(Member { entry: *entry, is_first: i == first, node, capacity });
    }
    members
}

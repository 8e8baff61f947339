//! The nodes that `kind create cluster` would make from a config.

use std::sync::Arc;

use plimsoll_model::*;

use super::{ClusterConfig, NodeSize, registered};
use crate::decode::{Fields, label_problem, taints};
use crate::syntax::{Tree, Value, yaml};

#[rustfmt::skip]
const CLUSTER: Fields = Fields::new(&[
    "apiVersion", "kind", "name", "nodes", "networking", "featureGates", "runtimeConfig", "kubeadmConfigPatches",
    "kubeadmConfigPatchesJSON6902", "containerdConfigPatches", "containerdConfigPatchesJSON6902",
]);
#[rustfmt::skip]
const NODE: Fields = Fields::new(&[
    "role", "image", "labels", "extraMounts", "extraPortMappings", "kubeadmConfigPatches", "kubeadmConfigPatchesJSON6902",
]);

/// A node's kubelet settings, as the patches so far leave them.
#[derive(Clone, Default)]
struct Kubelet {
    name: Option<Str>,
    labels: Labels,
    /// `nodeRegistration.taints`, which replaces kubeadm's default.
    taints: Option<Vec<Taint>>,
    registered_taints: Vec<Taint>,
    system_reserved: ResourceList,
    kube_reserved: ResourceList,
    max_pods: Option<Quantity>,
}

pub(crate) fn cluster(object: Value<'_>, size: &NodeSize) -> ClusterConfig {
    let name = object.only(&CLUSTER).get("name").optional_name().unwrap_or("kind".into());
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
        return ClusterConfig { name, objects: Vec::new(), assumptions: String::new() };
    };
    let mut shared = Kubelet::default();
    [object, entries[first]].into_iter().for_each(|holder| shared.apply_patches(holder, "KubeletConfiguration"));

    let (mut objects, mut counts) = (Vec::new(), [0, 0]);
    for (i, (entry, worker)) in entries.iter().zip(workers).enumerate() {
        let mut kubelet = Kubelet { labels: entry.get("labels").labels(), ..shared.clone() };
        for holder in [object, *entry] {
            kubelet.apply_patches(holder, if i == first { "InitConfiguration" } else { "JoinConfiguration" });
        }
        counts[usize::from(worker)] += 1;
        let number =
            Some(counts[usize::from(worker)]).filter(|number| *number > 1).map(|it| it.to_string()).unwrap_or_default();
        let name = kubelet
            .name
            .take()
            .unwrap_or_else(|| format_str!("{name}-{}{number}", if worker { "worker" } else { "control-plane" }));
        let allocatable = kubelet.allocatable(size, *entry);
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
        objects.push(Object::Node(Arc::new(registered(name, &kubelet.labels.with(roles), taints, allocatable))));
    }
    objects.push(Object::StorageClass(Arc::new(StorageClass {
        meta: Meta::named("", "standard"),
        provisioner: "rancher.io/local-path".into(),
        wait_for_first_consumer: true,
        allowed_topologies: Vec::new(),
        is_default: true,
    })));
    let assumptions = format!(
        "a kind config gives no sizes, so each node is assumed to have {size} (set with --node-size) and no system pods"
    );
    ClusterConfig { name, objects, assumptions }
}

impl Kubelet {
    /// Applies those of the holder's patches that are for this kind of kubeadm document.
    fn apply_patches(&mut self, holder: Value<'_>, kind: &str) {
        for patch in holder.get("kubeadmConfigPatches").list() {
            let text = patch.str();
            let mut tree = Tree::new(text);
            if let Err(error) = yaml::parse(&mut tree, 0..text.len()) {
                patch.fail(format!("in this patch: {}", error.message), "check the indentation inside the patch");
                continue;
            }
            let root = tree.root();
            match root.peek("kind").text() {
                other if other != kind => {}
                "KubeletConfiguration" => self.configure(root),
                _ => self.register(root.get("nodeRegistration")),
            }
            for mut finding in tree.findings.take() {
                finding.diagnostic.message.insert_str(0, "in this patch: ");
                patch.report(finding.diagnostic);
            }
        }
        for patch in holder.get("kubeadmConfigPatchesJSON6902").list().filter(|patch| patch.get("kind").text() == kind)
        {
            patch.warn(
                "JSON 6902 patches are not applied, so labels and taints from this one are missing",
                "write it under kubeadmConfigPatches",
            );
        }
    }

    fn configure(&mut self, config: Value<'_>) {
        for (key, value) in config.map() {
            match key.text() {
                "systemReserved" => self.system_reserved = value.resource_list(),
                "kubeReserved" => self.kube_reserved = value.resource_list(),
                "maxPods" => self.max_pods = Some(value.quantity(PODS)),
                "registerWithTaints" => self.registered_taints = taints(value),
                _ => {}
            }
        }
    }

    fn register(&mut self, registration: Value<'_>) {
        self.name = registration.get("name").optional_name().or(self.name.take());
        self.taints = registration.get("taints").present().map(taints).or(self.taints.take());
        // A map until kubeadm's v1beta3, and a list since v1beta4.
        let arguments = registration.get("kubeletExtraArgs");
        for (name, value) in arguments.pairs().chain(arguments.items().map(|it| (it.get("name"), it.get("value")))) {
            match name.text() {
                "node-labels" => self.labels = each_of(value, "KEY=VALUE", label).collect(),
                "register-with-taints" => {
                    self.registered_taints = each_of(value, "KEY=VALUE:EFFECT", |it| it.parse().ok()).collect()
                }
                "system-reserved" => self.system_reserved = each_of(value, "RESOURCE=AMOUNT", amount).collect(),
                "kube-reserved" => self.kube_reserved = each_of(value, "RESOURCE=AMOUNT", amount).collect(),
                "max-pods" => self.max_pods = Some(value.quantity(PODS)),
                _ => {}
            }
        }
    }

    fn allocatable(&self, size: &NodeSize, entry: Value<'_>) -> ResourceList {
        let mut allocatable = size.0.clone();
        for (name, reserved) in self.system_reserved.iter().chain(self.kube_reserved.iter()) {
            let Some(left) = allocatable.get(name) else { continue };
            if reserved >= left {
                entry.warn(
                    format!("the reserved {name} leaves nothing of the {left} assumed for the node"),
                    "give the host's size with --node-size",
                );
            }
            allocatable.set(name, (left - reserved).max(Quantity::ZERO));
        }
        self.max_pods.inspect(|most| allocatable.set(PODS, *most));
        allocatable
    }
}

fn label(text: &str) -> Option<(Str, Str)> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    label_problem(key, true).or(label_problem(value, false)).is_none().then(|| (key.into(), value.into()))
}

fn amount(text: &str) -> Option<(Str, Quantity)> {
    let (name, amount) = text.split_once('=')?;
    Some((name.into(), amount.parse().ok()?))
}

/// The entries of a flag's comma-separated value.
fn each_of<T>(value: Value<'_>, form: &str, parse: impl Fn(&str) -> Option<T>) -> impl Iterator<Item = T> {
    value.str().split(',').map(str::trim).filter(|entry| !entry.is_empty()).filter_map(move |entry| {
        let parsed = parse(entry);
        if parsed.is_none() {
            value.fail(
                format!("`{entry}` is not a valid {form}"),
                format!("write {form}, with commas between entries and straight quotes"),
            );
        }
        parsed
    })
}

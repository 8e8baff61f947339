//! The nodes that `kind create cluster` would make from a config.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::*;

use super::{ClusterConfig, NodeSize, is_within_limit, registered};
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

const INIT: &str = "InitConfiguration";
const JOIN: &str = "JoinConfiguration";

/// A node's kubelet settings, as the patches so far leave them.
#[derive(Clone, Default)]
struct Kubelet {
    name: Option<Str>,
    /// The `node-labels` argument, which replaces the node's `labels`.
    labels: Option<Labels>,
    /// `nodeRegistration.taints`, which replaces kubeadm's default.
    taints: Option<Vec<Taint>>,
    registered_taints: Vec<Taint>,
    system_reserved: ResourceList,
    kube_reserved: ResourceList,
    max_pods: Option<Quantity>,
}

pub(crate) fn cluster(object: Value<'_>, size: &NodeSize) -> ClusterConfig {
    let name = object.only(&CLUSTER).get("name").optional_name().unwrap_or("kind".into());
    if !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-')) {
        object.get("name").warn("kind would refuse this name", "use lower-case letters, digits, `-` and `.`");
    }
    let assumptions = format!(
        "a kind config gives no sizes, so each node is assumed to have {size} (set with --node-size) and no system pods"
    );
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
        return ClusterConfig { name, objects: Vec::new(), assumptions };
    };
    let mut shared = Kubelet::default();
    for holder in [object, entries[first]] {
        shared.apply_patches(holder, "KubeletConfiguration");
    }
    let [init, join] = [INIT, JOIN].map(|kind| {
        let mut kubelet = shared.clone();
        kubelet.apply_patches(object, kind);
        kubelet
    });

    let (mut objects, mut counts, mut names, mut n_entries) = (Vec::new(), [0, 0], BTreeSet::new(), 0);
    for (i, (entry, worker)) in entries.iter().zip(workers).enumerate() {
        let (mut kubelet, own, other) =
            if i == first { (init.clone(), INIT, JOIN) } else { (join.clone(), JOIN, INIT) };
        if !kubelet.apply_patches(*entry, own) && Kubelet::default().apply_patches(*entry, other) {
            let message = format!("this node does not use {other}, so its patch has no effect");
            entry.get("kubeadmConfigPatches").warn(message, format!("write `kind: {own}`"));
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
        n_entries += labels.iter().count() + taints.len();
        if !is_within_limit(n_entries, *entry) {
            break;
        }
        objects.push(Object::Node(Arc::new(registered(name, &labels.with(roles), taints, allocatable))));
    }
    objects.push(Object::StorageClass(Arc::new(StorageClass {
        meta: Meta::named("", "standard"),
        provisioner: "rancher.io/local-path".into(),
        wait_for_first_consumer: true,
        allowed_topologies: Vec::new(),
        is_default: true,
    })));
    ClusterConfig { name, objects, assumptions }
}

impl Kubelet {
    /// Applies those of the holder's patches that are for this kind of kubeadm document, and says if there are any.
    fn apply_patches(&mut self, holder: Value<'_>, kind: &str) -> bool {
        let mut applied = false;
        for patch in holder.get("kubeadmConfigPatches").list() {
            let text = patch.str();
            let mut tree = Tree::new(text);
            if let Err(error) = yaml::parse(&mut tree, 0..text.len()) {
                patch.fail(format!("in this patch: {}", error.message), "check the indentation inside the patch");
                continue;
            }
            let root = tree.root();
            match root.peek("kind").text() {
                other if other != kind => continue,
                "KubeletConfiguration" => self.configure(root),
                _ => self.register(root.spelt_as(&["nodeRegistration"]).get("nodeRegistration")),
            }
            applied = true;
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
        applied
    }

    fn configure(&mut self, config: Value<'_>) {
        for (key, value) in config.map() {
            match key.text() {
                "systemReserved" => merge(&mut self.system_reserved, value),
                "kubeReserved" => merge(&mut self.kube_reserved, value),
                "maxPods" => self.max_pods = Some(value.quantity(PODS)),
                "registerWithTaints" => self.registered_taints = taints(value),
                _ => {}
            }
        }
    }

    fn register(&mut self, registration: Value<'_>) {
        registration.spelt_as(&["name", "taints", "kubeletExtraArgs"]);
        self.name = registration.get("name").optional_name().or(self.name.take());
        self.taints = registration.get("taints").present().map(taints).or(self.taints.take());
        // A map until kubeadm's v1beta3, and a list since v1beta4.
        let arguments = registration.get("kubeletExtraArgs");
        for (name, value) in arguments.pairs().chain(arguments.items().map(|it| (it.get("name"), it.get("value")))) {
            match name.text() {
                "node-labels" => self.labels = Some(each_of(value, "KEY=VALUE", label).collect()),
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

/// A later patch adds to a map; it does not replace it.
fn merge(list: &mut ResourceList, patch: Value<'_>) {
    let earlier = std::mem::replace(list, patch.resource_list());
    list.fill_from(&earlier);
}

/// Whether the kubelet refuses this key in `--node-labels`.
fn is_reserved(key: &str) -> bool {
    let Some((domain, name)) = key.split_once('/') else { return false };
    let is_under = |parent| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    let is_allowed = match domain {
        "kubernetes.io" => matches!(name, "hostname" | "os" | "arch"),
        "beta.kubernetes.io" => matches!(name, "instance-type" | "os" | "arch"),
        "topology.kubernetes.io" | "failure-domain.beta.kubernetes.io" => matches!(name, "zone" | "region"),
        _ => is_under("node.kubernetes.io") || is_under("kubelet.kubernetes.io"),
    };
    !is_allowed && (is_under("kubernetes.io") || is_under("k8s.io"))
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

//! What kubeadm patches say about a node's kubelet.

use plimsoll_model::*;

use super::patch::{KUBELET, arguments, each_patch, warn_of_json_patch};
use crate::NodeSize;
use crate::decode::{label_problem, taints};
use crate::syntax::Value;

/// The fields of a KubeletConfiguration, the fields of `nodeRegistration` and the arguments that are read here.
pub(super) const SETTINGS: &[&str] = &["systemReserved", "kubeReserved", "maxPods", "registerWithTaints"];
pub(super) const REGISTRATION: &[&str] = &["name", "taints", "kubeletExtraArgs"];
pub(super) const ARGUMENTS: &[&str] =
    &["node-labels", "register-with-taints", "system-reserved", "kube-reserved", "max-pods"];

/// A node's kubelet settings, as the patches so far leave them.
#[derive(Clone, Default)]
pub(super) struct Kubelet {
    pub(super) name: Option<Str>,
    /// The `node-labels` argument, which replaces the node's `labels`.
    pub(super) labels: Option<Labels>,
    /// `nodeRegistration.taints`, which replaces kubeadm's default.
    pub(super) taints: Option<Vec<Taint>>,
    pub(super) registered_taints: Vec<Taint>,
    system_reserved: ResourceList,
    kube_reserved: ResourceList,
    max_pods: Option<Quantity>,
}

impl Kubelet {
    /// Applies those of the holder's patches that are for this kind of kubeadm document, and says if there are any.
    pub(super) fn apply_patches(&mut self, holder: Value<'_>, kind: &str) -> bool {
        let mut applied = false;
        each_patch(holder, |patch| {
            match patch.peek("kind").text() {
                other if other != kind => return,
                KUBELET => self.configure(patch),
                _ => self.register(patch.spelt_as(&["nodeRegistration"]).get("nodeRegistration")),
            }
            applied = true;
        });
        let json_patches = holder.get("kubeadmConfigPatchesJSON6902").list();
        json_patches.filter(|patch| patch.get("kind").text() == kind).for_each(warn_of_json_patch);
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
        registration.spelt_as(REGISTRATION);
        self.name = registration.get("name").optional_name().or(self.name.take());
        self.taints = registration.get("taints").present().map(taints).or(self.taints.take());
        for (name, value) in arguments(registration.get("kubeletExtraArgs")) {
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

    pub(super) fn capacity(&self, size: &NodeSize) -> ResourceList {
        let mut capacity = size.0.clone();
        self.max_pods.inspect(|most| capacity.set(PODS, *most));
        capacity
    }

    pub(super) fn allocatable(&self, size: &NodeSize, entry: Value<'_>) -> ResourceList {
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
pub(super) fn is_reserved(key: &str) -> bool {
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

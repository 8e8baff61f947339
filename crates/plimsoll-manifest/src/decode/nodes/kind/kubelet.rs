//! What kubeadm patches say about a node's kubelet.

use plimsoll_model::{EvictionHard, Labels, PODS, Quantity, Reservations, Str, Taint, Threshold};

use super::patch::{Argument, KUBELET, arguments, each_patch, warn_of_json_patch};
use crate::decode::nodes::reservations::{apply_configuration, count_of_cpus};
use crate::decode::{label_problem, taints};
use crate::syntax::Value;

/// The fields of a KubeletConfiguration that are read here.
pub(super) const CONFIGURATION_FIELDS: &[&str] = &[
    "systemReserved",
    "kubeReserved",
    "evictionHard",
    "reservedSystemCPUs",
    "maxPods",
    "podsPerCore",
    "registerWithTaints",
];
/// The fields of `nodeRegistration` that are read here.
pub(super) const REGISTRATION_FIELDS: &[&str] = &["name", "taints", "kubeletExtraArgs"];
/// The kubelet's arguments that are read here.
pub(super) const ARGUMENTS: &[&str] = &[
    "node-labels",
    "register-with-taints",
    "system-reserved",
    "kube-reserved",
    "eviction-hard",
    "reserved-cpus",
    "max-pods",
];

/// A node's kubelet settings, as the patches so far leave them.
#[derive(Clone, Default)]
pub(super) struct Kubelet {
    /// The name in `nodeRegistration`, which replaces the one that kind would give the node.
    pub(super) name: Option<Str>,
    /// The labels in the `node-labels` argument, which replace the node's `labels`.
    pub(super) labels: Option<Labels>,
    /// The taints in `nodeRegistration`, which replace kubeadm's default.
    pub(super) taints: Option<Vec<Taint>>,
    /// The taints that the kubelet adds as it registers, beside kubeadm's.
    pub(super) registered_taints: Vec<Taint>,
    /// kind starts every kubelet with no reservations and no eviction thresholds.
    pub(super) reservations: Reservations,
}

impl Kubelet {
    /// Applies those of a cluster's or a node's patches that are for this `kind` of kubeadm document, and returns
    /// whether there are any.
    pub(super) fn apply_patches(&mut self, cluster_or_node: Value<'_>, kind: &str) -> bool {
        let mut has_applied = false;
        each_patch(cluster_or_node, |patch| {
            if patch.peek("kind").text() != kind {
                return;
            }
            if kind == KUBELET {
                self.apply_configuration(patch);
            } else {
                patch.spelt_as(&["nodeRegistration"]);
                self.apply_registration(patch.get("nodeRegistration"));
            }
            has_applied = true;
        });
        for json_patch in cluster_or_node.get("kubeadmConfigPatchesJSON6902").list() {
            if json_patch.get("kind").text() == kind {
                warn_of_json_patch(json_patch);
            }
        }
        has_applied
    }

    fn apply_configuration(&mut self, config: Value<'_>) {
        apply_configuration(&mut self.reservations, config);
        let registered_taints = config.peek("registerWithTaints");
        if !registered_taints.is_absent() {
            self.registered_taints = taints(registered_taints);
        }
    }

    fn apply_registration(&mut self, registration: Value<'_>) {
        registration.spelt_as(REGISTRATION_FIELDS);
        if let Some(name) = registration.get("name").optional_name() {
            self.name = Some(name);
        }
        if let Some(list) = registration.get("taints").present() {
            self.taints = Some(taints(list));
        }
        for Argument { name, value } in arguments(registration.get("kubeletExtraArgs")) {
            match name.text() {
                "node-labels" => self.labels = Some(comma_separated(value, "KEY=VALUE", parse_label)),
                "register-with-taints" => {
                    self.registered_taints = comma_separated(value, "KEY=VALUE:EFFECT", parse_taint)
                }
                flag => apply_reservation_flag(&mut self.reservations, flag, value),
            }
        }
    }
}

/// Applies one of the kubelet's flags, which replaces the whole of the configuration's field for the same thing.
fn apply_reservation_flag(reservations: &mut Reservations, flag: &str, value: Value<'_>) {
    match flag {
        "system-reserved" => reservations.system_reserved = comma_separated(value, "RESOURCE=AMOUNT", parse_amount),
        "kube-reserved" => reservations.kube_reserved = comma_separated(value, "RESOURCE=AMOUNT", parse_amount),
        "reserved-cpus" => reservations.reserved_cpus = count_of_cpus(value),
        "max-pods" => reservations.max_pods = Some(value.quantity(PODS)),
        "eviction-hard" => {
            let thresholds: Vec<_> = comma_separated(value, "SIGNAL<AMOUNT", parse_threshold);
            reservations.eviction_hard = EvictionHard::default();
            for (signal, threshold) in thresholds {
                reservations.eviction_hard.set(&signal, Some(threshold));
            }
        }
        _ => {}
    }
}

/// Whether the kubelet refuses this key in `--node-labels`.
///
/// Upstream: `cmd/kubelet/app/options/options.go` and `staging/src/k8s.io/kubelet/pkg/apis/well_known_labels.go`.
pub(super) fn is_forbidden_label(key: &str) -> bool {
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

fn parse_label(text: &str) -> Option<(Str, Str)> {
    let (key, value) = text.split_once('=').unwrap_or((text, ""));
    if label_problem(key, value).is_some() {
        return None;
    }
    Some((key.into(), value.into()))
}

fn parse_taint(text: &str) -> Option<Taint> {
    text.parse().ok()
}

fn parse_amount(text: &str) -> Option<(Str, Quantity)> {
    let (name, amount) = text.split_once('=')?;
    Some((name.into(), amount.parse().ok()?))
}

fn parse_threshold(text: &str) -> Option<(Str, Threshold)> {
    let (signal, threshold) = text.split_once('<')?;
    Some((signal.trim().into(), threshold.trim().parse().ok()?))
}

/// Parses each entry of a flag's comma-separated value. One that `parse` refuses is reported as not having this `form`.
fn comma_separated<T, C: FromIterator<T>>(value: Value<'_>, form: &str, parse: fn(&str) -> Option<T>) -> C {
    let mut parsed = Vec::new();
    for entry in value.str().split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
        match parse(entry) {
            Some(item) => parsed.push(item),
            None => {
                let help = format!("write {form}, with commas between entries and straight quotes");
                value.fail(format!("`{entry}` is not a valid {form}"), help);
            }
        }
    }
    C::from_iter(parsed)
}

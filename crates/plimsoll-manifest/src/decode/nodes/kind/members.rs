//! From the entries of a kind config's `nodes` to the nodes that kind and kubeadm would make of them.

use std::collections::BTreeSet;

use plimsoll_model::{CONTROL_PLANE_LABEL, Effect, Labels, ResourceList, Str, Taint, format_str};

use super::kubelet::{Kubelet, is_forbidden_label};
use super::patch::{INIT, JOIN, KUBELET, warn_of_wrong_kind};
use crate::decode::Fields;
use crate::decode::nodes::count::NodeCount;
use crate::decode::nodes::reservations;
use crate::node_size::NodeSize;
use crate::syntax::Value;

#[rustfmt::skip]
const NODE_FIELDS: Fields = Fields::new(&[
    "role", "image", "labels", "extraMounts", "extraPortMappings", "kubeadmConfigPatches", "kubeadmConfigPatchesJSON6902",
]);

/// kubeadm gives this label to each control-plane node, and kind removes it where that is the only node.
const EXCLUDE_FROM_LOAD_BALANCERS_LABEL: &str = "node.kubernetes.io/exclude-from-external-load-balancers";

/// One entry of a config's `nodes`, and the node that it stands for.
pub(super) struct Member<'a> {
    pub(super) entry: Value<'a>,
    /// Whether this is the first control-plane node, which the others join.
    pub(super) is_first: bool,
    pub(super) name: Str,
    /// The node's labels, but for those that every kubelet adds.
    pub(super) labels: Labels,
    pub(super) taints: Vec<Taint>,
    pub(super) capacity: ResourceList,
    pub(super) allocatable: ResourceList,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    ControlPlane,
    Worker,
}

impl Role {
    fn of(entry: Value<'_>) -> Self {
        entry.only(&NODE_FIELDS);
        let choices = [("worker", Self::Worker), ("control-plane", Self::ControlPlane)];
        entry.get("role").choice(&choices).unwrap_or(Self::ControlPlane)
    }
}

/// Decodes the nodes of the kind config `object`, for a cluster called `cluster_name`.
pub(super) fn members<'a>(object: Value<'a>, cluster_name: &str, size: &NodeSize) -> Vec<Member<'a>> {
    let mut entries: Vec<Value<'a>> = object.get("nodes").list().collect();
    if entries.is_empty() {
        // With no nodes, kind makes one that has every default, which is what an absent value decodes to.
        entries.push(object.get("nodes").peek(""));
    }
    let roles: Vec<Role> = entries.iter().map(|entry| Role::of(*entry)).collect();
    let Some(first) = roles.iter().position(|role| *role == Role::ControlPlane) else {
        object.get("nodes").fail("the cluster has no control-plane node", "add `- role: control-plane`");
        return Vec::new();
    };
    let is_only_node = entries.len() == 1;
    let kubelets = ClusterKubelets::new(object, entries[first]);

    let mut names = NodeNames::new(cluster_name);
    let mut count = NodeCount::default();
    let mut members = Vec::new();
    for (position, (entry, role)) in entries.into_iter().zip(roles).enumerate() {
        let is_first = position == first;
        let kubelet = kubelets.for_node(entry, is_first);
        let labels = own_labels(entry, &kubelet);
        let name = names.next(role, kubelet.name.clone(), entry);
        let capacity = kubelet.reservations.capacity(&size.resources);
        let allocatable = reservations::allocatable(
            &kubelet.reservations,
            &size.resources,
            entry,
            "give the host's size with --node-size",
        );
        let taints = taints(&kubelet, role, is_only_node);

        count = count + NodeCount::made_up(1, labels.iter().count() + taints.len());
        if let Err(excess) = count.check() {
            entry.fail(excess.to_string(), excess.help());
            break;
        }
        let labels = with_role_labels(labels, role, is_only_node);
        members.push(Member { entry, is_first, name, labels, taints, capacity, allocatable });
    }
    members
}

/// The kubelet settings that the cluster's patches give, before each node's own.
struct ClusterKubelets {
    /// The settings of the first control-plane node, which runs `kubeadm init`.
    init: Kubelet,
    /// The settings of every other node, which runs `kubeadm join`.
    join: Kubelet,
}

impl ClusterKubelets {
    fn new(cluster: Value<'_>, first_node: Value<'_>) -> Self {
        // kubeadm hands the first node's KubeletConfiguration to every node that joins.
        let mut init = Kubelet::default();
        init.apply_patches(cluster, KUBELET);
        init.apply_patches(first_node, KUBELET);
        let mut join = init.clone();
        init.apply_patches(cluster, INIT);
        join.apply_patches(cluster, JOIN);
        Self { init, join }
    }

    /// Applies one node's own patches, and warns if they are all for the kind of document that it does not use.
    fn for_node(&self, entry: Value<'_>, is_first: bool) -> Kubelet {
        let mut kubelet = if is_first { self.init.clone() } else { self.join.clone() };
        let used_kind = if is_first { INIT } else { JOIN };
        let other_kind = if is_first { JOIN } else { INIT };
        let has_used_kind = kubelet.apply_patches(entry, used_kind);
        if !has_used_kind && Kubelet::default().apply_patches(entry, other_kind) {
            warn_of_wrong_kind(entry, other_kind, used_kind);
        }
        kubelet
    }
}

/// Gives out names as kind does: `NAME-worker`, `NAME-worker2` and so on, counting each role apart.
struct NodeNames<'a> {
    cluster_name: &'a str,
    n_control_planes: u32,
    n_workers: u32,
    taken: BTreeSet<Str>,
}

impl<'a> NodeNames<'a> {
    fn new(cluster_name: &'a str) -> Self {
        Self { cluster_name, n_control_planes: 0, n_workers: 0, taken: BTreeSet::new() }
    }

    /// Returns the name of the next node, which is `from_patch` if a patch gives one. A repeat is reported at `entry`.
    fn next(&mut self, role: Role, from_patch: Option<Str>, entry: Value<'_>) -> Str {
        let (role_name, count) = match role {
            Role::ControlPlane => ("control-plane", &mut self.n_control_planes),
            Role::Worker => ("worker", &mut self.n_workers),
        };
        *count += 1;
        let name = match from_patch {
            Some(name) => name,
            None if *count == 1 => format_str!("{}-{role_name}", self.cluster_name),
            None => format_str!("{}-{role_name}{count}", self.cluster_name),
        };
        if !self.taken.insert(name.clone()) {
            entry.fail(format!("a second node is named {name}"), "give each node its own `nodeRegistration.name`");
        }
        name
    }
}

/// Returns the labels that the config gives a node, and warns of one that its kubelet would refuse.
fn own_labels(entry: Value<'_>, kubelet: &Kubelet) -> Labels {
    let written = entry.get("labels").loose_labels(Value::as_written);
    let labels = kubelet.labels.clone().unwrap_or(written);
    if let Some((key, _)) = labels.iter().find(|(key, _)| is_forbidden_label(key)) {
        let help = "use another key, or set it with `kubectl label` once the cluster is up";
        entry.warn(format!("a kubelet may not give itself the label {key}, so this node would not start"), help);
    }
    labels
}

fn with_role_labels(labels: Labels, role: Role, is_only_node: bool) -> Labels {
    match role {
        Role::Worker => labels,
        Role::ControlPlane if is_only_node => labels.with([(CONTROL_PLANE_LABEL, "")]),
        Role::ControlPlane => labels.with([(CONTROL_PLANE_LABEL, ""), (EXCLUDE_FROM_LOAD_BALANCERS_LABEL, "")]),
    }
}

fn taints(kubelet: &Kubelet, role: Role, is_only_node: bool) -> Vec<Taint> {
    let mut taints = match (&kubelet.taints, role) {
        (Some(from_patch), _) => from_patch.clone(),
        (None, Role::ControlPlane) => vec![Taint::new(CONTROL_PLANE_LABEL, Effect::NoSchedule)],
        (None, Role::Worker) => Vec::new(),
    };
    taints.extend_from_slice(&kubelet.registered_taints);
    // kind lets pods run on a control-plane node that is the whole cluster.
    if is_only_node {
        taints.retain(|taint| taint.key != CONTROL_PLANE_LABEL);
    }
    taints
}

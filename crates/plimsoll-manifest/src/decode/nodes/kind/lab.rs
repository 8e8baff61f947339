//! A kind config in full, as a lab builds a cluster from it.

use std::collections::BTreeSet;
use std::path::{Component, PathBuf};

use plimsoll_model::{CONTROL_PLANE_LABEL, Labels, Node, ResourceList, Str, Taint, format_str};

use super::members::{Member, members};
use super::networking::{KindNetworking, KindPortMapping};
use super::patch::{Argument, CLUSTER_WIDE, COMPONENTS, arguments, each_patch};
use super::unhonoured::{warn_ignored, warn_of_images_and_patches};
use super::{CLUSTER_FIELDS, DEFAULT_NAME};
use crate::decode::nodes::registration::registered_node;
use crate::decode::{Fields, label_problem};
use crate::node_size::NodeSize;
use crate::syntax::{Value, ValueType};

const MOUNT_FIELDS: Fields = Fields::new(&["hostPath", "containerPath", "readOnly", "selinuxRelabel", "propagation"]);
/// What [`is_valid_name`] asks of the name of a cluster or a node, in words.
pub(crate) const NAME_RULE: &str = "use up to 63 lower-case letters, digits, `-` and `.`, with a letter or digit at \
    each end and on each side of a `.`";

/// All that a lab takes from a kind config.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindCluster {
    /// The cluster's name, which begins the names of its nodes.
    pub name: Str,
    /// The cluster's nodes, in the order of the config.
    pub nodes: Vec<KindNode>,
    /// The cluster's subnets, its API server's port and its kube-proxy mode.
    pub networking: KindNetworking,
    /// Each entry of `featureGates`, as the gate's name and whether it is on.
    pub feature_gates: Vec<(Str, bool)>,
    /// Each entry of `runtimeConfig`, as the API's name and its setting.
    pub runtime_config: Vec<(Str, Str)>,
    /// The API server's `extraArgs`, each as its name without leading dashes and its value.
    pub api_server_args: Vec<(Str, Str)>,
    /// The controller manager's `extraArgs`, each as its name without leading dashes and its value.
    pub controller_manager_args: Vec<(Str, Str)>,
    /// The scheduler's `extraArgs`, each as its name without leading dashes and its value.
    pub scheduler_args: Vec<(Str, Str)>,
}

/// One node of a lab.
#[derive(Clone, Debug, PartialEq)]
pub struct KindNode {
    /// The node as a plan has it, where what is allocatable is the node's size less what is reserved.
    pub node: Node,
    /// The node's whole size, before anything is reserved.
    pub capacity: ResourceList,
    /// The host's files and folders that appear inside the node.
    pub extra_mounts: Vec<KindMount>,
    /// The node's ports that the host can reach.
    pub extra_port_mappings: Vec<KindPortMapping>,
}

/// One entry of a node's `extraMounts`, which makes a file or folder of the host appear inside the node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindMount {
    /// The absolute path on the host.
    pub host_path: PathBuf,
    /// The absolute path inside the node.
    pub container_path: PathBuf,
    /// Whether the node may only read what is mounted.
    pub read_only: bool,
}

/// Why a node cannot be added to a lab.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KindNodeError {
    /// A node cannot have this name.
    #[error("`{0}` is not a valid node name: {NAME_RULE}")]
    InvalidName(Str),
    /// The API server would refuse one of the node's labels.
    #[error("`{key}={value}` is not a valid label: {rule}")]
    InvalidLabel {
        /// The key of the label that is refused.
        key: Str,
        /// The value of the label that is refused.
        value: Str,
        /// The rule that the key or the value breaks.
        rule: &'static str,
    },
    /// The API server would refuse one of the node's taints.
    #[error("`{}={}` is not a valid taint: {rule}", taint.key, taint.value)]
    InvalidTaint {
        /// The taint that is refused.
        taint: Taint,
        /// The rule that the taint's key or value breaks.
        rule: &'static str,
    },
}

impl KindCluster {
    /// Returns the cluster that kind makes with no config, which has one untainted control-plane node.
    pub fn single(name: &str, size: &NodeSize) -> Self {
        let labels = Labels::from_iter([(CONTROL_PLANE_LABEL, "")]);
        let node = KindNode::plain(format_str!("{name}-control-plane"), size, &labels, Vec::new());
        Self { name: name.into(), nodes: vec![node], ..Self::default() }
    }

    /// Makes a cluster of untainted workers, which take turns among the zones `zone-a` and on, if there are any.
    pub fn of_workers(name: &str, size: &NodeSize, n_nodes: u16, n_zones: u8) -> Self {
        let mut zones = ('a'..='z').take(n_zones.into()).cycle();
        let worker = |number: u16| {
            let labels = Labels::from_iter(
                zones.next().map(|letter| (plimsoll_model::ZONE_LABEL, format_str!("zone-{letter}"))),
            );
            let suffix = if number == 1 { String::new() } else { number.to_string() };
            KindNode::plain(format_str!("{name}-worker{suffix}"), size, &labels, Vec::new())
        };
        Self { name: name.into(), nodes: (1..=n_nodes).map(worker).collect(), ..Self::default() }
    }

    /// Decodes a kind config. `name` overrides the config's own.
    pub(crate) fn decode(object: Value<'_>, name: Option<&str>, size: &NodeSize) -> Self {
        object.only(&CLUSTER_FIELDS);
        let written_name = object.get("name");
        let name = name.map(Str::from).or_else(|| written_name.optional_name()).unwrap_or(DEFAULT_NAME.into());
        let members = members(object, &name, size);
        check_names(&name, written_name, &members);
        warn_of_images_and_patches(object, &members);

        let first_node = members.iter().find(|member| member.is_first).map(|member| member.entry);
        let [api_server_args, controller_manager_args, scheduler_args] =
            COMPONENTS.map(|component| extra_args(object, first_node, component));
        let networking = KindNetworking::decode(object.get("networking"));
        let mut taken_ports = BTreeSet::from_iter(networking.api_server_port);
        Self {
            name,
            nodes: members.into_iter().map(|member| KindNode::decode(member, &mut taken_ports)).collect(),
            networking,
            feature_gates: object.get("featureGates").map().map(|(gate, is_on)| (gate.name(), is_on.flag())).collect(),
            runtime_config: object
                .get("runtimeConfig")
                .map()
                .map(|(api, setting)| (api.name(), scalar_text(setting)))
                .collect(),
            api_server_args,
            controller_manager_args,
            scheduler_args,
        }
    }
}

/// Reports a cluster's name that is not valid, or else each such name of a node.
fn check_names(cluster_name: &str, written_name: Value<'_>, members: &[Member<'_>]) {
    if !is_valid_name(cluster_name) {
        written_name.fail("this is not a valid cluster name", NAME_RULE);
        return;
    }
    for Member { entry, name, .. } in members {
        if !is_valid_name(name) {
            entry.fail(format!("`{name}` is not a valid node name"), NAME_RULE);
        }
    }
}

impl KindNode {
    /// Makes a worker to add to a running lab, with the kubelet's own labels beside `labels`.
    pub fn worker(name: &str, size: &NodeSize, labels: &[(Str, Str)], taints: &[Taint]) -> Result<Self, KindNodeError> {
        if !is_valid_name(name) {
            return Err(KindNodeError::InvalidName(name.into()));
        }
        for (key, value) in labels {
            if let Some(rule) = label_problem(key, value) {
                return Err(KindNodeError::InvalidLabel { key: key.clone(), value: value.clone(), rule });
            }
        }
        for taint in taints {
            if let Some(rule) = label_problem(&taint.key, &taint.value) {
                return Err(KindNodeError::InvalidTaint { taint: taint.clone(), rule });
            }
        }
        Ok(Self::plain(name.into(), size, &labels.iter().cloned().collect(), taints.to_vec()))
    }

    /// Makes a node that reserves nothing, and has no mounts or mapped ports.
    fn plain(name: Str, size: &NodeSize, labels: &Labels, taints: Vec<Taint>) -> Self {
        let node = registered_node(name, labels, taints, size.resources.clone());
        Self { node, capacity: size.resources.clone(), extra_mounts: Vec::new(), extra_port_mappings: Vec::new() }
    }

    fn decode(member: Member<'_>, taken_ports: &mut BTreeSet<u16>) -> Self {
        let mappings = member.entry.get("extraPortMappings").list();
        Self {
            node: registered_node(member.name, &member.labels, member.taints, member.allocatable),
            capacity: member.capacity,
            extra_mounts: member.entry.get("extraMounts").list().map(KindMount::decode).collect(),
            extra_port_mappings: mappings.filter_map(|mapping| KindPortMapping::decode(mapping, taken_ports)).collect(),
        }
    }
}

impl KindMount {
    fn decode(value: Value<'_>) -> Self {
        value.only(&MOUNT_FIELDS);
        let host = value.get("hostPath");
        let container = value.get("containerPath");
        // As in kind, a relative path starts from the working directory.
        let host_path = std::path::absolute(host.str()).unwrap_or_else(|_| {
            host.fail("the mount has no usable `hostPath`", "give the absolute path of a file or folder on the host");
            PathBuf::new()
        });
        let container_path = PathBuf::from(container.str());
        let is_below_root = container_path.is_absolute() && container_path.parent().is_some();
        let has_parent_step = container_path.components().any(|part| part == Component::ParentDir);
        if !is_below_root || has_parent_step {
            container.fail("`containerPath` must be an absolute path below `/`, without `..`", "write it as in /data");
        }
        let relabel = value.get("selinuxRelabel");
        if relabel.flag() {
            warn_ignored(relabel, "remove it, and label the folder yourself if it needs it");
        }
        let propagation = value.get("propagation");
        if !matches!(propagation.str(), "" | "None") {
            warn_ignored(propagation, "remove it, and mount what the node needs before the lab starts");
        }
        Self { host_path, container_path, read_only: value.get("readOnly").flag() }
    }
}

/// Gathers one component's `extraArgs` from the cluster's patches, and then from those of its first node.
///
/// A later patch replaces the arguments that it names. One patch may give an argument twice.
fn extra_args(cluster: Value<'_>, first_node: Option<Value<'_>>, component: &str) -> Vec<(Str, Str)> {
    let mut args: Vec<(Str, Str)> = Vec::new();
    let mut apply_patch = |patch: Value<'_>| {
        if patch.peek("kind").text() != CLUSTER_WIDE {
            return;
        }
        let patched: Vec<(Str, Str)> = arguments(patch.get(component).get("extraArgs")).map(name_and_value).collect();
        let patched_names: BTreeSet<&Str> = patched.iter().map(|(name, _)| name).collect();
        args.retain(|(name, _)| !patched_names.contains(name));
        args.extend(patched);
    };
    each_patch(cluster, &mut apply_patch);
    if let Some(node) = first_node {
        each_patch(node, &mut apply_patch);
    }
    args
}

fn name_and_value(argument: Argument<'_>) -> (Str, Str) {
    let name = argument.name.str().trim_start_matches('-');
    if name.is_empty() {
        argument.name.fail("the argument has no name", "give it a `name` and a `value`");
    }
    (name.into(), scalar_text(argument.value))
}

/// Reads text, for which a boolean or a number will do.
fn scalar_text(value: Value<'_>) -> Str {
    match value.kind() {
        ValueType::Bool => value.text().into(),
        ValueType::Number => value.as_written().into(),
        _ => value.str().into(),
    }
}

/// Whether `name` is a DNS subdomain that is short enough for the host name label. It is then safe as a directory's
/// name.
pub(crate) fn is_valid_name(name: &str) -> bool {
    let is_dns_label = |part: &str| {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !part.is_empty() && !part.starts_with('-') && !part.ends_with('-') && part.bytes().all(is_allowed)
    };
    name.len() <= 63 && name.split('.').all(is_dns_label)
}

//! A kind config in full, as a lab builds a cluster from it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use plimsoll_model::*;

use super::patch::{CLUSTER_WIDE, arguments, each_patch};
use super::unhonoured::{self, ignored};
use super::{CLUSTER, DEFAULT_NAME, KindNetworking, KindPortMapping, Member, members};
use crate::decode::{Fields, Item, Purpose, Reading, label_problem};
use crate::diagnostic::Lines;
use crate::nodes::registered;
use crate::source::Source;
use crate::syntax::{Kind, Value};
use crate::{Diagnostic, NodeSize, Options, Severity, file};

const MOUNT: Fields = Fields::new(&["hostPath", "containerPath", "readOnly", "selinuxRelabel", "propagation"]);
/// The parts of a ClusterConfiguration whose `extraArgs` are read.
pub(super) const COMPONENTS: [&str; 3] = ["apiServer", "controllerManager", "scheduler"];
const NAME_RULE: &str = "use up to 63 lower-case letters, digits, `-` and `.`, with a letter or digit at each end and \
    on each side of a `.`";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KindCluster {
    pub name: Str,
    pub nodes: Vec<KindNode>,
    pub networking: KindNetworking,
    pub feature_gates: Vec<(Str, bool)>,
    pub runtime_config: Vec<(Str, Str)>,
    /// The `extraArgs` of ClusterConfiguration patches, without leading dashes.
    pub api_server_args: Vec<(Str, Str)>,
    pub controller_manager_args: Vec<(Str, Str)>,
    pub scheduler_args: Vec<(Str, Str)>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KindNode {
    /// As a plan has it: what is allocatable is the size less what is reserved.
    pub node: Node,
    pub capacity: ResourceList,
    pub extra_mounts: Vec<KindMount>,
    pub extra_port_mappings: Vec<KindPortMapping>,
}

/// Both paths are absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KindMount {
    pub host_path: PathBuf,
    pub container_path: PathBuf,
    pub read_only: bool,
}

impl KindCluster {
    /// `path` may be `-`. `name` overrides the file's, as `kind create cluster --name` does. There is no cluster if any
    /// diagnostic is an error.
    pub fn read(path: &Path, name: Option<&str>, size: &NodeSize) -> (Option<Self>, Vec<Diagnostic>) {
        if let Some(name) = name.filter(|name| !is_name(name)) {
            return (None, vec![Diagnostic::error(format!("`{name}` is not a valid cluster name")).help(NAME_RULE)]);
        }
        let source = Source::new(path, false);
        let text = match source.text() {
            Ok(text) => text,
            Err(problem) => return (None, vec![problem.help("pass a kind config file, or `-` for standard input")]),
        };
        let options = Options { node_size: size.clone(), ..Options::default() };
        let output = file::read(&text, &Reading::with_purpose(&options, Purpose::Lab { name }));
        let (mut cluster, mut findings, mut others) = (None, output.findings, Vec::new());
        for (item, at) in output.items {
            match item {
                Item::Lab(found) if cluster.is_none() => cluster = Some(*found),
                Item::Lab(_) => {
                    let error = Diagnostic::error("the file holds more than one kind config");
                    findings.push(error.help("keep one cluster in a file").spanning(at, 1));
                }
                _ => others.push(at),
            }
        }
        if let Some(at) = others.first().filter(|_| cluster.is_some()) {
            let warning = Diagnostic::warning("a lab reads only the kind config in this file");
            findings.push(warning.help("apply the rest with kubectl once the lab is up").spanning(*at, 1));
        }
        // A patch is read once for each kind of document, and has the same faults each time.
        let mut seen = BTreeSet::new();
        findings.retain(|it| seen.insert((it.span.start, it.diagnostic.message.clone())));
        findings.sort_by_key(|it| it.span.start);
        let mut lines = Lines::new(&source.name, &text);
        let mut diagnostics: Vec<_> = findings.into_iter().map(|finding| lines.locate(finding)).collect();
        let has_errors = diagnostics.iter().any(|it| it.severity == Severity::Error);
        if cluster.is_none() && !has_errors {
            let error = Diagnostic::error(format!("{} holds no kind config", source.name)).at(source.origin());
            diagnostics.push(error.help("one starts with `kind: Cluster` and `apiVersion: kind.x-k8s.io/v1alpha4`"));
        }
        (cluster.filter(|_| !has_errors), diagnostics)
    }

    /// What kind makes with no config: one untainted control-plane node.
    pub fn single(name: &str, size: &NodeSize) -> Self {
        let labels = Labels::default().with([(CONTROL_PLANE_LABEL, "")]);
        let node = KindNode::plain(format_str!("{name}-control-plane"), size, &labels, Vec::new());
        Self { name: name.into(), nodes: vec![node], ..Self::default() }
    }

    pub(crate) fn decode(object: Value<'_>, name: Option<&str>, size: &NodeSize) -> Self {
        let written = object.only(&CLUSTER).get("name");
        let name = name.map(Str::from).or_else(|| written.optional_name()).unwrap_or(DEFAULT_NAME.into());
        let members = members(object, &name, size);
        if is_name(&name) {
            for Member { entry, node, .. } in members.iter().filter(|member| !is_name(&member.node.meta.name)) {
                entry.fail(format!("`{}` is not a valid node name", node.meta.name), NAME_RULE);
            }
        } else {
            written.fail("this is not a valid cluster name", NAME_RULE);
        }
        unhonoured::warn(object, &members);
        let first = members.iter().find(|member| member.is_first).map(|member| member.entry);
        let [api_server_args, controller_manager_args, scheduler_args] =
            COMPONENTS.map(|component| extra_args([object].into_iter().chain(first), component));
        let networking = KindNetworking::decode(object.get("networking"));
        let mut ports = networking.api_server_port.into_iter().collect();
        Self {
            name,
            nodes: members.into_iter().map(|member| KindNode::decode(member, &mut ports)).collect(),
            networking,
            feature_gates: object.get("featureGates").map().map(|(gate, on)| (gate.name(), on.flag())).collect(),
            runtime_config: object.get("runtimeConfig").map().map(|(api, on)| (api.name(), scalar(on))).collect(),
            api_server_args,
            controller_manager_args,
            scheduler_args,
        }
    }
}

impl KindNode {
    /// A worker, with the kubelet's own labels added. The error says which name, label or taint is invalid.
    pub fn worker(name: &str, size: &NodeSize, labels: &[(Str, Str)], taints: &[Taint]) -> Result<Self, String> {
        if !is_name(name) {
            return Err(format!("`{name}` is not a valid node name: {NAME_RULE}"));
        }
        let pairs = labels.iter().map(|(key, value)| ("label", key, value));
        for (what, key, value) in pairs.chain(taints.iter().map(|taint| ("taint", &taint.key, &taint.value))) {
            if let Some(rule) = label_problem(key, true).or(label_problem(value, false)) {
                return Err(format!("`{key}={value}` is not a valid {what}: {rule}"));
            }
        }
        Ok(Self::plain(name.into(), size, &labels.iter().cloned().collect(), taints.to_vec()))
    }

    fn plain(name: Str, size: &NodeSize, labels: &Labels, taints: Vec<Taint>) -> Self {
        let node = registered(name, labels, taints, size.0.clone());
        Self { node, capacity: size.0.clone(), extra_mounts: Vec::new(), extra_port_mappings: Vec::new() }
    }

    fn decode(Member { entry, node, capacity, .. }: Member<'_>, ports: &mut BTreeSet<u16>) -> Self {
        let mappings = entry.get("extraPortMappings").list().filter_map(|it| KindPortMapping::decode(it, ports));
        let extra_mounts = entry.get("extraMounts").list().map(KindMount::decode).collect();
        Self { node, capacity, extra_mounts, extra_port_mappings: mappings.collect() }
    }
}

impl KindMount {
    fn decode(value: Value<'_>) -> Self {
        let (host, container) = (value.only(&MOUNT).get("hostPath"), value.get("containerPath"));
        // As in kind, a relative path starts from the working directory.
        let host_path = std::path::absolute(host.str()).unwrap_or_else(|_| {
            host.fail("the mount has no usable `hostPath`", "give the absolute path of a file or folder on the host");
            PathBuf::new()
        });
        let container_path = PathBuf::from(container.str());
        let climbs = container_path.components().any(|part| part == Component::ParentDir);
        if !container_path.is_absolute() || container_path.parent().is_none() || climbs {
            container.fail("`containerPath` must be an absolute path below `/`, without `..`", "write it as in /data");
        }
        if value.get("selinuxRelabel").flag() {
            ignored(value.get("selinuxRelabel"), "remove it, and label the folder yourself if it needs it");
        }
        if !matches!(value.get("propagation").str(), "" | "None") {
            ignored(value.get("propagation"), "remove it, and mount what the node needs before the lab starts");
        }
        Self { host_path, container_path, read_only: value.get("readOnly").flag() }
    }
}

/// A later patch replaces the arguments that it names. One list may repeat a name.
fn extra_args<'a>(holders: impl Iterator<Item = Value<'a>>, component: &str) -> Vec<(Str, Str)> {
    let mut all: Vec<(Str, Str)> = Vec::new();
    for holder in holders {
        each_patch(holder, |patch| {
            if patch.peek("kind").text() == CLUSTER_WIDE {
                let own: Vec<_> = arguments(patch.get(component).get("extraArgs")).map(argument).collect();
                let names: BTreeSet<_> = own.iter().map(|(name, _)| name).collect();
                all.retain(|(name, _)| !names.contains(name));
                all.extend(own);
            }
        });
    }
    all
}

fn argument((name, value): (Value<'_>, Value<'_>)) -> (Str, Str) {
    let bare = name.str().trim_start_matches('-');
    if bare.is_empty() {
        name.fail("the argument has no name", "give it a `name` and a `value`");
    }
    (bare.into(), scalar(value))
}

/// Text, for which a boolean or a number will do.
fn scalar(value: Value<'_>) -> Str {
    match value.kind() {
        Kind::Bool => value.text(),
        Kind::Number => value.as_written(),
        _ => value.str(),
    }
    .into()
}

/// A DNS subdomain that is short enough for the host name label. It is safe as the name of a directory.
fn is_name(name: &str) -> bool {
    let is_part = |part: &str| {
        let is_allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        !part.is_empty() && !part.starts_with('-') && !part.ends_with('-') && part.bytes().all(is_allowed)
    };
    name.len() <= 63 && name.split('.').all(is_part)
}

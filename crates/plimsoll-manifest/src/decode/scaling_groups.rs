//! The groups of Cluster Autoscaler: from its status, and from the annotations of Cluster API.
//!
//! Upstream: `clusterstate/api/types.go` and `cloudprovider/clusterapi/clusterapi_utils.go` in cluster-autoscaler.

use std::sync::Arc;

use plimsoll_model::cloud::{GPU, KUBELET_DEFAULT_MAX_PODS};
use plimsoll_model::*;

use super::keep::{Keep, fields};
use super::meta::annotation;
use super::nodes::registration::registered_node;
use crate::limits::MAX_NODES;
use crate::syntax::{Tree, Value, yaml};

const MIN_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size";
const MAX_SIZE: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
const LABELS: &str = "capacity.cluster-autoscaler.kubernetes.io/labels";
const TAINTS: &str = "capacity.cluster-autoscaler.kubernetes.io/taints";
const GPU_TYPE: &str = "capacity.cluster-autoscaler.kubernetes.io/gpu-type";
/// The annotations that describe a node of a group which has none, each with its resource.
const CAPACITY: [(&str, &str); 5] = [
    ("capacity.cluster-autoscaler.kubernetes.io/cpu", CPU),
    ("capacity.cluster-autoscaler.kubernetes.io/memory", MEMORY),
    ("capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk", EPHEMERAL_STORAGE),
    ("capacity.cluster-autoscaler.kubernetes.io/maxPods", PODS),
    ("capacity.cluster-autoscaler.kubernetes.io/gpu-count", GPU),
];

pub(super) const CLUSTER_API_KEPT: Keep = fields!(
    "metadata": fields!(
        "name", "namespace", "uid",
        "ownerReferences": fields!("apiVersion", "kind", "name", "uid", "controller"),
        "annotations": Keep::Annotations(&[
            MIN_SIZE, MAX_SIZE, LABELS, TAINTS, GPU_TYPE,
            CAPACITY[0].0, CAPACITY[1].0, CAPACITY[2].0, CAPACITY[3].0, CAPACITY[4].0,
        ]),
    ),
);

pub(super) fn of_cluster_api(object: Value<'_>, kind: Kind, meta: Meta) -> Object {
    let size = |key| {
        let written = annotation(object, key).present()?;
        let size = written.text().trim().parse().ok().filter(|size| *size <= MAX_NODES);
        if size.is_none() {
            written.fail("this is not a number of nodes", "write a whole number, in quotes");
        }
        size
    };
    // A MachineSet has the annotations of its MachineDeployment, which is the group.
    let is_part_of_group = meta.controller.as_ref().is_some_and(|owner| owner.kind == Kind::MachineDeployment.name());
    let bounds = size(MIN_SIZE).zip(size(MAX_SIZE)).filter(|_| !is_part_of_group);
    let templates = Vec::from_iter(template(object, &meta.name));
    let group = ScalingGroup { meta, source: GroupSource::ClusterApi(kind), bounds, is_backed_off: false, templates };
    Object::ScalingGroup(Arc::new(group))
}

fn template(object: Value<'_>, name: &Str) -> Option<Node> {
    let mut resources = ResourceList::from_iter([(PODS, Quantity::from_units(KUBELET_DEFAULT_MAX_PODS))]);
    for (key, resource) in CAPACITY {
        let gpu_type = annotation(object, GPU_TYPE).present().filter(|_| resource == GPU);
        if let Some(amount) = annotation(object, key).present() {
            resources.set(gpu_type.map_or(resource, Value::text), amount.quantity(resource));
        }
    }
    resources.get(CPU).and(resources.get(MEMORY))?;
    let entries = |key| annotation(object, key).text().split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let labels = entries(LABELS).filter_map(|entry| entry.split_once('=')).collect();
    let mut taints = Vec::new();
    for entry in entries(TAINTS) {
        match entry.parse::<Taint>() {
            Ok(taint) => taints.push(taint),
            Err(error) => annotation(object, TAINTS).fail(error.to_string(), "put commas between the taints"),
        }
    }
    Some(Node { machine_owner: Some(name.clone()), ..registered_node(name.clone(), &labels, taints, resources) })
}

/// The groups in a ConfigMap, if it is the one with the autoscaler's status.
pub(super) fn in_status(config_map: Value<'_>) -> Vec<Object> {
    let written = config_map.peek("data").peek("status");
    if config_map.peek("metadata").peek("name").text() != AUTOSCALER_STATUS_NAME || written.is_null() {
        return Vec::new();
    }
    let text = written.text();
    let groups = if text.contains("(minSize=") { in_text(text) } else { in_yaml(text) };
    if groups.is_none() {
        let help = "take the ConfigMap again, or state the groups' bounds with --node-group";
        written.warn("Cluster Autoscaler's status cannot be read, so its groups are taken not to grow", help);
    }
    let as_object = |mut group: ScalingGroup| {
        // The autoscaler writes its status, so it is never a manifest that changes the cluster.
        group.meta.stored = true;
        group.meta.namespace = AUTOSCALER_STATUS_NAME.into();
        Object::ScalingGroup(Arc::new(group))
    };
    groups.into_iter().flatten().map(as_object).collect()
}

/// Reads the form that the status has had since 1.30.
fn in_yaml(text: &str) -> Option<Vec<ScalingGroup>> {
    let mut tree = Tree::new(text);
    yaml::parse(&mut tree, 0..text.len()).ok()?;
    let group = |entry: Value<'_>| {
        let health = entry.peek("health");
        // A size of 0 may be left out.
        let size = |key| health.peek(key).present().map_or(Some(0), |size| size.text().parse().ok());
        let name = entry.peek("name").present()?.text();
        let group = ScalingGroup::new(name, GroupSource::Status, (size("minSize")?, size("maxSize")?));
        Some(ScalingGroup { is_backed_off: entry.peek("scaleUp").peek("status").text() == "Backoff", ..group })
    };
    Some(tree.root()).filter(|root| root.is_map())?.peek("nodeGroups").items().map(group).collect()
}

/// Reads the earlier form, in which a group has the lines `Name:`, `Health:` and `ScaleUp:`.
fn in_text(text: &str) -> Option<Vec<ScalingGroup>> {
    let mut groups: Vec<ScalingGroup> = Vec::new();
    for (key, rest) in text.lines().filter_map(|line| line.trim().split_once(':')) {
        let number_after = |word| rest.split_once(word)?.1.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok();
        match (key, groups.last_mut()) {
            ("Name", _) => groups.push(ScalingGroup::new(rest.trim(), GroupSource::Status, (0, 0))),
            ("Health", Some(group)) => group.bounds = Some((number_after("minSize=")?, number_after("maxSize=")?)),
            ("ScaleUp", Some(group)) => group.is_backed_off = rest.trim().starts_with("Backoff"),
            _ => {}
        }
    }
    Some(groups)
}

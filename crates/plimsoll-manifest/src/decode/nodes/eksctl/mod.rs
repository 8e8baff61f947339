//! The cluster that `eksctl create cluster` would start with.

mod addons;
mod allocatable;
mod machine;

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::{
    ARCH_LABEL, GroupSource, INSTANCE_TYPE_LABEL, Labels, OS_LABEL, Object, PODS, REGION_LABEL, ScalingGroup, Str,
    Taint, WINDOWS, WINDOWS_BUILD_LABEL, WindowsServer, format_str, some_of,
};

use super::cluster_config::{ClusterConfig, unjudged};
use super::count::NodeCount;
use super::group::{NodeGroup, NodeNames};
use crate::decode::taints;
use crate::limits::MAX_NODES;
use crate::node_size::NodeSize;
use crate::syntax::{Value, ValueType};
use addons::{Addons, VpcCni};
use allocatable::{Doubt, GroupSettings, Image};
use machine::Machine;

const KIND: &str = "ClusterConfig";
/// The fields of a node group that are read here.
#[rustfmt::skip]
const GROUP_FIELDS: [&str; 18] = [
    "desiredCapacity", "minSize", "maxSize", "instanceType", "instanceTypes", "instanceSelector", "instancesDistribution",
    "labels", "taints", "availabilityZones", "maxPodsPerNode", "volumeSize", "amiFamily", "kubeletExtraConfig",
    "bottlerocket", "launchTemplate", "overrideBootstrapCommand", "preBootstrapCommands",
];
/// The fields that bring nodes of their own, each with the feature's name.
const UNSIMULATED_FEATURES: [(&str, &str); 3] =
    [("fargateProfiles", "Fargate"), ("autoModeConfig", "Auto Mode"), ("karpenter", "Karpenter")];
/// The number of nodes that eksctl gives a group that states none.
const DEFAULT_COUNT: u32 = 2;

/// No region has more zones than this.
const MAX_ZONES: u32 = 16;

/// One entry of `nodeGroups` or `managedNodeGroups`.
struct DecodedGroup {
    nodes: NodeGroup,
    doubts: Vec<Doubt>,
}

/// Decodes an eksctl ClusterConfig. A node has the `fallback` size in whatever its instance type does not tell.
pub(crate) fn cluster(object: Value<'_>, fallback: &NodeSize) -> ClusterConfig {
    object.spelt_as(&["nodeGroups", "managedNodeGroups", "availabilityZones", "addons", "addonsConfig"]);
    let name = object.get("metadata").require("name").name();
    let addons = Addons::decode(object);
    let mut reasons = what_is_left_out(object, &addons);

    let mut groups = Vec::new();
    let mut summaries = Vec::new();
    let mut other_objects = Vec::new();
    let mut group_names = BTreeSet::new();
    let mut count = NodeCount::default();
    for (key, is_managed) in [("nodeGroups", false), ("managedNodeGroups", true)] {
        for entry in object.get(key).list() {
            let DecodedGroup { nodes, doubts } = node_group(object, entry, is_managed, addons.cni, fallback);
            let group_name = entry.get("name").text();
            if !group_names.insert(group_name) {
                entry.get("name").fail("a second node group has this name", "give each group its own name");
            }
            if let Err(excess) = (count + nodes.node_count()).check() {
                entry.fail(excess.to_string(), excess.help());
                break;
            }
            count = count + nodes.node_count();
            let n_nodes = nodes.names.len();
            let scaling = scaling_group(object, entry, &nodes);
            if n_nodes > 0 || scaling.bounds.is_some_and(|(_, max)| max > 0) {
                reasons.extend(doubts.iter().map(|doubt| format!("node group {group_name}: {doubt}")));
            }
            let n_pods = nodes.size.resources.amount(PODS);
            summaries.push(format!("{group_name} has {n_nodes} that each offer {} for {n_pods} pods", nodes.size));
            groups.push(nodes);
            other_objects.push(Object::ScalingGroup(Arc::new(scaling)));
        }
    }
    let assumptions = format!(
        "node sizes are assumed from instance type names, less what EKS reserves, with the default add-ons' pods: {}",
        some_of(summaries, 12)
    );
    let unjudged = reasons.into_iter().map(|reason| unjudged(KIND, &name, reason)).collect();
    ClusterConfig { name, groups, system_workloads: addons.workloads, other_objects, assumptions, unjudged }
}

/// The bounds of a group, with a node for each zone in which it may grow. eksctl's default for each bound is the size.
fn scaling_group(cluster: Value<'_>, entry: Value<'_>, nodes: &NodeGroup) -> ScalingGroup {
    let n_nodes = nodes.names.len() as u32;
    let bound = |key| entry.get(key).int(0..=MAX_NODES).unwrap_or(n_nodes);
    let zones = zones(cluster, entry, cluster.get("metadata").get("region").str(), MAX_ZONES);
    let names = NodeNames::Numbered { prefix: "template".into(), count: zones.len() as u32 };
    let templates = NodeGroup { names, zones, ..nodes.clone() }.nodes(|_| false);
    let bounds = (bound("minSize"), bound("maxSize"));
    ScalingGroup { templates, ..ScalingGroup::new(entry.get("name").text(), GroupSource::Eksctl, bounds) }
}

/// Says which of the `cluster`'s nodes and pods a plan does not have.
fn what_is_left_out(cluster: Value<'_>, addons: &Addons) -> Vec<String> {
    let mut reasons = Vec::new();
    for (key, feature) in UNSIMULATED_FEATURES {
        if let Some(value) = cluster.get(key).present() {
            let reason = format!("{feature} is not simulated, so its pods are planned on the node groups");
            value.warn(&reason, "give its nodes with --add-nodes");
            reasons.push(reason);
        }
    }
    if !addons.unknown.is_empty() {
        reasons.push(format!("the pods of these add-ons are not known: {}", some_of(&addons.unknown, 8)));
    }
    reasons
}

/// Decodes one `entry` of the `cluster`'s `nodeGroups` or `managedNodeGroups`.
fn node_group(
    cluster: Value<'_>,
    entry: Value<'_>,
    is_managed: bool,
    cni: VpcCni,
    fallback: &NodeSize,
) -> DecodedGroup {
    entry.spelt_as(&GROUP_FIELDS);
    let metadata = cluster.get("metadata");
    let prefix = format_str!("{}-{}", metadata.get("name").name(), entry.require("name").name());
    let machine = Machine::decode(entry, fallback);
    let image = Image::of(entry.get("amiFamily").str());
    let settings = GroupSettings { entry, is_managed, image, machine: &machine, cni };
    let offer = settings.offer(fallback);
    let count = node_count(entry);
    let written_taints = entry.get("taints");
    let nodes = NodeGroup {
        names: NodeNames::Numbered { prefix, count },
        size: NodeSize { resources: offer.allocatable },
        labels: given_labels(metadata, &settings).with(entry.get("labels").loose_labels(Value::text).pairs()),
        taints: if written_taints.kind() == ValueType::Map {
            taints_from_map(written_taints)
        } else {
            taints(written_taints)
        },
        zones: zones(cluster, entry, metadata.get("region").str(), count),
    };
    DecodedGroup { nodes, doubts: offer.doubts }
}

/// Returns the labels that eksctl and EKS give to the nodes of a group, in the cluster that has this `metadata`.
fn given_labels(metadata: Value<'_>, group: &GroupSettings<'_>) -> Labels {
    let name = group.entry.get("name").name();
    let mut labels = vec![
        ("alpha.eksctl.io/cluster-name", metadata.get("name").name()),
        ("alpha.eksctl.io/nodegroup-name", name.clone()),
    ];
    if let Some(region) = metadata.get("region").optional_name() {
        labels.push((REGION_LABEL, region));
    }
    if group.is_managed {
        let capacity_type = if group.entry.get("spot").flag() { "SPOT" } else { "ON_DEMAND" };
        labels.push(("eks.amazonaws.com/nodegroup", name));
        labels.push(("eks.amazonaws.com/capacityType", capacity_type.into()));
    }
    if group.image == Image::Windows {
        labels.push((OS_LABEL, WINDOWS.into()));
        // The family is one such as `WindowsServer2022CoreContainer`.
        let ami_family = group.entry.get("amiFamily").str();
        if let Some(release) = WindowsServer::ALL.into_iter().find(|release| ami_family.contains(release.year())) {
            labels.push((WINDOWS_BUILD_LABEL, release.build().into()));
        }
    }
    if let Some(instance_type) = &group.machine.instance_type {
        labels.push((INSTANCE_TYPE_LABEL, instance_type.clone()));
    }
    if group.machine.shape.is_some_and(|shape| shape.is_arm) {
        labels.push((ARCH_LABEL, "arm64".into()));
    }
    Labels::from_iter(labels)
}

fn node_count(entry: Value<'_>) -> u32 {
    let count = |key| entry.get(key).int(0..=MAX_NODES);
    let stated = count("desiredCapacity").or(count("minSize"));
    stated.unwrap_or_else(|| count("maxSize").map_or(DEFAULT_COUNT, |max_size| max_size.min(DEFAULT_COUNT)))
}

/// Returns the zones of a group's `count` nodes: its own, or else the cluster's, or else the first three of the region.
fn zones(cluster: Value<'_>, entry: Value<'_>, region: &str, count: u32) -> Vec<Str> {
    for owner in [entry, cluster] {
        let zones: Vec<Str> = owner.get("availabilityZones").list().take(count as usize).map(Value::name).collect();
        if !zones.is_empty() {
            return zones;
        }
    }
    ["a", "b", "c"].map(|letter| format_str!("{region}{letter}")).into()
}

/// Decodes the older form of `taints`, which is a map of `KEY: VALUE:EFFECT`.
fn taints_from_map(map: Value<'_>) -> Vec<Taint> {
    let mut taints = Vec::new();
    for (key, value_and_effect) in map.map() {
        match format!("{}={}", key.text(), value_and_effect.str()).parse() {
            Ok(taint) => taints.push(taint),
            Err(_) => value_and_effect.fail("this is not a taint", "write `KEY: VALUE:EFFECT`"),
        }
    }
    taints
}

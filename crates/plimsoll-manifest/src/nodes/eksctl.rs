//! The nodes that `eksctl create cluster` would start with.

use std::collections::BTreeSet;
use std::sync::Arc;

use plimsoll_model::*;

use super::instance_type::InstanceType;
use super::{ClusterConfig, NodeGroup, NodeSize, is_within_limit};
use crate::decode::taints;
use crate::limits::MAX_NODES;
use crate::some_of;
use crate::syntax::{Kind, Value};

#[rustfmt::skip]
const GROUP_FIELDS: [&str; 13] = [
    "desiredCapacity", "minSize", "maxSize", "instanceType", "instanceTypes", "instanceSelector", "instancesDistribution",
    "labels", "taints", "availabilityZones", "maxPodsPerNode", "volumeSize", "amiFamily",
];

pub(crate) fn cluster(object: Value<'_>, fallback: &NodeSize) -> ClusterConfig {
    object.spelt_as(&["nodeGroups", "managedNodeGroups", "availabilityZones"]);
    let name = object.get("metadata").require("name").name();
    let (mut objects, mut sizes) = (Vec::new(), Vec::new());
    let (mut prefixes, mut n_entries) = (BTreeSet::new(), 0);
    for (key, managed) in [("nodeGroups", false), ("managedNodeGroups", true)] {
        for value in object.get(key).list() {
            let group = group(object, value.spelt_as(&GROUP_FIELDS), managed, fallback);
            if !prefixes.insert(group.prefix.clone()) {
                value.get("name").fail("a second node group has this name", "give each group its own name");
            }
            if objects.len() + group.count as usize > MAX_NODES as usize {
                value
                    .fail(format!("the cluster has more nodes than the limit of {MAX_NODES}"), "lower desiredCapacity");
                break;
            }
            n_entries += group.count as usize * (group.labels.iter().count() + group.taints.len());
            if !is_within_limit(n_entries, value) {
                break;
            }
            sizes.push(format!("{} has {} of {}", value.get("name").text(), group.count, group.size));
            objects.extend(group.nodes(|_| false).into_iter().map(|node| Object::Node(Arc::new(node))));
        }
    }
    for (key, what) in [("fargateProfiles", "Fargate"), ("autoModeConfig", "Auto Mode"), ("karpenter", "Karpenter")] {
        if let Some(value) = object.get(key).present() {
            value.warn(
                format!("{what} is not simulated, so its pods are planned on the node groups"),
                "give its nodes with --add-nodes",
            );
        }
    }
    let assumptions = format!(
        "node sizes are assumed from instance type names, with nothing reserved, no system pods and no autoscaling: {}",
        some_of(sizes, 12)
    );
    ClusterConfig { name, objects, assumptions }
}

fn group(cluster: Value<'_>, value: Value<'_>, managed: bool, fallback: &NodeSize) -> NodeGroup {
    let (metadata, name) = (cluster.get("metadata"), value.require("name").name());
    let (cluster_name, region) = (metadata.get("name").name(), metadata.get("region").name());
    let count = |key| value.get(key).int(0..=MAX_NODES);
    let mut labels =
        vec![("alpha.eksctl.io/cluster-name", cluster_name.clone()), ("alpha.eksctl.io/nodegroup-name", name.clone())];
    labels.extend((!region.is_empty()).then(|| (REGION_LABEL, region.clone())));
    if let Some(release) = value.get("amiFamily").str().strip_prefix("Windows") {
        let server = WindowsServer::ALL.into_iter().find(|it| release.contains(it.year()));
        labels.push((OS_LABEL, WINDOWS.into()));
        labels.extend(server.map(|it| (WINDOWS_BUILD_LABEL, it.build().into())));
    }
    if managed {
        let capacity = if value.get("spot").flag() { "SPOT" } else { "ON_DEMAND" };
        labels.extend([
            ("eks.amazonaws.com/nodegroup", name.clone()),
            ("eks.amazonaws.com/capacityType", capacity.into()),
        ]);
    }
    let mut size = size(value, fallback, &mut labels);
    size.0
        .set(EPHEMERAL_STORAGE, Quantity::from_bytes(value.get("volumeSize").int(1..=1 << 20).unwrap_or(80i64) << 30));
    value.get("maxPodsPerNode").int(1..=i64::MAX).inspect(|most| size.0.set(PODS, Quantity::from_units(*most)));
    let zones = [value, cluster]
        .map(|holder| holder.get("availabilityZones").names())
        .into_iter()
        .find(|zones| !zones.is_empty());
    let written = value.get("taints");
    // The older form is a map of `key: value:Effect`.
    let from_pair = |(key, rest): (Value<'_>, Value<'_>)| {
        format!("{}={}", key.text(), rest.str())
            .parse()
            .inspect_err(|_| rest.fail("this is not a taint", "write `KEY: VALUE:EFFECT`"))
            .ok()
    };
    NodeGroup {
        count: count("desiredCapacity").or(count("minSize")).unwrap_or_else(|| count("maxSize").unwrap_or(2).min(2)),
        prefix: format_str!("{cluster_name}-{name}"),
        size,
        labels: Labels::from_iter(labels).with(value.get("labels").loose_labels(Value::text).pairs()),
        taints: if written.kind() == Kind::Map {
            written.map().filter_map(from_pair).collect()
        } else {
            taints(written)
        },
        zones: zones.unwrap_or_else(|| ["a", "b", "c"].map(|letter| format_str!("{region}{letter}")).into()),
    }
}

/// From the instance selector, or else from the first instance type.
fn size(group: Value<'_>, fallback: &NodeSize, labels: &mut Vec<(&str, Str)>) -> NodeSize {
    let (mut size, selector) = (fallback.clone(), group.get("instanceSelector"));
    if selector.pairs().next().is_some() {
        selector.get("vCPUs").int(1..=4096).inspect(|cpus| size.0.set(CPU, Quantity::from_units(*cpus)));
        let gib = selector.get("memory").text().trim_end_matches("GiB").trim();
        match format!("{gib}Gi").parse() {
            Ok(memory) if memory > Quantity::ZERO => size.0.set(MEMORY, memory),
            _ if gib.is_empty() => {}
            _ => selector.get("memory").fail("this is not an amount of memory", "write it in GiB, as in 16GiB"),
        }
        if let Some(gpus @ 1..) = selector.get("gpus").int(0..=4096) {
            size.0.set("nvidia.com/gpu", Quantity::from_units(gpus));
        }
        labels.extend((selector.get("cpuArchitecture").str() == "arm64").then(|| (ARCH_LABEL, "arm64".into())));
        return size;
    }
    let listed =
        [group, group.get("instancesDistribution")].into_iter().flat_map(|holder| holder.get("instanceTypes").list());
    let written =
        group.get("instanceType").present().filter(|it| it.text() != "mixed").into_iter().chain(listed).next();
    let name = written.map_or("m5.large".into(), Value::name);
    match InstanceType::from_name(&name) {
        Some(instance) => {
            size.0.set(CPU, Quantity::from_units(instance.cpus));
            size.0.set(MEMORY, Quantity::from_bytes(instance.memory_mib << 20));
            if instance.gpus > 0 {
                size.0.set("nvidia.com/gpu", Quantity::from_units(instance.gpus));
            }
            labels.extend(instance.arm.then(|| (ARCH_LABEL, "arm64".into())));
        }
        None => written
            .unwrap_or(group)
            .warn(format!("the size of {name} is not known, so {size} are assumed"), "give it with --node-size"),
    }
    labels.push((INSTANCE_TYPE_LABEL, name));
    size
}

//! Works pools out from Cluster Autoscaler's groups, and from the labels of the nodes that are in one.
//!
//! The autoscaler's status has the cloud's name for each group, and names no node. So the two are joined by the rules
//! by which the clouds make those names.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::*;

use crate::pool::{Gap, Halt, Offer, Pool, ScaleDown, Site};
use crate::pricing::Pricing;

const UUID_LEN: usize = 36;
/// The starts of the keys of taints that a node has for a while, and a new one is taken not to have.
const PASSING_TAINTS: [&str; 6] = [
    "node.cloudprovider.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.",
    "startup-taint.cluster-autoscaler.",
    "status-taint.cluster-autoscaler.",
    "DeletionCandidateOfClusterAutoscaler",
    "ToBeDeletedByClusterAutoscaler",
];

/// The nodes of each group, by the group's name.
pub(crate) type Members<'a> = BTreeMap<Str, Vec<&'a Arc<Node>>>;

/// A group's name as its nodes have it, and its zone if the cloud has a group of that name in each.
type GroupKey = (Str, Option<Str>);

/// The name of a node's group. A MachineDeployment's nodes name one of its MachineSets, which adds a hash.
pub(crate) fn name_of(node: &Node, is_known: impl Fn(&str) -> bool) -> Option<Str> {
    let name = node.group_name()?;
    let without_hash =
        name.rsplit_once('-').map(|(start, _)| start).filter(|_| node.machine_owner.as_ref() == Some(name));
    Some(without_hash.filter(|start| !is_known(name) && is_known(start)).map_or_else(|| name.clone(), Str::from))
}

/// The name that the nodes of a group have for it, where that can be told from the cloud's name alone.
pub(crate) fn short_name(group: &ScalingGroup) -> Str {
    let name = group.meta.name.as_str();
    if group.source != GroupSource::Status {
        return name.into();
    }
    let of_eks = || name.strip_prefix("eks-").and_then(|rest| rest.get(..rest.len().checked_sub(UUID_LEN + 1)?));
    let of_eksctl = || Some(name.strip_prefix("eksctl-")?.split_once("-nodegroup-")?.1.rsplit_once("-NodeGroup")?.0);
    let of_aks = || Some(name.strip_prefix("aks-")?.split_once('-')?.0);
    let of_path = || Some(name.rsplit_once('/')?.1);
    of_eksctl().or_else(of_eks).or_else(of_aks).or_else(of_path).unwrap_or(name).into()
}

fn key_of(group: &ScalingGroup, members: &Members<'_>) -> GroupKey {
    let short = short_name(group);
    if group.source != GroupSource::Status || members.contains_key(&short) {
        return (short, None);
    }
    // GKE has a group for each zone. It starts the names of its nodes, and has the pool's name before a hash.
    let zone = group.meta.name.split_once("/zones/").and_then(|(_, rest)| rest.split('/').next()).map(Str::from);
    let start = short.strip_suffix("-grp").unwrap_or(&short);
    let by_nodes = members.iter().find(|(_, nodes)| nodes.iter().any(|node| node.meta.name.starts_with(start)));
    let before_hash = start.rsplit_once('-').map(|(before, _)| before).filter(|_| zone.is_some());
    let ends_with = |name: &&Str| before_hash.is_some_and(|before| before.ends_with(&format!("-{name}")));
    // kops puts the cluster's name after a dot, and AKS writes a Windows pool's name straight after its own.
    let is_spelt_in = |name: &&Str| short.split('.').next() == Some(name) || short.strip_prefix("aks") == Some(name);
    let by_name = || members.keys().filter(|name| ends_with(name) || is_spelt_in(name)).max_by_key(|name| name.len());
    (by_nodes.map(|(name, _)| name).or_else(by_name).unwrap_or(&short).clone(), zone)
}

/// One pool for each group that something states or some node is in.
pub(crate) fn pools(groups: &[Arc<ScalingGroup>], members: &Members<'_>, pricing: &Pricing) -> Vec<Pool> {
    let mut by_source: Vec<&Arc<ScalingGroup>> = groups.iter().filter(|group| group.bounds.is_some()).collect();
    by_source.sort_by_key(|group| group.source);
    let mut stated = BTreeMap::<GroupKey, ScalingGroup>::new();
    for group in by_source {
        let key = key_of(group, members);
        let mut group = ScalingGroup::clone(group);
        for (_, earlier) in stated
            .extract_if(.., |(name, zone), _| *name == key.0 && (key.1.is_none() || *zone == key.1 || zone.is_none()))
        {
            if group.templates.is_empty() {
                group.templates = earlier.templates;
            }
        }
        stated.insert(key, group);
    }
    let nodes_of = |name: &Str| members.get(name).map_or(&[][..], Vec::as_slice);
    let mut pools: Vec<Pool> =
        stated.iter().map(|(key, group)| pool(key, Some(group), nodes_of(&key.0), pricing)).collect();
    for (name, nodes) in members.iter().filter(|(name, _)| stated.keys().all(|(other, _)| other != *name)) {
        pools.push(pool(&(name.clone(), None), None, nodes, pricing));
    }
    pools
}

/// Upstream: `SanitizedTemplateNodeInfoFromNodeInfo` in `simulator/node_info_utils.go` of cluster-autoscaler.
fn pool((name, zone): &GroupKey, group: Option<&ScalingGroup>, members: &[&Arc<Node>], pricing: &Pricing) -> Pool {
    let mut examples: Vec<&Node> = members.iter().map(|node| &***node).collect();
    examples.sort_by_key(|node| (node.health != NodeHealth::Ready, node.unschedulable));
    let example = examples.first().map(|node| node.meta.name.clone());
    examples.extend(group.iter().flat_map(|group| &group.templates));
    let mut by_zone = BTreeMap::new();
    for &node in &examples {
        by_zone.entry(node.zone()).or_insert(node);
    }
    let sites = match zone {
        None => by_zone.values().map(|node| site_like(node, None, pricing)).collect(),
        Some(zone) => Vec::from_iter(
            by_zone.get(&Some(zone)).or(examples.first()).map(|node| site_like(node, Some(zone), pricing)),
        ),
    };
    let is_lasting =
        |taint: &&Taint| !taint.is_of_node_state() && !PASSING_TAINTS.iter().any(|it| taint.key.starts_with(it));
    let bounds = group.and_then(|group| group.bounds);
    let halt = match (group, bounds) {
        (Some(group), _) if group.is_backed_off => Some(Halt::BackedOff),
        (_, Some((min, max))) => (min == max && members.len() >= max as usize).then_some(Halt::Static(max)),
        (_, None) => Some(Halt::BoundsUnknown),
    };
    let is_of_eksctl = group.is_some_and(|group| group.source == GroupSource::Eksctl);
    Pool {
        name: name.clone(),
        halt,
        taints: examples.first().into_iter().flat_map(|node| &node.taints).filter(is_lasting).cloned().collect(),
        gap: examples.is_empty().then_some(Gap::Template),
        sites,
        min_nodes: bounds.map_or(0, |(min, _)| min),
        max_nodes: bounds.map(|(_, max)| max),
        scale_down: if bounds.is_some() { ScaleDown::WhenHalfIdle } else { ScaleDown::Never },
        example,
        assumptions: Vec::from_iter(is_of_eksctl.then_some(Gap::Autoscaler)),
        zone: zone.clone(),
        machine_owner: examples.first().and_then(|node| node.machine_owner.clone()),
        ..Pool::default()
    }
}

/// Where a copy of the node can be added: in its own zone, or else in this one.
fn site_like(node: &Node, zone: Option<&Str>, pricing: &Pricing) -> Site {
    let in_zone = |(key, value): (Str, Str)| match zone {
        Some(zone) if key.ends_with("/zone") => (key, zone.clone()),
        _ => (key, value),
    };
    let labels: Labels = node.meta.labels.without(HOSTNAME_LABEL).pairs().map(in_zone).collect();
    let capacity = node.capacity_or_allocatable().clone();
    let price = pricing.price(&labels, &capacity);
    let offer =
        Offer { labels: Labels::default(), capacity, allocatable: node.allocatable.clone(), price, is_unlisted: false };
    Site { labels, offers: [offer].into(), rank: 0 }
}

//! Works a pool out from a NodePool of Karpenter's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::cloud::{Cloud, ec2};
use plimsoll_model::*;

use crate::fleet::{Fleet, names_a_place};
use crate::machines::{self, Machine, Machines};
use crate::pool::{Gap, Halt, Manager, Offer, Pool, ScaleDown, Site};
use crate::pricing::Pricing;

/// The zone as the EBS driver labels it.
const EBS_ZONE_LABEL: &str = "topology.ebs.csi.aws.com/zone";
/// Past this many combinations of a pool's own labels, a pod chooses the values of the rest.
const MAX_COMBINATIONS: usize = 64;

/// All that is known of the cloud, and is the same for each NodePool.
#[derive(Debug, Default)]
pub(crate) struct Surroundings {
    pub(crate) fleet: Fleet,
    pub(crate) pricing: Pricing,
    pub(crate) classes: Vec<Arc<NodeClass>>,
    /// The kinds of node class of which the input has every object.
    pub(crate) listed_classes: Vec<Kind>,
}

impl Surroundings {
    pub(crate) fn machines<'a>(&'a self, pool: &'a NodePool) -> Machines<'a> {
        let is_its_class =
            |class: &&Arc<NodeClass>| class.meta.name == pool.node_class_name && is_in_group(class.kind, pool);
        Machines {
            pool,
            class: self.classes.iter().find(is_its_class).map(Arc::as_ref),
            fleet: &self.fleet,
            pricing: &self.pricing,
            cloud: machines::cloud_of(pool, &self.fleet),
        }
    }
}

fn is_in_group(kind: Kind, pool: &NodePool) -> bool {
    kind.api_version().starts_with(pool.node_class_group.as_str())
}

pub(crate) fn pool(node_pool: &Arc<NodePool>, surroundings: &Surroundings) -> Pool {
    let machines = surroundings.machines(node_pool);
    let (allowed, gap) = allowed_types(&machines);
    let (own_labels, open_labels) = own_labels(node_pool);
    let zones = zones(&machines);
    let mut sites = Vec::new();
    for (rank, capacity_type) in capacity_types(node_pool).into_iter().enumerate() {
        let common = common_labels(&machines, capacity_type);
        let offers = offers(&allowed, &common, &machines);
        for zone in &zones {
            let labels = common.with(zone.pairs());
            let with_own = |own: &Labels| Site { labels: labels.with(own.pairs()), offers: offers.clone(), rank };
            sites.extend(own_labels.iter().map(with_own));
        }
    }
    let is_class_known = !node_pool.node_class_group.is_empty()
        && surroundings.listed_classes.iter().any(|kind| is_in_group(*kind, node_pool));
    let halt = match node_pool.replicas {
        _ if node_pool.meta.terminating => Some(Halt::NodePoolGone),
        _ if is_class_known && machines.class.is_none() => Some(Halt::NodeClassMissing),
        _ if node_pool.is_unready => Some(Halt::NotReady),
        replicas => replicas.map(Halt::Static),
    };
    let unknown_keys = node_pool.requirements.iter().filter(|it| machines::is_known_only_to_cloud(&it.key));
    let sibling = surroundings.fleet.nodes_by_pool.get(&node_pool.meta.name);
    // The types that stand for a cloud are fewer than it has, so they are counted only where the pool names its own.
    let has_all_types = machines.named("name").or(machines.named("family")).is_some() && gap.is_none();
    Pool {
        name: node_pool.meta.name.clone(),
        manager: Manager::Karpenter,
        halt,
        taints: node_pool.taints.clone(),
        sites,
        limits: node_pool
            .limits
            .iter()
            .filter(|(name, _)| *name != NODES_LIMIT)
            .map(|(name, it)| (name.clone(), it))
            .collect(),
        min_nodes: node_pool.replicas.unwrap_or(0),
        max_nodes: node_pool.limits.get(NODES_LIMIT).map(|limit| limit.units().clamp(0, u32::MAX.into()) as u32),
        scale_down: match node_pool.consolidate_after.filter(|_| halt.is_none()) {
            None => ScaleDown::Never,
            Some(seconds) if node_pool.consolidates_only_empty => ScaleDown::WhenEmpty(seconds),
            Some(seconds) => ScaleDown::WhenPodsFit(seconds),
        },
        node_pool: Some(node_pool.clone()),
        example: sibling.or(surroundings.fleet.nodes_by_pool.values().next()).map(|node| node.meta.name.clone()),
        assumptions: unknown_keys.map(|requirement| Gap::Label(requirement.key.clone())).collect(),
        gap,
        open_labels,
        min_values: node_pool
            .min_values
            .iter()
            .filter(|(key, _)| has_all_types && machines::is_of_type(key))
            .cloned()
            .collect(),
        has_unknown_zones: machines.class.is_none_or(|class| class.zones.is_empty())
            && values_of(node_pool, ZONE_LABEL).is_none(),
        ..Pool::default()
    }
}

fn allows(pool: &NodePool, key: &str, value: Option<&Str>) -> bool {
    pool.requirements.iter().filter(|it| it.key == key).all(|it| it.accepts(value))
}

/// The values that the pool lists for a key, if it lists any.
fn values_of(pool: &NodePool, key: &str) -> Option<Vec<Str>> {
    let listing = pool.requirements.iter().find(|it| it.key == key && it.operator == Operator::In)?;
    Some(listing.values.iter().filter(|value| allows(pool, key, Some(value))).cloned().collect())
}

/// The types that meet the pool's requirements, and what is not known of others that may.
fn allowed_types(machines: &Machines<'_>) -> (Vec<Machine>, Option<Gap>) {
    let pool = machines.pool;
    let of_type = || pool.requirements.iter().filter(|requirement| machines::is_of_type(&requirement.key));
    let mut allowed = Vec::new();
    let mut unknown = Vec::new();
    for name in machines.candidates() {
        let Some(mut machine) = machines.machine(&name) else {
            // Its name may be enough to rule it out.
            let labels = machines.labels(&name, None);
            if of_type().all(|it| labels.get(&it.key).is_none() || it.key == ARCH_LABEL || it.matches(&labels)) {
                unknown.push(name);
            }
            continue;
        };
        let is_assumed =
            |it: &Requirement| machines::is_known_only_to_cloud(&it.key) && machine.labels.get(&it.key).is_none();
        if of_type().all(|it| is_assumed(it) || it.matches(&machine.labels)) {
            let assumed = of_type().filter(|it| is_assumed(it) && it.operator == Operator::In);
            machine.labels =
                machine.labels.with(assumed.filter_map(|it| Some((it.key.clone(), it.values.first()?.clone()))));
            allowed.push(machine);
        }
    }
    let is_aws = machines.cloud == Some(Cloud::Aws);
    let is_confined = match (machines.named("name"), machines.named("family"), machines.named("category")) {
        (Some(_), ..) => true,
        (None, Some(families), _) if is_aws => {
            unknown.extend(families.iter().filter(|family| ec2::types_of(family).is_empty()).cloned());
            true
        }
        (None, None, Some(series)) if is_aws => {
            unknown.extend(series.iter().filter(|it| !matches!(it.as_str(), "c" | "m" | "r" | "t" | "g")).cloned());
            !allowed.is_empty()
        }
        _ => false,
    };
    let gap = if unknown.is_empty() { (!is_confined).then_some(Gap::OtherTypes) } else { Some(Gap::Shapes(unknown)) };
    (allowed, gap)
}

/// The capacity types that the pool allows, in the order in which they are taken. A reservation is taken to be used up.
///
/// Upstream: `getCapacityType` in `pkg/providers/instance/instance.go` of aws/karpenter-provider-aws.
fn capacity_types(pool: &NodePool) -> Vec<&'static str> {
    [SPOT, ON_DEMAND].into_iter().filter(|value| allows(pool, CAPACITY_TYPE_LABEL, Some(&(*value).into()))).collect()
}

fn common_labels(machines: &Machines<'_>, capacity_type: &str) -> Labels {
    let pool = machines.pool;
    let is_windows =
        machines.class.is_some_and(|class| class.is_windows) || !allows(pool, OS_LABEL, Some(&LINUX.into()));
    let os = if is_windows { WINDOWS } else { LINUX };
    let mut labels = vec![
        (NODE_POOL_LABEL, pool.meta.name.as_str()),
        (CAPACITY_TYPE_LABEL, capacity_type),
        (OS_LABEL, os),
        ("beta.kubernetes.io/os", os),
        ("karpenter.sh/initialized", "true"),
        ("karpenter.sh/registered", "true"),
    ];
    labels.extend(machines.fleet.region.as_deref().map(|region| (REGION_LABEL, region)));
    if pool.node_class_group == "eks.amazonaws.com" {
        labels.push(("eks.amazonaws.com/compute-type", "auto"));
    }
    labels.into_iter().collect()
}

/// The types at one capacity type, cheapest first. Of those that cost the same, what the cluster runs comes first.
fn offers(allowed: &[Machine], common: &Labels, machines: &Machines<'_>) -> Arc<[Offer]> {
    let pricing = machines.pricing;
    let offer = |machine: &Machine| {
        let labels = common.with(machine.labels.pairs());
        let mut capacity = machine.capacity.clone();
        let mut allocatable = machine.allocatable.clone();
        for overlay in pricing.overlays_for(&labels) {
            capacity.fill_from(&overlay.capacity);
            allocatable.fill_from(&overlay.capacity);
        }
        let is_unlisted = pricing.has_file() && pricing.listed(&labels).is_none();
        Offer {
            labels: machine.labels.clone(),
            price: pricing.price(&labels, &capacity),
            capacity,
            allocatable,
            is_unlisted,
        }
    };
    let mut offers: Vec<Offer> = allowed.iter().map(offer).collect();
    let family_of = |name: &Str| Str::from(name.split('.').next().unwrap_or_default().get(1..).unwrap_or_default());
    let families: Vec<Str> = machines.fleet.nodes_by_type.keys().map(family_of).collect();
    offers.sort_by_cached_key(|offer| {
        let name = offer.labels.get(INSTANCE_TYPE_LABEL).cloned().unwrap_or_default();
        let is_run = (machines.fleet.nodes_by_type.contains_key(&name), families.contains(&family_of(&name)));
        let is_arm = offer.labels.get(ARCH_LABEL).is_some_and(|arch| arch == "arm64");
        (offer.is_unlisted, (offer.price.hourly * 1e6).round() as i64, Reverse(is_run), is_arm, Reverse(name))
    });
    offers.into()
}

/// The labels of each zone in which the pool may launch. If no zone is known, there is one entry with none.
fn zones(machines: &Machines<'_>) -> Vec<Labels> {
    let mut zones = BTreeMap::new();
    for zone in machines.class.iter().flat_map(|class| &class.zones) {
        zones.extend(zone.get(ZONE_LABEL).map(|name| (name.clone(), zone.clone())));
    }
    if zones.is_empty() {
        let names =
            values_of(machines.pool, ZONE_LABEL).into_iter().flatten().chain(machines.fleet.zones.keys().cloned());
        zones.extend(names.map(|name| (name.clone(), Labels::from_iter([(ZONE_LABEL, name)]))));
    }
    if zones.is_empty() {
        return vec![Labels::default()];
    }
    let complete = |(name, mut labels): (Str, Labels)| {
        labels = labels.with(machines.fleet.zones.get(&name).into_iter().flat_map(Labels::pairs));
        if machines.cloud == Some(Cloud::Aws) { labels.with([(EBS_ZONE_LABEL, name)]) } else { labels }
    };
    let is_allowed = |labels: &Labels| labels.iter().all(|(key, value)| allows(machines.pool, key, Some(value)));
    zones.into_iter().map(complete).filter(is_allowed).collect()
}

/// Each combination of values for the labels that are the pool's own, and the requirements that leave a value open.
fn own_labels(pool: &NodePool) -> (Vec<Labels>, Vec<Requirement>) {
    let is_own = |it: &&Requirement| {
        !machines::is_of_type(&it.key)
            && !names_a_place(&it.key)
            && ![CAPACITY_TYPE_LABEL, OS_LABEL].contains(&it.key.as_str())
    };
    let mut combinations = vec![Labels::default()];
    let mut open = Vec::new();
    for requirement in pool.requirements.iter().filter(is_own) {
        let key = &requirement.key;
        match values_of(pool, key) {
            _ if combinations.first().is_none_or(|labels| labels.get(key).is_some()) => {}
            Some(values) if combinations.len() * values.len() <= MAX_COMBINATIONS => {
                let with_each =
                    |labels: &Labels| Vec::from_iter(values.iter().map(|it| labels.with([(key.clone(), it.clone())])));
                combinations = combinations.iter().flat_map(with_each).collect();
            }
            _ => open.push(requirement.clone()),
        }
    }
    (combinations, open)
}

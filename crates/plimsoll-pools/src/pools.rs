//! All the pools of a cluster.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::cloud::ec2;
use plimsoll_model::*;

use crate::amounts::Amounts;
use crate::fleet::Fleet;
use crate::groups::{self, Members};
use crate::karpenter::{self, Surroundings};
use crate::pool::{Halt, Manager, Pool, PoolIndex, Site};
use crate::pricing::{Price, Pricing};

/// The pools in the order in which they are asked for a node: Karpenter's by their weights, and then the groups.
#[derive(Clone, Debug, Default)]
pub struct Pools {
    pools: Vec<Arc<Pool>>,
    by_name: HashMap<Str, Vec<PoolIndex>>,
    surroundings: Arc<Surroundings>,
}

/// The user has stated the bounds of a group that nothing else shows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownGroup {
    /// The name that the user gave.
    pub name: Str,
    /// The names of the groups that there are.
    pub known: Vec<Str>,
}

impl Pools {
    /// Works the pools out from a cluster's objects. `listed` has the kinds of which those are all that there are.
    pub fn new(objects: &[Object], prices: &[ListedPrice], listed: &BTreeSet<Kind>) -> Result<Self, UnknownGroup> {
        let mut nodes = Vec::new();
        let mut node_pools = Vec::new();
        let mut stated = Vec::new();
        let mut overlays = Vec::new();
        let mut classes = Vec::new();
        for object in objects {
            match object {
                Object::Node(node) => nodes.push(node),
                Object::NodePool(pool) => node_pools.push(pool),
                Object::ScalingGroup(group) => stated.push(group.clone()),
                Object::NodeOverlay(overlay) => overlays.push(overlay.clone()),
                Object::NodeClass(class) => classes.push(class.clone()),
                _ => {}
            }
        }
        let has_karpenter =
            !node_pools.is_empty() || nodes.iter().any(|node| node.meta.labels.get(NODE_POOL_LABEL).is_some());
        let class_kinds = [Kind::Ec2NodeClass, Kind::AutoModeNodeClass, Kind::AksNodeClass];
        let surroundings = Surroundings {
            fleet: if has_karpenter { Fleet::of(&nodes) } else { Fleet::default() },
            pricing: Pricing::new(prices, overlays),
            classes,
            listed_classes: class_kinds.into_iter().filter(|kind| listed.contains(kind)).collect(),
        };

        // Upstream: `OrderByWeight` in `pkg/utils/nodepool/nodepool.go` of kubernetes-sigs/karpenter.
        node_pools.sort_by_key(|pool| Reverse((pool.weight, &pool.meta.name)));
        let mut pools: Vec<Pool> = node_pools.iter().map(|pool| karpenter::pool(pool, &surroundings)).collect();
        for (name, node) in &surroundings.fleet.nodes_by_pool {
            if node_pools.iter().all(|pool| pool.meta.name != *name) {
                let halt = if listed.contains(&Kind::NodePool) { Halt::NodePoolGone } else { Halt::NodePoolUnknown };
                let taints = node.taints.iter().filter(|taint| !taint.is_of_node_state()).cloned().collect();
                pools.push(Pool {
                    name: name.clone(),
                    manager: Manager::Karpenter,
                    halt: Some(halt),
                    taints,
                    ..Pool::default()
                });
            }
        }
        let members = members_of(&nodes, &stated);
        check_flags(&stated, &members)?;
        pools.extend(groups::pools(&stated, &members, &surroundings.pricing));

        let mut by_name = HashMap::<Str, Vec<PoolIndex>>::default();
        for (place, pool) in pools.iter().enumerate() {
            by_name.entry(pool.name.clone()).or_default().push(PoolIndex(place));
        }
        Ok(Self { pools: pools.into_iter().map(Arc::new).collect(), by_name, surroundings: Arc::new(surroundings) })
    }

    /// Every pool, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (PoolIndex, &Pool)> {
        self.pools.iter().enumerate().map(|(place, pool)| (PoolIndex(place), &**pool))
    }

    /// Whether the input shows no pool or group at all.
    pub fn is_empty(&self) -> bool {
        self.pools.is_empty()
    }

    /// The pool that a node is in.
    pub fn of_node(&self, node: &Node) -> Option<PoolIndex> {
        if self.is_empty() {
            return None;
        }
        let (name, manager) = match node.meta.labels.get(NODE_POOL_LABEL) {
            Some(name) => (name.clone(), Manager::Karpenter),
            None => (groups::name_of(node, |name| self.by_name.contains_key(name))?, Manager::ClusterAutoscaler),
        };
        let is_its_own =
            |pool: &Pool| pool.manager == manager && (pool.zone.is_none() || pool.zone.as_ref() == node.zone());
        self.by_name.get(&name)?.iter().copied().find(|index| is_its_own(&self[*index]))
    }

    /// What the input says of prices.
    pub fn pricing(&self) -> &Pricing {
        &self.surroundings.pricing
    }

    /// What an hour of a node costs.
    pub fn price_of(&self, node: &Node) -> Price {
        let pool = self.of_node(node).and_then(|pool| self[pool].node_pool.as_ref());
        // An overlay goes by the labels that Karpenter has for the type, whether or not the node shows them.
        let labels = match pool.zip(node.instance_type()).filter(|_| self.pricing().has_overlays()) {
            Some((pool, name)) => {
                self.surroundings.machines(pool).machine(name).map(|it| it.labels.with(node.meta.labels.pairs()))
            }
            None => None,
        };
        self.pricing().price(labels.as_ref().unwrap_or(&node.meta.labels), node.capacity_or_allocatable())
    }

    /// The same pools, with one of them changed in its limits or its bounds.
    pub fn with(&self, index: PoolIndex, pool: Pool) -> Self {
        let mut pools = self.clone();
        pools.pools[index.0] = Arc::new(pool);
        pools
    }

    /// The pool as it would be if its list of instance types had one more. It is `None` if it has no such list.
    pub fn allowing(&self, index: PoolIndex, instance_type: &Str) -> Option<Pool> {
        let pool = &self[index];
        let mut node_pool = NodePool::clone(pool.node_pool.as_ref()?);
        let is_the_list = |it: &&mut Requirement| it.key == INSTANCE_TYPE_LABEL && it.operator == Operator::In;
        node_pool.requirements.iter_mut().find(is_the_list)?.values.push(instance_type.clone());
        let wider = karpenter::pool(&Arc::new(node_pool), &self.surroundings);
        Some(Pool { limits: pool.limits.clone(), max_nodes: pool.max_nodes, ..wider })
    }

    /// The types in the families of a pool's own that have more allocatable than a pod needs, smallest first.
    pub fn larger_types(&self, index: PoolIndex, needs: &Amounts) -> Vec<Str> {
        let Some(node_pool) = &self[index].node_pool else { return Vec::new() };
        let machines = self.surroundings.machines(node_pool);
        let own = machines.named("name").unwrap_or_default();
        let families: BTreeSet<&str> = own.iter().filter_map(|name| Some(name.split_once('.')?.0)).collect();
        let mut larger = Vec::new();
        for name in families.into_iter().flat_map(ec2::types_of).filter(|name| !own.contains(name)) {
            let allocatable =
                machines.machine(&name).map(|machine| Amounts::of(&machine.allocatable)).unwrap_or_default();
            if allocatable.holds(&Amounts::default(), needs) {
                larger.push((allocatable.cpu, allocatable.memory, name));
            }
        }
        larger.sort();
        larger.into_iter().map(|(.., name)| name).collect()
    }

    /// The site that a pool takes first for a node that no pod has asked for.
    pub fn first_site(&self, index: PoolIndex, number: usize) -> Option<&Site> {
        let best: Vec<&Site> =
            self[index].sites.iter().filter(|site| site.rank == 0 && !site.offers.is_empty()).collect();
        best.get(number % best.len().max(1)).copied()
    }
}

impl Index<PoolIndex> for Pools {
    type Output = Pool;

    fn index(&self, index: PoolIndex) -> &Pool {
        &self.pools[index.0]
    }
}

fn members_of<'a>(nodes: &[&'a Arc<Node>], stated: &[Arc<ScalingGroup>]) -> Members<'a> {
    let names: BTreeSet<Str> =
        stated.iter().filter(|it| it.bounds.is_some()).map(|it| groups::short_name(it)).collect();
    let mut members = Members::new();
    for &node in nodes {
        let name = groups::name_of(node, |name| names.contains(name));
        if let Some(name) = name.filter(|_| node.meta.labels.get(NODE_POOL_LABEL).is_none()) {
            members.entry(name).or_default().push(node);
        }
    }
    members
}

fn check_flags(stated: &[Arc<ScalingGroup>], members: &Members<'_>) -> Result<(), UnknownGroup> {
    let others = stated.iter().filter(|group| group.source != GroupSource::Flag).map(|group| groups::short_name(group));
    let known: BTreeSet<Str> = members.keys().cloned().chain(others).collect();
    match stated.iter().find(|group| group.source == GroupSource::Flag && !known.contains(&group.meta.name)) {
        Some(group) => Err(UnknownGroup { name: group.meta.name.clone(), known: known.into_iter().collect() }),
        None => Ok(()),
    }
}

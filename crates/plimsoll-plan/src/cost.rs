//! What the nodes of each pool cost, before a plan and after it.

use std::collections::BTreeMap;

use plimsoll_cluster::Cluster;
use plimsoll_manifest::Input;
use plimsoll_model::{Node, Object, Str};
use plimsoll_pools::Price;

/// The nodes of one pool, or those that are in none.
#[derive(Clone, Debug, Default)]
pub struct PoolCost {
    /// The pool's name.
    pub name: Option<Str>,
    /// The nodes that the input has before any change.
    pub before: NodesCost,
    /// The nodes at the end.
    pub after: NodesCost,
}

/// Some nodes, and what an hour of them costs.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodesCost {
    /// How many they are.
    pub n_nodes: usize,
    /// Their price together.
    pub price: Price,
}

impl NodesCost {
    fn add(&mut self, price: Price) {
        self.n_nodes += 1;
        self.price = [self.price, price].into_iter().sum();
    }
}

/// The cost of every pool by its name, and last that of the nodes which are in none.
pub(crate) fn by_pool(input: &Input, cluster: &Cluster) -> Vec<PoolCost> {
    let pools = cluster.pools();
    let key = |name: Option<&Str>| (name.is_none(), name.cloned());
    let key_of = |node: &Node| key(pools.of_node(node).map(|pool| &pools[pool].name));
    let mut costs: BTreeMap<_, PoolCost> =
        pools.iter().map(|(_, pool)| (key(Some(&pool.name)), PoolCost::default())).collect();
    for (index, object) in input.objects.iter().enumerate() {
        if let Object::Node(node) = object
            && !input.updates.iter().any(|update| update.added.contains(&index) && input.origin(index).is_some())
        {
            costs.entry(key_of(node)).or_default().before.add(pools.price_of(node));
        }
    }
    for node in cluster.nodes() {
        costs.entry(key_of(node)).or_default().after.add(pools.price_of(node));
    }
    costs.into_iter().map(|((_, name), cost)| PoolCost { name, ..cost }).collect()
}

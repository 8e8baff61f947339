//! Changes to a pool that would add a node, but for its limits or its list of types.

use plimsoll_cluster::Cluster;
use plimsoll_model::{CPU, MEMORY, Quantity, Str, amount_of, is_bytes, quantity_of};
use plimsoll_pools::{Amounts, MAX_ADDED_NODES, Manager, Pool, PoolIndex, PoolRefusal, Refusal};

use crate::fixes::evidence::Evidence;
use crate::fixes::remedy::{Extent, Inapplicable, MAX_OF_A_KIND, Remedy, Scope};

/// Raises a NodePool's limit of one resource, or the most nodes that a pool may have.
#[derive(Clone, Debug, PartialEq)]
pub struct RaisePoolLimit {
    /// The pool's name.
    pub name: Str,
    /// Who adds the pool's nodes.
    pub manager: Manager,
    /// The resource that is limited, or `None` for the number of nodes.
    pub resource: Option<Str>,
    pool: PoolIndex,
    /// The limit before and after, in whole cores, GiB or pieces.
    from: i64,
    to: i64,
}

impl RaisePoolLimit {
    /// The new limit.
    pub fn limit(&self) -> Quantity {
        match &self.resource {
            Some(resource) => quantity_of(resource, self.to.saturating_mul(unit_of(resource))),
            None => Quantity::from_units(self.to),
        }
    }
}

/// The unit in which people write a limit of the resource.
fn unit_of(resource: &str) -> i64 {
    match resource {
        CPU => 1000,
        _ if resource == MEMORY || is_bytes(resource) => 1 << 30,
        _ => 1,
    }
}

impl Remedy for RaisePoolLimit {
    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        // A node for each pod is sure to be enough.
        let n_nodes = evidence.n_pods.clamp(1, MAX_ADDED_NODES) as i64;
        let mut edits = Vec::new();
        for PoolRefusal { pool: index, name, refusal, .. } in evidence.pool_refusals(cluster) {
            let pool = &cluster.pools()[index];
            let usage = cluster.pool_usage(index);
            let (resource, from, to) = match refusal {
                Refusal::MaxNodes(max_nodes) => (None, max_nodes.into(), i64::from(usage.n_nodes) + n_nodes),
                Refusal::Limit { resource, limit } => {
                    let offers = pool.sites.iter().flat_map(|site| site.offers.iter());
                    let largest = offers.map(|offer| offer.capacity.amount(&resource)).max().unwrap_or(0);
                    let enough = usage.capacity.get(&resource).saturating_add(largest.saturating_mul(n_nodes.min(64)));
                    let unit = unit_of(&resource);
                    (Some(resource.clone()), amount_of(&resource, limit) / unit, enough / unit + 1)
                }
                _ => continue,
            };
            edits.push(Self { name, manager: pool.manager, resource, pool: index, from, to });
        }
        edits.truncate(MAX_OF_A_KIND);
        edits
    }

    fn apply(&self, cluster: &mut Cluster, _: &Scope) -> Result<(), Inapplicable> {
        let mut pool = Pool::clone(&cluster.pools()[self.pool]);
        match &self.resource {
            Some(resource) => pool.limits.set(resource, self.limit()),
            None => pool.max_nodes = u32::try_from(self.to).ok(),
        }
        cluster.set_pool(self.pool, pool);
        Ok(())
    }

    fn is_variant_of(&self, other: &Self) -> bool {
        self.pool == other.pool && self.resource == other.resource
    }

    fn repeats(&self, other: &Self) -> bool {
        self.is_variant_of(other)
    }

    fn extent(&self) -> Option<Extent> {
        Some(Extent { no_op_size: self.from, size: self.to })
    }

    fn resize(&mut self, size: i64) {
        self.to = size;
    }

    fn enlarge(&mut self, other: &Self) {
        self.to = self.to.max(other.to);
    }
}

/// Adds a larger type of the same family to those that a NodePool lists.
#[derive(Clone, Debug, PartialEq)]
pub struct AllowInstanceType {
    /// The NodePool's name.
    pub name: Str,
    /// The type that it may launch too.
    pub instance_type: Str,
    pool: PoolIndex,
}

impl Remedy for AllowInstanceType {
    fn suggest(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
        let Some(needs) = evidence.pending_pod().map(|pod| Amounts::needed_by(pod)) else { return Vec::new() };
        let mut edits = Vec::new();
        for PoolRefusal { pool, name, refusal, .. } in evidence.pool_refusals(cluster) {
            if matches!(refusal, Refusal::TooSmall { .. }) {
                // The DaemonSets may leave too little of the first.
                let types = cluster.pools().larger_types(pool, &needs).into_iter().take(2);
                edits.extend(types.map(|instance_type| Self { name: name.clone(), instance_type, pool }));
            }
        }
        edits
    }

    fn apply(&self, cluster: &mut Cluster, _: &Scope) -> Result<(), Inapplicable> {
        let pool = cluster.pools().allowing(self.pool, &self.instance_type).ok_or(Inapplicable)?;
        cluster.set_pool(self.pool, pool);
        Ok(())
    }

    fn is_variant_of(&self, other: &Self) -> bool {
        self.pool == other.pool
    }
}

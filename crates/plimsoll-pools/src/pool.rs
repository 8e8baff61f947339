//! One pool: the nodes that it can add, and what bounds it.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{HOSTNAME_LABEL, Labels, Meta, Node, NodePool, Requirement, ResourceList, Str, Taint, ZONE_LABEL};

use crate::amounts::Amounts;
use crate::pricing::Price;

/// A pool's place among the [`Pools`](crate::Pools).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PoolIndex(pub(crate) usize);

impl PoolIndex {
    /// The place as a number, for a list with an entry for each pool.
    pub fn get(self) -> usize {
        self.0
    }
}

/// Who adds a pool's nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manager {
    /// Karpenter does, and chooses a type for each.
    Karpenter,
    /// Cluster Autoscaler does, if anything does, and they are all alike.
    #[default]
    ClusterAutoscaler,
}

/// Why a pool adds no node for any pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Halt {
    /// Only its nodes' labels show the group, and nothing says that it grows.
    BoundsUnknown,
    /// Its nodes name a NodePool that the input lacks, and that the cluster may have.
    NodePoolUnknown,
    /// The cluster has no such NodePool, or is deleting it.
    NodePoolGone,
    /// The cluster has no node class of the name that the NodePool gives.
    NodeClassMissing,
    /// The NodePool's `Ready` condition is `False`.
    NotReady,
    /// The pool has this size, whatever pods there are.
    Static(u32),
    /// Cluster Autoscaler has failed to grow the group, and has stopped trying for now.
    BackedOff,
}

/// Something that is not known of a pool, and that may turn an answer.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Gap {
    /// Whether the group grows, and how far.
    Bounds,
    /// All that the NodePool says.
    NodePool,
    /// What a node of the group is like, since it has none.
    Template,
    /// The shapes of these types, families or series, which the pool allows.
    Shapes(Vec<Str>),
    /// Which other types the cloud has.
    OtherTypes,
    /// The value that a new node has for this label.
    Label(Str),
    /// How much a new node has of this resource.
    Resource(Str),
    /// Whether Cluster Autoscaler runs, of which an eksctl config says nothing.
    Autoscaler,
    /// What comes after as many nodes as the model adds.
    TooManyNodes,
}

/// When a pool gives a node up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ScaleDown {
    /// It never does.
    #[default]
    Never,
    /// It does so many seconds after the node's last pod has gone.
    WhenEmpty(u64),
    /// It does once the node's pods have stayed the same for so many seconds, if they fit elsewhere.
    WhenPodsFit(u64),
    /// It does once less than half of the node has been requested for ten minutes, if the pods fit elsewhere.
    WhenHalfIdle,
}

/// One type of node, as a pool would launch it.
#[derive(Clone, Debug)]
pub struct Offer {
    /// The labels that come with the type.
    pub labels: Labels,
    /// What the machine has, which counts towards the pool's limits.
    pub capacity: ResourceList,
    /// What it offers to pods, before the DaemonSets have had their share.
    pub allocatable: ResourceList,
    /// What an hour of it costs.
    pub price: Price,
    /// Whether there is a price file that lacks it.
    pub is_unlisted: bool,
}

/// All that is chosen for a new node besides its type: the zone, the capacity type, and the pool's own labels.
#[derive(Clone, Debug)]
pub struct Site {
    /// The labels that say those.
    pub labels: Labels,
    /// The types to be had there, in the order in which the pool prefers them.
    pub offers: Arc<[Offer]>,
    /// A site with a lower rank is tried first.
    pub(crate) rank: usize,
}

impl Site {
    pub(crate) fn zone(&self) -> Option<&Str> {
        self.labels.get(ZONE_LABEL)
    }
}

/// A NodePool of Karpenter's, or a group of Cluster Autoscaler's.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    /// The name that its nodes' labels have.
    pub name: Str,
    /// Who adds its nodes.
    pub manager: Manager,
    /// Why it does not grow, if it does not.
    pub halt: Option<Halt>,
    /// The taints of a new node.
    pub taints: Vec<Taint>,
    /// Where it can add nodes, and which.
    pub sites: Vec<Site>,
    /// The most capacity that its nodes may have together.
    pub limits: ResourceList,
    /// The fewest nodes that it shrinks to.
    pub min_nodes: u32,
    /// The most nodes that it grows to.
    pub max_nodes: Option<u32>,
    /// When it gives a node up.
    pub scale_down: ScaleDown,
    /// What it was worked out from, if that is a NodePool.
    pub node_pool: Option<Arc<NodePool>>,
    /// One of the cluster's nodes that a new one is likely to resemble in its storage drivers.
    pub example: Option<Str>,
    /// What every node that it adds rests on.
    pub assumptions: Vec<Gap>,
    /// What may be the reason if it has no type for a pod.
    pub(crate) gap: Option<Gap>,
    /// The zone of a group that is one of several with its name.
    pub(crate) zone: Option<Str>,
    /// The pool's own labels whose value the first pod on a node chooses.
    pub(crate) open_labels: Vec<Requirement>,
    /// For some keys, how many distinct values a node's types must have.
    pub(crate) min_values: Vec<(Str, usize)>,
    /// Whether a new node may have other zones than those of `sites`.
    pub(crate) has_unknown_zones: bool,
    /// What Cluster API would name as the owner of a new node's machine.
    pub(crate) machine_owner: Option<Str>,
}

impl Pool {
    /// Whether the pool adds nodes for Pending pods.
    pub fn grows(&self) -> bool {
        self.halt.is_none()
    }

    /// The node that the pool would launch under this name.
    pub fn node(&self, name: &Str, site: &Site, offer: &Offer, chosen_labels: &Labels) -> Node {
        let own = offer.labels.pairs().chain(chosen_labels.pairs()).chain([(HOSTNAME_LABEL.into(), name.clone())]);
        Node {
            meta: Meta { labels: site.labels.with(own), ..Meta::named("", name.clone()) },
            taints: self.taints.clone(),
            allocatable: offer.allocatable.clone(),
            capacity: offer.capacity.clone(),
            machine_owner: self.machine_owner.clone(),
            ..Node::default()
        }
    }
}

/// What the nodes of one pool come to.
#[derive(Clone, Debug, Default)]
pub struct PoolUsage {
    /// How many nodes it has.
    pub n_nodes: u32,
    /// The sum of their capacities.
    pub capacity: Amounts,
    pub(crate) n_nodes_by_zone: BTreeMap<Option<Str>, u32>,
}

impl PoolUsage {
    /// Counts a node in, or with `is_present` false, out. One that is being deleted does not count.
    pub fn count(&mut self, node: &Node, is_present: bool) {
        if node.meta.terminating {
            return;
        }
        let capacity = Amounts::of(node.capacity_or_allocatable());
        if is_present {
            self.add(node.zone(), &capacity);
        } else {
            self.n_nodes -= 1;
            *self.n_nodes_by_zone.entry(node.zone().cloned()).or_default() -= 1;
            self.capacity.subtract(&capacity);
        }
    }

    pub(crate) fn add(&mut self, zone: Option<&Str>, capacity: &Amounts) {
        self.n_nodes += 1;
        *self.n_nodes_by_zone.entry(zone.cloned()).or_default() += 1;
        self.capacity.add(capacity);
    }
}

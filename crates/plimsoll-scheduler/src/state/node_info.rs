//! What a node offers and what its pods have requested, in exact integers.
//!
//! Upstream: `NodeInfo` in `pkg/scheduler/framework/types.go`.

use foldhash::HashMap;
use plimsoll_model::{CPU, EPHEMERAL_STORAGE, MEMORY, PODS, ResourceList, Str, is_scalar};

use super::requests::{PodRequests, Resource};
use crate::sets::{Delta, NodeId, NodeSet};

/// 32 PiB. A hundred times this still fits in 64 bits.
const MAX_ALLOCATABLE: i64 = 1 << 55;

/// How much of one resource a node has, and how much of that its pods request.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Allocation {
    pub(crate) allocatable: i64,
    /// It is wide, because pods that the input shows as bound can add up to anything.
    pub(crate) requested: i128,
}

impl Allocation {
    /// What is left, which is negative on an overfull node.
    pub(crate) fn free(self) -> i128 {
        i128::from(self.allocatable) - self.requested
    }
}

/// A node's resources, and its number of pods.
#[derive(Clone, Debug, Default)]
pub(crate) struct NodeInfo {
    pub(crate) cpu: Allocation,
    pub(crate) memory: Allocation,
    pub(crate) ephemeral_storage: Allocation,
    /// The sum of the pods' [`PodRequests::non_zero`].
    pub(crate) non_zero: [i128; 2],
    pub(crate) n_pods: i64,
    pub(crate) max_pods: i64,
    scalars: Vec<(Str, Allocation)>,
}

impl NodeInfo {
    pub(crate) fn allocation(&self, resource: &Resource) -> Allocation {
        match resource {
            Resource::Cpu => self.cpu,
            Resource::Memory => self.memory,
            Resource::EphemeralStorage => self.ephemeral_storage,
            Resource::Scalar(name) => self.scalar(name),
        }
    }

    pub(crate) fn scalar(&self, name: &Str) -> Allocation {
        let found = self.scalars.iter().find(|(other, _)| other == name);
        found.map(|(_, allocation)| *allocation).unwrap_or_default()
    }

    /// The standard resources, and then each other that the node has or its pods request.
    pub(crate) fn resources(&self) -> impl Iterator<Item = Resource> {
        Resource::STANDARD.into_iter().chain(self.scalars.iter().map(|(name, _)| Resource::Scalar(name.clone())))
    }

    /// Whether the node's limit on its number of pods allows one more.
    pub(crate) fn has_pod_slot(&self) -> bool {
        self.n_pods < self.max_pods
    }

    pub(super) fn set_allocatable(&mut self, allocatable: &ResourceList) {
        let amount = |name: &str| allocatable.amount(name).clamp(0, MAX_ALLOCATABLE);
        self.max_pods = amount(PODS);
        self.cpu.allocatable = amount(CPU);
        self.memory.allocatable = amount(MEMORY);
        self.ephemeral_storage.allocatable = amount(EPHEMERAL_STORAGE);
        self.scalars.retain(|(_, allocation)| allocation.requested != 0);
        for (_, allocation) in &mut self.scalars {
            allocation.allocatable = 0;
        }
        for (name, _) in allocatable.iter().filter(|(name, _)| is_scalar(name)) {
            self.scalar_mut(name).allocatable = amount(name);
        }
    }

    /// Adds a pod with these requests, or takes one away.
    pub(crate) fn count_pod(&mut self, requests: &PodRequests, delta: Delta) {
        let signed = |amount: i64| i128::from(amount) * i128::from(delta.sign());
        self.n_pods += i64::from(delta.sign());
        self.cpu.requested += signed(requests.cpu);
        self.memory.requested += signed(requests.memory);
        self.ephemeral_storage.requested += signed(requests.ephemeral_storage);
        for (total, amount) in self.non_zero.iter_mut().zip(requests.non_zero) {
            *total += signed(amount);
        }
        for (name, amount) in &requests.scalars {
            self.scalar_mut(name).requested += signed(*amount);
        }
    }

    fn scalar_mut(&mut self, name: &Str) -> &mut Allocation {
        let position = self.scalars.iter().position(|(other, _)| other == name).unwrap_or(self.scalars.len());
        if position == self.scalars.len() {
            self.scalars.push((name.clone(), Allocation::default()));
        }
        &mut self.scalars[position].1
    }
}

/// The resources of some nodes, as they are or as they would be.
pub(crate) trait NodeInfos {
    fn of(&self, node: NodeId) -> &NodeInfo;

    /// Those of the nodes whose limit on their number of pods allows no more.
    fn without_pod_slot(&self, nodes: &NodeSet) -> NodeSet {
        nodes.filter(|node| !self.of(node).has_pod_slot())
    }

    /// Those of the nodes that have less than this amount free.
    fn shortage(&self, nodes: &NodeSet, resource: &Resource, amount: i64) -> Shortage {
        Shortage::node_by_node(self, nodes, resource, amount)
    }
}

/// The nodes that lack some amount of a resource.
pub(crate) struct Shortage {
    pub(crate) lacking: NodeSet,
    /// Those of them that would lack it even if they were empty.
    pub(crate) too_small: NodeSet,
}

impl Shortage {
    pub(super) fn node_by_node(
        node_infos: &(impl NodeInfos + ?Sized),
        nodes: &NodeSet,
        resource: &Resource,
        amount: i64,
    ) -> Self {
        let lacking = nodes.filter(|node| i128::from(amount) > node_infos.of(node).allocation(resource).free());
        let too_small = lacking.filter(|node| amount > node_infos.of(node).allocation(resource).allocatable);
        Self { lacking, too_small }
    }
}

/// One node's resources, for a question about that node alone.
impl NodeInfos for NodeInfo {
    fn of(&self, _: NodeId) -> &NodeInfo {
        self
    }
}

impl NodeInfos for HashMap<NodeId, NodeInfo> {
    fn of(&self, node: NodeId) -> &NodeInfo {
        &self[&node]
    }
}

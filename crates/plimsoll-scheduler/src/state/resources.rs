//! Every node's [`NodeInfo`], the same figures as columns for the vector kernels, and a journal of what changed.

use plimsoll_model::ResourceList;

use super::node_info::{Allocation, NodeInfo, NodeInfos, Shortage};
use super::requests::{PodRequests, Resource};
use crate::kernel::{Columns, MAX_EXACT, NodeAmounts};
use crate::sets::{Delta, NodeId, NodeSet};

/// Longer than any catch-up that would beat a full pass.
const JOURNAL_LEN: usize = 4096;

/// A point in the journal of changed nodes, up to which a cache is up to date.
#[derive(Clone, Copy)]
pub(crate) struct JournalMark(usize);

/// The resources of all nodes.
#[derive(Default)]
pub(crate) struct Resources {
    node_infos: Vec<NodeInfo>,
    pub(crate) columns: Columns,
    /// The nodes whose limit on their number of pods allows one more.
    pub(crate) with_pod_slot: NodeSet,
    /// The nodes that the kernels cannot score exactly: those with no CPU or memory, or with too much.
    pub(crate) beyond_kernels: NodeSet,
    /// A ring of the nodes changed last.
    journal: Vec<NodeId>,
    n_changes: usize,
}

impl Resources {
    pub(crate) fn node_info(&self, node: NodeId) -> &NodeInfo {
        &self.node_infos[node.index()]
    }

    /// Those of the nodes that offer none of the resource.
    pub(crate) fn without(&self, nodes: &NodeSet, resource: &Resource) -> NodeSet {
        nodes.filter(|node| self.node_info(node).allocation(resource).allocatable == 0)
    }

    /// The present end of the journal.
    pub(crate) fn mark(&self) -> JournalMark {
        JournalMark(self.n_changes)
    }

    /// The node of each change since the mark, unless there have been more than `at_most` changes.
    pub(crate) fn changed_since(&self, mark: JournalMark, at_most: usize) -> Option<impl Iterator<Item = NodeId>> {
        let changes = mark.0..self.n_changes;
        (changes.len() <= at_most.min(JOURNAL_LEN)).then(|| changes.map(|change| self.journal[change % JOURNAL_LEN]))
    }

    /// Replaces all that is known of the node.
    pub(crate) fn set(&mut self, node: NodeId, new: NodeInfo) {
        self.change(node, |node_info| *node_info = new);
    }

    pub(super) fn set_allocatable(&mut self, node: NodeId, allocatable: &ResourceList) {
        self.change(node, |node_info| node_info.set_allocatable(allocatable));
    }

    pub(super) fn count_pod(&mut self, node: NodeId, requests: &PodRequests, delta: Delta) {
        self.change(node, |node_info| node_info.count_pod(requests, delta));
    }

    fn change(&mut self, node: NodeId, change: impl FnOnce(&mut NodeInfo)) {
        if self.node_infos.len() <= node.index() {
            self.node_infos.resize_with(node.index() + 1, NodeInfo::default);
        }
        let node_info = &mut self.node_infos[node.index()];
        change(node_info);

        let NodeInfo { cpu, memory, non_zero: [non_zero_cpu, non_zero_memory], .. } = *node_info;
        self.columns.set(node, [kernel_amounts(cpu, non_zero_cpu), kernel_amounts(memory, non_zero_memory)]);
        let is_exact = |allocation: Allocation| (1..=MAX_EXACT).contains(&allocation.allocatable);
        self.beyond_kernels.set_sparingly(node, !is_exact(cpu) || !is_exact(memory));
        self.with_pod_slot.set(node, node_info.has_pod_slot());

        match self.journal.get_mut(self.n_changes % JOURNAL_LEN) {
            Some(entry) => *entry = node,
            None => self.journal.push(node),
        }
        self.n_changes += 1;
    }
}

impl NodeInfos for Resources {
    fn of(&self, node: NodeId) -> &NodeInfo {
        self.node_info(node)
    }

    fn without_pod_slot(&self, nodes: &NodeSet) -> NodeSet {
        nodes.minus(&self.with_pod_slot)
    }

    fn shortage(&self, nodes: &NodeSet, resource: &Resource, amount: i64) -> Shortage {
        let column = match resource {
            Resource::Cpu => 0,
            Resource::Memory => 1,
            Resource::EphemeralStorage | Resource::Scalar(_) => {
                return Shortage::node_by_node(self, nodes, resource, amount);
            }
        };
        let mut shortage = Shortage::node_by_node(self, &nodes.and(&self.beyond_kernels), resource, amount);
        let (lacking, too_small) = self.columns.lacking(column, amount as f64, nodes.minus(&self.beyond_kernels));
        shortage.lacking.unite(&lacking);
        shortage.too_small.unite(&too_small);
        shortage
    }
}

fn kernel_amounts(allocation: Allocation, non_zero: i128) -> NodeAmounts {
    // Far past allocatable, the exact excess changes no result.
    let capped = |amount: i128| amount.min(2 * i128::from(MAX_EXACT)) as i64 as f64;
    NodeAmounts {
        allocatable: allocation.allocatable as f64,
        requested: capped(allocation.requested),
        non_zero: capped(non_zero),
    }
}

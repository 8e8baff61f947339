//! The CPU and memory of all nodes, laid out for the kernels.

use super::{Isa, coarse, exact, room};
use crate::sets::{LANES, NodeId, NodeSet};

/// One resource of one node.
#[derive(Clone, Copy)]
pub(crate) struct NodeAmounts {
    pub(crate) allocatable: f64,
    pub(crate) requested: f64,
    /// What is requested, with a default for each container that states no request.
    pub(crate) non_zero: f64,
}

/// The CPU and memory of all nodes, with an entry in each `Vec` for each block of nodes.
#[derive(Default)]
pub(crate) struct Columns {
    pub(super) exact: Vec<exact::Block>,
    pub(super) coarse: Vec<coarse::Block>,
    /// What is free on the block's fullest node.
    pub(super) least_free: Vec<[f64; 2]>,
    /// The lanes that hold a node.
    in_use: NodeSet,
    /// The nodes with a container that requests no CPU or no memory, and is scored as if it did.
    pub(super) with_default_requests: NodeSet,
}

impl Columns {
    pub(crate) fn n_blocks(&self) -> usize {
        self.exact.len()
    }

    /// Those of the nodes that have less than this amount of a resource free, and those that have less in all.
    pub(crate) fn lacking(&self, resource: usize, amount: f64, mut nodes: NodeSet) -> (NodeSet, NodeSet) {
        let mut too_small = NodeSet::new();
        let n_words = nodes.words().len();
        room::keep_lacking(
            Isa::best(),
            &self.exact,
            resource,
            amount,
            nodes.words_mut(0),
            too_small.words_mut(n_words),
        );
        (nodes, too_small)
    }

    /// Sets the node's CPU and memory.
    pub(crate) fn set(&mut self, node: NodeId, amounts: [NodeAmounts; 2]) {
        let block = node.word();
        let lane = node.lane();
        if self.exact.len() <= block {
            self.exact.resize_with(block + 1, Default::default);
            self.coarse.resize_with(block + 1, Default::default);
            self.least_free.resize(block + 1, [f64::INFINITY; 2]);
        }
        self.in_use.set(node, true);
        self.with_default_requests.set(node, amounts.iter().any(|amounts| amounts.requested != amounts.non_zero));
        for (resource, NodeAmounts { allocatable, requested, non_zero }) in amounts.into_iter().enumerate() {
            let column = &mut self.exact[block].0[resource];
            let least_free = &mut self.least_free[block][resource];
            let was_fullest = column.free(lane) == *least_free;
            column.set(lane, allocatable, requested, non_zero);
            if was_fullest && column.free(lane) > *least_free {
                let lanes = (0..LANES).filter(|lane| self.in_use.words()[block] >> lane & 1 == 1);
                *least_free = lanes.map(|lane| column.free(lane)).fold(f64::INFINITY, f64::min);
            }
            *least_free = least_free.min(column.free(lane));
            self.coarse[block].0[resource].set(lane, allocatable, requested, non_zero);
        }
        let offset = self.exact[block].update_offset(lane);
        self.coarse[block].set_offset(lane, offset);
    }
}

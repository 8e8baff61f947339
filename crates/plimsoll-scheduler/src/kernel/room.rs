//! Passes that compare a pod's CPU and memory with what each node has, or could have.

use super::exact;
use super::isa::{Isa, for_best_isa};
use super::vector::{LANE_BITS, Vector};
use crate::sets::{LANES, NodeId, NodeSet};

/// For each node, an upper bound on the CPU and memory that could be free there.
#[derive(Default)]
pub(crate) struct Room(Vec<Block>);

#[derive(Clone)]
#[repr(C, align(64))]
struct Block([[f32; LANES]; 2]);

impl Room {
    /// Sets the node's room. With `None`, it has none even for a pod that needs nothing.
    pub(crate) fn set(&mut self, node: NodeId, room: Option<[i128; 2]>) {
        if self.0.len() <= node.word() {
            self.0.resize(node.word() + 1, Block([[f32::NEG_INFINITY; LANES]; 2]));
        }
        let rounded_up = |amount: i128| (amount.clamp(0, i64::MAX.into()) as i64 as f32).next_up();
        let [cpu, memory] = room.map_or([f32::NEG_INFINITY; 2], |room| room.map(rounded_up));
        self.0[node.word()].0[0][node.lane()] = cpu;
        self.0[node.word()].0[1][node.lane()] = memory;
    }

    /// Those of the nodes that have these amounts, and perhaps a few that fall short by a rounding error.
    pub(crate) fn enough_for(&self, needs: [i64; 2], nodes: &NodeSet) -> NodeSet {
        let mut enough = nodes.clone();
        keep_enough(Isa::best(), &self.0, needs.map(|need| (need as f32).next_down()), enough.words_mut(0));
        enough
    }
}

for_best_isa! {
    fn keep_enough(blocks: &[Block], needs: [f32; 2], nodes: &mut [u64]) = keep_enough_with
}

#[inline(always)]
fn keep_enough_with<V: Vector>(blocks: &[Block], needs: [f32; 2], nodes: &mut [u64]) {
    let cpu_needed = V::splat(needs[0]);
    let memory_needed = V::splat(needs[1]);
    for (word, Block([cpu, memory])) in nodes.iter_mut().zip(blocks).filter(|(word, _)| **word != 0) {
        let mut enough = 0;
        for first in (0..LANES).step_by(V::LANES) {
            enough |=
                (V::load(&cpu[first..]).above(cpu_needed) & V::load(&memory[first..]).above(memory_needed)) << first;
        }
        *word &= enough;
    }
    nodes.iter_mut().skip(blocks.len()).for_each(|word| *word = 0);
}

for_best_isa! {
    /// Keeps in `lacking` the nodes on which less than this amount of the resource is free, and sets in `too_small`
    /// those of them that would have less even if they were empty.
    pub(super) fn keep_lacking(
        blocks: &[exact::Block], resource: usize, amount: f64, lacking: &mut [u64], too_small: &mut [u64]
    ) = keep_lacking_with
}

#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "every kernel is dispatched alike")]
fn keep_lacking_with<V>(
    blocks: &[exact::Block],
    resource: usize,
    amount: f64,
    lacking: &mut [u64],
    too_small: &mut [u64],
) {
    for ((block, lacking), too_small) in blocks.iter().zip(lacking).zip(too_small) {
        if *lacking == 0 {
            continue;
        }
        let column = &block.0[resource];
        let mut short = 0;
        let mut small = 0;
        for (lane, bit) in LANE_BITS.into_iter().enumerate() {
            short |= if amount > column.free(lane) { bit } else { 0 };
            small |= if amount > column.allocatable(lane) { bit } else { 0 };
        }
        *lacking &= short;
        *too_small = *lacking & small;
    }
}

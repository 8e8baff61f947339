//! The result of a pass, and the search for its best node.

use super::LANE_BITS;
use crate::sets::{NodeId, NodeSet};

/// For one size of pod: where its CPU and memory fit, and each node's weighted resource scores.
#[derive(Default)]
pub(crate) struct Scores {
    pub(crate) fits: NodeSet,
    pub(super) blocks: Vec<Lanes>,
    /// No score in a block is above its ceiling.
    pub(super) ceilings: Vec<i32>,
}

#[derive(Clone)]
#[repr(align(64))]
pub(super) struct Lanes(pub(super) [i32; 64]);

impl Scores {
    pub(crate) fn resize(&mut self, n_blocks: usize) {
        self.blocks.resize(n_blocks, Lanes([0; 64]));
        self.ceilings.resize(n_blocks, 0);
        self.fits.words_mut(n_blocks);
    }

    pub(crate) fn get(&self, node: NodeId) -> i32 {
        self.blocks[node.word()].0[node.lane()]
    }

    pub(crate) fn set(&mut self, node: NodeId, fits: bool, score: i32) {
        self.fits.set(node, fits);
        self.blocks[node.word()].0[node.lane()] = score;
        self.ceilings[node.word()] = self.ceilings[node.word()].max(score);
    }
}

/// The first block, from `start` on and around, with the highest score among `nodes`, if that is above `to_beat`.
#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "every kernel is dispatched alike")]
pub(super) fn best_block<V>(scores: &mut Scores, nodes: &[u64], start: usize, to_beat: i32) -> Option<(usize, i32)> {
    let (n, mut best, mut found) = (nodes.len().min(scores.blocks.len()), to_beat, None);
    for i in (start.min(n)..n).chain(0..start.min(n)) {
        if nodes[i] == 0 || scores.ceilings[i] <= best {
            continue;
        }
        let (low, high) = scores.blocks[i].0.split_at(32);
        let (mut ceiling, mut top) = (0, -1);
        for lane in 0..32 {
            let masked = |score, bits: u32| if bits & LANE_BITS[lane] as u32 == 0 { -1 } else { score };
            top = top.max(masked(low[lane], nodes[i] as u32).max(masked(high[lane], (nodes[i] >> 32) as u32)));
            ceiling = ceiling.max(low[lane].max(high[lane]));
        }
        scores.ceilings[i] = ceiling;
        if top > best {
            (best, found) = (top, Some((i, top)));
        }
    }
    found
}

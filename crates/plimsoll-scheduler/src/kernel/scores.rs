//! The result of a pass, and the search for its best node.

use super::vector::Vector;
use super::{Columns, Formula, LANE_BITS, coarse, exact};
use crate::sets::{NodeId, NodeSet};

/// The ceiling of a block whose scores have not been worked out.
pub(super) const UNSCORED: i32 = i32::MAX;

/// For one size of pod: where its CPU and memory fit, and each node's weighted resource scores.
#[derive(Default)]
pub(crate) struct Scores {
    pub(crate) fits: NodeSet,
    pub(super) blocks: Vec<Lanes>,
    /// No score in a block is above its ceiling.
    pub(super) ceilings: Vec<i32>,
    /// How to score the blocks that are [`UNSCORED`].
    pub(super) deferred: Option<Formula>,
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

    /// Forgets the last pass, so that each score can be set afresh.
    pub(crate) fn reset(&mut self) {
        self.ceilings.fill(0);
        self.deferred = None;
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

/// The highest score among some nodes of a block, or -1. It also lowers the block's ceiling to the truth.
#[inline(always)]
fn top_of(scores: &mut Scores, block: usize, nodes: u64) -> i32 {
    let (low, high) = scores.blocks[block].0.split_at(32);
    let (mut ceiling, mut top) = (0, -1);
    for lane in 0..32 {
        let masked = |score, bits: u32| if bits & LANE_BITS[lane] as u32 == 0 { -1 } else { score };
        top = top.max(masked(low[lane], nodes as u32).max(masked(high[lane], (nodes >> 32) as u32)));
        ceiling = ceiling.max(low[lane].max(high[lane]));
    }
    scores.ceilings[block] = ceiling;
    top
}

/// The first block, from `start` on and around, with the highest score among `nodes`, if that is above `to_beat`.
#[inline(always)]
pub(super) fn best_block<V: Vector>(
    columns: &Columns,
    scores: &mut Scores,
    nodes: &[u64],
    start: usize,
    to_beat: i32,
) -> Option<(usize, i32)> {
    let (n, mut best, mut found) = (nodes.len().min(scores.blocks.len()), to_beat, None);
    let formula = scores.deferred.clone().unwrap_or_default();
    let (bound, is_plain) = (coarse::Bound::<V>::new(&formula), formula.request == formula.non_zero);
    for i in (start.min(n)..n).chain(0..start.min(n)) {
        if nodes[i] == 0 || scores.ceilings[i] <= best {
            continue;
        }
        if scores.ceilings[i] == UNSCORED {
            let (block, free) = (&columns.coarse[i], columns.least_free[i]);
            let has_room = formula.request[0] <= free[0] && formula.request[1] <= free[1];
            let is_plain = is_plain && has_room && columns.unstated.iter().all(|nodes| nodes.words()[i] == 0);
            let rivals =
                if is_plain { bound.may_beat::<true>(block, best) } else { bound.may_beat::<false>(block, best) };
            if rivals & nodes[i] == 0 {
                continue;
            }
            exact::score_block::<V>(&columns.exact[i], &formula, scores, i);
        }
        let top = top_of(scores, i, nodes[i]);
        if top > best {
            (best, found) = (top, Some((i, top)));
        }
    }
    found
}

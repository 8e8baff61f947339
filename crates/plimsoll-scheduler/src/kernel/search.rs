//! The search of a table of scores for its best node.

use super::columns::Columns;
use super::scores::{Scores, UNSCORED};
use super::vector::{LANE_BITS, Vector};
use super::{LONE_NODE_COST, coarse, exact};
use crate::sets::{BlockId, LANES};

/// The block that holds the best node, and that node's score.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct BestBlock {
    pub(crate) block: BlockId,
    pub(crate) score: i32,
}

/// The first block, from `start` on and around, with the highest score among `nodes`, if that is above `to_beat`.
#[inline(always)]
pub(super) fn best_block<V: Vector>(
    columns: &Columns,
    scores: &mut Scores,
    nodes: &[u64],
    start: BlockId,
    mut to_beat: i32,
) -> Option<BestBlock> {
    let n_blocks = nodes.len().min(scores.blocks.len());
    let start = start.index().min(n_blocks);
    let formula = scores.deferred.clone().unwrap_or_default();
    let bound = coarse::Bound::<V::Shorts>::new(&formula);
    let mut best = None;
    for block in (start..n_blocks).chain(0..start) {
        if nodes[block] == 0 || scores.ceilings[block] <= to_beat {
            continue;
        }
        if scores.ceilings[block] == UNSCORED {
            let has_default_requests = columns.with_default_requests.words()[block] != 0;
            let promising = bound.may_beat(&columns.coarse[block], has_default_requests, to_beat) & nodes[block];
            // A few nodes are cheaper to score one by one than their block is, and most turn out not to win.
            let are_few = (promising.count_ones() as usize) < LANES / LONE_NODE_COST;
            if promising == 0 || (are_few && !exact::beats::<V>(&columns.exact[block], &formula, promising, to_beat)) {
                continue;
            }
            exact::score_block::<V>(&columns.exact[block], &formula, scores, block);
        }
        let score = top_score(scores, block, nodes[block]);
        if score > to_beat {
            to_beat = score;
            best = Some(BestBlock { block: BlockId::new(block), score });
        }
    }
    best
}

/// The highest score among some nodes of a block, or -1. It also lowers the block's ceiling to the truth.
#[inline(always)]
fn top_score(scores: &mut Scores, block: usize, nodes: u64) -> i32 {
    // In two halves, so that a mask is as wide as a score.
    let (low, high) = scores.blocks[block].0.split_at(LANES / 2);
    let mut ceiling = 0;
    let mut top = -1;
    for lane in 0..LANES / 2 {
        let masked = |score, bits: u32| if bits & LANE_BITS[lane] as u32 == 0 { -1 } else { score };
        top = top.max(masked(low[lane], nodes as u32).max(masked(high[lane], (nodes >> 32) as u32)));
        ceiling = ceiling.max(low[lane].max(high[lane]));
    }
    scores.ceilings[block] = ceiling;
    top
}

//! The passes over all nodes that no cache can save, as branch-free vector loops.
//!
//! They find where a pod's CPU and memory fit, work out its resource scores, and search a table of scores for its best
//! node. Each is compiled once for each instruction set, and the best is picked at run time.
//!
//! An array of two in this module holds CPU and then memory.

#![allow(unsafe_code)]

mod coarse;
mod columns;
mod exact;
mod formula;
#[cfg(target_arch = "x86_64")]
mod intrinsics;
mod isa;
mod room;
mod scores;
mod search;
mod shorts;
#[cfg(test)]
mod tests;
pub(crate) mod vector;

pub(crate) use columns::{Columns, NodeAmounts};
pub(crate) use exact::MAX_EXACT;
pub(crate) use formula::Formula;
pub(crate) use isa::{Isa, Level, for_best_isa};
pub(crate) use room::Room;
pub(crate) use scores::Scores;
pub(crate) use search::BestBlock;

use crate::sets::{BlockId, NodeId};

/// Scoring one node by itself costs about as much as scoring this many in a pass over the cluster.
pub(crate) const LONE_NODE_COST: usize = 16;

/// Works out where the pod fits and its scores, for every node.
pub(crate) fn score_cluster(isa: Isa, columns: &Columns, formula: &Formula, scores: &mut Scores) {
    score_blocks(isa, &columns.exact, formula, scores);
}

/// Works out where the pod fits and its scores, for these nodes only.
pub(crate) fn score_nodes(isa: Isa, columns: &Columns, formula: &Formula, nodes: &[NodeId], scores: &mut Scores) {
    score_lanes(isa, &columns.exact, formula, nodes, scores);
}

/// For scores that are used once: works out where the pod fits, and leaves [`best_block`] to score only the blocks
/// that, by a cheaper bound, may hold a better node than it has found so far.
pub(crate) fn score_lazily(isa: Isa, columns: &Columns, formula: &Formula, scores: &mut Scores) {
    if !coarse::applies_to(formula) {
        return score_cluster(isa, columns, formula, scores);
    }
    fit_blocks(isa, &columns.exact, &columns.least_free, formula, scores.fits.words_mut(columns.n_blocks()));
    scores.defer(formula.clone());
}

for_best_isa! {
    fn fit_blocks(blocks: &[exact::Block], least_free: &[[f64; 2]], formula: &Formula, fits: &mut [u64])
        = exact::fit_blocks
}

for_best_isa! {
    fn score_blocks(blocks: &[exact::Block], formula: &Formula, scores: &mut Scores) = exact::score_blocks
}

for_best_isa! {
    fn score_lanes(blocks: &[exact::Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores)
        = exact::score_lanes
}

for_best_isa! {
    /// The first block, from `start` on and around, with the highest score among `nodes`, if that is above `to_beat`.
    pub(crate) fn best_block(columns: &Columns, scores: &mut Scores, nodes: &[u64], start: BlockId, to_beat: i32)
        -> Option<BestBlock> = search::best_block
}

//! The passes over all nodes that no cache can save, as branch-free vector loops.
//!
//! Each is compiled once for each instruction set, and the best is picked at run time.

#![allow(unsafe_code)]

mod coarse;
mod exact;
mod load;
mod scores;
#[cfg(test)]
mod tests;
mod vector;

use std::sync::LazyLock;

pub(crate) use exact::MAX_EXACT;
use exact::{fit_all, score_all, score_some};
use load::score_load;
pub(crate) use load::{LoadBlock, LoadFormula, STEEPNESS};
pub(crate) use scores::Scores;
use scores::best_block;

use crate::sets::{NodeId, NodeSet};

/// The CPU and memory of all nodes, in blocks of 64.
#[derive(Default)]
pub(crate) struct Columns {
    exact: Vec<exact::Block>,
    coarse: Vec<coarse::Block>,
    /// By block, what is free on its fullest node.
    least_free: Vec<[f64; 2]>,
    /// The lanes that hold a node.
    in_use: NodeSet,
    /// By resource, the nodes with a container that requests none of it, and is scored as if it did.
    unstated: [NodeSet; 2],
}

impl Columns {
    pub(crate) fn n_blocks(&self) -> usize {
        self.exact.len()
    }

    /// `resource` is 0 for CPU and 1 for memory.
    pub(crate) fn set(&mut self, node: NodeId, resource: usize, allocatable: f64, requested: f64, non_zero: f64) {
        if self.exact.len() <= node.word() {
            self.exact.resize_with(node.word() + 1, Default::default);
            self.coarse.resize_with(node.word() + 1, Default::default);
            self.least_free.resize(node.word() + 1, [f64::INFINITY; 2]);
        }
        self.in_use.set(node, true);
        self.unstated[resource].set(node, requested != non_zero);
        let (column, least) = (&mut self.exact[node.word()].0[resource], &mut self.least_free[node.word()][resource]);
        let was_fullest = column.free(node.lane()) == *least;
        let percent = 100.0 * column.set(node.lane(), allocatable, requested, non_zero);
        if was_fullest && column.free(node.lane()) > *least {
            let lanes = (0..64).filter(|lane| self.in_use.words()[node.word()] >> lane & 1 == 1);
            *least = lanes.map(|lane| column.free(lane)).fold(f64::INFINITY, f64::min);
        }
        *least = least.min(column.free(node.lane()));
        self.coarse[node.word()].0[resource].set(node.lane(), percent, requested, non_zero);
    }
}

/// A pod's CPU and memory, and how a profile scores them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Formula {
    pub(crate) request: [f64; 2],
    pub(crate) non_zero: [f64; 2],
    pub(crate) most_allocated: bool,
    pub(crate) resource_weights: [f64; 2],
    pub(crate) fit_weight: f64,
    pub(crate) balance_weight: f64,
}

const LANE_BITS: [u64; 64] = {
    let (mut bits, mut i) = ([0; 64], 0);
    while i < 64 {
        bits[i] = 1 << i;
        i += 1;
    }
    bits
};

/// An instruction set that this processor has. Only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa(Level);

#[derive(Clone, Copy, Debug)]
enum Level {
    /// Plain SSE2 on x86-64. On AArch64 the baseline is NEON, with fused multiply-add.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// Defines a method that runs the function of the same name, compiled for the instruction set.
macro_rules! dispatch {
    ($visibility:vis $name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?) => {
        $visibility fn $name(self, $($arg: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            fn avx2($($arg: $type),*) $(-> $result)? {
                $name::<vector::Avx2>($($arg),*)
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512dq,avx512vl,avx2,fma")]
            fn avx512($($arg: $type),*) $(-> $result)? {
                $name::<vector::Avx512>($($arg),*)
            }
            match self.0 {
                Level::Baseline => $name::<vector::Portable>($($arg),*),
                // SAFETY: `available` gives out this level only after it has detected these features.
                #[cfg(target_arch = "x86_64")]
                Level::Avx2 => unsafe { avx2($($arg),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                Level::Avx512 => unsafe { avx512($($arg),*) },
            }
        }
    };
}

impl Isa {
    /// One node by itself costs about as much as this many in a pass.
    pub(crate) const LANES_PER_NODE: usize = 16;

    /// Slowest first.
    pub(crate) fn available() -> Vec<Self> {
        #[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut))]
        let mut found = vec![Self(Level::Baseline)];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            found.push(Self(Level::Avx2));
            if is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl")
            {
                found.push(Self(Level::Avx512));
            }
        }
        found
    }

    pub(crate) fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| Isa::available().pop().unwrap_or(Isa(Level::Baseline)));
        *BEST
    }

    pub(crate) fn score_cluster(self, columns: &Columns, formula: &Formula, scores: &mut Scores) {
        self.score_all(&columns.exact, formula, scores);
    }

    /// For scores that are used once: finds the nodes with room, and leaves [`Self::best_block`] to score only the
    /// blocks that, by a cheaper bound, may hold a better node than it has found so far.
    pub(crate) fn score_lazily(self, columns: &Columns, formula: &Formula, scores: &mut Scores) {
        if !coarse::applies_to(formula) {
            return self.score_cluster(columns, formula, scores);
        }
        self.fit_all(&columns.exact, &columns.least_free, formula, scores.fits.words_mut(columns.n_blocks()));
        scores.ceilings.fill(scores::UNSCORED);
        scores.deferred = Some(formula.clone());
    }

    pub(crate) fn score_nodes(self, columns: &Columns, formula: &Formula, nodes: &[NodeId], scores: &mut Scores) {
        self.score_some(&columns.exact, formula, nodes, scores);
    }

    dispatch!(fit_all(blocks: &[exact::Block], least_free: &[[f64; 2]], formula: &Formula, fits: &mut [u64]));
    dispatch!(score_all(blocks: &[exact::Block], formula: &Formula, scores: &mut Scores));
    dispatch!(score_some(blocks: &[exact::Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores));
    dispatch!(pub(crate) score_load(blocks: &[LoadBlock], pod: &LoadFormula, versions: &mut [u64], scores: &mut Scores));
    dispatch!(pub(crate) best_block(columns: &Columns, scores: &mut Scores, nodes: &[u64], start: usize, to_beat: i32) -> Option<(usize, i32)>);
}

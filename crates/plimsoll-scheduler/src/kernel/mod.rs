//! The passes over all nodes that no cache can save, as branch-free vector loops.
//!
//! Each is compiled once for each instruction set, and the best is picked at run time.

#![allow(unsafe_code)]

mod coarse;
mod exact;
mod scores;
#[cfg(test)]
mod tests;
mod vector;

use std::sync::LazyLock;

use coarse::estimate_all;
pub(crate) use exact::MAX_EXACT;
use exact::{score_all, score_some};
pub(crate) use scores::Scores;
use scores::best_block;

use crate::sets::{NodeId, NodeSet};

/// The CPU and memory of all nodes, in blocks of 64.
#[derive(Default)]
pub(crate) struct Columns {
    exact: Vec<exact::Block>,
    coarse: Vec<coarse::Block>,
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
        }
        let percent = 100.0 * self.exact[node.word()].0[resource].set(node.lane(), allocatable, requested, non_zero);
        self.coarse[node.word()].0[resource].set(node.lane(), percent, requested, non_zero);
        self.coarse[node.word()].1 |= 1 << node.lane();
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

    /// Scores every node: in `f32`, which is twice as fast, and then exactly where that was too close to call.
    pub(crate) fn score_cluster(self, columns: &Columns, formula: &Formula, scores: &mut Scores) {
        let mut unsure = NodeSet::new();
        if coarse::applies_to(formula) {
            self.estimate_all(&columns.coarse, formula, scores, unsure.words_mut(columns.n_blocks()));
            if unsure.len() <= columns.n_blocks() * 64 / Self::LANES_PER_NODE {
                return self.score_nodes(columns, formula, &unsure.iter().collect::<Vec<_>>(), scores);
            }
        }
        self.score_all(&columns.exact, formula, scores);
    }

    pub(crate) fn score_nodes(self, columns: &Columns, formula: &Formula, nodes: &[NodeId], scores: &mut Scores) {
        self.score_some(&columns.exact, formula, nodes, scores);
    }

    dispatch!(estimate_all(blocks: &[coarse::Block], formula: &Formula, scores: &mut Scores, unsure: &mut [u64]));
    dispatch!(score_all(blocks: &[exact::Block], formula: &Formula, scores: &mut Scores));
    dispatch!(score_some(blocks: &[exact::Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores));
    dispatch!(pub(crate) best_block(scores: &mut Scores, nodes: &[u64], start: usize, to_beat: i32) -> Option<(usize, i32)>);
}

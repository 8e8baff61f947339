//! The two passes over all nodes that no cache can save, as branch-free loops that the compiler vectorises.
//!
//! Each is compiled once for each instruction set, and the best is picked at run time. They work in `f64` and give
//! exactly the integers of kube-scheduler's formulas for amounts up to [`MAX_EXACT`].

#![allow(unsafe_code)]

use std::sync::LazyLock;

use crate::sets::{NodeId, NodeSet};

/// 16 TiB. Up to here, the error of a multiplication by a reciprocal cannot reach the next integer.
pub(crate) const MAX_EXACT: i64 = 1 << 44;

/// CPU and memory of 64 nodes.
#[derive(Clone, Default)]
pub(crate) struct Block(pub(crate) [Column; 2]);

#[derive(Clone)]
#[repr(C, align(64))]
pub(crate) struct Column {
    allocatable: [f64; 64],
    reciprocal: [f64; 64],
    requested: [f64; 64],
    non_zero: [f64; 64],
}

impl Default for Column {
    fn default() -> Self {
        Self { allocatable: [1.0; 64], reciprocal: [1.0; 64], requested: [0.0; 64], non_zero: [0.0; 64] }
    }
}

impl Column {
    pub(crate) fn set(&mut self, lane: usize, allocatable: f64, requested: f64, non_zero: f64) {
        let allocatable = allocatable.max(1.0);
        if self.allocatable[lane] != allocatable {
            (self.allocatable[lane], self.reciprocal[lane]) = (allocatable, 1.0 / allocatable);
        }
        (self.requested[lane], self.non_zero[lane]) = (requested, non_zero);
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

/// For one size of pod: where its CPU and memory fit, and each node's weighted resource scores.
#[derive(Default)]
pub(crate) struct Scores {
    pub(crate) fits: NodeSet,
    blocks: Vec<Lanes>,
    /// No score in a block is above its ceiling.
    ceilings: Vec<i32>,
}

#[derive(Clone)]
#[repr(align(64))]
struct Lanes([i32; 64]);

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

/// Constants of a pass that follow from its [`Formula`].
struct Prepared {
    /// The request, or minus infinity for none: a pod that asks for nothing fits an overfull node.
    needs: [f64; 2],
    /// A node's share of 100 is `(allocatable * from + used * sign) / allocatable`.
    from: f64,
    sign: f64,
    weight_reciprocal: f64,
}

impl Formula {
    #[inline(always)]
    fn prepare(&self) -> Prepared {
        let (from, sign) = if self.most_allocated { (0.0, 100.0) } else { (100.0, -100.0) };
        Prepared {
            needs: self.request.map(|amount| if amount > 0.0 { amount } else { f64::NEG_INFINITY }),
            from,
            sign,
            weight_reciprocal: 1.0 / (self.resource_weights[0] + self.resource_weights[1]).max(1.0),
        }
    }
}

/// `a * b + c`. Without the instruction, `mul_add` is a slow library call.
#[inline(always)]
fn mul_add<const FMA: bool>(a: f64, b: f64, c: f64) -> f64 {
    if FMA { a.mul_add(b, c) } else { a * b + c }
}

/// One instruction, where `f64::min` must also handle NaN.
#[inline(always)]
fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// Adding this to a small number leaves the nearest integer in the low bits.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

#[inline(always)]
fn floor<const FMA: bool>(x: f64) -> f64 {
    if FMA {
        return x.floor();
    }
    let nearest = (x + TWO_TO_52) - TWO_TO_52;
    if nearest > x { nearest - 1.0 } else { nearest }
}

/// One resource on one node: whether it fits, its NodeResourcesFit score, and the fraction requested.
#[inline(always)]
fn resource<const FMA: bool>(column: &Column, lane: usize, i: usize, f: &Formula, p: &Prepared) -> (bool, f64, f64) {
    let (allocatable, reciprocal) = (column.allocatable[lane], column.reciprocal[lane]);
    let used = min(column.non_zero[lane] + f.non_zero[i], allocatable);
    // The half keeps an exact quotient clear of the integer below, and is too small to carry any other over.
    let score = floor::<FMA>(mul_add::<FMA>(used, p.sign, mul_add::<FMA>(allocatable, p.from, 0.5)) * reciprocal);
    let requested = min(column.requested[lane] + f.request[i], allocatable);
    let fraction = if FMA {
        // Markstein's correction step gives the correctly rounded quotient, in a fraction of a division's time.
        let estimate = requested * reciprocal;
        estimate.mul_add(-allocatable, requested).mul_add(reciprocal, estimate)
    } else {
        requested / allocatable
    };
    (column.requested[lane] + p.needs[i] <= allocatable, score, fraction)
}

#[inline(always)]
fn lane<const FMA: bool>(block: &Block, lane: usize, f: &Formula, p: &Prepared) -> (bool, i32) {
    let (cpu_fits, cpu_score, cpu_fraction) = resource::<FMA>(&block.0[0], lane, 0, f, p);
    let (memory_fits, memory_score, memory_fraction) = resource::<FMA>(&block.0[1], lane, 1, f, p);
    let weighted =
        mul_add::<FMA>(cpu_score, f.resource_weights[0], mul_add::<FMA>(memory_score, f.resource_weights[1], 0.5));
    let fit = floor::<FMA>(weighted * p.weight_reciprocal);
    let balance = floor::<FMA>(mul_add::<FMA>((cpu_fraction - memory_fraction).abs(), -0.5, 1.0) * 100.0);
    let total = mul_add::<FMA>(fit, f.fit_weight, mul_add::<FMA>(balance, f.balance_weight, TWO_TO_52));
    (cpu_fits & memory_fits, total.to_bits() as i32)
}

#[inline(always)]
fn score_all<const FMA: bool>(blocks: &[Block], formula: &Formula, scores: &mut Scores) {
    let (formula, prepared) = (&formula.clone(), formula.prepare());
    let outputs = scores.blocks.iter_mut().zip(&mut scores.ceilings).zip(scores.fits.words_mut(blocks.len()));
    for (block, ((lanes, ceiling), word)) in blocks.iter().zip(outputs) {
        let mut bits = 0;
        for (i, out) in lanes.0.iter_mut().enumerate() {
            let (fits, score) = lane::<FMA>(block, i, formula, &prepared);
            *out = score;
            bits |= if fits { LANE_BITS[i] } else { 0 };
        }
        (*word, *ceiling) = (bits, lanes.0.iter().fold(0, |a, b| a.max(*b)));
    }
}

#[inline(always)]
fn score_some<const FMA: bool>(blocks: &[Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores) {
    let prepared = formula.prepare();
    for &node in nodes {
        let (fits, score) = lane::<FMA>(&blocks[node.word()], node.lane(), formula, &prepared);
        scores.set(node, fits, score);
    }
}

const LANE_BITS: [u64; 64] = {
    let (mut bits, mut i) = ([0; 64], 0);
    while i < 64 {
        bits[i] = 1 << i;
        i += 1;
    }
    bits
};

/// The first block, from `start` on and around, with the highest score among `nodes`, if that is above `to_beat`.
#[inline(always)]
fn best_block<const FMA: bool>(scores: &mut Scores, nodes: &[u64], start: usize, to_beat: i32) -> Option<(usize, i32)> {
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
    ($name:ident($($arg:ident: $type:ty),*) $(-> $result:ty)?) => {
        pub(crate) fn $name(self, $($arg: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            fn avx2($($arg: $type),*) $(-> $result)? {
                $name::<true>($($arg),*)
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512dq,avx512vl,avx2,fma")]
            fn avx512($($arg: $type),*) $(-> $result)? {
                $name::<true>($($arg),*)
            }
            match self.0 {
                Level::Baseline => $name::<{ cfg!(target_arch = "aarch64") }>($($arg),*),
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

    dispatch!(score_all(blocks: &[Block], formula: &Formula, scores: &mut Scores));
    dispatch!(score_some(blocks: &[Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores));
    dispatch!(best_block(scores: &mut Scores, nodes: &[u64], start: usize, to_beat: i32) -> Option<(usize, i32)>);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sizes from one unit to the limit, and amounts on and beside the edges of the integer formulas.
    fn amount(rng: &mut fastrand::Rng, allocatable: i64) -> i64 {
        match rng.u8(..4) {
            0 => 0,
            1 => rng.i64(0..=allocatable),
            _ => (allocatable * rng.i64(0..=105) / 100 + rng.i64(-1..=1)).max(0),
        }
    }

    #[test]
    fn every_instruction_set_gives_the_integers_of_the_plain_formula() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..1500 {
            let bits = rng.u32(0..=44);
            let (request, weights) =
                ([0, 1].map(|_| rng.i64(0..3) * rng.i64(0..1 << (bits / 2))), [rng.i64(0..=100), rng.i64(1..=100)]);
            let formula = Formula {
                request: request.map(|n| n as f64),
                non_zero: request.map(|n| n as f64),
                most_allocated: rng.bool(),
                resource_weights: weights.map(|n| n as f64),
                fit_weight: 1000.0,
                balance_weight: 1.0,
            };
            let (mut block, mut expected) = (Block::default(), Vec::new());
            for lane in 0..64 {
                let [cpu, memory] = [0, 1].map(|i| {
                    let most =
                        if rng.bool() { rng.i64(1..=1 << bits) } else { (rng.i64(1..=1 << bits) / 100 * 100).max(1) };
                    let [requested, non_zero] = [0, 1].map(|_| (amount(&mut rng, most) - request[i]).max(0));
                    block.0[i].set(lane, most as f64, requested as f64, non_zero as f64);
                    let used = (non_zero + request[i]).min(most);
                    let score = if formula.most_allocated { used } else { most - used } * 100 / most;
                    let fraction = ((requested + request[i]) as f64 / most as f64).min(1.0);
                    (request[i] == 0 || requested + request[i] <= most, score * weights[i], fraction)
                });
                let balance = ((1.0 - ((cpu.2 - memory.2) / 2.0).abs()) * 100.0) as i64;
                expected.push((
                    cpu.0 && memory.0,
                    ((cpu.1 + memory.1) / (weights[0] + weights[1]) * 1000 + balance) as i32,
                ));
            }
            let (blocks, nodes) = ([block], (0..64).map(NodeId::new).collect::<Vec<_>>());
            for isa in Isa::available() {
                let (mut all, mut some) = (Scores::default(), Scores::default());
                all.resize(1);
                some.resize(1);
                isa.score_all(&blocks, &formula, &mut all);
                isa.score_some(&blocks, &formula, &nodes, &mut some);
                for scores in [&mut all, &mut some] {
                    let got: Vec<_> = nodes.iter().map(|n| (scores.fits.contains(*n), scores.get(*n))).collect();
                    assert_eq!(got, expected, "{isa:?}");
                    let mask = rng.u64(..) | 1;
                    let top = (0..64).filter(|i| mask >> i & 1 == 1).map(|i| expected[i].1).max();
                    assert_eq!(isa.best_block(scores, &[mask], 0, -1), top.map(|top| (0, top)));
                }
            }
        }
    }
}

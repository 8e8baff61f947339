//! The resource scores in `f64`, which gives exactly the integers of kube-scheduler's formulas.

use super::vector::Vector;
use super::{Formula, LANE_BITS, Scores};
use crate::sets::NodeId;

/// 16 TiB. Up to here, the error of a multiplication by a reciprocal cannot reach the next integer.
pub(crate) const MAX_EXACT: i64 = 1 << 44;

/// CPU and memory of 64 nodes.
#[derive(Clone, Default)]
pub(super) struct Block(pub(super) [Column; 2]);

#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Column {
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
    #[inline(always)]
    pub(super) fn free(&self, lane: usize) -> f64 {
        self.allocatable[lane] - self.requested[lane]
    }

    /// Returns the reciprocal of `allocatable`.
    pub(super) fn set(&mut self, lane: usize, allocatable: f64, requested: f64, non_zero: f64) -> f64 {
        let allocatable = allocatable.max(1.0);
        if self.allocatable[lane] != allocatable {
            (self.allocatable[lane], self.reciprocal[lane]) = (allocatable, 1.0 / allocatable);
        }
        (self.requested[lane], self.non_zero[lane]) = (requested, non_zero);
        self.reciprocal[lane]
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
fn mul_add<V: Vector>(a: f64, b: f64, c: f64) -> f64 {
    if V::FMA { a.mul_add(b, c) } else { a * b + c }
}

/// One instruction, where `f64::min` must also handle NaN.
#[inline(always)]
fn min(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}

/// Adding this to a small number leaves the nearest integer in the low bits.
const TWO_TO_52: f64 = (1u64 << 52) as f64;

#[inline(always)]
fn floor<V: Vector>(x: f64) -> f64 {
    if V::FMA {
        return x.floor();
    }
    let nearest = (x + TWO_TO_52) - TWO_TO_52;
    if nearest > x { nearest - 1.0 } else { nearest }
}

/// One resource on one node: whether it fits, its NodeResourcesFit score, and the fraction requested.
#[inline(always)]
fn resource<V: Vector>(column: &Column, lane: usize, i: usize, f: &Formula, p: &Prepared) -> (bool, f64, f64) {
    let (allocatable, reciprocal) = (column.allocatable[lane], column.reciprocal[lane]);
    let used = min(column.non_zero[lane] + f.non_zero[i], allocatable);
    // The half keeps an exact quotient clear of the integer below, and is too small to carry any other over.
    let score = floor::<V>(mul_add::<V>(used, p.sign, mul_add::<V>(allocatable, p.from, 0.5)) * reciprocal);
    let requested = min(column.requested[lane] + f.request[i], allocatable);
    let fraction = if V::FMA {
        // Markstein's correction step gives the correctly rounded quotient, in a fraction of a division's time.
        let estimate = requested * reciprocal;
        estimate.mul_add(-allocatable, requested).mul_add(reciprocal, estimate)
    } else {
        requested / allocatable
    };
    (column.requested[lane] + p.needs[i] <= allocatable, score, fraction)
}

#[inline(always)]
fn lane<V: Vector>(block: &Block, lane: usize, f: &Formula, p: &Prepared) -> (bool, i32) {
    let (cpu_fits, cpu_score, cpu_fraction) = resource::<V>(&block.0[0], lane, 0, f, p);
    let (memory_fits, memory_score, memory_fraction) = resource::<V>(&block.0[1], lane, 1, f, p);
    let weighted =
        mul_add::<V>(cpu_score, f.resource_weights[0], mul_add::<V>(memory_score, f.resource_weights[1], 0.5));
    let fit = floor::<V>(weighted * p.weight_reciprocal);
    let balance = floor::<V>(mul_add::<V>((cpu_fraction - memory_fraction).abs(), -0.5, 1.0) * 100.0);
    let total = mul_add::<V>(fit, f.fit_weight, mul_add::<V>(balance, f.balance_weight, TWO_TO_52));
    (cpu_fits & memory_fits, total.to_bits() as i32)
}

/// Works out the scores of one block, and returns which of its nodes have room.
#[inline(always)]
pub(super) fn score_block<V: Vector>(block: &Block, formula: &Formula, scores: &mut Scores, i: usize) -> u64 {
    let (formula, prepared, lanes, mut bits) = (&formula.clone(), formula.prepare(), &mut scores.blocks[i].0, 0);
    for (i, out) in lanes.iter_mut().enumerate() {
        let (fits, score) = lane::<V>(block, i, formula, &prepared);
        *out = score;
        bits |= if fits { LANE_BITS[i] } else { 0 };
    }
    scores.ceilings[i] = lanes.iter().fold(0, |a, b| a.max(*b));
    bits
}

#[inline(always)]
pub(super) fn score_all<V: Vector>(blocks: &[Block], formula: &Formula, scores: &mut Scores) {
    for (i, block) in blocks.iter().enumerate() {
        scores.fits.words_mut(blocks.len())[i] = score_block::<V>(block, formula, scores, i);
    }
}

/// Finds the nodes with room, and no scores. A block in which every node has room is not read.
#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "every kernel is dispatched alike")]
pub(super) fn fit_all<V>(blocks: &[Block], least_free: &[[f64; 2]], formula: &Formula, fits: &mut [u64]) {
    let needs = formula.prepare().needs;
    fits.fill(u64::MAX);
    for (i, least_free) in least_free.iter().enumerate() {
        if needs[0] > least_free[0] || needs[1] > least_free[1] {
            let [cpu, memory] = &blocks[i].0;
            let has_room = |lane| (needs[0] <= cpu.free(lane)) & (needs[1] <= memory.free(lane));
            fits[i] = (0..64).fold(0, |bits, lane| bits | if has_room(lane) { LANE_BITS[lane] } else { 0 });
        }
    }
}

#[inline(always)]
pub(super) fn score_some<V: Vector>(blocks: &[Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores) {
    let prepared = formula.prepare();
    for &node in nodes {
        let (fits, score) = lane::<V>(&blocks[node.word()], node.lane(), formula, &prepared);
        scores.set(node, fits, score);
    }
}

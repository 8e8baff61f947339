//! The resource scores in `f64`, which gives exactly the integers of kube-scheduler's formulas.

use super::formula::Formula;
use super::scores::Scores;
use super::vector::{LANE_BITS, Vector};
use crate::sets::{LANES, NodeId};

/// 16 TiB. Up to here, the error of a multiplication by a reciprocal cannot reach the next integer.
pub(crate) const MAX_EXACT: i64 = 1 << 44;

/// The CPU and memory of a block of nodes, and their offsets.
#[derive(Clone, Default)]
pub(super) struct Block(pub(super) [Column; 2], pub(super) Offsets);

/// For each node, what its balance with a pod is added to before it is halved, where the change of balance is scored.
#[derive(Clone)]
#[repr(align(64))]
pub(super) struct Offsets(pub(super) [f32; LANES]);

impl Default for Offsets {
    fn default() -> Self {
        Self([0.0; LANES])
    }
}

impl Block {
    /// Works the node's offset out again after a change, and returns it. `50 + (50 + with - without) / 2` is the score.
    pub(super) fn update_offset(&mut self, lane: usize) -> u16 {
        let [cpu, memory] =
            self.0.each_ref().map(|it| min(it.requested[lane], it.allocatable[lane]) / it.allocatable[lane]);
        let offset = 150 - ((1.0 - ((cpu - memory) / 2.0).abs()) * 100.0) as u16;
        self.1.0[lane] = offset.into();
        offset
    }
}

/// One resource of a block of nodes.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Column {
    allocatable: [f64; LANES],
    reciprocal: [f64; LANES],
    requested: [f64; LANES],
    non_zero: [f64; LANES],
}

impl Default for Column {
    fn default() -> Self {
        Self { allocatable: [1.0; LANES], reciprocal: [1.0; LANES], requested: [0.0; LANES], non_zero: [0.0; LANES] }
    }
}

impl Column {
    #[inline(always)]
    pub(super) fn free(&self, lane: usize) -> f64 {
        self.allocatable[lane] - self.requested[lane]
    }

    #[inline(always)]
    pub(super) fn allocatable(&self, lane: usize) -> f64 {
        self.allocatable[lane]
    }

    pub(super) fn set(&mut self, lane: usize, allocatable: f64, requested: f64, non_zero: f64) {
        let allocatable = allocatable.max(1.0);
        if self.allocatable[lane] != allocatable {
            self.allocatable[lane] = allocatable;
            self.reciprocal[lane] = 1.0 / allocatable;
        }
        self.requested[lane] = requested;
        self.non_zero[lane] = non_zero;
    }
}

/// A [`Formula`], with the constants of a pass that follow from it.
struct Pass {
    formula: Formula,
    /// The request, or minus infinity for none: a pod that asks for nothing fits an overfull node.
    needs: [f64; 2],
    /// A resource's NodeResourcesFit score is `(allocatable * base + used * slope) / allocatable`.
    base: f64,
    slope: f64,
    /// One over the sum of the resources' weights.
    weight_reciprocal: f64,
}

/// What one resource of one node comes to, with the pod there.
struct ResourceResult {
    fits: bool,
    fit_score: f64,
    fraction_requested: f64,
}

/// What one node comes to, with the pod there.
struct NodeResult {
    fits: bool,
    /// Both plugins' scores, weighted.
    score: i32,
}

impl Pass {
    #[inline(always)]
    fn new(formula: &Formula) -> Self {
        Self {
            formula: formula.clone(),
            needs: formula.request.map(|amount| if amount > 0.0 { amount } else { f64::NEG_INFINITY }),
            base: if formula.most_allocated { 0.0 } else { 100.0 },
            slope: if formula.most_allocated { 100.0 } else { -100.0 },
            weight_reciprocal: 1.0 / (formula.resource_weights[0] + formula.resource_weights[1]).max(1.0),
        }
    }

    #[inline(always)]
    fn resource<V: Vector>(&self, block: &Block, lane: usize, resource: usize) -> ResourceResult {
        let column = &block.0[resource];
        let allocatable = column.allocatable[lane];
        let reciprocal = column.reciprocal[lane];
        let used = min(column.non_zero[lane] + self.formula.non_zero[resource], allocatable);
        // The half keeps an exact quotient clear of the integer below, and is too small to carry any other over.
        let numerator = mul_add::<V>(used, self.slope, mul_add::<V>(allocatable, self.base, 0.5));
        let requested = min(column.requested[lane] + self.formula.request[resource], allocatable);
        let fraction_requested = if V::FMA {
            // Markstein's correction step gives the correctly rounded quotient, in a fraction of a division's time.
            let estimate = requested * reciprocal;
            estimate.mul_add(-allocatable, requested).mul_add(reciprocal, estimate)
        } else {
            requested / allocatable
        };
        ResourceResult {
            fits: column.requested[lane] + self.needs[resource] <= allocatable,
            fit_score: floor::<V>(numerator * reciprocal),
            fraction_requested,
        }
    }

    #[inline(always)]
    fn node<V: Vector>(&self, block: &Block, lane: usize) -> NodeResult {
        let Formula { resource_weights: [cpu_weight, memory_weight], fit_weight, balance_weight, .. } = self.formula;
        let cpu = self.resource::<V>(block, lane, 0);
        let memory = self.resource::<V>(block, lane, 1);
        let weighted = mul_add::<V>(cpu.fit_score, cpu_weight, mul_add::<V>(memory.fit_score, memory_weight, 0.5));
        let fit = floor::<V>(weighted * self.weight_reciprocal);
        let imbalance = (cpu.fraction_requested - memory.fraction_requested).abs();
        let balance = floor::<V>(mul_add::<V>(imbalance, -0.5, 1.0) * 100.0);
        let change = floor::<V>((balance + f64::from(block.1.0[lane])) * 0.5);
        let balance = if self.formula.scores_change_of_balance { change } else { balance };
        let total = mul_add::<V>(fit, fit_weight, mul_add::<V>(balance, balance_weight, TWO_TO_52));
        NodeResult { fits: cpu.fits & memory.fits, score: total.to_bits() as i32 }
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

/// Processors without fused multiply-add have no instruction for this either.
#[inline(always)]
fn floor<V: Vector>(x: f64) -> f64 {
    if V::FMA {
        return x.floor();
    }
    let nearest = (x + TWO_TO_52) - TWO_TO_52;
    if nearest > x { nearest - 1.0 } else { nearest }
}

/// Works out the scores of the block at this position, and returns a bit for each of its nodes that has room.
#[inline(always)]
pub(super) fn score_block<V: Vector>(block: &Block, formula: &Formula, scores: &mut Scores, position: usize) -> u64 {
    let pass = Pass::new(formula);
    let lanes = &mut scores.blocks[position].0;
    let mut fits = 0;
    for (lane, score) in lanes.iter_mut().enumerate() {
        let node = pass.node::<V>(block, lane);
        *score = node.score;
        fits |= if node.fits { LANE_BITS[lane] } else { 0 };
    }
    scores.ceilings[position] = lanes.iter().fold(0, |ceiling, score| ceiling.max(*score));
    fits
}

/// Whether the node of any of these lanes scores more than `to_beat`.
#[inline(always)]
pub(super) fn beats<V: Vector>(block: &Block, formula: &Formula, mut lanes: u64, to_beat: i32) -> bool {
    let pass = Pass::new(formula);
    while lanes != 0 {
        if pass.node::<V>(block, lanes.trailing_zeros() as usize).score > to_beat {
            return true;
        }
        lanes &= lanes - 1;
    }
    false
}

/// Works out where the pod fits and its scores, for every block.
#[inline(always)]
pub(super) fn score_blocks<V: Vector>(blocks: &[Block], formula: &Formula, scores: &mut Scores) {
    for (position, block) in blocks.iter().enumerate() {
        scores.fits.words_mut(blocks.len())[position] = score_block::<V>(block, formula, scores, position);
    }
}

/// Works out where the pod fits, and no scores. A block in which every node has room is not read.
#[inline(always)]
#[allow(clippy::extra_unused_type_parameters, reason = "every kernel is dispatched alike")]
pub(super) fn fit_blocks<V>(blocks: &[Block], least_free: &[[f64; 2]], formula: &Formula, fits: &mut [u64]) {
    let [cpu_needed, memory_needed] = Pass::new(formula).needs;
    fits.fill(u64::MAX);
    for (position, &[least_cpu, least_memory]) in least_free.iter().enumerate() {
        if cpu_needed > least_cpu || memory_needed > least_memory {
            let [cpu, memory] = &blocks[position].0;
            let has_room = |lane| (cpu_needed <= cpu.free(lane)) & (memory_needed <= memory.free(lane));
            fits[position] = (0..LANES).fold(0, |bits, lane| bits | if has_room(lane) { LANE_BITS[lane] } else { 0 });
        }
    }
}

/// Works out where the pod fits and its scores, node by node.
#[inline(always)]
pub(super) fn score_lanes<V: Vector>(blocks: &[Block], formula: &Formula, nodes: &[NodeId], scores: &mut Scores) {
    let pass = Pass::new(formula);
    for &node in nodes {
        let result = pass.node::<V>(&blocks[node.word()], node.lane());
        scores.set(node, result.fits, result.score);
    }
}

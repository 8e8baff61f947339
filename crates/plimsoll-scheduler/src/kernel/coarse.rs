//! The resource scores in `f32`, for twice the lanes and a third of the memory traffic.
//!
//! Every quantity here is a percentage, off by less than 0.00004. A result stands only where each number that was
//! rounded to get it is further than [`MARGIN`] from an integer; the other nodes are marked for the exact kernel.

use super::vector::Vector;
use super::{Formula, Scores};

const MARGIN: f32 = 0.0002;
/// Adding this to a small number and taking it away again rounds it to the nearest integer.
const ROUNDER: f32 = (3 << 22) as f32;

/// CPU and memory of 64 nodes, and a bit for each lane that is in use.
#[derive(Clone, Default)]
pub(super) struct Block(pub(super) [Column; 2], pub(super) u64);

#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Column {
    /// What one unit is of the node.
    unit: [f32; 64],
    requested: [f32; 64],
    non_zero: [f32; 64],
}

impl Default for Column {
    fn default() -> Self {
        Self { unit: [0.0; 64], requested: [0.0; 64], non_zero: [0.0; 64] }
    }
}

impl Column {
    pub(super) fn set(&mut self, lane: usize, unit: f64, requested: f64, non_zero: f64) {
        self.unit[lane] = unit as f32;
        (self.requested[lane], self.non_zero[lane]) = ((requested * unit) as f32, (non_zero * unit) as f32);
    }
}

/// Whether the weighted sums stay exact in 24 bits.
pub(super) fn applies_to(formula: &Formula) -> bool {
    formula.resource_weights[0] + formula.resource_weights[1] <= 1000.0
        && formula.fit_weight + formula.balance_weight <= 10_000.0
}

/// For `x - 0.5`: the floor of `x`, and a doubt that nears 0.5 as `x` nears an integer.
#[inline(always)]
fn floor<V: Vector>(less_a_half: V) -> (V, V) {
    let floor = less_a_half.add(V::splat(ROUNDER)).sub(V::splat(ROUNDER));
    (floor, less_a_half.sub(floor).abs())
}

/// The pod's side of one resource.
struct Ask<V> {
    request: V,
    non_zero: V,
    weight: V,
    /// How full the node may be with the pod on it. A pod that asks for nothing fits an overfull node.
    room: V,
}

struct Estimate<V> {
    spare: V,
    requested: V,
    score: V,
    doubt: V,
}

impl<V: Vector> Ask<V> {
    #[inline(always)]
    fn new(formula: &Formula, i: usize) -> Self {
        Self {
            request: V::splat(formula.request[i] as f32),
            non_zero: V::splat(formula.non_zero[i] as f32),
            weight: V::splat(formula.resource_weights[i] as f32),
            room: V::splat(if formula.request[i] > 0.0 { 100.0 } else { f32::MAX }),
        }
    }

    /// The NodeResourcesFit score is the floor of `from + 0.5 + sign * used`.
    #[inline(always)]
    fn on(&self, column: &Column, at: usize, from: V, sign: V) -> Estimate<V> {
        let unit = V::load(&column.unit[at..]);
        let requested = self.request.mul_add(unit, V::load(&column.requested[at..]));
        let used = self.non_zero.mul_add(unit, V::load(&column.non_zero[at..])).min(V::splat(100.5));
        let (score, doubt) = floor(used.mul_add(sign, from));
        Estimate {
            spare: self.room.sub(requested),
            requested: requested.min(V::splat(100.0)),
            score: score.max(V::splat(0.0)),
            doubt,
        }
    }
}

#[inline(always)]
pub(super) fn estimate_all<V: Vector>(blocks: &[Block], formula: &Formula, scores: &mut Scores, unsure: &mut [u64]) {
    let asks = [Ask::<V>::new(formula, 0), Ask::new(formula, 1)];
    let (from, sign) = if formula.most_allocated { (-0.5, 1.0) } else { (99.5, -1.0) };
    let (from, sign, half, zero) = (V::splat(from), V::splat(sign), V::splat(0.5), V::splat(0.0));
    let per_weight = V::splat(1.0 / (formula.resource_weights[0] + formula.resource_weights[1]).max(1.0) as f32);
    let (fit_weight, balance_weight) = (V::splat(formula.fit_weight as f32), V::splat(formula.balance_weight as f32));

    let outputs =
        scores.blocks.iter_mut().zip(&mut scores.ceilings).zip(scores.fits.words_mut(blocks.len())).zip(unsure);
    for (block, (((lanes, ceiling), fits), unsure)) in blocks.iter().zip(outputs) {
        let (mut top, mut fitting, mut doubted) = (zero, 0, 0);
        for i in 0..64 / V::LANES {
            let at = i * V::LANES;
            let (cpu, memory) = (asks[0].on(&block.0[0], at, from, sign), asks[1].on(&block.0[1], at, from, sign));
            let (balance, doubt) =
                floor(cpu.requested.sub(memory.requested).abs().mul_add(V::splat(-0.5), V::splat(99.5)));
            // The half keeps an exact mean clear of the integer below.
            let weighted = cpu.score.mul_add(asks[0].weight, memory.score.mul_add(asks[1].weight, half));
            let (fit, _) = floor(weighted.mul_add(per_weight, V::splat(-0.5)));
            let total = fit.mul_add(fit_weight, balance.mul_add(balance_weight, zero));
            let spare = cpu.spare.min(memory.spare);
            let doubt = cpu.doubt.max(memory.doubt).max(doubt.min(balance_weight).max(half.sub(spare.abs())));
            total.store(&mut lanes.0[at..]);
            top = top.max(total);
            fitting |= spare.above(zero) << at;
            doubted |= doubt.above(V::splat(0.5 - MARGIN)) << at;
        }
        let mut tops = [0; 16];
        top.store(&mut tops);
        (*ceiling, *fits, *unsure) = (tops.into_iter().fold(0, i32::max), fitting, doubted & block.1);
    }
}

//! An upper bound on the resource scores in `f32`, for twice the lanes and a third of the memory traffic.
//!
//! Every quantity here is a percentage, off by less than 0.00004, and [`MARGIN`] is added before each rounding down.
//! So the bound is never below the score, and is above it only for a node within the margin of a whole percent.

use super::Formula;
use super::vector::Vector;

const MARGIN: f32 = 0.0002;
/// Adding this to a small number and taking it away again rounds it to the nearest integer.
const ROUNDER: f32 = (3 << 22) as f32;

/// CPU and memory of 64 nodes.
#[derive(Clone, Default)]
pub(super) struct Block(pub(super) [Column; 2]);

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
    formula.fit_weight + formula.balance_weight <= 10_000.0
}

/// The floor of `x`, given `x - 0.5`.
#[inline(always)]
fn floor<V: Vector>(less_a_half: V) -> V {
    less_a_half.add(V::splat(ROUNDER)).sub(V::splat(ROUNDER))
}

/// A [`Formula`] in every lane.
pub(super) struct Bound<V> {
    request: [V; 2],
    non_zero: [V; 2],
    /// Each resource's share of the weighted mean.
    shares: [V; 2],
    /// Keeps a mean that is a whole number clear of the one below, and takes off the half that `floor` wants.
    mean_offset: V,
    /// A resource's NodeResourcesFit score is the floor of `from + 0.5 + sign * used`.
    from: V,
    sign: V,
    fit_weight: V,
    balance_weight: V,
}

impl<V: Vector> Bound<V> {
    #[inline(always)]
    pub(super) fn new(formula: &Formula) -> Self {
        let (weights, (from, sign)) =
            (formula.resource_weights, if formula.most_allocated { (-0.5, 1.0) } else { (99.5, -1.0) });
        let sum = (weights[0] + weights[1]).max(1.0);
        Self {
            request: [V::splat(formula.request[0] as f32), V::splat(formula.request[1] as f32)],
            non_zero: [V::splat(formula.non_zero[0] as f32), V::splat(formula.non_zero[1] as f32)],
            shares: [V::splat((weights[0] / sum) as f32), V::splat((weights[1] / sum) as f32)],
            mean_offset: V::splat(MARGIN - 0.5),
            from: V::splat(from + MARGIN),
            sign: V::splat(sign),
            fit_weight: V::splat(formula.fit_weight as f32),
            balance_weight: V::splat(formula.balance_weight as f32),
        }
    }

    /// One resource: the percentage requested, and its NodeResourcesFit score.
    #[inline(always)]
    fn resource<const PLAIN: bool>(&self, block: &Block, i: usize, at: usize) -> (V, V) {
        let (column, full) = (&block.0[i], V::splat(100.0));
        let unit = V::load(&column.unit[at..]);
        if PLAIN {
            let requested = self.request[i].mul_add(unit, V::load(&column.requested[at..]));
            return (requested, floor(requested.mul_add(self.sign, self.from)));
        }
        let used = self.non_zero[i].mul_add(unit, V::load(&column.non_zero[at..])).min(full);
        (
            self.request[i].mul_add(unit, V::load(&column.requested[at..])).min(full),
            floor(used.mul_add(self.sign, self.from)),
        )
    }

    /// A bit for each node that may score more than `to_beat`. `PLAIN` promises that the pod fits on all of them, and
    /// that it and their pods state their requests, so that one percentage serves both plugins.
    #[inline(always)]
    pub(super) fn may_beat<const PLAIN: bool>(&self, block: &Block, to_beat: i32) -> u64 {
        let (to_beat, mut bits) = (V::splat(-(to_beat as f32)), 0);
        for i in 0..64 / V::LANES {
            let at = i * V::LANES;
            let (cpu, memory) = (self.resource::<PLAIN>(block, 0, at), self.resource::<PLAIN>(block, 1, at));
            let balance = floor(cpu.0.sub(memory.0).abs().mul_add(V::splat(-0.5), V::splat(99.5 + MARGIN)));
            let fit = floor(cpu.1.mul_add(self.shares[0], memory.1.mul_add(self.shares[1], self.mean_offset)));
            bits |=
                fit.mul_add(self.fit_weight, balance.mul_add(self.balance_weight, to_beat)).above(V::splat(0.0)) << at;
        }
        bits
    }
}

//! An upper bound on the resource scores in 16 bits, for four times the lanes and a quarter of the memory traffic.
//!
//! Every amount here is a share of a node's allocatable, in steps of which [`FULL`] make the whole. What is left free is
//! never put too low, and less than [`SLACK`] too high. So the bound is never below the score, and is above it only for
//! a node that is close to a whole percent.

use super::formula::Formula;
use super::shorts::Shorts;
use crate::sets::LANES;

/// A percent has two to the power of this many steps.
const PERCENT_BITS: i32 = 9;
const FULL: u16 = 100 << PERCENT_BITS;
/// A step is lost in each of four roundings: of what is requested, of the pod, of the node's size and of their product.
const SLACK: u16 = 4;
/// What one stands for in a factor of [`Shorts::scale`].
const ONE: f64 = 65536.0;

/// The CPU and memory of a block of nodes, and their offsets.
#[derive(Clone, Default)]
pub(super) struct Block(pub(super) [Column; 2], Lanes);

impl Block {
    /// Sets the node's [offset](super::exact::Offsets).
    pub(super) fn set_offset(&mut self, lane: usize, offset: u16) {
        self.1.0[lane] = offset;
    }
}

/// One resource of a block of nodes.
#[derive(Clone)]
#[repr(C, align(64))]
pub(super) struct Column {
    /// How many steps one millicore or one byte comes to on the smallest node.
    steps_per_unit: f64,
    free: Lanes,
    /// The smallest node's allocatable over each node's own, as a factor of [`Shorts::scale`].
    smallness: Lanes,
    /// What is free if each container that states no request has the default.
    free_of_non_zero: Lanes,
    /// It is 0 for a lane that holds no node.
    allocatable: [f64; LANES],
}

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Lanes([u16; LANES]);

impl Default for Lanes {
    fn default() -> Self {
        Self([0; LANES])
    }
}

impl Default for Column {
    fn default() -> Self {
        let zeros = Lanes::default();
        Self { steps_per_unit: 0.0, free: zeros, smallness: zeros, free_of_non_zero: zeros, allocatable: [0.0; LANES] }
    }
}

impl Column {
    pub(super) fn set(&mut self, lane: usize, allocatable: f64, requested: f64, non_zero: f64) {
        let steps_per_unit = f64::from(FULL) / allocatable.max(1.0);
        self.free.0[lane] = FULL.saturating_sub((requested * steps_per_unit) as u16);
        self.free_of_non_zero.0[lane] = FULL.saturating_sub((non_zero * steps_per_unit) as u16);
        if self.allocatable[lane] != allocatable {
            self.resize(lane, allocatable, steps_per_unit);
        }
    }

    fn resize(&mut self, lane: usize, allocatable: f64, steps_per_unit: f64) {
        let was_empty = std::mem::replace(&mut self.allocatable[lane], allocatable) == 0.0;
        if was_empty && steps_per_unit <= self.steps_per_unit {
            self.smallness.0[lane] = (steps_per_unit / self.steps_per_unit * ONE) as u16;
            return;
        }
        let smallest = self.allocatable.into_iter().filter(|amount| *amount > 0.0).fold(f64::MAX, f64::min);
        self.steps_per_unit = f64::from(FULL) / smallest;
        self.smallness.0 = self.allocatable.map(|amount| (smallest / amount * ONE) as u16);
    }

    /// What an amount comes to on the smallest node, unless that is too much for 16 bits.
    #[inline(always)]
    fn steps<S: Shorts>(&self, amount: f64) -> Option<S> {
        let steps = amount * self.steps_per_unit;
        if steps < ONE { Some(S::splat(steps as u16)) } else { None }
    }

    /// What a pod of so many steps leaves of what is free, on the nodes from the lane `first` on.
    #[inline(always)]
    fn left_of<S: Shorts>(&self, free: &Lanes, first: usize, steps: S) -> S {
        S::load(&free.0[first..]).less(steps.scale(S::load(&self.smallness.0[first..])))
    }
}

/// Whether the formula's weighted sums stay within 16 bits, without which there is no bound.
pub(super) fn applies_to(formula: &Formula) -> bool {
    formula.fit_weight + formula.balance_weight <= 320.0
        && formula.resource_weights[0] + formula.resource_weights[1] <= 320.0
}

/// A [`Formula`] in every lane.
pub(super) struct Bound<S> {
    request: [f64; 2],
    non_zero: [f64; 2],
    most_allocated: bool,
    /// Twice the weight of each resource, so that one over their sum is a factor below one.
    resource_weights: [S; 2],
    /// One over the sum of those, rounded up.
    weight_reciprocal: S,
    fit_weight: S,
    balance_weight: S,
    scores_change_of_balance: bool,
    /// Whether the pod states its requests, and is scored by what is left free of each resource alike.
    is_usual: bool,
}

impl<S: Shorts> Bound<S> {
    #[inline(always)]
    pub(super) fn new(formula: &Formula) -> Self {
        let [cpu_weight, memory_weight] = formula.resource_weights;
        Self {
            request: formula.request,
            non_zero: formula.non_zero,
            most_allocated: formula.most_allocated,
            resource_weights: [S::splat((2.0 * cpu_weight) as u16), S::splat((2.0 * memory_weight) as u16)],
            weight_reciprocal: S::splat((ONE / (2.0 * (cpu_weight + memory_weight).max(1.0))).ceil() as u16),
            fit_weight: S::splat(formula.fit_weight as u16),
            balance_weight: S::splat(formula.balance_weight as u16),
            scores_change_of_balance: formula.scores_change_of_balance,
            is_usual: formula.request == formula.non_zero && !formula.most_allocated && cpu_weight == memory_weight,
        }
    }

    /// A bit for each node that may score more than `to_beat`.
    #[inline(always)]
    pub(super) fn may_beat(&self, block: &Block, has_default_requests: bool, to_beat: i32) -> u64 {
        let to_beat = S::splat(to_beat.clamp(-1, i16::MAX.into()) as u16);
        let bits = if self.is_usual && !has_default_requests {
            self.bounds_above::<true>(block, to_beat)
        } else {
            self.bounds_above::<false>(block, to_beat)
        };
        bits.unwrap_or(u64::MAX)
    }

    /// It is `None` if the pod is too large for a bound. `USUAL` promises a usual formula, and that the nodes' pods state
    /// their requests, so that one amount serves both plugins.
    #[inline(always)]
    fn bounds_above<const USUAL: bool>(&self, Block([cpu, memory], offsets): &Block, to_beat: S) -> Option<u64> {
        let request: [S; 2] = [cpu.steps(self.request[0])?, memory.steps(self.request[1])?];
        let non_zero = if USUAL { request } else { [cpu.steps(self.non_zero[0])?, memory.steps(self.non_zero[1])?] };
        let mut bits = 0;
        for vector in 0..LANES / S::LANES {
            let first = vector * S::LANES;
            let cpu_free = cpu.left_of(&cpu.free, first, request[0]);
            let memory_free = memory.left_of(&memory.free, first, request[1]);
            let imbalance = cpu_free.less(memory_free).add(memory_free.less(cpu_free)).less(S::splat(SLACK));
            let mut balance = S::splat(FULL).less(imbalance.shift_right(1)).shift_right(PERCENT_BITS);
            if self.scores_change_of_balance {
                balance = balance.add(S::load(&offsets.0[first..])).shift_right(1);
            }
            let fit = if USUAL {
                cpu_free.shift_right(PERCENT_BITS).add(memory_free.shift_right(PERCENT_BITS)).shift_right(1)
            } else {
                let cpu_part = self.fit_score(cpu, first, non_zero[0]).mul(self.resource_weights[0]);
                let memory_part = self.fit_score(memory, first, non_zero[1]).mul(self.resource_weights[1]);
                cpu_part.add(memory_part).scale(self.weight_reciprocal)
            };
            bits |= fit.mul(self.fit_weight).add(balance.mul(self.balance_weight)).above(to_beat) << first;
        }
        Some(bits)
    }

    /// The bound on NodeResourcesFit's score of one resource.
    #[inline(always)]
    fn fit_score(&self, column: &Column, first: usize, non_zero: S) -> S {
        let free = column.left_of(&column.free_of_non_zero, first, non_zero);
        let scored = if self.most_allocated { S::splat(FULL + SLACK).less(free) } else { free };
        scored.shift_right(PERCENT_BITS)
    }
}

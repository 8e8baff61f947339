//! LoadAware's score for a block of nodes. It is plain arithmetic, which gives the same bits on every instruction set.

use plimsoll_load::{N_SPANS, SPANS};

use super::Scores;
use super::vector::Vector;

/// A node's risk is taken to grow by a factor of e for each tenth of its capacity.
pub(crate) const STEEPNESS: f32 = 10.0;

#[derive(Clone)]
#[repr(align(64))]
pub(crate) struct LoadBlock {
    /// For each span, `exp(STEEPNESS * load)`.
    pub(crate) risk: [[f32; 64]; N_SPANS],
    /// For each resource, `STEEPNESS / allocatable`.
    pub(crate) rate: [[f32; 64]; 2],
    /// Rises with each change.
    pub(crate) version: u64,
}

impl Default for LoadBlock {
    fn default() -> Self {
        Self { risk: [[1.0; 64]; N_SPANS], rate: [[0.0; 64]; 2], version: 1 }
    }
}

/// A pod, and how a profile scores it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct LoadFormula {
    /// How the pod's usage lies over the spans. They add up to 1.
    pub(crate) shares: [f32; N_SPANS],
    /// Its usage of each resource, weighted in the same way.
    pub(crate) size: [f32; 2],
    pub(crate) weight: f32,
}

/// Within 0.005.
#[inline(always)]
fn ln(value: f32) -> f32 {
    let (exponent, mantissa) =
        ((value.to_bits() >> 23) as i32 - 127, f32::from_bits(value.to_bits() & 0x7f_ffff | 0x3f80_0000) - 1.0);
    (exponent as f32 + mantissa * (1.3466 - 0.3466 * mantissa)) * std::f32::consts::LN_2
}

/// From 100 to 0, and steepest where a node turns hot: among cool nodes the other plugins may as well decide.
#[inline(always)]
fn points(load: f32) -> f32 {
    let part = |from: f32, to: f32, points: f32| (load.max(from).min(to) - from) * (points / (to - from));
    100.0 - part(0.0, 0.5, 20.0) - part(0.5, 0.9, 70.0) - part(0.9, 1.2, 10.0)
}

/// One resource at a time, so that the sums stay in registers.
#[inline(always)]
fn weigh(block: &LoadBlock, pod: &LoadFormula, resource: usize) -> [f32; 64] {
    let mut sums = [0.0; 64];
    for ((risks, share), span) in block.risk.iter().zip(pod.shares).zip(&SPANS) {
        if span.resource == resource {
            sums.iter_mut().zip(risks).for_each(|(sum, risk)| *sum += risk * share);
        }
    }
    sums
}

/// `versions` holds those of the blocks for which `scores` is up to date.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "a lane is an index into several columns")]
#[allow(clippy::extra_unused_type_parameters, reason = "every kernel is dispatched alike")]
pub(super) fn score_load<V: Vector>(
    blocks: &[LoadBlock],
    pod: &LoadFormula,
    versions: &mut [u64],
    scores: &mut Scores,
) {
    for (i, (block, version)) in blocks.iter().zip(versions).enumerate() {
        if std::mem::replace(version, block.version) == block.version {
            continue;
        }
        let risks = [weigh(block, pod, 0), weigh(block, pod, 1)];
        // With x the pod's own part of the exponent, this is near (exp(x) - 1) / x, by which the risk rises on the way.
        let growth = |x: f32| {
            let root = 1.0 + x.min(2.0 * STEEPNESS) / 12.0;
            let fourth = (root * root) * (root * root);
            fourth * fourth
        };
        let mut ceiling = 0;
        for lane in 0..64 {
            let risk = risks[0][lane] * growth(block.rate[0][lane] * pod.size[0])
                + risks[1][lane] * growth(block.rate[1][lane] * pod.size[1]);
            let score = whole(points(ln(risk) * (1.0 / STEEPNESS)) * pod.weight);
            scores.blocks[i].0[lane] = score;
            ceiling = ceiling.max(score);
        }
        scores.ceilings[i] = ceiling;
    }
}

/// A cast would have to saturate, which does not vectorise.
#[inline(always)]
#[allow(clippy::manual_clamp, reason = "`clamp` lets NaN through")]
fn whole(score: f32) -> i32 {
    // SAFETY: `max` leaves no NaN, and the bounds are within an i32.
    unsafe { score.max(0.0).min(1e9).to_int_unchecked() }
}

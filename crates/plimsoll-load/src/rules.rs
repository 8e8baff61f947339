//! Crane's recording rules for one node, evaluated at their intervals as Prometheus would.

use crate::Amounts;

/// The rules' shortest interval. Steps count from the Unix epoch.
pub(crate) const STEP_SECONDS: u64 = 30;
const STEPS_IN_MEAN: usize = 10;
const STEPS_TO_MEAN: u64 = 2;
const STEPS_TO_PEAKS: u64 = 10;
/// In periods of [`STEPS_TO_PEAKS`].
const HOUR: usize = 12;
const DAY: usize = 288;
/// `max` passes over it.
const NONE: Amounts = [f32::NAN; 2];

fn higher(a: Amounts, b: Amounts) -> Amounts {
    [a[0].max(b[0]), a[1].max(b[1])]
}

pub(crate) struct Rules {
    /// The shares in use, with the step of that sample.
    latest: (Amounts, u64),
    active: [Amounts; STEPS_IN_MEAN],
    mean: Amounts,
    /// The highest mean since the last of `peaks`.
    rising: Amounts,
    peaks: [Amounts; DAY],
    last_peak: usize,
}

impl Rules {
    /// Every rule has a value from the first sample on.
    pub(crate) fn new(shares: Amounts, step: u64) -> Self {
        let (mut active, mut peaks) = ([NONE; STEPS_IN_MEAN], [NONE; DAY]);
        (active[step as usize % STEPS_IN_MEAN], peaks[0]) = (shares, shares);
        Self { latest: (shares, step), active, mean: shares, rising: NONE, peaks, last_peak: 0 }
    }

    /// It stands until the next, for up to five minutes.
    pub(crate) fn observe(&mut self, shares: Amounts, step: u64) {
        self.latest = (shares, step);
    }

    /// To be called for each step in turn.
    pub(crate) fn evaluate(&mut self, step: u64) {
        let (shares, sampled) = self.latest;
        self.active[step as usize % STEPS_IN_MEAN] = if step <= sampled + STEPS_IN_MEAN as u64 { shares } else { NONE };
        if step.is_multiple_of(STEPS_TO_MEAN) {
            let present = self.active.iter().filter(|it| !it[0].is_nan());
            let (sum, n) = present.fold(([0.0; 2], 0.0), |(sum, n), it| ([sum[0] + it[0], sum[1] + it[1]], n + 1.0));
            self.mean = sum.map(|sum: f32| sum / n);
            self.rising = higher(self.rising, self.mean);
        }
        if step.is_multiple_of(STEPS_TO_PEAKS) {
            self.last_peak = (self.last_peak + 1) % DAY;
            self.peaks[self.last_peak] = std::mem::replace(&mut self.rising, NONE);
        }
    }

    /// By its place in [`CRANE_METRICS`](plimsoll_model::CRANE_METRICS).
    pub(crate) fn value(&self, (window, resource): (usize, usize)) -> Option<f64> {
        let peak = |n| (0..n).map(|back| self.peaks[(self.last_peak + DAY - back) % DAY]).fold(NONE, higher);
        let shares = if window == 0 { self.mean } else { peak(if window == 1 { HOUR } else { DAY }) };
        Some(f64::from(shares[resource])).filter(|share| !share.is_nan())
    }
}

//! What one pod of a workload uses: its level, and its shape through a day and a week.

use std::time::Duration;

use crate::amounts::Amounts;
use crate::pattern::{N_SLOTS, Pattern, SLOT_SECONDS, Slot};

// The time constants of the moving averages of a `Series`, in seconds.
const LATEST_SECONDS: f32 = 30.0;
const DEPARTURE_SECONDS: f32 = 1500.0;
const MEAN_SECONDS: f32 = 6.0 * 3600.0;
/// The time constant with which today's departure from the shape is expected to fade, in seconds.
const DEPARTURE_FADES_SECONDS: f32 = 12.0 * 3600.0;
/// The same for a sudden rise.
const RISE_FADES_SECONDS: f32 = 3600.0;
/// A sample stands for at most this long, so that a gap teaches nothing.
pub const MAX_SAMPLE_SECONDS: f32 = 600.0;

/// What has been learnt of the mean usage of one workload's pods.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct History {
    /// When the last sample was taken.
    pub(crate) updated: Duration,
    /// How many seconds the samples so far stand for, up to the longest time constant.
    pub(crate) covered: f32,
    /// One series for each resource.
    pub(crate) series: [Series; 2],
}

/// One resource of a [`History`].
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Series {
    /// The usage by the time of day, and for CPU by the time of the week.
    pub(crate) pattern: Pattern,
    /// The usage of the last half minute or so.
    pub(crate) latest: f32,
    /// The usage of the last few hours. It stands in for the slots that have not been seen.
    pub(crate) mean: f32,
    /// How far usage has lately been above the pattern.
    pub(crate) departure: f32,
}

impl History {
    pub(crate) fn new(now: Duration, [cpu, memory]: Amounts) -> Self {
        let series = |mut pattern: Pattern, usage: f32| {
            pattern.observe(now, usage, 1.0);
            Series { pattern, latest: usage, mean: usage, departure: 0.0 }
        };
        Self { updated: now, covered: 1.0, series: [series(Pattern::weekly(), cpu), series(Pattern::daily(), memory)] }
    }

    pub(crate) fn observe(&mut self, now: Duration, usage: Amounts) {
        // After the clock has been set back, time goes on from there.
        let step = now.abs_diff(self.updated).as_secs_f32().clamp(0.001, MAX_SAMPLE_SECONDS);
        self.updated = now;
        self.covered = (self.covered + step).min(MEAN_SECONDS);

        // While there are few samples, each average is their plain mean.
        let follow = |average: &mut f32, value: f32, time_constant: f32| {
            *average += (value - *average) * (step / time_constant.min(self.covered)).min(1.0);
        };
        for (series, value) in self.series.iter_mut().zip(usage) {
            series.pattern.observe(now, value, step);
            follow(&mut series.latest, value, LATEST_SECONDS);
            follow(&mut series.mean, value, MEAN_SECONDS);
            let departure = value - series.usual(Slot::at(now));
            follow(&mut series.departure, departure, DEPARTURE_SECONDS);
        }
    }

    /// For each resource, the expected usage in the present slot and in each that follows.
    pub(crate) fn expected(&self, now: Duration) -> [[f32; N_SLOTS]; 2] {
        let age = now.saturating_sub(self.updated).as_secs_f32();
        let left_after = |seconds: f32, time_constant: f32| (-seconds / time_constant).exp();
        let departure_left = left_after(age, DEPARTURE_FADES_SECONDS);
        let departure_per_slot = left_after(SLOT_SECONDS as f32, DEPARTURE_FADES_SECONDS);
        let rise_left = left_after(age, RISE_FADES_SECONDS);
        let rise_per_slot = left_after(SLOT_SECONDS as f32, RISE_FADES_SECONDS);

        self.series.each_ref().map(|series| {
            let mut departure = series.departure * departure_left;
            // A sudden fall is not trusted: too much room costs less than too little.
            let mut rise =
                (series.latest - series.usual(Slot::at(self.updated)) - series.departure).max(0.0) * rise_left;
            let mut expected = [0.0; N_SLOTS];
            for (usage, ahead) in expected.iter_mut().zip(0..) {
                *usage = (series.usual(Slot::at(now).plus(ahead)) + departure + rise).max(0.0);
                departure *= departure_per_slot;
                rise *= rise_per_slot;
            }
            expected
        })
    }
}

impl Series {
    /// The usage at this time of the day and the week.
    fn usual(&self, slot: Slot) -> f32 {
        self.pattern.expected(slot).unwrap_or(self.mean)
    }
}

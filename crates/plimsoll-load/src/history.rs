//! What one pod of a workload uses: its level, its shape through a day, and how far it strays from both.

use std::time::Duration;

use crate::Amounts;

/// Half hours.
pub(crate) const N_SLOTS: usize = 48;
pub(crate) const SLOT_SECONDS: u64 = 1800;

// The time constants of the moving averages, in seconds.
const LATEST: f32 = 30.0;
const LEVEL: f32 = 3600.0;
const MEAN: f32 = 6.0 * 3600.0;
const SPREAD: f32 = 12.0 * 3600.0;
/// How long today's departure from the shape is expected to last, and a sudden rise.
const DEPARTURE_LASTS: f32 = 12.0 * 3600.0;
const RISE_LASTS: f32 = 3600.0;
/// A sample stands for at most this long, so that a gap teaches nothing.
const MAX_STEP: f32 = 600.0;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct History {
    pub(crate) updated: Duration,
    /// How many seconds the samples so far stand for.
    pub(crate) covered: f32,
    /// The same, of the present slot.
    pub(crate) covered_in_slot: f32,
    pub(crate) series: [Series; 2],
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Series {
    /// By the time of day in UTC, with each earlier day counting half as much as the next.
    pub(crate) shape: [Option<f32>; N_SLOTS],
    /// The mean of the present slot so far.
    pub(crate) in_slot: f32,
    pub(crate) latest: f32,
    /// It stands in for the slots that have not been seen.
    pub(crate) mean: f32,
    /// Above the shape, lately.
    pub(crate) departure: f32,
    pub(crate) variance: f32,
}

fn slot_of(time: Duration) -> u64 {
    time.as_secs() / SLOT_SECONDS
}

impl History {
    pub(crate) fn new(now: Duration, usage: Amounts) -> Self {
        let series =
            |it| Series { shape: [None; N_SLOTS], in_slot: it, latest: it, mean: it, departure: 0.0, variance: 0.0 };
        Self { updated: now, covered: 1.0, covered_in_slot: 1.0, series: usage.map(series) }
    }

    pub(crate) fn observe(&mut self, now: Duration, usage: Amounts) {
        // After the clock has been set back, time goes on from there.
        let step = now.abs_diff(self.updated).as_secs_f32().clamp(0.001, MAX_STEP);
        let (last_slot, slot) = (slot_of(self.updated), slot_of(now));
        if slot != last_slot {
            self.covered_in_slot = 0.0;
        }
        (self.updated, self.covered, self.covered_in_slot) =
            (now, (self.covered + step).min(SPREAD), self.covered_in_slot + step);
        // While there are few samples, each average is their plain mean.
        let follow = |average: &mut f32, value: f32, time: f32| {
            *average += (value - *average) * (step / time.min(self.covered)).min(1.0)
        };
        for (series, value) in self.series.iter_mut().zip(usage) {
            if slot != last_slot {
                let kept = &mut series.shape[last_slot as usize % N_SLOTS];
                *kept = Some(kept.map_or(series.in_slot, |earlier| (earlier + series.in_slot) / 2.0));
            }
            follow(&mut series.in_slot, value, self.covered_in_slot);
            follow(&mut series.latest, value, LATEST);
            follow(&mut series.mean, value, MEAN);
            let departure = value - series.usual(slot);
            follow(&mut series.departure, departure, LEVEL);
            follow(&mut series.variance, departure * departure, SPREAD);
        }
    }

    /// For each resource, the usage in this slot and in each that follows.
    pub(crate) fn expect(&self, now: Duration) -> [[f32; N_SLOTS]; 2] {
        let (age, slot) = (now.saturating_sub(self.updated).as_secs_f32(), slot_of(now));
        let fading = |lasts: f32| ((-age / lasts).exp(), (-(SLOT_SECONDS as f32) / lasts).exp());
        let ((departure_left, departure_step), (rise_left, rise_step)) = (fading(DEPARTURE_LASTS), fading(RISE_LASTS));
        self.series.each_ref().map(|series| {
            // A sudden fall is not trusted: too much room costs less than too little.
            let rise = (series.latest - series.usual(slot_of(self.updated)) - series.departure).max(0.0);
            let (mut departure, mut rise) = (series.departure * departure_left, rise * rise_left);
            std::array::from_fn(|ahead| {
                let expected = series.usual(slot + ahead as u64) + departure + rise;
                (departure, rise) = (departure * departure_step, rise * rise_step);
                expected.max(0.0)
            })
        })
    }
}

impl Series {
    fn usual(&self, slot: u64) -> f32 {
        self.shape[slot as usize % N_SLOTS].unwrap_or(self.mean)
    }
}

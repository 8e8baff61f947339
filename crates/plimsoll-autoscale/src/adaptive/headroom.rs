//! The margin that would have left a given share of past demand unserved.
//!
//! One margin, in spreads, serves for all hours: the last pod is then always as likely to be needed, which is the
//! cheapest way to spend an allowance. No shape is assumed for the errors.

const N_BINS: usize = 160;
/// In spreads.
const BIN: f64 = 0.125;
/// Two days, in steps.
const MEMORY: f64 = 11_520.0;

#[derive(Clone, Debug)]
pub(super) struct Shortfalls {
    /// By the margin that a step needed, the sum of such steps' spreads.
    bins: [f64; N_BINS],
    demand: f64,
    /// That of the latest step. It grows, in place of all the older ones fading.
    weight: f64,
}

impl Default for Shortfalls {
    fn default() -> Self {
        Self { bins: [0.0; N_BINS], demand: 0.0, weight: 1.0 }
    }
}

impl Shortfalls {
    /// `needed` is the margin with which this step's demand would just have been served.
    pub(super) fn add(&mut self, needed: f64, spread: f64, demand: f64) {
        self.weight *= 1.0 + 1.0 / MEMORY;
        self.bins[((needed / BIN).round() as usize).min(N_BINS - 1)] += self.weight * spread;
        self.demand += self.weight * demand;
        if self.weight > 2.0 {
            self.bins.iter_mut().chain([&mut self.demand]).for_each(|it| *it /= self.weight);
            self.weight = 1.0;
        }
    }

    pub(super) fn margin(&self, unserved_share: f64) -> f64 {
        let (mut allowance, mut above) = (unserved_share * self.demand, 0.0);
        for i in (1..N_BINS).rev() {
            above += self.bins[i];
            if above * BIN > allowance {
                return i as f64 * BIN - allowance / above;
            }
            allowance -= above * BIN;
        }
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_margin_leaves_the_share_unserved_and_old_steps_fade() {
        let mut shortfalls = Shortfalls::default();
        // One step in ten is short by 4 spreads of 10, so a margin of 3 leaves 10 in 1,000 unserved.
        (0..1000).for_each(|i| shortfalls.add(if i % 10 == 5 { 4.0 } else { -1.0 }, 10.0, 100.0));
        for (share, margin) in [(0.001, 3.9), (0.01, 3.0), (0.05, 0.0)] {
            assert!((shortfalls.margin(share) - margin).abs() < 0.01, "{share}: {}", shortfalls.margin(share));
        }
        (0..30_000).for_each(|_| shortfalls.add(1.0, 10.0, 100.0));
        assert!((0.9..1.0).contains(&shortfalls.margin(0.001)), "{}", shortfalls.margin(0.001));
    }
}

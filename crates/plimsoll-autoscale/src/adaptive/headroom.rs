//! The margin that would have left a given share of past demand unserved.
//!
//! A margin is a headroom in units of the forecast's spread, and one margin serves for all hours. The last pod is then
//! as likely to be needed in a quiet hour as in a busy one, so no pod could be moved between hours to serve more. No
//! shape is assumed for the errors.

use plimsoll_load::{Damage, Reader, Writer};

const N_BINS: usize = 160;
/// The range of margins that one bin covers, in spreads.
const BIN_WIDTH: f64 = 0.125;
/// For about how many steps a shortfall is remembered. They make two days.
const MEMORY_STEPS: f64 = 11_520.0;

/// A histogram of the margins that past steps needed, in which older steps count less.
#[derive(Clone, Debug)]
pub(super) struct Shortfalls {
    /// For each margin, the sum of the spreads of the steps that needed it.
    bins: [f64; N_BINS],
    /// The sum of all the steps' demand.
    total_demand: f64,
    /// The weight of the latest step. It grows, which is cheaper than making all the older ones fade.
    weight: f64,
}

impl Default for Shortfalls {
    fn default() -> Self {
        Self { bins: [0.0; N_BINS], total_demand: 0.0, weight: 1.0 }
    }
}

impl Shortfalls {
    pub(super) fn write(&self, out: &mut Writer) {
        for number in self.bins.into_iter().chain([self.total_demand]) {
            out.amount((number / self.weight) as f32);
        }
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let mut read = Self::default();
        for number in read.bins.iter_mut().chain([&mut read.total_demand]) {
            *number = reader.amount()?.into();
        }
        Ok(read)
    }

    /// Adds a step whose `demand` would just have been served with `needed_margin` times `spread` as its headroom.
    pub(super) fn add(&mut self, needed_margin: f64, spread: f64, demand: f64) {
        self.weight *= 1.0 + 1.0 / MEMORY_STEPS;
        // The cast puts a step that needed no margin into the first bin.
        let bin = ((needed_margin / BIN_WIDTH).round() as usize).min(N_BINS - 1);
        self.bins[bin] += self.weight * spread;
        self.total_demand += self.weight * demand;
        // Everything is scaled back now and then, so that the weight cannot overflow.
        if self.weight > 2.0 {
            for bin in &mut self.bins {
                *bin /= self.weight;
            }
            self.total_demand /= self.weight;
            self.weight = 1.0;
        }
    }

    /// Returns the margin, in spreads, that would have left `unserved_share` of the past demand unserved.
    pub(super) fn margin(&self, unserved_share: f64) -> f64 {
        // With a margin `m`, a step that needed more leaves `(needed_margin - m) * spread` unserved. So lowering `m` by
        // one unit costs the sum of the spreads of all steps that needed more. It is lowered from the top, bin by bin,
        // until the demand that may go unserved is used up.
        let mut allowance = unserved_share * self.total_demand;
        let mut unserved_per_spread = 0.0;
        for bin in (1..N_BINS).rev() {
            unserved_per_spread += self.bins[bin];
            let unserved_in_bin = unserved_per_spread * BIN_WIDTH;
            if unserved_in_bin > allowance {
                return bin as f64 * BIN_WIDTH - allowance / unserved_per_spread;
            }
            allowance -= unserved_in_bin;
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
        for step in 0..1000 {
            let needed_margin = if step % 10 == 5 { 4.0 } else { -1.0 };
            shortfalls.add(needed_margin, 10.0, 100.0);
        }
        for (share, margin) in [(0.001, 3.9), (0.01, 3.0), (0.05, 0.0)] {
            assert!((shortfalls.margin(share) - margin).abs() < 0.01, "{share}: {}", shortfalls.margin(share));
        }
        for _ in 0..30_000 {
            shortfalls.add(1.0, 10.0, 100.0);
        }
        assert!((0.9..1.0).contains(&shortfalls.margin(0.001)), "{}", shortfalls.margin(0.001));
    }
}

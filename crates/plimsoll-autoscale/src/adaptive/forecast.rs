//! The demand a few steps ahead, and how far off that is likely to be.
//!
//! Noisy demand is best foretold by a long average, and smooth demand by the last value and its trend. So several
//! guesses are made, and weighted by how well each has done of late.

/// Moving averages over 1, 2, 4 and so on steps.
const N_LEVELS: usize = 8;
/// Each level as it is, and each with the rise that it shows over the level that is four times as slow.
const N_GUESSES: usize = 2 * N_LEVELS - 2;
/// The share of a rise that is expected to go on.
const DAMPING: f64 = 0.7;
/// In steps, how long errors are remembered: those of each guess, and the recent and usual ones of the forecast.
const GUESS_MEMORY: f64 = 240.0;
const RECENT_MEMORY: f64 = 40.0;
const USUAL_MEMORY: f64 = 1000.0;
const RECENT_WEIGHT: f64 = 0.3;
/// A guess whose squared error is 9% above the best one's has half its weight.
const SHARPNESS: i32 = 8;
/// The errors that it takes for a spread to mean something.
const MIN_ERRORS: f64 = 20.0;
/// In spreads. One jump must not widen the headroom for hours.
const MAX_ERROR: f64 = 6.0;
/// As a share of the demand.
const MIN_SPREAD: f64 = 0.01;

#[derive(Clone, Debug, Default)]
pub(super) struct Forecaster {
    levels: [f64; N_LEVELS],
    n_values: f64,
    /// Mean squared errors, each over its forecast's scale, since the variance of arrivals grows with their rate.
    guess_errors: [f64; N_GUESSES],
    recent_error: f64,
    usual_error: f64,
    n_errors: f64,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Forecast {
    pub(super) expected: f64,
    /// The usual size of an error. It is above 0.
    pub(super) spread: f64,
    /// The spread rests on enough errors.
    pub(super) is_tried: bool,
    scale: f64,
    guesses: [f64; N_GUESSES],
}

/// A plain mean until there are `memory` values, and a moving one from then on.
fn average(mean: &mut f64, value: f64, memory: f64, n_values: f64) {
    *mean += (value - *mean) / memory.min(n_values);
}

fn span(level: usize) -> f64 {
    f64::from(1 << level)
}

impl Forecaster {
    /// Takes the demand that an earlier forecast was for.
    pub(super) fn score(&mut self, forecast: &Forecast, demand: f64) {
        self.n_errors += 1.0;
        for (mean, guess) in self.guess_errors.iter_mut().zip(forecast.guesses) {
            average(mean, (demand - guess).powi(2) / forecast.scale, GUESS_MEMORY, self.n_errors);
        }
        let most = if forecast.is_tried { MAX_ERROR * forecast.spread } else { f64::INFINITY };
        let error = (demand - forecast.expected).abs().min(most).powi(2) / forecast.scale;
        average(&mut self.recent_error, error, RECENT_MEMORY, self.n_errors);
        average(&mut self.usual_error, error, USUAL_MEMORY, self.n_errors);
    }

    /// Takes this step's demand, and looks `lead` steps ahead. Demand below `least` is taken to vary as that would.
    pub(super) fn next(&mut self, demand: f64, lead: usize, least: f64) -> Forecast {
        self.n_values += 1.0;
        for (i, level) in self.levels.iter_mut().enumerate() {
            average(level, demand, span(i), self.n_values);
        }
        let guesses = std::array::from_fn(|i| {
            let Some(i) = i.checked_sub(N_LEVELS) else { return self.levels[i] };
            // A fall is not followed ahead of time: pods can be removed at once.
            let slope = (self.levels[i] - self.levels[i + 2]).max(0.0) / (span(i + 2) - span(i));
            self.levels[i] + DAMPING * slope * (lead as f64 + span(i) - 1.0)
        });
        let errors = self.guess_errors.map(|it| it + f64::EPSILON);
        let best = errors.into_iter().fold(f64::MAX, f64::min);
        let weights = errors.map(|it| (best / it).powi(SHARPNESS));
        let weighted = weights.iter().zip(&guesses).map(|(weight, guess)| weight * guess);
        let expected = weighted.sum::<f64>() / weights.iter().sum::<f64>();
        let scale = expected.max(least);
        let error = RECENT_WEIGHT * self.recent_error + (1.0 - RECENT_WEIGHT) * self.usual_error;
        let spread = (error * scale).sqrt().max(MIN_SPREAD * scale);
        Forecast { expected, spread, is_tried: self.n_errors >= MIN_ERRORS, scale, guesses }
    }
}

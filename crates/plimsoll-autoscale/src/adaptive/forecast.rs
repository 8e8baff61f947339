//! The demand a few steps ahead, and how far off that is likely to be.
//!
//! Noisy demand is best foretold by a long average, and smooth demand by the last value and its trend. So several
//! models each make a prediction, and these are weighted by how well each model has done of late.

use plimsoll_load::{Damage, Reader, Writer};

/// There are this many moving averages of the demand, over 1, 2, 4 and so on steps.
const N_AVERAGES: usize = 8;
/// A trend is the gap between one average and the one this many places on, which is four times as slow.
const TREND_GAP: usize = 2;
/// Each average is a model as it is, and another with its trend, if it has a slower average to take that from.
const N_MODELS: usize = 2 * N_AVERAGES - TREND_GAP;
/// The share of a rise that is expected to go on.
const DAMPING: f64 = 0.7;
/// For how many steps each model's errors are remembered.
const MODEL_ERROR_MEMORY: f64 = 240.0;
/// For how many steps the forecast's own errors count as recent.
const RECENT_ERROR_MEMORY: f64 = 40.0;
/// For how many steps the forecast's own errors are remembered in all.
const USUAL_ERROR_MEMORY: f64 = 1000.0;
/// The share of the spread that comes from the recent errors.
const RECENT_WEIGHT: f64 = 0.3;
/// The power that turns errors into weights. A model whose squared error is 9% above the best one's has half its
/// weight.
const SHARPNESS: i32 = 8;
/// How many errors it takes for a spread to mean something.
const MIN_ERRORS: f64 = 20.0;
/// An error counts as this many spreads at most, so that one jump does not widen the headroom for hours.
const MAX_ERROR_IN_SPREADS: f64 = 6.0;
/// The spread is at least this share of the demand.
const MIN_SPREAD_SHARE: f64 = 0.01;

/// Forecasts one workload's demand.
///
/// Each error is a mean of squares over its forecast's scale, since the variance of arrivals grows with their rate.
#[derive(Clone, Debug, Default)]
pub(super) struct Forecaster {
    averages: [f64; N_AVERAGES],
    n_values: f64,
    model_errors: [f64; N_MODELS],
    recent_error: f64,
    usual_error: f64,
    n_errors: f64,
}

/// The demand that is expected at some later step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Forecast {
    pub(super) expected: f64,
    /// The usual size of an error. It is above 0.
    pub(super) spread: f64,
    /// Whether the spread rests on enough errors to mean something.
    pub(super) is_spread_reliable: bool,
    /// The size of demand that this forecast's squared errors are divided by.
    scale: f64,
    /// What each model predicted, so that it can be scored later.
    predictions: [f64; N_MODELS],
}

/// Adds the `n_values`-th value to a mean, which is a plain one up to `memory` values and a moving one from then on.
fn update_mean(mean: &mut f64, value: f64, memory: f64, n_values: f64) {
    *mean += (value - *mean) / memory.min(n_values);
}

/// Returns over how many steps the moving average at this position is taken.
fn span_of(average: usize) -> f64 {
    f64::from(1 << average)
}

impl Forecaster {
    /// Writes the errors. The averages are of the last minutes, and are not worth keeping.
    pub(super) fn write(&self, out: &mut Writer) {
        for number in self.model_errors.into_iter().chain([self.recent_error, self.usual_error, self.n_errors]) {
            out.amount(number as f32);
        }
    }

    pub(super) fn read(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let mut read = Self::default();
        let others = [&mut read.recent_error, &mut read.usual_error, &mut read.n_errors];
        for number in read.model_errors.iter_mut().chain(others) {
            *number = reader.amount()?.into();
        }
        Ok(read)
    }

    /// Learns how wrong an earlier forecast was, from the demand that it was for.
    pub(super) fn score(&mut self, forecast: &Forecast, demand: f64) {
        self.n_errors += 1.0;
        for (model_error, prediction) in self.model_errors.iter_mut().zip(forecast.predictions) {
            let squared_error = (demand - prediction).powi(2) / forecast.scale;
            update_mean(model_error, squared_error, MODEL_ERROR_MEMORY, self.n_errors);
        }
        let mut error = (demand - forecast.expected).abs();
        if forecast.is_spread_reliable {
            error = error.min(MAX_ERROR_IN_SPREADS * forecast.spread);
        }
        let squared_error = error.powi(2) / forecast.scale;
        update_mean(&mut self.recent_error, squared_error, RECENT_ERROR_MEMORY, self.n_errors);
        update_mean(&mut self.usual_error, squared_error, USUAL_ERROR_MEMORY, self.n_errors);
    }

    /// Takes this step's demand, and looks `lead` steps ahead. Demand below `min_scale` is taken to vary as that would.
    pub(super) fn next(&mut self, demand: f64, lead: usize, min_scale: f64) -> Forecast {
        self.n_values += 1.0;
        for (position, average) in self.averages.iter_mut().enumerate() {
            update_mean(average, demand, span_of(position), self.n_values);
        }
        let predictions = std::array::from_fn(|model| match model.checked_sub(N_AVERAGES) {
            None => self.averages[model],
            Some(average) => self.with_trend(average, lead),
        });
        let expected = self.weighted_mean(&predictions);
        let scale = expected.max(min_scale);
        let error = RECENT_WEIGHT * self.recent_error + (1.0 - RECENT_WEIGHT) * self.usual_error;
        let spread = (error * scale).sqrt().max(MIN_SPREAD_SHARE * scale);
        Forecast { expected, spread, is_spread_reliable: self.n_errors >= MIN_ERRORS, scale, predictions }
    }

    /// Carries the rise of the moving average at position `fast` on, to `lead` steps from now.
    fn with_trend(&self, fast: usize, lead: usize) -> f64 {
        let slow = fast + TREND_GAP;
        // A fall is not followed ahead of time, since pods can be removed at once.
        let rise = (self.averages[fast] - self.averages[slow]).max(0.0);
        let slope = rise / (span_of(slow) - span_of(fast));
        // A moving average lags by one step less than its span.
        let n_steps_ahead = lead as f64 + span_of(fast) - 1.0;
        self.averages[fast] + DAMPING * slope * n_steps_ahead
    }

    /// Returns the mean of the models' predictions, in which those with smaller errors count more.
    fn weighted_mean(&self, predictions: &[f64; N_MODELS]) -> f64 {
        // The epsilon keeps a model that has made no error from causing a division by zero.
        let errors = self.model_errors.map(|error| error + f64::EPSILON);
        let least_error = errors.into_iter().fold(f64::MAX, f64::min);
        let weights = errors.map(|error| (least_error / error).powi(SHARPNESS));
        let weighted_sum: f64 = weights.iter().zip(predictions).map(|(weight, prediction)| weight * prediction).sum();
        weighted_sum / weights.iter().sum::<f64>()
    }
}

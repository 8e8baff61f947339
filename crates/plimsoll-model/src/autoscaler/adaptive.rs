//! The setting of an `Autoscaler`'s adaptive mode.

use schemars::JsonSchema;
use serde::Serialize;

pub const MIN_UNSERVED_PERCENT: f64 = 0.001;
pub const MAX_UNSERVED_PERCENT: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Adaptive {
    /// The share of the CPU demand, in percent, that may exceed the requests of the ready pods. Less takes more pods.
    #[schemars(range(min = MIN_UNSERVED_PERCENT, max = MAX_UNSERVED_PERCENT))]
    // The API server holds a whole number against the whole part of `minimum`, which lets 0 through.
    #[schemars(extend("x-kubernetes-validations" = [{
        "rule": format!("self >= {MIN_UNSERVED_PERCENT}"),
        "message": format!("should be greater than or equal to {MIN_UNSERVED_PERCENT}"),
    }]))]
    pub unserved_percent: f64,
}

// The share is never NaN.
impl Eq for Adaptive {}

impl Default for Adaptive {
    fn default() -> Self {
        Self { unserved_percent: 0.1 }
    }
}

impl Adaptive {
    /// The risk that stands for a utilisation target: the default at 70%, and twice as much for each 5 points more.
    pub fn for_target(percent: u32) -> Self {
        let share = Self::default().unserved_percent * ((f64::from(percent) - 70.0) / 5.0).exp2();
        Self { unserved_percent: share.clamp(MIN_UNSERVED_PERCENT, MAX_UNSERVED_PERCENT) }
    }
}

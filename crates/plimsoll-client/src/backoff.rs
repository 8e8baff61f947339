use std::time::Duration;

use crate::Error;

/// Waits between tries that double, with jitter so that many clients do not return at once.
#[derive(Clone, Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    n_failures: u32,
}

impl Default for Backoff {
    fn default() -> Self {
        Self::new(Duration::from_millis(100), Duration::from_secs(5))
    }
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self { first, longest, n_failures: 0 }
    }

    pub fn reset(&mut self) {
        self.n_failures = 0;
    }

    /// How long to wait after this error: the next step, or what the server asked for if that is more.
    pub fn after(&mut self, error: &Error) -> Duration {
        let step = self.first.saturating_mul(1 << self.n_failures.min(20)).min(self.longest);
        self.n_failures = self.n_failures.saturating_add(1);
        step.mul_f64(0.75 + fastrand::f64() / 4.0).max(error.retry_after().unwrap_or_default())
    }
}

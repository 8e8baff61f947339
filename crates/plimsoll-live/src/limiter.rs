use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

/// A token bucket, as `qps` and `burst` describe one.
pub(crate) struct Limiter {
    limit: Option<(Duration, u32)>,
    /// When the bucket will be full again.
    refilled: Mutex<Instant>,
}

impl Limiter {
    pub(crate) fn new(limit: Option<(Duration, u32)>) -> Self {
        Self { limit, refilled: Instant::now().into() }
    }

    pub(crate) async fn acquire(&self) {
        let wait = self.reserve(Instant::now());
        if !wait.is_zero() {
            tokio::time::sleep(wait).await;
        }
    }

    fn reserve(&self, now: Instant) -> Duration {
        let Some((interval, burst)) = self.limit else { return Duration::ZERO };
        let mut refilled = self.refilled.lock().unwrap_or_else(PoisonError::into_inner);
        *refilled = now.max(*refilled) + interval;
        (*refilled - now).saturating_sub(interval.saturating_mul(burst))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_goes_at_once_and_the_rest_at_the_rate() {
        let limiter = Limiter::new(Some((Duration::from_millis(20), 3)));
        let now = Instant::now();
        assert_eq!([(); 5].map(|()| limiter.reserve(now).as_millis()), [0, 0, 0, 20, 40]);
        assert_eq!(limiter.reserve(now + Duration::from_secs(1)), Duration::ZERO);
    }
}

//! From the counters of one container or node to its usage.

use std::ops::RangeInclusive;
use std::time::Duration;

use plimsoll_model::Str;

use crate::text::Reading;

/// Over less, the rounding of timestamps and the kernel's ticks would show.
const MIN_WINDOW: Duration = Duration::from_millis(400);
/// At these ages one sample gives a rate, since the counter began at zero. Any younger, it is mostly the start-up.
const YOUNG: RangeInclusive<Duration> = Duration::from_secs(10)..=Duration::from_secs(30);
/// A counter that rises faster than any machine can run has jumped.
const MAX_CORES: f64 = 10_000.0;
/// When it is first seen. A longer step than ours by more than this is the clock's.
const MAX_SAMPLE_AGE: Duration = Duration::from_secs(60);
/// Some kubelets round a start time to the second.
const START_SLACK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Usage {
    /// The end of the window, by the node's clock.
    pub(crate) timestamp: Duration,
    pub(crate) window: Duration,
    pub(crate) nanocores: i64,
    pub(crate) bytes: i64,
}

impl Usage {
    pub(crate) fn amounts(self) -> [f32; 2] {
        [self.nanocores as f32 / 1e6, self.bytes as f32]
    }

    /// A pod's, with the times of its oldest sample.
    pub(crate) fn total(containers: &[(Str, Self)]) -> Self {
        let add = |a: Self, b: Self| Self {
            nanocores: a.nanocores.saturating_add(b.nanocores),
            bytes: a.bytes.saturating_add(b.bytes),
            ..if b.timestamp < a.timestamp { b } else { a }
        };
        containers.iter().map(|(_, usage)| *usage).reduce(add).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Series {
    pub(crate) at: Duration,
    cpu_seconds: f64,
    bytes: i64,
    started: Option<Duration>,
    /// When the sample came, by our clock.
    received: Duration,
    pub(crate) usage: Option<Usage>,
}

impl Series {
    /// What `old` becomes. `None` if the reply does not have the container.
    pub(crate) fn advanced(old: Option<Self>, reading: Reading, is_windows: bool, now: Duration) -> Option<Self> {
        let (Some(cpu_seconds), Some(mut bytes)) = (reading.cpu_seconds, reading.bytes.map(|it| it as i64)) else {
            return old.filter(|_| reading != Reading::default());
        };
        let (at, started) = (reading.at.unwrap_or(now), reading.started);
        let has_restarted =
            |old: &Self| started.zip(old.started).is_some_and(|(new, old)| new.abs_diff(old) >= START_SLACK);
        let old = old.filter(|old| !has_restarted(old));
        let mut base = old.map(|old| (old.at, old.cpu_seconds));
        if let Some(old) = old {
            if (old.at..old.at + MIN_WINDOW).contains(&at) {
                return Some(old);
            }
            // Windows gives 0 for a figure that it does not have.
            if is_windows && cpu_seconds == 0.0 && old.cpu_seconds > 0.0 {
                return Some(old);
            }
            let has_clock_jumped = at.saturating_sub(old.at) > now.saturating_sub(old.received) + MAX_SAMPLE_AGE;
            if has_clock_jumped || is_windows && old.cpu_seconds == 0.0 && cpu_seconds > 0.0 {
                base = None;
            }
            if is_windows && bytes == 0 {
                bytes = old.bytes;
            }
        } else if let Some(started) = started.filter(|started| YOUNG.contains(&at.saturating_sub(*started))) {
            base = Some((started, 0.0));
        }
        // A clock or a counter that went back gives no rate, and the next sample is measured from this one.
        let usage = base.and_then(|(base_at, base_seconds)| {
            let window = at.checked_sub(base_at)?;
            let cores = (cpu_seconds - base_seconds) / window.as_secs_f64();
            let nanocores = (cores * 1e9).round() as i64;
            (0.0..MAX_CORES).contains(&cores).then_some(Usage { timestamp: at, window, nanocores, bytes })
        });
        Some(Self { at, cpu_seconds, bytes, started, received: now, usage })
    }

    /// The sample stays, so that it does not pass for a new one when it is sent again.
    pub(crate) fn expired_before(self, time: Duration) -> Self {
        Self { usage: self.usage.filter(|_| self.received >= time), ..self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage_after(at: u64, bytes: u32, is_windows: bool) -> Option<Usage> {
        let reading = |at, cpu_seconds, bytes: u32| Reading {
            at: Some(Duration::from_secs(at)),
            cpu_seconds: Some(cpu_seconds),
            bytes: Some(bytes.into()),
            started: None,
        };
        let first = Series::advanced(None, reading(1000, 5.0, 500), is_windows, Duration::ZERO);
        Series::advanced(first, reading(at, 15.0, bytes), is_windows, Duration::from_secs(10))?.usage
    }

    #[test]
    fn a_clock_that_jumps_ahead_gives_no_rate() {
        assert_eq!(
            [1010, 4610].map(|at| usage_after(at, 500, false).map(|it| it.nanocores)),
            [Some(1_000_000_000), None]
        );
    }

    #[test]
    fn windows_keeps_the_memory_of_a_first_sample() {
        assert_eq!(
            [true, false].map(|is_windows| usage_after(1010, 0, is_windows).map(|it| it.bytes)),
            [Some(500), Some(0)]
        );
    }
}

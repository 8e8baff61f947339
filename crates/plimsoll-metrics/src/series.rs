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
            if is_windows && old.cpu_seconds == 0.0 && cpu_seconds > 0.0 {
                base = None;
            }
            if is_windows && bytes == 0 {
                bytes = old.usage.map_or(0, |usage| usage.bytes);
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
        Some(Self { at, cpu_seconds, started, received: now, usage })
    }

    /// The sample stays, so that it does not pass for a new one when it is sent again.
    pub(crate) fn expired_before(self, time: Duration) -> Self {
        Self { usage: self.usage.filter(|_| self.received >= time), ..self }
    }
}

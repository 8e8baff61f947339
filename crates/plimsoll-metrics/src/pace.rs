//! When to scrape a node next.
//!
//! A kubelet samples each container on a cycle of its own: 10 to 20 s, drawn anew each time, or a steady second on a
//! virtual node. An eager node is left alone for the shortest cycle seen lately, and then asked until the sample is there.

use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
/// How long after a sample is expected it is asked for, in seconds.
const MARGIN: f64 = 0.04;
/// How much earlier each sample that was there makes the next try, while the clocks seem to differ, in seconds.
const CREEP: f64 = 0.004;
/// Between scrapes that wait for a sample.
const MIN_RETRY: Duration = Duration::from_millis(200);
const MAX_RETRY: Duration = Duration::from_millis(1500);
/// No three scrapes start within this.
const MIN_TWO_GAPS: Duration = Duration::from_millis(950);
/// A container whose sample is this late has stopped being sampled.
const MAX_OVERDUE: Duration = Duration::from_secs(30);
/// After this many samples that were there at the first try, it is time to see whether others lie between them.
const MAX_UNPROVEN: u32 = 16;
/// The waits, in milliseconds, of a node that has something without a rate. Together they outlast a real cycle.
const HURRIED: [u64; 7] = [1100, 1100, 2000, 4000, 4000, 4000, 4000];

/// When a scrape was sent and when it ended, by our clock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub(crate) sent: Duration,
    pub(crate) ended: Duration,
}

#[derive(Debug)]
pub(crate) struct Pace {
    last: Span,
    sent_before: Duration,
    /// When the last scrape that succeeded was sent.
    looked: Duration,
    pub(crate) n_failures: u32,
    n_hurried: usize,
    /// The latest times from one sample of a container to its next, the newest last.
    cycles: [Duration; 4],
    n_unproven: u32,
    /// From a sample's timestamp to when it is safe to ask for by our clock, in seconds.
    offset: f64,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            last: Span::default(),
            sent_before: Duration::ZERO,
            looked: Duration::ZERO,
            n_failures: 0,
            n_hurried: 0,
            cycles: [SECOND; 4],
            n_unproven: 0,
            offset: MARGIN,
        }
    }
}

impl Pace {
    pub(crate) fn failed(&mut self, span: Span) {
        (self.sent_before, self.last, self.n_failures) = (self.last.sent, span, self.n_failures.saturating_add(1));
    }

    /// `steps` has the old and the new timestamp of each container that has moved on.
    pub(crate) fn succeeded(&mut self, span: Span, steps: &[(Duration, Duration)]) {
        if let Some(newest) = steps.iter().map(|(_, new)| new.as_secs_f64()).reduce(f64::max) {
            // It was not there at the last look, and it is now. Within that, trust the clocks to agree.
            let (absent, present) = (self.looked.as_secs_f64() - newest, span.ended.as_secs_f64() - newest);
            let crept = if self.offset < 0.0 { self.offset - CREEP } else { (self.offset - CREEP).max(MARGIN) };
            self.offset = crept.max(absent + MARGIN).min(present + MARGIN);
        }
        if let Some((old, new)) = steps.iter().min_by_key(|(old, new)| *new - *old) {
            // Unless a look past half way found nothing, the step may be several cycles.
            let is_proven = self.looked > self.ours(*old + (*new - *old) / 2);
            let cycle = if is_proven { *new - *old } else { self.cycle().min(*new - *old) };
            self.n_unproven = if is_proven { 0 } else { self.n_unproven.saturating_add(1) };
            self.cycles.rotate_left(1);
            self.cycles[3] = cycle.clamp(SECOND, MAX_OVERDUE);
        }
        (self.sent_before, self.last, self.looked) = (self.last.sent, span, span.sent);
        (self.n_failures, self.n_hurried) = (0, self.n_hurried.saturating_add(1));
    }

    /// Something new has no rate yet.
    pub(crate) fn hurry(&mut self) {
        self.n_hurried = 0;
    }

    pub(crate) fn has_given_up_hurrying(&self) -> bool {
        self.n_hurried > HURRIED.len()
    }

    /// Each node has its own place in the period, which `seed` picks.
    pub(crate) fn ordinary(&self, resolution: Duration, seed: u64, lacks_rates: bool) -> Duration {
        if self.n_failures > 0 {
            return self.last.ended + (SECOND * (1 << (self.n_failures - 1).min(16))).min(resolution);
        }
        if self.last.sent.is_zero() {
            return Duration::ZERO;
        }
        let (period, earliest) = (resolution.as_millis().max(1) as u64, self.last.sent + resolution / 4);
        let slot =
            earliest + Duration::from_millis((seed % period + period - earliest.as_millis() as u64 % period) % period);
        let hurried = HURRIED.get(self.n_hurried.saturating_sub(1)).filter(|_| lacks_rates);
        self.polite(hurried.map_or(slot, |millis| slot.min(self.last.sent + Duration::from_millis(*millis))))
    }

    /// When a container with one of these timestamps should have a new sample.
    pub(crate) fn eager(&self, timestamps: impl Iterator<Item = Duration>) -> Option<Duration> {
        let cycle = if self.n_unproven > MAX_UNPROVEN { (self.cycle() / 2).max(SECOND) } else { self.cycle() };
        let (sent, retry) = (self.last.sent, (cycle / 8).clamp(MIN_RETRY, MAX_RETRY));
        let due = |timestamp| {
            let expected = self.ours(timestamp + cycle);
            match sent.checked_sub(expected) {
                None => Some(expected.clamp(sent + retry, sent + retry + cycle)),
                Some(overdue) if overdue < MAX_OVERDUE => Some(sent + (overdue / 2).clamp(retry, MAX_RETRY)),
                Some(_) => None,
            }
        };
        timestamps.filter_map(due).min().filter(|_| self.n_failures == 0).map(|due| self.polite(due))
    }

    /// A kubelet that is slow to answer spends at most a third of its time on us, up to a point.
    fn polite(&self, due: Duration) -> Duration {
        let rest = (self.last.ended.saturating_sub(self.last.sent) * 2).min(5 * SECOND);
        due.max(self.sent_before + MIN_TWO_GAPS).max(self.last.ended + rest)
    }

    fn cycle(&self) -> Duration {
        self.cycles.into_iter().min().unwrap_or(SECOND)
    }

    fn ours(&self, timestamp: Duration) -> Duration {
        Duration::try_from_secs_f64(timestamp.as_secs_f64() + self.offset).unwrap_or_default()
    }
}

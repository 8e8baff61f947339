//! What one container of a workload has used, over all its pods. Its size does not grow with time.

use std::time::Duration;

use plimsoll_load::{Damage, MAX_SAMPLE_SECONDS, Pattern, Reader, Resource, Writer};
use plimsoll_model::OomKill;

use crate::peaks::{Peaks, weight_after};
use crate::recommend::Horizon;

// The time constants of the moving averages of CPU, in seconds.
const LATEST_SECONDS: f32 = 60.0;
const LEVEL_SECONDS: f32 = 2000.0;
const BURST_SECONDS: f32 = 120_000.0;
/// A burst counts as at most this share of the level. No margin would cover a larger one, and it is followed instead.
const MAX_BURST: f32 = 0.2;
/// The limit that a status shows may no longer be that of a kill which is older than this.
const MAX_KILL_AGE: Duration = Duration::from_secs(600);
/// A kill this soon after the last was heard of may have been under the old limit, though its status shows the new one.
const KILL_SETTLES: Duration = Duration::from_secs(30);
/// A container with no sample for this long is not known to be as small as it was.
const STALE_AFTER: Duration = Duration::from_secs(300);
/// If it has run for this long with none, it is not known at all.
const OUTDATED_AFTER: Duration = Duration::from_secs(86_400);

/// The history of one container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerHistory {
    pub(crate) tracks: [Track; 2],
    pub(crate) cpu: CpuTrend,
    /// The most CPU that it has used while it started.
    pub(crate) start: Highest,
    /// The most memory at which it has been killed.
    pub(crate) kill: Highest,
    /// When the last kill was heard of.
    kill_heard_at: Duration,
}

/// What is kept of each resource.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Track {
    /// When the first sample was taken.
    pub(crate) first: Duration,
    /// When the last one was.
    pub(crate) updated: Duration,
    /// How many seconds the samples stand for.
    pub(crate) covered: f32,
    pub(crate) peaks: Peaks,
}

/// How CPU moves, in millicores.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CpuTrend {
    pub(crate) latest: f32,
    pub(crate) level: f32,
    /// The mean square of how far usage is above its level.
    pub(crate) burst_square: f32,
    pub(crate) pattern: Pattern,
}

impl Default for CpuTrend {
    fn default() -> Self {
        Self { latest: 0.0, level: 0.0, burst_square: 0.0, pattern: Pattern::weekly() }
    }
}

/// The highest value of something rare, which fades as a peak does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Highest {
    value: f32,
    at: Duration,
}

impl Highest {
    pub(crate) fn at(self, now: Duration) -> f32 {
        if self.value > 0.0 { self.value * weight_after(now.saturating_sub(self.at)) } else { 0.0 }
    }

    fn observe(&mut self, now: Duration, value: f32) {
        if value >= self.at(now) {
            *self = Self { value, at: now };
        }
    }
}

impl ContainerHistory {
    /// Takes in what the busiest of the pods has used for so many seconds until now. Give samples in order of time.
    pub fn observe(&mut self, resource: Resource, now: Duration, seconds: f32, mut usage: f32) {
        let seconds = seconds.clamp(0.001, MAX_SAMPLE_SECONDS);
        let track = &mut self.tracks[resource];
        if track.covered == 0.0 {
            track.first = now;
        }
        track.updated = now;
        track.covered += seconds;
        if resource == Resource::Cpu {
            // While there are few samples, each average is their plain mean.
            let share = |time_constant: f32| (seconds / time_constant.min(track.covered)).min(1.0);
            let cpu = &mut self.cpu;
            cpu.pattern.observe(now, usage, seconds);
            cpu.latest += (usage - cpu.latest) * share(LATEST_SECONDS);
            let burst = (cpu.latest - cpu.level).min(MAX_BURST * cpu.level).max(0.0);
            cpu.burst_square += (burst * burst - cpu.burst_square) * share(BURST_SECONDS);
            cpu.level += (usage - cpu.level) * share(LEVEL_SECONDS);
            usage = cpu.latest;
        }
        track.peaks.observe(now, usage);
    }

    /// Takes in the CPU of a pod that is starting, which says nothing of what the others use.
    pub fn observe_start(&mut self, now: Duration, millicores: f32) {
        self.start.observe(now, millicores);
    }

    /// Takes in a kill for lack of memory. Returns whether it is news, as a status shows one kill for long.
    pub fn observe_kill(&mut self, now: Duration, kill: &OomKill) -> bool {
        let at = Duration::from_secs(kill.at.max(0).unsigned_abs());
        // What counts is the limit that it ran into, and never a size that has been worked out from an earlier kill.
        let bytes = kill.limit.map_or(self.peak(Resource::Memory), |limit| limit as f32);
        let is_news = at + MAX_KILL_AGE > now && at > self.kill_heard_at + KILL_SETTLES && bytes > 0.0;
        if is_news {
            self.kill.observe(now, bytes);
            self.kill_heard_at = now.max(at);
        }
        is_news
    }

    /// Takes in a series of samples that are `seconds` apart, each with the time at which it ends.
    pub fn observe_series(
        &mut self,
        resource: Resource,
        seconds: f32,
        samples: impl IntoIterator<Item = (Duration, f32)>,
    ) {
        for (time, usage) in samples.into_iter().filter(|(_, usage)| plimsoll_load::is_plausible(&[*usage; 2])) {
            self.observe(resource, time, seconds, usage);
        }
    }

    /// The highest usage that is remembered.
    pub fn peak(&self, resource: Resource) -> f32 {
        self.tracks[resource].peaks.highest()
    }

    /// The peak of each [`CELL_SECONDS`](crate::CELL_SECONDS) in the last eight days, oldest first.
    pub fn peaks(&self, resource: Resource) -> impl Iterator<Item = Option<f32>> {
        self.tracks[resource].peaks.series()
    }

    /// For how long the resource has been sampled.
    pub fn covered(&self, resource: Resource) -> Duration {
        Duration::from_secs(self.tracks[resource].covered as u64)
    }

    /// Whether the resource has been sampled lately.
    pub fn is_fresh(&self, resource: Resource, now: Duration) -> bool {
        self.tracks[resource].updated + STALE_AFTER >= now
    }

    /// Whether the resource has been sampled, but not for a long time.
    pub(crate) fn is_outdated(&self, resource: Resource, now: Duration) -> bool {
        self.tracks[resource].covered > 0.0 && self.tracks[resource].updated + OUTDATED_AFTER < now
    }

    /// The CPU that it uses for half an hour and more: now, or for a lasting size, at any time of the week.
    pub(crate) fn lasting_cpu(&self, horizon: Horizon) -> f32 {
        if horizon == Horizon::Following { self.cpu.level } else { self.cpu.level.max(self.cpu.pattern.highest()) }
    }

    /// When anything was last learnt.
    pub(crate) fn updated(&self) -> Duration {
        self.tracks.iter().map(|track| track.updated).fold(self.kill_heard_at, Duration::max)
    }

    /// Takes in another history of the same container. The longer one counts, with the peaks and the kills of both.
    pub(crate) fn merge(&mut self, mut other: Self) {
        // Covered time is not added up exactly alike by two replicas, so only a clearly longer history wins.
        let covered = |history: &Self| history.tracks.iter().map(|track| track.covered).fold(0.0, f32::max);
        if covered(&other) > covered(self) * 1.05 {
            std::mem::swap(self, &mut other);
        }
        for (ours, theirs) in self.tracks.iter_mut().zip(&other.tracks) {
            ours.peaks.raise_to(&theirs.peaks);
        }
        let now = self.updated().max(other.updated());
        for (ours, theirs) in [(&mut self.start, other.start), (&mut self.kill, other.kill)] {
            if theirs.at(now) > ours.at(now) {
                *ours = theirs;
            }
        }
        self.kill_heard_at = self.kill_heard_at.max(other.kill_heard_at);
    }

    pub(crate) fn write(&self, out: &mut Writer) {
        for track in &self.tracks {
            out.time(track.first);
            out.time(track.updated);
            out.amount(track.covered);
            track.peaks.write(out);
        }
        out.amount(self.cpu.latest);
        out.amount(self.cpu.level);
        out.amount(self.cpu.burst_square.sqrt());
        self.cpu.pattern.write_day(out);
        self.cpu.pattern.write_week(out);
        for highest in [self.start, self.kill] {
            out.amount(highest.value);
            out.time(highest.at);
        }
        out.time(self.kill_heard_at);
    }

    pub(crate) fn read(reader: &mut Reader<'_>) -> Result<Self, Damage> {
        let mut history = Self::default();
        for track in &mut history.tracks {
            track.first = reader.time()?;
            track.updated = reader.time()?;
            track.covered = reader.amount()?;
            track.peaks = Peaks::read(reader)?;
        }
        history.cpu.latest = reader.amount()?;
        history.cpu.level = reader.amount()?;
        history.cpu.burst_square = reader.amount()?.powi(2);
        history.cpu.pattern = Pattern::read_day(reader)?;
        history.cpu.pattern.read_week(reader)?;
        for highest in [&mut history.start, &mut history.kill] {
            *highest = Highest { value: reader.amount()?, at: reader.time()? };
        }
        history.kill_heard_at = reader.time()?;
        Ok(history)
    }
}

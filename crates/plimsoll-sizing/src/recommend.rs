//! The recommendation: from one container's history to what it should request.
//!
//! CPU can be taken back, so it follows the day. Memory cannot, so it covers the worst that has been seen.

use std::time::Duration;

use plimsoll_load::{Resource, Slot};

use crate::history::{ContainerHistory, Track};

/// A workload must be seen at every time of day before it is given a size.
pub const USUAL_MIN_HISTORY: Duration = Duration::from_secs(86_400);
/// A few samples are always missed.
const MIN_COVERAGE: f32 = 0.95;

const MIB: f32 = 1_048_576.0;
/// The least that is recommended of each resource, and the step that it is rounded up to.
const LEAST: [f32; 2] = [10.0, 32.0 * MIB];
const STEP: [f32; 2] = [5.0, MIB];

/// How CPU follows a container that has no bursts.
const STEADY: Following = Following { over_level: 1.135, over_latest: [1.025, 1.09], ratios: [1.04, 0.96] };
/// How it follows one whose usual burst is [`RESTLESS_BURST`] of its level, or more. That gets more room, and is not
/// resized for each ripple.
const RESTLESS: Following = Following { over_level: 1.31, over_latest: [0.985, 1.042], ratios: [1.28, 0.84] };
const RESTLESS_BURST: f32 = 0.08;
/// The share of the next hour's usual rise that is provided for. The level takes in the rest as it comes.
const RISE_SHARE: f32 = 0.3;

/// CPU that is to last covers this share of the three-hour peaks, with this margin.
const LASTING_QUANTILE: f32 = 0.8;
const LASTING_MARGIN: f32 = 1.15;
pub(crate) const LASTING_RATIOS: [f32; 2] = [1.15, 0.7];
/// A lasting request is at least this share of what a start has used, so that a start on a full node takes at most
/// twice as long.
const START_SHARE: f32 = 0.5;

const MEMORY_MARGIN: f32 = 1.16;
const MEMORY_RATIOS: [f32; 2] = [1.03, 0.95];
/// After a kill, memory is this multiple of the limit that it ran into, and at least this much more.
const KILL_MARGIN: f32 = 1.25;
const KILL_STEP: f32 = 64.0 * MIB;

/// The margins of a CPU request that follows the day.
struct Following {
    /// The target is this multiple of the level.
    over_level: f32,
    /// A request below the first of these multiples of the latest usage is raised, to at least the second.
    over_latest: [f32; 2],
    /// It is also changed once the target is more than the first of these multiples of it, or less than the second.
    ratios: [f32; 2],
}

impl Following {
    /// The margins for a container whose usual burst is this share of its level.
    fn for_burst(burst: f32) -> Self {
        let between = |steady: f32, restless: f32| steady + (restless - steady) * (burst / RESTLESS_BURST).min(1.0);
        Self {
            over_level: between(STEADY.over_level, RESTLESS.over_level),
            over_latest: [0, 1].map(|i| between(STEADY.over_latest[i], RESTLESS.over_latest[i])),
            ratios: [0, 1].map(|i| between(STEADY.ratios[i], RESTLESS.ratios[i])),
        }
    }
}

/// For how long a size is to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Horizon {
    /// It is changed in place as the day goes on.
    Following,
    /// It is written into a manifest, or costs an eviction to change.
    Lasting,
}

/// What a recommendation is asked with.
#[derive(Clone, Copy, Debug)]
pub struct Needs {
    /// The present time.
    pub now: Duration,
    /// For how long the size is to hold.
    pub horizon: Horizon,
    /// For how long a container must have been sampled.
    pub min_history: Duration,
}

/// What one container should request of one resource, in millicores or bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Advice {
    /// It should request this.
    Size(Band),
    /// There is too little history, but it has been killed for lack of memory, and needs at least this much.
    AtLeast(i64),
    /// There is too little history.
    Unknown(Lack),
}

/// A request, with the range in which one is near enough to be left alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Band {
    /// A request below this is too small.
    pub lower: i64,
    /// The request that is recommended.
    pub target: i64,
    /// A request above this is wasteful.
    pub upper: i64,
    /// What has decided the target.
    pub basis: Basis,
}

/// The figure that a target rests on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    /// The container uses this much when it is busy, or for memory, at its worst.
    Usage(f32),
    /// It has used this much CPU to start.
    Start(f32),
    /// It has been killed at this much memory.
    Kill(f32),
    /// Its autoscaler needs the headroom.
    Autoscaler,
}

/// What history is missing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    /// It is too short.
    Length {
        /// For how long the container has been sampled.
        covered: Duration,
        /// For how long it must be.
        needed: Duration,
    },
    /// The container runs, and has had no sample for over a day.
    RecentSamples,
}

impl Band {
    /// The band around `wanted`. A request outside it is further from the target than the `ratios` allow.
    pub(crate) fn around(resource: Resource, wanted: f32, [rise, fall]: [f32; 2], basis: Basis) -> Self {
        let target = rounded_up(resource, wanted);
        Self { lower: (target as f32 / rise) as i64, target, upper: (target as f32 / fall) as i64, basis }
    }

    /// The same band, or where its target is below `least`, one as wide around that.
    pub(crate) fn at_least(self, resource: Resource, least: f32, basis: Basis) -> Self {
        if least > self.target as f32 { self.moved_to(resource, least, basis) } else { self }
    }

    /// A band as wide as this one, around `wanted`.
    pub(crate) fn moved_to(self, resource: Resource, wanted: f32, basis: Basis) -> Self {
        let ratios = [self.lower, self.upper].map(|bound| self.target as f32 / bound as f32);
        Self::around(resource, wanted, ratios, basis)
    }

    /// Whether this request is near enough to the target.
    pub fn contains(&self, request: i64) -> bool {
        (self.lower..=self.upper).contains(&request)
    }
}

impl Advice {
    /// The request that is recommended, if there is one.
    pub fn target(&self) -> Option<i64> {
        match self {
            Self::Size(band) => Some(band.target),
            Self::AtLeast(bytes) => Some(*bytes),
            Self::Unknown(_) => None,
        }
    }

    /// Whether an OOM kill has decided it.
    pub fn is_after_kill(&self) -> bool {
        matches!(self, Self::AtLeast(_) | Self::Size(Band { basis: Basis::Kill(_), .. }))
    }
}

pub(crate) fn rounded_up(resource: Resource, amount: f32) -> i64 {
    ((amount.max(LEAST[resource]) / STEP[resource]).ceil() as i64).saturating_mul(STEP[resource] as i64)
}

/// Says what a container should request of one resource. The same history and needs always give the same advice.
pub fn recommend(history: Option<&ContainerHistory>, resource: Resource, needs: Needs) -> Advice {
    let Some(history) = history else {
        return Advice::Unknown(Lack::Length { covered: Duration::ZERO, needed: needs.min_history });
    };
    let killed_at = if resource == Resource::Memory { history.kill.at(needs.now) } else { 0.0 };
    let after_kill = (killed_at > 0.0).then(|| (killed_at * KILL_MARGIN).max(killed_at + KILL_STEP));
    if !is_long_enough(&history.tracks[resource], needs.min_history) {
        let lack = Lack::Length { covered: history.covered(resource), needed: needs.min_history };
        return after_kill.map_or(Advice::Unknown(lack), |bytes| Advice::AtLeast(rounded_up(resource, bytes)));
    }
    Advice::Size(match (resource, needs.horizon) {
        (Resource::Cpu, Horizon::Following) if history.is_fresh(resource, needs.now) => {
            following_cpu(history, needs.now)
        }
        (Resource::Cpu, _) => lasting_cpu(history, needs.now),
        (Resource::Memory, horizon) => {
            let peak = history.peak(resource);
            let fall = if horizon == Horizon::Following { MEMORY_RATIOS[1] } else { LASTING_RATIOS[1] };
            let band = Band::around(resource, peak * MEMORY_MARGIN, [MEMORY_RATIOS[0], fall], Basis::Usage(peak));
            band.at_least(resource, after_kill.unwrap_or(0.0), Basis::Kill(killed_at))
        }
    })
}

/// A job that runs now and then is known once it has been seen for an hour in all, over a week.
fn is_long_enough(track: &Track, min_history: Duration) -> bool {
    let needed = min_history.as_secs_f32();
    let is_old = track.updated.saturating_sub(track.first) >= min_history.saturating_mul(7);
    track.covered > 0.0 && (track.covered >= MIN_COVERAGE * needed || (is_old && track.covered >= needed / 24.0))
}

fn following_cpu(history: &ContainerHistory, now: Duration) -> Band {
    let cpu = &history.cpu;
    let usual = |ahead: i64| cpu.pattern.expected(Slot::at(now).plus(ahead));
    let coming = usual(0).into_iter().chain(usual(1)).fold(0.0, f32::max);
    let rise = usual(-1).map_or(0.0, |past| (coming - past).max(0.0));
    let level = cpu.level + RISE_SHARE * rise;
    let margins = Following::for_burst(cpu.burst_square.sqrt() / cpu.level.max(1.0));
    let [least, enough] = margins.over_latest.map(|margin| cpu.latest * margin);
    let wanted = (level * margins.over_level).max(enough);
    let band = Band::around(Resource::Cpu, wanted, margins.ratios, Basis::Usage(level.max(cpu.latest)));
    Band { lower: band.lower.max(least as i64), ..band }
}

fn lasting_cpu(history: &ContainerHistory, now: Duration) -> Band {
    let busy = history.tracks[Resource::Cpu].peaks.quantile(LASTING_QUANTILE).max(history.cpu.pattern.highest());
    let band = Band::around(Resource::Cpu, busy * LASTING_MARGIN, LASTING_RATIOS, Basis::Usage(busy));
    let at_start = history.start.at(now);
    band.at_least(Resource::Cpu, at_start * START_SHARE, Basis::Start(at_start))
}

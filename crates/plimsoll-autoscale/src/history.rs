//! What an autoscaler remembers from one decision to the next.

use std::collections::VecDeque;
use std::time::Duration;

use foldhash::HashSet;
use plimsoll_model::{Autoscaler, MAX_PERIOD_SECONDS};

use crate::adaptive::{Demand, Learner};
use crate::limits::Rules;
use crate::pods::{SampleId, unix};
use crate::report::FORECASTING;
use crate::{Decision, Now, Observation, Verdict};

/// Times in objects are cut to this.
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct History {
    highs: Extremes,
    lows: Extremes,
    /// Each with the change in size.
    rescales: VecDeque<(Duration, i64)>,
    /// The samples that caused the last rescale.
    spent: HashSet<u64>,
    /// The last rescale, since the Unix epoch.
    rescaled: Option<Duration>,
    /// The size that it gave.
    size: u32,
    inherited: Option<Inherited>,
    pub(crate) learner: Box<Learner>,
    /// The size that an adaptive controller has come to, where its history is not at hand.
    pub(crate) reported: Option<u32>,
}

/// A rescale from before this history began, of which the status tells only the time.
#[derive(Clone, Copy, Debug)]
struct Inherited {
    at: Duration,
    learnt: Now,
}

impl History {
    /// The present size counts as a proposal, so after a restart a scale-down waits for a whole window.
    pub fn new(autoscaler: &Autoscaler, replicas: u32, now: Now) -> Self {
        let rescaled = autoscaler.status.last_scale_time.map(|it| unix(it.0).min(now.unix));
        let first = Extremes([(now.steady, replicas)].into());
        Self {
            highs: first.clone(),
            lows: first,
            rescales: VecDeque::new(),
            spent: HashSet::default(),
            rescaled,
            size: replicas,
            inherited: rescaled.map(|at| Inherited { at, learnt: now }),
            learner: Box::default(),
            reported: None,
        }
    }

    /// A guess from the status. Where that names a limit, the window in that direction has been passed already.
    pub(crate) fn inferred(autoscaler: &Autoscaler, replicas: u32, now: Now) -> Self {
        let says = |reasons: [&str; 2]| autoscaler.status.conditions.iter().any(|it| reasons.contains(&&*it.reason));
        let mut history = Self::new(autoscaler, replicas, now);
        if !says(["ScaleUpStabilized", "ScaleDownStabilized"]) {
            history.highs.0.retain(|_| !says(["ScaleDownLimit", "TooFewReplicas"]));
            history.lows.0.retain(|_| !says(["ScaleUpLimit", "TooManyReplicas"]));
        }
        let is_forecasting = autoscaler.status.conditions.iter().any(|it| it.reason == FORECASTING);
        history.reported = is_forecasting.then_some(autoscaler.status.desired_replicas);
        history
    }

    /// `has_rescaled` says that the target was given the decision's size, or may have been.
    pub fn record(&mut self, seen: &Observation<'_>, decision: &Decision, has_rescaled: bool) {
        let now = seen.now.steady;
        if let Some((_, demand)) = Demand::measure(&decision.metrics, seen, self) {
            self.learner.learn(&demand, seen);
        }
        if let Verdict::Sized(sizing) = &decision.verdict {
            // Caution must not restart a window, and an overshoot must not linger in one.
            let Rules { up, down } = Rules::of(seen);
            self.highs.add(now, sizing.proposal.min(sizing.incautious), down.window, |old, new| old <= new);
            self.lows.add(now, sizing.incautious, up.window, |old, new| old >= new);
        }
        let Some(size) = decision.rescale().filter(|_| has_rescaled) else { return };
        let kept = Duration::from_secs(MAX_PERIOD_SECONDS.into());
        while self.rescales.pop_front_if(|(at, _)| *at + kept <= now).is_some() {}
        self.rescales.push_back((now, i64::from(size) - i64::from(seen.scale.replicas)));
        (self.rescaled, self.size) = (Some(seen.now.unix), size);
        if let Verdict::Sized(_) = decision.verdict {
            let proposals = decision.metrics.iter().filter_map(|it| it.outcome.as_ref().ok());
            self.spent = proposals.flat_map(|it| &it.fingerprints).copied().collect();
        }
    }

    pub(crate) fn highest(&self, window: Duration, now: Now) -> Option<u32> {
        self.highs.within(window, now.steady)
    }

    pub(crate) fn lowest(&self, window: Duration, now: Now) -> Option<u32> {
        self.lows.within(window, now.steady)
    }

    /// The net change in size.
    pub(crate) fn change_within(&self, period: Duration, now: Now) -> i64 {
        self.rescales.iter().rev().take_while(|(at, _)| *at + period > now.steady).map(|(_, change)| change).sum()
    }

    /// Whether the period holds a change of unknown size.
    pub(crate) fn inherited_within(&self, period: Duration, now: Now) -> bool {
        self.inherited
            .is_some_and(|it| it.learnt.unix - it.at + now.steady.saturating_sub(it.learnt.steady) < period + TICK)
    }

    /// Whether someone else has changed the size since a rescale within the period.
    pub(crate) fn was_overruled_within(&self, period: Duration, seen: &Observation<'_>) -> bool {
        self.size != seen.scale.replicas && self.rescales.back().is_some_and(|(at, _)| *at + period > seen.now.steady)
    }

    pub(crate) fn has_rescaled(&self) -> bool {
        self.rescaled.is_some()
    }

    pub(crate) fn has_spent(&self, sample: SampleId) -> bool {
        let predates = |it: Inherited| !sample.ends.is_zero() && sample.ends < it.at + TICK;
        self.spent.contains(&sample.fingerprint) || self.inherited.is_some_and(predates)
    }

    /// Whether a pod that became ready then may have taken load from a sample that began at `oldest`.
    pub(crate) fn overlaps(&self, ready_since: Duration, oldest: Duration) -> bool {
        self.has_rescaled() && ready_since + TICK > oldest
    }
}

/// The proposals that are still the extreme of some window, oldest first, so that deciding often costs no memory.
#[derive(Clone, Debug)]
struct Extremes(VecDeque<(Duration, u32)>);

impl Extremes {
    fn add(&mut self, now: Duration, replicas: u32, window: Duration, is_beaten: impl Fn(u32, u32) -> bool) {
        while self.0.pop_front_if(|(at, _)| *at + window <= now).is_some() {}
        while self.0.pop_back_if(|(_, old)| is_beaten(*old, replicas)).is_some() {}
        self.0.push_back((now, replicas));
    }

    fn within(&self, window: Duration, now: Duration) -> Option<u32> {
        self.0.iter().find(|(at, _)| *at + window > now).map(|(_, replicas)| *replicas)
    }
}

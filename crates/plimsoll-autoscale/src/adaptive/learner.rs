//! Learns one workload's demand in steps of 15 s, and plans a size at each. All amounts are in millicores.

use std::collections::VecDeque;
use std::time::Duration;

use plimsoll_load::{Reader, WorkloadId, Writer};
use plimsoll_model::{Autoscaler, Str};

use super::demand::Demand;
use super::forecast::{Forecast, Forecaster};
use super::headroom::Shortfalls;
use super::jumps::Jumps;
use super::startup::startup_time;
use crate::behavior::{Direction, stabilization_window};
use crate::observation::Observation;

/// Samples are averaged over this time, so that what is learnt does not depend on how often they come.
const STEP: Duration = Duration::from_secs(15);
/// The utilisation target applies for at least this many steps, which make an hour.
const LEARNING_STEPS: u32 = 240;
const STEPS_PER_DAY: u32 = 5760;
/// The most that is planned for, as a multiple of the highest demand, while that does not rise.
const MAX_OVER_PEAK: f64 = 1.25;
/// After this long without a new sample, learning starts again.
const MAX_GAP: Duration = Duration::from_secs(600);
/// Once learning is over, [`Learner::handover_replicas`] is multiplied by this at each step, so it falls 8% a minute.
const HANDOVER_DECAY: f64 = 0.98;

/// The state of the adaptive mode at one decision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AdaptiveStatus {
    /// The workload is still being learnt, and the utilisation target applies for this much longer.
    Learning(Duration),
    /// This plan takes the place of the utilisation target.
    Planned(Plan),
    /// The pods are at their CPU limits, which hides the demand. The utilisation target applies if it asks for more
    /// than this plan.
    Throttled(Plan),
    /// Only the autoscaler's controller has the history, and its status gives this size.
    Reported(u32),
}

/// The size that the adaptive mode asks for, with the figures behind it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    /// How long a pod takes from its start to Ready.
    pub startup: Duration,
    /// The demand that is expected once a pod that starts now is ready, in millicores.
    pub expected: f64,
    /// The capacity that is kept beyond the expected demand, in millicores.
    pub headroom: f64,
    /// How many replicas the plan asks for.
    pub replicas: u32,
}

/// All that has been learnt of one workload. Its size does not grow with time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Learner {
    /// When the present step ends, on the steady clock. It is `None` before the first step.
    step_ends: Option<Duration>,
    /// The demand that has been measured in the present step.
    measured: Mean,
    /// The newest sample that has been measured, so that none is measured twice.
    newest_sample: Option<MeasuredSample>,
    /// The demand of the latest step that had a sample.
    last_demand: f64,
    n_steps: u32,
    /// How many of the steps had a sample.
    n_measured_steps: u32,
    forecaster: Forecaster,
    shortfalls: Shortfalls,
    jumps: Jumps,
    /// All that outlasts a restart, as of the last half hour.
    saved: Option<Str>,
    peak_today: f64,
    peak_yesterday: f64,
    /// The recent steps, with the latest first.
    past: VecDeque<Step>,
    /// The fewest replicas to propose. It starts at the size that the utilisation target gave, and decays, so that the
    /// size falls by degrees when learning ends.
    handover_replicas: f64,
    plan: Plan,
}

#[derive(Clone, Copy, Debug)]
struct MeasuredSample {
    /// When the sample ended, as the time since the Unix epoch.
    ends: Duration,
    /// When the sample was first seen, on the steady clock.
    seen_at: Duration,
}

#[derive(Clone, Copy, Debug, Default)]
struct Mean {
    sum: f64,
    count: u32,
}

impl Mean {
    fn add(&mut self, value: f64) {
        self.sum += value;
        self.count += 1;
    }

    fn value(self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / f64::from(self.count))
    }
}

/// What one step planned, whether or not that was done.
///
/// Demand is held against these plans and not against the real pods. Otherwise pods that were never made, in a dry run,
/// at `maxReplicas` or in a full cluster, would be learnt as a need for more headroom.
#[derive(Clone, Copy, Debug)]
struct Step {
    forecast: Forecast,
    /// The headroom, in units of the forecast's spread.
    margin: f64,
    /// The highest demand until this step.
    peak: f64,
    /// The capacity that this step asked for.
    wanted_capacity: f64,
    /// The capacity that would have been kept, which is the most that any step of the scale-down window asked for.
    kept_capacity: f64,
}

impl Learner {
    /// Returns what the mode makes of `demand`, without learning from it.
    pub(super) fn status(&self, demand: &Demand, observation: &Observation<'_>) -> AdaptiveStatus {
        if !self.has_step_ended(observation) {
            return self.present_status(demand);
        }
        // A decision changes nothing, so the step that is due is taken on a copy.
        let mut after_step = self.clone();
        after_step.learn(demand, observation);
        after_step.present_status(demand)
    }

    fn present_status(&self, demand: &Demand) -> AdaptiveStatus {
        let n_steps_left = learning_steps(self.plan.startup).saturating_sub(self.n_steps);
        if n_steps_left > 0 {
            AdaptiveStatus::Learning(STEP * n_steps_left)
        } else if demand.is_throttled {
            AdaptiveStatus::Throttled(self.plan)
        } else {
            AdaptiveStatus::Planned(self.plan)
        }
    }

    fn has_step_ended(&self, observation: &Observation<'_>) -> bool {
        self.step_ends.is_none_or(|end| end <= observation.now.steady)
    }

    /// Adds `demand` to the present step, and finishes each step whose time is up.
    pub(super) fn learn(&mut self, demand: &Demand, observation: &Observation<'_>) {
        let now = observation.now.steady;
        if self.newest_sample.is_some_and(|sample| sample.seen_at + MAX_GAP < now) {
            *self = Self { jumps: std::mem::take(&mut self.jumps), ..Self::default() };
        }
        // Steps that passed without a decision come first, since this demand says nothing about them.
        while self.step_ends.is_some_and(|end| end + STEP <= now) {
            self.finish_step(demand.pod_capacity, observation);
        }
        if self.newest_sample.is_none_or(|sample| sample.ends != demand.newest_sample) {
            self.newest_sample = Some(MeasuredSample { ends: demand.newest_sample, seen_at: now });
            self.measured.add(demand.milli);
        }
        if self.has_step_ended(observation) {
            self.finish_step(demand.pod_capacity, observation);
        }
    }

    /// Learns from the present step's demand if any was measured, makes the next plan, and starts the next step.
    ///
    /// A step without a sample is planned as if the last demand had lasted. No forecast is scored against it, since a
    /// value that is only repeated is easy to foretell, and would make the spread seem smaller than it is.
    fn finish_step(&mut self, pod_capacity: f64, observation: &Observation<'_>) {
        let startup = startup_time(observation.pods);
        if self.step_ends.is_none() && self.n_steps > 0 {
            // What has been restored says nothing of the last minutes, so the size falls by degrees from what it is.
            self.handover_replicas = observation.scale.replicas.into();
        }
        if let Some(demand) = std::mem::take(&mut self.measured).value() {
            self.score_forecast(demand, lead_steps(startup));
            self.last_demand = demand;
            self.n_measured_steps = self.n_measured_steps.saturating_add(1);
            if self.jumps.observe(observation.now.unix, demand, STEP) {
                self.save(observation.autoscaler);
            }
        }
        self.n_steps = self.n_steps.saturating_add(1);
        self.make_plan(self.last_demand, pod_capacity, startup, observation);
        self.step_ends = Some(self.step_ends.unwrap_or(observation.now.steady) + STEP);
    }

    /// Plans the size for when pods that start now are ready, and remembers the step so that it can be scored then.
    fn make_plan(&mut self, demand: f64, pod_capacity: f64, startup: Duration, observation: &Observation<'_>) {
        let lead = lead_steps(startup);
        let forecast = self.forecaster.next(demand, lead, pod_capacity);
        let peak = self.update_peak(demand);
        let ceiling = MAX_OVER_PEAK * peak + self.rise_of_peak(peak, lead);
        let expected = forecast.expected.min(ceiling);
        let headroom = (self.wanted_margin(observation) * forecast.spread).min(ceiling - expected);

        let jump = self.jumps.demand_ahead(observation.now.unix, STEP * lead as u32);
        let mut planned_demand = expected.max(jump) + headroom;
        // Demand that has outrun the plan is followed at once, whatever the averages say.
        if self.past.front().is_some_and(|last| demand > last.kept_capacity) {
            planned_demand = planned_demand.max(demand);
        }
        let replicas = (planned_demand / pod_capacity).ceil();

        let window = to_steps(stabilization_window(observation, Direction::Down)).max(1);
        let wanted_capacity = replicas * pod_capacity;
        let earlier_in_window = self.past.iter().take(window - 1).map(|step| step.wanted_capacity);
        let kept_capacity = earlier_in_window.fold(wanted_capacity, f64::max);
        // The ceiling may have cut the plan, so the margin is worked back from what is left of it.
        let margin = (expected + headroom - forecast.expected) / forecast.spread;
        self.past.push_front(Step { forecast, margin, peak, wanted_capacity, kept_capacity });
        self.past.truncate(lead.max(window));

        if self.n_steps <= learning_steps(startup) {
            self.handover_replicas = observation.scale.replicas.into();
        } else {
            self.handover_replicas *= HANDOVER_DECAY;
        }
        let replicas = replicas.max(self.handover_replicas.floor()).min(i32::MAX.into()) as u32;
        self.plan = Plan { startup, expected: expected.max(jump), headroom, replicas };
    }

    /// Holds the forecast that was made `lead` steps ago against the demand that it was for.
    ///
    /// That teaches two things: how wrong forecasts are, and what margin would have just met this demand.
    fn score_forecast(&mut self, demand: f64, lead: usize) {
        let Some(then) = self.past.get(lead - 1) else { return };
        self.forecaster.score(&then.forecast, demand);
        if then.forecast.is_spread_reliable {
            // Only the pods that were kept all through a start-up are ready now.
            let ready_capacity = self.past.iter().take(lead).map(|step| step.kept_capacity).fold(f64::MAX, f64::min);
            // The plan was for `expected + margin * spread`, which whole pods and the scale-down window have turned
            // into `ready_capacity`. Each further unit of margin would have added about one spread to that, so the
            // margin that would have just met this demand is the one for which
            //
            //     ready_capacity + (needed_margin - margin) * spread = demand.
            let spread = then.forecast.spread;
            let needed_margin = then.margin + (demand - ready_capacity) / spread;
            self.shortfalls.add(needed_margin, spread, demand);
        }
    }

    /// Returns the headroom that the spec's `unservedPercent` calls for, in units of the forecast's spread.
    fn wanted_margin(&self, observation: &Observation<'_>) -> f64 {
        let unserved_share = observation.autoscaler.spec.adaptive.unwrap_or_default().unserved_percent / 100.0;
        // A short history has not seen the rare errors, so up to one more spread is added, which fades with age.
        let for_short_history = (f64::from(LEARNING_STEPS) / f64::from(self.n_measured_steps)).min(1.0);
        self.shortfalls.margin(unserved_share) + for_short_history
    }

    /// Takes this step's demand, and returns the highest of the last one to two days.
    fn update_peak(&mut self, demand: f64) -> f64 {
        if self.n_steps.is_multiple_of(STEPS_PER_DAY) {
            self.peak_yesterday = self.peak_today;
            self.peak_today = 0.0;
        }
        self.peak_today = self.peak_today.max(demand);
        self.peak_today.max(self.peak_yesterday)
    }

    /// Returns by how much the peak has risen in the last `lead` steps.
    ///
    /// A jump in demand looks like the start of a steep climb, which the forecast carries on. The ceiling of a plan
    /// allows for that only by as much as the jump has exceeded the earlier peak, so a jump to a level that has been
    /// seen before is not overshot.
    fn rise_of_peak(&self, peak: f64, lead: usize) -> f64 {
        let then = self.past.get(lead - 1).or(self.past.back());
        then.map_or(0.0, |then| (peak - then.peak).max(0.0))
    }
}

impl Learner {
    pub(super) fn saved(&self) -> Option<&Str> {
        self.saved.as_ref()
    }

    fn save(&mut self, autoscaler: &Autoscaler) {
        let mut out = Writer::default();
        out.id(subject_of(autoscaler));
        out.amount(self.n_steps as f32);
        out.amount(self.n_measured_steps as f32);
        out.amount(self.peak_today.max(self.peak_yesterday) as f32);
        self.forecaster.write(&mut out);
        self.shortfalls.write(&mut out);
        self.jumps.write(&mut out);
        self.saved = Some(out.seal().into());
    }

    /// Reads what [`Self::save`] has written. It is `None` if that is missing, damaged or about something else.
    pub(super) fn restored(autoscaler: &Autoscaler) -> Option<Self> {
        let text = autoscaler.status.learnt.as_ref().filter(|_| autoscaler.spec.adaptive.is_some())?;
        let read = |reader: &mut Reader<'_>| {
            let subject = reader.id()?;
            let n_steps = reader.amount()? as u32;
            let n_measured_steps = reader.amount()? as u32;
            let peak = reader.amount()?.into();
            let learner = Self {
                n_steps,
                n_measured_steps,
                peak_today: peak,
                forecaster: Forecaster::read(reader)?,
                shortfalls: Shortfalls::read(reader)?,
                jumps: Jumps::read(reader)?,
                saved: Some(text.clone()),
                ..Self::default()
            };
            Ok((subject == subject_of(autoscaler)).then_some(learner))
        };
        Reader::open(text, read).ok()?
    }
}

/// Names what is learnt about, and the encoding's first version. Another encoding must give another id.
fn subject_of(autoscaler: &Autoscaler) -> WorkloadId {
    let target = &autoscaler.spec.scale_target_ref;
    WorkloadId::new("1", &target.kind, &target.name)
}

/// Returns how many steps it takes to cover `time`.
fn to_steps(time: Duration) -> usize {
    time.as_secs().div_ceil(STEP.as_secs()) as usize
}

/// Returns after how many steps a pod that is asked for now has first served a whole step.
fn lead_steps(startup: Duration) -> usize {
    to_steps(startup) + 1
}

/// Returns how many steps learning takes: an hour, or two start-up times if that is longer. A forecast looks one
/// start-up time ahead, so none can be scored in the first, and the second is for scoring them.
fn learning_steps(startup: Duration) -> u32 {
    LEARNING_STEPS.max(2 * to_steps(startup) as u32)
}

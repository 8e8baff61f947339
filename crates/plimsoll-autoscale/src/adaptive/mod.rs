//! The `adaptive` mode: enough pods for the demand that is expected once new ones would be ready, and a headroom that
//! past errors show to leave the chosen share unserved.
//!
//! It only replaces the proposal of the CPU metric. Windows, policies, bounds and other metrics apply as ever.

mod demand;
mod forecast;
mod headroom;

use std::collections::VecDeque;
use std::time::Duration;

use crate::limits::Rules;
use crate::{Evaluation, History, Observation};
pub(crate) use demand::Demand;
use forecast::{Forecast, Forecaster};
use headroom::Shortfalls;

/// Samples are averaged over this time, so that what is learnt does not depend on how often they come.
const STEP: Duration = Duration::from_secs(15);
/// An hour.
const LEARNING_STEPS: u32 = 240;
/// A day. The highest demand is remembered for one to two of these.
const PEAK_STEPS: u32 = 5760;
/// The most that is planned for, as a multiple of the highest demand, while that does not rise.
const OVER_PEAK: f64 = 1.25;
/// After ten minutes without a sample, it learns anew.
const MAX_GAP_STEPS: u32 = 40;
/// The share of the plain rules' last size that is kept from one step to the next, once learning is over.
const HANDOVER: f64 = 0.98;

/// The state of the adaptive mode at one decision.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outlook {
    /// The utilisation target applies for this much longer.
    Learning(Duration),
    Planned(Plan),
    /// The pods are at their CPU limits, which hides the demand. The utilisation target applies if it asks for more.
    Throttled(Plan),
    /// Only the controller has the history, and its status gives this size.
    Reported(u32),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Plan {
    /// How long a pod takes from its start to Ready.
    pub startup: Duration,
    /// The demand that is expected by then. In millicores, as is the headroom.
    pub expected: f64,
    pub headroom: f64,
    pub replicas: u32,
}

/// Makes the CPU metric propose what the history calls for.
pub(crate) fn adapt(metrics: &mut [Evaluation], seen: &Observation<'_>, history: &History) -> Option<Outlook> {
    let (index, demand) = Demand::measure(metrics, seen, history)?;
    let outlook = history.reported.map_or_else(|| history.learner.outlook(&demand, seen), Outlook::Reported);
    let proposal = metrics[index].outcome.as_mut().ok()?;
    proposal.planned = match outlook {
        Outlook::Learning(_) => None,
        Outlook::Throttled(plan) => Some(plan.replicas).filter(|it| *it >= proposal.replicas),
        Outlook::Planned(Plan { replicas, .. }) | Outlook::Reported(replicas) => Some(replicas),
    };
    if let Some(replicas) = proposal.planned {
        (proposal.replicas, proposal.caution) = (replicas, None);
    }
    Some(outlook)
}

/// All that has been learnt of one workload. Its size does not grow with time.
#[derive(Clone, Debug, Default)]
pub(crate) struct Learner {
    /// When the present step ends, on the steady clock.
    due: Option<Duration>,
    /// The sum and the number of this step's measurements.
    gathered: (f64, u32),
    /// When the newest sample among them ended.
    newest: Duration,
    n_steps: u32,
    forecaster: Forecaster,
    shortfalls: Shortfalls,
    /// The highest demand of this day, and of the one before.
    peaks: [f64; 2],
    /// The latest first.
    past: VecDeque<Step>,
    /// The fewest replicas to propose, on the way down from the plain rules' size.
    handover: f64,
    plan: Plan,
}

/// What one step planned, whether or not that was done. So a dry run, a bound or a full cluster misleads no learning.
#[derive(Clone, Copy, Debug)]
struct Step {
    forecast: Forecast,
    /// The headroom, in the forecast's spreads.
    margin: f64,
    /// The highest demand until then.
    peak: f64,
    /// In millicores: the capacity that it asked for, and the most that any step of the scale-down window did.
    wanted: f64,
    held: f64,
}

impl Learner {
    fn outlook(&self, demand: &Demand, seen: &Observation<'_>) -> Outlook {
        let ahead = self.is_due(seen).then(|| {
            let mut ahead = self.clone();
            ahead.learn(demand, seen);
            ahead
        });
        let Self { n_steps, plan, .. } = ahead.as_ref().unwrap_or(self);
        match learning_steps(plan.startup).saturating_sub(*n_steps) {
            0 if demand.is_throttled => Outlook::Throttled(*plan),
            0 => Outlook::Planned(*plan),
            n_left => Outlook::Learning(STEP * n_left),
        }
    }

    fn is_due(&self, seen: &Observation<'_>) -> bool {
        self.due.is_none_or(|due| due <= seen.now.steady)
    }

    pub(crate) fn learn(&mut self, demand: &Demand, seen: &Observation<'_>) {
        let now = seen.now.steady;
        if self.due.is_some_and(|due| due + STEP * MAX_GAP_STEPS < now) {
            *self = Self::default();
        }
        if std::mem::replace(&mut self.newest, demand.newest) != demand.newest {
            self.gathered = (self.gathered.0 + demand.milli, self.gathered.1 + 1);
        }
        while self.is_due(seen) {
            let (sum, n) = std::mem::take(&mut self.gathered);
            self.step(if n == 0 { demand.milli } else { sum / f64::from(n) }, demand.capacity, seen);
            self.due = Some(self.due.unwrap_or(now) + STEP);
        }
    }

    fn step(&mut self, demand: f64, capacity: f64, seen: &Observation<'_>) {
        let startup = demand::startup(seen.pods);
        // Pods that are asked for now first serve a whole step this many steps on.
        let (lead, window) = (steps(startup) + 1, steps(Rules::of(seen).down.window).max(1));
        if let Some(then) = self.past.get(lead - 1) {
            let ready = self.past.iter().take(lead).map(|it| it.held).fold(f64::MAX, f64::min);
            self.forecaster.score(&then.forecast, demand);
            if then.forecast.is_tried {
                let spread = then.forecast.spread;
                self.shortfalls.add(then.margin + (demand - ready) / spread, spread, demand);
            }
        }
        self.n_steps = self.n_steps.saturating_add(1);
        let forecast = self.forecaster.next(demand, lead, capacity);
        let share = seen.autoscaler.spec.adaptive.unwrap_or_default().unserved_percent / 100.0;
        // A short history has not seen the rare errors.
        let margin = self.shortfalls.margin(share) + (f64::from(LEARNING_STEPS) / f64::from(self.n_steps)).min(1.0);
        if self.n_steps.is_multiple_of(PEAK_STEPS) {
            self.peaks = [0.0, self.peaks[0]];
        }
        self.peaks[0] = self.peaks[0].max(demand);
        let peak = self.peaks[0].max(self.peaks[1]);
        // A jump looks like the start of a steep climb. That is believed only as far as it breaks records.
        let record = self.past.get(lead - 1).or(self.past.back()).map_or(0.0, |then| (peak - then.peak).max(0.0));
        let most = OVER_PEAK * peak + record;
        let expected = forecast.expected.min(most);
        let headroom = (margin * forecast.spread).min(most - expected);
        let margin = (expected + headroom - forecast.expected) / forecast.spread;
        // Demand that has outrun the plan is followed at once, whatever the averages say.
        let surge = if self.past.front().is_some_and(|it| demand > it.held) { demand } else { 0.0 };
        let replicas = ((expected + headroom).max(surge) / capacity).ceil();

        let wanted = replicas * capacity;
        let held = self.past.iter().take(window - 1).map(|it| it.wanted).fold(wanted, f64::max);
        self.past.push_front(Step { forecast, margin, peak, wanted, held });
        self.past.truncate(lead.max(window));
        self.handover =
            if self.n_steps <= learning_steps(startup) { seen.scale.replicas.into() } else { self.handover * HANDOVER };
        let replicas = replicas.max(self.handover.floor()).min(i32::MAX.into()) as u32;
        self.plan = Plan { startup, expected, headroom, replicas };
    }
}

fn steps(time: Duration) -> usize {
    time.as_secs().div_ceil(STEP.as_secs()) as usize
}

/// No forecast is scored until a start-up time has passed.
fn learning_steps(startup: Duration) -> u32 {
    LEARNING_STEPS.max(2 * steps(startup) as u32)
}

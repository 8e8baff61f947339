//! From the winning proposal to the size: stabilisation windows, then rate policies, then the bounds.

use std::time::Duration;

use plimsoll_model::{PolicyType, ScalingPolicy, ScalingRules, SelectPolicy};

use crate::{History, Observation};

/// What Kubernetes allows in one pass of its loop is allowed here in this time.
const PASS_SECONDS: u32 = 15;
pub(crate) const PASS: Duration = Duration::from_secs(PASS_SECONDS as u64);
const ALL_AT_ONCE: ScalingPolicy =
    ScalingPolicy { r#type: PolicyType::Percent, value: 100, period_seconds: PASS_SECONDS };
const FOUR_PODS: ScalingPolicy = ScalingPolicy { r#type: PolicyType::Pods, value: 4, period_seconds: PASS_SECONDS };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sizing {
    /// The winning metric's place in the spec.
    pub metric: usize,
    pub proposal: u32,
    /// The proposal without [`crate::Caution`].
    pub incautious: u32,
    /// After the window.
    pub stabilized: u32,
    /// The window that applies to the proposal.
    pub window: Duration,
    pub limit: Option<Limit>,
    pub replicas: u32,
}

/// What kept the size from the stabilised proposal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    MaxReplicas,
    MinReplicas,
    /// There is no `behavior`, and the size doubles, or reaches 4, once in 15 s.
    Doubling,
    Policy(ScalingPolicy),
    /// `selectPolicy` is `Disabled`.
    Disabled,
    /// An earlier proposal asks for more, but every sample has been acted on.
    NoNewSample,
}

/// A `behavior` with its defaults filled in.
pub(crate) struct Rules<'a> {
    pub(crate) up: Direction<'a>,
    pub(crate) down: Direction<'a>,
}

pub(crate) struct Direction<'a> {
    pub(crate) window: Duration,
    select: SelectPolicy,
    policies: &'a [ScalingPolicy],
    /// 1 for up, and -1 for down.
    sign: i64,
}

impl<'a> Rules<'a> {
    pub(crate) fn of(seen: &Observation<'a>) -> Self {
        let behavior = seen.autoscaler.spec.behavior.as_ref();
        let fill = |rules: Option<&'a ScalingRules>, window, policies, sign| Direction {
            window: rules.and_then(|it| it.stabilization_window_seconds).map_or(window, seconds),
            select: rules.and_then(|it| it.select_policy).unwrap_or(SelectPolicy::Max),
            policies: rules.map(|it| it.policies.as_slice()).filter(|it| !it.is_empty()).unwrap_or(policies),
            sign,
        };
        Self {
            up: fill(behavior.map(|it| &it.scale_up), Duration::ZERO, &[FOUR_PODS, ALL_AT_ONCE], 1),
            down: fill(behavior.map(|it| &it.scale_down), seen.settings.downscale_stabilization, &[ALL_AT_ONCE], -1),
        }
    }
}

fn seconds(count: u32) -> Duration {
    Duration::from_secs(count.into())
}

impl Sizing {
    pub(crate) fn new(
        metric: usize,
        proposal: u32,
        incautious: u32,
        seen: &Observation<'_>,
        history: &History,
    ) -> Self {
        let (spec, current, Rules { up, down }) = (&seen.autoscaler.spec, seen.scale.replicas, Rules::of(seen));
        let highest = history.highest(down.window, seen.now).map_or(proposal, |it| it.max(proposal));
        let lowest = history.lowest(up.window, seen.now).map_or(proposal, |it| it.min(proposal));
        let stabilized = if spec.behavior.is_some() { current.clamp(lowest, highest) } else { highest };
        let (rate, rate_limit) = match (stabilized > current, &spec.behavior) {
            (true, None) => (doubled(seen, history), Limit::Doubling),
            (false, None) => (0, Limit::MinReplicas),
            (true, Some(_)) => up.reach(seen, history),
            (false, Some(_)) => down.reach(seen, history),
        };
        // On a tie the bound is named.
        let (replicas, limit) = match () {
            () if stabilized > current && rate < spec.max_replicas => (stabilized.min(rate), rate_limit),
            () if stabilized > current => (stabilized.min(spec.max_replicas), Limit::MaxReplicas),
            () if rate > spec.min_replicas => (stabilized.max(rate), rate_limit),
            () => (stabilized.max(spec.min_replicas), Limit::MinReplicas),
        };
        let window = if stabilized > proposal { down.window } else { up.window };
        let limit = (replicas != stabilized).then_some(limit);
        Self { metric, proposal, incautious, stabilized, window, limit, replicas }
    }
}

fn doubled(seen: &Observation<'_>, history: &History) -> u32 {
    let current = seen.scale.replicas;
    let start = i64::from(current) - history.change_within(PASS, seen.now);
    let reach = if history.inherited_within(PASS, seen.now) { 0 } else { (2 * start).max(4) };
    reach.clamp(current.into(), u32::MAX.into()) as u32
}

impl Direction<'_> {
    /// The furthest size that the policies allow now, and the one that says so.
    fn reach(&self, seen: &Observation<'_>, history: &History) -> (u32, Limit) {
        let (current, sign) = (i64::from(seen.scale.replicas), self.sign);
        let steps = self.policies.iter().map(|policy| {
            let (period, value) = (seconds(policy.period_seconds), i64::from(policy.value));
            let start = current - history.change_within(period, seen.now);
            let scaled = start as f64 * (1.0 + (sign * value) as f64 / 100.0);
            // After a restart the period's allowance counts as used. Load is not left waiting for long on that guess.
            let doubted = if sign > 0 { period.min(PASS) } else { period };
            let reach = match policy.r#type {
                _ if history.inherited_within(doubted, seen.now) => current,
                PolicyType::Pods => start + sign * value,
                PolicyType::Percent if sign > 0 => scaled.ceil() as i64,
                PolicyType::Percent => scaled as i64,
            };
            (sign.saturating_mul(reach.saturating_sub(current)).max(0), Limit::Policy(*policy))
        });
        let (step, limit) = match self.select {
            SelectPolicy::Max => steps.max_by_key(|(step, _)| *step),
            SelectPolicy::Min => steps.min_by_key(|(step, _)| *step),
            SelectPolicy::Disabled => None,
        }
        .unwrap_or((0, Limit::Disabled));
        (current.saturating_add(sign * step).clamp(0, u32::MAX.into()) as u32, limit)
    }
}

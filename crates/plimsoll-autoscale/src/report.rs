//! A decision as the autoscaler's status and events, in the words of Kubernetes' controller.

use std::collections::BTreeSet;

use plimsoll_model::*;

use crate::wording::{describe, describe_failure, describe_outlook, failure_reason, quoted};
use crate::{Basis, Decision, Evaluation, Limit, Observation, Obstacle, Outlook, Sizing, Standing, Verdict};

const ABLE_TO_SCALE: &str = "AbleToScale";
const SCALING_ACTIVE: &str = "ScalingActive";
const SCALING_LIMITED: &str = "ScalingLimited";
const CONTAINERS_LEFT_OUT: &str = "ContainersLeftOut";
const ADAPTIVE: &str = "Adaptive";
pub(crate) const FORECASTING: &str = "Forecasting";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: Str,
}

/// The status that follows `last`. `refusal` is the error with which the decision's rescale failed, if it did.
pub fn report(
    seen: &Observation<'_>,
    decision: &Decision,
    refusal: Option<&str>,
    last: &AutoscalerStatus,
) -> (AutoscalerStatus, Vec<Event>) {
    let mut report = Report { seen, decision, last, status: last.clone(), events: Vec::new() };
    report.status.observed_generation = seen.autoscaler.generation;
    report.verdict();
    report.outlook();
    report.rescale(refusal);
    report.unscheduled_pods();
    (report.status, report.events)
}

struct Report<'a> {
    seen: &'a Observation<'a>,
    decision: &'a Decision,
    last: &'a AutoscalerStatus,
    status: AutoscalerStatus,
    events: Vec<Event>,
}

impl Report<'_> {
    fn now(&self) -> Time {
        Time(self.seen.now.unix.as_secs() as i64)
    }

    fn set(&mut self, r#type: &str, status: bool, reason: &str, message: impl Into<Str>) {
        let unflipped = self.last.conditions.iter().find(|it| it.r#type == r#type && it.status == status);
        let last_transition_time = unflipped.map_or(self.now(), |it| it.last_transition_time);
        let (reason, message) = (reason.into(), message.into());
        let condition = Condition { r#type: r#type.into(), status, last_transition_time, reason, message };
        match self.status.conditions.iter_mut().find(|it| it.r#type == r#type) {
            Some(old) => *old = condition,
            None => self.status.conditions.push(condition),
        }
    }

    fn warn(&mut self, reason: &'static str, message: impl Into<Str>) {
        self.events.push(Event { is_warning: true, reason, message: message.into() });
    }

    fn verdict(&mut self) {
        let Decision { current, metrics, verdict, .. } = self.decision;
        match verdict {
            Verdict::Stopped(Obstacle::NoScale(error)) => {
                let message = format!("the HPA controller was unable to get the target's current scale: {error}");
                self.set(ABLE_TO_SCALE, false, "FailedGetScale", message);
                return self.warn("FailedGetScale", error.clone());
            }
            Verdict::Stopped(Obstacle::InvalidSpec(problem)) => return self.inactive("InvalidSpec", problem),
            _ => {}
        }
        let specs = &self.seen.autoscaler.spec.metrics;
        self.status.current_replicas = *current;
        self.status.current_metrics = (!metrics.is_empty()).then(|| specs.iter().zip(metrics).map(measured).collect());
        self.failures();
        // A sample that is waited for says nothing new about the windows and limits.
        let is_waiting = |it: &Sizing| it.proposal != it.incautious || it.limit == Some(Limit::NoNewSample);
        let is_active = self.last.conditions.iter().any(|it| it.r#type == SCALING_ACTIVE && it.status);
        if matches!(verdict, Verdict::Sized(it) if is_waiting(it) && it.replicas == *current && is_active) {
            return;
        }
        let message = "the HPA controller was able to get the target's current scale";
        self.set(ABLE_TO_SCALE, true, "SucceededGetScale", message);
        match verdict {
            Verdict::Stopped(obstacle) => self.obstacle(obstacle),
            Verdict::Disabled => {
                let message = "scaling is disabled since the replica count of the target is zero";
                self.set(SCALING_ACTIVE, false, "ScalingDisabled", message);
            }
            Verdict::OutOfBounds(_) => {}
            Verdict::Unknown => self.unknown(),
            Verdict::Sized(sizing) => self.sized(sizing),
        }
    }

    fn inactive(&mut self, reason: &'static str, message: &str) {
        self.set(SCALING_ACTIVE, false, reason, message);
        self.warn(reason, message);
    }

    fn obstacle(&mut self, obstacle: &Obstacle) {
        let (reason, message) = match obstacle {
            Obstacle::NoScale(_) | Obstacle::InvalidSpec(_) => return,
            Obstacle::StandingAside(name) => {
                let message = format!(
                    "the HorizontalPodAutoscaler {name} has the same target; delete it, or set dryRun to compare the two"
                );
                return self.inactive("StandingAside", &message);
            }
            Obstacle::NoSelector => {
                self.set(SCALING_ACTIVE, false, "InvalidSelector", "the HPA target's scale is missing a selector");
                self.warn("SelectorRequired", "selector is required");
                return self.warn("FailedComputeMetricsReplicas", "selector is required");
            }
            Obstacle::InvalidSelector(error) => (
                "InvalidSelector",
                format!("couldn't convert selector into a corresponding internal selector object: {error}"),
            ),
            Obstacle::Ambiguous { selector, autoscalers } => {
                let all = autoscalers.iter().map(Key::to_string).collect::<Vec<_>>().join(" ");
                ("AmbiguousSelector", format!("pods by selector {selector} are controlled by multiple HPAs: [{all}]"))
            }
        };
        self.inactive(reason, &message);
        self.warn("FailedComputeMetricsReplicas", message);
    }

    fn failed(&self) -> Vec<(&'static str, String, String)> {
        let autoscaler = self.seen.autoscaler;
        let texts = |(spec, metric): (_, &Evaluation)| {
            let text = describe_failure(autoscaler, spec, metric.outcome.as_ref().err()?);
            Some((failure_reason(spec), quoted(spec, &text), text))
        };
        autoscaler.spec.metrics.iter().zip(&self.decision.metrics).filter_map(texts).collect()
    }

    fn failures(&mut self) {
        self.failed().into_iter().for_each(|(reason, _, text)| self.warn(reason, text));
    }

    fn unknown(&mut self) {
        let failed = self.failed();
        let Some((reason, quoted, text)) = failed.first() else { return };
        self.set(SCALING_ACTIVE, false, reason, format!("the HPA was unable to compute the replica count: {text}"));
        let (n_failed, n_metrics) = (failed.len(), self.decision.metrics.len());
        let message = format!("invalid metrics ({n_failed} invalid out of {n_metrics}), first error is: {quoted}");
        self.warn("FailedComputeMetricsReplicas", message);
    }

    fn sized(&mut self, sizing: &Sizing) {
        let (spec, current) = (&self.seen.autoscaler.spec, self.decision.current);
        let metric = describe(&spec.metrics[sizing.metric]);
        let message = format!("the HPA was able to successfully calculate a replica count from {metric}");
        self.set(SCALING_ACTIVE, true, "ValidMetricFound", message);
        let (reason, message) = match () {
            () if sizing.stabilized == sizing.proposal => ("ReadyForNewScale", "recommended size matches current size"),
            () if sizing.proposal >= current && spec.behavior.is_some() => (
                "ScaleUpStabilized",
                "recent recommendations were lower than current one, applying the lowest recent recommendation",
            ),
            () => (
                "ScaleDownStabilized",
                "recent recommendations were higher than current one, applying the highest recent recommendation",
            ),
        };
        self.set(ABLE_TO_SCALE, true, reason, message);
        let (reason, state) = match sizing.limit {
            None => ("DesiredWithinRange", "count is within the acceptable range"),
            Some(Limit::MaxReplicas) => ("TooManyReplicas", "replica count is more than the maximum replica count"),
            Some(Limit::MinReplicas) => ("TooFewReplicas", "replica count is less than the minimum replica count"),
            _ if sizing.stabilized > current => {
                ("ScaleUpLimit", "replica count is increasing faster than the maximum scale rate")
            }
            _ => ("ScaleDownLimit", "replica count is decreasing faster than the maximum scale rate"),
        };
        self.set(SCALING_LIMITED, sizing.limit.is_some(), reason, format!("the desired {state}"));
        self.containers_left_out();
    }

    fn containers_left_out(&mut self) {
        let working = self.decision.metrics.iter().filter(|it| it.outcome.is_ok());
        let rows = working.flat_map(|it| &it.rows).filter(|row| row.standing != Standing::Ignored);
        let names: BTreeSet<_> = rows.flat_map(|row| &row.left_out).map(Str::as_str).collect();
        if names.is_empty() {
            return self.status.conditions.retain(|it| it.r#type != CONTAINERS_LEFT_OUT);
        }
        let names = names.into_iter().take(10).collect::<Vec<_>>().join(", ");
        let message = format!("utilization is measured without the containers that have no request: {names}");
        self.set(CONTAINERS_LEFT_OUT, true, "MissingRequests", message);
    }

    fn outlook(&mut self) {
        let spec = &self.seen.autoscaler.spec;
        let Some(outlook) = &self.decision.outlook else {
            if spec.adaptive.is_some() {
                let message = "the adaptive mode has no CPU utilization to work from";
                return self.set(ADAPTIVE, false, "NoUtilization", message);
            }
            return self.status.conditions.retain(|it| it.r#type != ADAPTIVE);
        };
        let reason = match outlook {
            Outlook::Learning(_) => "Learning",
            Outlook::Throttled(_) => "Throttled",
            Outlook::Planned(_) | Outlook::Reported(_) => FORECASTING,
        };
        self.set(ADAPTIVE, reason == FORECASTING, reason, describe_outlook(spec, outlook));
    }

    fn rescale(&mut self, refusal: Option<&str>) {
        let Decision { current, verdict, is_dry_run, .. } = self.decision;
        let Some(size) = self.decision.desired() else { return };
        if refusal.is_none() {
            self.status.desired_replicas = size;
        }
        let is_planned =
            |it: &Sizing| self.decision.metrics[it.metric].outcome.as_ref().is_ok_and(|it| it.planned.is_some());
        let reason = match verdict {
            _ if size == *current || self.decision.is_contested => return,
            Verdict::Sized(it) if is_planned(it) => {
                format!("expected cpu demand and headroom {} capacity", if size > *current { "above" } else { "below" })
            }
            Verdict::Sized(it) if it.proposal > *current => {
                format!("{} above target", describe(&self.seen.autoscaler.spec.metrics[it.metric]))
            }
            Verdict::Sized(it) if it.proposal < *current => "All metrics below target".into(),
            // The size comes from the window, and the controller gives no reason.
            Verdict::Sized(_) => String::new(),
            _ if size < *current => "Current number of replicas above Spec.MaxReplicas".into(),
            _ => "Current number of replicas below Spec.MinReplicas".into(),
        };
        let change = format_str!("New size: {size}; reason: {reason}");
        if *is_dry_run {
            self.set(ABLE_TO_SCALE, true, "DryRun", format!("without dryRun the target would be scaled to {size}"));
            self.events.push(Event {
                is_warning: false,
                reason: "DryRun",
                message: format_str!("Not applied: {change}"),
            });
        } else if let Some(error) = refusal {
            let message = format!("the HPA controller was unable to update the target scale: {error}");
            self.set(ABLE_TO_SCALE, false, "FailedUpdateScale", message);
            self.warn("FailedRescale", format!("{change}; error: {error}"));
        } else {
            let message = format!("the HPA controller was able to update the target scale to {size}");
            self.set(ABLE_TO_SCALE, true, "SucceededRescale", message);
            self.events.push(Event { is_warning: false, reason: "SuccessfulRescale", message: change });
            self.status.last_scale_time = Some(self.now());
        }
    }

    fn unscheduled_pods(&mut self) {
        let pending = self.seen.pods.iter().filter(|pod| pod.node_name.is_none() && !pod.meta.terminating);
        let mut reasons = pending.filter_map(|pod| pod.status.unschedulable_message.as_ref());
        if let Some(reason) = reasons.next().filter(|_| self.decision.rescale().is_none()) {
            let (n_pending, current) = (1 + reasons.count(), self.decision.current);
            self.warn("FailedScheduling", format!("{n_pending} of {current} replicas cannot be scheduled: {reason}"));
        }
    }
}

fn measured((spec, metric): (&MetricSpec, &Evaluation)) -> MetricStatus {
    let Ok(proposal) = &metric.outcome else { return MetricStatus::Unknown };
    let (basis, first) = (proposal.arithmetic.basis, proposal.arithmetic.first);
    let value = |resource: &str| {
        let milli =
            if basis == Basis::Utilization { (first.sum / i128::from(first.n_pods)) as i64 } else { first.level };
        let is_in_bytes = resource == MEMORY && milli % 1000 == 0;
        let quantity = if is_in_bytes { Quantity::from_bytes(milli / 1000) } else { Quantity::from_milli(milli) };
        MetricValue {
            value: (basis == Basis::Total).then_some(quantity),
            average_value: (basis != Basis::Total).then_some(quantity),
            average_utilization: (basis == Basis::Utilization).then_some(first.level as i32),
        }
    };
    let of_resource =
        |name: &Str, container| ResourceMetricStatus { name: name.clone(), container, current: value(name) };
    let named = |metric: &MetricIdentifier, described_object| NamedMetricStatus {
        metric: metric.clone(),
        described_object,
        current: value(""),
    };
    match spec {
        MetricSpec::Resource { resource } => MetricStatus::Resource { resource: of_resource(&resource.name, None) },
        MetricSpec::ContainerResource { container_resource: it } => {
            MetricStatus::ContainerResource { container_resource: of_resource(&it.name, Some(it.container.clone())) }
        }
        MetricSpec::Pods { pods } => MetricStatus::Pods { pods: named(&pods.metric, None) },
        MetricSpec::Object { object: it } => {
            MetricStatus::Object { object: named(&it.metric, Some(it.described_object.clone())) }
        }
        MetricSpec::External { external } => MetricStatus::External { external: named(&external.metric, None) },
    }
}

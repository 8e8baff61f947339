//! A decision as the autoscaler's status and events, in the words of Kubernetes' controller.
//!
//! Upstream: `pkg/controller/podautoscaler/horizontal.go`.

use std::collections::BTreeSet;

use plimsoll_model::{
    AutoscalerStatus, Condition, Key, MEMORY, MetricIdentifier, MetricSpec, MetricStatus, MetricValue,
    NamedMetricStatus, Quantity, ResourceMetricStatus, Str, Time,
};

use crate::adaptive::AdaptiveStatus;
use crate::calculation::{Basis, ReplicaCalculation};
use crate::decision::{Decision, SCALED_TO_ZERO, Verdict};
use crate::limits::{Limit, Sizing};
use crate::metric::Evaluation;
use crate::observation::Observation;
use crate::obstacle::Obstacle;
use crate::pods::PodGroup;
use crate::wording::{describe, describe_adaptive_status, describe_failure, failure_reason, quote_failure};

// These are the types of the conditions. The last two are an `Autoscaler`'s own.
const ABLE_TO_SCALE: &str = "AbleToScale";
const SCALING_ACTIVE: &str = "ScalingActive";
const SCALING_LIMITED: &str = "ScalingLimited";
const CONTAINERS_LEFT_OUT: &str = "ContainersLeftOut";
const ADAPTIVE: &str = "Adaptive";

/// The reasons of conditions from which the history of an autoscaler can be guessed.
pub(crate) mod reasons {
    pub(crate) const SCALE_UP_STABILIZED: &str = "ScaleUpStabilized";
    pub(crate) const SCALE_DOWN_STABILIZED: &str = "ScaleDownStabilized";
    pub(crate) const SCALE_UP_LIMIT: &str = "ScaleUpLimit";
    pub(crate) const SCALE_DOWN_LIMIT: &str = "ScaleDownLimit";
    pub(crate) const TOO_MANY_REPLICAS: &str = "TooManyReplicas";
    pub(crate) const TOO_FEW_REPLICAS: &str = "TooFewReplicas";
    pub(crate) const FORECASTING: &str = "Forecasting";
}

/// The condition `ContainersLeftOut` names at most this many containers.
const MAX_NAMED_CONTAINERS: usize = 10;

/// A Kubernetes Event to record on an autoscaler.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    /// Whether the event's type is `Warning`, as opposed to `Normal`.
    pub is_warning: bool,
    /// What happened, in one word such as `SuccessfulRescale`.
    pub reason: &'static str,
    /// What happened, for people.
    pub message: Str,
}

/// Returns the status that follows `last` after a decision, and the events to record.
///
/// `refusal` is the error with which writing the decision's size failed, if it did.
pub fn report(
    observation: &Observation<'_>,
    decision: &Decision,
    refusal: Option<&str>,
    last: &AutoscalerStatus,
) -> (AutoscalerStatus, Vec<Event>) {
    let mut reporter = Reporter { observation, decision, last, status: last.clone(), events: Vec::new() };
    reporter.status.observed_generation = observation.autoscaler.generation;
    reporter.report_verdict();
    reporter.report_adaptive_status();
    reporter.report_rescale(refusal);
    reporter.report_unschedulable_pods();
    (reporter.status, reporter.events)
}

/// Builds the new status and the events. A condition that is set twice keeps the later value, as upstream.
struct Reporter<'a> {
    observation: &'a Observation<'a>,
    decision: &'a Decision,
    last: &'a AutoscalerStatus,
    status: AutoscalerStatus,
    events: Vec<Event>,
}

/// A metric that has failed.
struct FailedMetric<'a> {
    spec: &'a MetricSpec,
    message: String,
}

impl<'a> Reporter<'a> {
    fn now(&self) -> Time {
        Time(self.observation.now.unix.as_secs() as i64)
    }

    /// Returns the condition of this type in the last status, if it had this value there.
    fn last_condition(&self, r#type: &str, status: bool) -> Option<&Condition> {
        self.last.conditions.iter().find(|condition| condition.r#type == r#type && condition.status == status)
    }

    fn set_condition(&mut self, r#type: &str, status: bool, reason: &str, message: impl Into<Str>) {
        let unchanged = self.last_condition(r#type, status);
        let condition = Condition {
            r#type: r#type.into(),
            status,
            last_transition_time: unchanged.map_or(self.now(), |old| old.last_transition_time),
            reason: reason.into(),
            message: message.into(),
        };
        match self.status.conditions.iter_mut().find(|old| old.r#type == r#type) {
            Some(old) => *old = condition,
            None => self.status.conditions.push(condition),
        }
    }

    fn remove_condition(&mut self, r#type: &str) {
        self.status.conditions.retain(|condition| condition.r#type != r#type);
    }

    fn warn(&mut self, reason: &'static str, message: impl Into<Str>) {
        self.events.push(Event { is_warning: true, reason, message: message.into() });
    }

    fn inform(&mut self, reason: &'static str, message: impl Into<Str>) {
        self.events.push(Event { is_warning: false, reason, message: message.into() });
    }

    /// Says that the autoscaler does not work, both in `ScalingActive` and in an event.
    fn report_inactive(&mut self, reason: &'static str, message: &str) {
        self.set_condition(SCALING_ACTIVE, false, reason, message);
        self.warn(reason, message);
    }

    fn report_verdict(&mut self) {
        let verdict = &self.decision.verdict;
        // Without a spec or a scale there is nothing to say of the size, so the status keeps what it had.
        let has_read_scale = !matches!(verdict, Verdict::Stopped(Obstacle::NoScale(_) | Obstacle::InvalidSpec(_)));
        if has_read_scale {
            self.report_metrics();
            if self.is_only_waiting_for_samples() {
                return;
            }
            let message = "the HPA controller was able to get the target's current scale";
            self.set_condition(ABLE_TO_SCALE, true, "SucceededGetScale", message);
        }
        match verdict {
            Verdict::Stopped(obstacle) => self.report_obstacle(obstacle),
            Verdict::Disabled => {
                let message = "scaling is disabled since the replica count of the target is zero";
                self.set_condition(SCALING_ACTIVE, false, "ScalingDisabled", message);
            }
            Verdict::OutOfBounds(_) => {}
            Verdict::Unknown => self.report_unknown_size(),
            Verdict::Sized(sizing) => self.report_sizing(sizing),
        }
    }

    /// Reports the present size, each metric's value, and an event for each metric that has failed.
    fn report_metrics(&mut self) {
        let metrics = &self.decision.metrics;
        self.status.current_replicas = self.decision.current;
        self.status.current_metrics = None;
        if !metrics.is_empty() {
            let specs = self.observation.autoscaler.spec.metrics.iter();
            let statuses = specs.zip(metrics).map(|(spec, metric)| metric_status(spec, metric));
            self.status.current_metrics = Some(statuses.collect());
        }
        for failed in self.failed_metrics() {
            self.warn(failure_reason(failed.spec), failed.message);
        }
    }

    fn failed_metrics(&self) -> Vec<FailedMetric<'a>> {
        let autoscaler = self.observation.autoscaler;
        let mut failed = Vec::new();
        for (spec, metric) in autoscaler.spec.metrics.iter().zip(&self.decision.metrics) {
            if let Err(failure) = &metric.outcome {
                failed.push(FailedMetric { spec, message: describe_failure(autoscaler, spec, failure) });
            }
        }
        failed
    }

    /// Whether a working autoscaler keeps its size because its samples are stale. Such a decision says nothing new
    /// about the windows and limits, so their conditions stay as they are.
    fn is_only_waiting_for_samples(&self) -> bool {
        let Verdict::Sized(sizing) = &self.decision.verdict else { return false };
        let is_waiting = sizing.proposal != sizing.unadjusted_proposal || sizing.limit == Some(Limit::NoNewSample);
        let was_active = self.last_condition(SCALING_ACTIVE, true).is_some();
        is_waiting && was_active && sizing.replicas == self.decision.current
    }

    fn report_obstacle(&mut self, obstacle: &Obstacle) {
        match obstacle {
            Obstacle::NoScale(error) => {
                let message = format!("the HPA controller was unable to get the target's current scale: {error}");
                self.set_condition(ABLE_TO_SCALE, false, "FailedGetScale", message);
                self.warn("FailedGetScale", error.to_string());
            }
            Obstacle::InvalidSpec(problem) => self.report_inactive("InvalidSpec", problem),
            Obstacle::StandingAside(name) => {
                let message = format!(
                    "the HorizontalPodAutoscaler {name} has the same target; delete it, or set dryRun to compare the two"
                );
                self.report_inactive("StandingAside", &message);
            }
            Obstacle::NoSelector => {
                let message = "the HPA target's scale is missing a selector";
                self.set_condition(SCALING_ACTIVE, false, "InvalidSelector", message);
                self.warn("SelectorRequired", "selector is required");
                self.warn("FailedComputeMetricsReplicas", "selector is required");
            }
            Obstacle::InvalidSelector(error) => {
                let message =
                    format!("couldn't convert selector into a corresponding internal selector object: {error}");
                self.report_inactive("InvalidSelector", &message);
                self.warn("FailedComputeMetricsReplicas", message);
            }
            Obstacle::Ambiguous { selector, autoscalers } => {
                let names = autoscalers.iter().map(Key::to_string).collect::<Vec<_>>().join(" ");
                let message = format!("pods by selector {selector} are controlled by multiple HPAs: [{names}]");
                self.report_inactive("AmbiguousSelector", &message);
                self.warn("FailedComputeMetricsReplicas", message);
            }
        }
    }

    fn report_unknown_size(&mut self) {
        let failed = self.failed_metrics();
        let Some(first) = failed.first() else { return };
        let message = format!("the HPA was unable to compute the replica count: {}", first.message);
        self.set_condition(SCALING_ACTIVE, false, failure_reason(first.spec), message);

        let n_failed = failed.len();
        let n_metrics = self.decision.metrics.len();
        let quoted = quote_failure(first.spec, &first.message);
        let message = format!("invalid metrics ({n_failed} invalid out of {n_metrics}), first error is: {quoted}");
        self.warn("FailedComputeMetricsReplicas", message);
    }

    fn report_sizing(&mut self, sizing: &Sizing) {
        let metric = describe(&self.observation.autoscaler.spec.metrics[sizing.metric]);
        let message = format!("the HPA was able to successfully calculate a replica count from {metric}");
        self.set_condition(SCALING_ACTIVE, true, "ValidMetricFound", message);
        self.report_window(sizing);
        self.report_limit(sizing);
        self.report_containers_left_out();
    }

    fn report_window(&mut self, sizing: &Sizing) {
        // Only a `behavior` has a scale-up window.
        let has_behavior = self.observation.autoscaler.spec.behavior.is_some();
        if sizing.stabilized == sizing.proposal {
            self.set_condition(ABLE_TO_SCALE, true, "ReadyForNewScale", "recommended size matches current size");
        } else if has_behavior && sizing.proposal >= self.decision.current {
            let message =
                "recent recommendations were lower than current one, applying the lowest recent recommendation";
            self.set_condition(ABLE_TO_SCALE, true, reasons::SCALE_UP_STABILIZED, message);
        } else {
            let message =
                "recent recommendations were higher than current one, applying the highest recent recommendation";
            self.set_condition(ABLE_TO_SCALE, true, reasons::SCALE_DOWN_STABILIZED, message);
        }
    }

    fn report_limit(&mut self, sizing: &Sizing) {
        let Some(limit) = sizing.limit else {
            let message = "the desired count is within the acceptable range";
            self.set_condition(SCALING_LIMITED, false, "DesiredWithinRange", message);
            return;
        };
        let is_scale_up = sizing.stabilized > self.decision.current;
        let (reason, state) = match limit {
            Limit::MaxReplicas => (reasons::TOO_MANY_REPLICAS, "more than the maximum replica count"),
            Limit::MinReplicas => (reasons::TOO_FEW_REPLICAS, "less than the minimum replica count"),
            _ if is_scale_up => (reasons::SCALE_UP_LIMIT, "increasing faster than the maximum scale rate"),
            _ => (reasons::SCALE_DOWN_LIMIT, "decreasing faster than the maximum scale rate"),
        };
        self.set_condition(SCALING_LIMITED, true, reason, format!("the desired replica count is {state}"));
    }

    fn report_containers_left_out(&mut self) {
        let working = self.decision.metrics.iter().filter(|metric| metric.outcome.is_ok());
        let contributions = working
            .flat_map(|metric| &metric.contributions)
            .filter(|contribution| contribution.group != PodGroup::Ignored);
        let names: BTreeSet<&str> =
            contributions.flat_map(|contribution| &contribution.left_out).map(Str::as_str).collect();
        if names.is_empty() {
            self.remove_condition(CONTAINERS_LEFT_OUT);
            return;
        }
        let names = names.into_iter().take(MAX_NAMED_CONTAINERS).collect::<Vec<_>>().join(", ");
        let message = format!("utilization is measured without the containers that have no request: {names}");
        self.set_condition(CONTAINERS_LEFT_OUT, true, "MissingRequests", message);
    }

    fn report_adaptive_status(&mut self) {
        let spec = &self.observation.autoscaler.spec;
        match &self.decision.adaptive {
            Some(adaptive) => {
                let reason = match adaptive {
                    AdaptiveStatus::Learning(_) => "Learning",
                    AdaptiveStatus::Throttled(_) => "Throttled",
                    AdaptiveStatus::Planned(_) | AdaptiveStatus::Reported(_) => reasons::FORECASTING,
                };
                let is_forecasting = matches!(adaptive, AdaptiveStatus::Planned(_) | AdaptiveStatus::Reported(_));
                self.set_condition(ADAPTIVE, is_forecasting, reason, describe_adaptive_status(spec, adaptive));
            }
            None if spec.adaptive.is_some() => {
                let message = "the adaptive mode has no CPU utilization to work from";
                self.set_condition(ADAPTIVE, false, "NoUtilization", message);
            }
            None => self.remove_condition(ADAPTIVE),
        }
    }

    fn report_rescale(&mut self, refusal: Option<&str>) {
        let Some(size) = self.decision.desired() else { return };
        if refusal.is_none() {
            self.status.desired_replicas = size;
        }
        if size == self.decision.current || self.decision.is_contested {
            return;
        }
        let change = format!("New size: {size}; reason: {}", self.rescale_reason(size));
        if self.decision.is_dry_run {
            let message = format!("without dryRun the target would be scaled to {size}");
            self.set_condition(ABLE_TO_SCALE, true, "DryRun", message);
            self.inform("DryRun", format!("Not applied: {change}"));
        } else if let Some(error) = refusal {
            let message = format!("the HPA controller was unable to update the target scale: {error}");
            self.set_condition(ABLE_TO_SCALE, false, "FailedUpdateScale", message);
            self.warn("FailedRescale", format!("{change}; error: {error}"));
        } else {
            let message = format!("the HPA controller was able to update the target scale to {size}");
            self.set_condition(ABLE_TO_SCALE, true, "SucceededRescale", message);
            self.inform("SuccessfulRescale", change);
            self.status.last_scale_time = Some(self.now());
            self.report_zero(size);
        }
    }

    fn report_zero(&mut self, size: u32) {
        if !self.observation.settings.tracks_zero(self.observation.autoscaler) {
            return;
        }
        if size == 0 {
            self.set_condition(SCALED_TO_ZERO, true, SCALED_TO_ZERO, "the HPA controller scaled the workload to zero");
        } else {
            let message = "the HPA controller did not scale the workload to zero";
            self.set_condition(SCALED_TO_ZERO, false, "NotScaledToZero", message);
        }
    }

    /// Says why the target goes to `size`, which is not its present size.
    fn rescale_reason(&self, size: u32) -> String {
        let current = self.decision.current;
        let Verdict::Sized(sizing) = &self.decision.verdict else {
            let bound = if size < current { "above Spec.MaxReplicas" } else { "below Spec.MinReplicas" };
            return format!("Current number of replicas {bound}");
        };
        let winner = self.decision.metrics[sizing.metric].proposal();
        if winner.is_some_and(|proposal| proposal.planned.is_some()) {
            let side = if size > current { "above" } else { "below" };
            format!("expected cpu demand and headroom {side} capacity")
        } else if sizing.proposal > current {
            format!("{} above target", describe(&self.observation.autoscaler.spec.metrics[sizing.metric]))
        } else if sizing.proposal < current {
            "All metrics below target".into()
        } else {
            // The size comes from the window, and Kubernetes' controller gives no reason.
            String::new()
        }
    }

    /// Warns of replicas that fit no node, unless the size is about to change anyway.
    fn report_unschedulable_pods(&mut self) {
        if self.decision.rescale().is_some() {
            return;
        }
        let unbound = self.observation.pods.iter().filter(|pod| pod.node_name.is_none() && !pod.meta.terminating);
        let mut messages = unbound.filter_map(|pod| pod.status.unschedulable_message.as_ref());
        let Some(first_message) = messages.next() else { return };
        let n_pending = 1 + messages.count();
        let current = self.decision.current;
        self.warn(
            "FailedScheduling",
            format!("{n_pending} of {current} replicas cannot be scheduled: {first_message}"),
        );
    }
}

/// Returns a metric's entry in `status.currentMetrics`.
fn metric_status(spec: &MetricSpec, metric: &Evaluation) -> MetricStatus {
    let Some(proposal) = metric.proposal() else { return MetricStatus::Unknown };
    let of_resource = |name: &Str, container| ResourceMetricStatus {
        name: name.clone(),
        container,
        current: metric_value(&proposal.calculation, name == MEMORY),
    };
    let of_named = |metric: &MetricIdentifier, described_object| NamedMetricStatus {
        metric: metric.clone(),
        described_object,
        current: metric_value(&proposal.calculation, false),
    };
    match spec {
        MetricSpec::Resource { resource } => MetricStatus::Resource { resource: of_resource(&resource.name, None) },
        MetricSpec::ContainerResource { container_resource: source } => {
            let container_resource = of_resource(&source.name, Some(source.container.clone()));
            MetricStatus::ContainerResource { container_resource }
        }
        MetricSpec::Pods { pods } => MetricStatus::Pods { pods: of_named(&pods.metric, None) },
        MetricSpec::Object { object } => {
            MetricStatus::Object { object: of_named(&object.metric, Some(object.described_object.clone())) }
        }
        MetricSpec::External { external } => MetricStatus::External { external: of_named(&external.metric, None) },
    }
}

/// Returns what was measured over the counted pods, in the forms that suit the metric's target.
fn metric_value(calculation: &ReplicaCalculation, is_memory: bool) -> MetricValue {
    let measured = calculation.first;
    let quantity = |milli: i64| {
        if is_memory && milli % 1000 == 0 { Quantity::from_bytes(milli / 1000) } else { Quantity::from_milli(milli) }
    };
    let mut value = MetricValue::default();
    match calculation.basis {
        Basis::Total => value.value = Some(quantity(measured.level)),
        Basis::Mean | Basis::Share => value.average_value = Some(quantity(measured.level)),
        Basis::Utilization => {
            let mean_usage = measured.sum / i128::from(measured.n_pods);
            value.average_value = Some(quantity(mean_usage as i64));
            value.average_utilization = Some(measured.level as i32);
        }
    }
    value
}

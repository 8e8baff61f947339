//! How much CPU a workload uses in all, and how much one of its pods can serve. All amounts are in millicores.

use std::time::Duration;

use plimsoll_model::{CPU, MetricSpec, Pod, Resources, Str};

use crate::metric::Evaluation;
use crate::observation::Observation;
use crate::pods::{PodContribution, PodGroup};
use crate::sample::{MAX_SAMPLE_AGE, SampleId};
use crate::scale_events::ScaleEvents;

/// A pod is planned to use at most this share of its CPU limit.
const USABLE_SHARE_OF_LIMIT: f64 = 0.85;
/// Pods that use this share of their CPU limit count as throttled.
const THROTTLED_SHARE_OF_LIMIT: f64 = 0.95;

/// The load on a workload at one decision.
pub(super) struct Demand {
    /// The CPU that all the pods use together.
    pub(super) milli: f64,
    /// The CPU that one pod can serve. It is above 0.
    pub(super) pod_capacity: f64,
    /// Whether the pods are at their CPU limits, so that the real demand may be higher.
    pub(super) is_throttled: bool,
    /// When the newest sample ended, as the time since the Unix epoch.
    pub(super) newest_sample: Duration,
}

impl Demand {
    /// Measures the demand from the CPU utilisation metric at `position`. Returns `None` unless that metric has worked.
    pub(super) fn measure(
        position: usize,
        metrics: &[Evaluation],
        observation: &Observation<'_>,
        scale_events: &ScaleEvents,
    ) -> Option<Self> {
        let metric = metrics.get(position)?;
        let counted = metric.proposal()?.calculation.first;
        let mean_usage = counted.sum as f64 / f64::from(counted.n_pods);
        let mean_request = counted.requests as f64 / f64::from(counted.n_pods);

        let counted_samples = metric
            .contributions
            .iter()
            .filter(|contribution| contribution.is_counted())
            .filter_map(|contribution| contribution.sample);
        let newest = counted_samples.max_by_key(|sample| sample.ends)?;
        let of_present_pods: f64 =
            metric.contributions.iter().map(|contribution| load_borne(contribution, mean_usage, newest)).sum();
        let of_removed_pods = mean_usage * n_removed_since(newest, observation, scale_events) as f64;

        let container = match &observation.autoscaler.spec.metrics[position] {
            MetricSpec::ContainerResource { container_resource } => Some(&container_resource.container),
            _ => None,
        };
        let (_, counted_pod) =
            metric.contributions.iter().zip(observation.pods).find(|(contribution, _)| contribution.is_counted())?;
        let limit = cpu_limit(counted_pod, container).unwrap_or(f64::INFINITY);
        let demand = Self {
            milli: (of_present_pods + of_removed_pods).max(0.0),
            pod_capacity: mean_request.min(USABLE_SHARE_OF_LIMIT * limit),
            is_throttled: mean_usage >= THROTTLED_SHARE_OF_LIMIT * limit,
            newest_sample: newest.ends,
        };
        (demand.pod_capacity > 0.0).then_some(demand)
    }
}

/// Returns the load that one pod bore while the `newest` sample was taken. A pod that is not counted may have borne
/// some too, and is then taken to be like the counted ones, which used `mean_usage` each.
fn load_borne(contribution: &PodContribution, mean_usage: f64, newest: SampleId) -> f64 {
    if contribution.is_counted() {
        return contribution.value.unwrap_or(0) as f64;
    }
    let Some(ready_since) = contribution.ready_since else { return 0.0 };
    match (contribution.group, contribution.value) {
        (PodGroup::Ignored, _) => 0.0,
        // More than the others use is the work of starting.
        (PodGroup::Unready, Some(value)) => mean_usage.min(value as f64),
        _ if ready_since <= newest.begins => mean_usage,
        _ => 0.0,
    }
}

/// Returns how many pods have been removed since the middle of the sample, and so bore load that it does not show.
fn n_removed_since(sample: SampleId, observation: &Observation<'_>, scale_events: &ScaleEvents) -> i64 {
    let middle = sample.begins.saturating_add(sample.ends) / 2;
    let age = observation.now.unix.saturating_sub(middle).min(MAX_SAMPLE_AGE);
    (-scale_events.net_change_within(age, observation.now)).max(0)
}

/// Returns the CPU limit of one container, or else of the whole pod. It is `None` if any amount may be used.
fn cpu_limit(pod: &Pod, container_name: Option<&Str>) -> Option<f64> {
    let limit_in = |resources: &Resources| {
        let milli = resources.limits.get(CPU)?.milli();
        (milli > 0).then_some(milli as f64)
    };
    if container_name.is_none()
        && let Some(pod_level) = limit_in(&pod.spec.resources)
    {
        return Some(pod_level);
    }
    let mut total = 0.0;
    for container in pod.spec.running_containers() {
        if container_name.is_none_or(|name| *name == container.name) {
            total += limit_in(&container.resources)?;
        }
    }
    Some(total)
}

//! What each pod contributes to a metric.
//!
//! Upstream: `groupPods` and `calculateRequests` in `pkg/controller/podautoscaler/replica_calculator.go`.

use std::time::Duration;

use plimsoll_model::{AutoscalerKind, CPU, Phase, Pod, PodUsage, Quantity, Str};

use crate::observation::Observation;
use crate::sample::{Sample, SampleId, since_epoch};

/// What one pod contributes to one metric.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodContribution {
    /// The pod's name.
    pub pod: Str,
    /// How the pod counts in the metric's calculation.
    pub group: PodGroup,
    /// The pod's value of the metric in thousandths, if it has a sample.
    pub value: Option<i64>,
    /// What the pod requests of the resource, in thousandths. It is worked out only where the target is a utilisation.
    pub request: Option<i64>,
    /// The pod's containers that do not request the resource. An `Autoscaler` leaves out their usage too.
    pub left_out: Vec<Str>,
    pub(crate) sample: Option<SampleId>,
    /// When the pod started, as the time since the Unix epoch.
    pub(crate) started: Option<Duration>,
    /// When the pod became ready, as the time since the Unix epoch, if it is ready now.
    pub(crate) ready_since: Option<Duration>,
}

/// The group that a pod is put in for one metric, which says how it counts in the calculation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PodGroup {
    /// The pod's sample is used as it is.
    Counted,
    /// The pod has no sample, and is taken to argue against a change.
    Missing,
    /// The pod is Pending, or its CPU is still that of starting up. It is taken as idle in a scale-up.
    Unready,
    /// The pod has failed or is being deleted, and does not count at all.
    Ignored,
    /// None of the pod's containers requests the resource. Only an `Autoscaler` goes on, and takes the pod to be as
    /// busy as the others.
    LeftOut,
}

impl PodContribution {
    /// Makes the contribution for a metric of which each pod has a value of its own.
    pub(crate) fn new(pod: &Pod, sample: Option<Sample>) -> Self {
        let group = if pod.meta.terminating || pod.status.phase == Some(Phase::Failed) {
            PodGroup::Ignored
        } else if pod.status.phase == Some(Phase::Pending) {
            PodGroup::Unready
        } else if sample.is_none() {
            PodGroup::Missing
        } else {
            PodGroup::Counted
        };
        let ready_condition = pod.status.readiness.filter(|_| pod.status.is_ready());
        Self {
            pod: pod.meta.name.clone(),
            group,
            value: sample.map(|sample| sample.milli),
            request: None,
            left_out: Vec::new(),
            sample: sample.map(|sample| sample.id),
            started: pod.status.start_time.map(since_epoch),
            ready_since: ready_condition.map(|condition| since_epoch(condition.since)),
        }
    }

    /// Makes the contribution for an Object or External metric, whose one value the ready pods share.
    pub(crate) fn for_shared_value(pod: &Pod) -> Self {
        let is_serving = pod.status.phase == Some(Phase::Running) && pod.status.is_ready();
        let group = if is_serving { PodGroup::Counted } else { PodGroup::Unready };
        Self { group, ..Self::new(pod, None) }
    }

    pub(crate) fn is_counted(&self) -> bool {
        self.group == PodGroup::Counted
    }
}

/// Counts the contributions whose pods are in this group.
pub(crate) fn count_in_group(contributions: &[PodContribution], group: PodGroup) -> u32 {
    contributions.iter().filter(|contribution| contribution.group == group).count() as u32
}

/// What a Resource or ContainerResource metric asks of each pod.
pub(crate) struct ResourceQuery<'a> {
    pub(crate) resource: &'a str,
    /// The one container to look at, or `None` for the whole pod.
    pub(crate) container: Option<&'a Str>,
    /// Whether the target is a utilisation, which is measured against requests.
    pub(crate) needs_requests: bool,
}

/// What a pod requests of one resource.
#[derive(Default)]
struct PodRequest {
    /// The sum in thousandths, or `None` if no container has a request.
    milli: Option<i64>,
    containers_without: Vec<Str>,
}

impl ResourceQuery<'_> {
    /// Works out what one pod contributes, from its latest `usage`.
    pub(crate) fn contribution(
        &self,
        pod: &Pod,
        usage: Option<&PodUsage>,
        observation: &Observation<'_>,
    ) -> PodContribution {
        let request = if self.needs_requests { self.request(pod) } else { PodRequest::default() };
        // A missing request stops a HorizontalPodAutoscaler, where an `Autoscaler` goes on without that container.
        let skips_missing_requests = observation.autoscaler.kind == AutoscalerKind::Autoscaler;
        let skipped: &[Str] = if skips_missing_requests { &request.containers_without } else { &[] };
        let sample = usage.and_then(|usage| self.sample(pod, usage, skipped));
        let mut contribution = PodContribution {
            request: request.milli,
            left_out: request.containers_without,
            ..PodContribution::new(pod, sample)
        };

        let requests_nothing = self.needs_requests && contribution.request.is_none();
        if skips_missing_requests && requests_nothing && contribution.group != PodGroup::Ignored {
            let is_serving = contribution.group != PodGroup::Unready && pod.status.is_ready();
            contribution.group = if is_serving { PodGroup::LeftOut } else { PodGroup::Unready };
        }
        if self.resource == CPU
            && contribution.is_counted()
            && let Some(sample) = contribution.sample
            && may_be_startup_cpu(pod, sample, observation)
        {
            contribution.group = PodGroup::Unready;
        }
        contribution
    }

    fn covers(&self, container: &Str) -> bool {
        self.container.is_none_or(|wanted| wanted == container)
    }

    fn request(&self, pod: &Pod) -> PodRequest {
        let has_pod_level_requests = !pod.spec.resources.requests.is_empty();
        if self.container.is_none() && has_pod_level_requests {
            let milli = pod.spec.requests().get(self.resource).map(Quantity::milli);
            return PodRequest { milli, containers_without: Vec::new() };
        }
        let mut request = PodRequest::default();
        for container in pod.spec.running_containers().filter(|container| self.covers(&container.name)) {
            match container.resources.requests.get(self.resource) {
                Some(amount) => request.milli = Some(amount.milli().saturating_add(request.milli.unwrap_or(0))),
                None => request.containers_without.push(container.name.clone()),
            }
        }
        // In 1.34 a pod that does not have the named container requests 0.
        if request.milli.is_none() && request.containers_without.is_empty() {
            request.milli = Some(0);
        }
        request
    }

    /// Adds up what the covered containers use, but for those in `skipped`. There is no sample if the usage names no
    /// covered container, or if one that counts has no figure for the resource.
    fn sample(&self, pod: &Pod, usage: &PodUsage, skipped: &[Str]) -> Option<Sample> {
        if !usage.containers.iter().any(|(name, _)| self.covers(name)) {
            return None;
        }
        let mut milli = 0i64;
        for (name, used) in &usage.containers {
            if self.covers(name) && !skipped.contains(name) {
                milli = milli.saturating_add(used.get(self.resource)?.milli());
            }
        }
        // CPU is a rate over the window, where memory is read at one instant.
        let window = if self.resource == CPU { usage.window } else { Duration::ZERO };
        Some(Sample { id: SampleId::new(&pod.meta.name, milli, usage.timestamp, window), milli })
    }
}

/// Whether the pod's CPU sample may show the work of starting up, and not that of serving.
fn may_be_startup_cpu(pod: &Pod, sample: SampleId, observation: &Observation<'_>) -> bool {
    let Some(readiness) = pod.status.readiness else { return true };
    let Some(started) = pod.status.start_time.map(since_epoch) else { return true };
    let readiness_changed = since_epoch(readiness.since);
    let settings = observation.settings;

    let is_initializing = started + settings.cpu_initialization_period > observation.now.unix;
    if is_initializing {
        return pod.status.is_unready() || sample.begins < readiness_changed;
    }
    // An older pod is set aside only if it has never been ready. One that turned unready later still counts.
    pod.status.is_unready() && started + settings.initial_readiness_delay > readiness_changed
}

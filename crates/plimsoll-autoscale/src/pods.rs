//! What each pod contributes to a metric.

use std::hash::BuildHasher;
use std::time::Duration;

use plimsoll_model::{AutoscalerKind, CPU, Phase, Pod, PodUsage, Str};

use crate::{Failure, Observation, Reading};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub pod: Str,
    pub standing: Standing,
    /// In thousandths, as is the request.
    pub value: Option<i64>,
    /// Only where the target is a utilisation.
    pub request: Option<i64>,
    /// The containers that request nothing. They are in neither sum.
    pub left_out: Vec<Str>,
    pub(crate) sample: Option<SampleId>,
    /// Both since the Unix epoch.
    pub(crate) started: Option<Duration>,
    pub(crate) ready_since: Option<Duration>,
}

/// How a pod counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Counted,
    /// It has no sample, and is taken to argue against a change.
    Missing,
    /// It is Pending, or its CPU is still that of starting up. It is taken as idle in a scale-up.
    Unready,
    /// It has failed or is being deleted.
    Ignored,
    /// None of its containers requests the resource. Only an `Autoscaler` goes on, and takes it to be like the others.
    LeftOut,
}

/// Tells a sample from the one before and the one after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SampleId {
    pub(crate) fingerprint: u64,
    pub(crate) begins: Duration,
    pub(crate) ends: Duration,
}

impl SampleId {
    fn new(name: &str, milli: i64, timestamp: Duration, window: Duration) -> Self {
        let fingerprint = foldhash::quality::FixedState::default().hash_one((name, milli, timestamp));
        Self { fingerprint, begins: timestamp.saturating_sub(window), ends: timestamp }
    }
}

impl From<&Reading> for SampleId {
    fn from(reading: &Reading) -> Self {
        Self::new(&reading.name, reading.milli, reading.timestamp, reading.window)
    }
}

pub(crate) fn unix(seconds: i64) -> Duration {
    Duration::from_secs(seconds.max(0).unsigned_abs())
}

impl Row {
    pub(crate) fn new(pod: &Pod, sample: Option<(i64, SampleId)>) -> Self {
        let standing = match pod.status.phase {
            _ if pod.meta.terminating => Standing::Ignored,
            Some(Phase::Failed) => Standing::Ignored,
            Some(Phase::Pending) => Standing::Unready,
            _ if sample.is_none() => Standing::Missing,
            _ => Standing::Counted,
        };
        let ready_since = pod.status.readiness.filter(|_| pod.status.is_ready()).map(|it| unix(it.since));
        let (value, sample) = sample.unzip();
        Self {
            pod: pod.meta.name.clone(),
            standing,
            value,
            request: None,
            left_out: Vec::new(),
            sample,
            started: pod.status.start_time.map(unix),
            ready_since,
        }
    }

    /// For a metric that is not the pods' own, and is shared among those that are ready.
    pub(crate) fn sharing(pod: &Pod) -> Self {
        let serves = pod.status.phase == Some(Phase::Running) && pod.status.is_ready();
        Self { standing: if serves { Standing::Counted } else { Standing::Unready }, ..Self::new(pod, None) }
    }
}

/// A resource metric.
pub(crate) struct Query<'a> {
    pub(crate) resource: &'a str,
    pub(crate) container: Option<&'a Str>,
    pub(crate) needs_requests: bool,
}

impl Query<'_> {
    /// Also gives the first missing request, for the caller to fail with if it must.
    pub(crate) fn row(&self, pod: &Pod, usage: Option<&PodUsage>, seen: &Observation<'_>) -> (Row, Option<Failure>) {
        let (request, left_out) = if self.needs_requests { self.request(pod) } else { (None, Vec::new()) };
        let is_lenient = seen.autoscaler.kind == AutoscalerKind::Autoscaler;
        let sample = usage.and_then(|usage| {
            let value = self.value(usage, if is_lenient { &left_out } else { &[] })?;
            let window = if self.resource == CPU { usage.window } else { Duration::ZERO };
            Some((value, SampleId::new(&pod.meta.name, value, usage.timestamp, window)))
        });
        let failure = (self.needs_requests && (request.is_none() || !left_out.is_empty())).then(|| {
            let (resource, pod) = (self.resource.into(), pod.meta.name.clone());
            Failure::MissingRequest { resource, container: left_out.first().cloned(), pod }
        });
        let mut row = Row { request, left_out, ..Row::new(pod, sample) };
        let is_running = matches!(row.standing, Standing::Counted | Standing::Missing) && pod.status.is_ready();
        if is_lenient && self.needs_requests && request.is_none() && row.standing != Standing::Ignored {
            row.standing = if is_running { Standing::LeftOut } else { Standing::Unready };
        }
        let is_starting = |sample: SampleId| self.resource == CPU && is_starting(pod, sample, seen);
        if row.standing == Standing::Counted && row.sample.is_some_and(is_starting) {
            row.standing = Standing::Unready;
        }
        (row, failure)
    }

    fn covers(&self, container: &Str) -> bool {
        self.container.is_none_or(|wanted| wanted == container)
    }

    /// `None` if no container has a request.
    fn request(&self, pod: &Pod) -> (Option<i64>, Vec<Str>) {
        let spec = &pod.spec;
        if self.container.is_none() && !spec.resources.requests.is_empty() {
            return (spec.requests().get(self.resource).map(|it| it.milli()), Vec::new());
        }
        let (mut sum, mut lacking) = (None, Vec::new());
        let running = spec.containers.iter().chain(spec.init_containers.iter().filter(|it| it.sidecar));
        for container in running.filter(|it| self.covers(&it.name)) {
            match container.resources.requests.get(self.resource) {
                Some(request) => sum = Some(request.milli().saturating_add(sum.unwrap_or(0))),
                None => lacking.push(container.name.clone()),
            }
        }
        // In 1.34 a pod that does not have the named container requests 0.
        (sum.or(lacking.is_empty().then_some(0)), lacking)
    }

    /// `None` unless every container has the resource.
    fn value(&self, usage: &PodUsage, left_out: &[Str]) -> Option<i64> {
        let mut covered = usage.containers.iter().filter(|(name, _)| self.covers(name)).peekable();
        covered.peek()?;
        let mut kept = covered.filter(|(name, _)| !left_out.contains(name));
        kept.try_fold(0i64, |sum, (_, usage)| Some(sum.saturating_add(usage.get(self.resource)?.milli())))
    }
}

/// Whether the pod's CPU may be that of starting up. A pod that turned unready later still counts.
fn is_starting(pod: &Pod, sample: SampleId, seen: &Observation<'_>) -> bool {
    let (Some(readiness), Some(started)) = (pod.status.readiness, pod.status.start_time.map(unix)) else { return true };
    let (since, settings) = (unix(readiness.since), seen.settings);
    if started + settings.cpu_initialization_period > seen.now.unix {
        pod.status.is_unready() || sample.begins < since
    } else {
        pod.status.is_unready() && started + settings.initial_readiness_delay > since
    }
}

//! One look at the usage of the whole cluster, as a driver gathers it.

use std::ops::Range;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Meta, Phase, Pod, PodSpec, Shared, Str, stable_hash};

use crate::amounts::{Amounts, is_plausible, per_resource};
use crate::workload::WorkloadId;

/// For this many seconds after it has started or become ready, a pod may read zero, or be busy starting.
const WARM_UP_SECONDS: i64 = 60;

/// One look at the whole cluster: each node, followed by the pods on it.
pub struct Round {
    pub(crate) now: Duration,
    pub(crate) nodes: Vec<NodeSample>,
    pub(crate) pods: Vec<PodSample>,
    /// Replicas share a spec, and adding its requests up is the slow part.
    requests_by_spec: HashMap<Shared<PodSpec>, Amounts>,
}

pub(crate) struct NodeSample {
    pub(crate) name: Str,
    pub(crate) measurement: Option<Measurement>,
    /// Where the node's pods are among those of the round.
    pods: Range<usize>,
}

/// What a whole node was using, and when.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Measurement {
    pub(crate) usage: Amounts,
    pub(crate) time: Duration,
}

pub(crate) struct PodSample {
    pub(crate) identity: PodIdentity,
    pub(crate) workload: WorkloadId,
    pub(crate) requests: Amounts,
    pub(crate) usage: Option<Amounts>,
    /// Whether the pod is serving and past its start, so that its usage says something about its workload.
    pub(crate) is_steady: bool,
}

/// A hash that tells a pod from all others, a later one of the same name included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PodIdentity(u64);

impl PodIdentity {
    pub(crate) fn of(pod: &Meta) -> Self {
        Self(stable_hash(&(&pod.namespace, &pod.name, &pod.uid)))
    }
}

impl Round {
    /// An empty round, taken at this time.
    pub fn new(now: Duration) -> Self {
        Self { now, nodes: Vec::new(), pods: Vec::new(), requests_by_spec: HashMap::default() }
    }

    /// Adds a node, with the usage of all of it and when that was measured. A node that is not added is forgotten.
    pub fn add_node(&mut self, name: &Str, usage: Option<(Amounts, Duration)>) {
        let measurement =
            usage.filter(|(usage, _)| is_plausible(usage)).map(|(usage, time)| Measurement { usage, time });
        self.nodes.push(NodeSample { name: name.clone(), measurement, pods: self.pods.len()..self.pods.len() });
    }

    /// Adds a pod to the node that was added last. Add those without a sample too.
    pub fn add_pod(&mut self, pod: &Pod, usage: Option<Amounts>) {
        if pod.is_finished() {
            return;
        }
        let requests = *self.requests_by_spec.entry(pod.spec.clone()).or_insert_with(|| requests_of(&pod.spec));
        self.add_summary(&PodSummary::with_requests(pod, requests), usage);
    }

    /// The same as [`Self::add_pod`], for a driver that keeps the summaries of its pods from one round to the next.
    pub fn add_summary(&mut self, pod: &PodSummary, usage: Option<Amounts>) {
        let Some(node) = self.nodes.last_mut() else { return };
        self.pods.push(PodSample {
            identity: pod.identity,
            workload: pod.workload,
            requests: pod.requests,
            usage: usage.filter(is_plausible),
            is_steady: pod.is_steady_at(self.now),
        });
        node.pods.end = self.pods.len();
    }

    pub(crate) fn pods_on(&self, node: &NodeSample) -> &[PodSample] {
        &self.pods[node.pods.clone()]
    }
}

/// All that a round reads of a pod that has not finished.
#[derive(Clone, Copy)]
pub struct PodSummary {
    identity: PodIdentity,
    workload: WorkloadId,
    requests: Amounts,
    /// From when the pod's usage says something about its workload, in seconds since the Unix epoch.
    steady_from: i64,
}

impl PodSummary {
    /// It holds until the pod's status changes.
    pub fn of(pod: &Pod) -> Self {
        Self::with_requests(pod, requests_of(&pod.spec))
    }

    /// Whether the pod is serving and past its start at this time, so that its usage says something of its workload.
    pub fn is_steady_at(&self, now: Duration) -> bool {
        self.steady_from <= now.as_secs() as i64
    }

    /// The workload that the pod belongs to.
    pub fn workload(&self) -> WorkloadId {
        self.workload
    }

    fn with_requests(pod: &Pod, requests: Amounts) -> Self {
        let status = &pod.status;
        let ready_since = status.readiness.filter(|_| status.is_ready()).map(|readiness| readiness.since);
        let started = ready_since.max(status.start_time);
        let warm_from = started.map_or(i64::MIN, |started| started.saturating_add(WARM_UP_SECONDS));
        // A pod that is not serving says as little about its workload as one that has just started.
        let is_serving = status.phase != Some(Phase::Pending) && !status.is_unready() && !pod.meta.terminating;
        Self {
            identity: PodIdentity::of(&pod.meta),
            workload: WorkloadId::of(&pod.meta),
            requests,
            steady_from: if is_serving { warm_from } else { i64::MAX },
        }
    }
}

fn requests_of(spec: &PodSpec) -> Amounts {
    let requests = spec.non_zero_requests();
    per_resource(|resource| requests.amount(resource.name()) as f32)
}

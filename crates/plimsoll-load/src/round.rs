use std::ops::Range;
use std::time::Duration;

use plimsoll_model::{CPU, MEMORY, Meta, Phase, Pod, PodSpec, ResourceList, Shared, Str, stable_hash};

use crate::{Amounts, WorkloadId};

/// Until then a pod may read zero, or be busy starting.
const YOUTH: Duration = Duration::from_secs(60);

/// One look at the whole cluster: each node, followed by the pods on it.
pub struct Round {
    pub(crate) now: Duration,
    pub(crate) nodes: Vec<NodeSample>,
    pub(crate) pods: Vec<PodSample>,
    /// Replicas share a spec, and adding its requests up is the slow part.
    requests: foldhash::HashMap<Shared<PodSpec>, Amounts>,
}

pub(crate) struct NodeSample {
    pub(crate) name: Str,
    pub(crate) usage: Option<(Amounts, Duration)>,
    pub(crate) pods: Range<usize>,
}

pub(crate) struct PodSample {
    pub(crate) identity: u64,
    pub(crate) workload: WorkloadId,
    pub(crate) requests: Amounts,
    pub(crate) usage: Option<Amounts>,
    pub(crate) is_young: bool,
}

/// It tells a pod from a later one of the same name.
pub(crate) fn identity(pod: &Meta) -> u64 {
    stable_hash(&(&pod.namespace, &pod.name, &pod.uid))
}

/// The sum over a pod's containers, or a node's one list. `None` if a figure is missing, which is not the same as idle.
pub fn amounts_of<'a>(lists: impl IntoIterator<Item = &'a ResourceList>) -> Option<Amounts> {
    let each = lists.into_iter().map(|it| Some([it.get(CPU)?.milli() as f32, it.get(MEMORY)?.units() as f32]));
    each.reduce(|a, b| Some([a?[0] + b?[0], a?[1] + b?[1]]))?.filter(is_sound)
}

fn is_sound(usage: &Amounts) -> bool {
    usage.iter().all(|amount| (0.0..1e18).contains(amount))
}

impl Round {
    pub fn new(now: Duration) -> Self {
        Self { now, nodes: Vec::new(), pods: Vec::new(), requests: Default::default() }
    }

    /// `usage` is that of the whole node, with when it was measured. A node that is not added is forgotten.
    pub fn add_node(&mut self, name: &Str, usage: Option<(Amounts, Duration)>) {
        let (usage, pods) = (usage.filter(|(usage, _)| is_sound(usage)), self.pods.len()..self.pods.len());
        self.nodes.push(NodeSample { name: name.clone(), usage, pods });
    }

    /// A pod on the node that was added last. Add those without a sample too.
    pub fn add_pod(&mut self, pod: &Pod, usage: Option<Amounts>) {
        let Some(node) = self.nodes.last_mut().filter(|_| !pod.is_finished()) else { return };
        let requests = *self.requests.entry(pod.spec.clone()).or_insert_with(|| {
            let requests = pod.spec.non_zero_requests();
            [CPU, MEMORY].map(|name| requests.amount(name) as f32)
        });
        let status = &pod.status;
        let since = status.readiness.filter(|_| status.is_ready()).map(|it| it.since).max(status.start_time);
        let is_recent =
            since.is_some_and(|since| since.saturating_add(YOUTH.as_secs() as i64) > self.now.as_secs() as i64);
        // One that is not serving says as little about its workload as one that has just started.
        let is_young = is_recent || status.phase == Some(Phase::Pending) || status.is_unready() || pod.meta.terminating;
        self.pods.push(PodSample {
            identity: identity(&pod.meta),
            workload: WorkloadId::of(&pod.meta),
            requests,
            usage: usage.filter(is_sound),
            is_young,
        });
        node.pods.end = self.pods.len();
    }
}

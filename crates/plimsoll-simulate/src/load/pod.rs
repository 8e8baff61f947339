//! One pod as its kubelet sees it: its status, and what it uses.

use std::sync::Arc;

use plimsoll_cluster::{ClusterPod, PodIndex};
use plimsoll_load::PodSummary;
use plimsoll_model::{CPU, MEMORY, Phase, Pod, PodSpec, Readiness, ResourceList, Shared, Str};

use crate::clock::{Clock, DAY};

/// An amount of the two resources whose use is simulated.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    /// CPU, in millicores.
    pub(crate) cpu: f64,
    /// Memory, in bytes.
    pub(crate) memory: f64,
}

impl Usage {
    pub(crate) fn of(list: &ResourceList) -> Self {
        Self { cpu: list.amount(CPU) as f64, memory: list.amount(MEMORY) as f64 }
    }

    /// The same amounts, as the load model takes them.
    pub(crate) fn amounts(self) -> plimsoll_load::Amounts {
        [self.cpu as f32, self.memory as f32]
    }
}

/// Where a pod runs.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    /// The node's place among [`super::Load::nodes`]. It is `None` for a node that the input lacks.
    pub(crate) node: Option<usize>,
    /// The place of the pod's entry among [`super::Load::stays`].
    pub(super) stay: usize,
}

/// A pod that exists.
pub(crate) struct SimulatedPod {
    pub(crate) index: PodIndex,
    /// The pod with the node and the status that the API server would show.
    pub(crate) pod: Arc<Pod>,
    /// What the load model reads of that pod each minute.
    pub(crate) summary: PodSummary,
    pub(crate) placement: Option<Placement>,
    /// What the pod uses now.
    pub(crate) usage: Usage,
    /// The bytes that it would use if it had no limit.
    pub(crate) wanted_memory: f64,
    /// Its spec before any sizing. Its containers share its usage as they share these requests.
    pub(crate) written: Shared<PodSpec>,
    pub(super) requests: Usage,
    pub(super) is_deleted: bool,
    limits: Usage,
    /// The CPU that the pod has used from its binding until `counted_until`, in millicore-seconds.
    cpu_counter: f64,
    counted_until: u64,
}

impl SimulatedPod {
    pub(super) fn new(index: PodIndex, pod: &Pod, written: Shared<PodSpec>) -> Self {
        let mut pod = pod.clone();
        pod.status.phase = Some(Phase::Pending);
        pod.status.readiness = None;
        Self {
            index,
            placement: None,
            usage: Usage::default(),
            wanted_memory: 0.0,
            written,
            requests: Usage::of(&pod.spec.requests()),
            is_deleted: false,
            limits: limits_of(&pod.spec),
            cpu_counter: 0.0,
            counted_until: 0,
            summary: PodSummary::of(&pod),
            pod: Arc::new(pod),
        }
    }

    pub(super) fn start(&mut self, in_cluster: &ClusterPod, node: Str, placement: Placement, clock: Clock) {
        self.placement = Some(placement);
        let since = if in_cluster.state.is_ready() { time_of_change(in_cluster, clock) } else { clock.unix() };
        let pod = Arc::make_mut(&mut self.pod);
        pod.node_name = Some(node);
        pod.status.phase = Some(Phase::Running);
        pod.status.nominated_node_name = None;
        pod.status.start_time = in_cluster.pod.status.start_time.or(Some(since));
        pod.status.readiness = Some(Readiness { status: Some(false), since });
        self.summary = PodSummary::of(pod);
    }

    pub(super) fn become_ready(&mut self, in_cluster: &ClusterPod, clock: Clock) {
        let since = time_of_change(in_cluster, clock);
        Arc::make_mut(&mut self.pod).status.readiness = Some(Readiness { status: Some(true), since });
        self.summary = PodSummary::of(&self.pod);
    }

    pub(super) fn resize(&mut self, spec: &Shared<PodSpec>) {
        self.requests = Usage::of(&spec.requests());
        self.limits = limits_of(spec);
        Arc::make_mut(&mut self.pod).spec = spec.clone();
        self.summary = PodSummary::of(&self.pod);
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.pod.status.is_ready()
    }

    /// The CPU counter that the kubelet shows at this second of the run.
    pub(crate) fn cpu_counter_at(&self, elapsed: u64) -> f64 {
        self.cpu_counter + self.usage.cpu * (elapsed - self.counted_until) as f64
    }

    /// Has the pod use what it wants from now on, as far as its limits allow.
    pub(super) fn use_from(&mut self, elapsed: u64, wanted: Usage) {
        self.cpu_counter = self.cpu_counter_at(elapsed);
        self.counted_until = elapsed;
        self.wanted_memory = wanted.memory;
        self.usage = Usage { cpu: wanted.cpu.min(self.limits.cpu), memory: wanted.memory.min(self.limits.memory) };
    }
}

/// A pod that is running when the run starts has done so for longer than any rule looks back.
fn time_of_change(pod: &ClusterPod, clock: Clock) -> i64 {
    if pod.is_given && clock.elapsed == 0 { clock.unix() - DAY } else { clock.unix() }
}

fn limits_of(spec: &PodSpec) -> Usage {
    Usage { cpu: limit_of(spec, CPU), memory: limit_of(spec, MEMORY) }
}

/// A pod has a limit only if it states one itself, or if each of its containers does.
fn limit_of(spec: &PodSpec, resource: &str) -> f64 {
    let mut limits = spec.containers.iter().map(|container| container.resources.limits.amount(resource));
    let limits_each_container = !spec.containers.is_empty() && limits.all(|limit| limit > 0);
    if spec.resources.limits.amount(resource) > 0 || limits_each_container {
        spec.limits().amount(resource) as f64
    } else {
        f64::INFINITY
    }
}

//! A workload's pods, and what each of them uses.

use std::sync::Arc;

use plimsoll_manifest::{TraceMetric, TraceRow};
use plimsoll_model::{CPU, MEMORY, Pod, WorkloadKind};

use crate::WorkloadId;
use crate::controller::Controller;
use crate::eviction::Budgets;

/// Millicores, and bytes.
pub(super) type Usage = [f64; 2];

const MIB: f64 = 1_048_576.0;

/// A workload, or a pod that has no owner.
pub(super) struct Group<'a> {
    pub(super) id: WorkloadId,
    /// As the load file names it.
    pub(super) series: Arc<str>,
    pub(super) controller: Option<Controller>,
    /// In the order of their serial numbers.
    pub(super) members: Vec<Member>,
    pub(super) rows: Vec<&'a TraceRow>,
    pub(super) n_named: u64,
    /// The pods that the API server refused in the controller's last pass.
    pub(super) n_refused: usize,
    /// Of all its pods, in millicores.
    pub(super) demand: f64,
    /// The CPU requests of its ready pods.
    pub(super) capacity: f64,
}

pub(super) struct Member {
    pub(super) serial: u64,
    pub(super) pod: Arc<Pod>,
    pub(super) revision: u32,
    /// The disruption budgets that select it.
    pub(super) budgets: Vec<usize>,
    pub(super) seat: Option<Seat>,
    pub(super) usage: Usage,
    requests: Usage,
    limits: Usage,
    /// CPU, in millicore-seconds from its binding until `counted`.
    used: f64,
    counted: u64,
}

/// Of a pod that is bound.
#[derive(Clone, Copy)]
pub(super) struct Seat {
    /// `None` for a node that the input lacks.
    pub(super) node: Option<usize>,
    pub(super) stay: usize,
    /// Long before the start for a pod that the input shows as ready.
    pub(super) ready_at: i64,
}

impl Member {
    pub(super) fn new(serial: u64, pod: Arc<Pod>, revision: u32, budgets: Vec<usize>) -> Self {
        let (spec, requests, limits) = (&pod.spec, pod.spec.requests(), pod.spec.limits());
        let limit = |name| {
            let is_limited = spec.resources.limits.amount(name) > 0
                || (!spec.containers.is_empty()
                    && spec.containers.iter().all(|it| it.resources.limits.amount(name) > 0));
            if is_limited { limits.amount(name) as f64 } else { f64::INFINITY }
        };
        let (requests, limits) = ([CPU, MEMORY].map(|name| requests.amount(name) as f64), [CPU, MEMORY].map(limit));
        Self { serial, pod, revision, budgets, seat: None, usage: [0.0; 2], requests, limits, used: 0.0, counted: 0 }
    }

    pub(super) fn is_ready(&self) -> bool {
        self.pod.status.is_ready()
    }

    /// Counts it in (`delta` 1) or out (-1) of its budgets.
    pub(super) fn count(&self, group: usize, budgets: &mut Budgets, delta: i32) {
        let owner = self.pod.meta.controller.as_ref().map(|_| group);
        budgets.count(&self.budgets, owner, self.is_ready(), delta);
    }

    /// The counter that a kubelet would show.
    pub(super) fn cpu_used(&self, now: u64) -> f64 {
        self.used + self.usage[0] * (now - self.counted) as f64
    }
}

impl<'a> Group<'a> {
    pub(super) fn new(id: WorkloadId, rows: Vec<&'a TraceRow>) -> Self {
        let (series, members) = (id.key.to_string().into(), Vec::new());
        Self { id, series, controller: None, members, rows, n_named: 0, n_refused: 0, demand: 0.0, capacity: 0.0 }
    }

    pub(super) fn row(&self, metric: TraceMetric) -> Option<&'a TraceRow> {
        self.rows.iter().copied().find(|row| row.metric == metric)
    }

    pub(super) fn replicas(&self) -> u32 {
        self.controller.as_ref().map_or(0, |it| it.spec().replicas)
    }

    /// What its `scale` subresource says. An owner that the input lacks keeps as many pods as it has.
    pub(super) fn scale(&self) -> Option<u32> {
        let size = if self.controller.is_some() { self.replicas() } else { self.members.len() as u32 };
        WorkloadKind::from_name(&self.id.kind).is_none_or(WorkloadKind::is_scalable).then_some(size)
    }

    /// Sets what each pod uses from `now` on. To be called when the column or the pods have changed.
    pub(super) fn share_load(&mut self, column: usize, now: u64) {
        let [each, memory, total] = [TraceMetric::CpuMilli, TraceMetric::MemMib, TraceMetric::CpuMilliTotal]
            .map(|metric| self.row(metric).map(|row| row.value(column)));
        let n_ready = self.members.iter().filter(|member| member.is_ready()).count();
        (self.demand, self.capacity) = (total.unwrap_or(0.0), 0.0);
        for member in self.members.iter_mut().filter(|member| member.seat.is_some()) {
            let own = each.unwrap_or(if total.is_some() { 0.0 } else { member.requests[0] });
            let share = total.filter(|_| member.is_ready()).map_or(0.0, |total| total / n_ready as f64);
            let wanted = [own + share, memory.map_or(member.requests[1], |mib| mib * MIB)];
            (member.used, member.counted) = (member.cpu_used(now), now);
            member.usage = [0, 1].map(|i| wanted[i].min(member.limits[i]));
            self.demand += own;
            self.capacity += if member.is_ready() { member.requests[0] } else { 0.0 };
        }
    }
}

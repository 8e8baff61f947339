//! A series of the load file, shared out among the pods of its workload.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, ClusterWorkload, PodIndex, Presence, WorkloadId, WorkloadIndex};
use plimsoll_manifest::{TraceMetric, TraceRow};

use super::pod::{SimulatedPod, Usage};

const MIB: f64 = 1_048_576.0;

/// The load of one workload, or of one pod that has no owner.
pub(crate) struct Series<'a> {
    pub(crate) id: WorkloadId,
    /// The name by which the load file knows it: `NAMESPACE/NAME`.
    pub(crate) name: Arc<str>,
    /// Its rows in the load file.
    pub(crate) rows: Vec<&'a TraceRow>,
    pub(super) workload: Option<WorkloadIndex>,
    /// Its pods, oldest first.
    pub(crate) pods: Vec<SimulatedPod>,
    /// The CPU that all its pods are asked for, in millicores.
    pub(crate) demand: f64,
    /// The CPU requests of its ready pods, in millicores.
    pub(crate) capacity: f64,
    /// The CPU requests of all its pods that are on nodes, as of [`super::Load::note_sizes`].
    pub(super) requested: f64,
    /// The last mean of its pods' requests that was noted.
    pub(super) size: Option<[f64; 2]>,
}

impl<'a> Series<'a> {
    pub(super) fn new(id: WorkloadId, rows: Vec<&'a TraceRow>) -> Self {
        Self {
            name: id.key.to_string().into(),
            id,
            rows,
            workload: None,
            pods: Vec::new(),
            demand: 0.0,
            capacity: 0.0,
            requested: 0.0,
            size: None,
        }
    }

    pub(crate) fn row(&self, metric: TraceMetric) -> Option<&'a TraceRow> {
        self.rows.iter().copied().find(|row| row.metric == metric)
    }

    /// Its workload, while the cluster has the object.
    pub(crate) fn workload<'c>(&self, cluster: &'c Cluster) -> Option<(WorkloadIndex, &'c ClusterWorkload)> {
        let index = self.workload.filter(|index| cluster[*index].presence() == Presence::Defined)?;
        Some((index, &cluster[index]))
    }

    pub(super) fn pod_mut(&mut self, index: PodIndex) -> Option<&mut SimulatedPod> {
        let place = self.pods.binary_search_by_key(&index, |pod| pod.index).ok()?;
        Some(&mut self.pods[place])
    }

    /// Sets what each pod uses from this second on. Call it when the column or the pods have changed.
    pub(super) fn share_out(&mut self, column: usize, elapsed: u64) {
        self.pods.retain(|pod| !pod.is_deleted);
        let value = |metric| self.row(metric).map(|row| row.value(column));
        let cpu_each = value(TraceMetric::CpuMilli);
        let cpu_total = value(TraceMetric::CpuMilliTotal);
        let memory_mib = value(TraceMetric::MemMib);
        let n_ready = self.pods.iter().filter(|pod| pod.is_ready()).count();
        self.demand = cpu_total.unwrap_or(0.0);
        self.capacity = 0.0;
        for pod in self.pods.iter_mut().filter(|pod| pod.placement.is_some()) {
            // With no row for its CPU, a pod uses what it requests.
            let own_cpu = cpu_each.unwrap_or(if cpu_total.is_some() { 0.0 } else { pod.requests.cpu });
            let mut wanted = Usage { cpu: own_cpu, memory: memory_mib.map_or(pod.requests.memory, |mib| mib * MIB) };
            self.demand += own_cpu;
            if pod.is_ready() {
                wanted.cpu += cpu_total.unwrap_or(0.0) / n_ready as f64;
                self.capacity += pod.requests.cpu;
            }
            pod.use_from(elapsed, wanted);
        }
    }
}

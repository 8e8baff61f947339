//! Reads what each container of a workload has used from cAdvisor's series.

use std::time::Duration;

use foldhash::HashMap;
use futures_util::StreamExt;
use plimsoll_cluster::{Cluster, WorkloadIndex};
use plimsoll_load::{Resource, WorkloadId};
use plimsoll_model::Str;
use plimsoll_sizing::{ContainerHistory, Histories, history_name};

use super::{Prometheus, QueryError, Workload};
use crate::task::unix_time;

/// Eight days have a weekly peak in them.
const SPAN: Duration = Duration::from_secs(8 * 86_400);
const STEP: Duration = Duration::from_secs(300);
/// A step may have too few scrapes for a rate. This longer window then stands in.
const LONG_WINDOW: Duration = Duration::from_secs(900);
const CPU_SECONDS: &str = "container_cpu_usage_seconds_total";
const MAX_KNOWN_PODS: usize = 20;
const QUERIES_AT_ONCE: usize = 4;

impl Prometheus {
    /// Adds the last eight days of these workloads to the histories. They end at `until`, or else now.
    pub fn read_histories(
        &self,
        cluster: &Cluster,
        workloads: &[WorkloadIndex],
        until: Option<Duration>,
        histories: &mut Histories,
        progress: &mut dyn FnMut(usize, usize),
    ) -> anyhow::Result<()> {
        let until = until.unwrap_or_else(unix_time);
        let read = async |index: &WorkloadIndex| {
            let (kind, name) = history_name(cluster, *index);
            let workload =
                Workload { namespace: cluster[*index].id.key.namespace.clone(), kind: kind.into(), name: name.into() };
            let pods = cluster[*index].pods().filter(|pod| cluster[*pod].is_given).take(MAX_KNOWN_PODS);
            let known_pods: Vec<Str> = pods.map(|pod| cluster[pod].pod.meta.name.clone()).collect();
            self.read_containers(&workload, &known_pods, until).await
        };
        plimsoll_client::block_on(async {
            let mut answers =
                std::pin::pin!(futures_util::stream::iter(workloads).map(read).buffered(QUERIES_AT_ONCE).enumerate());
            while let Some((n_done, containers)) = answers.next().await {
                for (id, history) in containers? {
                    histories.add(id, history);
                }
                progress(n_done + 1, workloads.len());
            }
            Ok(())
        })?
    }

    /// Returns the history of each container of one workload, as its busiest pod had it.
    pub(crate) async fn read_containers(
        &self,
        workload: &Workload,
        known_pods: &[Str],
        until: Duration,
    ) -> Result<HashMap<WorkloadId, ContainerHistory>, QueryError> {
        let mut histories = HashMap::<WorkloadId, ContainerHistory>::default();
        let Some(labels) = workload.containers_selector(known_pods) else { return Ok(histories) };
        let span = || until.saturating_sub(SPAN)..=until;
        let queries = [
            (Resource::Cpu, "rate", CPU_SECONDS, 1000.0),
            (Resource::Memory, "max_over_time", "container_memory_working_set_bytes", 1.0),
        ];
        for (resource, function, metric, scale) in queries {
            let over = |window: Duration| format!("{function}({metric}{labels}[{}s])", window.as_secs());
            let query = format!("max by (container) ({} or {})", over(STEP), over(LONG_WINDOW));
            for series in self.query_range(&query, span(), STEP).await? {
                let history = histories.entry(workload.id().with_container(series.label("container"))).or_default();
                let samples = series
                    .points
                    .iter()
                    .map(|it| (Duration::from_secs(it.time as u64).min(until), (it.value * scale) as f32));
                history.observe_series(resource, STEP.as_secs_f32(), samples);
            }
        }
        // A series that was not there a step ago is of a container that has just started.
        let (cpu, step) = (format!("{CPU_SECONDS}{labels}"), STEP.as_secs());
        let query = format!("max by (container) (irate({cpu}[{step}s]) unless {cpu} offset {step}s)");
        for series in self.query_range(&query, span(), STEP).await? {
            let Some(history) = histories.get_mut(&workload.id().with_container(series.label("container"))) else {
                continue;
            };
            for point in series.points.iter().filter(|point| point.value.is_finite()) {
                history.observe_start(Duration::from_secs(point.time as u64).min(until), (point.value * 1000.0) as f32);
            }
        }
        Ok(histories)
    }
}

//! Fills workloads' history in from what Prometheus has kept of cAdvisor's figures.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::Model;
use plimsoll_model::Kind;

use super::history::History;
use crate::prometheus::{Failures, Prometheus, QueryError, Workload};
use crate::store::Store;
use crate::task::steady_time;
use crate::usage::PODS_BETWEEN_YIELDS;

/// How far back the history is read.
const SPAN: Duration = Duration::from_secs(2 * 86_400);
/// The time between two samples, which is the longest that one stands for in a history.
const STEP: Duration = Duration::from_secs(600);
const MAX_WORKLOADS: usize = 2000;
const MAX_TIME: Duration = Duration::from_secs(600);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(10);

/// Reads the past of each workload that lacks a day of history, one at a time, and logs what came of it.
pub(super) async fn run(prometheus: &Prometheus, store: &Store, history: &History) {
    let began = steady_time();
    let workloads = lacking_history(store, history).await;
    let mut n_filled = 0;
    let mut failures = Failures::default();
    for workload in workloads.iter().take(MAX_WORKLOADS) {
        let past = read_past(workload, prometheus, steady_time()).await;
        failures.record(past.is_err());
        match past {
            Ok(past) => {
                n_filled += past.n_workloads();
                history.merge(past);
            }
            Err(error) if failures.are_too_many() => {
                tracing::warn!("gave up filling history in, after {n_filled} workloads: {error}");
                return;
            }
            Err(error) => {
                tracing::warn!(
                    "skipped the history of {}/{}: {error}",
                    workload.namespace,
                    workload.name.escape_debug()
                );
                tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
            }
        }
        if steady_time() > began + MAX_TIME {
            break;
        }
    }

    let n_lacking = workloads.len();
    if n_filled > 0 {
        tracing::info!("filled in the history of {n_filled} of {n_lacking} workloads from Prometheus");
    } else if n_lacking > 0 {
        tracing::warn!(
            "Prometheus at {prometheus} has no history of the {n_lacking} workloads that lack one; it needs \
             container_cpu_usage_seconds_total and container_memory_working_set_bytes, with the labels namespace, \
             pod and container"
        );
    }
}

/// Returns the workloads to read, those with the most pods first. A Deployment or a StatefulSet counts even with none.
async fn lacking_history(store: &Store, history: &History) -> Vec<Workload> {
    let mut n_objects: HashMap<Workload, usize> = HashMap::default();
    for kind in [Kind::Pod, Kind::ReplicaSet, Kind::StatefulSet] {
        for chunk in store.objects(kind).chunks(PODS_BETWEEN_YIELDS) {
            for object in chunk {
                *n_objects.entry(Workload::of(object)).or_default() += 1;
            }
            tokio::task::yield_now().await;
        }
    }
    let model = history.model();
    let mut lacking: Vec<Workload> =
        n_objects.keys().filter(|workload| !model.knows_a_day_of(workload.id())).cloned().collect();
    lacking.sort_by_cached_key(|workload| (Reverse(n_objects[workload]), workload.clone()));
    lacking
}

/// Returns a model of one workload alone, which is empty if Prometheus knows nothing of it.
async fn read_past(workload: &Workload, prometheus: &Prometheus, now: Duration) -> Result<Model, QueryError> {
    let mut model = Model::default();
    let Some(labels) = workload.containers_selector(&[]) else { return Ok(model) };
    let window = STEP.as_secs();
    let cpu_query = format!("rate(container_cpu_usage_seconds_total{labels}[{window}s])");
    let memory_query = format!("avg_over_time(container_memory_working_set_bytes{labels}[{window}s])");
    let cores_by_time = mean_of_pods(prometheus, &cpu_query, now).await?;
    let bytes_by_time = mean_of_pods(prometheus, &memory_query, now).await?;
    for (time, cores) in cores_by_time {
        if let Some(bytes) = bytes_by_time.get(&time) {
            model.observe_workload(workload.id(), time, [cores * 1000.0, *bytes]);
        }
    }
    Ok(model)
}

/// Returns, for each time up to `now`, the mean over pods of a figure that `of_containers` gives for each container.
async fn mean_of_pods(
    prometheus: &Prometheus,
    of_containers: &str,
    now: Duration,
) -> Result<BTreeMap<Duration, f32>, QueryError> {
    // A container has several series around a restart, or if two jobs scrape it.
    let query = format!("avg(sum by (pod) (max by (pod, container) ({of_containers})))");
    let result = prometheus.query_range(&query, now.saturating_sub(SPAN)..=now, STEP).await?;
    let mut values = BTreeMap::new();
    let Some(series) = result.first() else { return Ok(values) };
    for point in series.points.iter().filter(|point| (0.0..1e15).contains(&point.value)) {
        let second = (point.time as u64).min(now.as_secs());
        values.insert(Duration::from_secs(second), point.value as f32);
    }
    Ok(values)
}

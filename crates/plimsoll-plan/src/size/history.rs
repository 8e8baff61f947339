//! The history that an input holds, and that of a load file.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, WorkloadIndex};
use plimsoll_load::{Resource, WorkloadId};
use plimsoll_manifest::{Diagnostic, Input, Trace, TraceMetric, TraceRow};
use plimsoll_model::{CPU, Key, Object, some_of};
use plimsoll_sizing::{ContainerHistory, Histories, Round, history_id};

use crate::settled::Settled;

const DAY: u64 = 86_400;
/// A load file is sampled this often, or in each column if those are shorter.
const STEP_SECONDS: u64 = 300;
/// What is older than this has faded from a history, so no more of a load file is read.
const LOAD_SECONDS: u64 = 35 * DAY;
/// A pod's status may show a kill for months. It counts for this long.
const KILL_SECONDS: u64 = 8 * DAY;

/// Returns what the sizer's checkpoint in the input holds, with a warning for each piece that cannot be read.
pub fn stored_histories(input: &Input) -> (Histories, Vec<Diagnostic>) {
    let mut histories = Histories::default();
    let mut warnings = Vec::new();
    for (piece, origin) in &input.sizes_checkpoints {
        if let Err(error) = histories.restore(piece) {
            let warning = Diagnostic::warning(format!("a checkpoint of sizes {error}"));
            warnings.push(warning.help("its containers are taken to have no history").at(origin.clone()));
        }
    }
    (histories, warnings)
}

impl Settled<'_> {
    /// Adds the OOM kills that the pods' statuses show. Call it once the histories have all their samples.
    pub fn add_kills(&self, histories: &mut Histories) {
        let now = self.recipe.time().as_secs();
        let mut kills = Vec::new();
        for object in &self.recipe.input.objects {
            if let Object::Pod(pod) = object {
                kills.extend(pod.status.oom_kills.iter().map(|kill| (kill.at.max(0).unsigned_abs(), pod, kill)));
            }
        }
        kills.sort_by_key(|(time, ..)| *time);
        for (time, pod, kill) in kills.into_iter().filter(|(time, ..)| time + KILL_SECONDS > now) {
            let mut round = Round::new(Duration::from_secs(time), 0.0);
            round.add_kill(WorkloadId::of(&pod.meta), kill);
            histories.observe(round);
        }
    }

    /// Adds a load file as the past of these workloads. Returns a warning if some of its rows match no workload.
    pub fn add_load(
        &self,
        trace: &Trace,
        workloads: &[WorkloadIndex],
        histories: &mut Histories,
    ) -> Option<Diagnostic> {
        let mut rows = HashMap::<&Key, Vec<&TraceRow>>::default();
        for row in &trace.rows {
            rows.entry(&row.workload).or_default().push(row);
        }
        let samples = sample_times(trace, self.recipe.time());
        for &index in workloads {
            if let Some(rows) = rows.get(&self.cluster[index].id.key) {
                add_rows(&self.cluster, index, rows, &samples, histories);
            }
        }
        for (_, workload) in self.cluster.workloads() {
            rows.remove(&workload.id.key);
        }
        let mut unused: Vec<&Key> = rows.into_keys().collect();
        unused.sort_unstable();
        let warning =
            |unused| Diagnostic::warning(format!("rows of the load file match no workload: {}", some_of(unused, 6)));
        (!unused.is_empty()).then(|| warning(unused).help("a series is NAMESPACE/WORKLOAD, such as default/web"))
    }
}

/// One look at a load file.
struct SampleTime {
    column: usize,
    /// When the sample ends, since the Unix epoch.
    end: Duration,
    seconds: f32,
}

/// The file ends at the present time, and its last column is as long as the one before.
fn sample_times(trace: &Trace, now: Duration) -> Vec<SampleTime> {
    let [.., before, last] = trace.times[..] else { return Vec::new() };
    let length = last.saturating_add(last - before);
    let first = length.saturating_sub(LOAD_SECONDS);
    let start = now.as_secs().saturating_sub(length - first);
    let ends = trace.times.iter().skip(1).copied().chain([length]);
    let mut samples = Vec::new();
    for (column, (from, to)) in trace.times.iter().copied().zip(ends).enumerate() {
        for from in (from.max(first)..to).step_by(STEP_SECONDS as usize) {
            let seconds = (to - from).min(STEP_SECONDS);
            samples.push(SampleTime {
                column,
                end: Duration::from_secs(start + (from - first) + seconds),
                seconds: seconds as f32,
            });
        }
    }
    samples
}

fn add_rows(
    cluster: &Cluster,
    index: WorkloadIndex,
    rows: &[&TraceRow],
    samples: &[SampleTime],
    histories: &mut Histories,
) {
    let workload = &cluster[index];
    let spec = workload.pods().next_back().map_or(&workload.prototype().spec, |pod| &cluster[pod].pod.spec);
    let [cpu_each, cpu_total, memory] = [TraceMetric::CpuMilli, TraceMetric::CpuMilliTotal, TraceMetric::MemMib]
        .map(|metric| rows.iter().find(|row| row.metric == metric));
    let request = spec.requests().amount(CPU) as f64;
    // A total is shared by as many pods as the workload's autoscaler would have had.
    let n_pods = |total: f64| match workload.autoscaler.as_ref().and_then(|it| Some((it, it.spec.cpu_target()?.1))) {
        Some((autoscaler, percent)) => {
            autoscaler.bounded(((total * 100.0 / f64::from(percent) / request).ceil() as u32).max(1)) as usize
        }
        None => workload.n_wanted(),
    };
    let usage_of_pod = |resource: Resource, column: usize| match resource {
        Resource::Memory => memory.map(|row| row.value(column) * f64::from(1 << 20)),
        Resource::Cpu => {
            let shared = cpu_total.map(|row| row.value(column)).map(|total| total / n_pods(total).max(1) as f64);
            cpu_each.map(|row| row.value(column)).into_iter().chain(shared).reduce(|one, other| one + other)
        }
    };
    for container in spec.running_containers() {
        let mut history = ContainerHistory::default();
        for resource in Resource::ALL {
            let share = spec.share_of(container, resource.name());
            for sample in samples {
                if let Some(usage) = usage_of_pod(resource, sample.column) {
                    history.observe_series(resource, sample.seconds, [(sample.end, (usage * share) as f32)]);
                }
            }
        }
        histories.add(history_id(cluster, index).with_container(&container.name), history);
    }
}

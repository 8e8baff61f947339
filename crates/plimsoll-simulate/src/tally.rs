//! Adds up the figures and the series, as time passes.

use std::collections::BTreeMap;
use std::ops::Range;

use plimsoll_cluster::Cluster;
use plimsoll_manifest::TraceMetric;
use plimsoll_model::Scenario;

use crate::clock::{HOUR, MINUTE};
use crate::load::{Load, NodeLoad, Series, SeriesIndex};
use crate::notes::{Notes, Topic};
use crate::outcome::{Figures, HOT, MAX_COLUMNS, NodeSeries, ScaledSeries, Timeline};

/// The figures and the timeline so far.
pub(crate) struct Tally {
    figures: Figures,
    timeline: Timeline,
    n_columns: usize,
    /// The series that have a total demand, among the first `n_series_seen`.
    with_demand: Vec<SeriesIndex>,
    n_series_seen: usize,
    /// The sums of each column, for each autoscaled workload.
    autoscaled: BTreeMap<SeriesIndex, Vec<Sums>>,
}

/// The values of a [`ScaledSeries`], each multiplied by the seconds for which it held.
#[derive(Clone, Default)]
struct Sums {
    replicas: f64,
    capacity: f64,
    demand: f64,
    unserved: f64,
}

impl Tally {
    pub(crate) fn new(scenario: &Scenario, load: &Load<'_>) -> Self {
        let step = scenario.duration.div_ceil(MAX_COLUMNS as u64 * MINUTE).max(1) * MINUTE;
        let n_columns = scenario.duration.div_ceil(step) as usize;
        Self {
            figures: Figures::default(),
            timeline: Timeline {
                duration: scenario.duration,
                warmup: scenario.warmup,
                step,
                nodes: load.nodes.iter().map(|node| idle_series(node, n_columns)).collect(),
                n_nodes_at_start: load.nodes.len(),
                autoscaled: Vec::new(),
            },
            n_columns,
            with_demand: Vec::new(),
            n_series_seen: 0,
            autoscaled: BTreeMap::new(),
        }
    }

    fn column_at(&self, elapsed: u64) -> usize {
        (elapsed / self.timeline.step) as usize
    }

    /// Counts each node's load at a whole minute.
    pub(crate) fn add_nodes(&mut self, load: &Load<'_>, elapsed: u64) {
        let column = self.column_at(elapsed);
        let added = &load.nodes[self.timeline.nodes.len()..];
        self.timeline.nodes.extend(added.iter().map(|node| idle_series(node, self.n_columns)));
        if elapsed >= self.timeline.warmup {
            let hours = MINUTE.min(self.timeline.duration - elapsed) as f64 / HOUR as f64;
            for hourly_price in load.nodes.iter().filter_map(|node| node.hourly_price) {
                self.figures.node_hours += hours;
                self.figures.cost += hourly_price * hours;
            }
        }
        for (node, series) in load.nodes.iter().zip(&mut self.timeline.nodes).filter(|(node, _)| !node.has_failed) {
            let share = node.usage.cpu / node.allocatable_cpu;
            series.cpu[column] = series.cpu[column].max(share as f32);
            if elapsed >= self.timeline.warmup {
                self.figures.node_minutes += 1;
                self.figures.hot_node_minutes += u64::from(share > HOT);
                self.figures.utilisation += share;
            }
        }
    }

    /// Counts the pods and the demand for a span in which nothing changes. Returns how many series it looked at.
    pub(crate) fn add_pods(&mut self, span: &Range<u64>, load: &Load<'_>, cluster: &Cluster, notes: &mut Notes) -> u64 {
        let start = self.timeline.warmup.clamp(span.start, span.end);
        let hours = (span.end - start) as f64 / HOUR as f64;
        self.figures.pending_hours += cluster.n_unbound() as f64 * hours;
        self.figures.pod_hours += (load.n_pods() - cluster.n_unbound()) as f64 * hours;

        for (index, series) in load.series_from(self.n_series_seen) {
            self.n_series_seen += 1;
            if series.row(TraceMetric::CpuMilliTotal).is_some() {
                self.with_demand.push(index);
            }
        }
        let core_hours_per_millicore = hours / 1000.0;
        self.figures.requested += load.requested_cpu * core_hours_per_millicore;
        for series in self.with_demand.iter().map(|index| &load[*index]) {
            let demand = Demand::of(series, cluster);
            self.figures.demand += demand.total * core_hours_per_millicore;
            self.figures.unserved += demand.unserved * core_hours_per_millicore;
            if demand.unserved > 0.0 && series.capacity == 0.0 && series.pods.first().is_some_and(|pod| pod.is_ready())
            {
                notes.add(Topic::NO_CAPACITY, &series.id);
            }
        }
        self.with_demand.len() as u64
    }

    /// Counts an autoscaled workload for a span in which nothing changes, and which lies within one minute.
    pub(crate) fn add_autoscaled(&mut self, span: &Range<u64>, index: SeriesIndex, load: &Load<'_>, cluster: &Cluster) {
        let series = &load[index];
        let demand = Demand::of(series, cluster);
        let seconds = (span.end - span.start) as f64;
        let column = self.column_at(span.start);
        let sums = &mut self.autoscaled.entry(index).or_insert_with(|| vec![Sums::default(); self.n_columns])[column];
        sums.replicas += series.workload(cluster).map_or(0.0, |(_, workload)| workload.replicas().into()) * seconds;
        sums.capacity += series.capacity * seconds;
        sums.demand += demand.total * seconds;
        sums.unserved += demand.unserved * seconds;
    }

    pub(crate) fn figures(&self) -> Figures {
        Figures { utilisation: self.figures.utilisation / self.figures.node_minutes.max(1) as f64, ..self.figures }
    }

    pub(crate) fn timeline(&self, load: &Load<'_>) -> Timeline {
        let Timeline { step, duration, .. } = self.timeline;
        let mut timeline = self.timeline.clone();
        for (index, columns) in &self.autoscaled {
            // The last column may be shorter than the others.
            let lengths = (0..).map(|column: u64| step.min(duration - column * step) as f64);
            let means = |sum: fn(&Sums) -> f64| {
                columns.iter().zip(lengths.clone()).map(|(sums, seconds)| (sum(sums) / seconds) as f32).collect()
            };
            timeline.autoscaled.push(ScaledSeries {
                workload: load[*index].id.clone(),
                replicas: means(|sums| sums.replicas),
                capacity: means(|sums| sums.capacity),
                demand: means(|sums| sums.demand),
                unserved: means(|sums| sums.unserved),
            });
        }
        timeline
    }
}

fn idle_series(node: &NodeLoad, n_columns: usize) -> NodeSeries {
    NodeSeries { name: node.node.meta.name.clone(), cpu: vec![0.0; n_columns] }
}

/// What a workload is asked for now, in millicores.
struct Demand {
    total: f64,
    unserved: f64,
}

impl Demand {
    /// A workload has a demand only while it exists, and only a `cpu_milli_total` can go unserved.
    fn of(series: &Series<'_>, cluster: &Cluster) -> Self {
        let exists = series.workload(cluster).is_some() || !series.pods.is_empty();
        let total = if exists { series.demand } else { 0.0 };
        let is_shared = series.row(TraceMetric::CpuMilliTotal).is_some();
        Self { total, unserved: if is_shared { (total - series.capacity).max(0.0) } else { 0.0 } }
    }
}

//! Adds up the figures and the series, as time passes.

use std::collections::BTreeMap;

use plimsoll_manifest::TraceMetric;

use super::autoscaling::Autoscalers;
use super::cluster::Cluster;
use super::group::{Group, Member};
use super::{Figures, HOT, MAX_COLUMNS, MINUTE, NodeSeries, ScaledSeries, Timeline};

/// Demand is looked at this often.
const TICK: u64 = 15;
const HOUR: f64 = 3600.0;

pub(super) struct Tally {
    figures: Figures,
    timeline: Timeline,
    n_columns: usize,
    /// The groups with a total demand, among the first `n_groups`.
    demanding: Vec<usize>,
    n_groups: usize,
    /// By group and column: replicas, capacity, demand and unserved demand, each times seconds.
    scaled: BTreeMap<usize, Vec<[f64; 4]>>,
}

impl Tally {
    pub(super) fn new(cluster: &Cluster<'_>) -> Self {
        let (duration, warmup) = (cluster.script.scenario.duration, cluster.script.scenario.warmup);
        let step = duration.div_ceil(MAX_COLUMNS as u64 * MINUTE).max(1) * MINUTE;
        let n_columns = duration.div_ceil(step) as usize;
        let nodes =
            cluster.nodes.iter().map(|it| NodeSeries { name: it.node.meta.name.clone(), cpu: vec![0.0; n_columns] });
        let timeline = Timeline { duration, warmup, step, nodes: nodes.collect(), autoscaled: Vec::new() };
        let (figures, demanding, scaled) = Default::default();
        Self { figures, timeline, n_columns, demanding, n_groups: 0, scaled }
    }

    /// The cluster stays as it is from now until `next`, which is no later than the next whole minute.
    pub(super) fn add(&mut self, cluster: &mut Cluster<'_>, autoscalers: &Autoscalers, next: u64) {
        let (now, figures) = (cluster.now(), &mut self.figures);
        let (column, from) = ((now / self.timeline.step) as usize, now.max(self.timeline.warmup).min(next));
        if now.is_multiple_of(MINUTE) {
            cluster.measure_nodes();
            cluster.n_steps += cluster.n_looks();
            for (machine, series) in cluster.nodes.iter().zip(&mut self.timeline.nodes).filter(|(it, _)| !it.has_failed)
            {
                let share = machine.usage[0] / machine.allocatable[0];
                series.cpu[column] = series.cpu[column].max(share as f32);
                if from == now {
                    figures.node_minutes += 1;
                    figures.hot_node_minutes += u64::from(share > HOT);
                    figures.utilisation += share;
                }
            }
        }
        let hours = (next - from) as f64 / HOUR;
        figures.pending_hours += cluster.n_unbound as f64 * hours;
        figures.pod_hours += (cluster.pods.len() - cluster.n_unbound) as f64 * hours;

        let new = std::mem::replace(&mut self.n_groups, cluster.groups.len())..self.n_groups;
        self.demanding.extend(new.filter(|i| cluster.groups[*i].row(TraceMetric::CpuMilliTotal).is_some()));
        let weight = ((next.div_ceil(TICK) - from.div_ceil(TICK)) * TICK) as f64 / HOUR / 1000.0;
        for group in self.demanding.iter().map(|i| &cluster.groups[*i]) {
            let [demand, unserved] = demand_of(group);
            figures.demand += demand * weight;
            figures.unserved += unserved * weight;
            if unserved > 0.0 && group.capacity == 0.0 && group.members.first().is_some_and(Member::is_ready) {
                cluster.remarks.lacks_capacity(&group.id);
            }
        }
        cluster.n_steps += self.demanding.len() as u64;
        for i in autoscalers.targets() {
            let group = &cluster.groups[i];
            let [demand, unserved] = demand_of(group);
            let values = [group.replicas().into(), group.capacity, demand, unserved];
            let sums = &mut self.scaled.entry(i).or_insert_with(|| vec![[0.0; 4]; self.n_columns])[column];
            sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value * (next - now) as f64);
        }
    }

    pub(super) fn finish(self, cluster: &Cluster<'_>) -> (Figures, Timeline) {
        let Self { mut figures, mut timeline, scaled, .. } = self;
        figures.utilisation /= figures.node_minutes.max(1) as f64;
        let (step, duration) = (timeline.step, timeline.duration);
        timeline.autoscaled.extend(scaled.into_iter().map(|(group, columns)| {
            let [replicas, capacity, demand, unserved] = [0, 1, 2, 3].map(|i| {
                let mean =
                    |(sums, column): (&[f64; 4], u64)| (sums[i] / step.min(duration - column * step) as f64) as f32;
                columns.iter().zip(0..).map(mean).collect()
            });
            ScaledSeries { workload: cluster.groups[group].id.clone(), replicas, capacity, demand, unserved }
        }));
        (figures, timeline)
    }
}

/// With the part that is unserved. A workload has a demand only while it exists, and only a total can be unserved.
fn demand_of(group: &Group<'_>) -> [f64; 2] {
    let exists = group.controller.is_some() || !group.members.is_empty() || group.n_refused > 0;
    let demand = if exists { group.demand } else { 0.0 };
    [demand, group.row(TraceMetric::CpuMilliTotal).map_or(0.0, |_| (demand - group.capacity).max(0.0))]
}

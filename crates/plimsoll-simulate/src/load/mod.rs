//! What the pods and the nodes use, as the load file and the cluster's pods change.

mod pod;
mod series;

use std::collections::BTreeSet;
use std::ops::Index;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, PodIndex, WorkloadId};
use plimsoll_manifest::{Trace, TraceRow};
use plimsoll_model::{Key, Node, Str};

use crate::clock::Clock;
use crate::outcome::{SizeChange, Stay};
use crate::steps::Steps;
use pod::Placement;
pub(crate) use pod::{SimulatedPod, Usage};
pub(crate) use series::Series;

/// Identifies one of a [`Load`]'s series.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SeriesIndex(usize);

/// The usage of a whole cluster. Tell it of each change to a pod, and then call [`Load::share_out`].
pub(crate) struct Load<'a> {
    trace: &'a Trace,
    rows_by_name: HashMap<&'a Key, Vec<&'a TraceRow>>,
    /// The column of the load file that holds now.
    column: usize,
    series: Vec<Series<'a>>,
    series_by_id: HashMap<WorkloadId, SeriesIndex>,
    series_by_pod: HashMap<PodIndex, SeriesIndex>,
    /// The series that have to be shared out again.
    changed: BTreeSet<SeriesIndex>,
    /// Every node that there has been: those of the input in its order, and then those that pools have added.
    pub(crate) nodes: Vec<NodeLoad>,
    nodes_by_name: HashMap<Str, usize>,
    are_nodes_stale: bool,
    /// Every binding so far, in order.
    pub(crate) stays: Vec<Stay>,
    /// The series whose pods have changed in this second.
    unnoted: BTreeSet<SeriesIndex>,
    /// Every change so far in what a workload's pods request.
    pub(crate) sizes: Vec<SizeChange>,
    /// The millicores that all pods on nodes request.
    pub(crate) requested_cpu: f64,
}

/// What the pods of one node use together.
pub(crate) struct NodeLoad {
    pub(crate) node: Arc<Node>,
    /// The node's allocatable CPU, in millicores. It is at least 1.
    pub(crate) allocatable_cpu: f64,
    /// The usage as of [`Load::measure_nodes`]. It can be more than the node has.
    pub(crate) usage: Usage,
    /// Whether the node has failed or has been removed, so that it has no load.
    pub(crate) has_failed: bool,
    /// What an hour of the node costs. It is `None` once the node has been removed.
    pub(crate) hourly_price: Option<f64>,
}

impl NodeLoad {
    fn idle(node: &Arc<Node>, cluster: &Cluster) -> Self {
        Self {
            node: node.clone(),
            allocatable_cpu: Usage::of(&node.allocatable).cpu.max(1.0),
            usage: Usage::default(),
            has_failed: false,
            hourly_price: Some(cluster.pools().price_of(node).hourly),
        }
    }
}

impl<'a> Load<'a> {
    pub(crate) fn new(trace: &'a Trace, cluster: &Cluster) -> Self {
        let mut rows_by_name = HashMap::<_, Vec<_>>::default();
        for row in &trace.rows {
            rows_by_name.entry(&row.workload).or_default().push(row);
        }
        let mut load = Self {
            trace,
            rows_by_name,
            column: 0,
            series: Vec::new(),
            series_by_id: HashMap::default(),
            series_by_pod: HashMap::default(),
            changed: BTreeSet::new(),
            nodes: cluster.nodes().map(|node| NodeLoad::idle(node, cluster)).collect(),
            nodes_by_name: cluster.nodes().map(|node| node.meta.name.clone()).zip(0..).collect(),
            are_nodes_stale: false,
            stays: Vec::new(),
            unnoted: BTreeSet::new(),
            sizes: Vec::new(),
            requested_cpu: 0.0,
        };
        for (_, workload) in cluster.workloads() {
            load.series_for(&workload.id, cluster);
        }
        load
    }

    /// The series of a workload or a bare pod, which is added if it is new.
    pub(crate) fn series_for(&mut self, id: &WorkloadId, cluster: &Cluster) -> SeriesIndex {
        let index = *self.series_by_id.entry(id.clone()).or_insert_with(|| {
            self.series.push(Series::new(id.clone(), self.rows_by_name.get(&id.key).cloned().unwrap_or_default()));
            SeriesIndex(self.series.len() - 1)
        });
        let series = &mut self.series[index.0];
        series.workload = series.workload.or_else(|| cluster.find_workload(id));
        self.changed.insert(index);
        index
    }

    /// Every series, from the one with this number on.
    pub(crate) fn series_from(&self, first: usize) -> impl Iterator<Item = (SeriesIndex, &Series<'a>)> {
        self.series[first..].iter().zip(first..).map(|(series, index)| (SeriesIndex(index), series))
    }

    /// Every pod that exists.
    pub(crate) fn pods(&self) -> impl Iterator<Item = &SimulatedPod> {
        self.series.iter().flat_map(|series| &series.pods)
    }

    pub(crate) fn find_series(&self, id: &WorkloadId) -> Option<&Series<'a>> {
        Some(&self[*self.series_by_id.get(id)?])
    }

    /// The pod, if it has been on its node since before this second and so has a sample.
    pub(crate) fn sampled(&self, index: PodIndex, clock: Clock) -> Option<&SimulatedPod> {
        let pods = &self[*self.series_by_pod.get(&index)?].pods;
        let pod = &pods[pods.binary_search_by_key(&index, |pod| pod.index).ok()?];
        (self.stays[pod.placement?.stay].bound < clock.elapsed).then_some(pod)
    }

    pub(crate) fn n_pods(&self) -> usize {
        self.series_by_pod.len()
    }

    /// The steps that one look at every node and pod takes.
    pub(crate) fn n_steps_of_a_look(&self) -> u64 {
        (self.nodes.len() + self.n_pods()) as u64
    }

    pub(crate) fn handle_created(&mut self, index: PodIndex, cluster: &Cluster) {
        let pod = &cluster[index];
        // A pod that is on its way out when the run starts uses nothing.
        if pod.pod.meta.terminating {
            return;
        }
        let id = pod.workload.map_or_else(|| WorkloadId::of_pod(&pod.pod), |workload| cluster[workload].id.clone());
        let series = self.series_for(&id, cluster);
        let sized_workload = pod.workload.filter(|workload| cluster[*workload].has_sizing_webhook());
        let written =
            sized_workload.map_or_else(|| pod.pod.spec.clone(), |workload| cluster.next_pod_of(workload).spec);
        self.series[series.0].pods.push(SimulatedPod::new(index, &pod.pod, written));
        self.series_by_pod.insert(index, series);
    }

    /// The series of a pod that is about to change.
    fn series_to_change(&mut self, pod: PodIndex) -> Option<&mut Series<'a>> {
        let index = *self.series_by_pod.get(&pod)?;
        self.changed.insert(index);
        Some(&mut self.series[index.0])
    }

    pub(crate) fn handle_bound(&mut self, index: PodIndex, node: Str, cluster: &Cluster, clock: Clock) {
        let placement = Placement { node: self.nodes_by_name.get(&node).copied(), stay: self.stays.len() };
        let Some(series) = self.series_to_change(index) else { return };
        let workload = series.name.clone();
        let Some(pod) = series.pod_mut(index) else { return };
        pod.start(&cluster[index], node.clone(), placement, clock);
        let stay = Stay { workload, pod: pod.pod.meta.name.clone(), node, bound: clock.elapsed, ended: None };
        self.stays.push(stay);
    }

    pub(crate) fn handle_ready(&mut self, index: PodIndex, cluster: &Cluster, clock: Clock) {
        if let Some(pod) = self.series_to_change(index).and_then(|series| series.pod_mut(index)) {
            pod.become_ready(&cluster[index], clock);
        }
    }

    pub(crate) fn handle_resized(&mut self, index: PodIndex, cluster: &Cluster) {
        if let Some(pod) = self.series_to_change(index).and_then(|series| series.pod_mut(index)) {
            pod.resize(&cluster[index].pod.spec);
        }
    }

    pub(crate) fn handle_deleted(&mut self, index: PodIndex, clock: Clock) {
        let Some(pod) = self.series_to_change(index).and_then(|series| series.pod_mut(index)) else { return };
        pod.is_deleted = true;
        if let Some(placement) = pod.placement {
            self.stays[placement.stay].ended = Some(clock.elapsed);
        }
        self.series_by_pod.remove(&index);
    }

    pub(crate) fn handle_failed(&mut self, node: &Str) {
        if let Some(place) = self.nodes_by_name.get(node) {
            self.nodes[*place].has_failed = true;
        }
    }

    pub(crate) fn handle_node_added(&mut self, name: &Str, cluster: &Cluster) {
        if let Some(node) = cluster.scheduler().node(name).filter(|_| !self.nodes_by_name.contains_key(name)) {
            self.nodes_by_name.insert(name.clone(), self.nodes.len());
            self.nodes.push(NodeLoad::idle(node, cluster));
        }
    }

    pub(crate) fn handle_node_removed(&mut self, name: &Str) {
        if let Some(place) = self.nodes_by_name.remove(name) {
            self.nodes[place].has_failed = true;
            self.nodes[place].hourly_price = None;
        }
    }

    /// The second at which the load file's next column begins.
    pub(crate) fn next_column_at(&self) -> Option<u64> {
        self.trace.times.get(self.column + 1).copied()
    }

    /// Moves on to the load file's next column, if it begins now.
    pub(crate) fn follow_trace(&mut self, clock: Clock, steps: &mut Steps) {
        if self.next_column_at() != Some(clock.elapsed) {
            return;
        }
        self.column += 1;
        for series in self.series.iter_mut().filter(|series| !series.rows.is_empty()) {
            series.share_out(self.column, clock.elapsed);
        }
        self.are_nodes_stale = true;
        steps.take(self.n_steps_of_a_look() + self.series.len() as u64);
    }

    /// Shares each series whose pods have changed out among them again.
    pub(crate) fn share_out(&mut self, clock: Clock, steps: &mut Steps) {
        for index in std::mem::take(&mut self.changed) {
            let series = &mut self.series[index.0];
            series.share_out(self.column, clock.elapsed);
            steps.take(series.pods.len() as u64);
            self.unnoted.insert(index);
            self.are_nodes_stale = true;
        }
    }

    /// Notes what the pods of each changed series request. Call it last in each second.
    pub(crate) fn note_sizes(&mut self, clock: Clock) {
        for index in std::mem::take(&mut self.unnoted) {
            let series = &mut self.series[index.0];
            let requested = series.pods.iter().filter(|pod| pod.placement.is_some()).map(|pod| pod.requests.cpu).sum();
            self.requested_cpu += requested - std::mem::replace(&mut series.requested, requested);
            let mean =
                |of: fn(&SimulatedPod) -> f64| series.pods.iter().map(of).sum::<f64>() / series.pods.len() as f64;
            let size @ [cpu, memory] = [mean(|pod| pod.requests.cpu), mean(|pod| pod.requests.memory)];
            if !series.pods.is_empty() && series.size.replace(size) != Some(size) {
                self.sizes.push(SizeChange { workload: series.name.clone(), at: clock.elapsed, cpu, memory });
            }
        }
    }

    /// Brings the usage of each node up to date.
    pub(crate) fn measure_nodes(&mut self) {
        if !std::mem::take(&mut self.are_nodes_stale) {
            return;
        }
        for node in &mut self.nodes {
            node.usage = Usage::default();
        }
        for pod in self.series.iter().flat_map(|series| &series.pods) {
            if let Some(node) = pod.placement.and_then(|placement| placement.node) {
                self.nodes[node].usage.cpu += pod.usage.cpu;
                self.nodes[node].usage.memory += pod.usage.memory;
            }
        }
    }
}

impl<'a> Index<SeriesIndex> for Load<'a> {
    type Output = Series<'a>;

    fn index(&self, index: SeriesIndex) -> &Series<'a> {
        &self.series[index.0]
    }
}

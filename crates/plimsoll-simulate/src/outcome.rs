//! What a simulation answers. All times are in seconds since its start.

use std::sync::Arc;

use plimsoll_cluster::Unjudged;
use plimsoll_cluster::{Remark, WorkloadId};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::Str;

use crate::policy::Policy;

/// A node is hot above this share of its allocatable CPU.
pub const HOT: f64 = 0.8;
/// The most points in a series over time.
pub const MAX_COLUMNS: usize = 300;

/// The result of one run of a Scenario.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The policy that it was run under.
    pub policy: Policy,
    /// The totals by which policies are compared.
    pub figures: Figures,
    /// The series over time, for charts.
    pub timeline: Timeline,
    /// One entry for each pod that was bound, in the order of binding.
    pub stays: Vec<Stay>,
    /// What the pods of each workload request at first, and after each change, in order of time.
    pub sizes: Vec<SizeChange>,
    /// How many pods the sizer has resized in place, and how many it has evicted. It is `None` if it had no work.
    pub resizes: Option<(usize, usize)>,
    /// How many pods the rebalancer has moved, if it ran.
    pub n_moves: Option<usize>,
    /// How many nodes the pools have added, and how many they have removed. It is `None` if no pool grows.
    pub node_changes: Option<(usize, usize)>,
    /// Whether the cost rests on an estimate for some node.
    pub is_cost_estimated: bool,
    /// How many pods are Pending at the end.
    pub n_pending: usize,
    /// How many pods the API server still refuses at the end.
    pub n_refused: usize,
    /// What the cluster had to assume of the input.
    pub remarks: Vec<Remark>,
    /// What the run could not cover.
    pub unjudged: Vec<Unjudged>,
    /// What the run left out or could not do.
    pub diagnostics: Vec<Diagnostic>,
}

/// The totals of the time after the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// How many times a node was looked at, which is on each whole minute.
    pub node_minutes: u64,
    /// How many of those times the node was [hot](HOT).
    pub hot_node_minutes: u64,
    /// The mean share of a node's CPU that its pods ask for.
    pub utilisation: f64,
    /// The time for which nodes have existed.
    pub node_hours: f64,
    /// What that time has cost.
    pub cost: f64,
    /// The time that pods have spent on nodes, ready or not.
    pub pod_hours: f64,
    /// The CPU that those pods have requested, in core-hours.
    pub requested: f64,
    /// The time that pods have spent without a node.
    pub pending_hours: f64,
    /// The demand of the workloads that have a `cpu_milli_total`, while they exist, in core-hours.
    pub demand: f64,
    /// The part of the demand that was beyond the requests of their ready pods.
    pub unserved: f64,
}

impl Figures {
    /// The share of node-minutes that were hot.
    pub fn hot_percent(&self) -> f64 {
        percent(self.hot_node_minutes as f64, self.node_minutes as f64)
    }

    /// The share of all pods' time that was spent without a node.
    pub fn pending_percent(&self) -> f64 {
        percent(self.pending_hours, self.pending_hours + self.pod_hours)
    }

    /// The share of the demand that was not served. It is `None` where no workload has a demand.
    pub fn unserved_percent(&self) -> Option<f64> {
        (self.demand > 0.0).then(|| percent(self.unserved, self.demand))
    }
}

fn percent(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { 100.0 * part / whole } else { 0.0 }
}

/// The whole run, with its warm-up, in at most [`MAX_COLUMNS`] columns. Column `i` starts at `i * step`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Timeline {
    /// The length of the run.
    pub duration: u64,
    /// The length of its first part, which the figures leave out.
    pub warmup: u64,
    /// The length of a column, which is a whole number of minutes.
    pub step: u64,
    /// How many nodes there are when the run starts.
    pub n_nodes_at_start: usize,
    /// The load of each node: those of the input in its order, and then those that pools have added.
    pub nodes: Vec<NodeSeries>,
    /// The size of each workload that has an autoscaler.
    pub autoscaled: Vec<ScaledSeries>,
}

/// One node's load over time.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSeries {
    /// The node's name.
    pub name: Str,
    /// The peak of each column, as a share of the allocatable CPU. Above 1, its pods ask for more than it has.
    pub cpu: Vec<f32>,
}

/// One autoscaled workload over time. Each value is the mean of its column.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaledSeries {
    /// The autoscaler's target.
    pub workload: WorkloadId,
    /// The workload's `replicas`.
    pub replicas: Vec<f32>,
    /// The CPU requests of its ready pods, in millicores.
    pub capacity: Vec<f32>,
    /// The CPU that its pods are asked for, in millicores.
    pub demand: Vec<f32>,
    /// The part of the demand that is beyond the capacity. It is all 0 unless the workload has a `cpu_milli_total`.
    pub unserved: Vec<f32>,
}

/// The time that one pod has spent on its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stay {
    /// The pod's workload as `NAMESPACE/NAME`, as in the load file.
    pub workload: Arc<str>,
    /// The pod's name.
    pub pod: Str,
    /// The node's name.
    pub node: Str,
    /// When the pod was bound.
    pub bound: u64,
    /// When the pod was deleted. It is `None` if the pod outlives the run.
    pub ended: Option<u64>,
}

/// What the pods of one workload request from some time on. Where they differ, it is their mean.
#[derive(Clone, Debug, PartialEq)]
pub struct SizeChange {
    /// The workload as `NAMESPACE/NAME`, as in the load file.
    pub workload: Arc<str>,
    /// When the requests changed.
    pub at: u64,
    /// The millicores that each pod requests.
    pub cpu: f64,
    /// The bytes that each pod requests.
    pub memory: f64,
}

//! What a simulation is asked, and what it answers.

use std::sync::Arc;

use plimsoll_manifest::Diagnostic;
use plimsoll_model::Str;

use crate::WorkloadId;

/// A node is hot above this share of its allocatable CPU.
pub const HOT: f64 = 0.8;
/// The most points in a series over time.
pub const MAX_COLUMNS: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// `None` leaves each pod to the scheduler that it names.
    pub scheduler: Option<Str>,
    /// `None` runs each autoscaler as its kind says.
    pub autoscaler: Option<Scaling>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// Kubernetes' own controller, with metrics-server.
    Hpa,
    Adaptive,
}

impl Scaling {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Hpa => "hpa",
            Self::Adaptive => "adaptive",
        }
    }
}

/// All times are in seconds since the start.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub policy: Policy,
    pub figures: Figures,
    pub timeline: Timeline,
    /// One for each pod that was bound, in the order of binding.
    pub stays: Vec<Stay>,
    /// The pods that are Pending at the end.
    pub n_pending: usize,
    /// The pods that the API server still refuses then.
    pub n_refused: usize,
    pub diagnostics: Vec<Diagnostic>,
}

/// Of the time after the warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Figures {
    /// Each node is looked at on each whole minute.
    pub node_minutes: u64,
    pub hot_node_minutes: u64,
    /// The mean share of a node's CPU that is asked for.
    pub utilisation: f64,
    /// Of pods on nodes, ready or not.
    pub pod_hours: f64,
    /// Of pods that exist and have no node.
    pub pending_hours: f64,
    /// Of the workloads with a `cpu_milli_total` while they exist, in core-hours.
    pub demand: f64,
    /// The part of it beyond the requests of their ready pods.
    pub unserved: f64,
}

impl Figures {
    pub fn hot_percent(&self) -> f64 {
        percent(self.hot_node_minutes as f64, self.node_minutes as f64)
    }

    pub fn pending_percent(&self) -> f64 {
        percent(self.pending_hours, self.pending_hours + self.pod_hours)
    }

    /// `None` where no workload has a demand.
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
    pub duration: u64,
    pub warmup: u64,
    /// Whole minutes.
    pub step: u64,
    /// In the order of the input.
    pub nodes: Vec<NodeSeries>,
    pub autoscaled: Vec<ScaledSeries>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeSeries {
    pub name: Str,
    /// The peak of each column, as a share of allocatable. Above 1, its pods ask for more than it has.
    pub cpu: Vec<f32>,
}

/// Each value is the mean of its column.
#[derive(Clone, Debug, PartialEq)]
pub struct ScaledSeries {
    pub workload: WorkloadId,
    pub replicas: Vec<f32>,
    /// The CPU requests of the ready pods, in millicores.
    pub capacity: Vec<f32>,
    /// In millicores.
    pub demand: Vec<f32>,
    /// All 0 unless the workload has a `cpu_milli_total`.
    pub unserved: Vec<f32>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stay {
    /// `NAMESPACE/NAME`, as in the load file.
    pub workload: Arc<str>,
    pub pod: Str,
    pub node: Str,
    pub bound: u64,
    /// `None` if it outlives the run.
    pub ended: Option<u64>,
}

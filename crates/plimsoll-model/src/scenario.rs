//! What `simulate` plays. Times are whole seconds since its start.

use std::path::PathBuf;

use crate::{Key, NodeChoice, Str};

/// A Scenario, which says for how long a simulation runs, under what load, and what happens on the way.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    /// How many seconds are simulated.
    pub duration: u64,
    /// How many seconds at the start are left out of the figures.
    pub warmup: u64,
    /// How many seconds pass from a pod's binding until it is ready.
    pub startup_delay: u64,
    /// The seconds from a node autoscaler's asking for a node until the node takes pods.
    pub node_startup_delay: u64,
    /// The path of the load to play, as it is written. It is relative to the Scenario's file.
    pub load: Option<PathBuf>,
    /// The changes that are made to the cluster during the simulation.
    pub events: Vec<ScenarioEvent>,
}

/// A change that a Scenario makes at a set time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScenarioEvent {
    /// When the change is made, in seconds since the start of the simulation.
    pub at: u64,
    /// What is done to the cluster.
    pub change: Change,
}

/// Something that an operator does to a cluster, or that befalls it, during a simulation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// The workload with this kind and key replaces its pods, as after `kubectl rollout restart`.
    Restart(Str, Key),
    /// The workload with this kind and key is scaled to this many replicas.
    Scale(Str, Key, u32),
    /// The object with this kind and key is deleted.
    Delete(Str, Key),
    /// The manifests at this path, which is relative to the Scenario's file, are applied.
    Apply(PathBuf),
    /// These nodes are drained. The flag says whether pods with no controller or with emptyDir volumes are evicted too.
    Drain(NodeChoice, bool),
    /// These nodes fail, and their pods are lost.
    Fail(NodeChoice),
}

//! What `simulate` plays. Times are whole seconds since its start.

use std::path::PathBuf;

use crate::{Key, NodeChoice, Str};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Scenario {
    pub duration: u64,
    /// Left out of the figures.
    pub warmup: u64,
    /// From a pod's binding until it is ready.
    pub startup_delay: u64,
    /// As it is written, like the paths of events: relative to the Scenario's file.
    pub load: Option<PathBuf>,
    pub events: Vec<ScenarioEvent>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScenarioEvent {
    pub at: u64,
    pub change: Change,
}

/// An object is given by its kind and its key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Restart(Str, Key),
    Scale(Str, Key, u32),
    Delete(Str, Key),
    Apply(PathBuf),
    /// With whether bare pods and emptyDir volumes go too.
    Drain(NodeChoice, bool),
    Fail(NodeChoice),
}

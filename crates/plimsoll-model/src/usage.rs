//! What pods and nodes really use, as the metrics API gives it.

use std::time::Duration;

use crate::{Meta, ResourceList, Str};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodUsage {
    /// The end of the window, since the Unix epoch, by the node's clock.
    pub timestamp: Duration,
    /// Over how long CPU was averaged.
    pub window: Duration,
    /// By container name.
    pub containers: Vec<(Str, ResourceList)>,
}

impl PodUsage {
    pub fn lists(&self) -> impl Iterator<Item = &ResourceList> {
        self.containers.iter().map(|(_, usage)| usage)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodMetrics {
    pub meta: Meta,
    pub usage: PodUsage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeMetrics {
    pub meta: Meta,
    /// As for a pod.
    pub timestamp: Duration,
    pub usage: ResourceList,
}

/// The `data` of the ConfigMap in which the workloads' history is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    pub format: Str,
    pub history: String,
}

impl Checkpoint {
    /// The ConfigMap's.
    pub const NAME: &str = "plimsoll-history";
}

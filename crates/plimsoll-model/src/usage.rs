//! What pods and nodes really use, as the metrics API gives it.

use std::time::Duration;

use crate::{Meta, ResourceList, Str};

/// One sample of what a pod's containers use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodUsage {
    /// When the sample's window ended, as the time since the Unix epoch by the node's clock.
    pub timestamp: Duration,
    /// The length of time over which CPU usage was averaged.
    pub window: Duration,
    /// Each container's name, with what it uses.
    pub containers: Vec<(Str, ResourceList)>,
}

impl PodUsage {
    /// Returns what each container uses, without its name.
    pub fn lists(&self) -> impl Iterator<Item = &ResourceList> {
        self.containers.iter().map(|(_, usage)| usage)
    }
}

/// A PodMetrics of `metrics.k8s.io`, which holds a pod's latest sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodMetrics {
    /// The name, namespace and labels of the pod that was sampled.
    pub meta: Meta,
    /// What the pod's containers used, and when.
    pub usage: PodUsage,
}

/// A NodeMetrics of `metrics.k8s.io`, which holds a node's latest sample.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeMetrics {
    /// The name and labels of the node that was sampled.
    pub meta: Meta,
    /// When the sample's window ended, as the time since the Unix epoch by the node's clock.
    pub timestamp: Duration,
    /// What the whole node uses, with its system daemons.
    pub usage: ResourceList,
}

/// The `data` of the ConfigMap in which the workloads' history is kept.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checkpoint {
    /// The version of the encoding that `history` is in.
    pub format: Str,
    /// The workloads' history, encoded as text.
    pub history: String,
}

impl Checkpoint {
    /// The name of the ConfigMap that holds the checkpoint.
    pub const NAME: &str = "plimsoll-history";
}

/// One piece of the sizer's history of containers, which is kept in several ConfigMaps.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SizesCheckpoint(
    /// The ConfigMap's `data.format` and `binaryData.history`.
    pub Checkpoint,
);

impl SizesCheckpoint {
    /// The names of the ConfigMaps. Each holds 1 MiB, and together they hold 20,000 containers.
    pub const NAMES: [&str; 10] = [
        "plimsoll-sizes-0",
        "plimsoll-sizes-1",
        "plimsoll-sizes-2",
        "plimsoll-sizes-3",
        "plimsoll-sizes-4",
        "plimsoll-sizes-5",
        "plimsoll-sizes-6",
        "plimsoll-sizes-7",
        "plimsoll-sizes-8",
        "plimsoll-sizes-9",
    ];
}

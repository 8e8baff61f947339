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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodMetrics {
    pub meta: Meta,
    pub usage: PodUsage,
}

//! What `lab up` is asked for.

use std::path::PathBuf;

use plimsoll_manifest::KindCluster;

use crate::virtual_nodes::Pace;

/// The lab that [`Lab::up`](crate::Lab::up) is to make.
#[derive(Default)]
pub struct Options {
    /// The lab's name, its nodes and its networking, as a kind config gives them.
    pub cluster: KindCluster,
    /// Whether the nodes have real kubelets, instead of being virtual.
    pub real: bool,
    /// Whether the scheduler and the HPA controller are Kubernetes' own, instead of Plimsoll's.
    pub stock: bool,
    /// Whether the metrics API is served.
    pub metrics: bool,
    /// Whether the rebalancer runs.
    pub rebalance: bool,
    /// The release of Kubernetes, such as `1.29` or `1.34.3`. `None` takes the one that is installed.
    pub kubernetes: Option<String>,
    /// A kubeconfig to add the lab to, besides the lab's own.
    pub kubeconfig: Option<PathBuf>,
    /// How fast things happen on virtual nodes.
    pub pace: Pace,
    /// Whether the folder of a lab that does not come up is kept, for its logs.
    pub retain: bool,
}

//! Nodes that do not exist yet: from the command line, a kind config or an eksctl config.

mod cluster_config;
mod count;
pub(crate) mod eksctl;
mod embedded;
mod group;
pub(crate) mod kind;
pub(crate) mod registration;
pub(crate) mod reservations;
mod system_pods;

pub(crate) use cluster_config::ClusterConfig;
pub(crate) use count::NodeCount;
pub use group::{NodeGroup, NodeGroupError};

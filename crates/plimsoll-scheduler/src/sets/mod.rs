//! Sets of nodes, and numbers over them, in forms that work on 64 nodes at a time.

mod counts;
mod members;
mod node_set;
mod tiers;

pub(crate) use counts::Counts;
pub(crate) use members::Members;
pub use node_set::NodeId;
pub(crate) use node_set::NodeSet;
pub(crate) use tiers::Tiers;

//! The pools from which Karpenter and Cluster Autoscaler add nodes, and what nodes cost.
//!
//! [`Pools`] is worked out once from a cluster's objects. A [`Batch`] then plans nodes for some Pending pods, and asks
//! the scheduler about every rule but resources. This crate does no IO, reads no clock, and adds no node itself.

#![deny(missing_docs)]

mod amounts;
mod batch;
mod fleet;
mod groups;
mod karpenter;
mod machines;
mod pool;
mod pools;
mod preferences;
mod pricing;
mod refusal;
mod rooms;
mod wants;

pub use amounts::Amounts;
pub use batch::{Batch, Launch, Limits, MAX_ADDED_NODES, WaitingPod};
pub use pool::{Gap, Halt, Manager, Offer, Pool, PoolIndex, PoolUsage, ScaleDown, Site};
pub use pools::{Pools, UnknownGroup};
pub use pricing::{Price, Pricing, RATES};
pub use refusal::{PoolRefusal, Refusal};
pub use rooms::Rooms;

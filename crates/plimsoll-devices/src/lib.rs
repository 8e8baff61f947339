//! Dynamic resource allocation: which devices some claims would get on a node.
//!
//! An [`Inventory`] follows the classes, slices and claims of a cluster, and [`Inventory::allocate`] answers for one node.
//! This crate does no IO, reads no clock, and knows nothing of other reasons for choosing a node.
//!
//! Upstream: `staging/src/k8s.io/dynamic-resource-allocation/structured`.

#![deny(missing_docs)]

mod allocator;
mod extended;
mod inventory;
mod pool;
mod refusal;
mod selector;
#[cfg(test)]
mod tests;

pub use allocator::Solution;
pub use extended::extended_claim;
pub use inventory::Inventory;
pub use refusal::{AllocationError, Lack, Refusal, Unmet};
pub use selector::{SelectorError, check_selector};

//! The parts of Kubernetes' objects that decide where a pod runs, and nothing else.
//!
//! This crate knows neither files nor the network. Names follow the Kubernetes API.

#![deny(missing_docs)]

mod affinity;
mod autoscaler;
mod check;
pub mod cloud;
mod config;
mod coverage;
mod crane;
mod csi_migration;
mod devices;
mod extender;
mod figure;
mod hash;
pub mod installed;
mod karpenter;
mod kinds;
mod labels;
mod load_policy;
mod meta;
mod namespace;
mod node;
mod objects;
mod parts;
mod platform;
mod pod;
mod policy;
mod price;
mod quantity;
mod rebalance;
mod release;
mod requests;
mod reservations;
mod resize;
mod resources;
mod scaling_group;
mod scenario;
mod selector_syntax;
mod shared;
mod storage;
mod text;
mod update;
mod usage;
mod version;
mod vertical;
mod workload;

pub use affinity::*;
pub use autoscaler::*;
pub use check::*;
pub use config::*;
pub use coverage::*;
pub use crane::*;
pub use csi_migration::*;
pub use devices::*;
pub use extender::*;
pub use figure::Figure;
pub use hash::stable_hash;
pub use karpenter::*;
pub use kinds::{Kind, Need};
pub use labels::*;
pub use load_policy::*;
pub use meta::*;
pub use namespace::*;
pub use node::*;
pub use objects::*;
pub use parts::{Part, Parts};
pub use platform::*;
pub use pod::*;
pub use policy::*;
pub use price::*;
pub use quantity::*;
pub use rebalance::*;
pub use release::*;
pub use requests::*;
pub use reservations::*;
pub use resize::*;
pub use resources::*;
pub use scaling_group::*;
pub use scenario::*;
pub use selector_syntax::SelectorError;
pub use shared::Shared;
pub use storage::*;
pub use text::some_of;
pub use update::*;
pub use usage::*;
pub use version::{Version, VersionError};
pub use vertical::*;
pub use workload::*;

/// An immutable string that is cheap to clone.
pub type Str = smol_str::SmolStr;
pub use smol_str::format_smolstr as format_str;

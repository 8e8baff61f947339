//! The questions that can be asked of a cluster with no clock: plans, explanations, checks, capacity, sizes and moves.
//!
//! Each sets up one [`plimsoll_cluster::Cluster`] and plays on it. This crate does no IO.

#![deny(missing_docs)]

mod autoscaler;
mod capacity;
mod check;
mod cost;
mod explain;
mod fixes;
mod forecast;
mod packing;
mod plan;
mod platforms;
mod problem;
mod rebalance;
mod settings;
mod settled;
mod shrinking;
mod size;
mod target;

pub use autoscaler::{OtherWorkload, find_autoscaler, other_workloads, situation};
pub use capacity::Capacity;
pub use check::{
    Diff, Finding, Hindrance, MAX_NODES_CHECKED_WHOLE, Moment, Question, Report, Severity, Shortage, diff,
};
pub use cost::{NodesCost, PoolCost};
pub use explain::{Answer, Eviction, Outcome, explain, explain_without_fixes};
pub use fixes::{Edit, Fix, edits};
pub use forecast::{Measured, figures, forecast, measured};
pub use packing::{Immovable, PackedPod, Packing, UnplacedPod};
pub use plan::{Disruption, Move, NodeLoad, Plan, PlannedPod, Rollout, WorkloadPlan, Workloads};
pub use problem::Problem;
pub use rebalance::{Rebalancing, rebalance};
pub use settings::{Progress, Settings};
pub use settled::{Settled, WhatIf, settle};
pub use shrinking::{Cheapest, Checking, FailureDomain, MAX_NODES_CHECKED_UNASKED, Removal};
pub use size::{Amount, NamespaceCost, Risk, SizedContainer, SizedWorkload, Sizing, Verdict, stored_histories};
pub use target::Target;

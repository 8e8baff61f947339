//! Plays a Scenario in virtual time, on the cluster that `plan` uses, with the deciding parts of `run`.
//!
//! Start at [`Simulation`]. This crate does no IO and reads no clock.

#![deny(missing_docs)]

mod autoscaling;
mod clock;
mod load;
mod monitor;
mod notes;
mod outcome;
mod policy;
mod rebalancing;
mod simulation;
mod sizing;
mod steps;
mod tally;

pub use outcome::{Figures, HOT, MAX_COLUMNS, NodeSeries, Outcome, ScaledSeries, SizeChange, Stay, Timeline};
pub use policy::{Policy, Scaling, contenders};
pub use simulation::{Settings, Simulation};

//! Which pods to move, and where each will land.
//!
//! This crate does no IO and reads no clock. [`Rebalancer::pass`] plays each move on a model of the cluster, and keeps
//! it only if it lowers one measure of the whole. That measure is, in this order of concern:
//!
//! 1. how many pods break a required affinity, and how far spreads are beyond their `maxSkew`;
//! 2. how many nodes are in use, where the policy asks for nodes to be emptied;
//! 3. the heat of all nodes, which a move must lower by a margin.
//!
//! No move raises what comes earlier in that list, so no sequence of moves can cycle. [`next_step`] says how a move
//! goes on in a live cluster. Times are in seconds since the Unix epoch.

#![deny(missing_docs)]

mod emptying;
mod guards;
mod heat;
mod pass;
mod plan;
mod progress;
mod rules;
mod trial;
mod wording;

pub use guards::REMEMBERED_SECONDS;
pub use pass::{Pace, Rebalancer, Situation, Usage, is_plimsolls};
pub use plan::{Goal, Held, Hold, HotNode, Pause, Plan, PlannedMove};
pub use progress::{Ending, Step, next_step};

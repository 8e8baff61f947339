//! The decisions of kube-scheduler, in any [release](plimsoll_model::Release), from state that is kept up to date instead of recomputed.
//!
//! Start at [`Scheduler`]. [`Dispatcher`] is the scheduling loop around it for a live cluster, and [`Shadow`] judges
//! another scheduler's placements. This crate does no IO and reads no clock, and the same calls give the same decisions.
//!
//! Each of these modules builds on those above it.
//!
//! | Module | Its job |
//! |---|---|
//! | `sets`, `kernel` | Sets of nodes and numbers over them, and the vector loops over all nodes |
//! | `state` | What all plugins share of the cluster |
//! | `framework` | The trait that a built-in plugin implements |
//! | `plugins` | One module for each plugin, and the list of them |
//! | `profile`, `failure` | Which plugins run where, and why a pod stays Pending |
//! | `cache`, `class`, `scheduler` | The cluster with every plugin's state, and what is compiled for pods that look alike |
//! | `cycle` | One attempt at one pod, from PreEnqueue to Bind |
//! | `explanation`, `probe`, `usage` | Other questions for the same plugins, and what the plugins that go by usage are told |
//! | `queue`, `dispatch`, `shadow` | The order of pods, and the two loops |

#![deny(missing_docs)]

mod cache;
mod class;
mod cycle;
mod dispatch;
mod explanation;
mod failure;
mod framework;
mod id;
mod kernel;
mod plugins;
mod probe;
mod profile;
mod queue;
mod scheduler;
mod sets;
mod shadow;
mod state;
#[cfg(test)]
mod tests;
mod usage;

pub use cycle::{
    Answer, Binding, BindingError, BindingStep, Candidate, CycleOutcome, Decision, NodeAdvice, Nomination, Objection,
    PreBindCause, PreBindTask, PreemptionMode, Question, Reservation,
};
pub use dispatch::{Action, Backlog, Dispatcher, Report};
pub use explanation::{Explanation, NodeReport, NodeScore, Verdict};
pub use failure::{Failure, Preemption, Rejections};
pub use framework::{Assumption, Cause, Change, ClaimBinding, ClaimReservation, PreBindWrite};
pub use plimsoll_devices::{Inventory, Lack, Unmet};
pub use plugins::dynamic_resources::{claim_name_for, claims_of};
pub use plugins::load_aware::Load;
pub use plugins::pod_topology_spread::Skew;
pub use plugins::registered::{ArgsError, Factory, FilterFn, Registry, RegistryError, ScoreFn};
pub use plugins::{Plugin, Reason};
pub use probe::{Exclusion, Hosts, OsHazard};
pub use profile::{ProfileError, ProfileProblem, ProfileWarning, Profiles};
pub use queue::Queue;
pub use scheduler::{Scheduler, Usage};
pub use sets::NodeId;
pub use shadow::{Agreement, Judgement, Shadow};
pub use state::{PodId, Selecting, Storage};

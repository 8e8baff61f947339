//! How many replicas a workload should have, by the rules of Kubernetes' HorizontalPodAutoscaler controller.
//!
//! This crate does no IO and reads no clock. For each autoscaler a driver keeps a [`History`], and whenever a sample
//! arrives it:
//!
//! 1. calls [`decide`] with an [`Observation`], which changes nothing;
//! 2. carries out [`Decision::rescale`], if there is one;
//! 3. hands the decision to [`History::record`], and to [`report`] for the status and the events.
//!
//! Kubernetes' rules were made for one decision in 15 s. [`Caution`] says what keeps them from overshooting here.

mod adaptive;
mod arithmetic;
mod decision;
mod history;
mod limits;
mod metric;
mod observation;
mod pods;
mod report;
mod roster;
mod situation;
mod wording;

pub use adaptive::{Outlook, Plan};
pub use arithmetic::{Arithmetic, Basis, Ratio, Rule, Tolerance};
pub use decision::{Decision, Obstacle, Verdict, decide};
pub use history::History;
pub use limits::{Limit, Sizing};
pub use metric::{Caution, Evaluation, Failure, Proposal};
pub use observation::{Now, Observation, Reading, Samples, Scale, Settings};
pub use pods::{Row, Standing};
pub use report::{Event, report};
pub use roster::{Id, Roster};
pub use situation::{Explanation, Situation};
pub use wording::{describe, describe_failure, describe_outlook};

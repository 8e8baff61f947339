//! A whole cluster in memory: admission, the workload controllers, disruption budgets, volumes and node autoscalers, around the scheduler.
//!
//! Start at [`Cluster`]. This crate reads no file and no clock, and does not know which question is being asked.

#![deny(missing_docs)]

mod admission;
mod budgets;
mod cluster;
mod controller;
mod doubt;
mod drain;
mod error;
mod history;
mod ids;
mod injected;
mod pod;
mod references;
mod remark;
mod report;
mod scale_down;
mod settings;
mod store;
mod template;
mod volumes;
mod workload;

pub use admission::{AboveDefaultLimit, Admission, Admitted, Bound, Exceeded, LimitViolation, Rejection};
pub use cluster::{Checkpoint, Cluster, MoveFailure, ResizeFailure};
pub use doubt::{Doubt, Unjudged};
pub use drain::{Drain, DrainOptions};
pub use error::Error;
pub use ids::{PodIndex, Position, WorkloadId, WorkloadIndex};
pub use pod::{ClusterPod, PodState, Readiness, Stall};
pub use remark::{PinnedProblem, Remark, RuleKind};
pub use report::{
    AddedNode, BudgetFault, Denial, Evacuation, Event, Obstacle, Preempted, Refusal, RolloutEnd, RolloutStatus,
    StalledPod,
};
pub use scale_down::NodeRemover;
pub use settings::{Settings, Staging};
pub use template::{daemon_node_of, replacement_for};
pub use workload::{ClusterWorkload, Presence, SizingWebhook};

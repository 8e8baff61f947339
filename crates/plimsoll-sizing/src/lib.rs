//! What each container should request, and the steps that give pods that size.
//!
//! This crate does no IO and reads no clock. A driver hands [`Histories`] a [`Round`] of samples now and then.
//! [`recommend`] turns one container's history into [`Advice`], and [`WorkloadAdvice`] adds what a workload's autoscaler
//! and policies allow. The [`Sizer`] serves VerticalPodAutoscalers with that, and plays each step on a model of the
//! cluster before it asks for it. All times are since the Unix epoch.

#![deny(missing_docs)]

mod autoscaled;
mod bounds;
mod histories;
mod history;
mod peaks;
mod recommend;
mod sizer;
mod sizes;
mod wording;
mod workload;

pub use autoscaled::{AutoscalersByTarget, Retarget, Tie};
pub use bounds::Size;
pub use histories::{Histories, MAX_CONTAINERS, Round};
pub use history::ContainerHistory;
pub use peaks::CELL_SECONDS;
pub use recommend::{Advice, Band, Basis, Horizon, Lack, Needs, USUAL_MIN_HISTORY, recommend};
pub use sizer::{Action, Hold, Limits, Report, Scene, Settings, Sizer, Unsupported, is_stock_updater};
pub use sizes::Sizes;
pub use wording::describe_resize;
pub use workload::{ContainerAdvice, WorkloadAdvice, history_id, history_name};

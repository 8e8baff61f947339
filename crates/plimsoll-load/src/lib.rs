//! What workloads and nodes have used, and what they are likely to use in the day ahead.
//!
//! This crate does no IO, reads no clock, and does not know where samples come from. A driver gathers a [`Round`] now
//! and then, hands it to [`Model::observe`], and gives the scheduler the [`Model::forecast`] that follows. All times are
//! since the Unix epoch.

mod annotator;
mod checkpoint;
mod forecast;
mod history;
mod model;
mod round;
mod rules;
mod workload;

pub use annotator::Annotator;
pub use checkpoint::CheckpointError;
pub use forecast::{Forecast, N_SPANS, NodeLoad, Outlook, SPANS, Span};
pub use model::Model;
pub use round::{Round, amounts_of};
pub use workload::WorkloadId;

/// Millicores, and bytes.
pub type Amounts = [f32; 2];

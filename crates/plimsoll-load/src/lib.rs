//! What workloads and nodes have used, and what they are likely to use in the day ahead.
//!
//! This crate does no IO, reads no clock, and does not know where samples come from. A driver gathers a [`Round`] now
//! and then, hands it to [`Model::observe`], and gives the scheduler the [`Model::forecast`] that follows. For profiles
//! with Crane's plugin, an [`Annotator`] turns the same samples into Crane's figures. All times are since the Unix epoch.

#![deny(missing_docs)]

mod amounts;
mod annotator;
mod checkpoint;
mod encoding;
mod forecast;
mod history;
mod model;
mod pattern;
mod round;
mod workload;

pub use amounts::{Amounts, Resource, amounts_of, is_plausible, per_resource};
pub use annotator::Annotator;
pub use encoding::{CheckpointError, Damage, Reader, Writer, known_format};
pub use forecast::{Forecast, N_SPANS, NodeLoad, Outlook, SPANS, Span};
pub use history::MAX_SAMPLE_SECONDS;
pub use model::Model;
pub use pattern::{N_SLOTS, Pattern, SLOT_SECONDS, Slot};
pub use round::{PodSummary, Round};
pub use workload::WorkloadId;

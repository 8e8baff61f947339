//! Requests, watches, Leases and snapshots on a Kubernetes API server.
//!
//! Objects cross this crate as JSON text, so that each caller keeps only the fields that it needs, and nothing here
//! knows what they mean. A request is sent once: whether a second try is safe is for the caller to say.

#![deny(missing_docs)]

mod backoff;
mod client;
mod credentials;
mod error;
pub mod json;
mod kubeconfig;
mod lease;
mod list;
mod path;
mod pool;
mod runtime;
mod snapshot;
mod status;
mod watch;
mod webhook;

pub use backoff::Backoff;
pub use client::{Client, Patch};
pub use credentials::{Credentials, Trust};
pub use error::Error;
pub use lease::{Acquired, Election, ElectionError, Elector, Leadership};
pub use path::ApiPath;
pub use pool::Source;
pub use runtime::{block_on, install_crypto, stop_signal};
pub use snapshot::{Snapshot, SnapshotError};
pub use status::{CauseType, Status, StatusCause, StatusDetails, StatusReason};
pub use watch::{Event, Watch};
pub use webhook::{Webhook, WebhookError};

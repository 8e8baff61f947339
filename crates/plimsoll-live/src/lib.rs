//! Plimsoll's parts on a live cluster. This crate watches, writes and keeps the time; it makes no decision.
//!
//! One `store` holds the watched objects, and tells each part of the changes to the kinds that it watches. Each part
//! has a folder in `parts`, and meets the rest of the process through the trait in `driver`. But for work on a model of the cluster, everything runs on one
//! thread, and sleeps until an event or a deadline.

#![deny(missing_docs)]
#![allow(clippy::disallowed_methods, reason = "this is the driver that reads the clock")]

mod checkpoint;
mod cluster_model;
mod context;
mod driver;
mod election;
mod event_writer;
mod events;
mod leader_client;
mod parts;
mod process;
mod prometheus;
mod rate_limit;
mod registry;
mod release;
mod server;
mod settings;
mod store;
mod task;
mod usage;

pub use parts::inspect;
pub use plimsoll_serve::CertificateFiles;
pub use process::run;
pub use prometheus::{AddressError, Prometheus, PrometheusAccess, PrometheusAddress, PrometheusCredentials};
pub use rate_limit::RateLimit;
pub use settings::{AutoscalerSettings, SchedulerSettings, ServerSettings, Settings, SizerSettings};

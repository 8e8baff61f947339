//! The program, driven as a user drives it, on real Kubernetes and with the real kubectl. See `cargo xtask e2e`.

#![allow(clippy::disallowed_methods, reason = "a cluster runs on the real clock")]

mod adoption;
mod api;
mod autoscaler;
mod autoscaler_twins;
mod autoscaling;
mod change_twins;
mod checker;
mod crane;
mod devices;
mod example;
mod extenders;
mod faults;
mod gate;
mod guide;
mod harness;
mod install;
mod lifecycle;
mod load;
mod load_backfill;
mod metrics;
mod metrics_access;
mod metrics_stub;
mod monitoring;
mod operator;
mod page;
mod placement;
mod plugin;
mod proxy;
mod real_nodes;
mod rebalancer;
mod scheduler;
mod sizer;
mod snapshots;
mod virtual_nodes;
mod watched;
mod windows;
mod windows_script;

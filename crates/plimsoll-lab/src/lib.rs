//! A local cluster: Kubernetes' own control plane, with virtual or real nodes. It knows nothing of scheduling.

#![allow(clippy::disallowed_methods, reason = "a lab runs on the real clock")]

mod files;
mod image;
mod kubeconfig;
mod pki;
mod programs;
mod storage;
mod virtual_nodes;

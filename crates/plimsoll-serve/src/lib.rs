//! HTTPS for a Kubernetes component. Who a caller is, and what they may do, is for the API server to say.

#![allow(clippy::disallowed_methods, reason = "a server runs on the real clock")]

mod access;
mod server;
mod subject;

pub use access::{Access, Subject};
pub use server::{Reply, Request, Tls};

//! HTTPS for a Kubernetes component. Who a caller is, and what they may do, is for the API server to say.
//!
//! A [`Tls`] holds the serving certificate and serves a port. It finds out whom a caller's certificate names. An
//! [`Access`] then asks the API server about a token, and about the caller's rights.

#![deny(missing_docs)]
#![allow(clippy::disallowed_methods, reason = "a server runs on the real clock")]

mod access;
mod authorities;
mod certificate;
mod message;
mod reload;
mod review_cache;
mod server;
#[cfg(test)]
mod tests;
mod tls;
mod user;
mod x509;

pub use access::{Access, Attributes, Resource};
pub use certificate::{Caller, ManagedCertificate, keep_certificate};
pub use message::{Reply, Request};
pub use reload::CertificateFiles;
pub use tls::Tls;

//! The objects of dynamic resource allocation, in `resource.k8s.io/v1`.
//!
//! Upstream: `staging/src/k8s.io/api/resource/v1/types.go`.

mod claim;
mod request;
mod slice;

pub use claim::*;
pub use request::*;
pub use slice::*;

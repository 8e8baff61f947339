//! NodeResourcesFit and NodeResourcesBalancedAllocation.
//!
//! They share a module because one pass over the nodes serves both: it finds where a pod's requests fit, and adds up
//! the two weighted scores. The formulas here are the plain ones. For CPU and memory under the two linear strategies,
//! the vector kernels give the same integers.

mod allocation_score;
mod balanced_allocation;
mod fit;
mod pod_size;
#[cfg(test)]
mod reference;
mod score_cache;

pub(crate) use allocation_score::interpolate;
pub(crate) use balanced_allocation::NodeResourcesBalancedAllocation;
pub(crate) use fit::NodeResourcesFit;

use crate::state::{PodRequests, Resource};

/// Whether the resource has a say in the pod's score. A scalar resource has none unless the pod requests it.
fn is_scored_for(resource: &Resource, requests: &PodRequests) -> bool {
    !matches!(resource, Resource::Scalar(_)) || requests.get(resource) != 0
}

//! Why claims get no devices on a node.

use plimsoll_model::{MAX_DEVICES_PER_CLAIM, PoolName, Str};

use crate::selector::SelectorError;

/// Why there is no allocation. A claim is known by its place among those that were asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The node's devices cannot meet all requests.
    NoSolution {
        /// Whether an invalid pool has been passed over.
        has_invalid_pool: bool,
    },
    /// The search was given up.
    TooManySteps,
    /// Something is wrong with this claim or with the cluster, so that the pod fails on every node.
    Error(usize, AllocationError),
}

/// A fault that ends a pod's attempt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllocationError {
    /// A selector has failed.
    Selector {
        /// The class that has the selector, unless it is the request's own.
        class: Option<Str>,
        /// The selector's place in its list.
        index: usize,
        /// The device, as `DRIVER/POOL/NAME`, if the release's message names it.
        device: Option<Str>,
        /// How it failed.
        error: SelectorError,
    },
    /// The search has come to a pool that has a device of this name twice.
    InvalidPool(PoolName, Str),
    /// The request of this name asks for all devices, while this pool lacks some slices.
    AllWhileIncomplete(Str, PoolName),
    /// The request of this name asks for all devices, while this pool is invalid.
    AllWhileInvalid(Str, PoolName),
    /// The request of this name asks for all devices, and this one of this pool breaks a constraint.
    AllAgainstConstraint(Str, PoolName, Str),
    /// The claim asks for at least this many devices, which is more than it can hold.
    TooManyDevices(usize),
}

impl AllocationError {
    /// Returns kube-scheduler's text, for the claim that is written as `NAMESPACE/NAME`.
    pub fn message(&self, claim: impl std::fmt::Display) -> String {
        let all =
            |request, pool| format!("claim {claim}, request {request}: asks for all devices, but resource pool {pool}");
        match self {
            Self::Selector { class, index, device, error } => {
                let owner = class.as_ref().map_or_else(|| format!("claim {claim}"), |class| format!("class {class}"));
                let device = device.as_ref().map(|device| format!(" on device {device}")).unwrap_or_default();
                format!("{owner}: selector #{index}{device}: {error}")
            }
            Self::InvalidPool(pool, device) => format!("pool {} is invalid: duplicate device name {device}", pool.name),
            Self::AllWhileIncomplete(request, pool) => all(request, pool) + " is currently being updated",
            Self::AllWhileInvalid(request, pool) => all(request, pool) + " is currently invalid",
            Self::AllAgainstConstraint(request, pool, device) => format!(
                "claim {claim}, request {request}: cannot add device {pool}/{device} because a claim constraint would not be satisfied"
            ),
            Self::TooManyDevices(count) => format!(
                "claim {claim}: number of requested devices {count} exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
            ),
        }
    }
}

/// A request, or one of its alternatives, that a node cannot meet.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unmet {
    /// The name of the request or of the alternative.
    pub request: Str,
    /// The class that it names.
    pub class: Str,
    /// How many devices it needs there.
    pub n_needed: usize,
    /// What is in the way.
    pub lack: Lack,
}

/// What keeps a request from being met on a node. The first that applies is given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lack {
    /// Only so many of the devices that reach the node match the class, the selectors and the capacities.
    Matching(usize),
    /// Enough match, but so many of them have a taint that the request does not tolerate.
    Tainted(usize),
    /// Enough match, but other claims have left only so many of them free.
    Free(usize),
    /// Enough are free, but no choice of them meets the constraint on this attribute.
    Constraint(Str),
    /// Enough are free, but not beside each other and what the pod's other requests need.
    Together,
}

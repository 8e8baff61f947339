//! DynamicResources' reasons for saying no.

use plimsoll_devices::{AllocationError, Refusal, SelectorError};
use plimsoll_model::{Key, Str};

use crate::framework::{Change, Code, Status};

/// The list of plugins says what each means.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Rejection {
    // At PreEnqueue.
    #[error("pod \"{0}\": ResourceClaim not created yet")]
    ResourceClaimAwaited(Box<Key>),
    #[error("could not find ResourceClaim \"{0}\"")]
    ResourceClaimNotFound(Box<Key>),
    #[error("resourceclaim \"{0}\" is being deleted")]
    ResourceClaimTerminating(Str),
    #[error("ResourceClaim {}/{} was not created for pod {} (pod is not owner)", .1.namespace, .0, .1)]
    ResourceClaimNotOwned(Str, Box<Key>),

    // At PreFilter.
    #[error("resource claim {0} is in the process of being allocated")]
    BeingAllocated(Box<Key>),
    #[error("resourceclaim in use")]
    ResourceClaimInUse,
    #[error("request {0}: device class {1} does not exist")]
    DeviceClassNotFound(Str, Str),

    // At Filter.
    #[error("cannot allocate all claims")]
    CannotAllocate,
    #[error("invalid resource pools were encountered")]
    InvalidPools,
    #[error("timed out trying to allocate devices")]
    AllocationTimedOut,
    #[error("resourceclaim not available on the node")]
    ResourceClaimElsewhere,
    #[error("cannot schedule extended resource claim")]
    ExtendedClaimLeft,
    #[error("{0}")]
    AllocatorFailed(Str),
    #[error("{0}")]
    SelectorUnsupported(Str),

    // At PreBind.
    #[error("claim {0} got deallocated elsewhere in the meantime")]
    Deallocated(Box<Key>),
    #[error("device binding failed: {0}")]
    DeviceFailed(Str),
}

impl Status for Rejection {
    fn code(&self) -> Code {
        match self {
            Self::AllocatorFailed(_) | Self::SelectorUnsupported(_) => Code::Error,
            // A victim's devices come free only once a controller has seen it go.
            _ => Code::UnschedulableAndUnresolvable,
        }
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Devices]
    }
}

impl Rejection {
    /// `claim_at` names the claim at a place among those that the allocator was asked about.
    pub(super) fn of(refusal: &Refusal, claim_at: impl Fn(usize) -> Key) -> Self {
        match refusal {
            Refusal::NoSolution { has_invalid_pool: false } => Self::CannotAllocate,
            Refusal::NoSolution { has_invalid_pool: true } => Self::InvalidPools,
            Refusal::TooManySteps => Self::AllocationTimedOut,
            Refusal::Error(place, error) => {
                let message = error.message(claim_at(*place)).into();
                let is_ours = matches!(error, AllocationError::Selector { error: SelectorError::Unsupported(_), .. });
                if is_ours { Self::SelectorUnsupported(message) } else { Self::AllocatorFailed(message) }
            }
        }
    }
}

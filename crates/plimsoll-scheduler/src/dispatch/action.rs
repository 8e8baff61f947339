use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Pod, Str};

use crate::ClaimBinding;

/// What the driver is to do. Carrying it out takes no further choice.
#[derive(Clone, Debug)]
pub enum Action {
    /// An error must mean that the pod is not bound and will not be, for its room is then given to others. While that
    /// is in doubt the driver keeps asking. If the pod turns out to be gone or bound elsewhere, the outcome is `Ok`.
    Bind {
        pod: Arc<Pod>,
        node: Str,
        n_attempts: u32,
        /// Since the pod could first be scheduled.
        waited: Duration,
    },
    /// Give each claim its volume, or else the node to provision one for. The pod is bound once they all are.
    BindClaims {
        pod: Arc<Pod>,
        node: Str,
        claims: Vec<ClaimBinding>,
    },
    Report(Report),
    /// A pod was tried, and there is nothing to write.
    Pass,
}

impl Action {
    pub fn pod(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::Bind { pod, .. } | Self::BindClaims { pod, .. } | Self::Report(Report { pod, .. }) => Some(pod),
            Self::Pass => None,
        }
    }
}

/// Why a pod is not bound, for its status and an event.
#[derive(Clone, Debug)]
pub struct Report {
    pub pod: Arc<Pod>,
    pub message: Str,
    /// The reason is `SchedulerError` instead of `Unschedulable`: another node would not help.
    pub is_error: bool,
    pub nominated_node: Option<Str>,
    /// The pod's status does not say this yet.
    pub is_news: bool,
    /// To be deleted from the nominated node, once the status is written.
    pub victims: Vec<Arc<Pod>>,
}

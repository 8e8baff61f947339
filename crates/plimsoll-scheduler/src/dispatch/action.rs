//! What the dispatcher asks its driver to write.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Pod, ResourceClaim, Str};

use crate::cycle::Question;
use crate::framework::PreBindWrite;

/// What the driver is to do. Carrying it out takes no further choice.
#[derive(Clone, Debug)]
pub enum Action {
    /// Bind the pod to the node.
    ///
    /// An error must mean that the pod is not bound and will not be, for its room is then given to others. While that
    /// is in doubt the driver keeps asking. If the pod turns out to be gone or bound elsewhere, the outcome is `Ok`.
    Bind {
        /// The pod to bind.
        pod: Arc<Pod>,
        /// The name of its node.
        node: Str,
        /// How often the pod has been tried, this time included.
        n_attempts: u32,
        /// How long it is since the pod could first be scheduled.
        waited: Duration,
    },
    /// Make the writes that plugins need before the pod is bound. The pod holds its reservation until the watch shows
    /// their effect, and [`Self::Bind`] follows then.
    ///
    /// A claim's new devices are held only until the outcome. So before the driver gives either, it must have passed on
    /// each such write that has landed, and must know that no other still can.
    PreBind {
        /// The pod that waits for the writes.
        pod: Arc<Pod>,
        /// The name of the node that has been reserved for the pod.
        node: Str,
        /// The writes that the cluster does not show yet, which may be none.
        writes: Vec<PreBindWrite>,
    },
    /// Put a question to the pod's extenders.
    Consult {
        /// The pod that is being tried.
        pod: Arc<Pod>,
        /// What to ask.
        question: Question,
    },
    /// Say why a pod is not bound, and evict its victims if it has any.
    Report(Report),
    /// A pod was tried, and there is nothing to write.
    Pass,
}

impl Action {
    /// The pod that the action is about.
    pub fn pod(&self) -> Option<&Arc<Pod>> {
        match self {
            Self::Bind { pod, .. }
            | Self::PreBind { pod, .. }
            | Self::Consult { pod, .. }
            | Self::Report(Report { pod, .. }) => Some(pod),
            Self::Pass => None,
        }
    }
}

/// Why a pod is not bound, for its status and an event.
#[derive(Clone, Debug)]
pub struct Report {
    /// The pod that is not bound.
    pub pod: Arc<Pod>,
    /// The message for the pod's `PodScheduled` condition.
    pub message: Str,
    /// Whether the condition's reason is `SchedulerError` instead of `Unschedulable`, as another node would not help.
    pub is_error: bool,
    /// The pod's `nominatedNodeName`.
    pub nominated_node: Option<Str>,
    /// Whether the pod's status does not say all this yet.
    pub is_news: bool,
    /// The pods to delete from the nominated node, once the status is written.
    pub victims: Vec<Arc<Pod>>,
    /// The claims that the pod is to let go of. One that no other pod uses loses its devices.
    pub claims_to_release: Vec<Arc<ResourceClaim>>,
}

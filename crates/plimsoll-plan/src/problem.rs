//! What can be wrong with a workload, as `check` reports it and as fixes are sought for it.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, Denial, Obstacle, Rejection, Stall};
use plimsoll_model::Str;

/// The way in which a case fails.
#[derive(Clone, Debug)]
pub enum Problem {
    /// A workload cannot get all its pods running, or cannot replace its old ones.
    Stuck(Obstacle),
    /// A pod is not evicted, or has no controller to replace it.
    Denied(Denial),
    /// The replacement of an evicted pod goes to the node that is being drained.
    Returns,
    /// Every replica is in one zone.
    OneZone,
    /// The API server refuses the object itself.
    Refused(Arc<Rejection>),
    /// An autoscaler has no size, for the reason in its condition.
    NoSize(Str),
}

impl Problem {
    /// What keeps a pod on its node, if that is the problem.
    pub(crate) fn stall(&self) -> Option<&Stall> {
        match self {
            Self::Stuck(Obstacle::Stalled(stalled)) => Some(&stalled.stall),
            Self::Denied(Denial::StaysTerminating(stall)) => Some(stall),
            _ => None,
        }
    }

    /// Whether the problem is that an unreachable node does not let go of a pod or a volume.
    pub(crate) fn is_of_lost_node(&self, cluster: &Cluster) -> bool {
        match self.stall() {
            Some(Stall::UnreachableNode | Stall::TerminatingOnUnreachableNode) => true,
            Some(Stall::MultiAttach { attached_to, .. }) => {
                cluster.scheduler().node(attached_to).is_some_and(|node| node.is_unreachable())
            }
            Some(Stall::Finalizer(_) | Stall::Overdue) | None => false,
        }
    }
}

//! What is yet to happen in a cluster.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use plimsoll_model::Str;
use plimsoll_scheduler::Queue;

use super::scale_up::ScaleUps;
use crate::controller::Slot;
use crate::ids::{PodIndex, Position, WorkloadIndex};

/// The work queues of the scheduler, the controllers and the kubelets. Each trial has its own.
#[derive(Default)]
pub(super) struct Agenda {
    pub(super) queue: Queue<Ticket>,
    /// The Pending pods that are kept out of the queue for now.
    pub(super) suspended: Vec<Ticket>,
    /// Whether a pod has been left Pending since the Pending pods were last tried.
    pub(super) has_parked: bool,
    /// Whether a pod has been placed after that, so that the reasons which they show may be out of date.
    pub(super) has_stale_failures: bool,
    /// Whether an object has changed, so that all that waits should try again.
    pub(super) has_room: bool,
    /// The nodes that pods have left since the Pending pods were last woken for that.
    pub(super) vacated_nodes: HashSet<Str>,
    /// The nodes that DaemonSets have to look at again.
    pub(super) changed_nodes: BTreeSet<Str>,
    /// The workloads whose controllers have something to look at.
    pub(super) due: BTreeSet<WorkloadIndex>,
    /// The workloads whose pods the API server has refused.
    pub(super) refused: BTreeSet<WorkloadIndex>,
    /// The pods that become ready as soon as the scheduler and the controllers rest.
    pub(super) starting: Vec<PodIndex>,
    /// When each starting pod becomes ready, or each ready one available, in seconds since the Unix epoch.
    pub(super) timers: BTreeSet<(i64, PodIndex)>,
    /// When each pod's toleration of a `NoExecute` taint runs out, in seconds since the Unix epoch.
    pub(super) evictions: BTreeSet<(i64, PodIndex)>,
    pub(super) scale_ups: ScaleUps,
    /// The pods that were taken from a workload, and that it has not replaced yet.
    pub(super) vacancies: HashMap<(WorkloadIndex, Slot), Vec<PodIndex>>,
}

/// A pod's place in the queue. Pods of one priority go in the order of the input, and then in that of their creation.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    pub(super) position: Position,
    pub(super) pod: PodIndex,
}

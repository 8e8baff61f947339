//! What a cluster tells its driver about what has happened.

use std::sync::Arc;

use plimsoll_model::{Key, Node, Pod, Str};
use plimsoll_pools::{PoolIndex, Price};
use plimsoll_scheduler::Failure;

use crate::admission::Rejection;
use crate::ids::{PodIndex, WorkloadId, WorkloadIndex};
use crate::pod::Stall;

/// Pods, a claim or a change that the API server would not accept.
#[derive(Clone, Debug)]
pub struct Refusal {
    /// The object that is refused, or the workload whose pods are.
    pub subject: WorkloadId,
    /// How many pods do not exist for it. It is 0 for a claim or a change.
    pub n_pods: usize,
    /// The API server's answer.
    pub rejection: Arc<Rejection>,
}

/// A pod that was evicted to make room for one of higher priority.
#[derive(Clone, Debug)]
pub struct Preempted {
    /// The pod that was evicted.
    pub victim: Key,
    /// The node that it was on.
    pub node: Str,
    /// The pod that took its room.
    pub by: Key,
    /// Whether the victim has no owner, so that nothing replaces it.
    pub is_lost: bool,
    /// The workload whose rollout made the pod that took the room.
    pub rollout: Option<WorkloadIndex>,
}

/// What keeps a workload from going further.
#[derive(Clone, Debug)]
pub enum Obstacle {
    /// The scheduler finds no node for this pod.
    Pending(Arc<Pod>, Arc<Failure>),
    /// The API server would not create the next pod.
    Refused(Arc<Rejection>),
    /// The controller waits for a pod that the input shows as not ready.
    Unready(Key),
    /// This pod is on a node, and neither runs nor goes.
    Stalled(StalledPod),
}

/// A pod that holds its place on a node, and does not run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StalledPod {
    /// The pod in question.
    pub pod: Arc<Pod>,
    /// The name of its node.
    pub node: Str,
    /// What keeps it so.
    pub stall: Stall,
}

/// How far the replacement of a workload's pods has come.
#[derive(Clone, Debug)]
pub struct RolloutStatus {
    /// Where the rollout has come to rest.
    pub end: RolloutEnd,
    /// How many pods the workload should have.
    pub n_wanted: usize,
    /// How many pods of the newest template run.
    pub n_updated: usize,
    /// How many pods of earlier templates are left.
    pub n_old: usize,
    /// The last pod of the newest revision that was placed.
    pub newest_pod: Option<PodIndex>,
}

/// The state in which a rollout comes to rest.
#[derive(Clone, Debug)]
pub enum RolloutEnd {
    /// Every pod has the new template, and is on a node.
    Complete,
    /// It cannot go on.
    Stuck(Obstacle),
    /// The Deployment is paused.
    Paused,
    /// It has gone as far as its partition lets it.
    Partitioned,
    /// Its old pods stay until someone deletes them.
    OnDelete,
}

/// Why a drain does not evict a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// The pod has no controller, and kubectl was not given `--force`.
    Bare,
    /// The pod has an `emptyDir` volume, and kubectl was not given `--delete-emptydir-data`.
    EmptyDir,
    /// The pod's disruption budget allows no disruption.
    Budget {
        /// The budget that selects the pod.
        budget: Key,
        /// The budget's `currentHealthy`.
        n_healthy: u32,
        /// The budget's `desiredHealthy`. It is `None` if the budget expects no pod, as when none has a controller.
        n_desired: Option<u32>,
    },
    /// The disruption controller cannot work the pod's budget out, so that allows nothing.
    BrokenBudget {
        /// The budget that selects the pod.
        budget: Key,
        /// Why it cannot be worked out.
        fault: Box<BudgetFault>,
    },
    /// The eviction is granted, and the drain then waits for ever for the pod to go.
    StaysTerminating(Stall),
    /// The Eviction API takes no pod that several budgets select.
    Budgets(Vec<Key>),
}

/// Why a disruption budget cannot be worked out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum BudgetFault {
    /// The budget needs the size of each pod's owner, and one has no `scale` subresource.
    NoScale {
        /// A pod of that owner which the budget selects. It may have finished.
        pod: Arc<Pod>,
        /// The owner, such as a Job or a DaemonSet.
        owner: WorkloadId,
    },
    /// The budget's own status says so, with this message.
    Reported(Str),
}

impl Denial {
    /// The disruption budgets that stand in the way.
    pub fn budgets(&self) -> &[Key] {
        match self {
            Self::Budget { budget, .. } | Self::BrokenBudget { budget, .. } => std::slice::from_ref(budget),
            Self::Budgets(all) => all,
            Self::Bare | Self::EmptyDir | Self::StaysTerminating(_) => &[],
        }
    }
}

/// What became of the pods of a node that was drained, or that failed.
#[derive(Clone, Debug, Default)]
pub struct Evacuation {
    /// The node's name.
    pub node: Str,
    /// The pods that no longer run there, in the order in which they stopped. Some may stay Terminating.
    pub gone: Vec<PodIndex>,
    /// The pods that keep a drain from finishing.
    pub denied: Vec<(PodIndex, Denial)>,
}

/// Something that has happened, for a driver that follows the cluster through time.
#[derive(Clone, Debug)]
pub enum Event {
    /// The pod has come to exist.
    Created(PodIndex),
    /// The pod has begun to start on this node.
    Bound(PodIndex, Str),
    /// The pod has become ready.
    Ready(PodIndex),
    /// The pod has been given new requests in place.
    Resized(PodIndex),
    /// The pod has stopped running, and stays on its node.
    Stalled(PodIndex),
    /// The pod is gone.
    Deleted(PodIndex),
    /// A pool has added the node of this name.
    NodeAdded(Str),
    /// A pool has removed the node of this name.
    NodeRemoved(Str),
    /// The API server has refused something. A controller may be refused again and again.
    Refused(Refusal),
}

/// A node that a pool has added.
#[derive(Clone, Debug)]
pub struct AddedNode {
    /// The node as it came up.
    pub node: Arc<Node>,
    /// Its pool among the cluster's.
    pub pool: PoolIndex,
    /// That pool's name.
    pub pool_name: Str,
    /// What an hour of it costs.
    pub price: Price,
}

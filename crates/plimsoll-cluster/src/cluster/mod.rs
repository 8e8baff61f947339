//! The cluster's state. Each module here gives it the methods of one part of Kubernetes.

mod adoption;
mod agenda;
mod attachments;
mod claims;
mod daemon_sets;
mod doubts;
mod evictions;
mod evidence;
mod families;
mod injections;
mod journal;
mod kubelet;
mod moves;
mod node_life;
mod nodes;
mod objects;
mod pods;
mod remarks;
mod resizes;
mod resource_claims;
mod rollouts;
mod scale_up;
mod scheduling;
mod setup;
mod stages;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;
use plimsoll_model::{Kind, Node, Str};
use plimsoll_pools::PoolUsage;
use plimsoll_scheduler::{PreemptionMode, Scheduler};

use crate::admission::Admission;
use crate::budgets::Budgets;
use crate::doubt::Unjudged;
use crate::ids::{PodIndex, WorkloadId, WorkloadIndex};
use crate::pod::ClusterPod;
use crate::remark::Remark;
use crate::report::{AddedNode, Event, Preempted, Refusal};
use crate::store::Store;
use crate::volumes::VolumeController;
use crate::workload::ClusterWorkload;
use agenda::Agenda;
use attachments::ClaimUsers;
use evictions::FinishedPod;
use evidence::Untouched;
pub use journal::Checkpoint;
use journal::Journal;
pub use moves::MoveFailure;
use pods::PodNames;
pub use resizes::ResizeFailure;
use scale_up::{Growth, KnownRooms};
use stages::Stage;

/// A cluster in memory, which does what Kubernetes would do with the objects that it is given.
///
/// # Calling order
///
/// 1. [`new`](Self::new) loads what exists already, and decides nothing.
/// 2. [`begin_next_stage`](Self::begin_next_stage) submits the rest of the input, and then each of its updates.
/// 3. After each stage, and after any change such as [`apply`](Self::apply) or [`fail_nodes`](Self::fail_nodes),
///    [`settle`](Self::settle) runs the controllers and the scheduler until they rest. A driver that wants to look in
///    between calls [`next_pod`](Self::next_pod) and [`schedule`](Self::schedule) itself.
/// 4. A driver with a clock calls [`advance_to`](Self::advance_to) at each [`next_wakeup`](Self::next_wakeup).
///
/// Any of this can be done inside a [`trial`](Self::trial), which is undone afterwards.
///
/// Index the cluster with a [`PodIndex`] or a [`WorkloadIndex`] to read a pod or a workload.
pub struct Cluster {
    scheduler_name: Option<Str>,
    now: Option<i64>,
    startup_delay: Option<u32>,
    preemption: PreemptionMode,
    /// Whether each unreachable node is declared out of service.
    is_fencing: bool,

    /// The kinds of which the input has every object.
    listed: BTreeSet<Kind>,
    /// When the input was dumped, as far as it shows.
    dumped_at: Option<i64>,
    untouched: Untouched,
    /// Whether the API server drops a StatefulSet's `maxUnavailable`.
    drops_max_unavailable: bool,
    /// Whether some pod on a node has a ResourceClaim that the input lacks.
    has_unknown_resource_claims: bool,
    /// Whether anything has been applied or removed since the dump, so that what its scheduler found may not hold.
    has_changed: bool,
    /// Whether any pod has preempted, even in a trial.
    has_preempted: bool,

    store: Store,
    scheduler: Scheduler,
    admission: Admission,
    volumes: VolumeController,
    budgets: Budgets,
    /// The nodes that are unreachable or have a `NoExecute` taint, which in most clusters are none.
    evicting_nodes: BTreeMap<Str, Arc<Node>>,

    growth: Growth,
    node_startup_delay: u32,
    /// What the nodes of each pool come to.
    pool_usage: Vec<PoolUsage>,
    known_rooms: KnownRooms,
    added_nodes: Vec<AddedNode>,

    /// Every pod that there has been, oldest first.
    pods: Vec<ClusterPod>,
    /// The pod behind each of the scheduler's handles, by [`plimsoll_scheduler::PodId::index`].
    pods_by_id: Vec<PodIndex>,
    pod_names: PodNames,
    finished_pods: Vec<FinishedPod>,
    /// For each node, the pods that have finished and whose deletion is stuck. The scheduler does not know of them.
    held_pods: HashMap<Str, Vec<PodIndex>>,
    claim_users: ClaimUsers,
    n_unbound: usize,
    /// How many of the unbound pods have no owner.
    n_unbound_bare: usize,

    workloads: Vec<ClusterWorkload>,
    /// A ReplicaSet that a Deployment owns leads to that Deployment.
    workloads_by_id: HashMap<WorkloadId, WorkloadIndex>,
    /// The workloads that are DaemonSets, or have been in a trial.
    daemon_sets: BTreeSet<WorkloadIndex>,
    /// For each object of the input, the workload that it is, or that owns it.
    workloads_by_position: Vec<Option<WorkloadIndex>>,

    stages: Vec<Stage>,
    n_stages_begun: usize,
    agenda: Agenda,
    journal: Journal,

    /// What the API server has refused, but for the pods of controllers, which try again.
    refusals: Vec<Refusal>,
    preempted: Vec<Preempted>,
    evicted_by_taints: Vec<PodIndex>,
    remarks: Vec<Remark>,
    unjudged: IndexSet<Unjudged, foldhash::fast::RandomState>,
    /// What has happened since the driver last asked. It is kept only for a driver with a clock.
    events: Option<Vec<Event>>,
}

impl Cluster {
    /// The scheduler, which has the nodes and the storage as they are now.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// The scheduler, for questions that fill its caches. The caller must leave its pods and objects as they are.
    pub fn scheduler_for_questions(&mut self) -> &mut Scheduler {
        self.sync_budgets();
        &mut self.scheduler
    }

    /// Takes the scheduler out, with no pod on any node, for a search that places the pods by itself.
    pub fn into_empty_scheduler(mut self) -> Scheduler {
        for id in self.pods.iter().filter_map(|pod| pod.id) {
            self.scheduler.remove_pod(id);
        }
        self.scheduler
    }

    /// The admission plugins, with their limit ranges and quotas as they are now.
    pub fn admission(&self) -> &Admission {
        &self.admission
    }

    /// Every pod that there has been, oldest first.
    pub fn pods(&self) -> impl DoubleEndedIterator<Item = (PodIndex, &ClusterPod)> + ExactSizeIterator {
        self.pods.iter().enumerate().map(|(index, pod)| (PodIndex::new(index), pod))
    }

    /// How many pods exist and have no node.
    pub fn n_unbound(&self) -> usize {
        self.n_unbound
    }

    /// How many pods with no owner do not run, because they are unbound, were refused, or were preempted.
    pub fn n_bare_pods_missing(&self) -> usize {
        let n_refused: usize = self.refusals.iter().map(|refusal| refusal.n_pods).sum();
        self.n_unbound_bare + n_refused + self.preempted.iter().filter(|preempted| preempted.is_lost).count()
    }

    /// Every workload: those of the input in its order, then the owners that it lacks, then those applied later.
    pub fn workloads(&self) -> impl Iterator<Item = (WorkloadIndex, &ClusterWorkload)> {
        self.workloads.iter().enumerate().map(|(index, workload)| (WorkloadIndex::new(index), workload))
    }

    /// The workload with this name. For a ReplicaSet that a Deployment owns, it is the Deployment.
    pub fn find_workload(&self, id: &WorkloadId) -> Option<WorkloadIndex> {
        self.workloads_by_id.get(id).copied()
    }

    /// All that the API server has refused and that is still missing for it.
    pub fn refusals(&self) -> impl Iterator<Item = Refusal> {
        self.refusals.iter().cloned().chain(self.workloads.iter().filter_map(ClusterWorkload::refusal))
    }

    /// The pods that have been preempted, in that order.
    pub fn preempted(&self) -> &[Preempted] {
        &self.preempted
    }

    /// What has happened since the last call. Without a [startup delay](crate::Settings) nothing is recorded.
    pub fn take_events(&mut self) -> Vec<Event> {
        self.events.as_mut().map(std::mem::take).unwrap_or_default()
    }

    fn record_event(&mut self, event: Event) {
        if let Some(events) = self.events.as_mut().filter(|_| !self.journal.is_recording()) {
            events.push(event);
        }
    }

    /// Notes that the API server has refused something which nobody will ask for again.
    fn refuse(&mut self, refusal: Refusal) {
        self.record_event(Event::Refused(refusal.clone()));
        self.refusals.push(refusal);
    }
}

impl Index<PodIndex> for Cluster {
    type Output = ClusterPod;

    fn index(&self, index: PodIndex) -> &ClusterPod {
        &self.pods[index]
    }
}

impl Index<WorkloadIndex> for Cluster {
    type Output = ClusterWorkload;

    fn index(&self, index: WorkloadIndex) -> &ClusterWorkload {
        &self.workloads[index]
    }
}

/// Lets one kind of index, and no other, look into the list that it belongs to.
macro_rules! index_into {
    ($index:ty, $item:ty) => {
        impl Index<$index> for Vec<$item> {
            type Output = $item;

            fn index(&self, index: $index) -> &$item {
                &self.as_slice()[index.get()]
            }
        }

        impl IndexMut<$index> for Vec<$item> {
            fn index_mut(&mut self, index: $index) -> &mut $item {
                &mut self.as_mut_slice()[index.get()]
            }
        }
    };
}

index_into!(PodIndex, ClusterPod);
index_into!(WorkloadIndex, ClusterWorkload);

//! The answer of `plan`: the state in which a cluster has come to rest.

use std::ops::{Deref, Index};
use std::sync::Arc;

use plimsoll_cluster::{
    AddedNode, Denial, Preempted, Refusal, Remark, RolloutEnd, Stall, StalledPod, Unjudged, WorkloadId, WorkloadIndex,
};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Key, Node, Pod, Str};
use plimsoll_scheduler::{Failure, Skew, Usage};

use crate::cost::PoolCost;

/// Where every pod ends, and how every change does.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The pods that the plan had to place and that exist at its end, in the order of the input.
    pub pods: Vec<PlannedPod>,
    /// The pods that the input shows on a node, and that are still there at the end.
    pub bound: Vec<PlannedPod>,
    /// Every workload, with the owners that only pods name.
    pub workloads: Workloads,
    /// What the API server would not accept.
    pub refusals: Vec<Refusal>,
    /// The pods that hold a place on a node without running, and that their workloads are short for.
    pub stalled: Vec<StalledPod>,
    /// The pods with no controller that a `NoExecute` taint has evicted, on nodes that the plan did not fail.
    pub lost: Vec<Arc<Pod>>,
    /// The pods that were preempted on the way.
    pub preempted: Vec<Preempted>,
    /// The rollouts that the input starts or is in the middle of, as they were before any drain or failure.
    pub rollouts: Vec<Rollout>,
    /// The nodes that failed or were deleted, and then those that were drained.
    pub disruptions: Vec<Disruption>,
    /// How full each node is at the end.
    pub nodes: Vec<NodeLoad>,
    /// The nodes that the pools have added on the way.
    pub nodes_added: Vec<AddedNode>,
    /// What the nodes of each pool cost.
    pub costs: Vec<PoolCost>,
    /// What the plan could not cover.
    pub unjudged: Vec<Unjudged>,
    /// What may surprise about the input and the decisions.
    pub remarks: Vec<Remark>,
    /// Other warnings about the input, such as of pods that could land where they cannot run.
    pub diagnostics: Vec<Diagnostic>,
}

/// A pod that exists at the end of a plan.
#[derive(Clone, Debug)]
pub struct PlannedPod {
    /// The pod as admission left it.
    pub pod: Arc<Pod>,
    /// The pod's owner among [`Plan::workloads`].
    pub workload: Option<WorkloadIndex>,
    /// The name of the pod's node, or why it is Pending.
    pub placement: Result<Str, Arc<Failure>>,
}

/// A plan's workloads, which are looked up by [`WorkloadIndex`].
#[derive(Clone, Debug)]
pub struct Workloads(pub(crate) Vec<WorkloadPlan>);

impl Index<WorkloadIndex> for Workloads {
    type Output = WorkloadPlan;

    fn index(&self, index: WorkloadIndex) -> &WorkloadPlan {
        &self.0[index.get()]
    }
}

impl Deref for Workloads {
    type Target = [WorkloadPlan];

    fn deref(&self) -> &[WorkloadPlan] {
        &self.0
    }
}

/// What a plan says of a workload besides its new pods.
#[derive(Clone, Debug)]
pub struct WorkloadPlan {
    /// The workload's kind, namespace and name.
    pub id: WorkloadId,
    /// How many of its pods are among [`Plan::bound`].
    pub n_bound: usize,
    /// How many pods of a StatefulSet are never made, because one before them does not start.
    pub n_waiting: usize,
}

/// How the replacement of one workload's pods ends.
#[derive(Clone, Debug)]
pub struct Rollout {
    /// The workload among [`Plan::workloads`].
    pub workload: WorkloadIndex,
    /// The state in which the rollout comes to rest.
    pub end: RolloutEnd,
    /// How many pods the workload should have.
    pub n_wanted: usize,
    /// How many pods of the new template are on nodes.
    pub n_updated: usize,
    /// How many pods of earlier templates are left.
    pub n_old: usize,
    /// The pods that the rollout's new pods have preempted.
    pub preempted: Vec<Key>,
    /// The required spread constraints that do not hold at the end.
    pub skews: Vec<Skew>,
}

/// The drain or the failure of one node.
#[derive(Clone, Debug)]
pub struct Disruption {
    /// The node's name.
    pub node: Str,
    /// Whether the node was drained, as against failing or being deleted.
    pub is_drain: bool,
    /// The pods that left. Those that belong to the node are not among them.
    pub moves: Vec<Move>,
    /// The pods that keep a drain from finishing.
    pub blockers: Vec<(Key, Denial)>,
}

/// A pod that has left a node, and what became of it.
#[derive(Clone, Debug)]
pub struct Move {
    /// The pod that left.
    pub pod: Arc<Pod>,
    /// The pod that has its place at the end, if any has.
    pub replacement: Option<PlannedPod>,
    /// Why that pod does not run on its node, or with no replacement, why this one is still there.
    pub stall: Option<Stall>,
    /// Whether the replacement is on a node that was drained.
    pub returns: bool,
}

/// How full one node is.
#[derive(Clone, Debug)]
pub struct NodeLoad {
    /// The node as it is at the end.
    pub node: Arc<Node>,
    /// What its pods request of each resource, starting with their number, CPU and memory.
    pub usage: Vec<Usage>,
}

impl Plan {
    /// How many pods are Pending at the end.
    pub fn n_pending(&self) -> usize {
        self.pods.iter().filter(|pod| pod.placement.is_err()).count()
    }

    /// How many pods with no controller were lost to a failure or a taint.
    pub fn n_lost(&self) -> usize {
        let failures = self.disruptions.iter().filter(|disruption| !disruption.is_drain);
        failures.flat_map(|failure| &failure.moves).filter(|moved| moved.pod.meta.controller.is_none()).count()
            + self.lost.len()
    }

    /// Whether everything that the input asks for runs, and every change goes through.
    pub fn is_complete(&self) -> bool {
        self.n_pending() == 0
            && self.refusals.is_empty()
            && self.stalled.is_empty()
            && self.workloads.iter().all(|workload| workload.n_waiting == 0)
            && self.rollouts.iter().all(|rollout| !matches!(rollout.end, RolloutEnd::Stuck(_)))
            && self.disruptions.iter().all(|disruption| disruption.blockers.is_empty())
            && self.n_lost() == 0
    }
}

//! The answer of `capacity --fewest-nodes`.

use std::sync::Arc;

use plimsoll_cluster::Unjudged;
use plimsoll_model::{Pod, Str};
use plimsoll_scheduler::Failure;

use crate::shrinking::Removal;

/// A way to put a cluster's pods on as few of its nodes as the search could find.
#[derive(Clone, Debug, Default)]
pub struct Packing {
    /// The names of the nodes that hold the pods.
    pub kept: Vec<Str>,
    /// The names of the nodes that can go.
    pub removable: Vec<Str>,
    /// As many nodes as could be drained when that was played, which may be fewer and others.
    pub removal: Removal,
    /// No packing of the same `pods` has fewer nodes than this.
    pub lower_bound: usize,
    /// Whether the search stopped at its limit of steps, so that a longer one might keep fewer nodes or seat more pods.
    pub is_out_of_steps: bool,
    /// How many nodes of the settled input have a pod besides those that belong to the node.
    pub n_in_use: usize,
    /// Every pod on the nodes that are kept.
    pub pods: Vec<PackedPod>,
    /// The pods for which no node was found. They have none in the settled input either.
    pub unplaced: Vec<UnplacedPod>,
    /// How many pods are called for and were never made: refused, or behind a Pending pod of their StatefulSet.
    pub n_uncreated: usize,
    /// What the packing could not cover.
    pub unjudged: Vec<Unjudged>,
}

impl Packing {
    /// Whether every pod that the input calls for has a node.
    pub fn is_complete(&self) -> bool {
        self.unplaced.is_empty() && self.n_uncreated == 0
    }
}

/// Where a packing puts one pod.
#[derive(Clone, Debug)]
pub struct PackedPod {
    /// The pod as the settled input has it.
    pub pod: Arc<Pod>,
    /// The name of the pod's node in the packing.
    pub node: Str,
    /// The name of the pod's node in the settled input, if it has one there.
    pub from: Option<Str>,
    /// Why the pod could not have gone to another node. It is `None` for a pod that is free to move.
    pub immovable: Option<Immovable>,
}

/// A pod that a packing leaves out.
#[derive(Clone, Debug)]
pub struct UnplacedPod {
    /// The pod as the settled input has it.
    pub pod: Arc<Pod>,
    /// Why the pod is Pending in the settled input. It is `None` for a bare pod that was preempted there.
    pub failure: Option<Arc<Failure>>,
}

/// Why a packing does not move a pod to another node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immovable {
    /// The pod is a DaemonSet's or a mirror pod. If its node is removed, the pod goes too.
    BelongsToNode,
    /// The pod's manifest or template has a `nodeName`, so that node must stay.
    Pinned,
    /// The scheduler cannot tell where else the pod could run, so its node must stay.
    Unjudged,
}

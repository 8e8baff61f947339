//! Why a pool adds no node for a pod.

use plimsoll_model::{Quantity, Requirement, Str, Taint};
use plimsoll_scheduler::Reason;

use crate::pool::{Gap, Halt, PoolIndex};

/// What one pool says to one pod.
#[derive(Clone, Debug, PartialEq)]
pub struct PoolRefusal {
    /// The pool's place.
    pub pool: PoolIndex,
    /// The pool's name.
    pub name: Str,
    /// Why it adds no node.
    pub refusal: Refusal,
    /// What is not known, where knowing it might get the pod a node after all.
    pub gap: Option<Gap>,
}

/// The first thing that keeps a pool from adding a node for a pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The pod does not tolerate these taints of the pool.
    Taints(Vec<Taint>),
    /// The pool's requirements leave no type or zone of which anything is known.
    NothingOffered,
    /// No node of the pool meets this requirement of the pod. With `None`, the pod names its nodes.
    Label(Option<Requirement>),
    /// No type that suits the pod is large enough.
    TooSmall {
        /// The resource that lacks.
        resource: Str,
        /// What the pod requests of it, in the scheduler's unit.
        needed: i64,
        /// The most that such a type has once the DaemonSets have had their share. It may lack another resource.
        most: i64,
    },
    /// The pool adds no node for any pod.
    Halted(Halt),
    /// Cluster Autoscaler adds none for a pod of so low a priority.
    LowPriority,
    /// The pool has as many nodes as it may, which is this many.
    MaxNodes(u32),
    /// Even the smallest type that holds the pod would take the pool over a limit.
    Limit {
        /// The resource that is limited.
        resource: Str,
        /// The limit.
        limit: Quantity,
    },
    /// Too few types hold the pod for the pool's `minValues` of this key.
    MinValues(Str),
    /// Every zone that suits the pod is lost.
    LostZone,
    /// The scheduler would not put the pod on the new node, for these reasons if they were asked for.
    Rules(Vec<Reason>),
    /// The model has added as many nodes as it ever does.
    TooManyNodes,
}

//! The list of every kind of edit.

use plimsoll_cluster::Cluster;

use super::edits::*;
use super::evidence::Evidence;
use super::remedy::{Extent, Inapplicable, Remedy, Scope};

/// Makes [`Edit`], with a variant for each [`Remedy`] and methods that pass each call on to it.
macro_rules! edits {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// One change to a workload or to the cluster around it.
        #[derive(Clone, Debug, PartialEq)]
        pub enum Edit {
            $($(#[$doc])* $name($name),)*
        }

        impl Edit {
            /// Every kind's guesses, in the order of the list.
            pub(super) fn suggest_all(evidence: &Evidence, cluster: &mut Cluster) -> Vec<Self> {
                let mut all = Vec::new();
                $(if evidence.may_edit_pods || !$name::EDITS_PODS || $name::SUITS_ANY_TEMPLATE {
                    all.extend($name::suggest(evidence, cluster).into_iter().map(Self::$name));
                })*
                all
            }

            /// Whether the edit was worked out from one workload's template, and so is no fix for another's.
            pub(crate) fn is_for_one_template(&self) -> bool {
                match self { $(Self::$name(_) => $name::EDITS_PODS && !$name::SUITS_ANY_TEMPLATE,)* }
            }

            pub(super) fn edits_pods(&self) -> bool {
                match self { $(Self::$name(_) => $name::EDITS_PODS,)* }
            }

            pub(super) fn apply(&self, cluster: &mut Cluster, scope: &Scope) -> Result<(), Inapplicable> {
                match self { $(Self::$name(edit) => edit.apply(cluster, scope),)* }
            }

            pub(super) fn extent(&self) -> Option<Extent> {
                match self { $(Self::$name(edit) => edit.extent(),)* }
            }

            pub(super) fn resize(&mut self, size: i64) {
                match self { $(Self::$name(edit) => edit.resize(size),)* }
            }

            pub(super) fn is_variant_of(&self, other: &Self) -> bool {
                match self { $(Self::$name(edit) => matches!(other, Self::$name(other) if edit.is_variant_of(other)),)* }
            }

            pub(super) fn repeats(&self, other: &Self) -> bool {
                match self { $(Self::$name(edit) => matches!(other, Self::$name(other) if edit.repeats(other)),)* }
            }

            pub(super) fn enlarge(&mut self, other: &Self) {
                match self { $(Self::$name(edit) => if let Self::$name(other) = other { edit.enlarge(other) },)* }
            }
        }
    };
}

// Fixes are tried and shown in this order.
edits! {
    /// Rolls out with no surge.
    NoSurge,
    /// Deletes all old pods before any new one is made.
    Recreate,
    /// Declares unreachable nodes out of service.
    FenceNodes,
    /// Lets a DaemonSet's rollout pass over nodes that are lost.
    RaiseMaxUnavailable,
    /// Removes pods that stay Terminating.
    ForceDelete,
    /// Deletes pods that their controller would not replace by itself.
    DeletePods,
    /// Lets the pods preempt.
    RaisePriority,
    /// Lets a pool grow further.
    RaisePoolLimit,
    /// Lets a pool launch a larger type.
    AllowInstanceType,
    /// Adds nodes like some that are there.
    AddNodes,
    /// Moves the pods' volumes to another storage class.
    MoveVolumes,
    /// Creates claims that a pod names.
    CreateClaims,
    /// Creates a class or an account that a pod names.
    CreateMissing,
    /// Sets requests and limits as a LimitRange or a quota asks.
    SetResources,
    /// Changes the bounds or the defaults of a LimitRange.
    WidenLimitRange,
    /// Gives a namespace default requests and limits.
    AddDefaults,
    /// Lowers what the pods request of one resource.
    LowerRequest,
    /// Uncordons nodes.
    Uncordon,
    /// Adds labels to nodes.
    LabelNodes,
    /// Adds tolerations to the pods.
    Tolerate,
    /// Takes away the pods' tolerations of a node's state.
    NarrowTolerations,
    /// Softens or drops one of the pods' own rules.
    Relax,
    /// Raises the limits of a quota.
    RaiseQuota,
    /// Lets a budget's unhealthy pods be evicted.
    EvictUnhealthy,
    /// Runs one more replica.
    AddReplica,
    /// Deletes the finished pods that keep a budget from being worked out.
    DeleteFinishedPods,
    /// Loosens, narrows or deletes a disruption budget.
    LoosenBudget,
    /// Runs bare pods from Deployments.
    GiveController,
    /// Spreads the pods over zones.
    SpreadOverZones,
    /// Lowers the `maxReplicas` of autoscalers.
    MaxReplicas,
}

//! What the scheduler needs to know about a plugin's "no": its message, whether eviction can help, and when to retry.

use std::fmt;

use plimsoll_model::{Object, Str};

/// A plugin's reason for rejecting a node or a pod. Displayed, it is kube-scheduler's message.
pub(crate) trait Status: fmt::Display {
    /// Whether preemption is worth trying on a node that was rejected for this reason.
    fn code(&self) -> Code;

    /// The changes after which a pod that was rejected for this reason is tried again. A change to a node always is
    /// one, and need not be listed. Upstream: each plugin's `EventsToRegister`.
    fn queueing_hints(&self) -> &'static [Change];
}

/// Whether evicting pods could lift a rejection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    /// It could.
    Unschedulable,
    /// It could not, so preemption passes the node over.
    UnschedulableAndUnresolvable,
    /// The plugin has failed, which ends the attempt for every node.
    Error,
}

/// The rejection of a plugin that never rejects anything.
#[derive(Debug, thiserror::Error)]
pub(crate) enum NoRejection {}

impl Status for NoRejection {
    fn code(&self) -> Code {
        match *self {}
    }

    fn queueing_hints(&self) -> &'static [Change] {
        match *self {}
    }
}

/// What an extender has against a node.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct ExtenderRejection(pub(crate) Str);

impl Status for ExtenderRejection {
    fn code(&self) -> Code {
        Code::Unschedulable
    }

    /// Nothing says what an extender goes by.
    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Pods, Change::Storage, Change::Devices]
    }
}

/// A change to the cluster, by the Pending pods that it could help.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Change {
    /// A node came, went or changed, which could help any pod.
    Nodes,
    /// A pod left, shrank or was relabelled, or what selects pods changed.
    Pods,
    /// Pods left their nodes, as far as only their requests count. Every change to [`Self::Pods`] is one too.
    Room,
    /// A claim, a volume or another storage object came, went or changed.
    Storage,
    /// A device class, a slice or a claim of devices came, went or changed.
    Devices,
}

impl Change {
    /// The change that applying or deleting this object is. It is `None` if that cannot help any pod.
    pub fn of(object: &Object) -> Option<Self> {
        match object {
            Object::Node(_) => Some(Self::Nodes),
            Object::Pod(_)
            | Object::Namespace(_)
            | Object::Service(_)
            | Object::Workload(_)
            | Object::LoadPolicy(_) => Some(Self::Pods),
            // A budget decides whom to preempt, never whether to.
            Object::PodDisruptionBudget(_) => None,
            Object::DeviceClass(_)
            | Object::ResourceSlice(_)
            | Object::DeviceTaintRule(_)
            | Object::ResourceClaim(_)
            | Object::ResourceClaimTemplate(_) => Some(Self::Devices),
            _ => Some(Self::Storage),
        }
    }
}

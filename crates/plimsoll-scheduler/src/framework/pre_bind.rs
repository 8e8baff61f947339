//! What a plugin can set aside at Reserve, and ask the driver to write at PreBind.

use std::sync::Arc;

use plimsoll_model::{DeviceAllocation, Key, Object, RequestMapping, ResourceClaim, Str};

/// One thing that a plugin sets aside for a pod.
pub(crate) struct Reserved {
    pub(crate) write: PreBindWrite,
    /// Whether the cluster shows the write already.
    pub(crate) is_written: bool,
    /// What the write will change, if other pods must know of that before it is made.
    pub(crate) assumption: Option<Assumption>,
}

/// A write that a plugin needs before its pod is bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PreBindWrite {
    /// Give a PersistentVolumeClaim its volume, or else the node for which to provision one.
    BindClaim(ClaimBinding),
    /// Reserve a ResourceClaim for the pod, and give it its devices if it has none.
    ReserveClaim(ClaimReservation),
}

/// What must happen to a ResourceClaim before a pod can use it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimReservation {
    /// The claim as it is. One that does not exist yet has no UID, and is to be created.
    pub claim: Arc<ResourceClaim>,
    /// The devices to give it, unless it has them.
    pub allocation: Option<Arc<DeviceAllocation>>,
    /// For a claim that stands in for extended resources, what the pod's status must say of it.
    pub mappings: Vec<RequestMapping>,
}

/// What must happen to a claim that waits for its first consumer, before its pod can start on the chosen node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimBinding {
    /// The namespace and name of the PersistentVolumeClaim.
    pub claim: Key,
    /// The name of the PersistentVolume to bind it to, or `None` to have one provisioned.
    pub volume: Option<Str>,
}

/// An object that Reserve has changed in the scheduler, ahead of the cluster, so that no other pod is given the same.
#[derive(Clone, Debug)]
pub struct Assumption {
    /// The object as it was, or `None` if there was none.
    pub before: Option<Object>,
    /// The object as the scheduler now has it.
    pub after: Object,
}

//! What the input does not show, and could turn the answer for some pods.

use plimsoll_model::{Key, Kind, Str, Taint};
use plimsoll_pools::Gap;

use crate::ids::WorkloadId;

/// A workload or a pod that was played on an assumption, or against something that the cluster has said.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Unjudged {
    /// The workload, or the pod if it has no owner.
    pub subject: WorkloadId,
    /// What is not known.
    pub doubt: Doubt,
}

/// One thing that cannot be known from the input. Each says how the pods were played all the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Doubt {
    /// Reading has found something that it cannot judge, and says so in these words.
    Unread(String),
    /// The API server refuses this manifest with this message, so the checks were made without it.
    Refused(String),
    /// The object is a custom resource from which an operator makes pods, which are not counted.
    MakesPods,
    /// The input lacks this priority class, which was taken as priority 0.
    PriorityClass(Str),
    /// The input lacks this service account, which was taken to exist.
    ServiceAccount(Str),
    /// The input lacks this RuntimeClass, so the pods were refused.
    RuntimeClass(Str),
    /// The input lacks this claim, so the pods stay Pending.
    Claim(Str),
    /// The input lacks this storage class, which was taken to provide a volume on any node.
    StorageClass(Str),
    /// The input has no default storage class. One was taken to provide a volume on any node.
    DefaultStorageClass,
    /// No CSINode says from where this provisioner's volumes can be used. They were taken to be zonal.
    VolumeTopology(Str),
    /// Nothing says whether the volume of this claim is attached to one node at a time. Its driver's name decided.
    Attachment(Str),
    /// The snapshot has no namespace of this name. It was taken to be made, with no limits or quotas.
    Namespace(Str),
    /// The namespace enforces this Pod Security level, which the new pods were taken to meet.
    PodSecurity(Str),
    /// There is no profile for the scheduler of this name, so the pods stay Pending.
    Scheduler(Str),
    /// The pods need what Plimsoll lacks offline, such as an extender, and stay Pending with this message.
    Unsupported(String),
    /// The input lacks the claim, template or device class of this kind and name, so the pods stay Pending.
    Missing(Kind, Str),
    /// The input has no ResourceSlices, so the pods stay Pending.
    NoSlices,
    /// The input lacks the claims of some running pods, whose devices were taken to be free.
    DevicesInUse,
    /// The pods' devices have binding conditions, which were taken to come true.
    BindingConditions,
    /// The pods have ResourceClaims and stay Pending, as nothing says which devices a pool's new node would have.
    PoolDevices,
    /// The pods have scheduling gates, and nothing says when those go.
    Gated,
    /// A pod fits in the model, though the cluster's own scheduler has found no place for it.
    FitsOnlyHere,
    /// The API server has refused the workload's pods with this message, and a change may have cured that.
    RefusedBefore(Str),
    /// Other pods have these containers from a webhook, and the new pods were played without them.
    MayBeInjected(Vec<Str>),
    /// Something has changed the resources of this container in the running pods. The new template's were taken.
    ResourcesRewritten(Str),
    /// The new template was taken for an earlier one that some pods have, as far as those pods show it.
    Rollback,
    /// The input lacks the workload, which was taken to replace each pod with its like.
    Owner,
    /// This budget counts on the size of an owner that the input lacks, which was taken to be its number of pods.
    OwnerScale(Key),
    /// The pod of this name is not ready in the input, and was taken to stay so.
    Unready(Str),
    /// The node of this name is not ready. Its kubelet was taken to end the pods that are evicted from it.
    NodeNotReady(Str),
    /// A new pod tolerates this `NoExecute` taint of its node only for a while, and was taken to stay.
    EvictedLater(Taint),
    /// The workload takes more room where the loss of a zone left too little already. That loss was not played for others.
    ZoneContest,
    /// Karpenter replaces the nodes that no longer match this pool or node class. They were taken to stay.
    Drift,
    /// The pods stay Pending, though the pool of this name might add a node, as this is not known of it.
    PoolMayHelp(Str, Gap),
    /// The pool of this name was taken to add a node for the pods, though this is not known of it.
    PoolAssumed(Str, Gap),
    /// The pool of this name adds a node in the model, for a pod that the cluster has left Pending for long.
    PoolHasNotActed(Str),
}

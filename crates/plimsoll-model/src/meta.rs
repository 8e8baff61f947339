//! An object's metadata, and the names by which objects refer to each other.

use std::sync::Arc;

use crate::{Checks, Labels, POD_TEMPLATE_HASH_LABEL, Str};

/// The parts of an object's `metadata` that bear on where pods run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// The object's name, which is unique among those of its kind in its namespace.
    pub name: Str,
    /// The object's namespace, which is empty if its kind is not namespaced.
    pub namespace: Str,
    /// The object's UID, which is empty until an API server has stored the object.
    pub uid: Str,
    /// The labels that selectors match the object by.
    pub labels: Labels,
    /// The object's owner reference with `controller: true`, if it has one.
    pub controller: Option<Arc<Owner>>,
    /// Whether a custom resource owns the object, so that its operator would undo any change to it.
    pub is_operated: bool,
    /// The object's `creationTimestamp`, in seconds since the Unix epoch.
    pub created_at: Option<i64>,
    /// Whether the object has a `deletionTimestamp`.
    pub terminating: bool,
    /// How far the deletion of a terminating object has come, if its metadata says.
    pub deletion: Option<Arc<Deletion>>,
    /// A pod's `controller.kubernetes.io/pod-deletion-cost`. A ReplicaSet that shrinks deletes the cheapest first.
    pub deletion_cost: i32,
    /// Whether the object comes from an API server, and so has been through admission.
    pub stored: bool,
    /// Whether an annotation on this pod or node asks the node autoscalers to keep the node.
    pub blocks_scale_down: bool,
    /// What a pod's annotations say to those who would evict it by choice.
    pub eviction: EvictionHint,
    /// The checks that the object's `plimsoll.dev/ignore` annotation silences.
    pub ignored: Checks,
}

impl Meta {
    /// Makes metadata that has only a namespace and a name.
    pub fn named(namespace: impl Into<Str>, name: impl Into<Str>) -> Self {
        Self { name: name.into(), namespace: namespace.into(), ..Self::default() }
    }

    /// Returns the namespace and name that identify the object among those of its kind.
    pub fn key(&self) -> Key {
        Key { namespace: self.namespace.clone(), name: self.name.clone() }
    }

    /// Returns the name of the Deployment that a pod's ReplicaSet is named after. A dump often has Deployments and pods,
    /// but not the ReplicaSets between them.
    pub fn deployment_name(&self) -> Option<&str> {
        let owner = self.controller.as_ref().filter(|owner| owner.kind == "ReplicaSet")?;
        let hash = self.labels.get(POD_TEMPLATE_HASH_LABEL)?;
        owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')
    }
}

/// What the annotations of the descheduler, Karpenter, Cluster Autoscaler and Koordinator say of a pod.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EvictionHint {
    /// They say nothing.
    #[default]
    Unstated,
    /// The pod asks not to be evicted.
    OptedOut,
    /// The pod may be evicted even though it has local data.
    Allowed,
}

/// The deletion of an object that still exists.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Deletion {
    /// The `deletionTimestamp`, which is when the grace period ends, in seconds since the Unix epoch.
    pub due_at: i64,
    /// A finalizer that is all that keeps the object, since its grace period has been cut to nothing.
    pub held_by: Option<Str>,
}

/// The controller that owns an object, and is in the same namespace.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    /// The owner's kind, such as `ReplicaSet`.
    pub kind: Str,
    /// The name of the owning object.
    pub name: Str,
}

/// The namespace and name that identify an object among those of its kind. It is shown as `NAMESPACE/NAME`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    /// The object's namespace, which is empty if its kind is not namespaced.
    pub namespace: Str,
    /// The object's name within that namespace.
    pub name: Str,
}

impl Key {
    /// Makes the key of the object with this name in this namespace.
    pub fn new(namespace: &Str, name: &Str) -> Self {
        Self { namespace: namespace.clone(), name: name.clone() }
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Returns `len` characters drawn from `seed`, like those that the API server appends to a `generateName`. A seed is
/// enough for 13 characters.
///
/// Upstream: `staging/src/k8s.io/apimachinery/pkg/util/rand/rand.go`.
pub fn name_suffix(mut seed: u64, len: usize) -> Str {
    // With no vowels, a suffix cannot spell a word.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    let base = ALPHABET.len() as u64;
    let mut suffix = smol_str::SmolStrBuilder::new();
    for _ in 0..len {
        suffix.push(char::from(ALPHABET[(seed % base) as usize]));
        seed /= base;
    }
    suffix.finish()
}

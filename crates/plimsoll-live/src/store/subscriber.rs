//! How a part hears of changes to the cluster.

use std::sync::Arc;

use plimsoll_model::{Kind, Object, Part};

/// It is called just after the store has changed, in the order of the changes within each kind, and may read the store.
///
/// Upstream: `ResourceEventHandler` in `staging/src/k8s.io/client-go/tools/cache/controller.go`.
pub(crate) trait Subscriber: Send + Sync {
    /// Returns the part whose kinds it hears of.
    fn part(&self) -> Part;

    /// Takes in an object that is new, or has changed in a field that Plimsoll reads.
    fn handle_applied(&self, applied: &Applied);

    /// Takes in the last state of an object that is gone.
    fn handle_deleted(&self, object: &Object);

    /// Says whether it needs the pods that have succeeded or failed. Unless some part does, they are not watched.
    fn needs_finished_pods(&self) -> bool {
        false
    }

    /// Says whether it needs the objects of a kind with all their fields, and not only those that Plimsoll reads.
    fn needs_whole(&self, _kind: Kind) -> bool {
        false
    }

    /// Returns what to tell an operator when the part may not watch one of its kinds.
    fn cure_for_forbidden(&self, _kind: Kind) -> &'static str {
        "grant list and watch on them"
    }
}

/// An object that has been added or changed.
pub(crate) struct Applied {
    pub(crate) object: Object,
    /// What the store had under its name before.
    pub(crate) previous: Option<Object>,
    /// What could not be understood in the object.
    pub(crate) problem: Option<Arc<str>>,
    /// Whether it comes from a list, which says nothing of the order in which things happened.
    pub(crate) is_listed: bool,
}

//! What a plugin implements, and what it sees.
//!
//! The views leave out all that the scheduler's caches do not follow: a pod's name and status, and a node's pods.

/// Keeps a pod off some nodes.
///
/// The answer must follow from `self` and the two views alone. It is reused for pods that look alike, a Pending pod is
/// tried again when it or a node changes, and nothing is preempted on a rejected node.
pub trait Filter: Send + Sync + 'static {
    /// An error is the reason for rejecting the node, such as `node(s) had no GPU`. Nodes with the same reason are
    /// counted together in the pod's message. It is cut to one line of 200 characters.
    fn filter(&self, pod: &Pod<'_>, node: &Node<'_>) -> Result<(), String>;
}

/// Ranks the nodes that have passed every filter.
///
/// The answer must follow from `self` and the two views alone.
pub trait Score: Send + Sync + 'static {
    /// From 0 to 100, where more is better, and more than 100 counts as 100. It is multiplied by the plugin's weight,
    /// and added to the other plugins' scores.
    fn score(&self, pod: &Pod<'_>, node: &Node<'_>) -> u8;
}

/// The pod that is being placed.
pub struct Pod<'a>(pub(crate) &'a plimsoll_model::Pod);

impl Pod<'_> {
    /// Its namespace.
    pub fn namespace(&self) -> &str {
        &self.0.meta.namespace
    }

    /// The value of one of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.meta.labels.get(key).map(|value| value.as_str())
    }

    /// Its priority, or 0 if it has none.
    pub fn priority(&self) -> i32 {
        self.0.priority()
    }

    /// What it requests as a whole, or 0: `cpu` in millicores, and other resources in bytes or units.
    pub fn request(&self, resource: &str) -> i64 {
        let spec = &self.0.spec;
        spec.sole_requests().map_or_else(|| spec.requests().amount(resource), |it| it.amount(resource))
    }
}

/// A node that the pod could go to.
pub struct Node<'a>(pub(crate) &'a plimsoll_model::Node);

impl Node<'_> {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.meta.name
    }

    /// The value of one of its labels.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.0.meta.labels.get(key).map(|value| value.as_str())
    }

    /// What it offers to pods in all, or 0, in the units of [`Pod::request`].
    pub fn allocatable(&self, resource: &str) -> i64 {
        self.0.allocatable.amount(resource)
    }
}

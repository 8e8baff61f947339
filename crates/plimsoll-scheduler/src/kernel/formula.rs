//! What the kernels need to know of a pod and its profile.

/// A pod's CPU and memory, and how a profile's two resource plugins score them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Formula {
    /// What the pod requests, which must fit and which NodeResourcesBalancedAllocation scores.
    pub(crate) request: [f64; 2],
    /// What NodeResourcesFit scores: the requests, with a default for each container that states none.
    pub(crate) non_zero: [f64; 2],
    /// Whether NodeResourcesFit prefers full nodes to empty ones.
    pub(crate) most_allocated: bool,
    /// The weight of each resource within NodeResourcesFit's score.
    pub(crate) resource_weights: [f64; 2],
    /// The weight of NodeResourcesFit.
    pub(crate) fit_weight: f64,
    /// The weight of NodeResourcesBalancedAllocation.
    pub(crate) balance_weight: f64,
    /// Whether that plugin scores how the pod changes a node's balance, and not the balance itself.
    pub(crate) scores_change_of_balance: bool,
}

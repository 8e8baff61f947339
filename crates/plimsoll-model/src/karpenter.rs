//! Karpenter's objects: its pools of nodes, their classes, and the overlays that correct its prices.
//!
//! Upstream: `pkg/apis/v1/nodepool.go` and `pkg/apis/v1alpha1/nodeoverlay.go` in kubernetes-sigs/karpenter.

use crate::{Kind, Labels, Meta, Quantity, Requirement, Reservations, ResourceList, Str, Taint};

/// The label that names the NodePool of a node.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";
/// The label that says how a node is paid for: `on-demand`, `spot` or `reserved`.
pub const CAPACITY_TYPE_LABEL: &str = "karpenter.sh/capacity-type";
/// The capacity type of a node at the list price.
pub const ON_DEMAND: &str = "on-demand";
/// The capacity type of a cheaper node that the cloud may take back.
pub const SPOT: &str = "spot";
/// The entry of a NodePool's `limits` that counts its nodes.
pub const NODES_LIMIT: &str = "nodes";

/// The nodes that Karpenter may launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodePool {
    /// The pool's name.
    pub meta: Meta,
    /// What a node's labels must meet. Each label of the template is among these, as an `In`.
    pub requirements: Vec<Requirement>,
    /// For some keys, how many distinct values must remain open when a node is launched.
    pub min_values: Vec<(Str, usize)>,
    /// The taints of each node. Those that a node has only while it starts are left out.
    pub taints: Vec<Taint>,
    /// The API group of the pool's node class, which tells the cloud.
    pub node_class_group: Str,
    /// The name of that node class.
    pub node_class_name: Str,
    /// The most capacity that the nodes may have together, and under [`NODES_LIMIT`] how many they may be.
    pub limits: ResourceList,
    /// Of two pools that suit a pod, the one with the greater weight is used.
    pub weight: i32,
    /// The size of a pool that does not follow its pods.
    pub replicas: Option<u32>,
    /// Whether nodes are removed only once they are empty.
    pub consolidates_only_empty: bool,
    /// For how many seconds a node's pods must stay the same before it is removed. `None` is for never.
    pub consolidate_after: Option<u64>,
    /// Whether its `Ready` condition is `False`, so that Karpenter passes it over.
    pub is_unready: bool,
}

/// A cloud's settings for the nodes of some NodePools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeClass {
    /// Which cloud's kind it is.
    pub kind: Kind,
    /// The class's name.
    pub meta: Meta,
    /// The kubelet's settings, where they differ from the image's.
    pub kubelet: Reservations,
    /// Whether the image reserves memory by the limit on pods that the kubelet ends up with, as Bottlerocket does.
    pub reserves_by_max_pods: bool,
    /// Whether the image is one of Windows.
    pub is_windows: bool,
    /// The size of the disk that holds the pods' files.
    pub disk: Option<Quantity>,
    /// The labels of each zone in which the class has found a subnet.
    pub zones: Vec<Labels>,
}

/// A correction of what Karpenter knows of some instance types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeOverlay {
    /// The overlay's name.
    pub meta: Meta,
    /// What the labels of a node must meet for the overlay to apply.
    pub requirements: Vec<Requirement>,
    /// What it does to the price.
    pub price: Option<PriceChange>,
    /// The extended resources that such a node has besides.
    pub capacity: ResourceList,
    /// Of two overlays that apply, the one with the greater weight counts.
    pub weight: i32,
}

/// What a [`NodeOverlay`] does to an hourly price.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PriceChange {
    /// This is the price.
    To(f64),
    /// This is added to it.
    By(f64),
    /// This percentage of it is added to it.
    ByPercent(f64),
}

/// A price is always a number.
impl Eq for PriceChange {}

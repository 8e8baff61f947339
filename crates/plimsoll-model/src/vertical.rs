//! VerticalPodAutoscalers, which the sizer serves as they are.
//!
//! Upstream: `vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1/types.go` in kubernetes/autoscaler.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{Condition, Meta, ObjectReference, Quantity, ResourceList, Str};

/// The name by which a VerticalPodAutoscaler asks for Plimsoll as its recommender.
pub const OWN_RECOMMENDER: &str = "plimsoll";

/// A VerticalPodAutoscaler, which asks for the requests of a workload's pods to follow what they use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerticalPodAutoscaler {
    /// The autoscaler's name and namespace.
    pub meta: Meta,
    /// The `metadata.generation`, which the API server raises with each change of the spec.
    pub generation: Option<i64>,
    /// The workload whose pods are sized.
    pub target_ref: ObjectReference,
    /// The recommender that it names. With none, it is the stock one's.
    pub recommender: Option<Str>,
    /// What may be done to pods.
    pub update_mode: UpdateMode,
    /// How many pods the workload must have before one is evicted.
    pub min_replicas: Option<u32>,
    /// What must all hold before a pod is evicted.
    pub eviction_requirements: Vec<EvictionRequirement>,
    /// The bounds on each container's size.
    pub container_policies: Vec<ContainerPolicy>,
    /// What has been recommended so far.
    pub status: VerticalStatus,
}

/// What a [`VerticalPodAutoscaler`] allows to be done to pods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum UpdateMode {
    /// Nothing is done, and only the status is written.
    Off,
    /// Pods are sized when they are created.
    Initial,
    /// Running pods are evicted too, so that their replacements get the size. `Auto` means the same.
    #[default]
    Recreate,
    /// Running pods are resized in place, and evicted where that cannot be done.
    InPlaceOrRecreate,
    /// Running pods are resized in place, and never evicted.
    InPlace,
}

impl UpdateMode {
    /// Whether running pods may be resized in place.
    pub fn resizes(self) -> bool {
        matches!(self, Self::InPlace | Self::InPlaceOrRecreate)
    }

    /// Whether running pods may be evicted.
    pub fn evicts(self) -> bool {
        matches!(self, Self::Recreate | Self::InPlaceOrRecreate)
    }
}

/// A direction in which one of some resources must change, for an eviction to be worth it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EvictionRequirement {
    /// The names of the resources.
    pub resources: Vec<Str>,
    /// Whether the target must be higher than the request, and not lower.
    pub is_higher: bool,
}

/// One entry of `resourcePolicy.containerPolicies`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerPolicy {
    /// The container's name, or `*` for all that have no entry of their own.
    pub container_name: Str,
    /// Whether the container is left as it is.
    pub is_off: bool,
    /// The least that is requested.
    pub min_allowed: ResourceList,
    /// The most that is requested.
    pub max_allowed: ResourceList,
    /// The resources that are sized. `None` stands for CPU and memory.
    pub controlled_resources: Option<Vec<Str>>,
    /// Whether limits stay as they are, instead of keeping their ratio to the requests.
    pub is_requests_only: bool,
}

impl VerticalPodAutoscaler {
    /// Returns the entry that applies to the container of this name. Entries are not merged.
    pub fn policy_for(&self, container: &str) -> Option<&ContainerPolicy> {
        let named = |name: &str| self.container_policies.iter().find(|policy| policy.container_name == name);
        named(container).or_else(|| named("*"))
    }
}

/// What has been recommended for a [`VerticalPodAutoscaler`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VerticalStatus {
    /// The generation of the spec that this status is about.
    pub observed_generation: Option<i64>,
    /// The entries of `recommendation.containerRecommendations`.
    pub containers: Vec<ContainerRecommendation>,
    /// Whether there is a recommendation, and what stands in its way.
    pub conditions: Vec<Condition>,
}

/// The requests that are recommended for one container.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ContainerRecommendation {
    /// The container's name.
    pub container_name: Str,
    /// What the container should request.
    pub target: BTreeMap<Str, Quantity>,
    /// A container that requests less is too small.
    pub lower_bound: BTreeMap<Str, Quantity>,
    /// A container that requests more is wasteful.
    pub upper_bound: BTreeMap<Str, Quantity>,
    /// The target before policies and LimitRanges have bounded it.
    pub uncapped_target: BTreeMap<Str, Quantity>,
}

//! The objects that admission and preemption consult.

use crate::{Labels, Meta, Requirement, ResourceList, Selector, Str, Toleration};

/// The highest of the built-in priority classes.
pub const NODE_CRITICAL: (&str, i32) = ("system-node-critical", 2_000_001_000);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PriorityClass {
    pub meta: Meta,
    pub value: i32,
    pub global_default: bool,
    pub never_preempts: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuntimeClass {
    pub meta: Meta,
    pub overhead: ResourceList,
    pub node_selector: Labels,
    pub tolerations: Vec<Toleration>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitRange {
    pub meta: Meta,
    pub limits: Vec<LimitRangeItem>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LimitType {
    Container,
    Pod,
    PersistentVolumeClaim,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LimitRangeItem {
    pub kind: LimitType,
    pub min: ResourceList,
    pub max: ResourceList,
    pub default: ResourceList,
    pub default_request: ResourceList,
    pub max_limit_request_ratio: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceQuota {
    pub meta: Meta,
    pub hard: ResourceList,
    /// `status.used`; empty in a manifest.
    pub used: ResourceList,
    /// `scopes` and `scopeSelector`, each with the scope's name as its key.
    pub scopes: Vec<Requirement>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IntOrPercent {
    Int(u32),
    Percent(u32),
}

impl IntOrPercent {
    /// The number that this stands for among `total`, rounded up.
    pub fn of(self, total: u32) -> u32 {
        match self {
            Self::Int(count) => count,
            Self::Percent(percent) => (u64::from(total) * u64::from(percent)).div_ceil(100) as u32,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodDisruptionBudget {
    pub meta: Meta,
    pub selector: Option<Selector>,
    pub min_available: Option<IntOrPercent>,
    pub max_unavailable: Option<IntOrPercent>,
    /// `unhealthyPodEvictionPolicy` is `AlwaysAllow`.
    pub evicts_unhealthy: bool,
    /// `None` in a manifest, which no disruption controller has seen yet.
    pub disruptions_allowed: Option<i32>,
    pub disrupted_pods: Vec<Str>,
}

//! The rules by which a pod asks for, or avoids, nodes and other pods.

use crate::{Requirement, Selector, Str};

pub const NODE_NAME_FIELD: &str = "metadata.name";

/// Holds where all its requirements do. A term with none matches no node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelectorTerm {
    pub match_expressions: Vec<Requirement>,
    /// Requirements on the node's name.
    pub match_fields: Vec<Requirement>,
}

impl NodeSelectorTerm {
    pub fn of_labels(match_expressions: Vec<Requirement>) -> Self {
        Self { match_expressions, match_fields: Vec::new() }
    }

    pub fn of_name(node: &Str) -> Self {
        Self { match_expressions: Vec::new(), match_fields: vec![Requirement::equals(NODE_NAME_FIELD, node.clone())] }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeAffinity {
    /// Any one of the terms must hold.
    pub required: Option<Vec<NodeSelectorTerm>>,
    pub preferred: Vec<Weighted<NodeSelectorTerm>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weighted<T> {
    pub weight: i32,
    pub term: T,
}

/// `podAffinity` or `podAntiAffinity`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodAffinity {
    pub required: Vec<PodAffinityTerm>,
    pub preferred: Vec<Weighted<PodAffinityTerm>>,
}

impl PodAffinity {
    pub fn terms_mut(&mut self) -> impl Iterator<Item = &mut PodAffinityTerm> {
        self.required.iter_mut().chain(self.preferred.iter_mut().map(|weighted| &mut weighted.term))
    }

    pub fn terms(&self) -> impl Iterator<Item = &PodAffinityTerm> {
        self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.term))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    pub label_selector: Option<Selector>,
    pub namespaces: Vec<Str>,
    pub namespace_selector: Option<Selector>,
    pub topology_key: Str,
    /// Admission merges these two into `label_selector`.
    pub match_label_keys: Vec<Str>,
    pub mismatch_label_keys: Vec<Str>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologySpreadConstraint {
    pub max_skew: i32,
    pub topology_key: Str,
    /// `whenUnsatisfiable` is `DoNotSchedule`.
    pub hard: bool,
    pub label_selector: Option<Selector>,
    pub min_domains: i32,
    pub honor_node_affinity: bool,
    pub honor_node_taints: bool,
    pub match_label_keys: Vec<Str>,
}

impl TopologySpreadConstraint {
    /// A constraint with Kubernetes' defaults and no selector.
    pub fn new(topology_key: &str, max_skew: i32, hard: bool) -> Self {
        Self {
            max_skew,
            topology_key: topology_key.into(),
            hard,
            label_selector: None,
            min_domains: 1,
            honor_node_affinity: true,
            honor_node_taints: false,
            match_label_keys: Vec::new(),
        }
    }
}

//! The rules by which a pod asks for, or avoids, nodes and other pods.

use crate::{Node, Requirement, Selector, Str};

/// The one field of a node that `matchFields` may name.
pub const NODE_NAME_FIELD: &str = "metadata.name";

/// The greatest weight that a preferred term may have.
pub const MAX_TERM_WEIGHT: i32 = 100;

/// One of a node selector's `nodeSelectorTerms`. A node matches it if all its requirements hold, and a term with no
/// requirements matches no node.
///
/// Upstream: `staging/src/k8s.io/component-helpers/scheduling/corev1/nodeaffinity/nodeaffinity.go`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeSelectorTerm {
    /// The requirements on the node's labels.
    pub match_expressions: Vec<Requirement>,
    /// The requirements on the node's name.
    pub match_fields: Vec<Requirement>,
}

impl NodeSelectorTerm {
    /// Makes a term that asks only about a node's labels.
    pub fn of_labels(match_expressions: Vec<Requirement>) -> Self {
        Self { match_expressions, match_fields: Vec::new() }
    }

    /// Whether the node meets the term.
    pub fn matches(&self, node: &Node) -> bool {
        *self != Self::default()
            && self.match_expressions.iter().all(|requirement| requirement.matches(&node.meta.labels))
            && self.match_fields.iter().all(|requirement| requirement.accepts(Some(&node.meta.name)))
    }

    /// Makes a term that matches only the node with this name.
    pub fn of_name(node: &Str) -> Self {
        Self { match_expressions: Vec::new(), match_fields: vec![Requirement::equals(NODE_NAME_FIELD, node.clone())] }
    }
}

/// A pod's `affinity.nodeAffinity`, which says on which nodes it must run, and on which it would like to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeAffinity {
    /// The terms of which a node must match at least one. With `None`, every node will do.
    pub required: Option<Vec<NodeSelectorTerm>>,
    /// The terms that raise the score of a node that matches them.
    pub preferred: Vec<Weighted<NodeSelectorTerm>>,
}

/// A preferred term of node affinity or pod affinity, with how much it counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Weighted<T> {
    /// How much the term counts in a node's score, from 1 to 100.
    pub weight: i32,
    /// The condition that the pod would like to hold.
    pub term: T,
}

/// A pod's `podAffinity` or `podAntiAffinity`, which says which other pods it runs near, or keeps away from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodAffinity {
    /// The terms that must all be met before the pod is placed on a node.
    pub required: Vec<PodAffinityTerm>,
    /// The terms that only change a node's score.
    pub preferred: Vec<Weighted<PodAffinityTerm>>,
}

impl PodAffinity {
    /// Returns the required terms and then the preferred ones, for changing them.
    pub fn terms_mut(&mut self) -> impl Iterator<Item = &mut PodAffinityTerm> {
        self.required.iter_mut().chain(self.preferred.iter_mut().map(|weighted| &mut weighted.term))
    }

    /// Returns the required terms and then the preferred ones.
    pub fn terms(&self) -> impl Iterator<Item = &PodAffinityTerm> {
        self.required.iter().chain(self.preferred.iter().map(|weighted| &weighted.term))
    }
}

/// One term of pod affinity or anti-affinity. It picks out a set of pods, and says what counts as near them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodAffinityTerm {
    /// The labels of the pods that the term is about. `None` matches no pod.
    pub label_selector: Option<Selector>,
    /// The namespaces in which to look for pods. If there are none and no `namespace_selector` either, the term looks
    /// in its own pod's namespace.
    pub namespaces: Vec<Str>,
    /// The labels of further namespaces in which to look for pods.
    pub namespace_selector: Option<Selector>,
    /// The node label whose value two nodes must share to count as near each other.
    pub topology_key: Str,
    /// The labels in which the other pods must have this pod's value. Admission merges them into `label_selector`.
    pub match_label_keys: Vec<Str>,
    /// The labels in which the other pods must not have this pod's value. Admission merges them into `label_selector`.
    pub mismatch_label_keys: Vec<Str>,
}

/// One of a pod's `topologySpreadConstraints`, which keeps matching pods evenly spread over domains such as zones.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TopologySpreadConstraint {
    /// The most by which one domain's count of matching pods may exceed that of the emptiest domain.
    pub max_skew: i32,
    /// The node label whose values are the domains.
    pub topology_key: Str,
    /// Whether `whenUnsatisfiable` is `DoNotSchedule`. Otherwise the constraint only changes scores.
    pub hard: bool,
    /// The labels of the pods that are counted. `None` matches no pod.
    pub label_selector: Option<Selector>,
    /// While there are fewer eligible domains than this, the emptiest domain is taken to hold no pods.
    pub min_domains: i32,
    /// Whether `nodeAffinityPolicy` is `Honor`, so that only nodes that the pod's affinity allows are counted.
    pub honor_node_affinity: bool,
    /// Whether `nodeTaintsPolicy` is `Honor`, so that only nodes whose taints the pod tolerates are counted.
    pub honor_node_taints: bool,
    /// The labels in which a counted pod must have this pod's value.
    pub match_label_keys: Vec<Str>,
}

impl TopologySpreadConstraint {
    /// Makes a constraint with Kubernetes' defaults and no selector.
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

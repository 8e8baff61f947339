//! The nodes, with an index from each label and taint to those that have it.
//!
//! Upstream, for what a term matches: `staging/src/k8s.io/component-helpers/scheduling/corev1/nodeaffinity/nodeaffinity.go`.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Effect, Node, NodeSelectorTerm, Operator, Requirement, Selector, Str, Taint};
use slab::Slab;

use super::maps::remove_if;
use crate::id::id_type;
use crate::sets::{Members, NodeId, NodeSet};

static NO_NODES: NodeSet = NodeSet::new();

/// Every node, by its id, its name, its labels and its taints.
#[derive(Default)]
pub(crate) struct Nodes {
    entries: Slab<NodeEntry>,
    ids: HashMap<Str, NodeId>,
    /// The nodes that exist.
    pub(crate) all: NodeSet,
    /// The nodes that are cordoned.
    pub(crate) unschedulable: NodeSet,
    pub(crate) being_removed: NodeSet,
    /// For each label key, the domains that it divides the nodes into.
    topologies: HashMap<Str, Topology>,
    /// The NoSchedule and NoExecute taints.
    pub(crate) hard_taints: HashMap<Taint, Members>,
    /// The PreferNoSchedule taints.
    pub(crate) soft_taints: HashMap<Taint, Members>,
    /// Rises when any node's labels or taints change.
    pub(crate) topology_version: u64,
}

/// Pods and CSINodes can name a node before it arrives and after it goes, so an id can be without its node.
struct NodeEntry {
    name: Str,
    node: Option<Arc<Node>>,
    /// How many objects keep the id in use, the node itself included.
    n_references: u32,
}

id_type! {
    /// The nodes that have one value of a label.
    DomainId
}

/// The domains that one label key divides the nodes into.
#[derive(Default)]
pub(crate) struct Topology {
    /// The nodes that have the label.
    pub(crate) nodes: NodeSet,
    by_value: HashMap<Str, DomainId>,
    domains: Slab<Members>,
    /// For each of `nodes`, its domain.
    by_node: Vec<DomainId>,
}

impl Topology {
    /// The nodes that have the same value of the label as this one.
    pub(crate) fn domain_of(&self, node: NodeId) -> Option<&Members> {
        self.nodes.contains(node).then(|| self.members(self.by_node[node.index()]))
    }

    /// How many domains have a node in `nodes`, counting no further than `enough`.
    pub(crate) fn n_domains(&self, nodes: &NodeSet, enough: usize) -> usize {
        self.domains.iter().filter(|(_, members)| members.intersects(nodes)).take(enough).count()
    }

    fn members(&self, domain: DomainId) -> &Members {
        &self.domains[domain.index()]
    }

    fn insert(&mut self, node: NodeId, value: &Str) {
        let new_domain = || DomainId::new(self.domains.insert(Members::One(node)));
        let domain = *self.by_value.entry(value.clone()).or_insert_with(new_domain);
        self.domains[domain.index()].insert(node);
        if self.by_node.len() <= node.index() {
            self.by_node.resize(node.index() + 1, domain);
        }
        self.by_node[node.index()] = domain;
        self.nodes.set(node, true);
    }

    fn remove(&mut self, node: NodeId, value: &Str) {
        let domain = self.by_node[node.index()];
        let is_empty = self.domains[domain.index()].remove(node);
        if is_empty {
            self.domains.remove(domain.index());
            self.by_value.remove(value);
        }
        self.nodes.set(node, false);
    }
}

impl Nodes {
    /// The id for this name, whether or not the node exists. It stays in use until a matching [`Self::release_id`].
    pub(crate) fn acquire_id(&mut self, name: &Str) -> NodeId {
        let new_id = || NodeId::new(self.entries.insert(NodeEntry { name: name.clone(), node: None, n_references: 0 }));
        let id = *self.ids.entry(name.clone()).or_insert_with(new_id);
        self.acquire_id_again(id);
        id
    }

    pub(super) fn acquire_id_again(&mut self, id: NodeId) {
        self.entries[id.index()].n_references += 1;
    }

    pub(crate) fn release_id(&mut self, id: NodeId) {
        let entry = &mut self.entries[id.index()];
        entry.n_references -= 1;
        if entry.n_references == 0 {
            let entry = self.entries.remove(id.index());
            self.ids.remove(&entry.name);
        }
    }

    /// The id that is in use for this name, whether or not the node exists.
    pub(crate) fn id_of(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    /// How many ids are in use.
    pub(crate) fn n_ids(&self) -> usize {
        self.entries.len()
    }

    /// The node of this name, if it exists.
    pub(crate) fn find(&self, name: &str) -> Option<NodeId> {
        self.id_of(name).filter(|id| self.all.contains(*id))
    }

    /// The node of this name as a set, which is empty if there is no such node.
    pub(crate) fn named(&self, name: &str) -> NodeSet {
        self.find(name).into_iter().collect()
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.entries.get(id.index())?.node.as_ref()
    }

    pub(crate) fn name(&self, id: NodeId) -> &Str {
        &self.entries[id.index()].name
    }

    pub(crate) fn label(&self, id: NodeId, key: &str) -> Option<&Str> {
        self.get(id)?.meta.labels.get(key)
    }

    pub(crate) fn topology(&self, key: &str) -> Option<&Topology> {
        self.topologies.get(key)
    }

    /// The nodes that have a label with this key.
    pub(crate) fn with_key(&self, key: &str) -> &NodeSet {
        self.topology(key).map_or(&NO_NODES, |topology| &topology.nodes)
    }

    /// Gives the id a new node, or with `None` takes its node away, and brings the indexes up to date.
    pub(super) fn replace(&mut self, id: NodeId, new: Option<Arc<Node>>) {
        let old = std::mem::replace(&mut self.entries[id.index()].node, new.clone());
        self.all.set(id, new.is_some());
        self.unschedulable.set_sparingly(id, new.as_ref().is_some_and(|node| node.unschedulable));
        self.being_removed.set_sparingly(id, new.as_ref().is_some_and(|node| node.is_being_removed()));
        if same_topology(old.as_deref(), new.as_deref()) {
            return;
        }
        self.topology_version += 1;
        if let Some(old) = &old {
            self.remove_from_indexes(id, old);
        }
        if let Some(new) = &new {
            self.add_to_indexes(id, new);
        }
    }

    fn taints_like(&mut self, taint: &Taint) -> &mut HashMap<Taint, Members> {
        if taint.effect == Effect::PreferNoSchedule { &mut self.soft_taints } else { &mut self.hard_taints }
    }

    fn add_to_indexes(&mut self, id: NodeId, node: &Node) {
        for (key, value) in node.meta.labels.iter() {
            self.topologies.entry(key.clone()).or_default().insert(id, value);
        }
        for taint in &node.taints {
            self.taints_like(taint).entry(taint.clone()).or_insert(Members::One(id)).insert(id);
        }
    }

    fn remove_from_indexes(&mut self, id: NodeId, node: &Node) {
        for (key, value) in node.meta.labels.iter() {
            remove_if(&mut self.topologies, key.clone(), |topology| {
                topology.remove(id, value);
                topology.by_value.is_empty()
            });
        }
        for taint in &node.taints {
            remove_if(self.taints_like(taint), taint.clone(), |members| members.remove(id));
        }
    }

    /// The nodes whose labels meet the requirement.
    pub(crate) fn meeting(&self, requirement: &Requirement) -> NodeSet {
        // For NotIn and DoesNotExist, these are the nodes that fail.
        let mut found = NodeSet::new();
        if let Some(topology) = self.topology(&requirement.key) {
            match requirement.operator {
                Operator::In | Operator::NotIn => {
                    for domain in requirement.values.iter().filter_map(|value| topology.by_value.get(value)) {
                        topology.members(*domain).add_to(&mut found);
                    }
                }
                Operator::Exists | Operator::DoesNotExist => found.unite(&topology.nodes),
                Operator::Gt | Operator::Lt => {
                    for (value, domain) in &topology.by_value {
                        if requirement.accepts(Some(value)) {
                            topology.members(*domain).add_to(&mut found);
                        }
                    }
                }
            }
        }
        let is_negated = requirement.accepts(None);
        if is_negated { self.all.minus(&found) } else { found }
    }

    pub(crate) fn selected_by(&self, selector: &Selector) -> NodeSet {
        self.meeting_all(&selector.0)
    }

    fn meeting_all(&self, requirements: &[Requirement]) -> NodeSet {
        let mut nodes = self.all.clone();
        for requirement in requirements {
            nodes.intersect(&self.meeting(requirement));
        }
        nodes
    }

    /// The nodes on which any of the terms holds.
    pub(crate) fn matching_any(&self, terms: &[NodeSelectorTerm]) -> NodeSet {
        let mut matching = NodeSet::new();
        for term in non_empty(terms) {
            let mut nodes = self.meeting_all(&term.match_expressions);
            for field in &term.match_fields {
                let named: NodeSet = field.values.iter().filter_map(|name| self.find(name)).collect();
                if field.operator == Operator::In {
                    nodes.intersect(&named);
                } else {
                    nodes.subtract(&named);
                }
            }
            matching.unite(&nodes);
        }
        matching
    }

    /// The nodes on which any of the terms holds if its `matchFields` are overlooked, as they are for a volume.
    pub(crate) fn matching_any_by_labels(&self, terms: &[NodeSelectorTerm]) -> NodeSet {
        let mut matching = NodeSet::new();
        for term in non_empty(terms) {
            matching.unite(&self.meeting_all(&term.match_expressions));
        }
        matching
    }
}

/// Leaves out the terms that require nothing, since those match no node.
fn non_empty(terms: &[NodeSelectorTerm]) -> impl Iterator<Item = &NodeSelectorTerm> {
    terms.iter().filter(|term| !term.match_expressions.is_empty() || !term.match_fields.is_empty())
}

/// Whether a node stays in the same domains, and eligible for the same pods.
pub(super) fn same_topology(old: Option<&Node>, new: Option<&Node>) -> bool {
    match (old, new) {
        (Some(old), Some(new)) => old.meta.labels == new.meta.labels && old.taints == new.taints,
        (None, None) => true,
        (Some(_), None) | (None, Some(_)) => false,
    }
}

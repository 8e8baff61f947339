//! The nodes, with an index from each label, taint and image to those that have it.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Effect, Node, NodeSelectorTerm, Operator, Requirement, Selector, Str, Taint};
use slab::Slab;

use crate::sets::{Members, NodeId, NodeSet};

static NOBODY: NodeSet = NodeSet::new();

#[derive(Default)]
pub(crate) struct Nodes {
    slots: Slab<Slot>,
    by_name: HashMap<Str, NodeId>,
    pub(crate) all: NodeSet,
    pub(crate) unschedulable: NodeSet,
    topologies: HashMap<Str, Topology>,
    pub(crate) hard_taints: HashMap<Taint, Members>,
    pub(crate) soft_taints: HashMap<Taint, Members>,
    /// Each image's size is the one that the first node to hold it reported.
    images: HashMap<Str, (i64, Members)>,
    /// Rises when any node's labels or taints change.
    pub(crate) epoch: u64,
}

/// Pods and CSINodes can name a node before it arrives and after it goes, so a slot can be without its node.
struct Slot {
    name: Str,
    node: Option<Arc<Node>>,
    holds: u32,
}

/// The domains that one label key divides the nodes into.
#[derive(Default)]
pub(crate) struct Topology {
    pub(crate) nodes: NodeSet,
    by_value: HashMap<Str, u32>,
    domains: Slab<Members>,
    domain_of: Vec<u32>,
}

impl Topology {
    pub(crate) fn domain(&self, node: NodeId) -> Option<&Members> {
        self.nodes.contains(node).then(|| &self.domains[self.domain_of[node.index()] as usize])
    }

    /// How many domains have a node in `nodes`, counting no further than `enough`.
    pub(crate) fn n_domains(&self, nodes: &NodeSet, enough: usize) -> usize {
        self.domains.iter().filter(|(_, members)| members.intersects(nodes)).take(enough).count()
    }

    fn with_value(&self, value: &str) -> Option<&Members> {
        self.by_value.get(value).map(|&id| &self.domains[id as usize])
    }

    fn insert(&mut self, node: NodeId, value: &Str) {
        let id = *self.by_value.entry(value.clone()).or_insert_with(|| self.domains.insert(Members::One(node)) as u32);
        self.domains[id as usize].insert(node);
        if self.domain_of.len() <= node.index() {
            self.domain_of.resize(node.index() + 1, 0);
        }
        self.domain_of[node.index()] = id;
        self.nodes.set(node, true);
    }

    fn remove(&mut self, node: NodeId, value: &Str) {
        let id = self.domain_of[node.index()] as usize;
        if self.domains[id].remove(node) {
            self.domains.remove(id);
            self.by_value.remove(value);
        }
        self.nodes.set(node, false);
    }
}

impl Nodes {
    /// The slot for `name`, kept until a matching [`Self::release`].
    pub(crate) fn hold(&mut self, name: &Str) -> NodeId {
        let vacant = || NodeId::new(self.slots.insert(Slot { name: name.clone(), node: None, holds: 0 }));
        let id = *self.by_name.entry(name.clone()).or_insert_with(vacant);
        self.hold_again(id);
        id
    }

    pub(crate) fn hold_again(&mut self, id: NodeId) {
        self.slots[id.index()].holds += 1;
    }

    pub(crate) fn release(&mut self, id: NodeId) {
        self.slots[id.index()].holds -= 1;
        if self.slots[id.index()].holds == 0 {
            self.by_name.remove(&self.slots.remove(id.index()).name);
        }
    }

    pub(crate) fn slot_of(&self, name: &str) -> Option<NodeId> {
        self.by_name.get(name).copied()
    }

    pub(crate) fn find(&self, name: &str) -> Option<NodeId> {
        self.slot_of(name).filter(|id| self.all.contains(*id))
    }

    pub(crate) fn named(&self, name: &str) -> NodeSet {
        self.find(name).into_iter().collect()
    }

    pub(crate) fn get(&self, id: NodeId) -> Option<&Arc<Node>> {
        self.slots.get(id.index())?.node.as_ref()
    }

    pub(crate) fn name(&self, id: NodeId) -> &Str {
        &self.slots[id.index()].name
    }

    pub(crate) fn n_slots(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn label(&self, id: NodeId, key: &str) -> Option<&Str> {
        self.get(id)?.meta.labels.get(key)
    }

    pub(crate) fn topology(&self, key: &str) -> Option<&Topology> {
        self.topologies.get(key)
    }

    pub(crate) fn with_key(&self, key: &str) -> &NodeSet {
        self.topology(key).map_or(&NOBODY, |topology| &topology.nodes)
    }

    pub(crate) fn image(&self, name: &str) -> Option<&(i64, Members)> {
        self.images.get(name)
    }

    /// Puts `node` in the slot, or empties it, and brings the indexes up to date.
    pub(super) fn replace(&mut self, id: NodeId, node: Option<Arc<Node>>) {
        let old = std::mem::replace(&mut self.slots[id.index()].node, node.clone());
        let (old, new) = (old.as_deref(), node.as_deref());
        self.all.set(id, new.is_some());
        self.unschedulable.set(id, new.is_some_and(|node| node.unschedulable));
        if !same_topology(old, new) {
            self.epoch += 1;
            old.inspect(|old| self.unindex(id, old));
            new.inspect(|new| self.index(id, new));
        }
        let (old, new) = (old.map_or(&[][..], |node| &node.images), new.map_or(&[][..], |node| &node.images));
        if old != new {
            for (name, _) in old {
                if self.images.get_mut(name).is_some_and(|(_, members)| members.remove(id)) {
                    self.images.remove(name);
                }
            }
            for (name, size) in new {
                self.images.entry(name.clone()).or_insert((*size, Members::One(id))).1.insert(id);
            }
        }
    }

    fn taints_like(&mut self, taint: &Taint) -> &mut HashMap<Taint, Members> {
        if taint.effect == Effect::PreferNoSchedule { &mut self.soft_taints } else { &mut self.hard_taints }
    }

    fn index(&mut self, id: NodeId, node: &Node) {
        for (key, value) in node.meta.labels.iter() {
            self.topologies.entry(key.clone()).or_default().insert(id, value);
        }
        for taint in &node.taints {
            self.taints_like(taint).entry(taint.clone()).or_insert(Members::One(id)).insert(id);
        }
    }

    fn unindex(&mut self, id: NodeId, node: &Node) {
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

    /// The nodes whose labels meet `requirement`.
    pub(crate) fn meeting(&self, requirement: &Requirement) -> NodeSet {
        let mut found = NodeSet::new();
        if let Some(topology) = self.topology(&requirement.key) {
            match requirement.operator {
                Operator::In | Operator::NotIn => {
                    let domains = requirement.values.iter().filter_map(|value| topology.with_value(value));
                    domains.for_each(|members| members.add_to(&mut found));
                }
                Operator::Exists | Operator::DoesNotExist => found.unite(&topology.nodes),
                Operator::Gt | Operator::Lt => {
                    let accepted = topology.by_value.iter().filter(|(value, _)| requirement.accepts(Some(value)));
                    accepted.for_each(|(_, &id)| topology.domains[id as usize].add_to(&mut found));
                }
            }
        }
        if requirement.accepts(None) { self.all.minus(&found) } else { found }
    }

    pub(crate) fn selected_by(&self, selector: &Selector) -> NodeSet {
        self.meeting_all(&selector.0)
    }

    fn meeting_all(&self, requirements: &[Requirement]) -> NodeSet {
        let mut nodes = self.all.clone();
        requirements.iter().for_each(|requirement| nodes.intersect(&self.meeting(requirement)));
        nodes
    }

    /// The nodes on which any of the terms holds. A volume's affinity looks at labels alone.
    pub(crate) fn matching_any(&self, terms: &[NodeSelectorTerm], labels_only: bool) -> NodeSet {
        let mut matching = NodeSet::new();
        for term in terms.iter().filter(|term| !(term.match_expressions.is_empty() && term.match_fields.is_empty())) {
            let mut nodes = self.meeting_all(&term.match_expressions);
            for field in term.match_fields.iter().filter(|_| !labels_only) {
                let named: NodeSet = field.values.iter().filter_map(|name| self.find(name)).collect();
                if field.operator == Operator::In { nodes.intersect(&named) } else { nodes.subtract(&named) }
            }
            matching.unite(&nodes);
        }
        matching
    }
}

/// Whether a node stays in the same domains, and eligible for the same pods.
pub(super) fn same_topology(old: Option<&Node>, new: Option<&Node>) -> bool {
    old.map(|node| (&node.meta.labels, &node.taints)) == new.map(|node| (&node.meta.labels, &node.taints))
}

/// Changes the value under `key`, and removes it if `change` says that it is spent.
pub(super) fn remove_if<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K, change: impl FnOnce(&mut V) -> bool) {
    if let Entry::Occupied(mut entry) = map.entry(key)
        && change(entry.get_mut())
    {
        entry.remove();
    }
}

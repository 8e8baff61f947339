//! Rules that depend on a node's labels and taints alone, each evaluated once for all the pods that share it.

use foldhash::HashMap;
use plimsoll_model::{Labels, NodeSelectorTerm, PodSpec, Selector, Shared, Str, Toleration};

use super::Nodes;
use crate::sets::NodeSet;

/// Conditions that must all hold.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeRule {
    pub(crate) node_selector: Option<Labels>,
    pub(crate) terms: Option<Vec<NodeSelectorTerm>>,
    /// These tolerate each of the node's NoSchedule and NoExecute taints.
    pub(crate) tolerations: Option<Vec<Toleration>>,
    /// Labels that the node has.
    pub(crate) keys: Vec<Str>,
}

impl NodeRule {
    /// The pod's `nodeSelector` and required node affinity.
    pub(crate) fn affinity_of(spec: &PodSpec) -> Self {
        let node_selector = (!spec.node_selector.is_empty()).then(|| spec.node_selector.clone());
        Self { node_selector, terms: spec.node_affinity.required.clone(), ..Self::default() }
    }

    pub(crate) fn any_of(terms: Vec<NodeSelectorTerm>) -> Self {
        Self { terms: Some(terms), ..Self::default() }
    }

    pub(crate) fn evaluate(&self, nodes: &Nodes) -> NodeSet {
        let mut passing = self
            .node_selector
            .as_ref()
            .map_or_else(|| nodes.all.clone(), |labels| nodes.selected_by(&Selector::from(labels)));
        if let Some(terms) = &self.terms {
            passing.intersect(&nodes.matching_any(terms, false));
        }
        if let Some(tolerations) = &self.tolerations {
            let mut tainted = NodeSet::new();
            let untolerated = nodes.hard_taints.iter().filter(|(taint, _)| !taint.is_tolerated_by(tolerations));
            untolerated.for_each(|(_, members)| members.add_to(&mut tainted));
            passing.subtract(&tainted);
        }
        self.keys.iter().for_each(|key| passing.intersect(nodes.with_key(key)));
        passing
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct RuleId(u32);

#[derive(Default)]
pub(crate) struct NodeRules {
    ids: HashMap<Shared<NodeRule>, RuleId>,
    entries: Vec<Evaluated>,
    last_tolerations: Option<RuleId>,
}

struct Evaluated {
    rule: Shared<NodeRule>,
    passing: NodeSet,
    epoch: u64,
}

impl NodeRules {
    pub(crate) fn intern(&mut self, rule: NodeRule, nodes: &Nodes) -> RuleId {
        *self.ids.entry(rule.into()).or_insert_with_key(|rule| {
            self.entries.push(Evaluated { rule: rule.clone(), passing: rule.evaluate(nodes), epoch: nodes.epoch });
            RuleId(self.entries.len() as u32 - 1)
        })
    }

    /// Every pod has this rule, and most have the same tolerations as the pod before.
    pub(crate) fn intern_tolerations(&mut self, tolerations: &[Toleration], nodes: &Nodes) -> RuleId {
        let same = self
            .last_tolerations
            .filter(|id| self.entries[id.0 as usize].rule.tolerations.as_deref() == Some(tolerations));
        let id = same.unwrap_or_else(|| {
            self.intern(NodeRule { tolerations: Some(tolerations.to_vec()), ..NodeRule::default() }, nodes)
        });
        *self.last_tolerations.insert(id)
    }

    pub(crate) fn refresh(&mut self, id: RuleId, nodes: &Nodes) -> &NodeSet {
        let entry = &mut self.entries[id.0 as usize];
        if entry.epoch != nodes.epoch {
            (entry.passing, entry.epoch) = (entry.rule.evaluate(nodes), nodes.epoch);
        }
        &entry.passing
    }

    /// The nodes that passed when the rule was last refreshed.
    pub(crate) fn get(&self, id: RuleId) -> &NodeSet {
        &self.entries[id.0 as usize].passing
    }
}

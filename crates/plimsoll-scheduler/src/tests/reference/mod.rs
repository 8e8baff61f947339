//! kube-scheduler's decisions, worked out from nothing each time. It shares no code with the engine, only the model.

mod filters;
mod preemption;
mod scores;
mod spread;
mod volumes;

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{
    Labels, Node, NodeSelectorTerm, Object, Operator, PluginArgs, Pod, PodAffinityTerm, ResourceList, Str,
};

use crate::{Plugin, PodId, Reason};
pub(super) use preemption::Eviction;
use spread::Spread;

/// The objects of one kind.
macro_rules! all {
    ($world:expr, $kind:ident) => {
        $world.objects.iter().filter_map(|it| if let plimsoll_model::Object::$kind(it) = it { Some(it) } else { None })
    };
}
use all;

#[derive(Default)]
pub(super) struct World {
    pub(super) nodes: Vec<Arc<Node>>,
    pub(super) pods: Vec<Placed>,
    pub(super) nominated: Vec<Placed>,
    /// Everything but nodes and pods.
    pub(super) objects: Vec<Object>,
}

pub(super) struct Placed {
    pub(super) id: PodId,
    pub(super) pod: Arc<Pod>,
    pub(super) node: Str,
    requests: ResourceList,
    non_zero_requests: ResourceList,
}

impl Placed {
    pub(super) fn new(id: PodId, pod: Arc<Pod>, node: Str) -> Self {
        let spec = pod.held_spec();
        Self { id, pod, node, requests: spec.requests(), non_zero_requests: spec.non_zero_requests() }
    }
}

pub(super) struct Profile {
    pub(super) name: &'static str,
    /// In the order of [`SCORERS`].
    pub(super) weights: [i32; 7],
    pub(super) args: PluginArgs,
}

pub(super) const SCORERS: [Plugin; 7] = [
    Plugin::TaintToleration,
    Plugin::NodeAffinity,
    Plugin::NodeResourcesFit,
    Plugin::PodTopologySpread,
    Plugin::InterPodAffinity,
    Plugin::NodeResourcesBalancedAllocation,
    Plugin::ImageLocality,
];

#[derive(Debug, PartialEq)]
pub(super) enum Verdict {
    /// The weighted scores that are not 0, by plugin.
    Feasible(Vec<(Plugin, i64)>),
    /// With the reasons in order.
    Rejected(Plugin, Vec<Reason>),
    NotTried,
}

#[derive(Debug)]
pub(super) enum Outcome {
    /// To any one of these nodes.
    Bind(Vec<Str>),
    /// With the evictions that tie for best, if any would help.
    Pending(String, Vec<Eviction>),
}

struct Rejection {
    plugin: Plugin,
    reasons: Vec<Reason>,
    /// Unschedulable, as opposed to UnschedulableAndUnresolvable.
    resolvable: bool,
}

/// A pod on a known node, with that node's place in `World::nodes`.
type Resident<'a> = (usize, &'a Placed);

struct Attempt<'a> {
    world: &'a World,
    args: &'a PluginArgs,
    pod: &'a Pod,
    requests: ResourceList,
    residents: Vec<Resident<'a>>,
    hard_spread: Vec<Spread>,
}

impl World {
    pub(super) fn set(&mut self, object: &Object, present: bool) {
        if let Object::Node(node) = object {
            self.nodes.retain(|it| it.meta.name != node.meta.name);
            self.nodes.extend(present.then(|| node.clone()));
        } else {
            self.objects.retain(|it| (it.kind(), it.meta().key()) != (object.kind(), object.meta().key()));
            self.objects.extend(present.then(|| object.clone()));
        }
    }

    /// A verdict for each of `nodes`, and what follows from them.
    pub(super) fn decide(&self, pod: &Pod, profile: &Profile) -> (Vec<Verdict>, Outcome) {
        let refuse =
            |message| (self.nodes.iter().map(|_| Verdict::NotTried).collect(), Outcome::Pending(message, vec![]));
        if self.nodes.is_empty() {
            return refuse("no nodes available to schedule pods".into());
        }
        let residents = self.pods.iter().filter_map(|it| Some((self.position(&it.node)?, it))).collect();
        let (args, requests) = (&profile.args, pod.spec.requests());
        let mut attempt = Attempt { world: self, args, pod, requests, residents, hard_spread: Vec::new() };
        attempt.hard_spread = attempt.spreads(true);
        let named = named_nodes(pod);
        let conflict = named.as_ref().is_some_and(Vec::is_empty).then(|| "pod affinity terms conflict".into());
        if let Some(message) = conflict.or_else(|| attempt.claim_problem()) {
            return refuse(format!("0/{} nodes are available: {message}.", self.nodes.len()));
        }

        let filter = |(i, node): (usize, &Arc<Node>)| match &named {
            Some(names) if !names.contains(&node.meta.name) => {
                Some(Rejection { plugin: Plugin::NodeAffinity, reasons: vec![Reason::NotNamed], resolvable: false })
            }
            _ => attempt.filter(i, &attempt.residents),
        };
        let rejections: Vec<_> = self.nodes.iter().enumerate().map(filter).collect();
        let feasible: Vec<_> = (0..self.nodes.len()).filter(|i| rejections[*i].is_none()).collect();
        let scores = attempt.scores(&feasible, &profile.weights);
        let totals: Vec<i64> = scores.iter().map(|it| it.iter().map(|(_, score)| score).sum()).collect();
        let nominated = pod.status.nominated_node_name.as_ref().and_then(|name| self.position(name));
        let name = |i: usize| self.nodes[i].meta.name.clone();
        let outcome = match (nominated.filter(|i| feasible.contains(i)), totals.iter().max()) {
            (Some(i), _) => Outcome::Bind(vec![name(i)]),
            (None, Some(top)) => {
                Outcome::Bind(feasible.iter().zip(&totals).filter(|it| it.1 == top).map(|it| name(*it.0)).collect())
            }
            (None, None) => attempt.preempt(&rejections.iter().flatten().collect::<Vec<_>>(), nominated),
        };
        let mut scores = scores.into_iter();
        let verdicts = rejections.into_iter().map(|rejection| match rejection {
            Some(Rejection { plugin, mut reasons, .. }) => {
                reasons.sort();
                Verdict::Rejected(plugin, reasons)
            }
            None => Verdict::Feasible(scores.next().unwrap()),
        });
        (verdicts.collect(), outcome)
    }

    fn position(&self, node: &Str) -> Option<usize> {
        self.nodes.iter().position(|it| it.meta.name == *node)
    }

    fn label(&self, node: usize, key: &str) -> Option<&Str> {
        self.nodes[node].meta.labels.get(key)
    }

    fn same_domain(&self, a: usize, b: usize, key: &str) -> bool {
        self.label(a, key).is_some_and(|value| self.label(b, key) == Some(value))
    }

    /// Whether an affinity term that `owner` carries is about `other`.
    fn term_matches(&self, term: &PodAffinityTerm, owner: &Pod, other: &Pod) -> bool {
        let namespace = &other.meta.namespace;
        let in_scope = match &term.namespace_selector {
            None if term.namespaces.is_empty() => *namespace == owner.meta.namespace,
            None => term.namespaces.contains(namespace),
            Some(selector) => {
                let labels = all!(self, Namespace).find(|it| it.name == *namespace).map(|it| it.labels.clone());
                term.namespaces.contains(namespace) || selector.matches(&labels.unwrap_or_default())
            }
        };
        in_scope && term.label_selector.as_ref().is_some_and(|it| it.matches(&other.meta.labels))
    }

    fn summary<'a>(&self, reasons: impl Iterator<Item = &'a Reason>) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        reasons.for_each(|reason| *counts.entry(reason).or_default() += 1);
        let mut parts: Vec<_> = counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        parts.sort();
        format!("0/{} nodes are available: {}.", self.nodes.len(), parts.join(", "))
    }
}

impl Attempt<'_> {
    /// kube-scheduler also tries the incoming pod's own `namespaceSelector` against no labels at all.
    fn own_term_matches(&self, term: &PodAffinityTerm, other: &Pod) -> bool {
        if term.namespace_selector.as_ref().is_some_and(|it| it.matches(&Labels::default())) {
            return term.label_selector.as_ref().is_some_and(|it| it.matches(&other.meta.labels));
        }
        self.world.term_matches(term, self.pod, other)
    }

    fn selects(&self, node: &Node) -> bool {
        let spec = &self.pod.spec;
        spec.node_selector.iter().all(|(key, value)| node.meta.labels.get(key) == Some(value))
            && admits(&spec.node_affinity.required, node)
    }

    fn tolerates(&self, node: &Node) -> bool {
        !node.taints.iter().any(|taint| taint.repels(&self.pod.spec.tolerations))
    }
}

fn on<'a>(node: usize, pods: &[Resident<'a>]) -> Vec<&'a Placed> {
    pods.iter().filter(|it| it.0 == node).map(|it| it.1).collect()
}

fn holds(term: &NodeSelectorTerm, node: &Node) -> bool {
    !(term.match_expressions.is_empty() && term.match_fields.is_empty())
        && term.match_expressions.iter().all(|it| it.matches(&node.meta.labels))
        && term.match_fields.iter().all(|it| it.accepts(Some(&node.meta.name)))
}

fn admits(required: &Option<Vec<NodeSelectorTerm>>, node: &Node) -> bool {
    required.as_ref().is_none_or(|terms| terms.iter().any(|term| holds(term, node)))
}

/// The only nodes to filter, if every required term names some.
fn named_nodes(pod: &Pod) -> Option<Vec<Str>> {
    let mut names = Vec::new();
    for term in pod.spec.node_affinity.required.as_ref()? {
        let fields: Vec<_> = term.match_fields.iter().filter(|it| it.operator == Operator::In).collect();
        let common = fields.first()?.values.iter().filter(|name| fields.iter().all(|it| it.values.contains(name)));
        names.extend(common.cloned());
    }
    Some(names)
}

//! NodeAffinity: `nodeSelector`, required and preferred node affinity, and a profile's `addedAffinity`.

use plimsoll_model::{NodeSelectorTerm, Operator, PodSpec, Selector, Str};

use super::{Plugin, Scored};
use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::failure::Reason;
use crate::profile::Profile;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::{Cluster, NodeRule, RuleId};

pub(crate) struct Compiled {
    /// The only nodes worth filtering, where every required term names its nodes.
    pub(crate) named: Option<Vec<Str>>,
    enforced: Option<RuleId>,
    required: Option<RuleId>,
    preferred: Vec<(RuleId, i64)>,
}

impl Compiled {
    pub(crate) fn rules(&self) -> impl Iterator<Item = RuleId> {
        self.enforced.into_iter().chain(self.required).chain(self.preferred.iter().map(|(rule, _)| *rule))
    }
}

pub(crate) fn compile(spec: &PodSpec, profile: &Profile, cluster: &mut Cluster) -> Compiled {
    let (added, required) = (&profile.args.added_affinity, NodeRule::affinity_of(spec));
    let narrows = profile.pre_filters.contains(&Plugin::NodeAffinity);
    let preferred = added.preferred.iter().chain(&spec.node_affinity.preferred);
    Compiled {
        named: spec.node_affinity.required.as_deref().filter(|_| narrows).and_then(named_nodes),
        enforced: added.required.clone().map(|terms| cluster.intern_rule(NodeRule::any_of(terms))),
        required: (required != NodeRule::default()).then(|| cluster.intern_rule(required)),
        preferred: preferred
            .map(|it| (cluster.intern_rule(NodeRule::any_of(vec![it.term.clone()])), it.weight.into()))
            .collect(),
    }
}

fn named_nodes(terms: &[NodeSelectorTerm]) -> Option<Vec<Str>> {
    let mut names = Vec::new();
    for term in terms {
        let lists =
            || term.match_fields.iter().filter(|field| field.operator == Operator::In).map(|field| &field.values);
        names.extend(lists().next()?.iter().filter(|name| lists().all(|list| list.contains(name))).cloned());
    }
    (!terms.is_empty()).then_some(names)
}

pub(super) fn pre_filter(attempt: &Attempt<'_>) -> Option<String> {
    attempt.class.node_affinity.named.as_ref()?.is_empty().then(|| "pod affinity terms conflict".to_owned())
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let compiled = &attempt.class.node_affinity;
    for (rule, reason) in [(compiled.enforced, Reason::EnforcedAffinity), (compiled.required, Reason::NodeAffinity)] {
        if let Some(rule) = rule {
            sieve.keep(cluster.rules.get(rule), reason);
        }
    }
}

pub(super) fn score(attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let preferred = &attempt.class.node_affinity.preferred;
    if preferred.is_empty() {
        return Scored::Skipped;
    }
    let mut raw = Tiers::uniform(feasible.clone(), 0);
    for (rule, weight) in preferred {
        raw.update(cluster.rules.get(*rule), |sum| sum + weight);
        raw.merge();
    }
    let (_, max) = raw.range();
    Scored::Tiers(raw.map(|sum| 100 * sum / max.max(1)))
}

/// What the node lacks for the selector, and for the required term that it comes closest to.
pub(super) fn causes(reason: &Reason, attempt: &Attempt<'_>, cluster: &Cluster, id: NodeId) -> Vec<Cause> {
    let (spec, Some(node)) = (&attempt.pod.spec, cluster.nodes.get(id)) else { return Vec::new() };
    let (selector, terms) = match reason {
        Reason::EnforcedAffinity => (Selector::default(), &attempt.profile.args.added_affinity.required),
        _ => (Selector::from(&spec.node_selector), &spec.node_affinity.required),
    };
    let unmet_in = |term: &NodeSelectorTerm| -> Vec<_> {
        let labels = term.match_expressions.iter().filter(|it| !it.matches(&node.meta.labels));
        labels.chain(term.match_fields.iter().filter(|it| !it.accepts(Some(&node.meta.name)))).cloned().collect()
    };
    let closest = terms.iter().flatten().map(unmet_in).min_by_key(Vec::len).unwrap_or_default();
    let unmet = selector.0.into_iter().filter(|it| !it.matches(&node.meta.labels)).map(Cause::NodeSelector);
    unmet.chain(closest.into_iter().map(Cause::NodeAffinity)).collect()
}

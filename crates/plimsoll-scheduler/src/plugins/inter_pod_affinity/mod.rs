//! InterPodAffinity obeys the pod's own affinity and anti-affinity terms about placed pods, and their terms about it.
//!
//! Upstream: `filtering.go` and `scoring.go` in `pkg/scheduler/framework/plugins/interpodaffinity`.

#[cfg(test)]
mod reference;

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter, PreScore, Score};
use plimsoll_model::{InterPodAffinityArgs, Pod, PodAffinityTerm, Selector};

use crate::framework::{
    BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, CountedBy, DefaultIn, MAX_SCORE, Scored,
    Setup, Status,
};
use crate::sets::{Counts, NodeId, NodeSet, Tiers};
use crate::state::{ClusterState, PodMatcher, PodQuery, PodRequests, QueryId, ReplicaGroup, TermId, TermKind};

#[derive(Clone, Debug, Default)]
pub(crate) struct InterPodAffinity {
    args: InterPodAffinityArgs,
}

/// The pod's own terms, each as a query of the placed pods.
#[derive(Default)]
pub(crate) struct OwnTerms {
    /// For each required affinity term, the pods that match all of those terms.
    affinity: Vec<QueryId>,
    /// For each required anti-affinity term, the pods that match it.
    anti_affinity: Vec<QueryId>,
    preferred: Vec<Preference>,
    /// Whether the pod matches all its own required affinity terms, and so may be the first of its kind.
    may_be_first: bool,
}

struct Preference {
    query: QueryId,
    /// It is negative for anti-affinity.
    weight: i64,
}

#[derive(Debug, thiserror::Error)]
#[allow(clippy::enum_variant_names, reason = "the variants are also those of `Reason`")]
pub(crate) enum Rejection {
    #[error("node(s) didn't match pod affinity rules")]
    PodAffinity,
    #[error("node(s) didn't match pod anti-affinity rules")]
    PodAntiAffinity,
    #[error("node(s) didn't satisfy existing pods anti-affinity rules")]
    ExistingAntiAffinity,
}

impl Status for Rejection {
    fn code(&self) -> Code {
        match self {
            Self::PodAffinity => Code::UnschedulableAndUnresolvable,
            Self::PodAntiAffinity | Self::ExistingAntiAffinity => Code::Unschedulable,
        }
    }

    /// Even affinity can be met by a pod's going: when the last of its peers goes, a pod may be the first again.
    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Pods]
    }
}

impl BuiltInPlugin for InterPodAffinity {
    const NAME: &'static str = "InterPodAffinity";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter, PreScore, Score];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter, PreScore];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;
    const DEFAULT_WEIGHT: i32 = 2;

    type Rejection = Rejection;
    type PluginState = ();
    type ClassState = OwnTerms;
    /// The terms of placed pods that are about this pod.
    type CycleState = Vec<TermId>;

    fn new(setup: &Setup<'_>) -> Self {
        Self { args: setup.args.inter_pod_affinity.clone() }
    }

    fn compile(&self, pod: &Pod, _: &PodRequests, _: &mut (), cluster: &mut ClusterState) -> OwnTerms {
        let meta = &pod.meta;
        let affinity = &pod.spec.pod_affinity;
        let anti_affinity = &pod.spec.pod_anti_affinity;
        let matcher_of = |term: &PodAffinityTerm| PodMatcher::of_incoming_term(term, &meta.namespace);
        let peer_matchers: Vec<_> = affinity.required.iter().map(matcher_of).collect();
        let namespaces = &cluster.pod_counts.namespaces;
        let may_be_first =
            peer_matchers.iter().all(|matcher| matcher.matches(&meta.namespace, &meta.labels, namespaces));

        let mut query = |matchers, term: &PodAffinityTerm| {
            let topology_key = Some(term.topology_key.clone());
            cluster.intern_query(PodQuery { matchers, topology_key, eligible_nodes: None, skips_terminating: false })
        };
        let mut terms = OwnTerms { may_be_first, ..OwnTerms::default() };
        for term in &affinity.required {
            terms.affinity.push(query(peer_matchers.clone(), term));
        }
        for term in &anti_affinity.required {
            terms.anti_affinity.push(query(vec![matcher_of(term)], term));
        }
        for preferred in &affinity.preferred {
            let query = query(vec![matcher_of(&preferred.term)], &preferred.term);
            terms.preferred.push(Preference { query, weight: preferred.weight.into() });
        }
        for preferred in &anti_affinity.preferred {
            let query = query(vec![matcher_of(&preferred.term)], &preferred.term);
            terms.preferred.push(Preference { query, weight: -i64::from(preferred.weight) });
        }
        terms
    }

    fn start_cycle(&self, pod: &Pod, _: &PodRequests, _: &mut (), cluster: &ClusterState) -> Vec<TermId> {
        cluster.pod_counts.terms_matching(&pod.meta.namespace, &pod.meta.labels)
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let own = context.class_state;
        let counts = &context.cluster.pod_counts;
        // The first pod of a kind that has affinity for itself may go to any domain.
        let is_first = own.may_be_first && own.affinity.iter().all(|query| counts.matching(*query).is_zero());
        for (query, term) in own.affinity.iter().zip(&context.pod.spec.pod_affinity.required) {
            if is_first {
                candidates.keep(context.cluster.nodes.with_key(&term.topology_key), Rejection::PodAffinity);
            } else {
                candidates.keep(&counts.matching(*query).non_zero(), Rejection::PodAffinity);
            }
        }
        for query in &own.anti_affinity {
            candidates.reject(&counts.matching(*query).non_zero(), Rejection::PodAntiAffinity);
        }
        for term in existing_anti_affinity(context) {
            candidates.reject(&counts.term(term).counts.non_zero(), Rejection::ExistingAntiAffinity);
        }
    }

    fn causes(
        &self,
        context: &Context<'_, Self>,
        rejection: &Rejection,
        node: NodeId,
        blocking_pods: &mut BlockingPods,
    ) -> Vec<Cause> {
        let cluster = context.cluster;
        let cause = match rejection {
            Rejection::PodAffinity => unmet_affinity(context, node),
            Rejection::PodAntiAffinity => {
                let mut terms =
                    context.pod.spec.pod_anti_affinity.required.iter().zip(&context.class_state.anti_affinity);
                terms.find_map(|(term, query)| {
                    let pod = blocking_pods.in_domain(CountedBy::Query(*query), &term.topology_key, node, cluster)?;
                    Some(Cause::Avoids { key: term.topology_key.clone(), pod })
                })
            }
            Rejection::ExistingAntiAffinity => existing_anti_affinity(context).find_map(|term| {
                let key = &cluster.pod_counts.term(term).term.topology_key;
                let pod = blocking_pods.in_domain(CountedBy::Term(term), key, node, cluster)?;
                Some(Cause::AvoidedBy { key: key.clone(), pod })
            }),
        };
        cause.into_iter().collect()
    }

    fn awaited_pods(&self, context: &Context<'_, Self>, rejection: &Rejection) -> Vec<Selector> {
        match rejection {
            // A peer must match every term, so the first will do.
            Rejection::PodAffinity => {
                let first = context.pod.spec.pod_affinity.required.first();
                first.and_then(|term| term.label_selector.clone()).into_iter().collect()
            }
            Rejection::PodAntiAffinity | Rejection::ExistingAntiAffinity => Vec::new(),
        }
    }

    fn add_nodes_with_affecting_pods(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {
        let own = context.class_state;
        let counts = &context.cluster.pod_counts;
        for query in own.affinity.iter().chain(&own.anti_affinity) {
            nodes.extend(counts.hosts_of_counted(*query, context.pod.priority()));
        }
        for term in existing_anti_affinity(context) {
            nodes.extend(counts.hosts_of_carriers(term, context.pod.priority()));
        }
    }

    #[inline]
    fn is_affected_by(&self, context: &Context<'_, Self>, group: &ReplicaGroup) -> bool {
        let own = context.class_state;
        group.queries.iter().any(|query| own.affinity.contains(query) || own.anti_affinity.contains(query))
            || group.terms.iter().any(|term| existing_anti_affinity(context).any(|other| other == *term))
    }

    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        let preferred = &context.class_state.preferred;
        if self.args.ignore_preferred_terms_of_existing_pods && preferred.is_empty() {
            return Scored::Skipped;
        }
        let pod_counts = &context.cluster.pod_counts;
        let mut sums = None;
        let mut add = |counts: &Counts, weight: i64| {
            if weight != 0 && !counts.is_zero() {
                counts.add_weighted_to(sums.get_or_insert_with(|| Tiers::uniform(feasible.clone(), 0)), weight);
            }
        };
        for preference in preferred {
            add(pod_counts.matching(preference.query), preference.weight);
        }
        for existing in context.cycle_state.iter().map(|term| pod_counts.term(*term)) {
            match existing.term.kind {
                TermKind::Preferred(weight) => add(&existing.counts, weight.into()),
                TermKind::RequiredAffinity => add(&existing.counts, self.args.hard_pod_affinity_weight.into()),
                TermKind::RequiredAntiAffinity => {}
            }
        }
        let Some(sums) = sums else { return Scored::Skipped };
        let lowest = sums.min();
        let range = sums.max() - lowest;
        let normalise = |sum: i64| (MAX_SCORE as f64 * ((sum - lowest) as f64 / range as f64)) as i64;
        Scored::Tiers(sums.map(|sum| if range > 0 { normalise(sum) } else { 0 }))
    }
}

/// The required anti-affinity terms of placed pods that are about this pod.
fn existing_anti_affinity(context: &Context<'_, InterPodAffinity>) -> impl Iterator<Item = TermId> {
    let is_anti_affinity =
        |id: &TermId| context.cluster.pod_counts.term(*id).term.kind == TermKind::RequiredAntiAffinity;
    context.cycle_state.iter().copied().filter(is_anti_affinity)
}

/// A topology key that the node lacks, or else the first domain of the node's that has no peer.
fn unmet_affinity(context: &Context<'_, InterPodAffinity>, node: NodeId) -> Option<Cause> {
    let cluster = context.cluster;
    let terms = &context.pod.spec.pod_affinity.required;
    if let Some(term) = terms.iter().find(|term| cluster.nodes.label(node, &term.topology_key).is_none()) {
        return Some(Cause::MissingLabel(term.topology_key.clone()));
    }
    let mut with_queries = terms.iter().zip(&context.class_state.affinity);
    let (term, _) = with_queries.find(|(_, query)| cluster.pod_counts.matching(**query).get(node) == 0)?;
    let requirements = terms.iter().flat_map(|term| &term.label_selector).flat_map(|selector| selector.0.clone());
    Some(Cause::NoPeer { key: term.topology_key.clone(), selector: Selector(requirements.collect()) })
}

//! InterPodAffinity: the pod's own terms about placed pods, and their terms about it.

use plimsoll_model::{Pod, PodAffinityTerm, Selector, Str};

use super::Scored;
use crate::attempt::Attempt;
use crate::explanation::{Cause, Witness, Witnesses};
use crate::failure::Reason;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::{Cluster, Force, PodMatcher, Question, QuestionId, TermId};

#[derive(Default)]
pub(crate) struct Compiled {
    /// For each required affinity term, the pods that match all of those terms.
    pub(crate) affinity: Vec<QuestionId>,
    pub(crate) anti_affinity: Vec<QuestionId>,
    preferred: Vec<(QuestionId, i64)>,
    /// The pod matches all its own affinity terms, so it may be the first of its kind.
    may_be_first: bool,
}

pub(crate) fn compile(pod: &Pod, cluster: &mut Cluster) -> Compiled {
    let (meta, affinity, anti_affinity) = (&pod.meta, &pod.spec.pod_affinity, &pod.spec.pod_anti_affinity);
    let matcher = |term: &PodAffinityTerm| PodMatcher::of_incoming_term(term, &meta.namespace);
    let all: Vec<_> = affinity.required.iter().map(matcher).collect();
    let may_be_first = all.iter().all(|it| it.matches(&meta.namespace, &meta.labels, &cluster.census.namespaces));
    let mut ask = |matchers, term: &PodAffinityTerm| {
        cluster.ask(Question {
            matchers,
            topology_key: Some(term.topology_key.clone()),
            eligible: None,
            skip_terminating: false,
        })
    };
    let liked = affinity.preferred.iter().map(|it| (&it.term, it.weight));
    let preferred = liked.chain(anti_affinity.preferred.iter().map(|it| (&it.term, -it.weight)));
    Compiled {
        affinity: affinity.required.iter().map(|term| ask(all.clone(), term)).collect(),
        anti_affinity: anti_affinity.required.iter().map(|term| ask(vec![matcher(term)], term)).collect(),
        preferred: preferred.map(|(term, weight)| (ask(vec![matcher(term)], term), weight.into())).collect(),
        may_be_first,
    }
}

/// The required anti-affinity terms of placed pods that are about this pod.
pub(crate) fn repelling<'a>(attempt: &'a Attempt<'_>, cluster: &'a Cluster) -> impl Iterator<Item = TermId> {
    attempt.held_terms.iter().copied().filter(|id| cluster.census.term(*id).0.force == Force::RequiredAntiAffinity)
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let (compiled, census) = (&attempt.class.pod_affinity, &cluster.census);
    let is_first = compiled.may_be_first && compiled.affinity.iter().all(|id| census.answer(*id).is_zero());
    for (i, question) in compiled.affinity.iter().enumerate() {
        if is_first {
            sieve.keep(
                cluster.nodes.with_key(&attempt.pod.spec.pod_affinity.required[i].topology_key),
                Reason::PodAffinity,
            );
        } else {
            sieve.keep(&census.answer(*question).non_zero(), Reason::PodAffinity);
        }
    }
    for question in &compiled.anti_affinity {
        sieve.reject(&census.answer(*question).non_zero(), Reason::PodAntiAffinity);
    }
    for term in repelling(attempt, cluster) {
        sieve.reject(&census.term(term).1.non_zero(), Reason::ExistingAntiAffinity);
    }
}

pub(super) fn score(attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let (preferred, args, census) = (&attempt.class.pod_affinity.preferred, &attempt.profile.args, &cluster.census);
    if args.ignore_preferred_terms_of_existing_pods && preferred.is_empty() {
        return Scored::Skipped;
    }
    let theirs = attempt.held_terms.iter().map(|id| census.term(*id)).map(|(term, counts)| match term.force {
        Force::Preferred(weight) => (counts, weight.into()),
        Force::RequiredAffinity => (counts, args.hard_pod_affinity_weight.into()),
        Force::RequiredAntiAffinity => (counts, 0),
    });
    let mut raw = None;
    for (counts, weight) in preferred.iter().map(|(id, weight)| (census.answer(*id), *weight)).chain(theirs) {
        if weight != 0 && !counts.is_zero() {
            counts.add_weighted_to(raw.get_or_insert_with(|| Tiers::uniform(feasible.clone(), 0)), weight);
        }
    }
    raw.map_or(Scored::Skipped, |raw| {
        let (min, max) = raw.range();
        Scored::Tiers(
            raw.map(|sum| if max > min { (100.0 * ((sum - min) as f64 / (max - min) as f64)) as i64 } else { 0 }),
        )
    })
}

pub(super) fn causes(
    reason: &Reason,
    attempt: &Attempt<'_>,
    cluster: &Cluster,
    node: NodeId,
    witnesses: &mut Witnesses,
) -> Vec<Cause> {
    let (compiled, spec, census) = (&attempt.class.pod_affinity, &attempt.pod.spec, &cluster.census);
    let mut pod_in = |witness, key: &Str| witnesses.in_domain(witness, key, node, cluster);
    let cause = match reason {
        Reason::PodAffinity => {
            let terms = || spec.pod_affinity.required.iter();
            let unlabelled = terms().find(|term| cluster.nodes.label(node, &term.topology_key).is_none());
            let lonely = terms().zip(&compiled.affinity).find(|(_, id)| census.answer(**id).get(node) == 0);
            let all = terms().flat_map(|term| &term.label_selector).flat_map(|selector| selector.0.clone());
            unlabelled.map(|term| Cause::MissingLabel(term.topology_key.clone())).or_else(|| {
                lonely.map(|(term, _)| Cause::NoPeer {
                    key: term.topology_key.clone(),
                    selector: Selector(all.collect()),
                })
            })
        }
        Reason::PodAntiAffinity => {
            spec.pod_anti_affinity.required.iter().zip(&compiled.anti_affinity).find_map(|(term, id)| {
                Some(Cause::Avoids {
                    pod: pod_in(Witness::Question(*id), &term.topology_key)?,
                    key: term.topology_key.clone(),
                })
            })
        }
        _ => repelling(attempt, cluster).find_map(|id| {
            let key = &census.term(id).0.topology_key;
            Some(Cause::AvoidedBy { pod: pod_in(Witness::Term(id), key)?, key: key.clone() })
        }),
    };
    cause.into_iter().collect()
}

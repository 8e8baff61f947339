//! PodTopologySpread: bounds, or scores, how unevenly matching pods lie across the domains of a label.

use plimsoll_model::{HOSTNAME_LABEL, Operator, Pod, Selector, Str, TopologySpreadConstraint, ZONE_LABEL};

use super::Scored;
use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::failure::Reason;
use crate::profile::Profile;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::{Cluster, NodeRule, PodMatcher, Question, QuestionId, RuleId};

#[derive(Default)]
pub(crate) struct Compiled {
    pub(crate) hard: Vec<Constraint>,
    soft: Vec<Constraint>,
    /// The system's defaults overlook a missing label, where any other constraint gives the node no score.
    pub(crate) system_defaults: bool,
}

pub(crate) struct Constraint {
    /// With `matchLabelKeys`, or the default selector, merged in.
    pub(crate) spec: TopologySpreadConstraint,
    pub(crate) question: QuestionId,
    /// The nodes that make up the domains.
    pub(crate) eligible: RuleId,
    matches_self: bool,
}

pub(crate) fn compile(pod: &Pod, profile: &Profile, cluster: &mut Cluster) -> Compiled {
    let mut constraints = pod.spec.topology_spread_constraints.clone();
    let system_defaults = constraints.is_empty() && profile.args.default_constraints.is_none();
    if constraints.is_empty() {
        let Some(selector) = default_selector(pod, cluster) else { return Compiled::default() };
        constraints = profile.args.default_constraints.clone().unwrap_or_else(|| {
            vec![
                TopologySpreadConstraint::new(HOSTNAME_LABEL, 3, false),
                TopologySpreadConstraint::new(ZONE_LABEL, 5, false),
            ]
        });
        constraints.iter_mut().for_each(|constraint| constraint.label_selector = Some(selector.clone()));
    }
    let mut compile_all = |constraints: Vec<TopologySpreadConstraint>| {
        let keys: Vec<_> = constraints.iter().filter(|_| !system_defaults).map(|it| it.topology_key.clone()).collect();
        let compile_one = |mut spec: TopologySpreadConstraint| {
            if let Some(selector) = &mut spec.label_selector {
                selector.require_own_values(&spec.match_label_keys, Operator::In, &pod.meta.labels);
            }
            let eligible = cluster.intern_rule(NodeRule {
                tolerations: spec.honor_node_taints.then(|| pod.spec.tolerations.clone()),
                keys: keys.clone(),
                ..if spec.honor_node_affinity { NodeRule::affinity_of(&pod.spec) } else { NodeRule::default() }
            });
            // When it scores by host name, kube-scheduler counts a node's own pods, whatever its labels say.
            let by_domain = spec.hard || spec.topology_key != HOSTNAME_LABEL;
            let counted = spec.label_selector.clone().filter(|selector| !selector.is_empty());
            let question = cluster.ask(Question {
                matchers: vec![PodMatcher::within(&pod.meta.namespace, counted)],
                topology_key: by_domain.then(|| spec.topology_key.clone()),
                eligible: by_domain.then_some(eligible),
                skip_terminating: true,
            });
            let matches_self = spec.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.meta.labels));
            Constraint { spec, question, eligible, matches_self }
        };
        constraints.into_iter().map(compile_one).collect()
    };
    let (hard, soft) = constraints.into_iter().partition(|constraint| constraint.hard);
    Compiled { hard: compile_all(hard), soft: compile_all(soft), system_defaults }
}

/// What the pod's Services and its controller all select.
fn default_selector(pod: &Pod, cluster: &mut Cluster) -> Option<Selector> {
    let owner = pod.meta.controller.as_deref().map(|owner| (pod.meta.namespace.clone(), owner.clone()));
    let controller = owner.as_ref().and_then(|owner| cluster.controllers.get(owner));
    cluster.consulted.extend(owner);
    let mut all = Selector::default();
    for selector in cluster.services.selecting(&pod.meta).map(|(selector, ())| selector).chain(controller) {
        selector.0.iter().for_each(|requirement| all.require(requirement.clone()));
    }
    (!all.is_empty()).then_some(all)
}

impl Constraint {
    /// The count in the emptiest domain, which is 0 while there are too few domains.
    fn least(&self, cluster: &Cluster) -> u32 {
        let (eligible, needed) = (cluster.rules.get(self.eligible), self.spec.min_domains.max(1) as usize);
        let n_domains =
            || cluster.nodes.topology(&self.spec.topology_key).map_or(0, |it| it.n_domains(eligible, needed));
        if eligible.is_empty() || (needed > 1 && n_domains() < needed) {
            return 0;
        }
        cluster.census.answer(self.question).min(eligible)
    }

    /// The most matching pods that a domain may hold and still take this one.
    fn limit(&self, least: u32) -> u64 {
        u64::from(least) + self.spec.max_skew.max(1) as u64 - u64::from(self.matches_self)
    }
}

/// A required spread that the pods on nodes break.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skew {
    pub topology_key: Str,
    pub skew: u32,
    pub max_skew: i32,
}

pub(crate) fn skews(spread: &Compiled, cluster: &Cluster) -> Vec<Skew> {
    let broken = spread.hard.iter().filter_map(|it| {
        let (counts, eligible) = (cluster.census.answer(it.question), cluster.rules.get(it.eligible));
        let (least, max_skew) = (it.least(cluster), it.spec.max_skew);
        let most = counts
            .above(eligible, u64::from(least) + max_skew.max(1) as u64)
            .iter()
            .map(|node| counts.get(node))
            .max()?;
        Some(Skew { topology_key: it.spec.topology_key.clone(), skew: most - least, max_skew })
    });
    broken.collect()
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    for constraint in &attempt.class.spread.hard {
        sieve.keep(cluster.nodes.with_key(&constraint.spec.topology_key), Reason::SpreadLabel);
        let limit = constraint.limit(constraint.least(cluster));
        sieve.reject(&cluster.census.answer(constraint.question).above(&sieve.alive, limit), Reason::Spread);
    }
}

pub(super) fn score(attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let Compiled { soft, system_defaults, .. } = &attempt.class.spread;
    if soft.is_empty() {
        return Scored::Skipped;
    }
    let mut scored = feasible.clone();
    for constraint in soft.iter().filter(|_| !system_defaults) {
        scored.intersect(cluster.nodes.with_key(&constraint.spec.topology_key));
    }
    let mut raw = Tiers::uniform(scored.clone(), 0.0);
    for Constraint { spec, question, .. } in soft {
        let Some(topology) = cluster.nodes.topology(&spec.topology_key) else { continue };
        let n_domains = match spec.topology_key.as_str() {
            HOSTNAME_LABEL => scored.len(),
            _ => topology.n_domains(&scored, usize::MAX) + usize::from(!scored.is_subset(&topology.nodes)),
        };
        let (weight, slack) = (((n_domains + 2) as f64).ln(), f64::from(spec.max_skew - 1));
        let costs =
            cluster.census.answer(*question).tiers(&scored.and(&topology.nodes)).map(|n| f64::from(n) * weight + slack);
        raw.combine(&costs, 0.0, |sum, cost| sum + cost);
    }
    let raw = raw.map(|sum| sum.round() as i64);
    let (min, max) = raw.range();
    let mut scores = raw.map(|sum| if max == 0 { 100 } else { 100 * (max + min - sum) / max });
    scores.push(feasible.minus(&scored), 0);
    Scored::Tiers(scores)
}

pub(super) fn causes(attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let broken = attempt.class.spread.hard.iter().filter_map(|constraint| {
        let (spec, key) = (&constraint.spec, constraint.spec.topology_key.clone());
        let Some(domain) = cluster.nodes.label(node, &key).cloned() else { return Some(Cause::MissingLabel(key)) };
        let (count, least) = (cluster.census.answer(constraint.question).get(node), constraint.least(cluster));
        (u64::from(count) > constraint.limit(least)).then_some(Cause::Skew {
            key,
            domain,
            count,
            least,
            max_skew: spec.max_skew,
        })
    });
    broken.take(1).collect()
}

//! DefaultPreemption: the node where evicting pods of lower priority does the least harm.
//!
//! kube-scheduler stops at a sample of candidates on a large cluster. Here every node is considered.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::Plugin;
use crate::attempt::Attempt;
use crate::failure::{Preemption, Reason, Rejections};
use crate::plugins::node_resources::Room;
use crate::sets::{NodeId, NodeSet};
use crate::sieve::Sieve;
use crate::state::{Cluster, Ledger, PodId};

/// `failed` is the recorded sieve in which no node survived.
pub(crate) fn preempt(attempt: &Attempt<'_>, cluster: &mut Cluster, failed: &Sieve) -> Preemption {
    if !attempt.profile.preempts {
        return Preemption::Disabled;
    }
    if attempt.pod.spec.never_preempts {
        return Preemption::PolicyNever;
    }
    let resolvable = cluster.nodes.all.minus(&failed.unresolvable);
    let is_lower = |cluster: &Cluster, id: PodId| cluster.placed(id).priority < attempt.class.priority;
    let nominated = attempt.pod.status.nominated_node_name.as_ref().and_then(|name| cluster.nodes.find(name));
    let earlier_victim = |id: &PodId| {
        let pod = &cluster.placed(*id).pod;
        is_lower(cluster, *id) && pod.meta.terminating && pod.status.preempted
    };
    if nominated.is_some_and(|node| resolvable.contains(node) && cluster.pods_on(node).iter().any(earlier_victim)) {
        return Preemption::AwaitingVictims;
    }

    let mut still = Rejections { n_nodes: cluster.nodes.all.len(), counts: Vec::new() };
    still.add(&Reason::PreemptionNotHelpful, failed.unresolvable.len());
    let (mut n_tried, mut best) = (0, None::<Candidate>);
    if cluster.census.has_priority_below(attempt.class.priority) {
        let fit_for_the_rest = attempt.sift(cluster, resolvable.clone(), Room::Unlimited, false).alive;
        let reserved: NodeSet = attempt.rivals(cluster).map(|id| cluster.placed(id).node).collect();
        for node in resolvable.iter() {
            let lower: Vec<_> = cluster.pods_on(node).iter().copied().filter(|id| is_lower(cluster, *id)).collect();
            let Some(lowest) = lower.iter().map(|id| cluster.placed(*id).priority).min() else { continue };
            n_tried += 1;
            if best.as_ref().is_some_and(|best| best.harm.n_budget_violations == 0 && best.harm.top_priority < lowest) {
                continue;
            }
            let ledger = cluster.resources.ledger(node).clone();
            let (rest, has_rivals) = (Some(fit_for_the_rest.contains(node)), reserved.contains(node));
            let trial = Trial { attempt, cluster, node, ledger, rest, has_rivals };
            // Why a node is of no use matters only while no other is.
            if let Some(candidate) = trial.select_victims(lower, best.is_none().then_some(&mut still))
                && best.as_ref().is_none_or(|best| candidate.harm < best.harm)
            {
                best = Some(candidate);
            }
        }
    }
    still.add(&Reason::NoVictims, resolvable.len() - n_tried);
    best.map_or(Preemption::Useless(still), |Candidate { node, victims, harm }| Preemption::Evict {
        node,
        victims,
        n_budget_violations: harm.n_budget_violations,
    })
}

struct Candidate {
    node: NodeId,
    victims: Vec<PodId>,
    harm: Harm,
}

/// Compared field by field; less is better.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Harm {
    n_budget_violations: usize,
    top_priority: i32,
    priority_sum: i64,
    n_victims: usize,
    /// Of the longest-running victim with the top priority.
    start_time: Reverse<i64>,
}

/// One node with some of its pods supposed gone. The cluster is as it was when the trial ends.
struct Trial<'a, 'b> {
    attempt: &'a Attempt<'b>,
    cluster: &'a mut Cluster,
    node: NodeId,
    ledger: Ledger,
    /// Whether the filters other than NodeResourcesFit pass, if nothing that they look at has changed since.
    rest: Option<bool>,
    has_rivals: bool,
}

impl Trial<'_, '_> {
    fn suppose(&mut self, pod: PodId, delta: i32) {
        if self.attempt.suppose(self.cluster, &mut self.ledger, pod, delta) {
            self.rest = None;
        }
    }

    fn fits(&mut self) -> bool {
        let (attempt, node) = (self.attempt, self.node);
        if self.has_rivals {
            return !attempt.filter_node(self.cluster, node, &self.ledger, false).alive.is_empty();
        }
        let has_room = self.ledger.has_pod_room() && attempt.class.shape.fits(&self.ledger);
        let rest = || !attempt.sift(self.cluster, NodeSet::only(node), Room::Unlimited, false).alive.is_empty();
        (has_room || !attempt.profile.filters.contains(&Plugin::NodeResourcesFit))
            && *self.rest.get_or_insert_with(rest)
    }

    /// Takes all of `lower` away, then puts back as many as can stay: first those that a budget protects.
    fn select_victims(mut self, mut lower: Vec<PodId>, still: Option<&mut Rejections>) -> Option<Candidate> {
        lower.iter().for_each(|pod| self.suppose(*pod, -1));
        if !self.fits() {
            if let Some(still) = still {
                still.add_all(&self.attempt.filter_node(self.cluster, self.node, &self.ledger, true).fallen);
            }
            lower.iter().for_each(|pod| self.suppose(*pod, 1));
            return None;
        }
        lower.sort_by_key(|pod| importance(self.cluster, *pod));
        let (protected, others) = split_by_budgets(self.cluster, lower);
        let mut must_go = |pod: &PodId| {
            self.suppose(*pod, 1);
            let in_the_way = !self.fits();
            if in_the_way {
                self.suppose(*pod, -1);
            }
            in_the_way
        };
        let mut victims: Vec<_> = protected.into_iter().filter(&mut must_go).collect();
        let n_budget_violations = victims.len();
        victims.extend(others.into_iter().filter(must_go));
        victims.iter().for_each(|pod| self.suppose(*pod, 1));

        victims.sort_by_key(|pod| importance(self.cluster, *pod));
        let (Reverse(top_priority), start_time) = importance(self.cluster, *victims.first()?);
        let priority_sum = victims.iter().map(|pod| i64::from(self.cluster.placed(*pod).priority) + (1 << 31)).sum();
        let harm = Harm {
            n_budget_violations,
            top_priority,
            priority_sum,
            n_victims: victims.len(),
            start_time: Reverse(start_time),
        };
        Some(Candidate { node: self.node, victims, harm })
    }
}

/// Sorts the most important first. A pod that has not started counts as starting now.
fn importance(cluster: &Cluster, pod: PodId) -> (Reverse<i32>, i64) {
    let placed = cluster.placed(pod);
    (Reverse(placed.priority), placed.pod.status.start_time.unwrap_or(i64::MAX))
}

/// The pods whose eviction, in this order, would overdraw a disruption budget, and the rest.
fn split_by_budgets(cluster: &Cluster, pods: Vec<PodId>) -> (Vec<PodId>, Vec<PodId>) {
    let mut left = HashMap::default();
    pods.into_iter().partition(|id| {
        let meta = &cluster.placed(*id).pod.meta;
        let budgets = cluster.budgets.selecting(meta).map(|(_, budget)| budget);
        let charged = budgets.filter(|budget| !meta.labels.is_empty() && !budget.disrupted_pods.contains(&meta.name));
        charged.fold(false, |overdrawn, budget| {
            let left = left.entry(budget.meta.key()).or_insert(i64::from(budget.disruptions_allowed.unwrap_or(0)));
            *left -= 1;
            overdrawn || *left < 0
        })
    })
}

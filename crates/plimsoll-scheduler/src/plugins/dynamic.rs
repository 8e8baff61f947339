//! Dynamic, of Crane-scheduler: rejects a node whose recent usage is over a limit, and prefers the one with the least.
//!
//! The pod plays no part, so the answers are ready in `state/ratings.rs`.

use plimsoll_model::{Str, format_str};

use super::Scored;
use crate::Reason;
use crate::attempt::Attempt;
use crate::explanation::Cause;
use crate::sets::{NodeId, NodeSet, Tiers};
use crate::sieve::Sieve;
use crate::state::Cluster;

/// The metric that the node is over the limit of, its figure, and the limit.
fn excess<'a>(attempt: &Attempt<'a>, cluster: &Cluster, node: NodeId) -> Option<(&'a Str, f64, f64)> {
    let policy = attempt.profile.policy();
    let (i, usage) = cluster.ratings.table(policy)?.nodes[node.index()].excess?;
    Some((&policy.predicate[i].0, usage, policy.predicate[i].1))
}

pub(super) fn filter(attempt: &Attempt<'_>, cluster: &Cluster, sieve: &mut Sieve) {
    let is_daemon = attempt.pod.meta.controller.as_ref().is_some_and(|owner| owner.kind == "DaemonSet");
    let Some(table) = cluster.ratings.table(attempt.profile.policy()).filter(|_| !is_daemon) else { return };
    if sieve.is_recording() {
        for node in sieve.alive.and(&table.overloaded).iter() {
            let Some((metric, ..)) = excess(attempt, cluster, node) else { continue };
            let names = (metric.clone(), cluster.nodes.name(node).clone());
            sieve.record(NodeSet::only(node), Reason::Overloaded(names.into()));
        }
    }
    sieve.alive.subtract(&table.overloaded);
}

pub(super) fn score(attempt: &Attempt<'_>, cluster: &Cluster, feasible: &NodeSet) -> Scored {
    let Some(table) = cluster.ratings.table(attempt.profile.policy()) else { return Scored::Skipped };
    let mut tiers = Tiers::uniform(NodeSet::new(), 0);
    for (score, nodes) in table.by_score.iter().enumerate().rev().filter(|(_, nodes)| nodes.intersects(feasible)) {
        tiers.push(nodes.and(feasible), score as i64);
    }
    Scored::Tiers(tiers)
}

pub(super) fn causes(attempt: &Attempt<'_>, cluster: &Cluster, node: NodeId) -> Vec<Cause> {
    let cause = |(metric, usage, limit): (&Str, f64, f64)| Cause::Figure {
        metric: metric.clone(),
        value: format_str!("{usage}"),
        limit: format_str!("{limit}"),
    };
    Vec::from_iter(excess(attempt, cluster, node).map(cause))
}

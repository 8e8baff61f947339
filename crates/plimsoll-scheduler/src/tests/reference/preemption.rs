use std::cmp::Reverse;

use plimsoll_model::{Pod, Str};

use super::{Attempt, Outcome, Placed, Rejection, all, on};
use crate::{PodId, Reason};

#[derive(Debug, PartialEq)]
pub(crate) struct Eviction {
    pub(crate) node: Str,
    /// Most important first.
    pub(crate) victims: Vec<PodId>,
    pub(crate) n_budget_violations: usize,
}

fn importance(it: &&Placed) -> (Reverse<i32>, i64) {
    (Reverse(it.pod.priority()), it.pod.status.start_time.unwrap_or(i64::MAX))
}

impl<'a> Attempt<'a> {
    /// `rejections` has an entry for every node.
    pub(super) fn preempt(&self, rejections: &[&Rejection], nominated: Option<usize>) -> Outcome {
        let message = self.world.summary(rejections.iter().flat_map(|it| &it.reasons));
        let give_up = |why: &str| Outcome::Pending(format!("{message} preemption: {why}"), Vec::new());
        let is_leaving = |it: &&Placed| it.pod.meta.terminating && it.pod.status.preempted;
        if self.pod.spec.never_preempts {
            return give_up("not eligible due to preemptionPolicy=Never.");
        } else if nominated.is_some_and(|node| rejections[node].resolvable && self.lesser(node).iter().any(is_leaving))
        {
            return give_up("not eligible due to a terminating pod on the nominated node.");
        }
        let (mut candidates, mut reasons) = (Vec::new(), Vec::new());
        for (node, rejection) in rejections.iter().enumerate() {
            match if rejection.resolvable { self.victims(node) } else { Err(vec![Reason::PreemptionNotHelpful]) } {
                Ok(candidate) => candidates.push(candidate),
                Err(more) => reasons.extend(more),
            }
        }
        let cost = |(victims, n_violations): &(Vec<&Placed>, usize)| {
            let sum: i64 = victims.iter().map(|it| i64::from(it.pod.priority()) + (1 << 31)).sum();
            let (Reverse(top_priority), start) = importance(&victims[0]);
            (*n_violations, top_priority, sum, victims.len(), Reverse(start))
        };
        let Some(least) = candidates.iter().map(cost).min() else {
            return give_up(&self.world.summary(reasons.iter()));
        };
        let best =
            candidates.into_iter().filter(|it| cost(it) == least).map(|(victims, n_budget_violations)| Eviction {
                node: victims[0].node.clone(),
                victims: victims.iter().map(|it| it.id).collect(),
                n_budget_violations,
            });
        Outcome::Pending(message, best.collect())
    }

    /// The node's pods of lower priority, most important first.
    fn lesser(&self, node: usize) -> Vec<&'a Placed> {
        let mut pods = on(node, &self.residents);
        pods.retain(|it| it.pod.priority() < self.pod.priority());
        pods.sort_by_key(importance);
        pods
    }

    /// The pods to evict and how many of them break a budget, or why evicting does not help.
    fn victims(&self, node: usize) -> Result<(Vec<&'a Placed>, usize), Vec<Reason>> {
        let lesser = self.lesser(node);
        if lesser.is_empty() {
            return Err(vec![Reason::NoVictims]);
        }
        let mut staying = self.residents.clone();
        staying.retain(|(at, it)| *at != node || it.pod.priority() >= self.pod.priority());
        if let Some(rejection) = self.filter(node, &staying) {
            return Err(rejection.reasons);
        }
        let mut budgets: Vec<_> =
            all!(self.world, PodDisruptionBudget).map(|it| (it, it.disruptions_allowed.unwrap())).collect();
        let mut violates = |Pod { meta, .. }: &Pod| {
            let mut is_overdrawn = false;
            for (budget, allowed) in &mut budgets {
                if budget.meta.namespace == meta.namespace
                    && !meta.labels.is_empty()
                    && budget.selector.as_ref().is_some_and(|it| !it.is_empty() && it.matches(&meta.labels))
                    && !budget.disrupted_pods.contains(&meta.name)
                {
                    *allowed -= 1;
                    is_overdrawn |= *allowed < 0;
                }
            }
            is_overdrawn
        };
        let (violating, others): (Vec<_>, Vec<_>) = lesser.into_iter().partition(|it| violates(&it.pod));
        let (mut victims, mut n_violations) = (Vec::new(), 0);
        for (i, pod) in violating.iter().chain(&others).enumerate() {
            staying.push((node, pod));
            if self.filter(node, &staying).is_some() {
                staying.pop();
                victims.push(*pod);
                n_violations += usize::from(i < violating.len());
            }
        }
        victims.sort_by_key(importance);
        Ok((victims, n_violations))
    }
}

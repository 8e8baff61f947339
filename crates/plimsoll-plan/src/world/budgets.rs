//! The disruption controller: how many more pods each budget lets go.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Meta, Object, PodDisruptionBudget, Str};
use plimsoll_scheduler::Scheduler;

use super::{State, Tracked};

/// By namespace, each budget and whether its status comes from a cluster.
pub(super) struct Budgets(HashMap<Str, Vec<(PodDisruptionBudget, bool)>>);

impl Budgets {
    pub(super) fn new(objects: &[Object]) -> Self {
        let mut budgets = HashMap::<_, Vec<_>>::default();
        for object in objects {
            if let Object::PodDisruptionBudget(budget) = object {
                let entry = (PodDisruptionBudget::clone(budget), budget.disruptions_allowed.is_some());
                budgets.entry(budget.meta.namespace.clone()).or_default().push(entry);
            }
        }
        Self(budgets)
    }

    /// Gives a status to the budgets that have none from a cluster. The pods on nodes count as healthy.
    pub(super) fn estimate(&mut self, pods: &[Tracked], scheduler: &mut Scheduler) {
        if self.0.values().flatten().all(|(_, observed)| *observed) {
            return;
        }
        let mut kinds = HashMap::<_, HashMap<_, [u32; 2]>>::default();
        for Tracked { pod, state, .. } in pods.iter().filter(|tracked| !tracked.pod.meta.terminating) {
            let [expected, healthy] =
                kinds.entry(&pod.meta.namespace).or_default().entry(&pod.meta.labels).or_default();
            (*expected, *healthy) = (*expected + 1, *healthy + u32::from(matches!(state, State::Bound(_))));
        }
        for (budget, _) in self.0.values_mut().flatten().filter(|(_, observed)| !observed) {
            let selected = kinds.get(&budget.meta.namespace).into_iter().flatten();
            let selected = selected.filter(|(labels, _)| budget.selector.as_ref().is_some_and(|it| it.matches(labels)));
            let [expected, healthy] = selected.fold([0, 0], |sum, (_, more)| [sum[0] + more[0], sum[1] + more[1]]);
            let desired = match (budget.max_unavailable, budget.min_available) {
                (Some(unavailable), _) => expected.saturating_sub(unavailable.of(expected)),
                (None, available) => available.map_or(0, |available| available.of(expected)),
            };
            budget.disruptions_allowed = Some(healthy.saturating_sub(desired) as i32);
            scheduler.apply(&Object::PodDisruptionBudget(Arc::new(budget.clone())));
        }
    }

    /// Takes an evicted pod off the budgets that select it.
    pub(super) fn charge(&mut self, pod: &Meta, scheduler: &mut Scheduler) {
        for (budget, _) in self.0.get_mut(&pod.namespace).into_iter().flatten() {
            if budget.disruptions_allowed > Some(0)
                && budget.selector.as_ref().is_some_and(|it| it.matches(&pod.labels))
            {
                budget.disruptions_allowed = budget.disruptions_allowed.map(|allowed| allowed - 1);
                scheduler.apply(&Object::PodDisruptionBudget(Arc::new(budget.clone())));
            }
        }
    }
}

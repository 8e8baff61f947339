//! The disruption budgets, as preemption reads them.
//!
//! Upstream: `filterPodsWithPDBViolation` in `pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go`.

use std::cell::Cell;
use std::sync::Arc;

use plimsoll_model::{Meta, PodDisruptionBudget, Selector};
use slab::Slab;

use crate::id::id_type;
use crate::state::Selecting;

id_type! {
    /// A budget, for as long as it has the same selector.
    pub(super) BudgetId
}

/// The PodDisruptionBudgets, found from a pod.
#[derive(Default)]
pub(super) struct Budgets {
    all: Slab<Budget>,
    ids: Selecting<BudgetId>,
    /// Rises whenever a pod may have come to have other budgets.
    pub(super) version: u64,
}

struct Budget {
    object: Arc<PodDisruptionBudget>,
    /// The most evictions that have been charged to the budget for any one node. While it allows so many, the exact
    /// number protects no pod.
    most_charged: Cell<i32>,
}

fn n_allowed(budget: &PodDisruptionBudget) -> i32 {
    budget.disruptions_allowed.unwrap_or(0)
}

impl Budgets {
    /// Adds, replaces or removes a budget. Returns the selectors of the pods whose protection this may have changed.
    pub(super) fn set(&mut self, object: &Arc<PodDisruptionBudget>, is_present: bool) -> Vec<Selector> {
        let key = object.meta.key();
        // Preemption takes an empty selector to select nothing, unlike eviction.
        let selector = object.selector.as_ref().filter(|selector| is_present && !selector.is_empty());
        let old_id = self.ids.get(&key).copied();
        if let Some(id) = old_id
            && let Some(selector) = selector.filter(|selector| self.ids.selector(&key) == Some(selector))
        {
            let budget = &mut self.all[id.index()];
            let old = std::mem::replace(&mut budget.object, object.clone());
            let is_ample = n_allowed(&old).min(n_allowed(object)) >= budget.most_charged.get();
            let protects_the_same =
                (is_ample || n_allowed(&old) == n_allowed(object)) && old.disrupted_pods == object.disrupted_pods;
            return if protects_the_same { Vec::new() } else { vec![selector.clone()] };
        }
        let selectors = self.ids.selector(&key).into_iter().chain(selector).cloned().collect();
        if let Some(id) = old_id {
            self.all.remove(id.index());
        }
        let mut add = || BudgetId::new(self.all.insert(Budget { object: object.clone(), most_charged: Cell::new(0) }));
        self.ids.set(key, selector.map(|selector| (selector.clone(), add())));
        self.version += 1;
        selectors
    }

    /// The budgets of a pod. kube-scheduler takes none to select a pod without labels.
    pub(super) fn of(&self, pod: &Meta) -> Vec<BudgetId> {
        self.ids.selecting(pod).filter(|_| !pod.labels.is_empty()).map(|(_, id)| *id).collect()
    }

    /// Starts to charge the evictions from one node.
    pub(super) fn charges(&self) -> Charges<'_> {
        Charges { budgets: self, charged: Vec::new() }
    }
}

/// The evictions from one node that have been charged so far.
pub(super) struct Charges<'a> {
    budgets: &'a Budgets,
    /// A budget is here once for each.
    charged: Vec<BudgetId>,
}

impl Charges<'_> {
    /// Charges the pod's eviction to each of its budgets, and returns whether that overdraws any.
    pub(super) fn overdraws(&mut self, pod: &Meta, budgets: &[BudgetId]) -> bool {
        let mut is_overdrawn = false;
        for &id in budgets {
            let budget = &self.budgets.all[id.index()];
            // The budget's status has counted such a pod already.
            if budget.object.disrupted_pods.contains(&pod.name) {
                continue;
            }
            self.charged.push(id);
            let n_charged = self.charged.iter().filter(|other| **other == id).count() as i32;
            budget.most_charged.update(|most| most.max(n_charged));
            is_overdrawn |= n_charged > n_allowed(&budget.object);
        }
        is_overdrawn
    }
}

//! Disruption budgets: the controller that works out their status, and the Eviction API that goes by it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::*;
use plimsoll_scheduler::Selecting;

use crate::ids::{BudgetIndex, WorkloadIndex};
use crate::pod::ClusterPod;
use crate::report::{BudgetFault, Denial};

/// Gives what a workload's `scale` subresource says, if it has one.
pub(crate) type Scales<'a> = &'a dyn Fn(WorkloadIndex) -> Option<u32>;

/// Every budget, with counts that follow the pods as they change.
#[derive(Default)]
pub(crate) struct Budgets {
    all: Vec<Budget>,
    by_key: HashMap<Key, BudgetIndex>,
    selectors: Selecting<BudgetIndex>,
    /// The budgets of whose status the scheduler has an old copy.
    stale: BTreeSet<BudgetIndex>,
}

struct Budget {
    object: Arc<PodDisruptionBudget>,
    /// A deleted budget goes on counting its pods, so that a trial can bring it back at no cost.
    is_deleted: bool,
    n_healthy: u32,
    /// How many of the selected pods each workload has, with those that have finished or are being deleted.
    n_pods_by_owner: BTreeMap<WorkloadIndex, u32>,
    /// The `disruptionsAllowed` that the scheduler has been told last.
    n_allowed_told: Option<i32>,
    /// What the cluster's own status has said beyond what the input's pods account for.
    trusted: Option<TrustedStatus>,
}

struct TrustedStatus {
    /// The budget as it was then. The status says nothing of one with other limits or another selector.
    object: Arc<PodDisruptionBudget>,
    /// How many more evictions it allowed than were worked out. It differs from 0 where a dump is partial.
    n_allowed_unseen: i64,
    /// The message of a failed sync for which the input shows no cause.
    failure: Option<Str>,
}

/// Why the Eviction API refuses.
pub(crate) enum Refused {
    Denied(Denial),
    /// This budget selects pods of an owner that has no size. The cluster knows which pods those are.
    NoScale {
        budget: BudgetIndex,
        key: Key,
        owner: WorkloadIndex,
    },
}

impl Budget {
    fn trusted(&self) -> Option<&TrustedStatus> {
        self.trusted.as_ref().filter(|trusted| {
            let then = &trusted.object;
            then.selector == self.object.selector
                && then.min_available == self.object.min_available
                && then.max_unavailable == self.object.max_unavailable
        })
    }

    /// Whether the budget is worked out from the sizes of its pods' owners.
    fn needs_scales(&self) -> bool {
        self.object.max_unavailable.is_some() || matches!(self.object.min_available, Some(IntOrPercent::Percent(_)))
    }

    /// An owner that keeps the budget from being worked out.
    fn owner_without_scale(&self, scales: Scales<'_>) -> Option<WorkloadIndex> {
        self.n_pods_by_owner.keys().copied().find(|owner| self.needs_scales() && scales(*owner).is_none())
    }

    /// The budget's `desiredHealthy`, if it can be worked out.
    ///
    /// Upstream: `getExpectedPodCount` in `pkg/controller/disruption/disruption.go`.
    fn n_desired(&self, scales: Scales<'_>) -> Option<u32> {
        if let Some(max_unavailable) = self.object.max_unavailable {
            let n_expected = self.n_expected(scales)?;
            return Some(n_expected.saturating_sub(max_unavailable.of(n_expected)));
        }
        match self.object.min_available? {
            IntOrPercent::Int(count) => Some(count),
            percent => Some(percent.of(self.n_expected(scales)?)),
        }
    }

    /// The sum of the sizes of the pods' owners. It is `None` if one has no size, or if the sum is 0.
    fn n_expected(&self, scales: Scales<'_>) -> Option<u32> {
        let total: Option<u32> = self.n_pods_by_owner.keys().map(|owner| scales(*owner)).sum();
        total.filter(|total| *total > 0)
    }

    /// How many more pods are healthy than the budget asks for.
    fn n_spare(&self, scales: Scales<'_>) -> i64 {
        self.n_desired(scales).map_or(0, |n_desired| i64::from(self.n_healthy) - i64::from(n_desired))
    }

    /// The budget's `disruptionsAllowed`.
    fn n_allowed(&self, scales: Scales<'_>) -> i32 {
        let n_unseen = match self.trusted() {
            Some(TrustedStatus { failure: Some(_), .. }) => return 0,
            Some(trusted) if self.owner_without_scale(scales).is_none() => trusted.n_allowed_unseen,
            _ => 0,
        };
        (self.n_spare(scales) + n_unseen).clamp(0, i32::MAX.into()) as i32
    }

    /// Compares the status that a cluster wrote with what the input's pods give.
    fn weigh_status(&self, n_allowed: i32, scales: Scales<'_>) -> TrustedStatus {
        let object = self.object.clone();
        let failure = object.sync_failure.clone().filter(|_| self.owner_without_scale(scales).is_none());
        // A status that allows nothing may only be a moment behind, unless it knows of more pods than the input has.
        let n_known = self.n_expected(scales).unwrap_or(0).max(self.n_pods_by_owner.values().sum()).max(self.n_healthy);
        let difference = i64::from(n_allowed) - self.n_spare(scales);
        let n_allowed_unseen = match n_allowed {
            1.. => difference,
            _ if object.expected_pods > n_known => difference.min(0),
            _ => 0,
        };
        TrustedStatus { object, n_allowed_unseen, failure }
    }
}

impl Budgets {
    /// Adds, changes or deletes a budget. Returns whether it selects other pods than before, which must then be
    /// counted out of their budgets and in again.
    pub(crate) fn set(&mut self, object: &Arc<PodDisruptionBudget>, is_present: bool) -> bool {
        let key = object.meta.key();
        let (index, has_new_selector) = match self.by_key.get(&key) {
            Some(&index) => (index, self.all[index.0].object.selector != object.selector),
            None => (self.add(object), true),
        };
        self.all[index.0].object = object.clone();
        self.all[index.0].is_deleted = !is_present;
        self.all[index.0].n_allowed_told = object.disruptions_allowed;
        self.stale.insert(index);
        if has_new_selector {
            self.selectors.set(key, object.selector.clone().map(|selector| (selector, index)));
        }
        has_new_selector
    }

    fn add(&mut self, object: &Arc<PodDisruptionBudget>) -> BudgetIndex {
        let index = BudgetIndex(self.all.len());
        self.by_key.insert(object.meta.key(), index);
        self.all.push(Budget {
            object: object.clone(),
            is_deleted: false,
            n_healthy: 0,
            n_pods_by_owner: BTreeMap::new(),
            n_allowed_told: None,
            trusted: None,
        });
        index
    }

    /// The budgets that select a pod.
    pub(crate) fn selecting(&self, pod: &Meta) -> Vec<BudgetIndex> {
        if self.all.is_empty() {
            return Vec::new();
        }
        self.selectors.selecting(pod).map(|(_, index)| *index).collect()
    }

    /// Counts a pod in (`delta` 1) or out (`delta` -1) of the budgets that select it.
    pub(crate) fn count(&mut self, budgets: &[BudgetIndex], owner: Option<WorkloadIndex>, is_ready: bool, delta: i32) {
        for &index in budgets {
            let budget = &mut self.all[index.0];
            if is_ready {
                budget.n_healthy = budget.n_healthy.wrapping_add_signed(delta);
                self.stale.insert(index);
            }
            let Some(owner) = owner else { continue };
            let n_pods = budget.n_pods_by_owner.entry(owner).or_default();
            let is_new_owner = *n_pods == 0;
            *n_pods = n_pods.wrapping_add_signed(delta);
            if is_new_owner || *n_pods == 0 {
                self.stale.insert(index);
            }
            if *n_pods == 0 {
                budget.n_pods_by_owner.remove(&owner);
            }
        }
    }

    /// Follows a change in the size of an owner whose pods have these budgets.
    pub(crate) fn follow_scale(&mut self, budgets: impl Iterator<Item = BudgetIndex>) {
        self.stale.extend(budgets);
    }

    /// Lets the status that a cluster wrote stand until a budget's pods change. Call it once the input's are counted.
    pub(crate) fn trust_status(&mut self, scales: Scales<'_>) {
        self.stale.clear();
        for (index, budget) in self.all.iter_mut().enumerate() {
            match budget.object.disruptions_allowed {
                Some(n_allowed) => budget.trusted = Some(budget.weigh_status(n_allowed, scales)),
                None => {
                    self.stale.insert(BudgetIndex(index));
                }
            }
        }
    }

    pub(crate) fn find(&self, key: &Key) -> Option<BudgetIndex> {
        self.by_key.get(key).copied()
    }

    /// One of these budgets that has no status from a cluster, and needs the size of an owner that `is_guessed`.
    pub(crate) fn resting_on(
        &self,
        budgets: &[BudgetIndex],
        is_guessed: &dyn Fn(WorkloadIndex) -> bool,
    ) -> Option<Key> {
        let budgets = budgets.iter().map(|index| &self.all[index.0]);
        let mut computed = budgets.filter(|it| !it.is_deleted && it.needs_scales() && it.trusted().is_none());
        let resting = computed.find(|budget| budget.n_pods_by_owner.keys().any(|owner| is_guessed(*owner)))?;
        Some(resting.object.meta.key())
    }

    /// The Eviction API's answer for a pod on a node.
    ///
    /// Upstream: `EvictionREST.Create` in `pkg/registry/core/pod/storage/eviction.go`.
    pub(crate) fn allow_eviction(&self, pod: &ClusterPod, scales: Scales<'_>) -> Result<(), Refused> {
        let is_ready = pod.state.is_ready();
        let is_pending = pod.state.awaits_volume() || (!is_ready && pod.pod.status.phase == Some(Phase::Pending));
        if pod.is_terminating() || is_pending {
            return Ok(());
        }
        let key_of = |index: &BudgetIndex| self.all[index.0].object.meta.key();
        let indexes: Vec<BudgetIndex> = pod.budgets.iter().copied().filter(|it| !self.all[it.0].is_deleted).collect();
        let index = match indexes[..] {
            [] => return Ok(()),
            [only] => only,
            _ => return Err(Refused::Denied(Denial::Budgets(indexes.iter().map(key_of).collect()))),
        };
        let budget = &self.all[index.0];
        let n_desired = budget.n_desired(scales);
        let is_met = n_desired.is_some_and(|n_desired| n_desired > 0 && budget.n_healthy >= n_desired);
        let costs_nothing = !is_ready && (is_met || budget.object.evicts_unhealthy);
        if costs_nothing || budget.n_allowed(scales) > 0 {
            return Ok(());
        }
        let key = key_of(&index);
        if let Some(owner) = budget.owner_without_scale(scales) {
            return Err(Refused::NoScale { budget: index, key, owner });
        }
        Err(Refused::Denied(match budget.trusted().and_then(|trusted| trusted.failure.clone()) {
            Some(message) => Denial::BrokenBudget { budget: key, fault: Box::new(BudgetFault::Reported(message)) },
            None => Denial::Budget { budget: key, n_healthy: budget.n_healthy, n_desired },
        }))
    }

    /// The budgets whose status has changed since the last call, each with its status now.
    pub(crate) fn take_changed(&mut self, scales: Scales<'_>) -> Vec<Object> {
        let mut changed = Vec::new();
        for index in std::mem::take(&mut self.stale) {
            let budget = &mut self.all[index.0];
            let n_allowed = Some(budget.n_allowed(scales));
            if !budget.is_deleted && std::mem::replace(&mut budget.n_allowed_told, n_allowed) != n_allowed {
                let object = PodDisruptionBudget {
                    disruptions_allowed: n_allowed,
                    ..PodDisruptionBudget::clone(&budget.object)
                };
                changed.push(Object::PodDisruptionBudget(Arc::new(object)));
            }
        }
        changed
    }
}

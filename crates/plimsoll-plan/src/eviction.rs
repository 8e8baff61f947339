//! What may be evicted: the disruption controller, the Eviction API, and the pods that `kubectl drain` passes over.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use plimsoll_model::*;
use plimsoll_scheduler::Selecting;

/// `kubectl drain`'s flags. `--ignore-daemonsets` is always on.
#[derive(Clone, Copy, Debug, Default)]
pub struct DrainOptions {
    pub force: bool,
    pub delete_emptydir_data: bool,
}

/// Why a pod is not evicted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Denial {
    /// It has no controller.
    Bare,
    EmptyDir,
    /// `n_desired` is `None` if the budget cannot be worked out, as its pods' owners have no size.
    Budget {
        budget: Key,
        n_healthy: u32,
        n_desired: Option<u32>,
    },
    /// The Eviction API takes no pod that several budgets select.
    Budgets(Vec<Key>),
}

impl DrainOptions {
    /// Whether the pod is to be evicted. One that is denied keeps kubectl from evicting any pod of its node.
    pub(crate) fn takes(self, pod: &Pod) -> Result<bool, Denial> {
        match pod.meta.controller.as_ref().map(|owner| owner.kind.as_str()) {
            Some("DaemonSet" | "Node") => Ok(false),
            _ if pod.spec.has_empty_dir && !self.delete_emptydir_data => Err(Denial::EmptyDir),
            None if !self.force => Err(Denial::Bare),
            _ => Ok(true),
        }
    }
}

pub(crate) fn cordoned(node: &Node, is_cordoned: bool) -> Node {
    let mut node = Node { unschedulable: is_cordoned, ..node.clone() };
    node.taints.retain(|taint| taint.key != UNSCHEDULABLE_TAINT);
    node.taints.extend(is_cordoned.then(|| Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule)));
    node
}

/// From a driver's number for a workload to its `replicas`, if it has a scale.
pub(crate) type Scales<'a> = &'a dyn Fn(usize) -> Option<u32>;

#[derive(Default)]
pub(crate) struct Budgets {
    all: Vec<Budget>,
    index: Selecting<usize>,
    /// Those whose status the scheduler has an old copy of.
    stale: BTreeSet<usize>,
}

struct Budget {
    object: Arc<PodDisruptionBudget>,
    n_healthy: u32,
    /// How many of the pods each workload has.
    owners: BTreeMap<usize, u32>,
    /// What a cluster's status allowed beyond what the input's pods account for, as a dump may be partial.
    unseen: i64,
}

impl Budget {
    fn n_desired(&self, scales: Scales<'_>) -> Option<u32> {
        let expected = || self.owners.keys().map(|owner| scales(*owner)).sum::<Option<u32>>().filter(|sum| *sum > 0);
        match (self.object.max_unavailable, self.object.min_available) {
            (Some(unavailable), _) => expected().map(|all| all.saturating_sub(unavailable.of(all))),
            (None, Some(IntOrPercent::Int(count))) => Some(count),
            (None, share) => Some(share?.of(expected()?)),
        }
    }

    fn slack(&self, scales: Scales<'_>) -> Option<i64> {
        Some(i64::from(self.n_healthy) - i64::from(self.n_desired(scales)?))
    }

    fn n_allowed(&self, scales: Scales<'_>) -> i32 {
        (self.slack(scales).unwrap_or(0) + self.unseen).clamp(0, i32::MAX.into()) as i32
    }
}

impl Budgets {
    pub(crate) fn new(objects: &[Object]) -> Self {
        let mut budgets = Self::default();
        for object in objects {
            if let Object::PodDisruptionBudget(object) = object {
                let id = budgets.all.len();
                budgets.index.set(object.meta.key(), object.selector.clone().map(|selector| (selector, id)));
                let owners = BTreeMap::new();
                budgets.all.push(Budget { object: object.clone(), n_healthy: 0, owners, unseen: 0 });
            }
        }
        budgets
    }

    pub(crate) fn selecting(&self, pod: &Meta) -> Vec<usize> {
        if self.all.is_empty() { Vec::new() } else { self.index.selecting(pod).map(|(_, id)| *id).collect() }
    }

    /// Counts a pod in (`delta` 1) or out (-1) of the budgets that select it.
    pub(crate) fn count(&mut self, ids: &[usize], owner: Option<usize>, is_healthy: bool, delta: i32) {
        for &id in ids {
            let budget = &mut self.all[id];
            if is_healthy {
                budget.n_healthy = budget.n_healthy.wrapping_add_signed(delta);
                self.stale.insert(id);
            }
            let Some(owner) = owner else { continue };
            let count = budget.owners.entry(owner).or_default();
            *count = count.wrapping_add_signed(delta);
            if *count == 0 {
                budget.owners.remove(&owner);
            }
        }
    }

    /// To be called once the pods that exist are counted. A status from a cluster stands until its pods change.
    pub(crate) fn trust_status(&mut self, scales: Scales<'_>) {
        self.stale.clear();
        for (id, budget) in self.all.iter_mut().enumerate() {
            match budget.object.disruptions_allowed {
                Some(allowed @ 1..) => budget.unseen = i64::from(allowed) - budget.slack(scales).unwrap_or(0),
                Some(_) => {}
                None => _ = self.stale.insert(id),
            }
        }
    }

    pub(crate) fn get(&self, key: &Key) -> Option<&Arc<PodDisruptionBudget>> {
        Some(&self.all[*self.index.get(key)?].object)
    }

    /// Changes a budget's limits, and returns it as it was. With no selector, it is as good as deleted.
    pub(crate) fn replace(&mut self, object: Arc<PodDisruptionBudget>) -> Option<Arc<PodDisruptionBudget>> {
        let id = *self.index.get(&object.meta.key())?;
        self.stale.insert(id);
        Some(std::mem::replace(&mut self.all[id].object, object))
    }

    /// The Eviction API's answer for a pod on a node, which these budgets select.
    pub(crate) fn admit(&self, ids: &[usize], pod: &Pod, is_ready: bool, scales: Scales<'_>) -> Result<(), Denial> {
        let budgets = Vec::from_iter(ids.iter().map(|id| &self.all[*id]).filter(|it| it.object.selector.is_some()));
        let budget = match budgets[..] {
            _ if pod.meta.terminating || (!is_ready && pod.status.phase == Some(Phase::Pending)) => return Ok(()),
            [] => return Ok(()),
            [only] => only,
            _ => return Err(Denial::Budgets(budgets.iter().map(|it| it.object.meta.key()).collect())),
        };
        let (n_healthy, n_desired) = (budget.n_healthy, budget.n_desired(scales));
        let is_met = n_desired.is_some_and(|desired| desired > 0 && n_healthy >= desired);
        if budget.n_allowed(scales) > 0 || (!is_ready && (is_met || budget.object.evicts_unhealthy)) {
            return Ok(());
        }
        Err(Denial::Budget { budget: budget.object.meta.key(), n_healthy, n_desired })
    }

    /// The budgets whose status has changed since the last call, for preemption.
    pub(crate) fn take_changed(&mut self, scales: Scales<'_>) -> Vec<Object> {
        let with_status = |id: usize| {
            let (budget, allowed) = (&self.all[id].object, self.all[id].n_allowed(scales));
            Object::PodDisruptionBudget(Arc::new(PodDisruptionBudget {
                disruptions_allowed: Some(allowed),
                ..(**budget).clone()
            }))
        };
        std::mem::take(&mut self.stale).into_iter().map(with_status).collect()
    }
}

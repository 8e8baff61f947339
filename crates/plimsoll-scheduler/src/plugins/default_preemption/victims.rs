//! Which pods must go from one node, and how much that would disrupt.
//!
//! Upstream: `SelectVictimsOnNode` in `pkg/scheduler/framework/plugins/defaultpreemption/default_preemption.go`, and
//! `pickOneNodeForPreemption` in `pkg/scheduler/framework/preemption/preemption.go`.

use std::cmp::{Ordering, Reverse};
use std::sync::Arc;

use plimsoll_model::Pod;

use super::budgets::{BudgetId, Budgets};
use crate::sets::NodeId;
use crate::state::{ClusterState, PodId, PodRequests};

/// What an eviction costs. The fields are compared in their order, and less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Disruption {
    pub(super) n_budget_violations: usize,
    pub(super) top_priority: i32,
    /// The sum of the victims' [weights](weight_of).
    pub(super) priority_sum: i64,
    pub(super) n_victims: usize,
    /// When the longest-running victim with the top priority started.
    pub(super) start_time: Reverse<i64>,
}

/// A priority raised by 2^31, so that a victim with a negative one still adds to a sum.
pub(super) fn weight_of(priority: i32) -> i64 {
    i64::from(priority) + (1 << 31)
}

impl Disruption {
    /// What it costs to evict these pods. It is `None` if there are none.
    pub(super) fn of(victims: &[&LowerPod]) -> Option<Self> {
        let n_budget_violations = victims.iter().filter(|victim| victim.is_protected).count();
        Self::of_ranks(victims.iter().map(|victim| victim.importance()), n_budget_violations)
    }

    /// The same for victims that an extender has chosen.
    pub(crate) fn of_pods<'a>(
        victims: impl Iterator<Item = &'a Pod> + Clone,
        n_budget_violations: usize,
    ) -> Option<Self> {
        let importance = |pod: &Pod| (Reverse(pod.priority()), pod.status.start_time.unwrap_or(i64::MAX));
        Self::of_ranks(victims.map(importance), n_budget_violations)
    }

    fn of_ranks(
        victims: impl Iterator<Item = (Reverse<i32>, i64)> + Clone,
        n_budget_violations: usize,
    ) -> Option<Self> {
        let (Reverse(top_priority), start_time) = victims.clone().min()?;
        Some(Self {
            n_budget_violations,
            top_priority,
            priority_sum: victims.clone().map(|(Reverse(priority), _)| weight_of(priority)).sum(),
            n_victims: victims.count(),
            start_time: Reverse(start_time),
        })
    }
}

/// A pod whose priority is below that of the incoming pod.
pub(super) struct LowerPod {
    pub(super) id: PodId,
    pub(super) priority: i32,
    /// A pod that has not started counts as starting now, which is later than all others.
    pub(super) start_time: i64,
    /// Whether its eviction would overdraw a disruption budget, if the node's more important pods went before it.
    pub(super) is_protected: bool,
    pub(super) requests: PodRequests,
    pod: Arc<Pod>,
    budgets: Vec<BudgetId>,
    /// The [`Budgets::version`] for which `budgets` holds.
    budgets_version: u64,
}

impl LowerPod {
    /// Brings a list of the node's pods below this priority up to date. The most important comes first.
    pub(super) fn update(pods: &mut Vec<Self>, node: NodeId, priority: i32, cluster: &ClusterState, budgets: &Budgets) {
        let present = cluster.pods_on(node);
        pods.retain(|known| known.budgets_version == budgets.version);
        // An id may have been given to another pod since.
        pods.retain(|known| present.contains(&known.id) && Arc::ptr_eq(&known.pod, &cluster.placed(known.id).pod));
        for &id in present {
            if pods.iter().any(|known| known.id == id) || cluster.placed(id).priority >= priority {
                continue;
            }
            let placed = cluster.placed(id);
            let new = Self {
                id,
                priority: placed.priority,
                start_time: placed.pod.status.start_time.unwrap_or(i64::MAX),
                is_protected: false,
                requests: cluster.group_of(placed).requests.clone(),
                pod: placed.pod.clone(),
                budgets: budgets.of(&placed.pod.meta),
                budgets_version: budgets.version,
            };
            pods.insert(pods.partition_point(|known| known.cmp_importance(&new).is_le()), new);
        }
        let mut charges = budgets.charges();
        for pod in pods {
            pod.is_protected = charges.overdraws(&pod.pod.meta, &pod.budgets);
        }
    }

    /// Sorts the most important pod first: by priority, and then by how long it has run.
    fn importance(&self) -> (Reverse<i32>, i64) {
        (Reverse(self.priority), self.start_time)
    }

    /// Upstream leaves a tie to chance. Here the name decides, so that the order of earlier changes has no bearing.
    pub(super) fn cmp_importance(&self, other: &Self) -> Ordering {
        let own_name = (&self.pod.meta.namespace, &self.pod.meta.name);
        let other_name = (&other.pod.meta.namespace, &other.pod.meta.name);
        self.importance().cmp(&other.importance()).then_with(|| own_name.cmp(&other_name))
    }
}

/// A node from which all pods of lower priority have been taken, in a simulation.
pub(super) trait EmptiedNode {
    fn put_back(&mut self, pod: &LowerPod);
    fn take_away(&mut self, pod: &LowerPod);
    /// Whether the incoming pod fits on the node as it is now.
    fn fits(&mut self) -> bool;

    /// Puts back as many of the pods as can stay, first those that a budget protects, and returns the others. It is
    /// `None`, and none is put back, if the incoming pod does not fit even without them all.
    fn select_victims<'a>(&mut self, lower: &'a [LowerPod]) -> Option<Vec<&'a LowerPod>> {
        if !self.fits() {
            return None;
        }
        let mut victims = Vec::new();
        let protected = lower.iter().filter(|pod| pod.is_protected);
        for pod in protected.chain(lower.iter().filter(|pod| !pod.is_protected)) {
            self.put_back(pod);
            if !self.fits() {
                self.take_away(pod);
                victims.push(pod);
            }
        }
        Some(victims)
    }
}

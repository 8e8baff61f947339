//! All that a node's fit and resource scores depend on, apart from the node.

use plimsoll_model::{Feature, Release, ScoringStrategy, Shared, Str};

use super::allocation_score::AllocationScore;
use super::balanced_allocation::NodeResourcesBalancedAllocation;
use crate::framework::MAX_SCORE;
use crate::kernel::{Formula, MAX_EXACT};
use crate::state::{Allocation, NodeInfo, PodRequests, Resource};

/// How a profile's two resource plugins score.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct ResourceScoring {
    pub(super) fit: AllocationScore,
    pub(super) balance: NodeResourcesBalancedAllocation,
}

impl ResourceScoring {
    /// The most that both weighted scores can add up to.
    pub(super) fn max_total(&self) -> i64 {
        MAX_SCORE * (self.fit.weight + self.balance.weight)
    }
}

/// A pod's requests, and how its profile treats them. Many classes of pods share one size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PodSize {
    pub(super) scoring: Shared<ResourceScoring>,
    pub(super) requests: PodRequests,
    /// The amount of each scalar resource that must be free: all but those that the profile ignores.
    pub(super) scalars_to_fit: Vec<(Str, i64)>,
    /// Those of them that devices stand in for, on a node that has none of the resource.
    pub(super) backed_by_devices: Vec<Str>,
    pub(super) release: Release,
}

impl PodSize {
    /// The resources that must be free, each with its amount.
    pub(super) fn needs(&self) -> impl Iterator<Item = (Resource, i64)> {
        let standard = Resource::STANDARD.into_iter().filter_map(|resource| {
            let amount = self.requests.get(&resource);
            (amount > 0).then_some((resource, amount))
        });
        standard.chain(self.scalars_to_fit.iter().map(|(name, amount)| (Resource::Scalar(name.clone()), *amount)))
    }

    /// Whether the requests fit. The number of pods is checked apart.
    pub(super) fn fits(&self, node_info: &NodeInfo) -> bool {
        let fits = |amount: i64, allocation: Allocation| amount <= 0 || i128::from(amount) <= allocation.free();
        fits(self.requests.cpu, node_info.cpu)
            && fits(self.requests.memory, node_info.memory)
            && fits(self.requests.ephemeral_storage, node_info.ephemeral_storage)
            && self
                .scalars_to_fit
                .iter()
                .all(|(name, amount)| fits(*amount, node_info.scalar(name)) || self.is_left_to_devices(name, node_info))
    }

    /// Whether DynamicResources has the say on this resource on such a node.
    pub(super) fn is_left_to_devices(&self, resource: &Str, node_info: &NodeInfo) -> bool {
        self.backed_by_devices.contains(resource) && node_info.scalar(resource).allocatable == 0
    }

    /// Whether anything must fit that the kernels do not look at.
    pub(super) fn needs_more_than_cpu_and_memory(&self) -> bool {
        self.requests.ephemeral_storage > 0 || !self.scalars_to_fit.is_empty()
    }

    /// The sum of both plugins' weighted scores, by the plain formulas.
    pub(super) fn total_score(&self, node_info: &NodeInfo) -> i32 {
        let fit = self.scoring.fit.weighted(&self.requests, node_info);
        let balance = self.scoring.balance.weighted(&self.requests, node_info, self.release).unwrap_or(0);
        (fit + balance) as i32
    }

    /// The kernels' form of [`Self::total_score`]. It is `None` unless the scores are linear in CPU and memory alone.
    pub(super) fn formula(&self) -> Option<Formula> {
        let ResourceScoring { fit, balance } = &*self.scoring;
        let requests = &self.requests;
        let mut cpu_weight = 0.0;
        let mut memory_weight = 0.0;
        if fit.weight > 0 {
            if matches!(fit.strategy, ScoringStrategy::RequestedToCapacityRatio(_)) {
                return None;
            }
            for (resource, weight) in fit.resources_for(requests) {
                match resource {
                    Resource::Cpu => cpu_weight += *weight as f64,
                    Resource::Memory => memory_weight += *weight as f64,
                    Resource::EphemeralStorage | Resource::Scalar(_) => return None,
                }
            }
        }
        let balance_weight = if balance.applies_to(requests, self.release) { balance.weight } else { 0 };
        if balance_weight > 0 && !is_cpu_and_memory(balance.resources_for(requests)) {
            return None;
        }
        // Far past any node's allocatable, the exact amount changes no result.
        let capped = |amount: i64| amount.min(2 * MAX_EXACT) as f64;
        Some(Formula {
            request: [capped(requests.cpu), capped(requests.memory)],
            non_zero: requests.non_zero.map(capped),
            most_allocated: matches!(fit.strategy, ScoringStrategy::MostAllocated),
            resource_weights: [cpu_weight, memory_weight],
            fit_weight: fit.weight as f64,
            balance_weight: balance_weight as f64,
            scores_change_of_balance: self.release.has(Feature::BalanceByChange),
        })
    }
}

/// Whether the resources are exactly CPU and memory, in either order.
fn is_cpu_and_memory<'a>(mut resources: impl Iterator<Item = &'a Resource>) -> bool {
    let first = resources.next();
    let second = resources.next();
    let are_both = matches!(
        (first, second),
        (Some(Resource::Cpu), Some(Resource::Memory)) | (Some(Resource::Memory), Some(Resource::Cpu))
    );
    are_both && resources.next().is_none()
}

//! NodeResourcesFit's score: a weighted mean over resources of how empty, or how full, a node would be.
//!
//! Upstream: `least_allocated.go`, `most_allocated.go` and `requested_to_capacity_ratio.go` in
//! `pkg/scheduler/framework/plugins/noderesources`.

use plimsoll_model::{NodeResourcesFitArgs, ScoringStrategy, UtilizationShapePoint};

use super::is_scored_for;
use crate::framework::MAX_SCORE;
use crate::state::{NodeInfo, PodRequests, Resource};

/// A shape's scores go up to 10.
const SHAPE_SCALE: i64 = MAX_SCORE / 10;

/// How a profile's NodeResourcesFit scores.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct AllocationScore {
    pub(super) strategy: ScoringStrategy,
    /// Each resource that is scored, with its weight in the mean.
    resources: Vec<(Resource, i64)>,
    /// The plugin's weight, which is 0 if it does not score.
    pub(super) weight: i64,
}

impl Default for AllocationScore {
    fn default() -> Self {
        Self::new(&NodeResourcesFitArgs::default(), 0)
    }
}

impl AllocationScore {
    pub(super) fn new(args: &NodeResourcesFitArgs, weight: i64) -> Self {
        let resources = args.scored_resources.iter();
        let resources = resources.filter_map(|scored| Some((Resource::counted(&scored.name)?, scored.weight)));
        Self { strategy: args.scoring_strategy.clone(), resources: resources.collect(), weight }
    }

    /// The resources that have a say for a pod with these requests, with their weights.
    pub(super) fn resources_for(&self, requests: &PodRequests) -> impl Iterator<Item = &(Resource, i64)> {
        self.resources.iter().filter(|(resource, _)| is_scored_for(resource, requests))
    }

    /// The node's score for a pod with these requests, times the plugin's weight.
    pub(super) fn weighted(&self, requests: &PodRequests, node_info: &NodeInfo) -> i64 {
        let mut sum = 0;
        let mut total_weight = 0;
        for (resource, weight) in self.resources_for(requests) {
            if let Some(score) = self.score_resource(resource, requests, node_info) {
                sum += score * weight;
                total_weight += weight;
            }
        }
        if total_weight == 0 {
            return 0;
        }
        let mean = match self.strategy {
            ScoringStrategy::LeastAllocated | ScoringStrategy::MostAllocated => sum / total_weight,
            ScoringStrategy::RequestedToCapacityRatio(_) => (sum as f64 / total_weight as f64).round() as i64,
        };
        self.weight * mean
    }

    /// One resource's score, or `None` if it drops out of the mean.
    fn score_resource(&self, resource: &Resource, requests: &PodRequests, node_info: &NodeInfo) -> Option<i64> {
        let allocation = node_info.allocation(resource);
        let allocatable = allocation.allocatable;
        if allocatable == 0 {
            return None;
        }
        let [cpu_on_node, memory_on_node] = node_info.non_zero;
        let [own_cpu, own_memory] = requests.non_zero;
        let used = match resource {
            Resource::Cpu => cpu_on_node + i128::from(own_cpu),
            Resource::Memory => memory_on_node + i128::from(own_memory),
            Resource::EphemeralStorage | Resource::Scalar(_) => {
                allocation.requested + i128::from(requests.get(resource))
            }
        };
        let used = used.min(allocatable.into()) as i64;
        match &self.strategy {
            ScoringStrategy::LeastAllocated => Some((allocatable - used) * MAX_SCORE / allocatable),
            ScoringStrategy::MostAllocated => Some(used * MAX_SCORE / allocatable),
            ScoringStrategy::RequestedToCapacityRatio(shape) => {
                Some(interpolate(shape, used * 100 / allocatable)).filter(|score| *score != 0)
            }
        }
    }
}

/// The shape's score at this utilization. It is level before the first point and after the last.
pub(crate) fn interpolate(shape: &[UtilizationShapePoint], utilization: i64) -> i64 {
    let Some(next) = shape.iter().position(|point| utilization <= point.utilization) else {
        return shape.last().map_or(0, |last| last.score * SHAPE_SCALE);
    };
    if next == 0 {
        return shape[0].score * SHAPE_SCALE;
    }
    let from = shape[next - 1];
    let to = shape[next];
    let rise = (to.score - from.score) * SHAPE_SCALE;
    from.score * SHAPE_SCALE + rise * (utilization - from.utilization) / (to.utilization - from.utilization)
}

//! NodeResourcesBalancedAllocation prefers the node whose resources would be most equally full, or from 1.36 on, the
//! node whose balance the pod would improve most.
//!
//! Upstream: `pkg/scheduler/framework/plugins/noderesources/balanced_allocation.go`.

use plimsoll_model::ExtensionPoint::{self, PreScore, Score};
use plimsoll_model::{Feature, Release};

use super::is_scored_for;
use crate::framework::{BuiltInPlugin, Context, DefaultIn, MAX_SCORE, NoRejection, ScoreBasis, Scored, Setup};
use crate::sets::{NodeId, NodeSet};
use crate::state::{NodeInfo, PodRequests, Resource};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct NodeResourcesBalancedAllocation {
    resources: Vec<Resource>,
    /// The plugin's weight, which is 0 if it does not score.
    pub(super) weight: i64,
}

impl BuiltInPlugin for NodeResourcesBalancedAllocation {
    const NAME: &'static str = "NodeResourcesBalancedAllocation";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreScore, Score];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = NoRejection;
    type PluginState = ();
    type ClassState = ();
    type CycleState = ();

    fn new(setup: &Setup<'_>) -> Self {
        Self {
            resources: setup.args.balanced_allocation.resources.iter().filter_map(Resource::counted).collect(),
            weight: setup.score_weight(Self::NAME).unwrap_or(0),
        }
    }

    fn score(&self, _: &Context<'_, Self>, _: &NodeSet) -> Scored {
        Scored::InTable
    }

    fn table_score(&self, context: &Context<'_, Self>, node: NodeId) -> Option<i64> {
        self.weighted(context.requests, context.cluster.resources.node_info(node), context.cluster.release)
    }

    fn score_basis(&self, _: &Context<'_, Self>) -> ScoreBasis {
        ScoreBasis::Requests
    }
}

impl NodeResourcesBalancedAllocation {
    /// Whether the plugin scores such a pod. Later releases skip one that requests none of its resources.
    pub(super) fn applies_to(&self, requests: &PodRequests, release: Release) -> bool {
        !release.has(Feature::BalanceSkipsBestEffort)
            || self.resources.iter().any(|resource| requests.get(resource) != 0)
    }

    /// The resources that have a say for a pod with these requests.
    pub(super) fn resources_for(&self, requests: &PodRequests) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|resource| is_scored_for(resource, requests))
    }

    /// The node's score for a pod with these requests, times the plugin's weight.
    pub(super) fn weighted(&self, requests: &PodRequests, node_info: &NodeInfo, release: Release) -> Option<i64> {
        if !self.applies_to(requests, release) {
            return None;
        }
        let balance = |n_pods_added: i128| {
            let fraction_requested = |resource: &Resource| {
                let allocation = node_info.allocation(resource);
                let used = allocation.requested + n_pods_added * i128::from(requests.get(resource));
                let used = used.min(allocation.allocatable.into()) as i64;
                (allocation.allocatable != 0).then(|| used as f64 / allocation.allocatable as f64)
            };
            let deviation = standard_deviation(|| self.resources_for(requests).filter_map(fraction_requested));
            ((1.0 - deviation) * MAX_SCORE as f64) as i64
        };
        let half = MAX_SCORE / 2;
        let score = if release.has(Feature::BalanceByChange) {
            half + (half + balance(1) - balance(0)) / 2
        } else {
            balance(1)
        };
        Some(self.weight * score)
    }
}

/// Two values take a shorter formula, as they do in kube-scheduler, whose rounding the scores depend on.
fn standard_deviation<I: Iterator<Item = f64>>(values: impl Fn() -> I) -> f64 {
    let mut rest = values();
    let Some(first) = rest.next() else { return 0.0 };
    let Some(second) = rest.next() else { return 0.0 };
    let n_more = rest.count();
    if n_more == 0 {
        return ((first - second) / 2.0).abs();
    }
    let n_values = (n_more + 2) as f64;
    let mean = values().sum::<f64>() / n_values;
    (values().map(|value| (value - mean) * (value - mean)).sum::<f64>() / n_values).sqrt()
}

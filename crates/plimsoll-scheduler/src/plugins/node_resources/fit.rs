//! NodeResourcesFit rejects a node that lacks room for the pod's requests, and scores by how full a node would be.
//!
//! Upstream: `pkg/scheduler/framework/plugins/noderesources/fit.go`.

use plimsoll_model::ExtensionPoint::{self, Filter, PreFilter, PreScore, Score};
use plimsoll_model::{Feature, PODS, Pod, Release, Shared, Str, is_extended};

use super::allocation_score::AllocationScore;
use super::balanced_allocation::NodeResourcesBalancedAllocation;
use super::pod_size::{PodSize, ResourceScoring};
use super::score_cache::ScoreCache;
use crate::framework::{
    BlockingPods, BuiltInPlugin, Candidates, Cause, Change, Code, Context, DefaultIn, ResourceView, ScoreBasis, Scored,
    Setup, Status,
};
use crate::sets::{NodeId, NodeSet};
use crate::state::{ClusterState, NodeInfo, NodeInfos, PodRequests, Resource};

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeResourcesFit {
    scoring: Shared<ResourceScoring>,
    ignored_resources: Vec<Str>,
    ignored_resource_groups: Vec<Str>,
    runs_at_filter: bool,
    /// Whether DynamicResources is there to judge the extended resources that devices stand in for.
    leaves_resources_to_devices: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Rejection {
    #[error("Too many pods")]
    TooManyPods,
    #[error("Insufficient {0}")]
    Insufficient(Str),
}

impl Status for Rejection {
    /// The filter itself marks the nodes that would be too small even if they were empty.
    fn code(&self) -> Code {
        Code::Unschedulable
    }

    fn queueing_hints(&self) -> &'static [Change] {
        &[Change::Room]
    }
}

impl BuiltInPlugin for NodeResourcesFit {
    const NAME: &'static str = "NodeResourcesFit";
    const EXTENSION_POINTS: &'static [ExtensionPoint] = &[PreFilter, Filter, PreScore, Score];
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[PreFilter];
    const DEFAULT_IN: DefaultIn = DefaultIn::EveryProfile;

    type Rejection = Rejection;
    type PluginState = ScoreCache;
    type ClassState = Shared<PodSize>;
    type CycleState = ();

    fn new(setup: &Setup<'_>) -> Self {
        let args = &setup.args.node_resources_fit;
        let scoring = ResourceScoring {
            fit: AllocationScore::new(args, setup.score_weight(Self::NAME).unwrap_or(0)),
            balance: NodeResourcesBalancedAllocation::new(setup),
        };
        Self {
            scoring: scoring.into(),
            ignored_resources: args.ignored_resources.clone(),
            ignored_resource_groups: args.ignored_resource_groups.clone(),
            runs_at_filter: setup.runs_at(Self::NAME, Filter),
            leaves_resources_to_devices: setup.is_kubelet || setup.runs_at("DynamicResources", Filter),
        }
    }

    fn compile(
        &self,
        _: &Pod,
        requests: &PodRequests,
        _: &mut ScoreCache,
        cluster: &mut ClusterState,
    ) -> Shared<PodSize> {
        let mut size = PodSize { release: cluster.release, ..self.size_of(requests) };
        let has_class = |name: &&Str| cluster.devices.inventory().class_for_resource(name, cluster.release).is_some();
        if self.leaves_resources_to_devices {
            size.backed_by_devices =
                size.scalars_to_fit.iter().map(|(name, _)| name).filter(has_class).cloned().collect();
        }
        size.into()
    }

    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Rejection>) {
        let size = context.class_state;
        let resources = &context.cluster.resources;
        match candidates.resources() {
            ResourceView::Unlimited => {}
            ResourceView::Simulated(node_infos) if candidates.is_recording() => {
                reject_with_reasons(size, node_infos, candidates);
            }
            ResourceView::Simulated(node_infos) => {
                let has_room = |node_info: &NodeInfo| node_info.has_pod_slot() && size.fits(node_info);
                candidates.nodes_mut().retain(|node| has_room(node_infos.of(node)));
            }
            ResourceView::Actual if candidates.is_recording() => reject_with_reasons(size, resources, candidates),
            ResourceView::Actual => {
                candidates.nodes_mut().intersect_both(&context.plugin_state.current().fits, &resources.with_pod_slot);
            }
        }
    }

    fn causes(
        &self,
        context: &Context<'_, Self>,
        rejection: &Rejection,
        node: NodeId,
        _: &mut BlockingPods,
    ) -> Vec<Cause> {
        let node_info = context.cluster.resources.node_info(node);
        let shortfall = match rejection {
            Rejection::TooManyPods => {
                Cause::Shortfall { resource: PODS.into(), requested: 1, free: 0, allocatable: node_info.max_pods }
            }
            Rejection::Insufficient(name) => {
                let resource = Resource::named(name);
                let allocation = node_info.allocation(&resource);
                Cause::Shortfall {
                    resource: name.clone(),
                    requested: context.requests.get(&resource),
                    free: allocation.free().max(0) as i64,
                    allocatable: allocation.allocatable,
                }
            }
        };
        vec![shortfall]
    }

    fn has_room(&self, context: &Context<'_, Self>, node_info: &NodeInfo) -> bool {
        !self.runs_at_filter || (node_info.has_pod_slot() && context.class_state.fits(node_info))
    }

    fn score(&self, _: &Context<'_, Self>, _: &NodeSet) -> Scored {
        Scored::InTable
    }

    fn table_score(&self, context: &Context<'_, Self>, node: NodeId) -> Option<i64> {
        Some(self.scoring.fit.weighted(context.requests, context.cluster.resources.node_info(node)))
    }

    fn score_basis(&self, _: &Context<'_, Self>) -> ScoreBasis {
        ScoreBasis::Requests
    }
}

impl NodeResourcesFit {
    /// The highest score that the table of both resource plugins can hold.
    pub(crate) fn max_table_score(&self) -> i64 {
        self.scoring.max_total()
    }

    /// What must be free on the node of a pod with these requests, by name, its slot among the node's pods included.
    pub(crate) fn needs(&self, requests: &PodRequests) -> Vec<(Str, i64)> {
        if !self.runs_at_filter {
            return Vec::new();
        }
        let mut needs: Vec<_> =
            self.size_of(requests).needs().map(|(resource, amount)| (resource.name(), amount)).collect();
        needs.push((PODS.into(), 1));
        needs
    }

    /// Keeps the nodes that have room for the pod. Unlike the filter, it needs no table of scores.
    pub(crate) fn keep_with_room(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {
        if self.runs_at_filter {
            let mut candidates = Candidates::new(nodes, ResourceView::Actual, None);
            reject_with_reasons(context.class_state, &context.cluster.resources, &mut candidates);
        }
    }

    /// The CPU and the memory among [`Self::needs`].
    pub(crate) fn cpu_and_memory_needed(&self, requests: &PodRequests) -> [i64; 2] {
        if self.runs_at_filter { [requests.cpu, requests.memory] } else { [0; 2] }
    }

    fn size_of(&self, requests: &PodRequests) -> PodSize {
        let scalars_to_fit = requests.scalars.iter().filter(|(name, _)| !self.ignores(name)).cloned().collect();
        PodSize {
            scoring: self.scoring.clone(),
            requests: requests.clone(),
            scalars_to_fit,
            backed_by_devices: Vec::new(),
            release: Release::default(),
        }
    }

    fn ignores(&self, resource: &Str) -> bool {
        let group = resource.split('/').next().unwrap_or_default();
        let is_listed = self.ignored_resources.contains(resource)
            || self.ignored_resource_groups.iter().any(|ignored| ignored == group);
        is_listed && is_extended(resource)
    }
}

/// Rejects the nodes that lack room, each for all that it lacks.
fn reject_with_reasons(size: &PodSize, node_infos: &dyn NodeInfos, candidates: &mut Candidates<'_, Rejection>) {
    let mut failures = vec![(node_infos.without_pod_slot(candidates.nodes()), Rejection::TooManyPods)];
    for (resource, amount) in size.needs() {
        let mut shortage = node_infos.shortage(candidates.nodes(), &resource, amount);
        if let Resource::Scalar(name) = &resource {
            shortage.lacking.retain(|node| !size.is_left_to_devices(name, node_infos.of(node)));
        }
        if size.release.has(Feature::TooSmallIsUnresolvable) {
            candidates.record_unresolvable(&shortage.too_small.and(&shortage.lacking));
        }
        failures.push((shortage.lacking, Rejection::Insufficient(resource.name())));
    }
    candidates.reject_each(failures);
}

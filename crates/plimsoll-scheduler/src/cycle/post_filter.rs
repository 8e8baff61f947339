//! PostFilter, and the failure of a pod that no node has passed.

use std::sync::Arc;

use plimsoll_model::{Feature, ResourceClaim, Selector, Str};

use super::filtering::{FilterResult, Reasons};
use super::nominated::NominatedPods;
use super::state::CycleState;
use crate::failure::{Failure, Preemption, Rejections};
use crate::framework::{BuiltInPlugin, Code, Context, Handle, PostFilterResult, ResourceView};
use crate::plugins::node_resources::NodeResourcesFit;
use crate::plugins::{ListedPlugin, Reason, for_each_plugin, with_plugin};
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{NodeInfo, NodeInfos, PodId};

impl CycleState<'_> {
    /// Runs the filters again for their reasons, and then PostFilter. It is for a pod that no node has passed.
    pub(crate) fn diagnose(&mut self) -> Failure {
        let result = self.filter_cluster(Reasons::Record);
        self.failure_after(&result)
    }

    /// Runs PostFilter, for a result that has its reasons.
    pub(super) fn failure_after(&mut self, result: &FilterResult) -> Failure {
        if let Some(failed) = result.rejected.iter().find(|rejected| rejected.reason.code() == Code::Error) {
            return Failure::PluginError { plugin: failed.plugin, reason: failed.reason.clone() };
        }
        let release = self.cluster().release;
        let mut rejections = Rejections::among(self.cluster().nodes.all.len());
        result.count_into(&mut rejections);
        if !release.has(Feature::UnnamedNodesInMessage) {
            rejections.counts.retain(|(reason, _)| *reason != Reason::NotNamed);
        }
        let mut unresolvable = result.unresolvable.clone();
        if release.has(Feature::PreemptionTriesUnnamedNodes) {
            let unnamed = result.rejected.iter().filter(|rejected| rejected.reason == Reason::NotNamed);
            unnamed.for_each(|rejected| unresolvable.subtract(&rejected.nodes));
        }
        let preemption = self.post_filter(&unresolvable);
        let claims_to_release = rejections.reasons().flat_map(|reason| self.claims_to_release(reason)).collect();

        let mut reasons: Vec<_> = rejections.reasons().chain(preemption.remaining_reasons()).collect();
        reasons.sort_unstable();
        reasons.dedup();
        let awaits: Vec<_> = reasons.into_iter().flat_map(|reason| self.awaited_pods(reason)).collect();
        let needs = self.plugin::<NodeResourcesFit>().cpu_and_memory_needed(&self.class.requests);
        Failure::Unfit { rejections, preemption, awaits: awaits.into(), needs, claims_to_release }
    }

    /// The answer of the first of the profile's PostFilter plugins that has one.
    pub(super) fn post_filter(&mut self, unresolvable: &NodeSet) -> Preemption {
        let profile = self.profile;
        for &plugin in &profile.enabled.post_filter {
            let remaining = Rejections::among(self.cluster().nodes.all.len());
            let mut handle = PostFilterHandle { nominated: self.nominated_pods(), cycle: self, remaining };
            let result = with_plugin!(
                plugin,
                P => profile.plugin::<P>().post_filter(&mut handle, unresolvable),
                _ => PostFilterResult::Skipped,
            );
            return match result {
                PostFilterResult::Skipped => continue,
                PostFilterResult::PolicyNever => Preemption::PolicyNever,
                PostFilterResult::AwaitingVictims => Preemption::AwaitingVictims,
                PostFilterResult::Useless => Preemption::Useless(handle.remaining),
                PostFilterResult::Evict { node, victims, n_budget_violations } => {
                    self.eviction(node, victims, n_budget_violations)
                }
            };
        }
        Preemption::Disabled
    }

    pub(super) fn eviction(&self, node: NodeId, victims: Vec<PodId>, n_budget_violations: usize) -> Preemption {
        let cluster = self.cluster();
        let announced = cluster.release.has(Feature::PreemptionInMessage).then(|| cluster.nodes.name(node).clone());
        Preemption::Evict { node, victims, n_budget_violations, announced }
    }

    /// The claims behind this reason that the pod should let go of, if its plugin runs at PostFilter.
    fn claims_to_release(&self, reason: &Reason) -> Vec<Arc<ResourceClaim>> {
        for_each_plugin!(P => if let Some(rejection) = P::rejection(reason)
            && self.profile.enabled.post_filter.contains(&P::PLUGIN)
        {
            return self.plugin::<P>().claims_to_release(&self.context(), &rejection);
        });
        Vec::new()
    }

    /// The selectors of pods whose arrival could lift this reason.
    fn awaited_pods(&self, reason: &Reason) -> Vec<Selector> {
        for_each_plugin!(P => if let Some(rejection) = P::rejection(reason) {
            return self.plugin::<P>().awaited_pods(&self.context(), &rejection);
        });
        Vec::new()
    }
}

/// The cycle, as a PostFilter plugin sees it.
struct PostFilterHandle<'a, 'cycle> {
    cycle: &'a mut CycleState<'cycle>,
    nominated: NominatedPods,
    /// Why the plugin has found each node to be of no use.
    remaining: Rejections,
}

impl<P: ListedPlugin> Handle<P> for PostFilterHandle<'_, '_> {
    fn context(&self) -> Context<'_, P> {
        self.cycle.context()
    }

    fn plugin_state_mut(&mut self) -> &mut P::PluginState {
        P::plugin_state_mut(&mut self.cycle.cache.plugin_states)
    }

    fn needs(&self) -> Vec<(Str, i64)> {
        self.cycle.plugin::<NodeResourcesFit>().needs(&self.cycle.class.requests)
    }

    fn simulate(&mut self, node_info: &mut NodeInfo, pod: PodId, delta: Delta) -> bool {
        self.cycle.simulate(node_info, pod, delta)
    }

    fn has_room(&self, node_info: &NodeInfo) -> bool {
        let mut has_room = true;
        for_each_plugin!(Other => has_room &= self.cycle.plugin::<Other>().has_room(&self.cycle.context(), node_info));
        has_room
    }

    fn passing_given_room(&self, nodes: NodeSet) -> NodeSet {
        self.cycle.run_filters(nodes, ResourceView::Unlimited, Reasons::Skip).feasible
    }

    fn nodes_with_affecting_pods(&self) -> NodeSet {
        let mut nodes = self.nominated.affected_nodes.clone();
        for_each_plugin!(Other => self.cycle.plugin::<Other>().add_nodes_with_affecting_pods(&self.cycle.context(), &mut nodes));
        nodes
    }

    fn has_nominated_pods(&self, node: NodeId) -> bool {
        self.nominated.nodes.contains(node)
    }

    fn with_nominated_pods(&self, node: NodeId, node_info: &NodeInfo) -> NodeInfo {
        self.nominated.added_to(node, node_info, self.cycle.cluster())
    }

    fn passes(&mut self, node: NodeId, node_info: &NodeInfo) -> bool {
        !self.cycle.filter_node(node, node_info, &self.nominated, Reasons::Skip).feasible.is_empty()
    }

    fn count_filter_rejections(&mut self, nodes: &NodeSet, node_infos: &dyn NodeInfos) {
        let mut result = self.cycle.run_filters(nodes.clone(), ResourceView::Simulated(node_infos), Reasons::Record);
        self.cycle.leave_room(&self.nominated, nodes, Some(node_infos), &mut result);
        result.count_into(&mut self.remaining);
    }

    fn count_rejection(&mut self, rejection: P::Rejection, n_nodes: usize) {
        self.remaining.add(&P::reason(rejection), n_nodes);
    }
}

//! PreFilter and Filter: which nodes can run the pod, leaving room for the pods that are nominated for them.
//!
//! Upstream: `RunFilterPlugins` in `pkg/scheduler/framework/runtime/framework.go`.

use std::sync::Arc;

use plimsoll_model::Feature;

use super::state::CycleState;
use crate::failure::{Failure, Preemption, Rejections};
use crate::framework::{BuiltInPlugin, Candidates, RejectionLog, ResourceView, Status};
use crate::plugins::{ListedPlugin, Plugin, Reason, for_each_plugin, with_plugin};
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{NodeInfo, PodId, ReplicaGroup};

/// Whether a run of the filters works out why nodes are rejected.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reasons {
    Skip,
    Record,
}

/// What the filters have made of some nodes. A node is out at the first plugin that rejects it.
pub(crate) struct FilterResult {
    pub(crate) feasible: NodeSet,
    pub(super) reasons: Reasons,
    /// Why the other nodes were rejected, if reasons are recorded.
    pub(crate) rejected: Vec<RejectedNodes>,
    /// The rejected nodes on which no eviction could help, if reasons are recorded.
    pub(super) unresolvable: NodeSet,
}

/// The nodes that one plugin has rejected for one reason.
pub(crate) struct RejectedNodes {
    pub(crate) plugin: Plugin,
    pub(crate) reason: Reason,
    pub(crate) nodes: NodeSet,
}

impl FilterResult {
    fn new(nodes: NodeSet, reasons: Reasons) -> Self {
        Self { feasible: nodes, reasons, rejected: Vec::new(), unresolvable: NodeSet::new() }
    }

    /// Lets one plugin narrow the feasible nodes down.
    #[inline]
    fn narrow<R: Status>(
        &mut self,
        plugin: Plugin,
        into_reason: fn(R) -> Reason,
        resources: ResourceView<'_>,
        filter: impl FnOnce(&mut Candidates<'_, R>),
    ) {
        if self.reasons == Reasons::Skip {
            return filter(&mut Candidates::new(&mut self.feasible, resources, None));
        }
        let mut log = RejectionLog::default();
        filter(&mut Candidates::new(&mut self.feasible, resources, Some(&mut log)));
        self.unresolvable.unite(&log.unresolvable);
        for (rejection, nodes) in log.rejected {
            self.rejected.push(RejectedNodes { plugin, reason: into_reason(rejection), nodes });
        }
    }

    /// Replaces the verdict on some nodes with that of a run which looked at them alone.
    pub(super) fn overrule(&mut self, nodes: &NodeSet, verdict: Self) {
        self.feasible.subtract(nodes);
        self.unresolvable.subtract(nodes);
        for rejected in &mut self.rejected {
            rejected.nodes.subtract(nodes);
        }
        self.rejected.retain(|rejected| !rejected.nodes.is_empty());
        self.feasible.unite(&verdict.feasible);
        self.unresolvable.unite(&verdict.unresolvable);
        self.rejected.extend(verdict.rejected);
    }

    /// Takes a node out for the sake of an extender, which stands in the place of a registered plugin.
    pub(super) fn add_objection(&mut self, node: NodeId, reason: Reason, is_resolvable: bool) {
        self.feasible.set(node, false);
        self.unresolvable.set(node, !is_resolvable);
        self.rejected.push(RejectedNodes {
            plugin: Plugin::Registered("Extender"),
            reason,
            nodes: NodeSet::only(node),
        });
    }

    /// Adds the number of nodes with each reason to the counts.
    pub(super) fn count_into(&self, rejections: &mut Rejections) {
        for rejected in &self.rejected {
            rejections.add(&rejected.reason, rejected.nodes.len());
        }
    }
}

impl CycleState<'_> {
    /// Fails if one of the profile's plugins refuses the pod for every node. The first in the profile's order counts.
    #[inline]
    pub(super) fn pre_filter(&mut self) -> Result<(), Arc<Failure>> {
        // Asking every plugin in turn costs less than following the profile's list, and nearly always none refuses.
        let mut is_refused = false;
        for_each_plugin!(P => is_refused |= self.pre_filter_by::<P>().is_err());
        if is_refused { self.pre_filter_in_order() } else { Ok(()) }
    }

    #[cold]
    fn pre_filter_in_order(&mut self) -> Result<(), Arc<Failure>> {
        let enabled = &self.profile.enabled;
        for (place, &plugin) in enabled.pre_filter.iter().enumerate() {
            let verdict = with_plugin!(plugin, P => self.pre_filter_by::<P>().map_err(P::reason), _ => Ok(()));
            let Err(reason) = verdict else { continue };
            // DynamicResources fails at PostFilter if its own PreFilter has not run, and preemption is then not asked.
            let is_cut_short = self.cluster().release.has(Feature::DynamicResources)
                && enabled.post_filter.contains(&Plugin::DynamicResources)
                && enabled.pre_filter[place + 1..].contains(&Plugin::DynamicResources);
            let all = self.cluster().nodes.all.clone();
            let preemption = if is_cut_short { Preemption::Disabled } else { self.post_filter(&all) };
            return Err(Arc::new(Failure::Refused { n_nodes: all.len(), plugin, reason, preemption }));
        }
        Ok(())
    }

    #[inline]
    fn pre_filter_by<P: ListedPlugin>(&self) -> Result<(), P::Rejection> {
        self.plugin::<P>().pre_filter(&self.context())
    }

    /// Filters every node of the cluster as it is. The score tables must have been refreshed.
    pub(crate) fn filter_cluster(&mut self, reasons: Reasons) -> FilterResult {
        let mut result = self.run_filters(self.cluster().nodes.all.clone(), ResourceView::Actual, reasons);
        if !self.cluster().nominated_pods.is_empty() {
            self.leave_room(&self.nominated_pods(), &self.cluster().nodes.all.clone(), None, &mut result);
        }
        result
    }

    /// Whether the group's pods matter to any filter other than by their requests.
    pub(super) fn is_affected_by(&self, group: &ReplicaGroup) -> bool {
        let mut matters = false;
        for_each_plugin!(P => matters |= self.plugin::<P>().is_affected_by(&self.context(), group));
        matters
    }

    /// Simulates that a pod has come or gone, until the opposite call. `node_info` is a copy of that of the pod's node.
    ///
    /// Returns whether the pod matters to any filter other than by its requests. If not, only `node_info` is touched.
    pub(super) fn simulate(&mut self, node_info: &mut NodeInfo, pod: PodId, delta: Delta) -> bool {
        let placed = self.cache.cluster.placed(pod);
        let group = self.cache.cluster.group_of(placed);
        node_info.count_pod(&group.requests, delta);
        let matters = self.is_affected_by(group);
        if matters {
            for_each_plugin!(P => P::simulate_pod(P::cycle_state_mut(&mut self.plugin_states), &placed.pod, delta));
            self.cache.count_pod(pod, delta);
        }
        matters
    }

    /// Runs the profile's filters on these nodes, leaving nominated pods aside.
    pub(crate) fn run_filters(&self, nodes: NodeSet, resources: ResourceView<'_>, reasons: Reasons) -> FilterResult {
        let mut result = FilterResult::new(nodes, reasons);
        if matches!(resources, ResourceView::Actual)
            || !self.cluster().release.has(Feature::PreemptionTriesUnnamedNodes)
        {
            for_each_plugin!(P => result.narrow(P::PLUGIN, P::reason, resources, |candidates| {
                self.plugin::<P>().preselect(&self.context(), candidates);
            }));
        }
        self.apply_filters(&self.profile.enabled.filter, resources, &mut result);
        result
    }

    /// The nodes that pass those of the profile's filters that are `chosen`, leaving nominated pods aside.
    pub(crate) fn passing(
        &self,
        nodes: NodeSet,
        resources: ResourceView<'_>,
        is_chosen: impl Fn(Plugin) -> bool,
    ) -> NodeSet {
        let mut result = FilterResult::new(nodes, Reasons::Skip);
        for run in self.profile.enabled.filter.split(|plugin| !is_chosen(*plugin)) {
            self.apply_filters(run, resources, &mut result);
        }
        result.feasible
    }

    fn apply_filters(&self, plugins: &[Plugin], resources: ResourceView<'_>, result: &mut FilterResult) {
        for plugin in plugins {
            with_plugin!(
                *plugin,
                P => result.narrow(P::PLUGIN, P::reason, resources, |candidates| {
                    self.plugin::<P>().filter(&self.context(), candidates);
                }),
                name => result.narrow(*plugin, Reason::from, resources, |candidates| {
                    self.profile.registered.filter(name, self.pod, &self.cluster().nodes, candidates);
                }),
            );
        }
    }
}

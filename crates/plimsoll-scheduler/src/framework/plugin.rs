//! The trait that each built-in plugin implements.

use std::fmt;
use std::sync::Arc;

use plimsoll_model::{ExtensionPoint, Key, Object, Pod, ResourceClaim, Selector, Str};

use super::candidates::Candidates;
use super::cause::{BlockingPods, Cause};
use super::pre_bind::Reserved;
use super::score::{ScoreBasis, Scored};
use super::setup::{DefaultIn, Setup, Warning};
use super::status::Status;
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::{
    ClusterState, NodeInfo, NodeInfos, NodeUpdate, PlacedPod, PodId, PodRequests, ReplicaGroup, RuleId,
};

/// A built-in plugin. Each profile has one value of it, which holds the plugin's arguments.
///
/// A plugin keeps what it has worked out at three levels, and says `()` for a level that it does not need.
///
/// | State | One for each | Made by | Read through |
/// |---|---|---|---|
/// | [`Self::PluginState`] | scheduler | [`new_plugin_state`](Self::new_plugin_state), and the `handle_` methods | [`Context::plugin_state`] |
/// | [`Self::ClassState`] | class of pods that look alike | [`compile`](Self::compile) | [`Context::class_state`] |
/// | [`Self::CycleState`] | attempt at one pod | [`start_cycle`](Self::start_cycle) | [`Context::cycle_state`] |
///
/// Every method has a default that does nothing. Those that keep state are called whether or not a profile enables the
/// plugin. Those that are named for an extension point count only where the pod's profile runs the plugin there.
#[allow(unused_variables, reason = "the defaults name their parameters for the reader")]
pub(crate) trait BuiltInPlugin: Clone + fmt::Debug + Default {
    /// The plugin's name in a configuration.
    const NAME: &'static str;
    /// The points at which a configuration may enable the plugin. They are upstream's, even where there is no work.
    const EXTENSION_POINTS: &'static [ExtensionPoint];
    /// Those of PreFilter and PreScore without which upstream's plugin fails at Filter or Score. A profile that
    /// kube-scheduler could not run is refused.
    const REQUIRED_POINTS: &'static [ExtensionPoint] = &[];
    /// The profiles that run the plugin unasked. Only kube-scheduler's own default plugins may be in every profile,
    /// or `default-scheduler` would stop deciding as it does.
    const DEFAULT_IN: DefaultIn;
    /// The plugin's weight where it is a default.
    const DEFAULT_WEIGHT: i32 = 1;
    /// The plugin's weight where a configuration enables it and gives none. In kube-scheduler that is always 1.
    const WEIGHT_IF_UNSET: i32 = 1;
    /// Whether the filter is only about being let on to a node, which a pod that runs there is past.
    const ONLY_GUARDS_ENTRY: bool = false;
    /// Whether the filter's verdict is the same whichever other pods are placed.
    const IGNORES_OTHER_PODS: bool = false;
    /// What the plugin does at PreBind, as the message of a failure there puts it.
    const PRE_BIND_ACTIVITY: &'static str = "preparing the pod";

    /// The plugin's reasons for saying no. The list of plugins makes each variant a [`Reason`](crate::Reason).
    type Rejection: Status;
    /// What the plugin alone needs to know of the cluster, beside the [`ClusterState`] that all plugins share.
    type PluginState: Default;
    /// What the plugin has worked out from a pod's namespace, labels, spec and controller, and from its own arguments.
    type ClassState: Default;
    /// What the plugin has worked out for one pod, from the cluster as it is.
    type CycleState: Default;

    // The profile.

    /// The plugin as a profile configures it.
    fn new(setup: &Setup<'_>) -> Self {
        Self::default()
    }

    /// The settings of this profile that have no effect, given the plugin's value in every profile.
    fn warnings(&self, in_all_profiles: &[&Self]) -> Vec<Warning> {
        Vec::new()
    }

    // The cluster.

    /// The state for an empty cluster, given the plugin's value in every profile.
    fn new_plugin_state(in_all_profiles: &[&Self]) -> Self::PluginState {
        Default::default()
    }

    /// Follows an object other than a pod, which has been applied if it `is_present` and deleted otherwise. A plugin
    /// whose classes have the object built in sets [`ClusterState::classes_are_stale`].
    fn handle_object(state: &mut Self::PluginState, cluster: &mut ClusterState, object: &Object, is_present: bool) {}

    /// Whether applying the object would leave the state as it is, so that no Pending pod need be woken. It is `None`
    /// for a kind that the plugin has no view on.
    fn is_up_to_date_with(state: &Self::PluginState, object: &Object) -> Option<bool> {
        None
    }

    /// Follows a node that has been added, replaced or removed.
    fn handle_node(state: &mut Self::PluginState, update: &NodeUpdate) {}

    /// Follows a pod that has come to its node or left it, in earnest or in a simulation.
    fn handle_pod(state: &mut Self::PluginState, placed: &PlacedPod, group: &ReplicaGroup, delta: Delta) {}

    /// Follows the dropping of all classes.
    fn handle_classes_dropped(state: &mut Self::PluginState) {}

    // The pod.

    /// Works out what holds for the pod's whole class. It must not read the pod's name or status.
    fn compile(
        &self,
        pod: &Pod,
        requests: &PodRequests,
        state: &mut Self::PluginState,
        cluster: &mut ClusterState,
    ) -> Self::ClassState {
        Default::default()
    }

    /// The node rules that the plugin will read for the class. They are brought up to date before each cycle.
    fn node_rules(class_state: &Self::ClassState) -> impl Iterator<Item = RuleId> {
        std::iter::empty()
    }

    /// Works out what holds for this one attempt.
    fn start_cycle(
        &self,
        pod: &Pod,
        requests: &PodRequests,
        state: &mut Self::PluginState,
        cluster: &ClusterState,
    ) -> Self::CycleState {
        Default::default()
    }

    // PreEnqueue, PreFilter and Filter.

    /// Keeps the pod out of the queue, if it is not to be tried yet.
    fn pre_enqueue(&self, pod: &Pod, cluster: &ClusterState) -> Result<(), Self::Rejection> {
        Ok(())
    }

    /// Refuses the pod for every node, if there is no point in looking at any.
    fn pre_filter(&self, context: &Context<'_, Self>) -> Result<(), Self::Rejection> {
        Ok(())
    }

    /// Rejects, ahead of all filters, the nodes that are not worth filtering. Upstream: `PreFilterResult`.
    fn preselect(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Self::Rejection>) {}

    /// Rejects the nodes that cannot run the pod.
    fn filter(&self, context: &Context<'_, Self>, candidates: &mut Candidates<'_, Self::Rejection>) {}

    /// What exactly on the node made the filter give this rejection.
    fn causes(
        &self,
        context: &Context<'_, Self>,
        rejection: &Self::Rejection,
        node: NodeId,
        blocking_pods: &mut BlockingPods,
    ) -> Vec<Cause> {
        Vec::new()
    }

    /// The selectors of pods whose arrival on a node could lift this rejection.
    fn awaited_pods(&self, context: &Context<'_, Self>, rejection: &Self::Rejection) -> Vec<Selector> {
        Vec::new()
    }

    // Simulations, for nominated pods and for preemption.

    /// Whether the filter passes a node with these resources, as far as resources decide that.
    fn has_room(&self, context: &Context<'_, Self>, node_info: &NodeInfo) -> bool {
        true
    }

    /// Whether the coming or going of a pod of this group can change the filter's verdict, other than through its
    /// resources. If no plugin says so, a simulation changes only a copy of the node's [`NodeInfo`].
    fn is_affected_by(&self, context: &Context<'_, Self>, group: &ReplicaGroup) -> bool {
        false
    }

    /// Adds each node on which evicting pods of lower priority could change the filter's verdict, other than through
    /// resources. A node too many only costs time.
    fn add_nodes_with_affecting_pods(&self, context: &Context<'_, Self>, nodes: &mut NodeSet) {}

    /// Follows a simulated pod that affects some plugin. Upstream: `PreFilterExtensions`.
    fn simulate_pod(cycle_state: &mut Self::CycleState, pod: &Pod, delta: Delta) {}

    // PostFilter.

    /// Looks for a way to make room for a pod that no node passed. No eviction could help on the `unresolvable` nodes.
    fn post_filter(&self, handle: &mut impl Handle<Self>, unresolvable: &NodeSet) -> PostFilterResult {
        PostFilterResult::Skipped
    }

    /// The claims that the pod should let go of, since they are behind this rejection.
    fn claims_to_release(&self, context: &Context<'_, Self>, rejection: &Self::Rejection) -> Vec<Arc<ResourceClaim>> {
        Vec::new()
    }

    // Score.

    /// Scores the nodes that have passed every filter.
    fn score(&self, context: &Context<'_, Self>, feasible: &NodeSet) -> Scored {
        Scored::Skipped
    }

    /// For an explanation, the plugin's weighted score of one node, where its scores are [`Scored::InTable`].
    fn table_score(&self, context: &Context<'_, Self>, node: NodeId) -> Option<i64> {
        None
    }

    /// What the plugin's score of this pod rests on.
    fn score_basis(&self, context: &Context<'_, Self>) -> ScoreBasis {
        ScoreBasis::Asked
    }

    // Reserve, Permit and PreBind.

    /// What to set aside for the pod on its node. The cycle applies the assumptions, and Unreserve takes them back.
    fn reserve(&self, context: &Context<'_, Self>, node: NodeId) -> Result<Vec<Reserved>, Self::Rejection> {
        Ok(Vec::new())
    }

    /// Denies the pod its binding, after everything has been reserved.
    fn permit(&self, context: &Context<'_, Self>, node: NodeId) -> Result<(), Self::Rejection> {
        Ok(())
    }

    /// Whether the cluster shows all that the plugin's writes were to bring about. An error means that it never will.
    fn is_pre_bind_done(
        state: &Self::PluginState,
        cluster: &ClusterState,
        pod: &Pod,
        node: NodeId,
    ) -> Result<bool, Self::Rejection> {
        Ok(true)
    }

    /// The names of the objects whose change can end the pod's wait at PreBind.
    fn pre_bind_watches(pod: &Pod) -> Vec<Key> {
        Vec::new()
    }

    /// The names, of those that [`Self::pre_bind_watches`] can give, that the object bears on as the cluster has it now.
    fn pre_bind_watches_touched_by(cluster: &ClusterState, object: &Object) -> Vec<Key> {
        Vec::new()
    }
}

/// All that the plugin `P` can see during a cycle.
pub(crate) struct Context<'a, P: BuiltInPlugin> {
    pub(crate) pod: &'a Pod,
    pub(crate) requests: &'a PodRequests,
    pub(crate) cluster: &'a ClusterState,
    pub(crate) plugin_state: &'a P::PluginState,
    pub(crate) class_state: &'a P::ClassState,
    pub(crate) cycle_state: &'a P::CycleState,
}

impl<P: BuiltInPlugin> Context<'_, P> {
    /// Whether a DaemonSet controls the pod, which then has only one node to go to.
    pub(crate) fn is_daemon_set_pod(&self) -> bool {
        self.pod.meta.controller.as_ref().is_some_and(|owner| owner.kind == "DaemonSet")
    }
}

/// What the plugin `P` can ask of the cycle at PostFilter: to run the profile's filters on a cluster that is not so.
pub(crate) trait Handle<P: BuiltInPlugin> {
    fn context(&self) -> Context<'_, P>;

    fn plugin_state_mut(&mut self) -> &mut P::PluginState;

    /// The amount of each resource that must be free on the pod's node. [`Self::has_room`] depends on nothing else.
    fn needs(&self) -> Vec<(Str, i64)>;

    /// Simulates that a pod has come or gone, until the opposite call. `node_info` is a copy of that of the pod's node.
    /// Returns whether more than [`Self::has_room`] may have changed.
    fn simulate(&mut self, node_info: &mut NodeInfo, pod: PodId, delta: Delta) -> bool;

    /// Whether the pod's requests fit on a node with these resources.
    fn has_room(&self, node_info: &NodeInfo) -> bool;

    /// Those of the nodes that would pass every filter if they had room, leaving nominated pods aside.
    fn passing_given_room(&self, nodes: NodeSet) -> NodeSet;

    /// The nodes whose pods of lower priority, or whose nominated pods, may matter by more than their requests.
    fn nodes_with_affecting_pods(&self) -> NodeSet;

    /// Whether pods are nominated for the node that this pod must leave room for.
    fn has_nominated_pods(&self, node: NodeId) -> bool;

    /// These resources of the node, with the requests of those pods.
    fn with_nominated_pods(&self, node: NodeId, node_info: &NodeInfo) -> NodeInfo;

    /// Whether the node passes every filter if these are its resources, nominated pods included.
    fn passes(&mut self, node: NodeId, node_info: &NodeInfo) -> bool;

    /// Adds the filters' reasons against the nodes, if these are their resources, to those of a result that is `Useless`.
    fn count_filter_rejections(&mut self, nodes: &NodeSet, node_infos: &dyn NodeInfos);

    /// Adds the plugin's own reason against so many nodes to those of a result that is `Useless`.
    fn count_rejection(&mut self, rejection: P::Rejection, n_nodes: usize);
}

/// What a plugin has found at PostFilter. [`Preemption`](crate::Preemption) documents the variants.
pub(crate) enum PostFilterResult {
    /// The plugin has nothing to say, and the next is asked.
    Skipped,
    PolicyNever,
    AwaitingVictims,
    Useless,
    Evict {
        node: NodeId,
        victims: Vec<PodId>,
        n_budget_violations: usize,
    },
}

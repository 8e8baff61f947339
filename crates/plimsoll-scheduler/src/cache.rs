//! The cluster together with each plugin's own view of it, kept in step.

use std::sync::Arc;

use plimsoll_model::{Object, Pod, Release};

use crate::framework::BuiltInPlugin;
use crate::kernel::Isa;
use crate::plugins::{ConfiguredPlugins, ListedPlugin, PluginStates, for_each_plugin};
use crate::sets::{Delta, NodeId};
use crate::state::{ClusterState, Placement, PodId};

/// All that the scheduler knows of the cluster. Changes go through its methods, so that every plugin hears of them.
pub(crate) struct Cache {
    pub(crate) cluster: ClusterState,
    pub(crate) plugin_states: PluginStates,
    /// The instruction set for the vector kernels.
    pub(crate) isa: Isa,
}

impl Cache {
    /// An empty cluster, for profiles with these plugins.
    pub(crate) fn new(profiles: &[&ConfiguredPlugins], release: Release) -> Self {
        Self { cluster: ClusterState::new(release), plugin_states: PluginStates::new(profiles), isa: Isa::best() }
    }

    /// Adds or replaces an object other than a pod if it `is_present`, and removes it otherwise.
    pub(crate) fn set_object(&mut self, object: &Object, is_present: bool) {
        let states = &mut self.plugin_states;
        if let Some(update) = self.cluster.set_object(object, is_present) {
            for_each_plugin!(P => P::handle_node(P::plugin_state_mut(states), &update));
        }
        for_each_plugin!(P => P::handle_object(P::plugin_state_mut(states), &mut self.cluster, object, is_present));
    }

    /// Whether applying the object would change nothing, as when a node or a controller has only written its status.
    pub(crate) fn is_up_to_date_with(&self, object: &Object) -> bool {
        let mut verdict = self.cluster.is_up_to_date_with(object);
        for_each_plugin!(P => {
            if let Some(is_up_to_date) = P::is_up_to_date_with(P::plugin_state(&self.plugin_states), object) {
                verdict = Some(is_up_to_date && verdict.unwrap_or(true));
            }
        });
        verdict.unwrap_or(false)
    }

    pub(crate) fn add_pod(&mut self, pod: Arc<Pod>, node: NodeId, placement: Placement) -> PodId {
        let id = self.cluster.add_pod(pod, node, placement);
        if placement == Placement::Running {
            self.tell_plugins_of_pod(id, Delta::Add);
        }
        id
    }

    pub(crate) fn remove_pod(&mut self, id: PodId) -> Arc<Pod> {
        if self.cluster.placed(id).placement == Placement::Running {
            self.tell_plugins_of_pod(id, Delta::Remove);
        }
        self.cluster.remove_pod(id)
    }

    /// For a simulation, counts a pod in or out of everything but its node's resources, until the opposite call.
    pub(crate) fn count_pod(&mut self, id: PodId, delta: Delta) {
        self.cluster.count_pod(id, delta);
        self.tell_plugins_of_pod(id, delta);
    }

    #[inline]
    fn tell_plugins_of_pod(&mut self, id: PodId, delta: Delta) {
        let placed = self.cluster.placed(id);
        let group = self.cluster.group_of(placed);
        for_each_plugin!(P => P::handle_pod(P::plugin_state_mut(&mut self.plugin_states), placed, group, delta));
    }

    /// Drops all that is kept only for pod classes.
    pub(crate) fn handle_classes_dropped(&mut self) {
        self.cluster.forget_rules_and_queries();
        for_each_plugin!(P => P::handle_classes_dropped(P::plugin_state_mut(&mut self.plugin_states)));
    }
}

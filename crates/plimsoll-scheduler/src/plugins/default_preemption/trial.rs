//! The two ways to simulate evictions from a node: by its resources alone, or with every filter.

use super::DefaultPreemption;
use super::victims::{EmptiedNode, LowerPod};
use crate::framework::Handle;
use crate::sets::{Delta, NodeId, NodeSet};
use crate::state::NodeInfo;

/// A trial on a node that lacks only room. It changes nothing but its own copy of the node's resources.
pub(super) struct RoomTrial<'a, H> {
    pub(super) handle: &'a H,
    pub(super) node_info: NodeInfo,
}

impl<H: Handle<DefaultPreemption>> EmptiedNode for RoomTrial<'_, H> {
    fn put_back(&mut self, pod: &LowerPod) {
        self.node_info.count_pod(&pod.requests, Delta::Add);
    }

    fn take_away(&mut self, pod: &LowerPod) {
        self.node_info.count_pod(&pod.requests, Delta::Remove);
    }

    fn fits(&mut self) -> bool {
        self.handle.has_room(&self.node_info)
    }
}

/// A trial on a node whose pods matter to other filters too. It takes pods out of the real counts, and puts them back.
pub(super) struct FilterTrial<'a, H> {
    handle: &'a mut H,
    node: NodeId,
    node_info: NodeInfo,
    /// Whether the node would pass the filters if it had room. It is `None` once something that they read has changed.
    passes_given_room: Option<bool>,
}

impl<'a, H: Handle<DefaultPreemption>> FilterTrial<'a, H> {
    /// Which of the `lower` pods must go. It is `None` if no eviction helps.
    pub(super) fn run<'p>(handle: &'a mut H, node: NodeId, lower: &'p [LowerPod]) -> Option<Vec<&'p LowerPod>> {
        let mut trial = Self::without(handle, node, lower);
        let victims = trial.select_victims(lower);
        match &victims {
            Some(victims) => victims.iter().for_each(|pod| trial.put_back(pod)),
            None => lower.iter().for_each(|pod| trial.put_back(pod)),
        }
        victims
    }

    /// Counts the reasons that the filters have against the node even without the `lower` pods.
    pub(super) fn count_rejections(handle: &'a mut H, node: NodeId, lower: &[LowerPod]) {
        let mut trial = Self::without(handle, node, lower);
        trial.handle.count_filter_rejections(&NodeSet::only(node), &trial.node_info);
        lower.iter().for_each(|pod| trial.put_back(pod));
    }

    fn without(handle: &'a mut H, node: NodeId, lower: &[LowerPod]) -> Self {
        let node_info = handle.context().cluster.resources.node_info(node).clone();
        let mut trial = Self { handle, node, node_info, passes_given_room: None };
        lower.iter().for_each(|pod| trial.take_away(pod));
        trial
    }

    fn simulate(&mut self, pod: &LowerPod, delta: Delta) {
        if self.handle.simulate(&mut self.node_info, pod.id, delta) {
            self.passes_given_room = None;
        }
    }
}

impl<H: Handle<DefaultPreemption>> EmptiedNode for FilterTrial<'_, H> {
    fn put_back(&mut self, pod: &LowerPod) {
        self.simulate(pod, Delta::Add);
    }

    fn take_away(&mut self, pod: &LowerPod) {
        self.simulate(pod, Delta::Remove);
    }

    fn fits(&mut self) -> bool {
        if self.handle.has_nominated_pods(self.node) {
            return self.handle.passes(self.node, &self.node_info);
        }
        let run_filters = || !self.handle.passing_given_room(NodeSet::only(self.node)).is_empty();
        self.handle.has_room(&self.node_info) && *self.passes_given_room.get_or_insert_with(run_filters)
    }
}

//! Follows pods as they are created, changed, bound and deleted, and keeps the room that each holds in the scheduler.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Key, Pod, Str};

use super::Dispatcher;
use super::tracked::{NominatedNode, ReportedStatus, Slot, Stage, Unbound};
use crate::framework::Change;

/// Whether two versions of a pod are the same in all that bears on where it or any other pod fits.
fn look_alike(one: &Pod, other: &Pod) -> bool {
    one.spec == other.spec
        && one.meta.labels == other.meta.labels
        && one.meta.terminating == other.meta.terminating
        && one.meta.controller == other.meta.controller
        && one.status.resize == other.status.resize
        && one.status.resource_claim_statuses == other.status.resource_claim_statuses
}

impl Dispatcher {
    pub(super) fn apply_pod(&mut self, pod: Arc<Pod>, problem: Option<String>, now: Duration) {
        let slot = self.pods.slot_of(&pod).unwrap_or_else(|| {
            // After a gap in the watch, this is all that shows of a pod that was deleted and made again.
            self.delete_pod(&pod.meta.key());
            self.pods.insert(pod.clone())
        });
        self.holds.handle_change(&pod);
        let old = std::mem::replace(&mut self.pods[slot].pod, pod.clone());
        match &pod.node_name {
            Some(node) => {
                self.stop_waiting(slot, Some(node));
                self.place(slot, node);
            }
            None => self.apply_unbound_pod(slot, &old, problem, now),
        }
    }

    fn apply_unbound_pod(&mut self, slot: Slot, old: &Pod, problem: Option<String>, now: Duration) {
        let pod = self.pods[slot].pod.clone();
        let is_new = self.pods[slot].unbound.is_none();
        if is_new {
            self.vacate(slot);
            self.waiting.n_pods += 1;
        }
        let unbound = self.pods[slot].unbound.get_or_insert_with(|| Box::new(Unbound::new(now)));
        let has_changed = is_new || !look_alike(old, &pod) || unbound.problem != problem;
        unbound.problem = problem;

        // Once the pod's status has been written, an update may be the echo of any earlier write. It is not believed,
        // but if it differs from the last, the next report is written to make sure.
        let may_be_echo = unbound.n_attempts > 0;
        let status = ReportedStatus::of(&pod);
        if !may_be_echo {
            unbound.reported = status;
        } else if status != ReportedStatus::of(old) && status != unbound.reported {
            unbound.reported = ReportedStatus::default();
        }

        if unbound.stage.holds_room() {
            return self.place_again(slot);
        }
        let is_renominated =
            is_new || (!may_be_echo && old.status.nominated_node_name != pod.status.nominated_node_name);
        if has_changed || is_renominated {
            let node = if is_renominated { pod.status.nominated_node_name.clone() } else { unbound.nominated_node() };
            // The nomination is ended outright, since what it kept others from may have changed with the pod.
            self.end_nomination(slot, None);
            if !pod.meta.terminating {
                self.nominate(slot, node);
            }
        }
        if has_changed {
            self.start_waiting(slot, now);
        }
    }

    pub(super) fn delete_pod(&mut self, key: &Key) {
        if let Some(slot) = self.pods.named(key) {
            self.holds.handle_change(&self.pods[slot].pod);
            self.stop_waiting(slot, None);
            self.vacate(slot);
            self.pods.remove(slot);
        }
    }

    /// Follows a pod that has been bound to `node`, by this scheduler or by another, or else has been deleted.
    fn stop_waiting(&mut self, slot: Slot, node: Option<&Str>) {
        if self.pods[slot].unbound.is_none() {
            return;
        }
        self.end_nomination(slot, node);
        self.enter(slot, Stage::Ignored, None);
        self.pods[slot].unbound = None;
        self.waiting.n_pods -= 1;
        self.drop_void_tickets();
    }

    /// Has the pod, as it now is, hold room on the node, and wakes the pods that this could help.
    pub(super) fn place(&mut self, slot: Slot, node: &Str) {
        let tracked = &mut self.pods[slot];
        let mut pod = tracked.pod.clone();
        if tracked.is_victim {
            let pod = Arc::make_mut(&mut pod);
            pod.meta.terminating = true;
            pod.status.preempted = true;
        }
        let mut is_news = true;
        if let Some(id) = tracked.placed.take() {
            let was_here = self.scheduler.node_of(id) == node;
            let old = self.scheduler.remove_pod(id);
            is_news = !was_here || !look_alike(&old, &pod);
            if is_news {
                self.waiting.queue.handle_change(Change::Pods);
            }
        }
        if is_news {
            self.waiting.queue.handle_placement(&pod.meta);
        }
        tracked.placed = Some(self.scheduler.add_pod(pod, node));
    }

    /// If the pod holds room, has it hold that as it now is.
    fn place_again(&mut self, slot: Slot) {
        if let Some(id) = self.pods[slot].placed {
            let node = self.scheduler.node_of(id).clone();
            self.place(slot, &node);
        }
    }

    /// Gives up the room that the pod holds, if it holds any.
    pub(super) fn vacate(&mut self, slot: Slot) {
        if let Some(id) = self.pods[slot].placed.take() {
            self.scheduler.remove_pod(id);
            self.waiting.queue.handle_change(Change::Pods);
        }
    }

    /// Has the scheduler see these pods as preempted ahead of the watch, or as they are again.
    pub(super) fn mark_victims(&mut self, victims: &[Arc<Pod>], is_victim: bool) {
        for victim in victims {
            if let Some(slot) = self.pods.slot_of(victim) {
                self.pods[slot].is_victim = is_victim;
                self.place_again(slot);
            }
        }
    }

    /// Moves the room that is kept for an unbound pod, or with `None` gives it up.
    pub(super) fn nominate(&mut self, slot: Slot, node: Option<Str>) {
        self.end_nomination(slot, node.as_ref());
        let tracked = &mut self.pods[slot];
        if let Some(unbound) = &mut tracked.unbound
            && let Some(name) = node
        {
            let id = self.scheduler.nominate(tracked.pod.clone(), &name);
            unbound.nomination = Some(NominatedNode { name, id });
        }
    }

    /// Gives up the room that is kept for the pod. Others gain nothing if that is on the `next` node that it takes.
    pub(super) fn end_nomination(&mut self, slot: Slot, next: Option<&Str>) {
        let Some(nomination) = self.pods.unbound_mut(slot).and_then(|unbound| unbound.nomination.take()) else {
            return;
        };
        self.scheduler.remove_pod(nomination.id);
        if next != Some(&nomination.name) {
            self.waiting.queue.handle_change(Change::Pods);
        }
    }
}

//! Holds the room that the rebalancer has chosen for a pod's replacement, and hands it over when that comes.
//!
//! The room is held as a preemptor's is, by a nomination, so only a pod of higher priority can take it.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{Key, Move, MovePhase, Pod, PodStatus, format_str};

use super::Dispatcher;
use super::tracked::Slot;
use crate::cycle::Decision;
use crate::framework::Change;
use crate::state::PodId;

/// The moves that are under way, by their names.
#[derive(Default)]
pub(super) struct Holds {
    all: BTreeMap<Key, Hold>,
    /// Whether a pod has changed that one of them may be about.
    is_stale: bool,
}

struct Hold {
    record: Arc<Move>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    New,
    /// This stand-in for the replacement is nominated for the destination.
    Held(PodId),
    /// The replacement has come, and has the nomination now.
    HandedOver,
    /// The destination had no room any more.
    Refused,
}

impl Holds {
    pub(super) fn handle_change(&mut self, pod: &Pod) {
        self.is_stale |= self.all.values().any(|hold| hold.record.is_about_controller_of(pod));
    }
}

impl Dispatcher {
    /// Holds room for these moves, and gives up that of all others. Call it once the whole cluster has been passed on.
    pub fn hold_room_for(&mut self, moves: &[Arc<Move>]) {
        let mut old = std::mem::take(&mut self.holds.all);
        for record in moves {
            let state = old.remove(&record.meta.key()).map_or(State::New, |hold| hold.state);
            self.holds.all.insert(record.meta.key(), Hold { record: record.clone(), state });
        }
        for hold in old.into_values() {
            if let State::Held(stand_in) = hold.state {
                self.scheduler.remove_pod(stand_in);
                self.waiting.queue.handle_change(Change::Pods);
            }
        }
        self.holds.is_stale = !self.holds.all.is_empty();
        self.review_holds();
    }

    /// Whether the move's destination had room. It is `None` if the pod is not one that this dispatcher would place.
    pub fn has_room_for(&self, record: &Move) -> Option<bool> {
        match self.holds.all.get(&record.meta.key())?.state {
            State::New => None,
            State::Held(_) | State::HandedOver => Some(true),
            State::Refused => Some(false),
        }
    }

    pub(super) fn review_holds(&mut self) {
        if !std::mem::take(&mut self.holds.is_stale) {
            return;
        }
        let mut holds = std::mem::take(&mut self.holds.all);
        for hold in holds.values_mut().filter(|hold| matches!(hold.state, State::New | State::Held(_))) {
            hold.state = self.review(hold);
        }
        self.holds.all = holds;
    }

    fn review(&mut self, hold: &Hold) -> State {
        let record = &hold.record;
        let is_kin = |pod: &Pod| {
            record.is_about_controller_of(pod) && self.served.iter().any(|it| it == pod.spec.scheduler_name())
        };
        let kin: Vec<Slot> = self.pods.iter().filter(|(_, it)| is_kin(&it.pod)).map(|(slot, _)| slot).collect();
        let find = |test: &dyn Fn(&Pod) -> bool| kin.iter().copied().find(|slot| test(&self.pods[*slot].pod));
        let leaving = find(&|pod| record.is_of(pod));
        let has_left = leaving.is_none_or(|slot| self.pods[slot].pod.meta.terminating);
        if let Some(replacement) = find(&|pod| record.is_replaced_by(pod)).filter(|_| has_left) {
            if let State::Held(stand_in) = hold.state {
                self.scheduler.remove_pod(stand_in);
                self.waiting.queue.handle_change(Change::Pods);
            }
            if self.pods[replacement].placed.is_none() {
                self.nominate(replacement, Some(record.spec.to.clone()));
            }
            return State::HandedOver;
        }
        // After a change of leader the pod may be gone, and another of its controller then shows what will come.
        let Some(model) = leaving.or(kin.first().copied()).filter(|_| hold.state == State::New) else {
            return hold.state;
        };
        let mut stand_in = Pod { node_name: None, status: PodStatus::default(), ..Pod::clone(&self.pods[model].pod) };
        stand_in.meta.name = format_str!("{} (moving)", record.spec.pod);
        stand_in.meta.terminating = false;
        stand_in.status.nominated_node_name = Some(record.spec.to.clone());
        if record.status.phase == MovePhase::Planned && !self.would_get_nominated_node(&stand_in, leaving) {
            return State::Refused;
        }
        State::Held(self.scheduler.nominate(Arc::new(stand_in), &record.spec.to))
    }

    /// Whether the pod fits the node that it is nominated for, once the one that it replaces has left.
    fn would_get_nominated_node(&mut self, pod: &Pod, leaving: Option<Slot>) -> bool {
        let Some(slot) = leaving else { return false };
        let Some(id) = self.pods[slot].placed else { return false };
        let source = self.scheduler.node_of(id).clone();
        let removed = self.scheduler.remove_pod(id);
        let decision = self.scheduler.schedule(pod);
        self.pods[slot].placed = Some(self.scheduler.add_pod(removed, &source));
        matches!(decision, Decision::Bind(node) if Some(self.scheduler.node_name(node)) == pod.status.nominated_node_name.as_ref())
    }
}

//! Pods that extenders have a say on.
//!
//! As under kube-scheduler, an extender is asked about one pod at a time, since it may book what it passes. Its other
//! pods wait in a line of its own, so that a slow extender holds up no pod that it does not see.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Extender, Pod, Str, format_str};

use super::Dispatcher;
use super::action::Action;
use super::tracked::{Slot, Stage};
use crate::cycle::{Answer, Step};

/// Which extenders are busy, and who waits for each. An extender is known by its address.
#[derive(Default)]
pub(super) struct Lines {
    busy: BTreeSet<Str>,
    waiting: BTreeMap<Str, BTreeSet<Place>>,
}

/// The least comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    priority: Reverse<i32>,
    /// When the pod could first be scheduled.
    arrived: Duration,
    turn: u64,
    slot: Slot,
}

impl Dispatcher {
    /// The extenders that are called for the pod, in the order in which they are.
    pub(super) fn extenders_of<'a>(&'a self, pod: &'a Pod) -> impl Iterator<Item = &'a Extender> {
        let all = self.scheduler.profiles.extenders(pod.spec.scheduler_name()).iter();
        all.filter(|extender| extender.is_interested_in(&pod.spec))
    }

    /// Those that may be asked a question. One that only binds is never waited for.
    fn advisers_of(&self, pod: &Pod) -> Vec<Str> {
        let advises =
            |it: &&Extender| it.filter_verb.is_some() || it.prioritize_verb.is_some() || it.preempt_verb.is_some();
        self.extenders_of(pod).filter(advises).map(|extender| extender.url_prefix.clone()).collect()
    }

    pub(super) fn attempt_with_extenders(&mut self, slot: Slot, pod: Arc<Pod>, now: Duration) -> Option<Action> {
        let advisers = self.advisers_of(&pod);
        if let Some(busy) = advisers.into_iter().find(|address| self.lines.busy.contains(address)) {
            self.enter(slot, Stage::AwaitingExtender, None);
            let unbound = self.pods.unbound(slot)?;
            let place = Place { priority: Reverse(pod.priority()), arrived: unbound.arrived, turn: unbound.turn, slot };
            self.lines.waiting.entry(busy).or_default().insert(place);
            return None;
        }
        let step = self.scheduler.start_with_extenders(&pod);
        self.take_step(slot, pod, step, now)
    }

    fn take_step(&mut self, slot: Slot, pod: Arc<Pod>, step: Step, now: Duration) -> Option<Action> {
        match step {
            Step::Ask(question) => {
                self.lines.busy.extend(self.advisers_of(&pod));
                self.enter(slot, Stage::Consulting, None);
                Some(Action::Consult { pod, question })
            }
            Step::Done(outcome) => self.conclude(slot, pod, outcome, now),
            Step::StartAgain => {
                self.enter(slot, Stage::Queued, None);
                None
            }
        }
    }

    /// Takes what the extenders have made of an [`Action::Consult`]. The error is one that they may not be excused.
    pub fn handle_answer(&mut self, action: &Action, answer: Result<&Answer, &dyn Error>, now: Duration) {
        let Action::Consult { pod, question } = action else { return };
        self.free_extenders_of(pod);
        let Some(slot) = self.pods.slot_of(pod).filter(|slot| self.pods.stage(*slot) == Some(Stage::Consulting)) else {
            return;
        };
        let present = &self.pods[slot].pod;
        let next = match answer {
            _ if present.spec != pod.spec || present.meta.labels != pod.meta.labels => {
                self.take_step(slot, pod.clone(), Step::StartAgain, now)
            }
            Ok(answer) => {
                let step = self.scheduler.go_on_with_extenders(pod, question, answer);
                self.take_step(slot, pod.clone(), step, now)
            }
            Err(error) => {
                self.pods.unbound_mut(slot).into_iter().for_each(|unbound| unbound.n_attempts += 1);
                self.fail(slot, format_str!("{error}"), now)
            }
        };
        self.outbox.extend(next);
    }

    pub(super) fn free_extenders_of(&mut self, pod: &Pod) {
        for address in self.advisers_of(pod) {
            self.lines.busy.remove(&address);
        }
    }

    /// The first pod in the line of an extender that is free.
    pub(super) fn next_for_free_extender(&mut self) -> Option<Slot> {
        let Lines { busy, waiting } = &mut self.lines;
        for (_, line) in waiting.iter_mut().filter(|(address, _)| !busy.contains(*address)) {
            while let Some(place) = line.pop_first() {
                if self.pods.unbound(place.slot).is_some_and(|unbound| unbound.turn == place.turn) {
                    return Some(place.slot);
                }
            }
        }
        None
    }
}

//! When an unbound pod is tried.
//!
//! A pod that did not fit is parked until something changes that could help it. If its backoff has ended by then, it
//! joins the queue. If not, it is still tried as soon as nothing else is waiting, but should it fail again, that is
//! reported only when the backoff ends. So help comes at once, and a busy cluster does not rewrite every Pending pod.
//!
//! Upstream: `pkg/scheduler/backend/queue/scheduling_queue.go`, and `backoff_queue.go` beside it.

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll_model::Feature;

use super::Dispatcher;
use super::tracked::{Slot, Stage, TrackedPods};
use crate::failure::Failure;
use crate::queue::Queue;

/// Every parked pod is tried this often, in case a change that helps it was not seen as one.
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);
/// After a round of early tries, the next waits this many times as long as that took, up to [`MAX_EARLY_PAUSE`].
const EARLY_PAUSE_FACTOR: u32 = 3;
const MAX_EARLY_PAUSE: Duration = Duration::from_secs(1);
/// So many void tickets may be left in the queue, on top of one for each pod.
const SPARE_TICKETS: usize = 1000;

/// How many unbound pods there are, by kube-scheduler's names for its queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    /// The pods that are due to be tried.
    pub active: usize,
    /// The pods that wait for their backoff to end.
    pub backoff: usize,
    /// The pods that did not fit, and wait for a change that could help them.
    pub unschedulable: usize,
    /// The pods that scheduling gates keep out of the queue.
    pub gated: usize,
}

/// A pod's entry in the queue. It is void once the pod has another turn, so nothing is ever searched for and removed.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    turn: u64,
    slot: Slot,
}

impl Ticket {
    /// The ticket of the pod's present turn.
    fn of(slot: Slot, pods: &TrackedPods) -> Option<Self> {
        Some(Self { turn: pods.unbound(slot)?.turn, slot })
    }

    fn is_valid(self, pods: &TrackedPods) -> bool {
        Self::of(self.slot, pods) == Some(self)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Timer {
    due: Duration,
    slot: Slot,
}

/// The queue, and the timers around it.
#[derive(Default)]
pub(super) struct Waiting {
    pub(super) queue: Queue<Ticket>,
    /// How many pods are unbound.
    pub(super) n_pods: usize,
    n_turns: u64,
    timers: BTreeSet<Timer>,
    /// The pods at [`Stage::Woken`].
    woken: BTreeSet<Slot>,
    /// When the round of early tries that is under way began.
    early_round_began: Option<Duration>,
    next_early_round: Duration,
    next_sweep: Duration,
}

#[cfg(test)]
impl Waiting {
    pub(super) fn size(&self) -> usize {
        self.queue.len() + self.n_pods + self.timers.len() + self.woken.len()
    }
}

impl Dispatcher {
    /// Moves an unbound pod to a stage, which voids its tickets, and sets or clears its timer.
    pub(super) fn enter(&mut self, slot: Slot, stage: Stage, timer: Option<Duration>) {
        let waiting = &mut self.waiting;
        let tracked = &mut self.pods[slot];
        let Some(unbound) = &mut tracked.unbound else { return };
        let watches =
            || unbound.reservation.as_ref().map_or_else(Vec::new, |reservation| reservation.watches(&tracked.pod));

        if unbound.stage == Stage::Woken {
            waiting.woken.remove(&slot);
        }
        if unbound.stage == Stage::AwaitingPreBind {
            self.pre_binds.unwatch(watches(), slot);
        }
        if let Some(due) = unbound.timer {
            waiting.timers.remove(&Timer { due, slot });
        }

        waiting.n_turns += 1;
        if matches!(stage, Stage::Queued | Stage::QueuedEarly) {
            waiting.queue.push(Ticket { turn: waiting.n_turns, slot }, tracked.pod.priority());
        }
        if stage == Stage::Woken {
            waiting.woken.insert(slot);
        }
        if stage == Stage::AwaitingPreBind {
            self.pre_binds.watch(watches(), slot);
        }
        if let Some(due) = timer {
            waiting.timers.insert(Timer { due, slot });
        }

        unbound.stage = stage;
        unbound.turn = waiting.n_turns;
        unbound.timer = timer;
        if !stage.is_at_pre_bind() {
            unbound.reservation = None;
        }
    }

    /// Sets the pod aside until a change could answer its failure, or until the timer runs out.
    pub(super) fn park(&mut self, slot: Slot, failure: &Failure, timer: Option<Duration>) {
        self.enter(slot, Stage::Parked, timer);
        if let Some(ticket) = Ticket::of(slot, &self.pods) {
            self.waiting.queue.park(ticket, self.pods[slot].pod.priority(), failure);
        }
        self.drop_void_tickets();
    }

    /// Finds the stage for a pod that is new, or has changed in a way that bears on where it fits.
    pub(super) fn start_waiting(&mut self, slot: Slot, now: Duration) {
        let pod = &self.pods[slot].pod;
        let name = pod.spec.scheduler_name();
        let is_wanted = !pod.meta.terminating && self.served.iter().any(|served| served == name);
        if !is_wanted || self.scheduler.profiles.find(name).is_none() {
            return self.enter(slot, Stage::Ignored, None);
        }
        if self.scheduler.pre_enqueue(pod).is_err_and(|failure| matches!(*failure, Failure::Gated(_))) {
            if !self.scheduler.release().has(Feature::GatedNominations) {
                self.nominate(slot, None);
            }
            return self.enter(slot, Stage::Gated, None);
        }
        let Some(unbound) = self.pods.unbound_mut(slot) else { return };
        if matches!(unbound.stage, Stage::Ignored | Stage::Gated) {
            unbound.arrived = now;
            self.enter(slot, Stage::Queued, None);
        } else {
            self.wake(slot, now);
        }
    }

    /// Has a parked pod tried again. A pod at any other stage is left as it is.
    pub(super) fn wake(&mut self, slot: Slot, now: Duration) {
        let Some(unbound) = self.pods.unbound(slot).filter(|unbound| unbound.stage == Stage::Parked) else { return };
        let backoff_ends = unbound.backoff_ends;
        if backoff_ends > now {
            self.enter(slot, Stage::Woken, Some(backoff_ends));
        } else {
            self.enter(slot, Stage::Queued, None);
        }
    }

    /// Void tickets are left where they are until they outnumber the rest.
    pub(super) fn drop_void_tickets(&mut self) {
        if self.waiting.queue.len() > 2 * self.waiting.n_pods + SPARE_TICKETS {
            self.waiting.queue.retain(|ticket| ticket.is_valid(&self.pods));
        }
    }

    /// The pod to try now.
    pub(super) fn next_in_line(&mut self, now: Duration) -> Option<Slot> {
        if now >= self.waiting.next_sweep {
            self.waiting.next_sweep = now + SWEEP_INTERVAL;
            self.waiting.queue.wake_all();
        }
        self.fire_timers(now);
        let mut woken = self.waiting.queue.take_woken();
        woken.sort_unstable();
        woken.retain(|ticket| ticket.is_valid(&self.pods));
        for ticket in woken {
            self.wake(ticket.slot, now);
        }
        loop {
            while let Some(ticket) = self.waiting.queue.pop() {
                if ticket.is_valid(&self.pods) {
                    return Some(ticket.slot);
                }
            }
            if !self.begin_early_round(now) {
                return None;
            }
        }
    }

    fn fire_timers(&mut self, now: Duration) {
        while let Some(timer) = self.waiting.timers.first().copied()
            && timer.due <= now
        {
            self.waiting.timers.remove(&timer);
            if self.pods.stage(timer.slot) == Some(Stage::AwaitingPreBind) {
                self.time_out_pre_bind(timer.slot, now);
            } else {
                self.enter(timer.slot, Stage::Queued, None);
            }
        }
    }

    /// Queues the pods that have been woken within their backoff, and returns whether there were any to queue yet.
    ///
    /// Early tries take at most a quarter of the time, however often the cluster changes.
    fn begin_early_round(&mut self, now: Duration) -> bool {
        let waiting = &mut self.waiting;
        if let Some(began) = waiting.early_round_began.take() {
            waiting.next_early_round = now + ((now - began) * EARLY_PAUSE_FACTOR).min(MAX_EARLY_PAUSE);
        }
        if waiting.woken.is_empty() || now < waiting.next_early_round {
            return false;
        }
        waiting.early_round_began = Some(now);
        let in_turn: BTreeSet<_> = waiting.woken.iter().filter_map(|slot| Ticket::of(*slot, &self.pods)).collect();
        for Ticket { slot, .. } in in_turn {
            let backoff_ends = self.pods.unbound(slot).map(|unbound| unbound.backoff_ends);
            self.enter(slot, Stage::QueuedEarly, backoff_ends);
        }
        true
    }

    /// When to call [`poll_action`](Self::poll_action) again, after it has returned `None`, if nothing else happens.
    pub fn poll_timeout(&self) -> Duration {
        let waiting = &self.waiting;
        let mut earliest = waiting.next_sweep;
        if let Some(timer) = waiting.timers.first() {
            earliest = earliest.min(timer.due);
        }
        if !waiting.woken.is_empty() {
            earliest = earliest.min(waiting.next_early_round);
        }
        earliest
    }

    /// Counts the unbound pods by queue. It takes time in proportion to all pods.
    pub fn backlog(&self) -> Backlog {
        let mut backlog = Backlog::default();
        for stage in self.pods.stages() {
            match stage {
                Stage::Queued | Stage::AwaitingReport | Stage::AwaitingExtender => backlog.active += 1,
                Stage::QueuedEarly | Stage::Woken | Stage::BackingOff => backlog.backoff += 1,
                Stage::Parked => backlog.unschedulable += 1,
                Stage::Gated => backlog.gated += 1,
                Stage::Ignored
                | Stage::Consulting
                | Stage::WritingPreBind
                | Stage::AwaitingPreBind
                | Stage::Binding(_) => {}
            }
        }
        backlog
    }
}

//! Runs the scheduling cycle for the next pod, and turns how it ended into an action.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Pod, Str, format_str};

use super::Dispatcher;
use super::action::{Action, Report};
use super::tracked::{ReportedStatus, Slot, Stage};
use crate::cycle::{Binding, BindingStep, CycleOutcome, Nomination, PreemptionMode, Reservation};
use crate::failure::{Failure, Preemption};

/// A backoff doubles at most this often, which is far past any `podMaxBackoffSeconds`.
const MAX_DOUBLINGS: u32 = 20;

impl Dispatcher {
    /// The next thing to write, for which it tries at most one pod. It is `None` if nothing is due.
    pub fn poll_action(&mut self, now: Duration) -> Option<Action> {
        self.review_holds();
        if let Some(action) = self.next_in_outbox(now) {
            return Some(action);
        }
        // A timer that runs out on the way can leave a report in the outbox.
        let Some(slot) = self.next_for_free_extender().or_else(|| self.next_in_line(now)) else {
            return self.next_in_outbox(now);
        };
        Some(self.attempt(slot, now).unwrap_or(Action::Pass))
    }

    /// The next action of the outbox whose pod has not been bound or deleted while it waited.
    fn next_in_outbox(&mut self, now: Duration) -> Option<Action> {
        loop {
            let action = self.outbox.pop_front()?;
            let slot = action.pod().and_then(|pod| self.pods.slot_of(pod));
            if slot.is_some_and(|slot| self.pods.unbound(slot).is_some()) {
                return Some(action);
            }
            match &action {
                Action::Consult { pod, .. } => self.free_extenders_of(pod),
                Action::PreBind { pod, .. } => self.unreserve(pod, now),
                _ => {}
            }
        }
    }

    fn attempt(&mut self, slot: Slot, now: Duration) -> Option<Action> {
        let mut pod = self.pods[slot].pod.clone();
        let unbound = self.pods.unbound_mut(slot)?;
        if unbound.is_reporting {
            self.enter(slot, Stage::AwaitingReport, None);
            return None;
        }
        if let Some(problem) = &unbound.problem {
            let message = format_str!("the pod has something that Plimsoll does not understand: {problem}");
            unbound.n_attempts += 1;
            return self.fail(slot, message, now);
        }
        // The watch may not show the pod's latest nomination yet.
        let nominated_node = unbound.nominated_node();
        if pod.status.nominated_node_name != nominated_node {
            Arc::make_mut(&mut pod).status.nominated_node_name = nominated_node;
        }
        if self.extenders_of(&pod).next().is_some() {
            // An extender is spared the early tries, since its calls take long and may have effects.
            if let Some(unbound) = self.pods.unbound(slot).filter(|unbound| unbound.stage == Stage::QueuedEarly) {
                self.enter(slot, Stage::BackingOff, Some(unbound.backoff_ends));
                return None;
            }
            return self.attempt_with_extenders(slot, pod, now);
        }
        let outcome = self.scheduler.run_cycle(&pod, PreemptionMode::On);
        self.conclude(slot, pod, outcome, now)
    }

    /// Turns the end of the pod's cycle into an action.
    pub(super) fn conclude(
        &mut self,
        slot: Slot,
        pod: Arc<Pod>,
        outcome: CycleOutcome,
        now: Duration,
    ) -> Option<Action> {
        let unbound = self.pods.unbound(slot)?;
        let is_early = unbound.stage == Stage::QueuedEarly;
        let backoff_ends = unbound.backoff_ends;
        match outcome {
            CycleOutcome::Reserved(reservation) => self.assume(slot, pod, reservation, now),
            CycleOutcome::Preempting(nomination) => {
                let victims = self.preempt(slot, &nomination, now);
                self.park_and_report(slot, &nomination.failure, victims, now)
            }
            CycleOutcome::Unschedulable(failure) if matches!(*failure, Failure::Held { .. }) => {
                self.park(slot, &failure, None);
                None
            }
            // This failure is reported only if it still stands when the backoff ends.
            CycleOutcome::Unschedulable(failure) if is_early => {
                self.park(slot, &failure, Some(backoff_ends));
                None
            }
            CycleOutcome::Unschedulable(failure) => {
                if !keeps_nomination(&failure) {
                    self.nominate(slot, None);
                }
                self.park_and_report(slot, &failure, Vec::new(), now)
            }
        }
    }

    /// Has the pod hold its room, and asks for the first of the writes that lead to its binding.
    fn assume(&mut self, slot: Slot, pod: Arc<Pod>, reservation: Reservation, now: Duration) -> Option<Action> {
        let node = reservation.node_name().clone();
        self.pods.unbound_mut(slot)?.n_attempts += 1;
        self.end_nomination(slot, Some(&node));
        self.place(slot, &node);
        self.pre_binds.remember(&pod, &reservation);
        if reservation.pre_bind_tasks().is_empty()
            && let Ok(BindingStep::Bind(binding)) = self.scheduler.poll_binding(&pod, &reservation)
        {
            return self.bind(slot, binding, now);
        }
        let unwritten = reservation.pre_bind_tasks().iter().filter(|task| !task.is_written);
        let writes = unwritten.map(|task| task.write.clone()).collect();
        self.pods.unbound_mut(slot)?.reservation = Some(reservation);
        self.enter(slot, Stage::WritingPreBind, None);
        Some(Action::PreBind { pod, node, writes })
    }

    pub(super) fn bind(&mut self, slot: Slot, binding: Binding, now: Duration) -> Option<Action> {
        self.enter(slot, Stage::Binding(binding.plugin), None);
        let pod = self.pods[slot].pod.clone();
        let unbound = self.pods.unbound(slot)?;
        Some(Action::Bind { pod, node: binding.node, n_attempts: unbound.n_attempts, waited: now - unbound.arrived })
    }

    /// Keeps the node's room for the pod, and returns the victims that are not on their way out already.
    fn preempt(&mut self, slot: Slot, nomination: &Nomination, now: Duration) -> Vec<Arc<Pod>> {
        let victims = nomination.victims.iter().map(|id| self.scheduler.pod(*id));
        let victims: Vec<_> = victims.filter(|victim| !victim.meta.terminating).cloned().collect();
        let outranked = nomination.nominations_to_clear.iter().map(|id| self.scheduler.pod(*id));
        let outranked: Vec<_> = outranked.filter_map(|pod| self.pods.slot_of(pod)).collect();
        for other in outranked {
            self.nominate(other, None);
            self.wake(other, now);
        }
        self.mark_victims(&victims, true);
        self.nominate(slot, Some(nomination.node_name.clone()));
        victims
    }

    fn park_and_report(
        &mut self,
        slot: Slot,
        failure: &Failure,
        victims: Vec<Arc<Pod>>,
        now: Duration,
    ) -> Option<Action> {
        self.park(slot, failure, None);
        self.pods.unbound_mut(slot)?.n_attempts += 1;
        let report = self.start_report(slot, format_str!("{failure}"), now)?;
        let claims_to_release = failure.claims_to_release().to_vec();
        Some(Action::Report(Report { is_error: failure.is_error(), victims, claims_to_release, ..report }))
    }

    /// After an error, gives back the pod's room, if it has any, and has it wait out a backoff.
    pub(super) fn fail(&mut self, slot: Slot, message: Str, now: Duration) -> Option<Action> {
        self.vacate(slot);
        self.nominate(slot, None);
        let report = self.start_report(slot, message, now)?;
        if self.pods[slot].pod.meta.terminating {
            self.enter(slot, Stage::Ignored, None);
        } else {
            let backoff_ends = self.pods.unbound(slot)?.backoff_ends;
            self.enter(slot, Stage::BackingOff, Some(backoff_ends));
        }
        Some(Action::Report(Report { is_error: true, ..report }))
    }

    /// Starts the pod's backoff, and notes that its status is about to say this.
    fn start_report(&mut self, slot: Slot, message: Str, now: Duration) -> Option<Report> {
        let pod = self.pods[slot].pod.clone();
        let unbound = self.pods.unbound_mut(slot)?;
        let n_doublings = unbound.n_attempts.saturating_sub(1).min(MAX_DOUBLINGS);
        let backoff = self.timeouts.initial_backoff.saturating_mul(1 << n_doublings).min(self.timeouts.max_backoff);
        unbound.backoff_ends = now + backoff;

        let nominated_node = unbound.nominated_node();
        let status = ReportedStatus { message: Some(message.clone()), nominated_node: nominated_node.clone() };
        let is_news = unbound.reported != status;
        unbound.reported = status;
        unbound.is_reporting = true;
        Some(Report {
            pod,
            message,
            is_error: false,
            nominated_node,
            is_news,
            victims: Vec::new(),
            claims_to_release: Vec::new(),
        })
    }
}

/// Whether a pod that has failed in this way keeps the node that it was nominated for. It does unless preemption has
/// looked again and found nothing, or the pod never got as far as the nodes.
fn keeps_nomination(failure: &Failure) -> bool {
    let Failure::Unfit { preemption, .. } = failure else { return false };
    !matches!(preemption, Preemption::Useless(_))
}

//! The loop that lets a cluster settle, and the scheduling cycle within it.

use std::sync::Arc;

use plimsoll_load::Forecast;
use plimsoll_model::{Figures, Pod};
use plimsoll_scheduler::{Change, CycleOutcome, Failure, Nomination, PreBindWrite, PreemptionMode, Reservation};

use super::Cluster;
use super::agenda::Ticket;
use super::journal::Undo;
use crate::ids::{PodIndex, WorkloadIndex};
use crate::pod::PodState;
use crate::report::Preempted;

impl Cluster {
    /// Runs the controllers and the scheduler until nothing more can change without time passing.
    pub fn settle(&mut self) {
        while let Some(pod) = self.next_pod() {
            self.schedule(pod);
        }
    }

    /// Runs the controllers until a pod is due for [`schedule`](Self::schedule). With `None`, the cluster has settled.
    ///
    /// The scheduler is taken to be quicker than a controller, a controller quicker than a pod's start, and that
    /// quicker than a node autoscaler.
    pub fn next_pod(&mut self) -> Option<PodIndex> {
        loop {
            self.follow_node_changes();
            if std::mem::take(&mut self.agenda.has_room) {
                self.agenda.queue.wake_all();
                self.agenda.due.append(&mut self.agenda.refused);
            }
            if !self.agenda.vacated_nodes.is_empty() && self.agenda.queue.has_tried_all() {
                self.wake_for_departures();
            }
            if let Some(Ticket { pod, .. }) = self.agenda.queue.pop() {
                if self[pod].state.is_unbound() {
                    return Some(pod);
                }
            } else if !self.agenda.due.is_empty() {
                for workload in std::mem::take(&mut self.agenda.due) {
                    self.sync(workload);
                }
            } else if !self.agenda.starting.is_empty() {
                for pod in std::mem::take(&mut self.agenda.starting) {
                    self.advance_readiness(pod);
                }
            } else if self.advance_scale_up() {
                continue;
            } else if let Some(&(due_at, _)) = self.agenda.evictions.first().filter(|_| self.startup_delay.is_none()) {
                // With no clock, a toleration runs out as soon as nothing else is left to happen.
                self.evict_until(due_at);
            } else {
                self.agenda.has_parked = false;
                if !std::mem::take(&mut self.agenda.has_stale_failures) {
                    return None;
                }
                // Even a pod that no placement could have helped must show why it is Pending at the end.
                self.agenda.queue.wake_all();
            }
        }
    }

    /// Wakes only the Pending pods that could use what others have left, so that a long rollout does not try them all
    /// again at each step.
    fn wake_for_departures(&mut self) {
        let vacated = std::mem::take(&mut self.agenda.vacated_nodes);
        let scheduler = &self.scheduler;
        self.agenda.queue.handle_departures(|priority| {
            let nodes = vacated.iter().filter_map(|name| scheduler.node_id(name));
            let rooms = nodes.map(|node| scheduler.room_below(priority, node));
            rooms.fold([0; 2], |[most_cpu, most_memory], [cpu, memory]| [most_cpu.max(cpu), most_memory.max(memory)])
        });
        self.agenda.has_stale_failures = true;
    }

    /// How many pods are in the scheduler's queue, whether they are due or parked.
    pub fn n_queued(&self) -> usize {
        self.agenda.queue.len()
    }

    /// Turns preemption off, to see what fits in the room that is free, or on again.
    pub fn set_preemption(&mut self, mode: PreemptionMode) {
        self.preemption = mode;
    }

    /// Runs one scheduling cycle for the pod that [`next_pod`](Self::next_pod) gave. Victims have no grace period.
    pub fn schedule(&mut self, index: PodIndex) {
        if let Some(failure) = self.untouched_failure(index) {
            self.leave_pending(index, failure);
            return;
        }
        let mut pod = self[index].pod.clone();
        if let Some(node) = self.take_nomination(index) {
            Arc::make_mut(&mut pod).status.nominated_node_name = Some(node);
        }
        if let Err(failure) = self.create_resource_claims(&pod) {
            self.leave_pending(index, failure);
            return;
        }
        let mut outcome = self.run_cycle_with_budgets(&pod);
        while let CycleOutcome::Unschedulable(failure) = &outcome
            && let Some(claim) = failure.claims_to_release().first()
            && claim.reserved_for.iter().all(|consumer| consumer.is(&pod))
        {
            self.release_resource_claim(&claim.clone(), &pod, false);
            outcome = self.run_cycle_with_budgets(&pod);
        }
        let mut bereft = Vec::new();
        if let CycleOutcome::Preempting(nomination) = &outcome {
            bereft = self.preempt(index, nomination);
            Arc::make_mut(&mut pod).status.nominated_node_name = Some(nomination.node_name.clone());
            outcome = self.scheduler.run_cycle(&pod, PreemptionMode::Off);
        }
        // A nomination ends either way, since there is nothing to wait for here.
        self.end_nomination(index);
        match outcome {
            CycleOutcome::Reserved(reservation) => self.bind(index, &pod, &reservation),
            CycleOutcome::Unschedulable(failure) | CycleOutcome::Preempting(Nomination { failure, .. }) => {
                self.leave_pending(index, failure);
            }
        }
        // The victims are replaced at once, so that the new pods take their turn by priority.
        for workload in bereft {
            self.sync(workload);
        }
    }

    /// Only preemption reads the budgets' status, so the scheduler is not told of it until some pod would preempt.
    fn run_cycle_with_budgets(&mut self, pod: &Pod) -> CycleOutcome {
        if !self.has_preempted {
            let outcome = self.scheduler.run_cycle(pod, self.preemption);
            if !matches!(outcome, CycleOutcome::Preempting(_)) {
                return outcome;
            }
            self.has_preempted = true;
        }
        self.sync_budgets();
        self.scheduler.run_cycle(pod, self.preemption)
    }

    fn leave_pending(&mut self, index: PodIndex, failure: Arc<Failure>) {
        self.doubt_failure(index, &failure);
        self.park(index, &failure);
        self.await_node(index, &failure);
        self.agenda.has_parked = true;
        self.set_state(index, PodState::Pending(failure));
    }

    /// Evicts the victims. Returns their workloads.
    fn preempt(&mut self, preemptor: PodIndex, nomination: &Nomination) -> Vec<WorkloadIndex> {
        let mut victims: Vec<PodIndex> = nomination.victims.iter().map(|id| self.pods_by_id[id.index()]).collect();
        // To delete a pod again does not make it go.
        victims.retain(|victim| !self[*victim].state.is_stuck_terminating());
        for id in &nomination.nominations_to_clear {
            self.end_nomination(self.pods_by_id[id.index()]);
        }
        for &victim in &victims {
            self.preempted.push(Preempted {
                victim: self[victim].pod.meta.key(),
                node: nomination.node_name.clone(),
                by: self[preemptor].pod.meta.key(),
                is_lost: self[victim].workload.is_none(),
                rollout: self[preemptor].workload.filter(|workload| self[*workload].is_updated()),
            });
            self.delete_pod(victim);
        }
        victims.into_iter().filter_map(|victim| self[victim].workload).collect()
    }

    /// PreBind and Bind. The model plays the controllers that they wait for, so each succeeds at once.
    fn bind(&mut self, index: PodIndex, pod: &Pod, reservation: &Reservation) {
        // Storing what Reserve has assumed lets a trial take it back.
        for assumption in reservation.assumptions() {
            self.put(&assumption.after);
        }
        for task in reservation.pre_bind_tasks() {
            match &task.write {
                PreBindWrite::BindClaim(binding) => self.bind_claim(index, binding, reservation.node_name()),
                PreBindWrite::ReserveClaim(claim) => self.reserve_resource_claim(index, claim),
            }
        }
        self.agenda.queue.handle_placement(&pod.meta);
        self.agenda.has_stale_failures |= self.agenda.has_parked;
        self.doubt_placement(index, pod, reservation.node_name());
        self.start_on(index, reservation.node_name().clone());
    }

    /// Tells the scheduler of the budgets whose status has changed.
    pub(super) fn sync_budgets(&mut self) {
        for budget in self.budgets.take_changed(&|workload| self.workloads[workload].scale()) {
            self.scheduler.apply(&budget);
        }
    }

    fn ticket(&self, pod: PodIndex) -> Ticket {
        Ticket { position: self[pod].position, pod }
    }

    pub(super) fn push(&mut self, pod: PodIndex) {
        self.agenda.queue.push(self.ticket(pod), self[pod].pod.priority());
    }

    fn park(&mut self, pod: PodIndex, failure: &Failure) {
        self.agenda.queue.park(self.ticket(pod), self[pod].pod.priority(), failure);
    }

    /// Puts a pod that the scheduler has not seen yet in its queue, with the claims and the nomination that it has.
    pub fn enqueue(&mut self, index: PodIndex) {
        let pod = &self[index].pod;
        if !pod.spec.volumes.is_empty() {
            self.create_ephemeral_claims(&pod.clone());
            self.doubt_claims(index);
        }
        let pod = &self.pods[index].pod;
        if let Some(node) = &pod.status.nominated_node_name {
            let id = self.scheduler.nominate(pod.clone(), node);
            self.note_id(index, id);
            self.journal.record(|| Undo::Nominated(index));
        }
        self.push(index);
    }

    pub(super) fn end_nomination(&mut self, index: PodIndex) {
        if let Some(id) = self.pods[index].id.take() {
            self.scheduler.remove_pod(id);
            self.agenda.queue.wake_all();
        }
    }

    /// Takes a pod off its node, so that the scheduler can be asked about it as if it were new. Use it in a trial.
    pub fn unbind(&mut self, index: PodIndex) {
        self.set_state(index, PodState::Untried);
        self.release_resource_claims(&self[index].pod.clone(), false);
    }

    /// Has a workload's controller, and its Pending pods, try again.
    pub fn retry(&mut self, workload: WorkloadIndex) {
        let pending: Vec<_> = self[workload].pods().filter(|pod| self[*pod].state.failure().is_some()).collect();
        for pod in pending {
            self.push(pod);
        }
        self.agenda.due.insert(workload);
    }

    /// Lets all that was waiting before a trial take part in it: Pending pods, and controllers that were refused.
    pub fn resume_waiting(&mut self) {
        for pod in (0..self.pods.len()).map(PodIndex::new) {
            if let Some(failure) = self[pod].state.failure().cloned() {
                self.park(pod, &failure);
                self.await_node(pod, &failure);
            }
        }
        let refused = self.workloads().filter(|(_, workload)| workload.status.refused.is_some());
        self.agenda.refused = refused.map(|(index, _)| index).collect();
    }

    /// Keeps the pods that are in the queue from being tried, until [`Self::resume_pending`].
    pub(crate) fn suspend_pending(&mut self) {
        self.agenda.queue.wake_all();
        while let Some(ticket) = self.agenda.queue.pop() {
            self.agenda.suspended.push(ticket);
        }
    }

    /// Has the suspended pods tried again. Returns whether there were any.
    pub(crate) fn resume_pending(&mut self) -> bool {
        let suspended = std::mem::take(&mut self.agenda.suspended);
        for ticket in &suspended {
            self.push(ticket.pod);
        }
        !suspended.is_empty()
    }

    /// Gives the scheduler a new forecast of load. See [`Scheduler::set_forecast`](plimsoll_scheduler::Scheduler).
    pub fn set_forecast(&mut self, forecast: Arc<Forecast>) {
        self.scheduler.set_forecast(forecast);
        self.agenda.queue.handle_change(Change::Pods);
    }

    /// Gives the scheduler Crane's figures and the time. See [`Scheduler::set_figures`](plimsoll_scheduler::Scheduler).
    pub fn set_figures(&mut self, figures: Option<&Arc<Figures>>, now: i64) {
        if self.scheduler.set_figures(figures, now) {
            self.agenda.queue.handle_change(Change::Pods);
        }
    }
}

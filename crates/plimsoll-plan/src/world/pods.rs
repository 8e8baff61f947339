//! A pod's life: admitted, placed, ready, gone.

use std::sync::Arc;

use plimsoll_model::{Pod, Str, WorkloadKind};
use plimsoll_scheduler::{Failure, PodId};

use super::journal::Undo;
use super::{World, exists};
use crate::controller::{Replica, Slot};

pub(crate) struct Tracked {
    pub(crate) pod: Arc<Pod>,
    /// The index in the input of the pod, or of the workload that made it.
    pub(crate) position: u32,
    pub(crate) workload: Option<usize>,
    pub(crate) state: State,
    /// The input shows it on a node.
    pub(crate) is_given: bool,
    /// The pod whose place it takes, after an eviction or a node's failure.
    pub(crate) replaces: Option<usize>,
    /// Its revision and slot, if it counts towards its workload's size.
    pub(super) replica: Option<(u32, Slot)>,
    pub(super) budgets: Vec<usize>,
    /// While it is on a node, or nominated for one.
    pub(crate) id: Option<PodId>,
}

#[derive(Clone)]
pub(crate) enum State {
    Queued,
    Pending(Arc<Failure>),
    Bound {
        node: Str,
        is_ready: bool,
    },
    /// With the node that it was on.
    Gone(Option<Str>),
}

impl Tracked {
    pub(crate) fn node(&self) -> Option<&Str> {
        if let State::Bound { node, .. } = &self.state { Some(node) } else { None }
    }

    /// Of a pod that has gone.
    pub(crate) fn last_node(&self) -> Option<&Str> {
        if let State::Gone(node) = &self.state { node.as_ref() } else { None }
    }

    pub(crate) fn is_ready(&self) -> bool {
        matches!(self.state, State::Bound { is_ready: true, .. })
    }

    pub(crate) fn is_gone(&self) -> bool {
        matches!(self.state, State::Gone(_))
    }

    pub(crate) fn failure(&self) -> Option<&Arc<Failure>> {
        if let State::Pending(failure) = &self.state { Some(failure) } else { None }
    }

    pub(super) fn new(pod: Arc<Pod>, position: usize, workload: Option<usize>, replica: Option<(u32, Slot)>) -> Self {
        let (position, state, budgets) = (position as u32, State::Gone(None), Vec::new());
        Self { pod, position, workload, state, is_given: false, replaces: None, replica, budgets, id: None }
    }
}

impl World<'_> {
    /// For a pod of the input.
    pub(super) fn track(&self, pod: Arc<Pod>, position: usize, workload: Option<usize>) -> Tracked {
        let replica = workload.and_then(|i| self.workloads[i].place_of(&pod));
        Tracked::new(pod, position, workload, replica)
    }

    /// Takes an unbound pod through admission and into the queue.
    pub(super) fn submit(&mut self, mut tracked: Tracked) -> Result<(), Arc<str>> {
        // Most pods of the input need no change, and so no copy.
        let pod = &mut tracked.pod;
        let admitted = self.admission.mutate(&pod.meta, &pod.spec);
        if admitted.spec != pod.spec {
            Arc::make_mut(pod).spec = admitted.spec;
        }
        if !exists(pod) {
            admitted.refusal.map_or(Ok(()), Err)?;
            self.admission.charge_pod(pod)?;
        }
        if let Some(name) = self.settings.scheduler.as_ref().filter(|name| *name != pod.spec.scheduler_name()) {
            Arc::make_mut(pod).spec = pod.spec.with(|spec| spec.scheduler_name = Some(name.clone()));
        }
        if pod.status.start_time.is_none() && self.settings.now.is_some() {
            Arc::make_mut(pod).status.start_time = self.settings.now;
        }
        let refusals = self.with_claims(|claims| claims.create_ephemeral(pod));
        self.refusals.extend(refusals);
        tracked.id = pod.status.nominated_node_name.as_ref().map(|node| self.scheduler.nominate(pod.clone(), node));
        self.add(tracked, State::Queued);
        Ok(())
    }

    /// For a pod that the quotas have counted.
    pub(super) fn add(&mut self, mut tracked: Tracked, state: State) {
        let index = self.pods.len();
        if matches!(state, State::Queued) {
            self.agenda.queue.push((tracked.position, index as u32), tracked.pod.priority());
        }
        tracked.budgets = self.budgets.selecting(&tracked.pod.meta);
        self.note_shortfall(tracked.workload);
        self.pods.push(tracked);
        self.journal.push(|| Undo::Added);
        self.shift(index, state);
    }

    pub(super) fn set_state(&mut self, index: usize, state: State) {
        self.note_shortfall(self.pods[index].workload);
        let old = self.restore_state(index, state);
        self.journal.push(|| Undo::State(index, old));
    }

    /// Returns the state that the pod had.
    pub(super) fn restore_state(&mut self, index: usize, state: State) -> State {
        let is_gone = matches!(state, State::Gone(_));
        if is_gone != self.pods[index].is_gone() {
            self.admission.record_pod(&self.pods[index].pod, is_gone);
        }
        self.shift(index, state)
    }

    /// Keeps the scheduler, the budgets and the controller in step with the pod's state.
    fn shift(&mut self, index: usize, state: State) -> State {
        let tracked = &mut self.pods[index];
        let (was_gone, was_ready, was_bound) = (tracked.is_gone(), tracked.is_ready(), tracked.node().is_some());
        let old = std::mem::replace(&mut tracked.state, state);
        match tracked.node() {
            Some(node) if !was_bound => {
                let id = self.scheduler.add_pod(tracked.pod.clone(), node);
                self.occupants.resize(self.occupants.len().max(id.index() + 1), 0);
                (self.occupants[id.index()], tracked.id) = (index as u32, Some(id));
            }
            None if was_bound || tracked.is_gone() => _ = tracked.id.take().map(|id| self.scheduler.remove_pod(id)),
            _ => {}
        }
        for (is_gone, is_ready, delta) in [(tracked.is_gone(), tracked.is_ready(), 1), (was_gone, was_ready, -1)] {
            if !is_gone && !tracked.pod.meta.terminating {
                self.budgets.count(&tracked.budgets, tracked.workload, is_ready, delta);
            }
        }
        if let Some((i, (revision, slot))) = tracked.workload.zip(tracked.replica.clone()) {
            let (status, managed) = (&tracked.pod.status, &mut self.workloads[i]);
            let since = status.readiness.map(|it| it.since).or(status.start_time).filter(|_| tracked.is_given);
            let (node, is_available) = (tracked.node().cloned(), tracked.is_ready());
            managed.n_bound = managed.n_bound + usize::from(node.is_some()) - usize::from(was_bound);
            let ready_since = is_available.then(|| since.unwrap_or(i64::MAX));
            let replica = Replica { revision, slot, node, ready_since, is_available };
            managed.controller.set(index, (!tracked.is_gone()).then_some(replica));
        }
        old
    }

    pub(super) fn end_nomination(&mut self, index: usize) {
        if let Some(nomination) = self.pods[index].id.take() {
            self.scheduler.remove_pod(nomination);
            self.agenda.queue.wake_all();
        }
    }

    /// Puts a pod on its node. Only a rollout can tell that it is not ready at once.
    pub(super) fn start(&mut self, index: usize, node: Str) {
        let workload = self.pods[index].workload;
        let is_rolling = workload.is_some_and(|i| self.workloads[i].controller.n_to_replace() > 0);
        self.set_state(index, State::Bound { node, is_ready: !is_rolling });
        if is_rolling {
            self.agenda.starting.push(index);
        } else if let Some(i) = workload.filter(|i| self.workloads[*i].is_ordered()) {
            // At once, so that its next pod keeps its place in the order of the input.
            self.reconcile(i);
        }
    }

    pub(super) fn mark_ready(&mut self, index: usize) {
        if let Some(node) = self.pods[index].node().cloned() {
            self.set_state(index, State::Bound { node, is_ready: true });
            self.agenda.due.extend(self.pods[index].workload);
        }
    }

    pub(super) fn delete(&mut self, index: usize) {
        self.set_state(index, State::Gone(self.pods[index].node().cloned()));
        self.delete_ephemeral_claims(&self.pods[index].pod.clone());
        self.agenda.due.extend(self.pods[index].workload);
        self.agenda.has_room = true;
    }

    /// Deletes a pod that its controller wants.
    pub(super) fn evict(&mut self, index: usize) {
        self.delete(index);
        let Tracked { workload: Some(i), replica: Some((_, slot)), state, .. } = &self.pods[index] else { return };
        let (i, managed) = (*i, &self.workloads[*i]);
        let has_node = matches!(state, State::Gone(Some(node)) if self.scheduler.node(node).is_some());
        if managed.position.is_none() && managed.kind() == Some(WorkloadKind::DaemonSet) && !has_node {
            return self.scale(i, managed.controller.spec().replicas.saturating_sub(1));
        }
        self.agenda.vacancies.entry((i, slot.clone())).or_default().push(index);
    }

    /// In time, the pods that a dump shows on their way out are gone.
    pub(crate) fn end_terminating(&mut self) {
        for index in 0..self.pods.len() {
            if self.pods[index].pod.meta.terminating && !self.pods[index].is_gone() {
                self.evict(index);
            }
        }
    }

    /// Oldest first.
    pub(crate) fn pods_on(&self, node: &str) -> Vec<usize> {
        let mut pods =
            Vec::from_iter(self.scheduler.pods_on(node).iter().map(|id| self.occupants[id.index()] as usize));
        pods.sort_unstable();
        pods
    }

    /// Those that count towards the workload's size, oldest first.
    pub(crate) fn pods_of(&self, i: usize) -> impl DoubleEndedIterator<Item = (usize, &Tracked)> {
        self.workloads[i].controller.replicas().keys().map(|index| (*index, &self.pods[*index]))
    }
}

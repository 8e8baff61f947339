//! A pod's life in the API server: created, changed and deleted. Every part that counts pods follows it from here.

use std::cell::OnceCell;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Key, OUT_OF_SERVICE_TAINT, Object, Pod, Str, WorkloadKind, format_str};

use super::Cluster;
use super::journal::Undo;
use crate::admission::Rejection;
use crate::controller::{Replica, Slot};
use crate::ids::{PodIndex, Position, WorkloadId, WorkloadIndex};
use crate::pod::{ClusterPod, PodState, Readiness, Stall};
use crate::report::{Event, Refusal};
use crate::workload::{ClusterWorkload, counts_towards_size};

/// The names that pods have. Many plans never ask, so each index is built on first use.
#[derive(Default)]
pub(super) struct PodNames {
    /// The names of the input's pods, whether or not they have been created.
    in_input: OnceCell<HashSet<Key>>,
    /// The pods that exist.
    existing: OnceCell<HashMap<Key, PodIndex>>,
}

impl Cluster {
    /// The pod that has this name now.
    pub fn find_pod(&self, key: &Key) -> Option<PodIndex> {
        let existing = self.pod_names.existing.get_or_init(|| {
            self.pods()
                .filter(|(_, pod)| !pod.state.is_gone())
                .map(|(index, pod)| (pod.pod.meta.key(), index))
                .collect()
        });
        existing.get(key).copied()
    }

    pub(super) fn is_name_in_input(&self, key: &Key) -> bool {
        let names = self.pod_names.in_input.get_or_init(|| {
            let pods = self.store.initial.iter().filter(|object| matches!(object, Object::Pod(_)));
            pods.map(|pod| pod.meta().key()).collect()
        });
        names.contains(key)
    }

    /// The pods on a node, oldest first.
    pub fn pods_on(&self, node: &str) -> Vec<PodIndex> {
        let mut pods: Vec<_> = self.scheduler.pods_on(node).iter().map(|id| self.pods_by_id[id.index()]).collect();
        pods.sort_unstable();
        pods
    }

    /// The pods on a node that have finished, and that a finalizer keeps from going.
    pub(crate) fn held_pods_on(&self, node: &str) -> impl Iterator<Item = PodIndex> {
        let held = self.held_pods.get(node).into_iter().flatten().copied();
        held.filter(|pod| matches!(self[*pod].state.stall(), Some(Stall::Finalizer(_))))
    }

    /// A pod of the input, with its owner.
    pub(super) fn pod_of_input(&self, position: Position, pod: Arc<Pod>) -> ClusterPod {
        let workload = self.workload_at(position);
        let is_awaited = |owner: &&ClusterWorkload| {
            // Only a StatefulSet waits for a pod that has finished, as it needs that pod's name.
            let may_be_in_the_way = !pod.is_finished() || owner.kind() == Some(WorkloadKind::StatefulSet);
            counts_towards_size(owner.kind(), &pod) || (may_be_in_the_way && self.stuck_deletion(&pod).is_some())
        };
        let revision = workload.map(|owner| &self[owner]).filter(is_awaited).map(|owner| owner.revision_of(&pod));
        ClusterPod { workload, revision, ..ClusterPod::new(pod, position) }
    }

    /// Creates a pod that a user has written, and queues it.
    pub(super) fn create_pod(&mut self, position: Position, pod: Arc<Pod>) {
        self.submit_or_report(self.pod_of_input(position, pod));
    }

    fn submit_or_report(&mut self, pod: ClusterPod) -> Option<PodIndex> {
        let written = pod.pod.clone();
        match self.submit(pod) {
            Ok(index) => Some(index),
            Err(rejection) => {
                self.refuse(Refusal { subject: WorkloadId::of_pod(&written), n_pods: 1, rejection });
                None
            }
        }
    }

    /// The pod as the mutating plugins leave it, and why the validating ones would refuse it.
    pub fn admit(&mut self, mut pod: Arc<Pod>) -> (Arc<Pod>, Option<Arc<Rejection>>) {
        let admitted = self.admission.admit(&pod.meta, &pod.spec);
        // Most pods need no change, and so no copy.
        if admitted.spec != pod.spec {
            Arc::make_mut(&mut pod).spec = admitted.spec;
        }
        let account = if pod.meta.stored { Ok(()) } else { self.admission.check_service_account(&pod) };
        (pod, account.err().map(Arc::new).or(admitted.rejection))
    }

    /// Takes a new pod through admission and into the scheduler's queue.
    pub(super) fn submit(&mut self, mut new: ClusterPod) -> Result<PodIndex, Arc<Rejection>> {
        self.doubt_admission(&new);
        let (pod, rejection) = self.admit(new.pod);
        let rejection = rejection.or_else(|| self.admission.check_quotas(&pod).err().map(Arc::new));
        let rejection = rejection.map(|rejection| self.with_sidecars(rejection, &pod, new.workload));
        let revision = new.workload.zip(new.revision);
        let revision = revision.and_then(|(owner, id)| self[owner].controller.spec().revisions.get(&id));
        let rejection = match revision.and_then(|revision| revision.failure.as_ref()) {
            Some(reported) => reported.shown_for(rejection),
            None => rejection,
        };
        if let Some(rejection) = rejection {
            return Err(rejection);
        }
        // Only a StatefulSet or a driver chooses a name that may be taken, and both have had the index built.
        if self.pod_names.existing.get().is_some_and(|existing| existing.contains_key(&pod.meta.key())) {
            return Err(Arc::new(Rejection::AlreadyExists(pod.meta.name.clone())));
        }
        new.pod = pod;
        let index = self.add_unbound_pod(new);
        self.enqueue(index);
        Ok(index)
    }

    /// Names the injected containers that a pod is refused for, since its author does not see them in the template.
    pub(super) fn with_sidecars(
        &self,
        cause: Arc<Rejection>,
        pod: &Pod,
        owner: Option<WorkloadIndex>,
    ) -> Arc<Rejection> {
        let is_injected =
            |name: &Str| owner.is_some_and(|owner| self[owner].injected.container_names().any(|it| it == name));
        let blamed =
            pod.spec.all_containers().filter(|container| is_injected(&container.name) && cause.blames(container));
        let sidecars: Vec<Str> = blamed.map(|container| container.name.clone()).collect();
        if sidecars.is_empty() { cause } else { Arc::new(Rejection::WithSidecars { sidecars, cause }) }
    }

    /// Adds an admitted pod that has no node. It is not in the scheduler's queue yet.
    pub(super) fn add_unbound_pod(&mut self, mut new: ClusterPod) -> PodIndex {
        if let Some(name) = self.scheduler_name.as_ref().filter(|name| *name != new.pod.spec.scheduler_name()) {
            let spec = new.pod.spec.with(|spec| spec.scheduler_name = Some(name.clone()));
            Arc::make_mut(&mut new.pod).spec = spec;
        }
        // As time passes, the history of load must tell a pod from an earlier one of the same name.
        if self.startup_delay.is_some() && new.pod.meta.uid.is_empty() {
            Arc::make_mut(&mut new.pod).meta.uid = format_str!("{}", self.pods.len());
        }
        self.add_pod(new, PodState::Untried)
    }

    pub(super) fn add_pod(&mut self, mut pod: ClusterPod, state: PodState) -> PodIndex {
        let index = PodIndex::new(self.pods.len());
        pod.budgets = self.budgets.selecting(&pod.pod.meta);
        self.note_shortfall(pod.workload);
        self.pods.push(pod);
        self.journal.record(|| Undo::PodAdded);
        self.transition(index, state);
        index
    }

    pub(super) fn set_state(&mut self, index: PodIndex, state: PodState) {
        self.note_shortfall(self[index].workload);
        let before = self.transition(index, state);
        self.journal.record(|| Undo::PodState(index, before));
    }

    /// Changes a pod's state, and tells every part that counts pods. Returns the state that it had.
    pub(super) fn transition(&mut self, index: PodIndex, state: PodState) -> PodState {
        self.count_in_budgets(index, -1);
        let before = std::mem::replace(&mut self.pods[index].state, state);
        self.count_in_budgets(index, 1);
        let after = &self.pods[index].state;
        let exists = !after.is_gone();
        let more_unbound = isize::from(after.is_unbound()) - isize::from(before.is_unbound());
        self.n_unbound = self.n_unbound.wrapping_add_signed(more_unbound);
        if self[index].workload.is_none() {
            self.n_unbound_bare = self.n_unbound_bare.wrapping_add_signed(more_unbound);
        }
        let is_on_node = after.node().is_some();
        let uses_quota = exists && !after.is_stuck_terminating();
        if uses_quota != (!before.is_gone() && !before.is_stuck_terminating()) {
            self.admission.record_pod(&self.pods[index].pod, uses_quota);
        }
        if exists == before.is_gone() {
            self.follow_name(index, exists);
        }
        if is_on_node != before.node().is_some() && !self[index].pod.is_finished() {
            self.claim_users.set(index, &self.pods[index].pod, is_on_node);
        }
        self.tell_scheduler(index, &before);
        self.tell_controller(index, before.is_running());
        self.record_events(index, &before);
        before
    }

    fn count_in_budgets(&mut self, index: PodIndex, delta: i32) {
        let pod = &self.pods[index];
        if !pod.state.is_gone() {
            self.budgets.count(&pod.budgets, pod.workload, pod.state.is_ready() && !pod.is_terminating(), delta);
        }
    }

    /// Finds the budgets of a namespace's pods anew, after a change of a selector.
    pub(super) fn match_budgets_again(&mut self, namespace: &Str) {
        for index in (0..self.pods.len()).map(PodIndex::new) {
            if self[index].pod.meta.namespace == *namespace {
                self.count_in_budgets(index, -1);
                self.pods[index].budgets = self.budgets.selecting(&self[index].pod.meta);
                self.count_in_budgets(index, 1);
            }
        }
        self.match_finished_pods_again(namespace);
    }

    fn follow_name(&mut self, index: PodIndex, exists: bool) {
        let pod = &self.pods[index].pod;
        let Some(existing) = self.pod_names.existing.get_mut() else { return };
        if exists {
            existing.insert(pod.meta.key(), index);
        } else {
            existing.remove(&pod.meta.key());
        }
    }

    fn tell_scheduler(&mut self, index: PodIndex, before: &PodState) {
        let pod = &mut self.pods[index];
        let was_on_node = before.node().is_some();
        let is_deleted = pod.state.is_stuck_terminating();
        let has_moved = pod.state.node().is_some() != was_on_node || is_deleted != before.is_stuck_terminating();
        // A deleted pod loses its nomination, if it has one.
        if ((has_moved && was_on_node) || pod.state.is_gone())
            && let Some(id) = pod.id.take()
        {
            self.scheduler.remove_pod(id);
        }
        if let Some(node) = pod.state.node().filter(|_| has_moved && !pod.pod.is_finished()) {
            let mut shown = pod.pod.clone();
            // A spread does not count a pod that is terminating, though all else does.
            if is_deleted && !shown.meta.terminating {
                Arc::make_mut(&mut shown).meta.terminating = true;
            }
            let id = self.scheduler.add_pod(shown, node);
            self.note_id(index, id);
        }
    }

    /// Remembers the handle that the scheduler has given to a pod.
    pub(super) fn note_id(&mut self, index: PodIndex, id: plimsoll_scheduler::PodId) {
        if self.pods_by_id.len() <= id.index() {
            self.pods_by_id.resize(id.index() + 1, index);
        }
        self.pods_by_id[id.index()] = index;
        self.pods[index].id = Some(id);
    }

    pub(super) fn tell_controller(&mut self, index: PodIndex, was_running: bool) {
        let pod = &self.pods[index];
        let Some(workload) = pod.workload else { return };
        let Some(revision) = pod.revision else { return };
        let workload = &mut self.workloads[workload];
        let readiness = pod.state.readiness();
        let replica = Replica {
            revision,
            slot: Slot::of(workload.object().kind, &pod.pod),
            node: pod.state.node().cloned(),
            is_running: pod.state.is_running(),
            deletion_cost: pod.pod.meta.deletion_cost,
            ready_since: readiness.since(),
            is_available: matches!(readiness, Readiness::Available(_)),
        };
        workload.n_bound = workload.n_bound + usize::from(replica.is_running) - usize::from(was_running);
        let counts = !pod.state.is_stuck_terminating() || workload.awaits_termination();
        workload.controller.set_pod(index, (!pod.state.is_gone()).then_some(replica), counts);
    }

    fn record_events(&mut self, index: PodIndex, before: &PodState) {
        let Some(events) = self.events.as_mut().filter(|_| !self.journal.is_recording()) else { return };
        let after = &self.pods[index].state;
        if before.is_gone() {
            events.push(Event::Created(index));
        }
        if let Some(node) = after.node().filter(|_| after.is_running() && !before.is_running()) {
            events.push(Event::Bound(index, node.clone()));
        }
        if after.is_ready() && !before.is_ready() {
            events.push(Event::Ready(index));
        }
        if before.is_running() && after.stall().is_some() {
            events.push(Event::Stalled(index));
        }
        if after.is_gone() {
            events.push(Event::Deleted(index));
        }
    }

    /// Deletes a pod that nothing is to replace. It is gone at once, unless no kubelet is there to end it.
    pub(super) fn remove_pod(&mut self, index: PodIndex) {
        let pod = &self[index];
        let lost_node = pod.state.node().and_then(|name| self.unreachable_node(name));
        // Upstream: `gcTerminating` in `pkg/controller/podgc/gc_controller.go`.
        let is_collected = lost_node.is_some_and(|node| node.has_taint(OUT_OF_SERVICE_TAINT));
        match (pod.state.stall(), lost_node) {
            _ if pod.state.is_gone() => {}
            (Some(Stall::Finalizer(_)), _) => {}
            _ if is_collected => self.end_pod(index),
            (Some(stall), _) if stall.is_terminating() => {}
            (_, Some(node)) => {
                self.set_state(index, PodState::stalled(node.meta.name.clone(), Stall::TerminatingOnUnreachableNode));
                // It no longer counts against a quota or in a spread.
                self.note_departure(index);
            }
            (_, None) => self.end_pod(index),
        }
    }

    /// Takes a pod out of the API server.
    fn end_pod(&mut self, index: PodIndex) {
        let pod = self[index].pod.clone();
        self.note_departure(index);
        self.set_state(index, PodState::Gone { last_node: self[index].state.node().cloned() });
        self.delete_ephemeral_claims(&pod);
        self.release_resource_claims(&pod, true);
        self.start_awaiting_volumes(index);
    }

    /// Has the pod's controller, and all that may have waited for the pod to go, look again.
    fn note_departure(&mut self, index: PodIndex) {
        let pod = &self.pods[index];
        self.agenda.due.extend(pod.workload);
        self.agenda.due.extend(std::mem::take(&mut self.agenda.refused));
        self.agenda.vacated_nodes.extend(pod.state.node().cloned());
        // A pod that is only nominated for a node has held room there too.
        self.agenda.has_room |= pod.state.is_unbound() && pod.id.is_some();
    }

    /// Deletes a pod as `kubectl delete` does, asking no budget. Its controller makes another.
    pub fn delete_pod(&mut self, index: PodIndex) {
        self.note_vacancy(index);
        self.remove_pod(index);
    }

    /// Deletes a pod without waiting for its kubelet or its finalizers. Its controller makes another.
    pub fn force_delete_pod(&mut self, index: PodIndex) {
        if !self[index].state.is_gone() {
            self.note_vacancy(index);
            self.end_pod(index);
        }
    }

    /// Notes that the next pod which the controller makes for this slot takes the place of this one.
    fn note_vacancy(&mut self, index: PodIndex) {
        let pod = &self[index];
        let Some(owner) = pod.workload.filter(|_| pod.revision.is_some() && !pod.state.is_gone()) else { return };
        let slot = Slot::of(self[owner].object().kind, &pod.pod);
        let is_stuck = pod.state.is_stuck_terminating();
        let holds_its_slot = self[owner].awaits_termination() || slot != Slot::Any;
        let vacancies = self.agenda.vacancies.entry((owner, slot)).or_default();
        // One that is stuck has been replaced already, or has been noted when it was deleted.
        if !is_stuck || (holds_its_slot && !vacancies.contains(&index)) {
            vacancies.push(index);
        }
    }

    /// Deletes a pod and creates another in its place, as `kubectl replace --force` does. Returns the new one, unless
    /// the API server refuses it.
    pub fn replace_pod(&mut self, index: PodIndex, pod: Pod) -> Option<PodIndex> {
        let ClusterPod { position, workload, revision, .. } = self[index];
        self.remove_pod(index);
        self.submit_or_report(ClusterPod {
            workload,
            revision,
            is_copy: true,
            ..ClusterPod::new(Arc::new(pod), position)
        })
    }

    /// Frees the memory of a deleted pod that the driver will not ask about again, in a long run.
    pub fn forget_pod(&mut self, index: PodIndex, placeholder: &Arc<Pod>) {
        let pod = &self[index];
        let slot = pod.workload.map(|owner| (owner, Slot::of(self[owner].object().kind, &pod.pod)));
        let vacancies = slot.and_then(|slot| self.agenda.vacancies.get(&slot));
        // Its replacement may be modelled on it.
        if vacancies.is_none_or(Vec::is_empty) && !self.journal.is_recording() {
            self.pods[index].pod = placeholder.clone();
        }
    }
}

//! Workloads in the API server, and the carrying out of their controllers' steps.

use std::sync::Arc;

use plimsoll_model::*;

use super::Cluster;
use super::journal::Undo;
use crate::admission::Rejection;
use crate::controller::{Controller, NewPod, Slot, Spec};
use crate::doubt::Doubt;
use crate::ids::{PodIndex, WorkloadId, WorkloadIndex};
use crate::pod::ClusterPod;
use crate::remark::Remark;
use crate::report::{Event, Refusal};
use crate::template;
use crate::workload::{ClusterWorkload, Presence};

impl Cluster {
    /// The size that a workload is played with, given its autoscaler. Where that is not the one written, it says so.
    pub(super) fn planned_size(&mut self, workload: &Workload, autoscaler: Option<&Arc<Autoscaler>>) -> u32 {
        let written = if workload.meta.terminating { 0 } else { workload.replicas };
        let Some(autoscaler) = autoscaler else { return written };
        let planned = autoscaler.bounded(written);
        if planned != written {
            self.remarks.push(Remark::Resized {
                workload: WorkloadId::of(workload),
                written,
                planned,
                by: autoscaler.kind,
            });
        }
        planned.min(MAX_PODS)
    }

    pub(super) fn apply_workload(&mut self, workload: Arc<Workload>) {
        let id = WorkloadId::of(&workload);
        let index = self.find_workload(&id).unwrap_or_else(|| self.add_absent_workload(workload.clone()));
        // A ReplicaSet that a Deployment owns is as its Deployment makes it.
        if self[index].id != id {
            return;
        }
        let is_defined = self[index].presence() == Presence::Defined;
        if !is_defined || !Arc::ptr_eq(self[index].object(), &workload) {
            if let Some(field) = workload.immutable_field_changed_from(self[index].object()).filter(|_| is_defined) {
                self.refuse(Refusal { subject: id, n_pods: 0, rejection: Arc::new(Rejection::Immutable(field)) });
                return;
            }
            let autoscaler = self[index].autoscaler.clone();
            let sets_size = is_defined && !workload.keeps_size_of(self[index].object());
            if sets_size && autoscaler.is_some() && workload.replicas < self[index].replicas() {
                let from = self[index].replicas();
                let is_stated = workload.states_replicas;
                self.remarks.push(Remark::Shrunk { workload: id, from, to: workload.replicas, is_stated });
            }
            let workload = self.drop_disabled_fields(workload);
            let replicas = self.planned_size(&workload, autoscaler.as_ref());
            self.update_workload(index, workload, replicas);
        }
        self.sync(index);
    }

    /// The API server drops a StatefulSet's `maxUnavailable` unless the feature gate of that name is on.
    pub(super) fn drop_disabled_fields(&mut self, mut workload: Arc<Workload>) -> Arc<Workload> {
        let one = IntOrPercent::Int(1);
        if self.drops_max_unavailable
            && workload.kind == WorkloadKind::StatefulSet
            && let Strategy::RollingUpdate { max_surge, max_unavailable, partition } = workload.rollout.strategy
            && max_unavailable != one
            && !workload.meta.stored
        {
            let strategy = Strategy::RollingUpdate { max_surge, max_unavailable: one, partition };
            Arc::make_mut(&mut workload).rollout.strategy = strategy;
            self.remarks.push(Remark::MaxUnavailableDropped(WorkloadId::of(&workload)));
        }
        workload
    }

    fn add_absent_workload(&mut self, workload: Arc<Workload>) -> WorkloadIndex {
        let id = WorkloadId::of(&workload);
        let (spec, _) = Spec::without_history(workload, 0);
        self.add_workload(ClusterWorkload::new(id, spec, Presence::Absent))
    }

    /// Adds a workload with no replicas yet, whose pods are copies of this one.
    pub fn add_owner_of_copies(&mut self, pod: &Pod) -> WorkloadIndex {
        self.add_workload(ClusterWorkload::stand_in(WorkloadId::of_pod(pod), Some(pod), 0))
    }

    fn add_workload(&mut self, workload: ClusterWorkload) -> WorkloadIndex {
        let index = WorkloadIndex::new(self.workloads.len());
        self.workloads_by_id.insert(workload.id.clone(), index);
        self.workloads.push(workload);
        self.journal.record(|| Undo::WorkloadAdded);
        index
    }

    pub(super) fn remove_newest_workload(&mut self) {
        if let Some(workload) = self.workloads.pop() {
            self.workloads_by_id.remove(&workload.id);
            self.daemon_sets.remove(&WorkloadIndex::new(self.workloads.len()));
        }
    }

    /// Gives a workload its new version and size.
    fn update_workload(&mut self, index: WorkloadIndex, object: Arc<Workload>, replicas: u32) {
        let workload = self.touch(index);
        let has_no_past = workload.pods().next().is_none() && !workload.status.has_synced;
        let has_new_template = object.template != workload.object().template;
        workload.status.presence = Presence::Defined;
        workload.status.is_updated |= has_new_template && !has_no_past && object.kind.has_rollouts();
        let spec = workload.controller.spec();
        let failure = spec.revisions[&spec.latest].failure.clone().filter(|failure| failure.explained_by.is_none());
        let mut is_guessed_rollback = false;
        let replica_set = self.change_spec(index, |spec| {
            if has_no_past && failure.is_none() {
                let (fresh, replica_set) = Spec::without_history(object.clone(), replicas);
                *spec = fresh;
                return replica_set;
            }
            spec.replicas = replicas;
            is_guessed_rollback = has_new_template && spec.guess_rollback(&object);
            spec.update(object.clone())
        });
        if is_guessed_rollback {
            self.doubt_workload(index, Doubt::Rollback);
        }
        if let Some(failure) = failure.filter(|_| has_new_template) {
            self.doubt_workload(index, Doubt::RefusedBefore(failure.message));
        }
        if let Some(container) = self[index].injected.unknown_rewrite(&object.template.spec).cloned() {
            self.doubt_workload(index, Doubt::ResourcesRewritten(container));
        }
        self.announce(index, replica_set.unwrap_or(Object::Workload(object)));
    }

    /// Starts a rollout with no change to the template, as `kubectl rollout restart` does.
    pub fn restart(&mut self, index: WorkloadIndex) {
        self.touch(index).status.is_updated = true;
        let replica_set = self.change_spec(index, Spec::add_revision);
        self.announce(index, replica_set.unwrap_or_else(|| Object::Workload(self[index].object().clone())));
    }

    /// Follows a new revision. `owner` is the object that its pods will name, by whose selector they are spread.
    fn announce(&mut self, index: WorkloadIndex, owner: Object) {
        // A trial leaves it there: no pod names it afterwards, and removing it would empty the scheduler's caches.
        self.scheduler.apply(&owner);
        self.review_daemon_set(index);
    }

    /// Sets a workload's size, as `kubectl scale` does.
    pub fn scale(&mut self, index: WorkloadIndex, replicas: u32) {
        self.change_spec(index, |spec| spec.replicas = replicas);
    }

    /// Has a CronJob that is idle start its next run.
    pub fn start_next_run(&mut self, index: WorkloadIndex) {
        if self[index].awaits_next_run() {
            self.scale(index, self[index].object().replicas);
        }
    }

    /// Deletes a workload with its pods.
    pub fn delete_workload(&mut self, index: WorkloadIndex) {
        let status = &mut self.touch(index).status;
        status.presence = Presence::Absent;
        status.refused = None;
        status.has_synced = false;
        self.scale(index, 0);
        self.review_daemon_set(index);
        for pod in self[index].pods().collect::<Vec<_>>() {
            self.remove_pod(pod);
        }
        self.agenda.vacancies.retain(|(workload, _), _| *workload != index);
    }

    /// Changes what the new pods of an owner that the input lacks are like.
    pub fn edit_stand_in(&mut self, index: WorkloadIndex, change: impl Fn(&mut Pod)) {
        self.change_spec(index, |spec| {
            for revision in spec.revisions.values_mut() {
                change(Arc::make_mut(&mut revision.prototype));
            }
        });
    }

    /// Call this before any change to a workload's spec or status, so that a trial can undo it.
    pub(super) fn touch(&mut self, index: WorkloadIndex) -> &mut ClusterWorkload {
        self.note_shortfall(Some(index));
        let workload = &mut self.workloads[index];
        let before = || Box::new((workload.controller.spec().clone(), workload.status.clone()));
        self.journal.record(|| Undo::Workload(index, before()));
        workload
    }

    fn change_spec<T>(&mut self, index: WorkloadIndex, change: impl FnOnce(&mut Spec) -> T) -> T {
        let mut spec = self.touch(index).controller.spec().clone();
        let result = change(&mut spec);
        self.set_spec(index, spec);
        self.agenda.due.insert(index);
        result
    }

    pub(super) fn set_spec(&mut self, index: WorkloadIndex, spec: Spec) {
        let workload = &mut self.workloads[index];
        if spec.replicas != workload.replicas() {
            self.budgets.follow_scale(workload.pods().flat_map(|pod| &self.pods[pod].budgets).copied());
        }
        if spec.workload.kind == workload.object().kind {
            workload.controller.set_spec(spec);
            return;
        }
        // The owner that a stand-in stood for has been applied, and its own controller takes the pods over.
        let old = std::mem::replace(&mut workload.controller, Controller::new(spec));
        for (pod, replica) in old.replicas().iter().chain(old.terminating()) {
            self.tell_controller(*pod, replica.is_running);
        }
    }

    /// Has a workload's controller take one step. Whatever that changes makes the workload due again.
    pub(super) fn sync(&mut self, index: WorkloadIndex) {
        if self[index].presence() == Presence::Absent {
            return;
        }
        self.follow_node_changes();
        let workload = self.touch(index);
        workload.status.has_synced = true;
        workload.status.refused = None;
        let step = workload.controller.step();
        // Each ReplicaSet of a Deployment has a controller of its own, which goes on if another's pods are refused.
        let is_deployment = workload.object().kind.has_replica_sets();
        for batch in step.create.chunk_by(|one, next| !is_deployment || one.revision == next.revision) {
            self.create_in_turn(index, batch);
        }
        if step.needs_another_sync {
            self.agenda.due.insert(index);
        }
        for pod in step.delete {
            self.remove_pod(pod);
        }
    }

    /// Creates the pods until one is refused.
    fn create_in_turn(&mut self, index: WorkloadIndex, new_pods: &[NewPod]) {
        for (n_created, new_pod) in new_pods.iter().enumerate() {
            let Err(rejection) = self.create_for(index, new_pod.clone()) else { continue };
            let workload = &mut self.workloads[index];
            let n_earlier = workload.status.refused.as_ref().map_or(0, |(n_pods, _)| *n_pods);
            let n_refused = (n_earlier + new_pods.len() - n_created).max(workload.controller.n_missing_ordinals());
            workload.status.refused = Some((n_refused, rejection));
            self.agenda.refused.insert(index);
            if let Some(refusal) = self[index].refusal() {
                self.record_event(Event::Refused(refusal));
            }
            return;
        }
    }

    fn create_for(&mut self, index: WorkloadIndex, new_pod: NewPod) -> Result<(), Arc<Rejection>> {
        let vacancy = (index, new_pod.slot.clone());
        let replaces = self.agenda.vacancies.get(&vacancy).and_then(|gone| gone.last().copied());
        let original = replaces.filter(|gone| self.is_copied(*gone, &new_pod));
        let mut pod = match original {
            Some(original) => self.copy_of(original, index, &new_pod),
            None => {
                let (pod, claims) = self.pod_from_template(index, &new_pod);
                for claim in claims {
                    self.ensure_claim(claim)?;
                }
                pod
            }
        };
        if let Some(webhook) = self[index].status.webhook.clone() {
            pod.spec = self.admission.admit(&pod.meta, &pod.spec).spec.with(|spec| webhook(spec));
        }
        // How a built-in controller replaces its pods is known, and how an operator does is not.
        if self[index].kind().is_none() {
            self.doubt_workload(index, Doubt::Owner);
        }
        let n_named = self.name_pod(index, &mut pod.meta);
        let position = self[index].position.or(original.map(|original| self[original].position));
        self.submit(ClusterPod {
            workload: Some(index),
            revision: Some(new_pod.revision),
            replaces,
            is_copy: original.is_some(),
            ..ClusterPod::new(Arc::new(pod), position.unwrap_or(self.position_after_input()))
        })?;
        // A pod that is refused uses up no name, so names do not depend on how often the controller has tried.
        self.workloads[index].status.n_named = n_named;
        if replaces.is_some() {
            self.agenda.vacancies.entry(vacancy).or_default().pop();
        }
        Ok(())
    }

    /// Whether a pod's replacement is a copy of it. A dump's pod shows what webhooks add to the template.
    fn is_copied(&self, gone: PodIndex, new_pod: &NewPod) -> bool {
        let gone = &self[gone];
        let has_no_template = gone.workload.is_some_and(|workload| self[workload].presence() == Presence::OnlyPods);
        gone.revision == Some(new_pod.revision) && (gone.is_given || gone.is_copy || has_no_template)
    }

    fn copy_of(&self, original: PodIndex, index: WorkloadIndex, new_pod: &NewPod) -> Pod {
        let original = &self[original];
        let node = original.state.last_node().or(original.state.node());
        let mut pod = template::replacement_for(&original.pod, self[index].kind(), node);
        pod.node_name = self[index].controller.spec().revisions[&new_pod.revision].prototype.node_name.clone();
        pod
    }

    /// The pod that a workload's controller would send to the API server next, with what webhooks would add to it.
    pub fn next_pod_of(&self, index: WorkloadIndex) -> Pod {
        let revision = self[index].controller.spec().latest;
        self.pod_from_template(index, &NewPod { revision, slot: Slot::Any }).0
    }

    /// Makes a pod from its revision's template, with the claims that must be created before it.
    pub(super) fn pod_from_template(
        &self,
        index: WorkloadIndex,
        new_pod: &NewPod,
    ) -> (Pod, Vec<PersistentVolumeClaim>) {
        let workload = &self[index];
        let prototype = &workload.controller.spec().revisions[&new_pod.revision].prototype;
        let (mut pod, claims) = match &new_pod.slot {
            Slot::Any => (Pod::clone(prototype), Vec::new()),
            Slot::Ordinal(ordinal) => template::stateful_pod(workload.object(), prototype, *ordinal),
            Slot::Node(node) => (template::daemon_pod(prototype, node), Vec::new()),
        };
        workload.injected.add_to(&mut pod);
        (pod, claims)
    }

    /// Makes up a name for a pod that has none, as `generateName` does. Returns how many names that has used in all.
    fn name_pod(&self, index: WorkloadIndex, meta: &mut Meta) -> u64 {
        if self[index].kind() == Some(WorkloadKind::StatefulSet) {
            // Another pod may have the name of a StatefulSet's, and this has the names checked from now on.
            self.find_pod(&meta.key());
        }
        let mut n_named = self[index].status.n_named;
        while meta.name.is_empty() {
            n_named += 1;
            let name = template::nth_name(meta, &self[index].id.kind, n_named);
            if !self.is_name_in_input(&Key::new(&meta.namespace, &name)) {
                meta.name = name;
            }
        }
        n_named
    }
}

//! Carries out the steps of the workload controllers.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_manifest::Diagnostic;
use plimsoll_manifest::limits::MAX_PODS;
use plimsoll_model::*;

use super::journal::Undo;
use super::{Tracked, World};
use crate::controller::{Controller, Slot, Spec};
use crate::{Obstacle, Refusal, WorkloadId, template};

pub(crate) struct Managed {
    pub(crate) id: WorkloadId,
    /// `None` for an owner that the input's pods name but that it lacks. It is taken to keep as many as it has.
    pub(crate) position: Option<usize>,
    pub(crate) controller: Controller,
    /// The input's pods, by the label that names their revision.
    pub(super) revisions: HashMap<Option<Str>, u32>,
    /// What its dumped pods have beyond its template, which webhooks will add again: containers, and init containers.
    pub(super) injected: [Vec<Container>; 2],
    /// Of the controller's pods, those on nodes.
    pub(crate) n_bound: usize,
    pub(super) status: Status,
}

#[derive(Clone, Default)]
pub(super) struct Status {
    n_named: u64,
    /// In the last step, how many pods were not created, and why.
    refusal: Option<(usize, Arc<str>)>,
    /// Its template has changed, or its pods have several.
    pub(super) is_updated: bool,
}

impl Managed {
    pub(crate) fn kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::from_name(&self.id.kind)
    }

    pub(crate) fn workload(&self) -> &Arc<Workload> {
        &self.controller.spec().workload
    }

    /// For an owner that the input lacks, that of pods with all the labels of one of its own.
    pub(super) fn selector(&self) -> Selector {
        let labels = || Selector::from(&self.controller.spec().prototype().meta.labels);
        self.position.map_or_else(labels, |_| self.workload().selector.clone())
    }

    pub(super) fn is_ordered(&self) -> bool {
        self.workload().kind == WorkloadKind::StatefulSet && self.workload().ordered
    }

    pub(crate) fn is_updated(&self) -> bool {
        self.status.is_updated
    }

    /// What its `scale` subresource says. A custom resource is taken to have one.
    pub(super) fn scale(&self) -> Option<u32> {
        self.kind().is_none_or(WorkloadKind::is_scalable).then(|| self.controller.spec().replicas)
    }

    /// How many fewer pods are on nodes than it wants.
    pub(crate) fn shortfall(&self) -> usize {
        self.controller.n_wanted().saturating_sub(self.n_bound)
    }

    /// The pods of a StatefulSet that are not made, because one before them does not start.
    pub(crate) fn n_waiting(&self) -> usize {
        if self.status.refusal.is_none() { self.controller.n_missing_ordinals() } else { 0 }
    }

    pub(super) fn refusal(&self) -> Option<Refusal> {
        let (n_pods, message) = self.status.refusal.clone()?;
        Some(Refusal { subject: self.id.clone(), n_pods, message })
    }

    /// The revision and slot of a pod of the input. `None` if it does not count.
    pub(super) fn place_of(&self, pod: &Pod) -> Option<(u32, Slot)> {
        let kind = self.workload().kind;
        let revision = self.revisions.get(&template::revision_label(kind, pod).cloned());
        super::owners::counts(self.kind(), pod)
            .then(|| (revision.copied().unwrap_or(self.controller.spec().latest), Slot::of(Some(kind), pod)))
    }
}

impl World<'_> {
    pub(super) fn check_size(&self) -> Result<(), Box<Diagnostic>> {
        let (n_nodes, mut total) = (self.scheduler.nodes().count() as u64, 0);
        let earlier =
            self.input.updates.iter().flat_map(|update| &update.replaced).map(|(position, it)| (*position, it));
        for (position, object) in self.input.objects.iter().enumerate().chain(earlier) {
            let (Object::Workload(workload), Some(i)) = (object, self.workload_at[position]) else { continue };
            let managed = &self.workloads[i as usize];
            let n_pods = match workload.kind {
                _ if managed.position != Some(position) => 0,
                WorkloadKind::DaemonSet => n_nodes,
                _ => self.bounded(i as usize, workload.replicas).into(),
            };
            total += n_pods * workload.claim_templates.len().max(1) as u64;
            if total > u64::from(MAX_PODS) {
                let message =
                    format!("with {}, the input asks for more than the limit of {MAX_PODS} pods or claims", managed.id);
                let error = Diagnostic::error(message).help("lower `replicas`, or plan the workloads in parts");
                return Err(Box::new(Diagnostic { origin: self.input.origin(position).cloned(), ..error }));
            }
        }
        Ok(())
    }

    /// To be called before any change to a controller but that of its pods.
    fn touch(&mut self, i: usize) -> &mut Managed {
        self.note_shortfall(Some(i));
        let managed = &mut self.workloads[i];
        self.journal.push(|| Undo::Workload(i, Box::new((managed.controller.spec().clone(), managed.status.clone()))));
        managed
    }

    pub(super) fn change_spec<T>(&mut self, i: usize, change: impl FnOnce(&mut Spec) -> T) -> T {
        self.agenda.due.insert(i);
        let controller = &mut self.touch(i).controller;
        let mut spec = controller.spec().clone();
        let result = change(&mut spec);
        controller.set_spec(spec);
        result
    }

    pub(crate) fn scale(&mut self, i: usize, replicas: u32) {
        self.change_spec(i, |spec| spec.replicas = replicas);
    }

    /// Gives a workload a new version, or restarts it.
    pub(crate) fn revise(&mut self, i: usize, workload: Arc<Workload>, is_restart: bool) {
        let is_new = is_restart || workload.template != self.workloads[i].workload().template;
        let replica_set = self.change_spec(i, |spec| spec.apply(workload, is_restart));
        // A trial leaves it there: no pod names it afterwards, and to remove it would cost every compiled pod.
        replica_set.inspect(|it| self.scheduler.apply(it));
        let managed = &mut self.workloads[i];
        managed.status.is_updated |= is_new && managed.workload().kind.has_rollouts();
        self.review_daemon(i);
    }

    /// Tells a DaemonSet's controller which nodes should have its pod.
    pub(super) fn review_daemon(&mut self, i: usize) {
        let managed = &self.workloads[i];
        if managed.workload().kind != WorkloadKind::DaemonSet || !managed.position.is_some_and(|it| self.is_there(it)) {
            return;
        }
        for (node, rank) in managed.controller.changed_nodes(&self.scheduler) {
            self.note_shortfall(Some(i));
            let old = self.workloads[i].controller.want(&node, rank);
            self.journal.push(|| Undo::Want(i, node, old));
            self.agenda.due.insert(i);
        }
    }

    /// One step. Whatever it changes makes the workload due again.
    pub(super) fn reconcile(&mut self, i: usize) {
        let step = self.touch(i).controller.step();
        let mut orders = step.create.into_iter();
        let refusal = orders.by_ref().try_for_each(|(revision, slot)| self.create(i, revision, slot)).err();
        let n_refused = (orders.len() + 1).max(self.workloads[i].controller.n_missing_ordinals());
        self.agenda.refused.extend(refusal.is_some().then_some(i));
        self.workloads[i].status.refusal = refusal.map(|message| (n_refused, message));
        self.agenda.due.extend(step.is_resized.then_some(i));
        step.delete.into_iter().for_each(|index| self.delete(index));
    }

    fn create(&mut self, i: usize, revision: u32, slot: Slot) -> Result<(), Arc<str>> {
        let (managed, vacancy) = (&self.workloads[i], (i, slot));
        let (workload, prototype) =
            (managed.workload().clone(), managed.controller.spec().revisions[&revision].prototype.clone());
        let gone = self.agenda.vacancies.get(&vacancy).and_then(|all| all.last().copied());
        // A dumped pod shows what webhooks add to the template, and its replacement will have the same.
        let model = gone.map(|index| &self.pods[index]).filter(|it| {
            (it.is_given || it.replaces.is_some_and(|it| self.pods[it].is_given) || managed.position.is_none())
                && it.replica.as_ref().is_some_and(|(own, _)| *own == revision)
        });
        let position = managed.position.or(model.map(|it| it.position as usize)).unwrap_or(self.input.objects.len());
        let mut pod = match model {
            Some(it) => Pod {
                node_name: prototype.node_name.clone(),
                ..template::replacement(managed.kind(), &it.pod, it.last_node())
            },
            None => {
                let (mut pod, claims) = template::pod(&workload, &prototype, &vacancy.1);
                template::inject(&mut pod, &managed.injected);
                self.with_claims(|it| claims.into_iter().try_for_each(|(meta, spec)| it.ensure(meta, spec)))?;
                pod
            }
        };
        self.name(i, &mut pod.meta);
        let tracked = Tracked::new(Arc::new(pod), position, Some(i), Some((revision, vacancy.1.clone())));
        self.submit(Tracked { replaces: gone, ..tracked })?;
        gone.inspect(|_| _ = self.agenda.vacancies.get_mut(&vacancy).and_then(Vec::pop));
        Ok(())
    }

    fn name(&mut self, i: usize, meta: &mut Meta) {
        let pods = self.input.objects.iter().filter(|object| matches!(object, Object::Pod(_)));
        let taken = self.taken_names.get_or_insert_with(|| pods.map(|pod| pod.meta().key()).collect());
        let Managed { id, status, .. } = &mut self.workloads[i];
        while meta.name.is_empty() {
            status.n_named += 1;
            let name = template::nth_name(meta, &id.kind, status.n_named);
            if !taken.contains(&Key::new(&meta.namespace, &name)) {
                meta.name = name;
            }
        }
    }

    /// Has the workload's controller, and its Pending pods, try again.
    pub(crate) fn retry(&mut self, i: usize) {
        let pending = self.pods_of(i).filter(|(_, it)| it.failure().is_some());
        for (ticket, priority) in
            Vec::from_iter(pending.map(|(index, it)| ((it.position, index as u32), it.pod.priority())))
        {
            self.agenda.queue.push(ticket, priority);
        }
        self.agenda.due.insert(i);
    }

    /// What keeps the workload from having all its pods on nodes, or from replacing its old ones.
    pub(crate) fn obstacle(&self, i: usize) -> Option<Obstacle> {
        let managed = &self.workloads[i];
        if managed.shortfall() + managed.controller.n_to_replace() == 0 {
            return None;
        }
        let pending = |(_, it): (_, &Tracked)| Some(Obstacle::Pending(it.pod.clone(), it.failure()?.clone()));
        let unready =
            || self.pods_of(i).find(|(_, it)| !it.is_ready()).map(|(_, it)| Obstacle::Unready(it.pod.meta.key()));
        let refused = || managed.refusal().map(|it| Obstacle::Refused(it.message));
        self.pods_of(i).rev().find_map(pending).or_else(refused).or_else(unready)
    }
}

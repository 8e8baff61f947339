//! Trials: a change is played on the one world, and then undone step by step.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{Object, PodDisruptionBudget, ResourceQuota, Str};
use plimsoll_scheduler::Scheduler;

use super::workloads::Status;
use super::{Agenda, State, World};
use crate::controller::Spec;

/// What a step has changed, as it was.
pub(super) enum Undo {
    /// The last pod.
    Added,
    State(usize, State),
    Workload(usize, Box<(Spec, Status)>),
    Want(usize, Str, Option<usize>),
    Created(Object),
    Replaced(Object),
    Deleted(Object),
    Budget(Arc<PodDisruptionBudget>),
    Quota(Arc<ResourceQuota>),
}

#[derive(Default)]
pub(super) struct Journal {
    /// `None` outside a trial.
    entries: Option<Vec<Undo>>,
    /// For each workload that the innermost trial has touched, its shortfall before that.
    shortfalls: BTreeMap<usize, usize>,
    pub(super) has_lost_pod: bool,
}

impl Journal {
    pub(super) fn push(&mut self, entry: impl FnOnce() -> Undo) {
        if let Some(entries) = &mut self.entries {
            entries.push(entry());
        }
    }

    /// Adds or replaces a node, a claim or a volume.
    pub(super) fn apply(&mut self, scheduler: &mut Scheduler, object: &Object) {
        self.push(|| {
            let (storage, meta) = (scheduler.storage(), object.meta());
            let old = match object {
                Object::Node(_) => scheduler.node(&meta.name).cloned().map(Object::Node),
                Object::PersistentVolume(_) => storage.volume(&meta.name).cloned().map(Object::PersistentVolume),
                _ => storage.claim(&meta.key()).cloned().map(Object::PersistentVolumeClaim),
            };
            old.map_or_else(|| Undo::Created(object.clone()), Undo::Replaced)
        });
        scheduler.apply(object);
    }
}

impl World<'_> {
    /// Leaves the world as it found it. Trials nest. Pods that are Pending already stay out of one, unless it calls
    /// [`Self::retry`].
    pub(crate) fn trial<T>(&mut self, play: impl FnOnce(&mut Self) -> T) -> T {
        let agenda = Agenda { vacancies: self.agenda.vacancies.clone(), ..Agenda::default() };
        let (agenda, shortfalls) =
            (std::mem::replace(&mut self.agenda, agenda), std::mem::take(&mut self.journal.shortfalls));
        let has_lost_pod = std::mem::take(&mut self.journal.has_lost_pod);
        let mark = self.journal.entries.as_ref().map(Vec::len);
        let (n_preempted, n_refusals) = (self.preempted.len(), self.refusals.len());
        self.journal.entries.get_or_insert_default();

        let result = play(self);

        let mut entries = self.journal.entries.take().unwrap_or_default();
        entries.drain(mark.unwrap_or(0)..).rev().for_each(|entry| self.undo(entry));
        self.journal = Journal { entries: mark.map(|_| entries), shortfalls, has_lost_pod };
        self.agenda = agenda;
        self.preempted.truncate(n_preempted);
        self.refusals.truncate(n_refusals);
        result
    }

    fn undo(&mut self, entry: Undo) {
        match entry {
            Undo::Added => {
                self.restore_state(self.pods.len() - 1, State::Gone(None));
                self.pods.pop();
            }
            Undo::State(index, state) => _ = self.restore_state(index, state),
            Undo::Workload(i, old) => {
                self.workloads[i].controller.set_spec(old.0);
                self.workloads[i].status = old.1;
            }
            Undo::Want(i, node, rank) => _ = self.workloads[i].controller.want(&node, rank),
            Undo::Created(object) => self.delete_object(object),
            Undo::Replaced(object) => self.scheduler.apply(&object),
            Undo::Deleted(object) => {
                self.scheduler.apply(&object);
                self.record_claim(&object, false);
            }
            Undo::Budget(budget) => _ = self.budgets.replace(budget),
            Undo::Quota(quota) => _ = self.admission.set_quota(quota),
        }
    }

    /// Of a node, a claim or a volume, as the scheduler has it.
    pub(super) fn delete_object(&mut self, object: Object) {
        self.scheduler.delete(&object);
        self.record_claim(&object, true);
        self.journal.push(|| Undo::Deleted(object));
    }

    fn record_claim(&mut self, object: &Object, is_gone: bool) {
        if let Object::PersistentVolumeClaim(claim) = object {
            self.admission.record_claim(claim, is_gone);
        }
    }

    pub(super) fn note_shortfall(&mut self, workload: Option<usize>) {
        if let Some(i) = workload.filter(|_| self.journal.entries.is_some()) {
            self.journal.shortfalls.entry(i).or_insert_with(|| self.workloads[i].shortfall());
        }
    }

    /// Whether the innermost trial has cost a pod that nothing replaces.
    pub(crate) fn has_preempted_bare_pod(&self) -> bool {
        self.journal.has_lost_pod
    }

    /// The workloads that lack more pods than they did before the innermost trial.
    pub(crate) fn worsened(&self) -> impl Iterator<Item = usize> {
        self.journal.shortfalls.iter().filter(|(i, before)| self.workloads[**i].shortfall() > **before).map(|(i, _)| *i)
    }
}

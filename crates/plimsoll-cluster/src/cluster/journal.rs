//! Trials: a change is played on the one cluster, and then undone step by step.

use std::collections::BTreeMap;

use std::sync::Arc;

use plimsoll_model::{Object, Pod, Str};

use super::Cluster;
use super::agenda::Agenda;
use super::scale_up::Growth;
use crate::controller::{Spec, WantedNode};
use crate::ids::{PodIndex, WorkloadIndex};
use crate::pod::PodState;
use crate::workload::Status;

/// One change, with what it takes to undo it.
pub(super) enum Undo {
    /// The newest pod was added.
    PodAdded,
    /// A pod had this state.
    PodState(PodIndex, PodState),
    /// A running pod was like this before it was resized.
    Resized(PodIndex, Arc<Pod>),
    /// A pod was nominated for a node.
    Nominated(PodIndex),
    /// The finished pod at this place was deleted.
    FinishedPodDeleted(usize),
    /// The newest workload was added.
    WorkloadAdded,
    /// A workload had this spec and status.
    Workload(WorkloadIndex, Box<(Spec, Status)>),
    /// A DaemonSet did or did not want a pod on this node.
    DaemonNode(WorkloadIndex, Str, Option<WantedNode>),
    /// This object did not exist.
    Created(Object),
    /// This object has been replaced or deleted.
    Changed(Object),
    /// The stage with this number was to submit this object.
    Amended(usize, Object),
}

/// The changes since the outermost trial began.
#[derive(Default)]
pub(super) struct Journal {
    /// Nothing is recorded outside a trial.
    entries: Option<Vec<Undo>>,
    /// For each workload that the innermost trial has touched, how many pods it lacked before.
    shortfalls: BTreeMap<WorkloadIndex, usize>,
}

impl Journal {
    pub(super) fn record(&mut self, entry: impl FnOnce() -> Undo) {
        if let Some(entries) = &mut self.entries {
            entries.push(entry());
        }
    }

    pub(super) fn is_recording(&self) -> bool {
        self.entries.is_some()
    }
}

/// A state to which a cluster can be rolled back. See [`Cluster::checkpoint`].
#[must_use = "the cluster records every change from here on, for a rollback"]
pub struct Checkpoint {
    /// How long the journal was. It is `None` if no trial was open.
    n_entries: Option<usize>,
    agenda: Agenda,
    shortfalls: BTreeMap<WorkloadIndex, usize>,
    n_stages_begun: usize,
    n_preempted: usize,
    n_refusals: usize,
    n_remarks: usize,
    n_unjudged: usize,
    n_evicted_by_taints: usize,
    n_added_nodes: usize,
    growth: Growth,
    is_fencing: bool,
    has_changed: bool,
}

impl Cluster {
    /// Plays something, and then leaves the cluster as it found it. Trials nest.
    ///
    /// Pods that are Pending already stay out of a trial, unless it calls [`retry`](Self::retry) for their workload or
    /// [`resume_waiting`](Self::resume_waiting).
    pub fn trial<T>(&mut self, play: impl FnOnce(&mut Self) -> T) -> T {
        let checkpoint = self.checkpoint();
        let result = play(self);
        self.roll_back(checkpoint);
        result
    }

    /// Begins a trial, for a caller that may not need to undo it. The cluster must be at rest.
    pub fn checkpoint(&mut self) -> Checkpoint {
        let agenda = Agenda { vacancies: self.agenda.vacancies.clone(), ..Agenda::default() };
        let n_entries = self.journal.entries.as_ref().map(Vec::len);
        self.journal.entries.get_or_insert_default();
        Checkpoint {
            n_entries,
            agenda: std::mem::replace(&mut self.agenda, agenda),
            shortfalls: std::mem::take(&mut self.journal.shortfalls),
            n_stages_begun: self.n_stages_begun,
            n_preempted: self.preempted.len(),
            n_refusals: self.refusals.len(),
            n_remarks: self.remarks.len(),
            n_unjudged: self.unjudged.len(),
            n_evicted_by_taints: self.evicted_by_taints.len(),
            n_added_nodes: self.added_nodes.len(),
            growth: self.growth.clone(),
            is_fencing: self.is_fencing,
            has_changed: self.has_changed,
        }
    }

    /// Undoes all that has happened since the checkpoint, which must be the newest that is still open.
    pub fn roll_back(&mut self, checkpoint: Checkpoint) {
        // With the entries taken out, the steps that undo them are not recorded in their turn.
        let mut entries = self.journal.entries.take().unwrap_or_default();
        let events = self.events.take();
        for entry in entries.drain(checkpoint.n_entries.unwrap_or(0)..).rev() {
            self.undo(entry);
        }
        self.events = events;
        self.journal = Journal { entries: checkpoint.n_entries.map(|_| entries), shortfalls: checkpoint.shortfalls };
        self.agenda = checkpoint.agenda;
        self.n_stages_begun = checkpoint.n_stages_begun;
        self.preempted.truncate(checkpoint.n_preempted);
        self.refusals.truncate(checkpoint.n_refusals);
        self.remarks.truncate(checkpoint.n_remarks);
        self.unjudged.truncate(checkpoint.n_unjudged);
        self.evicted_by_taints.truncate(checkpoint.n_evicted_by_taints);
        self.added_nodes.truncate(checkpoint.n_added_nodes);
        self.growth = checkpoint.growth;
        self.is_fencing = checkpoint.is_fencing;
        self.has_changed = checkpoint.has_changed;
    }

    /// Ends a trial inside another and keeps what it has done, so that the outer one undoes it. The cluster must be at rest.
    pub fn keep(&mut self, checkpoint: Checkpoint) {
        self.agenda = Agenda { vacancies: std::mem::take(&mut self.agenda.vacancies), ..checkpoint.agenda };
        // What a workload lacked before the outer trial is the earlier figure.
        let inner = std::mem::replace(&mut self.journal.shortfalls, checkpoint.shortfalls);
        for (workload, shortfall) in inner {
            self.journal.shortfalls.entry(workload).or_insert(shortfall);
        }
    }

    fn undo(&mut self, entry: Undo) {
        match entry {
            Undo::PodAdded => {
                self.transition(PodIndex::new(self.pods.len() - 1), PodState::Gone { last_node: None });
                self.pods.pop();
            }
            Undo::PodState(pod, state) => {
                self.transition(pod, state);
            }
            Undo::Resized(index, pod) => self.swap_running_pod(index, pod),
            Undo::Nominated(pod) => self.end_nomination(pod),
            Undo::FinishedPodDeleted(place) => self.set_finished_pod(place, true),
            Undo::WorkloadAdded => self.remove_newest_workload(),
            Undo::Workload(workload, before) => {
                let (spec, status) = *before;
                self.set_spec(workload, spec);
                self.workloads[workload].status = status;
            }
            Undo::DaemonNode(workload, node, wanted) => {
                self.workloads[workload].controller.set_daemon_node(&node, wanted);
            }
            Undo::Created(object) => self.set_object(&object, false),
            Undo::Changed(object) => self.set_object(&object, true),
            Undo::Amended(stage, object) => self.amend(stage, object),
        }
    }

    /// How many changes the open trials have made, which is a measure of the work that they took.
    pub fn n_changes(&self) -> usize {
        self.journal.entries.as_ref().map_or(0, Vec::len)
    }

    /// The workloads that the innermost trial has touched, each with how many pods it lacked before.
    pub fn touched(&self) -> impl Iterator<Item = (WorkloadIndex, usize)> {
        self.journal.shortfalls.iter().map(|(workload, shortfall)| (*workload, *shortfall))
    }

    /// Call this before any change to a workload or its pods, for [`Self::touched`].
    pub(super) fn note_shortfall(&mut self, workload: Option<WorkloadIndex>) {
        if let Some(workload) = workload.filter(|_| self.journal.is_recording()) {
            self.journal.shortfalls.entry(workload).or_insert_with(|| self.workloads[workload].shortfall());
        }
    }
}

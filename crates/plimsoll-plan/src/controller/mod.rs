//! A workload's controller: it is told of its pods, and says which to create and which to delete.
//!
//! A driver reports each change with [`Controller::set`], and calls [`Controller::step`] until a step is empty. A step
//! costs what it changes, however many pods there are. Deleted pods are gone at once.

mod daemon_set;
mod deployment;
mod replica_sets;
mod stateful_set;

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{Object, Pod, PodTemplate, Str, Strategy, Workload, WorkloadKind};
use plimsoll_scheduler::Scheduler;

use crate::template;
use daemon_set::Daemons;
use replica_sets::ReplicaSets;
use stateful_set::Ordinals;

/// Of the driver's choosing. A newer pod has a greater one.
pub(crate) type ReplicaId = usize;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Replica {
    pub(crate) revision: u32,
    pub(crate) slot: Slot,
    pub(crate) node: Option<Str>,
    pub(crate) ready_since: Option<i64>,
    /// It has been ready for `minReadySeconds`.
    pub(crate) is_available: bool,
}

/// What tells a pod from the workload's others.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Slot {
    Any,
    Ordinal(u32),
    Node(Str),
}

impl Slot {
    pub(crate) fn of(kind: Option<WorkloadKind>, pod: &Pod) -> Self {
        match kind {
            Some(WorkloadKind::StatefulSet) => template::ordinal_of(&pod.meta.name).map_or(Self::Any, Self::Ordinal),
            Some(WorkloadKind::DaemonSet) => template::target_of(pod).cloned().map_or(Self::Any, Self::Node),
            _ => Self::Any,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Step {
    /// Each with its revision. Stop at the first that is refused.
    pub(crate) create: Vec<(u32, Slot)>,
    pub(crate) delete: Vec<ReplicaId>,
    /// A ReplicaSet has a new size, so another step is due even if no pod changes.
    pub(crate) is_resized: bool,
}

#[derive(Clone)]
pub(crate) struct Revision {
    /// `None` where the input has only pods of it.
    pub(crate) template: Option<PodTemplate>,
    /// What its new pods start from.
    pub(crate) prototype: Arc<Pod>,
    /// Of its ReplicaSet.
    pub(crate) size: u32,
}

/// All of a controller that does not follow from its pods.
#[derive(Clone)]
pub(crate) struct Spec {
    pub(crate) workload: Arc<Workload>,
    /// In place of the workload's own.
    pub(crate) replicas: u32,
    /// Oldest first.
    pub(crate) revisions: BTreeMap<u32, Revision>,
    pub(crate) latest: u32,
    /// The last that was rolled out in full.
    pub(crate) stable: u32,
    n_revisions: u32,
    /// The replicas for which the ReplicaSets were sized.
    sized_for: u32,
}

impl Spec {
    /// `revisions` must have `latest`. Their sizes are those of their pods.
    pub(crate) fn new(workload: Arc<Workload>, replicas: u32, revisions: BTreeMap<u32, Revision>, latest: u32) -> Self {
        let stable = revisions.keys().next().copied().unwrap_or(latest);
        let n_revisions = revisions.keys().next_back().map_or(0, |last| last + 1);
        let mut spec = Self { workload, replicas, revisions, latest, stable, n_revisions, sized_for: replicas };
        if spec.revisions.len() == 1 {
            spec.revisions.values_mut().for_each(|only| only.size = replicas);
        }
        spec
    }

    /// For a workload that has no pods yet, with the ReplicaSet to tell the scheduler of.
    pub(crate) fn fresh(workload: Arc<Workload>) -> (Self, Option<Object>) {
        let (revision, replica_set) = Revision::of(&workload, "");
        let replicas = workload.replicas;
        (Self::new(workload, replicas, BTreeMap::from([(0, revision)]), 0), replica_set)
    }

    pub(crate) fn prototype(&self) -> &Arc<Pod> {
        &self.revisions[&self.latest].prototype
    }

    /// Takes a new version of the workload. A new template or a restart starts a rollout, unless it is paused.
    /// Returns a ReplicaSet to tell the scheduler of.
    pub(crate) fn apply(&mut self, workload: Arc<Workload>, is_restart: bool) -> Option<Object> {
        self.workload = workload;
        let is_same = |it: &Revision| !is_restart && it.template.as_ref() == Some(&self.workload.template);
        if self.workload.rollout.paused || is_same(&self.revisions[&self.latest]) {
            return None;
        }
        // A rollback takes up the pods that are left of its template.
        if let Some((number, _)) = self.revisions.iter().rfind(|(_, it)| is_same(it)) {
            self.latest = *number;
            return None;
        }
        let (revision, replica_set) = Revision::of(&self.workload, &self.n_revisions.to_string());
        (self.latest, self.n_revisions) = (self.n_revisions, self.n_revisions + 1);
        self.revisions.insert(self.latest, revision);
        replica_set
    }

    /// The ordinals of a StatefulSet below this keep the stable template. `None` if nothing is ever replaced.
    fn partition(&self) -> Option<u32> {
        match self.workload.rollout.strategy {
            Strategy::RollingUpdate { partition, .. } => Some(self.workload.first_ordinal.saturating_add(partition)),
            _ => None,
        }
    }
}

impl Revision {
    fn of(workload: &Workload, salt: &str) -> (Self, Option<Object>) {
        Self::named(workload, template::revision_of(&workload.template, salt))
    }

    pub(crate) fn named(workload: &Workload, name: Str) -> (Self, Option<Object>) {
        let (prototype, replica_set) = template::prototype(workload, name);
        (Self { template: Some(workload.template.clone()), prototype: Arc::new(prototype), size: 0 }, replica_set)
    }
}

pub(crate) struct Controller {
    spec: Spec,
    replicas: BTreeMap<ReplicaId, Replica>,
    sets: ReplicaSets,
    ordinals: Ordinals,
    daemons: Daemons,
}

impl Controller {
    pub(crate) fn new(spec: Spec) -> Self {
        let (replicas, sets, ordinals, daemons) = Default::default();
        let mut controller = Self { spec, replicas, sets, ordinals, daemons };
        controller.reindex();
        controller
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.spec
    }

    pub(crate) fn set_spec(&mut self, spec: Spec) {
        let old = std::mem::replace(&mut self.spec, spec);
        let is_same = Arc::ptr_eq(&old.workload, &self.spec.workload)
            && (old.replicas, old.latest) == (self.spec.replicas, self.spec.latest);
        if !is_same {
            self.reindex();
        }
    }

    fn reindex(&mut self) {
        match self.spec.workload.kind {
            WorkloadKind::StatefulSet => self.ordinals = Ordinals::new(&self.spec, &self.replicas),
            WorkloadKind::DaemonSet => self.daemons.review_all(&self.spec, &self.replicas),
            _ => {}
        }
    }

    /// Adds or changes a pod, or with `None`, removes it.
    pub(crate) fn set(&mut self, id: ReplicaId, replica: Option<Replica>) {
        let old = match replica {
            Some(replica) => self.replicas.insert(id, replica),
            None => self.replicas.remove(&id),
        };
        let (spec, new) = (&self.spec, self.replicas.get(&id));
        self.sets.update(id, old.as_ref(), new);
        match spec.workload.kind {
            WorkloadKind::StatefulSet => self.ordinals.update(spec, id, old.as_ref(), new),
            WorkloadKind::DaemonSet => self.daemons.update(spec, id, old.as_ref(), &self.replicas),
            _ => {}
        }
    }

    /// Says that a node should have a DaemonSet's pod, with its place in the order, or that it should not.
    /// Returns what was said before.
    pub(crate) fn want(&mut self, node: &Str, rank: Option<usize>) -> Option<usize> {
        self.daemons.want(&self.spec, node, rank, &self.replicas)
    }

    /// What [`Self::want`] has yet to be told, for the nodes as they are now.
    pub(crate) fn changed_nodes(&self, scheduler: &Scheduler) -> Vec<(Str, Option<usize>)> {
        let workload = &self.spec.workload;
        let is_daemon = workload.kind == WorkloadKind::DaemonSet && !workload.meta.terminating;
        let mut nodes =
            if is_daemon { template::daemon_nodes(self.spec.prototype(), scheduler) } else { Default::default() };
        let known = self.daemons.wanted().map(|(node, rank)| (node, rank, nodes.remove(node)));
        let changed =
            Vec::from_iter(known.filter(|(_, old, new)| Some(*old) != *new).map(|(node, _, new)| (node.clone(), new)));
        changed.into_iter().chain(nodes.into_iter().map(|(node, rank)| (node, Some(rank)))).collect()
    }

    pub(crate) fn replicas(&self) -> &BTreeMap<ReplicaId, Replica> {
        &self.replicas
    }

    pub(crate) fn n_wanted(&self) -> usize {
        match self.spec.workload.kind {
            WorkloadKind::DaemonSet => self.daemons.n_wanted,
            _ => self.spec.replicas as usize,
        }
    }

    /// The pods of earlier templates.
    pub(crate) fn n_old(&self) -> usize {
        self.replicas.len() - self.sets.len(self.spec.latest)
    }

    /// Those of them that the strategy means to replace.
    pub(crate) fn n_to_replace(&self) -> usize {
        let rollout = &self.spec.workload.rollout;
        match self.spec.workload.kind {
            WorkloadKind::StatefulSet => self.ordinals.n_outdated(),
            _ if rollout.paused || rollout.strategy == Strategy::OnDelete => 0,
            _ => self.n_old(),
        }
    }

    /// The pods that an ordered StatefulSet has yet to create.
    pub(crate) fn n_missing_ordinals(&self) -> usize {
        self.ordinals.n_missing()
    }

    pub(crate) fn step(&mut self) -> Step {
        let Self { spec, sets, replicas, .. } = self;
        if spec.revisions.len() > 1 {
            if replicas.len() == sets.len(spec.latest) && sets.n_available(spec.latest) >= spec.replicas {
                spec.stable = spec.latest;
            }
            let kept = [spec.latest, spec.stable];
            let has_size = spec.workload.kind == WorkloadKind::Deployment;
            spec.revisions
                .retain(|number, it| kept.contains(number) || sets.len(*number) > 0 || (has_size && it.size > 0));
        }
        match spec.workload.kind {
            WorkloadKind::StatefulSet => self.ordinals.step(spec),
            WorkloadKind::DaemonSet => self.daemons.step(spec, replicas),
            WorkloadKind::Deployment => {
                let is_resized = deployment::resize(spec, sets);
                let mut step = Step { is_resized, ..Step::default() };
                for (&number, revision) in &spec.revisions {
                    let (size, len) = (revision.size as usize, sets.len(number));
                    step.create.extend(std::iter::repeat_n((number, Slot::Any), size.saturating_sub(len)));
                    step.delete.extend(sets.victims(number, len.saturating_sub(size), replicas));
                }
                step
            }
            _ => {
                let (size, len) = (spec.replicas as usize, replicas.len());
                let mut step =
                    Step { create: vec![(spec.latest, Slot::Any); size.saturating_sub(len)], ..Step::default() };
                for &number in spec.revisions.keys() {
                    step.delete.extend(sets.victims(number, len.saturating_sub(size + step.delete.len()), replicas));
                }
                step
            }
        }
    }
}

//! The workload controllers. Each is told of its pods, and says which to create and which to delete.
//!
//! The cluster reports each change with [`Controller::set_pod`], and calls [`Controller::step`] until a step is empty.
//! A step costs what it changes, however many pods there are.

mod daemon_set;
mod deletion_order;
mod deployment;
mod replica;
mod replica_set;
mod spec;
mod stateful_set;

use std::sync::Arc;

use plimsoll_model::{Str, Strategy, WorkloadKind};

use crate::ids::PodIndex;
use daemon_set::Daemons;
pub(crate) use daemon_set::WantedNode;
use replica::Pods;
pub(crate) use replica::{NewPod, Replica, Replicas, Slot, Step};
use replica_set::ReplicaSets;
pub(crate) use spec::{ReportedFailure, Revision, RevisionId, Spec};
use stateful_set::Ordinals;

/// The controller of one workload.
pub(crate) struct Controller {
    spec: Spec,
    pods: Pods,
    sets: ReplicaSets,
    kind: KindState,
}

/// Which controller it is, with the indexes that only that one needs.
enum KindState {
    Deployment,
    /// ReplicationControllers and Jobs keep a number of pods in the same way.
    ReplicaSet,
    StatefulSet(Ordinals),
    DaemonSet(Daemons),
}

impl Controller {
    /// A controller that has been told of no pod yet.
    pub(crate) fn new(spec: Spec) -> Self {
        let pods = Pods::default();
        let kind = match spec.workload.kind {
            WorkloadKind::Deployment | WorkloadKind::Rollout => KindState::Deployment,
            WorkloadKind::StatefulSet => KindState::StatefulSet(Ordinals::new(&spec, &pods.replicas)),
            WorkloadKind::DaemonSet => KindState::DaemonSet(Daemons::default()),
            WorkloadKind::ReplicaSet
            | WorkloadKind::ReplicationController
            | WorkloadKind::Job
            | WorkloadKind::CronJob => KindState::ReplicaSet,
        };
        Self { spec, pods, sets: ReplicaSets::default(), kind }
    }

    pub(crate) fn spec(&self) -> &Spec {
        &self.spec
    }

    /// Replaces the spec with another for the same kind of workload.
    pub(crate) fn set_spec(&mut self, spec: Spec) {
        let is_same_goal = Arc::ptr_eq(&spec.workload, &self.spec.workload)
            && spec.replicas == self.spec.replicas
            && spec.latest == self.spec.latest;
        self.spec = spec;
        if is_same_goal {
            return;
        }
        match &mut self.kind {
            KindState::StatefulSet(ordinals) => *ordinals = Ordinals::new(&self.spec, &self.pods.replicas),
            KindState::DaemonSet(daemons) => daemons.refile(&self.spec, &self.pods.replicas),
            KindState::Deployment | KindState::ReplicaSet => {}
        }
    }

    /// Adds or changes a pod, or with `None`, removes it. One that no longer `counts` is only waited for.
    pub(crate) fn set_pod(&mut self, pod: PodIndex, replica: Option<Replica>, counts: bool) {
        let old = self.pods.replicas.remove(&pod);
        let old_terminating = self.pods.terminating.remove(&pod);
        if let Some(replica) = replica {
            let list = if counts { &mut self.pods.replicas } else { &mut self.pods.terminating };
            list.insert(pod, replica);
        }
        let new = self.pods.replicas.get(&pod);
        if let Some(old) = &old {
            self.sets.remove(pod, old);
        }
        if let Some(new) = new {
            self.sets.add(pod, new);
        }
        match &mut self.kind {
            KindState::StatefulSet(ordinals) => {
                if let Some(old) = &old {
                    ordinals.remove(&self.spec, pod, old);
                }
                if let Some(new) = new {
                    ordinals.add(&self.spec, pod, new);
                }
            }
            KindState::DaemonSet(daemons) => {
                let terminating = self.pods.terminating.get(&pod).or(old_terminating.as_ref());
                if let Some(replica) = new.or(old.as_ref()).or(terminating) {
                    daemons.update(pod, &replica.slot, &self.spec, &self.pods);
                }
            }
            KindState::Deployment | KindState::ReplicaSet => {}
        }
    }

    /// Tells a DaemonSet that a node should have its pod, or with `None`, that it should not. Returns the old value.
    pub(crate) fn set_daemon_node(&mut self, node: &Str, wanted: Option<WantedNode>) -> Option<WantedNode> {
        let KindState::DaemonSet(daemons) = &mut self.kind else { return None };
        daemons.set_wanted(node, wanted, &self.spec, &self.pods.replicas)
    }

    /// What [`Self::set_daemon_node`] has been told of a node.
    pub(crate) fn daemon_node(&self, node: &Str) -> Option<WantedNode> {
        let KindState::DaemonSet(daemons) = &self.kind else { return None };
        daemons.wanted(node)
    }

    pub(crate) fn replicas(&self) -> &Replicas {
        &self.pods.replicas
    }

    /// The pods that are stuck Terminating, and no longer count.
    pub(crate) fn terminating(&self) -> &Replicas {
        &self.pods.terminating
    }

    /// How many pods are lacking, if so many of them run.
    pub(crate) fn shortfall(&self, n_running: usize) -> usize {
        match &self.kind {
            KindState::DaemonSet(daemons) => daemons.n_lacking,
            _ => self.n_wanted().saturating_sub(n_running),
        }
    }

    pub(crate) fn n_wanted(&self) -> usize {
        match &self.kind {
            KindState::DaemonSet(daemons) => daemons.n_wanted,
            _ => self.spec.replicas as usize,
        }
    }

    /// How many pods have an earlier template.
    pub(crate) fn n_old(&self) -> usize {
        self.pods.replicas.len() - self.sets.n_pods(self.spec.latest)
    }

    /// How many pods of earlier templates the strategy means to replace.
    pub(crate) fn n_to_replace(&self) -> usize {
        let rollout = &self.spec.workload.rollout;
        match &self.kind {
            KindState::StatefulSet(ordinals) => ordinals.n_outdated(),
            _ if rollout.paused || rollout.strategy == Strategy::OnDelete => 0,
            KindState::DaemonSet(daemons) => self.n_old() + daemons.n_blocked(),
            _ => self.n_old(),
        }
    }

    /// How many pods a StatefulSet has yet to create.
    pub(crate) fn n_missing_ordinals(&self) -> usize {
        if let KindState::StatefulSet(ordinals) = &self.kind { ordinals.n_missing() } else { 0 }
    }

    /// One sync.
    pub(crate) fn step(&mut self) -> Step {
        if self.spec.revisions.len() > 1 {
            self.clean_up_history();
        }
        match &self.kind {
            KindState::Deployment => {
                deployment::step(&mut self.spec, &mut self.sets, &self.pods.replicas, &self.pods.terminating)
            }
            KindState::ReplicaSet => self.sets.step(&self.spec, &self.pods.replicas),
            KindState::StatefulSet(ordinals) => ordinals.step(&self.spec),
            KindState::DaemonSet(daemons) => daemons.step(&self.spec, &self.pods.replicas),
        }
    }

    /// Notes a finished rollout, and drops the revisions from which no pod is made any more.
    fn clean_up_history(&mut self) {
        if self.n_old() == 0 && self.sets.n_available(self.spec.latest) >= self.spec.replicas {
            self.spec.stable = self.spec.latest;
        }
        let in_use = [self.spec.latest, self.spec.stable];
        let is_deployment = matches!(self.kind, KindState::Deployment);
        self.spec.revisions.retain(|id, revision| {
            in_use.contains(id) || self.sets.n_pods(*id) > 0 || (is_deployment && revision.size > 0)
        });
    }
}

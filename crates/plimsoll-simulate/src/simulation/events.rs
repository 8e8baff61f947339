//! A Scenario's events, each played as the kubectl command of its name.

use std::sync::Arc;

use plimsoll_cluster::{Drain, DrainOptions, Presence, WorkloadId, WorkloadIndex};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{AutoscalerKind, Change, Key, Kind, Node, NodeChoice, Object, Pod, Str, Workload};

use super::Simulation;
use crate::notes::Topic;
use crate::steps;

/// An event cannot be played. The message does not say which one yet.
type Played<T = ()> = Result<T, Box<Diagnostic>>;

fn fault<T>(problem: String, cure: &str) -> Played<T> {
    Err(Box::new(Diagnostic::error(problem).help(cure)))
}

fn absent<T>(id: &WorkloadId) -> Played<T> {
    let problem = format!("there is no {id} in the namespace {} then", id.key.namespace);
    fault(problem, "check the name, add it with -f, or give the event a `namespace`")
}

impl Simulation<'_> {
    /// Plays the event that has this place in the Scenario's list.
    pub(super) fn play_event(&mut self, number: usize, change: &Change) -> Result<(), Box<Diagnostic>> {
        self.play_change(change).map_err(|error| {
            let message = format!("Scenario: spec.events[{number}]: {}", error.message);
            Box::new(Diagnostic { message, ..error.at(self.script.origin.clone()) })
        })
    }

    fn play_change(&mut self, change: &Change) -> Played {
        let id = |kind: &Str, key: &Key| WorkloadId { kind: kind.clone(), key: key.clone() };
        match change {
            Change::Restart(kind, key) => self.restart(&id(kind, key))?,
            Change::Scale(kind, key, replicas) => self.scale(self.existing_workload(&id(kind, key))?, *replicas)?,
            Change::Delete(kind, key) => self.delete(&id(kind, key))?,
            Change::Drain(choice, force) => {
                let nodes = self.choose_nodes(choice)?;
                let options = DrainOptions { force: *force, delete_emptydir_data: *force };
                self.drains.push(Drain::start(&mut self.cluster, &nodes, options));
            }
            Change::Fail(choice) => {
                let nodes = self.choose_nodes(choice)?;
                self.cluster.lose_zone(choice);
                for evacuation in self.cluster.fail_nodes(&nodes) {
                    self.load.handle_failed(&evacuation.node);
                }
            }
            Change::Apply(path) => {
                for object in self.script.manifests.get(path).into_iter().flatten() {
                    self.apply(object)?;
                    self.follow_cluster();
                    self.steps.take(steps::PER_NEW_POD);
                    self.steps.check(0)?;
                }
            }
        }
        Ok(())
    }

    fn existing_workload(&self, id: &WorkloadId) -> Played<WorkloadIndex> {
        let exists = |index: &WorkloadIndex| {
            let workload = &self.cluster[*index];
            workload.id == *id && workload.presence() == Presence::Defined
        };
        self.cluster.find_workload(id).filter(exists).map_or_else(|| absent(id), Ok)
    }

    fn choose_nodes(&mut self, choice: &NodeChoice) -> Played<Vec<Arc<Node>>> {
        self.steps.take(self.load.n_steps_of_a_look());
        self.cluster
            .choose_nodes(std::slice::from_ref(choice))
            .or_else(|error| fault(format!("{error} then"), &error.cure()))
    }

    fn restart(&mut self, id: &WorkloadId) -> Played {
        let workload = self.existing_workload(id)?;
        if self.cluster[workload].object().rollout.paused {
            return fault(format!("{id} is paused"), "apply it with `paused: false` first");
        }
        self.cluster.restart(workload);
        Ok(())
    }

    fn delete(&mut self, id: &WorkloadId) -> Played {
        if let Some(kind) = AutoscalerKind::from_name(&id.kind) {
            self.lift_bounds(kind, &id.key);
            return if self.autoscalers.delete(id) { Ok(()) } else { absent(id) };
        }
        if id.kind == Kind::VerticalPodAutoscaler.name() {
            return if self.sizing.delete(&id.key, &mut self.cluster) { Ok(()) } else { absent(id) };
        }
        if id.kind == "Pod" {
            let Some(pod) = self.cluster.find_pod(&id.key) else { return absent(id) };
            self.cluster.delete_pod(pod);
        } else {
            self.cluster.delete_workload(self.existing_workload(id)?);
        }
        Ok(())
    }

    /// The cluster keeps a workload within the bounds of the input's autoscaler, which end once an event changes that.
    fn lift_bounds(&mut self, kind: AutoscalerKind, key: &Key) {
        if let Some(autoscaler) = self.cluster.get(kind.into(), key).cloned() {
            self.cluster.delete(&autoscaler);
        }
    }

    fn apply(&mut self, object: &Object) -> Played {
        let id = WorkloadId::new(object.kind(), object.meta());
        match object {
            Object::Workload(workload) => self.apply_workload(&id, Workload::clone(workload)),
            Object::Pod(_) if self.cluster.find_pod(&id.key).is_some() => {
                return fault(format!("{id} exists already"), "a pod's spec cannot change: delete it first");
            }
            Object::Pod(pod) => {
                self.cluster.apply(Object::Pod(Arc::new(Pod { status: Default::default(), ..Pod::clone(pod) })));
            }
            Object::Autoscaler(autoscaler) => {
                self.lift_bounds(autoscaler.kind, &id.key);
                self.autoscalers.apply(autoscaler, &mut self.load, &self.cluster, &mut self.notes);
            }
            Object::VerticalPodAutoscaler(autoscaler) => self.sizing.apply(autoscaler),
            Object::Service(_) | Object::Namespace(_) => self.cluster.apply(object.clone()),
            _ => {
                let cure = "give it with -f; an event can apply workloads, pods, autoscalers, Services and Namespaces";
                return fault(format!("applying {id} during a run is not supported"), cure);
            }
        }
        Ok(())
    }

    fn apply_workload(&mut self, id: &WorkloadId, mut new: Workload) {
        let series = self.load.series_for(id, &self.cluster);
        if let Some((_, current)) = self.load[series].workload(&self.cluster) {
            let old = current.object();
            if self.autoscalers.targets().any(|target| target == series) || new.keeps_size_of(old) {
                new.replicas = current.replicas();
            }
            if new.template == old.template && new.rollout == old.rollout && new.replicas == current.replicas() {
                self.notes.add(Topic::UNCHANGED, id);
            }
        }
        self.cluster.apply(Object::Workload(Arc::new(new)));
        // A workload that is new has a place in the cluster only now.
        self.load.series_for(id, &self.cluster);
    }
}

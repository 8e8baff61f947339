//! A Scenario's events, each as the kubectl command of its name.

use std::sync::Arc;

use plimsoll_manifest::Diagnostic;
use plimsoll_model::{AutoscalerKind, Change, Key, Node, NodeChoice, Object, Pod, Str, Workload};

use super::STEPS_PER_POD;
use super::autoscaling::Autoscalers;
use super::cluster::Cluster;
use crate::controller::Spec;
use crate::world::{Store, chosen};
use crate::{DrainOptions, WorkloadId};

/// What is wrong, and the cure.
type Fault = (String, String);

fn absent(kind: &Str, key: &Key) -> Fault {
    let problem = format!("there is no {kind}/{} in the namespace {} then", key.name, key.namespace);
    (problem, "check the name, add it with -f, or give the event a `namespace`".into())
}

impl Cluster<'_> {
    pub(super) fn play(
        &mut self,
        index: usize,
        change: &Change,
        autoscalers: &mut Autoscalers,
    ) -> Result<(), Box<Diagnostic>> {
        self.change(change, autoscalers).map_err(|(problem, help)| {
            let error = Diagnostic::error(format!("Scenario: spec.events[{index}]: {problem}"));
            Box::new(error.help(help).at(self.script.origin.clone()))
        })
    }

    fn change(&mut self, change: &Change, autoscalers: &mut Autoscalers) -> Result<(), Fault> {
        match change {
            Change::Restart(kind, key) => {
                let i = self.controlled(kind, key)?;
                let workload = self.groups[i].controller.as_ref().map(|it| it.spec().workload.clone());
                let paused =
                    || (format!("{kind}/{} is paused", key.name), "apply it with `paused: false` first".into());
                self.revise(i, workload.filter(|it| !it.rollout.paused).ok_or_else(paused)?, true);
            }
            Change::Scale(kind, key, replicas) => self.scale(self.controlled(kind, key)?, *replicas),
            Change::Delete(kind, key) => match AutoscalerKind::from_name(kind) {
                Some(of) => autoscalers.delete(of, key).then_some(()).ok_or_else(|| absent(kind, key))?,
                None if kind == "Pod" => self.evict(key).then_some(()).ok_or_else(|| absent(kind, key))?,
                None => {
                    let i = self.controlled(kind, key)?;
                    self.delete(i, Vec::from_iter(0..self.groups[i].members.len()));
                    (self.groups[i].controller, self.groups[i].n_refused) = (None, 0);
                }
            },
            Change::Drain(choice, force) => {
                self.start_drain(&self.chosen(choice)?, DrainOptions { force: *force, delete_emptydir_data: *force });
            }
            Change::Fail(choice) => self.fail(&self.chosen(choice)?),
            Change::Apply(path) => {
                let script = self.script;
                for object in script.manifests.get(path).into_iter().flatten() {
                    self.apply(object, autoscalers)?;
                }
            }
        }
        Ok(())
    }

    /// Applies the input's next update, once all before it is ready. Returns whether it did.
    pub(super) fn update(&mut self, autoscalers: &mut Autoscalers) -> bool {
        let update = if self.timers.is_empty() { self.updates.pop_front() } else { None };
        update.iter().flatten().for_each(|workload| _ = self.apply(workload, autoscalers));
        update.is_some()
    }

    fn chosen(&self, choice: &NodeChoice) -> Result<Vec<Arc<Node>>, Fault> {
        let nodes = chosen(self.control.scheduler(), std::slice::from_ref(choice));
        nodes.map_err(|error| (format!("{} then", error.message), error.help.unwrap_or_default()))
    }

    fn controlled(&self, kind: &Str, key: &Key) -> Result<usize, Fault> {
        let place = self.group_places.get(&WorkloadId { kind: kind.clone(), key: key.clone() });
        place.copied().filter(|i| self.groups[*i].controller.is_some()).ok_or_else(|| absent(kind, key))
    }

    pub(super) fn scale(&mut self, i: usize, replicas: u32) {
        self.change_spec(i, |spec| spec.replicas = replicas);
    }

    fn apply(&mut self, object: &Object, autoscalers: &mut Autoscalers) -> Result<(), Fault> {
        self.n_steps += STEPS_PER_POD;
        let id = WorkloadId { kind: object.kind().into(), key: object.meta().key() };
        match object {
            Object::Workload(workload) => {
                let i = self.group(&id);
                self.control.apply(object);
                self.apply_workload(i, workload.clone(), autoscalers.targets().any(|it| it == i));
            }
            Object::Pod(_) if self.pods.contains_key(&id.key) => {
                return Err((format!("{id} exists already"), "a pod's spec cannot change: delete it first".into()));
            }
            Object::Pod(pod) => {
                let i = self.group(&id);
                self.submit(i, Pod { status: Default::default(), ..Pod::clone(pod) }, 0);
            }
            Object::Autoscaler(_) => autoscalers.apply(object, self),
            Object::Service(_) | Object::Namespace(_) => self.control.apply(object),
            _ => {
                let help = "give it with -f; an event can apply workloads, pods, autoscalers, Services and Namespaces";
                return Err((format!("applying {id} during a run is not supported"), help.into()));
            }
        }
        Ok(())
    }

    fn apply_workload(&mut self, i: usize, workload: Arc<Workload>, is_autoscaled: bool) {
        let Some(old) = self.groups[i].controller.as_ref().map(|it| it.spec().workload.clone()) else {
            let (spec, replica_set) = Spec::fresh(workload);
            replica_set.inspect(|it| self.control.apply(it));
            return self.start_controller(i, spec);
        };
        if let Some(message) = workload.conflict_with(&old) {
            return self.remarks.refused(&self.groups[i].id, message);
        }
        let replicas =
            if is_autoscaled || workload.keeps_size_of(&old) { self.groups[i].replicas() } else { workload.replicas };
        if (&old.template, old.rollout, self.groups[i].replicas()) == (&workload.template, workload.rollout, replicas) {
            self.remarks.unchanged(&self.groups[i].id);
        }
        self.scale(i, replicas);
        self.revise(i, workload, false);
    }
}

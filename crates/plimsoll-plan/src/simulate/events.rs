//! A Scenario's events, each as the kubectl command of its name.

use plimsoll_manifest::Diagnostic;
use plimsoll_model::{AutoscalerKind, Change, Key, Object, Pod, Str, Workload};

use super::autoscaling::Autoscalers;
use super::cluster::Cluster;
use crate::WorkloadId;
use crate::world::Store;

/// What is wrong, and the cure.
type Fault = (String, &'static str);

fn absent(kind: &Str, key: &Key) -> Fault {
    let problem = format!("there is no {kind}/{} in the namespace {} then", key.name, key.namespace);
    (problem, "check the name, add it with -f, or give the event a `namespace`")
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
                if !self.revise(i, true) {
                    return Err((format!("{kind}/{} is paused", key.name), "apply it with `paused: false` first"));
                }
            }
            Change::Scale(kind, key, replicas) => self.scale(self.controlled(kind, key)?, *replicas),
            Change::Delete(kind, key) => match AutoscalerKind::from_name(kind) {
                Some(of) => autoscalers.delete(of, key).then_some(()).ok_or_else(|| absent(kind, key))?,
                None if kind == "Pod" => self.evict(key).then_some(()).ok_or_else(|| absent(kind, key))?,
                None => {
                    let i = self.controlled(kind, key)?;
                    self.delete(i, Vec::from_iter(0..self.groups[i].members.len()));
                    (self.groups[i].spec, self.groups[i].n_refused) = (None, 0);
                }
            },
            Change::Apply(path) => {
                let script = self.script;
                for object in script.manifests.get(path).into_iter().flatten() {
                    self.apply(object, autoscalers)?;
                }
            }
        }
        Ok(())
    }

    fn controlled(&self, kind: &Str, key: &Key) -> Result<usize, Fault> {
        let place = self.group_places.get(&WorkloadId { kind: kind.clone(), key: key.clone() });
        place.copied().filter(|i| self.groups[*i].spec.is_some()).ok_or_else(|| absent(kind, key))
    }

    pub(super) fn scale(&mut self, i: usize, replicas: u32) {
        self.groups[i].spec.iter_mut().for_each(|spec| spec.workload.replicas = replicas);
        self.due.insert(i);
    }

    fn apply(&mut self, object: &Object, autoscalers: &mut Autoscalers) -> Result<(), Fault> {
        let id = WorkloadId { kind: object.kind().into(), key: object.meta().key() };
        match object {
            Object::Workload(workload) => {
                let i = self.group(&id);
                self.control.apply(object);
                self.apply_workload(i, Workload::clone(workload), autoscalers.targets().any(|it| it == i));
            }
            Object::Pod(_) if self.pods.contains_key(&id.key) => {
                return Err((format!("{id} exists already"), "a pod's spec cannot change: delete it first"));
            }
            Object::Pod(pod) => {
                let i = self.group(&id);
                self.submit(i, Pod { status: Default::default(), ..Pod::clone(pod) }, 0);
            }
            Object::Autoscaler(_) => autoscalers.apply(object, self),
            Object::Service(_) | Object::Namespace(_) => self.control.apply(object),
            _ => {
                let help = "give it with -f; an event can apply workloads, pods, autoscalers, Services and Namespaces";
                return Err((format!("applying {id} during a run is not supported"), help));
            }
        }
        Ok(())
    }

    fn apply_workload(&mut self, i: usize, mut workload: Workload, is_autoscaled: bool) {
        let Some(spec) = &mut self.groups[i].spec else { return self.start_controller(i, workload, None) };
        // The manifest of an autoscaled workload leaves `replicas` out, which reads as 1.
        if is_autoscaled {
            workload.replicas = spec.workload.replicas;
        }
        let is_same = spec.workload == workload;
        spec.workload = workload;
        if !self.revise(i, false) && is_same {
            self.remarks.unchanged(&self.groups[i].id);
        }
    }
}

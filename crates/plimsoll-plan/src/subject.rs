//! Finds the pod or workload that a question is about, and sees how it fares on some input.

use std::sync::Arc;

use plimsoll_manifest::{Diagnostic, Input, some_of};
use plimsoll_model::{Object, Pod, Str};

use crate::world::{State, World};
use crate::{Answer, Outcome, Settings, Target, WorkloadId};

#[derive(Clone, Copy)]
pub(crate) struct Subject {
    /// In the input. A workload that the input lacks is known by one of its pods.
    position: usize,
    is_workload: bool,
}

pub(crate) struct Trial {
    pub(crate) answer: Answer,
    /// The positions of what a fix may change: the pod, or the workload and its pods that have no node.
    pub(crate) editable: Vec<usize>,
    /// The subject's pods that do not run.
    pub(crate) n_stuck: usize,
    /// All other pods that do not.
    pub(crate) n_others_stuck: usize,
    pub(crate) n_preempted: usize,
    /// The subject has old pods yet to be replaced.
    pub(crate) is_rolling: bool,
}

impl Subject {
    /// Also returns the name of the pod, where the target is one that only a plan makes.
    pub(crate) fn find(
        input: &Input,
        settings: &Settings,
        target: &Target,
    ) -> Result<(Self, Option<Str>), Box<Diagnostic>> {
        let given = input
            .objects
            .iter()
            .enumerate()
            .filter(|(_, it)| it.kind() == target.kind && it.meta().name == target.name);
        let is_pod = target.kind == "Pod";
        let mut found: Vec<_> = given
            .map(|(position, it)| (it.meta().namespace.clone(), (Self { position, is_workload: !is_pod }, None)))
            .collect();
        if found.is_empty() {
            let mut world = World::new(input, settings)?;
            world.settle(&mut |_, _| {})?;
            for tracked in &world.pods {
                let (meta, Some(workload)) = (&tracked.pod.meta, tracked.workload) else { continue };
                let id = &world.workloads[workload].id;
                let is_target = if is_pod {
                    meta.name == target.name
                } else {
                    (&id.kind, &id.key.name) == (&target.kind, &target.name)
                };
                if is_target && !found.iter().any(|(namespace, _)| *namespace == meta.namespace) {
                    let subject = Self { position: tracked.position as usize, is_workload: true };
                    found.push((meta.namespace.clone(), (subject, is_pod.then(|| target.name.clone()))));
                }
            }
        }
        pick(input, target, found)
    }

    pub(crate) fn try_on(
        self,
        input: &Input,
        settings: &Settings,
        pod_name: Option<&Str>,
    ) -> Result<Trial, Box<Diagnostic>> {
        let mut world = if self.is_workload { World::new(input, settings) } else { World::as_given(input, settings) }?;
        let mut trial = match &input.objects[self.position] {
            Object::Pod(pod) if !self.is_workload => self.try_pod(&mut world, pod)?,
            _ => self.try_workload(&mut world, input, settings, pod_name)?,
        };
        trial.answer.diagnostics.extend(world.diagnostics());
        Ok(trial)
    }

    fn try_pod(self, world: &mut World<'_>, pod: &Arc<Pod>) -> Result<Trial, Box<Diagnostic>> {
        let n_refusals = world.refusals().count();
        world.create_at(self.position);
        let answer = match (
            world.pods.iter().rposition(|it| it.position as usize == self.position),
            world.refusals().skip(n_refusals).last(),
        ) {
            (Some(index), _) => as_it_stands(world, index),
            (None, Some(refusal)) => Answer::bare(pod.clone(), Outcome::Refused(refusal.message.clone())),
            (None, None) => {
                let error = Diagnostic::error(format!(
                    "Pod/{} has finished or is being deleted, so it needs no node",
                    pod.meta.name
                ));
                return Err(Box::new(error.help("explain the workload that it belongs to instead")));
            }
        };
        let n_stuck = usize::from(!matches!(answer.outcome, Outcome::Fits(_)));
        Ok(Trial {
            answer,
            editable: vec![self.position],
            n_stuck,
            n_others_stuck: 0,
            n_preempted: 0,
            is_rolling: false,
        })
    }

    fn try_workload(
        self,
        world: &mut World<'_>,
        input: &Input,
        settings: &Settings,
        pod_name: Option<&Str>,
    ) -> Result<Trial, Box<Diagnostic>> {
        let workload = world.workload_at[self.position].map(|i| i as usize);
        world.create_all()?;
        let first_new = world.pods.iter().position(|it| it.workload == workload && matches!(it.state, State::Queued));
        world.watched = first_new.map(|index| (index, None));
        world.finish(&mut |_, _| {});

        let own = || (0..world.pods.len()).filter(|i| world.pods[*i].workload == workload && !world.pods[*i].is_gone());
        let is_pending = |i: &usize| matches!(world.pods[*i].state, State::Pending(_));
        let id = workload.map(|i| world.workloads[i].id.clone());
        let all_refusals = Vec::from_iter(world.refusals());
        let refusals = || all_refusals.iter().filter(|refusal| Some(&refusal.subject) == id.as_ref());
        let n_stuck = own().filter(is_pending).count()
            + refusals().map(|refusal| refusal.n_pods).sum::<usize>()
            + workload.map_or(0, |i| world.workloads[i].n_waiting());
        let n_all_stuck = (0..world.pods.len()).filter(is_pending).count()
            + all_refusals.iter().map(|refusal| refusal.n_pods).sum::<usize>()
            + world.workloads.iter().map(|controller| controller.n_waiting()).sum::<usize>();
        let chosen = match pod_name {
            Some(name) => own().find(|i| world.pods[*i].pod.meta.name == *name),
            None => own()
                .find(is_pending)
                .or(own().find(|i| !world.pods[*i].is_given))
                .or_else(|| own().next().filter(|_| refusals().next().is_none())),
        };
        let unbound = own().map(|i| &world.pods[i]).filter(|it| !it.is_given).map(|it| it.position as usize);
        let mut editable: Vec<_> = unbound.chain(workload.and_then(|i| world.workloads[i].position)).collect();
        editable.sort_unstable();
        editable.dedup();
        let object = &input.objects[self.position];
        let owner = id.as_ref().filter(|id| matches!(object, Object::Workload(_)) && id.kind != object.kind());
        let note =
            owner.map(|id| Diagnostic::note(format!("this answer is for {id}, which owns {}", object.meta().name)));
        let refusal = refusals().next().cloned();
        let warning = refusal.as_ref().filter(|_| chosen.is_some()).map(|it| {
            Diagnostic::warning(format!(
                "the API server would refuse {} of the pods of {}: {}",
                it.n_pods, it.subject, it.message
            ))
        });
        let is_waiting_or_bound = |index: usize| is_pending(&index) || world.pods[index].is_given;
        let mut answer = match (chosen, refusal) {
            (Some(index), _) if is_waiting_or_bound(index) => as_it_stands(world, index),
            (Some(index), _) => at_its_decision(world, index, input, settings)?,
            (None, Some(refusal)) => {
                let pod = Pod { meta: input.objects[self.position].meta().clone(), ..Pod::default() };
                Answer::bare(Arc::new(pod), Outcome::Refused(refusal.message))
            }
            (None, None) => {
                let name = id.as_ref().map(WorkloadId::to_string).unwrap_or_default();
                let help = "it has 0 replicas, is suspended or has finished; a DaemonSet may match no node's labels and taints";
                return Err(Box::new(Diagnostic::error(format!("{name} has no pod to explain")).help(help)));
            }
        };
        answer.diagnostics.extend(note.into_iter().chain(warning));
        Ok(Trial {
            answer,
            editable,
            n_stuck,
            n_others_stuck: n_all_stuck - n_stuck,
            n_preempted: world.preempted.len(),
            is_rolling: workload.is_some_and(|i| world.workloads[i].controller.n_to_replace() > 0),
        })
    }
}

/// Of the namesakes in several namespaces, the one that is meant.
pub(crate) fn pick<T>(input: &Input, target: &Target, mut found: Vec<(Str, T)>) -> Result<T, Box<Diagnostic>> {
    let wanted = target.namespace.as_deref().unwrap_or("default");
    let only = (found.len() == 1 && target.namespace.is_none()).then_some(0);
    if let Some(i) = found.iter().position(|(namespace, _)| namespace == wanted).or(only) {
        return Ok(found.swap_remove(i).1);
    }
    let of_kind = || input.objects.iter().filter(|object| object.kind() == target.kind);
    let help = match of_kind().next() {
        _ if !found.is_empty() => {
            format!("add -n; it is in the namespaces {}", some_of(found.iter().map(|it| &it.0), 8))
        }
        Some(_) => format!("the input has {}", some_of(of_kind().map(|it| &it.meta().name), 8)),
        None if target.kind.ends_with("Autoscaler") => "add it with -f, or use --live".into(),
        None => "`plimsoll plan` lists the workloads, and with -o wide the pods".into(),
    };
    let message = format!("the input has no {}/{} in the namespace {wanted}", target.kind, target.name);
    Err(Box::new(Diagnostic::error(message).help(help)))
}

/// Explains a pod against the world as it is now. One that is on a node is first taken off it.
fn as_it_stands(world: &mut World<'_>, index: usize) -> Answer {
    let mut pod = world.pods[index].pod.clone();
    let bound_to = pod.node_name.clone().filter(|_| pod.meta.stored || pod.status.phase.is_some());
    if let Some(id) = world.pods[index].id.filter(|_| world.pods[index].is_given) {
        world.scheduler.remove_pod(id);
    }
    if bound_to.is_some() {
        Arc::make_mut(&mut pod).node_name = None;
    }
    Answer { bound_to, ..world.explain(&pod) }
}

/// Explains a placed pod against the world as it was. The plan is played again if another pod was being watched.
fn at_its_decision(
    world: &mut World<'_>,
    index: usize,
    input: &Input,
    settings: &Settings,
) -> Result<Answer, Box<Diagnostic>> {
    if world.watched.as_ref().is_none_or(|(watched, _)| *watched != index) {
        let mut again = World::new(input, settings)?;
        again.watched = Some((index, None));
        again.settle(&mut |_, _| {})?;
        world.watched = again.watched;
    }
    Ok(world.watched.take().and_then(|(_, answer)| answer).unwrap_or_else(|| as_it_stands(world, index)))
}

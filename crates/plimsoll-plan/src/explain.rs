//! Why one pod goes where it does, or nowhere.

use std::sync::Arc;

use plimsoll_manifest::{Diagnostic, Input, some_of};
use plimsoll_model::{Key, Object, Pod, Str};
use plimsoll_scheduler::{Decision, Failure, NodeReport, Preemption, Scheduler};

use crate::world::{State, World};
use crate::{Fix, Progress, Settings, WorkloadId, fixes};

/// What to explain. `kind` is spelt as the API spells it.
#[derive(Clone, Debug)]
pub struct Target {
    pub kind: Str,
    pub name: Str,
    /// With `None`, the name is looked for in `default`, and then in any one namespace.
    pub namespace: Option<Str>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    pub pod: Arc<Pod>,
    pub outcome: Outcome,
    pub nodes: Vec<NodeReport>,
    pub preemption: Option<Eviction>,
    /// The pod is on this node already, and the answer is for scheduling it anew.
    pub bound_to: Option<Str>,
    pub fixes: Vec<Fix>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Fits(Str),
    Pending(Arc<Failure>),
    /// The API server would not create the pod.
    Refused(Arc<str>),
}

#[derive(Clone, Debug)]
pub struct Eviction {
    pub node: Str,
    pub victims: Vec<Key>,
    pub n_budget_violations: usize,
}

impl Answer {
    fn bare(pod: Arc<Pod>, outcome: Outcome) -> Self {
        Self {
            pod,
            outcome,
            nodes: Vec::new(),
            preemption: None,
            bound_to: None,
            fixes: Vec::new(),
            diagnostics: Vec::new(),
        }
    }

    pub(crate) fn new(scheduler: &mut Scheduler, pod: &Arc<Pod>) -> Self {
        let explanation = scheduler.explain(pod);
        let (outcome, preemption) = match explanation.decision {
            Decision::Bind(node) => (Outcome::Fits(scheduler.node_name(node).clone()), None),
            Decision::Pending(failure) => match &*failure {
                Failure::Unfit { preemption: Preemption::Evict { node, victims, n_budget_violations }, .. } => {
                    let (node, n_budget_violations) = (scheduler.node_name(*node).clone(), *n_budget_violations);
                    let victims = victims.iter().map(|victim| scheduler.pod(*victim).meta.key()).collect();
                    (Outcome::Pending(failure), Some(Eviction { node, victims, n_budget_violations }))
                }
                _ => (Outcome::Pending(failure), None),
            },
        };
        Self { nodes: explanation.nodes, preemption, ..Self::bare(pod.clone(), outcome) }
    }
}

/// The pod or workload in question, by its position in the input.
#[derive(Clone, Copy)]
pub(crate) struct Subject(pub(crate) usize);

/// How the subject fares on some input.
pub(crate) struct Trial {
    pub(crate) answer: Answer,
    /// The subject's pods that do not run.
    pub(crate) n_stuck: usize,
    /// All other pods that do not.
    pub(crate) n_others_stuck: usize,
}

/// For a pod of the input: against the cluster as the input has it. For a workload: its first pod that the plan
/// leaves Pending, else its first pod. The name of a pod that a plan makes up stands for that pod in the plan.
pub fn explain(
    input: &Input,
    settings: &Settings,
    target: &Target,
    progress: Progress<'_>,
) -> Result<Answer, Box<Diagnostic>> {
    let (subject, pod_name) = find(input, settings, target)?;
    let trial = subject.try_on(input, settings, pod_name.as_ref())?;
    let stuck = trial.n_stuck > 0 && matches!(trial.answer.outcome, Outcome::Pending(_));
    let fixes = if stuck { fixes::search(input, settings, subject, &trial, progress) } else { Vec::new() };
    Ok(Answer { fixes, ..trial.answer })
}

fn find(input: &Input, settings: &Settings, target: &Target) -> Result<(Subject, Option<Str>), Box<Diagnostic>> {
    let of_kind = || input.objects.iter().enumerate().filter(|(_, object)| object.kind() == target.kind);
    let mut named: Vec<_> = of_kind()
        .filter(|(_, it)| it.meta().name == target.name)
        .map(|(i, it)| (it.meta().namespace.clone(), i, None))
        .collect();
    if named.is_empty() && target.kind == "Pod" {
        let mut world = World::new(input, settings)?;
        world.settle(&mut |_, _| {})?;
        let made = world.pods.iter().rev().find(|it| {
            it.pod.meta.name == target.name && target.namespace.as_ref().is_none_or(|ns| *ns == it.pod.meta.namespace)
        });
        let owner = |it: &crate::world::Tracked| {
            Some((it.pod.meta.namespace.clone(), world.workloads[it.workload?].position?, Some(target.name.clone())))
        };
        named.extend(made.and_then(owner));
    }
    let wanted = target.namespace.as_deref().unwrap_or("default");
    let only = named.first().filter(|_| named.len() == 1 && target.namespace.is_none());
    if let Some((_, position, pod_name)) = named.iter().find(|(namespace, ..)| namespace == wanted).or(only) {
        return Ok((Subject(*position), pod_name.clone()));
    }
    let help = match of_kind().next() {
        _ if !named.is_empty() => {
            format!("add -n; it is in the namespaces {}", some_of(named.iter().map(|it| &it.0), 8))
        }
        Some(_) => format!("the input has {}", some_of(of_kind().map(|(_, it)| &it.meta().name), 8)),
        None => "`plimsoll plan` lists the workloads, and with -o wide the pods".into(),
    };
    Err(Box::new(
        Diagnostic::error(format!("the input has no {}/{} in the namespace {wanted}", target.kind, target.name))
            .help(help),
    ))
}

impl Subject {
    pub(crate) fn try_on(
        self,
        input: &Input,
        settings: &Settings,
        pod_name: Option<&Str>,
    ) -> Result<Trial, Box<Diagnostic>> {
        let mut world = World::new(input, settings)?;
        let mut trial = match &input.objects[self.0] {
            Object::Pod(pod) => self.try_pod(&mut world, pod)?,
            _ => self.try_workload(&mut world, input, settings, pod_name)?,
        };
        trial.answer.diagnostics.extend(world.diagnostics());
        Ok(trial)
    }

    fn try_pod(self, world: &mut World<'_>, pod: &Arc<Pod>) -> Result<Trial, Box<Diagnostic>> {
        let n_refusals = world.refusals.len();
        world.create_at(self.0);
        let answer = match (
            world.pods.iter().rposition(|it| it.position as usize == self.0),
            world.refusals[n_refusals..].last(),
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
        Ok(Trial { n_stuck: usize::from(!matches!(answer.outcome, Outcome::Fits(_))), n_others_stuck: 0, answer })
    }

    fn try_workload(
        self,
        world: &mut World<'_>,
        input: &Input,
        settings: &Settings,
        pod_name: Option<&Str>,
    ) -> Result<Trial, Box<Diagnostic>> {
        let workload = world.workload_at[self.0].map(|i| i as usize);
        world.create_all()?;
        let first_new = world.pods.iter().position(|it| it.workload == workload && matches!(it.state, State::Queued));
        world.watched = first_new.map(|index| (index, None));
        world.run(&mut |_, _| {});

        let own = || {
            (0..world.pods.len())
                .filter(|i| world.pods[*i].workload == workload && !matches!(world.pods[*i].state, State::Gone))
        };
        let is_pending = |i: &usize| matches!(world.pods[*i].state, State::Pending(_));
        let id = workload.map(|i| world.workloads[i].id.clone());
        let refusals = || world.refusals.iter().filter(|refusal| Some(&refusal.subject) == id.as_ref());
        let n_stuck = own().filter(is_pending).count()
            + refusals().map(|refusal| refusal.n_pods).sum::<usize>()
            + workload.map_or(0, |i| world.workloads[i].n_waiting());
        let n_all_stuck = (0..world.pods.len()).filter(is_pending).count()
            + world.refusals.iter().map(|refusal| refusal.n_pods).sum::<usize>()
            + world.workloads.iter().map(|controller| controller.n_waiting()).sum::<usize>();
        let chosen = match pod_name {
            Some(name) => own().find(|i| world.pods[*i].pod.meta.name == *name),
            None => {
                own().find(is_pending).or(first_new).or_else(|| own().next().filter(|_| refusals().next().is_none()))
            }
        };
        let refusal = refusals().next().cloned();
        let warning = refusal.as_ref().filter(|_| chosen.is_some()).map(|it| {
            Diagnostic::warning(format!(
                "the API server would refuse {} of the pods of {}: {}",
                it.n_pods, it.subject, it.message
            ))
        });
        let is_waiting_or_bound = |index: usize| matches!(world.pods[index].state, State::Pending(_) | State::Bound(_));
        let mut answer = match (chosen, refusal) {
            (Some(index), _) if is_waiting_or_bound(index) => as_it_stands(world, index),
            (Some(index), _) => at_its_decision(world, index, input, settings)?,
            (None, Some(refusal)) => {
                let pod = Pod { meta: input.objects[self.0].meta().clone(), ..Pod::default() };
                Answer::bare(Arc::new(pod), Outcome::Refused(refusal.message))
            }
            (None, None) => {
                let name = id.as_ref().map(WorkloadId::to_string).unwrap_or_default();
                let help = "it has 0 replicas, is suspended or has finished; a DaemonSet may match no node's labels and taints";
                return Err(Box::new(Diagnostic::error(format!("{name} has no pod to explain")).help(help)));
            }
        };
        answer.diagnostics.extend(warning);
        Ok(Trial { answer, n_stuck, n_others_stuck: n_all_stuck - n_stuck })
    }
}

/// Explains a pod against the world as it is now. One that is on a node is first taken off it.
fn as_it_stands(world: &mut World<'_>, index: usize) -> Answer {
    let mut pod = world.pods[index].pod.clone();
    let bound_to = pod.node_name.clone().filter(|_| pod.meta.stored || pod.status.phase.is_some());
    if let State::Bound(id) = world.pods[index].state {
        world.scheduler.remove_pod(id);
    }
    if bound_to.is_some() {
        Arc::make_mut(&mut pod).node_name = None;
    }
    Answer { bound_to, ..Answer::new(&mut world.scheduler, &pod) }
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

//! Why one pod goes where it does, or nowhere.

use std::sync::Arc;

use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Key, PersistentVolumeClaim, Pod, Str};
use plimsoll_scheduler::{Decision, Failure, NodeReport, Preemption, Scheduler};

use crate::subject::{Subject, Trial};
use crate::{Fix, Progress, Settings, fixes};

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
    /// The pod's claims that have no volume yet.
    pub unbound_claims: Vec<Arc<PersistentVolumeClaim>>,
    /// How many pods of the workload do not run, whether or not this one does.
    pub n_stuck: usize,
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
    pub(crate) fn bare(pod: Arc<Pod>, outcome: Outcome) -> Self {
        Self {
            pod,
            outcome,
            nodes: Vec::new(),
            preemption: None,
            bound_to: None,
            unbound_claims: Vec::new(),
            n_stuck: 0,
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
        let claims =
            pod.claim_names().filter_map(|name| scheduler.storage().claim(&Key::new(&pod.meta.namespace, &name)));
        let unbound_claims = claims.filter(|claim| claim.bound_volume().is_none()).cloned().collect();
        Self { nodes: explanation.nodes, preemption, unbound_claims, ..Self::bare(pod.clone(), outcome) }
    }
}

fn first_trial(input: &Input, settings: &Settings, target: &Target) -> Result<(Subject, Trial), Box<Diagnostic>> {
    let (subject, pod_name) = Subject::find(input, settings, target)?;
    let mut trial = subject.try_on(input, settings, pod_name.as_ref())?;
    trial.answer.n_stuck = trial.n_stuck;
    Ok((subject, trial))
}

/// [`explain`] without the search for fixes, which is most of its cost.
pub fn explain_without_fixes(input: &Input, settings: &Settings, target: &Target) -> Result<Answer, Box<Diagnostic>> {
    Ok(first_trial(input, settings, target)?.1.answer)
}

/// For a pod of the input: against the cluster as the input has it. For a workload: its first pod that the plan
/// leaves Pending, else its first pod. The name of a pod that a plan makes up stands for that pod in the plan.
pub fn explain(
    input: &Input,
    settings: &Settings,
    target: &Target,
    progress: Progress<'_>,
) -> Result<Answer, Box<Diagnostic>> {
    let (subject, trial) = first_trial(input, settings, target)?;
    let stuck = trial.n_stuck > 0 && matches!(trial.answer.outcome, Outcome::Pending(_));
    let fixes = if stuck { fixes::for_pod(input, settings, subject, &trial, progress) } else { Vec::new() };
    Ok(Answer { fixes, ..trial.answer })
}

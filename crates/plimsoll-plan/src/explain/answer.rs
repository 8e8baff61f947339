//! The answer of `explain`: one scheduling decision, with a verdict on every node.

use std::sync::Arc;

use plimsoll_cluster::{AddedNode, Cluster, PodIndex, Refusal, Rejection, Remark, StalledPod, Unjudged};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Key, Meta, PersistentVolumeClaim, Pod, Str};
use plimsoll_pools::PoolRefusal;
use plimsoll_scheduler::{Decision, Failure, NodeReport, Preemption, Scheduler};

use crate::fixes::Fix;

/// Why one pod goes where it does, or nowhere.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The pod that is explained.
    pub pod: Arc<Pod>,
    /// What the scheduler, or the API server before it, does with the pod.
    pub outcome: Outcome,
    /// The verdict on each node.
    pub nodes: Vec<NodeReport>,
    /// Whom the pod would preempt, if that would help.
    pub preemption: Option<Eviction>,
    /// The node that a pool adds for the pod, if it fits no other.
    pub node_added: Option<AddedNode>,
    /// Why each pool adds no node for a pod that stays Pending.
    pub pools: Vec<PoolRefusal>,
    /// The node that the pod is on already. The answer is then for scheduling it anew.
    pub bound_to: Option<Str>,
    /// The pod's claims that have no volume yet.
    pub unbound_claims: Vec<Arc<PersistentVolumeClaim>>,
    /// How many pods of the workload do not run, whether or not this one does.
    pub n_stuck: usize,
    /// The changes that were played and made the target run.
    pub fixes: Vec<Fix>,
    /// What the answer could not cover.
    pub unjudged: Vec<Unjudged>,
    /// What may surprise about the input and the decisions.
    pub remarks: Vec<Remark>,
    /// Other notes and warnings on the answer.
    pub diagnostics: Vec<Diagnostic>,
}

/// What happens to a pod as things stand.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The pod gets this node.
    Fits(Str),
    /// The pod gets no node without preempting.
    Pending(Arc<Failure>),
    /// The API server would not create the pod.
    Refused(Arc<Rejection>),
    /// The pod is on a node, and neither runs nor goes.
    Stalled(StalledPod),
}

/// The preemption that would make room for a pod.
#[derive(Clone, Debug)]
pub struct Eviction {
    /// The node on which the pod would then fit.
    pub node: Str,
    /// The pods that would be evicted, most important first.
    pub victims: Vec<Key>,
    /// How many of the victims a disruption budget would not allow to go.
    pub n_budget_violations: usize,
}

impl Answer {
    pub(super) fn new(pod: Arc<Pod>, outcome: Outcome) -> Self {
        Self {
            pod,
            outcome,
            nodes: Vec::new(),
            preemption: None,
            node_added: None,
            pools: Vec::new(),
            bound_to: None,
            unbound_claims: Vec::new(),
            n_stuck: 0,
            fixes: Vec::new(),
            unjudged: Vec::new(),
            remarks: Vec::new(),
            diagnostics: Vec::new(),
        }
    }

    /// The answer where there is no pod to show, because of this refusal.
    pub(super) fn refused(refusal: Refusal) -> Self {
        let Key { namespace, name } = refusal.subject.key;
        let pod = Pod { meta: Meta::named(namespace, name), ..Pod::default() };
        Self::new(Arc::new(pod), Outcome::Refused(refusal.rejection))
    }

    /// Explains a pod against the cluster as it is now. One that the input shows on a node is first taken off it.
    pub(super) fn as_it_stands(cluster: &mut Cluster, index: PodIndex) -> Self {
        let mut pod = cluster[index].pod.clone();
        if let Some(stalled) = cluster.stalled(index) {
            return Self::new(pod, Outcome::Stalled(stalled));
        }
        if let Some(failure) = cluster.untouched_failure(index) {
            return Self::new(pod, Outcome::Pending(failure));
        }
        if !cluster[index].is_given {
            return Self::with_pools(cluster, pod);
        }
        // A manifest that names its node keeps the name, and is judged as that node's kubelet would judge it.
        let bound_to = if pod.exists() { Arc::make_mut(&mut pod).node_name.take() } else { None };
        cluster.trial(|cluster| {
            cluster.unbind(index);
            Self { bound_to, ..Self::with_pools(cluster, pod) }
        })
    }

    /// The scheduler's decision, and then the node autoscalers' for a pod that it neither places nor preempts for.
    fn with_pools(cluster: &mut Cluster, pod: Arc<Pod>) -> Self {
        let mut answer = Self::from_scheduler(cluster.scheduler_for_questions(), pod);
        match &answer.outcome {
            Outcome::Fits(node) => {
                answer.node_added = cluster.added_nodes().iter().find(|added| added.node.meta.name == *node).cloned();
            }
            Outcome::Pending(failure) if answer.preemption.is_none() => match cluster.ask_pools(&answer.pod, failure) {
                Ok(added) => {
                    answer.outcome = Outcome::Fits(added.node.meta.name.clone());
                    answer.node_added = Some(added);
                }
                Err(refusals) => answer.pools = refusals,
            },
            _ => {}
        }
        answer
    }

    fn from_scheduler(scheduler: &mut Scheduler, pod: Arc<Pod>) -> Self {
        let explanation = scheduler.explain(&pod);
        let mut preemption = None;
        let outcome = match explanation.decision {
            Decision::Bind(node) => Outcome::Fits(scheduler.node_name(node).clone()),
            Decision::Pending(failure) => {
                preemption = Eviction::after(&failure, scheduler);
                Outcome::Pending(failure)
            }
        };
        let claims =
            pod.claim_names().filter_map(|name| scheduler.storage().claim(&Key::new(&pod.meta.namespace, &name)));
        let unbound_claims = claims.filter(|claim| claim.bound_volume().is_none()).cloned().collect();
        Self { nodes: explanation.nodes, preemption, unbound_claims, ..Self::new(pod, outcome) }
    }
}

impl Eviction {
    fn after(failure: &Failure, scheduler: &Scheduler) -> Option<Self> {
        let Failure::Unfit { preemption: Preemption::Evict { node, victims, n_budget_violations, .. }, .. } = failure
        else {
            return None;
        };
        Some(Self {
            node: scheduler.node_name(*node).clone(),
            victims: victims.iter().map(|victim| scheduler.pod(*victim).meta.key()).collect(),
            n_budget_violations: *n_budget_violations,
        })
    }
}

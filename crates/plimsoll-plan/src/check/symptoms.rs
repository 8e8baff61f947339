//! What is wrong once a case has been played, and which of it seems to have one cause.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_cluster::*;
use plimsoll_model::{Key, Labels, Node, NodeSelectorTerm, Pod, Str, WorkloadKind, ZONE_LABEL, is_scalar};
use plimsoll_scheduler::{Failure, Reason};

use super::cases::{Case, max_replicas};
use super::hindrance::Hindrance;
use super::report::Severity;
use crate::fixes::edits::{has_lost_volume, tied_claims};
use crate::problem::Problem;

/// What one case does to one workload or pod.
#[derive(Clone)]
pub(super) struct Symptom {
    pub(super) cause: Cause,
    /// The workload that is hit, or the pod if it has no owner.
    pub(super) affected: WorkloadId,
    pub(super) workload: Option<WorkloadIndex>,
    /// The pod whose eviction is the problem.
    pub(super) pod: Option<Arc<Pod>>,
    /// The node that this pod was on.
    pub(super) pod_node: Option<Str>,
    pub(super) problem: Problem,
    pub(super) hindrance: Option<Arc<Hindrance>>,
    pub(super) is_of_old_pods: bool,
    pub(super) severity: Severity,
    /// How many pods the symptom is about.
    pub(super) n_pods: usize,
    /// How many pods the workload wants.
    pub(super) n_wanted: usize,
    /// The node or the zone where it shows.
    pub(super) place: Option<Str>,
}

/// What seems to be behind a symptom. Symptoms with the same cause may have one fix.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Cause {
    /// There is too little room on the nodes of a pool.
    Room(Pool),
    /// An unreachable node does not let go of pods or volumes.
    LostNode,
    /// A required spread counts the lost zone as a domain that has no pod. Its pods may need room in their pool too.
    EmptyDomain(Pool),
    /// A quota of this namespace is used up.
    Quota(Str),
    /// This namespace has pods with no controller.
    BarePods(Str),
    /// This disruption budget allows no eviction.
    Budget(Key),
    /// The cause is something of this workload's own.
    Workload(WorkloadIndex),
}

/// The nodes that some pods can use, by what those pods ask for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Pool {
    node_selector: Labels,
    node_affinity: Option<Vec<NodeSelectorTerm>>,
    /// The resources that only some nodes have, such as GPUs.
    scalar_resources: Vec<Str>,
}

impl Pool {
    fn of(pod: &Pod) -> Self {
        let requests = pod.spec.requests();
        let scalars = requests.iter().filter(|(name, amount)| is_scalar(name) && !amount.is_zero());
        Self {
            node_selector: pod.spec.node_selector.clone(),
            node_affinity: pod.spec.node_affinity.required.clone(),
            scalar_resources: scalars.map(|(name, _)| name.clone()).collect(),
        }
    }
}

impl Symptom {
    /// The symptom with its workload as its cause, so that it shares a finding with no other workload's.
    pub(super) fn on_its_own(self) -> Self {
        Self { cause: self.workload.map_or(self.cause, Cause::Workload), ..self }
    }

    /// The disruption budgets that are in the way.
    pub(super) fn budgets(&self) -> &[Key] {
        if let Problem::Denied(denial) = &self.problem { denial.budgets() } else { &[] }
    }

    /// It is false where a cluster may well run the pod, with objects or a scheduler that the input does not show.
    pub(super) fn is_certain(&self, cluster: &Cluster) -> bool {
        let lacks =
            |is_it: fn(&Doubt) -> bool| cluster.unjudged().any(|it| it.subject == self.affected && is_it(&it.doubt));
        match &self.problem {
            Problem::Stuck(Obstacle::Pending(_, failure)) => match **failure {
                _ if failure.is_unsupported() => false,
                Failure::Untouched { .. } | Failure::ClaimRefused(_) | Failure::PluginError { .. } => true,
                Failure::Unfit { .. } | Failure::NoNodes => {
                    !lacks(|doubt| matches!(doubt, Doubt::NoSlices | Doubt::PoolDevices))
                }
                Failure::Refused { .. } | Failure::Held { .. } => {
                    !lacks(|doubt| matches!(doubt, Doubt::Claim(_) | Doubt::StorageClass(_) | Doubt::Missing(..)))
                }
                _ => false,
            },
            Problem::Stuck(Obstacle::Refused(rejection))
                if matches!(**rejection, Rejection::RuntimeClassNotFound(_)) =>
            {
                !lacks(|doubt| matches!(doubt, Doubt::RuntimeClass(_)))
            }
            _ => true,
        }
    }
}

/// Groups symptoms by their cause. The groups are in the order of their first symptoms.
pub(super) fn by_cause(symptoms: Vec<Symptom>) -> Vec<Vec<Symptom>> {
    let mut places = HashMap::default();
    let mut groups: Vec<Vec<Symptom>> = Vec::new();
    for symptom in symptoms {
        let place =
            *places.entry((symptom.cause.clone(), std::mem::discriminant(&symptom.problem))).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(symptom);
    }
    groups
}

/// The settled cluster, against which each case is judged. A check reports only what a change makes worse.
pub(super) struct Baseline {
    /// How many pods each workload lacks, for those that lack any.
    shortfalls: HashMap<WorkloadIndex, usize>,
    /// How many old pods each workload has yet to replace, for those in the middle of a rollout.
    old_pods: HashMap<WorkloadIndex, usize>,
    /// The nodes by name, before any case has cordoned or removed them.
    pub(super) nodes: HashMap<Str, Arc<Node>>,
    n_zones: usize,
}

impl Baseline {
    pub(super) fn of(cluster: &Cluster) -> Self {
        let shortfalls = cluster.workloads().map(|(index, workload)| (index, workload.shortfall()));
        let old_pods = cluster.workloads().map(|(index, workload)| (index, workload.n_to_replace()));
        Self {
            n_zones: cluster.nodes().filter_map(|node| node.meta.labels.get(ZONE_LABEL)).collect::<BTreeSet<_>>().len(),
            old_pods: old_pods.filter(|(_, n_old)| *n_old > 0).collect(),
            shortfalls: shortfalls.filter(|(_, shortfall)| *shortfall > 0).collect(),
            nodes: cluster.nodes().map(|node| (node.meta.name.clone(), node.clone())).collect(),
        }
    }

    /// The same, as if these workloads lacked nothing.
    pub(super) fn without(mut self, workloads: &[WorkloadIndex]) -> Self {
        for workload in workloads {
            self.shortfalls.remove(workload);
            self.old_pods.remove(workload);
        }
        self
    }

    pub(super) fn shortfall(&self, workload: WorkloadIndex) -> usize {
        self.shortfalls.get(&workload).copied().unwrap_or(0)
    }

    pub(super) fn n_old(&self, workload: WorkloadIndex) -> usize {
        self.old_pods.get(&workload).copied().unwrap_or(0)
    }

    /// All that is wrong in the trial that is open, in which the case has been played.
    pub(super) fn symptoms(&self, cluster: &Cluster, case: &Case, evacuations: &[Evacuation]) -> Vec<Symptom> {
        let touched = cluster.touched().map(|(workload, _)| workload);
        let suspects: BTreeSet<WorkloadIndex> = match case {
            Case::DaemonSet(own) | Case::Rollout(own) | Case::OneZone(own) => BTreeSet::from([*own]),
            Case::Maxima(autoscaled) => autoscaled.iter().copied().chain(touched).collect(),
            Case::NextRun(_) | Case::Drain(_) | Case::ZoneLoss(_) | Case::PartialZoneLoss(..) => touched.collect(),
            Case::FencedZoneLoss(_, workloads) | Case::Standing(workloads, _) => {
                return workloads.iter().filter_map(|workload| self.symptom_of(*workload, cluster, case)).collect();
            }
        };
        let mut symptoms: Vec<Symptom> =
            suspects.into_iter().filter_map(|it| self.symptom_of(it, cluster, case)).collect();
        let n_stuck = symptoms.len();
        for (pod, denial) in denials(cluster, evacuations) {
            // A budget that waits for a pod which has nowhere to go is not at fault.
            let may_only_wait = matches!(denial, Denial::Budget { .. });
            match symptoms[..n_stuck].iter_mut().find(|stuck| may_only_wait && stuck.workload == cluster[pod].workload)
            {
                Some(stuck) => stuck.severity = stuck.severity.max(Severity::Blocked),
                None => symptoms.push(of_pod(cluster, case, pod, Problem::Denied(denial))),
            }
        }
        symptoms.extend(returned(cluster, case).into_iter().map(|pod| of_pod(cluster, case, pod, Problem::Returns)));
        symptoms
    }

    /// What is wrong with one workload: it lacks more pods than it did, or cannot finish what the case has it do.
    pub(super) fn symptom_of(&self, index: WorkloadIndex, cluster: &Cluster, case: &Case) -> Option<Symptom> {
        let workload = &cluster[index];
        let is_worse = workload.shortfall() > self.shortfall(index);
        let mut n_wanted = workload.n_wanted();
        let mut n_pods = workload.shortfall();
        let mut severity = Severity::Degraded;
        let is_of_old_pods = match case {
            Case::Rollout(own) => *own == index,
            Case::Standing(..) => workload.n_to_replace() > 0,
            _ => false,
        };
        match case {
            Case::OneZone(own) if *own == index && !is_worse => return in_one_zone(cluster, index),
            Case::DaemonSet(own) if *own == index => {}
            _ if is_of_old_pods => {
                n_pods = workload.n_to_replace();
                severity = Severity::Blocked;
            }
            Case::Standing(..) => {}
            Case::Maxima(autoscaled) if autoscaled.binary_search(&index).is_ok() => {
                let maximum = max_replicas(workload) as usize;
                if workload.shortfall() == 0 || (!is_worse && maximum <= n_wanted) {
                    return None;
                }
                n_wanted = maximum;
                n_pods = maximum.saturating_sub(workload.n_bound());
            }
            _ if is_worse && !cluster.holds_spare_room(index) => {}
            _ => return None,
        }
        let obstacle = cluster.obstacle(index).filter(|_| n_pods > 0 || is_worse)?;
        if matches!(case, Case::NextRun(own) if *own == index) {
            severity = Severity::Blocked;
        } else if workload.n_bound() == 0 && is_worse {
            severity = Severity::Outage;
        }
        let problem = Problem::Stuck(obstacle);
        Some(Symptom {
            cause: self.cause_of(&problem, index, cluster, case),
            affected: workload.id.clone(),
            workload: Some(index),
            pod: None,
            pod_node: None,
            problem,
            hindrance: None,
            is_of_old_pods,
            severity,
            n_pods,
            n_wanted,
            place: case.place().cloned(),
        })
    }
}

/// The pods whose eviction was denied, and those that went with no controller to replace them.
pub(super) fn denials(cluster: &Cluster, evacuations: &[Evacuation]) -> Vec<(PodIndex, Denial)> {
    let mut denials: Vec<_> = evacuations.iter().flat_map(|evacuation| evacuation.denied.iter().cloned()).collect();
    let gone = evacuations.iter().flat_map(|evacuation| &evacuation.gone);
    let is_bare = |pod: &ClusterPod| pod.pod.meta.controller.is_none() && !pod.pod.meta.terminating;
    denials.extend(gone.filter(|pod| is_bare(&cluster[**pod])).map(|pod| (*pod, Denial::Bare)));
    denials
}

/// The pods that have been made during a drain, and run on the drained node.
pub(super) fn returned(cluster: &Cluster, case: &Case) -> Vec<PodIndex> {
    let Case::Drain(node) = case else { return Vec::new() };
    let has_returned = |pod: &ClusterPod| {
        let was_evicted_here = pod.replaces.is_some_and(|gone| cluster[gone].state.last_node() == Some(node));
        was_evicted_here && pod.state.is_running() && !pod.pod.belongs_to_its_node()
    };
    cluster.pods_on(node).into_iter().filter(|pod| has_returned(&cluster[*pod])).collect()
}

/// The symptom of one pod that is in the way of a drain, or is lost.
fn of_pod(cluster: &Cluster, case: &Case, index: PodIndex, problem: Problem) -> Symptom {
    let pod = &cluster[index];
    let budget = if let Problem::Denied(denial) = &problem { denial.budgets().first() } else { None };
    let cause = match (budget, pod.workload) {
        (Some(budget), _) => Cause::Budget(budget.clone()),
        _ if problem.is_of_lost_node(cluster) => Cause::LostNode,
        (None, Some(workload)) => Cause::Workload(workload),
        (None, None) => Cause::BarePods(pod.pod.meta.namespace.clone()),
    };
    Symptom {
        cause,
        affected: cluster.subject_of(pod),
        workload: pod.workload,
        pod: Some(pod.pod.clone()),
        pod_node: pod.state.node().or(pod.state.last_node()).cloned(),
        severity: if matches!(problem, Problem::Returns) { Severity::Degraded } else { Severity::Blocked },
        problem,
        hindrance: None,
        is_of_old_pods: false,
        n_pods: 1,
        n_wanted: 1,
        place: case.place().cloned(),
    }
}

impl Baseline {
    fn cause_of(&self, problem: &Problem, workload: WorkloadIndex, cluster: &Cluster, case: &Case) -> Cause {
        let is_daemon_set = cluster[workload].kind() == Some(WorkloadKind::DaemonSet);
        match problem {
            Problem::Stuck(Obstacle::Pending(pod, failure))
                if case.is_zone_loss()
                    && self.waits_for_lost_zone(pod, failure, cluster[workload].n_wanted())
                    && !has_lost_volume(pod, cluster) =>
            {
                Cause::EmptyDomain(Pool::of(pod))
            }
            // A pod that its volume ties to some nodes is not helped by room on others.
            Problem::Stuck(Obstacle::Pending(pod, failure))
                if !is_daemon_set && lacks_room(pod, failure) && tied_claims(pod, cluster).is_empty() =>
            {
                Cause::Room(Pool::of(pod))
            }
            Problem::Stuck(Obstacle::Refused(rejection))
                if matches!(rejection.cause(), Rejection::QuotaExceeded { .. }) =>
            {
                Cause::Quota(cluster[workload].id.key.namespace.clone())
            }
            _ if problem.is_of_lost_node(cluster) && !cluster.is_fencing() => Cause::LostNode,
            _ => Cause::Workload(workload),
        }
    }

    /// Whether a spread that counts the lost zone holds the pod back, or would once there was room for it.
    fn waits_for_lost_zone(&self, pod: &Pod, failure: &Failure, n_replicas: usize) -> bool {
        let Failure::Unfit { rejections, .. } = failure else { return false };
        let has_rejected = rejections.counts.iter().any(|(reason, _)| *reason == Reason::Spread);
        pod.spec.topology_spread_constraints.iter().any(|spread| {
            let n_allowed = spread.max_skew as usize * self.n_zones.saturating_sub(1);
            spread.hard
                && spread.topology_key == ZONE_LABEL
                && !spread.honor_node_taints
                && (has_rejected || n_replicas > n_allowed)
        })
    }
}

/// Whether more nodes are full than object to the pod for a reason of its own.
fn lacks_room(pod: &Pod, failure: &Failure) -> bool {
    let Failure::Unfit { rejections, .. } = failure else { return *failure == Failure::NoNodes };
    let mut n_full = 0;
    let mut n_objecting = 0;
    for (reason, count) in &rejections.counts {
        match reason {
            Reason::Insufficient(_) | Reason::TooManyPods => n_full = n_full.max(*count),
            // These nodes are of another pool.
            Reason::Unschedulable | Reason::NodeAffinity | Reason::NodeOs | Reason::WindowsBuild => {}
            _ if reason.is_taint() => {}
            _ => n_objecting += count,
        }
    }
    // If both are 0, no node of the pod's pool is left.
    n_full >= n_objecting && pod.node_name.is_none()
}

/// The symptom of replicas that all share a zone. A lone replica is none: nobody expects it to outlast its zone.
fn in_one_zone(cluster: &Cluster, index: WorkloadIndex) -> Option<Symptom> {
    let workload = &cluster[index];
    let running = workload.pods().map(|pod| &cluster[pod].state).filter(|state| state.is_running());
    let nodes = running.filter_map(PodState::node);
    let mut zones = nodes.map(|node| cluster.scheduler().node(node)?.meta.labels.get(ZONE_LABEL));
    let zone = zones.next()??;
    if workload.n_bound() < 2 || zones.any(|other| other != Some(zone)) {
        return None;
    }
    Some(Symptom {
        cause: Cause::Workload(index),
        affected: workload.id.clone(),
        workload: Some(index),
        pod: None,
        pod_node: None,
        problem: Problem::OneZone,
        hindrance: None,
        is_of_old_pods: false,
        severity: Severity::Outage,
        n_pods: workload.n_bound(),
        n_wanted: workload.n_wanted(),
        place: Some(zone.clone()),
    })
}

//! Explains a workload by one of its pods, in the plan of the whole input.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, Obstacle, PodIndex, Position, Staging, WorkloadIndex};
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Object, Str};

use super::answer::{Answer, Outcome};
use crate::fixes::{Case, Damage, Engine, Evidence, Scope, Verdict};
use crate::problem::Problem;
use crate::settings::{Progress, Settings, unjudged};
use crate::target::Target;

pub(super) fn explain(
    cluster: &mut Cluster,
    input: &Input,
    settings: &Settings,
    target: &Target,
    search: Option<Progress<'_>>,
) -> Result<Answer, Box<Diagnostic>> {
    let workload = find_workload(cluster, input, target)?;
    let mut watch = Watch { wanted: Wanted::FirstOf(workload), seen: None };
    // What comes before the workload's last change is no part of the case, and is played only once.
    let n_earlier_stages = cluster.n_stages_before(workload);
    for _ in 0..n_earlier_stages {
        cluster.begin_next_stage();
        watch.settle(cluster);
    }
    let checkpoint = cluster.checkpoint();
    cluster.resume_waiting();
    cluster.start_next_run(workload);
    while cluster.begin_next_stage() {
        watch.settle(cluster);
    }

    let mut answer = match choose_pod(cluster, workload, target) {
        Some(pod) if cluster[pod].state.is_running() && !cluster[pod].is_given => {
            watch.answer_for(pod, input, settings)?.unwrap_or_else(|| Answer::as_it_stands(cluster, pod))
        }
        Some(pod) => Answer::as_it_stands(cluster, pod),
        None => without_pod(cluster, workload)?,
    };
    answer.n_stuck = n_stuck(cluster, workload);
    answer.unjudged = unjudged(input, cluster);
    answer.remarks = cluster.remarks_on_input();
    answer.remarks.extend(cluster.remarks_on_decisions());
    answer.diagnostics = notes(cluster, workload, target, &answer.outcome);
    let Some(progress) = search.filter(|_| answer.n_stuck > 0) else { return Ok(answer) };

    let case = Submission { workload, has_begun: n_earlier_stages > 0 };
    let suggestions = case.evidence(cluster).map(|evidence| evidence.suggestions(cluster)).unwrap_or_default();
    let damage = Damage::of(cluster);
    let max_trials = super::max_trials(cluster.n_changes() + answer.nodes.len());
    cluster.roll_back(checkpoint);
    let scope = Scope { workloads: vec![workload], pods: Vec::new() };
    answer.fixes = Engine::new(cluster, &case, &scope, &damage).search(suggestions, max_trials, progress);
    Ok(answer)
}

/// The workload that the target is, that owns it, or that makes a pod of its name.
fn find_workload(cluster: &mut Cluster, input: &Input, target: &Target) -> Result<WorkloadIndex, Box<Diagnostic>> {
    let mut found: Vec<(Str, WorkloadIndex)> = Vec::new();
    for (position, object) in input.objects.iter().enumerate() {
        if matches!(object, Object::Workload(_))
            && target.is(object.kind(), &object.meta().name)
            && let Some(workload) = cluster.workload_at(Position::new(position))
        {
            found.push((object.meta().namespace.clone(), workload));
        }
    }
    if found.is_empty() {
        let named = cluster.workloads().filter(|(_, workload)| target.is(&workload.id.kind, &workload.id.key.name));
        found.extend(named.map(|(index, workload)| (workload.id.key.namespace.clone(), index)));
    }
    if target.kind == "Pod" {
        cluster.trial(|cluster| {
            while cluster.begin_next_stage() {
                cluster.settle();
            }
            let named = cluster.pods().map(|(_, pod)| pod).filter(|pod| pod.pod.meta.name == target.name);
            found.extend(named.filter_map(|pod| Some((pod.pod.meta.namespace.clone(), pod.workload?))));
        });
        found.sort();
        found.dedup();
    }
    target.pick(found, input)
}

/// The pod that stands for the target: the one that it names, or else the first that is Pending, stalled, new, or running.
fn choose_pod(cluster: &Cluster, workload: WorkloadIndex, target: &Target) -> Option<PodIndex> {
    let is_own = |pod: &PodIndex| cluster[*pod].workload == Some(workload) && !cluster[*pod].state.is_gone();
    let own: Vec<PodIndex> = cluster.pods().map(|(index, _)| index).filter(is_own).collect();
    let first = |is_wanted: &dyn Fn(PodIndex) -> bool| own.iter().copied().find(|pod| is_wanted(*pod));
    if target.kind == "Pod" {
        return first(&|pod| cluster[pod].pod.meta.name == target.name);
    }
    let stalled = match cluster.obstacle(workload) {
        Some(Obstacle::Stalled(stalled)) => Some(stalled.pod),
        _ => None,
    };
    first(&|pod| cluster[pod].state.failure().is_some())
        .or_else(|| first(&|pod| stalled.as_ref().is_some_and(|stalled| Arc::ptr_eq(stalled, &cluster[pod].pod))))
        .or_else(|| first(&|pod| !cluster[pod].is_given && cluster[pod].state.is_running()))
        .or_else(|| first(&|pod| cluster[pod].state.is_running() && refusal_of(cluster, workload).is_none()))
}

fn refusal_of(cluster: &Cluster, workload: WorkloadIndex) -> Option<plimsoll_cluster::Refusal> {
    cluster.refusals().find(|refusal| refusal.subject == cluster[workload].id)
}

/// The answer for a workload that has no pod to show: the API server's refusal, if that is why.
fn without_pod(cluster: &Cluster, workload: WorkloadIndex) -> Result<Answer, Box<Diagnostic>> {
    let id = &cluster[workload].id;
    let Some(refusal) = refusal_of(cluster, workload) else {
        let help = "it has 0 replicas, is suspended or has finished; a DaemonSet may match no node's labels and taints";
        return Err(Box::new(Diagnostic::error(format!("{id} has no pod to explain")).help(help)));
    };
    Ok(Answer::refused(refusal))
}

/// How many pods of the workload are Pending, are refused or stalled, or wait for one that is.
fn n_stuck(cluster: &Cluster, index: WorkloadIndex) -> usize {
    let workload = &cluster[index];
    let n_pending = workload.pods().filter(|pod| cluster[*pod].state.is_unbound()).count();
    let n_missing = n_pending + workload.refusal().map_or(0, |refusal| refusal.n_pods) + workload.n_waiting();
    let is_stalled = matches!(cluster.obstacle(index), Some(Obstacle::Stalled(_)));
    if is_stalled { workload.shortfall().max(1) } else { n_missing }
}

fn notes(cluster: &Cluster, workload: WorkloadIndex, target: &Target, outcome: &Outcome) -> Vec<Diagnostic> {
    let id = &cluster[workload].id;
    let mut notes = Vec::new();
    if target.kind != "Pod" && target.kind != id.kind {
        notes.push(Diagnostic::note(format!("this answer is for {id}, which owns {}", target.name)));
    }
    if let Some(refusal) = refusal_of(cluster, workload).filter(|_| !matches!(outcome, Outcome::Refused(_))) {
        let warning =
            format!("the API server would refuse {} of the pods of {id}: {}", refusal.n_pods, refusal.rejection);
        notes.push(Diagnostic::warning(warning));
    }
    notes
}

/// Explains one pod at the moment of its decision, while a cluster settles.
struct Watch {
    wanted: Wanted,
    seen: Option<(PodIndex, Answer)>,
}

#[derive(Clone, Copy)]
enum Wanted {
    /// Whichever pod of this workload is tried first.
    FirstOf(WorkloadIndex),
    Pod(PodIndex),
}

impl Watch {
    fn settle(&mut self, cluster: &mut Cluster) {
        while let Some(pod) = cluster.next_pod() {
            let is_wanted = match self.wanted {
                Wanted::FirstOf(workload) => cluster[pod].workload == Some(workload),
                Wanted::Pod(wanted) => pod == wanted,
            };
            if is_wanted {
                // If the pod is tried again, the later decision is the one that counts.
                self.wanted = Wanted::Pod(pod);
                self.seen = Some((pod, Answer::as_it_stands(cluster, pod)));
            }
            cluster.schedule(pod);
        }
    }

    /// The decision that placed this pod. If another pod was being watched, the plan is played once more.
    fn answer_for(self, pod: PodIndex, input: &Input, settings: &Settings) -> Result<Option<Answer>, Box<Diagnostic>> {
        if let Some((_, answer)) = self.seen.filter(|(seen, _)| *seen == pod) {
            return Ok(Some(answer));
        }
        let (mut cluster, _) = settings.set_up(input, Staging::All)?;
        let mut watch = Self { wanted: Wanted::Pod(pod), seen: None };
        while cluster.begin_next_stage() {
            watch.settle(&mut cluster);
        }
        Ok(watch.seen.map(|(_, answer)| answer))
    }
}

/// The case in which the workload's last version is submitted, with all of the input that comes with it or after it.
struct Submission {
    workload: WorkloadIndex,
    /// Whether an earlier part of the input has settled before the case.
    has_begun: bool,
}

impl Submission {
    fn evidence(&self, cluster: &mut Cluster) -> Option<Evidence> {
        let workload = &cluster[self.workload];
        let n_missing = n_stuck(cluster, self.workload);
        let is_rollout = workload.n_to_replace() > 0;
        // Other pods that do not run may take new nodes first, and each pod that is replaced may need one.
        let n_uncreated: usize = cluster.workloads().map(|(_, other)| other.n_waiting()).sum();
        let n_refused: usize = cluster.refusals().map(|refusal| refusal.n_pods).sum();
        let n_pods = cluster.n_unbound() + n_uncreated + n_refused + workload.n_to_replace();
        let mut evidence = Evidence::new(Problem::Stuck(cluster.obstacle(self.workload)?), n_pods);
        evidence.workloads.push((self.workload, n_missing));
        evidence.is_rollout = is_rollout;
        evidence.add_refused_pod(cluster);
        if let Some(pod) = evidence.pending_pod().cloned() {
            let reports = cluster.scheduler_for_questions().explain(&pod).nodes;
            evidence.add_rejections(&reports, |name| cluster.scheduler().node(name).cloned());
        }
        Some(evidence)
    }
}

impl Case for Submission {
    fn prepare(&self, cluster: &mut Cluster) {
        cluster.resume_waiting();
        cluster.start_next_run(self.workload);
        // Otherwise the first stage makes those pods, in the order of the input.
        if self.has_begun {
            cluster.settle();
        }
    }

    fn play_again(&self, cluster: &mut Cluster, _: &Scope, wants_evidence: bool) -> Verdict {
        while cluster.begin_next_stage() {
            cluster.settle();
        }
        if n_stuck(cluster, self.workload) == 0 && cluster[self.workload].n_to_replace() == 0 {
            return Verdict::Cured;
        }
        Verdict::Fails(if wants_evidence { self.evidence(cluster).map(Box::new) } else { None })
    }
}

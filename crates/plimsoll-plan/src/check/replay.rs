//! A case of `check` as the engine of fixes sees it.

use std::cell::Cell;

use plimsoll_cluster::{Cluster, Evacuation, PodIndex};
use plimsoll_model::{Str, ZONE_LABEL};

use super::cases::Case;
use super::symptoms::{Baseline, Symptom, denials, returned};
use crate::fixes::edits::DeletePods;
use crate::fixes::{self, Demand, Evidence, Scope, Suggestion, Verdict};
use crate::problem::Problem;

/// A look at every node is slow beside a trial, so only so many in one run get the fixes that come from one.
const MAX_EXPLANATIONS: usize = 100;

/// A case that has failed, ready to be played again.
pub(super) struct Replay<'a> {
    pub(super) case: &'a Case,
    pub(super) baseline: &'a Baseline,
    /// Whether the cluster is as the case left it, so that only what the edits change is played again.
    pub(super) is_resumed: bool,
    /// How many times the scheduler has been asked about every node.
    pub(super) n_explanations: &'a Cell<usize>,
}

impl Replay<'_> {
    /// What might cure these symptoms, likeliest first.
    pub(super) fn suggestions(&self, cluster: &mut Cluster, symptoms: &[Symptom]) -> Vec<Suggestion> {
        cluster.trial(|cluster| {
            if !self.is_resumed {
                self.case.play(cluster);
            }
            self.evidence(cluster, symptoms).suggestions(cluster)
        })
    }

    /// The cluster must be as the case left it.
    fn evidence(&self, cluster: &mut Cluster, symptoms: &[Symptom]) -> Evidence {
        let first = &symptoms[0];
        let is_rollout = matches!(self.case, Case::Rollout(_)) || first.is_of_old_pods;
        let mut evidence = Evidence::new(first.problem.clone(), 0);
        evidence.is_rollout = is_rollout;
        evidence.is_zone_loss = self.case.is_zone_loss();
        evidence.is_at_maxima = matches!(self.case, Case::Maxima(_));
        let mut demand = Demand::default();
        for symptom in symptoms {
            // A rollout needs room for one pod more.
            let n_pods = if is_rollout { 1 } else { symptom.n_pods };
            evidence.n_pods += n_pods;
            let Some(index) = symptom.workload else { continue };
            if matches!(symptom.problem, Problem::Denied(_)) {
                evidence.n_pods += cluster[index].shortfall();
            }
            evidence.workloads.push((index, n_pods));
            demand.add(cluster[index].prototype(), n_pods.max(cluster[index].shortfall()));
        }
        evidence.demand = Some(demand);
        let first_workload = first.workload.map(|index| &cluster[index]);
        evidence.n_pods = evidence.n_pods.max(first_workload.map_or(0, |workload| workload.shortfall()));
        evidence.may_edit_pods = first.workload.is_some() && symptoms.iter().all(|it| it.workload == first.workload);
        evidence.pod = first.pod.clone();
        evidence.add_refused_pod(cluster);

        let pods = evidence.workloads.iter().flat_map(|(workload, _)| cluster[*workload].pods());
        let nodes = pods.filter_map(|pod| self.baseline.nodes.get(present_or_last_node(cluster, pod)?));
        evidence.earlier_nodes = nodes.cloned().collect();
        if let Some(pod) = evidence.pending_pod().cloned().filter(|_| self.n_explanations.get() < MAX_EXPLANATIONS) {
            self.n_explanations.update(|count| count + 1);
            let reports = cluster.scheduler_for_questions().explain(&pod).nodes;
            evidence.add_rejections(&reports, |name| self.baseline.nodes.get(name).cloned());
        }
        evidence
    }

    /// The same case at the place where the scope's pods are, if the edits have moved them all out of its way.
    ///
    /// Without this, a fix could pass only because its rollout happened to leave the node that is drained.
    fn followed_to_pods(&self, cluster: &Cluster, scope: &Scope) -> Option<Case> {
        let place = self.case.place().filter(|_| !self.is_resumed)?;
        let pods = scope.workloads.iter().flat_map(|workload| cluster[*workload].pods());
        let nodes = pods.filter_map(|pod| cluster.scheduler().node(cluster[pod].state.node()?));
        let is_drain = matches!(self.case, Case::Drain(_));
        let places: Vec<&Str> = nodes
            .filter_map(|node| if is_drain { Some(&node.meta.name) } else { node.meta.labels.get(ZONE_LABEL) })
            .collect();
        let other = *places.first().filter(|_| !places.contains(&place))?;
        Some(self.case.at(other.clone()))
    }

    /// Plays a case, and judges how it ends for the scope.
    fn judge(&self, case: &Case, cluster: &mut Cluster, scope: &Scope, wants_evidence: bool) -> Verdict {
        let evacuations = case.play(cluster);
        let workloads = scope.workloads.iter();
        let left: Vec<Symptom> = workloads.filter_map(|it| self.baseline.symptom_of(*it, cluster, case)).collect();
        if !left.is_empty() {
            return Verdict::Fails(wants_evidence.then(|| Box::new(self.evidence(cluster, &left))));
        }
        if is_in_the_way(cluster, scope, case, &evacuations) { Verdict::Fails(None) } else { Verdict::Cured }
    }
}

impl fixes::Case for Replay<'_> {
    fn prepare(&self, cluster: &mut Cluster) {
        cluster.settle();
    }

    fn play_again(&self, cluster: &mut Cluster, scope: &Scope, wants_evidence: bool) -> Verdict {
        // Had the edits come before the case, it would have left no pod of an earlier template Pending.
        if let Some(DeletePods(stuck)) = DeletePods::stuck(cluster, &scope.workloads).filter(|_| self.is_resumed) {
            for pod in stuck.iter().filter_map(|key| cluster.find_pod(key)).collect::<Vec<_>>() {
                cluster.delete_pod(pod);
            }
        }
        for &workload in &scope.workloads {
            cluster.retry(workload);
        }
        cluster.settle();
        let is_rollout_stuck = scope.workloads.iter().any(|it| cluster[*it].n_to_replace() > self.baseline.n_old(*it));
        if is_rollout_stuck {
            return Verdict::Fails(None);
        }
        if let Some(followed) = self.followed_to_pods(cluster, scope) {
            let verdict = cluster.trial(|cluster| self.judge(&followed, cluster, scope, wants_evidence));
            if matches!(verdict, Verdict::Fails(_)) {
                return verdict;
            }
        }
        self.judge(self.case, cluster, scope, wants_evidence)
    }
}

/// The pod's node, or else that of the pod which it replaces.
fn present_or_last_node(cluster: &Cluster, pod: PodIndex) -> Option<&Str> {
    cluster[pod].state.node().or_else(|| cluster[cluster[pod].replaces?].state.last_node())
}

/// Whether a pod of the scope has blocked a drain, has come back to its node, or has gone with nothing to replace it.
fn is_in_the_way(cluster: &Cluster, scope: &Scope, case: &Case, evacuations: &[Evacuation]) -> bool {
    let denied = denials(cluster, evacuations).into_iter().map(|(pod, _)| pod);
    denied.chain(returned(cluster, case)).any(|pod| match cluster[pod].workload {
        Some(workload) => scope.workloads.contains(&workload),
        None => scope.pods.iter().any(|own| own.meta.key() == cluster[pod].pod.meta.key()),
    })
}

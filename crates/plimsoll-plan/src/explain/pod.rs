//! Explains one pod of the input, with no other unbound pod placed first.

use std::sync::Arc;

use plimsoll_cluster::{Cluster, Doubt, Obstacle, PodState, Unjudged};
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Key, Kind, Object, Pod};

use super::answer::{Answer, Outcome};
use crate::fixes::{Case, Damage, Engine, Evidence, Scope, Verdict};
use crate::problem::Problem;
use crate::settings::{Progress, unjudged};

pub(super) fn explain(
    cluster: &mut Cluster,
    input: &Input,
    pod: &Arc<Pod>,
    search: Option<Progress<'_>>,
) -> Result<Answer, Box<Diagnostic>> {
    let case = SinglePod { key: pod.meta.key() };
    let checkpoint = cluster.checkpoint();
    let Some(mut answer) = case.play(cluster, pod) else {
        let message = format!("Pod/{} has finished or is being deleted, so it needs no node", pod.meta.name);
        return Err(Box::new(Diagnostic::error(message).help("explain the workload that it belongs to instead")));
    };
    answer.n_stuck = usize::from(!matches!(answer.outcome, Outcome::Fits(_)));
    answer.unjudged = unjudged(input, cluster);
    if let Some(index) = cluster.find_pod(&case.key) {
        let subject = cluster.subject_of(&cluster[index]);
        let may_help = answer.pools.iter().filter_map(|it| Some(Doubt::PoolMayHelp(it.name.clone(), it.gap.clone()?)));
        let assumed = answer.node_added.iter().flat_map(|added| cluster.doubts_of_new_node(index, added.pool));
        let doubts: Vec<Doubt> = may_help.chain(assumed).collect();
        answer.unjudged.extend(doubts.into_iter().map(|doubt| Unjudged { subject: subject.clone(), doubt }));
    }
    answer.remarks = cluster.remarks_on_input();
    answer.remarks.extend(cluster.remarks_on_decisions());
    let Some(progress) = search else { return Ok(answer) };
    let Some(evidence) = evidence_in(&answer, cluster) else { return Ok(answer) };

    let suggestions = evidence.suggestions(cluster);
    let damage = Damage::of(cluster);
    cluster.roll_back(checkpoint);
    let scope = Scope { workloads: Vec::new(), pods: vec![pod.clone()] };
    let max_trials = super::max_trials(answer.nodes.len());
    answer.fixes = Engine::new(cluster, &case, &scope, &damage).search(suggestions, max_trials, progress);
    Ok(answer)
}

fn evidence_in(answer: &Answer, cluster: &mut Cluster) -> Option<Evidence> {
    if let Outcome::Refused(rejection) = &answer.outcome {
        let mut evidence = Evidence::new(Problem::Stuck(Obstacle::Refused(rejection.clone())), 1);
        evidence.pod = Some(cluster.admit(answer.pod.clone()).0);
        return Some(evidence);
    }
    let Outcome::Pending(failure) = &answer.outcome else { return None };
    let mut evidence = Evidence::new(Problem::Stuck(Obstacle::Pending(answer.pod.clone(), failure.clone())), 1);
    evidence.add_rejections(&answer.nodes, |name| cluster.scheduler().node(name).cloned());
    Some(evidence)
}

/// The case in which one pod is created, if it does not exist, and the scheduler is asked about it.
struct SinglePod {
    key: Key,
}

impl SinglePod {
    /// It gives `None` for a pod that needs no node. `written` is the pod as the input has it.
    fn play(&self, cluster: &mut Cluster, written: &Arc<Pod>) -> Option<Answer> {
        match cluster.find_pod(&self.key) {
            Some(pod) if matches!(cluster[pod].state, PodState::Untried) => cluster.enqueue(pod),
            Some(_) => {}
            None => {
                let (_, manifest) = cluster.staged(Kind::Pod, &self.key)?.clone();
                cluster.apply(manifest);
            }
        }
        if let Some(pod) = cluster.find_pod(&self.key) {
            return Some(Answer::as_it_stands(cluster, pod));
        }
        let refusal = cluster.refusals().filter(|refusal| refusal.subject.key == self.key).last()?;
        let edited = match cluster.staged(Kind::Pod, &self.key) {
            Some((_, Object::Pod(edited))) => edited,
            _ => written,
        };
        Some(Answer::new(edited.clone(), Outcome::Refused(refusal.rejection)))
    }
}

impl Case for SinglePod {
    /// No other pod is placed in this case.
    fn prepare(&self, _: &mut Cluster) {}

    fn play_again(&self, cluster: &mut Cluster, scope: &Scope, wants_evidence: bool) -> Verdict {
        match self.play(cluster, &scope.pods[0]) {
            Some(answer) if matches!(answer.outcome, Outcome::Fits(_)) => Verdict::Cured,
            Some(answer) if wants_evidence => Verdict::Fails(evidence_in(&answer, cluster).map(Box::new)),
            _ => Verdict::Fails(None),
        }
    }
}

//! What is stuck as things stand, with no further event.

use plimsoll_cluster::{Cluster, Obstacle, Refusal, WorkloadId, WorkloadIndex};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Check, NodeChoice, Str};

use super::cases::Case;
use super::checker::{Checker, Outcome};
use super::report::{Finding, Moment, Report, Severity};
use super::symptoms::Baseline;
use super::{examine_in_turn, put_worst_first};
use crate::problem::Problem;
use crate::settings::diagnose;
use crate::settled::Settled;

/// The conditions of an autoscaler that are false when it cannot work a size out, or cannot set it.
const SIZING_CONDITIONS: [&str; 2] = ["AbleToScale", "ScalingActive"];
/// This reason says that the target has been scaled to 0 on purpose.
const SCALING_DISABLED: &str = "ScalingDisabled";

impl Settled<'_> {
    /// All that is stuck: pods, rollouts, the drains of cordoned nodes, and autoscalers that have no size.
    pub fn stuck(&mut self) -> Report {
        let mut findings = self.stuck_pods();
        findings.extend(autoscalers_with_no_size(&self.cluster));
        let cordoned = self.cluster.nodes().filter(|node| node.unschedulable).map(|node| node.meta.name.clone());
        let mut report = self.play_drains(cordoned.collect());
        // A cordoned node need not be draining, so only what would hold a drain up counts.
        report.findings.retain(|finding| matches!(finding.problem, Problem::Denied(_)));
        report.findings.extend(findings);
        put_worst_first(&mut report.findings);
        report
    }

    /// The workloads that lack pods or cannot replace them, the Pending bare pods, and what the API server refuses.
    pub fn stuck_pods(&mut self) -> Vec<Finding> {
        let cluster = &mut self.cluster;
        let stuck = cluster.workloads().filter(|(_, it)| it.shortfall() + it.n_to_replace() > 0);
        let stuck = stuck.map(|(index, _)| index).collect();
        let mut findings = of_workloads(cluster, stuck, Moment::Now).findings;
        findings.extend(of_single_objects(cluster, Moment::Now));
        findings
    }

    /// What holds up the drain of one node. It is an error if there is no such node.
    pub fn explain_drain(&mut self, name: &Str) -> Result<Report, Box<Diagnostic>> {
        let choice = [NodeChoice::Name(name.clone())];
        self.cluster.choose_nodes(&choice).map_err(|error| diagnose(&error, self.recipe.input))?;
        Ok(self.play_drains(vec![name.clone()]))
    }

    fn play_drains(&mut self, nodes: Vec<Str>) -> Report {
        let mut unjudged = self.unjudged();
        self.let_time_pass();
        let cases = Vec::from_iter(nodes.into_iter().map(Case::Drain));
        let baseline = Baseline::of(&self.cluster);
        let outcome = examine_in_turn(&mut self.cluster, &cases, Checker::new(&baseline, true));
        unjudged.extend(outcome.unjudged.into_iter().filter(|it| !unjudged.contains(it)).collect::<Vec<_>>());
        let n_cases = vec![(Check::Drain, cases.len())];
        Report {
            findings: outcome.findings,
            n_cases,
            n_silenced: outcome.n_silenced,
            unjudged,
            diagnostics: Vec::new(),
        }
    }
}

/// Groups these workloads by what they are stuck on, and seeks fixes. They must be in ascending order.
pub(super) fn of_workloads(cluster: &mut Cluster, workloads: Vec<WorkloadIndex>, moment: Moment) -> Outcome {
    let baseline = Baseline::of(cluster).without(&workloads);
    examine_in_turn(cluster, &[Case::Standing(workloads, moment)], Checker::new(&baseline, false))
}

/// A finding for each object that the API server refuses, and for each pod with no owner that stays Pending.
pub(super) fn of_single_objects(cluster: &Cluster, moment: Moment) -> Vec<Finding> {
    let mut findings = Vec::new();
    for Refusal { subject, n_pods, rejection } in cluster.refusals() {
        if n_pods == 0 || subject.kind == "Pod" {
            findings.push(Finding::of_one(subject, Problem::Refused(rejection), Severity::Blocked, moment));
        }
    }
    for (_, pod) in cluster.pods().filter(|(_, pod)| pod.workload.is_none()) {
        if let Some(failure) = pod.state.failure() {
            let problem = Problem::Stuck(Obstacle::Pending(pod.pod.clone(), failure.clone()));
            findings.push(Finding::of_one(WorkloadId::of_pod(&pod.pod), problem, Severity::Degraded, moment));
        }
    }
    findings
}

fn autoscalers_with_no_size(cluster: &Cluster) -> Vec<Finding> {
    let kinds = [plimsoll_model::Kind::HorizontalPodAutoscaler, plimsoll_model::Kind::Autoscaler];
    let mut findings = Vec::new();
    for object in kinds.into_iter().flat_map(|kind| cluster.list(kind)) {
        let plimsoll_model::Object::Autoscaler(autoscaler) = object else { continue };
        let mut conditions = autoscaler.status.conditions.iter();
        let failed = conditions.find(|it| !it.status && SIZING_CONDITIONS.contains(&it.r#type.as_str()));
        if let Some(failed) = failed.filter(|it| it.reason != SCALING_DISABLED) {
            let subject = WorkloadId::new(object.kind(), object.meta());
            let problem = Problem::NoSize(failed.reason.clone());
            findings.push(Finding::of_one(subject, problem, Severity::Degraded, Moment::Now));
        }
    }
    findings
}

//! `check`: plays every next rollout, drain and zone loss on the settled cluster, each as a trial that is then undone.

mod cases;
mod checker;
mod contest;
mod diff;
mod findings;
mod hindrance;
mod narrowing;
mod reach;
mod replay;
mod report;
mod silence;
mod stuck;
mod symptoms;

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use indexmap::IndexSet;
use plimsoll_cluster::{Cluster, Doubt, Unjudged, WorkloadId, WorkloadIndex};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Check, Checks, some_of};

use crate::settings::Progress;
use crate::settled::Settled;
use cases::{Case, Cases};
use checker::{Checker, Known, Outcome};
pub use diff::{Diff, Question, diff};
pub use hindrance::{Hindrance, Shortage};
pub use narrowing::MAX_NODES_CHECKED_WHOLE;
pub use report::{Finding, Moment, Report, Severity};
use symptoms::Baseline;

/// The checks in groups that do not depend on each other, with the one that tends to take longest first.
const BATCHES: [&[Check]; 4] =
    [&[Check::ZoneLoss], &[Check::DaemonSet, Check::Rollout], &[Check::Drain], &[Check::AutoscaleMax]];

impl Settled<'_> {
    /// Makes the checks. It leaves the cluster as it was, but for the pods that were terminating.
    ///
    /// Each further thread plays on a cluster of its own. The report is the same for any number of them.
    pub fn check(&mut self, checks: Checks, n_threads: NonZeroUsize, progress: Progress<'_>) -> Report {
        self.let_time_pass();
        let cases = Cases::of(&self.cluster, checks);
        let baseline = Baseline::of(&self.cluster);
        let mut unjudged: IndexSet<Unjudged> = self.unjudged().into_iter().chain(refused(&self.cluster)).collect();
        let mut findings = Vec::new();
        let mut n_silenced = 0;
        for outcome in self.examine(&cases, &baseline, n_threads, progress) {
            findings.extend(outcome.findings);
            n_silenced += outcome.n_silenced;
            unjudged.extend(outcome.unjudged);
        }
        put_worst_first(&mut findings);
        let played = || cases.all.iter().filter(|case| !matches!(case, Case::OneZone(_)));
        let n_cases = |check| (check, played().filter(|case| case.check() == check).count());
        let mut diagnostics = cases.notes.clone();
        diagnostics.extend(already_short(&self.cluster, &baseline, &findings));
        Report {
            n_cases: Check::ALL.into_iter().filter(|check| checks.contains(*check)).map(n_cases).collect(),
            n_silenced,
            diagnostics,
            unjudged: unjudged.into_iter().collect(),
            findings,
        }
    }

    /// Plays each batch of cases on the first thread that is free. The outcomes are in the order of the checks.
    fn examine(
        &mut self,
        cases: &Cases,
        baseline: &Baseline,
        n_threads: NonZeroUsize,
        progress: Progress<'_>,
    ) -> Vec<Outcome> {
        let of_batch = |checks: &[Check]| cases.all.iter().filter(|case| checks.contains(&case.check())).collect();
        let mut batches: Vec<Vec<&Case>> = BATCHES.into_iter().map(of_batch).collect();
        batches.retain(|batch| !batch.is_empty());
        let is_draining = cases.all.iter().any(|case| matches!(case, Case::Drain(_)));
        let n_taken = AtomicUsize::new(0);
        let work = |cluster: &mut Cluster, on_case: &mut dyn FnMut()| {
            let mut outcomes = Vec::new();
            while let Some(batch) = batches.get(n_taken.fetch_add(1, Ordering::Relaxed)) {
                let mut checker = Checker::new(baseline, is_draining);
                for case in batch {
                    checker.examine(case, cluster);
                    on_case();
                }
                outcomes.push((batch[0].check(), checker.finish(cluster)));
            }
            outcomes
        };

        let mut outcomes = std::thread::scope(|scope| {
            let (report_case, reported_cases) = mpsc::channel();
            let mut threads = Vec::new();
            for _ in 1..n_threads.get().min(batches.len()) {
                let recipe = &self.recipe;
                let report_case = report_case.clone();
                threads.push(scope.spawn(move || {
                    let Some(mut copy) = recipe.play() else { return Vec::new() };
                    copy.let_time_pass();
                    work(&mut copy.cluster, &mut || _ = report_case.send(()))
                }));
            }
            drop(report_case);
            let mut n_done = 0;
            let mut advance = |n_cases: usize| {
                n_done += n_cases;
                progress(n_done, cases.all.len());
            };
            advance(0);
            let mut outcomes = work(&mut self.cluster, &mut || advance(1 + reported_cases.try_iter().count()));
            reported_cases.iter().for_each(|()| advance(1));
            for thread in threads {
                outcomes.extend(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            outcomes
        });
        outcomes.sort_by_key(|(check, _)| *check);
        outcomes.into_iter().map(|(_, outcome)| outcome).collect()
    }
}

/// Makes every check of a cluster that is at rest, and seeks no fixes. What `known` has of a workload is left out.
pub(crate) fn findings_without_fixes(cluster: &mut Cluster, known: &[Finding]) -> Vec<Finding> {
    let cases = Cases::of(cluster, Checks::from_iter(Check::ALL));
    let baseline = Baseline::of(cluster);
    let checker = Checker::new(&baseline, true).seeking_fixes(false).leaving_out(Known::of(known));
    examine_in_turn(cluster, &cases.all, checker).findings
}

/// Says what keeps each of these workloads from completing a change that has been applied.
pub(crate) fn findings_of_stuck(cluster: &mut Cluster, workloads: Vec<WorkloadIndex>) -> Vec<Finding> {
    stuck::of_workloads(cluster, workloads, Moment::Applied).findings
}

/// Plays the cases on this thread. The findings come worst first.
fn examine_in_turn(cluster: &mut Cluster, cases: &[Case], mut checker: Checker<'_>) -> Outcome {
    for case in cases {
        checker.examine(case, cluster);
    }
    let mut outcome = checker.finish(cluster);
    put_worst_first(&mut outcome.findings);
    outcome
}

fn put_worst_first(findings: &mut [Finding]) {
    findings.sort_by_key(|it| {
        (Reverse((it.severity, it.moment != Moment::InCase, it.affected.len(), it.n_pods)), it.check)
    });
}

/// The objects that the API server refuses. A workload whose pods are refused is still in the cases; these are not.
fn refused(cluster: &Cluster) -> impl Iterator<Item = Unjudged> {
    let refusals = cluster.refusals().filter(|refusal| refusal.n_pods == 0 || refusal.subject.kind == "Pod");
    refusals.map(|refusal| Unjudged { doubt: Doubt::Refused(refusal.rejection.to_string()), subject: refusal.subject })
}

/// A warning of the workloads that lack pods before any case, which the findings do not cover.
fn already_short(cluster: &Cluster, baseline: &Baseline, findings: &[Finding]) -> Option<Diagnostic> {
    let of_daemon_sets = findings.iter().filter(|finding| finding.check == Check::DaemonSet);
    let reported: IndexSet<&WorkloadId> = of_daemon_sets.flat_map(|finding| &finding.affected).collect();
    let short = cluster.workloads().filter(|(index, _)| baseline.shortfall(*index) > 0).map(|(_, it)| &it.id);
    let mut short: Vec<WorkloadId> = short.filter(|id| !reported.contains(id)).cloned().collect();
    for (_, pod) in cluster.pods().filter(|(_, pod)| pod.workload.is_none() && pod.state.is_unbound()) {
        short.push(WorkloadId::of_pod(&pod.pod));
    }
    if short.is_empty() {
        return None;
    }
    let warning = Diagnostic::warning(format!("these lack pods before any change: {}", some_of(&short, 6)));
    Some(warning.help("`plimsoll plan` says why; a check reports only what a change makes worse"))
}

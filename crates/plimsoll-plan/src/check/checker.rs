//! Examines one case after another, and gathers what goes wrong in them.

use std::cell::Cell;

use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;
use plimsoll_cluster::{Checkpoint, Cluster, Denial, Doubt, Obstacle, Unjudged, WorkloadId, WorkloadIndex};
use plimsoll_model::Check;

use super::cases::Case;
use super::findings::Findings;
use super::hindrance::Hindrance;
use super::narrowing::Narrowing;
use super::replay::Replay;
use super::report::{Finding, Moment, Severity};
use super::silence;
use super::symptoms::{self, Baseline, Cause, Symptom};
use crate::fixes::Damage;
use crate::problem::Problem;

/// Fixes are tried from before a case while its changes, times its groups of symptoms, are at most this many.
/// Beyond that they are tried from where the case ended, so that a zone's pods do not all move again for each trial.
const MAX_REPLAYED_CHANGES: usize = 20_000;

/// A look at every node is slow beside a case, so only so many Pending pods of one run get one.
const MAX_HINDRANCES: usize = 600;
/// Of a group's symptoms, the worst so many do, since any of them may come to have a finding of its own.
const MAX_HINDRANCES_PER_GROUP: usize = 16;

/// How bad an earlier check has found it for each workload.
#[derive(Default)]
pub(super) struct Known(HashMap<(Check, WorkloadId), Severity>);

impl Known {
    pub(super) fn of(findings: &[Finding]) -> Self {
        let mut known = Self::default();
        for finding in findings {
            finding.affected.iter().for_each(|id| known.add(finding.check, id, finding.severity));
        }
        known
    }

    pub(super) fn add(&mut self, check: Check, id: &WorkloadId, severity: Severity) {
        let worst = self.0.entry((check, id.clone())).or_insert(severity);
        *worst = severity.max(*worst);
    }
}

/// What has been seen in the cases so far.
pub(super) struct Checker<'a> {
    baseline: &'a Baseline,
    /// Whether the drain of each node is checked, by this checker or another.
    is_draining: bool,
    findings: Findings,
    /// The workloads and bare pods that each check has a finding for.
    reported: HashSet<(Check, WorkloadId)>,
    known: Known,
    /// Those of the known ones that have shown again.
    seen_again: HashSet<(Check, WorkloadId)>,
    /// The workloads whose symptoms count, if not all do.
    narrowing: Option<&'a Narrowing<'a>>,
    n_hindrances: usize,
    /// The workloads and bare pods whose findings an annotation silences.
    silenced: HashSet<(Check, WorkloadId)>,
    /// All that the cases so far have had to assume.
    unjudged: IndexSet<Unjudged>,
    n_explanations: Cell<usize>,
}

/// What some cases have shown.
pub(super) struct Outcome {
    pub(super) findings: Vec<Finding>,
    pub(super) n_silenced: usize,
    pub(super) seen_again: HashSet<(Check, WorkloadId)>,
    pub(super) unjudged: IndexSet<Unjudged>,
}

impl<'a> Checker<'a> {
    pub(super) fn new(baseline: &'a Baseline, is_draining: bool) -> Self {
        Self {
            known: Known::default(),
            seen_again: HashSet::default(),
            narrowing: None,
            n_hindrances: 0,
            baseline,
            is_draining,
            findings: Findings::new(true),
            reported: HashSet::default(),
            silenced: HashSet::default(),
            unjudged: IndexSet::new(),
            n_explanations: Cell::new(0),
        }
    }

    pub(super) fn seeking_fixes(self, wants_fixes: bool) -> Self {
        Self { findings: Findings::new(wants_fixes), ..self }
    }

    /// Reports only what is new, or worse than it is known to be.
    pub(super) fn leaving_out(self, known: Known) -> Self {
        Self { known, ..self }
    }

    pub(super) fn only_for(self, narrowing: Option<&'a Narrowing<'a>>) -> Self {
        Self { narrowing, ..self }
    }

    pub(super) fn finish(self, cluster: &Cluster) -> Outcome {
        Outcome {
            findings: self.findings.finish(cluster),
            n_silenced: self.silenced.len(),
            seen_again: self.seen_again,
            unjudged: self.unjudged,
        }
    }

    fn is_reported(&self, check: Check, id: &WorkloadId) -> bool {
        self.reported.contains(&(check, id.clone()))
    }

    /// Plays a case, notes what goes wrong in it, and undoes it.
    pub(super) fn examine(&mut self, case: &Case, cluster: &mut Cluster) {
        // These would only repeat what has been reported.
        match case {
            Case::Rollout(workload) if self.is_reported(Check::DaemonSet, &cluster[*workload].id) => return,
            Case::OneZone(workload) if self.is_reported(Check::ZoneLoss, &cluster[*workload].id) => return,
            _ => {}
        }
        let checkpoint = cluster.checkpoint();
        let n_unjudged = cluster.unjudged().len();
        let evacuations = case.play(cluster);
        self.unjudged.extend(cluster.unjudged().skip(n_unjudged).cloned());
        let mut symptoms = self.baseline.symptoms(cluster, case, &evacuations);
        symptoms.retain(|symptom| self.counts(symptom, case, cluster));
        let deeper = self.take_deeper_case(case, &mut symptoms, cluster);
        if symptoms.is_empty() {
            cluster.roll_back(checkpoint);
        } else {
            self.report(case, symptoms, checkpoint, cluster);
        }
        if let Some(deeper) = deeper {
            self.examine(&deeper, cluster);
        }
    }

    /// Takes out the workloads that a lost zone holds up, and that would lack pods even if it let go of them.
    ///
    /// Their deeper problem, such as a zonal volume, is the one to report. The case that is returned shows it.
    fn take_deeper_case(&self, case: &Case, symptoms: &mut Vec<Symptom>, cluster: &mut Cluster) -> Option<Case> {
        let Case::ZoneLoss(zone) = case else { return None };
        let held_up = symptoms.iter().filter(|symptom| symptom.cause == Cause::LostNode);
        let mut workloads: Vec<WorkloadIndex> = held_up.filter_map(|symptom| symptom.workload).collect();
        if workloads.is_empty() {
            return None;
        }
        cluster.trial(|cluster| {
            cluster.fence_unreachable_nodes();
            cluster.settle();
            workloads.retain(|workload| self.baseline.symptom_of(*workload, cluster, case).is_some());
        });
        symptoms.retain(|symptom| symptom.workload.is_none_or(|workload| workloads.binary_search(&workload).is_err()));
        (!workloads.is_empty()).then(|| Case::FencedZoneLoss(zone.clone(), workloads))
    }

    /// Adds the symptoms to the findings, and then undoes the case, which began at the checkpoint.
    fn report(&mut self, case: &Case, symptoms: Vec<Symptom>, checkpoint: Checkpoint, cluster: &mut Cluster) {
        self.reported.extend(symptoms.iter().map(|symptom| (case.check(), symptom.affected.clone())));
        let mut groups = symptoms::by_cause(symptoms);
        groups.iter_mut().for_each(|group| self.look_into(group, cluster));
        let damage = Damage::of(cluster);
        let is_costly = cluster.n_changes().saturating_mul(groups.len()) > MAX_REPLAYED_CHANGES;
        let is_resumed =
            matches!(case, Case::Standing(..)) || is_costly && (case.is_zone_loss() || matches!(case, Case::Maxima(_)));
        let replay = Replay { case, baseline: self.baseline, is_resumed, n_explanations: &self.n_explanations };
        let find_fixes = |cluster: &mut Cluster| {
            for group in groups {
                self.findings.add(group, &replay, &damage, cluster);
            }
        };
        if is_resumed {
            find_fixes(cluster);
            cluster.roll_back(checkpoint);
        } else {
            cluster.roll_back(checkpoint);
            find_fixes(cluster);
        }
    }

    /// Finds out why the Pending pods of a group's worst symptoms have no place. The cluster is as the case left it.
    fn look_into(&mut self, group: &mut [Symptom], cluster: &mut Cluster) {
        let mut worst_first: Vec<&mut Symptom> = group.iter_mut().collect();
        worst_first.sort_by_key(|symptom| std::cmp::Reverse((symptom.severity, symptom.n_pods)));
        // The last half of the looks is kept for the worst symptom of each later group.
        let n_wanted = if self.n_hindrances < MAX_HINDRANCES / 2 { MAX_HINDRANCES_PER_GROUP } else { 1 };
        for symptom in worst_first.into_iter().take(n_wanted) {
            if let Problem::Stuck(Obstacle::Pending(pod, failure)) = &symptom.problem
                && self.n_hindrances < MAX_HINDRANCES
                && self.findings.wants_fixes
            {
                self.n_hindrances += 1;
                symptom.hindrance = Some(Hindrance::of(pod, failure, cluster).into());
            }
        }
    }

    /// Whether a symptom makes a finding. One that is silenced, or that shows only a partial input, does not.
    fn counts(&mut self, symptom: &Symptom, case: &Case, cluster: &Cluster) -> bool {
        let id = &symptom.affected;
        // A pod with no controller is lost with its zone as it is with its node, and one finding says so.
        let is_bare = matches!(symptom.problem, Problem::Denied(Denial::Bare));
        if is_bare && (self.is_reported(Check::Drain, id) || self.is_left_to_drain(symptom, case, cluster)) {
            return false;
        }
        // What is stuck now is so whatever its cause, and whoever has accepted that.
        if case.moment() == Moment::Now {
            return true;
        }
        if !symptom.is_certain(cluster) || self.narrowing.is_some_and(|it| !it.covers(case.check(), id)) {
            return false;
        }
        if let Some(known) = self.known.0.get(&(case.check(), id.clone())) {
            self.seen_again.insert((case.check(), id.clone()));
            if *known >= symptom.severity {
                return false;
            }
        }
        if let Problem::Stuck(Obstacle::Unready(pod)) = &symptom.problem {
            self.unjudged.insert(Unjudged { subject: id.clone(), doubt: Doubt::Unready(pod.name.clone()) });
        }
        if silence::is_silenced(symptom, case, cluster) {
            self.silenced.insert((case.check(), id.clone()));
            return false;
        }
        true
    }

    /// Whether a zone's loss shows a pod that the drain of its node reports too.
    fn is_left_to_drain(&self, symptom: &Symptom, case: &Case, cluster: &Cluster) -> bool {
        let Some(node) = symptom.pod_node.clone().filter(|_| self.is_draining && case.is_zone_loss()) else {
            return false;
        };
        !silence::is_silenced(symptom, &Case::Drain(node), cluster)
    }
}

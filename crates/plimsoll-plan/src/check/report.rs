//! The answer of `check`.

use std::sync::Arc;

use plimsoll_cluster::{Unjudged, WorkloadId};
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{Check, Str};

use super::hindrance::Hindrance;
use crate::fixes::Fix;
use crate::problem::Problem;

/// What would go wrong in the changes that were tried.
#[derive(Clone, Debug)]
pub struct Report {
    /// The findings, worst first.
    pub findings: Vec<Finding>,
    /// For each check that was made, how many cases it played.
    pub n_cases: Vec<(Check, usize)>,
    /// How many workloads and pods have a finding that an annotation silences.
    pub n_silenced: usize,
    /// What the findings could not cover.
    pub unjudged: Vec<Unjudged>,
    /// What was not tried, and why.
    pub diagnostics: Vec<Diagnostic>,
}

/// All that goes wrong in one check for one cause.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The check that found it.
    pub check: Check,
    /// When it shows.
    pub moment: Moment,
    /// How bad its worst case is.
    pub severity: Severity,
    /// The workload that it hits hardest, a disruption budget, or a pod that has no controller.
    pub subject: WorkloadId,
    /// What goes wrong in its worst case.
    pub problem: Problem,
    /// Why its Pending pod has no place, if that was looked into.
    pub hindrance: Option<Arc<Hindrance>>,
    /// Whether the pods that it is about are old ones that a rollout cannot replace, as against pods that lack.
    pub is_of_old_pods: bool,
    /// How many of the subject's pods the worst case is about.
    pub n_pods: usize,
    /// How many pods the subject wants in that case.
    pub n_wanted: usize,
    /// Every workload or bare pod that it hits, hardest first.
    pub affected: Vec<WorkloadId>,
    /// The nodes whose drain shows it, or the zones whose loss does, worst first.
    pub places: Vec<Str>,
    /// Whether the problem shows only once the lost nodes are out of service, until when its pods stay Terminating.
    pub is_after_fencing: bool,
    /// Whether an operator owns the subject, so that no fix changes it.
    pub is_operated: bool,
    /// Whether fixes were sought.
    pub has_had_search: bool,
    /// The changes that were played and cured it.
    pub fixes: Vec<Fix>,
}

impl Finding {
    /// A finding about one object, for which no fix is sought.
    pub fn of_one(subject: WorkloadId, problem: Problem, severity: Severity, moment: Moment) -> Self {
        Self {
            check: Check::Rollout,
            moment,
            severity,
            affected: vec![subject.clone()],
            subject,
            problem,
            hindrance: None,
            is_of_old_pods: false,
            n_pods: 1,
            n_wanted: 1,
            places: Vec::new(),
            is_after_fencing: false,
            is_operated: false,
            has_had_search: false,
            fixes: Vec::new(),
        }
    }
}

/// When a finding shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Moment {
    /// It shows in the event that its check plays.
    InCase,
    /// It shows as soon as a change is applied.
    Applied,
    /// It is there already.
    Now,
}

/// How bad a finding is. A worse one is greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Some pods do not run.
    Degraded,
    /// A rollout or a drain never finishes.
    Blocked,
    /// A workload has no pod left.
    Outage,
}

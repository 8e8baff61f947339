//! Turns symptoms into findings. Cases share a finding only while one fix is seen to cure them all.

use std::cmp::Reverse;
use std::mem::Discriminant;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::{Cluster, WorkloadId};
use plimsoll_model::{Check, Kind, ResourceList};

use super::cases::Case;
use super::replay::Replay;
use super::report::{Finding, Moment};
use super::symptoms::{Cause, Symptom, by_cause};
use crate::fixes::edits::FenceNodes;
use crate::fixes::{Damage, Demand, Edit, Engine, Fix, Scope, Suggestion};
use crate::problem::Problem;

/// How many fixes are tried for one group of symptoms.
const MAX_TRIALS: usize = 24;
/// After so many cases of a finding, its fixes are tried only on one that asks for more room than any before.
const MAX_CONFIRMATIONS: usize = 32;
/// Workloads that no one fix cures are looked at one by one, unless they are more than this many.
const MAX_SPLIT: usize = 64;
/// A new case is tried against the fixes of at most so many findings that seem to have its cause.
const MAX_ALIKE: usize = 3;

/// The findings so far.
pub(super) struct Findings {
    pub(super) wants_fixes: bool,
    /// The findings on each topic, oldest first.
    by_topic: HashMap<Topic, Vec<Draft>>,
    n_drafts: usize,
}

/// What the cases of one finding have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Topic {
    check: Check,
    moment: Moment,
    cause: Cause,
    is_after_fencing: bool,
    /// A workload that lacks pods is not mended in the same way as one that is in the way of a drain.
    problem: Discriminant<Problem>,
}

/// A finding, while cases are still being added to it.
struct Draft {
    /// How many findings came before it.
    number: usize,
    symptoms: Vec<Symptom>,
    n_cases: usize,
    /// Of each resource, the most that the stuck pods of any of its cases would request.
    demand: ResourceList,
    fixes: Vec<Fix>,
}

/// The symptoms of one case that seem to have one cause, with what it takes to try fixes on them.
struct Group<'a> {
    symptoms: &'a [Symptom],
    replay: &'a Replay<'a>,
    engine: Engine<'a>,
    /// These cost a play of the case, and many groups are cured by a fix that is known already.
    suggestions: Option<Vec<Suggestion>>,
}

impl Findings {
    pub(super) fn new(wants_fixes: bool) -> Self {
        Self { wants_fixes, by_topic: HashMap::default(), n_drafts: 0 }
    }

    /// Adds symptoms with one cause to a finding whose fixes cure them, or starts a new one.
    pub(super) fn add(&mut self, symptoms: Vec<Symptom>, replay: &Replay<'_>, damage: &Damage, cluster: &mut Cluster) {
        let demand = demand_of(&symptoms, cluster);
        let scope = scope_of(&symptoms);
        let engine = Engine::new(cluster, replay, &scope, damage);
        let mut group = Group { symptoms: &symptoms, replay, engine, suggestions: None };
        let topic = Topic {
            check: replay.case.check(),
            moment: replay.case.moment(),
            cause: symptoms[0].cause.clone(),
            is_after_fencing: matches!(replay.case, Case::FencedZoneLoss(..)),
            problem: std::mem::discriminant(&symptoms[0].problem),
        };
        let drafts = self.by_topic.entry(topic).or_default();
        let shared = (0..drafts.len()).rev().take(MAX_ALIKE).find(|place| drafts[*place].take_on(&mut group, &demand));
        let place = shared.unwrap_or(drafts.len());
        if shared.is_none() {
            let suggestions = if self.wants_fixes { group.suggestions().to_vec() } else { Vec::new() };
            let fixes = group.engine.search(suggestions, MAX_TRIALS, &mut |_, _| {});
            if self.wants_fixes && fixes.is_empty() && is_worth_splitting(&symptoms) {
                for own in by_cause(symptoms.into_iter().map(Symptom::on_its_own).collect()) {
                    self.add(own, replay, damage, cluster);
                }
                return;
            }
            let number = self.n_drafts;
            drafts.push(Draft { number, symptoms: Vec::new(), n_cases: 0, demand: ResourceList::default(), fixes });
            self.n_drafts += 1;
        }
        let draft = &mut drafts[place];
        draft.n_cases += 1;
        draft.demand.raise_to(&demand);
        draft.symptoms.extend(symptoms);
    }

    /// The findings, in the order in which they were found.
    pub(super) fn finish(self, cluster: &Cluster) -> Vec<Finding> {
        let mut drafts = Vec::new();
        for (topic, of_topic) in self.by_topic {
            drafts.extend(of_topic.into_iter().map(|draft| (topic.clone(), draft)));
        }
        drafts.sort_by_key(|(_, draft)| draft.number);
        drafts
            .into_iter()
            .map(|(topic, draft)| Finding { has_had_search: self.wants_fixes, ..draft.finish(&topic, cluster) })
            .collect()
    }
}

impl Group<'_> {
    fn suggestions(&mut self) -> &[Suggestion] {
        self.suggestions.get_or_insert_with(|| self.replay.suggestions(self.engine.cluster, self.symptoms))
    }

    /// The fix as it is, if it cures this group too, or else made large enough to.
    fn adapt(&mut self, fix: &Fix) -> Option<Fix> {
        if self.engine.works(&fix.edits) {
            return Some(fix.clone());
        }
        let suggestions = self.suggestions().to_vec();
        self.engine.enlarge(fix, &suggestions)
    }
}

impl Draft {
    /// Whether the group belongs to this finding. If so, the finding keeps only the fixes that cure the group too.
    fn take_on(&mut self, group: &mut Group<'_>, demand: &ResourceList) -> bool {
        let asks_no_more = demand.iter().all(|(name, amount)| self.demand.get(name) >= Some(amount));
        let is_same_subject = group.symptoms.iter().all(|symptom| symptom.affected == self.symptoms[0].affected);
        let may_suit = |fix: &&Fix| is_same_subject || !fix.edits.iter().any(Edit::is_for_one_template);
        let is_confirmed =
            self.n_cases >= MAX_CONFIRMATIONS && asks_no_more && self.fixes.iter().all(|fix| may_suit(&fix));
        if self.fixes.is_empty() || is_confirmed {
            return true;
        }
        let adapted: Vec<Fix> = self.fixes.iter().filter(may_suit).filter_map(|fix| group.adapt(fix)).collect();
        if adapted.is_empty() {
            return false;
        }
        self.fixes = adapted;
        true
    }

    fn finish(mut self, topic: &Topic, cluster: &Cluster) -> Finding {
        self.symptoms.sort_by_key(|symptom| Reverse((symptom.severity, symptom.n_pods)));
        let worst = &self.symptoms[0];
        let subject = match worst.budgets().first() {
            Some(budget) => WorkloadId { kind: "PodDisruptionBudget".into(), key: budget.clone() },
            None => worst.affected.clone(),
        };
        let is_operated = match worst.budgets().first() {
            Some(budget) => cluster.get(Kind::PodDisruptionBudget, budget).is_some_and(|it| it.meta().is_operated),
            None => worst
                .workload
                .map(|it| &cluster[it])
                .is_some_and(|it| it.kind().is_none() || it.object().meta.is_operated),
        };
        if topic.is_after_fencing {
            for fix in &mut self.fixes {
                fix.edits.push(Edit::FenceNodes(FenceNodes));
            }
        }
        Finding {
            check: topic.check,
            moment: topic.moment,
            hindrance: worst.hindrance.clone(),
            is_of_old_pods: worst.is_of_old_pods,
            is_after_fencing: topic.is_after_fencing,
            is_operated,
            severity: worst.severity,
            subject,
            problem: worst.problem.clone(),
            n_pods: worst.n_pods,
            n_wanted: worst.n_wanted,
            affected: distinct(self.symptoms.iter().map(|symptom| &symptom.affected)),
            places: distinct(self.symptoms.iter().filter_map(|symptom| symptom.place.as_ref())),
            has_had_search: true,
            fixes: self.fixes,
        }
    }
}

/// Whether these symptoms only seemed to share a cause, so that each workload may have a fix of its own.
fn is_worth_splitting(symptoms: &[Symptom]) -> bool {
    let is_guess = matches!(symptoms[0].cause, Cause::Room(_) | Cause::LostNode | Cause::EmptyDomain(_));
    is_guess && symptoms.len() <= MAX_SPLIT && symptoms.iter().all(|symptom| symptom.workload.is_some())
}

/// Each item once, in the order of first appearance.
fn distinct<'a, T: Clone + Eq + std::hash::Hash + 'a>(items: impl Iterator<Item = &'a T>) -> Vec<T> {
    let mut seen = HashSet::default();
    items.filter(|item| seen.insert(*item)).cloned().collect()
}

fn scope_of(symptoms: &[Symptom]) -> Scope {
    let mut scope = Scope::default();
    for symptom in symptoms {
        match symptom.workload {
            Some(workload) => scope.workloads.push(workload),
            None => scope.pods.extend(symptom.pod.clone()),
        }
    }
    scope.workloads.sort_unstable();
    scope.workloads.dedup();
    scope
}

/// What the pods that do not run would request together.
fn demand_of(symptoms: &[Symptom], cluster: &Cluster) -> ResourceList {
    let mut total = Demand::default();
    for symptom in symptoms.iter().filter(|symptom| matches!(symptom.problem, Problem::Stuck(_))) {
        if let Some(workload) = symptom.workload {
            total.add(cluster[workload].prototype(), symptom.n_pods);
        }
    }
    total.requests
}

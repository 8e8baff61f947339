//! `check`: plays every next rollout, drain and zone loss on the settled cluster, each as a trial that is then undone.

mod cases;
mod remedies;
mod symptoms;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_manifest::{Diagnostic, some_of};
use plimsoll_model::{Check, Checks, Meta, Node, Object, ResourceList, Str};

use crate::world::World;
use crate::{Denial, Fix, Obstacle, Progress, Settled, WorkloadId};
use cases::Case;
use symptoms::{Cause, Symptom};

#[derive(Clone, Debug)]
pub struct Report {
    /// The worst first.
    pub findings: Vec<Finding>,
    /// For each check that was made, how many cases it played.
    pub n_cases: Vec<(Check, usize)>,
    /// The workloads, pods and budgets whose findings an annotation silences.
    pub n_silenced: usize,
    pub diagnostics: Vec<Diagnostic>,
}

/// All that has one cause.
#[derive(Clone, Debug)]
pub struct Finding {
    pub check: Check,
    pub severity: Severity,
    /// The workload that it hits hardest, a disruption budget, or a pod that has no controller.
    pub subject: WorkloadId,
    /// Of the worst case.
    pub problem: Problem,
    pub n_pods: usize,
    pub n_wanted: usize,
    /// Every workload or bare pod that it hits, hardest first.
    pub affected: Vec<WorkloadId>,
    /// The nodes whose drain shows it, or the zones whose loss does, worst first.
    pub places: Vec<Str>,
    pub fixes: Vec<Fix>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Some pods do not run.
    Degraded,
    /// A rollout or a drain never finishes.
    Blocked,
    /// A workload has no pod left.
    Outage,
}

#[derive(Clone, Debug)]
pub enum Problem {
    Stuck(Obstacle),
    Denied(Denial),
    /// Every replica is in one zone.
    OneZone,
}

struct Checker {
    /// By workload, how many pods it lacks in the settled cluster.
    shortfalls: Vec<usize>,
    nodes: HashMap<Str, Arc<Node>>,
    namespaces: HashMap<Str, Checks>,
    entries: Vec<Entry>,
    by_cause: HashMap<(Check, Cause), Vec<usize>>,
    /// The workloads that each check has a finding for.
    reported: HashSet<(Check, usize)>,
    /// The bare pods that any check has.
    reported_pods: HashSet<usize>,
    silenced: HashSet<(Check, WorkloadId)>,
    /// Workloads whose new pods need something that the input or the engine lacks.
    unjudged: BTreeSet<WorkloadId>,
    n_explained: usize,
}

/// A finding, while cases are still being added to it.
struct Entry {
    check: Check,
    symptoms: Vec<(Option<Str>, Symptom)>,
    n_cases: usize,
    /// Of each resource, the most that the stuck pods of any case would request.
    demand: ResourceList,
    fixes: Vec<Fix>,
}

impl Settled<'_> {
    pub fn check(&mut self, checks: Checks, progress: Progress<'_>) -> Report {
        let world = &mut self.world;
        world.end_terminating();
        world.run();
        let mut checker = Checker::new(world);
        let (cases, mut diagnostics) = cases::all(world, checks);
        for (n_done, case) in cases.iter().enumerate() {
            progress(n_done, cases.len());
            checker.examine(world, case);
        }
        diagnostics.extend(checker.remarks(world));
        let mut findings = Vec::from_iter(checker.entries.into_iter().filter_map(|entry| entry.into_finding(world)));
        findings.sort_by_key(|it| (std::cmp::Reverse((it.severity, it.affected.len(), it.n_pods)), it.check));
        let n_cases =
            |check| cases.iter().filter(|case| case.check() == check && !matches!(case, Case::Replicas(_))).count();
        let n_cases = Check::ALL.into_iter().filter(|it| checks.contains(*it)).map(|it| (it, n_cases(it))).collect();
        Report { findings, n_cases, n_silenced: checker.silenced.len(), diagnostics }
    }
}

impl Checker {
    fn new(world: &World<'_>) -> Self {
        let namespaces = world.input.objects.iter().filter_map(|object| match object {
            Object::Namespace(meta) => Some((meta.name.clone(), meta.ignored)),
            _ => None,
        });
        let (entries, by_cause, reported, silenced, unjudged) = Default::default();
        Self {
            shortfalls: world.workloads.iter().map(|it| it.shortfall()).collect(),
            nodes: world.scheduler.nodes().map(|(_, node)| (node.meta.name.clone(), node.clone())).collect(),
            namespaces: namespaces.collect(),
            entries,
            by_cause,
            reported,
            silenced,
            unjudged,
            reported_pods: HashSet::default(),
            n_explained: 0,
        }
    }

    fn examine(&mut self, world: &mut World<'_>, case: &Case) {
        // These are consequences of what has been reported.
        match *case {
            Case::Rollout(i) if self.reported.contains(&(Check::DaemonSet, i)) => return,
            Case::Replicas(i) if self.reported.contains(&(Check::ZoneLoss, i)) => return,
            _ => {}
        }
        let replayed = world.trial(|world| {
            let evacuation = case.play(world);
            let mut symptoms = self.symptoms(world, case, &evacuation);
            symptoms.retain(|symptom| self.counts(world, case, symptom));
            let groups = symptoms::by_cause(symptoms);
            if let Case::Rollout(_) = case {
                return Vec::from_iter(groups.into_iter().map(|group| (self.guesses(world, case, &group), group)));
            }
            groups.into_iter().for_each(|group| self.file(world, case, group, None));
            Vec::new()
        });
        // A new strategy is tried from the rollout's start, where other fixes go on from where it stuck.
        replayed.into_iter().for_each(|(guesses, group)| self.file(world, case, group, Some(guesses)));
    }

    /// False if an annotation silences it, or if it shows only that the input is partial.
    fn counts(&mut self, world: &World<'_>, case: &Case, symptom: &Symptom) -> bool {
        let (check, id) = (case.check(), symptom.affected(world));
        if !symptom.is_certain() {
            self.unjudged.insert(id);
            return false;
        }
        let workload = symptom.workload;
        let pod = match &symptom.problem {
            Problem::Stuck(Obstacle::Pending(pod, _)) if pod.meta.ignored.contains(check) => Some(&pod.meta),
            _ => symptom
                .pod
                .or_else(|| Some(world.pods_of(workload?).next()?.0))
                .map(|index| &world.pods[index].pod.meta),
        };
        let position = workload.and_then(|i| world.workloads[i].position);
        let metas: [Option<&Meta>; 4] = [
            pod,
            position.map(|position| world.input.objects[position].meta()),
            workload.and_then(|i| world.autoscalers.get(&i)).map(|it| &it.meta),
            if let Case::Drain(node) = case { Some(&node.meta) } else { None },
        ];
        let budgets = symptom.budgets().iter().filter_map(|key| world.budgets.get(key)).map(|it| &it.meta);
        let is_silenced = metas.into_iter().flatten().chain(budgets).any(|meta| meta.ignored.contains(check))
            || self.namespaces.get(&id.key.namespace).is_some_and(|ignored| ignored.contains(check));
        self.silenced.extend(is_silenced.then_some((check, id)));
        !is_silenced
    }

    fn remarks(&self, world: &World<'_>) -> Vec<Diagnostic> {
        let is_short = |i: &usize| self.shortfalls[*i] > 0 && !self.reported.contains(&(Check::DaemonSet, *i));
        let short = (0..self.shortfalls.len()).filter(is_short).map(|i| world.workloads[i].id.clone());
        let bare = world.pods.iter().filter(|it| it.workload.is_none() && it.failure().is_some());
        let short = Vec::from_iter(short.chain(bare.map(|it| WorkloadId::of_pod(&it.pod))));
        let pending = (!short.is_empty()).then(|| {
            Diagnostic::warning(format!("these lack pods before any change: {}", some_of(&short, 6)))
                .help("`plimsoll plan` says why; a check reports only what a change makes worse")
        });
        let unjudged = (!self.unjudged.is_empty()).then(|| {
            let topic =
                "not judged, as their new pods are gated, or need a claim, a class or a scheduler that the input lacks";
            Diagnostic::warning(format!("{topic}: {}", some_of(&self.unjudged, 6)))
                .help("use --live or a snapshot, and --config")
        });
        let refused = world.refusals().filter(|it| it.n_pods == 0 || it.subject.kind == "Pod").map(|it| {
            Diagnostic::warning(format!(
                "{} is checked without what the API server would refuse: {}",
                it.subject, it.message
            ))
        });
        pending.into_iter().chain(unjudged).chain(refused).collect()
    }
}

impl Entry {
    fn into_finding(mut self, world: &World<'_>) -> Option<Finding> {
        self.symptoms.sort_by_key(|(_, it)| std::cmp::Reverse((it.severity, it.n_pods)));
        let Symptom { severity, problem, n_pods, n_wanted, .. } = self.symptoms.first()?.1.clone();
        let (mut ids, mut names) = (HashSet::default(), HashSet::default());
        let affected = self.symptoms.iter().map(|(_, it)| it.affected(world)).filter(|id| ids.insert(id.clone()));
        let places = self.symptoms.iter().filter_map(|(place, _)| place.clone()).filter(|it| names.insert(it.clone()));
        let (affected, places) = (Vec::from_iter(affected), places.collect());
        let budget = self.symptoms[0].1.budgets().first();
        let subject = budget
            .map_or(affected[0].clone(), |key| WorkloadId { kind: "PodDisruptionBudget".into(), key: key.clone() });
        Some(Finding {
            check: self.check,
            severity,
            subject,
            problem,
            n_pods,
            n_wanted,
            affected,
            places,
            fixes: self.fixes,
        })
    }
}

//! The cycle of a pod that extenders have a say on. It stops for each question, and the driver puts that to them.
//!
//! Other pods are placed meanwhile, so each answer is weighed against the cluster as it is when the answer comes.
//!
//! Upstream: `findNodesThatPassExtenders` and `prioritizeNodes` in `pkg/scheduler/schedule_one.go`, and `callExtenders`
//! in `pkg/scheduler/framework/preemption/preemption.go`.

use std::sync::Arc;

use plimsoll_model::{Pod, Str};

use super::filtering::{FilterResult, Reasons};
use super::nomination::Nomination;
use super::state::CycleState;
use super::{CycleOutcome, scoring::ScoreTable};
use crate::failure::{Failure, Preemption, Rejections};
use crate::plugins::Reason;
use crate::plugins::default_preemption::Disruption;
use crate::scheduler::Scheduler;
use crate::sets::{NodeId, NodeSet};

/// Upstream's least number of candidates for a preemption.
const MAX_CANDIDATES: usize = 100;

/// What a pod's extenders are asked.
#[derive(Clone, Debug)]
pub enum Question {
    /// Which of these nodes they let the pod on to, and how they score those.
    Nodes {
        /// The names of the nodes that have passed every filter.
        names: Vec<Str>,
        /// Whether that is only the pod's nominated node, so that the others have not been looked at.
        is_nominated: bool,
    },
    /// Which of these preemptions they allow.
    Victims {
        /// The preemptions that would make room, best first.
        candidates: Vec<Candidate<Arc<Pod>>>,
        /// Why the pod does not fit while the victims are there.
        failure: Arc<Failure>,
    },
}

/// A node, and the pods that would have to leave it. In an answer those are known by their UIDs.
#[derive(Clone, Debug)]
pub struct Candidate<Victim> {
    /// The node's name.
    pub node: Str,
    /// The pods to evict.
    pub victims: Vec<Victim>,
    /// How many of them a disruption budget would have protected.
    pub n_budget_violations: usize,
}

/// What the extenders have said together.
#[derive(Clone, Debug)]
pub enum Answer {
    /// The answer to [`Question::Nodes`].
    Nodes(NodeAdvice),
    /// The answer to [`Question::Victims`].
    Victims(Vec<Candidate<Str>>),
}

/// What the extenders make of some nodes.
#[derive(Clone, Debug, Default)]
pub struct NodeAdvice {
    /// The nodes that all of them pass, each with what they add to its score.
    pub passed: Vec<(Str, i64)>,
    /// What they have against others. They need not say.
    pub objections: Vec<Objection>,
}

/// An extender's reason against one node.
#[derive(Clone, Debug)]
pub struct Objection {
    /// The node's name.
    pub node: Str,
    /// The reason, in the extender's words.
    pub message: Str,
    /// Whether an eviction could lift it.
    pub is_resolvable: bool,
}

/// How far such a cycle has come.
pub(crate) enum Step {
    Ask(Question),
    Done(CycleOutcome),
    /// The cluster has changed too much for the answer to decide anything.
    StartAgain,
}

impl Step {
    fn failed(failure: impl Into<Arc<Failure>>) -> Self {
        Self::Done(CycleOutcome::Unschedulable(failure.into()))
    }
}

impl Scheduler {
    /// Runs the cycle up to its first question.
    pub(crate) fn start_with_extenders(&mut self, pod: &Pod) -> Step {
        self.with_extenders(pod, |cycle, _| match cycle.feasible_nominated_node() {
            Some(node) => Step::Ask(Question::Nodes { names: vec![cycle.name_of(node)], is_nominated: true }),
            None => cycle.ask_about_all_nodes(),
        })
    }

    /// Takes the cycle on from the answer to its last question.
    pub(crate) fn go_on_with_extenders(&mut self, pod: &Pod, question: &Question, answer: &Answer) -> Step {
        self.with_extenders(pod, |cycle, table| match (question, answer) {
            (Question::Nodes { is_nominated: true, .. }, Answer::Nodes(advice)) if advice.passed.is_empty() => {
                cycle.ask_about_all_nodes()
            }
            (Question::Nodes { names, .. }, Answer::Nodes(advice)) => cycle.follow_advice(names, advice, table),
            (Question::Victims { failure, .. }, Answer::Victims(allowed)) => cycle.preempt_among(allowed, failure),
            _ => Step::StartAgain,
        })
    }

    fn with_extenders(&mut self, pod: &Pod, step: impl FnOnce(&mut CycleState<'_>, ScoreTable) -> Step) -> Step {
        match self.admit(pod).and_then(|profile| self.start_cycle_in(profile, pod)) {
            Ok(mut cycle) => {
                let table = cycle.refresh_score_tables();
                step(&mut cycle, table)
            }
            Err(failure) => Step::failed(failure),
        }
    }
}

impl CycleState<'_> {
    fn name_of(&self, node: NodeId) -> Str {
        self.cluster().nodes.name(node).clone()
    }

    fn ask_about_all_nodes(&mut self) -> Step {
        let filtered = self.filter_cluster(Reasons::Record);
        if filtered.feasible.is_empty() {
            return self.fail_with(filtered, &[]);
        }
        let names = filtered.feasible.iter().map(|node| self.name_of(node)).collect();
        Step::Ask(Question::Nodes { names, is_nominated: false })
    }

    fn follow_advice(&mut self, asked: &[Str], advice: &NodeAdvice, table: ScoreTable) -> Step {
        let filtered = self.filter_cluster(Reasons::Record);
        let nodes = &self.cluster().nodes;
        let passed = advice.passed.iter().filter_map(|(name, score)| Some((nodes.find(name)?, *score)));
        let passed: Vec<(NodeId, i64)> = passed.filter(|(node, _)| filtered.feasible.contains(*node)).collect();
        let asked: NodeSet = asked.iter().filter_map(|name| nodes.find(name)).collect();
        if let Some(node) = self.best_with_bonuses(&passed, table) {
            return match self.reserve_and_permit(node) {
                Ok(reservation) => Step::Done(CycleOutcome::Reserved(reservation)),
                Err(failure) => Step::failed(failure),
            };
        }
        if !advice.passed.is_empty() || !filtered.feasible.is_subset(&asked) {
            return Step::StartAgain;
        }
        self.fail_with(filtered, &advice.objections)
    }

    /// Runs PostFilter, and asks about its victims if some extender has a say on those.
    fn fail_with(&mut self, mut filtered: FilterResult, objections: &[Objection]) -> Step {
        for Objection { node, message, is_resolvable } in objections {
            if let Some(node) = self.cluster().nodes.find(node).filter(|node| filtered.feasible.contains(*node)) {
                filtered.add_objection(node, Reason::Extender(message.clone()), *is_resolvable);
            }
        }
        let failure = Arc::new(self.failure_after(&filtered));
        let Some(nomination) = Nomination::after(&failure, self.pod, self.cluster()) else {
            return Step::failed(failure);
        };
        let mut extenders = self.profile.extenders.iter();
        if !extenders.any(|extender| extender.preempt_verb.is_some() && extender.is_interested_in(&self.pod.spec)) {
            return Step::Done(CycleOutcome::Preempting(nomination));
        }
        let mut candidates = Vec::new();
        let mut left_out = filtered.unresolvable;
        while candidates.len() < MAX_CANDIDATES
            && let Preemption::Evict { node, victims, n_budget_violations, .. } = self.post_filter(&left_out)
        {
            left_out.set(node, true);
            let victims = victims.iter().map(|id| self.cluster().placed(*id).pod.clone()).collect();
            candidates.push(Candidate { node: self.name_of(node), victims, n_budget_violations });
        }
        Step::Ask(Question::Victims { candidates, failure })
    }

    fn preempt_among(&mut self, allowed: &[Candidate<Str>], failure: &Failure) -> Step {
        let cluster = self.cluster();
        let mut best = None;
        for candidate in allowed {
            let Some(node) = cluster.nodes.find(&candidate.node) else { return Step::StartAgain };
            let with_uid =
                |uid: &Str| cluster.pods_on(node).iter().copied().find(|id| cluster.placed(*id).pod.meta.uid == *uid);
            let Some(victims) = candidate.victims.iter().map(with_uid).collect::<Option<Vec<_>>>() else {
                return Step::StartAgain;
            };
            let pods = victims.iter().map(|id| &*cluster.placed(*id).pod);
            let Some(disruption) = Disruption::of_pods(pods, candidate.n_budget_violations) else { continue };
            if best.as_ref().is_none_or(|(least, other, _, _)| (disruption, node) < (*least, *other)) {
                best = Some((disruption, node, victims, candidate.n_budget_violations));
            }
        }
        let mut failure = failure.clone();
        if let Failure::Unfit { preemption, .. } = &mut failure {
            *preemption = match best {
                Some((_, node, victims, n_budget_violations)) => self.eviction(node, victims, n_budget_violations),
                None => Preemption::Useless(Rejections::among(cluster.nodes.all.len())),
            };
        }
        let failure = Arc::new(failure);
        match Nomination::after(&failure, self.pod, cluster) {
            Some(nomination) => Step::Done(CycleOutcome::Preempting(nomination)),
            None => Step::failed(failure),
        }
    }
}

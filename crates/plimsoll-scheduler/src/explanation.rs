//! A decision with its reasons for every node, worked out on demand by the same plugins that made it.

use std::sync::Arc;

use plimsoll_model::{Pod, Str};

use crate::cycle::{CycleState, Decision, FilterResult, Reasons, ScoreTable};
use crate::framework::{BlockingPods, BuiltInPlugin, Cause, Scored};
use crate::plugins::load_aware::{Load, LoadAware};
use crate::plugins::{ListedPlugin, Plugin, Reason, with_plugin};
use crate::profile::WeightedPlugin;
use crate::scheduler::Scheduler;
use crate::sets::NodeId;

/// Where a pod would go, and what was made of each node.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// The decision that [`Scheduler::schedule`] makes.
    pub decision: Decision,
    /// A report on every node of the cluster.
    pub nodes: Vec<NodeReport>,
}

/// What was made of one node for a pod.
#[derive(Clone, Debug)]
pub struct NodeReport {
    /// The node's name.
    pub name: Str,
    /// Whether the node could run the pod, and how well or why not.
    pub verdict: Verdict,
    /// The node's load without the pod. It is `None` if load had no say.
    pub load: Option<Load>,
}

/// Whether a node could run a pod.
#[derive(Clone, Debug)]
pub enum Verdict {
    /// The node could, with these weighted scores. Plugins that had nothing to say are left out.
    Feasible(Vec<(Plugin, i64)>),
    /// The node could not.
    Rejected {
        /// The first plugin that rejected the node. Later ones did not see it.
        plugin: Plugin,
        /// The reasons that the plugin gave.
        reasons: Vec<Reason>,
        /// What exactly on the node is behind those reasons.
        causes: Vec<Cause>,
    },
    /// The pod failed before any node was looked at.
    NotTried,
}

impl Verdict {
    /// The sum of a feasible node's scores.
    pub fn total(&self) -> Option<i64> {
        let Self::Feasible(scores) = self else { return None };
        Some(scores.iter().map(|(_, score)| score).sum())
    }
}

/// The scores of a node that could run a pod.
#[derive(Clone, Copy, Debug)]
pub struct NodeScore {
    /// The node.
    pub node: NodeId,
    /// The sum of all plugins' weighted scores.
    pub total: i64,
    /// The part of that which comes from the pod's preferred affinities, and from `PreferNoSchedule` taints.
    pub preference: i64,
}

impl Scheduler {
    /// The scores of every node that passes the filters. It costs far less than [`explain`](Self::explain).
    pub fn scores(&mut self, pod: &Pod) -> Vec<NodeScore> {
        const PREFERENCES: [Plugin; 3] = [Plugin::NodeAffinity, Plugin::InterPodAffinity, Plugin::TaintToleration];
        let Ok(mut cycle) = self.start_cycle(pod) else { return Vec::new() };
        let table = cycle.refresh_score_tables();
        let feasible = cycle.filter_cluster(Reasons::Skip).feasible;
        let mut nodes: Vec<_> = feasible.iter().map(|node| NodeScore { node, total: 0, preference: 0 }).collect();
        for scorer in &cycle.profile.enabled.score {
            let scores = PluginScores { scorer: *scorer, scores: cycle.score_by(scorer.plugin, &feasible) };
            let is_preference = PREFERENCES.contains(&scorer.plugin);
            for node in &mut nodes {
                let score = weighted_score(node.node, &cycle, &scores, table).unwrap_or(0);
                node.total += score;
                node.preference += if is_preference { score } else { 0 };
            }
        }
        nodes
    }

    /// The same decision as [`schedule`](Self::schedule), with a verdict on every node.
    pub fn explain(&mut self, pod: &Pod) -> Explanation {
        let failure = match self.start_cycle(pod) {
            Ok(mut cycle) => return explain_cycle(&mut cycle),
            Err(failure) => failure,
        };
        let not_tried = |name: &Str| NodeReport { name: name.clone(), verdict: Verdict::NotTried, load: None };
        let nodes = self.nodes().map(|(id, _)| not_tried(self.node_name(id))).collect();
        Explanation { decision: Decision::Pending(failure), nodes }
    }
}

fn explain_cycle(cycle: &mut CycleState<'_>) -> Explanation {
    let table = cycle.refresh_score_tables();
    let filtered = cycle.filter_cluster(Reasons::Record);
    let nodes = node_reports(cycle, &filtered, table);
    let decision = match cycle.feasible_nominated_node().or_else(|| cycle.find_best_node(table)) {
        Some(node) => Decision::Bind(node),
        None => Decision::Pending(Arc::new(cycle.diagnose())),
    };
    Explanation { decision, nodes }
}

/// One plugin's scores of all feasible nodes.
struct PluginScores {
    scorer: WeightedPlugin,
    scores: Scored,
}

fn node_reports(cycle: &CycleState<'_>, filtered: &FilterResult, table: ScoreTable) -> Vec<NodeReport> {
    let score = |scorer: &WeightedPlugin| PluginScores {
        scorer: *scorer,
        scores: cycle.score_by(scorer.plugin, &filtered.feasible),
    };
    let all_scores: Vec<_> = cycle.profile.enabled.score.iter().map(score).collect();
    let mut blocking_pods = BlockingPods::default();
    let mut reports = Vec::new();
    for node in cycle.cluster().nodes.all.iter() {
        let verdict = rejection_of(node, cycle, filtered, &mut blocking_pods).unwrap_or_else(|| {
            let weighted =
                |scores: &PluginScores| Some((scores.scorer.plugin, weighted_score(node, cycle, scores, table)?));
            Verdict::Feasible(all_scores.iter().filter_map(weighted).collect())
        });
        let load = LoadAware::load_on(&cycle.context(), node);
        reports.push(NodeReport { name: cycle.cluster().nodes.name(node).clone(), verdict, load });
    }
    reports
}

/// One plugin's part of the node's total. It is `None` if the plugin has nothing to say.
fn weighted_score(node: NodeId, cycle: &CycleState<'_>, scores: &PluginScores, table: ScoreTable) -> Option<i64> {
    let weighting = cycle.weighting(scores.scorer, table)?;
    match &scores.scores {
        Scored::Skipped => None,
        Scored::Uniform(score) => Some(weighting.apply(*score)),
        Scored::Tiers(tiers) => Some(weighting.apply(tiers.value_of(node)?)),
        Scored::InTable => {
            with_plugin!(scores.scorer.plugin, P => cycle.plugin::<P>().table_score(&cycle.context(), node), _ => None)
        }
    }
}

/// The verdict on the node, if it was rejected.
fn rejection_of(
    node: NodeId,
    cycle: &CycleState<'_>,
    filtered: &FilterResult,
    blocking_pods: &mut BlockingPods,
) -> Option<Verdict> {
    let rejections = || filtered.rejected.iter().filter(|rejected| rejected.nodes.contains(node));
    let plugin = rejections().next()?.plugin;
    let reasons: Vec<_> = rejections().map(|rejected| rejected.reason.clone()).collect();
    let mut causes = Vec::new();
    for reason in &reasons {
        with_plugin!(
            plugin,
            P => if let Some(rejection) = P::rejection(reason) {
                causes.extend(cycle.plugin::<P>().causes(&cycle.context(), &rejection, node, blocking_pods));
            },
            _ => {},
        );
    }
    causes.dedup();
    Some(Verdict::Rejected { plugin, reasons, causes })
}

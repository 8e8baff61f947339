//! One move: where the pod's replacement should go, and whether that holds up when it is played on the model.

use std::cmp::Reverse;

use foldhash::HashSet;
use plimsoll_cluster::{Cluster, MoveFailure, PodIndex};
use plimsoll_model::{Pod, Str};
use plimsoll_scheduler::{NodeId, NodeScore};

use crate::guards::{Tally, check_pod, is_in_play};
use crate::heat::{Heat, Load, load_of};
use crate::pass::Situation;
use crate::plan::{Goal, Held, Hold, HotNode, Plan, PlannedMove};
use crate::rules::{Rules, broken_affinity};

/// For one move, at most so many nodes are played, or for another scheduler's pod, so many domains of its best nodes.
const MAX_PLAYED: usize = 8;
/// A move for heat must take at least this share of a node out of the cluster's heat.
const LEAST_COOLING: f32 = 0.02;
/// A node may be hot with small pods alone. Their margin is this share of their own use, down to the second figure.
const SMALL_POD_COOLING: f32 = 0.7;
const LEAST_SMALL_POD_COOLING: f32 = 0.002;
/// Small pods move only up to this share of the usual number of moves, which leaves the rest to those that cool more.
const MOST_RATE_FOR_SMALL_PODS: f32 = 0.5;
/// Among the nodes that give this share of the best cooling, the scheduler's scores decide, and so spread the replicas.
const NEARLY_BEST: f32 = 0.97;

/// The state of one pass. Its moves are made on the cluster, inside a trial.
pub(crate) struct Mover<'a> {
    pub(crate) cluster: &'a mut Cluster,
    pub(crate) situation: &'a Situation<'a>,
    pub(crate) rules: Rules,
    /// It is worked out when it is first needed, which in a quiet cluster is never.
    pub(crate) heat: Option<Heat>,
    pub(crate) tally: Tally,
    /// The moves of the last hours, as a multiple of the usual number.
    pub(crate) move_rate: f32,
    pub(crate) n_pods_at_start: usize,
    /// The nodes that this pass empties.
    pub(crate) emptied: HashSet<NodeId>,
    /// The nodes that it has tried to empty, in vain.
    pub(crate) cannot_be_emptied: HashSet<NodeId>,
    pub(crate) is_held: HashSet<PodIndex>,
    pub(crate) plan: Plan,
}

/// Where a replacement can go.
pub(crate) struct Destination {
    /// The nodes in order of choice. Plimsoll gives it the first that holds up, and another scheduler any of them.
    nodes: Vec<NodeId>,
    holds_room: bool,
    /// By how much the move lowers the cluster's heat, at the least for another scheduler's pod.
    pub(crate) cooling: f32,
}

impl Mover<'_> {
    pub(crate) fn heat(&mut self) -> Option<&Heat> {
        let usage = self.situation.usage?;
        Some(self.heat.get_or_insert_with(|| Heat::of(self.cluster, usage, self.situation.policy, self.situation.now)))
    }

    pub(crate) fn load_of(&self, pod: PodIndex) -> Load {
        self.situation.usage.map(|usage| load_of(self.cluster, pod, usage).0).unwrap_or_default()
    }

    /// By how much a move of this pod off the node must lower the cluster's heat.
    pub(crate) fn least_cooling(&self, node: NodeId, pod: &Load) -> f32 {
        if self.move_rate > MOST_RATE_FOR_SMALL_PODS {
            // With this, restless load does not cause endless moves.
            return LEAST_COOLING * self.move_rate.powi(2).max(1.0);
        }
        let share = self.heat.as_ref().map_or(0.0, |heat| heat.share_of(node, pod));
        (SMALL_POD_COOLING * share).clamp(LEAST_SMALL_POD_COOLING, LEAST_COOLING)
    }

    /// The node of a running pod, if pods may be moved off it.
    pub(crate) fn node_of(&self, pod: PodIndex) -> Option<NodeId> {
        let name = self.cluster[pod].state.node().filter(|_| self.cluster[pod].state.is_running())?;
        self.cluster.scheduler().node(name).filter(|node| is_in_play(node))?;
        self.cluster.scheduler().node_id(name)
    }

    /// Whether the pod was there before this pass. A replacement is not moved on.
    pub(crate) fn is_original(&self, pod: PodIndex) -> bool {
        pod.get() < self.n_pods_at_start
    }

    pub(crate) fn hold(&mut self, pod: PodIndex, goal: Goal, hold: Hold) {
        if self.is_held.insert(pod) {
            self.plan.held.push(Held { index: pod, pod: self.cluster[pod].pod.clone(), goal, hold });
        }
    }

    /// Returns the plan. A pod that was held for one goal may have been moved for another, or its node have cooled.
    pub(crate) fn finish(mut self, hot: &[NodeId]) -> Plan {
        let still_hot = |node: &NodeId| {
            let (resource, percent) = self.heat.as_ref()?.hottest(*node)?;
            Some(HotNode { name: self.cluster.scheduler().node_name(*node).clone(), resource, percent })
        };
        self.plan.still_hot = hot.iter().filter_map(still_hot).collect();
        self.plan.still_hot.sort_by_key(|node| Reverse(node.percent));
        let moved: HashSet<_> = self.plan.moves.iter().map(|planned| planned.pod.meta.key()).collect();
        let has_cooled = |held: &Held| {
            let node = self.node_of(held.index).zip(self.heat.as_ref());
            matches!(held.goal, Goal::Cool(..)) && node.is_some_and(|(node, heat)| heat.hottest(node).is_none())
        };
        let staying = self.plan.held.iter().filter(|held| !moved.contains(&held.pod.meta.key()) && !has_cooled(held));
        self.plan.held = staying.cloned().collect();
        self.plan
    }

    pub(crate) fn try_move(&mut self, pod: PodIndex, goal: &Goal) -> Result<(), Hold> {
        self.check(pod)?;
        let destination = self.find_destination(pod, goal)?;
        self.play(pod, &destination, goal)
    }

    /// Says why the pod must stay wherever it could go, if it must.
    pub(crate) fn check(&mut self, index: PodIndex) -> Result<(), Hold> {
        let pod = &self.cluster[index];
        let Some((workload, from)) = pod.workload.zip(pod.state.node()) else {
            return Err(if pod.pod.belongs_to_its_node() { Hold::BelongsToNode } else { Hold::Bare });
        };
        let limits = self.tally.check(&self.cluster[workload].id, from, self.situation);
        // What lasts is said before what passes, but a workload whose pod is on its way is not scaling.
        match check_pod(self.cluster, index, self.situation) {
            Err(Hold::Scaling | Hold::OnlyReadyPod) if limits == Err(Hold::Busy) => limits,
            verdict => verdict.and(limits),
        }
    }

    pub(crate) fn find_destination(&mut self, index: PodIndex, goal: &Goal) -> Result<Destination, Hold> {
        let source = self.node_of(index).ok_or(Hold::NoBetterNode)?;
        let pod = self.cluster[index].pod.clone();
        let replacement = self.cluster.replacement_of(index);
        let scores = self.cluster.trial(|cluster| {
            cluster.request_eviction(index).map_err(|_| Hold::Budget)?;
            Ok(cluster.scheduler_for_questions().scores(&replacement))
        })?;
        self.heat();
        let load = self.load_of(index);
        let relief = -self.heat.as_ref().map_or(0.0, |heat| heat.change(source, &load, -1.0));
        let preference_now = scores.iter().find(|score| score.node == source).map(|score| score.preference);
        // A source that has no room for its own pod has no score, and then the best that can be had is asked for.
        let preference = preference_now.or(scores.iter().map(|score| score.preference).max()).unwrap_or(0);
        let least_cooling = self.least_cooling(source, &load);
        let cooling_on_any_node = |score: &NodeScore| {
            let cooling = relief - self.heat.as_ref().map_or(0.0, |heat| heat.change(score.node, &load, 1.0));
            let is_gain = match goal {
                Goal::Cool(..) => cooling >= least_cooling && score.preference >= preference,
                Goal::Empty => score.preference >= preference,
                Goal::NodeAffinity | Goal::PodAffinity | Goal::Spread(_) => true,
            };
            (is_gain && score.node != source && self.may_receive(score.node, source, &load, goal)).then_some(cooling)
        };
        let cooling_by = |score: &NodeScore| {
            cooling_on_any_node(score).filter(|_| goal.is_for_a_rule() || self.may_fill(score.node, source, goal))
        };

        let scheduler_name = replacement.spec.scheduler_name();
        if !self.cluster.scheduler().has_profile(scheduler_name) {
            return Err(Hold::UnknownScheduler(scheduler_name.into()));
        }
        if !(self.situation.is_ours)(scheduler_name) {
            let best = scores.iter().map(|score| score.total).max().ok_or(Hold::NoBetterNode)?;
            let best: Vec<&NodeScore> = scores.iter().filter(|score| score.total == best).collect();
            let coolings: Option<Vec<f32>> = best.iter().map(|score| cooling_by(score)).collect();
            let coolings = coolings.ok_or_else(|| Hold::OtherScheduler(scheduler_name.into()))?;
            let cooling = coolings.into_iter().fold(f32::INFINITY, f32::min);
            return Ok(Destination {
                nodes: best.iter().map(|score| score.node).collect(),
                holds_room: false,
                cooling,
            });
        }
        let mut options: Vec<(f32, &NodeScore)> = scores.iter().filter_map(|it| Some((cooling_by(it)?, it))).collect();
        let Some(cooling) = options.iter().map(|(cooling, _)| *cooling).reduce(f32::max) else {
            let spares_a_node = *goal != Goal::Empty && scores.iter().any(|score| cooling_on_any_node(score).is_some());
            return Err(if spares_a_node { Hold::SparesNode } else { Hold::NoBetterNode });
        };
        // For a rule, the scheduler's own scores know best which node mends it.
        let enough = if matches!(goal, Goal::Cool(..)) { NEARLY_BEST * cooling } else { f32::NEG_INFINITY };
        options.sort_by(|(one_cooling, one), (other_cooling, other)| {
            let by_enough = other_cooling.min(enough).total_cmp(&one_cooling.min(enough));
            by_enough.then(other.total.cmp(&one.total)).then(other_cooling.total_cmp(one_cooling))
        });
        let nodes = self.one_of_each_sort(&pod, options.iter().map(|(_, score)| score.node));
        Ok(Destination { nodes, holds_room: true, cooling })
    }

    fn may_receive(&self, node: NodeId, source: NodeId, load: &Load, goal: &Goal) -> bool {
        let scheduler = self.cluster.scheduler();
        let name = scheduler.node_name(node);
        let starved = |heat: &Heat| (matches!(goal, Goal::Cool(..)) && heat.is_starved(source)).then_some(source);
        self.heat.as_ref().is_none_or(|heat| heat.can_take(node, load, starved(heat)))
            && scheduler.node(name).is_some_and(|node| is_in_play(node))
            && self.tally.allows_node(name, self.situation)
    }

    /// The first of the nodes in each combination of the domains that the pod is spread over. The others would fare alike.
    fn one_of_each_sort(&self, pod: &Pod, nodes: impl Iterator<Item = NodeId>) -> Vec<NodeId> {
        let scheduler = self.cluster.scheduler();
        let domains_of = |node: NodeId| -> Vec<Option<&Str>> {
            let labels = scheduler.node(scheduler.node_name(node)).map(|node| &node.meta.labels);
            let keys = pod.spec.topology_spread_constraints.iter().map(|it| it.topology_key.as_str());
            keys.chain([plimsoll_model::ZONE_LABEL]).map(|key| labels?.get(key)).collect()
        };
        let mut seen = HashSet::default();
        nodes.filter(|node| seen.insert(domains_of(*node))).take(MAX_PLAYED).collect()
    }

    /// Plays the move, and keeps it if it lowers the cluster's measure.
    pub(crate) fn play(&mut self, index: PodIndex, destination: &Destination, goal: &Goal) -> Result<(), Hold> {
        let pod = self.cluster[index].pod.clone();
        let (source, workload) = self.node_of(index).zip(self.cluster[index].workload).ok_or(Hold::NoBetterNode)?;
        let load = self.load_of(index);
        let kin = self.cluster[workload].pods().map(|pod| self.cluster[pod].pod.meta.created_at);
        let newest_pod_at = kin.max().flatten().unwrap_or(0);

        let mut verdict = Err(Hold::NoBetterNode);
        if destination.holds_room {
            for &node in &destination.nodes {
                verdict = self.play_to(index, node, goal, true).map(|()| node);
                if verdict.is_ok() {
                    break;
                }
            }
        } else {
            let nodes = self.one_of_each_sort(&pod, destination.nodes.iter().copied());
            for (place, &node) in nodes.iter().enumerate().rev() {
                verdict = self.play_to(index, node, goal, place == 0).map(|()| node).map_err(|hold| match hold {
                    Hold::NoBetterNode => Hold::OtherScheduler(pod.spec.scheduler_name().into()),
                    hold => hold,
                });
                if verdict.is_err() {
                    break;
                }
            }
        }
        let node = verdict?;
        if let Some(heat) = &mut self.heat {
            heat.shift(&load, source, node);
        }
        let [from, to] = [source, node].map(|node| self.cluster.scheduler().node_name(node).clone());
        let workload = self.cluster[workload].id.clone();
        self.tally.add(&workload, [&from, &to], self.situation.pace);
        let holds_room = destination.holds_room;
        self.plan.moves.push(PlannedMove {
            index,
            pod,
            workload,
            from,
            to,
            holds_room,
            goal: goal.clone(),
            newest_pod_at,
        });
        Ok(())
    }

    /// Plays the move to one node. It is undone unless it holds up and `is_kept`.
    fn play_to(&mut self, index: PodIndex, node: NodeId, goal: &Goal, is_kept: bool) -> Result<(), Hold> {
        let to = self.cluster.scheduler().node_name(node).clone();
        let before = self.rules.faults_around(self.cluster, index);
        let followers = self.rules.content_followers(self.cluster, index);
        let checkpoint = self.cluster.checkpoint();
        let verdict = match self.cluster.evict_and_replace(index, Some(&to)) {
            Err(MoveFailure::Denied(_)) => Err(Hold::Budget),
            Err(MoveFailure::Refused(rejection)) => Err(Hold::Refused(rejection.to_string())),
            Ok(replacement) if self.cluster[replacement].state.node() == Some(&to) => {
                let after = self.rules.faults_around(self.cluster, replacement);
                if goal.is_for_a_rule() && after >= before {
                    Err(Hold::NoBetterNode)
                } else if after.breaks_more_than(before)
                    || followers.into_iter().any(|pod| broken_affinity(self.cluster, pod).is_some())
                {
                    Err(Hold::HarmsOthers)
                } else {
                    Ok(replacement)
                }
            }
            Ok(_) | Err(MoveFailure::NoPlace) => Err(Hold::NoBetterNode),
        };
        match verdict {
            Ok(replacement) if is_kept => {
                self.cluster.keep(checkpoint);
                self.rules.handle_replacement(self.cluster, replacement);
            }
            _ => self.cluster.roll_back(checkpoint),
        }
        verdict.map(|_| ())
    }
}

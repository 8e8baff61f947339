//! One pass over the cluster: it mends rules, then cools nodes, and then empties them.

use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::{Cluster, PodIndex, WorkloadIndex};
use plimsoll_load::{Amounts, Forecast};
use plimsoll_model::{Move, MovePhase, NodeHealth, Pod, RebalancePolicySpec, Str};
use plimsoll_scheduler::NodeId;

use crate::guards::{self, REMEMBERED_SECONDS, Tally, is_in_play};
use crate::heat::{Heat, is_sampled_hot};
use crate::plan::{Goal, Hold, Plan};
use crate::rules::{Rules, broken_affinity, skews_of};
use crate::trial::Mover;

/// So many moves a pod and day are usual. More raise the margin for heat.
const USUAL_MOVES_PER_POD_DAY: f32 = 0.62;
/// A smaller cluster has the allowance of one with this many pods, as one hot node may need several moves.
const FEWEST_PODS: usize = 200;
/// Of a hot node's pods, so many are tried for each move: those whose leaving would cool it most.
const MAX_TRIED: usize = 12;
/// Replicas mostly fare alike, so more of one workload would only hide the others.
const MAX_TRIED_OF_A_WORKLOAD: usize = 3;
/// A sample stands for at most this long.
const MAX_SAMPLE_SECONDS: i64 = 60;
/// A kubelet's sample may cover this much time before it is seen.
const SAMPLE_WINDOW_SECONDS: i64 = 30;

/// All that one pass goes by, besides the cluster.
pub struct Situation<'a> {
    /// The settings.
    pub policy: &'a RebalancePolicySpec,
    /// The present time.
    pub now: i64,
    /// What nodes and pods use. Without it, no node is cooled.
    pub usage: Option<&'a Usage<'a>>,
    /// The moves of the last [`REMEMBERED_SECONDS`], whether they have ended or not.
    pub past: &'a [Arc<Move>],
    /// Says whether the scheduler of this name is Plimsoll, and so holds room.
    pub is_ours: &'a dyn Fn(&str) -> bool,
    /// Which moves are asked for.
    pub pace: Pace,
}

/// Guesses whether Plimsoll runs the scheduler of this name, for a driver that cannot know. Only Plimsoll has LoadAware.
pub fn is_plimsolls(scheduler: &str, profiles: &plimsoll_scheduler::Profiles) -> bool {
    profiles.uses(scheduler, plimsoll_scheduler::Plugin::LoadAware)
}

/// What nodes and pods use.
pub struct Usage<'a> {
    /// The nodes' samples, and what is expected of each workload.
    pub forecast: &'a Forecast,
    /// Gives a pod's own sample, in millicores and bytes.
    pub of_pod: &'a dyn Fn(PodIndex, &Pod) -> Option<Amounts>,
    /// A node whose sample is older is not known.
    pub max_age: Duration,
}

/// Which moves a pass plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Those that can start at once, which is one for each workload. A node must have stayed hot over earlier passes.
    Now,
    /// All that the limits allow in an hour, if the load stays as it is.
    Hour,
}

/// Plans moves. It remembers only for how long each node has been hot, and since when.
#[derive(Default)]
pub struct Rebalancer {
    hot_seconds: HashMap<Str, i64>,
    /// The latest time at which a pod may have been moved off each node.
    left_at: HashMap<Str, i64>,
    last_pass: Option<i64>,
}

impl Rebalancer {
    /// Plans the next moves, and leaves the cluster as it was. That must be at rest.
    pub fn pass(&mut self, cluster: &mut Cluster, situation: &Situation<'_>) -> Plan {
        let hot = self.hot_nodes(cluster, situation);
        let is_unmeasured = |name: &Str| {
            situation.usage.is_some_and(|usage| usage.forecast.node(name).is_none_or(|it| it.age > usage.max_age))
        };
        let healthy = cluster.nodes().filter(|node| node.health == NodeHealth::Ready).map(|node| &node.meta.name);
        let unmeasured: Vec<Str> = healthy.filter(|name| is_unmeasured(name)).cloned().collect();
        let pause = guards::pause(cluster, situation, unmeasured.len());
        let plan = Plan { pause, unmeasured, ..Plan::default() };
        if pause.is_some() {
            return plan;
        }
        cluster.trial(|cluster| {
            let in_play = cluster.nodes().filter(|node| is_in_play(node));
            let mut pods: Vec<PodIndex> = in_play.flat_map(|node| cluster.pods_on(&node.meta.name)).collect();
            pods.retain(|pod| cluster[*pod].state.is_running() && !cluster[*pod].is_terminating());
            let n_pods_at_start = cluster.pods().len();
            let mut mover = Mover {
                rules: Rules::of(cluster, &pods),
                heat: None,
                tally: Tally::of(situation),
                move_rate: move_rate(situation, pods.len()),
                n_pods_at_start,
                emptied: HashSet::default(),
                cannot_be_emptied: HashSet::default(),
                is_held: HashSet::default(),
                cluster,
                situation,
                plan,
            };
            mover.mend_affinities(&pods);
            mover.mend_spreads();
            mover.cool(&hot);
            mover.empty_nodes();
            // A node that is of little use but has to stay may as well take pods.
            if !mover.cannot_be_emptied.is_empty() {
                mover.cool(&hot);
            }
            mover.finish(&hot)
        })
    }

    /// The nodes that have been hot for as long as the policy asks.
    fn hot_nodes(&mut self, cluster: &Cluster, situation: &Situation<'_>) -> Vec<NodeId> {
        let since_last = self.last_pass.replace(situation.now).map_or(0, |last| situation.now - last);
        let earlier = std::mem::take(&mut self.hot_seconds);
        let Some(usage) = situation.usage else { return Vec::new() };
        // A sample from the time of a move still has the pod, so the count starts again after it.
        self.left_at.retain(|_, time| *time + REMEMBERED_SECONDS > situation.now);
        for record in situation.past {
            let time = if record.status.phase.has_ended() { record.spec.planned_at.0 } else { situation.now };
            let left_at = self.left_at.entry(record.spec.from.clone()).or_insert(time);
            *left_at = time.max(*left_at);
        }
        let shows_last_move = |name: &Str| {
            let age = usage.forecast.node(name).map_or(0, |sample| sample.age.as_secs() as i64);
            self.left_at.get(name).is_none_or(|time| time + SAMPLE_WINDOW_SECONDS <= situation.now - age)
        };
        let mut hot = Vec::new();
        for (id, node) in cluster.scheduler().nodes() {
            let name = &node.meta.name;
            if is_in_play(node) && shows_last_move(name) && is_sampled_hot(cluster, name, usage, situation.policy) {
                let seconds = earlier.get(name).copied().unwrap_or(0) + since_last.clamp(0, MAX_SAMPLE_SECONDS);
                self.hot_seconds.insert(name.clone(), seconds);
                if situation.pace == Pace::Hour || seconds >= situation.policy.hot_for_seconds.into() {
                    hot.push(id);
                }
            }
        }
        hot
    }
}

/// The moves of the last hours, as a multiple of the usual number.
fn move_rate(situation: &Situation<'_>, n_pods: usize) -> f32 {
    let counts = |record: &&Arc<Move>| {
        record.status.phase != MovePhase::Cancelled && record.spec.planned_at.0 + REMEMBERED_SECONDS > situation.now
    };
    let per_day = situation.past.iter().filter(counts).count() as f32 * 86_400.0 / REMEMBERED_SECONDS as f32;
    per_day / n_pods.max(FEWEST_PODS) as f32 / USUAL_MOVES_PER_POD_DAY
}

impl Mover<'_> {
    fn mend_affinities(&mut self, pods: &[PodIndex]) {
        for &pod in pods {
            // Of two pods that must keep apart, the second is found in order once the first has gone.
            if self.cluster[pod].state.is_running()
                && let Some(goal) = broken_affinity(self.cluster, pod)
                && let Err(hold) = self.try_move(pod, &goal)
            {
                self.hold(pod, goal, hold);
            }
        }
    }

    fn mend_spreads(&mut self) {
        for (workload, example) in self.rules.spreads().to_vec() {
            while self.mend_spread_once(workload, &example) {}
        }
    }

    /// Moves one pod out of a domain that has too many. Returns whether it could.
    fn mend_spread_once(&mut self, workload: WorkloadIndex, example: &Pod) -> bool {
        for skew in skews_of(self.cluster, example) {
            let goal = Goal::Spread(skew.topology_key);
            let mut pods: Vec<(PodIndex, NodeId)> = Vec::new();
            for pod in self.cluster[workload].pods().filter(|pod| self.is_original(*pod)) {
                pods.extend(self.node_of(pod).filter(|node| skew.crowded.contains(*node)).map(|node| (pod, node)));
            }
            // A pod from a hot node does two things with one move.
            let heat = self.heat();
            let heat_of = |node: NodeId| heat.map_or(0.0, |heat| heat.of_node(node));
            pods.sort_by(|(_, one), (_, other)| heat_of(*other).total_cmp(&heat_of(*one)));
            let mut first_hold = None;
            for (pod, _) in pods.into_iter().take(MAX_TRIED) {
                match self.try_move(pod, &goal) {
                    Ok(()) => return true,
                    Err(hold) => _ = first_hold.get_or_insert((pod, hold)),
                }
            }
            if let Some((pod, hold)) = first_hold {
                self.hold(pod, goal, hold);
            }
        }
        false
    }

    fn cool(&mut self, nodes: &[NodeId]) {
        if nodes.is_empty() {
            return;
        }
        let mut nodes = nodes.to_vec();
        let Some(heat) = self.heat() else { return };
        nodes.sort_by(|one, other| heat.of_node(*other).total_cmp(&heat.of_node(*one)));
        for node in nodes {
            while self.cool_once(node) {}
        }
    }

    /// Makes the one move off a hot node that cools the cluster most, so that few are needed. Returns whether it could.
    fn cool_once(&mut self, node: NodeId) -> bool {
        let Some((resource, percent)) = self.heat().and_then(|heat| heat.hottest(node)) else { return false };
        let goal = Goal::Cool(resource, percent);
        let mut pods = Vec::new();
        for pod in self.cluster.pods_on(self.cluster.scheduler().node_name(node)) {
            let load = self.load_of(pod);
            let relief = -self.heat.as_ref().map_or(0.0, |heat: &Heat| heat.change(node, &load, -1.0));
            if relief >= self.least_cooling(node, &load) && self.is_original(pod) && !self.cluster[pod].is_terminating()
            {
                pods.push((relief, pod));
            }
        }
        pods.sort_by(|(one, _), (other, _)| other.total_cmp(one));

        let mut options = Vec::new();
        let mut holds: Vec<(PodIndex, Hold)> = Vec::new();
        let mut tried: Vec<Option<WorkloadIndex>> = Vec::new();
        let mut best = 0.0;
        for (relief, pod) in pods {
            if relief <= best || tried.len() == MAX_TRIED {
                break;
            }
            let workload = self.cluster[pod].workload;
            if tried.iter().filter(|it| **it == workload).count() == MAX_TRIED_OF_A_WORKLOAD {
                continue;
            }
            let found = self.check(pod).and_then(|()| {
                let found = self.find_destination(pod, &goal);
                // A budget says no before any node is scored, which costs little.
                if !matches!(found, Err(Hold::Budget)) {
                    tried.push(workload);
                }
                found
            });
            match found {
                Ok(destination) => {
                    best = f32::max(best, destination.cooling);
                    options.push((pod, destination));
                }
                Err(hold) => holds.push((pod, hold)),
            }
        }
        options.sort_by(|(_, one), (_, other)| other.cooling.total_cmp(&one.cooling));
        for (pod, destination) in options {
            match self.play(pod, &destination, &goal) {
                Ok(()) => return true,
                Err(hold) => holds.push((pod, hold)),
            }
        }
        for (pod, hold) in holds {
            self.hold(pod, goal.clone(), hold);
        }
        false
    }
}

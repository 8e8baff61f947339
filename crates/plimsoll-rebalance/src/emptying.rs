//! Empties the nodes that are little used, so that a node autoscaler can remove them, and keeps pods off such nodes.

use plimsoll_cluster::PodIndex;
use plimsoll_model::{CPU, MEMORY, NODE_POOL_LABEL, Node};
use plimsoll_scheduler::NodeId;

use crate::guards::is_in_play;
use crate::pass::{Pace, Situation};
use crate::plan::{Goal, Hold};
use crate::trial::Mover;

/// One pass tries to empty at most so many nodes.
const MAX_NODES_TRIED: usize = 50;

impl Mover<'_> {
    /// The larger of the shares of its CPU and its memory that are requested, in percent.
    fn fill_of(&self, node: NodeId) -> i64 {
        let usage = self.cluster.scheduler().usage(node);
        let percents = usage.iter().filter(|it| it.resource == CPU || it.resource == MEMORY);
        percents.map(|it| it.requested.saturating_mul(100) / it.allocatable.max(1)).max().unwrap_or(0)
    }

    fn movable_pods_on(&self, node: NodeId) -> Vec<PodIndex> {
        let mut pods = self.cluster.pods_on(self.cluster.scheduler().node_name(node));
        pods.retain(|pod| !self.cluster[*pod].pod.belongs_to_its_node() && !self.cluster[*pod].is_terminating());
        pods
    }

    /// Whether a pod may go to this node for heat, or to empty its `source`, without keeping a node alive.
    pub(crate) fn may_fill(&self, node: NodeId, source: NodeId, goal: &Goal) -> bool {
        let scheduler = self.cluster.scheduler();
        let threshold = i64::from(self.situation.policy.empty_below_percent);
        if self.emptied.contains(&node) {
            return false;
        }
        if *goal == Goal::Empty {
            // Pods only go to a fuller node, so two nodes cannot hand them back and forth.
            return (self.fill_of(node), node) > (self.fill_of(source), source)
                && !self.movable_pods_on(node).is_empty();
        }
        let pools = self.cluster.pools();
        // A live model has no pools. There Karpenter's label tells, and Cluster Autoscaler taints what it means to remove.
        let is_autoscaled = |node: &Node| {
            node.meta.labels.get(NODE_POOL_LABEL).is_some()
                || pools.of_node(node).is_some_and(|pool| pools[pool].grows())
        };
        if threshold > 0 {
            let stays = self.cannot_be_emptied.contains(&node)
                || scheduler.node(scheduler.node_name(node)).is_some_and(|it| it.meta.blocks_scale_down);
            return stays || self.fill_of(node) >= threshold;
        }
        !scheduler.node(scheduler.node_name(node)).is_some_and(|node| is_autoscaled(node))
            || !self.movable_pods_on(node).is_empty()
    }

    pub(crate) fn empty_nodes(&mut self) {
        let threshold = i64::from(self.situation.policy.empty_below_percent);
        if threshold == 0 {
            return;
        }
        let nodes =
            self.cluster.scheduler().nodes().filter(|(_, node)| is_in_play(node) && !node.meta.blocks_scale_down);
        let mut nodes: Vec<(i64, NodeId)> = nodes.map(|(id, _)| (self.fill_of(id), id)).collect();
        nodes.retain(|(fill, node)| *fill < threshold && !self.movable_pods_on(*node).is_empty());
        nodes.sort_unstable();
        for (_, node) in nodes.into_iter().take(MAX_NODES_TRIED) {
            let pods = self.movable_pods_on(node);
            // A node that has been given pods in this pass stays.
            if !pods.iter().all(|pod| self.is_original(*pod)) {
                continue;
            }
            if let Err((blocker, hold)) = self.try_to_empty(&pods) {
                if !hold.is_brief() {
                    self.cannot_be_emptied.insert(node);
                }
                let name = self.cluster[blocker].pod.meta.name.clone();
                for &pod in &pods {
                    self.hold(
                        pod,
                        Goal::Empty,
                        if pod == blocker { hold.clone() } else { Hold::NodeStays(name.clone()) },
                    );
                }
                continue;
            }
            self.emptied.insert(node);
            for pod in pods {
                if let Err(hold) = self.try_move(pod, &Goal::Empty) {
                    self.hold(pod, Goal::Empty, hold);
                }
            }
        }
    }

    /// Plays the moves of all these pods, one after another, and undoes them. A node half emptied saves nothing.
    fn try_to_empty(&mut self, pods: &[PodIndex]) -> Result<(), (PodIndex, Hold)> {
        let situation = Situation { pace: Pace::Hour, ..*self.situation };
        self.heat();
        self.cluster.trial(|cluster| {
            let mut mover = Mover {
                cluster,
                situation: &situation,
                rules: self.rules.clone(),
                heat: self.heat.clone(),
                tally: self.tally.clone(),
                move_rate: self.move_rate,
                n_pods_at_start: self.n_pods_at_start,
                emptied: self.emptied.clone(),
                cannot_be_emptied: Default::default(),
                is_held: Default::default(),
                plan: Default::default(),
            };
            pods.iter().try_for_each(|pod| {
                mover.try_move(*pod, &Goal::Empty).map_err(|hold| (*pod, hold))?;
                // The next move would wait for this replacement.
                mover.cluster.make_newest_pod_ready();
                Ok(())
            })
        })
    }
}

//! Finds nodes for the pods that have none in the settled input, by moving the pods that have.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Packer;
use super::place::Nodes;
use crate::packing::ids::{ClassIndex, NodeIndex, NodeSetIndex, PodIndex};
use crate::packing::problem::PodInfo;
use crate::packing::state::Savepoint;

const RETRIES_PER_POD: usize = 60;

/// Pods that agree in both of these fare alike, so one of them can be judged for all.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    class: ClassIndex,
    node_set: NodeSetIndex,
}

impl Likeness {
    fn of(pod: &PodInfo) -> Self {
        Self { class: pod.class, node_set: pod.node_set }
    }
}

impl Packer<'_> {
    /// Places each Pending pod for which moving a few others makes room. Returns false if the count of steps reached
    /// the limit before each had its turn.
    pub(in crate::packing) fn place_pending_one_by_one(&mut self, nodes: Nodes, step_limit: usize) -> bool {
        let problem = self.state.problem;
        let before = self.state.placement().clone();
        // The pods that have only one node to go to come first, and then those of higher priority.
        let mut pending = self.pending_pods_that_could_fit();
        // A pod that belongs to its node is no reason to bring that node back.
        pending.retain(|pod| nodes == Nodes::Fixed || problem.is_movable(*pod));
        pending.sort_by_key(|pod| (problem.is_movable(*pod), Reverse(problem.pods[*pod].unbound.priority())));

        let mut last_failed = None;
        let mut has_placed_any = false;
        let mut has_tried_all = true;
        for pod in pending {
            let likeness = Likeness::of(&problem.pods[pod]);
            if last_failed == Some(likeness) {
                continue;
            }
            // Past the limit, a pod still gets a node on which it fits with no other pod moved.
            let has_steps = self.state.n_steps < step_limit;
            if self.place_all(vec![pod], if has_steps { RETRIES_PER_POD } else { 0 }, nodes) {
                self.state.commit();
                has_placed_any = true;
            } else {
                self.state.roll_back(Savepoint::LAST_COMMIT);
                last_failed = Some(likeness);
                has_tried_all &= has_steps;
            }
        }
        if has_placed_any && !self.state.is_valid() {
            self.state.restore(&before);
        }
        has_tried_all
    }

    /// Tries to pack all pods afresh, with those that are still Pending, until the count of steps reaches the limit.
    /// If that never succeeds, the placement is left as it was.
    pub(in crate::packing) fn place_all_pending(&mut self, step_limit: usize) {
        let mut pods = self.pending_pods_that_could_fit();
        pods.retain(|pod| self.state.problem.is_movable(*pod));
        if pods.is_empty() {
            return;
        }
        pods.extend(self.state.placed_movable_pods());
        if self.exceeds_capacity(&pods) {
            return;
        }
        let before = self.state.placement().clone();
        for round in 0.. {
            if self.pack_afresh(&pods, round) && self.state.is_valid() {
                return;
            }
            if self.state.n_steps >= step_limit {
                break;
            }
        }
        self.state.restore(&before);
    }

    /// Returns the pods without a node that would fit on one of their nodes if that had no other movable pod.
    fn pending_pods_that_could_fit(&self) -> Vec<PodIndex> {
        let problem = self.state.problem;
        let mut verdicts = BTreeMap::new();
        let mut pods = Vec::new();
        for (pod, info) in problem.pods.iter_enumerated() {
            if self.state.placement().node_of[pod].is_some() {
                continue;
            }
            let judge =
                || problem.allowed_nodes(pod).iter().any(|node| self.is_large_enough(*node, problem.needs(pod)));
            let could_fit = *verdicts.entry(Likeness::of(info)).or_insert_with(judge);
            if could_fit {
                pods.push(pod);
            }
        }
        pods
    }

    /// Whether the pods need more of some resource than their nodes have together, in all or in one set of nodes.
    fn exceeds_capacity(&self, pods: &[PodIndex]) -> bool {
        let problem = self.state.problem;
        let exceeds = |pods: &[PodIndex], nodes: &[NodeIndex]| {
            problem.demand(pods).iter_enumerated().any(|(resource, demand)| {
                *demand > nodes.iter().map(|node| self.capacity[*node][resource] as f64).sum::<f64>()
            })
        };
        let mut by_node_set = BTreeMap::<NodeSetIndex, Vec<PodIndex>>::new();
        for &pod in pods {
            by_node_set.entry(problem.pods[pod].node_set).or_default().push(pod);
        }
        exceeds(pods, &Vec::from_iter(problem.nodes.indices()))
            || by_node_set.iter().any(|(node_set, pods)| exceeds(pods, &problem.node_sets[*node_set]))
    }
}

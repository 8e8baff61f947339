//! The result of letting a cluster settle.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Key, Node, NodeChoice, Pod, Str, Strategy};
use plimsoll_scheduler::{Failure, Skew, Usage};

use crate::eviction::{Denial, DrainOptions};
use crate::world::{Evacuation, State, World, chosen};
use crate::{Progress, Settings};

#[derive(Clone, Debug)]
pub struct Plan {
    /// The pods that the plan had to place and that exist at its end, in the order of the input.
    pub pods: Vec<PlannedPod>,
    pub workloads: Vec<WorkloadPlan>,
    /// Pods that the input shows on a node, and that are still there at the end.
    pub bound: Vec<PlannedPod>,
    pub refusals: Vec<Refusal>,
    pub preempted: Vec<Preempted>,
    pub rollouts: Vec<Rollout>,
    /// The nodes that failed, and then those that were drained.
    pub disruptions: Vec<Disruption>,
    pub nodes: Vec<NodeLoad>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub struct PlannedPod {
    pub pod: Arc<Pod>,
    /// An index into [`Plan::workloads`].
    pub workload: Option<usize>,
    /// The node's name, or why the pod is Pending at the end.
    pub placement: Result<Str, Arc<Failure>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkloadId {
    pub kind: Str,
    pub key: Key,
}

impl WorkloadId {
    pub(crate) fn of_pod(pod: &Pod) -> Self {
        Self { kind: "Pod".into(), key: pod.meta.key() }
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.key.name)
    }
}

#[derive(Clone, Debug)]
pub struct WorkloadPlan {
    pub id: WorkloadId,
    pub n_bound: usize,
    /// Pods of a StatefulSet that are never made, because one before them does not start.
    pub n_waiting: usize,
}

/// Pods, a claim or a change that the API server would not accept.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub subject: WorkloadId,
    pub n_pods: usize,
    pub message: Arc<str>,
}

#[derive(Clone, Debug)]
pub struct Preempted {
    pub victim: Key,
    pub node: Str,
    pub by: Key,
    /// The workload whose rollout the pod belongs to.
    pub(crate) rollout: Option<usize>,
}

/// What keeps a workload from going further.
#[derive(Clone, Debug)]
pub enum Obstacle {
    Pending(Arc<Pod>, Arc<Failure>),
    /// The API server would not create the next pod.
    Refused(Arc<str>),
    /// The controller waits for a pod that the input shows as not ready.
    Unready(Key),
}

#[derive(Clone, Debug)]
pub struct Rollout {
    /// An index into [`Plan::workloads`].
    pub workload: usize,
    pub end: RolloutEnd,
    pub n_wanted: usize,
    /// On nodes, with the new template.
    pub n_updated: usize,
    pub n_old: usize,
    pub preempted: Vec<Key>,
    /// The required spread constraints that do not hold at the end.
    pub skews: Vec<Skew>,
}

#[derive(Clone, Debug)]
pub enum RolloutEnd {
    Complete,
    Stuck(Obstacle),
    Paused,
    /// It has gone as far as its partition lets it.
    Partitioned,
    /// Its old pods stay until someone deletes them.
    OnDelete,
}

/// What to do to a cluster that has settled. Nodes fail first.
#[derive(Clone, Debug, Default)]
pub struct WhatIf {
    pub fail: Vec<NodeChoice>,
    pub drain: Vec<NodeChoice>,
    pub options: DrainOptions,
}

#[derive(Clone, Debug)]
pub struct Disruption {
    pub node: Str,
    /// As against a failure.
    pub is_drain: bool,
    /// The pods that left. Those that belong to the node are not among them.
    pub moves: Vec<Move>,
    /// The pods that keep a drain from finishing.
    pub blockers: Vec<(Key, Denial)>,
}

#[derive(Clone, Debug)]
pub struct Move {
    pub pod: Arc<Pod>,
    /// `None` if nothing takes its place.
    pub replacement: Option<PlannedPod>,
}

#[derive(Clone, Debug)]
pub struct NodeLoad {
    pub node: Arc<Node>,
    pub usage: Vec<Usage>,
}

impl Plan {
    pub fn n_pending(&self) -> usize {
        self.pods.iter().filter(|pod| pod.placement.is_err()).count()
    }

    /// The pods with no controller that went with a node that failed.
    pub fn n_lost(&self) -> usize {
        let moves = self.disruptions.iter().filter(|it| !it.is_drain).flat_map(|it| &it.moves);
        moves.filter(|it| it.pod.meta.controller.is_none()).count()
    }

    /// Whether everything that the input asks for runs, and every change goes through.
    pub fn is_complete(&self) -> bool {
        self.n_pending() == 0
            && self.refusals.is_empty()
            && self.workloads.iter().all(|workload| workload.n_waiting == 0)
            && self.rollouts.iter().all(|rollout| !matches!(rollout.end, RolloutEnd::Stuck(_)))
            && self.disruptions.iter().all(|it| it.blockers.is_empty())
            && self.n_lost() == 0
    }
}

/// A cluster in which every decision has been made.
pub struct Settled<'a> {
    pub(crate) world: World<'a>,
    /// As they were before any what-if.
    rollouts: Vec<Rollout>,
    evacuations: Vec<(Str, bool, Evacuation)>,
}

/// Creates and places every pod that the input calls for, and plays its rollouts.
pub fn settle<'a>(
    input: &'a Input,
    settings: &'a Settings,
    progress: Progress<'_>,
) -> Result<Settled<'a>, Box<Diagnostic>> {
    let mut world = World::new(input, settings)?;
    world.settle(progress)?;
    world.check_platforms();
    let updated = Vec::from_iter((0..world.workloads.len()).filter(|i| world.workloads[*i].is_updated()));
    let rollouts = updated.into_iter().map(|i| rollout(&mut world, i)).collect();
    Ok(Settled { world, rollouts, evacuations: Vec::new() })
}

fn rollout(world: &mut World<'_>, i: usize) -> Rollout {
    let controller = &world.workloads[i].controller;
    let (spec, n_old, n_wanted) = (controller.spec(), controller.n_old(), controller.n_wanted());
    let updated = controller.replicas().iter().filter(|(_, it)| it.revision == spec.latest && it.node.is_some());
    let (n_updated, newest) = (updated.clone().count(), updated.map(|(index, _)| *index).next_back());
    let is_held = spec.revisions[&spec.latest].template.as_ref() != Some(&spec.workload.template);
    let end = match (world.obstacle(i), spec.workload.rollout) {
        (_, rollout) if rollout.paused && (is_held || n_old > 0) => RolloutEnd::Paused,
        (Some(obstacle), _) => RolloutEnd::Stuck(obstacle),
        _ if n_old == 0 => RolloutEnd::Complete,
        (_, rollout) if rollout.strategy == Strategy::OnDelete => RolloutEnd::OnDelete,
        _ => RolloutEnd::Partitioned,
    };
    let skews = newest.map(|index| world.scheduler.skews(&world.pods[index].pod)).unwrap_or_default();
    let (n_updated, n_old) = if is_held { (0, n_old + n_updated) } else { (n_updated, n_old) };
    let preempted = world.preempted.iter().filter(|it| it.rollout == Some(i)).map(|it| it.victim.clone()).collect();
    Rollout { workload: i, end, n_wanted, n_updated, n_old, preempted, skews }
}

impl Settled<'_> {
    pub fn disrupt(&mut self, what_if: &WhatIf) -> Result<(), Box<Diagnostic>> {
        let world = &mut self.world;
        let (failed, mut drained) =
            (chosen(&world.scheduler, &what_if.fail)?, chosen(&world.scheduler, &what_if.drain)?);
        if failed.is_empty() && drained.is_empty() {
            return Ok(());
        }
        world.end_terminating();
        world.run();
        let lost = world.fail(&failed);
        self.evacuations.extend(failed.iter().zip(lost).map(|(node, it)| (node.meta.name.clone(), false, it)));
        drained.retain(|node| world.scheduler.node(&node.meta.name).is_some());
        let evicted = world.drain_all(&drained, what_if.options);
        self.evacuations.extend(drained.iter().zip(evicted).map(|(node, it)| (node.meta.name.clone(), true, it)));
        Ok(())
    }

    /// `None` for a pod that has gone.
    fn planned(&self, index: usize) -> Option<PlannedPod> {
        let tracked = &self.world.pods[index];
        let placement = match &tracked.state {
            State::Bound { node, .. } => Ok(node.clone()),
            State::Pending(failure) => Err(failure.clone()),
            State::Queued | State::Gone(_) => return None,
        };
        Some(PlannedPod { pod: tracked.pod.clone(), workload: tracked.workload, placement })
    }

    fn disruptions(&self) -> Vec<Disruption> {
        let pods = &self.world.pods;
        let successors = HashMap::from_iter(pods.iter().enumerate().filter_map(|(i, it)| Some((it.replaces?, i))));
        let moved = |index: &usize| {
            let last = std::iter::successors(Some(index), |index| successors.get(index)).last();
            Move { pod: pods[*index].pod.clone(), replacement: last.and_then(|last| self.planned(*last)) }
        };
        let is_movable = |index: &&usize| DrainOptions::default().takes(&pods[**index].pod) != Ok(false);
        let disruption = |(node, is_drain, Evacuation { gone, denied }): &(Str, bool, Evacuation)| Disruption {
            node: node.clone(),
            is_drain: *is_drain,
            moves: gone.iter().filter(is_movable).map(moved).collect(),
            blockers: denied.iter().map(|(index, denial)| (pods[*index].pod.meta.key(), denial.clone())).collect(),
        };
        self.evacuations.iter().map(disruption).collect()
    }

    /// What was assumed of the input.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.world.diagnostics()
    }

    pub fn plan(&self) -> Plan {
        let World { scheduler, workloads, preempted, pods: all, .. } = &self.world;
        let workloads =
            workloads.iter().map(|it| WorkloadPlan { id: it.id.clone(), n_bound: 0, n_waiting: it.n_waiting() });
        let (mut workloads, mut pods, mut bound) = (workloads.collect::<Vec<_>>(), Vec::new(), Vec::new());
        let mut in_order = Vec::from_iter(0..all.len());
        in_order.sort_by_key(|index| all[*index].position);
        for (index, planned) in in_order.into_iter().filter_map(|index| Some((index, self.planned(index)?))) {
            if all[index].is_given {
                planned.workload.inspect(|i| workloads[*i].n_bound += 1);
                bound.push(planned);
            } else {
                pods.push(planned);
            }
        }
        let nodes =
            scheduler.nodes().map(|(id, node)| NodeLoad { node: node.clone(), usage: scheduler.usage(id) }).collect();
        Plan {
            pods,
            workloads,
            bound,
            refusals: self.world.refusals().collect(),
            preempted: preempted.clone(),
            rollouts: self.rollouts.clone(),
            disruptions: self.disruptions(),
            nodes,
            diagnostics: self.diagnostics(),
        }
    }
}

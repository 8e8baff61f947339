//! Lets an input settle, plays drains and failures on it, and reads the plan off the result.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::*;
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Key, Node, NodeChoice, Pod, Str};

use crate::plan::{Disruption, Move, NodeLoad, Plan, PlannedPod, Rollout, WorkloadPlan, Workloads};
use crate::settings::{Progress, Settings, diagnose, unjudged};
use crate::{cost, platforms};

/// Progress is reported once in so many scheduling cycles.
const CYCLES_PER_REPORT: usize = 1024;

/// A cluster in which every pod of the input has been decided, and on which further questions can be asked.
pub struct Settled<'a> {
    pub(crate) recipe: Recipe<'a>,
    pub(crate) cluster: Cluster,
    rollouts: Vec<Rollout>,
    failures: Vec<Evacuation>,
    drains: Vec<Evacuation>,
    diagnostics: Vec<Diagnostic>,
}

/// All that a settled cluster was made from.
pub(crate) struct Recipe<'a> {
    pub(crate) input: &'a Input,
    settings: Settings,
    what_ifs: Vec<WhatIf>,
}

impl<'a> Recipe<'a> {
    /// The time that the flags or a snapshot give, since the Unix epoch, or else that epoch.
    pub(crate) fn time(&self) -> std::time::Duration {
        crate::forecast::stated_time(self.input, &self.settings).map(crate::forecast::since_epoch).unwrap_or_default()
    }

    /// Makes the same cluster again, for another thread. What has worked once does not fail now.
    pub(crate) fn play(&self) -> Option<Settled<'a>> {
        let mut settled = settle(self.input, &self.settings, &mut |_, _| {}).ok()?;
        for what_if in &self.what_ifs {
            settled.disrupt(what_if, &mut |_, _| {}).ok()?;
        }
        Some(settled)
    }

    /// Makes the cluster again as if no node autoscaler had acted so far. They act from then on, if they did before.
    pub(crate) fn play_on_fixed_nodes(&self) -> Option<Settled<'a>> {
        let settings = Settings { has_fixed_nodes: true, ..self.settings.clone() };
        let mut settled = Self { input: self.input, settings, what_ifs: self.what_ifs.clone() }.play()?;
        settled.let_time_pass();
        settled.cluster.set_growth(!self.settings.has_fixed_nodes);
        Some(settled)
    }
}

/// What to do to a cluster that has settled.
#[derive(Clone, Debug, Default)]
pub struct WhatIf {
    /// The nodes that become unreachable. This comes first.
    pub fail: Vec<NodeChoice>,
    /// The nodes that fail and are deleted too.
    pub delete: Vec<NodeChoice>,
    /// The nodes that are drained.
    pub drain: Vec<NodeChoice>,
    /// The flags of the drain.
    pub options: DrainOptions,
}

/// Creates and places every pod that the input calls for, and plays its rollouts.
pub fn settle<'a>(
    input: &'a Input,
    settings: &Settings,
    progress: Progress<'_>,
) -> Result<Settled<'a>, Box<Diagnostic>> {
    let (mut cluster, mut diagnostics) = settings.set_up(input, Staging::All)?;
    while cluster.begin_next_stage() {
        settle_with_progress(&mut cluster, progress);
    }
    diagnostics.extend(platforms::warnings(&mut cluster));
    let updated: Vec<_> = cluster.workloads().filter(|(_, it)| it.is_updated()).map(|(index, _)| index).collect();
    let mut victims = HashMap::<Option<WorkloadIndex>, Vec<Key>>::default();
    for preempted in cluster.preempted() {
        victims.entry(preempted.rollout).or_default().push(preempted.victim.clone());
    }
    let describe = |workload| rollout(&mut cluster, workload, victims.remove(&Some(workload)).unwrap_or_default());
    let rollouts = updated.into_iter().map(describe).collect();
    let recipe = Recipe { input, settings: settings.clone(), what_ifs: Vec::new() };
    Ok(Settled { recipe, cluster, rollouts, failures: Vec::new(), drains: Vec::new(), diagnostics })
}

/// Lets the cluster settle, and tells `progress` how many pods have been tried.
fn settle_with_progress(cluster: &mut Cluster, progress: Progress<'_>) {
    let mut n_cycles = 0;
    while let Some(pod) = cluster.next_pod() {
        cluster.schedule(pod);
        n_cycles += 1;
        if n_cycles % CYCLES_PER_REPORT == 0 {
            progress(n_cycles, n_cycles + cluster.n_queued());
        }
    }
}

fn rollout(cluster: &mut Cluster, workload: WorkloadIndex, preempted: Vec<Key>) -> Rollout {
    let status = cluster.rollout_status(workload);
    let newest_pod = status.newest_pod.map(|pod| cluster[pod].pod.clone());
    let skews = newest_pod.map(|pod| cluster.scheduler_for_questions().skews(&pod)).unwrap_or_default();
    Rollout {
        workload,
        end: status.end,
        n_wanted: status.n_wanted,
        n_updated: status.n_updated,
        n_old: status.n_old,
        preempted,
        skews,
    }
}

impl Settled<'_> {
    /// Lets terminating pods finish and tolerations run out, as they will have by the time of any further change.
    pub(crate) fn let_time_pass(&mut self) {
        self.cluster.let_time_pass();
        self.cluster.settle();
    }

    /// Fails and drains nodes. It is an error if a name or a label selects none.
    pub fn disrupt(&mut self, what_if: &WhatIf, progress: Progress<'_>) -> Result<(), Box<Diagnostic>> {
        let choose = |choices| self.cluster.choose_nodes(choices).map_err(|error| diagnose(&error, self.recipe.input));
        let failed = choose(&what_if.fail)?;
        let deleted = choose(&what_if.delete)?;
        let drained = choose(&what_if.drain)?;
        if failed.is_empty() && deleted.is_empty() && drained.is_empty() {
            return Ok(());
        }
        self.recipe.what_ifs.push(what_if.clone());
        self.let_time_pass();
        for choice in what_if.fail.iter().chain(&what_if.delete) {
            self.cluster.lose_zone(choice);
        }
        self.failures.extend(self.cluster.delete_nodes(&self.as_they_are(&deleted)));
        self.failures.extend(self.cluster.fail_nodes(&self.as_they_are(&failed)));
        settle_with_progress(&mut self.cluster, progress);
        let drained = self.as_they_are(&drained);
        self.drains.extend(Drain::run(&mut self.cluster, &drained, what_if.options, progress));
        Ok(())
    }

    /// The present versions of those of the nodes that are still there.
    fn as_they_are(&self, nodes: &[Arc<Node>]) -> Vec<Arc<Node>> {
        nodes.iter().filter_map(|node| self.cluster.scheduler().node(&node.meta.name)).cloned().collect()
    }

    /// What the answers so far could not cover.
    pub fn unjudged(&self) -> Vec<Unjudged> {
        let mut unjudged = unjudged(self.recipe.input, &self.cluster);
        for rollout in &self.rollouts {
            if let RolloutEnd::Stuck(Obstacle::Unready(pod)) = &rollout.end {
                let subject = self.cluster[rollout.workload].id.clone();
                unjudged.push(Unjudged { subject, doubt: Doubt::Unready(pod.name.clone()) });
            }
        }
        unjudged
    }

    /// The cluster as it is now.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// What may surprise about the input and the decisions.
    pub fn remarks(&self) -> Vec<Remark> {
        [self.cluster.remarks_on_input(), self.cluster.remarks_on_decisions()].concat()
    }

    /// Other warnings about the input.
    pub fn diagnostics(&self) -> &[Diagnostic] {
        &self.diagnostics
    }

    /// The state of the cluster, as the answer of `plan`.
    pub fn plan(&self) -> Plan {
        let cluster = &self.cluster;
        let mut workloads = Vec::new();
        for (_, workload) in cluster.workloads() {
            workloads.push(WorkloadPlan { id: workload.id.clone(), n_bound: 0, n_waiting: workload.n_waiting() });
        }
        let mut in_order: Vec<PodIndex> = cluster.pods().map(|(index, _)| index).collect();
        in_order.sort_by_key(|index| cluster[*index].position);
        let mut pods = Vec::new();
        let mut bound = Vec::new();
        for index in in_order {
            let Some(planned) = self.planned(index) else { continue };
            if !cluster[index].is_given {
                pods.push(planned);
                continue;
            }
            if let Some(workload) = planned.workload {
                workloads[workload.get()].n_bound += 1;
            }
            bound.push(planned);
        }
        let scheduler = cluster.scheduler();
        Plan {
            pods,
            bound,
            workloads: Workloads(workloads),
            refusals: cluster.refusals().collect(),
            stalled: self.stalled(),
            lost: self.lost(),
            unjudged: self.unjudged(),
            preempted: cluster.preempted().to_vec(),
            rollouts: self.rollouts.clone(),
            disruptions: self.disruptions(),
            nodes: scheduler
                .nodes()
                .map(|(id, node)| NodeLoad { node: node.clone(), usage: scheduler.usage(id) })
                .collect(),
            nodes_added: cluster.added_nodes().to_vec(),
            costs: cost::by_pool(self.recipe.input, cluster),
            remarks: self.remarks(),
            diagnostics: self.diagnostics.clone(),
        }
    }

    /// The pod with its node or its failure. It is `None` for a pod that has gone or has stopped.
    fn planned(&self, index: PodIndex) -> Option<PlannedPod> {
        let pod = &self.cluster[index];
        let placement = match &pod.state {
            PodState::Bound { node, .. } => Ok(node.clone()),
            PodState::Pending(failure) => Err(failure.clone()),
            PodState::Stalled { node, stall } if !pod.is_given && matches!(**stall, Stall::MultiAttach { .. }) => {
                Ok(node.clone())
            }
            PodState::Untried | PodState::Stalled { .. } | PodState::Gone { .. } => return None,
        };
        Some(PlannedPod { pod: pod.pod.clone(), workload: pod.workload, placement })
    }

    fn stalled(&self) -> Vec<StalledPod> {
        let cluster = &self.cluster;
        let matters = |index: PodIndex, pod: &ClusterPod| match pod.workload {
            Some(owner) if cluster[owner].shortfall() == 0 && cluster[owner].n_to_replace() == 0 => false,
            // A pod that has been replaced is in nobody's way, unless its controller waits for it.
            Some(owner) if pod.state.is_stuck_terminating() => {
                matches!(cluster.obstacle(owner), Some(Obstacle::Stalled(_))) || cluster[owner].has_pod(index)
            }
            Some(_) => true,
            None => !pod.is_given && !pod.state.is_stuck_terminating() && !self.has_failed_with_node(index),
        };
        let stalled = cluster.pods().filter(|(index, pod)| pod.state.stall().is_some() && matters(*index, pod));
        stalled.filter_map(|(index, _)| cluster.stalled(index)).collect()
    }

    fn lost(&self) -> Vec<Arc<Pod>> {
        let evicted = self.cluster.evicted_by_taints().iter().filter(|pod| !self.has_failed_with_node(**pod));
        evicted.map(|pod| self.cluster[*pod].pod.clone()).collect()
    }

    fn has_failed_with_node(&self, pod: PodIndex) -> bool {
        self.failures.iter().any(|failure| failure.gone.binary_search(&pod).is_ok())
    }

    fn disruptions(&self) -> Vec<Disruption> {
        let cluster = &self.cluster;
        let successors: HashMap<PodIndex, PodIndex> =
            cluster.pods().filter_map(|(index, pod)| Some((pod.replaces?, index))).collect();
        // A replacement may have been preempted or evicted in its turn.
        let drained: HashSet<&Str> = self.drains.iter().map(|drain| &drain.node).collect();
        let follow = |first: &PodIndex| {
            let last = std::iter::successors(Some(first), |index| successors.get(index)).last().unwrap_or(first);
            let state = &cluster[*last].state;
            Move {
                pod: cluster[*first].pod.clone(),
                replacement: self.planned(*last).filter(|_| last != first),
                stall: state.stall().cloned(),
                returns: state.is_running() && last != first && state.node().is_some_and(|node| drained.contains(node)),
            }
        };
        let describe = |evacuation: &Evacuation, is_drain: bool| Disruption {
            node: evacuation.node.clone(),
            is_drain,
            moves: evacuation.gone.iter().filter(|pod| !cluster[**pod].pod.belongs_to_its_node()).map(follow).collect(),
            blockers: evacuation.denied.iter().map(|(pod, why)| (cluster[*pod].pod.meta.key(), why.clone())).collect(),
        };
        let failures = self.failures.iter().map(|evacuation| describe(evacuation, false));
        failures.chain(self.drains.iter().map(|evacuation| describe(evacuation, true))).collect()
    }
}

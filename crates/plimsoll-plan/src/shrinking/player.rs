//! Plays a change of the fleet in a trial, and mends one that does not work.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::{AddedNode, Cluster, Drain, DrainOptions, Evacuation, PodIndex, WorkloadIndex};
use plimsoll_model::{CONTROL_PLANE_LABEL, CPU, Node, Object, Str};
use plimsoll_pools::Price;

use crate::settings::Progress;

/// A pod with no controller would be lost, so its node stays.
const OPTIONS: DrainOptions = DrainOptions { force: false, delete_emptydir_data: true };
/// A search may make so many changes to the cluster, and so many more for each pod if it may add nodes.
const MIN_EFFORT: usize = 250_000;
const EFFORT_PER_POD: usize = 25;
/// Steps get further nodes after at most so many plays.
const MAX_ADDITIONS: usize = 5;

/// A change of the fleet.
#[derive(Clone, Default)]
pub(super) struct Steps {
    pub(super) added: Vec<AddedNode>,
    pub(super) drained: Vec<Arc<Node>>,
}

impl Steps {
    /// Adds the nodes, and then drains the others as `plan --drain` does.
    pub(super) fn play(&self, cluster: &mut Cluster) -> Vec<Evacuation> {
        for added in &self.added {
            cluster.add_node(added.pool, added.node.clone());
        }
        cluster.settle();
        cluster.resume_waiting();
        Drain::run(cluster, &self.drained, OPTIONS, &mut |_, _| {})
    }
}

/// How some steps have ended.
#[derive(Default)]
pub(super) struct Outcome {
    /// The nodes that the pools have added on the way.
    pub(super) further: Vec<AddedNode>,
    /// The nodes that cannot be drained, however much room there is.
    blocked: Vec<Str>,
    /// The nodes of which some pod has found no other place, in the order of the drain.
    pub(super) short: Vec<Str>,
}

impl Outcome {
    fn is_good(&self) -> bool {
        self.blocked.is_empty() && self.short.is_empty()
    }
}

/// Plays steps on a cluster, which it leaves as it was, and counts the effort.
pub(super) struct Player<'a> {
    pub(super) cluster: &'a mut Cluster,
    may_add: bool,
    progress: Progress<'a>,
    effort: usize,
    max_effort: usize,
}

impl<'a> Player<'a> {
    pub(super) fn new(cluster: &'a mut Cluster, may_add: bool, progress: Progress<'a>) -> Self {
        let max_effort = MIN_EFFORT + if may_add { EFFORT_PER_POD * cluster.pods().len() } else { 0 };
        Self { may_add: may_add && cluster.grows(), cluster, progress, effort: 0, max_effort }
    }

    pub(super) fn is_spent(&self) -> bool {
        self.effort >= self.max_effort
    }

    pub(super) fn is_half_spent(&self) -> bool {
        self.effort >= self.max_effort / 2
    }

    /// What an hour of the fleet costs after the steps.
    pub(super) fn price_after(&self, steps: &Steps) -> Price {
        let drained: HashSet<&Str> = steps.drained.iter().map(|node| &node.meta.name).collect();
        let kept = self.cluster.nodes().filter(|node| !drained.contains(&node.meta.name));
        kept.map(|node| self.cluster.pools().price_of(node)).chain(steps.added.iter().map(|added| added.price)).sum()
    }

    /// How much less an hour costs after the steps.
    pub(super) fn saving(&self, steps: &Steps) -> f64 {
        let removed: f64 = steps.drained.iter().map(|node| self.cluster.pools().price_of(node).hourly).sum();
        removed - steps.added.iter().map(|added| added.price.hourly).sum::<f64>()
    }

    /// The pods that a drain of the node would move.
    pub(super) fn movable_pods(&self, node: &Node) -> Vec<PodIndex> {
        let mut pods = self.cluster.pods_on(&node.meta.name);
        pods.retain(|pod| !self.cluster[*pod].pod.belongs_to_its_node());
        pods
    }

    pub(super) fn requested_cpu(&self, node: &Node) -> i64 {
        self.movable_pods(node).into_iter().map(|pod| self.cluster[pod].pod.spec.requests().amount(CPU)).sum()
    }

    /// Takes out the nodes of the control plane, and those with a pod that could not be evicted even as the first.
    pub(super) fn keep_drainable(&mut self, nodes: &mut Vec<Arc<Node>>) {
        let mut verdicts = HashMap::<WorkloadIndex, bool>::default();
        nodes.retain(|node| {
            let pods = self.movable_pods(node);
            let may_go = |pod: PodIndex| {
                let Some(workload) = self.cluster[pod].workload else { return false };
                *verdicts.entry(workload).or_insert_with(|| self.cluster.trial(|it| it.request_eviction(pod).is_ok()))
            };
            let is_worker = node.meta.labels.get(CONTROL_PLANE_LABEL).is_none();
            is_worker && !node.is_unreachable() && pods.into_iter().all(may_go)
        });
    }

    /// Takes out the last nodes of each pool that would fall below its least size.
    fn keep_above_minimum(&self, drained: &mut Vec<Arc<Node>>) {
        let pools = self.cluster.pools();
        let spare =
            pools.iter().map(|(index, pool)| self.cluster.pool_usage(index).n_nodes.saturating_sub(pool.min_nodes));
        let mut n_spare: Vec<u32> = spare.collect();
        drained.retain(|node| {
            let Some(pool) = pools.of_node(node) else { return true };
            n_spare[pool.get()].checked_sub(1).map(|fewer| n_spare[pool.get()] = fewer).is_some()
        });
    }

    /// Mends the steps until they work as they stand. Nodes that cannot be drained stay, and any that lack are added.
    pub(super) fn carry_out(&mut self, mut steps: Steps) -> Option<Steps> {
        self.keep_above_minimum(&mut steps.drained);
        let mut n_additions = 0;
        while !steps.drained.is_empty() {
            // Each new node changes the scheduler's choices, so on a large cluster some pod may lack one every time.
            let may_add = self.may_add && n_additions < if self.is_spent() { 2 } else { MAX_ADDITIONS };
            let outcome = self.judge(may_add, |cluster| steps.play(cluster), steps.added.len());
            if outcome.is_good() && outcome.further.is_empty() {
                return Some(steps);
            }
            // The nodes that stay make room, so the first half of those that were short may go after all.
            let staying: HashSet<&Str> =
                outcome.blocked.iter().chain(&outcome.short[outcome.short.len() / 2..]).collect();
            steps.drained.retain(|node| !staying.contains(&node.meta.name));
            if outcome.is_good() {
                n_additions += 1;
                steps.added.extend(outcome.further);
            }
        }
        None
    }

    /// The steps with one more node to drain, and with what the pools add for that, if they then work.
    pub(super) fn also_drain(&mut self, steps: &Steps, node: &Arc<Node>) -> Option<Steps> {
        if steps.drained.iter().any(|drained| drained.meta.name == node.meta.name) {
            return None;
        }
        let mut longer = steps.clone();
        longer.drained.push(node.clone());
        self.keep_above_minimum(&mut longer.drained);
        if longer.drained.len() == steps.drained.len() { None } else { self.complete(longer) }
    }

    /// The steps with what the pools add to make them work, if they can be made to with no node staying.
    pub(super) fn complete(&mut self, mut steps: Steps) -> Option<Steps> {
        for _ in 0..MAX_ADDITIONS {
            let outcome = self.judge(self.may_add, |cluster| steps.play(cluster), steps.added.len());
            if !outcome.is_good() {
                return None;
            } else if outcome.further.is_empty() {
                return Some(steps);
            }
            steps.added.extend(outcome.further);
        }
        None
    }

    /// What the pools would add if all the pods of these nodes were Pending at once. It asks no budget.
    pub(super) fn replace_at_once(&mut self, nodes: &[Arc<Node>], max_node_cpu: Option<i64>) -> Outcome {
        let pods: Vec<Vec<PodIndex>> = nodes.iter().map(|node| self.movable_pods(node)).collect();
        let play = |cluster: &mut Cluster| {
            cluster.set_max_node_cpu(max_node_cpu);
            let mut evacuations = Vec::new();
            for (node, gone) in nodes.iter().zip(pods) {
                cluster.apply(Object::Node(Arc::new(node.cordoned(true))));
                gone.iter().for_each(|pod| cluster.delete_pod(*pod));
                evacuations.push(Evacuation { node: node.meta.name.clone(), gone, denied: Vec::new() });
            }
            cluster.settle();
            evacuations
        };
        self.judge(true, play, 0)
    }

    /// Drains one node after another, and returns those whose pods have found room on the rest.
    pub(super) fn empty_one_by_one(&mut self, nodes: &[Arc<Node>]) -> Vec<Arc<Node>> {
        let outer = self.cluster.checkpoint();
        self.cluster.set_growth(false);
        let mut emptied = Vec::new();
        for node in nodes {
            let checkpoint = self.cluster.checkpoint();
            let n_before = self.cluster.n_changes();
            let n_bare_missing = self.cluster.n_bare_pods_missing();
            let evacuations = Drain::run(self.cluster, std::slice::from_ref(node), OPTIONS, &mut |_, _| {});
            self.count_effort(self.cluster.n_changes() - n_before);
            if outcome_of(self.cluster, &evacuations, n_bare_missing).is_good() {
                self.cluster.keep(checkpoint);
                emptied.push(node.clone());
            } else {
                self.cluster.roll_back(checkpoint);
            }
        }
        self.cluster.roll_back(outer);
        emptied
    }

    /// Plays something in a trial. The first `n_known` nodes that it adds are not further ones.
    fn judge(&mut self, may_add: bool, play: impl FnOnce(&mut Cluster) -> Vec<Evacuation>, n_known: usize) -> Outcome {
        let (outcome, n_changes) = self.cluster.trial(|cluster| {
            let n_earlier = cluster.added_nodes().len();
            let n_before = cluster.n_changes();
            let n_bare_missing = cluster.n_bare_pods_missing();
            cluster.set_growth(may_add);
            let evacuations = play(cluster);
            let further = cluster.added_nodes()[n_earlier + n_known..].to_vec();
            (Outcome { further, ..outcome_of(cluster, &evacuations, n_bare_missing) }, cluster.n_changes() - n_before)
        });
        let n_pods = self.cluster.pods().len();
        self.count_effort(n_changes + n_pods / 100);
        outcome
    }

    fn count_effort(&mut self, n_changes: usize) {
        self.effort += n_changes + 1;
        (self.progress)(self.effort.min(self.max_effort), self.max_effort);
    }
}

/// Judges the trial that is open, in which these nodes have been emptied.
fn outcome_of(cluster: &Cluster, evacuations: &[Evacuation], n_bare_missing: usize) -> Outcome {
    let worse_off = cluster.touched().filter(|(workload, before)| cluster[*workload].shortfall() > *before);
    let worse_off: HashSet<WorkloadIndex> = worse_off.map(|(workload, _)| workload).collect();
    let is_short = |pod: &PodIndex| cluster[*pod].workload.is_some_and(|workload| worse_off.contains(&workload));
    let mut outcome = Outcome::default();
    for Evacuation { node, gone, denied } in evacuations {
        let has_pod_left = || cluster.pods_on(node).iter().any(|pod| !cluster[*pod].pod.belongs_to_its_node());
        if gone.iter().chain(denied.iter().map(|(pod, _)| pod)).any(is_short) {
            outcome.short.push(node.clone());
        } else if !denied.is_empty() || has_pod_left() {
            outcome.blocked.push(node.clone());
        }
    }
    // A pod that has been preempted was on none of these nodes.
    if outcome.is_good() && (!worse_off.is_empty() || cluster.n_bare_pods_missing() > n_bare_missing) {
        let last_fifth = &evacuations[evacuations.len() * 4 / 5..];
        outcome.short.extend(last_fifth.iter().map(|evacuation| evacuation.node.clone()));
    }
    outcome
}

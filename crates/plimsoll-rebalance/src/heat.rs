//! How hot each node is and will be, and how much a move changes the heat of the whole cluster.
//!
//! A node's heat is the share of it that is used above the policy's line, smoothed so that a node just under the line
//! counts a little. It is taken now and for the hours ahead, as a move outlasts the spike that has caused it.

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, PodIndex};
use plimsoll_load::{Amounts, Outlook, Resource, WorkloadId, per_resource};
use plimsoll_model::{RebalancePolicySpec, Str};
use plimsoll_scheduler::NodeId;

use crate::pass::Usage;

/// How much the present counts, the next half hour, and the few hours after that.
const WEIGHTS: [f32; 3] = [0.6, 0.2, 0.2];
/// Over about this share of a node, its heat sets in.
const SMOOTHNESS: f32 = 0.035;
/// From this share of a node's CPU on, its pods are starved, which is worse than another node's being hot.
const STARVED: f32 = 0.95;
/// A pod with no sample that has started within so many seconds is taken not to be in its node's sample either.
const NEW_POD_SECONDS: i64 = 180;

/// The usage of a pod or a node at each of the times of [`WEIGHTS`].
#[derive(Clone, Copy, Default)]
pub(crate) struct Load([Amounts; 3]);

impl Load {
    fn of(present: Option<Amounts>, outlook: &Outlook) -> Self {
        Self([present.unwrap_or(outlook.present()), outlook.present(), outlook.next_hours()])
    }

    fn plus(mut self, other: &Self, sign: f32) -> Self {
        for (ours, theirs) in self.0.iter_mut().zip(other.0) {
            *ours = per_resource(|resource| ours[resource] + sign * theirs[resource]);
        }
        self
    }

    pub(crate) fn present(&self, resource: Resource) -> f32 {
        self.0[0][resource]
    }
}

/// One node whose usage is known.
#[derive(Clone, Copy)]
struct NodeHeat {
    load: Load,
    allocatable: Amounts,
    heat: f32,
}

/// The load of every node that has a fresh sample, as the moves of a pass change it.
#[derive(Clone)]
pub(crate) struct Heat {
    /// The share of each resource above which a node is hot.
    line: Amounts,
    nodes: HashMap<NodeId, NodeHeat>,
}

/// Whether the last sample of the node is fresh, and over the line.
pub(crate) fn is_sampled_hot(cluster: &Cluster, name: &Str, usage: &Usage<'_>, policy: &RebalancePolicySpec) -> bool {
    let sample = usage.forecast.node(name).filter(|sample| sample.age <= usage.max_age);
    let line = line_of(policy);
    sample.zip(cluster.scheduler().node(name)).is_some_and(|(sample, node)| {
        let is_over = |resource: Resource| {
            sample.measured[resource] > line[resource] * node.allocatable.amount(resource.name()) as f32
        };
        Resource::ALL.into_iter().any(is_over)
    })
}

fn line_of(policy: &RebalancePolicySpec) -> Amounts {
    [policy.hot_cpu_percent, policy.hot_memory_percent].map(|percent| f32::from(percent) / 100.0)
}

/// What a pod uses and will use, and whether its present usage has been measured.
pub(crate) fn load_of(cluster: &Cluster, index: PodIndex, usage: &Usage<'_>) -> (Load, bool) {
    let pod = &cluster[index].pod;
    let amounts = |requests: &plimsoll_model::ResourceList| per_resource(|it| requests.amount(it.name()) as f32);
    let requests = match pod.spec.sole_requests().filter(|_| pod.spec.has_plain_requests()) {
        Some(requests) => amounts(requests),
        None => amounts(&pod.spec.non_zero_requests()),
    };
    let present = (usage.of_pod)(index, pod);
    (Load::of(present, &usage.forecast.pod(WorkloadId::of(&pod.meta), requests)), present.is_some())
}

impl Heat {
    pub(crate) fn of(cluster: &Cluster, usage: &Usage<'_>, policy: &RebalancePolicySpec, now: i64) -> Self {
        let mut heat = Self { line: line_of(policy), nodes: HashMap::default() };
        for (id, node) in cluster.scheduler().nodes() {
            let Some(sample) = usage.forecast.node(&node.meta.name).filter(|sample| sample.age <= usage.max_age) else {
                continue;
            };
            let [mut in_sample, mut newer] = [Load::default(); 2];
            for index in cluster.pods_on(&node.meta.name) {
                let (load, is_sampled) = load_of(cluster, index, usage);
                let pod = &cluster[index].pod;
                let is_new = pod.status.start_time.or(pod.meta.created_at) > Some(now - NEW_POD_SECONDS);
                let sum = if is_new && !is_sampled { &mut newer } else { &mut in_sample };
                *sum = sum.plus(&load, 1.0);
            }
            let rest = per_resource(|resource| sample.measured[resource] - in_sample.present(resource));
            let load = in_sample.plus(&Load([rest; 3]), 1.0).plus(&newer, 1.0);
            let allocatable = per_resource(|resource| (node.allocatable.amount(resource.name()) as f32).max(1.0));
            heat.nodes.insert(id, NodeHeat { load, allocatable, heat: heat.heat_of(&load, allocatable) });
        }
        heat
    }

    fn heat_of(&self, load: &Load, allocatable: Amounts) -> f32 {
        let mut heat = 0.0;
        for (amounts, weight) in load.0.iter().zip(WEIGHTS) {
            for resource in Resource::ALL {
                let over = (amounts[resource] / allocatable[resource] - self.line[resource]) / SMOOTHNESS;
                // Far from the line the curve is straight, which spares the exponential.
                let smoothed = if over.abs() > 8.0 { over.max(0.0) } else { over.exp().ln_1p() };
                heat += weight * SMOOTHNESS * smoothed;
            }
        }
        heat
    }

    pub(crate) fn of_node(&self, node: NodeId) -> f32 {
        self.nodes.get(&node).map_or(0.0, |node| node.heat)
    }

    /// The resource that is furthest over the line, with the percentage that is used, if the node is hot now.
    pub(crate) fn hottest(&self, node: NodeId) -> Option<(Resource, u32)> {
        let node = self.nodes.get(&node)?;
        let share = |resource: Resource| node.load.present(resource) / node.allocatable[resource];
        let over = |resource: &Resource| share(*resource) - self.line[*resource];
        let resource = Resource::ALL.into_iter().max_by(|one, other| over(one).total_cmp(&over(other)))?;
        (over(&resource) > 0.0).then(|| (resource, (share(resource) * 100.0).round() as u32))
    }

    /// By how much the node's heat changes if a pod comes (`sign` 1) or goes (`sign` -1).
    pub(crate) fn change(&self, node: NodeId, pod: &Load, sign: f32) -> f32 {
        self.nodes.get(&node).map_or(0.0, |it| self.heat_of(&it.load.plus(pod, sign), it.allocatable) - it.heat)
    }

    /// The largest share of one of the node's resources that the pod uses now.
    pub(crate) fn share_of(&self, node: NodeId, pod: &Load) -> f32 {
        let shares = self.nodes.get(&node).map(|node| per_resource(|it| pod.present(it) / node.allocatable[it]));
        shares.into_iter().flatten().fold(0.0, f32::max)
    }

    /// Whether the node is known, and would not be hot at once if it had the pod too.
    ///
    /// To relieve a node that is `starved` of CPU, it may become hot, but not fuller than that one is.
    pub(crate) fn can_take(&self, node: NodeId, pod: &Load, starved: Option<NodeId>) -> bool {
        let share_with = |node: &NodeHeat, resource: Resource, pod: &Load| {
            (node.load.present(resource) + pod.present(resource)) / node.allocatable[resource]
        };
        let mut most = self.line;
        if let Some(source) = starved.and_then(|source| self.nodes.get(&source)) {
            most[Resource::Cpu] = most[Resource::Cpu].max(share_with(source, Resource::Cpu, &Load::default()));
        }
        self.nodes
            .get(&node)
            .is_some_and(|node| Resource::ALL.into_iter().all(|it| share_with(node, it, pod) <= most[it]))
    }

    pub(crate) fn is_starved(&self, node: NodeId) -> bool {
        self.nodes
            .get(&node)
            .is_some_and(|it| it.load.present(Resource::Cpu) >= STARVED * it.allocatable[Resource::Cpu])
    }

    pub(crate) fn shift(&mut self, pod: &Load, from: NodeId, to: NodeId) {
        for (id, sign) in [(from, -1.0), (to, 1.0)] {
            if let Some(node) = self.nodes.get(&id).copied() {
                let load = node.load.plus(pod, sign);
                self.nodes.insert(id, NodeHeat { load, heat: self.heat_of(&load, node.allocatable), ..node });
            }
        }
    }
}

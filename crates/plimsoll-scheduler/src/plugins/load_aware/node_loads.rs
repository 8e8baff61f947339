//! Each node's expected load: its pods' outlooks, added up, and what they do not account for.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::{Amounts, Forecast, NodeLoad, Outlook, Resource, SPANS, WorkloadId, per_resource};

use super::kernel::{RiskBlock, STEEPNESS};
use crate::sets::{LANES, NodeId};
use crate::state::{ClusterState, JournalMark};

/// What is taken off each resource's load before its risk is worked out. Memory is as risky at 90% as CPU is at 80%.
const ALLOWANCE: Amounts = [0.0, 0.1];
/// Beyond this load every node is alike, and `exp` stays finite.
const MAX_LOAD: f32 = 3.0;

/// A node's load, as the shares of its allocatable CPU and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// What the node's last sample shows. It is `None` where that is missing or stale, so that requests stand in.
    pub measured: Option<[f32; 2]>,
    /// What the node is expected to use in the next half hour, with every pod that has been placed there.
    pub expected: [f32; 2],
    /// The most that the node is expected to use in the day ahead.
    pub peak: [f32; 2],
}

/// The load and the risk of every node, under one forecast.
pub(super) struct NodeLoads {
    forecast: Arc<Forecast>,
    max_sample_age: Duration,
    by_node: Vec<Load>,
    pub(super) risks: Vec<RiskBlock>,
    /// The allocatable of the mean node, as of the last pass over all nodes.
    pub(super) mean_allocatable: Amounts,
    /// How far into the journal of changed nodes the loads are up to date. It is `None` after a new forecast.
    up_to: Option<JournalMark>,
}

/// The node's allocatable CPU and memory, never 0.
pub(super) fn allocatable_of(node: NodeId, cluster: &ClusterState) -> Amounts {
    let node_info = cluster.resources.node_info(node);
    [node_info.cpu.allocatable.max(1) as f32, node_info.memory.allocatable.max(1) as f32]
}

impl NodeLoads {
    pub(super) fn new(forecast: Arc<Forecast>, max_sample_age: Duration) -> Self {
        Self {
            forecast,
            max_sample_age,
            by_node: Vec::new(),
            risks: Vec::new(),
            mean_allocatable: [0.0; 2],
            up_to: None,
        }
    }

    pub(super) fn set_forecast(&mut self, forecast: Arc<Forecast>, max_sample_age: Duration) {
        self.forecast = forecast;
        self.max_sample_age = max_sample_age;
        self.up_to = None;
    }

    pub(super) fn forecast(&self) -> &Forecast {
        &self.forecast
    }

    /// The node's load as of the last refresh.
    pub(super) fn of(&self, node: NodeId) -> &Load {
        &self.by_node[node.index()]
    }

    /// Adds up again the nodes whose pods have changed, or all of them after a new forecast.
    pub(super) fn refresh(&mut self, cluster: &ClusterState) {
        let n_blocks = cluster.resources.columns.n_blocks();
        self.risks.resize_with(n_blocks, RiskBlock::default);
        self.by_node.resize(n_blocks * LANES, Load::default());
        let mark = self.up_to.replace(cluster.resources.mark());
        let mut nodes: Vec<_> = match mark.and_then(|mark| cluster.resources.changed_since(mark, cluster.nodes.n_ids()))
        {
            Some(changed) => changed.filter(|node| cluster.nodes.all.contains(*node)).collect(),
            None => {
                self.mean_allocatable = mean_allocatable(cluster);
                cluster.nodes.all.iter().collect()
            }
        };
        nodes.sort_unstable();
        nodes.dedup();
        for node in nodes {
            self.refresh_node(node, cluster);
        }
    }

    fn refresh_node(&mut self, node: NodeId, cluster: &ClusterState) {
        let sample = self.forecast.node(cluster.nodes.name(node)).filter(|sample| sample.age <= self.max_sample_age);
        let outlook = add_up_pods(node, sample, &self.forecast, cluster);
        let allocatable = allocatable_of(node, cluster);
        let as_shares = |amounts: Amounts| per_resource(|resource| amounts[resource] / allocatable[resource]);
        self.by_node[node.index()] = Load {
            measured: sample.map(|sample| as_shares(sample.measured)),
            expected: as_shares(outlook.present()),
            peak: as_shares(outlook.peak()),
        };
        let block = &mut self.risks[node.word()];
        for ((risks, usage), span) in block.risk.iter_mut().zip(outlook.usage).zip(&SPANS) {
            let load = usage / allocatable[span.resource] - ALLOWANCE[span.resource];
            risks[node.lane()] = (STEEPNESS * load.min(MAX_LOAD)).exp();
        }
        for resource in Resource::ALL {
            block.rate[resource][node.lane()] = STEEPNESS / allocatable[resource];
        }
        block.version += 1;
    }
}

/// What the node is expected to use.
fn add_up_pods(node: NodeId, sample: Option<&NodeLoad>, forecast: &Forecast, cluster: &ClusterState) -> Outlook {
    // A negative correction is taken only from the pods that it was measured on, so those are added up apart.
    let mut overrated = Outlook::default();
    let mut excess_left = [0.0; 2];
    let mut total = Outlook::default();

    for placed in cluster.pods_on(node).iter().map(|id| cluster.placed(*id)) {
        let workload = WorkloadId::of(&placed.pod.meta);
        let outlook = forecast.pod(workload, cluster.group_of(placed).requests.non_zero.map(|amount| amount as f32));
        match sample.and_then(|sample| sample.excess_of(&placed.pod.meta)) {
            Some(excess) => {
                overrated.add_usage(&outlook);
                excess_left = per_resource(|resource| excess_left[resource] + excess[resource]);
            }
            None => total.add_usage(&outlook),
        }
    }
    let Some(sample) = sample else {
        return total.at_least(cluster.resources.node_info(node).non_zero.map(|amount| amount as f32));
    };
    overrated.add_usage(&Outlook::flat(sample.correction(excess_left)));
    total.add_usage(&overrated.at_least([0.0; 2]));
    total.at_least([0.0; 2])
}

fn mean_allocatable(cluster: &ClusterState) -> Amounts {
    let nodes = &cluster.nodes.all;
    per_resource(|resource| {
        let sum: f64 = nodes.iter().map(|node| f64::from(allocatable_of(node, cluster)[resource])).sum();
        (sum / nodes.len().max(1) as f64).max(1.0) as f32
    })
}

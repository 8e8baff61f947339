//! Each node's expected load: its pods' outlooks, added up, and what they do not account for.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::{Amounts, Forecast, Outlook, SPANS, WorkloadId};

use super::Cluster;
use crate::kernel::{LoadBlock, STEEPNESS};
use crate::sets::NodeId;

/// Standard deviations that are added to the expected load.
const MARGIN: f32 = 0.5;
/// Memory is as risky at 90% as CPU is at 80%.
const ALLOWANCE: Amounts = [0.0, 0.1];
/// Beyond it every node is alike, and `exp` stays finite.
const MAX_LOAD: f32 = 3.0;

/// A node's CPU and memory, as shares of its allocatable.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// `None` where the sample is missing or stale, so that requests stand in.
    pub measured: Option<[f32; 2]>,
    /// In the next half hour, with every pod that has been placed there.
    pub expected: [f32; 2],
    /// The most in the day ahead.
    pub peak: [f32; 2],
}

#[derive(Default)]
pub(crate) struct Loads {
    /// `None` unless some node has a fresh sample.
    pub(crate) forecast: Option<Arc<Forecast>>,
    max_age: Duration,
    pub(crate) blocks: Vec<LoadBlock>,
    pub(crate) nodes: Vec<Load>,
    /// That of the mean node, as of the last full pass.
    pub(crate) usual_allocatable: Amounts,
    /// How far into the journal of changed nodes it is up to date.
    seen: Option<usize>,
}

impl Cluster {
    pub(crate) fn set_forecast(&mut self, forecast: Arc<Forecast>, max_age: Duration) {
        let is_usable = forecast.nodes().any(|(_, load)| load.age <= max_age);
        (self.loads.forecast, self.loads.max_age, self.loads.seen) = (is_usable.then_some(forecast), max_age, None);
        self.version += 1;
    }

    /// Nothing is worked out until a pod asks.
    pub(crate) fn refresh_loads(&mut self) {
        let Some(forecast) = self.loads.forecast.clone() else { return };
        let n_blocks = self.resources.columns.n_blocks();
        self.loads.blocks.resize_with(n_blocks, LoadBlock::default);
        self.loads.nodes.resize(n_blocks * 64, Load::default());
        let seen = self.loads.seen.replace(self.resources.n_changes);
        let mut changed: Vec<_> = match seen.and_then(|seen| self.resources.changed_since(seen, self.nodes.n_slots())) {
            Some(changed) => changed.collect(),
            None => {
                let all = Vec::from_iter(self.nodes.all.iter());
                let sum = |i: usize| all.iter().map(|node| f64::from(self.allocatable(*node)[i])).sum::<f64>();
                self.loads.usual_allocatable = [0, 1].map(|i| (sum(i) / all.len().max(1) as f64).max(1.0) as f32);
                all
            }
        };
        changed.sort_unstable();
        changed.dedup();
        let mut spreads = Vec::new();
        for node in changed {
            if self.nodes.all.contains(node) {
                self.refresh_load(node, &forecast, &mut spreads);
            }
        }
    }

    pub(crate) fn allocatable(&self, node: NodeId) -> Amounts {
        [0, 1].map(|i| self.resources.ledger(node).fixed[i].allocatable.max(1) as f32)
    }

    fn refresh_load(&mut self, node: NodeId, forecast: &Forecast, spreads: &mut Vec<(WorkloadId, Amounts)>) {
        let sample = forecast.node(self.nodes.name(node)).filter(|it| it.age <= self.loads.max_age);
        let add = |sum: &mut Outlook, it: &Outlook| sum.usage.iter_mut().zip(it.usage).for_each(|(sum, it)| *sum += it);
        // A negative correction is taken only from the pods that it was measured on.
        let (mut sum, mut corrected, mut excess_left) = (Outlook::default(), Outlook::default(), [0.0; 2]);
        spreads.clear();
        for &id in self.pods_on(node) {
            let meta = &self.placed(id).pod.meta;
            let workload = WorkloadId::of(meta);
            let outlook = forecast.pod(workload, self.group_of(id).demand.non_zero.map(|it| it as f32));
            match sample.and_then(|it| it.excess_of(meta)) {
                Some(excess) => {
                    add(&mut corrected, &outlook);
                    excess_left = [0, 1].map(|i| excess_left[i] + excess[i]);
                }
                None => add(&mut sum, &outlook),
            }
            // Replicas stray together, and workloads apart.
            match spreads.iter_mut().find(|(other, _)| *other == workload) {
                Some((_, spread)) => *spread = [0, 1].map(|i| spread[i] + outlook.spread[i]),
                None => spreads.push((workload, outlook.spread)),
            }
        }
        add(&mut corrected, &Outlook::flat(sample.map_or([0.0; 2], |it| it.correction(excess_left))));
        add(&mut sum, &corrected.at_least([0.0; 2]));
        let requested = self.resources.ledger(node).non_zero.map(|it| it as f32);
        let sum = sum.at_least(if sample.is_some() { [0.0; 2] } else { requested });
        let margin = [0, 1].map(|i| MARGIN * spreads.iter().map(|(_, it)| it[i] * it[i]).sum::<f32>().sqrt());

        let allocatable = self.allocatable(node);
        let share = |amounts: Amounts| [0, 1].map(|i| amounts[i] / allocatable[i]);
        let measured = sample.map(|it| share(it.measured));
        self.loads.nodes[node.index()] = Load { measured, expected: share(sum.present()), peak: share(sum.peak()) };
        let block = &mut self.loads.blocks[node.word()];
        for ((risk, usage), span) in block.risk.iter_mut().zip(sum.usage).zip(SPANS) {
            let i = span.resource;
            risk[node.lane()] = (STEEPNESS * ((usage + margin[i]) / allocatable[i] - ALLOWANCE[i]).min(MAX_LOAD)).exp();
        }
        (0..2).for_each(|i| block.rate[i][node.lane()] = STEEPNESS / allocatable[i]);
        block.version += 1;
    }
}

//! Learns each workload's history and each node's unaccounted usage from rounds of samples.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::Str;

use crate::amounts::{Amounts, Resource, per_resource};
use crate::forecast::{Forecast, NodeLoad, Outlook, OverratedPod};
use crate::history::History;
use crate::round::{Measurement, PodSample, Round};
use crate::workload::WorkloadId;

/// So many histories take about 26 MB. Past it, those that were seen longest ago go.
const MAX_WORKLOADS: usize = 20_000;
/// Long enough for a weekly job.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(8 * 86_400);
/// The bounds on the ratio of usage to requests. An idle cluster says little about the next workload.
const MIN_USAGE_RATIO: f32 = 0.25;
const MAX_USAGE_RATIO: f32 = 2.0;
/// The time constant with which a node's unaccounted usage falls, in seconds. It rises at once.
const UNACCOUNTED_FALLS_SECONDS: f32 = 60.0;

/// All that has been learnt of a cluster's usage. The default has learnt nothing.
#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) workloads: HashMap<WorkloadId, History>,
    /// The ratio of usage to requests, over all steady pods.
    pub(crate) usage_ratio: Amounts,
    /// The mean usage of the workloads that had no steady pod in the last round.
    starting_workloads: HashMap<WorkloadId, Amounts>,
    nodes: HashMap<Str, NodeState>,
}

/// A node's last measurement, and what was made of it. [`NodeLoad`] documents the fields.
#[derive(Clone, Debug)]
struct NodeState {
    measurement: Measurement,
    unaccounted: Amounts,
    overrated_pods: Arc<[OverratedPod]>,
}

impl Default for Model {
    fn default() -> Self {
        Self {
            workloads: HashMap::default(),
            usage_ratio: [1.0; 2],
            starting_workloads: HashMap::default(),
            nodes: HashMap::default(),
        }
    }
}

/// A sum of amounts, in a precision that many pods do not exhaust.
#[derive(Clone, Copy, Default)]
struct Sum {
    total: [f64; 2],
    count: u32,
}

impl Sum {
    fn add(&mut self, amounts: Amounts) {
        for resource in Resource::ALL {
            self.total[resource] += f64::from(amounts[resource]);
        }
        self.count += 1;
    }

    fn mean(self) -> Option<Amounts> {
        (self.count > 0).then(|| self.total.map(|total| (total / f64::from(self.count)) as f32))
    }
}

/// The usage of one workload's pods in a round.
#[derive(Default)]
struct WorkloadUsage {
    steady: Sum,
    starting: Sum,
}

impl Model {
    /// Learns from one look at the whole cluster.
    pub fn observe(&mut self, round: &Round) {
        let mut by_workload: HashMap<WorkloadId, WorkloadUsage> = HashMap::default();
        let mut used = Sum::default();
        let mut requested = Sum::default();
        for pod in &round.pods {
            let Some(usage) = pod.usage else { continue };
            let workload = by_workload.entry(pod.workload).or_default();
            if pod.is_steady {
                workload.steady.add(usage);
                used.add(usage);
                requested.add(pod.requests);
            } else {
                workload.starting.add(usage);
            }
        }
        for resource in Resource::ALL {
            if requested.total[resource] > 0.0 {
                let ratio = (used.total[resource] / requested.total[resource]) as f32;
                self.usage_ratio[resource] = ratio.clamp(MIN_USAGE_RATIO, MAX_USAGE_RATIO);
            }
        }
        self.starting_workloads.clear();
        for (&workload, usage) in &by_workload {
            if let Some(mean) = usage.steady.mean() {
                self.observe_workload(workload, round.now, mean);
            } else if let Some(mean) = usage.starting.mean() {
                self.starting_workloads.insert(workload, mean);
            }
        }
        self.forget_old_workloads(round.now);
        self.nodes = self.node_states_after(round, &by_workload);
    }

    /// Learns the mean usage of the workload's pods, from a source other than a round. Give the samples in order of time.
    pub fn observe_workload(&mut self, workload: WorkloadId, time: Duration, usage: Amounts) {
        self.workloads
            .entry(workload)
            .and_modify(|history| history.observe(time, usage))
            .or_insert_with(|| History::new(time, usage));
    }

    /// Drops the histories that have had no sample for long, and the oldest of the rest if there are too many.
    pub(crate) fn forget_old_workloads(&mut self, now: Duration) {
        self.workloads.retain(|_, history| history.updated + FORGOTTEN_AFTER > now);
        if self.workloads.len() <= MAX_WORKLOADS {
            return;
        }
        let mut ids: Vec<_> = self.workloads.keys().copied().collect();
        ids.sort_by_cached_key(|id| (self.workloads[id].updated, self.workloads[id].covered as u32, *id));
        for id in &ids[..ids.len() - MAX_WORKLOADS] {
            self.workloads.remove(id);
        }
    }

    /// The state of each node of the round that has ever been measured.
    fn node_states_after(
        &self,
        round: &Round,
        by_workload: &HashMap<WorkloadId, WorkloadUsage>,
    ) -> HashMap<Str, NodeState> {
        // Most rounds have a sample of every pod, and need no forecast.
        let forecast = LazyCell::new(|| self.forecast(round.now));
        let expected = |pod: &PodSample| forecast.pod(pod.workload, pod.requests).present();
        // The part of its node's usage that the pod's outlook will stand for.
        let accounted_for = |pod: &PodSample| match pod.usage {
            Some(usage) if pod.is_steady => by_workload[&pod.workload].steady.mean().unwrap_or(usage),
            None if pod.is_steady => expected(pod),
            Some(usage) => {
                let expected = expected(pod);
                per_resource(|resource| usage[resource].min(expected[resource]))
            }
            None => [0.0; 2],
        };
        let mut states = HashMap::default();
        for node in &round.nodes {
            let old = self.nodes.get(&node.name);
            // A measurement that has been seen before is of other pods than those that are there now.
            let new = node.measurement.filter(|new| old.is_none_or(|old| old.measurement.time != new.time));
            let state = match new {
                Some(measurement) => {
                    let pods = round.pods_on(node);
                    let mut newcomers = Sum::default();
                    pods.iter()
                        .filter(|pod| pod.usage.is_none() && !pod.is_steady)
                        .for_each(|pod| newcomers.add(expected(pod)));
                    Some(NodeState::new(measurement, pods, accounted_for, newcomers, old))
                }
                None => old.cloned(),
            };
            if let Some(state) = state {
                states.insert(node.name.clone(), state);
            }
        }
        states
    }

    /// How many workloads have a history.
    pub fn n_workloads(&self) -> usize {
        self.workloads.len()
    }

    /// What is expected of every workload and node from this time on.
    pub fn forecast(&self, now: Duration) -> Forecast {
        let node_load = |state: &NodeState| NodeLoad {
            measured: state.measurement.usage,
            age: now.saturating_sub(state.measurement.time),
            unaccounted: state.unaccounted,
            overrated_pods: state.overrated_pods.clone(),
        };
        Forecast {
            workloads: self.workloads.iter().map(|(id, history)| (*id, Outlook::of(history, now))).collect(),
            starting_workloads: self.starting_workloads.clone(),
            nodes: self.nodes.iter().map(|(name, state)| (name.clone(), node_load(state))).collect(),
            usage_ratio: self.usage_ratio,
        }
    }
}

impl NodeState {
    /// Sets a new measurement against what the node's pods are `accounted_for`. `newcomers` is what is expected of
    /// those that are too new for a sample of their own.
    fn new(
        measurement: Measurement,
        pods: &[PodSample],
        accounted_for: impl Fn(&PodSample) -> Amounts,
        newcomers: Sum,
        old: Option<&Self>,
    ) -> Self {
        let mut accounted = Sum::default();
        let mut overrated_pods = Vec::new();
        for pod in pods {
            let share = accounted_for(pod);
            accounted.add(share);
            let own_usage = pod.usage.unwrap_or_default();
            let excess = per_resource(|resource| (share[resource] - own_usage[resource]).max(0.0));
            if excess != [0.0; 2] {
                overrated_pods.push(OverratedPod { identity: pod.identity, excess });
            }
        }
        let unaccounted = per_resource(|resource| {
            let latest = measurement.usage[resource] - accounted.total[resource] as f32;
            let Some(old) = old else { return latest };
            // A node's sample shows a new pod before that has a rate of its own, and its outlook would count it again.
            let rise = (latest - old.unaccounted[resource]).max(0.0);
            let latest = latest - rise.min(newcomers.total[resource] as f32);
            let elapsed = measurement.time.abs_diff(old.measurement.time).as_secs_f32();
            let fall = (old.unaccounted[resource] - latest).max(0.0);
            latest + fall * (-elapsed / UNACCOUNTED_FALLS_SECONDS).exp()
        });
        if unaccounted.iter().all(|amount| *amount >= 0.0) {
            overrated_pods.clear();
        }
        overrated_pods.sort_unstable_by_key(|pod| pod.identity);
        Self { measurement, unaccounted, overrated_pods: overrated_pods.into() }
    }
}

//! Learns from rounds of samples.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::Str;

use crate::history::History;
use crate::round::PodSample;
use crate::{Amounts, Forecast, NodeLoad, Outlook, Round, WorkloadId};

/// About 17 MB. Past it, those that were seen longest ago go.
pub(crate) const MAX_WORKLOADS: usize = 20_000;
/// Long enough for a weekly job.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(8 * 86_400);
/// The bounds on the ratio of usage to requests. An idle cluster says little about the next workload.
const RATIO: (f32, f32) = (0.25, 2.0);
/// In seconds, the time constant with which a node's unaccounted usage falls. It rises at once.
const UNACCOUNTED_FALLS: f32 = 60.0;

#[derive(Clone, Debug)]
pub struct Model {
    pub(crate) workloads: HashMap<WorkloadId, History>,
    pub(crate) ratio: Amounts,
    newcomers: HashMap<WorkloadId, Amounts>,
    nodes: HashMap<Str, NodeState>,
}

#[derive(Clone, Debug)]
struct NodeState {
    usage: Amounts,
    measured: Duration,
    unaccounted: Amounts,
    overrated: Arc<[(u64, Amounts)]>,
}

impl Default for Model {
    fn default() -> Self {
        let (workloads, newcomers, nodes) = Default::default();
        Self { workloads, ratio: [1.0; 2], newcomers, nodes }
    }
}

#[derive(Clone, Copy, Default)]
struct Sum([f64; 2], u32);

impl Sum {
    fn add(&mut self, amounts: Amounts) {
        *self = Self([0, 1].map(|i| self.0[i] + f64::from(amounts[i])), self.1 + 1);
    }

    fn mean(self) -> Option<Amounts> {
        (self.1 > 0).then(|| self.0.map(|sum| (sum / f64::from(self.1)) as f32))
    }
}

impl Model {
    pub fn observe(&mut self, round: &Round) {
        // For each workload, of the pods that have settled and of the young ones.
        let mut sums: HashMap<WorkloadId, [Sum; 2]> = HashMap::default();
        let (mut used, mut requested) = (Sum::default(), Sum::default());
        for (pod, usage) in round.pods.iter().filter_map(|pod| Some((pod, pod.usage?))) {
            sums.entry(pod.workload).or_default()[usize::from(pod.is_young)].add(usage);
            if !pod.is_young {
                used.add(usage);
                requested.add(pod.requests);
            }
        }
        for i in (0..2).filter(|i| requested.0[*i] > 0.0) {
            self.ratio[i] = ((used.0[i] / requested.0[i]) as f32).clamp(RATIO.0, RATIO.1);
        }
        self.newcomers.clear();
        for (&workload, [settled, young]) in &sums {
            match settled.mean() {
                Some(usage) => self.observe_workload(workload, round.now, usage),
                None => self.newcomers.extend(young.mean().map(|usage| (workload, usage))),
            }
        }
        self.forget(round.now);
        self.observe_nodes(round, |workload| sums.get(&workload)?[0].mean());
    }

    /// The mean usage of the workload's pods, from a source other than a round. Give the samples in order of time.
    pub fn observe_workload(&mut self, workload: WorkloadId, time: Duration, usage: Amounts) {
        self.workloads
            .entry(workload)
            .and_modify(|it| it.observe(time, usage))
            .or_insert_with(|| History::new(time, usage));
    }

    pub(crate) fn forget(&mut self, now: Duration) {
        self.workloads.retain(|_, history| history.updated + FORGOTTEN_AFTER > now);
        if self.workloads.len() > MAX_WORKLOADS {
            let mut order = Vec::from_iter(self.workloads.iter().map(|(id, it)| (it.updated, it.covered as u32, *id)));
            order.sort_unstable();
            order[..order.len() - MAX_WORKLOADS].iter().for_each(|(.., id)| _ = self.workloads.remove(id));
        }
    }

    #[allow(clippy::unnecessary_filter_map, reason = "the lint overlooks a `?`")]
    fn observe_nodes(&mut self, round: &Round, mean_of: impl Fn(WorkloadId) -> Option<Amounts>) {
        let mut forecast = None;
        let mut expected = |pod: &PodSample| {
            forecast.get_or_insert_with(|| self.forecast(round.now)).pod(pod.workload, pod.requests).present()
        };
        // The part of the node's usage that the pod's outlook will stand for.
        let mut accounted = |pod: &PodSample| match (pod.usage, pod.is_young) {
            (Some(usage), false) => mean_of(pod.workload).unwrap_or(usage),
            (None, false) => expected(pod),
            (Some(usage), true) => [0, 1].map(|i| usage[i].min(expected(pod)[i])),
            (None, true) => [0.0; 2],
        };
        let states = round.nodes.iter().filter_map(|node| {
            let old = self.nodes.get(&node.name);
            // An old sample is of other pods than those that are there now.
            let Some((usage, measured)) = node.usage.filter(|(_, time)| old.is_none_or(|old| old.measured != *time))
            else {
                return Some((node.name.clone(), old?.clone()));
            };
            let (mut sum, mut overrated) = (Sum::default(), Vec::new());
            for pod in &round.pods[node.pods.clone()] {
                let (part, own) = (accounted(pod), pod.usage.unwrap_or_default());
                sum.add(part);
                let excess = [0, 1].map(|i| (part[i] - own[i]).max(0.0));
                overrated.extend((excess != [0.0; 2]).then_some((pod.identity, excess)));
            }
            let unaccounted = [0, 1].map(|i| {
                let latest = usage[i] - sum.0[i] as f32;
                let Some(old) = old else { return latest };
                let left = (-measured.abs_diff(old.measured).as_secs_f32() / UNACCOUNTED_FALLS).exp();
                latest + (old.unaccounted[i] - latest).max(0.0) * left
            });
            if unaccounted.iter().all(|it| *it >= 0.0) {
                overrated.clear();
            }
            overrated.sort_unstable_by_key(|(identity, _)| *identity);
            Some((node.name.clone(), NodeState { usage, measured, unaccounted, overrated: overrated.into() }))
        });
        self.nodes = states.collect();
    }

    pub fn n_workloads(&self) -> usize {
        self.workloads.len()
    }

    pub fn forecast(&self, now: Duration) -> Forecast {
        let node = |it: &NodeState| NodeLoad {
            measured: it.usage,
            age: now.saturating_sub(it.measured),
            unaccounted: it.unaccounted,
            overrated: it.overrated.clone(),
        };
        Forecast {
            workloads: self.workloads.iter().map(|(id, history)| (*id, Outlook::of(history, now))).collect(),
            newcomers: self.newcomers.clone(),
            nodes: self.nodes.iter().map(|(name, state)| (name.clone(), node(state))).collect(),
            ratio: self.ratio,
        }
    }
}

//! What is expected of each workload's pods and of each node, at one moment.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Meta, Str};

use crate::amounts::{Amounts, Resource, per_resource};
use crate::history::History;
use crate::pattern::N_SLOTS;
use crate::round::PodIdentity;
use crate::workload::WorkloadId;

/// How many [`SPANS`] there are, for both resources together.
pub const N_SPANS: usize = 16;
/// The spans of CPU come first, and there are this many.
const N_CPU_SPANS: usize = 12;

/// A stretch of the day ahead, for which one resource has one figure.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// The resource that the figure is of.
    pub resource: Resource,
    /// How many half hours from now the span starts.
    pub from: usize,
    /// How many half hours from now it ends.
    pub to: usize,
}

/// The spans that the day ahead is cut into. They are short where the forecast is sure. Memory moves slowly, and has few.
#[rustfmt::skip]
pub const SPANS: [Span; N_SPANS] = {
    const fn cpu(from: usize, to: usize) -> Span { Span { resource: Resource::Cpu, from, to } }
    const fn memory(from: usize, to: usize) -> Span { Span { resource: Resource::Memory, from, to } }
    [
        cpu(0, 1), cpu(1, 3), cpu(3, 5), cpu(5, 8), cpu(8, 11), cpu(11, 15), cpu(15, 19), cpu(19, 24), cpu(24, 29), cpu(29, 35),
        cpu(35, 41), cpu(41, N_SLOTS), memory(0, 1), memory(1, 12), memory(12, 28), memory(28, N_SLOTS),
    ]
};

/// Even a pod that has always been idle counts as this share of its requests, so that such pods do not all gather.
const LEAST_SHARE: f32 = 0.05;

/// The expected usage of a pod, or of several together, in the day ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// The usage in each of the [`SPANS`].
    pub usage: [f32; N_SPANS],
}

impl Outlook {
    /// The outlook of something that uses exactly this all day.
    #[inline]
    pub fn flat([cpu, memory]: Amounts) -> Self {
        let mut usage = [cpu; N_SPANS];
        usage[N_CPU_SPANS..].fill(memory);
        Self { usage }
    }

    pub(crate) fn of(history: &History, now: Duration) -> Self {
        let by_slot = history.expected(now);
        let usage_in = |span: Span| {
            let slots = &by_slot[span.resource][span.from..span.to];
            // CPU that is short for a while is made up later, and memory is not.
            match span.resource {
                Resource::Cpu => slots.iter().sum::<f32>() / slots.len() as f32,
                Resource::Memory => highest(slots),
            }
        };
        Self { usage: SPANS.map(usage_in) }
    }

    /// The usage in the next half hour.
    pub fn present(&self) -> Amounts {
        [self.usage[0], self.usage[N_CPU_SPANS]]
    }

    /// The usage in the few hours after that.
    pub fn next_hours(&self) -> Amounts {
        [self.usage[1..4].iter().sum::<f32>() / 3.0, self.usage[N_CPU_SPANS + 1]]
    }

    /// The highest usage in the day ahead.
    pub fn peak(&self) -> Amounts {
        let (cpu, memory) = self.usage.split_at(N_CPU_SPANS);
        [highest(cpu), highest(memory)]
    }

    /// The same outlook, raised to these amounts wherever it is below them.
    #[inline]
    pub fn at_least(mut self, least: Amounts) -> Self {
        for (usage, least) in self.usage.iter_mut().zip(Self::flat(least).usage) {
            *usage = usage.max(least);
        }
        self
    }

    /// Adds the other's usage to this one's.
    #[inline]
    pub fn add_usage(&mut self, other: &Self) {
        for (usage, more) in self.usage.iter_mut().zip(other.usage) {
            *usage += more;
        }
    }
}

fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(0.0, f32::max)
}

/// A node's last sample, set against the outlooks of the pods that were on it.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeLoad {
    /// What the whole node was using.
    pub measured: Amounts,
    /// How long before the forecast that was.
    pub age: Duration,
    /// What the node used beyond the sum of its pods' outlooks: the system's usage, and that of pods which are unlike
    /// their workload. It is negative where the outlooks were too high.
    pub unaccounted: Amounts,
    /// If `unaccounted` is negative, the pods that this may be owed to, in order of their identity.
    pub(crate) overrated_pods: Arc<[OverratedPod]>,
}

/// A pod whose outlook may be above its part in its node's sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct OverratedPod {
    pub(crate) identity: PodIdentity,
    /// The most that it can be above.
    pub(crate) excess: Amounts,
}

impl NodeLoad {
    /// How far the pod's outlook may be above its part in the sample. It is `None` for a pod that came later.
    pub fn excess_of(&self, pod: &Meta) -> Option<Amounts> {
        // Most nodes have none, which saves the hash.
        if self.overrated_pods.is_empty() {
            return None;
        }
        let position = self.overrated_pods.binary_search_by_key(&PodIdentity::of(pod), |pod| pod.identity).ok()?;
        Some(self.overrated_pods[position].excess)
    }

    /// What is left of `unaccounted`, given the [excess](Self::excess_of) of the pods that are still there.
    pub fn correction(&self, excess_left: Amounts) -> Amounts {
        per_resource(|resource| {
            let excess_then: f32 = self.overrated_pods.iter().map(|pod| pod.excess[resource]).sum();
            let excess_gone = excess_then - excess_left[resource];
            let unaccounted = self.unaccounted[resource];
            (unaccounted + excess_gone).min(0.0).max(unaccounted)
        })
    }
}

/// What is expected of each workload's pods and of each node, as of one moment.
#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub(crate) workloads: HashMap<WorkloadId, Outlook>,
    /// The mean usage of workloads whose pods are all too new to be believed when they use little.
    pub(crate) starting_workloads: HashMap<WorkloadId, Amounts>,
    pub(crate) nodes: HashMap<Str, NodeLoad>,
    /// The ratio of usage to requests, over all pods.
    pub(crate) usage_ratio: Amounts,
}

impl Forecast {
    /// The outlook of any pod of the workload that has these requests, whether or not it runs yet.
    pub fn pod(&self, workload: WorkloadId, requests: Amounts) -> Outlook {
        if let Some(outlook) = self.workloads.get(&workload) {
            return outlook.at_least(requests.map(|amount| amount * LEAST_SHARE));
        }
        let guess = Outlook::flat(per_resource(|resource| requests[resource] * self.usage_ratio[resource]));
        guess.at_least(self.starting_workloads.get(&workload).copied().unwrap_or_default())
    }

    /// The load of the node with this name. It is `None` if the node has never been measured.
    pub fn node(&self, name: &str) -> Option<&NodeLoad> {
        self.nodes.get(name)
    }

    /// The name and the load of each node that has been measured, in no order.
    pub fn nodes(&self) -> impl Iterator<Item = (&Str, &NodeLoad)> {
        self.nodes.iter()
    }
}

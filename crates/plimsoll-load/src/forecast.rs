//! What is expected of each workload's pods and of each node, at one moment.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_model::{Meta, Str};

use crate::history::{History, N_SLOTS};
use crate::round::identity;
use crate::{Amounts, WorkloadId};

pub const N_SPANS: usize = 16;

/// Some half hours of the day ahead, of one resource.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// 0 for CPU, and 1 for memory.
    pub resource: usize,
    pub from: usize,
    pub to: usize,
}

/// They are short where the forecast is sure. Memory moves slowly, and has few.
#[rustfmt::skip]
pub const SPANS: [Span; N_SPANS] = {
    const fn cpu(from: usize, to: usize) -> Span { Span { resource: 0, from, to } }
    const fn memory(from: usize, to: usize) -> Span { Span { resource: 1, from, to } }
    [
        cpu(0, 1), cpu(1, 3), cpu(3, 5), cpu(5, 8), cpu(8, 11), cpu(11, 15), cpu(15, 19), cpu(19, 24), cpu(24, 29), cpu(29, 35),
        cpu(35, 41), cpu(41, N_SLOTS), memory(0, 1), memory(1, 12), memory(12, 28), memory(28, N_SLOTS),
    ]
};

/// Even a pod that has always been idle counts as this share of its requests, so that such pods do not all gather.
const LEAST_SHARE: f32 = 0.05;

/// One pod's usage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Outlook {
    /// For each of [`SPANS`].
    pub usage: [f32; N_SPANS],
    /// Its standard deviation.
    pub spread: Amounts,
}

impl Outlook {
    pub fn flat(usage: Amounts) -> Self {
        Self { usage: SPANS.map(|span| usage[span.resource]), spread: [0.0; 2] }
    }

    pub(crate) fn of(history: &History, now: Duration) -> Self {
        let slots = history.expect(now);
        let over = |Span { resource, from, to }| {
            let values = slots[resource][from..to].iter().copied();
            // CPU that is short for a while is made up later, and memory is not.
            if resource == 0 { values.sum::<f32>() / (to - from) as f32 } else { values.fold(0.0, f32::max) }
        };
        Self { usage: SPANS.map(over), spread: history.series.each_ref().map(|it| it.variance.sqrt()) }
    }

    /// In the next half hour.
    pub fn present(&self) -> Amounts {
        [self.usage[0], self.usage[12]]
    }

    /// The most in the day ahead.
    pub fn peak(&self) -> Amounts {
        [&self.usage[..12], &self.usage[12..]].map(|usage| usage.iter().copied().fold(0.0, f32::max))
    }

    pub fn at_least(mut self, least: Amounts) -> Self {
        self.usage.iter_mut().zip(SPANS).for_each(|(usage, span)| *usage = usage.max(least[span.resource]));
        self
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeLoad {
    pub measured: Amounts,
    /// How long before the forecast that was.
    pub age: Duration,
    /// Beyond what the outlooks of its pods add up to: the system's usage, and pods that are unlike their workload.
    pub unaccounted: Amounts,
    /// If that is negative, the pods that it may be owed to, in order of identity, each with the most that can be.
    pub(crate) overrated: Arc<[(u64, Amounts)]>,
}

impl NodeLoad {
    /// How far the pod's outlook may be above its part in the sample. `None` for a pod that came later.
    pub fn excess_of(&self, pod: &Meta) -> Option<Amounts> {
        if self.overrated.is_empty() {
            return None;
        }
        let i = self.overrated.binary_search_by_key(&identity(pod), |(identity, _)| *identity).ok()?;
        Some(self.overrated[i].1)
    }

    /// What is left of `unaccounted`, given the [excess](Self::excess_of) of the pods that are still there.
    pub fn correction(&self, excess_left: Amounts) -> Amounts {
        [0, 1].map(|i| {
            let gone = self.overrated.iter().map(|(_, excess)| excess[i]).sum::<f32>() - excess_left[i];
            (self.unaccounted[i] + gone).min(0.0).max(self.unaccounted[i])
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Forecast {
    pub(crate) workloads: HashMap<WorkloadId, Outlook>,
    /// The mean usage of workloads whose pods are all too young to be believed when they use little.
    pub(crate) newcomers: HashMap<WorkloadId, Amounts>,
    pub(crate) nodes: HashMap<Str, NodeLoad>,
    /// Of usage to requests, over all pods.
    pub(crate) ratio: Amounts,
}

impl Forecast {
    /// For any pod of the workload, whether or not it runs yet.
    pub fn pod(&self, workload: WorkloadId, requests: Amounts) -> Outlook {
        match self.workloads.get(&workload) {
            Some(outlook) => outlook.at_least(requests.map(|it| it * LEAST_SHARE)),
            None => {
                let guess = Outlook::flat([0, 1].map(|i| requests[i] * self.ratio[i]));
                guess.at_least(self.newcomers.get(&workload).copied().unwrap_or_default())
            }
        }
    }

    /// `None` if it has never been measured.
    pub fn node(&self, name: &str) -> Option<&NodeLoad> {
        self.nodes.get(name)
    }

    pub fn nodes(&self) -> impl Iterator<Item = (&Str, &NodeLoad)> {
        self.nodes.iter()
    }
}

//! The usage that an input has for each node and pod.
//!
//! A node's usage is its NodeMetrics. Failing that it is the sum of its pods' PodMetrics, and failing that too, what
//! Crane's annotations on the node say.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::{Amounts, amounts_of};
use plimsoll_manifest::Input;
use plimsoll_model::{CRANE_METRICS, DynamicPolicy, Key, Node, Object, Pod, Str};

/// Converts a Unix time in seconds. A time before the epoch becomes the epoch.
pub(crate) fn since_epoch(seconds: i64) -> Duration {
    Duration::from_secs(seconds.max(0).unsigned_abs())
}

/// One measurement of a node or a pod.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    /// The millicores and the bytes in use.
    pub(crate) usage: Amounts,
    /// When it was measured, since the Unix epoch. It is 0 for a sample with no date, such as one written by hand.
    pub(crate) time: Duration,
}

/// Says which samples are recent enough to count.
#[derive(Clone, Copy)]
pub(crate) struct Freshness {
    pub(crate) now: Duration,
    pub(crate) max_age: Duration,
}

impl Freshness {
    fn covers(self, time: Duration) -> bool {
        time + self.max_age >= self.now
    }

    /// Returns the sample if it counts. One with no date is taken to be from now.
    fn accept(self, sample: Sample) -> Option<Sample> {
        if sample.time.is_zero() {
            return Some(Sample { time: self.now, ..sample });
        }
        self.covers(sample.time).then_some(sample)
    }
}

/// An input's nodes and running pods, with their metrics.
#[derive(Default)]
pub(crate) struct Samples<'a> {
    nodes: Vec<&'a Node>,
    pods_by_node: HashMap<&'a Str, Vec<&'a Pod>>,
    of_nodes: HashMap<&'a Str, Sample>,
    of_pods: HashMap<Key, Sample>,
}

impl<'a> Samples<'a> {
    pub(crate) fn of(input: &'a Input) -> Self {
        let mut samples = Self::default();
        for object in &input.objects {
            match object {
                Object::Node(node) => samples.nodes.push(node),
                // A manifest that names its node is not part of the node's usage yet.
                Object::Pod(pod) if pod.exists() && !pod.is_finished() => {
                    if let Some(node) = &pod.node_name {
                        samples.pods_by_node.entry(node).or_default().push(pod);
                    }
                }
                Object::NodeMetrics(metrics) => {
                    if let Some(usage) = amounts_of([&metrics.usage]) {
                        samples.of_nodes.insert(&metrics.meta.name, Sample { usage, time: metrics.timestamp });
                    }
                }
                Object::PodMetrics(metrics) => {
                    if let Some(usage) = amounts_of(metrics.usage.lists()) {
                        samples.of_pods.insert(metrics.meta.key(), Sample { usage, time: metrics.usage.timestamp });
                    }
                }
                _ => {}
            }
        }
        samples
    }

    /// Returns all nodes of the input, whether or not they have a sample.
    pub(crate) fn nodes(&self) -> &[&'a Node] {
        &self.nodes
    }

    /// Returns the pods that run on the node.
    pub(crate) fn pods_on(&self, node: &Node) -> &[&'a Pod] {
        self.pods_by_node.get(&node.meta.name).map_or(&[], Vec::as_slice)
    }

    /// Returns when the samples were taken. That is 0 if none has a date, and `None` if there are none at all.
    pub(crate) fn time(&self) -> Option<Duration> {
        if let Some(time) = median_time(self.of_nodes.values()).or_else(|| median_time(self.of_pods.values())) {
            return Some(time);
        }
        // Annotations come last, as they may have been read in the wrong time zone.
        let newest_annotation = self.nodes.iter().filter_map(|node| annotated(node)).map(|sample| sample.time).max();
        let has_undated_metrics = !self.of_nodes.is_empty() || !self.of_pods.is_empty();
        newest_annotation.or(has_undated_metrics.then_some(Duration::ZERO))
    }

    /// Returns the pod's PodMetrics, if they are fresh.
    pub(crate) fn pod_metrics(&self, pod: &Pod, freshness: Freshness) -> Option<Sample> {
        freshness.accept(*self.of_pods.get(&pod.meta.key())?)
    }

    /// Returns the node's NodeMetrics if they are fresh, and otherwise the sum of its pods' fresh PodMetrics.
    pub(crate) fn node_metrics(&self, node: &Node, freshness: Freshness) -> Option<Sample> {
        let own = self.of_nodes.get(&node.meta.name).and_then(|sample| freshness.accept(*sample));
        own.or_else(|| self.sum_of_pods(node, freshness))
    }

    /// Returns the node's fresh usage from whichever source has it.
    pub(crate) fn metrics_or_annotations(
        &self,
        node: &Node,
        freshness: Freshness,
        policy: &DynamicPolicy,
    ) -> Option<Sample> {
        self.node_metrics(node, freshness).or_else(|| freshly_annotated(node, freshness, policy))
    }

    /// Adds up the node's pods, if any has a fresh sample. The others count by their requests, and the sum is as old
    /// as its oldest part.
    fn sum_of_pods(&self, node: &Node, freshness: Freshness) -> Option<Sample> {
        let pods = self.pods_on(node);
        let samples: Vec<_> = pods.iter().map(|pod| self.pod_metrics(pod, freshness)).collect();
        let time = samples.iter().flatten().map(|sample| sample.time).min()?;
        let mut total_millicores = 0.0;
        let mut total_bytes = 0.0;
        for (pod, sample) in pods.iter().zip(samples) {
            let usage = sample.map(|sample| sample.usage).or_else(|| amounts_of([&pod.spec.non_zero_requests()]));
            if let Some([millicores, bytes]) = usage {
                total_millicores += millicores;
                total_bytes += bytes;
            }
        }
        Some(Sample { usage: [total_millicores, total_bytes], time })
    }
}

/// Each sample is dated by its node's clock, and one of those may be fast, so the newest date would not do.
fn median_time<'a>(samples: impl Iterator<Item = &'a Sample>) -> Option<Duration> {
    let mut times: Vec<_> = samples.map(|sample| sample.time).filter(|time| !time.is_zero()).collect();
    times.sort_unstable();
    times.get(times.len() / 2).copied()
}

/// Makes a sample from Crane's five-minute averages on the node, however old they are.
fn annotated(node: &Node) -> Option<Sample> {
    let ([cpu_share, memory_share], written_at) = node.annotated_load()?;
    let [millicores, bytes] = amounts_of([&node.allocatable])?;
    let usage = [cpu_share as f32 * millicores, memory_share as f32 * bytes];
    Some(Sample { usage, time: since_epoch(written_at) })
}

/// Crane writes its annotations seldom, so they count as a sample from now for as long as Crane itself would use them.
fn freshly_annotated(node: &Node, freshness: Freshness, policy: &DynamicPolicy) -> Option<Sample> {
    let sample = annotated(node)?;
    let is_fresh =
        freshness.covers(sample.time) || annotation_expiry(node, policy).is_some_and(|expiry| freshness.now < expiry);
    is_fresh.then_some(Sample { time: freshness.now, ..sample })
}

/// Returns when the first of the node's two five-minute averages expires.
fn annotation_expiry(node: &Node, policy: &DynamicPolicy) -> Option<Duration> {
    let [[cpu_metric, memory_metric], ..] = CRANE_METRICS;
    let expiry_of = |metric: &str| policy.expiry(node.figures.iter().find(|figure| figure.name == metric)?);
    Some(since_epoch(expiry_of(cpu_metric)?.min(expiry_of(memory_metric)?)))
}

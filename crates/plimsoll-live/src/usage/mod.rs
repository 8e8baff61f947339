//! The usage of nodes and pods, as each part that goes by it reads it.

mod freshness;
mod source;

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_load::{Amounts, Round};
use plimsoll_model::{Node, Pod, Str};
use tokio::task::yield_now;

pub(crate) use self::freshness::{Freshness, Staleness};
pub(crate) use self::source::Usage;
use crate::store::Store;

/// Work that walks every pod gives binds a turn after this many.
pub(crate) const PODS_BETWEEN_YIELDS: usize = 1000;

/// A node in one round.
pub(crate) struct SampledNode {
    pub(crate) node: Arc<Node>,
    pub(crate) sample: Option<DatedSample>,
}

pub(crate) struct DatedSample {
    pub(crate) usage: Amounts,
    /// When the sample was first seen, by our steady clock.
    pub(crate) time: Duration,
    /// When it was taken, by its node's clock.
    pub(crate) timestamp: Duration,
}

pub(crate) fn sample_nodes(
    store: &Store,
    usage: &Usage<'_>,
    freshness: &mut Freshness,
    now: Duration,
) -> Vec<SampledNode> {
    let nodes = store.nodes();
    freshness.retain_nodes(nodes.iter().map(|node| &node.meta.name));
    let mut sampled = Vec::new();
    for node in nodes {
        let sample = usage.of_node(&node.meta.name);
        let time = freshness.observe(&node.meta.name, sample.map(|sample| sample.timestamp), now);
        let sample = sample.map(|sample| DatedSample { usage: sample.amounts, time, timestamp: sample.timestamp });
        sampled.push(SampledNode { node, sample });
    }
    sampled
}

pub(crate) async fn gather_round(store: &Store, nodes: &[SampledNode], usage: &Usage<'_>, now: Duration) -> Round {
    let pods_by_node = pods_by_node(store).await;
    let mut round = Round::new(now);
    let mut n_since_yield = 0;
    for SampledNode { node, sample } in nodes {
        round.add_node(&node.meta.name, sample.as_ref().map(|sample| (sample.usage, sample.time)));
        for pod in pods_by_node.get(&node.meta.name).into_iter().flatten() {
            round.add_pod(pod, usage.of_pod(&pod.meta.key()));
            n_since_yield += 1;
        }
        if n_since_yield >= PODS_BETWEEN_YIELDS {
            n_since_yield = 0;
            yield_now().await;
        }
    }
    round
}

async fn pods_by_node(store: &Store) -> HashMap<Str, Vec<Arc<Pod>>> {
    let mut by_node: HashMap<Str, Vec<Arc<Pod>>> = HashMap::default();
    for chunk in store.pods().chunks(PODS_BETWEEN_YIELDS) {
        for pod in chunk {
            if let Some(node) = &pod.node_name {
                by_node.entry(node.clone()).or_default().push(pod.clone());
            }
        }
        yield_now().await;
    }
    by_node
}

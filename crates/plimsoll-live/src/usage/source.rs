//! Where a round's samples come from: our own scrapes, or another server's `metrics.k8s.io`.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_client::{ApiPath, Client, Error};
use plimsoll_load::{Amounts, amounts_of};
use plimsoll_manifest::StoredDecoder;
use plimsoll_metrics::{Collector, Sample};
use plimsoll_model::{Key, Kind, Object, PodUsage, Str};
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::context::Context;
use crate::task::joined;

/// A list that takes longer is given up, so that the next round is not late.
const LIST_TIMEOUT: Duration = Duration::from_secs(25);

pub(crate) enum Usage<'a> {
    Scraped(&'a Collector),
    Listed { nodes: Result<Samples, Error>, pods: Result<Samples, Error> },
}

/// Each sample of a node or a pod, with the object that it is from.
type Samples = HashMap<Key, (Sample, Object)>;

impl<'a> Usage<'a> {
    /// Takes our own scrapes if there are any, and otherwise asks the metrics API.
    pub(crate) async fn read(context: &'a Context) -> Self {
        match context.active_collector() {
            Some(collector) => Self::Scraped(collector),
            None => Self::list(&context.client).await,
        }
    }

    /// Reads the metrics API. Nodes' usage is of use without their pods', but not the reverse.
    async fn list(client: &Client) -> Self {
        let nodes = list(client, Kind::NodeMetrics).await;
        let pods = if nodes.is_ok() { list(client, Kind::PodMetrics).await } else { Ok(Samples::default()) };
        Self::Listed { nodes, pods }
    }

    /// Returns a warning if the nodes' usage could be listed, and the pods' could not.
    pub(crate) fn pods_warning(&self) -> Option<String> {
        let Self::Listed { pods: Err(error), .. } = self else { return None };
        Some(format!(
            "cannot list pods.metrics.k8s.io, so nothing is learnt of workloads: {error}; it needs the right \
             to list pods in the API group metrics.k8s.io, in all namespaces"
        ))
    }

    pub(crate) fn of_node(&self, name: &Str) -> Option<Sample> {
        match self {
            Self::Scraped(collector) => collector.node_sample(name),
            Self::Listed { nodes, .. } => {
                nodes.as_ref().ok()?.get(&Key::new(&Str::default(), name)).map(|(sample, _)| *sample)
            }
        }
    }

    pub(crate) fn of_pod(&self, key: &Key) -> Option<Amounts> {
        let sample = match self {
            Self::Scraped(collector) => collector.pod_sample(key)?,
            Self::Listed { pods, .. } => pods.as_ref().ok()?.get(key)?.0,
        };
        Some(sample.amounts)
    }

    pub(crate) fn of_containers(&self, pod: &Key) -> Option<PodUsage> {
        match self {
            Self::Scraped(collector) => collector.pod_usage(pod),
            Self::Listed { pods, .. } => match pods.as_ref().ok()?.get(pod)? {
                (_, Object::PodMetrics(metrics)) => Some(metrics.usage.clone()),
                _ => None,
            },
        }
    }

    /// Returns what an operator can do about nodes that have no sample.
    pub(crate) fn advice(&self) -> String {
        match self {
            Self::Scraped(_) => "check that their kubelets can be scraped".into(),
            Self::Listed { nodes: Ok(_), .. } => "check `kubectl top nodes`".into(),
            Self::Listed { nodes: Err(error), .. } => format!(
                "cannot list nodes.metrics.k8s.io: {error}; add `metrics` to --only, or run metrics-server and grant \
                 list on its nodes and pods"
            ),
        }
    }
}

async fn list(client: &Client, kind: Kind) -> Result<Samples, Error> {
    let body = client.with_timeout(LIST_TIMEOUT).get(&ApiPath::all(kind)).await?;
    // The API has no pages, and the pods of a large cluster take a second to decode.
    joined(tokio::task::spawn_blocking(move || decode_list(kind, &body)).await)
}

/// Leaves out the items that are not fully understood, or that lack CPU or memory.
fn decode_list(kind: Kind, body: &[u8]) -> Result<Samples, Error> {
    #[derive(Deserialize)]
    struct List<'a> {
        #[serde(borrow)]
        items: Option<Vec<&'a RawValue>>,
    }
    let list: List<'_> = serde_json::from_slice(body)?;
    let mut decoder = StoredDecoder::default();
    let mut samples = Samples::default();
    for item in list.items.unwrap_or_default() {
        if let Some(stored) = decoder.decode(kind, item.get())
            && stored.problem.is_none()
            && let Some(sample) = sample_in(&stored.object)
        {
            samples.insert(stored.object.meta().key(), (sample, stored.object));
        }
    }
    Ok(samples)
}

fn sample_in(object: &Object) -> Option<Sample> {
    match object {
        Object::NodeMetrics(node) => Some(Sample { amounts: amounts_of([&node.usage])?, timestamp: node.timestamp }),
        Object::PodMetrics(pod) => {
            Some(Sample { amounts: amounts_of(pod.usage.lists())?, timestamp: pod.usage.timestamp })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_to_list_pods_names_the_right_that_it_takes() {
        let warning = |pods| Usage::Listed { nodes: Ok(Samples::default()), pods }.pods_warning();
        assert_eq!(warning(Ok(Samples::default())), None);
        let text = warning(Err(Error::Transport("refused".into()))).unwrap();
        assert!(text.contains("refused") && text.contains("list pods in the API group metrics.k8s.io"), "{text}");
    }
}

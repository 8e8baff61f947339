//! What pods and nodes use, and the checkpoint of what they have used.

use std::time::Duration;

use plimsoll_model::{CPU, Checkpoint, MEMORY, Meta, NodeMetrics, PodMetrics, PodUsage, SizesCheckpoint};

use super::Item;
use crate::syntax::Value;

pub(super) fn pod_metrics(object: Value<'_>, meta: Meta) -> PodMetrics {
    let name_and_usage = |container: Value<'_>| (container.get("name").name(), container.get("usage").resource_list());
    let usage = PodUsage {
        timestamp: timestamp(object),
        window: object.get("window").duration().unwrap_or_default(),
        containers: object.get("containers").list().map(name_and_usage).collect(),
    };
    PodMetrics { meta, usage }
}

pub(super) fn node_metrics(object: Value<'_>, meta: Meta) -> NodeMetrics {
    let usage = object.get("usage").resource_list();
    for name in [CPU, MEMORY].into_iter().filter(|name| usage.get(name).is_none()) {
        object.warn(format!("`usage.{name}` is missing, so this sample is not used"), "give both cpu and memory");
    }
    if object.peek("timestamp").is_null() {
        object.warn("`timestamp` is missing, so this sample counts as fresh", "add it, as in 2025-01-31T12:00:00Z");
    }
    NodeMetrics { meta, timestamp: timestamp(object), usage }
}

/// Returns when a sample was taken, as the time since the Unix epoch. It is zero if the sample does not say.
fn timestamp(object: Value<'_>) -> Duration {
    let Some(timestamp) = object.get("timestamp").timestamp() else { return Duration::ZERO };
    Duration::try_from(timestamp.as_duration()).unwrap_or_default()
}

/// Returns the checkpoint in a ConfigMap, if it is one that holds any. Whether it is damaged is for its reader to say.
pub(super) fn checkpoint(config_map: Value<'_>) -> Option<Item> {
    let read = |field: &str| {
        let format = config_map.peek("data").peek("format").text();
        let history = config_map.peek(field).peek("history").text();
        // An installation makes the ConfigMap empty.
        (!format.is_empty() || !history.is_empty())
            .then(|| Checkpoint { format: format.into(), history: history.into() })
    };
    match config_map.peek("metadata").peek("name").text() {
        Checkpoint::NAME => Some(Item::Checkpoint(Box::new(read("data")?))),
        name if SizesCheckpoint::NAMES.contains(&name) => {
            Some(Item::SizesCheckpoint(Box::new(SizesCheckpoint(read("binaryData")?))))
        }
        _ => None,
    }
}

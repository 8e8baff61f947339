//! What pods and nodes use, and the checkpoint of what they have used.

use std::time::Duration;

use plimsoll_model::{CPU, Checkpoint, MEMORY, Meta, NodeMetrics, PodMetrics, PodUsage};

use super::Item;
use crate::syntax::Value;

pub(super) fn pod_metrics(object: Value<'_>, meta: Meta) -> PodMetrics {
    let container = |it: Value<'_>| (it.get("name").name(), it.get("usage").resource_list());
    let usage = PodUsage {
        timestamp: timestamp(object),
        window: object.get("window").duration().unwrap_or_default(),
        containers: object.get("containers").list().map(container).collect(),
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

/// Zero if there is none.
fn timestamp(object: Value<'_>) -> Duration {
    object.get("timestamp").timestamp().and_then(|it| Duration::try_from(it.as_duration()).ok()).unwrap_or_default()
}

/// Whether it is damaged is for its reader to say.
pub(super) fn checkpoint(config_map: Value<'_>) -> Option<Item> {
    let text = |key| config_map.peek("data").peek(key).text();
    // An installation makes it empty.
    let is_written = !(text("format").is_empty() && text("history").is_empty());
    (config_map.peek("metadata").peek("name").text() == Checkpoint::NAME && is_written).then(|| {
        Item::Checkpoint(Box::new(Checkpoint { format: text("format").into(), history: text("history").into() }))
    })
}

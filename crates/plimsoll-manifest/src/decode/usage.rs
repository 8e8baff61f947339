//! What pods and nodes use, and the checkpoint of what they have used.

use std::time::Duration;

use plimsoll_model::{Checkpoint, Meta, NodeMetrics, PodMetrics, PodUsage};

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
    NodeMetrics { meta, timestamp: timestamp(object), usage: object.get("usage").resource_list() }
}

fn timestamp(object: Value<'_>) -> Duration {
    object.get("timestamp").timestamp().and_then(|it| Duration::try_from(it.as_duration()).ok()).unwrap_or_default()
}

/// Whether it is damaged is for its reader to say.
pub(super) fn checkpoint(config_map: Value<'_>) -> Option<Item> {
    let text = |key| config_map.peek("data").peek(key).text();
    (config_map.peek("metadata").peek("name").text() == Checkpoint::NAME).then(|| {
        Item::Checkpoint(Box::new(Checkpoint { format: text("format").into(), history: text("history").into() }))
    })
}

//! Usage as objects, lists and tables.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Node, Pod, Quantity, Str};
use serde_json::{Value, json};

use super::{GROUP_VERSION, Kind};
use crate::series::Usage;

pub(super) enum Item {
    Node(Arc<Node>, Usage),
    Pod(Arc<Pod>, Vec<(Str, Usage)>),
}

impl Item {
    fn total(&self) -> Usage {
        match self {
            Self::Node(_, usage) => *usage,
            Self::Pod(_, containers) => Usage::total(containers),
        }
    }

    fn metadata(&self, now: &str) -> Value {
        let meta = match self {
            Self::Node(node, _) => &node.meta,
            Self::Pod(pod, _) => &pod.meta,
        };
        let mut metadata = json!({"name": *meta.name, "creationTimestamp": now});
        if !meta.namespace.is_empty() {
            metadata["namespace"] = meta.namespace.as_str().into();
        }
        if !meta.labels.is_empty() {
            metadata["labels"] = meta.labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect();
        }
        metadata
    }

    /// As it is in a list, without its kind.
    fn bare(&self, now: &str) -> Value {
        let (total, amounts) = (self.total(), |it: &Usage| json!({"cpu": cpu(it), "memory": memory(it)}));
        let mut item = json!({"timestamp": timestamp(total.timestamp), "window": go_duration(total.window)});
        item["metadata"] = self.metadata(now);
        match self {
            Self::Node(_, usage) => item["usage"] = amounts(usage),
            Self::Pod(_, containers) => {
                item["containers"] =
                    containers.iter().map(|(name, it)| json!({"name": **name, "usage": amounts(it)})).collect();
            }
        }
        item
    }

    pub(super) fn object(&self, now: &str) -> Value {
        let (mut object, kind) = (self.bare(now), if matches!(self, Self::Node(..)) { Kind::Node } else { Kind::Pod });
        (object["kind"], object["apiVersion"]) = (kind.name().into(), GROUP_VERSION.into());
        object
    }
}

pub(super) fn list(kind: Kind, items: &[Item], now: &str) -> String {
    let head = json!({"kind": format!("{}List", kind.name()), "apiVersion": GROUP_VERSION, "metadata": {}});
    with_array(&head, "items", items.iter().map(|item| item.bare(now)))
}

pub(super) fn table(items: &[Item], version: &str, include_object: &str, now: &str) -> String {
    let api_version = format!("meta.k8s.io/{version}");
    let columns = [
        ("Name", "name", "The object's name"),
        ("cpu", "quantity", "Cores used, on average over the window"),
        ("memory", "quantity", "The working set"),
        ("Window", "duration", "Over how long CPU was averaged"),
    ]
    .map(|(name, format, text)| json!({"name": name, "type": "string", "format": format, "description": text, "priority": 0}));
    let row = |item: &Item| {
        let (total, metadata) = (item.total(), item.metadata(now));
        let cells = json!([metadata["name"], cpu(&total), memory(&total), go_duration(total.window)]);
        let object = match include_object {
            "None" => Value::Null,
            "Object" => item.object(now),
            _ => json!({"kind": "PartialObjectMetadata", "apiVersion": api_version, "metadata": metadata}),
        };
        json!({"cells": cells, "object": object})
    };
    let head = json!({"kind": "Table", "apiVersion": api_version, "metadata": {}, "columnDefinitions": columns});
    with_array(&head, "rows", items.iter().map(row))
}

/// `head` with one more field. A tree of a whole cluster's pods would take ten times the memory of its text.
fn with_array(head: &Value, field: &str, items: impl Iterator<Item = Value>) -> String {
    let mut text = head.to_string();
    text.pop();
    _ = write!(text, r#","{field}":["#);
    for (i, item) in items.enumerate() {
        _ = write!(text, "{}{item}", if i == 0 { "" } else { "," });
    }
    text + "]}"
}

/// In the largest unit that leaves it whole, as Kubernetes writes a quantity.
fn cpu(usage: &Usage) -> String {
    match usage.nanocores {
        n if n % 1_000_000 == 0 => Quantity::from_milli(n / 1_000_000).to_string(),
        n if n % 1000 == 0 => format!("{}u", n / 1000),
        n => format!("{n}n"),
    }
}

fn memory(usage: &Usage) -> String {
    Quantity::from_bytes(usage.bytes).to_string()
}

pub(super) fn timestamp(time: Duration) -> String {
    jiff::Timestamp::from_second(time.as_secs() as i64).unwrap_or_default().to_string()
}

fn go_duration(duration: Duration) -> String {
    let millis = duration.as_millis();
    let seconds = (millis % 60_000) as f64 / 1000.0;
    match (millis / 3_600_000, millis / 60_000 % 60) {
        _ if millis < 1000 => format!("{millis}ms"),
        (0, 0) => format!("{seconds}s"),
        (0, minutes) => format!("{minutes}m{seconds}s"),
        (hours, minutes) => format!("{hours}h{minutes}m{seconds}s"),
    }
}

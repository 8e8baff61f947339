//! Nodes, taints and tolerations.

use plimsoll_model::{Effect, Meta, Node, PODS, Taint, Toleration};

use super::fields;
use crate::annotation::figure;
use crate::syntax::Value;

pub(super) fn node(object: Value<'_>, meta: Meta) -> Node {
    let (spec, status) = (object.only(&fields::OBJECT).get("spec").only(&fields::NODE_SPEC), object.get("status"));
    let allocatable = status.get("allocatable").present().unwrap_or(status.get("capacity"));
    let images = status.get("images").list().flat_map(|image| {
        let size = image.get("sizeBytes").int(0..=i64::MAX).unwrap_or(0);
        image.get("names").list().map(move |name| (name.str().into(), size))
    });
    let annotations = object.peek("metadata").peek("annotations").pairs();
    let node = Node {
        meta,
        unschedulable: spec.get("unschedulable").flag(),
        taints: taints(spec.get("taints")),
        allocatable: allocatable.resource_list(),
        images: images.collect(),
        figures: annotations.filter_map(|(name, value)| figure(name.text(), value.text())).collect(),
        ..Node::default()
    };
    if node.allocatable.get(PODS).is_none() {
        allocatable.warn(
            "the node has no room for pods, as it lists no `pods`",
            "give `status.allocatable` its cpu, memory and `pods: 110`",
        );
    }
    node
}

pub(crate) fn taints(list: Value<'_>) -> Vec<Taint> {
    let taint = |value: Value<'_>| Taint {
        key: value.only(&fields::TAINT).require("key").label_key(),
        value: value.get("value").label_value(),
        effect: value.require("effect").choice(&Effect::NAMES).unwrap_or(Effect::NoSchedule),
    };
    list.list().map(taint).collect()
}

pub(super) fn tolerations(list: Value<'_>) -> Vec<Toleration> {
    let toleration = |value: Value<'_>| {
        let exists =
            value.only(&fields::TOLERATION).get("operator").choice(&[("Exists", true), ("Equal", false)]) == Some(true);
        let (key, wanted) = (value.get("key").name(), value.get("value").name());
        if exists && !wanted.is_empty() {
            value.get("value").fail("the operator Exists takes no value", "remove the value, or use Equal");
        } else if !exists && key.is_empty() && value.get("key").is_null() {
            value.fail(
                "a toleration without a key needs the operator Exists",
                "add `key`, or `operator: Exists` to tolerate every taint",
            );
        }
        Toleration { key, value: (!exists).then_some(wanted), effect: value.get("effect").choice(&Effect::NAMES) }
    };
    list.list().map(toleration).collect()
}

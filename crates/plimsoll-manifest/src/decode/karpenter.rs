//! Karpenter's NodePools, node classes and NodeOverlays.

use std::sync::Arc;

use plimsoll_model::*;

use super::affinity::{NODE_OPERATORS, requirement};
use super::allow_list::METADATA;
use super::keep::{Keep, fields};
use super::meta::condition;
use super::node::taint;
use super::nodes::reservations::apply_setting;
use crate::limits::{MAX_NODES, MAX_TERMS};
use crate::syntax::Value;

const ZONE_ID_LABEL: &str = "topology.k8s.aws/zone-id";

pub(super) const NODE_POOL_SPEC: Keep = fields!(
    "limits", "weight", "replicas",
    "disruption": fields!("consolidationPolicy", "consolidateAfter"),
    "template": fields!("metadata": fields!("labels"), "spec": fields!("requirements", "taints", "nodeClassRef")),
);

/// A class's `userData`, roles and tags may hold secrets, and are left out.
pub(super) const NODE_CLASS: Keep = fields!(
    "metadata": METADATA,
    "spec": fields!(
        "amiFamily", "maxPods", "osDiskSizeGB",
        "amiSelectorTerms": fields!("alias"),
        "kubelet": fields!("maxPods", "podsPerCore", "kubeReserved", "systemReserved", "evictionHard"),
        "blockDeviceMappings": fields!("rootVolume", "ebs": fields!("volumeSize")),
        "ephemeralStorage": fields!("size"),
    ),
    "status": fields!("subnets": fields!("zone", "zoneID")),
);

pub(super) fn node_pool(object: Value<'_>, meta: Meta) -> NodePool {
    let spec = object.require("spec").spelt_as(&["template", "limits", "weight", "replicas", "disruption"]);
    let template = spec.require("template").spelt_as(&["metadata", "spec"]);
    let node_spec = template.get("spec").spelt_as(&["requirements", "taints", "startupTaints", "nodeClassRef"]);
    let mut requirements = Selector::from(&template.get("metadata").get("labels").labels()).0;
    let mut min_values = Vec::new();
    for written in node_spec.get("requirements").list_of_at_most(MAX_TERMS) {
        let requirement = karpenter_requirement(written);
        if let Some(least) = written.get("minValues").int(1..=50u8) {
            min_values.push((requirement.key.clone(), least.into()));
        }
        requirements.push(requirement);
    }
    let class = node_spec.get("nodeClassRef");
    let group_in_version = || class.get("apiVersion").str().split('/').next().unwrap_or_default().into();
    let disruption = spec.get("disruption");
    let after = disruption.get("consolidateAfter");
    let is_unready = condition(object, "Ready").is_some_and(|ready| ready.peek("status").text() == "False");
    NodePool {
        meta,
        requirements,
        min_values,
        taints: node_spec.get("taints").list().map(taint).collect(),
        node_class_group: class.get("group").optional_name().unwrap_or_else(group_in_version),
        node_class_name: class.get("name").str().into(),
        limits: spec.get("limits").map().map(|(key, limit)| (key.text(), limit.quantity(""))).collect(),
        weight: spec.get("weight").int(0..=100).unwrap_or(0),
        replicas: spec.get("replicas").int(0..=MAX_NODES),
        consolidates_only_empty: disruption.get("consolidationPolicy").str() == "WhenEmpty",
        consolidate_after: (after.text() != "Never").then(|| after.duration().unwrap_or_default().as_secs()),
        is_unready,
    }
}

/// Karpenter has two operators more than a node selector, which whole numbers turn into those of one.
fn karpenter_requirement(written: Value<'_>) -> Requirement {
    let (operator, step) = match written.peek("operator").text() {
        "Gte" => (Operator::Gt, -1),
        "Lte" => (Operator::Lt, 1),
        _ => return requirement(written, NODE_OPERATORS),
    };
    let mut requirement =
        Requirement { key: written.require("key").label_key(), operator, values: written.get("values").names() };
    match requirement.bound() {
        Some(bound) => requirement.values = vec![format_str!("{}", bound.saturating_add(step))],
        None => written.fail("this operator needs exactly one value", "give one whole number, in quotes"),
    }
    requirement
}

pub(super) fn node_class(object: Value<'_>, kind: Kind, meta: Meta) -> Object {
    let spec = object.get("spec");
    let mut kubelet = Reservations::default();
    for (key, value) in spec.get("kubelet").map() {
        // Behind a feature gate, a setting may be an expression in CEL. Without the gate Karpenter ignores that.
        let is_amount = |amount: Value<'_>| amount.text().parse::<Quantity>().is_ok();
        if key.text() == "evictionHard"
            || is_amount(value)
            || value.is_map() && value.pairs().all(|(_, it)| is_amount(it))
        {
            apply_setting(&mut kubelet, key.text(), value);
        }
    }
    if let Some(max_pods) = spec.get("maxPods").present() {
        apply_setting(&mut kubelet, "maxPods", max_pods);
    }
    let alias = spec.get("amiSelectorTerms").list().map(|term| term.get("alias").str()).find(|alias| !alias.is_empty());
    let image = alias.unwrap_or(spec.get("amiFamily").str()).to_ascii_lowercase();

    let mut zones = Vec::new();
    for subnet in object.peek("status").peek("subnets").items() {
        let labels = [(ZONE_LABEL, subnet.peek("zone").text()), (ZONE_ID_LABEL, subnet.peek("zoneID").text())];
        let zone: Labels = labels.into_iter().filter(|(_, value)| !value.is_empty()).collect();
        if zone.get(ZONE_LABEL).is_some() && !zones.contains(&zone) {
            zones.push(zone);
        }
    }
    Object::NodeClass(Arc::new(NodeClass {
        kind,
        meta,
        kubelet,
        reserves_by_max_pods: image.starts_with("bottlerocket") || kind == Kind::AutoModeNodeClass,
        is_windows: image.starts_with("windows"),
        disk: disk_size(spec),
        zones,
    }))
}

/// The size of the root volume, or else of the last, which is the one for data where an image has two.
fn disk_size(spec: Value<'_>) -> Option<Quantity> {
    if let Some(gib) = spec.get("osDiskSizeGB").int(1..=1i64 << 20) {
        return Some(Quantity::from_bytes(gib << 30));
    }
    let devices = || spec.get("blockDeviceMappings").list();
    let device = devices().find(|device| device.get("rootVolume").flag()).or_else(|| devices().last());
    let size = device.map_or(spec.get("ephemeralStorage").get("size"), |device| device.get("ebs").get("volumeSize"));
    Some(size.present()?.quantity(EPHEMERAL_STORAGE))
}

pub(super) fn overlay(object: Value<'_>, meta: Meta) -> NodeOverlay {
    let spec = object.require("spec").spelt_as(&["requirements", "price", "priceAdjustment", "capacity", "weight"]);
    let number = |written: Value<'_>, text: &str| {
        let number = text.parse::<f64>().ok().filter(|number| number.abs() <= 1e12);
        if number.is_none() {
            written.fail("this is not a price", "write a number such as \"0.25\", or an adjustment such as \"-10%\"");
        }
        number
    };
    let price = match (spec.get("price").present(), spec.get("priceAdjustment").present()) {
        (Some(_), Some(adjustment)) => {
            adjustment.fail("an overlay has a price or an adjustment, and not both", "remove one of them");
            None
        }
        (Some(price), None) => number(price, price.text()).map(PriceChange::To),
        (None, Some(adjustment)) => match adjustment.text().strip_suffix('%') {
            Some(percent) => number(adjustment, percent).map(PriceChange::ByPercent),
            None => number(adjustment, adjustment.text()).map(PriceChange::By),
        },
        (None, None) => None,
    };
    NodeOverlay {
        meta,
        requirements: spec.get("requirements").list_of_at_most(MAX_TERMS).map(karpenter_requirement).collect(),
        price,
        capacity: spec.get("capacity").resource_list(),
        weight: spec.get("weight").int(0..=10_000).unwrap_or(0),
    }
}

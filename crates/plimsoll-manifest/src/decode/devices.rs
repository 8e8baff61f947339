//! The objects of `resource.k8s.io`. The fields of `v1beta1`, which stand one level higher or lower, are read too.

use std::sync::Arc;

use plimsoll_devices::{SelectorError, check_selector};
use plimsoll_model::*;

use super::affinity::node_selector;
use super::keep::{Keep, fields};
use super::meta::{annotation, controller_reference};
use crate::syntax::Value;

/// The API server's limit on most lists of these objects.
const MAX_ENTRIES: usize = 32;
const MAX_DEVICES_PER_SLICE: usize = 128;

/// A driver's settings are free text, so `config` is left out.
pub(super) const CLASS_SPEC: Keep = fields!("selectors", "extendedResourceName");
pub(super) const CLAIM_SPEC: Keep = fields!("devices": fields!("requests", "constraints"));
pub(super) const CLAIM_STATUS: Keep = fields!(
    "reservedFor",
    "allocation": fields!("nodeSelector", "devices": fields!("results")),
    "devices": fields!("driver", "pool", "device", "conditions": Keep::Conditions),
);

pub(super) fn class(object: Value<'_>, meta: Meta) -> DeviceClass {
    let spec = object.get("spec");
    DeviceClass {
        meta,
        selectors: selectors(spec),
        config: config(spec),
        extended_resource_name: spec.get("extendedResourceName").optional_name(),
    }
}

fn selectors(parent: Value<'_>) -> Vec<Str> {
    let selector = |entry: Value<'_>| {
        let written = entry.require("cel").require("expression");
        if written.is_strict() && !written.is_null() {
            match check_selector(written.str()) {
                Ok(()) => {}
                Err(SelectorError::Syntax(problem)) => {
                    written.fail(format!("this is not CEL: {problem}"), "correct it")
                }
                Err(_) => written.fail("the expression could cost more than the API server allows", "simplify it"),
            }
        }
        Str::from(written.str())
    };
    parent.get("selectors").list_of_at_most(MAX_ENTRIES).map(selector).collect()
}

fn config(parent: Value<'_>) -> Vec<DeviceConfig> {
    let entry = |entry: Value<'_>| DeviceConfig {
        requests: entry.get("requests").names(),
        opaque: format_str!("{}", entry.get("opaque").to_json()),
    };
    parent.get("config").list_of_at_most(MAX_ENTRIES).map(entry).collect()
}

pub(super) fn slice(object: Value<'_>, meta: Meta) -> ResourceSlice {
    let spec = object.require("spec");
    let pool = spec.require("pool");
    let driver = spec.require("driver").name();
    let own_reach = reach(spec);
    if own_reach.is_none() && !spec.get("perDeviceNodeSelection").flag() && spec.is_strict() {
        spec.fail("the slice is for no node", "add `nodeName`, `nodeSelector` or `allNodes: true`");
    }
    let counter_set = |set: Value<'_>| (set.require("name").name(), counters(set));
    ResourceSlice {
        meta,
        generation: pool.get("generation").int(0..=i64::MAX).unwrap_or(0),
        n_slices_in_pool: pool.require("resourceSliceCount").int(1..=u32::MAX).unwrap_or(1) as usize,
        reach: own_reach,
        devices: spec.get("devices").list_of_at_most(MAX_DEVICES_PER_SLICE).map(|it| device(it, &driver)).collect(),
        shared_counters: spec.get("sharedCounters").list().map(counter_set).collect(),
        pool: PoolName { driver, name: pool.require("name").name() },
    }
}

fn reach(parent: Value<'_>) -> Option<Reach> {
    let by_name = parent.get("nodeName").optional_name().map(Reach::Node);
    let by_selector = node_selector(parent.get("nodeSelector")).map(Reach::Selected);
    by_name.or(by_selector).or(parent.get("allNodes").flag().then_some(Reach::AllNodes))
}

fn counters(parent: Value<'_>) -> ResourceList {
    parent.get("counters").map().map(|(name, counter)| (name.name(), counter.get("value").quantity(""))).collect()
}

fn device(written: Value<'_>, driver: &Str) -> Device {
    let value = written.get("basic").present().unwrap_or(written);
    let attributes = value.get("attributes").map().filter_map(|(name, value)| Some((name.name(), attribute(value)?)));
    let traits = DeviceTraits {
        driver: driver.clone(),
        attributes: attributes.collect(),
        capacity: value.get("capacity").map().map(|(name, value)| (name.name(), capacity(value))).collect(),
        allows_multiple_allocations: value.get("allowMultipleAllocations").flag(),
    };
    let consumption = |entry: Value<'_>| (entry.require("counterSet").name(), counters(entry));
    Device {
        name: written.require("name").name(),
        traits: traits.into(),
        reach: reach(value),
        consumes_counters: value.get("consumesCounters").list().map(consumption).collect(),
        taints: value.get("taints").list().filter_map(taint).collect(),
        binds_to_node: value.get("bindsToNode").flag(),
        binding_conditions: binding_conditions(value),
    }
}

/// An attribute with a list of values needs a feature gate that is off, and is left out.
fn attribute(value: Value<'_>) -> Option<Attribute> {
    let (r#type, content) = value.map().find(|(_, content)| !content.is_null())?;
    match r#type.text() {
        "int" => content.int(i64::MIN..=i64::MAX).map(Attribute::Int),
        "bool" => Some(Attribute::Bool(content.flag())),
        "string" => Some(Attribute::String(content.str().into())),
        "version" => Some(Attribute::Version(content.str().into())),
        _ => None,
    }
}

fn capacity(value: Value<'_>) -> DeviceCapacity {
    let amount = |value: Value<'_>| value.present().map(|value| value.quantity(""));
    let policy = value.get("requestPolicy");
    let range = policy.get("validRange");
    DeviceCapacity {
        value: value.require("value").quantity(""),
        default: amount(policy.get("default")),
        valid_values: policy.get("validValues").list().filter_map(amount).collect(),
        min: amount(range.get("min")),
        max: amount(range.get("max")),
        step: amount(range.get("step")),
    }
}

/// A taint with any other effect keeps nothing away, and is left out.
fn taint(value: Value<'_>) -> Option<Taint> {
    let effect = match value.get("effect").str() {
        "NoSchedule" => Effect::NoSchedule,
        "NoExecute" => Effect::NoExecute,
        _ => return None,
    };
    Some(Taint { key: value.require("key").name(), value: value.get("value").name(), effect })
}

fn binding_conditions(parent: Value<'_>) -> BindingConditions {
    BindingConditions {
        required: parent.get("bindingConditions").names(),
        failing: parent.get("bindingFailureConditions").names(),
    }
}

pub(super) fn taint_rule(object: Value<'_>, meta: Meta) -> DeviceTaintRule {
    let spec = object.require("spec");
    let selector = spec.get("deviceSelector");
    DeviceTaintRule {
        meta,
        taint: taint(spec.require("taint")).filter(|_| !selector.is_null()),
        driver: selector.get("driver").optional_name(),
        pool: selector.get("pool").optional_name(),
        device: selector.get("device").optional_name(),
    }
}

pub(super) fn template(object: Value<'_>, meta: Meta) -> ResourceClaimTemplate {
    ResourceClaimTemplate { meta, devices: device_claim(object.require("spec").get("spec")).into() }
}

fn device_claim(spec: Value<'_>) -> DeviceClaim {
    let devices = spec.get("devices");
    let constraint = |entry: Value<'_>| {
        let distinct = entry.get("distinctAttribute").optional_name();
        DeviceConstraint {
            requests: entry.get("requests").names(),
            is_distinct: distinct.is_some(),
            attribute: distinct.unwrap_or_else(|| entry.require("matchAttribute").name()),
        }
    };
    DeviceClaim {
        requests: devices.get("requests").list_of_at_most(MAX_ENTRIES).map(request).collect(),
        constraints: devices.get("constraints").list_of_at_most(MAX_ENTRIES).map(constraint).collect(),
        config: config(devices),
    }
}

fn request(value: Value<'_>) -> DeviceRequest {
    let name = value.require("name").name();
    let alternative = |entry: Value<'_>| exact(entry, format_str!("{name}/{}", entry.require("name").name()));
    let mut alternatives: Vec<_> =
        value.get("firstAvailable").list_of_at_most(MAX_ALTERNATIVES).map(alternative).collect();
    if alternatives.is_empty() {
        let is_flat = !value.get("deviceClassName").is_null();
        alternatives.push(exact(if is_flat { value } else { value.require("exactly") }, name.clone()));
    }
    DeviceRequest { name, alternatives }
}

fn exact(value: Value<'_>, name: Str) -> ExactRequest {
    let wants_all = value.get("allocationMode").choice(&[("All", true), ("ExactCount", false)]) == Some(true);
    let amounts = value.get("capacity").get("requests").map();
    ExactRequest {
        name,
        class_name: value.require("deviceClassName").name(),
        selectors: selectors(value),
        count: (!wants_all).then(|| value.get("count").int(0..=i64::MAX).unwrap_or(1).max(1) as usize),
        admin_access: value.get("adminAccess").flag(),
        tolerations: super::node::tolerations(value.get("tolerations")),
        capacity: amounts.map(|(name, amount)| (name.name(), amount.quantity(""))).collect(),
    }
}

pub(super) fn claim(object: Value<'_>, meta: Meta) -> ResourceClaim {
    let metadata = object.peek("metadata");
    let status = object.get("status");
    let consumer = |entry: Value<'_>| Consumer { name: entry.get("name").name(), uid: entry.get("uid").name() };
    ResourceClaim {
        meta,
        controller_uid: controller_reference(metadata).and_then(|reference| reference.get("uid").optional_name()),
        devices: device_claim(object.get("spec")).into(),
        allocation: status.get("allocation").present().map(|value| Arc::new(allocation(value))),
        reserved_for: status.get("reservedFor").list().map(consumer).collect(),
        true_conditions: status.get("devices").list().flat_map(true_conditions).collect(),
        has_finalizer: metadata.peek("finalizers").items().any(|finalizer| finalizer.text() == CLAIM_FINALIZER),
        is_for_extended_resources: annotation(object, EXTENDED_CLAIM_ANNOTATION).text() == "true",
        is_assumed: false,
    }
}

fn pool_name(parent: Value<'_>) -> PoolName {
    PoolName { driver: parent.get("driver").name(), name: parent.get("pool").name() }
}

fn allocation(value: Value<'_>) -> DeviceAllocation {
    let result = |entry: Value<'_>| AllocatedDevice {
        request: entry.get("request").name(),
        pool: pool_name(entry),
        device: entry.get("device").name(),
        admin_access: entry.get("adminAccess").flag(),
        share: entry.get("shareID").present().map(|_| entry.get("consumedCapacity").resource_list()),
        tolerations: Vec::new(),
        binding_conditions: binding_conditions(entry),
    };
    DeviceAllocation {
        results: value.get("devices").get("results").list().map(result).collect(),
        reach: node_selector(value.get("nodeSelector")).map_or(Reach::AllNodes, Reach::Selected),
        ..DeviceAllocation::default()
    }
}

fn true_conditions(device: Value<'_>) -> impl Iterator<Item = DeviceCondition> {
    let conditions = device.get("conditions").list().filter(|condition| condition.get("status").text() == "True");
    conditions.map(move |condition| DeviceCondition {
        pool: pool_name(device),
        device: device.get("device").name(),
        r#type: condition.get("type").name(),
        reason: condition.get("reason").str().into(),
        message: condition.get("message").str().into(),
    })
}

/// Decodes one entry of a pod's `resourceClaims`. Before 1.31 its two names were under `source`.
pub(super) fn pod_claim(entry: Value<'_>) -> PodResourceClaim {
    let names = entry.get("source").present().unwrap_or(entry);
    let claim = names.get("resourceClaimName").optional_name().map(ClaimSource::Claim);
    let template = names.get("resourceClaimTemplateName").optional_name().map(ClaimSource::Template);
    PodResourceClaim { name: entry.get("name").name(), source: claim.or(template).unwrap_or(ClaimSource::Unknown) }
}

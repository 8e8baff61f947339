//! A claim's devices, as the API server takes them.
//!
//! Upstream: `staging/src/k8s.io/api/resource/v1/types.go`.

use plimsoll_model::*;
use serde_json::{Value, json};

use super::pod_client::condition_time;

/// The `status.allocation` of a claim.
pub(super) fn allocation(allocation: &DeviceAllocation, release: Release) -> Value {
    let of_classes = allocation.class_config.iter().map(|config| settings("FromClass", config));
    let of_claim = allocation.claim_config.iter().map(|config| settings("FromClaim", config));
    let config: Vec<Value> = of_classes.chain(of_claim).collect();
    let results: Vec<Value> = allocation.results.iter().map(result).collect();
    let mut written = json!({"devices": {"results": results, "config": config}});
    let terms = match &allocation.reach {
        Reach::Node(name) => json!([{"matchFields": [Requirement::equals("metadata.name", name.clone())]}]),
        Reach::Selected(terms) => terms
            .iter()
            .map(|it| json!({"matchExpressions": it.match_expressions, "matchFields": it.match_fields}))
            .collect(),
        Reach::AllNodes => Value::Null,
    };
    if !terms.is_null() {
        written["nodeSelector"] = json!({"nodeSelectorTerms": terms});
    }
    if release.has(Feature::DeviceFieldsOf136) {
        written["allocationTimestamp"] = condition_time();
    }
    written
}

fn settings(source: &str, config: &DeviceConfig) -> Value {
    let opaque: Value = serde_json::from_str(&config.opaque).unwrap_or_default();
    json!({"source": source, "requests": config.requests, "opaque": opaque})
}

fn result(device: &AllocatedDevice) -> Value {
    let AllocatedDevice { request, pool, binding_conditions, .. } = device;
    let mut written = json!({"request": request, "driver": pool.driver, "pool": pool.name, "device": device.device});
    if device.admin_access {
        written["adminAccess"] = true.into();
    }
    if let Some(share) = &device.share {
        written["shareID"] = uuid::Uuid::new_v4().to_string().into();
        written["consumedCapacity"] = share.iter().map(|(name, amount)| (name.as_str(), amount.to_string())).collect();
    }
    if !device.tolerations.is_empty() {
        written["tolerations"] = device.tolerations.iter().map(toleration).collect();
    }
    if !binding_conditions.required.is_empty() {
        written["bindingConditions"] = json!(binding_conditions.required);
        written["bindingFailureConditions"] = json!(binding_conditions.failing);
    }
    written
}

fn toleration(toleration: &Toleration) -> Value {
    let effect =
        Effect::NAMES.iter().find(|(_, effect)| Some(*effect) == toleration.effect).map_or("", |(name, _)| name);
    let mut written = json!({"key": toleration.key, "operator": "Exists", "effect": effect});
    if let Some(value) = &toleration.value {
        written["operator"] = "Equal".into();
        written["value"] = json!(value);
    }
    if let Some(seconds) = toleration.seconds {
        written["tolerationSeconds"] = seconds.into();
    }
    written
}

/// The claim that stands in for a pod's extended resources, before it has devices.
pub(super) fn extended_claim(claim: &ResourceClaim, pod: &Pod) -> Value {
    let request =
        |it: &ExactRequest| json!({"name": it.name, "exactly": {"deviceClassName": it.class_name, "count": it.count}});
    let owner =
        json!({"apiVersion": "v1", "kind": "Pod", "name": pod.meta.name, "uid": pod.meta.uid, "controller": true});
    json!({
        "metadata": {
            "name": claim.meta.name,
            "annotations": {EXTENDED_CLAIM_ANNOTATION: "true"},
            "ownerReferences": [owner],
            "finalizers": [CLAIM_FINALIZER],
        },
        "spec": {"devices": {"requests": claim.devices.alternatives().map(request).collect::<Value>()}},
    })
}

/// What the pod's status must say for the kubelet to find that claim.
pub(super) fn extended_claim_status(claim: &ResourceClaim, mappings: &[RequestMapping]) -> Value {
    let mapping = |it: &RequestMapping| json!({"containerName": it.container, "resourceName": it.resource, "requestName": it.request});
    let mappings: Value = mappings.iter().map(mapping).collect();
    json!({"extendedResourceClaimStatus": {"resourceClaimName": claim.meta.name, "requestMappings": mappings}})
}

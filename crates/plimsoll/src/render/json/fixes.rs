//! Fixes, with their edits in a form that a program can carry out.

use plimsoll_model::{Key, Labels, Quantity, ResourceList, Str, Taint};
use plimsoll_plan::edits::*;
use plimsoll_plan::{Edit, Fix};
use serde_json::{Value, json};

use crate::render::fixes::{limit_range_field, summary};

/// Lists fixes, in the same form for `explain` and for `check`.
pub(super) fn fixes_json(fixes: &[Fix]) -> Value {
    let fix_json =
        |fix: &Fix| json!({"summary": summary(fix), "edits": Value::from_iter(fix.edits.iter().map(edit_json))});
    fixes.iter().map(fix_json).collect()
}

fn edit_json(edit: &Edit) -> Value {
    match edit {
        Edit::NoSurge(_) => json!({"type": "noSurge"}),
        Edit::Recreate(_) => json!({"type": "recreate"}),
        Edit::RaiseMaxUnavailable(edit) => json!({"type": "raiseMaxUnavailable", "maxUnavailable": edit.0}),
        Edit::FenceNodes(_) => json!({"type": "fenceNodes"}),
        Edit::ForceDelete(edit) => {
            json!({"type": "forceDelete", "pods": keys(&edit.pods), "finalizer": edit.finalizer})
        }
        Edit::DeletePods(edit) => json!({"type": "deletePods", "pods": keys(&edit.0)}),
        Edit::DeleteFinishedPods(edit) => json!({"type": "deleteFinishedPods", "owner": edit.owner.to_string()}),
        Edit::GiveController(_) => json!({"type": "giveController"}),
        Edit::AddReplica(edit) => json!({"type": "addReplica", "minReplicas": edit.min_replicas}),
        Edit::MaxReplicas(edit) => max_replicas(edit),
        Edit::RaisePriority(edit) => json!({"type": "raisePriority", "priorityClassName": edit.0}),
        Edit::SetResources(edit) => set_resources(edit),
        Edit::LowerRequest(edit) => lower_request(edit),
        Edit::Tolerate(edit) => json!({"type": "tolerate", "taints": taints(&edit.0)}),
        Edit::NarrowTolerations(edit) => json!({"type": "narrowTolerations", "taints": taints(&edit.0)}),
        Edit::SpreadOverZones(edit) => json!({"type": "spreadOverZones", "required": edit.hard}),
        Edit::Relax(edit) => relax(edit),
        Edit::AddNodes(edit) => add_nodes(edit),
        Edit::RaisePoolLimit(edit) => {
            json!({"type": "raisePoolLimit", "pool": edit.name, "resource": edit.resource, "limit": edit.limit().to_string()})
        }
        Edit::AllowInstanceType(edit) => {
            json!({"type": "allowInstanceType", "pool": edit.name, "instanceType": edit.instance_type})
        }
        Edit::Uncordon(edit) => json!({"type": "uncordon", "nodes": edit.0}),
        Edit::LabelNodes(edit) => json!({"type": "labelNodes", "nodes": edit.nodes, "labels": labels(&edit.labels)}),
        Edit::MoveVolumes(edit) => json!({"type": "moveVolumes", "storageClass": edit.storage_class}),
        Edit::CreateClaims(edit) => json!({"type": "createClaims", "claims": keys(&edit.0)}),
        Edit::CreateMissing(edit) => create_missing(edit),
        Edit::WidenLimitRange(edit) => widen_limit_range(edit),
        Edit::AddDefaults(edit) => {
            json!({"type": "addDefaults", "requests": amounts(&edit.requests), "limits": amounts(&edit.limits)})
        }
        Edit::RaiseQuota(edit) => json!({"type": "raiseQuota", "name": edit.quota.name, "hard": amounts(&edit.limits)}),
        Edit::EvictUnhealthy(edit) => json!({"type": "evictUnhealthy", "name": edit.0.name}),
        Edit::LoosenBudget(edit) => loosen_budget(edit),
    }
}

fn max_replicas(edit: &MaxReplicas) -> Value {
    let sizes = edit.0.iter().map(|(workload, size)| {
        json!({"subject": workload.to_string(), "namespace": workload.key.namespace, "maxReplicas": size})
    });
    json!({"type": "maxReplicas", "workloads": Value::from_iter(sizes)})
}

fn container_amount(container: Option<&Str>, is_limit: bool, resource: &Str, amount: Quantity) -> Value {
    let list = if is_limit { "limits" } else { "requests" };
    json!({"container": container, "field": list, "resource": resource, "amount": amount.to_string()})
}

fn set_resources(edit: &SetResources) -> Value {
    let values =
        edit.settings.iter().map(|it| container_amount(Some(&it.container), it.is_limit, &it.resource, it.amount));
    json!({"type": "setResources", "values": Value::from_iter(values)})
}

fn lower_request(edit: &LowerRequest) -> Value {
    let requests = edit.lowered_requests().into_iter();
    let values =
        requests.map(|(container, amount)| container_amount(container.as_ref(), false, &edit.resource, amount));
    json!({"type": "lowerRequest", "values": Value::from_iter(values)})
}

fn relax(edit: &Relax) -> Value {
    match edit {
        Relax::PreferNodeAffinity => json!({"type": "preferNodeAffinity"}),
        Relax::PreferPodAffinity => json!({"type": "preferPodAffinity"}),
        Relax::NarrowAntiAffinity => json!({"type": "narrowAntiAffinity"}),
        Relax::PreferPodAntiAffinity => json!({"type": "preferPodAntiAffinity"}),
        Relax::SpreadAnyway(key) => json!({"type": "spreadAnyway", "topologyKey": key}),
        Relax::SpreadHonorsTaints => json!({"type": "spreadHonorsTaints"}),
        Relax::DropHostPorts => json!({"type": "dropHostPorts"}),
        Relax::DropSchedulingGates => json!({"type": "dropSchedulingGates"}),
        Relax::DropNodeName => json!({"type": "dropNodeName"}),
        Relax::UseDefaultScheduler => json!({"type": "useDefaultScheduler"}),
    }
}

fn add_nodes(edit: &AddNodes) -> Value {
    json!({
        "type": "addNodes",
        "count": edit.count,
        "like": Vec::from_iter(edit.like.iter().map(|node| &node.meta.name)),
        "labels": labels(&edit.labels),
        "atLeast": amounts(&edit.at_least),
    })
}

fn create_missing(edit: &CreateMissing) -> Value {
    match edit {
        CreateMissing::PriorityClass(name) => json!({"type": "createPriorityClass", "name": name}),
        CreateMissing::ServiceAccount(key) => json!({"type": "createServiceAccount", "name": key.name}),
        CreateMissing::StorageClass { name, like } => {
            json!({"type": "createStorageClass", "name": name, "like": like.meta.name})
        }
    }
}

fn widen_limit_range(edit: &WidenLimitRange) -> Value {
    let values = edit.values.iter().map(|value| {
        json!({
            "limitType": format!("{:?}", value.kind),
            "field": limit_range_field(value.bound),
            "resource": value.resource,
            "amount": value.amount.to_string(),
        })
    });
    json!({"type": "widenLimitRange", "name": edit.range.name, "values": Value::from_iter(values)})
}

fn loosen_budget(edit: &LoosenBudget) -> Value {
    match edit {
        LoosenBudget::AllowDisruption(budget) => json!({"type": "allowDisruption", "name": budget.name}),
        LoosenBudget::NarrowSelector(budget, requirement) => {
            json!({"type": "narrowBudget", "name": budget.name, "requirement": requirement})
        }
        LoosenBudget::StateMinimum(budget, count) => {
            json!({"type": "stateMinimum", "name": budget.name, "minAvailable": count})
        }
        LoosenBudget::DeleteBudget(budget) => json!({"type": "deleteBudget", "name": budget.name}),
    }
}

fn keys(keys: &[Key]) -> Value {
    keys.iter().map(Key::to_string).collect()
}

fn labels(labels: &Labels) -> Value {
    labels.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
}

fn amounts(list: &ResourceList) -> Value {
    list.iter().map(|(name, amount)| (name.as_str(), amount.to_string())).collect()
}

fn taints(taints: &[Taint]) -> Value {
    taints.iter().map(|it| json!({"key": it.key, "value": it.value, "effect": format!("{:?}", it.effect)})).collect()
}

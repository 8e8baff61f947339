//! Fixes, as instructions for people.

use plimsoll_cluster::Bound;
use plimsoll_model::{
    NODE_POOL_LABEL, NODES_LIMIT, Node, OUT_OF_SERVICE_TAINT, ResourceList, ZONE_LABEL, quantity_of, some_of,
};
use plimsoll_plan::edits::*;
use plimsoll_plan::{Edit, Fix};
use plimsoll_pools::Manager;

use super::counted;

/// One sentence with all of the fix's edits, and no full stop.
pub(super) fn summary(fix: &Fix) -> String {
    let mut text = fix.edits.iter().map(instruction).collect::<Vec<_>>().join(", and ");
    if let Some(first_letter) = text.get_mut(..1) {
        first_letter.make_ascii_uppercase();
    }
    text
}

fn instruction(edit: &Edit) -> String {
    match edit {
        Edit::NoSurge(_) => "set maxSurge: 0 and maxUnavailable: 1, so that an old pod goes before each new one".into(),
        Edit::Recreate(_) => "set the strategy to Recreate, so that the old pod gives up its volume first".into(),
        Edit::FenceNodes(_) => {
            format!(
                "once an unreachable node is known to be off, delete it or give it the taint {OUT_OF_SERVICE_TAINT}:NoExecute"
            )
        }
        Edit::RaiseMaxUnavailable(edit) => {
            format!("set maxUnavailable: {}, so that it passes over the stuck pods", edit.0)
        }
        Edit::ForceDelete(edit) => {
            let pods = some_of(edit.pods.iter().map(|key| &key.name), 5);
            match &edit.finalizer {
                Some(finalizer) => format!("remove the finalizer {finalizer} from {pods}, so that the deletion ends"),
                None => format!("once its containers are known to have stopped, delete {pods} with --force"),
            }
        }
        Edit::CreateMissing(CreateMissing::PriorityClass(name)) => format!("create the PriorityClass {name}"),
        Edit::CreateMissing(CreateMissing::ServiceAccount(key)) => format!("create the ServiceAccount {}", key.name),
        Edit::CreateMissing(CreateMissing::StorageClass { name, like }) => {
            format!("create the StorageClass {name} as a copy of {}", like.meta.name)
        }
        Edit::SetResources(edit) => set_resources(edit),
        Edit::WidenLimitRange(edit) => widen_limit_range(edit),
        Edit::AddDefaults(edit) => add_defaults(edit),
        Edit::NarrowTolerations(taints) if taints.0.is_empty() => {
            "remove the toleration that covers cordoned or unreachable nodes".into()
        }
        Edit::NarrowTolerations(taints) => {
            format!(
                "narrow its tolerations to {}, so that none covers a cordoned or unreachable node",
                some_of(&taints.0, 5)
            )
        }
        Edit::DeleteFinishedPods(edit) => format!("delete the finished pods of {}", edit.owner),
        Edit::LoosenBudget(LoosenBudget::NarrowSelector(budget, requirement)) => {
            format!("narrow the selector of the budget {} with {requirement}", budget.name)
        }
        Edit::LoosenBudget(LoosenBudget::StateMinimum(budget, count)) => {
            format!("give the budget {} minAvailable: {count} in place of its limit", budget.name)
        }
        Edit::DeletePods(pods) => {
            let noun = if pods.0.len() == 1 { "pod" } else { "pods" };
            let names = some_of(pods.0.iter().map(|key| &key.name), 5);
            format!("delete the {noun} {names}, which the controller would not replace by itself")
        }
        Edit::RaisePriority(class) => format!("set priorityClassName: {}, so that it preempts", class.0),
        Edit::AddNodes(edit) => add_nodes(edit),
        Edit::RaisePoolLimit(edit) => raise_pool_limit(edit),
        Edit::AllowInstanceType(edit) => format!("allow the type {} in the NodePool {}", edit.instance_type, edit.name),
        Edit::MoveVolumes(edit) => format!("move its data to new claims in the storage class {}", edit.storage_class),
        Edit::CreateClaims(claims) => {
            format!("create a PersistentVolumeClaim named {}", some_of(claims.0.iter().map(|key| &key.name), 5))
        }
        Edit::LowerRequest(edit) => lower_request(edit),
        Edit::Uncordon(nodes) => format!("uncordon {}", some_of(&nodes.0, 5)),
        Edit::LabelNodes(edit) => format!("add the label {} to {}", edit.labels, some_of(&edit.nodes, 5)),
        Edit::Tolerate(taints) => format!("add a toleration for {}", some_of(&taints.0, 5)),
        Edit::Relax(edit) => relax(edit),
        Edit::RaiseQuota(edit) => {
            let limits = edit.limits.iter().map(|(name, amount)| format!("{name}={amount}"));
            format!("raise the quota {} to {}", edit.quota.name, some_of(limits, 8))
        }
        Edit::EvictUnhealthy(budget) => {
            format!("set unhealthyPodEvictionPolicy: AlwaysAllow on the budget {}", budget.0.name)
        }
        Edit::AddReplica(edit) => match edit.min_replicas {
            Some(least) => format!("have its autoscaler keep at least {least} replicas"),
            None => "run one more replica".into(),
        },
        Edit::LoosenBudget(LoosenBudget::AllowDisruption(budget)) => {
            format!("give the budget {} maxUnavailable: 1 in place of its limit", budget.name)
        }
        Edit::LoosenBudget(LoosenBudget::DeleteBudget(budget)) => format!("delete the budget {}", budget.name),
        Edit::GiveController(_) => "run it from a Deployment or a Job, which replaces it".into(),
        Edit::SpreadOverZones(edit) => {
            let otherwise = if edit.hard { "DoNotSchedule" } else { "ScheduleAnyway" };
            format!("spread it over {ZONE_LABEL}, with maxSkew: 1 and whenUnsatisfiable: {otherwise}")
        }
        Edit::MaxReplicas(sizes) => {
            format!("lower maxReplicas to {}", some_of(sizes.0.iter().map(|(id, size)| format!("{size} for {id}")), 8))
        }
    }
}

fn raise_pool_limit(edit: &RaisePoolLimit) -> String {
    let RaisePoolLimit { name, resource, .. } = edit;
    match edit.manager {
        Manager::Karpenter => {
            format!(
                "raise limits.{} of the NodePool {name} to {}",
                resource.as_deref().unwrap_or(NODES_LIMIT),
                edit.limit()
            )
        }
        Manager::ClusterAutoscaler => format!("raise the maximum size of the group {name} to {}", edit.limit()),
    }
}

/// Names a node by its type, its pool and its zone, if it has a type or a pool.
fn sort_of(node: &Node) -> Option<String> {
    let pool = node.meta.labels.get(NODE_POOL_LABEL).or(node.group_name());
    let mut text = match (node.instance_type(), pool) {
        (Some(instance_type), Some(pool)) => format!("{instance_type} in the pool {pool}"),
        (Some(instance_type), None) => instance_type.to_string(),
        (None, Some(pool)) => format!("the pool {pool}"),
        (None, None) => return None,
    };
    if let Some(zone) = node.zone() {
        text += &format!(" ({zone})");
    }
    Some(text)
}

fn add_nodes(edit: &AddNodes) -> String {
    let models = &edit.like[..edit.like.len().min(edit.count)];
    let nodes = counted(edit.count, "node");
    let mut text = match models.iter().map(|node| sort_of(node)).collect::<Option<Vec<_>>>() {
        Some(sorts) => format!("add {nodes} of {}", some_of(sorts, 5)),
        None => format!("add {nodes} like {}", some_of(models.iter().map(|node| &node.meta.name), 5)),
    };
    if models.len() > 1 {
        text += " in turn";
    }
    let mut differences = Vec::new();
    if !edit.labels.is_empty() {
        differences.push(edit.labels.to_string());
    }
    differences.extend(edit.at_least.iter().map(|(name, least)| format!("at least {least} {name}")));
    if !differences.is_empty() {
        text += &format!(", but with {}", differences.join(" and "));
    }
    text
}

fn lower_request(edit: &LowerRequest) -> String {
    let resource = &edit.resource;
    let from = quantity_of(resource, edit.from);
    let mut text = format!("lower the {resource} request from {from} to {}", quantity_of(resource, edit.to));
    if edit.parts.len() > 1 {
        let parts = edit.lowered_requests().into_iter();
        let parts = parts.map(|(name, request)| format!("{} to {request}", name.as_deref().unwrap_or("the pod's own")));
        text += &format!(" ({})", some_of(parts, 8));
    }
    text
}

fn set_resources(edit: &SetResources) -> String {
    let describe = |setting: &ResourceSetting| {
        let ResourceSetting { container, resource, amount, .. } = setting;
        let list = if setting.is_limit { "limit" } else { "request" };
        format!("the {resource} {list} of {container} to {amount}")
    };
    format!("set {}, as the {} asks", some_of(edit.settings.iter().map(describe), 8), edit.because_of)
}

/// The field of a LimitRange's entry that holds this bound, or the default limit.
pub(super) fn limit_range_field(bound: Option<Bound>) -> &'static str {
    match bound {
        None => "default",
        Some(Bound::Min) => "min",
        Some(Bound::Max) => "max",
        Some(Bound::MaxLimitRequestRatio) => "maxLimitRequestRatio",
    }
}

fn widen_limit_range(edit: &WidenLimitRange) -> String {
    let describe = |value: &LimitValue| {
        let field = limit_range_field(value.bound);
        format!("{field}.{} for a {:?} to {}", value.resource, value.kind, value.amount)
    };
    format!("in the LimitRange {}, set {}", edit.range.name, some_of(edit.values.iter().map(describe), 8))
}

fn add_defaults(edit: &AddDefaults) -> String {
    let amounts = |list: &ResourceList| some_of(list.iter().map(|(name, amount)| format!("{name}={amount}")), 8);
    let mut text = format!("give the namespace a LimitRange with the default requests {}", amounts(&edit.requests));
    if !edit.limits.is_empty() {
        text += &format!(" and limits {}", amounts(&edit.limits));
    }
    text + &format!(", so that the quota can count {}", some_of(&edit.containers, 5))
}

fn relax(edit: &Relax) -> String {
    match edit {
        Relax::PreferNodeAffinity => "make the node selector or node affinity preferred instead of required".into(),
        Relax::PreferPodAffinity => "make the pod affinity preferred instead of required".into(),
        Relax::NarrowAntiAffinity => "narrow the selector of the pod anti-affinity to the workload's own pods".into(),
        Relax::PreferPodAntiAffinity => "make the pod anti-affinity preferred instead of required".into(),
        Relax::SpreadAnyway(key) => format!("set whenUnsatisfiable: ScheduleAnyway on the spread over {key}"),
        Relax::SpreadHonorsTaints => {
            "set nodeTaintsPolicy: Honor on the spread, so that tainted nodes are not empty domains".into()
        }
        Relax::DropHostPorts => "do without host ports and hostNetwork".into(),
        Relax::DropSchedulingGates => "remove the scheduling gates".into(),
        Relax::DropNodeName => "remove nodeName".into(),
        Relax::UseDefaultScheduler => "remove schedulerName, to use the default scheduler".into(),
    }
}

//! What the pods that a workload's controller makes look like.

use std::sync::Arc;

use plimsoll_model::*;
use plimsoll_scheduler::{NodeId, Scheduler};

/// The name of a revision of the workload's template. `salt` tells it from the workload's other revisions.
pub(crate) fn revision_name(workload: &Workload, salt: &str) -> Str {
    name_suffix(stable_hash(&(workload.meta.name.as_str(), workload.template.digest, salt)), 10)
}

/// The value of the label that says which revision a pod was made from.
pub(crate) fn revision_label(kind: WorkloadKind, pod: &Pod) -> Option<&Str> {
    pod.meta.labels.get(revision_key(kind, &pod.meta.labels)).filter(|_| kind.has_rollouts())
}

/// The key under which these labels of a pod or a ReplicaSet name a revision. A Rollout may adopt a Deployment's.
pub(crate) fn revision_key(kind: WorkloadKind, labels: &Labels) -> &'static str {
    match kind {
        WorkloadKind::Rollout if labels.get(POD_TEMPLATE_HASH_LABEL).is_none() => "rollouts-pod-template-hash",
        WorkloadKind::Rollout | WorkloadKind::Deployment => POD_TEMPLATE_HASH_LABEL,
        _ => REVISION_LABEL,
    }
}

/// What every pod of a revision starts from. It has no name yet.
///
/// Upstream: `GetPodFromTemplate` in `pkg/controller/controller_utils.go`.
pub(crate) fn prototype(workload: &Workload, revision: &Str) -> Pod {
    let name = &workload.meta.name;
    let mut owner = Owner { kind: workload.kind.as_str().into(), name: name.clone() };
    let added_labels = match workload.kind {
        WorkloadKind::Deployment | WorkloadKind::Rollout => {
            owner = Owner { kind: WorkloadKind::ReplicaSet.as_str().into(), name: format_str!("{name}-{revision}") };
            vec![(revision_key(workload.kind, &workload.template.labels), revision.clone())]
        }
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => vec![(REVISION_LABEL, revision.clone())],
        WorkloadKind::Job | WorkloadKind::CronJob => {
            owner.kind = WorkloadKind::Job.as_str().into();
            JOB_NAME_LABELS.map(|key| (key, name.clone())).to_vec()
        }
        WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => Vec::new(),
    };
    let template = &workload.template;
    let meta = Meta {
        labels: template.labels.with(added_labels),
        controller: Some(Arc::new(owner)),
        blocks_scale_down: template.blocks_scale_down,
        eviction: template.eviction,
        ..Meta::named(workload.meta.namespace.clone(), "")
    };
    Pod { meta, spec: template.spec.clone(), node_name: template.node_name.clone(), status: PodStatus::default() }
}

/// The ReplicaSet that a Deployment makes for a revision. The scheduler spreads pods by its selector.
///
/// Upstream: `getNewReplicaSet` in `pkg/controller/deployment/sync.go`.
pub(crate) fn replica_set(workload: &Workload, revision: &Str) -> Option<Object> {
    if !workload.kind.has_replica_sets() {
        return None;
    }
    let meta = Meta::named(workload.meta.namespace.clone(), format_str!("{}-{revision}", workload.meta.name));
    let mut replica_set = Workload { kind: WorkloadKind::ReplicaSet, meta, ..workload.clone() };
    replica_set
        .selector
        .require(Requirement::equals(revision_key(workload.kind, &workload.template.labels), revision.clone()));
    Some(Object::Workload(Arc::new(replica_set)))
}

/// The `n`th name for the pods of an owner. It looks like one from `generateName`, and is the same in every run.
pub(crate) fn nth_name(pod: &Meta, kind: &Str, n: u64) -> Str {
    const N_SUFFIXES: u64 = 27u64.pow(5);
    // The step is coprime with the number of suffixes, so no name repeats.
    const STEP: u64 = 8_868_103;
    let owner = pod.controller.as_ref().map_or("pod", |owner| &owner.name);
    let seed = (stable_hash(&(owner, kind)) % N_SUFFIXES + n * STEP) % N_SUFFIXES;
    format_str!("{}-{}", &owner[..owner.floor_char_boundary(247)], name_suffix(seed, 5))
}

/// A StatefulSet's pod, with the claims that its controller creates first.
///
/// Upstream: `newStatefulSetPod` in `pkg/controller/statefulset/stateful_set_utils.go`.
pub(crate) fn stateful_pod(workload: &Workload, prototype: &Pod, ordinal: u32) -> (Pod, Vec<PersistentVolumeClaim>) {
    let name = format_str!("{}-{ordinal}", workload.meta.name);
    let mut pod = prototype.clone();
    pod.meta.name = name.clone();
    pod.meta.labels = pod.meta.labels.with([
        ("statefulset.kubernetes.io/pod-name", name.clone()),
        ("apps.kubernetes.io/pod-index", format_str!("{ordinal}")),
    ]);
    let mut claims = Vec::new();
    for (template_name, spec) in &workload.claim_templates {
        let meta = Meta::named(pod.meta.namespace.clone(), format_str!("{template_name}-{name}"));
        pod.spec = pod.spec.with(|spec| spec.volumes.push(Volume::Claim(meta.name.clone())));
        claims.push(PersistentVolumeClaim { meta, spec: spec.clone(), ..Default::default() });
    }
    (pod, claims)
}

/// The number at the end of the name of a StatefulSet's pod.
pub(crate) fn ordinal_of(name: &str) -> Option<u32> {
    name.rsplit_once('-')?.1.parse().ok()
}

/// The nodes that should have a DaemonSet's pod.
///
/// Upstream: `NodeShouldRunDaemonPod` in `pkg/controller/daemon/daemon_controller.go`.
pub(crate) fn daemon_nodes(prototype: &Pod, scheduler: &Scheduler) -> Vec<NodeId> {
    let mut nodes = scheduler.eligible_nodes(&prototype.spec.with(add_daemon_tolerations));
    if let Some(only) = &prototype.node_name {
        nodes.retain(|node| scheduler.node_name(*node) == only);
    }
    nodes
}

/// Whether a DaemonSet still selects a node that has its pod. Taints are left to the taint eviction controller.
pub(crate) fn daemon_may_stay(prototype: &Pod, node: NodeId, scheduler: &Scheduler) -> bool {
    let tolerant = prototype.spec.with(|spec| spec.tolerations.push(Toleration::default()));
    scheduler.eligible_nodes(&tolerant).contains(&node)
}

/// A DaemonSet's pod for one node.
///
/// Upstream: `ReplaceDaemonSetPodNodeNameNodeAffinity` in `pkg/controller/daemon/util/daemonset_util.go`.
pub(crate) fn daemon_pod(prototype: &Pod, node: &Str) -> Pod {
    let spec = prototype.spec.with(|spec| {
        add_daemon_tolerations(spec);
        spec.node_affinity.required = Some(vec![NodeSelectorTerm::of_name(node)]);
    });
    Pod { spec, ..prototype.clone() }
}

/// The node that a DaemonSet's pod is for, whether or not it has got there.
pub fn daemon_node_of(pod: &Pod) -> Option<&Str> {
    if let Some(node) = &pod.node_name {
        return Some(node);
    }
    pod.spec.node_affinity.required.as_ref()?.first()?.match_fields.first()?.values.first()
}

/// Upstream: `AddOrUpdateDaemonPodTolerations` in `pkg/controller/daemon/util/daemonset_util.go`.
fn add_daemon_tolerations(spec: &mut PodSpec) {
    let mut conditions = vec!["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"];
    if spec.host_network {
        conditions.push("network-unavailable");
    }
    for condition in conditions {
        spec.tolerations.push(Toleration::exists(&format!("node.kubernetes.io/{condition}"), Effect::NoSchedule));
    }
    for key in [NOT_READY_TAINT, UNREACHABLE_TAINT] {
        // It takes the place of the default toleration, which runs out.
        spec.tolerations.insert(0, Toleration::exists(key, Effect::NoExecute));
    }
}

/// A new, unbound pod like `original`, as an owner of this kind would make it once `original` has gone from `node`.
///
/// Only a StatefulSet's keeps its name. The others have none yet.
pub fn replacement_for(original: &Pod, owner: Option<WorkloadKind>, node: Option<&Str>) -> Pod {
    let name = if owner == Some(WorkloadKind::StatefulSet) { original.meta.name.clone() } else { Str::default() };
    let meta = Meta {
        labels: original.meta.labels.clone(),
        controller: original.meta.controller.clone(),
        ignored: original.meta.ignored,
        blocks_scale_down: original.meta.blocks_scale_down,
        eviction: original.meta.eviction,
        ..Meta::named(original.meta.namespace.clone(), name)
    };
    let spec = original.spec.with(|spec| {
        // Admission has applied the RuntimeClass already, and would not find it in a dump of pods alone.
        if original.meta.stored || !original.spec.overhead.is_empty() {
            spec.runtime_class_name = None;
        }
        if owner == Some(WorkloadKind::DaemonSet)
            && let Some(node) = node
        {
            spec.node_affinity.required = Some(vec![NodeSelectorTerm::of_name(node)]);
        }
    });
    Pod { meta, spec, ..Pod::default() }
}

/// Whether a pod has all that the model can see of a template. It may have more, from admission.
pub(crate) fn looks_made_from(template: &PodTemplate, pod: &Pod) -> bool {
    let has_all = |stated: &ResourceList, actual: &ResourceList| {
        stated.iter().all(|(resource, amount)| actual.get(resource) == Some(amount))
    };
    let has_container = |stated: &Container| {
        pod.spec.all_containers().any(|actual| {
            actual.name == stated.name
                && actual.image == stated.image
                && has_all(&stated.resources.requests, &actual.resources.requests)
                && has_all(&stated.resources.limits, &actual.resources.limits)
        })
    };
    let spec = &template.spec;
    // A DaemonSet's pod has its node's name in place of the template's affinity.
    let has_affinity = spec.node_affinity.required.is_none()
        || spec.node_affinity.required == pod.spec.node_affinity.required
        || pod.belongs_to_its_node();
    spec.all_containers().all(has_container)
        && has_affinity
        && Selector::from(&spec.node_selector).matches(&pod.spec.node_selector)
        && Selector::from(&template.labels).matches(&pod.meta.labels)
}

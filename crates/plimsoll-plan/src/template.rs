//! What the pods that a workload's controller makes look like.

use std::sync::Arc;

use plimsoll_model::*;

use crate::controller::Slot;

const REVISION_LABEL: &str = "controller-revision-hash";

/// The template's revision. `salt` tells apart templates that differ in what the model leaves out.
pub(crate) fn revision_of(template: &PodTemplate, salt: &str) -> Str {
    // By its text, as the hashes that shared values remember may differ between builds.
    name_suffix(stable_hash(&format!("{template:?}{salt}")), 10)
}

/// What every pod of a revision starts from, and the ReplicaSet that a Deployment makes for it.
pub(crate) fn prototype(workload: &Workload, revision: Str) -> (Pod, Option<Object>) {
    let (template, name) = (&workload.template, &workload.meta.name);
    let (mut owner, mut replica_set) = (Owner { kind: workload.kind.as_str().into(), name: name.clone() }, None);
    let labels = match workload.kind {
        WorkloadKind::Deployment => {
            owner = Owner { kind: WorkloadKind::ReplicaSet.as_str().into(), name: format_str!("{name}-{revision}") };
            let meta = Meta::named(workload.meta.namespace.clone(), owner.name.clone());
            let mut owned = Workload { kind: WorkloadKind::ReplicaSet, meta, ..workload.clone() };
            owned.selector.require(Requirement::equals(POD_TEMPLATE_HASH_LABEL, revision.clone()));
            replica_set = Some(Object::Workload(Arc::new(owned)));
            vec![(POD_TEMPLATE_HASH_LABEL, revision)]
        }
        WorkloadKind::StatefulSet | WorkloadKind::DaemonSet => vec![(REVISION_LABEL, revision)],
        WorkloadKind::Job | WorkloadKind::CronJob => {
            owner.kind = WorkloadKind::Job.as_str().into();
            vec![("batch.kubernetes.io/job-name", name.clone()), ("job-name", name.clone())]
        }
        WorkloadKind::ReplicaSet | WorkloadKind::ReplicationController => Vec::new(),
    };
    let meta = Meta {
        labels: template.labels.with(labels),
        controller: Some(Arc::new(owner)),
        ..Meta::named(workload.meta.namespace.clone(), "")
    };
    let (spec, node_name) = (template.spec.clone(), template.node_name.clone());
    (Pod { meta, spec, node_name, status: PodStatus::default() }, replica_set)
}

/// A name like the API server's, and the same in every run. The step is coprime with 27^5, so none repeats.
pub(crate) fn nth_name(pod: &Meta, kind: &Str, n: u64) -> Str {
    let owner = pod.controller.as_ref().map_or("pod", |owner| &owner.name);
    let seed = (stable_hash(&(owner, kind)) % 27u64.pow(5) + n * 8_868_103) % 27u64.pow(5);
    format_str!("{}-{}", &owner[..owner.floor_char_boundary(247)], name_suffix(seed, 5))
}

/// The label that says which revision a pod was made from.
pub(crate) fn revision_label(kind: WorkloadKind, pod: &Pod) -> Option<&Str> {
    let key = if kind == WorkloadKind::Deployment { POD_TEMPLATE_HASH_LABEL } else { REVISION_LABEL };
    pod.meta.labels.get(key).filter(|_| kind.has_rollouts())
}

/// A new pod, and the claims that it needs.
pub(crate) fn pod<'a>(workload: &'a Workload, prototype: &Pod, slot: &Slot) -> (Pod, Vec<(Meta, &'a ClaimSpec)>) {
    match slot {
        Slot::Any => (prototype.clone(), Vec::new()),
        Slot::Ordinal(ordinal) => stateful(workload, prototype, *ordinal),
        Slot::Node(node) => (daemon(prototype, node), Vec::new()),
    }
}

fn stateful<'a>(workload: &'a Workload, prototype: &Pod, ordinal: u32) -> (Pod, Vec<(Meta, &'a ClaimSpec)>) {
    let (mut pod, name) = (prototype.clone(), format_str!("{}-{ordinal}", workload.meta.name));
    let identity = [
        ("statefulset.kubernetes.io/pod-name", name.clone()),
        ("apps.kubernetes.io/pod-index", format_str!("{ordinal}")),
    ];
    (pod.meta.name, pod.meta.labels) = (name.clone(), pod.meta.labels.with(identity));
    let mut claims = Vec::new();
    for (template, spec) in &workload.claim_templates {
        let meta = Meta::named(pod.meta.namespace.clone(), format_str!("{template}-{name}"));
        pod.spec = pod.spec.with(|spec| spec.volumes.push(Volume::Claim(meta.name.clone())));
        claims.push((meta, spec));
    }
    (pod, claims)
}

/// The containers, and the init containers, that a pod has and its template lacks.
pub(crate) fn injected(pod: &PodSpec, template: &PodSpec) -> [Vec<Container>; 2] {
    let is_extra = |it: &&Container| template.all_containers().all(|own| own.name != it.name);
    [&pod.containers, &pod.init_containers].map(|all| all.iter().filter(is_extra).cloned().collect())
}

pub(crate) fn inject(pod: &mut Pod, [containers, init_containers]: &[Vec<Container>; 2]) {
    if !(containers.is_empty() && init_containers.is_empty()) {
        let all =
            PodSpec { containers: containers.clone(), init_containers: init_containers.clone(), ..PodSpec::default() };
        let [containers, init_containers] = injected(&all, &pod.spec);
        pod.spec = pod.spec.with(|spec| {
            spec.containers.extend(containers);
            spec.init_containers.extend(init_containers);
        });
    }
}

pub(crate) fn ordinal_of(name: &str) -> Option<u32> {
    name.rsplit_once('-')?.1.parse().ok()
}

/// The nodes that should have a DaemonSet's pod, each with its place in their order.
pub(crate) fn daemon_nodes(
    prototype: &Pod,
    scheduler: &plimsoll_scheduler::Scheduler,
) -> foldhash::HashMap<Str, usize> {
    let nodes = scheduler.eligible_nodes(&prototype.spec.with(tolerate_as_daemon));
    let names = nodes.into_iter().map(|node| (scheduler.node_name(node).clone(), node.index()));
    names.filter(|(node, _)| prototype.node_name.as_ref().is_none_or(|only| only == node)).collect()
}

fn daemon(prototype: &Pod, node: &Str) -> Pod {
    let spec = prototype.spec.with(|spec| {
        tolerate_as_daemon(spec);
        spec.node_affinity.required = Some(vec![NodeSelectorTerm::of_name(node)]);
    });
    Pod { spec, ..prototype.clone() }
}

/// The node that a DaemonSet's pod is for, whether or not it has got there.
pub(crate) fn target_of(pod: &Pod) -> Option<&Str> {
    pod.node_name
        .as_ref()
        .or_else(|| pod.spec.node_affinity.required.as_ref()?.first()?.match_fields.first()?.values.first())
}

fn tolerate_as_daemon(spec: &mut PodSpec) {
    let conditions = ["disk-pressure", "memory-pressure", "pid-pressure", "unschedulable"].into_iter();
    let conditions = conditions.chain(spec.host_network.then_some("network-unavailable"));
    spec.tolerations
        .extend(conditions.map(|it| Toleration::exists(&format!("node.kubernetes.io/{it}"), Effect::NoSchedule)));
    spec.tolerations.extend([NOT_READY_TAINT, UNREACHABLE_TAINT].map(|key| Toleration::exists(key, Effect::NoExecute)));
}

/// An unbound pod like one that has gone from `node`.
pub(crate) fn replacement(kind: Option<WorkloadKind>, gone: &Pod, node: Option<&Str>) -> Pod {
    let name = if kind == Some(WorkloadKind::StatefulSet) { gone.meta.name.clone() } else { Str::default() };
    let meta = Meta { name, uid: Str::default(), stored: false, terminating: false, ..gone.meta.clone() };
    let spec = gone.spec.with(|spec| {
        // Admission has had its say on these, and would not find their classes in a dump of pods alone.
        spec.runtime_class_name.take_if(|_| gone.meta.stored || !gone.spec.overhead.is_empty());
        if let Some(node) = node.filter(|_| kind == Some(WorkloadKind::DaemonSet)) {
            spec.node_affinity.required = Some(vec![NodeSelectorTerm::of_name(node)]);
        }
    });
    Pod { meta, spec, node_name: None, status: PodStatus::default() }
}

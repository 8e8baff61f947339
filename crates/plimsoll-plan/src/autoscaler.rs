//! An autoscaler's situation, as files or a dump show it: its target, the target's pods, and their samples.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use plimsoll_autoscale::{FetchError, Scale, ScaleError, Situation};
use plimsoll_cluster::Admission;
use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Autoscaler, Meta, Object, Phase, Pod, Str, Workload, WorkloadKind, format_str};

use crate::target::Target;

/// Finds the autoscaler that the target names.
pub fn find_autoscaler(input: &Input, target: &Target) -> Result<Arc<Autoscaler>, Box<Diagnostic>> {
    let mut by_namespace = Vec::new();
    for object in &input.objects {
        if let Object::Autoscaler(autoscaler) = object
            && autoscaler.kind.as_str() == target.kind
            && autoscaler.meta.name == target.name
        {
            by_namespace.push((autoscaler.meta.namespace.clone(), autoscaler.clone()));
        }
    }
    target.pick(by_namespace, input)
}

/// Gathers from the input what the autoscaler's controller would read from a cluster.
///
/// `now` is in seconds since the Unix epoch, and defaults to the time of the newest sample. If the input has none of
/// the target's pods, one made from its template stands in, so that the explanation can show the requests.
pub fn situation(input: &Input, autoscaler: &Arc<Autoscaler>, now: Option<i64>) -> Situation {
    let namespace = NamespaceObjects::new(input, &autoscaler.meta.namespace);
    let target = namespace.target_of(autoscaler);
    let scale = target.clone().map(scale_of);
    // Another autoscaler that selects the same pods stops this one.
    let neighbours =
        namespace.autoscalers.iter().map(|&other| (other.clone(), namespace.target_of(other).ok().map(scale_of)));
    let mut situation = Situation::new(autoscaler.clone(), scale, neighbours, namespace.pods.iter().copied());

    let n_active = situation.pods.iter().filter(|pod| !pod.is_finished() && !pod.meta.terminating).count();
    situation.scale.status_replicas = n_active as u32;
    add_samples(&mut situation, input, now);
    if let Ok(workload) = target
        && situation.pods.is_empty()
    {
        situation.pods.push(Arc::new(pod_from_template(workload, input)));
    }
    situation
}

/// A workload other than an autoscaler's target, whose pods the target's selector matches too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OtherWorkload {
    /// The workload as `KIND/NAME`. A pod with no controller stands for itself.
    pub subject: String,
    /// The names of its pods that the autoscaler counts. There are none if only its template is known.
    pub pods: Vec<Str>,
}

/// Finds the workloads whose pods the autoscaler takes for its target's, among the situation's pods and the templates
/// in `objects`. The controller lists pods by the selector alone, and never looks at their owners.
///
/// Upstream: `GetResourceReplicas` in `pkg/controller/podautoscaler/replica_calculator.go`.
pub fn other_workloads(situation: &Situation, objects: &[Object]) -> Vec<OtherWorkload> {
    let reference = &situation.autoscaler.spec.scale_target_ref;
    // The pods of a custom resource may have owners of any kind and name.
    let target_kind = WorkloadKind::ALL.into_iter().find(|kind| kind.as_str().eq_ignore_ascii_case(&reference.kind));
    let Some(target_kind) = target_kind else { return Vec::new() };
    let target = format!("{}/{}", target_kind.as_str(), reference.name);

    // A partial dump may lack the owners of all its pods.
    let shows_owners = situation.pods.iter().any(|pod| pod.meta.controller.is_some());
    let is_counted = |pod: &&Arc<Pod>| !pod.meta.terminating && pod.status.phase != Some(Phase::Failed);
    let mut pods_by_subject = BTreeMap::<String, Vec<Str>>::new();
    for pod in situation.pods.iter().filter(is_counted).filter(|_| shows_owners) {
        pods_by_subject.entry(workload_of(pod, target_kind)).or_default().push(pod.meta.name.clone());
    }
    if let Some(selector) = situation.scale.selector().ok().filter(|selector| !selector.is_empty()) {
        for object in objects {
            if let Object::Workload(workload) = object
                && workload.meta.namespace == situation.autoscaler.meta.namespace
                && workload.meta.controller.is_none()
                && !workload.meta.stored
                && selector.matches(&workload.template.labels)
            {
                pods_by_subject.entry(format!("{}/{}", object.kind(), workload.meta.name)).or_default();
            }
        }
    }
    pods_by_subject.remove(&target);
    pods_by_subject.into_iter().map(|(subject, pods)| OtherWorkload { subject, pods }).collect()
}

/// Returns a pod's workload as `KIND/NAME`. A ReplicaSet that is named after a Deployment stands for that.
fn workload_of(pod: &Pod, target_kind: WorkloadKind) -> String {
    let Some(owner) = &pod.meta.controller else { return format!("Pod/{}", pod.meta.name) };
    match pod.meta.deployment_name().filter(|_| target_kind != WorkloadKind::ReplicaSet) {
        Some(deployment) => format!("Deployment/{deployment}"),
        None => format!("{}/{}", owner.kind, owner.name),
    }
}

/// Fills in the usage of the situation's pods, and the time at which the autoscaler decides.
fn add_samples(situation: &mut Situation, input: &Input, now: Option<i64>) {
    // The situation's pods are in the order of their names.
    let is_of_target = |meta: &Meta| {
        meta.namespace == situation.autoscaler.meta.namespace
            && situation.pods.binary_search_by(|pod| pod.meta.name.cmp(&meta.name)).is_ok()
    };
    let mut usage_by_pod = HashMap::default();
    for object in &input.objects {
        if let Object::PodMetrics(metrics) = object
            && is_of_target(&metrics.meta)
        {
            usage_by_pod.insert(metrics.meta.name.clone(), metrics.usage.clone());
        }
    }
    situation.now = match now {
        Some(now) => Duration::from_secs(now.max(0).unsigned_abs()),
        None => usage_by_pod.values().map(|usage| usage.timestamp).max().unwrap_or_default(),
    };
    situation.samples.usage = Ok(usage_by_pod);
    for position in 0..situation.autoscaler.spec.metrics.len() {
        situation.samples.readings.insert(position, Err(FetchError::NotInFiles));
    }
}

/// Makes the pod that the workload's controller would, with the requests that admission would give it.
fn pod_from_template(workload: &Workload, input: &Input) -> Pod {
    let meta = Meta::named(workload.meta.namespace.clone(), format_str!("{}-*", workload.meta.name));
    let spec = Admission::new(&input.objects, &input.coverage.listed).admit(&meta, &workload.template.spec).spec;
    Pod { meta, spec, ..Pod::default() }
}

/// Returns what the workload's `scale` subresource would hold, but for the count of its pods.
fn scale_of(workload: &Workload) -> Scale {
    Scale { replicas: workload.replicas, status_replicas: 0, selector: format_str!("{}", workload.selector) }
}

/// The objects of one namespace that bear on its autoscalers.
#[derive(Default)]
struct NamespaceObjects<'a> {
    autoscalers: Vec<&'a Arc<Autoscaler>>,
    pods: Vec<&'a Arc<Pod>>,
    /// The workloads, by their kind in lower case and their name.
    workloads: HashMap<(String, Str), &'a Workload>,
}

impl<'a> NamespaceObjects<'a> {
    fn new(input: &'a Input, namespace: &Str) -> Self {
        let mut objects = Self::default();
        for object in input.objects.iter().filter(|object| object.meta().namespace == *namespace) {
            match object {
                Object::Autoscaler(autoscaler) => objects.autoscalers.push(autoscaler),
                Object::Pod(pod) => objects.pods.push(pod),
                Object::Workload(workload) => {
                    let kind = workload.kind.as_str().to_ascii_lowercase();
                    objects.workloads.insert((kind, workload.meta.name.clone()), workload);
                }
                _ => {}
            }
        }
        objects
    }

    fn target_of(&self, autoscaler: &Autoscaler) -> Result<&'a Workload, ScaleError> {
        let kind = autoscaler.spec.scale_target_ref.kind.clone();
        let name = autoscaler.spec.scale_target_ref.name.clone();
        let Some(workload) = self.workloads.get(&(kind.to_ascii_lowercase(), name.clone())) else {
            return Err(ScaleError::NotInFiles { kind, name });
        };
        if matches!(workload.kind, WorkloadKind::DaemonSet | WorkloadKind::Job | WorkloadKind::CronJob) {
            return Err(ScaleError::NotScalable { kind });
        }
        Ok(workload)
    }
}

//! Whether a node takes a pod. The scheduler's kubelet profile decides, and this words its answer as a kubelet does.

use std::sync::Arc;

use plimsoll_model::{Node, OS_LABEL, Object, PODS, Pod, PodSpec, Shared, Str, Toleration, format_str, is_extended};
use plimsoll_scheduler::{Decision, Failure, PodId, Profiles, Reason, Scheduler, Usage};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    pub(super) reason: Str,
    pub(super) message: String,
}

impl Refusal {
    fn new(reason: impl Into<Str>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }
}

/// The nodes, and the room that pods hold on them.
pub(super) struct Admission(Scheduler);

pub(super) fn os_of(node: &Node) -> &str {
    node.meta.labels.get(OS_LABEL).map_or("linux", Str::as_str)
}

/// A kubelet admits such a pod, and then fails to pull its images.
pub(super) fn lacks_images_for(spec: &PodSpec, node: &Node) -> bool {
    spec.platform().rules_out(&node.meta.labels.with([(OS_LABEL, os_of(node))]))
}

impl Admission {
    pub(super) fn new() -> Self {
        Self(Scheduler::new(Profiles::default()))
    }

    pub(super) fn set_node(&mut self, node: &Node) {
        let mut node = node.clone();
        node.meta.labels = node.meta.labels.with([(OS_LABEL, os_of(&node))]);
        self.0.apply(&Object::Node(node.into()));
    }

    pub(super) fn remove_node(&mut self, name: &str) {
        if let Some(node) = self.0.node(name).cloned() {
            self.0.delete(&Object::Node(node));
        }
    }

    pub(super) fn hold(&mut self, spec: &Shared<PodSpec>, node: &Str) -> PodId {
        self.0.add_pod(Arc::new(Pod { spec: spec.clone(), ..Pod::default() }), node)
    }

    pub(super) fn release(&mut self, id: PodId) {
        self.0.remove_pod(id);
    }

    pub(super) fn check(&mut self, pod: &Pod, node: &Node) -> Result<(), Refusal> {
        // Despite its name, this is about a label on the pod.
        if pod.meta.labels.get(OS_LABEL).is_some_and(|os| os != os_of(node)) {
            let message = "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label";
            return Err(Refusal::new("PodOSSelectorNodeLabelDoesNotMatch", message));
        }
        let spec = PodSpec {
            os: pod.spec.os.clone(),
            node_selector: pod.spec.node_selector.clone(),
            node_affinity: pod.spec.node_affinity.clone(),
            tolerations: pod.spec.tolerations.clone(),
            ..size_of(&pod.spec, node)
        };
        let Some(reason) = self.obstacle(spec, node) else { return Ok(()) };
        let predicate = |name: &str, why: String| Refusal::new(name, format!("Predicate {name} failed: {why}"));
        Err(match (self.shortage(&reason, &pod.spec, node), &reason) {
            (Some((wanted, usage)), _) => Refusal::new(format_str!("OutOf{}", usage.resource), lacks(wanted, &usage)),
            (_, Reason::NodeOs) => {
                Refusal::new("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
            }
            (_, Reason::Taint) => {
                predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate".into())
            }
            (_, Reason::Ports) => predicate("NodePorts", reason.to_string()),
            _ => predicate("NodeAffinity", Reason::NodeAffinity.to_string()),
        })
    }

    /// Whether there is room for a pod's new size. It must hold none meanwhile.
    pub(super) fn check_resize(&mut self, spec: &PodSpec, node: &Node) -> Result<(), Refusal> {
        let size = PodSpec { tolerations: vec![Toleration::default()], ..size_of(spec, node) };
        match self.obstacle(size, node).and_then(|reason| self.shortage(&reason, spec, node)) {
            Some((wanted, Usage { resource, allocatable, .. })) if wanted > allocatable => Err(Refusal::new(
                "Infeasible",
                format!("Node didn't have enough capacity: {resource}, requested: {wanted}, capacity: {allocatable}"),
            )),
            Some((wanted, usage)) => Err(Refusal::new("Deferred", lacks(wanted, &usage))),
            None => Ok(()),
        }
    }

    fn obstacle(&mut self, spec: PodSpec, node: &Node) -> Option<Reason> {
        let pod = Pod { spec: spec.into(), node_name: Some(node.meta.name.clone()), ..Pod::default() };
        let Decision::Pending(failure) = self.0.schedule(&pod) else { return None };
        let Failure::Unfit { rejections, .. } = &*failure else { return Some(Reason::NodeAffinity) };
        // Every other node fails by its name. A kubelet reports only its first reason.
        let reasons = rejections.counts.iter().map(|(reason, _)| reason).filter(|it| **it != Reason::NodeName);
        let rank = |reason: &&Reason| match reason {
            Reason::Insufficient(name) if name == "cpu" => 1,
            Reason::Insufficient(name) if name == "memory" => 2,
            Reason::Insufficient(name) if name == "ephemeral-storage" => 3,
            Reason::Insufficient(_) => 4,
            _ => 0,
        };
        Some(reasons.min_by_key(rank).cloned().unwrap_or(Reason::NodeAffinity))
    }

    /// How much the pod wants of the resource that is short, and how much of it the node has.
    fn shortage(&self, reason: &Reason, spec: &PodSpec, node: &Node) -> Option<(i64, Usage)> {
        let (resource, wanted) = match reason {
            Reason::TooManyPods => (PODS.into(), 1),
            Reason::Insufficient(resource) => (resource.clone(), spec.requests().amount(resource)),
            _ => return None,
        };
        let (id, _) = self.0.nodes().find(|(_, other)| other.meta.name == node.meta.name)?;
        let usage = self.0.usage(id).into_iter().find(|usage| usage.resource == resource);
        Some((wanted, usage.unwrap_or(Usage { resource, requested: 0, allocatable: 0 })))
    }
}

fn lacks(wanted: i64, Usage { resource, requested, allocatable }: &Usage) -> String {
    format!(
        "Node didn't have enough resource: {resource}, requested: {wanted}, used: {requested}, capacity: {allocatable}"
    )
}

/// The pod's requests and ports. A kubelet takes an extended resource that it has never heard of for the cluster's.
fn size_of(spec: &PodSpec, node: &Node) -> PodSpec {
    let mut size = PodSpec {
        containers: spec.containers.clone(),
        init_containers: spec.init_containers.clone(),
        resources: spec.resources.clone(),
        overhead: spec.overhead.clone(),
        ..PodSpec::default()
    };
    for container in size.all_containers_mut() {
        let requests = container.resources.requests.iter();
        let known = requests.filter(|(name, _)| !is_extended(name) || node.allocatable.get(name).is_some());
        container.resources.requests = known.map(|(name, quantity)| (name.clone(), quantity)).collect();
    }
    size
}

//! Whether a node takes a pod, or a pod's new size.
//!
//! A kubelet checks a few of the scheduler's filters again. So the scheduler is asked here too, about a pod that names
//! its node, and its answer is worded as a kubelet's.
//!
//! Upstream: `pkg/kubelet/lifecycle/predicate.go`.

use std::sync::Arc;

use plimsoll_model::{
    CPU, EPHEMERAL_STORAGE, LINUX, MEMORY, Node, OS_LABEL, Object, PODS, Pod, PodSpec, Shared, Str, Toleration,
    format_str, is_extended,
};
use plimsoll_scheduler::{Decision, Failure, PodId, Profiles, Reason, Scheduler};

/// Why a node does not take a pod or a resize, as the pod's status says it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Refusal {
    /// The cause in one word, such as `OutOfcpu`.
    pub(super) reason: Str,
    /// The cause for a person to read.
    pub(super) message: String,
}

impl Refusal {
    fn new(reason: impl Into<Str>, message: impl Into<String>) -> Self {
        Self { reason: reason.into(), message: message.into() }
    }

    /// Makes the refusal for one of the scheduler's filters, which a kubelet calls predicates.
    fn by_predicate(name: &str, why: impl std::fmt::Display) -> Self {
        Self::new(name, format!("Predicate {name} failed: {why}"))
    }
}

/// A resource that a node has too little of for a pod. The amounts are in the resource's own unit.
struct Shortage {
    resource: Str,
    /// What the pod asks for.
    requested: i64,
    /// What the node's other pods hold.
    used: i64,
    /// What the node has for pods in all.
    allocatable: i64,
}

impl Shortage {
    fn message(&self) -> String {
        let Self { resource, requested, used, allocatable } = self;
        format!(
            "Node didn't have enough resource: {resource}, requested: {requested}, used: {used}, capacity: {allocatable}"
        )
    }
}

/// The virtual nodes, and the resources and host ports that are allocated to pods on them.
pub(super) struct Admission {
    scheduler: Scheduler,
}

impl Admission {
    /// Starts with no node.
    pub(super) fn new() -> Self {
        Self { scheduler: Scheduler::new(Profiles::default()) }
    }

    /// Adds a node, or updates it.
    pub(super) fn set_node(&mut self, node: &Node) {
        let mut node = node.clone();
        node.meta.labels = node.meta.labels.with([(OS_LABEL, os_of(&node))]);
        self.scheduler.apply(&Object::Node(node.into()));
    }

    /// Forgets a node, if it is known.
    pub(super) fn remove_node(&mut self, name: &str) {
        if let Some(node) = self.scheduler.node(name).cloned() {
            self.scheduler.delete(&Object::Node(node));
        }
    }

    /// Sets aside on the node what a pod with this spec needs, whether or not it fits.
    pub(super) fn allocate(&mut self, spec: &Shared<PodSpec>, node_name: &Str) -> PodId {
        let pod = Pod { spec: spec.clone(), ..Pod::default() };
        self.scheduler.add_pod(Arc::new(pod), node_name)
    }

    /// Frees what [`Self::allocate`] set aside.
    pub(super) fn release(&mut self, allocation: PodId) {
        self.scheduler.remove_pod(allocation);
    }

    /// Says whether the node takes a pod that has just been bound to it.
    pub(super) fn check(&mut self, pod: &Pod, node: &Node) -> Result<(), Refusal> {
        // Despite its reason, this refusal is about a label on the pod.
        if pod.meta.labels.get(OS_LABEL).is_some_and(|os| os != os_of(node)) {
            let message = "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label";
            return Err(Refusal::new("PodOSSelectorNodeLabelDoesNotMatch", message));
        }
        let checked_spec = PodSpec {
            os: pod.spec.os.clone(),
            node_selector: pod.spec.node_selector.clone(),
            node_affinity: pod.spec.node_affinity.clone(),
            tolerations: pod.spec.tolerations.clone(),
            ..requests_and_ports(&pod.spec, node)
        };
        let Some(reason) = self.first_failed_filter(checked_spec, node) else { return Ok(()) };
        if let Some(shortage) = self.shortage(&reason, &pod.spec, node) {
            return Err(Refusal::new(format_str!("OutOf{}", shortage.resource), shortage.message()));
        }
        Err(match reason {
            Reason::NodeOs => {
                Refusal::new("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS")
            }
            Reason::Taint => {
                Refusal::by_predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate")
            }
            Reason::Ports => Refusal::by_predicate("NodePorts", Reason::Ports),
            _ => Refusal::by_predicate("NodeAffinity", Reason::NodeAffinity),
        })
    }

    /// Says whether the node has room for a pod's new size. What the pod held must have been released first.
    ///
    /// Upstream: `pkg/kubelet/allocation/allocation_manager.go`.
    pub(super) fn check_resize(&mut self, spec: &PodSpec, node: &Node) -> Result<(), Refusal> {
        let tolerate_everything = vec![Toleration::default()];
        let checked_spec = PodSpec { tolerations: tolerate_everything, ..requests_and_ports(spec, node) };
        let Some(reason) = self.first_failed_filter(checked_spec, node) else { return Ok(()) };
        let Some(shortage) = self.shortage(&reason, spec, node) else { return Ok(()) };
        if shortage.requested <= shortage.allocatable {
            // It will fit once other pods have gone.
            return Err(Refusal::new("Deferred", shortage.message()));
        }
        let Shortage { resource, requested, allocatable, .. } = shortage;
        let message =
            format!("Node didn't have enough capacity: {resource}, requested: {requested}, capacity: {allocatable}");
        Err(Refusal::new("Infeasible", message))
    }

    /// Returns the one reason that a kubelet would give for refusing the spec, or `None` if the spec fits.
    fn first_failed_filter(&mut self, spec: PodSpec, node: &Node) -> Option<Reason> {
        let pod = Pod { spec: spec.into(), node_name: Some(node.meta.name.clone()), ..Pod::default() };
        let Decision::Pending(failure) = self.scheduler.schedule(&pod) else { return None };
        // A pod that fails before any node is tried has a node affinity that no node can meet.
        let Failure::Unfit { rejections, .. } = &*failure else { return Some(Reason::NodeAffinity) };
        let reasons = rejections.counts.iter().map(|(reason, _)| reason);
        // Every other node fails by its name, so the remaining reasons are this node's.
        let own_reasons = reasons.filter(|reason| **reason != Reason::NodeName);
        let first = own_reasons.min_by_key(|reason| order_of_check(reason));
        Some(first.cloned().unwrap_or(Reason::NodeAffinity))
    }

    /// Returns the figures behind a reason, if it is that the node has too little of a resource.
    fn shortage(&self, reason: &Reason, spec: &PodSpec, node: &Node) -> Option<Shortage> {
        let (resource, requested) = match reason {
            Reason::TooManyPods => (PODS.into(), 1),
            Reason::Insufficient(resource) => (resource.clone(), spec.requests().amount(resource)),
            _ => return None,
        };
        let (node_id, _) = self.scheduler.nodes().find(|(_, other)| other.meta.name == node.meta.name)?;
        let usage = self.scheduler.usage(node_id).into_iter().find(|usage| usage.resource == resource);
        let used = usage.as_ref().map_or(0, |usage| usage.requested);
        let allocatable = usage.as_ref().map_or(0, |usage| usage.allocatable);
        Some(Shortage { resource, requested, used, allocatable })
    }
}

/// Orders the reasons of one node. A kubelet reports only the first.
///
/// Upstream: `pkg/scheduler/framework/plugins/noderesources/fit.go`.
fn order_of_check(reason: &Reason) -> u8 {
    match reason {
        Reason::Insufficient(resource) if resource == CPU => 1,
        Reason::Insufficient(resource) if resource == MEMORY => 2,
        Reason::Insufficient(resource) if resource == EPHEMERAL_STORAGE => 3,
        Reason::Insufficient(_) => 4,
        _ => 0,
    }
}

/// Returns a spec with only the pod's requests and host ports.
///
/// An extended resource that the node has never heard of is left out, as a kubelet takes it for the cluster's, or
/// for one that devices stand in for.
fn requests_and_ports(spec: &PodSpec, node: &Node) -> PodSpec {
    let mut reduced = PodSpec {
        containers: spec.containers.clone(),
        init_containers: spec.init_containers.clone(),
        resources: spec.resources.clone(),
        overhead: spec.overhead.clone(),
        ..PodSpec::default()
    };
    for container in reduced.all_containers_mut() {
        let requests = container.resources.requests.iter();
        let may_be_elsewhere =
            |name: &Str| is_extended(name) || name.starts_with(plimsoll_model::CLASS_RESOURCE_PREFIX);
        let known = requests.filter(|(name, _)| !may_be_elsewhere(name) || node.allocatable.get(name).is_some());
        container.resources.requests = known.map(|(name, quantity)| (name.clone(), quantity)).collect();
    }
    reduced
}

/// Returns the node's operating system. A virtual node without the label runs Linux.
pub(super) fn os_of(node: &Node) -> &str {
    node.meta.labels.get(OS_LABEL).map_or(LINUX, Str::as_str)
}

/// Says whether the pod's images are for another platform. A kubelet admits such a pod, and then fails to pull them.
pub(super) fn lacks_images_for(spec: &PodSpec, node: &Node) -> bool {
    spec.platform().rules_out(&node.meta.labels.with([(OS_LABEL, os_of(node))]))
}

//! Pods, their containers, and the parts of their status that a scheduler or an autoscaler reads.

use std::fmt;

use crate::{
    CPU, Feature, Labels, MEMORY, Meta, NodeAffinity, PodAffinity, PodResourceClaim, Quantity, Release, Resize,
    ResourceList, Shared, Str, Toleration, TopologySpreadConstraint, Volume, format_str, is_extended, is_huge_pages,
};

/// The name of the scheduler that places a pod with no `schedulerName`.
pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
/// The `schedulerName` of Plimsoll's built-in profile, which places pods by load.
pub const OWN_SCHEDULER: &str = "plimsoll";

/// A pod, whether it waits for a node or runs on one.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    /// The pod's name, namespace, labels and owner.
    pub meta: Meta,
    /// What the pod runs and asks of a node. Replicas share one spec.
    pub spec: Shared<PodSpec>,
    /// The pod's `spec.nodeName`, which is kept apart so that replicas on different nodes share their spec.
    pub node_name: Option<Str>,
    /// What the cluster last reported of the pod.
    pub status: PodStatus,
}

impl Pod {
    /// Whether the pod has been created, as against being a manifest that is about to be.
    pub fn exists(&self) -> bool {
        self.meta.stored || self.status.phase.is_some()
    }

    /// Whether it is a DaemonSet's pod or a mirror pod, which comes and goes with its node.
    pub fn belongs_to_its_node(&self) -> bool {
        self.meta.controller.as_ref().is_some_and(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node"))
    }

    /// Returns the pod's priority, which is 0 if admission has given it none.
    pub fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }

    /// Whether the pod has succeeded or failed. A finished pod holds nothing on its node.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    /// Returns the name of the claim behind one of the pod's volumes, if that volume has one. An ephemeral volume's
    /// claim is named after the pod and the volume.
    ///
    /// Upstream: `staging/src/k8s.io/component-helpers/storage/ephemeral/ephemeral.go`.
    pub fn claim_name(&self, volume: &Volume) -> Option<Str> {
        match volume {
            Volume::Claim(name) => Some(name.clone()),
            Volume::Ephemeral { name, .. } => Some(format_str!("{}-{name}", self.meta.name)),
            Volume::Disk(_) => None,
        }
    }

    /// Returns the names of all the claims that the pod mounts.
    pub fn claim_names(&self) -> impl Iterator<Item = Str> {
        self.spec.volumes.iter().filter_map(|volume| self.claim_name(volume))
    }
}

/// The parts of a pod's `spec` that bear on where it runs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    /// The app containers, which run side by side.
    pub containers: Vec<Container>,
    /// The containers that start one by one before the app containers. Sidecars are among them.
    pub init_containers: Vec<Container>,
    /// The pod-level requests and limits, which take the place of the containers' sum for the resources that they name.
    pub resources: Resources,
    /// What the pod's sandbox takes beyond its containers. Admission copies it from the RuntimeClass.
    pub overhead: ResourceList,
    /// The labels that the pod's node must have.
    pub node_selector: Labels,
    /// The nodes on which the pod must run, or would like to.
    pub node_affinity: NodeAffinity,
    /// The pods near which this pod must run, or would like to.
    pub pod_affinity: PodAffinity,
    /// The pods from which this pod must keep away, or would like to.
    pub pod_anti_affinity: PodAffinity,
    /// The rules that spread this pod and those like it over zones, nodes or other domains.
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    /// The taints that do not keep the pod off a node.
    pub tolerations: Vec<Toleration>,
    /// The pod's volumes, but only those that can limit where it runs.
    pub volumes: Vec<Volume>,
    /// Whether the pod has an `emptyDir` volume, whose data a drain would lose.
    pub has_empty_dir: bool,
    /// Whether the pod has a `hostPath` volume, which holds other data on another node.
    pub has_host_path: bool,
    /// Whether the pod uses its node's network, so that each of its container ports is a host port.
    pub host_network: bool,
    /// The operating system that `spec.os.name` asks for.
    pub os: Option<Str>,
    /// Whether the pod's containers are Windows HostProcess containers, as either all or none must be.
    pub host_process: bool,
    /// The scheduler that is to place the pod. `None` stands for the default scheduler.
    pub scheduler_name: Option<Str>,
    /// The names of the gates that must all be removed before the pod is scheduled.
    pub scheduling_gates: Vec<Str>,
    /// The pod's priority, which admission takes from its PriorityClass.
    pub priority: Option<i32>,
    /// The PriorityClass that the pod names, if any.
    pub priority_class_name: Option<Str>,
    /// Whether `preemptionPolicy` is `Never`, so that the pod waits instead of evicting others.
    pub never_preempts: bool,
    /// The service account that the pod names, unless that is `default`.
    pub service_account_name: Option<Str>,
    /// The RuntimeClass that the pod names, if any.
    pub runtime_class_name: Option<Str>,
    /// The entries of `spec.resourceClaims`, by which the pod asks for devices.
    pub resource_claims: Vec<PodResourceClaim>,
    /// The images that the pod mounts as volumes.
    pub image_volumes: Vec<Str>,
    /// What a node must have among its `declaredFeatures` to run the pod.
    pub required_node_features: Vec<&'static str>,
    /// The path of a field that bears on where the pod goes, and that Plimsoll does not model.
    pub unmodelled_field: Option<&'static str>,
    /// Whether the pod has `activeDeadlineSeconds`, which puts it in a quota's `Terminating` scope.
    pub has_deadline: bool,
}

impl PodSpec {
    /// Whether a term of the pod's affinity or anti-affinity refers to the pod's own labels.
    pub fn uses_affinity_label_keys(&self) -> bool {
        let mut terms = self.pod_affinity.terms().chain(self.pod_anti_affinity.terms());
        terms.any(|term| !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty())
    }

    /// Returns the name of the scheduler that is to place the pod.
    pub fn scheduler_name(&self) -> &str {
        self.scheduler_name.as_deref().unwrap_or(DEFAULT_SCHEDULER)
    }

    /// Returns the init containers and then the app containers.
    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    /// Returns the init containers and then the app containers, for changing them.
    pub fn all_containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        self.init_containers.iter_mut().chain(&mut self.containers)
    }

    /// Returns the containers that keep running once the pod has started: its app containers, and then its sidecars.
    pub fn running_containers(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|container| container.sidecar))
    }

    /// Returns the share of the pod's usage of a resource that is put down to one running container, where only the
    /// whole is known. It is the container's share of the requests, or an even one if nothing is requested.
    pub fn share_of(&self, container: &Container, resource: &str) -> f64 {
        let request = |container: &Container| container.resources.requests.amount(resource) as f64;
        let total: f64 = self.running_containers().map(request).sum();
        if total > 0.0 { request(container) / total } else { 1.0 / self.running_containers().count() as f64 }
    }

    /// Returns the container of this name.
    pub fn container(&self, name: &str) -> Option<&Container> {
        self.all_containers().find(|container| container.name == name)
    }

    /// Returns the pod's quality of service.
    ///
    /// Upstream: `ComputePodQOS` in `pkg/apis/core/v1/helper/qos/qos.go`.
    pub fn qos_class(&self) -> QosClass {
        let has_own = !self.resources.is_empty();
        let of_containers = self.all_containers().map(|container| &container.resources).filter(|_| !has_own);
        let mut states_any = false;
        let mut is_guaranteed = true;
        for resources in of_containers.chain(has_own.then_some(&self.resources)) {
            for name in [CPU, MEMORY] {
                let request = resources.requests.amount(name);
                let limit = resources.limits.amount(name);
                states_any |= request > 0 || limit > 0;
                is_guaranteed &= limit > 0 && request == limit;
            }
        }
        match (states_any, is_guaranteed) {
            (false, _) => QosClass::BestEffort,
            (true, false) => QosClass::Burstable,
            (true, true) => QosClass::Guaranteed,
        }
    }

    /// Gives each container the image of the one at its place in the other spec.
    pub fn take_images_of(&mut self, other: &Self) {
        for (container, other) in self.all_containers_mut().zip(other.all_containers()) {
            container.image = other.image.clone();
        }
    }

    /// Returns the ports that the pod holds on its node while it runs.
    ///
    /// Upstream: `pkg/scheduler/util/utils.go`.
    pub fn host_ports(&self, release: Release) -> impl Iterator<Item = &Port> {
        let sidecars = self.init_containers.iter().filter(move |it| it.sidecar && release.has(Feature::SidecarPorts));
        let running = sidecars.chain(&self.containers);
        running.flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
    }
}

/// A pod's quality of service, which says how late it is evicted from a node that runs short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QosClass {
    /// The pod states no CPU and no memory.
    BestEffort,
    /// The pod may use more than it requests.
    Burstable,
    /// Every container's requests for CPU and memory equal its limits.
    Guaranteed,
}

/// An app container or an init container of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    /// The container's name, which is unique in its pod.
    pub name: Str,
    /// The reference of the image that the container runs, as it is written.
    pub image: Str,
    /// What the container requests, and what it is limited to.
    pub resources: Resources,
    /// The ports that the container declares.
    pub ports: Vec<Port>,
    /// Whether this is an init container with `restartPolicy: Always`, which keeps running beside the app containers.
    pub sidecar: bool,
    /// Whether its `resizePolicy` has it restarted for a change of CPU, and for one of memory.
    pub restarts_on_resize: [bool; 2],
}

/// The `resources` of a container, or of a whole pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    /// The amounts that the scheduler sets aside on a node.
    pub requests: ResourceList,
    /// The amounts that may be used at most.
    pub limits: ResourceList,
}

impl Resources {
    /// Whether there are neither requests nor limits.
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }

    /// Returns the first request that the API server would refuse beside these limits.
    ///
    /// Upstream: `validateResourceRequirements` in `pkg/apis/core/validation/validation.go`.
    pub fn first_fault(&self) -> Option<ResourcesFault> {
        self.requests.iter().find_map(|(name, request)| {
            let may_overcommit = !is_extended(name) && !is_huge_pages(name);
            match self.limits.get(name) {
                None if !may_overcommit => Some(ResourcesFault::NoLimit),
                Some(limit) if !may_overcommit && request != limit => {
                    Some(ResourcesFault::UnlikeLimit { name: name.clone(), request, limit })
                }
                Some(limit) if request > limit => {
                    Some(ResourcesFault::AboveLimit { name: name.clone(), request, limit })
                }
                _ => None,
            }
        })
    }
}

/// A request that does not go with its limit. Displayed, it is the API server's own text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ResourcesFault {
    /// A resource that cannot be overcommitted is requested without a limit.
    #[error("Required value: Limit must be set for non overcommitable resources")]
    NoLimit,
    /// The request for a resource that cannot be overcommitted differs from its limit.
    #[error("Invalid value: \"{request}\": must be equal to {name} limit of {limit}")]
    UnlikeLimit {
        /// The resource's name.
        name: Str,
        /// The amount that is requested.
        request: Quantity,
        /// The limit.
        limit: Quantity,
    },
    /// A request is above its limit.
    #[error("Invalid value: \"{request}\": must be less than or equal to {name} limit of {limit}")]
    AboveLimit {
        /// The resource's name.
        name: Str,
        /// The amount that is requested.
        request: Quantity,
        /// The limit.
        limit: Quantity,
    },
}

impl ResourcesFault {
    /// Returns the field of `resources` that the API server blames.
    pub fn list(&self) -> &'static str {
        if *self == Self::NoLimit { "limits" } else { "requests" }
    }
}

/// The network protocol of a port. Ports of different protocols never clash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// The port is for TCP, which is the default.
    #[default]
    Tcp,
    /// The port is for UDP.
    Udp,
    /// The port is for SCTP.
    Sctp,
}

/// One of a container's `ports`. It is shown as the port that it takes on the host.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Port {
    /// The port's number inside the pod.
    pub container_port: u16,
    /// The port's number on the node, or 0 if it takes none there.
    pub host_port: u16,
    /// The protocol for which the port is taken.
    pub protocol: Protocol,
    /// The node's address on which the port is taken. `None` stands for every address.
    pub host_ip: Option<Str>,
}

impl Port {
    /// Whether two host ports cannot both be taken on one node.
    ///
    /// Upstream: `staging/src/k8s.io/kube-scheduler/framework/types.go`.
    pub fn clashes_with(&self, other: &Self) -> bool {
        if self.host_port != other.host_port || self.protocol != other.protocol {
            return false;
        }
        self.host_ip.is_none() || other.host_ip.is_none() || self.host_ip == other.host_ip
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(ip) = &self.host_ip {
            write!(f, "{ip}:")?;
        }
        let protocol = match self.protocol {
            Protocol::Tcp => "TCP",
            Protocol::Udp => "UDP",
            Protocol::Sctp => "SCTP",
        };
        write!(f, "{}/{protocol}", self.host_port)
    }
}

/// A pod's `status.phase`, which says how far through its life it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The pod waits for a node, or for its containers to start.
    Pending,
    /// The pod is on a node, and its containers have started.
    Running,
    /// All the pod's containers have ended well, and none will restart.
    Succeeded,
    /// All the pod's containers have ended, at least one of them badly.
    Failed,
    /// The pod's node has not reported on it.
    Unknown,
}

/// The parts of a pod's `status` that a scheduler, a controller or an autoscaler reads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodStatus {
    /// How far through its life the pod is. A manifest has no phase.
    pub phase: Option<Phase>,
    /// When the kubelet took the pod on, in seconds since the Unix epoch.
    pub start_time: Option<i64>,
    /// The node on which a scheduler has preempted other pods to make room for this one.
    pub nominated_node_name: Option<Str>,
    /// Why the cluster's own scheduler could not place the pod.
    pub unschedulable_message: Option<Str>,
    /// Whether the pod's `PodScheduled` condition is `False`, for any reason.
    pub unscheduled: bool,
    /// The pod's `Ready` condition, if it has one.
    pub readiness: Option<Readiness>,
    /// Whether a scheduler has marked the pod as a preemption victim.
    pub preempted: bool,
    /// The state of an in-place resize. It is present only where the kubelet's figures differ from the spec.
    pub resize: Option<Box<Resize>>,
    /// The containers whose last run ended for lack of memory.
    pub oom_kills: Box<[OomKill]>,
    /// For each entry of `spec.resourceClaims` that has a template, its name and that of the claim which was made for it.
    /// An entry that needs no claim has none.
    pub resource_claim_statuses: Box<[(Str, Option<Str>)]>,
    /// The name of the claim that the kubelet is to use for the pod's extended resources.
    pub extended_resource_claim: Option<Box<Str>>,
}

impl PodStatus {
    /// Whether the pod's `Ready` condition is `True`.
    pub fn is_ready(&self) -> bool {
        self.readiness.is_some_and(|readiness| readiness.status == Some(true))
    }

    /// Whether the pod's `Ready` condition is `False`. A pod that has no such condition is neither unready nor ready.
    pub fn is_unready(&self) -> bool {
        self.readiness.is_some_and(|readiness| readiness.status == Some(false))
    }
}

/// The end of a container that ran out of memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OomKill {
    /// The container's name.
    pub container: Str,
    /// When it was killed, in seconds since the Unix epoch.
    pub at: i64,
    /// The limit on its memory that is in force, in bytes, if it has one.
    pub limit: Option<i64>,
    /// Whether the container has yet to start again.
    pub is_down: bool,
}

/// A pod's `Ready` condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// Whether the pod is ready. `None` stands for `Unknown`.
    pub status: Option<bool>,
    /// When the status last changed, in seconds since the Unix epoch.
    pub since: i64,
}

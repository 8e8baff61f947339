use std::fmt;

use crate::{
    Labels, Meta, NodeAffinity, PodAffinity, ResourceList, Shared, Str, Toleration, TopologySpreadConstraint, Volume,
    format_str,
};

pub const DEFAULT_SCHEDULER: &str = "default-scheduler";
pub const OWN_SCHEDULER: &str = "plimsoll";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Pod {
    pub meta: Meta,
    pub spec: Shared<PodSpec>,
    /// `spec.nodeName`, kept apart so that replicas on different nodes share their spec.
    pub node_name: Option<Str>,
    pub status: PodStatus,
}

impl Pod {
    pub fn priority(&self) -> i32 {
        self.spec.priority.unwrap_or(0)
    }

    /// A finished pod holds nothing on its node.
    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase, Some(Phase::Succeeded | Phase::Failed))
    }

    /// The name of the claim behind a volume, if it has one.
    pub fn claim_name(&self, volume: &Volume) -> Option<Str> {
        match volume {
            Volume::Claim(name) => Some(name.clone()),
            Volume::Ephemeral { name, .. } => Some(format_str!("{}-{name}", self.meta.name)),
            Volume::Disk(_) => None,
        }
    }

    pub fn claim_names(&self) -> impl Iterator<Item = Str> {
        self.spec.volumes.iter().filter_map(|volume| self.claim_name(volume))
    }

    /// The spec with the requests that the pod holds on its node, which differ while it is being resized.
    pub fn held_spec(&self) -> Shared<PodSpec> {
        let Some(resize) = &self.status.resize else { return self.spec.clone() };
        self.spec.with(|spec| {
            let sidecars = spec.init_containers.iter_mut().filter(|container| container.sidecar);
            for container in spec.containers.iter_mut().chain(sidecars) {
                match resize.allocated.iter().find(|(name, _)| *name == container.name) {
                    Some((_, allocated)) if resize.infeasible => container.resources.requests = allocated.clone(),
                    Some((_, allocated)) => container.resources.requests.raise_to(allocated),
                    None => {}
                }
            }
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodSpec {
    pub containers: Vec<Container>,
    pub init_containers: Vec<Container>,
    /// Pod-level resources.
    pub resources: Resources,
    pub overhead: ResourceList,
    pub node_selector: Labels,
    pub node_affinity: NodeAffinity,
    pub pod_affinity: PodAffinity,
    pub pod_anti_affinity: PodAffinity,
    pub topology_spread_constraints: Vec<TopologySpreadConstraint>,
    pub tolerations: Vec<Toleration>,
    /// Only the volumes that can limit where the pod runs.
    pub volumes: Vec<Volume>,
    pub has_empty_dir: bool,
    pub host_network: bool,
    pub os: Option<Str>,
    /// Its containers are Windows HostProcess containers, as either all or none must be.
    pub host_process: bool,
    /// `None` for the default scheduler.
    pub scheduler_name: Option<Str>,
    pub scheduling_gates: Vec<Str>,
    pub priority: Option<i32>,
    pub priority_class_name: Option<Str>,
    /// `preemptionPolicy` is `Never`.
    pub never_preempts: bool,
    pub runtime_class_name: Option<Str>,
    pub resource_claims: Vec<Str>,
    /// It has `activeDeadlineSeconds`, which puts it in a quota's `Terminating` scope.
    pub has_deadline: bool,
}

impl PodSpec {
    pub fn scheduler_name(&self) -> &str {
        self.scheduler_name.as_deref().unwrap_or(DEFAULT_SCHEDULER)
    }

    pub fn all_containers(&self) -> impl Iterator<Item = &Container> {
        self.init_containers.iter().chain(&self.containers)
    }

    pub fn all_containers_mut(&mut self) -> impl Iterator<Item = &mut Container> {
        self.init_containers.iter_mut().chain(&mut self.containers)
    }

    /// The ports that the pod holds on its node while it runs.
    pub fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let running = self.init_containers.iter().filter(|container| container.sidecar).chain(&self.containers);
        running.flat_map(|container| &container.ports).filter(|port| port.host_port > 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Container {
    pub name: Str,
    pub image: Str,
    pub resources: Resources,
    pub ports: Vec<Port>,
    /// An init container with `restartPolicy: Always`.
    pub sidecar: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

impl Resources {
    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.limits.is_empty()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Port {
    pub container_port: u16,
    /// 0 for none.
    pub host_port: u16,
    pub protocol: Protocol,
    /// `None` for every address.
    pub host_ip: Option<Str>,
}

impl Port {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.host_port, self.protocol) == (other.host_port, other.protocol)
            && (self.host_ip.is_none() || other.host_ip.is_none() || self.host_ip == other.host_ip)
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(ip) = &self.host_ip {
            write!(f, "{ip}:")?;
        }
        write!(f, "{}/{}", self.host_port, format!("{:?}", self.protocol).to_uppercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Pending,
    Running,
    Succeeded,
    Failed,
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodStatus {
    pub phase: Option<Phase>,
    /// Seconds since the Unix epoch.
    pub start_time: Option<i64>,
    pub nominated_node_name: Option<Str>,
    /// Why the cluster's own scheduler could not place it.
    pub unschedulable_message: Option<Str>,
    /// Its `PodScheduled` condition is `False`, for any reason.
    pub unscheduled: bool,
    /// Its `Ready` condition.
    pub readiness: Option<Readiness>,
    /// A scheduler has marked it as a preemption victim.
    pub preempted: bool,
    /// Present only where the kubelet's figures differ from the spec.
    pub resize: Option<Box<Resize>>,
}

impl PodStatus {
    pub fn is_ready(&self) -> bool {
        self.readiness.is_some_and(|it| it.status == Some(true))
    }

    /// A pod that has no `Ready` condition is neither this nor ready.
    pub fn is_unready(&self) -> bool {
        self.readiness.is_some_and(|it| it.status == Some(false))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Readiness {
    /// `None` for `Unknown`.
    pub status: Option<bool>,
    /// Seconds since the Unix epoch.
    pub since: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resize {
    /// By container name, the larger of `resources.requests` and `allocatedResources` in its status.
    pub allocated: Vec<(Str, ResourceList)>,
    pub infeasible: bool,
}

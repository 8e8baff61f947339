use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_manifest::Input;
use plimsoll_model::*;

/// One change to the pod (or its workload's template) or to the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Tolerate(Vec<Taint>),
    /// Amounts are the whole pod's, in millicores for CPU and in whole units for the rest.
    LowerRequest {
        resource: Str,
        from: i64,
        to: i64,
        containers: Vec<(Str, i64)>,
    },
    /// Turns `nodeSelector` and required node affinity into preferences.
    PreferNodeAffinity,
    PreferPodAffinity,
    PreferPodAntiAffinity,
    /// Sets `whenUnsatisfiable: ScheduleAnyway` on the constraint with this topology key.
    SpreadAnyway(Str),
    /// Sets `nodeTaintsPolicy: Honor`, so that nodes which the pod cannot use are no longer empty domains.
    SpreadHonorsTaints,
    DropHostPorts,
    DropSchedulingGates,
    DropNodeName,
    UseDefaultScheduler,
    Label {
        nodes: Vec<Str>,
        labels: Labels,
    },
    Uncordon(Vec<Str>),
    /// Copies of a node, with these labels added and at least these resources.
    AddNodes {
        count: usize,
        like: Str,
        labels: Labels,
        at_least: ResourceList,
    },
    CreateClaim(Key),
}

impl Edit {
    /// The same idea with other particulars, of which one is enough to show.
    pub(super) fn is_variant_of(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::AddNodes { .. }, Self::AddNodes { .. }) | (Self::Label { .. }, Self::Label { .. })
        )
    }

    /// Whether making `other` as well would add nothing.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::LowerRequest { resource: a, .. }, Self::LowerRequest { resource: b, .. }) => a == b,
            (Self::AddNodes { like: a, .. }, Self::AddNodes { like: b, .. }) => a == b,
            _ => self == other,
        }
    }

    /// For an edit that has a size: the size at which it changes nothing, and its size now.
    pub(super) fn extent(&self) -> Option<(i64, i64)> {
        match self {
            Self::LowerRequest { resource, from, to, .. } => {
                Some(((from - 1) / step(resource) + 1, to / step(resource)))
            }
            Self::Label { nodes, .. } | Self::Uncordon(nodes) => Some((0, nodes.len() as i64)),
            Self::AddNodes { count, .. } => Some((0, *count as i64)),
            _ => None,
        }
    }

    pub(super) fn resize(&mut self, size: i64) {
        match self {
            Self::LowerRequest { resource, to, .. } => *to = size * step(resource),
            Self::Label { nodes, .. } | Self::Uncordon(nodes) => nodes.truncate(size as usize),
            Self::AddNodes { count, .. } => *count = size as usize,
            _ => {}
        }
    }

    /// For [`Self::LowerRequest`], each container's new request: its old one, scaled as the pod's is.
    pub fn lowered_requests(&self) -> Vec<(Str, Quantity)> {
        let Self::LowerRequest { resource, from, to, containers } = self else { return Vec::new() };
        let scaled = |amount: i64| {
            (i128::from(amount) * i128::from(*to) / i128::from(*from)) as i64 / step(resource) * step(resource)
        };
        containers.iter().map(|(name, amount)| (name.clone(), quantity_of(resource, scaled(*amount)))).collect()
    }

    /// `subject` is the position of the pod or workload.
    pub(super) fn apply(&self, input: &mut Input, subject: usize) {
        match self {
            Self::Label { nodes, labels } => {
                change_nodes(input, nodes, |node| node.meta.labels = node.meta.labels.with(labels.pairs()))
            }
            Self::Uncordon(nodes) => change_nodes(input, nodes, |node| {
                node.unschedulable = false;
                node.taints.retain(|taint| taint.key != UNSCHEDULABLE_TAINT);
            }),
            Self::AddNodes { count, like, labels, at_least } => {
                let Some(Object::Node(model)) =
                    input.objects.iter().find(|it| it.kind() == "Node" && it.meta().name == *like).cloned()
                else {
                    return;
                };
                input.objects.extend((1..=*count).map(|number| {
                    let (mut node, name) = (Node::clone(&model), format_str!("(new node {number} like {like})"));
                    node.meta.labels = node.meta.labels.with(labels.pairs()).with([(HOSTNAME_LABEL, name.clone())]);
                    (node.meta.name, node.images) = (name, Vec::new());
                    node.allocatable.raise_to(at_least);
                    Object::Node(Arc::new(node))
                }));
            }
            Self::CreateClaim(key) => {
                let spec = ClaimSpec {
                    access_modes: vec![AccessMode::ReadWriteOnce],
                    storage: Quantity::from_bytes(1 << 30),
                    ..Default::default()
                };
                let claim = PersistentVolumeClaim {
                    meta: Meta::named(key.namespace.clone(), key.name.clone()),
                    spec,
                    ..Default::default()
                };
                input.objects.push(Object::PersistentVolumeClaim(Arc::new(claim)));
            }
            _ => {
                let (spec, node_name) = match &mut input.objects[subject] {
                    Object::Pod(pod) => {
                        let pod = Arc::make_mut(pod);
                        (&mut pod.spec, &mut pod.node_name)
                    }
                    Object::Workload(workload) => {
                        // A new template replaces the pods that the workload has.
                        let workload = Arc::make_mut(workload);
                        workload.meta.stored = false;
                        input.replaced.remove(&subject);
                        (&mut workload.template.spec, &mut workload.template.node_name)
                    }
                    _ => return,
                };
                *spec = spec.with(|spec| self.change_spec(spec));
                node_name.take_if(|_| *self == Self::DropNodeName);
            }
        }
    }

    fn change_spec(&self, spec: &mut PodSpec) {
        let prefer = |affinity: &mut PodAffinity| {
            affinity.preferred.extend(affinity.required.drain(..).map(|term| Weighted { weight: 100, term }))
        };
        let hard = spec.topology_spread_constraints.iter_mut().filter(|constraint| constraint.hard);
        match self {
            Self::SpreadAnyway(key) => {
                hard.filter(|it| it.topology_key == *key).for_each(|it| (it.hard, it.min_domains) = (false, 1))
            }
            Self::SpreadHonorsTaints => hard.for_each(|constraint| constraint.honor_node_taints = true),
            Self::Tolerate(taints) => spec.tolerations.extend(taints.iter().map(Toleration::from)),
            Self::LowerRequest { resource, .. } => {
                for (name, request) in self.lowered_requests() {
                    let container =
                        spec.init_containers.iter_mut().chain(&mut spec.containers).find(|it| it.name == name);
                    let resources = container.map_or(&mut spec.resources, |container| &mut container.resources);
                    resources.requests.set(resource, request);
                    if is_scalar(resource) {
                        resources.limits.set(resource, request);
                    }
                }
            }
            Self::PreferNodeAffinity => {
                let selector = NodeSelectorTerm::of_labels(Selector::from(&std::mem::take(&mut spec.node_selector)).0);
                let terms = spec.node_affinity.required.take().into_iter().flatten().chain([selector]);
                spec.node_affinity.preferred.extend(terms.map(|term| Weighted { weight: 100, term }));
            }
            Self::PreferPodAffinity => prefer(&mut spec.pod_affinity),
            Self::PreferPodAntiAffinity => prefer(&mut spec.pod_anti_affinity),
            Self::DropHostPorts => {
                spec.host_network = false;
                spec.all_containers_mut()
                    .flat_map(|container| &mut container.ports)
                    .for_each(|port| port.host_port = 0);
            }
            Self::DropSchedulingGates => spec.scheduling_gates.clear(),
            Self::UseDefaultScheduler => spec.scheduler_name = None,
            _ => {}
        }
    }
}

/// The unit in which people write the resource.
pub(super) fn step(resource: &str) -> i64 {
    if is_bytes(resource) { 1 << 20 } else { 1 }
}

fn change_nodes(input: &mut Input, names: &[Str], change: impl Fn(&mut Node)) {
    let names: HashSet<_> = names.iter().collect();
    for object in &mut input.objects {
        if let Object::Node(node) = object
            && names.contains(&node.meta.name)
        {
            change(Arc::make_mut(node));
        }
    }
}

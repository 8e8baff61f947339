use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_manifest::Input;
use plimsoll_model::*;

/// One change to the pod (or its workload's template) or to the cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    Tolerate(Vec<Taint>),
    /// Amounts are the whole pod's, in millicores for CPU and in whole units for the rest. `parts` are the
    /// containers' requests, each with whether it runs beside the others.
    LowerRequest {
        resource: Str,
        from: i64,
        to: i64,
        parts: Vec<(Str, i64, bool)>,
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
    /// Copies of these nodes in turn, with these labels added and at least these resources.
    AddNodes {
        count: usize,
        like: Vec<Str>,
        labels: Labels,
        at_least: ResourceList,
    },
    CreateClaims(Vec<Key>),
}

impl Edit {
    /// The same idea with other particulars, of which one is enough to show.
    pub(super) fn is_variant_of(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::AddNodes { .. }, Self::AddNodes { .. })
                | (Self::Label { .. }, Self::Label { .. })
                | (Self::LowerRequest { .. }, Self::LowerRequest { .. })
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

    /// For [`Self::LowerRequest`], the containers that change, with their new requests. Those that run together
    /// share the cut.
    pub fn lowered_requests(&self) -> Vec<(Str, Quantity)> {
        let Self::LowerRequest { resource, to, parts, .. } = self else { return Vec::new() };
        let together: i128 =
            parts.iter().filter(|(.., shares)| *shares).map(|(_, amount, _)| i128::from(*amount)).sum();
        let changed = parts.iter().filter_map(|(name, amount, shares)| {
            let whole = if *shares { together } else { (*amount).into() };
            let scaled = (i128::from(*amount) * i128::from(*to) / whole) as i64 / step(resource) * step(resource);
            (whole > (*to).into()).then(|| (name.clone(), quantity_of(resource, scaled)))
        });
        changed.collect()
    }

    /// `editable` holds the positions of the pods and the workload to change. Pods on nodes stay as they are, as they
    /// would until a rollout had got past the Pending one.
    pub(super) fn apply(&self, input: &mut Input, editable: &[usize]) {
        match self {
            Self::Label { nodes, labels } => {
                change_nodes(input, nodes, |node| node.meta.labels = node.meta.labels.with(labels.pairs()))
            }
            Self::Uncordon(nodes) => change_nodes(input, nodes, |node| {
                node.unschedulable = false;
                node.taints.retain(|taint| taint.key != UNSCHEDULABLE_TAINT);
            }),
            Self::AddNodes { count, like, labels, at_least } => {
                let models =
                    input.objects.iter().filter_map(|it| if let Object::Node(node) = it { Some(node) } else { None });
                let models: Vec<_> = like
                    .iter()
                    .filter_map(|name| models.clone().find(|node| node.meta.name == *name))
                    .cloned()
                    .collect();
                input.objects.extend(models.iter().cycle().take(*count).enumerate().map(|(i, model)| {
                    let (mut node, name) = (Node::clone(model), format_str!("(new node {i} like {})", like[0]));
                    node.meta.labels = node.meta.labels.with(labels.pairs()).with([(HOSTNAME_LABEL, name.clone())]);
                    (node.meta.name, node.images) = (name, Vec::new());
                    node.allocatable.raise_to(at_least);
                    Object::Node(Arc::new(node))
                }));
            }
            Self::CreateClaims(keys) => input.objects.extend(keys.iter().map(|key| {
                let spec = ClaimSpec {
                    access_modes: vec![AccessMode::ReadWriteOnce],
                    storage: Quantity::from_bytes(1 << 30),
                    ..Default::default()
                };
                let meta = Meta::named(key.namespace.clone(), key.name.clone());
                Object::PersistentVolumeClaim(Arc::new(PersistentVolumeClaim { meta, spec, ..Default::default() }))
            })),
            _ => {
                let change = |spec: &mut Shared<PodSpec>, node_name: &mut Option<Str>| {
                    *spec = spec.with(|spec| self.change_spec(spec));
                    node_name.take_if(|_| *self == Self::DropNodeName);
                };
                let change_template = |workload: &mut Arc<Workload>| {
                    let template = &mut Arc::make_mut(workload).template;
                    change(&mut template.spec, &mut template.node_name);
                };
                for position in editable {
                    match &mut input.objects[*position] {
                        Object::Pod(pod) => {
                            let pod = Arc::make_mut(pod);
                            change(&mut pod.spec, &mut pod.node_name);
                        }
                        Object::Workload(workload) => change_template(workload),
                        _ => {}
                    }
                    // So that the edit does not count as the change that replaces every pod.
                    input.replaced.get_mut(position).into_iter().for_each(change_template);
                }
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

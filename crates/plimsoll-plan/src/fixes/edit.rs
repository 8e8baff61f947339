use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_manifest::Input;
use plimsoll_model::*;

use crate::WorkloadId;
use crate::eviction::cordoned;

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
    /// Sets `maxSurge: 0` and `maxUnavailable: 1`, so that an old pod makes room for each new one.
    NoSurge,
    /// With the limits that change.
    RaiseQuota(Arc<ResourceQuota>, ResourceList),
    /// Gives the disruption budget `maxUnavailable: 1`.
    AllowDisruption(Key),
    /// Gives it `unhealthyPodEvictionPolicy: AlwaysAllow`.
    EvictUnhealthy(Key),
    DeleteBudget(Key),
    /// With the `minReplicas` that this takes, if an autoscaler sets the size.
    AddReplica(Option<u32>),
    /// The pods that are not ready become so.
    MendPods,
    /// Bare pods get a controller.
    GiveController,
    /// The volumes can be reached from every node.
    ShareVolumes,
    /// Adds a spread over zones with a `maxSkew` of 1.
    SpreadOverZones {
        hard: bool,
    },
    /// Sets `priorityClassName: system-node-critical`.
    RaisePriority,
    /// For each autoscaled workload.
    MaxReplicas(Vec<(WorkloadId, u32)>),
}

impl Edit {
    /// The same idea with other particulars, of which one is enough to show.
    pub(crate) fn is_variant_of(&self, other: &Self) -> bool {
        self == other
            || matches!(
                (self, other),
                (Self::AddNodes { .. }, Self::AddNodes { .. })
                    | (Self::Label { .. }, Self::Label { .. })
                    | (Self::LowerRequest { .. }, Self::LowerRequest { .. })
                    | (Self::RaiseQuota(..), Self::RaiseQuota(..))
                    | (Self::SpreadOverZones { .. }, Self::SpreadOverZones { .. })
                    | (Self::AllowDisruption(_) | Self::DeleteBudget(_), Self::DeleteBudget(_))
            )
    }

    pub(crate) fn changes_template(&self) -> bool {
        use Edit::*;
        self.unpins()
            || matches!(
                self,
                Tolerate(_) | LowerRequest { .. } | PreferNodeAffinity | PreferPodAffinity | PreferPodAntiAffinity
            )
            || matches!(
                self,
                SpreadAnyway(_)
                    | SpreadHonorsTaints
                    | DropHostPorts
                    | DropSchedulingGates
                    | UseDefaultScheduler
                    | RaisePriority
            )
    }

    /// Whether pods lose their `nodeName`.
    pub(crate) fn unpins(&self) -> bool {
        matches!(self, Self::DropNodeName | Self::SpreadOverZones { .. })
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
            Self::Label { nodes, .. } | Self::Uncordon(nodes) => {
                let names: HashSet<_> = nodes.iter().collect();
                for object in &mut input.objects {
                    if let Object::Node(node) = object
                        && names.contains(&node.meta.name)
                    {
                        *node = Arc::new(self.change_node(node));
                    }
                }
            }
            Self::AddNodes { .. } => {
                let model = |name: &Str| {
                    input.objects.iter().find_map(|it| {
                        if let Object::Node(it) = it { (it.meta.name == *name).then(|| it.clone()) } else { None }
                    })
                };
                let nodes = Vec::from_iter(clones(self, &model).map(|(_, node)| node));
                input.objects.extend(nodes);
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
                for position in editable {
                    // Earlier versions too, so that the edit does not count as a change of its own.
                    let earlier = input.updates.iter_mut().filter_map(|update| update.replaced.get_mut(position));
                    earlier.chain([&mut input.objects[*position]]).for_each(|object| self.change_object(object));
                }
            }
        }
    }

    fn change_object(&self, object: &mut Object) {
        let (spec, node_name, selector) = match object {
            Object::Pod(pod) => {
                let Pod { spec, node_name, meta, .. } = Arc::make_mut(pod);
                (spec, node_name, Selector::from(&meta.labels))
            }
            Object::Workload(workload) => {
                let workload = Arc::make_mut(workload);
                self.change_strategy(workload);
                (&mut workload.template.spec, &mut workload.template.node_name, workload.selector.clone())
            }
            _ => return,
        };
        *spec = spec.with(|spec| self.change_spec(spec, &selector));
        node_name.take_if(|_| self.unpins());
    }

    pub(crate) fn change_strategy(&self, workload: &mut Workload) {
        if *self == Self::NoSurge && matches!(workload.kind, WorkloadKind::Deployment | WorkloadKind::DaemonSet) {
            let [max_surge, max_unavailable] = [0, 1].map(IntOrPercent::Int);
            workload.rollout.strategy = Strategy::RollingUpdate { max_surge, max_unavailable, partition: 0 };
        }
    }

    pub(crate) fn change_node(&self, node: &Node) -> Node {
        match self {
            Self::Label { labels, .. } => Node {
                meta: Meta { labels: node.meta.labels.with(labels.pairs()), ..node.meta.clone() },
                ..node.clone()
            },
            _ => cordoned(node, false),
        }
    }

    /// `own` selects the workload's pods.
    pub(crate) fn change_spec(&self, spec: &mut PodSpec, own: &Selector) {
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
            Self::SpreadOverZones { hard } => {
                let spread = TopologySpreadConstraint::new(ZONE_LABEL, 1, *hard);
                spec.topology_spread_constraints.retain(|it| it.topology_key != ZONE_LABEL);
                spec.topology_spread_constraints
                    .push(TopologySpreadConstraint { label_selector: Some(own.clone()), ..spread });
            }
            Self::RaisePriority => {
                let (name, value) = NODE_CRITICAL;
                (spec.priority_class_name, spec.priority, spec.never_preempts) =
                    (Some(name.into()), Some(value), false);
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

/// The nodes that an [`Edit::AddNodes`] adds, each with the name of its model.
pub(crate) fn clones(
    edit: &Edit,
    model: &dyn Fn(&Str) -> Option<Arc<Node>>,
) -> impl Iterator<Item = (Str, Object)> + use<> {
    let Edit::AddNodes { count, like, labels, at_least } = edit else { return Vec::new().into_iter() };
    let models = Vec::from_iter(like.iter().filter_map(model));
    let nodes = models.iter().cycle().take(*count).enumerate().map(|(i, model)| {
        let name = format_str!("(new node {i} like {})", like[0]);
        let mut node = Node { images: Vec::new(), ..cordoned(model, false) };
        node.meta.labels = node.meta.labels.with(labels.pairs()).with([(HOSTNAME_LABEL, name.clone())]);
        node.meta.name = name;
        node.allocatable.raise_to(at_least);
        (model.meta.name.clone(), Object::Node(Arc::new(node)))
    });
    Vec::from_iter(nodes).into_iter()
}

//! Works a packing problem out from a settled cluster.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::{Cluster, ClusterPod, PodIndex as ClusterPodIndex, daemon_node_of};
use plimsoll_model::{Key, Labels, Owner, Pod, PodSpec, Shared, Str, Volume, format_str};
use plimsoll_scheduler::{Hosts, NodeId, Scheduler};

use super::answer::Immovable;
use super::devices::{CountedDevices, without_devices};
use super::ids::{ClassIndex, NodeIndex, NodeSetIndex, PerClass, PerNode, ResourceIndex};
use super::problem::{Amounts, PackingProblem, PodClass, PodInfo};

/// Describes the cluster's nodes and the pods that should be on them. The nodes get their devices as resources.
pub(super) fn problem_of(cluster: &mut Cluster) -> PackingProblem {
    let devices = CountedDevices::add_to_nodes(cluster);
    let mut builder = Builder::with_nodes(cluster.scheduler());
    let preempted: HashSet<Key> = cluster.preempted().iter().map(|preempted| preempted.victim.clone()).collect();
    let pods: Vec<_> = cluster.pods().map(|(index, _)| index).collect();
    for index in pods {
        let tracked = &cluster[index];
        let node = tracked.state.node().and_then(|name| builder.node_named(name));
        let is_pending = tracked.state.failure().is_some();
        // A pod that stays Terminating has been replaced, unless its controller waits for it.
        let is_awaited = tracked.workload.is_some_and(|workload| cluster[workload].has_pod(index));
        let is_wanted = node.is_some() && (is_awaited || !tracked.state.is_stuck_terminating());
        if is_wanted || is_pending || is_preempted_bare_pod(tracked, &preempted) {
            builder.add_pod(cluster, &devices, index, node);
        }
    }
    builder.finish()
}

/// No controller makes such a pod again, so nothing else in the cluster stands for it.
fn is_preempted_bare_pod(tracked: &ClusterPod, preempted: &HashSet<Key>) -> bool {
    let meta = &tracked.pod.meta;
    tracked.state.is_gone() && tracked.workload.is_none() && !meta.terminating && preempted.contains(&meta.key())
}

#[derive(Default)]
struct Builder {
    problem: PackingProblem,
    /// The id that the scheduler has for each node.
    node_ids: PerNode<NodeId>,
    nodes_by_name: HashMap<Str, NodeIndex>,
    classes_by_key: HashMap<ClassKey, ClassIndex>,
    /// The nodes that pass the filters on which other pods have no bearing, or `None` if the class cannot be judged.
    possible_hosts: PerClass<Option<Hosts>>,
    node_sets_by_key: HashMap<NodeSetKey, NodeSetIndex>,
}

/// All that the scheduler sees of a pod.
#[derive(PartialEq, Eq, Hash)]
struct ClassKey {
    namespace: Str,
    labels: Labels,
    controller: Option<Arc<Owner>>,
    spec: Shared<PodSpec>,
    /// The name matters only for a pod with an ephemeral volume, whose claim is named after the pod.
    name: Option<Str>,
}

impl ClassKey {
    fn of(pod: &Pod) -> Self {
        let has_own_claim = pod.spec.volumes.iter().any(|volume| matches!(volume, Volume::Ephemeral { .. }));
        Self {
            namespace: pod.meta.namespace.clone(),
            labels: pod.meta.labels.clone(),
            controller: pod.meta.controller.clone(),
            spec: pod.spec.clone(),
            name: has_own_claim.then(|| pod.meta.name.clone()),
        }
    }
}

/// Describes a set of nodes: those of `hosts` that have some of each resource in `needed`, and `extra_node`.
#[derive(PartialEq, Eq, Hash)]
struct NodeSetKey {
    hosts: Hosts,
    needed: Vec<ResourceIndex>,
    extra_node: Option<NodeIndex>,
}

impl Builder {
    fn with_nodes(scheduler: &Scheduler) -> Self {
        let mut builder = Self::default();
        for (id, node) in scheduler.nodes() {
            let index = builder.problem.nodes.push(node.clone());
            builder.node_ids.push(id);
            builder.nodes_by_name.insert(node.meta.name.clone(), index);
        }
        builder
    }

    fn node_named(&self, name: &Str) -> Option<NodeIndex> {
        self.nodes_by_name.get(name).copied()
    }

    fn add_pod(
        &mut self,
        cluster: &mut Cluster,
        devices: &CountedDevices,
        index: ClusterPodIndex,
        original_node: Option<NodeIndex>,
    ) {
        let original = cluster[index].pod.clone();
        let held = original.held_spec(cluster.scheduler().release());
        let counted = devices.spec_of(index, &held, cluster.scheduler());
        let is_counted = counted.is_some();
        let mut unbound = Pod { meta: original.meta.clone(), spec: counted.unwrap_or(held), ..Pod::default() };
        let class = self.class_for(&unbound, is_counted, cluster.scheduler_for_questions());
        let mut immovable = why_immovable(&cluster[index], cluster);
        if self.possible_hosts[class].is_none() {
            unbound = made_judgeable(&unbound, cluster.scheduler());
            immovable = immovable.or(Some(Immovable::Unjudged));
        }
        // A DaemonSet's pod names its node even while it is Pending.
        let required_node = match immovable {
            Some(_) => original_node.or_else(|| self.node_named(daemon_node_of(&original)?)),
            None => None,
        };

        let (hosts, extra_node) = match &self.possible_hosts[class] {
            // A pod may stay where it runs, even if that node would not let it on today.
            Some(hosts) if immovable.is_none() => {
                (hosts.clone(), original_node.filter(|node| !hosts.contains(self.node_ids[*node])))
            }
            Some(_) => (Hosts::default(), required_node),
            // A pod that cannot be judged is never put on a node that it is not on already.
            None => (Hosts::default(), original_node),
        };
        let needs = self.problem.classes[class].needs.iter_enumerated();
        let needed = needs.filter(|(_, need)| **need > 0).map(|(resource, _)| resource).collect();
        let node_set = self.node_set_for(NodeSetKey { hosts, needed, extra_node });

        let pod = self.problem.pods.push(PodInfo {
            original,
            original_node,
            failure: cluster[index].state.failure().cloned(),
            unbound: Arc::new(unbound),
            class,
            node_set,
            immovable,
            required_node,
        });
        self.problem.classes[class].pods.push(pod);
    }

    /// Finds the pod's class, or adds it.
    fn class_for(&mut self, pod: &Pod, has_counted_devices: bool, scheduler: &mut Scheduler) -> ClassIndex {
        let key = ClassKey::of(pod);
        if let Some(class) = self.classes_by_key.get(&key) {
            return *class;
        }
        let hosts = scheduler.possible_hosts(pod).filter(|_| has_counted_devices && has_its_volumes(pod, scheduler));
        let class = match hosts {
            Some(_) => self.add_class(pod, scheduler),
            None => self.add_class(&made_judgeable(pod, scheduler), scheduler),
        };
        self.possible_hosts.push(hosts);
        self.classes_by_key.insert(key, class);
        class
    }

    fn add_class(&mut self, pod: &Pod, scheduler: &mut Scheduler) -> ClassIndex {
        let needs = self.amounts(scheduler.needs(pod));
        let class = self.problem.classes.push(PodClass {
            pods: Vec::new(),
            needs,
            exclusions: scheduler.exclusions(pod),
            has_required_spread: scheduler.must_spread(pod),
            has_required_affinity: !pod.spec.pod_affinity.required.is_empty(),
        });
        self.index_rules(class, pod);
        class
    }

    /// Gives each named resource its index. The result lacks the resources that only later pods need.
    fn amounts(&mut self, named: Vec<(Str, i64)>) -> Amounts {
        let resources = &mut self.problem.resources;
        let mut amounts = Amounts::new();
        for (name, amount) in named {
            let resource = resources.position(|known| *known == name).unwrap_or_else(|| resources.push(name));
            amounts.resize(resources.len(), 0);
            amounts[resource] = amount;
        }
        amounts
    }

    /// Records which pods the class's required spread and affinity count, so that it is checked again when they move.
    fn index_rules(&mut self, class: ClassIndex, pod: &Pod) {
        let spreads = pod.spec.topology_spread_constraints.iter().filter(|constraint| constraint.hard);
        let terms = &pod.spec.pod_affinity.required;
        let spread_selectors = spreads.clone().filter_map(|constraint| constraint.label_selector.as_ref());
        let term_selectors = terms.iter().filter_map(|term| term.label_selector.as_ref());
        for (number, selector) in spread_selectors.chain(term_selectors).enumerate() {
            // The index is made for objects such as Services, so each selector needs a name of its own.
            let key = Key::new(&pod.meta.namespace, &format_str!("{}-{number}", class.index()));
            self.problem.classes_by_selector.set(key, Some((selector.clone(), class)));
        }
        let has_min_domains = spreads.clone().any(|constraint| constraint.min_domains > 1);
        let spans_namespaces =
            terms.iter().any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some());
        if has_min_domains || spans_namespaces {
            self.problem.classes_to_always_recheck.push(class);
        }
    }

    /// Finds the set of nodes that the key describes, or adds it.
    fn node_set_for(&mut self, key: NodeSetKey) -> NodeSetIndex {
        if let Some(node_set) = self.node_sets_by_key.get(&key) {
            return *node_set;
        }
        let problem = &self.problem;
        let has_needed_resources = |node: NodeIndex| {
            let allocatable = &problem.nodes[node].allocatable;
            key.needed.iter().all(|resource| allocatable.amount(&problem.resources[*resource]) > 0)
        };
        let is_member = |node: &NodeIndex| {
            key.extra_node == Some(*node) || (key.hosts.contains(self.node_ids[*node]) && has_needed_resources(*node))
        };
        let members = problem.nodes.indices().filter(is_member).collect();
        let node_set = self.problem.node_sets.push(members);
        self.node_sets_by_key.insert(key, node_set);
        node_set
    }

    /// Only now are all resources known, so that every list of amounts can have an entry for each.
    fn finish(self) -> PackingProblem {
        let mut problem = self.problem;
        for class in &mut problem.classes {
            class.needs.resize(problem.resources.len(), 0);
        }
        for node in &problem.nodes {
            let amounts = problem.resources.iter().map(|resource| node.allocatable.amount(resource).max(0));
            problem.allocatable.push(amounts.collect());
        }
        problem
    }
}

/// Returns the reason that the pod's own spec or owner gives for not moving it, if there is one.
fn why_immovable(tracked: &ClusterPod, cluster: &Cluster) -> Option<Immovable> {
    let pod = &tracked.pod;
    if pod.belongs_to_its_node() {
        return Some(Immovable::BelongsToNode);
    }
    let template = tracked.workload.map(|workload| &cluster[workload].object().template);
    let is_pinned_by_template = template.is_some_and(|template| template.node_name.is_some());
    // A pod of a dump has a `nodeName` too, but from its scheduler.
    let is_pinned_by_manifest = pod.node_name.is_some() && !pod.exists();
    (is_pinned_by_template || is_pinned_by_manifest).then_some(Immovable::Pinned)
}

/// Leaves out what makes the scheduler refuse to look at a pod. Such a pod stays where it is, but its spread and its
/// affinity must still be checked as other pods move.
fn made_judgeable(pod: &Pod, scheduler: &Scheduler) -> Pod {
    let spec = without_devices(&pod.spec, scheduler).with(|spec| {
        spec.scheduler_name = None;
        spec.unmodelled_field = None;
    });
    Pod { spec, ..pod.clone() }
}

/// Whether each of the pod's claims has its volume, or the node for one. The search binds no claims, so for any other
/// pod it could promise the same volume twice.
fn has_its_volumes(pod: &Pod, scheduler: &Scheduler) -> bool {
    pod.claim_names().all(|name| {
        let claim = scheduler.storage().claim(&Key::new(&pod.meta.namespace, &name));
        claim.is_some_and(|claim| claim.spec.volume_name.is_some() || claim.selected_node.is_some())
    })
}

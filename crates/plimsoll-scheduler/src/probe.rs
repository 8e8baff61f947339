//! Questions for the filters alone, from a driver that chooses nodes by its own lights. Nothing here scores or preempts.

use plimsoll_model::{LINUX, NodeSelectorTerm, Pod, PodAffinityTerm, PodSpec, Port, Str, WINDOWS};

use crate::cycle::Reasons;
use crate::framework::{BuiltInPlugin, ResourceView};
use crate::plugins::node_resources::NodeResourcesFit;
use crate::plugins::pod_topology_spread::Constraints;
use crate::plugins::pod_topology_spread::{PodTopologySpread, Skew};
use crate::plugins::{ListedPlugin, Plugin, node_os, with_plugin};
use crate::profile::ProfileId;
use crate::scheduler::Scheduler;
use crate::sets::{NodeId, NodeSet};
use crate::state::ClusterState;
use crate::state::{NodeRule, PodMatcher, PodRequests};

/// A set of nodes. It is valid until a node is added or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hosts(pub(crate) NodeSet);

impl Hosts {
    /// Whether the node is in the set.
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node)
    }

    /// How many nodes the set has.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// The nodes of the set, starting about a `share` of the way through the cluster's nodes and going around.
    pub fn iter_around(&self, share: f64) -> impl Iterator<Item = NodeId> {
        let first_block = (self.0.words().len() as f64 * share) as usize;
        self.0.iter_from(first_block).chain(self.0.iter().take_while(move |node| node.word() < first_block))
    }

    /// The nodes of the set, in the order of their ids.
    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter()
    }
}

/// Something that keeps any two pods which both have it from sharing a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exclusion {
    /// The pods hold this host port.
    Port(Port),
    /// The pods are in this namespace, and have this required anti-affinity term, which matches themselves. It says
    /// nothing of nodes that lack the term's topology key.
    AntiAffinity(Str, PodAffinityTerm),
}

/// How a pod could come to be on a node whose operating system cannot run it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OsHazard {
    /// The pod's profile allows this node, which NodeOS would not.
    Misfit(NodeId),
    /// The pod names no system, and nodes of both are allowed.
    Unstated,
}

impl Scheduler {
    /// The nodes whose labels and taints admit such a pod, whatever runs there: those that get a DaemonSet's pod.
    pub fn eligible_nodes(&self, spec: &PodSpec) -> Vec<NodeId> {
        let rule = NodeRule { tolerations: Some(spec.tolerations.clone()), ..NodeRule::affinity_of(spec) };
        rule.evaluate(&self.cache.cluster.nodes).iter().collect()
    }

    /// The nodes from which a volume with this node affinity can be used.
    pub fn nodes_matching(&self, terms: &[NodeSelectorTerm]) -> Hosts {
        Hosts(self.cache.cluster.nodes.matching_any_by_labels(terms))
    }

    /// The nodes that pass the filters on which other pods have no bearing. It is `None` for a pod that is refused
    /// before any node is looked at.
    pub fn possible_hosts(&mut self, pod: &Pod) -> Option<Hosts> {
        let cycle = self.start_cycle(pod).ok()?;
        let ignores_other_pods = |plugin| with_plugin!(plugin, P => P::IGNORES_OTHER_PODS, _ => false);
        Some(Hosts(cycle.passing(cycle.cluster().nodes.all.clone(), ResourceView::Unlimited, ignores_other_pods)))
    }

    /// The nodes that would pass every filter if they had room for the pod's requests.
    pub fn hosts_given_room(&mut self, pod: &Pod) -> Hosts {
        let Ok(cycle) = self.start_cycle(pod) else { return Hosts::default() };
        Hosts(cycle.run_filters(cycle.cluster().nodes.all.clone(), ResourceView::Unlimited, Reasons::Skip).feasible)
    }

    /// The nodes that pass every filter for the pod, nominations aside.
    pub fn hosts_with_room(&mut self, pod: &Pod) -> Hosts {
        let Ok(cycle) = self.start_cycle(pod) else { return Hosts::default() };
        let mut nodes =
            cycle.run_filters(cycle.cluster().nodes.all.clone(), ResourceView::Unlimited, Reasons::Skip).feasible;
        cycle.plugin::<NodeResourcesFit>().keep_with_room(&cycle.context(), &mut nodes);
        Hosts(nodes)
    }

    /// Whether the node passes every filter for the pod, nominations aside. The pod must not be on a node. If it `stays`
    /// where it was running, then cordons, taints, labels and load do not count.
    pub fn accepts(&mut self, pod: &Pod, node: NodeId, stays: bool) -> bool {
        let Ok(cycle) = self.start_cycle(pod) else { return false };
        let applies = |plugin| !stays || !with_plugin!(plugin, P => P::ONLY_GUARDS_ENTRY, _ => false);
        let resources = ResourceView::Simulated(cycle.cluster().resources.node_info(node));
        !cycle.passing(NodeSet::only(node), resources, applies).is_empty()
    }

    /// How the pod could come to be on a node whose operating system cannot run it, if it could.
    pub fn os_hazard(&mut self, pod: &Pod) -> Option<OsHazard> {
        let Hosts(allowed) = self.possible_hosts(pod)?;
        let nodes = &self.cache.cluster.nodes;
        if pod.spec.platform().os.is_some() {
            return node_os::find_misfit(&pod.spec, allowed, nodes).map(OsHazard::Misfit);
        }
        let allows = |os| node_os::nodes_running(os, nodes).intersects(&allowed);
        (allows(LINUX) && allows(WINDOWS)).then_some(OsHazard::Unstated)
    }

    /// The amount of each resource that must be free on the pod's node, its slot among the node's pods included.
    pub fn needs(&self, pod: &Pod) -> Vec<(Str, i64)> {
        let profile = self.profiles.get(self.pre_enqueue(pod).unwrap_or(ProfileId::KUBELET));
        profile.plugin::<NodeResourcesFit>().needs(&PodRequests::of_incoming(&pod.spec))
    }

    /// The millicores and the bytes of memory that would be free on the node without its pods below this priority.
    pub fn room_below(&self, priority: i32, node: NodeId) -> [i64; 2] {
        let cluster = &self.cache.cluster;
        let node_info = cluster.resources.node_info(node);
        let mut cpu = node_info.cpu.free();
        let mut memory = node_info.memory.free();
        for placed in cluster.pods_on(node).iter().map(|id| cluster.placed(*id)).filter(|it| it.priority < priority) {
            let requests = &cluster.group_of(placed).requests;
            cpu += i128::from(requests.cpu);
            memory += i128::from(requests.memory);
        }
        [cpu, memory].map(|amount| amount.clamp(0, i64::MAX.into()) as i64)
    }

    /// What keeps the pod from sharing a node with others of its kind.
    pub fn exclusions(&self, pod: &Pod) -> Vec<Exclusion> {
        let Ok(profile) = self.pre_enqueue(pod) else { return Vec::new() };
        let filters = &self.profiles.get(profile).enabled.filter;
        let meta = &pod.meta;
        let mut exclusions = Vec::new();
        if filters.contains(&Plugin::NodePorts) {
            for port in pod.spec.host_ports(self.release()) {
                exclusions.push(Exclusion::Port(Port { container_port: 0, ..port.clone() }));
            }
        }
        if filters.contains(&Plugin::InterPodAffinity) {
            let namespaces = &self.cache.cluster.pod_counts.namespaces;
            for term in &pod.spec.pod_anti_affinity.required {
                if PodMatcher::of_term(term, &meta.namespace).matches(&meta.namespace, &meta.labels, namespaces) {
                    exclusions.push(Exclusion::AntiAffinity(meta.namespace.clone(), term.clone()));
                }
            }
        }
        exclusions
    }

    /// Whether the pod has a required spread constraint, of its own or from its profile.
    pub fn must_spread(&mut self, pod: &Pod) -> bool {
        self.start_cycle(pod).is_ok_and(|cycle| cycle.context::<PodTopologySpread>().class_state.has_hard())
    }

    /// Those of the pod's required spread constraints that do not hold now.
    pub fn skews(&mut self, pod: &Pod) -> Vec<Skew> {
        self.find_skews(pod, Constraints::skews)
    }

    /// The same for its preferred constraints, without the defaults that kube-scheduler gives to all.
    pub fn preferred_skews(&mut self, pod: &Pod) -> Vec<Skew> {
        self.find_skews(pod, Constraints::preferred_skews)
    }

    fn find_skews(&mut self, pod: &Pod, find: fn(&Constraints, &ClusterState) -> Vec<Skew>) -> Vec<Skew> {
        let Ok(profile) = self.pre_enqueue(pod) else { return Vec::new() };
        let class = self.classes.of(pod, profile, self.profiles.get(profile), &mut self.cache);
        find(PodTopologySpread::class_state(&class.plugin_states), &self.cache.cluster)
    }

    /// Whether one plugin's filter lets the pod on to the node. The pod must not be on a node. It is `None` for a pod
    /// that is refused before any node is looked at.
    pub fn passes(&mut self, pod: &Pod, node: NodeId, filter: Plugin) -> Option<bool> {
        let cycle = self.start_cycle(pod).ok()?;
        Some(!cycle.passing(NodeSet::only(node), ResourceView::Unlimited, |plugin| plugin == filter).is_empty())
    }
}

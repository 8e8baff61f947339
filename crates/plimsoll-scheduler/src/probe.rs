//! The filters alone, for a driver that chooses nodes by its own lights. Nothing here scores or preempts.

use plimsoll_model::{LINUX, PODS, Pod, PodAffinityTerm, Port, Str, WINDOWS};

use crate::attempt::Attempt;
use crate::plugins::node_os;
use crate::plugins::node_resources::{Room, Shape};
use crate::sets::NodeSet;
use crate::sieve::Sieve;
use crate::state::{Cluster, PodMatcher};
use crate::{NodeId, Plugin, Profiles, Scheduler};

/// Some nodes, until one is added or removed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Hosts(NodeSet);

impl Hosts {
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.contains(node)
    }

    pub fn iter(&self) -> impl Iterator<Item = NodeId> {
        self.0.iter()
    }
}

/// Two pods with the same one cannot share a node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Exclusion {
    Port(Port),
    /// With the pod's namespace. It says nothing of nodes that lack the topology key.
    AntiAffinity(Str, PodAffinityTerm),
}

/// How a pod could come to be on a node that cannot run it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum OsHazard {
    /// Its profile allows this node, which NodeOS would not.
    Misfit(NodeId),
    /// It names no system, and nodes of both are allowed.
    Unstated,
}

/// Whether the filter is about being let on to a node, which a pod that runs there is past.
fn guards_entry(plugin: Plugin) -> bool {
    use Plugin::*;
    matches!(plugin, NodeUnschedulable | NodeName | NodeOs | TaintToleration | NodeAffinity | Dynamic | LoadAware)
}

impl Scheduler {
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.cluster.nodes.find(name)
    }

    /// `None` for a pod that is refused before any node is looked at.
    fn probe<T>(&mut self, pod: &Pod, look: impl FnOnce(&Attempt<'_>, &Cluster) -> T) -> Option<T> {
        let profile = self.profile_for(pod).ok()?;
        let class = self.classes.of(pod, profile, &self.profiles, &mut self.cluster);
        let attempt = Attempt::new(pod, class, self.profiles.get(profile), &mut self.cluster);
        attempt.pre_filter(&self.cluster).ok()?;
        Some(look(&attempt, &self.cluster))
    }

    /// The nodes that pass the filters on which other pods have no bearing. `None` if the pod cannot be judged.
    pub fn possible_hosts(&mut self, pod: &Pod) -> Option<Hosts> {
        self.probe(pod, |attempt, cluster| {
            let is_fixed = |it| {
                (guards_entry(it) && it != Plugin::LoadAware)
                    || matches!(it, Plugin::VolumeBinding | Plugin::VolumeZone)
            };
            Hosts(sift_by(attempt, cluster, cluster.nodes.all.clone(), Room::Unlimited, is_fixed))
        })
    }

    pub fn os_hazard(&mut self, pod: &Pod) -> Option<OsHazard> {
        let mut sieve = Sieve::new(self.possible_hosts(pod)?.0, true);
        if pod.spec.platform().os.is_none() {
            let has_both =
                [LINUX, WINDOWS].iter().all(|os| node_os::running(os, &self.cluster).intersects(&sieve.alive));
            return has_both.then_some(OsHazard::Unstated);
        }
        node_os::sift(&pod.spec, &self.cluster, &mut sieve);
        sieve.fallen.first()?.nodes.iter().next().map(OsHazard::Misfit)
    }

    /// The nodes that pass every filter but NodeResourcesFit.
    pub fn hosts_given_room(&mut self, pod: &Pod) -> Hosts {
        let sift = |attempt: &Attempt<'_>, cluster: &Cluster| {
            Hosts(attempt.sift(cluster, cluster.nodes.all.clone(), Room::Unlimited, false).alive)
        };
        self.probe(pod, sift).unwrap_or_default()
    }

    /// Whether the node passes every filter, nominations aside. The pod must not be on a node. If it `stays` where
    /// it was running, then cordons, taints, labels and load do not count.
    pub fn accepts(&mut self, pod: &Pod, node: NodeId, stays: bool) -> bool {
        let passes = |attempt: &Attempt<'_>, cluster: &Cluster| {
            let room = Room::Supposed(cluster.resources.ledger(node));
            !sift_by(attempt, cluster, NodeSet::only(node), room, |it| !(stays && guards_entry(it))).is_empty()
        };
        self.probe(pod, passes).unwrap_or(false)
    }

    /// What must be free on the pod's node, its slot among the node's pods included.
    pub fn needs(&self, pod: &Pod) -> Vec<(Str, i64)> {
        let i = self.profile_for(pod).unwrap_or(Profiles::KUBELET);
        let profile = self.profiles.get(i);
        if !profile.filters.contains(&Plugin::NodeResourcesFit) {
            return Vec::new();
        }
        let shape = Shape::new(&pod.spec, i, profile);
        shape.needs().map(|(resource, amount)| (resource.name(), amount)).chain([(PODS.into(), 1)]).collect()
    }

    pub fn exclusions(&self, pod: &Pod) -> Vec<Exclusion> {
        let Ok(i) = self.profile_for(pod) else { return Vec::new() };
        let (filters, meta) = (&self.profiles.get(i).filters, &pod.meta);
        let ports = pod.spec.host_ports().filter(|_| filters.contains(&Plugin::NodePorts));
        let terms = pod.spec.pod_anti_affinity.required.iter().filter(|term| {
            let matcher = PodMatcher::of_term(term, &meta.namespace);
            filters.contains(&Plugin::InterPodAffinity)
                && matcher.matches(&meta.namespace, &meta.labels, &self.cluster.census.namespaces)
        });
        let ports = ports.map(|port| Exclusion::Port(Port { container_port: 0, ..port.clone() }));
        ports.chain(terms.map(|term| Exclusion::AntiAffinity(meta.namespace.clone(), term.clone()))).collect()
    }

    /// Whether the pod has a required spread constraint, of its own or from its profile.
    pub fn must_spread(&mut self, pod: &Pod) -> bool {
        self.probe(pod, |attempt, _| !attempt.class.spread.hard.is_empty()).unwrap_or(false)
    }
}

fn sift_by(
    attempt: &Attempt<'_>,
    cluster: &Cluster,
    nodes: NodeSet,
    room: Room<'_>,
    counts: impl Fn(Plugin) -> bool,
) -> NodeSet {
    let mut sieve = Sieve::new(nodes, false);
    for plugin in attempt.profile.filters.iter().filter(|it| counts(**it)) {
        plugin.filter(attempt, cluster, room, &mut sieve);
    }
    sieve.alive
}

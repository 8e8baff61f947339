//! The node lifecycle controller, the taint eviction controller and the pods' garbage collector.
//!
//! A node that stops answering stays in the cluster. Its pods are deleted once their tolerations run out, but no
//! kubelet confirms that, so they stay Terminating until the node is deleted or is declared out of service.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::*;

use super::Cluster;
use crate::ids::PodIndex;
use crate::pod::{PodState, Stall};
use crate::report::Evacuation;
use crate::template;
use crate::workload::Presence;

/// A node with this label does not count towards the health of its zone.
const EXCLUDE_DISRUPTION_LABEL: &str = "node.kubernetes.io/exclude-disruption";
/// The default of `--unhealthy-zone-threshold`, in percent.
const UNHEALTHY_ZONE_PERCENT: usize = 55;
/// The default of `--large-cluster-size-threshold`.
const LARGE_ZONE_SIZE: usize = 50;

/// Which pods the rules of their nodes are applied to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    /// Only those of a dump. A pod that someone has written onto a node is taken at their word until time passes.
    Stored,
    All,
}

/// Whether a node is one that pods do not simply stay and run on.
pub(super) fn is_evicting(node: &Node) -> bool {
    node.is_unreachable() || node.taints.iter().any(|taint| taint.effect == Effect::NoExecute)
}

impl Cluster {
    /// The node of this name, if no kubelet answers for it.
    pub(super) fn unreachable_node(&self, name: &str) -> Option<&Arc<Node>> {
        self.evicting_nodes.get(name).filter(|node| node.is_unreachable())
    }

    /// Makes these nodes unreachable at once. It asks no budget.
    pub fn fail_nodes(&mut self, nodes: &[Arc<Node>]) -> Vec<Evacuation> {
        let evacuations = self.list_pods_of(nodes);
        self.has_changed = true;
        for node in nodes {
            self.put(&Object::Node(Arc::new(Node { health: NodeHealth::Unreachable, ..Node::clone(node) })));
        }
        let mut names = self.taint_unreachable_nodes(Reach::All);
        names.extend(nodes.iter().map(|node| node.meta.name.clone()));
        for name in names {
            self.enforce_node(&name, Reach::All);
        }
        evacuations
    }

    /// Deletes these nodes at once, as a cloud does when their machines are gone. Their pods go with them.
    ///
    /// Upstream: `gcOrphaned` in `pkg/controller/podgc/gc_controller.go`.
    pub fn delete_nodes(&mut self, nodes: &[Arc<Node>]) -> Vec<Evacuation> {
        let evacuations = self.list_pods_of(nodes);
        for node in nodes {
            self.delete(&Object::Node(node.clone()));
            self.delete_finished_pods_on(&node.meta.name);
        }
        for &pod in evacuations.iter().flat_map(|evacuation| &evacuation.gone) {
            self.give_up_daemon_pod(pod);
            self.force_delete_pod(pod);
        }
        evacuations
    }

    fn list_pods_of(&self, nodes: &[Arc<Node>]) -> Vec<Evacuation> {
        let of_node = |name: &Str| Evacuation { node: name.clone(), gone: self.pods_on(name), denied: Vec::new() };
        nodes.iter().map(|node| of_node(&node.meta.name)).collect()
    }

    /// From now on, each node that is unreachable gets the taint `out-of-service`, as an operator or a tool would set it.
    pub fn fence_unreachable_nodes(&mut self) {
        self.is_fencing = true;
        self.enforce_nodes(Reach::All);
    }

    /// Whether [`Self::fence_unreachable_nodes`] has been called.
    pub fn is_fencing(&self) -> bool {
        self.is_fencing
    }

    /// Applies the health and the taints of every node to its pods.
    pub(super) fn enforce_nodes(&mut self, reach: Reach) {
        self.taint_unreachable_nodes(reach);
        let names: Vec<Str> = self.evicting_nodes.keys().cloned().collect();
        for name in names {
            self.enforce_node(&name, reach);
        }
    }

    /// Returns the names of the nodes that have got a taint.
    ///
    /// Upstream: `monitorNodeHealth` in `pkg/controller/nodelifecycle/node_lifecycle_controller.go`.
    fn taint_unreachable_nodes(&mut self, reach: Reach) -> BTreeSet<Str> {
        let is_due = |node: &&Arc<Node>| node.is_unreachable() && (reach == Reach::All || node.meta.stored);
        let unreachable: Vec<Arc<Node>> = self.evicting_nodes.values().filter(is_due).cloned().collect();
        let mut tainted = BTreeSet::new();
        if unreachable.is_empty() {
            return tainted;
        }
        let zones = Zones::of(self.nodes());
        for node in unreachable {
            let mut wanted = vec![Taint::new(UNREACHABLE_TAINT, Effect::NoSchedule)];
            if zones.evicts_from(&node) {
                wanted.push(Taint::new(UNREACHABLE_TAINT, Effect::NoExecute));
            }
            if self.is_fencing && !node.has_taint(OUT_OF_SERVICE_TAINT) {
                wanted.push(Taint::new(OUT_OF_SERVICE_TAINT, Effect::NoExecute));
            }
            wanted.retain(|taint| !node.taints.contains(taint));
            if !wanted.is_empty() {
                let taints = [node.taints.clone(), wanted].concat();
                self.put(&Object::Node(Arc::new(Node { taints, ..Node::clone(&node) })));
                tainted.insert(node.meta.name.clone());
            }
        }
        tainted
    }

    /// Stops the pods of a node that is unreachable, and evicts those that its `NoExecute` taints do not let stay.
    pub(super) fn enforce_node(&mut self, name: &Str, reach: Reach) {
        let Some(node) = self.scheduler.node(name).cloned() else { return };
        for pod in self.pods_on(name) {
            if reach == Reach::Stored && !self[pod].pod.meta.stored {
                continue;
            }
            if node.is_unreachable() {
                self.lose_contact(pod, &node);
            }
            match seconds_until_eviction(&self[pod].pod.spec, &node) {
                None => {}
                Some(seconds) if seconds > 0 => {
                    self.agenda.evictions.insert((self.now.unwrap_or(0).saturating_add(seconds), pod));
                }
                Some(_) => self.evict_for_taint(pod),
            }
        }
    }

    fn lose_contact(&mut self, pod: PodIndex, node: &Node) {
        if self[pod].is_terminating() {
            // Its deletion now ends only if the node is out of service.
            self.delete_pod(pod);
        } else if !matches!(self[pod].state.stall(), Some(Stall::UnreachableNode)) && !self[pod].state.is_gone() {
            self.set_state(pod, PodState::stalled(node.meta.name.clone(), Stall::UnreachableNode));
            self.agenda.due.extend(self[pod].workload);
            if self.give_up_daemon_pod(pod) {
                self.remove_pod(pod);
            }
        }
    }

    /// A DaemonSet that the input lacks is played as a number of pods, which falls with its nodes. Says if it was one.
    fn give_up_daemon_pod(&mut self, pod: PodIndex) -> bool {
        let Some(owner) = self[pod].workload.filter(|_| !self[pod].is_terminating()) else { return false };
        let is_stand_in = self[owner].presence() == Presence::OnlyPods;
        if !is_stand_in || self[owner].kind() != Some(WorkloadKind::DaemonSet) {
            return false;
        }
        self.scale(owner, self[owner].replicas().saturating_sub(1));
        true
    }

    /// Evicts the pods whose tolerations have run out by this time.
    pub(super) fn evict_until(&mut self, time: i64) {
        while let Some(&(_, pod)) = self.agenda.evictions.first().filter(|(due_at, _)| *due_at <= time) {
            self.agenda.evictions.pop_first();
            self.evict_for_taint(pod);
        }
    }

    /// Deletes a pod, if it is still on a node whose taints it may not stay under.
    ///
    /// Upstream: `pkg/controller/tainteviction/taint_eviction.go`.
    fn evict_for_taint(&mut self, pod: PodIndex) {
        let node = self[pod].state.node().and_then(|name| self.scheduler.node(name));
        let is_due = node.is_some_and(|node| seconds_until_eviction(&self[pod].pod.spec, node).is_some());
        // A kubelet makes a mirror pod again, and goes on running the static pod behind it.
        let is_mirror = self[pod].workload.is_none() && self[pod].pod.belongs_to_its_node();
        if is_due && !is_mirror {
            self.give_up_daemon_pod(pod);
            self.delete_pod(pod);
            if self[pod].pod.meta.controller.is_none() && !self.evicted_by_taints.contains(&pod) {
                self.evicted_by_taints.push(pod);
            }
        }
    }

    /// The pods with no controller that a `NoExecute` taint has evicted, and that nothing replaces.
    pub fn evicted_by_taints(&self) -> &[PodIndex] {
        &self.evicted_by_taints
    }

    /// Deletes the pods of the DaemonSets that no longer select a node whose labels have changed.
    pub(super) fn remove_misscheduled_daemon_pods(&mut self, name: &Str) {
        let Some(node) = self.scheduler.node_id(name) else { return };
        for pod in self.pods_on(name) {
            let Some(owner) = self[pod].workload.map(|owner| &self[owner]) else { continue };
            let is_daemon_set = owner.presence() == Presence::Defined && owner.kind() == Some(WorkloadKind::DaemonSet);
            if is_daemon_set && !template::daemon_may_stay(owner.prototype(), node, &self.scheduler) {
                self.remove_pod(pod);
            }
        }
    }
}

/// For how long a pod may stay under a node's `NoExecute` taints. `None` is for ever.
fn seconds_until_eviction(spec: &PodSpec, node: &Node) -> Option<i64> {
    let seconds = |taint: &Taint| match spec.tolerations.iter().find(|toleration| toleration.tolerates(taint)) {
        Some(toleration) => toleration.seconds,
        None => Some(0),
    };
    node.taints.iter().filter(|taint| taint.effect == Effect::NoExecute).filter_map(seconds).min()
}

/// How many nodes of each zone are ready. A zone is named by its region and its own name.
struct Zones(HashMap<(Option<Str>, Option<Str>), ZoneHealth>);

#[derive(Clone, Copy, Default)]
struct ZoneHealth {
    n_nodes: usize,
    n_ready: usize,
}

impl Zones {
    fn key(node: &Node) -> (Option<Str>, Option<Str>) {
        (node.meta.labels.get(REGION_LABEL).cloned(), node.meta.labels.get(ZONE_LABEL).cloned())
    }

    fn of<'a>(nodes: impl Iterator<Item = &'a Arc<Node>>) -> Self {
        let mut zones = HashMap::<_, ZoneHealth>::default();
        for node in nodes.filter(|node| node.meta.labels.get(EXCLUDE_DISRUPTION_LABEL).is_none()) {
            let zone = zones.entry(Self::key(node)).or_default();
            zone.n_nodes += 1;
            zone.n_ready += usize::from(node.health == NodeHealth::Ready && !node.is_unreachable());
        }
        Self(zones)
    }

    /// The controller evicts nothing where the fault may well be its own: if no node at all answers, or most of a
    /// small zone's do not while some still do.
    ///
    /// Upstream: `ComputeZoneState` and `handleDisruption` in `pkg/controller/nodelifecycle/node_lifecycle_controller.go`.
    fn evicts_from(&self, node: &Node) -> bool {
        let zone = self.0.get(&Self::key(node)).copied().unwrap_or_default();
        let n_unready = zone.n_nodes - zone.n_ready;
        let is_partly_down =
            zone.n_ready > 0 && n_unready > 2 && n_unready * 100 >= zone.n_nodes * UNHEALTHY_ZONE_PERCENT;
        let is_all_down = self.0.values().all(|zone| zone.n_ready == 0);
        !is_all_down && (!is_partly_down || zone.n_nodes > LARGE_ZONE_SIZE)
    }
}

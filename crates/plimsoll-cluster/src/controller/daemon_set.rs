//! The DaemonSet controller.
//!
//! Upstream: `pkg/controller/daemon/daemon_controller.go`, and `rollingUpdate` in `update.go` beside it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use plimsoll_model::{Str, Strategy};

use super::replica::{NewPod, Pods, Replica, Replicas, Slot, Step};
use super::spec::Spec;
use crate::ids::PodIndex;

/// A node that should have a DaemonSet's pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WantedNode {
    /// The node's place in the order in which nodes get their pods.
    pub(crate) order: usize,
    /// Whether a pod can run there. A DaemonSet that tolerates every taint also wants the nodes that are lost.
    pub(crate) is_reachable: bool,
}

/// A DaemonSet's nodes.
#[derive(Default)]
pub(super) struct Daemons {
    nodes: HashMap<Str, DaemonNode>,
    /// The nodes that are not at rest, in order, so that a step need not look at the others.
    by_phase: BTreeMap<Phase, BTreeSet<(usize, Str)>>,
    /// The DaemonSet's `desiredNumberScheduled`.
    pub(super) n_wanted: usize,
    /// How many of the wanted nodes could run a pod, and run none.
    pub(super) n_lacking: usize,
}

#[derive(Default)]
struct DaemonNode {
    /// It is `None` for a node that should get no new pod.
    wanted: Option<WantedNode>,
    pods: BTreeSet<PodIndex>,
    /// The pods that have been deleted, and do not go.
    terminating: BTreeSet<PodIndex>,
    phase: Option<Phase>,
    is_lacking: bool,
}

/// What a node that is not at rest needs, or waits for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// The node should have a pod, and has none.
    Missing,
    /// The node should have a pod, and gets none while a deleted one is still there.
    Blocked,
    /// The node should have no pod, and has one that is stuck Terminating. A rollout counts it as unavailable.
    Abandoned,
    /// The node has only a new pod, which is not available yet.
    Starting,
    /// The node has an old pod, and a new one that is not available yet.
    Surging,
    /// The node has a pod that is no longer needed.
    Surplus,
    /// The node has an old pod that is available.
    Outdated,
    /// The node has an old pod that is not available, so replacing it costs nothing.
    Broken,
}

/// The phases that count against `maxUnavailable`.
const UNAVAILABLE: [Phase; 6] =
    [Phase::Missing, Phase::Blocked, Phase::Abandoned, Phase::Starting, Phase::Surging, Phase::Broken];

impl DaemonNode {
    fn phase(&self, spec: &Spec, replicas: &Replicas) -> Option<Phase> {
        let is_rolling = matches!(spec.workload.rollout.strategy, Strategy::RollingUpdate { .. });
        let is_new = |replica: &Replica| replica.revision == spec.latest;
        let mut pods = self.pods.iter().map(|pod| &replicas[pod]);
        match (pods.next(), pods.next()) {
            (None, _) if self.terminating.is_empty() => self.wanted.map(|_| Phase::Missing),
            (None, _) => Some(if self.wanted.is_some() { Phase::Blocked } else { Phase::Abandoned }),
            (Some(only), None) if self.wanted.is_none() && is_new(only) => {
                (!only.is_available).then_some(Phase::Starting)
            }
            (Some(first), _) if self.wanted.is_none() => (!is_new(first)).then_some(Phase::Surplus),
            (Some(old), Some(new)) if !is_new(old) && is_new(new) && !new.is_available => Some(Phase::Surging),
            (Some(_), Some(_)) => Some(Phase::Surplus),
            (Some(only), None) if is_new(only) => (!only.is_available).then_some(Phase::Starting),
            (Some(only), None) => is_rolling.then_some(if only.is_available { Phase::Outdated } else { Phase::Broken }),
        }
    }
}

impl Daemons {
    /// Changes what is known of a node, and files it under its new phase.
    fn change(&mut self, name: &Str, spec: &Spec, replicas: &Replicas, change: impl FnOnce(&mut DaemonNode)) {
        let node = self.nodes.entry(name.clone()).or_default();
        let entry = |node: &DaemonNode| (node.wanted.map_or(usize::MAX, |wanted| wanted.order), name.clone());
        if let Some(phase) = node.phase {
            self.by_phase.entry(phase).or_default().remove(&entry(node));
        }
        self.n_wanted -= usize::from(node.wanted.is_some());
        self.n_lacking -= usize::from(node.is_lacking);
        change(node);
        let is_running = node.pods.iter().any(|pod| replicas[pod].is_running);
        node.is_lacking = !is_running && node.wanted.is_some_and(|wanted| wanted.is_reachable);
        self.n_wanted += usize::from(node.wanted.is_some());
        self.n_lacking += usize::from(node.is_lacking);
        node.phase = node.phase(spec, replicas);
        if let Some(phase) = node.phase {
            self.by_phase.entry(phase).or_default().insert(entry(node));
        }
    }

    /// Files every node again, after a change of the template or the strategy.
    pub(super) fn refile(&mut self, spec: &Spec, replicas: &Replicas) {
        for name in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.change(&name, spec, replicas, |_| {});
        }
    }

    /// Follows a change to a pod in this slot. `pods` has the change already.
    pub(super) fn update(&mut self, pod: PodIndex, slot: &Slot, spec: &Spec, pods: &Pods) {
        let Slot::Node(name) = slot else { return };
        self.change(name, spec, &pods.replicas, |node| {
            node.pods.remove(&pod);
            node.terminating.remove(&pod);
            if pods.replicas.contains_key(&pod) {
                node.pods.insert(pod);
            } else if pods.terminating.contains_key(&pod) {
                node.terminating.insert(pod);
            }
        });
    }

    /// Says whether a node should have a pod. Returns what was said before.
    pub(super) fn set_wanted(
        &mut self,
        name: &Str,
        mut wanted: Option<WantedNode>,
        spec: &Spec,
        replicas: &Replicas,
    ) -> Option<WantedNode> {
        self.change(name, spec, replicas, |node| std::mem::swap(&mut node.wanted, &mut wanted));
        wanted
    }

    /// It is `None` if the node should have no pod.
    pub(super) fn wanted(&self, name: &Str) -> Option<WantedNode> {
        self.nodes.get(name)?.wanted
    }

    /// How many nodes get no new pod, because an old one stays Terminating.
    pub(super) fn n_blocked(&self) -> usize {
        self.count(&[Phase::Blocked])
    }

    fn in_phase(&self, phase: Phase) -> impl Iterator<Item = &Str> {
        self.by_phase.get(&phase).into_iter().flatten().map(|(_, name)| name)
    }

    fn count(&self, phases: &[Phase]) -> usize {
        phases.iter().filter_map(|phase| self.by_phase.get(phase)).map(BTreeSet::len).sum()
    }

    pub(super) fn step(&self, spec: &Spec, replicas: &Replicas) -> Step {
        let mut to_create: Vec<&Str> = self.in_phase(Phase::Missing).collect();
        let mut to_delete: Vec<&Str> = self.in_phase(Phase::Surplus).collect();
        if let Strategy::RollingUpdate { max_surge, max_unavailable, .. } = spec.workload.rollout.strategy {
            let max_surge = max_surge.of(self.n_wanted as u32) as usize;
            let max_unavailable = max_unavailable.of(self.n_wanted as u32).max(1) as usize;
            let to_replace = |n_more| self.in_phase(Phase::Broken).chain(self.in_phase(Phase::Outdated).take(n_more));
            if max_surge > 0 {
                to_create.extend(to_replace(max_surge.saturating_sub(self.count(&[Phase::Surging]))));
            } else {
                // The old pods that go first may turn out to stay Terminating, so the others wait for the next step.
                let n_unavailable = self.count(&UNAVAILABLE) + self.count(&[Phase::Surplus]);
                to_delete.extend(to_replace(max_unavailable.saturating_sub(n_unavailable)));
            }
        }
        let new_pod = |node: &Str| NewPod { revision: spec.latest, slot: Slot::Node(node.clone()) };
        // Of two pods on a node, one that is not available goes before one that is.
        let old_pod = |node: &Str| self.nodes[node].pods.iter().copied().min_by_key(|pod| replicas[pod].is_available);
        Step {
            create: to_create.into_iter().map(new_pod).collect(),
            delete: to_delete.into_iter().filter_map(old_pod).collect(),
            needs_another_sync: false,
        }
    }
}

//! The DaemonSet controller.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use plimsoll_model::{Str, Strategy};

use super::{Replica, ReplicaId, Slot, Spec, Step};

type Replicas = BTreeMap<ReplicaId, Replica>;

#[derive(Default)]
pub(super) struct Daemons {
    nodes: HashMap<Str, Seat>,
    /// By [`Phase`], the nodes in their order.
    phases: [BTreeSet<(usize, Str)>; 6],
    pub(super) n_wanted: usize,
}

#[derive(Default)]
struct Seat {
    /// `None` for a node that should get no new pod.
    rank: Option<usize>,
    pods: BTreeSet<ReplicaId>,
    phase: Option<Phase>,
}

/// Of a node that is not at rest.
#[derive(Clone, Copy)]
enum Phase {
    Missing,
    /// It has only a new pod, which is not available yet.
    Starting,
    /// It has both.
    Surging,
    /// Its first pod is no longer needed.
    Surplus,
    Outdated,
    /// Its old pod is not available, so replacing it costs nothing.
    Broken,
}

fn phase(spec: &Spec, seat: &Seat, replicas: &Replicas) -> Option<Phase> {
    let mut pods = seat.pods.iter().map(|id| &replicas[id]);
    let is_rolling = matches!(spec.workload.rollout.strategy, Strategy::RollingUpdate { .. });
    let is_new = |it: &Replica| it.revision == spec.latest;
    match (pods.next(), pods.next()) {
        (None, _) => seat.rank.map(|_| Phase::Missing),
        (Some(first), _) if seat.rank.is_none() => (!is_new(first)).then_some(Phase::Surplus),
        (Some(first), Some(second)) if !is_new(first) && is_new(second) && !second.is_available => Some(Phase::Surging),
        (Some(_), Some(_)) => Some(Phase::Surplus),
        (Some(only), None) if is_new(only) => (!only.is_available).then_some(Phase::Starting),
        (Some(only), None) => is_rolling.then_some(if only.is_available { Phase::Outdated } else { Phase::Broken }),
    }
}

impl Daemons {
    fn change(&mut self, spec: &Spec, node: &Str, replicas: &Replicas, change: impl FnOnce(&mut Seat)) {
        let seat = self.nodes.entry(node.clone()).or_default();
        let entry = |seat: &Seat| (seat.rank.unwrap_or(usize::MAX), node.clone());
        seat.phase.inspect(|phase| _ = self.phases[*phase as usize].remove(&entry(seat)));
        self.n_wanted -= usize::from(seat.rank.is_some());
        change(seat);
        self.n_wanted += usize::from(seat.rank.is_some());
        seat.phase = phase(spec, seat, replicas);
        seat.phase.inspect(|phase| _ = self.phases[*phase as usize].insert(entry(seat)));
    }

    pub(super) fn review_all(&mut self, spec: &Spec, replicas: &Replicas) {
        for node in Vec::from_iter(self.nodes.keys().cloned()) {
            self.change(spec, &node, replicas, |_| {});
        }
    }

    pub(super) fn update(&mut self, spec: &Spec, id: ReplicaId, old: Option<&Replica>, replicas: &Replicas) {
        let new = replicas.get(&id);
        let Some(Slot::Node(node)) = new.or(old).map(|it| &it.slot) else { return };
        self.change(spec, node, replicas, |seat| {
            _ = if new.is_some() { seat.pods.insert(id) } else { seat.pods.remove(&id) }
        });
    }

    pub(super) fn want(
        &mut self,
        spec: &Spec,
        node: &Str,
        mut rank: Option<usize>,
        replicas: &Replicas,
    ) -> Option<usize> {
        self.change(spec, node, replicas, |seat| std::mem::swap(&mut seat.rank, &mut rank));
        rank
    }

    pub(super) fn wanted(&self) -> impl Iterator<Item = (&Str, usize)> {
        self.nodes.iter().filter_map(|(node, seat)| Some((node, seat.rank?)))
    }

    pub(super) fn step(&self, spec: &Spec, replicas: &Replicas) -> Step {
        let (surge, unavailable) = match spec.workload.rollout.strategy {
            Strategy::RollingUpdate { max_surge, max_unavailable, .. } => {
                (max_surge.of(self.n_wanted as u32) as usize, max_unavailable.of(self.n_wanted as u32).max(1) as usize)
            }
            _ => (0, 0),
        };
        let nodes = |phase: Phase| self.phases[phase as usize].iter().map(|(_, node)| node);
        let count = |phases: &[Phase]| phases.iter().map(|phase| self.phases[*phase as usize].len()).sum();
        let n_free = match surge {
            0 => unavailable.saturating_sub(count(&[Phase::Missing, Phase::Starting, Phase::Surging, Phase::Broken])),
            _ => surge.saturating_sub(count(&[Phase::Surging])),
        };
        let replaced = nodes(Phase::Broken).chain(nodes(Phase::Outdated).take(n_free));
        let (created, deleted): (Vec<_>, Vec<_>) = replaced.partition(|_| surge > 0);
        // Of two pods on a node, one that is not available goes before one that is.
        let victim = |node: &Str| self.nodes[node].pods.iter().copied().min_by_key(|id| replicas[id].is_available);
        Step {
            create: nodes(Phase::Missing).chain(created).map(|node| (spec.latest, Slot::Node(node.clone()))).collect(),
            delete: nodes(Phase::Surplus).chain(deleted).filter_map(victim).collect(),
            is_resized: false,
        }
    }
}

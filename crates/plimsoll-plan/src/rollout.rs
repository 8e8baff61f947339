//! One pass of a workload's controller: from its spec and its pods, the pods to create and to delete.
//!
//! A driver creates, then deletes, and calls [`step`] again whenever one of the pods has changed. Deleted pods are gone
//! at once.

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{IntOrPercent, Pod, Str, Strategy, Workload, WorkloadKind};

use crate::template::{ordinal_of, target_of};

/// Give them oldest first.
#[derive(Clone, Copy)]
pub(crate) struct Replica<'a> {
    pub(crate) pod: &'a Pod,
    /// It was made from the present template.
    pub(crate) is_updated: bool,
    /// It has been ready for `minReadySeconds`.
    pub(crate) is_available: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Step {
    pub(crate) create: Vec<Slot>,
    /// Places among the replicas.
    pub(crate) delete: Vec<usize>,
}

/// What tells a new pod from the workload's others.
#[derive(Clone, Debug)]
pub(crate) enum Slot {
    Any,
    /// One below the partition is made from the template that was last rolled out in full.
    Ordinal {
        ordinal: u32,
        is_updated: bool,
    },
    Node(Str),
}

/// `nodes` are those that should have a DaemonSet's pod.
pub(crate) fn step(workload: &Workload, pods: &[Replica<'_>], nodes: &[Str]) -> Step {
    match workload.kind {
        WorkloadKind::Deployment if pods.iter().any(|it| !it.is_updated) => deployment(workload, pods),
        WorkloadKind::StatefulSet => stateful_set(workload, pods),
        WorkloadKind::DaemonSet => daemon_set(workload, pods, nodes),
        _ => resize(pods, Vec::from_iter(0..pods.len()), workload.replicas as usize),
    }
}

fn resize(pods: &[Replica<'_>], own: Vec<usize>, size: usize) -> Step {
    let (n_missing, n_surplus) = (size.saturating_sub(own.len()), own.len().saturating_sub(size));
    Step { create: vec![Slot::Any; n_missing], delete: victims(pods, own, n_surplus) }
}

/// The ReplicaSet controller's order: unbound, not ready, on a node with many of the workload's pods, ready lately, new.
fn victims(pods: &[Replica<'_>], mut among: Vec<usize>, count: usize) -> Vec<usize> {
    if count > 0 {
        let mut crowds = HashMap::<_, usize>::default();
        pods.iter().for_each(|it| *crowds.entry(&it.pod.node_name).or_default() += 1);
        among.sort_by_cached_key(|i| {
            let Pod { node_name, status, .. } = pods[*i].pod;
            let since = status.readiness.filter(|_| status.is_ready()).map(|it| it.since);
            (node_name.is_some(), since.is_some(), Reverse((crowds[node_name], since, *i)))
        });
    }
    among.truncate(count);
    among
}

/// While it has pods of an earlier template.
fn deployment(workload: &Workload, pods: &[Replica<'_>]) -> Step {
    let (new, old): (Vec<_>, Vec<_>) = (0..pods.len()).partition(|i| pods[*i].is_updated);
    let (size, n_new, rollout) = (workload.replicas as usize, new.len(), &workload.rollout);
    let Strategy::RollingUpdate { max_surge, max_unavailable, .. } = rollout.strategy else {
        return Step { create: Vec::new(), delete: old };
    };
    if n_new > size {
        return resize(pods, new, size);
    } else if rollout.paused {
        return Step::default();
    }
    let surge = max_surge.of(workload.replicas) as usize;
    let unavailable = match max_unavailable {
        IntOrPercent::Int(count) => count as usize,
        IntOrPercent::Percent(percent) => size * percent as usize / 100,
    };
    let least_available = size.saturating_sub(if surge == 0 { unavailable.max(1) } else { unavailable });
    // Old pods go for as long as they and the available new ones are enough, and the unavailable go first.
    let n_spare = (old.len() + new.iter().filter(|i| pods[**i].is_available).count()).saturating_sub(least_available);
    let (available, unavailable): (Vec<_>, Vec<_>) = old.into_iter().partition(|i| pods[*i].is_available);
    let mut delete = victims(pods, unavailable, n_spare);
    delete.extend(victims(pods, available, n_spare - delete.len()));
    Step { create: vec![Slot::Any; (size + surge).saturating_sub(pods.len()).min(size - n_new)], delete }
}

fn stateful_set(workload: &Workload, pods: &[Replica<'_>]) -> Step {
    let first = workload.first_ordinal;
    let (mut wanted, mut surplus) = (vec![None; workload.replicas as usize], Vec::new());
    for (i, replica) in pods.iter().enumerate() {
        let ordinal = ordinal_of(&replica.pod.meta.name);
        match ordinal.and_then(|it| wanted.get_mut(it.checked_sub(first)? as usize)) {
            Some(place) => *place = Some(i),
            None => surplus.push((Reverse(ordinal), i)),
        }
    }
    let partition = match workload.rollout.strategy {
        Strategy::RollingUpdate { partition, .. } => Some(partition as usize),
        _ => None,
    };
    let mut step = Step::default();
    for (index, place) in wanted.iter().enumerate() {
        if place.is_none() {
            let is_updated = partition.is_none_or(|partition| index >= partition);
            step.create.push(Slot::Ordinal { ordinal: first + index as u32, is_updated });
        }
        if workload.ordered && !place.is_some_and(|i| pods[i].is_available) {
            return step;
        }
    }
    surplus.sort_unstable();
    step.delete.extend(surplus.into_iter().map(|(_, i)| i));
    // From the last down, each waits for those above it.
    let updatable = wanted.iter().skip(partition.unwrap_or(usize::MAX));
    let next = updatable.rev().find(|place| !place.is_some_and(|i| pods[i].is_updated && pods[i].is_available));
    step.delete.extend(next.copied().flatten().filter(|i| !pods[*i].is_updated));
    step
}

fn daemon_set(workload: &Workload, pods: &[Replica<'_>], nodes: &[Str]) -> Step {
    let (mut step, wanted) = (Step::default(), HashSet::from_iter(nodes));
    // For each node, its old pod and its updated one.
    let mut on_node = HashMap::<_, [Option<usize>; 2]>::default();
    for (i, replica) in pods.iter().enumerate() {
        match target_of(replica.pod) {
            Some(node) if wanted.contains(node) => {
                on_node.entry(node).or_default()[usize::from(replica.is_updated)] = Some(i)
            }
            // A taint that came later keeps new pods off a node, and leaves the old.
            _ if replica.is_updated => {}
            _ => step.delete.push(i),
        }
    }
    let (surge, unavailable) = match workload.rollout.strategy {
        Strategy::RollingUpdate { max_surge, max_unavailable, .. } => {
            let [surge, unavailable] = [max_surge, max_unavailable].map(|it| it.of(nodes.len() as u32) as usize);
            (surge, if surge > 0 { 0 } else { unavailable.max(1) })
        }
        _ => (0, 0),
    };
    let (mut n_changing, mut candidates) = (0, Vec::new());
    for node in nodes {
        match on_node.get(node).copied().unwrap_or_default() {
            [None, None] => {
                step.create.push(Slot::Node(node.clone()));
                n_changing += usize::from(surge == 0);
            }
            [None, Some(new)] => n_changing += usize::from(surge == 0 && !pods[new].is_available),
            [Some(old), Some(new)] if pods[new].is_available => step.delete.push(old),
            [Some(_), Some(_)] => n_changing += 1,
            [Some(_), None] if surge + unavailable == 0 => {}
            [Some(old), None] if pods[old].is_available => candidates.push((node, old)),
            [Some(old), None] => {
                step.delete.push(old);
                n_changing += 1;
            }
        }
    }
    for (node, old) in candidates.into_iter().take((surge + unavailable).saturating_sub(n_changing)) {
        if surge > 0 { step.create.push(Slot::Node(node.clone())) } else { step.delete.push(old) }
    }
    step
}

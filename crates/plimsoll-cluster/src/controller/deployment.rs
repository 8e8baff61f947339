//! The Deployment controller, which only sets the sizes of its ReplicaSets.
//!
//! Upstream: `syncDeployment` in `pkg/controller/deployment/deployment_controller.go`.

use std::cmp::Reverse;

use plimsoll_model::Strategy;

use super::replica::{NewPod, Replicas, Slot, Step};
use super::replica_set::ReplicaSets;
use super::spec::{Revision, RevisionId, Spec};

/// One sync of the Deployment, followed by one of each of its ReplicaSets.
pub(super) fn step(spec: &mut Spec, sets: &mut ReplicaSets, replicas: &Replicas, terminating: &Replicas) -> Step {
    let mut step = Step { needs_another_sync: resize(spec, sets, terminating), ..Step::default() };
    for (&id, revision) in &spec.revisions {
        let size = revision.size as usize;
        let n_pods = sets.n_pods(id);
        let new_pod = NewPod { revision: id, slot: Slot::Any };
        step.create.extend(std::iter::repeat_n(new_pod, size.saturating_sub(n_pods)));
        step.delete.extend(sets.pods_to_delete(id, n_pods.saturating_sub(size), replicas));
    }
    step
}

/// Sets the sizes of the ReplicaSets. Returns whether another sync may change them again.
fn resize(spec: &mut Spec, sets: &ReplicaSets, terminating: &Replicas) -> bool {
    let sizes = |spec: &Spec| spec.revisions.values().map(|revision| revision.size).collect::<Vec<_>>();
    let before = sizes(spec);
    let is_scaled = spec.sized_for != spec.replicas;
    let rollout = spec.workload.rollout;
    // With a new template and a new size at once, it is the old ReplicaSet that is scaled first.
    if rollout.paused || (is_scaled && before.iter().any(|size| *size > 0)) {
        scale(spec, sets);
    } else if rollout.strategy == Strategy::Recreate {
        recreate(spec, sets, terminating);
    } else if rollout.strategy == Strategy::BlueGreen {
        blue_green(spec, sets);
    } else if !reconcile_new(spec) {
        scale_down_old(spec, sets);
    }
    spec.sized_for = spec.replicas;
    spec.revisions.len() > 1 && (is_scaled || sizes(spec) != before)
}

/// `maxSurge` and `maxUnavailable` as numbers of pods.
#[derive(Default)]
struct Fenceposts {
    max_surge: u32,
    max_unavailable: u32,
}

impl Fenceposts {
    /// Upstream: `ResolveFenceposts` in `pkg/controller/deployment/util/deployment_util.go`.
    fn resolve(strategy: Strategy, replicas: u32) -> Self {
        let Strategy::RollingUpdate { max_surge, max_unavailable, .. } = strategy else { return Self::default() };
        let max_surge = max_surge.of(replicas);
        let mut max_unavailable = max_unavailable.rounded_down_of(replicas);
        if max_surge == 0 {
            max_unavailable = max_unavailable.max(1);
        }
        Self { max_surge, max_unavailable: max_unavailable.min(replicas) }
    }
}

fn total_size(spec: &Spec) -> u32 {
    spec.revisions.values().map(|revision| revision.size).sum()
}

/// Upstream: `pkg/controller/deployment/recreate.go`.
fn recreate(spec: &mut Spec, sets: &ReplicaSets, terminating: &Replicas) {
    let has_old_pods = spec.revisions.keys().any(|id| *id != spec.latest && sets.n_pods(*id) > 0)
        || terminating.values().any(|replica| replica.revision != spec.latest);
    for (id, revision) in &mut spec.revisions {
        if *id != spec.latest {
            revision.size = 0;
        } else if !has_old_pods {
            revision.size = spec.replicas;
        }
    }
}

/// The stable ReplicaSet keeps its size until all the new pods are available. An update that was overtaken ends at once.
fn blue_green(spec: &mut Spec, sets: &ReplicaSets) {
    let is_promoted = sets.n_available(spec.latest) >= spec.replicas;
    for (id, revision) in &mut spec.revisions {
        if *id == spec.latest {
            revision.size = spec.replicas;
        } else if is_promoted || *id != spec.stable {
            revision.size = 0;
        }
    }
}

/// Brings the new ReplicaSet towards `replicas`, as far as the surge allows. Returns whether its size has changed.
///
/// Upstream: `reconcileNewReplicaSet` in `pkg/controller/deployment/rolling.go`.
fn reconcile_new(spec: &mut Spec) -> bool {
    let max_surge = Fenceposts::resolve(spec.workload.rollout.strategy, spec.replicas).max_surge;
    let room = spec.replicas.saturating_add(max_surge).saturating_sub(total_size(spec));
    let Some(new) = spec.revisions.get_mut(&spec.latest) else { return false };
    let before = new.size;
    new.size = before.saturating_add(room).min(spec.replicas);
    new.size != before
}

/// Shrinks the old ReplicaSets as far as leaves enough pods available. Pods that are not available go first.
///
/// Upstream: `reconcileOldReplicaSets` in `pkg/controller/deployment/rolling.go`.
fn scale_down_old(spec: &mut Spec, sets: &ReplicaSets) {
    let max_unavailable = Fenceposts::resolve(spec.workload.rollout.strategy, spec.replicas).max_unavailable;
    let min_available = spec.replicas - max_unavailable;
    let n_new_unavailable = spec.revisions[&spec.latest].size.saturating_sub(sets.n_available(spec.latest));
    let mut max_cleanup = total_size(spec).saturating_sub(min_available + n_new_unavailable);
    if max_cleanup == 0 {
        return;
    }
    let n_available: u32 = spec.revisions.keys().map(|id| sets.n_available(*id)).sum();
    let mut n_surplus = n_available.saturating_sub(min_available);
    for (id, old) in spec.revisions.iter_mut().filter(|(id, _)| **id != spec.latest) {
        let n_unhealthy = old.size.saturating_sub(sets.n_available(*id)).min(max_cleanup);
        let n_healthy = (old.size - n_unhealthy).min(n_surplus);
        max_cleanup -= n_unhealthy;
        n_surplus -= n_healthy;
        old.size -= n_unhealthy + n_healthy;
    }
}

/// Follows a change of `replicas`.
///
/// Upstream: `scale` in `pkg/controller/deployment/sync.go`.
fn scale(spec: &mut Spec, sets: &ReplicaSets) {
    let Spec { replicas, latest, sized_for, .. } = *spec;
    let strategy = spec.workload.rollout.strategy;
    let is_saturated = spec.revisions[&latest].size == replicas && sets.n_available(latest) == replicas;
    let is_idle = total_size(spec) == 0;
    let is_active = |(id, revision): &(&RevisionId, &mut Revision)| revision.size > 0 || (is_idle && **id == latest);
    let mut active: Vec<_> = spec.revisions.iter_mut().filter(is_active).collect();
    if let [(_, only)] = &mut active[..] {
        only.size = replicas;
    } else if is_saturated {
        for (_, old) in active.into_iter().filter(|(id, _)| **id != latest) {
            old.size = 0;
        }
    } else if matches!(strategy, Strategy::RollingUpdate { .. }) {
        scale_in_proportion(active, size_with_surge(strategy, sized_for), size_with_surge(strategy, replicas));
    }
}

fn size_with_surge(strategy: Strategy, replicas: u32) -> i64 {
    if replicas == 0 {
        return 0;
    }
    i64::from(replicas) + i64::from(Fenceposts::resolve(strategy, replicas).max_surge)
}

/// In the middle of a rollout each ReplicaSet keeps its share, and the largest takes what rounding leaves.
fn scale_in_proportion(mut active: Vec<(&RevisionId, &mut Revision)>, allowed_before: i64, allowed: i64) {
    let total: i64 = active.iter().map(|(_, revision)| i64::from(revision.size)).sum();
    let n_to_add = allowed - total;
    let growth = allowed as f64 / allowed_before.max(1) as f64;
    // Among those of one size, the newer grows first and the older shrinks first.
    active.sort_by_key(|(id, revision)| (Reverse(revision.size), i64::from(id.0) * -n_to_add.signum()));
    let mut n_left = n_to_add;
    for (_, revision) in &mut active {
        if n_left == 0 {
            break;
        }
        let size = i64::from(revision.size);
        let share = (size as f64 * growth).round() as i64 - size;
        let share = if n_to_add > 0 { share.min(n_left) } else { share.max(n_left) };
        revision.size = (size + share) as u32;
        n_left -= share;
    }
    if let Some((_, largest)) = active.first_mut() {
        largest.size = (i64::from(largest.size) + n_left).max(0) as u32;
    }
}

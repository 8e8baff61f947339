//! One sync of the Deployment controller, which only sets the sizes of its ReplicaSets.

use std::cmp::Reverse;

use plimsoll_model::{IntOrPercent, Strategy};

use super::{ReplicaSets, Spec};

/// Returns whether there is more to do.
pub(super) fn resize(spec: &mut Spec, sets: &ReplicaSets) -> bool {
    let sizes = |spec: &Spec| Vec::from_iter(spec.revisions.values().map(|it| it.size));
    let (before, is_scaled) = (sizes(spec), spec.sized_for != spec.replicas);
    let rollout = spec.workload.rollout;
    // With a new template and a new size at once, it is the old ReplicaSet that is scaled first.
    if rollout.paused || (is_scaled && before.iter().any(|size| *size > 0)) {
        scale(spec, sets);
    } else if rollout.strategy == Strategy::Recreate {
        let has_old = spec.revisions.keys().any(|number| *number != spec.latest && sets.len(*number) > 0);
        for (number, revision) in spec.revisions.iter_mut().filter(|(number, _)| **number != spec.latest || !has_old) {
            revision.size = if *number == spec.latest { spec.replicas } else { 0 };
        }
    } else {
        roll(spec, sets);
    }
    spec.sized_for = spec.replicas;
    spec.revisions.len() > 1 && (is_scaled || sizes(spec) != before)
}

/// The surge, and how many may be unavailable.
fn fenceposts(strategy: Strategy, replicas: u32) -> (u32, u32) {
    let Strategy::RollingUpdate { max_surge, max_unavailable, .. } = strategy else { return (0, 0) };
    let unavailable = match max_unavailable {
        IntOrPercent::Int(count) => count,
        IntOrPercent::Percent(percent) => (u64::from(replicas) * u64::from(percent) / 100) as u32,
    };
    let surge = max_surge.of(replicas);
    (surge, if surge == 0 { unavailable.max(1) } else { unavailable }.min(replicas))
}

fn roll(spec: &mut Spec, sets: &ReplicaSets) {
    let (replicas, latest) = (spec.replicas, spec.latest);
    let (surge, unavailable) = fenceposts(spec.workload.rollout.strategy, replicas);
    let total: u32 = spec.revisions.values().map(|it| it.size).sum();
    let Some(new) = spec.revisions.get_mut(&latest) else { return };
    let size = new.size.saturating_add(replicas.saturating_add(surge).saturating_sub(total)).min(replicas);
    if std::mem::replace(&mut new.size, size) != size {
        return;
    }
    let least_available = replicas - unavailable;
    let mut n_spare = total.saturating_sub(least_available + size.saturating_sub(sets.n_available(latest)));
    if n_spare == 0 {
        return;
    }
    let n_available: u32 = spec.revisions.keys().map(|number| sets.n_available(*number)).sum();
    let mut n_surplus = n_available.saturating_sub(least_available);
    for (number, old) in spec.revisions.iter_mut().filter(|(number, _)| **number != latest) {
        let n_unhealthy = old.size.saturating_sub(sets.n_available(*number)).min(n_spare);
        let n_healthy = (old.size - n_unhealthy).min(n_surplus);
        (n_spare, n_surplus) = (n_spare - n_unhealthy, n_surplus - n_healthy);
        old.size -= n_unhealthy + n_healthy;
    }
}

/// In the middle of a rollout, each ReplicaSet keeps its share.
fn scale(spec: &mut Spec, sets: &ReplicaSets) {
    let (replicas, latest, strategy) = (spec.replicas, spec.latest, spec.workload.rollout.strategy);
    let is_saturated = spec.revisions[&latest].size == replicas && sets.n_available(latest) == replicas;
    let is_idle = spec.revisions.values().all(|it| it.size == 0);
    let mut active =
        Vec::from_iter(spec.revisions.iter_mut().filter(|(number, it)| it.size > 0 || (is_idle && **number == latest)));
    if let [(_, only)] = &mut active[..] {
        only.size = replicas;
    } else if is_saturated {
        active.into_iter().filter(|(number, _)| **number != latest).for_each(|(_, old)| old.size = 0);
    } else if strategy != Strategy::Recreate {
        let most = |replicas: u32| {
            if replicas == 0 { 0 } else { i64::from(replicas) + i64::from(fenceposts(strategy, replicas).0) }
        };
        let total: i64 = active.iter().map(|(_, it)| i64::from(it.size)).sum();
        let (to_add, growth) = (most(replicas) - total, most(replicas) as f64 / most(spec.sized_for).max(1) as f64);
        active.sort_by_key(|(number, it)| (Reverse(it.size), i64::from(**number) * -to_add.signum()));
        let mut left = to_add;
        for (_, revision) in &mut active {
            let share = (f64::from(revision.size) * growth).round() as i64 - i64::from(revision.size);
            let share = if to_add > 0 { share.min(left) } else { share.max(left) } * i64::from(left != 0);
            (revision.size, left) = ((i64::from(revision.size) + share) as u32, left - share);
        }
        active[0].1.size = (i64::from(active[0].1.size) + left).max(0) as u32;
    }
}

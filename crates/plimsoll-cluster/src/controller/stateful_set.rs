//! The StatefulSet controller.
//!
//! Upstream: `updateStatefulSet` in `pkg/controller/statefulset/stateful_set_control.go`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use plimsoll_model::Strategy;

use super::replica::{NewPod, Replica, Replicas, Slot, Step};
use super::spec::Spec;
use crate::ids::PodIndex;

/// The ordinals of a StatefulSet that are not at rest.
#[derive(Default)]
pub(super) struct Ordinals {
    /// The ordinals that should have a pod, and have none.
    missing: BTreeSet<u32>,
    /// The ordinals whose pods are not available.
    unavailable: BTreeSet<u32>,
    /// The pods of earlier templates, from the partition up.
    outdated: BTreeMap<u32, PodIndex>,
    /// The pods whose ordinals are outside the range that `replicas` gives.
    condemned: BTreeSet<(u32, PodIndex)>,
}

fn wanted_ordinals(spec: &Spec) -> Range<u32> {
    spec.workload.first_ordinal..spec.workload.first_ordinal + spec.replicas
}

impl Ordinals {
    pub(super) fn new(spec: &Spec, replicas: &Replicas) -> Self {
        let mut ordinals = Self { missing: wanted_ordinals(spec).collect(), ..Self::default() };
        for (pod, replica) in replicas {
            ordinals.add(spec, *pod, replica);
        }
        ordinals
    }

    pub(super) fn add(&mut self, spec: &Spec, pod: PodIndex, replica: &Replica) {
        let Slot::Ordinal(ordinal) = replica.slot else { return };
        if !wanted_ordinals(spec).contains(&ordinal) {
            self.condemned.insert((ordinal, pod));
            return;
        }
        self.missing.remove(&ordinal);
        if !replica.is_available {
            self.unavailable.insert(ordinal);
        }
        if replica.revision != spec.latest && spec.partition().is_some_and(|partition| ordinal >= partition) {
            self.outdated.insert(ordinal, pod);
        }
    }

    pub(super) fn remove(&mut self, spec: &Spec, pod: PodIndex, replica: &Replica) {
        let Slot::Ordinal(ordinal) = replica.slot else { return };
        if wanted_ordinals(spec).contains(&ordinal) {
            self.missing.insert(ordinal);
        }
        self.condemned.remove(&(ordinal, pod));
        self.unavailable.remove(&ordinal);
        self.outdated.remove(&ordinal);
    }

    pub(super) fn n_missing(&self) -> usize {
        self.missing.len()
    }

    pub(super) fn n_outdated(&self) -> usize {
        self.outdated.len()
    }

    pub(super) fn step(&self, spec: &Spec) -> Step {
        let mut step = Step::default();
        let is_whole = self.missing.is_empty() && self.unavailable.is_empty();
        if spec.workload.ordered && !is_whole {
            // In order, a pod is made only once all before it are available, and nothing is deleted meanwhile.
            if let Some(&next) = self.missing.first()
                && self.unavailable.first().is_none_or(|unavailable| *unavailable > next)
            {
                step.create.push(new_pod(spec, next));
            }
            return step;
        }
        step.create.extend(self.missing.iter().map(|ordinal| new_pod(spec, *ordinal)));
        let condemned = self.condemned.iter().rev().map(|(_, pod)| *pod);
        if spec.workload.ordered && !self.condemned.is_empty() {
            // In order, each surplus pod must have gone before the next goes, and before any is replaced.
            step.delete.extend(condemned.take(1));
            return step;
        }
        step.delete.extend(condemned);
        let max_unavailable = max_unavailable(spec);
        // With the feature on, even a limit of one counts every pod that is unavailable, and so may keep a broken one.
        if max_unavailable > 1 || spec.workload.shows_max_unavailable_is_on {
            // Upstream: `updateStatefulSetAfterInvariantEstablished`, in the same file.
            let n_more = max_unavailable.saturating_sub(self.missing.len() + self.unavailable.len());
            step.delete.extend(self.outdated.values().rev().take(n_more));
            return step;
        }
        // Pods are replaced from the last down, and each waits for those above it.
        let last_awaited = self.missing.last().max(self.unavailable.last());
        if let Some((ordinal, pod)) = self.outdated.last_key_value()
            && last_awaited <= Some(ordinal)
        {
            step.delete.push(*pod);
        }
        step
    }
}

/// A percentage rounds down here.
fn max_unavailable(spec: &Spec) -> usize {
    match spec.workload.rollout.strategy {
        Strategy::RollingUpdate { max_unavailable, .. } => max_unavailable.rounded_down_of(spec.replicas) as usize,
        Strategy::Recreate | Strategy::BlueGreen | Strategy::OnDelete => 1,
    }
}

fn new_pod(spec: &Spec, ordinal: u32) -> NewPod {
    let is_below_partition = spec.partition().is_some_and(|partition| ordinal < partition);
    NewPod { revision: if is_below_partition { spec.stable } else { spec.latest }, slot: Slot::Ordinal(ordinal) }
}

//! The StatefulSet controller.

use std::collections::{BTreeMap, BTreeSet};

use super::{Replica, ReplicaId, Slot, Spec, Step};

#[derive(Default)]
pub(super) struct Ordinals {
    missing: BTreeSet<u32>,
    unavailable: BTreeSet<u32>,
    /// From the partition up.
    outdated: BTreeMap<u32, ReplicaId>,
    surplus: BTreeSet<(u32, ReplicaId)>,
}

fn wanted(spec: &Spec) -> std::ops::Range<u32> {
    spec.workload.first_ordinal..spec.workload.first_ordinal + spec.replicas
}

impl Ordinals {
    pub(super) fn new(spec: &Spec, replicas: &BTreeMap<ReplicaId, Replica>) -> Self {
        let mut ordinals = Self { missing: wanted(spec).collect(), ..Self::default() };
        replicas.iter().for_each(|(id, replica)| ordinals.update(spec, *id, None, Some(replica)));
        ordinals
    }

    pub(super) fn update(&mut self, spec: &Spec, id: ReplicaId, old: Option<&Replica>, new: Option<&Replica>) {
        let Some(&Slot::Ordinal(ordinal)) = new.or(old).map(|it| &it.slot) else { return };
        if !wanted(spec).contains(&ordinal) {
            _ = if new.is_some() { self.surplus.insert((ordinal, id)) } else { self.surplus.remove(&(ordinal, id)) };
            return;
        }
        for (set, is_in) in
            [(&mut self.missing, new.is_none()), (&mut self.unavailable, new.is_some_and(|it| !it.is_available))]
        {
            _ = if is_in { set.insert(ordinal) } else { set.remove(&ordinal) };
        }
        let is_outdated =
            new.is_some_and(|it| it.revision != spec.latest) && spec.partition().is_some_and(|it| ordinal >= it);
        _ = if is_outdated { self.outdated.insert(ordinal, id) } else { self.outdated.remove(&ordinal) };
    }

    pub(super) fn n_missing(&self) -> usize {
        self.missing.len()
    }

    pub(super) fn n_outdated(&self) -> usize {
        self.outdated.len()
    }

    pub(super) fn step(&self, spec: &Spec) -> Step {
        let order = |ordinal: &u32| {
            let is_held = spec.partition().is_some_and(|partition| *ordinal < partition);
            (if is_held { spec.stable } else { spec.latest }, Slot::Ordinal(*ordinal))
        };
        if spec.workload.ordered && !(self.missing.is_empty() && self.unavailable.is_empty()) {
            let next = self.missing.first().filter(|next| self.unavailable.first().is_none_or(|it| it > next));
            return Step { create: Vec::from_iter(next.map(order)), ..Step::default() };
        }
        // From the last down, each waits for those above it.
        let awaited = self.missing.last().max(self.unavailable.last());
        let next = self.outdated.last_key_value().filter(|(ordinal, _)| awaited <= Some(ordinal));
        let delete = self.surplus.iter().rev().map(|(_, id)| *id).chain(next.map(|(_, id)| *id));
        Step { create: self.missing.iter().map(order).collect(), delete: delete.collect(), is_resized: false }
    }
}

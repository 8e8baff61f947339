//! Which parts of the input come after the rest has settled.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use plimsoll_model::{Object, Workload, WorkloadKind};

/// A `-f` that changes a workload, with those after it that change none. It names objects by their index in the input.
#[derive(Clone, Debug, Default)]
pub struct Update {
    /// The objects that it replaces, as they were.
    pub replaced: BTreeMap<usize, Object>,
    pub added: Range<usize>,
}

/// Collects the updates while files are put together.
#[derive(Default)]
pub(crate) struct Updates {
    pub(crate) all: Vec<Update>,
    /// What the present `-f` has done.
    latest: Update,
}

impl Updates {
    /// Returns the object that is there once `new` has been applied over `old`.
    pub(crate) fn apply(&mut self, index: usize, old: &Object, mut new: Object) -> Object {
        // Within one `-f` a manifest only replaces another, and a dump is always the truth.
        let follows = match (old.meta().stored, new.meta().stored) {
            (true, false) => true,
            (false, true) => false,
            _ => index < self.latest.added.start,
        };
        if let (Object::Workload(old), Object::Workload(new), true) = (old, &mut new, follows) {
            let new = Arc::make_mut(new);
            if new.keeps_size_of(old) {
                new.replicas = old.replicas;
            }
            if is_same(old, new) {
                (new.meta.stored, new.update_revision) = (old.meta.stored, old.update_revision.clone());
            }
        }
        if follows {
            self.latest.replaced.entry(index).or_insert_with(|| old.clone());
        }
        new
    }

    /// To be called after each `-f`.
    pub(crate) fn close(&mut self, objects: &[Object]) {
        let next = Update { added: objects.len()..objects.len(), ..Update::default() };
        let Update { mut replaced, added } = std::mem::replace(&mut self.latest, next);
        let mut is_change = false;
        replaced.retain(|index, old| match (old, &objects[*index]) {
            // A Job cannot change, and a CronJob's next run stands for it.
            (Object::Workload(old), Object::Workload(new)) => {
                let is_changed = !is_same(old, new) && !matches!(new.kind, WorkloadKind::Job | WorkloadKind::CronJob);
                is_change |= is_changed;
                is_changed
            }
            _ => true,
        });
        if is_change {
            self.all.push(Update { replaced, added: added.start..objects.len() });
        } else if let Some(last) = self.all.last_mut() {
            for (index, old) in replaced.into_iter().filter(|(index, _)| *index < last.added.start) {
                last.replaced.entry(index).or_insert(old);
            }
            last.added.end = objects.len();
        }
    }
}

fn is_same(a: &Workload, b: &Workload) -> bool {
    (&a.template, a.replicas, a.rollout, &a.selector) == (&b.template, b.replicas, b.rollout, &b.selector)
}

//! Which parts of the input are applied only after the rest has settled.

use plimsoll_model::{Object, Update, Workload, WorkloadKind};

/// Collects the updates while files are put together.
#[derive(Clone, Default)]
pub(super) struct Updates {
    pub(super) finished: Vec<Update>,
    /// What the present `-f` has done so far.
    current: Update,
}

impl Updates {
    /// Whether `new` is applied over `old`, which is at `index`, as against taking its place from the start.
    pub(super) fn is_later_change(&self, index: usize, old: &Object, new: &Object) -> bool {
        match (old.meta().stored, new.meta().stored) {
            (true, false) => true,
            // A dump is always the truth.
            (false, true) => false,
            // Within one `-f`, an object only replaces another.
            _ => self.is_earlier(index),
        }
    }

    /// Whether the object at `index` was there before the present `-f`.
    pub(super) fn is_earlier(&self, index: usize) -> bool {
        index < self.current.added.start
    }

    /// Notes that the present `-f` changes `old`, which is at `index`.
    pub(super) fn note_change(&mut self, index: usize, old: &Object) {
        self.current.replaced.entry(index).or_insert_with(|| old.clone());
    }

    /// Ends the present `-f`, after which the input holds `objects`.
    pub(super) fn end_argument(&mut self, objects: &[Object]) {
        let next = Update { added: objects.len()..objects.len(), ..Update::default() };
        let mut update = std::mem::replace(&mut self.current, next);
        update.added.end = objects.len();
        update.replaced.retain(|index, old| match (&*old, &objects[*index]) {
            (Object::Workload(old), Object::Workload(new)) => needs_controller(old, new),
            _ => true,
        });

        if update.replaced.values().any(|old| matches!(old, Object::Workload(_))) {
            self.finished.push(update);
        } else if let Some(previous) = self.finished.last_mut() {
            absorb(previous, update);
        }
    }
}

/// Takes in a later `-f` that changes no workload.
fn absorb(earlier: &mut Update, later: Update) {
    for (index, old) in later.replaced {
        // What an earlier update adds itself did not exist before it.
        if index < earlier.added.start {
            earlier.replaced.entry(index).or_insert(old);
        }
    }
    earlier.added.end = later.added.end;
}

/// Whether the workload's controller has anything to do about the change from `old` to `new`.
fn needs_controller(old: &Workload, new: &Workload) -> bool {
    // A Job cannot change, and a CronJob's next run stands for it.
    let is_batch = matches!(new.kind, WorkloadKind::Job | WorkloadKind::CronJob);
    !is_batch && !new.has_spec_of(old)
}

//! The load model, which several tasks share.

use std::sync::{Mutex, MutexGuard};

use plimsoll_load::Model;

use crate::task::{lock, steady_time};

/// What workloads have used. Rounds of samples, the checkpoint and the backfill all add to it.
#[derive(Default)]
pub(super) struct History(Mutex<Model>);

impl History {
    pub(super) fn model(&self) -> MutexGuard<'_, Model> {
        lock(&self.0)
    }

    /// Takes in a history from elsewhere, and returns how many workloads are new.
    pub(super) fn merge(&self, other: Model) -> usize {
        let mut model = self.model();
        let n_before = model.n_workloads();
        model.merge(other, steady_time());
        model.n_workloads().saturating_sub(n_before)
    }
}

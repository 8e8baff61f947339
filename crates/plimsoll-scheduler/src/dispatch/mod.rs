//! The scheduling loop: which pod is next, what is to be written for it, and what follows if the write fails.
//!
//! Upstream: `pkg/scheduler/schedule_one.go`, and `eventhandlers.go` beside it.

mod action;
mod attempts;
mod extenders;
mod moves;
mod outcomes;
mod pods;
mod pre_bind;
#[cfg(test)]
mod tests;
mod tracked;
mod waiting;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_load::Forecast;
use plimsoll_model::{Figures, Object, SchedulerTimeouts, Str};

pub use action::{Action, Report};
pub use waiting::Backlog;

use crate::framework::Change;
use crate::scheduler::Scheduler;
use extenders::Lines;
use moves::Holds;
use pre_bind::PreBinds;
use tracked::TrackedPods;
use waiting::Waiting;

/// A [`Scheduler`] with its queue, for a cluster that keeps changing and writes that take time or fail.
///
/// The driver passes on what it sees with [`handle_applied`](Self::handle_applied) and
/// [`handle_deleted`](Self::handle_deleted), in the order that they happened within each kind. Once it has passed on the
/// whole cluster it calls [`poll_action`](Self::poll_action), as often as it has room for another write, and again at
/// [`poll_timeout`](Self::poll_timeout). Each action comes back once, through
/// [`handle_outcome`](Self::handle_outcome), or for a question, [`handle_answer`](Self::handle_answer). `now` may start anywhere, but must not go back.
pub struct Dispatcher {
    scheduler: Scheduler,
    /// The names of the profiles whose pods it schedules.
    served: Vec<Str>,
    timeouts: SchedulerTimeouts,
    pods: TrackedPods,
    waiting: Waiting,
    pre_binds: PreBinds,
    lines: Lines,
    holds: Holds,
    /// The actions that follow from events and outcomes, and not from an attempt.
    outbox: VecDeque<Action>,
}

impl Dispatcher {
    /// A dispatcher for the profiles whose names are `served`. Pods that name another scheduler are left to it, and are
    /// counted once it has bound them.
    pub fn new(scheduler: Scheduler, served: Vec<Str>, timeouts: SchedulerTimeouts) -> Self {
        Self {
            scheduler,
            served,
            timeouts,
            pods: TrackedPods::default(),
            waiting: Waiting::default(),
            pre_binds: PreBinds::default(),
            lines: Lines::default(),
            holds: Holds::default(),
            outbox: VecDeque::new(),
        }
    }

    /// The scheduler, with every pod that is bound or assumed to be.
    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// Passes a forecast on to [`Scheduler::set_forecast`], and wakes the pods that it could help.
    pub fn handle_forecast(&mut self, forecast: Arc<Forecast>) {
        self.scheduler.set_forecast(forecast);
        if self.scheduler.filters_by_forecast() {
            self.waiting.queue.handle_change(Change::Pods);
        }
    }

    /// Passes figures and the time on to [`Scheduler::set_figures`], and wakes the pods that they could help.
    pub fn handle_figures(&mut self, supplied: Option<&Arc<Figures>>, now: i64) {
        let has_verdict_changed = self.scheduler.set_figures(supplied, now);
        if has_verdict_changed {
            self.waiting.queue.handle_change(Change::Pods);
        }
    }

    /// Follows an object that has been created or changed.
    ///
    /// `problem` is what could not be understood in it. An unbound pod with one is reported and not placed, since what
    /// was not understood may be a constraint.
    pub fn handle_applied(&mut self, object: &Object, problem: Option<String>, now: Duration) {
        match object {
            Object::Move(_) => {}
            Object::Pod(pod) if pod.is_finished() => self.delete_pod(&pod.meta.key()),
            Object::Pod(pod) => self.apply_pod(pod.clone(), problem, now),
            _ if self.scheduler.cache.is_up_to_date_with(object) => {}
            _ => self.set_object(object, true, now),
        }
    }

    /// Follows an object that has been deleted. Only its kind and name matter.
    pub fn handle_deleted(&mut self, object: &Object, now: Duration) {
        match object {
            Object::Pod(pod) => self.delete_pod(&pod.meta.key()),
            _ => self.set_object(object, false, now),
        }
    }

    fn set_object(&mut self, object: &Object, is_present: bool, now: Duration) {
        if is_present && self.pre_binds.stays_assumed(object) {
            return;
        }
        let touched_before = self.scheduler.pre_bind_watches_touched_by(object);
        self.scheduler.cache.set_object(object, is_present);
        self.poll_pre_binds_after(object, touched_before, now);
        if let Some(change) = Change::of(object) {
            self.waiting.queue.handle_change(change);
        }
    }

    /// How many entries of any kind are held for pods and their claims.
    #[cfg(test)]
    fn size(&self) -> usize {
        let cluster = &self.scheduler.cache.cluster;
        let n_placed = cluster.running_pods().count() + cluster.nominated_pods.len();
        self.pods.size() + self.outbox.len() + self.waiting.size() + self.pre_binds.size() + n_placed
    }
}

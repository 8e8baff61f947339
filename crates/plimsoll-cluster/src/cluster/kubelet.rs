//! The kubelets: a pod on a node starts, becomes ready, and then available. No pod fails.

use std::sync::Arc;

use plimsoll_model::{Phase, Pod, Str};

use super::Cluster;
use crate::ids::PodIndex;
use crate::pod::{PodState, Readiness, Stall};

impl Cluster {
    /// Moves the time on, in seconds since the Unix epoch. It must not go back. Let the cluster settle afterwards.
    pub fn advance_to(&mut self, now: i64) {
        self.now = Some(now);
        while let Some(&(_, pod)) = self.agenda.timers.first().filter(|(time, _)| *time <= now) {
            self.agenda.timers.pop_first();
            self.advance_readiness(pod);
        }
        self.evict_until(now);
        self.add_nodes_due_by(now);
    }

    /// The next time at which a pod becomes ready or available or is evicted for a taint, or a new node is there.
    pub fn next_wakeup(&self) -> Option<i64> {
        let firsts = [self.agenda.timers.first(), self.agenda.evictions.first()];
        firsts.into_iter().flatten().map(|(time, _)| *time).chain(self.agenda.scale_ups.next_arrival()).min()
    }

    fn set_timer(&mut self, pod: PodIndex, seconds: u32) {
        self.agenda.timers.insert((self.now.unwrap_or(0) + i64::from(seconds), pod));
    }

    /// The readiness with which a pod starts that the input shows on a node.
    pub(super) fn readiness_of_given(&mut self, pod: &Pod, index: PodIndex) -> Readiness {
        let status = &pod.status;
        let is_ready = status.readiness.is_none() || status.is_ready();
        let has_started = pod.exists() && status.phase != Some(Phase::Pending);
        match self.startup_delay {
            // Where time passes, a pod that is not ready is taken to be starting.
            Some(delay) if !is_ready || (!has_started && delay > 0) => {
                self.set_timer(index, delay.max(1));
                Readiness::NotReady
            }
            _ if is_ready => {
                Readiness::Available(status.readiness.map(|it| it.since).or(status.start_time).unwrap_or(0))
            }
            _ => Readiness::NotReady,
        }
    }

    /// Puts a pod on the node that the scheduler has chosen, and starts it if it can run there.
    pub(super) fn start_on(&mut self, index: PodIndex, node: Str) {
        let is_unreachable = self.unreachable_node(&node).is_some();
        let stall = if is_unreachable { Some(Stall::UnreachableNode) } else { self.multi_attach(index, &node) };
        if let Some(stall) = stall {
            self.set_state(index, PodState::stalled(node, stall));
            return;
        }
        if self.now.is_some() {
            Arc::make_mut(&mut self.pods[index].pod).status.start_time = self.now;
        }
        let workload = self[index].workload;
        let delay = self.startup_delay.unwrap_or(0);
        let is_rolling = workload.is_some_and(|workload| self[workload].n_to_replace() > 0);
        // With no delay, only a rollout can tell that a pod is not ready at once.
        let readiness = if delay > 0 {
            self.set_timer(index, delay);
            Readiness::NotReady
        } else if is_rolling {
            self.agenda.starting.push(index);
            Readiness::NotReady
        } else {
            self.become_ready(index)
        };
        self.set_state(index, PodState::Bound { node, readiness });
        if let Some(workload) = workload.filter(|workload| !is_rolling && self[*workload].is_ordered()) {
            // Its next pod is made at once, and so keeps its place in the order of the input.
            self.sync(workload);
        }
    }

    /// The readiness of a pod that has just passed its probes. If it is not available yet, it gets a timer.
    fn become_ready(&mut self, index: PodIndex) -> Readiness {
        // Where no time passes, it counts as having become ready after all others.
        let Some(now) = self.now.filter(|_| self.startup_delay.is_some()) else {
            return Readiness::Available(i64::MAX);
        };
        let workload = self[index].workload.map(|workload| self[workload].object());
        match workload.map_or(0, |workload| workload.rollout.min_ready_seconds) {
            0 => Readiness::Available(now),
            min_ready_seconds => {
                self.set_timer(index, min_ready_seconds);
                Readiness::Ready(now)
            }
        }
    }

    /// Makes a starting pod ready, or a ready one available, unless it has gone meanwhile.
    pub(super) fn advance_readiness(&mut self, index: PodIndex) {
        let PodState::Bound { node, readiness } = self[index].state.clone() else { return };
        let readiness = match readiness {
            Readiness::NotReady => self.become_ready(index),
            Readiness::Ready(since) | Readiness::Available(since) => Readiness::Available(since),
        };
        self.set_state(index, PodState::Bound { node, readiness });
        self.agenda.due.extend(self[index].workload);
    }
}

//! The stages of one pod's life, and when it passes from one to the next.

use std::sync::Arc;

use plimsoll_model::Phase;

use super::Millis;
use super::admission::Refusal;
use super::observed::ObservedPod;

/// The exit codes of a process that ends by SIGTERM and by SIGKILL.
const TERMINATED: u8 = 143;
const KILLED: u8 = 137;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has yet to be admitted.
    #[default]
    Arrived,
    Rejected(Arc<Refusal>),
    Starting,
    Running,
    Ended {
        at: Millis,
        exit_code: u8,
        /// It ran past its `activeDeadlineSeconds`.
        is_overdue: bool,
    },
    /// It was given a final status by someone else, which stands.
    Closed,
}

impl Stage {
    pub(super) fn phase(&self) -> Phase {
        match self {
            Self::Arrived | Self::Starting => Phase::Pending,
            Self::Running => Phase::Running,
            Self::Ended { exit_code: 0, .. } => Phase::Succeeded,
            Self::Rejected(_) | Self::Ended { .. } | Self::Closed => Phase::Failed,
        }
    }

    pub(super) fn is_final(&self) -> bool {
        matches!(self, Self::Rejected(_) | Self::Ended { .. } | Self::Closed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Life {
    pub(super) stage: Stage,
    pub(super) admitted_at: Millis,
    pub(super) started_at: Option<Millis>,
    /// When its containers were asked to stop.
    pub(super) stopped_at: Option<Millis>,
}

impl Life {
    /// Moves on as far as `now` allows, and says when there will be more to do. `can_start` is asked once the pod is
    /// due to start.
    pub(super) fn advance(
        &mut self,
        pod: &ObservedPod,
        startup_delay: Millis,
        can_start: impl FnOnce() -> bool,
        now: Millis,
    ) -> Option<Millis> {
        if self.stage.is_final() {
            return None;
        }
        if pod.grace.is_some() {
            self.stopped_at.get_or_insert(now);
        }
        let starts_at = self.admitted_at.saturating_add(pod.script.startup_delay.unwrap_or(startup_delay));
        if self.stage == Stage::Starting && self.stopped_at.is_none() && starts_at <= now && can_start() {
            (self.stage, self.started_at) = (Stage::Running, Some(now));
        }
        let end = self.end(pod);
        if let Some((_, exit_code, is_overdue)) = end.filter(|(at, ..)| *at <= now) {
            self.stage = Stage::Ended { at: now, exit_code, is_overdue };
            return None;
        }
        let start = (self.stage == Stage::Starting && starts_at > now).then_some(starts_at);
        start.into_iter().chain(end.map(|(at, ..)| at)).min()
    }

    /// The first of the ends that await the pod: when, with what exit code, and whether it is the deadline.
    fn end(&self, pod: &ObservedPod) -> Option<(Millis, u8, bool)> {
        let finish = self.started_at.zip(pod.run_time);
        let finish = finish.map(|(at, run_time)| (at.saturating_add(run_time), pod.script.exit_code, false));
        let deadline = pod.deadline.filter(|_| self.stage != Stage::Arrived);
        let deadline = deadline.map(|limit| (self.admitted_at.saturating_add(limit), TERMINATED, true));
        let shutdown = self.stopped_at.zip(pod.grace).map(|(at, grace)| match pod.script.shutdown_delay {
            _ if self.started_at.is_none() => (at, KILLED, false),
            delay if delay > grace => (at.saturating_add(grace), KILLED, false),
            // A server stops cleanly, but a Job must not take interrupted work for done.
            delay => (at.saturating_add(delay), if pod.run_time.is_some() { TERMINATED } else { 0 }, false),
        });
        [finish, deadline, shutdown].into_iter().flatten().min_by_key(|(at, ..)| *at)
    }

    pub(super) fn has_ready_containers(&self, pod: &ObservedPod) -> bool {
        self.stage == Stage::Running && self.stopped_at.is_none() && !pod.script.is_unready
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// When and how a pod that was admitted at 0 and takes 10 to start ends, if it is deleted at `deleted_at`.
    fn end_of(mut pod: ObservedPod, deleted_at: Millis) -> (Millis, u8) {
        let mut life = Life { stage: Stage::Starting, ..Life::default() };
        let mut now = 0;
        loop {
            pod.grace = (now >= deleted_at).then_some(30);
            let next = life.advance(&pod, 10, || true, now);
            if let Stage::Ended { at, exit_code, .. } = life.stage {
                return (at, exit_code);
            }
            now = next.into_iter().chain((now < deleted_at).then_some(deleted_at)).min().unwrap();
        }
    }

    #[test]
    fn a_deleted_pod_takes_its_shutdown_delay_but_no_more_than_its_grace() {
        let mut pod = ObservedPod::default();
        assert_eq!(end_of(pod.clone(), 100), (100, 0));
        pod.script.shutdown_delay = 20;
        assert_eq!(end_of(pod.clone(), 100), (120, 0));
        assert_eq!(end_of(pod.clone(), 5), (5, KILLED));
        pod.script.shutdown_delay = Millis::MAX;
        assert_eq!(end_of(pod, 100), (130, KILLED));
    }

    #[test]
    fn work_succeeds_only_if_it_runs_to_its_end() {
        let job = ObservedPod { run_time: Some(50), ..ObservedPod::default() };
        assert_eq!(end_of(job.clone(), 100), (60, 0));
        assert_eq!(end_of(job.clone(), 40), (40, TERMINATED));
        assert_eq!(end_of(ObservedPod { deadline: Some(25), ..job }, 100), (25, TERMINATED));
    }
}

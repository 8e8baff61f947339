//! How much the sizer may do within a minute or an hour.

use std::collections::VecDeque;
use std::time::Duration;

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);

/// The limits for the whole cluster, and for each workload. A resize that restarts a container counts as an eviction.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The most pods that are resized in a minute.
    pub resizes_per_minute: usize,
    /// The same for one workload.
    pub workload_resizes_per_minute: usize,
    /// The most pods that are evicted in an hour.
    pub evictions_per_hour: usize,
    /// The same for one workload.
    pub workload_evictions_per_hour: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            resizes_per_minute: 1000,
            workload_resizes_per_minute: 200,
            evictions_per_hour: 60,
            workload_evictions_per_hour: 10,
        }
    }
}

/// What has lately been asked for.
#[derive(Default)]
pub(super) struct Recent {
    resizes: VecDeque<Duration>,
    evictions: VecDeque<Duration>,
}

#[derive(Clone, Copy)]
pub(super) enum Step {
    Resize,
    Eviction,
}

impl Limits {
    /// Whether there is room for one more step, in the cluster's limit and in the workload's.
    pub(super) fn allow(&self, step: Step, in_cluster: &mut Recent, in_workload: &mut Recent, now: Duration) -> bool {
        let [of_cluster, of_workload] = match step {
            Step::Resize => [self.resizes_per_minute, self.workload_resizes_per_minute],
            Step::Eviction => [self.evictions_per_hour, self.workload_evictions_per_hour],
        };
        in_cluster.of(step, now).len() < of_cluster && in_workload.of(step, now).len() < of_workload
    }
}

impl Recent {
    /// The times of the steps that still count.
    pub(super) fn of(&mut self, step: Step, now: Duration) -> &mut VecDeque<Duration> {
        let (times, period) = match step {
            Step::Resize => (&mut self.resizes, MINUTE),
            Step::Eviction => (&mut self.evictions, HOUR),
        };
        while times.pop_front_if(|time| *time + period <= now).is_some() {}
        times
    }
}

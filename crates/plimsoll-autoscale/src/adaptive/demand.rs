//! What a workload uses in all, what one pod can serve, and how long one takes to start.

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{CPU, MetricSpec, Pod, Str};

use crate::metric::MAX_LAG;
use crate::pods::unix;
use crate::{Evaluation, History, Observation, Row, Standing};

/// Shares of a CPU limit: the most that a pod is planned to use, and where it counts as held back.
const USABLE: f64 = 0.85;
const THROTTLED: f64 = 0.95;
/// A pod that seems to have taken longer may have been unready in between. Beyond the second, that is assumed.
const DOUBTFUL_STARTUP: Duration = Duration::from_secs(1800);
const MAX_STARTUP: Duration = Duration::from_secs(4 * 3600);
const ASSUMED_STARTUP: Duration = Duration::from_secs(60);

pub(crate) struct Demand {
    /// In millicores, as is the capacity.
    pub(super) milli: f64,
    /// Of one pod. It is above 0.
    pub(super) capacity: f64,
    pub(super) is_throttled: bool,
    /// When the newest sample ended.
    pub(super) newest: Duration,
}

impl Demand {
    /// With the place of its metric. `None` unless the autoscaler is adaptive and that metric has worked.
    pub(crate) fn measure(metrics: &[Evaluation], seen: &Observation<'_>, history: &History) -> Option<(usize, Self)> {
        let spec = &seen.autoscaler.spec;
        let (index, _) = spec.adaptive.and(spec.cpu_target())?;
        let Evaluation { rows, outcome } = metrics.get(index)?;
        let counted = outcome.as_ref().ok()?.arithmetic.first;
        let [mean, request] = [counted.sum, counted.requests].map(|it| it as f64 / f64::from(counted.n_pods));
        let with_pods = || rows.iter().zip(seen.pods).filter(|(row, _)| row.standing == Standing::Counted);
        let newest = with_pods().filter_map(|(row, _)| row.sample).max_by_key(|it| it.ends)?;

        // Pods that are not counted may still have borne load while the others were sampled.
        let share = |row: &Row| match (row.standing, row.ready_since, row.value) {
            (Standing::Counted, _, value) => value.unwrap_or(0) as f64,
            (Standing::Ignored, ..) | (_, None, _) => 0.0,
            // More than the others use is the work of starting.
            (Standing::Unready, _, Some(value)) => mean.min(value as f64),
            (_, Some(since), _) if since <= newest.begins => mean,
            _ => 0.0,
        };
        let age = seen.now.unix.saturating_sub(newest.begins.saturating_add(newest.ends) / 2).min(MAX_LAG);
        let n_removed = (-history.change_within(age, seen.now)).max(0);
        let milli = rows.iter().map(share).sum::<f64>() + mean * n_removed as f64;

        let container = match &spec.metrics[index] {
            MetricSpec::ContainerResource { container_resource: it } => Some(&it.container),
            _ => None,
        };
        let limit = with_pods().next().and_then(|(_, pod)| limit(pod, container)).unwrap_or(f64::INFINITY);
        let (capacity, is_throttled) = (request.min(USABLE * limit), mean >= THROTTLED * limit);
        (capacity > 0.0).then_some((index, Self { milli: milli.max(0.0), capacity, is_throttled, newest: newest.ends }))
    }
}

/// `None` if some container may use any amount.
fn limit(pod: &Pod, container: Option<&Str>) -> Option<f64> {
    let of = |it: &plimsoll_model::Resources| it.limits.get(CPU).map(|it| it.milli() as f64).filter(|it| *it > 0.0);
    let spec = &pod.spec;
    let running = spec.containers.iter().chain(spec.init_containers.iter().filter(|it| it.sidecar));
    let covered = running.filter(|it| container.is_none_or(|name| *name == it.name));
    of(&spec.resources).filter(|_| container.is_none()).or_else(|| covered.map(|it| of(&it.resources)).sum())
}

/// The median of the five newest pods that are ready.
pub(super) fn startup(pods: &[Arc<Pod>]) -> Duration {
    let timed = pods.iter().filter(|pod| pod.status.is_ready()).filter_map(|pod| {
        let (started, ready) = (unix(pod.status.start_time?), unix(pod.status.readiness?.since));
        Some((Reverse(started), ready.saturating_sub(started))).filter(|(_, taken)| *taken <= MAX_STARTUP)
    });
    let mut timed = Vec::from_iter(timed);
    timed.sort_unstable();
    // A long time is believed unless a pod that is no older was quick.
    let mut has_quick = false;
    timed.retain(|(_, taken)| {
        has_quick |= *taken <= DOUBTFUL_STARTUP;
        *taken <= DOUBTFUL_STARTUP || !has_quick
    });
    timed.truncate(5);
    timed.sort_unstable_by_key(|(_, taken)| *taken);
    timed.get(timed.len() / 2).map_or(ASSUMED_STARTUP, |(_, taken)| *taken)
}

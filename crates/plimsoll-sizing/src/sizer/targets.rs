//! The targets that stand. One is kept for as long as it is near enough to the advice, so that pods are seldom resized.

use std::time::Duration;

use plimsoll_load::{Resource, per_resource};
use plimsoll_model::{Str, VerticalStatus, amount_of};

use crate::histories::Histories;
use crate::recommend::Advice;
use crate::workload::WorkloadAdvice;

/// A target is not lowered until it has stood for this long.
const MIN_STAND: Duration = Duration::from_secs(38 * 60);

#[derive(Default)]
pub(super) struct Targets(Vec<(Str, [Option<Target>; 2])>);

#[derive(Clone, Copy)]
struct Target {
    request: i64,
    since: Duration,
}

impl Targets {
    /// The targets that an earlier process has published.
    pub(super) fn of_status(status: &VerticalStatus) -> Self {
        let of_container = |container: &plimsoll_model::ContainerRecommendation| {
            let targets = per_resource(|resource| {
                let request = amount_of(resource.name(), *container.uncapped_target.get(resource.name())?);
                Some(Target { request, since: Duration::ZERO })
            });
            (container.container_name.clone(), targets)
        };
        Self(status.containers.iter().map(of_container).collect())
    }

    /// Takes over the targets of the advice where the old ones are too far off, and puts the old ones into it elsewhere.
    pub(super) fn settle(&mut self, advice: &mut WorkloadAdvice, histories: &Histories, now: Duration) {
        self.0.retain(|(name, _)| advice.containers.iter().any(|container| container.name == *name));
        for container in &mut advice.containers {
            let place = self.0.iter().position(|(name, _)| *name == container.name).unwrap_or_else(|| {
                self.0.push((container.name.clone(), [None; 2]));
                self.0.len() - 1
            });
            for resource in Resource::ALL {
                let standing = &mut self.0[place].1[resource];
                let (Advice::Size(band), Some(history)) =
                    (&mut container.advice[resource], histories.get(container.id))
                else {
                    *standing = None;
                    continue;
                };
                let is_kept = |old: &Target| {
                    // A history of minutes is no reason to keep a target for half an hour.
                    let has_stood = old.since + MIN_STAND.min(history.covered(resource) / 4) <= now;
                    let may_fall = has_stood && history.is_fresh(resource, now);
                    old.request >= band.lower && (old.request <= band.upper || !may_fall)
                };
                let target = standing.filter(is_kept).unwrap_or(Target { request: band.target, since: now });
                band.target = target.request;
                band.upper = band.upper.max(target.request);
                *standing = Some(target);
            }
        }
    }
}

//! One decision, with all that led to it.

use plimsoll_model::{Key, SelectorError, Str};

use crate::limits::PASS;
use crate::{Evaluation, History, Limit, Observation, Outlook, Sizing, adaptive, metric};

#[derive(Clone, Debug, PartialEq)]
pub struct Decision {
    /// The size that the target had.
    pub current: u32,
    /// One for each metric, or none if the verdict needed none.
    pub metrics: Vec<Evaluation>,
    pub verdict: Verdict,
    /// Only in the adaptive mode, and while its metric works.
    pub outlook: Option<Outlook>,
    pub is_dry_run: bool,
    /// Someone has just undone a rescale. Such a tug of war goes no faster than with Kubernetes' controller.
    pub is_contested: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Stopped(Obstacle),
    /// Someone has scaled the target to zero.
    Disabled,
    /// The target is outside the bounds, and goes to this one.
    OutOfBounds(u32),
    /// Every metric failed, or one did and the others ask for less.
    Unknown,
    Sized(Sizing),
}

/// What keeps an autoscaler from looking at its metrics.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The spec has a value that cannot be used.
    InvalidSpec(Str),
    /// The target's scale cannot be read, for this reason.
    NoScale(Str),
    /// The HorizontalPodAutoscaler of this name has the same target.
    StandingAside(Str),
    NoSelector,
    InvalidSelector(SelectorError),
    /// All these, itself included, select some of the pods.
    Ambiguous {
        selector: Str,
        autoscalers: Vec<Key>,
    },
}

impl Decision {
    /// The size that the target should have. `None` if that cannot be told.
    pub fn desired(&self) -> Option<u32> {
        match &self.verdict {
            Verdict::Stopped(_) | Verdict::Unknown => None,
            Verdict::Disabled => Some(0),
            Verdict::OutOfBounds(bound) => Some(*bound),
            Verdict::Sized(sizing) => Some(sizing.replicas),
        }
    }

    /// The size to write to the target, if any.
    pub fn rescale(&self) -> Option<u32> {
        self.desired().filter(|size| *size != self.current && !self.is_dry_run && !self.is_contested)
    }
}

pub fn decide(seen: &Observation<'_>, history: &History) -> Decision {
    let (spec, current) = (&seen.autoscaler.spec, seen.scale.replicas);
    let (mut metrics, mut outlook) = (Vec::new(), None);
    let verdict = match seen.obstacle {
        Some(it @ (Obstacle::NoScale(_) | Obstacle::InvalidSpec(_) | Obstacle::StandingAside(_))) => {
            Verdict::Stopped(it.clone())
        }
        _ if current == 0 && spec.min_replicas > 0 => Verdict::Disabled,
        _ if current > spec.max_replicas => Verdict::OutOfBounds(spec.max_replicas),
        _ if current < spec.min_replicas => Verdict::OutOfBounds(spec.min_replicas),
        Some(obstacle) => Verdict::Stopped(obstacle.clone()),
        None => {
            metrics.extend((0..spec.metrics.len()).map(|index| metric::evaluate(index, seen, history)));
            outlook = adaptive::adapt(&mut metrics, seen, history);
            size(&metrics, seen, history).map_or(Verdict::Unknown, Verdict::Sized)
        }
    };
    Decision {
        current,
        metrics,
        verdict,
        outlook,
        is_dry_run: spec.dry_run,
        is_contested: history.was_overruled_within(PASS, seen),
    }
}

fn size(metrics: &[Evaluation], seen: &Observation<'_>, history: &History) -> Option<Sizing> {
    let current = seen.scale.replicas;
    let proposals = || metrics.iter().enumerate().filter_map(|(i, it)| Some((i, it.outcome.as_ref().ok()?)));
    // The first wins a tie, except at zero.
    let (metric, winner) = proposals()
        .reduce(|best, next| if best.1.replicas == 0 || next.1.replicas > best.1.replicas { next } else { best })?;
    let incautious = proposals().map(|(_, it)| it.planned.unwrap_or(it.arithmetic.replicas)).max()?;
    if proposals().count() < metrics.len() && incautious < current {
        return None;
    }
    let sizing = Sizing::new(metric, winner.replicas, incautious, seen, history);
    if sizing.replicas != current && !proposals().any(|(_, it)| it.is_fresh) {
        return Some(Sizing { replicas: current, limit: Some(Limit::NoNewSample), ..sizing });
    }
    Some(sizing)
}

//! One autoscaler seen from outside, by someone who has its status but not its history.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::{Autoscaler, AutoscalerStatus, Pod, Str};

use crate::{Decision, Event, History, Now, Observation, Obstacle, Roster, Samples, Scale, Settings, decide, report};

#[derive(Clone, Debug)]
pub struct Situation {
    pub autoscaler: Arc<Autoscaler>,
    pub scale: Scale,
    pub pods: Vec<Arc<Pod>>,
    pub obstacle: Option<Obstacle>,
    pub samples: Samples,
    /// Since the Unix epoch.
    pub now: Duration,
}

pub struct Explanation {
    pub decision: Decision,
    /// What the decision would write.
    pub status: AutoscalerStatus,
    pub events: Vec<Event>,
}

impl Situation {
    /// Picks the autoscaler's pods among `pods`. `others` are the other autoscalers, with their targets' scales if known.
    pub fn new<'a>(
        (autoscaler, scale): (Arc<Autoscaler>, Result<Scale, Str>),
        others: impl IntoIterator<Item = (Arc<Autoscaler>, Option<Scale>)>,
        pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    ) -> Self {
        let mut roster = Roster::default();
        pods.into_iter().for_each(|pod| _ = roster.set_pod(pod));
        for (autoscaler, scale) in others.into_iter().chain([(autoscaler.clone(), scale.clone().ok())]) {
            roster.set_autoscaler(&autoscaler);
            roster.set_selector(&(autoscaler.kind, autoscaler.meta.key()), scale.and_then(|it| it.selector().ok()));
        }
        let id = (autoscaler.kind, autoscaler.meta.key());
        let obstacle =
            scale.as_ref().map_or_else(|it| Some(Obstacle::NoScale(it.clone())), |it| roster.obstacle(&id, it));
        let (pods, scale) = (roster.pods(&id), scale.unwrap_or_default());
        Self { autoscaler, scale, pods, obstacle, samples: Samples::default(), now: Duration::ZERO }
    }

    pub fn explain(&self, settings: &Settings) -> Explanation {
        let Self { autoscaler, scale, pods, obstacle, samples, now } = self;
        let now = Now { unix: *now, steady: Duration::ZERO };
        let seen = Observation { autoscaler, scale, pods, samples, obstacle: obstacle.as_ref(), settings, now };
        let decision = decide(&seen, &History::inferred(autoscaler, scale.replicas, now));
        let (status, events) = report(&seen, &decision, None, &AutoscalerStatus::default());
        Explanation { decision, status, events }
    }
}

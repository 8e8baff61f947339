//! What one pass has made of one VerticalPodAutoscaler, and the status that says so.

use std::sync::Arc;

use plimsoll_cluster::{WorkloadId, WorkloadIndex};
use plimsoll_load::Resource;
use plimsoll_model::{
    Condition, ContainerRecommendation, Str, Time, VerticalPodAutoscaler, VerticalStatus, format_str, quantity_of,
};

use super::Action;
use crate::recommend::{Advice, Lack};
use crate::sizes::Sizes;
use crate::workload::{ContainerAdvice, WorkloadAdvice};

/// The outcome of a pass for one VerticalPodAutoscaler.
pub struct Report {
    /// The autoscaler that it is about.
    pub autoscaler: Arc<VerticalPodAutoscaler>,
    /// Its target, or why it has none that can be sized.
    pub workload: Result<WorkloadIndex, Unsupported>,
    /// What the containers should request.
    pub advice: WorkloadAdvice,
    /// What the target's new pods are to be given, if anything.
    pub for_new_pods: Option<Arc<Sizes>>,
    /// What to do, in this order.
    pub actions: Vec<Action>,
    /// Why some pods do not have their size.
    pub holds: Vec<Hold>,
    pub(super) has_pods: bool,
}

/// Why a VerticalPodAutoscaler cannot be served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unsupported {
    /// The cluster has neither its target nor any pod of that.
    NoTarget,
    /// Its target has this owner.
    NotTopmost(WorkloadId),
    /// The older autoscaler of this name has the same target.
    Taken(Str),
    /// The pods have `spec.resources`.
    PodLevelResources,
}

/// Why a pod is not given its size.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Kubernetes' own updater is in charge of the pods.
    StockUpdater,
    /// The pods request nothing.
    BestEffort,
    /// This autoscaler's target depends on the request, and cannot be restated.
    Autoscaler(WorkloadId),
    /// The API server would refuse the size, with this message.
    Refused(String),
    /// The pod's node has too little of this resource.
    NoRoom(Str),
    /// The cluster or the node cannot resize the pod in place.
    NotInPlace,
    /// A container is down after an OOM kill, and needs a higher limit.
    Down,
    /// No node has room for the size.
    FitsNowhere,
    /// Too few of the other pods are ready.
    NoOtherReadyPod,
    /// A disruption budget allows no eviction.
    Budget,
    /// The pod asks not to be evicted.
    OptedOut,
    /// The autoscaler's `evictionRequirements` are not met.
    EvictionRequirements,
    /// Nothing would size the replacement.
    NoWebhook,
    /// One of the [`Limits`](super::Limits) has been reached.
    RateLimit,
}

impl Report {
    pub(super) fn new(autoscaler: Arc<VerticalPodAutoscaler>, workload: Result<WorkloadIndex, Unsupported>) -> Self {
        Self {
            autoscaler,
            workload,
            advice: WorkloadAdvice::default(),
            for_new_pods: None,
            actions: Vec::new(),
            holds: Vec::new(),
            has_pods: false,
        }
    }

    pub(super) fn hold(&mut self, hold: Hold) {
        if !self.holds.contains(&hold) {
            self.holds.push(hold);
        }
    }

    /// The status that the autoscaler should have. It stays the same while no target and no obstacle changes.
    pub fn status(&self, now: Time) -> VerticalStatus {
        let old = &self.autoscaler.status;
        let containers: Vec<_> = self.advice.containers.iter().filter_map(|it| recommendation(it, old)).collect();
        let mut conditions = Vec::new();
        let mut add = |kind: &str, status: bool, reason: &str, message: Str| {
            let unchanged = old.conditions.iter().find(|old| old.r#type == kind && old.status == status);
            let last_transition_time = unchanged.map_or(now, |old| old.last_transition_time);
            conditions.push(Condition {
                r#type: kind.into(),
                status,
                last_transition_time,
                reason: reason.into(),
                message,
            });
        };
        match (&self.workload, self.first_lack()) {
            (Err(problem), _) => {
                add("ConfigUnsupported", true, "UnsupportedTarget", format_str!("{problem}"));
                add("RecommendationProvided", false, "UnsupportedTarget", Str::default());
            }
            (Ok(_), Some((name, resource, mut lack))) => {
                // The message counts whole steps, so that it does not cost a write in each pass.
                if let Lack::Length { covered, needed } = &mut lack {
                    let step = (*needed / 24).as_secs().max(60);
                    *covered = std::time::Duration::from_secs(covered.as_secs() / step * step);
                }
                let message = format_str!("for the {} of the container {name} {lack}", resource.name());
                add("RecommendationProvided", !containers.is_empty(), "TooLittleHistory", message);
            }
            (Ok(_), None) => add("RecommendationProvided", !containers.is_empty(), "", Str::default()),
        }
        if !self.has_pods && !matches!(self.workload, Err(Unsupported::Taken(_) | Unsupported::PodLevelResources)) {
            add("NoPodsMatched", true, "NoPodsMatched", "No pods match this VPA object".into());
        }
        if !self.holds.is_empty() {
            let reasons: Vec<String> = self.holds.iter().map(Hold::to_string).collect();
            add("UpdateBlocked", true, "Held", reasons.join("; ").into());
        }
        VerticalStatus { observed_generation: self.autoscaler.generation, containers, conditions }
    }

    fn first_lack(&self) -> Option<(&Str, Resource, Lack)> {
        self.advice.containers.iter().find_map(|container| {
            let lack_of = |resource: Resource| match container.advice[resource] {
                Advice::Unknown(lack) if container.bounds[resource].is_some() => {
                    Some((&container.name, resource, lack))
                }
                _ => None,
            };
            Resource::ALL.into_iter().find_map(lack_of)
        })
    }
}

fn recommendation(container: &ContainerAdvice, old: &VerticalStatus) -> Option<ContainerRecommendation> {
    let mut new = ContainerRecommendation { container_name: container.name.clone(), ..Default::default() };
    for resource in Resource::ALL {
        let (lower, target, upper) = match container.advice[resource] {
            Advice::Size(band) => (band.lower, band.target, band.upper),
            Advice::AtLeast(bytes) => {
                let bytes = bytes.max(container.written[resource].request);
                (bytes, bytes, bytes)
            }
            Advice::Unknown(_) => continue,
        };
        let name = resource.name();
        for (list, request) in [(&mut new.lower_bound, lower), (&mut new.target, target), (&mut new.upper_bound, upper)]
        {
            if let Some(size) = container.fitted(resource, request) {
                list.insert(name.into(), quantity_of(name, size.request));
                new.uncapped_target.insert(name.into(), quantity_of(name, target));
            }
        }
    }
    // The bounds move with each sample, and are written only along with a new target.
    let has_same_targets = |old: &&ContainerRecommendation| {
        old.container_name == new.container_name
            && old.target == new.target
            && old.uncapped_target == new.uncapped_target
    };
    let recommendation = old.containers.iter().find(has_same_targets).cloned().unwrap_or(new);
    (!recommendation.target.is_empty()).then_some(recommendation)
}

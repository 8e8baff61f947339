//! The sizer's reasons in words, for statuses, events and the log.

use std::fmt;
use std::time::Duration;

use plimsoll_load::Resource;
use plimsoll_model::{PodSpec, quantity_of};

use crate::bounds::Size;
use crate::recommend::Lack;
use crate::sizer::{Hold, Unsupported};

fn span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

impl fmt::Display for Lack {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Length { covered, needed } => {
                let covered = if covered.is_zero() { "no".into() } else { format!("{} of", span(covered)) };
                write!(out, "there is {covered} history, and a size needs {}", span(needed))
            }
            Self::RecentSamples => write!(out, "the history ends over a day ago"),
        }
    }
}

impl fmt::Display for Unsupported {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoTarget => write!(out, "the targetRef names no workload that is known"),
            Self::NotTopmost(owner) => write!(out, "the target belongs to {owner}, which the targetRef should name"),
            Self::Taken(name) => write!(out, "the older VerticalPodAutoscaler {name} has the same target"),
            Self::PodLevelResources => write!(out, "the pods have resources of their own, which are not sized"),
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StockUpdater => write!(out, "the stock vpa-updater runs, so Plimsoll only recommends"),
            Self::BestEffort => write!(out, "the pods request nothing, and a request would change their QoS class"),
            Self::Autoscaler(id) => write!(out, "{id} has a utilization target, which a new request would move"),
            Self::Refused(message) => write!(out, "the API server would refuse the size: {message}"),
            Self::NoRoom(resource) => write!(out, "the pod's node has too little {resource} free"),
            Self::NotInPlace => write!(out, "the pod cannot be resized in place, and the update mode evicts none"),
            Self::Down => write!(out, "a killed container can get a higher limit only while it runs, or in a new pod"),
            Self::FitsNowhere => write!(out, "no node has room for a pod of the new size"),
            Self::NoOtherReadyPod => write!(out, "too few of the workload's other pods are ready to disrupt one"),
            Self::Budget => write!(out, "a disruption budget allows no eviction"),
            Self::OptedOut => write!(out, "an annotation asks for the pod not to be evicted"),
            Self::EvictionRequirements => write!(out, "the evictionRequirements are not met"),
            Self::NoWebhook => write!(out, "the webhook is not installed, so a replacement would get the old size"),
            Self::RateLimit => write!(out, "the limit on resizes or evictions has been reached"),
        }
    }
}

/// Says which requests differ between two specs, as in `app: cpu 500m to 250m`.
pub fn describe_resize(old: &PodSpec, new: &PodSpec) -> String {
    let mut changes = Vec::new();
    for (old, new) in old.all_containers().zip(new.all_containers()) {
        for resource in Resource::ALL {
            let name = resource.name();
            let [from, to] = [old, new].map(|it| quantity_of(name, Size::of(&it.resources, resource).request));
            if from != to {
                changes.push(format!("{}: {name} {from} to {to}", old.name));
            }
        }
    }
    changes.join(", ")
}

//! The rebalancer's reasons in words, for answers, events and the log.

use std::fmt;

use crate::plan::{Goal, Held, Hold, Pause};
use crate::progress::Ending;

impl fmt::Display for Goal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NodeAffinity => write!(out, "its node no longer meets its node selector or affinity"),
            Self::PodAffinity => write!(out, "its pod affinity or anti-affinity no longer holds"),
            Self::Spread(key) => write!(out, "its spread over {key} is beyond maxSkew"),
            Self::Empty => write!(out, "its node is to be emptied"),
            Self::Cool(resource, percent) => write!(out, "its node is hot, at {percent}% of its {}", resource.name()),
        }
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bare => write!(out, "it has no controller to replace it"),
            Self::BelongsToNode => write!(out, "it is a DaemonSet's or a static pod"),
            Self::Job => write!(out, "it is a Job's pod, and would lose its work"),
            Self::UnknownController(owner) => write!(out, "how {owner} replaces a pod is not known"),
            Self::OnlyReadyPod => write!(out, "its workload has no other ready pod"),
            Self::LocalData => write!(out, "it has local data, in an emptyDir or a hostPath volume"),
            Self::EphemeralVolume => write!(out, "it has an ephemeral volume, which would be deleted"),
            Self::Devices => write!(out, "it has device claims, which cannot be held for a replacement"),
            Self::Rolling => write!(out, "its workload is rolling out"),
            Self::Scaling => write!(out, "its workload is scaling, or has pods that are not ready"),
            Self::Resizing => write!(out, "it is being resized"),
            Self::OptedOut => write!(out, "an annotation asks for it not to be evicted"),
            Self::Critical => write!(out, "it has a system-critical priority"),
            Self::Excluded => write!(out, "the policy excludes its namespace"),
            Self::Budget => write!(out, "a disruption budget allows no eviction"),
            Self::Refused(message) => write!(out, "the API server would refuse its replacement: {message}"),
            Self::NoBetterNode => write!(out, "no node with room for it would be better"),
            Self::SparesNode => write!(out, "the better nodes are left for a node autoscaler to remove"),
            Self::UnknownScheduler(name) => write!(out, "where {name} would put its replacement is not known"),
            Self::OtherScheduler(name) => write!(out, "{name} might put its replacement on a node that is no better"),
            Self::HarmsOthers => write!(out, "moving it would break an affinity or a spread"),
            Self::NodeStays(pod) => write!(out, "the pod {pod} cannot leave that node"),
            Self::Busy => write!(out, "its workload or its node has a move under way"),
            Self::Limit => write!(out, "the policy's limits do not allow so many moves"),
        }
    }
}

impl fmt::Display for Held {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}, but {}", self.goal, self.hold)
    }
}

impl fmt::Display for Pause {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ReplacementFailed => {
                write!(out, "a replacement has failed within the last hour; delete its Move to go on sooner")
            }
            Self::StaleUsage(count, total) => write!(out, "usage is stale or missing on {count} of {total} nodes"),
            Self::UnhealthyNodes(count, total) => write!(out, "{count} of {total} nodes are not ready"),
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready(pod, node) => write!(out, "the replacement {pod} is ready on {node}"),
            Self::NotHeld => write!(out, "no scheduler has held the room, so the pod stays"),
            Self::PodChanged => write!(out, "the pod or its workload has changed, so it was not evicted"),
            Self::NotEvicted => write!(out, "the eviction was not granted in time, so the pod stays"),
            Self::ScaledDown => write!(out, "the workload has been scaled down, so no replacement is needed"),
            Self::NoReplacement => write!(out, "no replacement has come, and the room is given up"),
            Self::NotReady(pod) => write!(out, "the replacement {pod} has not become ready in time"),
        }
    }
}

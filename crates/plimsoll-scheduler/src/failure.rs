//! Why a pod stays Pending, as data. Displayed, it is kube-scheduler's text.

use std::fmt;
use std::sync::Arc;

use plimsoll_model::{Selector, Shared, Str};

use crate::sieve::Fallen;
use crate::{NodeId, Plugin, PodId};

/// Why a node cannot take a pod.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Reason {
    Unschedulable,
    NodeName,
    NodeOs,
    WindowsBuild,
    Taint,
    /// The pod's affinity names other nodes, so this one was not filtered at all.
    NotNamed,
    EnforcedAffinity,
    NodeAffinity,
    Ports,
    TooManyPods,
    Insufficient(Str),
    Disk,
    ReadWriteOncePod,
    VolumeCount,
    VolumeAffinity,
    NoVolume,
    NoStorage,
    VolumeMissing,
    VolumeZone,
    SpreadLabel,
    Spread,
    PodAffinity,
    PodAntiAffinity,
    ExistingAntiAffinity,
    /// LoadAware's hard limit on this resource.
    LoadLimit(Str),
    /// Dynamic's limit on a metric, with the node's name.
    Overloaded(Arc<(Str, Str)>),
    /// In a registered plugin's own words.
    Registered(Str),
    PreemptionNotHelpful,
    NoVictims,
}

impl Reason {
    pub(crate) fn is_about_storage(&self) -> bool {
        use Reason::*;
        matches!(
            self,
            ReadWriteOncePod | VolumeCount | VolumeAffinity | NoVolume | NoStorage | VolumeMissing | VolumeZone
        )
    }

    pub(crate) fn eviction_may_help(&self) -> bool {
        use Reason::*;
        matches!(
            self,
            Ports
                | TooManyPods
                | Insufficient(_)
                | Disk
                | ReadWriteOncePod
                | VolumeCount
                | Spread
                | PodAntiAffinity
                | ExistingAntiAffinity
                // It cannot, but Crane says that it may, and that shows in the message.
                | Overloaded(_)
        )
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unschedulable => "node(s) were unschedulable",
            Self::NodeName => "node(s) didn't match the requested node name",
            Self::NodeOs => "node(s) didn't match the pod's operating system",
            Self::WindowsBuild => "node(s) didn't match the Windows build of the pod's images",
            Self::Taint => "node(s) had untolerated taint(s)",
            Self::NotNamed => "node(s) didn't satisfy plugin(s) [NodeAffinity]",
            Self::EnforcedAffinity => "node(s) didn't match scheduler-enforced node affinity",
            Self::NodeAffinity => "node(s) didn't match Pod's node affinity/selector",
            Self::Ports => "node(s) didn't have free ports for the requested pod ports",
            Self::TooManyPods => "Too many pods",
            Self::Insufficient(resource) => return write!(f, "Insufficient {resource}"),
            Self::Disk => "node(s) had no available disk",
            Self::ReadWriteOncePod => {
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
            }
            Self::VolumeCount => "node(s) exceed max volume count",
            Self::VolumeAffinity => "node(s) didn't match PersistentVolume's node affinity",
            Self::NoVolume => "node(s) didn't find available persistent volumes to bind",
            Self::NoStorage => "node(s) did not have enough free storage",
            Self::VolumeMissing => "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)",
            Self::VolumeZone => "node(s) had no available volume zone",
            Self::SpreadLabel => "node(s) didn't match pod topology spread constraints (missing required label)",
            Self::Spread => "node(s) didn't match pod topology spread constraints",
            Self::PodAffinity => "node(s) didn't match pod affinity rules",
            Self::PodAntiAffinity => "node(s) didn't match pod anti-affinity rules",
            Self::ExistingAntiAffinity => "node(s) didn't satisfy existing pods anti-affinity rules",
            Self::LoadLimit(resource) => return write!(f, "node(s) would exceed the {resource} load limit"),
            Self::Overloaded(names) => return write!(f, "Load[{}] of node[{}] is too high", names.0, names.1),
            Self::Registered(words) => words,
            Self::PreemptionNotHelpful => "Preemption is not helpful for scheduling",
            Self::NoVictims => "No preemption victims found for incoming pod",
        })
    }
}

/// How many nodes gave each reason. A node can give several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rejections {
    pub n_nodes: usize,
    pub counts: Vec<(Reason, usize)>,
}

impl Rejections {
    pub(crate) fn add(&mut self, reason: &Reason, count: usize) {
        match self.counts.binary_search_by(|(other, _)| other.cmp(reason)) {
            Ok(i) => self.counts[i].1 += count,
            Err(i) if count > 0 => self.counts.insert(i, (reason.clone(), count)),
            Err(_) => {}
        }
    }

    pub(crate) fn add_all(&mut self, fallen: &[Fallen]) {
        fallen.iter().for_each(|fallen| self.add(&fallen.reason, fallen.nodes.len()));
    }
}

impl fmt::Display for Rejections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        // As text, so "10 x" comes before "2 y", as it does in kube-scheduler.
        parts.sort();
        write!(f, "0/{} nodes are available: {}.", self.n_nodes, parts.join(", "))
    }
}

/// What evicting pods of lower priority would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preemption {
    /// The profile does not preempt.
    Disabled,
    PolicyNever,
    /// Earlier victims are still terminating on the nominated node.
    AwaitingVictims,
    Useless(Rejections),
    /// The pod fits on `node` once these are gone, most important first.
    Evict {
        node: NodeId,
        victims: Vec<PodId>,
        n_budget_violations: usize,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    NoNodes,
    /// No profile has the pod's `schedulerName`.
    UnknownScheduler(Str),
    Gated(Vec<Str>),
    /// The pod has these dynamic resource claims, which Plimsoll cannot allocate.
    NeedsResourceClaims(Vec<Str>),
    /// The extender at this address would have a say, and Plimsoll does not call extenders.
    NeedsExtender(Str),
    /// A plugin refused the pod before it looked at any node.
    Refused {
        n_nodes: usize,
        plugin: Plugin,
        message: String,
    },
    Unfit {
        rejections: Rejections,
        preemption: Preemption,
        /// Placing a pod that one of these selects could make this one fit.
        awaits: Shared<Vec<Selector>>,
    },
}

impl Failure {
    /// The pod needs something that Plimsoll lacks, whatever the cluster is like.
    pub(crate) fn is_unsupported(&self) -> bool {
        matches!(self, Self::UnknownScheduler(_) | Self::NeedsResourceClaims(_) | Self::NeedsExtender(_))
    }

    /// The plugin that stopped the pod, where a single one did.
    pub fn plugin(&self) -> Option<Plugin> {
        match self {
            Self::Gated(_) => Some(Plugin::SchedulingGates),
            Self::NeedsResourceClaims(_) => Some(Plugin::DynamicResources),
            Self::Refused { plugin, .. } => Some(*plugin),
            _ => None,
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoNodes => f.write_str("no nodes available to schedule pods"),
            Self::UnknownScheduler(name) => write!(f, "no scheduler profile is named \"{name}\""),
            Self::Gated(gates) => write!(f, "waiting for scheduling gates: [{}]", gates.join(" ")),
            Self::NeedsResourceClaims(claims) => {
                write!(
                    f,
                    "dynamic resource claims are not supported: the pod has resourceClaims [{}]",
                    claims.join(" ")
                )
            }
            Self::NeedsExtender(url) => {
                write!(f, "scheduler extenders are not supported: the pod needs the one at {url}")
            }
            Self::Refused { n_nodes, message, .. } => write!(f, "0/{n_nodes} nodes are available: {message}."),
            Self::Unfit { rejections, preemption, .. } => match preemption {
                Preemption::Disabled | Preemption::Evict { .. } => write!(f, "{rejections}"),
                Preemption::PolicyNever => {
                    write!(f, "{rejections} preemption: not eligible due to preemptionPolicy=Never.")
                }
                Preemption::AwaitingVictims => {
                    write!(f, "{rejections} preemption: not eligible due to a terminating pod on the nominated node.")
                }
                Preemption::Useless(still) => write!(f, "{rejections} preemption: {still}"),
            },
        }
    }
}

//! Why a pod stays Pending, as data. Displayed, it is kube-scheduler's text.
//!
//! Upstream: `FitError` in `pkg/scheduler/framework/types.go`.

use std::fmt;
use std::sync::Arc;

use plimsoll_model::{ResourceClaim, Selector, Shared, Str};

use crate::plugins::{Plugin, Reason};
use crate::sets::NodeId;
use crate::state::PodId;

/// Why a pod stays Pending.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The cluster has no nodes.
    NoNodes,
    /// No profile has this name, which is the pod's `schedulerName`.
    UnknownScheduler(Str),
    /// A dump shows a pod that this scheduler has not looked at. The engine never gives this itself.
    Untouched {
        /// The pod's `schedulerName`.
        scheduler: Str,
        /// For how long that pod has waited.
        seconds: i64,
    },
    /// The pod has the scheduling gates with these names.
    Gated(Vec<Str>),
    /// A plugin keeps the pod out of the queue. kube-scheduler writes nothing on such a pod.
    Held {
        /// The plugin that holds the pod.
        plugin: Plugin,
        /// What it waits for.
        reason: Reason,
    },
    /// The API server refuses a claim for one of the pod's templates, in these words. The engine never gives this itself.
    ClaimRefused(Str),
    /// The pod has this field, which bears on where it goes and which Plimsoll does not model.
    Unmodelled(&'static str),
    /// The extender at this address would have a say, and only `run` calls extenders.
    NeedsExtender(Str),
    /// A filter has failed on some node, which ends the attempt.
    PluginError {
        /// The plugin that has failed.
        plugin: Plugin,
        /// What has gone wrong.
        reason: Reason,
    },
    /// A plugin has refused the pod as a whole: before any node was looked at, or at Reserve or Permit.
    Refused {
        /// How many nodes the cluster has.
        n_nodes: usize,
        /// The plugin that has refused the pod.
        plugin: Plugin,
        /// Why the plugin has refused the pod.
        reason: Reason,
        /// What preemption has said to that, if it was asked.
        preemption: Preemption,
    },
    /// Every node has been rejected.
    Unfit {
        /// The reasons for which the nodes were rejected.
        rejections: Rejections,
        /// What evicting pods of lower priority would do.
        preemption: Preemption,
        /// Placing a pod that one of these selects could make this one fit.
        awaits: Shared<Vec<Selector>>,
        /// The millicores and the bytes of memory that must be free on a node for the pod.
        needs: [i64; 2],
        /// The claims whose devices are of no use to the pod. It may fit once it has let go of them.
        claims_to_release: Vec<Arc<ResourceClaim>>,
    },
}

impl Failure {
    /// The failure of a pod that a plugin keeps out of the queue.
    pub(crate) fn held(plugin: Plugin, reason: Reason) -> Self {
        match reason {
            Reason::Gated(gates) => Self::Gated(gates),
            reason => Self::Held { plugin, reason },
        }
    }

    /// Whether the pod needs something that Plimsoll lacks, whatever the cluster is like.
    pub fn is_unsupported(&self) -> bool {
        matches!(
            self,
            Self::UnknownScheduler(_)
                | Self::Unmodelled(_)
                | Self::NeedsExtender(_)
                | Self::PluginError { reason: Reason::SelectorUnsupported(_), .. }
        )
    }

    /// Whether another node would not help, so that a node autoscaler should add none.
    pub(crate) fn is_error(&self) -> bool {
        self.is_unsupported() || matches!(self, Self::PluginError { .. })
    }

    /// The plugin that stopped the pod, where a single one did.
    pub fn plugin(&self) -> Option<Plugin> {
        match self {
            Self::Gated(_) => Some(Plugin::SchedulingGates),
            Self::ClaimRefused(_) => Some(Plugin::DynamicResources),
            Self::Held { plugin, .. } | Self::PluginError { plugin, .. } | Self::Refused { plugin, .. } => {
                Some(*plugin)
            }
            Self::NoNodes
            | Self::UnknownScheduler(_)
            | Self::Untouched { .. }
            | Self::Unmodelled(_)
            | Self::NeedsExtender(_)
            | Self::Unfit { .. } => None,
        }
    }

    /// The claims that the pod should let go of before it is tried again.
    pub fn claims_to_release(&self) -> &[Arc<ResourceClaim>] {
        if let Self::Unfit { claims_to_release, .. } = self { claims_to_release } else { &[] }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoNodes => f.write_str("no nodes available to schedule pods"),
            Self::UnknownScheduler(name) => write!(f, "no scheduler profile is named \"{name}\""),
            Self::Untouched { scheduler, seconds } => {
                let minutes = seconds / 60;
                write!(
                    f,
                    "no scheduler has touched a pod for \"{scheduler}\" in {minutes} minutes: it may not be running"
                )
            }
            Self::Gated(gates) => Reason::Gated(gates.clone()).fmt(f),
            Self::Held { reason, .. } => reason.fmt(f),
            Self::ClaimRefused(message) => write!(f, "its ResourceClaim cannot be created: {message}"),
            Self::Unmodelled(field) => write!(f, "Plimsoll does not model the pod's {field}, and so does not place it"),
            Self::NeedsExtender(url) => write!(f, "the extender at {url} has a say, and only `plimsoll run` calls it"),
            Self::PluginError { plugin, reason } => write!(f, "running \"{plugin}\" filter plugin: {reason}"),
            Self::Refused { n_nodes, reason, preemption, .. } => {
                write!(f, "0/{n_nodes} nodes are available: {reason}.")?;
                preemption.write(f, " ")
            }
            Self::Unfit { rejections, preemption, claims_to_release, .. } => {
                rejections.fmt(f)?;
                let Some(claim) = claims_to_release.first() else { return preemption.write(f, " ") };
                let deed = if claim.is_for_extended_resources { "deletion" } else { "deallocation" };
                write!(f, " {deed} of ResourceClaim completed")?;
                preemption.write(f, ", ")
            }
        }
    }
}

/// How many nodes were rejected for each reason. A node can have several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rejections {
    /// How many nodes the cluster has.
    pub n_nodes: usize,
    /// Each reason that was given, in the order of the reasons, with its number of nodes.
    pub counts: Vec<(Reason, usize)>,
}

impl Rejections {
    /// No rejections yet, in a cluster with so many nodes.
    pub(crate) fn among(n_nodes: usize) -> Self {
        Self { n_nodes, counts: Vec::new() }
    }

    pub(crate) fn add(&mut self, reason: &Reason, n_nodes: usize) {
        match self.counts.binary_search_by(|(other, _)| other.cmp(reason)) {
            Ok(position) => self.counts[position].1 += n_nodes,
            Err(position) if n_nodes > 0 => self.counts.insert(position, (reason.clone(), n_nodes)),
            Err(_) => {}
        }
    }

    pub(crate) fn reasons(&self) -> impl Iterator<Item = &Reason> {
        self.counts.iter().map(|(reason, _)| reason)
    }
}

impl fmt::Display for Rejections {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts: Vec<_> = self.counts.iter().map(|(reason, count)| format!("{count} {reason}")).collect();
        // As text, so "10 x" comes before "2 y", as it does in kube-scheduler.
        parts.sort();
        write!(f, "0/{} nodes are available:", self.n_nodes)?;
        if parts.is_empty() { Ok(()) } else { write!(f, " {}.", parts.join(", ")) }
    }
}

/// What evicting pods of lower priority would do for a pod that fits no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Preemption {
    /// The pod's profile does not preempt.
    Disabled,
    /// The pod has `preemptionPolicy: Never`.
    PolicyNever,
    /// The pod's earlier victims are still terminating on its nominated node.
    AwaitingVictims,
    /// No eviction would help, for these reasons.
    Useless(Rejections),
    /// The pod fits on a node once some pods are gone from it.
    Evict {
        /// The node on which the eviction disrupts least.
        node: NodeId,
        /// The pods to evict, most important first.
        victims: Vec<PodId>,
        /// How many of the victims a disruption budget would have protected.
        n_budget_violations: usize,
        /// The node's name, if the release puts that in the pod's message.
        announced: Option<Str>,
    },
}

impl Preemption {
    /// Writes preemption's part of a message, if it has one, after the separator.
    fn write(&self, f: &mut fmt::Formatter<'_>, separator: &str) -> fmt::Result {
        let outcome = match self {
            Self::Disabled | Self::Evict { announced: None, .. } => return Ok(()),
            Self::Evict { announced: Some(node), victims, .. } => {
                format!("found a potential placement for pod on node {node}, preempting {} victims", victims.len())
            }
            Self::PolicyNever => "not eligible due to preemptionPolicy=Never.".into(),
            Self::AwaitingVictims => "not eligible due to a terminating pod on the nominated node.".into(),
            Self::Useless(remaining) => remaining.to_string(),
        };
        write!(f, "{separator}preemption: {outcome}")
    }

    /// The reasons that were left when preemption had taken away all that it could. It sees past the first filter that
    /// rejected a node, so these can be new.
    pub(crate) fn remaining_reasons(&self) -> impl Iterator<Item = &Reason> {
        let remaining = if let Self::Useless(remaining) = self { Some(remaining) } else { None };
        remaining.into_iter().flat_map(Rejections::reasons)
    }
}

//! What the user should know about the input: what it lacks, and what was assumed instead.

use std::sync::Arc;

use plimsoll_model::{AutoscalerKind, Selector, Str};
use plimsoll_scheduler::Failure;

use crate::admission::Rejection;
use crate::ids::{Position, WorkloadId};

/// Something that may surprise, and that turns no verdict. No list in it is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Remark {
    /// A workload is played with another size than the one written, since its autoscaler would change it.
    Resized {
        /// The workload in question.
        workload: WorkloadId,
        /// Its `replicas`.
        written: u32,
        /// The nearest size within the autoscaler's bounds.
        planned: u32,
        /// The kind of its autoscaler.
        by: AutoscalerKind,
    },
    /// An update shrinks a workload that an autoscaler had grown, until the autoscaler grows it again.
    Shrunk {
        /// The workload in question.
        workload: WorkloadId,
        /// How many replicas it has before the update.
        from: u32,
        /// How many the update leaves.
        to: u32,
        /// Whether the manifest states that number, as against taking the field away.
        is_stated: bool,
    },
    /// Nodes are in the groups of these names, and nothing says whether those grow.
    GroupsWithoutBounds(Vec<Str>),
    /// Nodes are in the NodePools of these names, which the input lacks.
    MissingNodePools(Vec<Str>),
    /// A StatefulSet states `maxUnavailable`, which this cluster's API server drops.
    MaxUnavailableDropped(WorkloadId),
    /// An autoscaler names a workload that the input does not have, and so scales nothing.
    MissingTarget {
        /// The autoscaler in question.
        autoscaler: WorkloadId,
        /// Its `scaleTargetRef`.
        target: WorkloadId,
    },
    /// An autoscaler names a workload of a kind that has no `replicas`.
    UnscalableTarget {
        /// The autoscaler in question.
        autoscaler: WorkloadId,
        /// Its `scaleTargetRef`.
        target: WorkloadId,
    },
    /// An autoscaler measures a container that its target's template does not have.
    MissingContainer {
        /// The autoscaler in question.
        autoscaler: WorkloadId,
        /// Its `scaleTargetRef`.
        target: WorkloadId,
        /// The name in its metric.
        container: Str,
    },
    /// A rule of a workload's template selects no pod and no template, not even its own.
    IdleRule {
        /// The workload in question.
        workload: WorkloadId,
        /// What sort of rule it is.
        rule: RuleKind,
        /// The rule's `labelSelector`, if it has one.
        selector: Option<Selector>,
    },
    /// A rule of a workload's template has a `topologyKey` that is the label of no node.
    MissingTopologyKey {
        /// The workload in question.
        workload: WorkloadId,
        /// What sort of rule it is.
        rule: RuleKind,
        /// The rule's `topologyKey`.
        key: Str,
    },
    /// These VerticalPodAutoscalers set the requests of new pods, which are played as they are written.
    SizedElsewhere(Vec<Str>),
    /// These Services select no pod and no template.
    IdleServices(Vec<Str>),
    /// These disruption budgets select no pod and no template, and so protect nothing.
    IdleBudgets(Vec<Str>),
    /// A pod is counted on the node that its manifest names, though it would not run there.
    Pinned {
        /// Where the pod is in the input.
        position: Position,
        /// The pod's name.
        pod: Str,
        /// The node that it names.
        node: Str,
        /// Why it would not run.
        problem: PinnedProblem,
    },
    /// These namespaces are assumed to exist, with no labels, limits or quotas.
    MissingNamespaces(Vec<Str>),
    /// Pods are on these nodes, which the input lacks.
    MissingNodes(Vec<Str>),
    /// Pods name these owners, which the input lacks.
    MissingOwners(Vec<WorkloadId>),
    /// These profiles place pods by Crane's annotations, and no node has a fresh one.
    NoCraneFigures(Vec<Str>),
    /// So many of the pods that were placed request nothing.
    NoRequests(usize),
}

/// The sorts of rule that keep pods apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RuleKind {
    /// An entry of `topologySpreadConstraints`.
    Spread,
    /// A term of `podAntiAffinity`.
    AntiAffinity,
}

/// Who would stop a pod that names its node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PinnedProblem {
    /// The API server would not create it.
    ApiServer(Arc<Rejection>),
    /// The node's kubelet would not admit it.
    Kubelet(Arc<Failure>),
}

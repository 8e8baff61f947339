//! The objects whose controllers make pods.

use crate::{ClaimSpec, IntOrPercent, Labels, Meta, PodSpec, Selector, Shared, Str};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    pub meta: Meta,
    pub kind: WorkloadKind,
    /// How many pods should run at once. For a Job, those it has left to run; unused for a DaemonSet.
    pub replicas: u32,
    /// `replicas` is written, and is not the default.
    pub states_replicas: bool,
    pub selector: Selector,
    pub template: PodTemplate,
    pub rollout: Rollout,
    /// The rest is for a StatefulSet only.
    pub ordered: bool,
    pub first_ordinal: u32,
    pub claim_templates: Vec<(Str, ClaimSpec)>,
    /// From its status: the `controller-revision-hash` of the pods that have its template.
    pub update_revision: Option<Str>,
}

impl Workload {
    pub fn new(kind: WorkloadKind, meta: Meta, template: PodTemplate) -> Self {
        let selector = Selector::from(&template.labels);
        Self {
            meta,
            kind,
            replicas: 1,
            states_replicas: true,
            selector,
            template,
            rollout: Rollout { strategy: Strategy::OnDelete, min_ready_seconds: 0, paused: false },
            ordered: true,
            first_ordinal: 0,
            claim_templates: Vec::new(),
            update_revision: None,
        }
    }

    /// Applied over `old`. kubectl leaves alone a field that no manifest has, such as the size that an autoscaler set.
    pub fn keeps_size_of(&self, old: &Self) -> bool {
        !self.states_replicas && (old.meta.stored || !old.states_replicas) && self.kind.is_scalable()
    }

    /// Why the API server would refuse it over `old`, if it would.
    pub fn conflict_with(&self, old: &Self) -> Option<&'static str> {
        (self.kind.has_rollouts() && self.selector != old.selector)
            .then_some("spec.selector: Invalid value: field is immutable")
    }
}

/// How the pods of an earlier template are replaced.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollout {
    pub strategy: Strategy,
    pub min_ready_seconds: u32,
    pub paused: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// A StatefulSet heeds the partition only, and the others the rest.
    RollingUpdate {
        max_surge: IntOrPercent,
        max_unavailable: IntOrPercent,
        partition: u32,
    },
    Recreate,
    /// Also for the kinds that have no rollouts.
    OnDelete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkloadKind {
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
}

impl WorkloadKind {
    pub const ALL: [Self; 7] = [
        Self::CronJob,
        Self::DaemonSet,
        Self::Deployment,
        Self::Job,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::StatefulSet,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::CronJob => "CronJob",
            Self::DaemonSet => "DaemonSet",
            Self::Deployment => "Deployment",
            Self::Job => "Job",
            Self::ReplicaSet => "ReplicaSet",
            Self::ReplicationController => "ReplicationController",
            Self::StatefulSet => "StatefulSet",
        }
    }

    /// It has the `scale` subresource.
    pub fn is_scalable(self) -> bool {
        !matches!(self, Self::CronJob | Self::DaemonSet | Self::Job)
    }

    /// A new template replaces its pods.
    pub fn has_rollouts(self) -> bool {
        matches!(self, Self::DaemonSet | Self::Deployment | Self::StatefulSet)
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct PodTemplate {
    pub labels: Labels,
    pub spec: Shared<PodSpec>,
    pub node_name: Option<Str>,
    /// Of the whole template, with all that the model leaves out.
    pub digest: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    pub meta: Meta,
    pub selector: Labels,
}

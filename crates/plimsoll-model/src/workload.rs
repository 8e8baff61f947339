//! The objects whose controllers make pods.

use crate::{ClaimSpec, EvictionHint, IntOrPercent, Kind, Labels, Meta, PodSpec, Selector, Shared, Str};

/// A Deployment, StatefulSet or other object whose controller makes pods from a template.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workload {
    /// The workload's name, namespace, labels and owner.
    pub meta: Meta,
    /// The workload's kind, which says which controller's rules apply.
    pub kind: WorkloadKind,
    /// How many pods should run at once. For a Job, those it has left to run. A DaemonSet does not use this.
    pub replicas: u32,
    /// Whether the object states `replicas`, as opposed to leaving it to the default.
    pub states_replicas: bool,
    /// Whether `replicas` is the last apply's alone, so that the next resets it by leaving it out. It is `None` for a
    /// stored object that shows neither its last applied manifest nor its managers.
    pub is_size_applied: Option<bool>,
    /// What `replicas` follows from, for a Job or a CronJob.
    pub job: JobSize,
    /// The labels of the pods that the workload counts as its own.
    pub selector: Selector,
    /// What the workload's new pods are made from.
    pub template: PodTemplate,
    /// The Deployment from which a Rollout takes its template, by its `workloadRef`.
    pub template_from: Option<Str>,
    /// How the pods are replaced when the template changes.
    pub rollout: Rollout,
    /// Whether a StatefulSet's `podManagementPolicy` is `OrderedReady`, so that each pod waits for the one before it.
    pub ordered: bool,
    /// The number in the name of a StatefulSet's first pod, from `ordinals.start`.
    pub first_ordinal: u32,
    /// The name and spec of each of a StatefulSet's `volumeClaimTemplates`.
    pub claim_templates: Vec<(Str, ClaimSpec)>,
    /// The `controller-revision-hash` of the pods that have a StatefulSet's current template, from its status.
    pub update_revision: Option<Str>,
    /// The `controller-revision-hash` that all of a StatefulSet's pods had before its rollout began, from its status.
    pub current_revision: Option<Str>,
    /// Whether a stored StatefulSet lacks the `maxUnavailable` that the API server fills in where that feature is on.
    pub shows_max_unavailable_is_off: bool,
    /// Whether it is a stored StatefulSet that has a `maxUnavailable`, which shows that this feature gate is on.
    pub shows_max_unavailable_is_on: bool,
    /// Whether a Job replaces a deleted pod only once that has ended, as `podReplacementPolicy: Failed` asks.
    pub awaits_termination: bool,
    /// The message of a true `ReplicaFailure` condition: why the API server refuses the pods of this template.
    pub replica_failure: Option<Str>,
}

impl Workload {
    /// Makes a workload of one replica that selects its template's labels and has no rollouts.
    pub fn new(kind: WorkloadKind, meta: Meta, template: PodTemplate) -> Self {
        let selector = Selector::from(&template.labels);
        Self {
            meta,
            kind,
            replicas: 1,
            states_replicas: true,
            is_size_applied: Some(true),
            job: JobSize::default(),
            selector,
            template,
            template_from: None,
            rollout: Rollout { strategy: Strategy::OnDelete, min_ready_seconds: 0, paused: false },
            ordered: true,
            first_ordinal: 0,
            claim_templates: Vec::new(),
            update_revision: None,
            current_revision: None,
            shows_max_unavailable_is_off: false,
            shows_max_unavailable_is_on: false,
            awaits_termination: false,
            replica_failure: None,
        }
    }

    /// Whether applying this manifest over `old` leaves the number of replicas as it is.
    ///
    /// kubectl leaves alone a field that neither manifest has, such as the size that an autoscaler set.
    pub fn keeps_size_of(&self, old: &Self) -> bool {
        self.kind.is_scalable() && !self.states_replicas && old.is_size_applied != Some(true)
    }

    /// Whether the two versions ask their controller for the same.
    pub fn has_spec_of(&self, other: &Self) -> bool {
        self.template == other.template
            && self.replicas == other.replicas
            && self.rollout == other.rollout
            && self.selector == other.selector
            && self.first_ordinal == other.first_ordinal
    }

    /// Returns the path of a field that cannot change, and in which this workload differs from `old`, if there is one.
    ///
    /// Upstream: `pkg/apis/apps/validation/validation.go`.
    pub fn immutable_field_changed_from(&self, old: &Self) -> Option<&'static str> {
        if self.kind.has_rollouts() && self.selector != old.selector {
            return Some("spec.selector");
        }
        if self.claim_templates != old.claim_templates {
            return Some("spec.volumeClaimTemplates");
        }
        (self.ordered != old.ordered).then_some("spec.podManagementPolicy")
    }
}

/// How much work a Job has, and how far it has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct JobSize {
    /// How many pods may run at once.
    pub parallelism: u32,
    /// How many pods must succeed, if the Job says.
    pub completions: Option<u32>,
    /// How many pods have succeeded.
    pub n_succeeded: u32,
    /// Whether the Job has ended, or is about to.
    pub has_ended: bool,
    /// Whether the Job, or its CronJob, is suspended.
    pub is_suspended: bool,
}

impl JobSize {
    /// Returns how many pods the Job wants to be running.
    ///
    /// Upstream: `manageJob` in `pkg/controller/job/job_controller.go`.
    pub fn n_active(&self) -> u32 {
        match self.completions {
            _ if self.has_ended || self.is_suspended => 0,
            Some(completions) => self.parallelism.min(completions.saturating_sub(self.n_succeeded)),
            // Without `completions`, the first pod that succeeds says that the work is done.
            None if self.n_succeeded > 0 => 0,
            None => self.parallelism,
        }
    }
}

/// How a workload replaces the pods of an earlier template.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rollout {
    /// The order and pace in which the pods are replaced.
    pub strategy: Strategy,
    /// For how long a new pod must be ready before it counts as available.
    pub min_ready_seconds: u32,
    /// Whether the Deployment is paused, so that a new template starts no rollout.
    pub paused: bool,
}

/// A Deployment's `strategy`, or the `updateStrategy` of a StatefulSet or a DaemonSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strategy {
    /// Pods are replaced a few at a time. A StatefulSet has no surge, and only it has a partition.
    RollingUpdate {
        /// How many pods may exist beyond the desired number.
        max_surge: IntOrPercent,
        /// How many of the desired pods may be unavailable.
        max_unavailable: IntOrPercent,
        /// How many of a StatefulSet's first pods keep their old template.
        partition: u32,
    },
    /// All the old pods are deleted before any new one is made.
    Recreate,
    /// The old pods all stay until every new one is available, as in a blue-green update or a canary behind a router.
    BlueGreen,
    /// A pod is replaced only when something else deletes it. The kinds that have no rollouts behave so too.
    OnDelete,
}

/// The kinds of object that are read as a [`Workload`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WorkloadKind {
    /// A CronJob makes a Job on a schedule.
    CronJob,
    /// A DaemonSet runs one pod on each node that suits it.
    DaemonSet,
    /// A Deployment runs interchangeable pods, through one ReplicaSet for each template.
    Deployment,
    /// A Job runs pods until enough of them have succeeded.
    Job,
    /// A ReplicaSet keeps a number of pods running.
    ReplicaSet,
    /// A ReplicationController is the core group's older form of a ReplicaSet.
    ReplicationController,
    /// A Rollout of Argo's runs its pods as a Deployment does, with strategies of its own.
    Rollout,
    /// A StatefulSet runs numbered pods, each with claims of its own.
    StatefulSet,
}

impl From<WorkloadKind> for Kind {
    fn from(kind: WorkloadKind) -> Self {
        match kind {
            WorkloadKind::CronJob => Self::CronJob,
            WorkloadKind::DaemonSet => Self::DaemonSet,
            WorkloadKind::Deployment => Self::Deployment,
            WorkloadKind::Job => Self::Job,
            WorkloadKind::ReplicaSet => Self::ReplicaSet,
            WorkloadKind::ReplicationController => Self::ReplicationController,
            WorkloadKind::Rollout => Self::Rollout,
            WorkloadKind::StatefulSet => Self::StatefulSet,
        }
    }
}

impl WorkloadKind {
    /// Every kind of workload, in the order of their names.
    pub const ALL: [Self; 8] = [
        Self::CronJob,
        Self::DaemonSet,
        Self::Deployment,
        Self::Job,
        Self::ReplicaSet,
        Self::ReplicationController,
        Self::Rollout,
        Self::StatefulSet,
    ];

    /// Returns the kind as a manifest's `kind` spells it.
    pub fn as_str(self) -> &'static str {
        Kind::from(self).name()
    }

    /// Whether the kind has the `scale` subresource, through which kubectl and autoscalers set its replicas.
    pub fn is_scalable(self) -> bool {
        !matches!(self, Self::CronJob | Self::DaemonSet | Self::Job)
    }

    /// Whether a new template makes the kind's controller replace its pods.
    pub fn has_rollouts(self) -> bool {
        matches!(self, Self::DaemonSet | Self::Deployment | Self::Rollout | Self::StatefulSet)
    }

    /// Whether the kind has a ReplicaSet for each of its templates.
    pub fn has_replica_sets(self) -> bool {
        matches!(self, Self::Deployment | Self::Rollout)
    }

    /// Returns the kind that a manifest's `kind` names, if it is a workload's.
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.as_str() == name)
    }
}

/// A workload's `spec.template`, from which its pods are made.
#[derive(Clone, Debug, Default, Eq)]
pub struct PodTemplate {
    /// The labels that each new pod gets.
    pub labels: Labels,
    /// The spec that each new pod gets, before admission.
    pub spec: Shared<PodSpec>,
    /// The template's `spec.nodeName`, which puts each pod on that node without a scheduler.
    pub node_name: Option<Str>,
    /// Whether an annotation on each new pod asks the node autoscalers to keep its node.
    pub blocks_scale_down: bool,
    /// What the annotations of each new pod say to those who would evict it.
    pub eviction: EvictionHint,
    /// A hash of the whole template, with all that the model leaves out. Any change that starts a rollout changes it.
    pub digest: u32,
}

/// The service account is compared through the digest, since an older snapshot has only that.
impl PartialEq for PodTemplate {
    fn eq(&self, other: &Self) -> bool {
        let account = &other.spec.service_account_name;
        let is_same_but_for_account = || {
            self.spec.service_account_name != *account
                && self.spec.with(|spec| spec.service_account_name = account.clone()) == other.spec
        };
        self.digest == other.digest
            && (self.spec == other.spec || is_same_but_for_account())
            && self.labels == other.labels
            && self.node_name == other.node_name
    }
}

/// A template that a StatefulSet or a DaemonSet has had.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ControllerRevision {
    /// The revision's name and labels, with its workload as the controller.
    pub meta: Meta,
    /// The revision's number. The workload's present template has the highest.
    pub revision: i64,
    /// The template. It is `None` where another controller keeps something else in the object.
    pub template: Option<PodTemplate>,
}

/// A Service, whose pods the scheduler spreads by default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Service {
    /// The Service's name, and the namespace of its pods.
    pub meta: Meta,
    /// The labels of the pods behind the Service.
    pub selector: Labels,
}

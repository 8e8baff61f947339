//! A workload as the cluster holds it: its controller, and what that has run into.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Autoscaler, Meta, Pod, PodSpec, PodTemplate, Selector, Str, Workload, WorkloadKind};

use crate::admission::Rejection;
use crate::controller::{Controller, Revision, RevisionId, Spec};
use crate::ids::{PodIndex, Position, WorkloadId};
use crate::injected::Injected;
use crate::report::Refusal;
use crate::template;

/// The topmost owner of some pods, such as a Deployment with its ReplicaSets.
pub struct ClusterWorkload {
    /// The workload's kind, namespace and name.
    pub id: WorkloadId,
    /// Where the workload is in the input, if it is there.
    pub position: Option<Position>,
    /// The autoscaler that sets the workload's size.
    pub autoscaler: Option<Arc<Autoscaler>>,
    pub(crate) controller: Controller,
    /// The revisions of the input's pods, by the label that names them.
    pub(crate) revisions_by_label: HashMap<Option<Str>, RevisionId>,
    /// What the input's pods have beyond their template, and new pods will be given too.
    pub(crate) injected: Injected,
    /// Whether it is a CronJob of a dump that has no Job running, and so has no pod until its next run.
    pub(crate) is_idle: bool,
    /// How many of the controller's pods run or start on nodes.
    pub(crate) n_bound: usize,
    pub(crate) status: Status,
}

/// Changes the spec of a pod that is being created, after the built-in admission plugins have had their turn.
pub type SizingWebhook = Arc<dyn Fn(&mut PodSpec) + Send + Sync>;

/// How much of a workload the cluster has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    /// The object is there, and its controller runs.
    Defined,
    /// The input has pods that name it as their owner, but not the object. It is taken to keep as many as it has.
    OnlyPods,
    /// A later update creates it, or it has been deleted.
    Absent,
}

/// All of a workload that a trial restores besides its controller's spec.
#[derive(Clone)]
pub(crate) struct Status {
    pub(crate) presence: Presence,
    /// How many names have been made up for its pods.
    pub(crate) n_named: u64,
    /// How many pods the API server refused in the controller's last step, and why.
    pub(crate) refused: Option<(usize, Arc<Rejection>)>,
    /// Whether its template has changed, or its pods have several.
    pub(crate) is_updated: bool,
    /// Whether its controller has taken a step.
    pub(crate) has_synced: bool,
    /// What sizes its new pods.
    pub(crate) webhook: Option<SizingWebhook>,
}

impl ClusterWorkload {
    pub(crate) fn new(id: WorkloadId, spec: Spec, presence: Presence) -> Self {
        Self {
            id,
            position: None,
            autoscaler: None,
            controller: Controller::new(spec),
            revisions_by_label: HashMap::default(),
            injected: Injected::default(),
            is_idle: false,
            n_bound: 0,
            status: Status { presence, n_named: 0, refused: None, is_updated: false, has_synced: false, webhook: None },
        }
    }

    /// A stand-in for an owner of which only pods are known: a ReplicaSet of pods like `example`.
    pub(crate) fn stand_in(id: WorkloadId, example: Option<&Pod>, replicas: u32) -> Self {
        let meta = Meta::named(id.key.namespace.clone(), id.key.name.clone());
        let workload = Arc::new(Workload::new(WorkloadKind::ReplicaSet, meta, PodTemplate::default()));
        let prototype = example.map(|pod| template::replacement_for(pod, None, None)).unwrap_or_default();
        let prototype = Arc::new(prototype);
        let revision = Revision { template: None, prototype, size: replicas, example: None, failure: None };
        let spec = Spec::new(workload, replicas, BTreeMap::from([(RevisionId::FIRST, revision)]), RevisionId::FIRST);
        Self::new(id, spec, Presence::OnlyPods)
    }

    /// The workload's kind. It is `None` for a custom resource.
    pub fn kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::from_name(&self.id.kind)
    }

    /// How much of the workload the cluster has.
    pub fn presence(&self) -> Presence {
        self.status.presence
    }

    /// The workload as it was last applied. Where only its pods are known, this is a stand-in with no template.
    pub fn object(&self) -> &Arc<Workload> {
        &self.controller.spec().workload
    }

    /// What the workload's next pod starts from, before admission.
    pub fn prototype(&self) -> &Arc<Pod> {
        self.controller.spec().prototype()
    }

    /// A selector for the workload's pods. Where only its pods are known, it asks for all the labels of one.
    pub fn selector(&self) -> Selector {
        match self.presence() {
            Presence::OnlyPods => Selector::from(&self.prototype().meta.labels),
            Presence::Defined | Presence::Absent => self.object().selector.clone(),
        }
    }

    /// Whether the workload's template has changed, or its pods have several.
    pub fn is_updated(&self) -> bool {
        self.status.is_updated
    }

    /// The size that the workload is played with, which an autoscaler may have set.
    pub fn replicas(&self) -> u32 {
        self.controller.spec().replicas
    }

    /// What the workload's `scale` subresource says, if it has one. A custom resource is taken to have one.
    pub fn scale(&self) -> Option<u32> {
        self.kind().is_none_or(WorkloadKind::is_scalable).then(|| self.replicas())
    }

    /// The pods that count towards the workload's size, oldest first.
    pub fn pods(&self) -> impl DoubleEndedIterator<Item = PodIndex> {
        self.controller.replicas().keys().copied()
    }

    /// Whether this pod counts towards the workload's size.
    pub fn has_pod(&self, pod: PodIndex) -> bool {
        self.controller.replicas().contains_key(&pod)
    }

    /// How many pods the workload should have: its replicas, or for a DaemonSet its nodes.
    pub fn n_wanted(&self) -> usize {
        self.controller.n_wanted()
    }

    /// How many of the workload's pods run or start on nodes.
    pub fn n_bound(&self) -> usize {
        self.n_bound
    }

    /// Whether its pods show that something, such as a webhook, overrides the requests or limits of its template.
    pub fn has_rewritten_resources(&self) -> bool {
        self.injected.has_rewrite()
    }

    /// Whether its new pods pass through a [`SizingWebhook`].
    pub fn has_sizing_webhook(&self) -> bool {
        self.status.webhook.is_some()
    }

    /// How many fewer pods run than the workload wants.
    pub fn shortfall(&self) -> usize {
        self.controller.shortfall(self.n_bound)
    }

    /// The pods that are stuck Terminating, and no longer count towards the workload's size.
    pub fn terminating_pods(&self) -> impl Iterator<Item = PodIndex> {
        self.controller.terminating().keys().copied()
    }

    /// Whether it is a CronJob of a dump that waits for its next run.
    pub fn awaits_next_run(&self) -> bool {
        self.is_idle && self.replicas() == 0 && self.object().replicas > 0
    }

    /// Whether the workload is as a dump shows it, with no manifest applied over it.
    pub(crate) fn is_as_dumped(&self) -> bool {
        self.presence() == Presence::OnlyPods || self.object().meta.stored
    }

    /// Whether a pod that has been deleted is replaced only once it has gone.
    pub(crate) fn awaits_termination(&self) -> bool {
        self.kind() == Some(WorkloadKind::StatefulSet) || self.object().awaits_termination
    }

    /// How many pods have an earlier template.
    pub fn n_old(&self) -> usize {
        self.controller.n_old()
    }

    /// How many pods of earlier templates the workload's strategy still means to replace.
    pub fn n_to_replace(&self) -> usize {
        self.controller.n_to_replace()
    }

    /// How many pods of a StatefulSet are not made, because one before them does not start.
    pub fn n_waiting(&self) -> usize {
        if self.status.refused.is_some() { 0 } else { self.controller.n_missing_ordinals() }
    }

    /// The pods that the API server refused in the controller's last step.
    pub fn refusal(&self) -> Option<Refusal> {
        let (n_pods, rejection) = self.status.refused.clone()?;
        Some(Refusal { subject: self.id.clone(), n_pods, rejection })
    }

    /// Whether it is a StatefulSet that makes one pod at a time.
    pub(crate) fn is_ordered(&self) -> bool {
        self.object().kind == WorkloadKind::StatefulSet && self.object().ordered
    }

    /// The revision that a pod of the input was made from.
    pub(crate) fn revision_of(&self, pod: &Pod) -> RevisionId {
        let label = template::revision_label(self.object().kind, pod).cloned();
        match self.revisions_by_label.get(&label) {
            Some(revision) => *revision,
            // A Deployment's revision is not listed if all its pods are terminating.
            None if pod.meta.terminating && self.kind().is_some_and(WorkloadKind::has_replica_sets) => {
                RevisionId::EARLIER
            }
            None => self.controller.spec().latest,
        }
    }
}

/// Whether a pod counts towards its owner's size. A StatefulSet's or a DaemonSet's is not replaced until it is gone.
///
/// Upstream: `IsPodActive` in `pkg/controller/controller_utils.go`.
pub(crate) fn counts_towards_size(owner: Option<WorkloadKind>, pod: &Pod) -> bool {
    let holds_its_place =
        pod.node_name.is_some() && matches!(owner, Some(WorkloadKind::StatefulSet | WorkloadKind::DaemonSet));
    !pod.is_finished() && (!pod.meta.terminating || holds_its_place)
}

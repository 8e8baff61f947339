//! What a workload's controller works towards: a size, and a template among the earlier ones.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::{Object, Pod, PodTemplate, Str, Strategy, Workload};

use crate::admission::Rejection;
use crate::template;

/// Identifies one of a workload's revisions. A later revision has a greater one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RevisionId(pub(crate) u32);

impl RevisionId {
    pub(crate) const FIRST: Self = Self(0);
    /// Stands for any revision that the controller no longer keeps. Only terminating pods have it.
    pub(crate) const EARLIER: Self = Self(u32::MAX);
}

/// One template that a workload has had: a Deployment's ReplicaSet, or a ControllerRevision.
#[derive(Clone)]
pub(crate) struct Revision {
    /// The template is unknown where the input has only pods of it.
    pub(crate) template: Option<PodTemplate>,
    /// What the revision's new pods start from.
    pub(crate) prototype: Arc<Pod>,
    /// The `replicas` of its ReplicaSet. Only a Deployment goes by this.
    pub(crate) size: u32,
    /// A pod of the dump that shows what the template was like, where that is unknown.
    pub(crate) example: Option<Arc<Pod>>,
    /// The cluster's own word that the API server refuses the revision's pods.
    pub(crate) failure: Option<ReportedFailure>,
}

/// A `ReplicaFailure` condition.
#[derive(Clone)]
pub(crate) struct ReportedFailure {
    pub(crate) message: Str,
    /// Why the model's own admission refused such a pod in the cluster as it was dumped. With `None` it took the pod,
    /// so the cause is something that the model lacks, and no change that is played can cure it.
    pub(crate) explained_by: Option<Arc<Rejection>>,
}

impl Revision {
    /// The revision of the workload's own template, under this name.
    pub(crate) fn new(workload: &Workload, name: &Str) -> Self {
        let prototype = Arc::new(template::prototype(workload, name));
        Self { template: Some(workload.template.clone()), prototype, size: 0, example: None, failure: None }
    }
}

/// All of a controller's state that does not follow from its pods. A trial restores it as a whole.
#[derive(Clone)]
pub(crate) struct Spec {
    pub(crate) workload: Arc<Workload>,
    /// The size, which stands in place of the workload's own.
    pub(crate) replicas: u32,
    pub(crate) revisions: BTreeMap<RevisionId, Revision>,
    /// The revision that is being rolled out.
    pub(crate) latest: RevisionId,
    /// The last revision that was rolled out in full. A StatefulSet calls it its current revision.
    pub(crate) stable: RevisionId,
    /// The size for which a Deployment last sized its ReplicaSets.
    pub(super) sized_for: u32,
    next_revision: RevisionId,
}

impl Spec {
    /// `revisions` must have `latest`. The size of each is its number of pods.
    pub(crate) fn new(
        workload: Arc<Workload>,
        replicas: u32,
        mut revisions: BTreeMap<RevisionId, Revision>,
        latest: RevisionId,
    ) -> Self {
        let stable = revisions.keys().next().copied().unwrap_or(latest);
        let last = revisions.keys().next_back().copied().unwrap_or(latest);
        if stable == last
            && let Some(only) = revisions.get_mut(&latest)
        {
            only.size = replicas;
        }
        Self {
            workload,
            replicas,
            revisions,
            latest,
            stable,
            sized_for: replicas,
            next_revision: RevisionId(last.0 + 1),
        }
    }

    /// The spec of a workload that has no pods yet. For a Deployment it comes with the new ReplicaSet.
    pub(crate) fn without_history(workload: Arc<Workload>, replicas: u32) -> (Self, Option<Object>) {
        let name = template::revision_name(&workload, "");
        let replica_set = template::replica_set(&workload, &name);
        let revisions = BTreeMap::from([(RevisionId::FIRST, Revision::new(&workload, &name))]);
        (Self::new(workload, replicas, revisions, RevisionId::FIRST), replica_set)
    }

    /// What the next pod starts from.
    pub(crate) fn prototype(&self) -> &Arc<Pod> {
        &self.revisions[&self.latest].prototype
    }

    /// Takes a new version of the workload. A new template starts a rollout, unless the workload is paused.
    ///
    /// Returns the ReplicaSet, if one is made.
    pub(crate) fn update(&mut self, workload: Arc<Workload>) -> Option<Object> {
        self.workload = workload;
        let has_template = |revision: &Revision| revision.template.as_ref() == Some(&self.workload.template);
        if self.workload.rollout.paused || has_template(&self.revisions[&self.latest]) {
            return None;
        }
        // A rollback takes up the pods that are left of its template.
        if let Some((id, _)) = self.revisions.iter().rfind(|(_, revision)| has_template(revision)) {
            self.latest = *id;
            return None;
        }
        self.add_revision()
    }

    /// Recognises a rollback to a revision of which only pods are known, and gives that revision the template.
    ///
    /// Those pods must look like the new template and unlike the present one. Returns whether there was such a revision.
    pub(crate) fn guess_rollback(&mut self, new: &Workload) -> bool {
        let present = &self.workload.template;
        let is_like =
            |pod: &Arc<Pod>| template::looks_made_from(&new.template, pod) && !template::looks_made_from(present, pod);
        let mut revisions = self.revisions.values_mut();
        let Some(revision) = revisions.rfind(|revision| revision.example.as_ref().is_some_and(is_like)) else {
            return false;
        };
        let name = revision.example.as_ref().and_then(|pod| template::revision_label(new.kind, pod)).cloned();
        *revision = Revision { size: revision.size, ..Revision::new(new, &name.unwrap_or_default()) };
        true
    }

    /// Starts a rollout of the workload's template, even if the pods have it. Returns the ReplicaSet, if one is made.
    pub(crate) fn add_revision(&mut self) -> Option<Object> {
        // What the cluster refuses, it most likely refuses with another image too.
        let previous = &self.revisions[&self.latest];
        let is_alike =
            previous.template.as_ref().is_some_and(|old| differs_only_in_images(old, &self.workload.template));
        let failure = previous.failure.clone().filter(|_| is_alike);
        self.latest = self.next_revision;
        self.next_revision = RevisionId(self.latest.0 + 1);
        let name = template::revision_name(&self.workload, &self.latest.0.to_string());
        self.revisions.insert(self.latest, Revision { failure, ..Revision::new(&self.workload, &name) });
        template::replica_set(&self.workload, &name)
    }

    /// The ordinal below which a StatefulSet's pods keep the stable template. It is `None` if no pod is ever replaced.
    pub(super) fn partition(&self) -> Option<u32> {
        match self.workload.rollout.strategy {
            Strategy::RollingUpdate { partition, .. } => Some(self.workload.first_ordinal.saturating_add(partition)),
            Strategy::Recreate | Strategy::BlueGreen | Strategy::OnDelete => None,
        }
    }
}

/// Whether two templates are the same, or differ in an image and in nothing else that the model can see.
fn differs_only_in_images(old: &PodTemplate, new: &PodTemplate) -> bool {
    let with_new_images = old.spec.with(|spec| spec.take_images_of(&new.spec));
    let has_new_image = with_new_images != old.spec;
    old == new || (has_new_image && with_new_images == new.spec)
}

//! The workload controllers: which pods each one lacks, and what those pods look like.

use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_manifest::Diagnostic;
use plimsoll_manifest::limits::MAX_PODS;
use plimsoll_model::*;
use plimsoll_scheduler::Scheduler;

use super::World;
use crate::template::{self, REVISION_LABEL, ordinal_of, target_of};
use crate::{Refusal, WorkloadId};

pub(crate) struct Controller {
    pub(crate) id: WorkloadId,
    /// `None` for an owner that the input's pods name but that it lacks.
    pub(crate) position: Option<usize>,
    workload: Option<Arc<Workload>>,
    replicas: u32,
    /// The pods in the input were made from another template.
    changed: bool,
    /// A manifest has changed the template or the replicas.
    applied: bool,
    /// The `pod-template-hash` of the current ReplicaSet, if the input shows it.
    revision: Option<Str>,
    /// The input's pods that count towards `replicas`, by position.
    adopted: Vec<(usize, Arc<Pod>)>,
    deleted: HashSet<usize>,
    /// What every new pod starts from.
    prototype: Pod,
    n_named: u64,
    /// The ordinals that a StatefulSet has yet to create, last first, and the pod that they wait for.
    ordinals: Vec<u32>,
    awaited: Option<Str>,
}

impl Controller {
    pub(super) fn absent(id: WorkloadId) -> Self {
        let (adopted, deleted, prototype, ordinals) = Default::default();
        Self {
            id,
            position: None,
            workload: None,
            replicas: 0,
            changed: false,
            applied: false,
            revision: None,
            adopted,
            deleted,
            prototype,
            n_named: 0,
            ordinals,
            awaited: None,
        }
    }

    pub(super) fn new(position: usize, workload: &Arc<Workload>, replaced: Option<&Arc<Workload>>) -> Self {
        Self {
            position: Some(position),
            workload: Some(workload.clone()),
            replicas: if workload.meta.terminating { 0 } else { workload.replicas },
            changed: !workload.meta.stored && replaced.is_none_or(|old| old.template != workload.template),
            applied: !workload.meta.stored
                && replaced.is_none_or(|old| (&old.template, old.replicas) != (&workload.template, workload.replicas)),
            ..Self::absent(WorkloadId { kind: workload.kind.as_str().into(), key: workload.meta.key() })
        }
    }

    fn kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::from_name(&self.id.kind)
    }

    pub(crate) fn n_waiting(&self) -> usize {
        self.ordinals.len()
    }

    pub(super) fn has_deleted(&self, position: usize) -> bool {
        self.deleted.contains(&position)
    }

    pub(super) fn add_revision(&mut self, replica_set: &Workload) {
        let labels = &replica_set.template.labels;
        let template = PodTemplate { labels: labels.without(POD_TEMPLATE_HASH_LABEL), ..replica_set.template.clone() };
        let is_current = self.workload.as_ref().is_some_and(|workload| workload.template == template);
        if is_current && (self.revision.is_none() || replica_set.replicas > 0) {
            self.revision = labels.get(POD_TEMPLATE_HASH_LABEL).cloned();
        }
    }

    /// A CronJob is planned as one run, so a Job of its own that is running stands for it.
    pub(super) fn note_job(&mut self, job: &Workload) {
        if job.replicas > 0 && self.kind() == Some(WorkloadKind::CronJob) {
            self.replicas = 0;
        }
    }

    pub(super) fn adopt(&mut self, position: usize, pod: &Arc<Pod>) {
        // A StatefulSet's or DaemonSet's pod is not replaced until it is gone.
        let holds_its_place = matches!(self.kind(), Some(WorkloadKind::StatefulSet | WorkloadKind::DaemonSet));
        if !pod.is_finished() && (!pod.meta.terminating || holds_its_place) {
            self.adopted.push((position, pod.clone()));
        }
    }

    /// Keeps the replicas within an autoscaler's bounds, as it would.
    pub(super) fn bound_by(&mut self, autoscaler: &Autoscaler) -> Option<Diagnostic> {
        let bounded = self.replicas.max(autoscaler.spec.min_replicas).min(autoscaler.spec.max_replicas);
        let before = self.replicas;
        (before != 0 && bounded != before).then(|| {
            self.replicas = bounded;
            Diagnostic::note(format!(
                "{} is planned with {bounded} replicas, not {before}, as its {} would see to",
                self.id,
                autoscaler.kind.as_str()
            ))
        })
    }

    /// Deletes the input's pods that a later manifest has no place for.
    pub(super) fn drop_surplus(&mut self) -> Option<Diagnostic> {
        let workload = self.workload.as_ref().filter(|_| self.applied)?;
        // Pods written by hand beside their owner come from no earlier version of it.
        let changed = self.changed && self.adopted.iter().any(|(_, pod)| pod.meta.stored);
        let keep = match workload.kind {
            _ if changed => 0,
            WorkloadKind::DaemonSet => usize::MAX,
            WorkloadKind::StatefulSet => {
                self.adopted.sort_by_key(|(_, pod)| ordinal_of(&pod.meta.name));
                let is_wanted = |pod: &Pod| {
                    ordinal_of(&pod.meta.name).is_some_and(|it| it < workload.first_ordinal + self.replicas)
                };
                self.adopted.iter().filter(|(_, pod)| is_wanted(pod)).count()
            }
            _ => {
                self.adopted.sort_by_key(|(_, pod)| (pod.node_name.is_none(), pod.status.start_time));
                self.replicas as usize
            }
        };
        self.deleted = self.adopted.drain(keep.min(self.adopted.len())..).map(|(position, _)| position).collect();
        let (id, n_deleted) = (&self.id, self.deleted.len());
        (n_deleted > 0).then(|| {
            Diagnostic::note(match changed {
                true => format!(
                    "{id} has changed, so its pods in the input ({n_deleted}) are replaced all at once, with no rollout"
                ),
                false => format!("{id} is scaled down, so some of its pods in the input ({n_deleted}) are deleted"),
            })
        })
    }

    /// Works out what new pods look like, and tells the scheduler of the ReplicaSet that a Deployment would make.
    pub(super) fn register(&mut self, scheduler: &mut Scheduler) {
        let Some(workload) = self.workload.clone() else { return };
        let running = |key| self.adopted.last().and_then(|(_, pod)| pod.meta.labels.get(key).cloned());
        let hash = template::revision_of(&workload.template, "");
        let revision = match workload.kind {
            WorkloadKind::Deployment => {
                self.revision.clone().filter(|_| !self.changed).or(running(POD_TEMPLATE_HASH_LABEL)).unwrap_or(hash)
            }
            WorkloadKind::StatefulSet => {
                running(REVISION_LABEL).unwrap_or(format_str!("{}-{hash}", workload.meta.name))
            }
            _ => running(REVISION_LABEL).unwrap_or(hash),
        };
        let (prototype, replica_set) = template::prototype(&workload, revision);
        replica_set.inspect(|it| scheduler.apply(it));
        self.prototype = prototype;
    }

    /// The workload at the size that it is planned with, and what its new pods start from.
    pub(super) fn spec(&self) -> Option<(Workload, Pod)> {
        Some((Workload { replicas: self.replicas, ..Workload::clone(self.workload.as_ref()?) }, self.prototype.clone()))
    }
}

fn is_unstarted(pod: &Pod) -> bool {
    pod.node_name.is_none() || pod.status.is_unready()
}

impl World<'_> {
    pub(super) fn check_size(&self) -> Result<(), Box<Diagnostic>> {
        let (n_nodes, mut total) = (self.scheduler.nodes().count() as u64, 0);
        for controller in &self.workloads {
            let n_claims = controller.workload.as_ref().map_or(0, |workload| workload.claim_templates.len() as u64);
            let n_pods =
                if controller.kind() == Some(WorkloadKind::DaemonSet) { n_nodes } else { controller.replicas.into() };
            total += n_pods * n_claims.max(1);
            if total > u64::from(MAX_PODS) {
                let message = format!(
                    "with {}, the input asks for more than the limit of {MAX_PODS} pods or claims",
                    controller.id
                );
                let origin = controller.position.and_then(|position| self.input.origin(position)).cloned();
                return Err(Box::new(Diagnostic {
                    origin,
                    ..Diagnostic::error(message).help("lower `replicas`, or plan the workloads in parts")
                }));
            }
        }
        Ok(())
    }

    /// Creates the pods that a workload lacks.
    pub(super) fn reconcile(&mut self, i: usize) {
        let controller = &mut self.workloads[i];
        let (Some(workload), Some(position)) = (controller.workload.clone(), controller.position) else { return };
        let prototype = controller.prototype.clone();
        match workload.kind {
            WorkloadKind::StatefulSet => {
                let present: HashSet<_> =
                    controller.adopted.iter().filter_map(|(_, pod)| ordinal_of(&pod.meta.name)).collect();
                let wanted = workload.first_ordinal..workload.first_ordinal + controller.replicas;
                controller.ordinals = wanted.rev().filter(|ordinal| !present.contains(ordinal)).collect();
                self.advance(i);
            }
            WorkloadKind::DaemonSet if !workload.meta.terminating => {
                let covered: HashSet<_> =
                    controller.adopted.iter().filter_map(|(_, pod)| target_of(pod).cloned()).collect();
                let mut nodes = template::daemon_nodes(&prototype, &self.scheduler);
                nodes.retain(|node| !covered.contains(node));
                for (n_made, node) in nodes.iter().enumerate() {
                    if !self.create(i, template::daemon(&prototype, node), position as u32, nodes.len() - n_made) {
                        break;
                    }
                }
            }
            WorkloadKind::DaemonSet => {}
            _ => {
                let n_missing = (controller.replicas as usize).saturating_sub(controller.adopted.len());
                (1..=n_missing).rev().all(|n_left| self.create(i, prototype.clone(), position as u32, n_left));
            }
        }
    }

    /// Creates a StatefulSet's next pods: all of them, or in order as far as the first that has yet to start.
    fn advance(&mut self, i: usize) {
        let controller = &mut self.workloads[i];
        let (Some(workload), Some(position)) = (controller.workload.clone(), controller.position) else { return };
        while let Some(&ordinal) = self.workloads[i].ordinals.last() {
            let controller = &mut self.workloads[i];
            let unstarted = |pod: &Pod| is_unstarted(pod) && ordinal_of(&pod.meta.name) < Some(ordinal);
            if let Some((_, pod)) =
                controller.adopted.iter().take_while(|_| workload.ordered).find(|(_, pod)| unstarted(pod))
            {
                controller.awaited = Some(pod.meta.name.clone());
                return;
            }
            let (pod, claims) = template::stateful(&workload, &controller.prototype, ordinal);
            let (name, n_left) = (pod.meta.name.clone(), controller.ordinals.len());
            controller.ordinals.pop();
            for (meta, spec) in claims {
                if let Err(message) = self.claims().ensure(meta, spec) {
                    return self.refuse(i, n_left, message);
                }
            }
            if self.create(i, pod, position as u32, n_left) && workload.ordered {
                self.workloads[i].awaited = Some(name);
                return;
            }
        }
    }

    pub(super) fn handle_started(&mut self, i: usize, pod: usize) {
        let (controller, name) = (&mut self.workloads[i], &self.pods[pod].pod.meta.name);
        if controller.ordinals.is_empty() {
            return;
        }
        controller.adopted.retain(|(_, pod)| is_unstarted(pod) && pod.meta.name != *name);
        if controller.awaited.take_if(|awaited| awaited == name).is_some() {
            self.advance(i);
        }
    }

    /// Makes a pod like one that was preempted from `node`. An owner of a kind that is not known makes none.
    pub(super) fn replace(&mut self, i: usize, victim: &Pod, node: &Str, position: u32) {
        let Some(kind) = self.workloads[i].kind() else { return };
        let node_name = self.workloads[i].prototype.node_name.clone();
        self.create(i, Pod { node_name, ..template::replacement(kind, victim, node) }, position, 1);
    }

    /// Names a pod if it has no name, and submits it. If it is refused, so are the `n_left` like it.
    fn create(&mut self, i: usize, mut pod: Pod, position: u32, n_left: usize) -> bool {
        let pods = self.input.objects.iter().filter(|object| matches!(object, Object::Pod(_)));
        let taken = self.taken_names.get_or_insert_with(|| pods.map(|pod| pod.meta().key()).collect());
        while pod.meta.name.is_empty() {
            let controller = &mut self.workloads[i];
            controller.n_named += 1;
            let name = template::nth_name(&pod.meta, &controller.id.kind, controller.n_named);
            if !taken.contains(&Key::new(&pod.meta.namespace, &name)) {
                pod.meta.name = name;
            }
        }
        self.submit(pod, position, Some(i)).map_err(|message| self.refuse(i, n_left, message)).is_ok()
    }

    fn refuse(&mut self, i: usize, n_pods: usize, message: Arc<str>) {
        self.workloads[i].ordinals.clear();
        self.refusals.push(Refusal { subject: self.workloads[i].id.clone(), n_pods, message });
    }
}

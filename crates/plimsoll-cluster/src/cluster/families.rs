//! Gives each workload of the input a controller, and each pod to the topmost of its owners.

use std::collections::BTreeMap;
use std::sync::Arc;

use plimsoll_model::*;

use super::Cluster;
use super::stages::HeldBack;
use crate::controller::{ReportedFailure, Revision, Spec};
use crate::error::Error;
use crate::history::{History, Traces};
use crate::ids::{Position, WorkloadId, WorkloadIndex};
use crate::template;
use crate::workload::{ClusterWorkload, Presence, counts_towards_size};

/// All that the input has of one workload.
struct Family {
    id: WorkloadId,
    /// The workload itself, unless only its pods name it.
    object: Option<(Position, Arc<Workload>)>,
    autoscaler: Option<Arc<Autoscaler>>,
    traces: Traces,
    /// A CronJob is played as one run, so a Job of its own that is running stands for it.
    has_running_job: bool,
}

impl Family {
    fn new(id: WorkloadId, object: Option<(Position, Arc<Workload>)>) -> Self {
        Self { id, object, autoscaler: None, traces: Traces::default(), has_running_job: false }
    }
}

fn id_beside(meta: &Meta, kind: &str, name: &str) -> WorkloadId {
    WorkloadId { kind: kind.into(), key: Key { namespace: meta.namespace.clone(), name: name.into() } }
}

fn deployment_of(pod: &Pod) -> Option<WorkloadId> {
    Some(id_beside(&pod.meta, "Deployment", pod.meta.deployment_name()?))
}

impl Cluster {
    /// The workload that the object at this place in the input is, or that owns it.
    pub fn workload_at(&self, position: Position) -> Option<WorkloadIndex> {
        *self.workloads_by_position.get(position.get())?
    }

    /// The workload that an autoscaler sets the size of. A dry run sets none.
    pub(super) fn target_of(&self, autoscaler: &Autoscaler) -> Option<WorkloadIndex> {
        let target = &autoscaler.spec.scale_target_ref;
        self.find_workload(&id_beside(&autoscaler.meta, &target.kind, &target.name))
            .filter(|_| !autoscaler.spec.dry_run)
    }

    pub(super) fn load_workloads(
        &mut self,
        updates: &[Update],
        objects: &[Object],
        held_back: &HeldBack,
    ) -> Result<(), Error> {
        let mut families = self.group_workloads();
        self.adopt_orphans();
        self.group_pods(&mut families);
        self.group_revisions(&mut families);
        for object in objects {
            if let Object::Autoscaler(autoscaler) = object
                && let Some(target) = self.target_of(autoscaler)
            {
                // KEDA keeps the HorizontalPodAutoscaler that it has made in step with the ScaledObject.
                let chosen = &mut families[target.get()].autoscaler;
                if chosen.as_ref().is_none_or(|earlier| earlier.kind != AutoscalerKind::ScaledObject) {
                    *chosen = Some(autoscaler.clone());
                }
            }
        }
        let earlier = updates.iter().flat_map(|update| &update.replaced).map(|(index, object)| (*index, object));
        self.check_size(objects.iter().enumerate().chain(earlier), &families)?;
        let mut histories = Vec::new();
        for family in families {
            let history = family.object.as_ref().map(|(_, object)| History::of(object, &family.traces));
            let mut workload = match family.object.as_ref().zip(history.as_ref()) {
                Some(((position, object), history)) => {
                    self.start_controller(&family, object, history, held_back.is_added_later(*position))
                }
                None => {
                    let example = family.traces.pods.last().map(|pod| &**pod);
                    ClusterWorkload::stand_in(family.id.clone(), example, family.traces.pods.len() as u32)
                }
            };
            workload.position = family.object.map(|(position, _)| position);
            workload.autoscaler = family.autoscaler;
            self.workloads.push(workload);
            self.review_daemon_set(WorkloadIndex::new(self.workloads.len() - 1));
            histories.push(history);
        }
        self.learn_injections(&histories);
        Ok(())
    }

    fn group_workloads(&mut self) -> Vec<Family> {
        let mut workloads = Vec::new();
        for (position, object) in self.store.initial.iter().enumerate() {
            if let Object::Workload(workload) = object {
                workloads.push((Position::new(position), workload));
            }
        }
        let adoptions = super::adoption::of_replica_sets(&workloads);
        // Owners come before what they own.
        workloads
            .sort_by_key(|(position, workload)| workload.meta.controller.is_some() || adoptions.contains_key(position));
        let mut families = Vec::<Family>::new();
        for (position, workload) in workloads {
            let owner = workload.meta.controller.as_deref().or(adoptions.get(&position));
            let owner = owner.and_then(|it| self.find_workload(&id_beside(&workload.meta, &it.kind, &it.name)));
            let index = match owner {
                Some(deployment) if workload.kind == WorkloadKind::ReplicaSet => {
                    families[deployment.get()].traces.replica_sets.push(workload.clone());
                    deployment
                }
                _ => {
                    if let Some(cron_job) = owner {
                        families[cron_job.get()].has_running_job |= workload.replicas > 0;
                    }
                    families.push(Family::new(WorkloadId::of(workload), Some((position, workload.clone()))));
                    WorkloadIndex::new(families.len() - 1)
                }
            };
            self.workloads_by_id.insert(WorkloadId::of(workload), index);
            self.workloads_by_position[position.get()] = Some(index);
        }
        families
    }

    /// Adds each pod to the family of its owner, which is made up if the input lacks it.
    fn group_pods(&mut self, families: &mut Vec<Family>) {
        for (position, object) in self.store.initial.iter().enumerate() {
            let Object::Pod(pod) = object else { continue };
            let Some(owner) = pod.meta.controller.as_ref().filter(|owner| owner.kind != "Node") else { continue };
            let direct = id_beside(&pod.meta, &owner.kind, &owner.name);
            let index = match self.workloads_by_id.get(&direct) {
                Some(index) => *index,
                None => *self.workloads_by_id.entry(deployment_of(pod).unwrap_or(direct)).or_insert_with_key(|id| {
                    families.push(Family::new(id.clone(), None));
                    WorkloadIndex::new(families.len() - 1)
                }),
            };
            let family = &mut families[index.get()];
            let kind = WorkloadKind::from_name(&family.id.kind);
            let holds_its_ordinal = kind == Some(WorkloadKind::StatefulSet) && self.stuck_deletion(pod).is_some();
            let is_abandoned = kind == Some(WorkloadKind::DaemonSet) && self.stuck_deletion(pod).is_some();
            if (counts_towards_size(kind, pod) && !is_abandoned) || holds_its_ordinal {
                family.traces.pods.push(pod.clone());
            }
            self.workloads_by_position[position] = Some(index);
        }
    }

    fn group_revisions(&self, families: &mut [Family]) {
        for object in &self.store.initial {
            if let Object::ControllerRevision(revision) = object
                && let Some(owner) = &revision.meta.controller
                && let Some(index) = self.find_workload(&id_beside(&revision.meta, &owner.kind, &owner.name))
            {
                families[index.get()].traces.controller_revisions.push(revision.clone());
            }
        }
    }

    /// Refuses an input whose workloads, in all their versions, ask for more pods than can be played.
    fn check_size<'a>(
        &self,
        versions: impl Iterator<Item = (usize, &'a Object)>,
        families: &[Family],
    ) -> Result<(), Error> {
        let n_nodes = self.scheduler.nodes().count() as u64;
        let mut total = 0;
        for (index, object) in versions {
            let position = Position::new(index);
            let Object::Workload(workload) = object else { continue };
            let Some(owner) = self.workload_at(position) else { continue };
            let family = &families[owner.get()];
            if family.object.as_ref().is_none_or(|(own, _)| *own != position) {
                continue;
            }
            let n_pods = match workload.kind {
                WorkloadKind::DaemonSet => n_nodes,
                _ => family.autoscaler.as_ref().map_or(workload.replicas, |it| it.bounded(workload.replicas)).into(),
            };
            total += n_pods * workload.claim_templates.len().max(1) as u64;
            if total > u64::from(MAX_PODS) {
                return Err(Error::TooManyPods { workload: family.id.clone(), position });
            }
        }
        Ok(())
    }

    fn start_controller(
        &mut self,
        family: &Family,
        object: &Arc<Workload>,
        history: &History,
        is_added_later: bool,
    ) -> ClusterWorkload {
        let object = &self.drop_disabled_fields(object.clone());
        let is_cron_job = object.kind == WorkloadKind::CronJob;
        let makes_no_pod = is_added_later || (is_cron_job && (family.has_running_job || object.meta.stored));
        let mut replicas = if makes_no_pod { 0 } else { self.planned_size(object, family.autoscaler.as_ref()) };
        // A dump's extra pods may be the surge of a rollout that it does not show, so they stay.
        if object.meta.stored && history.revisions.len() == 1 && object.kind != WorkloadKind::StatefulSet {
            replicas = replicas.max(family.traces.pods.len() as u32);
        }

        let mut revisions = BTreeMap::new();
        for (label, known) in &history.revisions {
            let template = known.template.clone().unwrap_or_else(|| object.template.clone());
            let version = Workload { template, ..Workload::clone(object) };
            let name = label.clone().unwrap_or_else(|| template::revision_name(&version, ""));
            if let Some(replica_set) = template::replica_set(&version, &name) {
                self.scheduler.apply(&replica_set);
            }
            let revision = Revision {
                template: known.template.clone(),
                size: known.pods.len() as u32,
                example: known.pods.last().filter(|_| known.template.is_none()).cloned(),
                failure: known.replica_failure.clone().map(|message| ReportedFailure { message, explained_by: None }),
                ..Revision::new(&version, &name)
            };
            revisions.insert(known.id, revision);
        }

        let mut spec = Spec::new(object.clone(), replicas, revisions, history.revisions[&history.latest].id);
        if let Some(current) =
            history.revisions.get(&object.current_revision).filter(|_| object.current_revision.is_some())
        {
            spec.stable = current.id;
        }
        let presence = if is_added_later { Presence::Absent } else { Presence::Defined };
        let mut workload = ClusterWorkload::new(family.id.clone(), spec, presence);
        workload.is_idle = is_cron_job && object.meta.stored && !family.has_running_job;
        let mut earlier = history.revisions.iter().filter(|(label, _)| **label != history.latest);
        workload.status.is_updated = earlier.any(|(_, known)| !known.pods.is_empty());
        workload.revisions_by_label =
            history.revisions.iter().map(|(label, known)| (label.clone(), known.id)).collect();
        workload
    }
}

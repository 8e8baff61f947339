//! Gives each workload of the input a controller, and each pod to the topmost of its owners.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_manifest::Diagnostic;
use plimsoll_model::*;

use super::workloads::Status;
use super::{Managed, World};
use crate::controller::{Controller, Revision, Spec};
use crate::{WorkloadId, template};

/// What the input has of a workload.
struct Found {
    id: WorkloadId,
    /// With its position.
    workload: Option<(usize, Arc<Workload>)>,
    replica_sets: Vec<Arc<Workload>>,
    pods: Vec<Arc<Pod>>,
    /// A CronJob is planned as one run, so a Job of its own that is running stands for it.
    has_job: bool,
}

impl Found {
    fn new(id: WorkloadId, workload: Option<(usize, Arc<Workload>)>) -> Self {
        Self { id, workload, replica_sets: Vec::new(), pods: Vec::new(), has_job: false }
    }
}

/// Whether a pod counts towards its owner's size. A StatefulSet's or DaemonSet's is not replaced until it is gone.
pub(super) fn counts(kind: Option<WorkloadKind>, pod: &Pod) -> bool {
    let holds_its_place =
        pod.node_name.is_some() && matches!(kind, Some(WorkloadKind::StatefulSet | WorkloadKind::DaemonSet));
    !pod.is_finished() && (!pod.meta.terminating || holds_its_place)
}

fn id(kind: &str, meta: &Meta, name: &str) -> WorkloadId {
    WorkloadId { kind: kind.into(), key: Key { namespace: meta.namespace.clone(), name: name.into() } }
}

/// A dump often has Deployments and pods, but not the ReplicaSets between them.
fn deployment_of(pod: &Pod, owner: &Owner) -> Option<WorkloadId> {
    let hash = pod.meta.labels.get(POD_TEMPLATE_HASH_LABEL).filter(|_| owner.kind == "ReplicaSet")?;
    Some(id("Deployment", &pod.meta, owner.name.strip_suffix(hash.as_str())?.strip_suffix('-')?))
}

impl World<'_> {
    pub(super) fn find_owners(&mut self) {
        let objects = &self.input.objects;
        let workloads = objects.iter().enumerate().filter_map(|(position, object)| {
            match self.earlier.get(&position).and_then(Option::as_ref).unwrap_or(object) {
                Object::Workload(workload) => Some((position, workload.clone())),
                _ => None,
            }
        });
        let (mut ids, mut all) = (HashMap::<_, usize>::default(), Vec::<Found>::new());
        // Owners come before what they own.
        let (owned, top): (Vec<_>, Vec<_>) = workloads.partition(|(_, workload)| workload.meta.controller.is_some());
        for (position, workload) in top.into_iter().chain(owned) {
            let (meta, own) = (&workload.meta, id(workload.kind.as_str(), &workload.meta, &workload.meta.name));
            let owner = meta.controller.as_ref().and_then(|it| ids.get(&id(&it.kind, meta, &it.name)).copied());
            let i = owner.filter(|_| workload.kind == WorkloadKind::ReplicaSet).unwrap_or(all.len());
            if i < all.len() {
                all[i].replica_sets.push(workload);
            } else {
                owner.inspect(|owner| all[*owner].has_job |= workload.replicas > 0);
                all.push(Found::new(own.clone(), Some((position, workload))));
            }
            ids.insert(own, i);
            self.workload_at[position] = Some(i as u32);
        }
        for (position, object) in objects.iter().enumerate() {
            match object {
                Object::Autoscaler(autoscaler) if !autoscaler.spec.dry_run => {
                    let target = &autoscaler.spec.scale_target_ref;
                    let i = ids.get(&id(&target.kind, &autoscaler.meta, &target.name));
                    self.autoscalers.extend(i.map(|i| (*i, autoscaler.clone())));
                }
                Object::Pod(pod) => {
                    let Some(owner) = pod.meta.controller.as_ref().filter(|owner| owner.kind != "Node") else {
                        continue;
                    };
                    let direct = id(&owner.kind, &pod.meta, &owner.name);
                    let i = ids.get(&direct).copied().unwrap_or_else(|| {
                        *ids.entry(deployment_of(pod, owner).unwrap_or(direct)).or_insert_with_key(|id| {
                            all.push(Found::new(id.clone(), None));
                            all.len() - 1
                        })
                    });
                    let is_counted = counts(WorkloadKind::from_name(&all[i].id.kind), pod);
                    all[i].pods.extend(is_counted.then(|| pod.clone()));
                    self.workload_at[position] = Some(i as u32);
                }
                _ => {}
            }
        }
        all.into_iter().for_each(|found| self.manage(found));
    }

    /// The size to which the workload's autoscaler would bring this one.
    pub(super) fn bounded(&self, i: usize, replicas: u32) -> u32 {
        let autoscaler = self.autoscalers.get(&i).filter(|_| replicas > 0);
        autoscaler.map_or(replicas, |it| replicas.max(it.spec.min_replicas).min(it.spec.max_replicas))
    }

    /// The size that a workload is planned with.
    pub(super) fn size_of(&mut self, i: usize, workload: &Workload) -> u32 {
        let written = if workload.meta.terminating { 0 } else { workload.replicas };
        let size = self.bounded(i, written);
        if let Some(autoscaler) = self.autoscalers.get(&i).filter(|_| size != written) {
            let (kind, name, by) = (workload.kind.as_str(), &workload.meta.name, autoscaler.kind.as_str());
            let note =
                format!("{kind}/{name} is planned with {size} replicas, not {written}, as its {by} would see to");
            self.remarks.notes.push(Diagnostic::note(note));
        }
        size.min(plimsoll_manifest::limits::MAX_PODS + 1)
    }

    fn manage(&mut self, found: Found) {
        let (i, position) = (self.workloads.len(), found.workload.as_ref().map(|(position, _)| *position));
        let Some((_, workload)) = &found.workload else {
            return self.workloads.push(Managed::like(
                found.id,
                found.pods.last().map(|it| &**it),
                found.pods.len() as u32,
            ));
        };
        let is_there = position.is_some_and(|it| self.is_there(it));
        let is_idle = !is_there || (found.has_job && workload.kind == WorkloadKind::CronJob);
        let replicas = if is_idle { 0 } else { self.size_of(i, workload) };
        let (names, latest) = revisions(workload, &found);
        // A dump's extra pods may be the surge of a rollout that it does not show, so they stay.
        let keeps_all = workload.meta.stored && names.len() == 1 && workload.kind != WorkloadKind::StatefulSet;
        let replicas = if keeps_all { replicas.max(found.pods.len() as u32) } else { replicas };
        let revision = |(name, (number, template, size)): (&Option<Str>, &Named)| {
            let version =
                Workload { template: template.clone().unwrap_or(workload.template.clone()), ..(**workload).clone() };
            let name = name.clone().unwrap_or_else(|| template::revision_of(&version.template, ""));
            let (revision, replica_set) = Revision::named(&version, name);
            replica_set.inspect(|it| self.scheduler.apply(it));
            (*number, Revision { template: template.clone(), size: *size, ..revision })
        };
        let spec = Spec::new(workload.clone(), replicas, names.iter().map(revision).collect(), latest);
        let is_current = |pod: &&Arc<Pod>| {
            names.get(&template::revision_label(workload.kind, pod).cloned()).is_some_and(|it| it.0 == latest)
        };
        let example = found.pods.iter().rfind(is_current).filter(|pod| pod.meta.stored && workload.meta.stored);
        let injected = example.map(|pod| template::injected(&pod.spec, &workload.template.spec)).unwrap_or_default();
        let mut status = Status::default();
        status.is_updated = names.len() > 1;
        let revisions = names.into_iter().map(|(name, (number, ..))| (name, number)).collect();
        self.workloads.push(Managed {
            id: found.id,
            position,
            controller: Controller::new(spec),
            revisions,
            injected,
            n_bound: 0,
            status,
        });
        self.review_daemon(i);
    }
}

impl Managed {
    /// A ReplicaSet of pods like this one.
    pub(crate) fn like(id: WorkloadId, pod: Option<&Pod>, replicas: u32) -> Self {
        let meta = Meta::named(id.key.namespace.clone(), id.key.name.clone());
        let workload = Arc::new(Workload::new(WorkloadKind::ReplicaSet, meta, PodTemplate::default()));
        let prototype = Arc::new(pod.map(|pod| template::replacement(None, pod, None)).unwrap_or_default());
        let revisions = BTreeMap::from([(0, Revision { template: None, prototype, size: replicas })]);
        let controller = Controller::new(Spec::new(workload, replicas, revisions, 0));
        Self {
            id,
            position: None,
            controller,
            revisions: HashMap::default(),
            injected: Default::default(),
            n_bound: 0,
            status: Status::default(),
        }
    }
}

/// A revision's number, its template if that is known, and its size.
type Named = (u32, Option<PodTemplate>, u32);

/// The revisions by their names, and the number of the one that has the workload's template.
fn revisions(workload: &Workload, found: &Found) -> (BTreeMap<Option<Str>, Named>, u32) {
    let name_of = |pod: &Pod| template::revision_label(workload.kind, pod).cloned();
    let sets = HashMap::from_iter(found.replica_sets.iter().map(|set| {
        let template =
            PodTemplate { labels: set.template.labels.without(POD_TEMPLATE_HASH_LABEL), ..set.template.clone() };
        (set.template.labels.get(POD_TEMPLATE_HASH_LABEL).cloned(), (template, set.replicas))
    }));
    let mut pods = Vec::from_iter(&found.pods);
    pods.sort_by_key(|pod| (pod.node_name.is_none(), pod.status.start_time));
    let current = sets.iter().filter(|(_, (template, _))| *template == workload.template);
    let shown = current.max_by_key(|(name, (_, size))| (*size, *name)).map(|(name, _)| name.clone());
    let newest = pods.last().map(|pod| name_of(pod));
    // A manifest over a dump that has only its pods is taken to change them. Pods written by hand come from no earlier one.
    let is_over_pods = workload.kind.has_rollouts() && !workload.meta.stored && pods.iter().any(|pod| pod.meta.stored);
    let latest =
        match shown.or(workload.update_revision.clone().map(Some).filter(|_| newest.iter().all(Option::is_some))) {
            Some(name) => name,
            None if is_over_pods => Some(template::revision_of(&workload.template, "new")),
            // Nothing tells which of their revisions is meant, so all stand.
            None if workload.kind != WorkloadKind::Deployment => {
                pods.clear();
                newest.flatten()
            }
            None => newest.flatten(),
        };
    let mut names = BTreeMap::<_, Named>::new();
    for name in pods.into_iter().map(|pod| name_of(pod)).filter(|name| *name != latest) {
        let (number, template) = (names.len() as u32, sets.get(&name).map(|(template, _)| template.clone()));
        names.entry(name).or_insert((number, template, 0)).2 += 1;
    }
    let (number, n_pods) = (names.len() as u32, found.pods.iter().filter(|pod| name_of(pod) == latest).count() as u32);
    names.insert(latest, (number, Some(workload.template.clone()), n_pods));
    (names, number)
}

//! Controllers adopt the objects that match their selectors and have no controller.
//!
//! Where both are from a dump, the cluster has had its chance and has not adopted, so only a manifest brings this about.
//!
//! Upstream: `pkg/controller/controller_ref_manager.go`.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{Key, Meta, Object, Owner, Workload, WorkloadKind, format_str};
use plimsoll_scheduler::Selecting;

use super::Cluster;
use crate::ids::Position;
use crate::template;

/// The workloads that may adopt, by their selectors.
#[derive(Default)]
struct Adopters(Selecting<Arc<Workload>>);

impl Adopters {
    fn add(&mut self, workload: &Arc<Workload>) {
        if !workload.meta.terminating && !workload.selector.is_empty() {
            let name = format_str!("{}/{}", workload.kind.as_str(), workload.meta.name);
            let key = Key::new(&workload.meta.namespace, &name);
            self.0.set(key, Some((workload.selector.clone(), workload.clone())));
        }
    }

    /// The first workload that selects the orphan, among those that take an object of its kind and name.
    fn owner_for(&self, orphan: &Meta, takes: impl Fn(&Workload) -> bool) -> Option<Owner> {
        let may_adopt = |workload: &&Arc<Workload>| !(workload.meta.stored && orphan.stored) && takes(workload);
        let candidates = self.0.selecting(orphan).map(|(_, workload)| workload).filter(may_adopt);
        let adopter = candidates.min_by_key(|workload| (&workload.meta.name, workload.kind.as_str()))?;
        Some(Owner { kind: adopter.kind.as_str().into(), name: adopter.meta.name.clone() })
    }
}

fn is_orphan(meta: &Meta) -> bool {
    meta.controller.is_none() && !meta.terminating
}

/// A StatefulSet takes only a pod that has the name of one of its own.
fn takes_pod(workload: &Workload, name: &str) -> bool {
    let prefix = name.rsplit_once('-').map(|(prefix, _)| prefix);
    workload.kind != WorkloadKind::StatefulSet
        || (prefix == Some(&workload.meta.name) && template::ordinal_of(name).is_some())
}

fn keeps_controller_revisions(workload: &Workload) -> bool {
    matches!(workload.kind, WorkloadKind::StatefulSet | WorkloadKind::DaemonSet)
}

/// The Deployment that adopts each ReplicaSet among these workloads, for those that one adopts.
pub(super) fn of_replica_sets(workloads: &[(Position, &Arc<Workload>)]) -> HashMap<Position, Owner> {
    let of_kind = |kind| workloads.iter().filter(move |(_, workload)| workload.kind == kind);
    let orphans: Vec<_> = of_kind(WorkloadKind::ReplicaSet).filter(|(_, set)| is_orphan(&set.meta)).collect();
    let mut adopters = Adopters::default();
    for (_, deployment) in of_kind(WorkloadKind::Deployment).filter(|_| !orphans.is_empty()) {
        adopters.add(deployment);
    }
    orphans
        .into_iter()
        .filter_map(|(position, set)| Some((*position, adopters.owner_for(&set.meta, |_| true)?)))
        .collect()
}

impl Cluster {
    /// Gives each pod and ControllerRevision of the input that a controller would adopt its owner reference.
    pub(super) fn adopt_orphans(&mut self) {
        let objects = &mut self.store.initial;
        if !objects.iter().any(|object| matches!(object, Object::Pod(pod) if is_orphan(&pod.meta))) {
            return;
        }
        let mut adopters = Adopters::default();
        for object in objects.iter() {
            // A Deployment and a Job select by a label of their own making too, which no other pod has.
            if let Object::Workload(workload) = object
                && !matches!(
                    workload.kind,
                    WorkloadKind::Deployment | WorkloadKind::Rollout | WorkloadKind::Job | WorkloadKind::CronJob
                )
            {
                adopters.add(workload);
            }
        }
        for object in objects {
            match object {
                Object::Pod(pod) if is_orphan(&pod.meta) => {
                    if let Some(owner) = adopters.owner_for(&pod.meta, |workload| takes_pod(workload, &pod.meta.name)) {
                        Arc::make_mut(pod).meta.controller = Some(Arc::new(owner));
                    }
                }
                Object::ControllerRevision(revision) if is_orphan(&revision.meta) => {
                    if let Some(owner) = adopters.owner_for(&revision.meta, keeps_controller_revisions) {
                        Arc::make_mut(revision).meta.controller = Some(Arc::new(owner));
                    }
                }
                _ => {}
            }
        }
    }
}

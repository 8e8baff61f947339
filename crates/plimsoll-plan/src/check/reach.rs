//! Which of `check`'s cases a change can turn.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::{Cluster, WorkloadId, WorkloadIndex};
use plimsoll_manifest::Input;
use plimsoll_model::{Check, Checks, Key, Object, Str, Workload, WorkloadKind};

use super::cases::{Case, Cases};

/// Up to this size every case is played, since one workload's pods take room from all others.
pub const MAX_NODES_CHECKED_WHOLE: usize = 200;
/// The drains of one workload's nodes are much alike, so only so many are played for each.
const MAX_DRAINS_PER_WORKLOAD: usize = 4;

/// What a change bears on.
#[derive(Debug, Default)]
pub(super) struct Reach {
    /// Whether it may bear on any workload, as a change of a pool or of a DaemonSet does.
    pub(super) is_everything: bool,
    namespaces: HashSet<Str>,
    workloads: HashSet<WorkloadId>,
    /// The objects that the model sees a difference in, even if that bears on nothing.
    pub(super) changed: HashSet<WorkloadId>,
}

impl Reach {
    /// `touched` are the objects whose manifests are new, different or gone.
    pub(super) fn of(touched: &HashSet<WorkloadId>, before: &Input, after: &Input) -> Self {
        let names: HashSet<&Str> = touched.iter().map(|id| &id.key.name).collect();
        let [old, new] = [before, after].map(|input| {
            let named = input.objects.iter().filter(|object| names.contains(&object.meta().name));
            named.map(|it| (WorkloadId::new(it.kind(), it.meta()), it)).collect::<HashMap<_, _>>()
        });
        let mut reach = Self::default();
        let mut touched = touched.clone();
        // A Rollout follows the Deployment in its `workloadRef`.
        for object in &after.objects {
            if let Object::Workload(rollout) = object
                && let Some(name) = &rollout.template_from
                && touched.iter().any(|id| id.key == Key::new(&rollout.meta.namespace, name))
            {
                touched.insert(WorkloadId::of(rollout));
            }
        }
        for id in touched {
            match (old.get(&id), new.get(&id)) {
                (Some(Object::Workload(old)), Some(Object::Workload(new))) if is_placed_alike(old, new) => {
                    reach.changed.extend((old.template != new.template).then_some(id));
                    continue;
                }
                (None, None) if id.kind == WorkloadKind::Rollout.as_str() => _ = reach.workloads.insert(id.clone()),
                (old, new) => old.into_iter().chain(new).for_each(|object| reach.add(object)),
            }
            reach.changed.insert(id);
        }
        // The workloads of a namespace share its quotas.
        for object in after.objects.iter().filter(|object| matches!(object, Object::ResourceQuota(_))) {
            if reach.workloads.iter().any(|id| id.key.namespace == object.meta().namespace) {
                reach.namespaces.insert(object.meta().namespace.clone());
            }
        }
        reach
    }

    fn add(&mut self, object: &Object) {
        let namespace = &object.meta().namespace;
        match object {
            // A Service only sways the scheduler's scores.
            Object::Service(_) => {}
            Object::Workload(workload) if workload.kind == WorkloadKind::DaemonSet => self.is_everything = true,
            Object::Workload(workload) => _ = self.workloads.insert(WorkloadId::of(workload)),
            Object::Autoscaler(autoscaler) => {
                let target = &autoscaler.spec.scale_target_ref;
                self.workloads.insert(WorkloadId { kind: target.kind.clone(), key: Key::new(namespace, &target.name) });
            }
            Object::Namespace(_) => _ = self.namespaces.insert(object.meta().name.clone()),
            _ if namespace.is_empty() => self.is_everything = true,
            _ => _ = self.namespaces.insert(namespace.clone()),
        }
    }

    pub(super) fn is_nothing(&self) -> bool {
        !self.is_everything && self.namespaces.is_empty() && self.workloads.is_empty()
    }

    /// The cases to play on a cluster. Whether replicas share a zone is left out, since it turns on the luck of a rollout.
    pub(super) fn cases(&self, cluster: &Cluster, is_whole: bool) -> Vec<Case> {
        let mut cases = Cases::of(cluster, Checks::from_iter(Check::ALL)).all;
        cases.retain(|case| !matches!(case, Case::OneZone(_)));
        if is_whole {
            return cases;
        }
        let reached: BTreeSet<WorkloadIndex> =
            cluster.workloads().filter(|(_, it)| self.covers(&it.id)).map(|(index, _)| index).collect();
        let nodes_of = |it: &WorkloadIndex| cluster[*it].pods().filter_map(|pod| cluster[pod].state.node().cloned());
        let drained: BTreeSet<Str> = reached.iter().flat_map(|it| nodes_of(it).take(MAX_DRAINS_PER_WORKLOAD)).collect();
        let hosts: BTreeSet<Str> = reached.iter().flat_map(nodes_of).collect();
        let narrowed = |case: Case| match case {
            Case::DaemonSet(own) | Case::Rollout(own) | Case::NextRun(own) => reached.contains(&own).then_some(case),
            Case::Drain(ref node) => drained.contains(node).then_some(case),
            Case::ZoneLoss(zone) => (!hosts.is_empty()).then(|| Case::PartialZoneLoss(zone, hosts.clone())),
            Case::Maxima(mut workloads) => {
                workloads.retain(|workload| reached.contains(workload));
                (!workloads.is_empty()).then_some(Case::Maxima(workloads))
            }
            _ => None,
        };
        cases.into_iter().filter_map(narrowed).collect()
    }

    /// Whether a finding about this workload can be the change's doing, where only some cases are played.
    pub(super) fn covers(&self, id: &WorkloadId) -> bool {
        self.workloads.contains(id) || self.namespaces.contains(&id.key.namespace)
    }
}

/// Whether the two versions differ only in what no rule of scheduling or eviction goes by, such as their images.
fn is_placed_alike(old: &Workload, new: &Workload) -> bool {
    let with_new_images = old.template.spec.with(|spec| {
        for (container, new) in spec.all_containers_mut().zip(new.template.spec.all_containers()) {
            container.image = new.image.clone();
        }
    });
    let template =
        plimsoll_model::PodTemplate { spec: with_new_images, digest: new.template.digest, ..old.template.clone() };
    new.has_spec_of(&Workload { template, ..old.clone() })
        && old.template.spec.service_account_name == new.template.spec.service_account_name
        && old.meta.ignored == new.meta.ignored
}

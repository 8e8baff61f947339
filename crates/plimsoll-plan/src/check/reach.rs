//! The objects and the workloads that a change bears on.

use foldhash::{HashMap, HashSet};
use plimsoll_cluster::WorkloadId;
use plimsoll_manifest::Input;
use plimsoll_model::{Key, Object, Str, Workload, WorkloadKind};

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

    /// Whether the change bears on this workload itself, and not only on the room that is left for it.
    pub(super) fn covers(&self, id: &WorkloadId) -> bool {
        self.workloads.contains(id) || self.namespaces.contains(&id.key.namespace)
    }
}

/// Whether the two versions differ only in what no rule of scheduling or eviction goes by, such as their images.
fn is_placed_alike(old: &Workload, new: &Workload) -> bool {
    let with_new_images = old.template.spec.with(|spec| spec.take_images_of(&new.template.spec));
    let template =
        plimsoll_model::PodTemplate { spec: with_new_images, digest: new.template.digest, ..old.template.clone() };
    new.has_spec_of(&Workload { template, ..old.clone() })
        && old.template.spec.service_account_name == new.template.spec.service_account_name
        && old.meta.ignored == new.meta.ignored
}

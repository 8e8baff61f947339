//! What an object is like after an apply that the API server accepts. Its status stays, and so does each field that
//! neither this apply nor the last one names.

use std::sync::Arc;

use plimsoll_model::{
    Autoscaler, ClaimSpec, CsiNode, Meta, Namespace, Node, Object, PersistentVolume, PersistentVolumeClaim, Pod,
    PodDisruptionBudget, ResourceQuota, StorageClass, Workload, WorkloadKind,
};

use super::Apply;
use crate::decode::apply::{Exception, Field, Record, paths};

impl Apply<'_> {
    /// Returns the object as the cluster has it after the apply.
    pub(in crate::input) fn merged(&self) -> Object {
        match (self.old.object, self.new.object) {
            // An edited dump has all of its fields and its status.
            (_, new) if new.meta().stored => new.clone(),
            (Object::Workload(old), Object::Workload(new)) => Object::Workload(Arc::new(self.workload(old, new))),
            (Object::Pod(old), Object::Pod(new)) if old.exists() => Object::Pod(Arc::new(self.pod(old, new))),
            (Object::Node(old), Object::Node(new)) if new.allocatable.is_empty() => {
                Object::Node(Arc::new(self.node(old, new)))
            }
            (Object::Namespace(old), Object::Namespace(new)) => Object::Namespace(Arc::new(self.namespace(old, new))),
            (Object::PersistentVolumeClaim(old), Object::PersistentVolumeClaim(new)) if old.phase.is_some() => {
                Object::PersistentVolumeClaim(Arc::new(self.claim(old, new)))
            }
            (Object::PersistentVolume(old), Object::PersistentVolume(new)) if old.meta.stored => {
                Object::PersistentVolume(Arc::new(self.volume(old, new)))
            }
            (Object::StorageClass(old), Object::StorageClass(new)) => {
                Object::StorageClass(Arc::new(self.class(old, new)))
            }
            (Object::PodDisruptionBudget(old), Object::PodDisruptionBudget(new)) => {
                Object::PodDisruptionBudget(Arc::new(self.budget(old, new)))
            }
            (Object::ResourceQuota(old), Object::ResourceQuota(new)) if new.used.is_empty() => {
                let used = old.used.clone();
                Object::ResourceQuota(Arc::new(ResourceQuota { meta: self.meta(), used, ..ResourceQuota::clone(new) }))
            }
            (Object::Autoscaler(old), Object::Autoscaler(new)) if old.meta.stored => {
                let status = old.status.clone();
                Object::Autoscaler(Arc::new(Autoscaler { meta: self.meta(), status, ..Autoscaler::clone(new) }))
            }
            (Object::CsiNode(old), Object::CsiNode(new)) => {
                let migrated_plugins = self.pick(paths::MIGRATED_PLUGINS, &old.migrated_plugins, &new.migrated_plugins);
                Object::CsiNode(Arc::new(CsiNode { migrated_plugins, ..CsiNode::clone(new) }))
            }
            // Its spec cannot change, and it keeps its devices.
            (Object::ResourceClaim(old), Object::ResourceClaim(new)) if new.allocation.is_none() => {
                Object::ResourceClaim(old.clone())
            }
            (_, new) => new.clone(),
        }
    }

    /// Returns the record that the next apply is compared with.
    pub(in crate::input) fn merged_record(&self) -> Option<Record> {
        let new = self.new.record?;
        let Some(old) = self.old.record.filter(|_| !self.new.object.meta().stored) else { return Some(new.clone()) };
        let mut record = old.clone();
        for (index, rule) in self.rules() {
            let before = old.field(index);
            let mut after = new.field(index);
            if !self.touches(index) || !self.may_change(index, rule) {
                after = Field { is_excepted: after.is_excepted, ..before };
            }
            // What has been set once, or has started, stays so.
            if matches!(rule.exception, Exception::WhileUnset | Exception::IfOld(_)) {
                after.is_excepted &= before.is_excepted;
            }
            record.set(index, after);
        }
        record.last_applied = Some(Box::new(new.as_applied(&self.new.object.meta().labels)));
        Some(record)
    }

    /// Returns the old value if the apply leaves the field at this path, and otherwise the new one.
    fn pick<T: Clone>(&self, path: &str, old: &T, new: &T) -> T {
        if self.leaves(path) { old.clone() } else { new.clone() }
    }

    /// Returns the manifest's metadata, with what the API server and others have put there.
    fn meta(&self) -> Meta {
        let old = self.old.object.meta();
        let new = self.new.object.meta();
        let applied_labels = self.last_applied.as_ref().map_or(&[][..], |applied| &applied.labels);
        let left_labels = old.labels.pairs().filter(|(key, _)| !applied_labels.contains(key));
        Meta {
            labels: left_labels.chain(new.labels.pairs()).collect(),
            controller: new.controller.clone().or(old.controller.clone()),
            stored: false,
            ignored: new.ignored,
            deletion_cost: new.deletion_cost,
            ..old.clone()
        }
    }

    /// Returns the metadata of an object that still counts as the cluster's own, since little in it can change.
    fn stored_meta(&self) -> Meta {
        Meta { stored: self.old.object.meta().stored, ..self.meta() }
    }

    fn workload(&self, old: &Workload, new: &Workload) -> Workload {
        if old.kind == WorkloadKind::Job && old.meta.stored {
            return self.job(old, new);
        }
        let mut merged = Workload { meta: self.meta(), ..new.clone() };
        if self.keeps_size(old, new) {
            merged.replicas = old.replicas;
        } else if new.keeps_size_of(old) {
            merged.states_replicas = true;
        }
        merged.ordered = old.ordered;
        merged.shows_max_unavailable_is_on = old.shows_max_unavailable_is_on;
        merged.claim_templates = old.claim_templates.clone();
        // With no trace of the last apply, a strategy that the manifest lacks may as well have been taken out of it.
        if self.last_applied.is_some() {
            if self.leaves(paths::STRATEGY) || self.leaves(paths::UPDATE_STRATEGY) {
                merged.rollout.strategy = old.rollout.strategy;
            }
            merged.rollout.paused = self.pick(paths::PAUSED, &old.rollout.paused, &new.rollout.paused);
            if old.job.is_suspended && self.leaves(paths::SUSPEND) {
                merged.replicas = 0;
            }
        }
        if merged.has_spec_of(old) {
            merged.meta.stored = old.meta.stored;
            merged.update_revision = old.update_revision.clone();
            merged.current_revision = old.current_revision.clone();
            merged.replica_failure = old.replica_failure.clone();
            merged.shows_max_unavailable_is_off = old.shows_max_unavailable_is_off;
        }
        merged
    }

    /// A Job does not run again, and does not repeat the pods that have succeeded.
    fn job(&self, old: &Workload, new: &Workload) -> Workload {
        let mut merged = Workload { meta: self.stored_meta(), ..old.clone() };
        if self.rules().any(|(index, rule)| rule.path == "spec.template" && self.may_change(index, rule)) {
            merged.template.spec = new.template.spec.clone();
            merged.template.labels = old.template.labels.with(new.template.labels.pairs());
        }
        if self.rules().any(|(index, rule)| rule.path == "spec.completions" && self.touches(index)) {
            merged.job.completions = new.job.completions;
        }
        merged.job.parallelism = self.pick(paths::PARALLELISM, &old.job.parallelism, &new.job.parallelism);
        merged.job.is_suspended = self.pick(paths::SUSPEND, &old.job.is_suspended, &new.job.is_suspended);
        merged.replicas = merged.job.n_active();
        merged
    }

    /// The pod stays where it is, with what admission gave it.
    fn pod(&self, old: &Pod, new: &Pod) -> Pod {
        let spec = old.spec.with(|spec| {
            for container in spec.all_containers_mut() {
                if let Some(written) = new.spec.all_containers().find(|written| written.name == container.name) {
                    container.image = written.image.clone();
                }
            }
            if !self.leaves(paths::TOLERATIONS) {
                let written = &new.spec.tolerations;
                spec.tolerations.retain(|it| !written.iter().any(|other| other.differs_at_most_in_seconds_from(it)));
                spec.tolerations.extend(written.iter().cloned());
            }
            if !spec.scheduling_gates.is_empty() {
                spec.node_selector = spec.node_selector.with(new.spec.node_selector.pairs());
                if !self.leaves("spec.affinity") {
                    spec.node_affinity = new.spec.node_affinity.clone();
                }
            }
            spec.scheduling_gates =
                self.pick(paths::SCHEDULING_GATES, &spec.scheduling_gates, &new.spec.scheduling_gates);
            spec.has_deadline |= new.spec.has_deadline;
        });
        Pod { meta: self.stored_meta(), spec, ..old.clone() }
    }

    /// Merges a node's manifest that has no status. One that has describes the whole node, and replaces it.
    fn node(&self, old: &Node, new: &Node) -> Node {
        Node {
            meta: self.meta(),
            taints: self.pick(paths::TAINTS, &old.taints, &new.taints),
            unschedulable: self.pick(paths::UNSCHEDULABLE, &old.unschedulable, &new.unschedulable),
            ..old.clone()
        }
    }

    fn namespace(&self, old: &Namespace, new: &Namespace) -> Namespace {
        // Another distribution has an annotation of its own for the selector.
        let has_selector = !new.node_selector.is_empty();
        Namespace {
            meta: self.meta(),
            node_selector: if has_selector {
                new.node_selector.clone()
            } else {
                self.pick(paths::NODE_SELECTOR, &old.node_selector, &new.node_selector)
            },
            default_tolerations: self.pick(
                paths::DEFAULT_TOLERATIONS,
                &old.default_tolerations,
                &new.default_tolerations,
            ),
            allowed_tolerations: self.pick(
                paths::ALLOWED_TOLERATIONS,
                &old.allowed_tolerations,
                &new.allowed_tolerations,
            ),
        }
    }

    fn claim(&self, old: &PersistentVolumeClaim, new: &PersistentVolumeClaim) -> PersistentVolumeClaim {
        let spec = ClaimSpec {
            storage: new.spec.storage,
            storage_class_name: old.spec.storage_class_name.clone().or(new.spec.storage_class_name.clone()),
            volume_name: old.spec.volume_name.clone().or(new.spec.volume_name.clone()),
            ..old.spec.clone()
        };
        // The volume controller has yet to see a claim that only now names its class or its volume.
        let asks_anew =
            spec.storage_class_name != old.spec.storage_class_name || spec.volume_name != old.spec.volume_name;
        if asks_anew && old.bound_volume().is_none() {
            return PersistentVolumeClaim { meta: self.meta(), spec, phase: None, ..old.clone() };
        }
        PersistentVolumeClaim { meta: self.stored_meta(), spec, ..old.clone() }
    }

    fn volume(&self, old: &PersistentVolume, new: &PersistentVolume) -> PersistentVolume {
        // A manifest names the claim without its UID, which stays.
        let names_same_claim = new.claim_ref.as_ref().map(|it| &it.key) == old.claim_ref.as_ref().map(|it| &it.key);
        let keeps_claim = names_same_claim || self.leaves(paths::CLAIM_REF);
        let mut merged = PersistentVolume {
            meta: self.stored_meta(),
            capacity: new.capacity,
            access_modes: new.access_modes.clone(),
            storage_class_name: new.storage_class_name.clone(),
            node_affinity: new.node_affinity.clone().or(old.node_affinity.clone()),
            claim_ref: if keeps_claim { old.claim_ref.clone() } else { new.claim_ref.clone() },
            available: old.available || !keeps_claim,
            ..old.clone()
        };
        // A volume that has changed may now serve a claim that waits.
        merged.meta.stored = merged == *old;
        merged
    }

    fn class(&self, old: &StorageClass, new: &StorageClass) -> StorageClass {
        StorageClass {
            meta: self.meta(),
            is_default: new.is_default || (old.is_default && self.leaves(paths::DEFAULT_CLASS)),
            allowed_topologies: self.pick(paths::ALLOWED_TOPOLOGIES, &old.allowed_topologies, &new.allowed_topologies),
            ..old.clone()
        }
    }

    /// The status holds for as long as the budget asks the same of the same pods.
    fn budget(&self, old: &PodDisruptionBudget, new: &PodDisruptionBudget) -> PodDisruptionBudget {
        let asks_the_same = old.selector == new.selector
            && old.min_available == new.min_available
            && old.max_unavailable == new.max_unavailable;
        if asks_the_same && new.disruptions_allowed.is_none() {
            return PodDisruptionBudget {
                meta: self.stored_meta(),
                evicts_unhealthy: new.evicts_unhealthy,
                ..old.clone()
            };
        }
        PodDisruptionBudget { meta: self.meta(), ..new.clone() }
    }
}

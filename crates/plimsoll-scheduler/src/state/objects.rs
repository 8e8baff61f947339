//! Takes in every kind of object but pods.

use std::sync::Arc;

use plimsoll_model::{CsiNode, Key, Object, Owner, Selector, Service, Str, VolumeAttachment, WorkloadKind};

use super::{Cluster, Source};

fn selector_of(service: &Service) -> Option<Selector> {
    (!service.selector.is_empty()).then(|| Selector::from(&service.selector))
}

impl Cluster {
    /// Whether applying the object would change nothing, as when a node or a controller has only written its status.
    pub(crate) fn has(&self, object: &Object) -> bool {
        let meta = object.meta();
        match object {
            Object::Node(node) => self.nodes.find(&meta.name).and_then(|id| self.nodes.get(id)) == Some(node),
            Object::Namespace(_) => self.census.namespaces.0.get(&meta.name) == Some(&meta.labels),
            Object::Service(service) => self.services.selector(&meta.key()) == selector_of(service).as_ref(),
            Object::Workload(workload) => {
                let owner = Owner { kind: workload.kind.as_str().into(), name: meta.name.clone() };
                self.controllers.get(&(meta.namespace.clone(), owner)) == Some(&workload.selector)
            }
            _ => false,
        }
    }

    /// Adds or replaces the object if it is `present`, and removes it otherwise.
    pub(crate) fn set_object(&mut self, object: &Object, present: bool) {
        self.version += 1;
        let key = object.meta().key();
        let name = &key.name;
        match object {
            Object::Node(node) => self.set_node(name, present.then(|| node.clone())),
            Object::Namespace(meta) => {
                let known = &mut self.census.namespaces.0;
                let labels = present.then(|| meta.labels.clone());
                self.classes_are_stale |= known.remove(name) != labels;
                known.extend(labels.map(|labels| (name.clone(), labels)));
            }
            Object::Service(service) => {
                let selector = selector_of(service).filter(|_| present);
                self.classes_are_stale |= self.services.selector(&key) != selector.as_ref();
                self.services.set(key, selector.map(|selector| (selector, ())));
            }
            Object::Workload(workload) => {
                use WorkloadKind::{ReplicaSet, ReplicationController, StatefulSet};
                if matches!(workload.kind, ReplicaSet | ReplicationController | StatefulSet) {
                    let owner = (key.namespace, Owner { kind: workload.kind.as_str().into(), name: key.name });
                    let selector = present.then(|| workload.selector.clone());
                    self.classes_are_stale |=
                        self.controllers.remove(&owner) != selector && self.consulted.contains(&owner);
                    self.controllers.extend(selector.map(|selector| (owner, selector)));
                }
            }
            Object::PodDisruptionBudget(budget) => {
                // Preemption takes an empty selector to select nothing, unlike eviction.
                let selector = budget.selector.clone().filter(|selector| present && !selector.is_empty());
                self.budgets.set(key, selector.map(|selector| (selector, budget.clone())));
            }
            Object::PersistentVolumeClaim(claim) => {
                self.storage.set_claim(&key, present.then(|| claim.clone()));
                self.attachments.recount(&Source::Claim(key), &self.storage);
            }
            Object::PersistentVolume(volume) => {
                self.storage.set_volume(name, present.then(|| volume.clone()));
                let claims = self.storage.claimants(name).iter().cloned().map(Source::Claim);
                for source in claims.chain([Source::Attachment(name.clone())]) {
                    self.attachments.recount(&source, &self.storage);
                }
            }
            Object::StorageClass(class) => {
                self.storage.classes.remove(name);
                self.storage.classes.extend(present.then(|| (name.clone(), class.clone())));
                self.attachments.recount_all(&self.storage);
            }
            Object::CsiNode(csi_node) => self.set_csi_node(name, present.then_some(csi_node)),
            Object::CsiDriver(driver) => {
                self.storage.drivers_with_capacity.remove(name);
                self.storage.drivers_with_capacity.extend((present && driver.storage_capacity).then_some(key.name));
            }
            Object::CsiStorageCapacity(capacity) => {
                self.storage.capacities.remove(&key);
                self.storage.capacities.extend(present.then(|| (key, capacity.clone())));
            }
            Object::VolumeAttachment(attachment) => self.set_attachment(key, present.then_some(attachment)),
            Object::Pod(_)
            | Object::Autoscaler(_)
            | Object::LoadPolicy(_)
            | Object::NodeMetrics(_)
            | Object::PodMetrics(_)
            | Object::PriorityClass(_)
            | Object::RuntimeClass(_)
            | Object::LimitRange(_)
            | Object::ResourceQuota(_) => {}
        }
    }

    pub(crate) fn csi_node(&self, name: &str) -> Option<&Arc<CsiNode>> {
        self.csi_nodes.get(name).map(|(_, csi_node)| csi_node)
    }

    fn set_csi_node(&mut self, name: &Str, csi_node: Option<&Arc<CsiNode>>) {
        if let Some((node, old)) = self.csi_nodes.remove(name) {
            old.drivers.iter().for_each(|driver| self.attachments.set_limit(&driver.name, node, None));
            self.nodes.release(node);
        }
        if let Some(csi_node) = csi_node {
            let node = self.nodes.hold(name);
            csi_node
                .drivers
                .iter()
                .for_each(|driver| self.attachments.set_limit(&driver.name, node, driver.max_volumes));
            self.csi_nodes.insert(name.clone(), (node, csi_node.clone()));
        }
    }

    fn set_attachment(&mut self, key: Key, attachment: Option<&Arc<VolumeAttachment>>) {
        if let Some((node, volume)) = self.volume_attachments.remove(&key) {
            self.attachments.count(Source::Attachment(volume), node, -1, &self.storage);
            self.nodes.release(node);
        }
        if let Some(attachment) = attachment
            && let Some(volume) = &attachment.persistent_volume_name
        {
            let node = self.nodes.hold(&attachment.node_name);
            self.attachments.count(Source::Attachment(volume.clone()), node, 1, &self.storage);
            self.volume_attachments.insert(key, (node, volume.clone()));
        }
    }
}

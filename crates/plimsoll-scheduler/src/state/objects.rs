//! Takes in the objects, other than pods, that several plugins read.

use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{CsiNode, DiskKind, Feature, Key, Object, Str, VolumeAttachment};

use super::attachments::VolumeSource;
use super::{ClusterState, NodeUpdate};
use crate::sets::{Delta, NodeId, NodeSet};

/// The storage objects that name a node, each of which keeps that node's id in use.
#[derive(Default)]
pub(super) struct NodeStorage {
    csi_nodes: HashMap<Str, OnNode<Arc<CsiNode>>>,
    /// For each in-tree plugin, the nodes that hand its volumes to a CSI driver.
    migrated: HashMap<DiskKind, NodeSet>,
    /// For each VolumeAttachment, the name of its PersistentVolume.
    volume_attachments: HashMap<Key, OnNode<Str>>,
}

struct OnNode<T> {
    node: NodeId,
    value: T,
}

impl ClusterState {
    /// Whether the cluster has a node or a namespace just like this one. It is `None` for any other kind.
    pub(crate) fn is_up_to_date_with(&self, object: &Object) -> Option<bool> {
        match object {
            Object::Node(node) => {
                Some(self.nodes.find(&node.meta.name).and_then(|id| self.nodes.get(id)) == Some(node))
            }
            Object::Namespace(namespace) => {
                Some(self.pod_counts.namespaces.labels_of(&namespace.meta.name) == Some(&namespace.meta.labels))
            }
            _ => None,
        }
    }

    /// Adds or replaces the object if it `is_present`, and removes it otherwise. For a node, says what has changed.
    pub(crate) fn set_object(&mut self, object: &Object, is_present: bool) -> Option<NodeUpdate> {
        self.version += 1;
        let name = &object.meta().name;
        match object {
            Object::Node(node) => return Some(self.set_node(name, is_present.then(|| node.clone()))),
            Object::Namespace(namespace) => {
                let labels = is_present.then_some(&namespace.meta.labels);
                self.classes_are_stale |= self.pod_counts.namespaces.labels_of(name) != labels;
                self.pod_counts.namespaces.set(name, labels);
            }
            Object::PersistentVolumeClaim(claim) => {
                let key = claim.meta.key();
                self.storage.set_claim(&key, is_present.then_some(claim));
                self.attachments.recount(&VolumeSource::Claim(key), &self.storage);
            }
            Object::PersistentVolume(volume) => {
                self.storage.set_volume(name, is_present.then_some(volume));
                for claim in self.storage.claims_of_volume(name) {
                    self.attachments.recount(&VolumeSource::Claim(claim.clone()), &self.storage);
                }
                self.attachments.recount(&VolumeSource::Attachment(name.clone()), &self.storage);
            }
            Object::StorageClass(class) => {
                self.storage.set_class(name, is_present.then_some(class));
                self.attachments.recount_all(&self.storage);
            }
            Object::CsiNode(csi_node) => self.set_csi_node(name, is_present.then_some(csi_node)),
            Object::CsiDriver(driver) => self.storage.set_driver(name, is_present.then_some(driver)),
            Object::CsiStorageCapacity(capacity) => {
                self.storage.set_capacity(capacity.meta.key(), is_present.then_some(capacity));
            }
            Object::DeviceClass(_) => {
                // A class decides which extended resources NodeResourcesFit leaves to DynamicResources.
                self.classes_are_stale = true;
                self.devices.set_object(object, is_present, &self.nodes);
            }
            Object::ResourceSlice(_)
            | Object::DeviceTaintRule(_)
            | Object::ResourceClaim(_)
            | Object::ResourceClaimTemplate(_) => self.devices.set_object(object, is_present, &self.nodes),
            Object::VolumeAttachment(attachment) if self.release.has(Feature::VolumeAttachmentsCount) => {
                self.set_volume_attachment(attachment.meta.key(), is_present.then_some(attachment));
            }
            // Pods have methods of their own, and a kind that one plugin reads is kept by that plugin.
            _ => {}
        }
        None
    }

    pub(crate) fn csi_node(&self, name: &str) -> Option<&Arc<CsiNode>> {
        self.node_storage.csi_nodes.get(name).map(|entry| &entry.value)
    }

    /// The nodes whose CSINode says that they have migrated this plugin, if any ever has.
    pub(crate) fn nodes_that_migrated(&self, plugin: DiskKind) -> Option<&NodeSet> {
        self.node_storage.migrated.get(&plugin)
    }

    fn set_csi_node(&mut self, name: &Str, csi_node: Option<&Arc<CsiNode>>) {
        if let Some(old) = self.node_storage.csi_nodes.remove(name) {
            for driver in &old.value.drivers {
                self.attachments.set_limit(&driver.name, old.node, None);
            }
            for nodes in self.node_storage.migrated.values_mut() {
                nodes.set(old.node, false);
            }
            self.nodes.release_id(old.node);
        }
        if let Some(csi_node) = csi_node {
            let node = self.nodes.acquire_id(name);
            for driver in &csi_node.drivers {
                self.attachments.set_limit(&driver.name, node, driver.max_volumes);
            }
            for plugin in &csi_node.migrated_plugins {
                self.node_storage.migrated.entry(*plugin).or_default().set(node, true);
            }
            self.node_storage.csi_nodes.insert(name.clone(), OnNode { node, value: csi_node.clone() });
        }
    }

    fn set_volume_attachment(&mut self, key: Key, attachment: Option<&Arc<VolumeAttachment>>) {
        if let Some(old) = self.node_storage.volume_attachments.remove(&key) {
            self.attachments.count(VolumeSource::Attachment(old.value), old.node, Delta::Remove, &self.storage);
            self.nodes.release_id(old.node);
        }
        if let Some(attachment) = attachment
            && let Some(volume) = &attachment.persistent_volume_name
        {
            let node = self.nodes.acquire_id(&attachment.node_name);
            self.attachments.count(VolumeSource::Attachment(volume.clone()), node, Delta::Add, &self.storage);
            self.node_storage.volume_attachments.insert(key, OnNode { node, value: volume.clone() });
        }
    }
}

//! Volumes, claims and the objects of the storage API group.

use plimsoll_model::*;

use super::meta::{self, annotation};
use super::{affinity, fields};
use crate::syntax::Value;

/// The annotation that older clusters used for `storageClassName`. It still wins over the field.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// `None` for a volume that can go anywhere.
pub(super) fn pod_volume(value: Value<'_>) -> Option<Volume> {
    if let Some(claim) = value.get("persistentVolumeClaim").present() {
        return Some(Volume::Claim(claim.require("claimName").name()));
    }
    if let Some(ephemeral) = value.get("ephemeral").present() {
        let template = Box::new(claim_spec(ephemeral.require("volumeClaimTemplate")));
        return Some(Volume::Ephemeral { name: value.require("name").name(), template });
    }
    disk(value).map(|disk| Volume::Disk(Box::new(disk)))
}

/// `emptyDir:` with no value is the default source, and so one too.
pub(super) fn is_empty_dir(volume: Value<'_>) -> bool {
    !volume.peek("emptyDir").is_absent()
}

fn disk(source: Value<'_>) -> Option<Disk> {
    source.pairs().find_map(|(key, value)| {
        let (kind, id) = match key.text() {
            "awsElasticBlockStore" => (DiskKind::AwsElasticBlockStore, "volumeID"),
            "azureDisk" => (DiskKind::AzureDisk, "diskURI"),
            "cinder" => (DiskKind::Cinder, "volumeID"),
            "gcePersistentDisk" => (DiskKind::GcePersistentDisk, "pdName"),
            "iscsi" => (DiskKind::Iscsi, "iqn"),
            "portworxVolume" => (DiskKind::Portworx, "volumeID"),
            "rbd" => (DiskKind::Rbd, "image"),
            _ => return None,
        };
        let id = value.present()?.get(id).str();
        let pool = || value.get("pool").present().map_or("rbd", Value::str);
        let id = if kind == DiskKind::Rbd { format_str!("{}/{id}", pool()) } else { id.into() };
        Some(Disk { kind, id, read_only: value.get("readOnly").flag(), monitors: value.get("monitors").names() })
    })
}

fn access_modes(list: Value<'_>) -> Vec<AccessMode> {
    use AccessMode::*;
    let modes = [
        ("ReadWriteOnce", ReadWriteOnce),
        ("ReadOnlyMany", ReadOnlyMany),
        ("ReadWriteMany", ReadWriteMany),
        ("ReadWriteOncePod", ReadWriteOncePod),
    ];
    list.list().filter_map(|mode| mode.choice(&modes)).collect()
}

fn is_block(spec: Value<'_>) -> bool {
    spec.get("volumeMode").choice(&[("Block", true), ("Filesystem", false)]) == Some(true)
}

fn class_name(object: Value<'_>) -> Option<Str> {
    annotation(object, CLASS_ANNOTATION)
        .present()
        .or(object.get("spec").get("storageClassName").present())
        .map(Value::name)
}

/// From a claim, or from a template for one.
pub(super) fn claim_spec(object: Value<'_>) -> ClaimSpec {
    let spec = object.get("spec").only(&fields::CLAIM_SPEC);
    ClaimSpec {
        access_modes: access_modes(spec.get("accessModes")),
        storage_class_name: class_name(object),
        storage: spec.get("resources").get("requests").get(STORAGE).quantity(STORAGE),
        selector: affinity::selector(spec.get("selector")),
        block: is_block(spec),
        volume_attributes_class_name: spec.get("volumeAttributesClassName").optional_name(),
        volume_name: spec.get("volumeName").optional_name(),
    }
}

pub(super) fn claim(object: Value<'_>, meta: Meta) -> PersistentVolumeClaim {
    use ClaimPhase::*;
    let phase = object.only(&fields::OBJECT).get("status").get("phase").choice(&[
        ("Pending", Pending),
        ("Bound", Bound),
        ("Lost", Lost),
    ]);
    PersistentVolumeClaim {
        meta,
        spec: claim_spec(object),
        phase,
        controller_uid: meta::controller(object.peek("metadata")).and_then(|it| it.get("uid").optional_name()),
        bind_completed: !annotation(object, "pv.kubernetes.io/bind-completed").is_absent(),
        selected_node: annotation(object, "volume.kubernetes.io/selected-node").optional_name(),
    }
}

pub(super) fn volume(object: Value<'_>, meta: Meta) -> PersistentVolume {
    let spec = object.only(&fields::OBJECT).get("spec");
    let claim_ref = |it: Value<'_>| ClaimRef {
        key: Key::new(&it.get("namespace").name(), &it.get("name").name()),
        uid: it.get("uid").name(),
    };
    let csi =
        |it: Value<'_>| CsiVolume { driver: it.get("driver").name(), handle: it.get("volumeHandle").str().into() };
    PersistentVolume {
        meta,
        capacity: spec.get("capacity").get(STORAGE).quantity(STORAGE),
        access_modes: access_modes(spec.get("accessModes")),
        storage_class_name: class_name(object).unwrap_or_default(),
        block: is_block(spec),
        volume_attributes_class_name: spec.get("volumeAttributesClassName").optional_name(),
        node_affinity: affinity::node_selector(spec.get("nodeAffinity").get("required")),
        claim_ref: spec.get("claimRef").present().map(claim_ref),
        csi: spec.get("csi").present().map(csi).or_else(|| disk(spec)?.as_csi()),
        available: matches!(object.get("status").get("phase").str(), "" | "Available"),
    }
}

pub(super) fn class(object: Value<'_>, meta: Meta) -> StorageClass {
    let label = |it: Value<'_>| Requirement {
        key: it.require("key").label_key(),
        operator: Operator::In,
        values: it.get("values").names(),
    };
    let topology =
        |it: Value<'_>| NodeSelectorTerm::of_labels(it.get("matchLabelExpressions").list().map(label).collect());
    let marks = ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];
    StorageClass {
        meta,
        provisioner: object.only(&fields::STORAGE_CLASS).require("provisioner").name(),
        wait_for_first_consumer: object
            .get("volumeBindingMode")
            .choice(&[("WaitForFirstConsumer", true), ("Immediate", false)])
            == Some(true),
        allowed_topologies: object.get("allowedTopologies").list().map(topology).collect(),
        is_default: marks.iter().any(|key| annotation(object, key).str() == "true"),
    }
}

pub(super) fn csi_node(object: Value<'_>, meta: Meta) -> CsiNode {
    let driver = |it: Value<'_>| CsiNodeDriver {
        name: it.get("name").name(),
        max_volumes: it.get("allocatable").get("count").int(0..=i32::MAX as u32),
        topology_keys: it.get("topologyKeys").names(),
    };
    CsiNode { meta, drivers: object.get("spec").get("drivers").list().map(driver).collect() }
}

pub(super) fn csi_driver(object: Value<'_>, meta: Meta) -> CsiDriver {
    CsiDriver { meta, storage_capacity: object.get("spec").get("storageCapacity").flag() }
}

pub(super) fn capacity(object: Value<'_>, meta: Meta) -> CsiStorageCapacity {
    let largest = object.get("maximumVolumeSize").present().or(object.get("capacity").present());
    CsiStorageCapacity {
        meta,
        storage_class_name: object.get("storageClassName").name(),
        node_topology: affinity::selector(object.get("nodeTopology")),
        largest_volume: largest.map(|size| size.quantity(STORAGE)),
    }
}

pub(super) fn attachment(object: Value<'_>, meta: Meta) -> VolumeAttachment {
    let spec = object.get("spec");
    VolumeAttachment {
        meta,
        node_name: spec.get("nodeName").name(),
        persistent_volume_name: spec.get("source").get("persistentVolumeName").optional_name(),
    }
}

//! Volumes, claims and the objects of the storage API group.

use plimsoll_model::{
    AccessMode, ClaimPhase, ClaimRef, ClaimSpec, CsiDriver, CsiNode, CsiNodeDriver, CsiStorageCapacity, CsiVolume,
    Disk, DiskKind, Key, Meta, MigratedPlugin, NodeSelectorTerm, Operator, PersistentVolume, PersistentVolumeClaim,
    Requirement, STORAGE, StorageClass, Str, Volume, VolumeAttachment, format_str,
};

use super::affinity;
use super::meta::{annotation, controller_reference};
use crate::syntax::Value;

/// The annotation that older clusters used for `storageClassName`. It still wins over the field.
const CLASS_ANNOTATION: &str = "volume.beta.kubernetes.io/storage-class";

/// The annotation in which a kubelet lists, on its CSINode, the in-tree plugins that it has migrated.
pub(super) const MIGRATED_PLUGINS_ANNOTATION: &str = "storage.alpha.kubernetes.io/migrated-plugins";

/// Either of these annotations makes a StorageClass the default. Upstream: `pkg/volume/util/storageclass.go`.
const DEFAULT_CLASS_ANNOTATIONS: [&str; 2] =
    ["storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class"];

/// Decodes one of a pod's `volumes`. Returns `None` for a volume that can be mounted on any node.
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

/// Whether one of a pod's `volumes` is an `emptyDir`. That key with no value is the default source, and so one too.
pub(super) fn is_empty_dir(volume: Value<'_>) -> bool {
    !volume.peek("emptyDir").is_absent()
}

/// Whether one of a pod's `volumes` is a path on its node.
pub(super) fn is_host_path(volume: Value<'_>) -> bool {
    !volume.peek("hostPath").is_null()
}

/// Decodes the in-tree disk in a pod's volume or a PersistentVolume's spec, if it has one.
fn disk(source: Value<'_>) -> Option<Disk> {
    source.pairs().find_map(|(plugin, settings)| disk_of_plugin(plugin.text(), settings.present()?))
}

fn disk_of_plugin(plugin: &str, settings: Value<'_>) -> Option<Disk> {
    let (kind, id_field) = match plugin {
        "awsElasticBlockStore" => (DiskKind::AwsElasticBlockStore, "volumeID"),
        "azureDisk" => (DiskKind::AzureDisk, "diskURI"),
        "cinder" => (DiskKind::Cinder, "volumeID"),
        "gcePersistentDisk" => (DiskKind::GcePersistentDisk, "pdName"),
        "iscsi" => (DiskKind::Iscsi, "iqn"),
        "portworxVolume" => (DiskKind::Portworx, "volumeID"),
        "rbd" => (DiskKind::Rbd, "image"),
        _ => return None,
    };
    let mut id = Str::from(settings.get(id_field).str());
    // An RBD image's name is unique only within its pool.
    if kind == DiskKind::Rbd {
        let pool = settings.get("pool").present().map_or("rbd", Value::str);
        id = format_str!("{pool}/{id}");
    }
    Some(Disk { kind, id, read_only: settings.get("readOnly").flag(), monitors: settings.get("monitors").names() })
}

fn access_modes(list: Value<'_>) -> Vec<AccessMode> {
    const MODES: [(&str, AccessMode); 4] = [
        ("ReadWriteOnce", AccessMode::ReadWriteOnce),
        ("ReadOnlyMany", AccessMode::ReadOnlyMany),
        ("ReadWriteMany", AccessMode::ReadWriteMany),
        ("ReadWriteOncePod", AccessMode::ReadWriteOncePod),
    ];
    list.list().filter_map(|mode| mode.choice(&MODES)).collect()
}

fn is_block(spec: Value<'_>) -> bool {
    spec.get("volumeMode").choice(&[("Block", true), ("Filesystem", false)]).unwrap_or(false)
}

/// Returns the StorageClass that a claim or a volume names.
///
/// Upstream: `staging/src/k8s.io/component-helpers/storage/volume/helpers.go`.
fn class_name(object: Value<'_>) -> Option<Str> {
    let from_annotation = annotation(object, CLASS_ANNOTATION).present();
    let from_spec = object.get("spec").get("storageClassName").present();
    from_annotation.or(from_spec).map(Value::name)
}

/// Decodes the spec of a claim, or of a template for one.
pub(super) fn claim_spec(object: Value<'_>) -> ClaimSpec {
    let spec = object.get("spec");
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
    const PHASES: [(&str, ClaimPhase); 3] =
        [("Pending", ClaimPhase::Pending), ("Bound", ClaimPhase::Bound), ("Lost", ClaimPhase::Lost)];
    let phase = object.get("status").get("phase").choice(&PHASES);
    let spec = claim_spec(object);
    let controller = controller_reference(object.peek("metadata"));
    PersistentVolumeClaim {
        meta,
        spec,
        phase,
        controller_uid: controller.and_then(|reference| reference.get("uid").optional_name()),
        bind_completed: !annotation(object, "pv.kubernetes.io/bind-completed").is_absent(),
        selected_node: annotation(object, "volume.kubernetes.io/selected-node").optional_name(),
    }
}

pub(super) fn volume(object: Value<'_>, meta: Meta) -> PersistentVolume {
    let spec = object.get("spec");
    PersistentVolume {
        meta,
        capacity: spec.get("capacity").get(STORAGE).quantity(STORAGE),
        access_modes: access_modes(spec.get("accessModes")),
        storage_class_name: class_name(object).unwrap_or_default(),
        block: is_block(spec),
        volume_attributes_class_name: spec.get("volumeAttributesClassName").optional_name(),
        node_affinity: affinity::node_selector(spec.get("nodeAffinity").get("required")),
        claim_ref: spec.get("claimRef").present().map(claim_ref),
        csi: csi_volume(spec),
        in_tree: disk(spec).map(|disk| disk.kind),
        available: matches!(object.get("status").get("phase").str(), "" | "Available"),
    }
}

fn claim_ref(value: Value<'_>) -> ClaimRef {
    let key = Key { namespace: value.get("namespace").name(), name: value.get("name").name() };
    ClaimRef { key, uid: value.get("uid").name() }
}

/// Returns a PersistentVolume as its CSI driver knows it, which may be the driver that took over an in-tree plugin.
fn csi_volume(spec: Value<'_>) -> Option<CsiVolume> {
    match spec.get("csi").present() {
        Some(csi) => Some(CsiVolume { driver: csi.get("driver").name(), handle: csi.get("volumeHandle").str().into() }),
        None => disk(spec)?.as_csi(),
    }
}

pub(super) fn class(object: Value<'_>, meta: Meta) -> StorageClass {
    const WAITS_FOR_POD: [(&str, bool); 2] = [("WaitForFirstConsumer", true), ("Immediate", false)];
    StorageClass {
        meta,
        provisioner: object.require("provisioner").name(),
        wait_for_first_consumer: object.get("volumeBindingMode").choice(&WAITS_FOR_POD).unwrap_or(false),
        allowed_topologies: object.get("allowedTopologies").list().map(allowed_topology).collect(),
        is_default: DEFAULT_CLASS_ANNOTATIONS.iter().any(|key| annotation(object, key).str() == "true"),
    }
}

fn allowed_topology(value: Value<'_>) -> NodeSelectorTerm {
    let requirement = |expression: Value<'_>| Requirement {
        key: expression.require("key").label_key(),
        operator: Operator::In,
        values: expression.get("values").names(),
    };
    NodeSelectorTerm::of_labels(value.get("matchLabelExpressions").list().map(requirement).collect())
}

pub(super) fn csi_node(object: Value<'_>, meta: Meta) -> CsiNode {
    let migrated = annotation(object, MIGRATED_PLUGINS_ANNOTATION).text().split(',').filter_map(MigratedPlugin::named);
    CsiNode {
        meta,
        drivers: object.get("spec").get("drivers").list().map(csi_node_driver).collect(),
        migrated_plugins: migrated.map(|plugin| plugin.kind).collect(),
    }
}

fn csi_node_driver(value: Value<'_>) -> CsiNodeDriver {
    CsiNodeDriver {
        name: value.get("name").name(),
        max_volumes: value.get("allocatable").get("count").int(0..=i32::MAX as u32),
        topology_keys: value.get("topologyKeys").names(),
    }
}

pub(super) fn csi_driver(object: Value<'_>, meta: Meta) -> CsiDriver {
    let spec = object.get("spec");
    // The API server always fills this in, so a stored object lacks it only where a snapshot has left it out.
    let default = if meta.stored { None } else { Some(true) };
    let attach_required = spec.get("attachRequired").present().map(Value::flag).or(default);
    let prevents_scheduling_if_missing = spec.get("preventPodSchedulingIfMissing").flag();
    CsiDriver {
        meta,
        storage_capacity: spec.get("storageCapacity").flag(),
        attach_required,
        prevents_scheduling_if_missing,
    }
}

pub(super) fn capacity(object: Value<'_>, meta: Meta) -> CsiStorageCapacity {
    let largest = object.get("maximumVolumeSize").present().or(object.get("capacity").present());
    CsiStorageCapacity {
        meta,
        storage_class_name: object.get("storageClassName").name(),
        node_topology: affinity::selector(object.get("nodeTopology")),
        largest_volume: largest.map(|size| size.quantity(STORAGE)),
        capacity: object.get("capacity").present().map(|size| size.quantity(STORAGE)),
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

//! Volumes, claims, and the objects that say where they can be used.

use crate::{Key, Meta, NodeSelectorTerm, Quantity, Selector, Str};

pub const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// An entry of a pod's `volumes`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Volume {
    Claim(Str),
    Ephemeral { name: Str, template: Box<ClaimSpec> },
    Disk(Box<Disk>),
}

/// A disk of one of the in-tree volume plugins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    pub kind: DiskKind,
    pub id: Str,
    pub read_only: bool,
    /// Ceph monitors, for RBD.
    pub monitors: Vec<Str>,
}

impl Disk {
    /// Whether two pods on one node cannot mount both.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let written = !(self.read_only && other.read_only);
        (self.kind, &self.id) == (other.kind, &other.id)
            && match self.kind {
                DiskKind::AwsElasticBlockStore => true,
                DiskKind::GcePersistentDisk | DiskKind::Iscsi => written,
                DiskKind::Rbd => written && self.monitors.iter().any(|monitor| other.monitors.contains(monitor)),
                DiskKind::AzureDisk | DiskKind::Cinder | DiskKind::Portworx => false,
            }
    }

    /// The volume as the CSI driver that took over its plugin sees it.
    pub fn as_csi(&self) -> Option<CsiVolume> {
        let (_, _, driver) = MIGRATED.iter().find(|(kind, ..)| *kind == self.kind)?;
        Some(CsiVolume { driver: Str::new_static(driver), handle: self.id.clone() })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DiskKind {
    AwsElasticBlockStore,
    AzureDisk,
    Cinder,
    GcePersistentDisk,
    Iscsi,
    Portworx,
    Rbd,
}

/// In-tree plugins whose volumes count against a CSI driver's limit: the provisioner, then the driver.
const MIGRATED: [(DiskKind, &str, &str); 5] = [
    (DiskKind::AwsElasticBlockStore, "kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    (DiskKind::AzureDisk, "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    (DiskKind::Cinder, "kubernetes.io/cinder", "cinder.csi.openstack.org"),
    (DiskKind::GcePersistentDisk, "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    (DiskKind::Portworx, "kubernetes.io/portworx-volume", "pxd.portworx.com"),
];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CsiVolume {
    pub driver: Str,
    pub handle: Str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessMode {
    ReadWriteOnce,
    ReadOnlyMany,
    ReadWriteMany,
    ReadWriteOncePod,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    pub access_modes: Vec<AccessMode>,
    /// `None` asks for the default class, and an empty name for no class.
    pub storage_class_name: Option<Str>,
    pub storage: Quantity,
    pub selector: Option<Selector>,
    /// `volumeMode` is `Block`.
    pub block: bool,
    pub volume_attributes_class_name: Option<Str>,
    pub volume_name: Option<Str>,
}

impl ClaimSpec {
    pub fn class_name(&self) -> &str {
        self.storage_class_name.as_deref().unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimPhase {
    Pending,
    Bound,
    Lost,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolumeClaim {
    pub meta: Meta,
    pub spec: ClaimSpec,
    /// `None` in a manifest, which no volume controller has seen yet.
    pub phase: Option<ClaimPhase>,
    /// The annotation `pv.kubernetes.io/bind-completed`.
    pub bind_completed: bool,
    /// The annotation `volume.kubernetes.io/selected-node`.
    pub selected_node: Option<Str>,
    /// Of `meta.controller`, if it has been stored. It tells a pod from an earlier one of the same name.
    pub controller_uid: Option<Str>,
}

impl PersistentVolumeClaim {
    /// The volume's name, once binding is complete.
    pub fn bound_volume(&self) -> Option<&Str> {
        self.spec.volume_name.as_ref().filter(|_| self.bind_completed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub meta: Meta,
    pub capacity: Quantity,
    pub access_modes: Vec<AccessMode>,
    pub storage_class_name: Str,
    pub block: bool,
    pub volume_attributes_class_name: Option<Str>,
    pub node_affinity: Option<Vec<NodeSelectorTerm>>,
    pub claim_ref: Option<ClaimRef>,
    pub csi: Option<CsiVolume>,
    /// Its phase is `Available`, or will be once the volume controller has seen it.
    pub available: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimRef {
    pub key: Key,
    pub uid: Str,
}

impl PersistentVolume {
    pub fn is_reserved_for(&self, claim: &PersistentVolumeClaim) -> bool {
        self.claim_ref
            .as_ref()
            .is_some_and(|to| to.key == claim.meta.key() && (to.uid.is_empty() || to.uid == claim.meta.uid))
    }

    /// Whether the claim may bind to this volume, wherever its pod runs.
    pub fn can_serve(&self, claim: &PersistentVolumeClaim) -> bool {
        let wanted = &claim.spec;
        let suits = self.capacity >= wanted.storage
            && self.block == wanted.block
            && self.volume_attributes_class_name == wanted.volume_attributes_class_name
            && !self.meta.terminating;
        if self.claim_ref.is_some() {
            return suits && self.is_reserved_for(claim);
        }
        suits
            && self.available
            && self.storage_class_name == wanted.class_name()
            && wanted.selector.as_ref().is_none_or(|selector| selector.matches(&self.meta.labels))
            && wanted.access_modes.iter().all(|mode| self.access_modes.contains(mode))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub meta: Meta,
    pub provisioner: Str,
    pub wait_for_first_consumer: bool,
    /// Empty for anywhere.
    pub allowed_topologies: Vec<NodeSelectorTerm>,
    pub is_default: bool,
}

impl StorageClass {
    pub fn can_provision(&self) -> bool {
        !self.provisioner.is_empty() && self.provisioner != NO_PROVISIONER
    }

    /// The CSI driver that attaches this class's volumes.
    pub fn driver(&self) -> Str {
        let migrated = MIGRATED.iter().find(|(_, provisioner, _)| self.provisioner == *provisioner);
        migrated.map_or_else(|| self.provisioner.clone(), |(.., driver)| Str::new_static(driver))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNode {
    pub meta: Meta,
    pub drivers: Vec<CsiNodeDriver>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNodeDriver {
    pub name: Str,
    /// `allocatable.count`.
    pub max_volumes: Option<u32>,
    pub topology_keys: Vec<Str>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiDriver {
    pub meta: Meta,
    pub storage_capacity: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiStorageCapacity {
    pub meta: Meta,
    pub storage_class_name: Str,
    pub node_topology: Option<Selector>,
    /// `maximumVolumeSize`, or else `capacity`.
    pub largest_volume: Option<Quantity>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub meta: Meta,
    pub node_name: Str,
    pub persistent_volume_name: Option<Str>,
}

//! Volumes, claims, and the objects that say where they can be used.

use crate::{Key, Meta, NodeSelectorTerm, Quantity, Selector, Str};

/// The provisioner of a StorageClass whose volumes are made in advance, as local volumes are.
pub const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// An entry of a pod's `volumes` that can limit where the pod runs.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Volume {
    /// The volume is the PersistentVolumeClaim with this name, in the pod's namespace.
    Claim(Str),
    /// The volume is a generic ephemeral one, whose claim is made for the pod and goes with it.
    Ephemeral {
        /// The volume's name in the pod, which is the end of its claim's name.
        name: Str,
        /// The spec of the claim that is made.
        template: Box<ClaimSpec>,
    },
    /// The volume is a disk that the pod names directly, with no claim.
    Disk(Box<Disk>),
}

/// A disk of one of the in-tree volume plugins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Disk {
    /// The plugin that mounts the disk.
    pub kind: DiskKind,
    /// What identifies the disk among those of its plugin, such as an EBS volume's ID.
    pub id: Str,
    /// Whether the pod mounts the disk only to read it.
    pub read_only: bool,
    /// The Ceph monitors of an RBD image. Other disks have none.
    pub monitors: Vec<Str>,
}

impl Disk {
    /// Whether two pods on one node cannot mount both disks.
    ///
    /// Upstream: `pkg/scheduler/framework/plugins/volumerestrictions/volume_restrictions.go`.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        if self.kind != other.kind || self.id != other.id {
            return false;
        }
        let is_written = !self.read_only || !other.read_only;
        match self.kind {
            DiskKind::AwsElasticBlockStore => true,
            DiskKind::GcePersistentDisk | DiskKind::Iscsi => is_written,
            DiskKind::Rbd => is_written && self.monitors.iter().any(|monitor| other.monitors.contains(monitor)),
            DiskKind::AzureDisk | DiskKind::Cinder | DiskKind::Portworx => false,
        }
    }

    /// Returns the disk as the CSI driver that took over its plugin sees it, if a driver did.
    pub fn as_csi(&self) -> Option<CsiVolume> {
        let plugin = MigratedPlugin::of(self.kind)?;
        Some(CsiVolume { driver: Str::new_static(plugin.csi_driver), handle: self.id.clone() })
    }
}

/// The in-tree volume plugins whose disks the scheduler looks at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum DiskKind {
    /// The disk is an Amazon EBS volume.
    AwsElasticBlockStore,
    /// The disk is an Azure data disk.
    AzureDisk,
    /// The disk is an OpenStack Cinder volume.
    Cinder,
    /// The disk is a Google Compute Engine persistent disk.
    GcePersistentDisk,
    /// The disk is an iSCSI target.
    Iscsi,
    /// The disk is a Portworx volume.
    Portworx,
    /// The disk is a Ceph RBD image.
    Rbd,
}

/// An in-tree plugin that a CSI driver has taken over, so that its volumes count against the driver's limit.
pub struct MigratedPlugin {
    /// The kind of the plugin's disks.
    pub kind: DiskKind,
    /// The plugin's name, as a StorageClass or a CSINode gives it.
    pub name: &'static str,
    /// The name of the driver.
    pub csi_driver: &'static str,
    /// The node label in which the driver reports the zone, if a volume's zone is translated to it.
    pub zone_label: Option<&'static str>,
}

impl MigratedPlugin {
    /// The plugins whose volumes the scheduler translates. vSphere's is not among them.
    ///
    /// Upstream: `isCSIMigrationOnForPlugin` in `pkg/scheduler/framework/plugins/volumebinding/binder.go`.
    pub const ALL: &[Self] = &[
        Self {
            kind: DiskKind::AwsElasticBlockStore,
            name: "kubernetes.io/aws-ebs",
            csi_driver: "ebs.csi.aws.com",
            zone_label: Some("topology.ebs.csi.aws.com/zone"),
        },
        Self {
            kind: DiskKind::AzureDisk,
            name: "kubernetes.io/azure-disk",
            csi_driver: "disk.csi.azure.com",
            zone_label: None,
        },
        Self {
            kind: DiskKind::Cinder,
            name: "kubernetes.io/cinder",
            csi_driver: "cinder.csi.openstack.org",
            zone_label: Some("topology.cinder.csi.openstack.org/zone"),
        },
        Self {
            kind: DiskKind::GcePersistentDisk,
            name: "kubernetes.io/gce-pd",
            csi_driver: "pd.csi.storage.gke.io",
            zone_label: Some("topology.gke.io/zone"),
        },
        Self {
            kind: DiskKind::Portworx,
            name: "kubernetes.io/portworx-volume",
            csi_driver: "pxd.portworx.com",
            zone_label: None,
        },
    ];

    /// Returns the plugin of this kind of disk, if a driver has taken it over.
    pub fn of(kind: DiskKind) -> Option<&'static Self> {
        Self::ALL.iter().find(|plugin| plugin.kind == kind)
    }

    /// Returns the plugin of this name, if a driver has taken it over.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|plugin| plugin.name == name)
    }
}

/// A volume as a CSI driver knows it. Each one counts once against a node's limit, however many pods mount it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CsiVolume {
    /// The name of the driver that attaches the volume.
    pub driver: Str,
    /// The driver's own identifier for the volume.
    pub handle: Str,
}

/// A way in which a volume can be mounted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AccessMode {
    /// The pods of one node can read and write the volume.
    ReadWriteOnce,
    /// Pods on many nodes can read the volume.
    ReadOnlyMany,
    /// Pods on many nodes can read and write the volume.
    ReadWriteMany,
    /// Only one pod in the cluster can mount the volume.
    ReadWriteOncePod,
}

/// The `spec` of a PersistentVolumeClaim, or of a template from which claims are made.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ClaimSpec {
    /// The access modes that the volume must all offer.
    pub access_modes: Vec<AccessMode>,
    /// The StorageClass that the claim asks for. `None` asks for the default class, and an empty name for no class.
    pub storage_class_name: Option<Str>,
    /// The least capacity that the volume must have.
    pub storage: Quantity,
    /// The labels that the volume must have. With `None`, any volume will do.
    pub selector: Option<Selector>,
    /// Whether `volumeMode` is `Block`, which asks for a raw device instead of a file system.
    pub block: bool,
    /// The VolumeAttributesClass that the volume must have.
    pub volume_attributes_class_name: Option<Str>,
    /// The PersistentVolume that the claim is bound to, or asks for by name.
    pub volume_name: Option<Str>,
}

impl ClaimSpec {
    /// Returns the name of the claim's StorageClass, which is empty if it names none.
    pub fn class_name(&self) -> &str {
        self.storage_class_name.as_deref().unwrap_or_default()
    }
}

/// A PersistentVolumeClaim's `status.phase`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimPhase {
    /// The claim has no volume yet.
    Pending,
    /// The claim has its volume.
    Bound,
    /// The volume that the claim was bound to is gone.
    Lost,
}

/// A PersistentVolumeClaim, by which pods ask for storage.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolumeClaim {
    /// The claim's name, namespace and owner.
    pub meta: Meta,
    /// What the claim asks of a volume.
    pub spec: ClaimSpec,
    /// The claim's phase. It is `None` in a manifest, which no volume controller has seen.
    pub phase: Option<ClaimPhase>,
    /// Whether the claim has the annotation `pv.kubernetes.io/bind-completed`, which the volume controller sets last.
    pub bind_completed: bool,
    /// The node for which a scheduler has asked that a volume be provisioned, in the annotation
    /// `volume.kubernetes.io/selected-node`.
    pub selected_node: Option<Str>,
    /// The UID of `meta.controller`, if that has been stored. It tells a pod from an earlier one of the same name.
    pub controller_uid: Option<Str>,
}

impl PersistentVolumeClaim {
    /// Returns the name of the claim's volume, once binding is complete.
    ///
    /// Upstream: `pkg/scheduler/framework/plugins/volumebinding/binder.go`.
    pub fn bound_volume(&self) -> Option<&Str> {
        self.spec.volume_name.as_ref().filter(|_| self.bind_completed)
    }
}

/// A PersistentVolume, which is a piece of storage that a claim can bind to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    /// The volume's name and labels.
    pub meta: Meta,
    /// How much storage the volume has.
    pub capacity: Quantity,
    /// The ways in which the volume can be mounted.
    pub access_modes: Vec<AccessMode>,
    /// The name of the volume's StorageClass, which is empty if it has none.
    pub storage_class_name: Str,
    /// Whether `volumeMode` is `Block`, so that the volume is a raw device.
    pub block: bool,
    /// The VolumeAttributesClass that the volume has, if any.
    pub volume_attributes_class_name: Option<Str>,
    /// The terms of which a node must match one to reach the volume. With `None`, every node reaches it.
    pub node_affinity: Option<Vec<NodeSelectorTerm>>,
    /// The claim that the volume is bound to, or reserved for.
    pub claim_ref: Option<ClaimRef>,
    /// The volume as its CSI driver knows it, if a driver attaches it.
    pub csi: Option<CsiVolume>,
    /// The in-tree plugin that the volume names, if it is one of those whose disks are attached to a node.
    pub in_tree: Option<DiskKind>,
    /// Whether the volume's phase is `Available`, or will be once the volume controller has seen it.
    pub available: bool,
}

/// A PersistentVolume's reference to its claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClaimRef {
    /// The claim's namespace and name.
    pub key: Key,
    /// The claim's UID. If it is empty, any claim with that key is meant.
    pub uid: Str,
}

impl PersistentVolume {
    /// Whether the volume's `claimRef` names this claim.
    ///
    /// Upstream: `staging/src/k8s.io/component-helpers/storage/volume/pv_helpers.go`.
    pub fn is_reserved_for(&self, claim: &PersistentVolumeClaim) -> bool {
        let Some(claim_ref) = &self.claim_ref else { return false };
        claim_ref.key == claim.meta.key() && (claim_ref.uid.is_empty() || claim_ref.uid == claim.meta.uid)
    }

    /// Whether the claim may bind to this volume, wherever its pod runs.
    ///
    /// Upstream: `staging/src/k8s.io/component-helpers/storage/volume/pv_helpers.go`.
    pub fn can_serve(&self, claim: &PersistentVolumeClaim) -> bool {
        let wanted = &claim.spec;
        let is_usable = self.capacity >= wanted.storage
            && self.block == wanted.block
            && self.volume_attributes_class_name == wanted.volume_attributes_class_name
            && !self.meta.terminating;
        if !is_usable {
            return false;
        }
        // A reservation overrides the class, the selector and the access modes.
        if self.claim_ref.is_some() {
            return self.is_reserved_for(claim);
        }
        self.available
            && self.storage_class_name == wanted.class_name()
            && wanted.selector.as_ref().is_none_or(|selector| selector.matches(&self.meta.labels))
            && wanted.access_modes.iter().all(|mode| self.access_modes.contains(mode))
    }
}

/// A StorageClass, which says how, when and where volumes are made for its claims.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    /// The metadata, with the name that claims give as their `storageClassName`.
    pub meta: Meta,
    /// The name of the CSI driver or in-tree plugin that makes the class's volumes.
    pub provisioner: Str,
    /// Whether `volumeBindingMode` is `WaitForFirstConsumer`, so that a claim is bound only once its pod has a node.
    pub wait_for_first_consumer: bool,
    /// The terms of which a node must match one for a volume to be made for it. With none, any node will do.
    pub allowed_topologies: Vec<NodeSelectorTerm>,
    /// Whether the class is annotated as the one for claims that name no class.
    pub is_default: bool,
}

impl StorageClass {
    /// Whether the class makes volumes on demand.
    pub fn can_provision(&self) -> bool {
        !self.provisioner.is_empty() && self.provisioner != NO_PROVISIONER
    }

    /// Returns the name of the CSI driver that attaches this class's volumes.
    pub fn driver(&self) -> Str {
        match MigratedPlugin::named(&self.provisioner) {
            Some(plugin) => Str::new_static(plugin.csi_driver),
            None => self.provisioner.clone(),
        }
    }
}

/// A CSINode, which lists the CSI drivers that run on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNode {
    /// The metadata, whose name is the node's.
    pub meta: Meta,
    /// The drivers that have registered with the node's kubelet.
    pub drivers: Vec<CsiNodeDriver>,
    /// The in-tree plugins whose volumes the kubelet hands to CSI drivers, from the annotation in which it says so.
    pub migrated_plugins: Vec<DiskKind>,
}

/// What one CSI driver reports of itself on one node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNodeDriver {
    /// The driver's name, such as `ebs.csi.aws.com`.
    pub name: Str,
    /// The most volumes that the driver can attach to the node, from `allocatable.count`. `None` sets no limit.
    pub max_volumes: Option<u32>,
    /// The node labels by which the driver says where a volume can be reached.
    pub topology_keys: Vec<Str>,
}

/// A CSIDriver, which says what the cluster should expect of a CSI driver.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiDriver {
    /// The metadata, whose name is the driver's.
    pub meta: Meta,
    /// Whether the driver publishes CSIStorageCapacity objects, which the scheduler must then heed.
    pub storage_capacity: bool,
    /// Whether a volume must be attached to a node before it is mounted. An older snapshot does not say.
    pub attach_required: Option<bool>,
    /// Whether pods with the driver's volumes are kept off the nodes that lack the driver.
    pub prevents_scheduling_if_missing: bool,
}

/// A CSIStorageCapacity, which says how large a volume of one class can still be made for some nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiStorageCapacity {
    /// The object's name and namespace, which its driver makes up.
    pub meta: Meta,
    /// The StorageClass whose capacity this is.
    pub storage_class_name: Str,
    /// The labels of the nodes that can reach the storage. With `None`, no node can.
    pub node_topology: Option<Selector>,
    /// The size of the largest volume that can be made, from `maximumVolumeSize` or else `capacity`.
    pub largest_volume: Option<Quantity>,
    /// The room for all new volumes together, if the driver reports it.
    pub capacity: Option<Quantity>,
}

/// A VolumeAttachment, which records that a volume is attached to a node, whether or not a pod still uses it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeAttachment {
    /// The attachment's name, which its controller makes up.
    pub meta: Meta,
    /// The node that the volume is attached to.
    pub node_name: Str,
    /// The attached PersistentVolume. It is `None` for a volume that a pod names inline.
    pub persistent_volume_name: Option<Str>,
}

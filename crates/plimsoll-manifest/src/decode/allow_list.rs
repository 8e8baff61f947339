//! The fields that a snapshot keeps of the larger parts of objects. `kinds.rs` puts them together for each kind.
//!
//! They are what the decoders read, and what bears on rollouts, drains and autoscaling. A field is kept whole only where
//! its type has no room for free text.

use super::keep::{Keep, fields};
use super::{keda, meta, namespace, node, storage};

/// `resourceVersion` is left out, since it changes with fields that are not kept.
pub(super) const METADATA: Keep = fields!(
    "name", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "finalizers",
    "labels",
    "ownerReferences": fields!("apiVersion", "kind", "name", "uid", "controller"),
    "annotations": Keep::Annotations(&[
        meta::ALLOW_EVICTION,
        meta::DELETION_COST,
        meta::EVICTION_COST,
        meta::PREFER_NO_EVICTION,
        meta::SCALE_DOWN_OPT_OUTS[0].0,
        meta::SCALE_DOWN_OPT_OUTS[1].0,
        meta::SCALE_DOWN_OPT_OUTS[2].0,
        keda::PAUSED_REPLICAS,
        node::MACHINE_OWNER,
        namespace::ALLOWED_TOLERATIONS,
        namespace::DEFAULT_TOLERATIONS,
        namespace::NODE_SELECTOR,
        namespace::OPENSHIFT_NODE_SELECTOR,
        "kubernetes.io/config.mirror",
        plimsoll_model::EXTENDED_CLAIM_ANNOTATION,
        plimsoll_model::IGNORE_ANNOTATION,
        "pv.kubernetes.io/bind-completed",
        storage::MIGRATED_PLUGINS_ANNOTATION,
        "storageclass.beta.kubernetes.io/is-default-class",
        "storageclass.kubernetes.io/is-default-class",
        "volume.beta.kubernetes.io/storage-class",
        "volume.kubernetes.io/selected-node",
    ]),
);

pub(super) const AUTOSCALER_SPEC: Keep =
    fields!("scaleTargetRef", "minReplicas", "maxReplicas", "metrics", "behavior", "dryRun", "adaptive");

pub(super) const AUTOSCALER_STATUS: Keep =
    fields!("currentReplicas", "desiredReplicas", "lastScaleTime", "conditions": Keep::Conditions);

pub(super) const WORKLOAD_SPEC: Keep = fields!(
    "replicas", "selector", "strategy", "updateStrategy", "minReadySeconds", "progressDeadlineSeconds", "paused",
    "podManagementPolicy", "ordinals", "parallelism", "completions", "suspend", "podReplacementPolicy",
    "template": POD_TEMPLATE,
    "volumeClaimTemplates": CLAIM_TEMPLATE,
);

pub(super) const POD_TEMPLATE: Keep = fields!("metadata": METADATA, "spec": POD_SPEC);

pub(super) const POD_SPEC: Keep = fields!(
    "nodeName", "nodeSelector", "affinity", "topologySpreadConstraints", "tolerations", "overhead", "hostNetwork", "os",
    "schedulerName", "schedulingGates", "priority", "priorityClassName", "preemptionPolicy", "runtimeClassName",
    "activeDeadlineSeconds", "restartPolicy", "terminationGracePeriodSeconds", "serviceAccountName",
    "containers": CONTAINER,
    "initContainers": CONTAINER,
    "resources": RESOURCES,
    "resourceClaims", "hostUsers", "workloadRef", "schedulingGroup",
    "securityContext": SECURITY_CONTEXT,
    "volumes": POD_VOLUME,
);

const RESOURCES: Keep = fields!("requests", "limits");

const SECURITY_CONTEXT: Keep = fields!("windowsOptions": fields!("hostProcess"));

const CONTAINER: Keep = fields!(
    "name", "image", "restartPolicy", "resizePolicy",
    "restartPolicyRules": fields!("action"),
    "securityContext": SECURITY_CONTEXT,
    "resources": RESOURCES,
    "ports": fields!("containerPort", "hostPort", "hostIP", "protocol"),
);

pub(super) const POD_STATUS: Keep = fields!(
    "phase", "startTime", "nominatedNodeName", "resourceClaimStatuses", "allocatedResources",
    "resources": RESOURCES,
    "extendedResourceClaimStatus": fields!("resourceClaimName"),
    "conditions": Keep::Conditions,
    "containerStatuses": CONTAINER_STATUS,
    "initContainerStatuses": CONTAINER_STATUS,
);

const CONTAINER_STATUS: Keep = fields!(
    "name", "allocatedResources",
    "resources": RESOURCES,
    "state": CONTAINER_STATE,
    "lastState": CONTAINER_STATE,
);

const CONTAINER_STATE: Keep = fields!("running": fields!("startedAt"), "terminated": fields!("reason", "finishedAt"));

/// Pods and PersistentVolumes name disks in the same way.
macro_rules! disks_and {
    ($($fields:tt)*) => {
        fields!(
            "awsElasticBlockStore": fields!("volumeID", "readOnly"),
            "azureDisk": fields!("diskURI", "readOnly"),
            "cinder": fields!("volumeID", "readOnly"),
            "gcePersistentDisk": fields!("pdName", "readOnly"),
            "iscsi": fields!("iqn", "readOnly"),
            "portworxVolume": fields!("volumeID", "readOnly"),
            "rbd": fields!("image", "pool", "monitors", "readOnly"),
            $($fields)*
        )
    };
}

const POD_VOLUME: Keep = disks_and!(
    "name",
    "persistentVolumeClaim": fields!("claimName", "readOnly"),
    "ephemeral": fields!("volumeClaimTemplate": CLAIM_TEMPLATE),
    "emptyDir": fields!("medium", "sizeLimit"),
    "image": fields!("reference"),
    "hostPath": fields!("type"),
);

pub(super) const VOLUME_SPEC: Keep = disks_and!(
    "capacity", "accessModes", "storageClassName", "volumeMode", "volumeAttributesClassName", "nodeAffinity",
    "claimRef": fields!("namespace", "name", "uid"),
    "csi": fields!("driver", "volumeHandle"),
);

const CLAIM_TEMPLATE: Keep = fields!("metadata": METADATA, "spec": CLAIM_SPEC);

pub(super) const CLAIM_SPEC: Keep = fields!(
    "accessModes", "storageClassName", "selector", "volumeMode", "volumeAttributesClassName", "volumeName",
    "resources": RESOURCES,
);

//! The allow-list: the kinds that are listed, and the fields that are kept of each.
//!
//! It has what the decoders read, and what bears on rollouts, drains and autoscaling. A field is kept whole only where
//! its type has no room for free text.

use plimsoll_model::Checkpoint;

use crate::keep::{Keep, fields};

pub(crate) struct Kind {
    pub(crate) api_version: &'static str,
    pub(crate) name: &'static str,
    plural: &'static str,
    pub(crate) keep: Keep,
}

impl Kind {
    pub(crate) fn path(&self) -> String {
        // Any other ConfigMap may hold secrets.
        if self.name == "ConfigMap" {
            return format!(
                "/api/v1/namespaces/kube-system/configmaps?fieldSelector=metadata.name%3D{}",
                Checkpoint::NAME
            );
        }
        format!("/{}/{}/{}", if self.api_version == "v1" { "api" } else { "apis" }, self.api_version, self.plural)
    }

    /// As kubectl names it in a role.
    pub(crate) fn resource(&self) -> String {
        self.api_version.split_once('/').map_or(self.plural.into(), |(group, _)| format!("{}.{group}", self.plural))
    }

    /// Many clusters lack it, and whether a pod fits seldom depends on it.
    pub(crate) fn is_optional(&self) -> bool {
        matches!(self.name, "Autoscaler" | "LoadPolicy" | "NodeMetrics" | "PodMetrics" | "ConfigMap")
    }

    /// No plan means anything without it.
    pub(crate) fn is_essential(&self) -> bool {
        matches!(self.name, "Node" | "Pod")
    }
}

macro_rules! kind {
    ($api_version:literal $name:literal $plural:literal { $($fields:tt)* }) => {
        Kind { api_version: $api_version, name: $name, plural: $plural, keep: fields!("metadata": METADATA, $($fields)*) }
    };
}

/// In the order of the file.
pub(crate) static KINDS: [Kind; 29] = [
    kind!("v1" "Namespace" "namespaces" {}),
    kind!("v1" "Node" "nodes" {
        "spec": fields!("unschedulable", "taints"),
        "status": fields!("allocatable", "capacity", "images", "conditions": Keep::Conditions),
    }),
    kind!("scheduling.k8s.io/v1" "PriorityClass" "priorityclasses" { "value", "globalDefault", "preemptionPolicy" }),
    kind!("node.k8s.io/v1" "RuntimeClass" "runtimeclasses" { "overhead", "scheduling" }),
    kind!("v1" "LimitRange" "limitranges" { "spec": fields!("limits") }),
    kind!("v1" "ResourceQuota" "resourcequotas" {
        "spec": fields!("hard", "scopes", "scopeSelector"),
        "status": fields!("used"),
    }),
    kind!("storage.k8s.io/v1" "StorageClass" "storageclasses" {
        "provisioner", "volumeBindingMode", "allowedTopologies",
    }),
    kind!("storage.k8s.io/v1" "CSIDriver" "csidrivers" { "spec": fields!("storageCapacity") }),
    kind!("storage.k8s.io/v1" "CSINode" "csinodes" {
        "spec": fields!("drivers": fields!("name", "allocatable", "topologyKeys")),
    }),
    kind!("storage.k8s.io/v1" "CSIStorageCapacity" "csistoragecapacities" {
        "storageClassName", "nodeTopology", "capacity", "maximumVolumeSize",
    }),
    kind!("v1" "PersistentVolume" "persistentvolumes" { "spec": VOLUME_SPEC, "status": fields!("phase") }),
    kind!("v1" "PersistentVolumeClaim" "persistentvolumeclaims" { "spec": CLAIM_SPEC, "status": fields!("phase") }),
    kind!("storage.k8s.io/v1" "VolumeAttachment" "volumeattachments" {
        "spec": fields!("nodeName", "source": fields!("persistentVolumeName")),
    }),
    kind!("v1" "Service" "services" { "spec": fields!("selector") }),
    kind!("policy/v1" "PodDisruptionBudget" "poddisruptionbudgets" {
        "spec": fields!("selector", "minAvailable", "maxUnavailable", "unhealthyPodEvictionPolicy"),
        "status": fields!("disruptionsAllowed", "disruptedPods", "currentHealthy", "desiredHealthy", "expectedPods"),
    }),
    kind!("autoscaling/v2" "HorizontalPodAutoscaler" "horizontalpodautoscalers" {
        "spec": AUTOSCALER_SPEC,
        "status": AUTOSCALER_STATUS,
    }),
    kind!("plimsoll.dev/v1alpha1" "Autoscaler" "autoscalers" { "spec": AUTOSCALER_SPEC, "status": AUTOSCALER_STATUS }),
    kind!("plimsoll.dev/v1alpha1" "LoadPolicy" "loadpolicies" { "spec": fields!("maxSampleAge", "hardLimit") }),
    kind!("apps/v1" "DaemonSet" "daemonsets" { "spec": WORKLOAD_SPEC }),
    kind!("apps/v1" "Deployment" "deployments" { "spec": WORKLOAD_SPEC }),
    kind!("apps/v1" "ReplicaSet" "replicasets" { "spec": WORKLOAD_SPEC }),
    kind!("v1" "ReplicationController" "replicationcontrollers" { "spec": WORKLOAD_SPEC }),
    kind!("apps/v1" "StatefulSet" "statefulsets" {
        "spec": WORKLOAD_SPEC,
        "status": fields!("currentRevision", "updateRevision"),
    }),
    kind!("batch/v1" "CronJob" "cronjobs" {
        "spec": fields!(
            "schedule", "timeZone", "concurrencyPolicy", "suspend", "jobTemplate": fields!("spec": WORKLOAD_SPEC),
        ),
    }),
    kind!("batch/v1" "Job" "jobs" {
        "spec": WORKLOAD_SPEC,
        "status": fields!("succeeded", "conditions": Keep::Conditions),
    }),
    kind!("v1" "Pod" "pods" { "spec": POD_SPEC, "status": POD_STATUS }),
    kind!("metrics.k8s.io/v1beta1" "PodMetrics" "pods" { "timestamp", "window", "containers": fields!("name", "usage") }),
    kind!("metrics.k8s.io/v1beta1" "NodeMetrics" "nodes" { "timestamp", "window", "usage" }),
    kind!("v1" "ConfigMap" "configmaps" { "data": fields!("format", "history") }),
];

/// Without `resourceVersion`, which changes with fields that are not kept.
const METADATA: Keep = fields!(
    "name", "namespace", "uid", "creationTimestamp", "deletionTimestamp", "labels",
    "ownerReferences": fields!("apiVersion", "kind", "name", "uid", "controller"),
    "annotations": Keep::Annotations(&[
        "controller.kubernetes.io/pod-deletion-cost",
        "kubernetes.io/config.mirror",
        plimsoll_model::IGNORE_ANNOTATION,
        "pv.kubernetes.io/bind-completed",
        "storageclass.beta.kubernetes.io/is-default-class",
        "storageclass.kubernetes.io/is-default-class",
        "volume.beta.kubernetes.io/storage-class",
        "volume.kubernetes.io/selected-node",
    ]),
);

const AUTOSCALER_SPEC: Keep =
    fields!("scaleTargetRef", "minReplicas", "maxReplicas", "metrics", "behavior", "dryRun", "adaptive");

const AUTOSCALER_STATUS: Keep =
    fields!("currentReplicas", "desiredReplicas", "lastScaleTime", "conditions": Keep::Conditions);

const WORKLOAD_SPEC: Keep = fields!(
    "replicas", "selector", "strategy", "updateStrategy", "minReadySeconds", "progressDeadlineSeconds", "paused",
    "podManagementPolicy", "ordinals", "parallelism", "completions", "suspend",
    "template": fields!("metadata": METADATA, "spec": POD_SPEC),
    "volumeClaimTemplates": CLAIM_TEMPLATE,
);

const POD_SPEC: Keep = fields!(
    "nodeName", "nodeSelector", "affinity", "topologySpreadConstraints", "tolerations", "overhead", "hostNetwork", "os",
    "schedulerName", "schedulingGates", "priority", "priorityClassName", "preemptionPolicy", "runtimeClassName",
    "activeDeadlineSeconds", "restartPolicy", "terminationGracePeriodSeconds",
    "containers": CONTAINER,
    "initContainers": CONTAINER,
    "resources": RESOURCES,
    "resourceClaims": fields!("name"),
    "securityContext": SECURITY_CONTEXT,
    "volumes": POD_VOLUME,
);

const RESOURCES: Keep = fields!("requests", "limits");

const SECURITY_CONTEXT: Keep = fields!("windowsOptions": fields!("hostProcess"));

const CONTAINER: Keep = fields!(
    "name", "image", "restartPolicy",
    "securityContext": SECURITY_CONTEXT,
    "resources": RESOURCES,
    "ports": fields!("containerPort", "hostPort", "hostIP", "protocol"),
);

const POD_STATUS: Keep = fields!(
    "phase", "startTime", "nominatedNodeName",
    "conditions": Keep::Conditions,
    "containerStatuses": CONTAINER_STATUS,
    "initContainerStatuses": CONTAINER_STATUS,
);

const CONTAINER_STATUS: Keep = fields!("name", "allocatedResources", "resources": RESOURCES);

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
    "hostPath": fields!("type"),
);

const VOLUME_SPEC: Keep = disks_and!(
    "capacity", "accessModes", "storageClassName", "volumeMode", "volumeAttributesClassName", "nodeAffinity",
    "claimRef": fields!("namespace", "name", "uid"),
    "csi": fields!("driver", "volumeHandle"),
);

const CLAIM_TEMPLATE: Keep = fields!("metadata": METADATA, "spec": CLAIM_SPEC);

const CLAIM_SPEC: Keep = fields!(
    "accessModes", "storageClassName", "selector", "volumeMode", "volumeAttributesClassName", "volumeName",
    "resources": RESOURCES,
);

//! The decoder of each kind in the model's table, beside the fields that a snapshot keeps for it.

use std::sync::Arc;

use plimsoll_model::{AutoscalerKind, Kind, Meta, Object, WorkloadKind};

use super::allow_list::{
    AUTOSCALER_SPEC, AUTOSCALER_STATUS, CLAIM_SPEC, METADATA, POD_SPEC, POD_STATUS, POD_TEMPLATE, VOLUME_SPEC,
    WORKLOAD_SPEC,
};
use super::keep::{Keep, fields};
use super::{
    Decoder, argo, autoscaler, devices, karpenter, keda, load_policy, namespace, node, policy, rebalance,
    scaling_groups, storage, usage, vertical, workload,
};
use crate::syntax::Value;

/// How the objects of one kind are read.
pub(super) struct Decoding {
    /// Makes the model's object from a value whose metadata has been decoded already.
    pub(super) decode: fn(&mut Decoder<'_>, Value<'_>, Meta) -> Object,
    /// What a snapshot keeps of such an object. It must cover every field that `decode` reads.
    pub(super) kept: Keep,
}

/// Keeps an object's metadata and the given fields.
macro_rules! metadata_and {
    ($($fields:tt)*) => { fields!("metadata": METADATA, $($fields)*) };
}

/// What a snapshot keeps of the ConfigMaps with the histories of load and of sizes, and with Cluster Autoscaler's status.
pub(super) const CONFIG_MAP_KEPT: Keep =
    metadata_and!("data": fields!("format", "history", "status"), "binaryData": fields!("history"));

/// Returns how `kind` is read, or `None` if it has no [`Object`].
pub(super) fn decoding(kind: Kind) -> Option<Decoding> {
    let decoding = match kind {
        Kind::Namespace => Decoding {
            decode: |_, value, meta| Object::Namespace(Arc::new(namespace::namespace(value, meta))),
            kept: metadata_and!(),
        },
        Kind::ServiceAccount => Decoding {
            decode: |_, _, meta| Object::ServiceAccount(Arc::new(meta)),
            kept: fields!("metadata": fields!("name", "namespace", "uid")),
        },
        Kind::Node => Decoding {
            decode: |_, value, meta| Object::Node(Arc::new(node::node(value, meta))),
            kept: metadata_and!(
                "spec": fields!("unschedulable", "taints"),
                "status": fields!(
                    "allocatable", "capacity", "images", "declaredFeatures",
                    "conditions": Keep::Conditions,
                    "nodeInfo": fields!("kubeletVersion"),
                ),
            ),
        },
        Kind::PriorityClass => Decoding {
            decode: |_, value, meta| Object::PriorityClass(Arc::new(policy::priority_class(value, meta))),
            kept: metadata_and!("value", "globalDefault", "preemptionPolicy"),
        },
        Kind::RuntimeClass => Decoding {
            decode: |_, value, meta| Object::RuntimeClass(Arc::new(policy::runtime_class(value, meta))),
            kept: metadata_and!("overhead", "scheduling"),
        },
        Kind::LimitRange => Decoding {
            decode: |_, value, meta| Object::LimitRange(Arc::new(policy::limit_range(value, meta))),
            kept: metadata_and!("spec": fields!("limits")),
        },
        Kind::ResourceQuota => Decoding {
            decode: |_, value, meta| Object::ResourceQuota(Arc::new(policy::quota(value, meta))),
            kept: metadata_and!("spec": fields!("hard", "scopes", "scopeSelector"), "status": fields!("used")),
        },
        Kind::StorageClass => Decoding {
            decode: |_, value, meta| Object::StorageClass(Arc::new(storage::class(value, meta))),
            kept: metadata_and!("provisioner", "volumeBindingMode", "allowedTopologies"),
        },
        Kind::CsiDriver => Decoding {
            decode: |_, value, meta| Object::CsiDriver(Arc::new(storage::csi_driver(value, meta))),
            kept: metadata_and!("spec": fields!("storageCapacity", "attachRequired", "preventPodSchedulingIfMissing")),
        },
        Kind::CsiNode => Decoding {
            decode: |_, value, meta| Object::CsiNode(Arc::new(storage::csi_node(value, meta))),
            kept: metadata_and!("spec": fields!("drivers": fields!("name", "allocatable", "topologyKeys"))),
        },
        Kind::CsiStorageCapacity => Decoding {
            decode: |_, value, meta| Object::CsiStorageCapacity(Arc::new(storage::capacity(value, meta))),
            kept: metadata_and!("storageClassName", "nodeTopology", "capacity", "maximumVolumeSize"),
        },
        Kind::PersistentVolume => Decoding {
            decode: |_, value, meta| Object::PersistentVolume(Arc::new(storage::volume(value, meta))),
            kept: metadata_and!("spec": VOLUME_SPEC, "status": fields!("phase")),
        },
        Kind::PersistentVolumeClaim => Decoding {
            decode: |_, value, meta| Object::PersistentVolumeClaim(Arc::new(storage::claim(value, meta))),
            kept: metadata_and!("spec": CLAIM_SPEC, "status": fields!("phase", "capacity")),
        },
        Kind::VolumeAttachment => Decoding {
            decode: |_, value, meta| Object::VolumeAttachment(Arc::new(storage::attachment(value, meta))),
            kept: metadata_and!("spec": fields!("nodeName", "source": fields!("persistentVolumeName"))),
        },
        Kind::DeviceClass => Decoding {
            decode: |_, value, meta| Object::DeviceClass(Arc::new(devices::class(value, meta))),
            kept: metadata_and!("spec": devices::CLASS_SPEC),
        },
        Kind::ResourceSlice => Decoding {
            decode: |_, value, meta| Object::ResourceSlice(Arc::new(devices::slice(value, meta))),
            kept: metadata_and!("spec"),
        },
        Kind::DeviceTaintRule => Decoding {
            decode: |_, value, meta| Object::DeviceTaintRule(Arc::new(devices::taint_rule(value, meta))),
            kept: metadata_and!("spec": fields!("deviceSelector", "taint")),
        },
        Kind::ResourceClaimTemplate => Decoding {
            decode: |_, value, meta| Object::ResourceClaimTemplate(Arc::new(devices::template(value, meta))),
            kept: metadata_and!("spec": fields!("spec": devices::CLAIM_SPEC)),
        },
        Kind::ResourceClaim => Decoding {
            decode: |_, value, meta| Object::ResourceClaim(Arc::new(devices::claim(value, meta))),
            kept: metadata_and!("spec": devices::CLAIM_SPEC, "status": devices::CLAIM_STATUS),
        },
        Kind::Service => Decoding {
            decode: |_, value, meta| Object::Service(Arc::new(workload::service(value, meta))),
            kept: metadata_and!("spec": fields!("selector", "type")),
        },
        Kind::PodDisruptionBudget => Decoding {
            decode: |_, value, meta| Object::PodDisruptionBudget(Arc::new(policy::budget(value, meta))),
            kept: metadata_and!(
                "spec": fields!("selector", "minAvailable", "maxUnavailable", "unhealthyPodEvictionPolicy"),
                "status": fields!(
                    "disruptionsAllowed", "disruptedPods", "currentHealthy", "desiredHealthy", "expectedPods",
                    "conditions": Keep::Conditions,
                ),
            ),
        },
        Kind::HorizontalPodAutoscaler => Decoding {
            decode: |_, value, meta| autoscaler_object(value, AutoscalerKind::HorizontalPodAutoscaler, meta),
            kept: metadata_and!("spec": AUTOSCALER_SPEC, "status": AUTOSCALER_STATUS),
        },
        Kind::Autoscaler => Decoding {
            decode: |_, value, meta| autoscaler_object(value, AutoscalerKind::Autoscaler, meta),
            kept: metadata_and!("spec": AUTOSCALER_SPEC, "status": AUTOSCALER_STATUS),
        },
        Kind::LoadPolicy => Decoding {
            decode: |_, value, meta| Object::LoadPolicy(Arc::new(load_policy::load_policy(value, meta))),
            kept: metadata_and!("spec": fields!("maxSampleAge", "hardLimit")),
        },
        Kind::VerticalPodAutoscaler => Decoding {
            decode: |_, value, meta| Object::VerticalPodAutoscaler(Arc::new(vertical::autoscaler(value, meta))),
            kept: metadata_and!("spec": vertical::SPEC, "status": vertical::STATUS),
        },
        Kind::RebalancePolicy => Decoding {
            decode: |_, value, meta| Object::RebalancePolicy(Arc::new(rebalance::policy(value, meta))),
            kept: metadata_and!("spec"),
        },
        Kind::Move => Decoding {
            decode: |_, value, meta| Object::Move(Arc::new(rebalance::record(value, meta))),
            kept: metadata_and!("spec", "status": fields!("phase")),
        },
        Kind::DaemonSet => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::DaemonSet, meta),
            kept: metadata_and!("spec": WORKLOAD_SPEC),
        },
        Kind::Deployment => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::Deployment, meta),
            kept: metadata_and!("spec": WORKLOAD_SPEC, "status": fields!("conditions": Keep::Conditions)),
        },
        Kind::Rollout => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::Rollout, meta),
            kept: metadata_and!("spec": argo::ROLLOUT_SPEC),
        },
        Kind::ScaledObject => Decoding {
            decode: |_, value, meta| Object::Autoscaler(Arc::new(keda::scaled_object(value, meta))),
            kept: metadata_and!("spec": keda::SCALED_OBJECT_SPEC),
        },
        Kind::ReplicaSet => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::ReplicaSet, meta),
            kept: metadata_and!("spec": WORKLOAD_SPEC, "status": fields!("conditions": Keep::Conditions)),
        },
        Kind::ReplicationController => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::ReplicationController, meta),
            kept: metadata_and!("spec": WORKLOAD_SPEC, "status": fields!("conditions": Keep::Conditions)),
        },
        Kind::StatefulSet => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::StatefulSet, meta),
            kept: metadata_and!("spec": WORKLOAD_SPEC, "status": fields!("currentRevision", "updateRevision")),
        },
        Kind::ControllerRevision => Decoding {
            decode: |decoder, value, meta| {
                Object::ControllerRevision(Arc::new(decoder.controller_revision(value, meta)))
            },
            kept: metadata_and!("revision", "data": fields!("spec": fields!("template": POD_TEMPLATE))),
        },
        Kind::CronJob => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::CronJob, meta),
            kept: metadata_and!(
                "spec": fields!(
                    "schedule", "timeZone", "concurrencyPolicy", "suspend",
                    "jobTemplate": fields!("spec": WORKLOAD_SPEC),
                ),
            ),
        },
        Kind::Job => Decoding {
            decode: |decoder, value, meta| workload_object(decoder, value, WorkloadKind::Job, meta),
            kept: metadata_and!("spec": WORKLOAD_SPEC, "status": fields!("startTime", "succeeded", "conditions": Keep::Conditions)),
        },
        Kind::Pod => Decoding {
            decode: |decoder, value, meta| Object::Pod(Arc::new(decoder.pod(value, meta))),
            kept: metadata_and!("spec": POD_SPEC, "status": POD_STATUS),
        },
        Kind::PodMetrics => Decoding {
            decode: |_, value, meta| Object::PodMetrics(Arc::new(usage::pod_metrics(value, meta))),
            kept: metadata_and!("timestamp", "window", "containers": fields!("name", "usage")),
        },
        Kind::NodeMetrics => Decoding {
            decode: |_, value, meta| Object::NodeMetrics(Arc::new(usage::node_metrics(value, meta))),
            kept: metadata_and!("timestamp", "window", "usage"),
        },
        Kind::NodePool => Decoding {
            decode: |_, value, meta| Object::NodePool(Arc::new(karpenter::node_pool(value, meta))),
            kept: metadata_and!("spec": karpenter::NODE_POOL_SPEC, "status": fields!("conditions": Keep::Conditions)),
        },
        Kind::NodeOverlay => Decoding {
            decode: |_, value, meta| Object::NodeOverlay(Arc::new(karpenter::overlay(value, meta))),
            kept: metadata_and!("spec": fields!("requirements", "price", "priceAdjustment", "capacity", "weight")),
        },
        Kind::Ec2NodeClass => Decoding {
            decode: |_, value, meta| karpenter::node_class(value, Kind::Ec2NodeClass, meta),
            kept: karpenter::NODE_CLASS,
        },
        Kind::AutoModeNodeClass => Decoding {
            decode: |_, value, meta| karpenter::node_class(value, Kind::AutoModeNodeClass, meta),
            kept: karpenter::NODE_CLASS,
        },
        Kind::AksNodeClass => Decoding {
            decode: |_, value, meta| karpenter::node_class(value, Kind::AksNodeClass, meta),
            kept: karpenter::NODE_CLASS,
        },
        Kind::MachineDeployment => Decoding {
            decode: |_, value, meta| scaling_groups::of_cluster_api(value, Kind::MachineDeployment, meta),
            kept: scaling_groups::CLUSTER_API_KEPT,
        },
        Kind::MachineSet => Decoding {
            decode: |_, value, meta| scaling_groups::of_cluster_api(value, Kind::MachineSet, meta),
            kept: scaling_groups::CLUSTER_API_KEPT,
        },
        Kind::MachinePool => Decoding {
            decode: |_, value, meta| scaling_groups::of_cluster_api(value, Kind::MachinePool, meta),
            kept: scaling_groups::CLUSTER_API_KEPT,
        },
        // These are named one by one, so that the compiler asks about each new kind.
        Kind::ConfigMap
        | Kind::Secret
        | Kind::CoreEvent
        | Kind::EventsEvent
        | Kind::Endpoints
        | Kind::EndpointSlice
        | Kind::Lease
        | Kind::Role
        | Kind::RoleBinding
        | Kind::ClusterRole
        | Kind::ClusterRoleBinding
        | Kind::TokenReview
        | Kind::SubjectAccessReview
        | Kind::ApiService
        | Kind::MutatingWebhookConfiguration
        | Kind::CustomResourceDefinition
        | Kind::FlowSchema
        | Kind::ServiceMonitor
        | Kind::CalicoInstallation
        | Kind::CalicoIpPool
        | Kind::CalicoIpamConfig => return None,
    };
    Some(decoding)
}

fn workload_object(decoder: &mut Decoder<'_>, value: Value<'_>, kind: WorkloadKind, meta: Meta) -> Object {
    Object::Workload(Arc::new(decoder.workload(value, kind, meta)))
}

fn autoscaler_object(value: Value<'_>, kind: AutoscalerKind, meta: Meta) -> Object {
    Object::Autoscaler(Arc::new(autoscaler::autoscaler(value, kind, meta)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn snapshots_take_the_kinds_that_are_decoded_and_the_checkpoint() {
        for kind in Kind::ALL {
            assert_eq!(kind.snapshot_need().is_some(), decoding(kind).is_some() || kind == Kind::ConfigMap, "{kind}");
        }
    }

    #[test]
    fn each_kind_that_is_watched_is_decoded() {
        for kind in Kind::ALL.into_iter().filter(|kind| kind.watch_need().is_some()) {
            assert!(decoding(kind).is_some(), "{kind}");
        }
    }
}

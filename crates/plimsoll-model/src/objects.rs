//! One type for an object of any kind that is decoded.

use std::sync::Arc;

use crate::{
    Autoscaler, ControllerRevision, CsiDriver, CsiNode, CsiStorageCapacity, DeviceClass, DeviceTaintRule, Kind,
    LimitRange, LoadPolicy, Meta, Move, Namespace, Node, NodeClass, NodeMetrics, NodeOverlay, NodePool,
    PersistentVolume, PersistentVolumeClaim, Pod, PodDisruptionBudget, PodMetrics, PriorityClass, RebalancePolicy,
    ResourceClaim, ResourceClaimTemplate, ResourceQuota, ResourceSlice, RuntimeClass, ScalingGroup, Service,
    StorageClass, VerticalPodAutoscaler, VolumeAttachment, Workload,
};

/// Any object that bears on where pods run. Clones share the object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    /// A pod, whether it is pending, bound or finished.
    Pod(Arc<Pod>),
    /// A Deployment, a Job or an object of another kind that makes pods from a template.
    Workload(Arc<Workload>),
    /// A machine that pods can be bound to.
    Node(Arc<Node>),
    /// The nodes that Karpenter may launch.
    NodePool(Arc<NodePool>),
    /// A cloud's settings for those nodes.
    NodeClass(Arc<NodeClass>),
    /// A correction of their prices or their resources.
    NodeOverlay(Arc<NodeOverlay>),
    /// A group of nodes that Cluster Autoscaler may size.
    ScalingGroup(Arc<ScalingGroup>),
    /// An earlier or the present template of a StatefulSet or a DaemonSet.
    ControllerRevision(Arc<ControllerRevision>),
    /// A namespace, with the rules for its pods.
    Namespace(Arc<Namespace>),
    /// An account that pods can name, of which only the name matters.
    ServiceAccount(Arc<Meta>),
    /// A Service, whose selector decides which pods are spread by default.
    Service(Arc<Service>),
    /// A HorizontalPodAutoscaler, or one of Plimsoll's own Autoscalers.
    Autoscaler(Arc<Autoscaler>),
    /// The settings for placing pods by load.
    LoadPolicy(Arc<LoadPolicy>),
    /// A request for a workload's pods to be sized by what they use.
    VerticalPodAutoscaler(Arc<VerticalPodAutoscaler>),
    /// The settings for moving pods.
    RebalancePolicy(Arc<RebalancePolicy>),
    /// One move of a pod.
    Move(Arc<Move>),
    /// A sample of what a node uses.
    NodeMetrics(Arc<NodeMetrics>),
    /// A sample of what a pod uses.
    PodMetrics(Arc<PodMetrics>),
    /// A limit on how many of some pods may be evicted at a time.
    PodDisruptionBudget(Arc<PodDisruptionBudget>),
    /// A priority that pods can name.
    PriorityClass(Arc<PriorityClass>),
    /// A container runtime that pods can name, with its overhead and its nodes.
    RuntimeClass(Arc<RuntimeClass>),
    /// The defaults and bounds for the resources of a namespace's pods.
    LimitRange(Arc<LimitRange>),
    /// A cap on what a namespace's objects may ask for in all.
    ResourceQuota(Arc<ResourceQuota>),
    /// A request for a volume, which pods name.
    PersistentVolumeClaim(Arc<PersistentVolumeClaim>),
    /// A volume that a claim can be bound to.
    PersistentVolume(Arc<PersistentVolume>),
    /// The way in which volumes are made for the claims that name it.
    StorageClass(Arc<StorageClass>),
    /// The storage drivers of one node, with their limits.
    CsiNode(Arc<CsiNode>),
    /// The settings of one storage driver.
    CsiDriver(Arc<CsiDriver>),
    /// The room that a storage class has on some nodes.
    CsiStorageCapacity(Arc<CsiStorageCapacity>),
    /// A volume that is attached to a node, and counts towards its limit.
    VolumeAttachment(Arc<VolumeAttachment>),
    /// A sort of device that claims can ask for.
    DeviceClass(Arc<DeviceClass>),
    /// Some devices that a driver offers.
    ResourceSlice(Arc<ResourceSlice>),
    /// A taint for some devices.
    DeviceTaintRule(Arc<DeviceTaintRule>),
    /// A request for devices, which pods name.
    ResourceClaim(Arc<ResourceClaim>),
    /// What each pod that names it gets a claim for.
    ResourceClaimTemplate(Arc<ResourceClaimTemplate>),
}

impl Object {
    /// Returns the object's `kind` field, such as `CSINode`.
    pub fn kind(&self) -> &'static str {
        self.api_kind().name()
    }

    /// Returns the object's row in the table of kinds.
    pub fn api_kind(&self) -> Kind {
        self.kind_and_meta().0
    }

    /// Returns the object's `metadata`.
    pub fn meta(&self) -> &Meta {
        self.kind_and_meta().1
    }

    fn kind_and_meta(&self) -> (Kind, &Meta) {
        match self {
            Self::Pod(pod) => (Kind::Pod, &pod.meta),
            Self::Workload(workload) => (workload.kind.into(), &workload.meta),
            Self::Node(node) => (Kind::Node, &node.meta),
            Self::NodePool(pool) => (Kind::NodePool, &pool.meta),
            Self::NodeClass(class) => (class.kind, &class.meta),
            Self::NodeOverlay(overlay) => (Kind::NodeOverlay, &overlay.meta),
            Self::ScalingGroup(group) => (group.kind(), &group.meta),
            Self::ControllerRevision(revision) => (Kind::ControllerRevision, &revision.meta),
            Self::Namespace(namespace) => (Kind::Namespace, &namespace.meta),
            Self::ServiceAccount(meta) => (Kind::ServiceAccount, meta),
            Self::Service(service) => (Kind::Service, &service.meta),
            Self::Autoscaler(autoscaler) => (autoscaler.kind.into(), &autoscaler.meta),
            Self::LoadPolicy(policy) => (Kind::LoadPolicy, &policy.meta),
            Self::VerticalPodAutoscaler(autoscaler) => (Kind::VerticalPodAutoscaler, &autoscaler.meta),
            Self::RebalancePolicy(policy) => (Kind::RebalancePolicy, &policy.meta),
            Self::Move(record) => (Kind::Move, &record.meta),
            Self::NodeMetrics(metrics) => (Kind::NodeMetrics, &metrics.meta),
            Self::PodMetrics(metrics) => (Kind::PodMetrics, &metrics.meta),
            Self::PodDisruptionBudget(budget) => (Kind::PodDisruptionBudget, &budget.meta),
            Self::PriorityClass(class) => (Kind::PriorityClass, &class.meta),
            Self::RuntimeClass(class) => (Kind::RuntimeClass, &class.meta),
            Self::LimitRange(range) => (Kind::LimitRange, &range.meta),
            Self::ResourceQuota(quota) => (Kind::ResourceQuota, &quota.meta),
            Self::PersistentVolumeClaim(claim) => (Kind::PersistentVolumeClaim, &claim.meta),
            Self::PersistentVolume(volume) => (Kind::PersistentVolume, &volume.meta),
            Self::StorageClass(class) => (Kind::StorageClass, &class.meta),
            Self::CsiNode(node) => (Kind::CsiNode, &node.meta),
            Self::CsiDriver(driver) => (Kind::CsiDriver, &driver.meta),
            Self::CsiStorageCapacity(capacity) => (Kind::CsiStorageCapacity, &capacity.meta),
            Self::VolumeAttachment(attachment) => (Kind::VolumeAttachment, &attachment.meta),
            Self::DeviceClass(class) => (Kind::DeviceClass, &class.meta),
            Self::ResourceSlice(slice) => (Kind::ResourceSlice, &slice.meta),
            Self::DeviceTaintRule(rule) => (Kind::DeviceTaintRule, &rule.meta),
            Self::ResourceClaim(claim) => (Kind::ResourceClaim, &claim.meta),
            Self::ResourceClaimTemplate(template) => (Kind::ResourceClaimTemplate, &template.meta),
        }
    }
}

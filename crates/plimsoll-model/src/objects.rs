use std::sync::Arc;

use crate::*;

/// Any object that bears on where pods run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Object {
    Pod(Arc<Pod>),
    Workload(Arc<Workload>),
    Node(Arc<Node>),
    Namespace(Arc<Meta>),
    Service(Arc<Service>),
    Autoscaler(Arc<Autoscaler>),
    LoadPolicy(Arc<LoadPolicy>),
    NodeMetrics(Arc<NodeMetrics>),
    PodMetrics(Arc<PodMetrics>),
    PodDisruptionBudget(Arc<PodDisruptionBudget>),
    PriorityClass(Arc<PriorityClass>),
    RuntimeClass(Arc<RuntimeClass>),
    LimitRange(Arc<LimitRange>),
    ResourceQuota(Arc<ResourceQuota>),
    PersistentVolumeClaim(Arc<PersistentVolumeClaim>),
    PersistentVolume(Arc<PersistentVolume>),
    StorageClass(Arc<StorageClass>),
    CsiNode(Arc<CsiNode>),
    CsiDriver(Arc<CsiDriver>),
    CsiStorageCapacity(Arc<CsiStorageCapacity>),
    VolumeAttachment(Arc<VolumeAttachment>),
}

impl Object {
    pub fn kind(&self) -> &'static str {
        self.kind_and_meta().0
    }

    pub fn meta(&self) -> &Meta {
        self.kind_and_meta().1
    }

    fn kind_and_meta(&self) -> (&'static str, &Meta) {
        match self {
            Self::Pod(it) => ("Pod", &it.meta),
            Self::Workload(it) => (it.kind.as_str(), &it.meta),
            Self::Node(it) => ("Node", &it.meta),
            Self::Namespace(meta) => ("Namespace", meta),
            Self::Service(it) => ("Service", &it.meta),
            Self::Autoscaler(it) => (it.kind.as_str(), &it.meta),
            Self::LoadPolicy(it) => ("LoadPolicy", &it.meta),
            Self::NodeMetrics(it) => ("NodeMetrics", &it.meta),
            Self::PodMetrics(it) => ("PodMetrics", &it.meta),
            Self::PodDisruptionBudget(it) => ("PodDisruptionBudget", &it.meta),
            Self::PriorityClass(it) => ("PriorityClass", &it.meta),
            Self::RuntimeClass(it) => ("RuntimeClass", &it.meta),
            Self::LimitRange(it) => ("LimitRange", &it.meta),
            Self::ResourceQuota(it) => ("ResourceQuota", &it.meta),
            Self::PersistentVolumeClaim(it) => ("PersistentVolumeClaim", &it.meta),
            Self::PersistentVolume(it) => ("PersistentVolume", &it.meta),
            Self::StorageClass(it) => ("StorageClass", &it.meta),
            Self::CsiNode(it) => ("CSINode", &it.meta),
            Self::CsiDriver(it) => ("CSIDriver", &it.meta),
            Self::CsiStorageCapacity(it) => ("CSIStorageCapacity", &it.meta),
            Self::VolumeAttachment(it) => ("VolumeAttachment", &it.meta),
        }
    }
}

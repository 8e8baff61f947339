//! Claims, the devices that they have been given, and the pods that use them.

use std::sync::Arc;

use super::request::{DeviceClaim, DeviceConfig};
use super::slice::{BindingConditions, PoolName, Reach};
use crate::{Meta, Owner, Pod, ResourceList, Shared, Str, Toleration};

/// The finalizer of a claim that has devices. The claim controller frees only such a claim.
pub const CLAIM_FINALIZER: &str = "resource.kubernetes.io/delete-protection";
/// The annotation of a claim that a scheduler has made for a pod's extended resources.
pub const EXTENDED_CLAIM_ANNOTATION: &str = "resource.kubernetes.io/extended-resource-claim";
/// The most pods that can use one claim.
pub const MAX_CONSUMERS: usize = 256;

/// One entry of a pod's `spec.resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodResourceClaim {
    /// The name by which containers and the pod's status refer to the entry.
    pub name: Str,
    /// Where the claim comes from.
    pub source: ClaimSource,
}

/// Where one of a pod's claims comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimSource {
    /// It is the claim with this name, which other pods may use too.
    Claim(Str),
    /// It is made for this pod from the template with this name.
    Template(Str),
    /// The input does not say, as an older snapshot does not.
    Unknown,
}

/// A request for devices, and what has come of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceClaim {
    /// The claim's namespace, name and owner.
    pub meta: Meta,
    /// The UID of the claim's controller, if it has one and that is known.
    pub controller_uid: Option<Str>,
    /// What the claim asks for.
    pub devices: Shared<DeviceClaim>,
    /// The devices that it has been given.
    pub allocation: Option<Arc<DeviceAllocation>>,
    /// Who may use them.
    pub reserved_for: Vec<Consumer>,
    /// The conditions that drivers report to be true of the devices.
    pub true_conditions: Vec<DeviceCondition>,
    /// Whether the claim has [`CLAIM_FINALIZER`].
    pub has_finalizer: bool,
    /// Whether the claim has [`EXTENDED_CLAIM_ANNOTATION`].
    pub is_for_extended_resources: bool,
    /// Whether the allocation is only a scheduler's intention, which the cluster does not show yet.
    pub is_assumed: bool,
}

/// One entry of a claim's `status.reservedFor`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Consumer {
    /// The name of the pod, or of whatever else uses the claim.
    pub name: Str,
    /// Its UID, which a pod that is only planned does not have.
    pub uid: Str,
}

impl Consumer {
    /// The entry for a pod.
    pub fn of(pod: &Pod) -> Self {
        Self { name: pod.meta.name.clone(), uid: pod.meta.uid.clone() }
    }

    /// Whether the entry is for this pod. The name decides where either lacks a UID.
    pub fn is(&self, pod: &Pod) -> bool {
        self.name == pod.meta.name && (self.uid == pod.meta.uid || self.uid.is_empty() || pod.meta.uid.is_empty())
    }
}

/// A condition of one device, from a claim's `status.devices`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceCondition {
    /// The device's pool.
    pub pool: PoolName,
    /// The device's name.
    pub device: Str,
    /// The condition's type.
    pub r#type: Str,
    /// The driver's word for the cause.
    pub reason: Str,
    /// The driver's sentence about it.
    pub message: Str,
}

/// A claim's `status.allocation`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceAllocation {
    /// The devices, in the order of the requests.
    pub results: Vec<AllocatedDevice>,
    /// The settings of the classes that are used. It is filled in only for an allocation that is yet to be written.
    pub class_config: Vec<DeviceConfig>,
    /// The claim's own settings for the requests that are met. It is filled in for the same allocations.
    pub claim_config: Vec<DeviceConfig>,
    /// The nodes that can use all the devices.
    pub reach: Reach,
}

impl DeviceAllocation {
    /// Whether both have the same devices for the same requests.
    pub fn has_same_devices(&self, other: &Self) -> bool {
        let identity = |it: &'_ AllocatedDevice| (it.request.clone(), it.pool.clone(), it.device.clone());
        self.results.iter().map(identity).eq(other.results.iter().map(identity))
    }
}

/// One device of an allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AllocatedDevice {
    /// The name of the request, or of the alternative, that it meets.
    pub request: Str,
    /// The device's pool.
    pub pool: PoolName,
    /// The device's name.
    pub device: Str,
    /// Whether the claim only monitors the device, which leaves it free.
    pub admin_access: bool,
    /// What the claim takes of a device that is shared. With `None` it has the whole device.
    pub share: Option<ResourceList>,
    /// The request's tolerations.
    pub tolerations: Vec<Toleration>,
    /// What must be true of the device before a pod is bound.
    pub binding_conditions: BindingConditions,
}

/// How far the drivers are with a claim's devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeviceReadiness<'a> {
    /// No binding condition is outstanding.
    Ready,
    /// One is not true yet.
    Pending,
    /// This condition says that its device will not be ready.
    Failed(&'a DeviceCondition),
}

impl ResourceClaim {
    /// A claim that belongs to the pod, as a controller or a scheduler is about to create it.
    pub fn owned_by(pod: &Pod, name: Str, devices: Shared<DeviceClaim>) -> Self {
        let controller = Some(Arc::new(Owner { kind: "Pod".into(), name: pod.meta.name.clone() }));
        let meta = Meta { controller, ..Meta::named(pod.meta.namespace.clone(), name) };
        let controller_uid = Some(pod.meta.uid.clone()).filter(|uid| !uid.is_empty());
        Self { meta, controller_uid, devices, ..Self::default() }
    }

    /// Whether the pod is the claim's controller. The name decides where either lacks a UID.
    pub fn is_owned_by(&self, pod: &Pod) -> bool {
        self.meta.controller.as_ref().is_some_and(|owner| {
            let uid = self.controller_uid.clone().unwrap_or_default();
            owner.kind == "Pod" && Consumer { name: owner.name.clone(), uid }.is(pod)
        })
    }

    /// Whether the pod may use the claim.
    pub fn is_reserved_for(&self, pod: &Pod) -> bool {
        self.reserved_for.iter().any(|consumer| consumer.is(pod))
    }

    /// The claim once the pod no longer uses it. Its devices go with its last consumer.
    pub fn without(&self, pod: &Pod) -> Self {
        let mut claim = self.clone();
        claim.reserved_for.retain(|consumer| !consumer.is(pod));
        if claim.reserved_for.is_empty() {
            claim.allocation = None;
            claim.true_conditions.clear();
        }
        claim
    }

    /// Upstream: `isClaimReadyForBinding` in `pkg/scheduler/framework/plugins/dynamicresources/dynamicresources.go`.
    pub fn readiness(&self) -> DeviceReadiness<'_> {
        let mut readiness = DeviceReadiness::Ready;
        for result in self.allocation.iter().flat_map(|allocation| &allocation.results) {
            let conditions =
                || self.true_conditions.iter().filter(|it| it.pool == result.pool && it.device == result.device);
            let BindingConditions { required, failing } = &result.binding_conditions;
            if let Some(failure) = conditions().find(|condition| failing.contains(&condition.r#type)) {
                return DeviceReadiness::Failed(failure);
            }
            if !required.iter().all(|wanted| conditions().any(|condition| condition.r#type == *wanted)) {
                readiness = DeviceReadiness::Pending;
            }
        }
        readiness
    }
}

/// Which request of a claim for extended resources serves a container's resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RequestMapping {
    /// The container's name.
    pub container: Str,
    /// The resource that the container requests.
    pub resource: Str,
    /// The name of the claim's request.
    pub request: Str,
}

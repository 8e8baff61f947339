//! What a claim asks for, and the classes that it names.

use crate::{Meta, ResourceList, Shared, Str, Toleration};

/// The most devices that one claim can have.
pub const MAX_DEVICES_PER_CLAIM: usize = 32;
/// The most alternatives that one request can have.
pub const MAX_ALTERNATIVES: usize = 8;
/// With a class's name after it, this is a resource by which a container asks for devices of that class.
pub const CLASS_RESOURCE_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// A sort of device that requests can name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceClass {
    /// The class's name.
    pub meta: Meta,
    /// The CEL expressions that must all be true of a device.
    pub selectors: Vec<Str>,
    /// The settings for drivers, which every allocation of the class gets.
    pub config: Vec<DeviceConfig>,
    /// The extended resource that the class's devices stand in for, on nodes that have none of it.
    pub extended_resource_name: Option<Str>,
}

/// Settings that the scheduler passes on to a driver without reading them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceConfig {
    /// The requests that the settings are for. If there are none, they are for all.
    pub requests: Vec<Str>,
    /// The JSON of the entry's `opaque`. It may hold a secret, so a snapshot leaves it out.
    pub opaque: Str,
}

/// The `spec.devices` of a claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceClaim {
    /// The requests, which must all be met.
    pub requests: Vec<DeviceRequest>,
    /// The rules among the devices that are chosen.
    pub constraints: Vec<DeviceConstraint>,
    /// The settings for drivers.
    pub config: Vec<DeviceConfig>,
}

/// One of a claim's requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceRequest {
    /// The request's name.
    pub name: Str,
    /// What would do, best first. A request with `exactly` has one, under its own name.
    pub alternatives: Vec<ExactRequest>,
}

impl DeviceRequest {
    /// Whether the request is written with `firstAvailable`.
    pub fn is_prioritized(&self) -> bool {
        self.alternatives.first().is_some_and(|first| first.name != self.name)
    }
}

/// A request's `exactly`, or one entry of its `firstAvailable`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ExactRequest {
    /// The name in an allocation: the request's, or for an alternative, `REQUEST/ALTERNATIVE`.
    pub name: Str,
    /// The DeviceClass whose devices are asked for.
    pub class_name: Str,
    /// The CEL expressions that must be true of a device, besides the class's.
    pub selectors: Vec<Str>,
    /// How many devices are asked for. `None` stands for `allocationMode: All`.
    pub count: Option<usize>,
    /// Whether the devices are only to be monitored, so that others may have them too.
    pub admin_access: bool,
    /// The taints of devices that do not keep the request away.
    pub tolerations: Vec<Toleration>,
    /// How much of each capacity a device must give.
    pub capacity: ResourceList,
}

/// A rule about one attribute of the devices of some requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceConstraint {
    /// The requests that it covers. If there are none, it covers all.
    pub requests: Vec<Str>,
    /// The attribute, as `DOMAIN/NAME`. Each device must have it.
    pub attribute: Str,
    /// Whether the values must all differ. Otherwise they must all be the same.
    pub is_distinct: bool,
}

/// Whether a constraint's or a setting's `requests` take in this alternative of this request.
pub fn covers_request(names: &[Str], request: &DeviceRequest, alternative: &ExactRequest) -> bool {
    names.is_empty() || names.contains(&request.name) || names.contains(&alternative.name)
}

/// What each pod that names it gets a claim of its own for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceClaimTemplate {
    /// The template's namespace and name.
    pub meta: Meta,
    /// What each claim asks for.
    pub devices: Shared<DeviceClaim>,
}

impl DeviceClaim {
    /// Every request's alternatives.
    pub fn alternatives(&self) -> impl Iterator<Item = &ExactRequest> {
        self.requests.iter().flat_map(|request| &request.alternatives)
    }

    /// Leaves out what an API server before 1.36 drops.
    pub fn drop_fields_of_1_36(&mut self) {
        self.constraints.retain(|constraint| !constraint.is_distinct);
        for alternative in self.requests.iter_mut().flat_map(|request| &mut request.alternatives) {
            alternative.tolerations.clear();
            alternative.capacity = ResourceList::default();
        }
    }
}

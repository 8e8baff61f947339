//! The devices that drivers publish.

use crate::{Meta, Node, NodeSelectorTerm, Quantity, ResourceList, Shared, Str, Taint};

/// Some of the devices of one pool.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ResourceSlice {
    /// The slice's name.
    pub meta: Meta,
    /// The pool that the slice is a part of.
    pub pool: PoolName,
    /// Only the slices of a pool's highest generation count.
    pub generation: i64,
    /// How many slices the pool has in this generation.
    pub n_slices_in_pool: usize,
    /// The nodes that can use the devices. It is `None` where each device says that itself.
    pub reach: Option<Reach>,
    /// The devices, in the order in which they are tried.
    pub devices: Vec<Device>,
    /// The counters that the pool's partitions draw on, by the name of their set.
    pub shared_counters: Vec<(Str, ResourceList)>,
}

/// What identifies a pool of devices. It is displayed as `DRIVER/POOL`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PoolName {
    /// The driver's name, such as `gpu.nvidia.com`.
    pub driver: Str,
    /// The pool's name, which for a node's own devices is often that of the node.
    pub name: Str,
}

impl std::fmt::Display for PoolName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.driver, self.name)
    }
}

/// The nodes from which something can be used.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Reach {
    /// Only the node with this name.
    Node(Str),
    /// The nodes that match any of these terms.
    Selected(Vec<NodeSelectorTerm>),
    /// Every node.
    #[default]
    AllNodes,
}

impl Reach {
    /// Whether the node is among them.
    pub fn includes(&self, node: &Node) -> bool {
        match self {
            Self::Node(name) => *name == node.meta.name,
            Self::Selected(terms) => terms.iter().any(|term| term.matches(node)),
            Self::AllNodes => true,
        }
    }
}

/// One device, or one way to partition a device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Device {
    /// The device's name, which is unique in its pool.
    pub name: Str,
    /// All that a selector sees of the device. Devices that look alike share it.
    pub traits: Shared<DeviceTraits>,
    /// The nodes that can use the device, where its slice leaves that to it.
    pub reach: Option<Reach>,
    /// What the device takes from each of the pool's sets of counters, once it is allocated.
    pub consumes_counters: Vec<(Str, ResourceList)>,
    /// The taints that keep requests away.
    pub taints: Vec<Taint>,
    /// Whether an allocation holds only for the node that it was made for, even if others reach the device.
    pub binds_to_node: bool,
    /// What must be true of the device before a pod is bound.
    pub binding_conditions: BindingConditions,
}

/// The conditions of an allocated device that a pod's binding waits for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BindingConditions {
    /// The types of those that must all be true.
    pub required: Vec<Str>,
    /// The types of those of which any means that the device will not be ready.
    pub failing: Vec<Str>,
}

/// The value of the variable `device` in a selector.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceTraits {
    /// The name of the device's driver, which is also the domain of a name that has none.
    pub driver: Str,
    /// The attributes, by their names as they are written.
    pub attributes: Vec<(Str, Attribute)>,
    /// The capacities, by their names as they are written.
    pub capacity: Vec<(Str, DeviceCapacity)>,
    /// Whether several requests may each have a share of the device.
    pub allows_multiple_allocations: bool,
}

impl DeviceTraits {
    /// Splits the name of an attribute or a capacity into its domain and the rest.
    pub fn qualified<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.driver, name))
    }

    /// The attribute that a constraint names as `DOMAIN/NAME`.
    pub fn attribute(&self, full_name: &str) -> Option<&Attribute> {
        let wanted = full_name.split_once('/')?;
        self.attributes.iter().find(|(name, _)| self.qualified(name) == wanted).map(|(_, value)| value)
    }
}

/// The value of one of a device's attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Attribute {
    /// A whole number.
    Int(i64),
    /// True or false.
    Bool(bool),
    /// Any text.
    String(Str),
    /// A semantic version, as it is written.
    Version(Str),
}

/// How much a device has of something, and how a share of it is sized.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceCapacity {
    /// The whole amount.
    pub value: Quantity,
    /// What a request takes that does not name this capacity. With `None` it takes the whole.
    pub default: Option<Quantity>,
    /// The only amounts that a share may have, smallest first. If there are none, it may have any.
    pub valid_values: Vec<Quantity>,
    /// The least that a share may have.
    pub min: Option<Quantity>,
    /// The most that a share may have.
    pub max: Option<Quantity>,
    /// A share is `min` and a multiple of this.
    pub step: Option<Quantity>,
}

/// A taint that an administrator puts on devices.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeviceTaintRule {
    /// The rule's name.
    pub meta: Meta,
    /// The taint. It is `None` if the rule selects no device, or has an effect that keeps nothing away.
    pub taint: Option<Taint>,
    /// The driver whose devices are tainted, or `None` for any.
    pub driver: Option<Str>,
    /// The pool whose devices are tainted, or `None` for any.
    pub pool: Option<Str>,
    /// The name of the devices that are tainted, or `None` for any.
    pub device: Option<Str>,
}

impl ResourceSlice {
    /// The slice as an API server before 1.36 stores it.
    pub fn without_fields_of_1_36(&self) -> Self {
        let plain = |device: &Device| Device {
            name: device.name.clone(),
            traits: device.traits.with(|traits| traits.allows_multiple_allocations = false),
            ..Device::default()
        };
        Self { devices: self.devices.iter().map(plain).collect(), shared_counters: Vec::new(), ..self.clone() }
    }
}

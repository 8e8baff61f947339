//! The built-in plugins, and the one list of them.
//!
//! To add a plugin, write a module that implements [`BuiltInPlugin`], declare it here, and give it an entry in the
//! list. The entry names the variants of the plugin's `Rejection`, which become those of [`Reason`]. The tests do not
//! compile until the module also implements `Reference`, the plain form that its rule is held to.

pub(crate) mod default_binder;
pub(crate) mod default_preemption;
pub(crate) mod dynamic;
pub(crate) mod dynamic_resources;
pub(crate) mod image_locality;
pub(crate) mod inter_pod_affinity;
mod list;
pub(crate) mod load_aware;
pub(crate) mod node_affinity;
pub(crate) mod node_declared_features;
pub(crate) mod node_name;
pub(crate) mod node_os;
pub(crate) mod node_ports;
pub(crate) mod node_removal;
pub(crate) mod node_resources;
pub(crate) mod node_unschedulable;
pub(crate) mod node_volume_limits;
pub(crate) mod pod_topology_spread;
pub(crate) mod priority_sort;
pub(crate) mod registered;
pub(crate) mod scheduling_gates;
pub(crate) mod taint_toleration;
pub(crate) mod volume_binding;
pub(crate) mod volume_restrictions;
pub(crate) mod volume_zone;

use std::fmt;

use plimsoll_model::{Key, Pod, Str};

use crate::framework::{BuiltInPlugin, Change, Code, Setup, Status};
use crate::state::{ClusterState, PodRequests};

// Upstream, for the order: `pkg/scheduler/apis/config/v1/default_plugins.go`.
list::plugins! {
    /// Keeps a pod out of the queue while it has scheduling gates.
    SchedulingGates in scheduling_gates {
        /// The pod has the scheduling gates with these names.
        Gated(gates: Vec<Str>),
    }
    /// Orders the queue by priority, and then by arrival.
    PrioritySort in priority_sort {}
    /// Keeps pods off cordoned nodes.
    NodeUnschedulable in node_unschedulable {
        /// The node is cordoned.
        Unschedulable,
    }
    /// Keeps a pod that names its node off all others.
    NodeName in node_name {
        /// The pod's `nodeName` names another node.
        NodeName,
    }
    /// Keeps pods off nodes whose taints they do not tolerate.
    TaintToleration in taint_toleration {
        /// The node has a NoSchedule or NoExecute taint that the pod does not tolerate.
        Taint,
        /// The same, from a release that names the first such taint by its key and its value.
        NamedTaint(key: Str, value: Str),
    }
    /// Obeys `nodeSelector` and node affinity.
    NodeAffinity in node_affinity {
        /// The terms of the pod's affinity name nodes, and leave none.
        ConflictingAffinity,
        /// The pod's affinity names other nodes, so this one was not filtered at all.
        NotNamed,
        /// The node does not meet the profile's `addedAffinity`.
        EnforcedAffinity,
        /// The node does not meet the pod's `nodeSelector` or its required node affinity.
        NodeAffinity,
    }
    /// Keeps two pods from holding the same host port on a node.
    NodePorts in node_ports {
        /// A host port that the pod asks for is taken on the node.
        Ports,
    }
    /// Keeps a pod off nodes that lack room for its requests, and scores by how full a node would be.
    NodeResourcesFit in node_resources {
        /// The node has as many pods as it may.
        TooManyPods,
        /// The node has too little left of the resource with this name.
        Insufficient(resource: Str),
    }
    /// Keeps pods from sharing disks and claims that cannot be shared.
    VolumeRestrictions in volume_restrictions {
        /// The pod mounts a PersistentVolumeClaim of this name, which does not exist.
        ClaimNotFound(claim: Str),
        /// A pod on the node uses one of the pod's disks in a way that conflicts.
        Disk,
        /// Another pod uses one of the pod's `ReadWriteOncePod` claims.
        ReadWriteOncePod,
        /// The same, in the words of earlier releases.
        ReadWriteOncePodOnNode,
    }
    /// Keeps a node within the number of volumes that each CSI driver can attach.
    NodeVolumeLimits in node_volume_limits {
        /// The pod's volumes would take the node past a driver's limit.
        VolumeCount,
        /// The node lacks the CSI driver of this name.
        DriverMissing(driver: Str),
    }
    /// Finds volumes for a pod's claims, and binds them before the pod.
    VolumeBinding in volume_binding {
        /// The claim of this name does not exist. VolumeRestrictions says so first, in a profile that has it.
        ClaimToBindNotFound(claim: Str),
        /// The claim of this name, for one of the pod's ephemeral volumes, has not been created yet.
        EphemeralClaimAwaited(claim: Str),
        /// The claim of this name, for an ephemeral volume of this pod, belongs to another pod.
        EphemeralClaimNotOwned(claim: Str, pod: Box<Key>),
        /// The claim of the first name has lost the volume of the second.
        ClaimLost(claim: Str, volume: Str),
        /// The claim of this name is being deleted.
        ClaimTerminating(claim: Str),
        /// One of the pod's claims is not bound, and does not wait for its first consumer.
        UnboundImmediateClaim,
        /// The node cannot reach the volume of one of the pod's bound claims.
        VolumeAffinity,
        /// The same, in the words of earlier releases.
        VolumeAffinityConflict,
        /// For one of the pod's claims, the node has no volume and none can be provisioned.
        NoVolume,
        /// The driver reports too little capacity near the node to provision for one of the pod's claims.
        NoStorage,
        /// One of the pod's claims is bound to a volume that does not exist.
        VolumeMissing,
        /// The claim of this name has been deleted while the pod waited for it.
        ClaimDeleted(claim: Str),
        /// A claim has been bound to the volume of the first name, which the node of the second cannot reach.
        VolumeOutOfReach(volume: Str, node: Str),
        /// No volume is on its way to the claim of this name any more.
        ProvisioningFailed(claim: Str),
    }
    /// Keeps a pod in the zone and region that its volumes are labelled with.
    VolumeZone in volume_zone {
        /// One of the pod's claims names the PersistentVolume of this name, which does not exist.
        VolumeNotFound(volume: Str),
        /// The node is in another zone or region than one of the pod's volumes.
        VolumeZone,
    }
    /// Obeys `topologySpreadConstraints`, and spreads a workload's pods by default.
    PodTopologySpread in pod_topology_spread {
        /// The node lacks the label that one of the pod's required constraints spreads over.
        SpreadLabel,
        /// The pod would take the node's domain past a required constraint's `maxSkew`.
        Spread,
    }
    /// Obeys pod affinity and anti-affinity.
    InterPodAffinity in inter_pod_affinity {
        /// The node's domain has no pod that the pod's required affinity asks for.
        PodAffinity,
        /// The node's domain has a pod that the pod's required anti-affinity avoids.
        PodAntiAffinity,
        /// The node's domain has a pod whose required anti-affinity avoids this one.
        ExistingAntiAffinity,
    }
    /// Allocates devices to a pod's claims.
    DynamicResources in dynamic_resources {
        /// No claim has been made yet for one of this pod's templates.
        ResourceClaimAwaited(pod: Box<Key>),
        /// The pod names this claim, which does not exist.
        ResourceClaimNotFound(claim: Box<Key>),
        /// The claim of this name is being deleted.
        ResourceClaimTerminating(claim: Str),
        /// The claim of this name, for a template of this pod, belongs to another pod.
        ResourceClaimNotOwned(claim: Str, pod: Box<Key>),
        /// This claim is getting its devices for another pod.
        BeingAllocated(claim: Box<Key>),
        /// One of the pod's claims has as many pods as a claim can.
        ResourceClaimInUse,
        /// The request of the first name is for a class of the second, which does not exist.
        DeviceClassNotFound(request: Str, class: Str),
        /// The node's devices cannot meet all requests.
        CannotAllocate,
        /// The same, where an invalid pool has been passed over.
        InvalidPools,
        /// The search for devices on the node was given up.
        AllocationTimedOut,
        /// One of the pod's claims has devices that the node cannot use.
        ResourceClaimElsewhere,
        /// An earlier attempt has left a claim for the pod's extended resources.
        ExtendedClaimLeft,
        /// The allocator has failed with this message.
        AllocatorFailed(message: Str),
        /// A selector uses something that Plimsoll lacks, as this message says.
        SelectorUnsupported(message: Str),
        /// The claim of this name has lost its devices while the pod waited for them.
        Deallocated(claim: Box<Key>),
        /// A driver has reported, in this message, that a device will not be ready.
        DeviceFailed(message: Str),
    }
    /// Makes room for a pod by evicting pods of lower priority.
    DefaultPreemption in default_preemption {
        /// The node was rejected for something that no eviction changes.
        PreemptionNotHelpful,
        /// The node has no pod of lower priority.
        NoVictims,
    }
    /// Prefers the node whose resources would be most equally full.
    NodeResourcesBalancedAllocation in node_resources {}
    /// Prefers nodes that have the pod's images.
    ImageLocality in image_locality {}
    /// Binds a pod to its node.
    DefaultBinder in default_binder {}
    /// Keeps a pod off nodes whose kubelet lacks a feature that it needs.
    NodeDeclaredFeatures in node_declared_features {
        /// The node does not declare every feature that the pod needs.
        MissingFeatures,
    }
    /// Honours `spec.os`, and the build of Windows that an image names. It is Plimsoll's own.
    NodeOs in node_os {
        /// The node runs another operating system than the pod needs.
        NodeOs,
        /// The node runs a build of Windows that cannot run the pod's images.
        WindowsBuild,
    }
    /// Keeps pods off the nodes that a node autoscaler is removing. It is Plimsoll's own.
    NodeRemoval in node_removal {
        /// The node has been deleted, or has an autoscaler's taint for a removal.
        BeingRemoved,
    }
    /// Scores by measured and expected usage. It is Plimsoll's own.
    LoadAware in load_aware {
        /// With the pod, the node is expected to be over the hard limit for the resource with this name.
        LoadLimit(resource: Str),
    }
    /// Filters and scores by the recent usage in a node's annotations. It is Crane-scheduler's.
    Dynamic in dynamic {
        /// The metric of the first name is over its limit on the node of the second.
        Overloaded(metric: Str, node: Str),
    }
}

/// Ties a plugin's type to what the list has made for it. The list implements it.
pub(crate) trait ListedPlugin: BuiltInPlugin {
    const PLUGIN: Plugin;

    /// The plugin's rejection as a public reason.
    fn reason(rejection: Self::Rejection) -> Reason;
    /// The reason as the plugin's rejection, if it is one of this plugin's.
    fn rejection(reason: &Reason) -> Option<Self::Rejection>;

    /// The plugin's value in a profile.
    fn of(plugins: &ConfiguredPlugins) -> &Self;
    fn of_mut(plugins: &mut ConfiguredPlugins) -> &mut Self;
    fn plugin_state(states: &PluginStates) -> &Self::PluginState;
    fn plugin_state_mut(states: &mut PluginStates) -> &mut Self::PluginState;
    fn class_state(states: &ClassStates) -> &Self::ClassState;
    fn cycle_state(states: &CycleStates) -> &Self::CycleState;
    fn cycle_state_mut(states: &mut CycleStates) -> &mut Self::CycleState;
}

impl Plugin {
    /// The name of every built-in plugin.
    pub fn names() -> impl Iterator<Item = &'static str> {
        Self::BUILT_IN.iter().map(|plugin| plugin.name())
    }

    /// The plugin's name in a configuration.
    pub fn name(self) -> &'static str {
        with_plugin!(self, P => P::NAME, name => name)
    }

    /// The built-in plugin of this name.
    pub(crate) fn built_in(name: &str) -> Option<Self> {
        Self::BUILT_IN.iter().copied().find(|plugin| plugin.name() == name)
    }
}

impl fmt::Display for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Reason {
    /// Whether the reason is a taint that the pod does not tolerate, in the words of any release.
    pub fn is_taint(&self) -> bool {
        matches!(self, Self::Taint | Self::NamedTaint(..))
    }

    pub(crate) fn code(&self) -> Code {
        self.with_status(|status| status.code())
    }

    /// The changes, besides those to nodes, after which a pod that was rejected for this reason is tried again.
    pub(crate) fn queueing_hints(&self) -> &'static [Change] {
        self.with_status(|status| status.queueing_hints())
    }
}

impl From<registered::Rejection> for Reason {
    fn from(rejection: registered::Rejection) -> Self {
        Self::Registered(rejection.0)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.with_status(|status| fmt::Display::fmt(status, f))
    }
}

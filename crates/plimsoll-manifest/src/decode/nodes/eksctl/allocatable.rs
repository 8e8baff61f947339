//! What a node of an EKS node group offers to pods: its machine, less what the image's kubelet keeps back.
//!
//! Upstream: `nodeadm/internal/kubelet/config.go` in amazon-eks-ami, and the `kubelet-config` template of Bottlerocket.

use plimsoll_model::cloud::eks::{self, ADDRESSES_PER_PREFIX, Addressing, network_of};
use plimsoll_model::cloud::{InstanceShape, KUBELET_DEFAULT_MAX_PODS};
use plimsoll_model::{EPHEMERAL_STORAGE, EvictionHard, PODS, Quantity, Reservations, ResourceList};

use super::addons::VpcCni;
use super::machine::Machine;
use crate::decode::nodes::reservations::{self, apply_configuration, count_of_cpus, merge_resources, merge_thresholds};
use crate::node_size::NodeSize;
use crate::syntax::Value;

const DEFAULT_VOLUME_GIB: i64 = 80;
/// A script that holds one of these words, in any case, may set what the node offers.
const KUBELET_WORDS: [&str; 4] = ["max-pods", "maxpods", "reserved", "eviction"];

/// The operating system's image, as far as images differ in what they keep back.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Image {
    /// Amazon Linux, or Ubuntu, which boots in the same way.
    Linux,
    Bottlerocket,
    Windows,
}

impl Image {
    pub(super) fn of(ami_family: &str) -> Self {
        let ami_family = ami_family.to_ascii_lowercase();
        if ami_family.starts_with("windows") {
            Self::Windows
        } else if ami_family.starts_with("bottlerocket") {
            Self::Bottlerocket
        } else {
            Self::Linux
        }
    }
}

/// Why a node may offer something other than what is planned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Doubt {
    #[error("the size of its instance type is not known, so --node-size is assumed")]
    UnknownType,
    #[error("the addresses of its instance type are not known, so it is assumed to take {0} pods")]
    UnknownAddresses(i64),
    #[error("its instance types differ in size, and the first is assumed")]
    MixedTypes,
    #[error("a node has addresses for only {0} pods without prefix delegation; any more would be bound and not start")]
    TooFewAddresses(i64),
    #[error("what Windows keeps for itself is not known, so only the kubelet's eviction thresholds are taken off")]
    WindowsReservations,
    #[error("a script or a launch template may change what its kubelet offers")]
    Bootstrap,
}

/// All that decides what the nodes of one group offer.
pub(super) struct GroupSettings<'a> {
    /// The group's entry in the config.
    pub(super) entry: Value<'a>,
    pub(super) is_managed: bool,
    pub(super) image: Image,
    pub(super) machine: &'a Machine,
    pub(super) cni: VpcCni,
}

/// What each node of a group offers.
pub(super) struct Offer {
    pub(super) allocatable: ResourceList,
    pub(super) doubts: Vec<Doubt>,
}

impl GroupSettings<'_> {
    /// Works out what a node offers. One whose instance type is not known offers the `fallback` size.
    pub(super) fn offer(&self, fallback: &NodeSize) -> Offer {
        let mut resources =
            self.machine.shape.map_or_else(|| fallback.resources.clone(), InstanceShape::visible_resources);
        let volume_gib = self.entry.get("volumeSize").int(1..=1 << 20).unwrap_or(DEFAULT_VOLUME_GIB);
        resources.set(EPHEMERAL_STORAGE, Quantity::from_bytes(volume_gib << 30));

        let stated_max_pods = self.entry.get("maxPodsPerNode").int(0..=i64::from(i32::MAX)).filter(|pods| *pods > 0);
        let mut reservations = match self.machine.shape {
            Some(shape) => self.image_defaults(shape, stated_max_pods),
            None => Reservations::default(),
        };
        self.apply_kubelet_settings(&mut reservations);
        if let Some(max_pods) = stated_max_pods {
            reservations.max_pods = Some(Quantity::from_units(max_pods));
        }
        let mut allocatable =
            reservations::allocatable(&reservations, &resources, self.entry, "reserve less, or use a larger type");

        // A Windows pod asks the scheduler for an address as a resource, so the addresses limit the pods outright.
        if let Some(shape) = self.machine.shape
            && self.image == Image::Windows
        {
            allocatable.set(PODS, Quantity::from_units(allocatable.amount(PODS).min(self.windows_addresses(shape))));
        }
        let doubts = self.doubts(allocatable.amount(PODS));
        Offer { allocatable, doubts }
    }

    /// Returns the kubelet's settings as the image and EKS leave them.
    fn image_defaults(&self, shape: InstanceShape, stated_max_pods: Option<i64>) -> Reservations {
        if self.image == Image::Windows {
            // Upstream: `pkg/kubelet/eviction/defaults_windows.go`.
            return Reservations { eviction_hard: EvictionHard::with_memory_mib(500), ..Reservations::default() };
        }
        // The image knows nothing of the cluster's CNI settings, and goes by the instance type alone.
        let image_max_pods = pods_with_addresses(shape, VpcCni::default());
        let max_pods = if self.has_managed_limit() { self.managed_max_pods(shape) } else { image_max_pods };
        // Only Bottlerocket reserves memory by the limit that the kubelet ends up with.
        let n_pods_reserved_for =
            if self.image == Image::Bottlerocket { stated_max_pods.unwrap_or(max_pods) } else { image_max_pods };
        eks::reservations(shape, max_pods, n_pods_reserved_for)
    }

    /// Whether EKS works out the limit on pods, which it does for a managed group that has no image of its own.
    fn has_managed_limit(&self) -> bool {
        self.is_managed && !self.entry.get("ami").str().starts_with("ami-")
    }

    /// Returns the limit on pods that EKS gives a managed group: the least that any of its instance types allows.
    fn managed_max_pods(&self, shape: InstanceShape) -> i64 {
        let capped = |shape: InstanceShape| {
            let cap = if shape.cpus > 30 { 250 } else { KUBELET_DEFAULT_MAX_PODS };
            pods_with_addresses(shape, self.cni).min(cap)
        };
        self.machine.alternatives.iter().flatten().copied().map(capped).fold(capped(shape), i64::min)
    }

    fn windows_addresses(&self, shape: InstanceShape) -> i64 {
        // Windows uses only its first interface.
        let slots = network_of(shape).addresses - 1;
        if self.cni.has_windows_prefixes && shape.is_nitro { slots * ADDRESSES_PER_PREFIX } else { slots }
    }

    /// Applies the group's `kubeletExtraConfig`, and the same settings as Bottlerocket spells them.
    fn apply_kubelet_settings(&self, reservations: &mut Reservations) {
        let extra_config = self.entry.get("kubeletExtraConfig");
        if !extra_config.is_null() && (self.is_managed || self.image != Image::Linux) {
            let help = "move the group to `nodeGroups` with Amazon Linux or Ubuntu, or remove this";
            extra_config.warn("eksctl would refuse kubeletExtraConfig in this kind of group", help);
        }
        apply_configuration(reservations, extra_config);

        for (key, value) in self.entry.get("bottlerocket").get("settings").get("kubernetes").map() {
            match key.text() {
                "kube-reserved" => merge_resources(&mut reservations.kube_reserved, value),
                "system-reserved" => merge_resources(&mut reservations.system_reserved, value),
                "reserved-cpus" => reservations.reserved_cpus = count_of_cpus(value),
                "max-pods" => reservations.max_pods = Some(value.quantity(PODS)),
                "eviction-hard" => {
                    // Bottlerocket relies on the kubelet's own thresholds, which all go once any is set.
                    reservations.eviction_hard = EvictionHard::default();
                    merge_thresholds(&mut reservations.eviction_hard, value);
                }
                _ => {}
            }
        }
    }

    /// Says what is not known of nodes that are planned to take `max_pods`.
    fn doubts(&self, max_pods: i64) -> Vec<Doubt> {
        let mut doubts = Vec::new();
        if self.may_be_changed_at_boot() {
            doubts.push(Doubt::Bootstrap);
        }
        let Some(shape) = self.machine.shape else {
            doubts.push(Doubt::UnknownType);
            return doubts;
        };
        if self.machine.alternatives.iter().any(|other| *other != Some(shape)) {
            doubts.push(Doubt::MixedTypes);
        }
        if self.image == Image::Windows {
            doubts.push(Doubt::WindowsReservations);
        }
        let n_addressable = pods_with_addresses(shape, self.cni);
        if shape.network.is_none() {
            doubts.push(Doubt::UnknownAddresses(max_pods));
        } else if self.image != Image::Windows && self.cni.is_installed && max_pods > n_addressable {
            doubts.push(Doubt::TooFewAddresses(n_addressable));
        }
        doubts
    }

    fn may_be_changed_at_boot(&self) -> bool {
        let mentions_kubelet_settings = |script: Value<'_>| {
            let script = script.text().to_ascii_lowercase();
            KUBELET_WORDS.iter().any(|word| script.contains(word))
        };
        !self.entry.get("launchTemplate").is_null()
            || mentions_kubelet_settings(self.entry.get("overrideBootstrapCommand"))
            || self.entry.get("preBootstrapCommands").items().any(mentions_kubelet_settings)
    }
}

/// Returns how many pods the cluster's VPC CNI can start on a Linux node of this shape.
fn pods_with_addresses(shape: InstanceShape, cni: VpcCni) -> i64 {
    let VpcCni { has_custom_networking, has_prefixes, .. } = cni;
    eks::pods_with_addresses(shape, Addressing { has_custom_networking, has_prefixes })
}

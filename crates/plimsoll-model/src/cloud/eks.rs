//! How many pods a node of EKS takes, and what its kubelet keeps back.
//!
//! Upstream: `nodeadm/internal/kubelet/config.go` in amazon-eks-ami.

use super::{InstanceShape, Network, reserved_millicores, reserving};
use crate::{EPHEMERAL_STORAGE, Quantity, Reservations};

/// How many addresses a prefix has.
pub const ADDRESSES_PER_PREFIX: i64 = 16;
/// `aws-node` and `kube-proxy` run on the node's own network, so the limit on pods has room for them on top.
const N_HOST_NETWORK_PODS: i64 = 2;

/// The settings of the VPC CNI that bear on how many pods have an address.
#[derive(Clone, Copy, Default)]
pub struct Addressing {
    /// Whether pods get none of the first interface's addresses.
    pub has_custom_networking: bool,
    /// Whether an interface is given prefixes in place of single addresses.
    pub has_prefixes: bool,
}

/// The limits of an instance's network, or else those that are usual for its size.
pub fn network_of(shape: InstanceShape) -> Network {
    shape.network.unwrap_or(Network::usual(shape.cpus))
}

/// How many pods the VPC CNI can start on a Linux node of this shape.
///
/// Upstream: the formula at the head of `misc/eni-max-pods.txt` in amazon-vpc-cni-k8s.
pub fn pods_with_addresses(shape: InstanceShape, addressing: Addressing) -> i64 {
    let network = network_of(shape);
    let interfaces = network.interfaces - i64::from(addressing.has_custom_networking);
    let addresses_per_slot = if addressing.has_prefixes && shape.is_nitro { ADDRESSES_PER_PREFIX } else { 1 };
    // Each interface keeps its first address for itself.
    interfaces * (network.addresses - 1) * addresses_per_slot + N_HOST_NETWORK_PODS
}

/// The settings of a Linux kubelet that takes `max_pods`, and reserves memory for `n_pods_reserved_for`.
pub fn reservations(shape: InstanceShape, max_pods: i64, n_pods_reserved_for: i64) -> Reservations {
    let mut reservations = reserving(reserved_millicores(shape.cpus), 255 + 11 * n_pods_reserved_for, max_pods);
    reservations.kube_reserved.set(EPHEMERAL_STORAGE, Quantity::from_bytes(1 << 30));
    reservations
}

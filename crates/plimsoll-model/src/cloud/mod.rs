//! What the clouds' names for their machines say of them, and what their kubelets keep back.
//!
//! These are rules and not lists: a name that follows none of them is unknown, and is never guessed at.

pub mod azure;
pub mod ec2;
pub mod eks;
mod gce;

use crate::{CPU, EvictionHard, MEMORY, PODS, Quantity, Reservations, ResourceList};

/// The resource under which a node offers whole NVIDIA GPUs.
pub const GPU: &str = "nvidia.com/gpu";
/// The kubelet's own default for `maxPods`.
pub const KUBELET_DEFAULT_MAX_PODS: i64 = 110;
/// The thousandths of an instance's memory that the kubelet sees. Karpenter plans with the same share.
const VISIBLE_MEMORY_PER_MILLE: i64 = 925;

/// A cloud whose naming rules are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    /// Amazon's, with names such as `m6i.xlarge`.
    Aws,
    /// Microsoft's, with names such as `Standard_D4s_v5`.
    Azure,
    /// Google's, with names such as `n2-standard-4`.
    Google,
}

/// What an instance of one type has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct InstanceShape {
    /// How many virtual CPUs it has.
    pub cpus: i64,
    /// The memory that the cloud lists for the type, of which the kernel keeps some.
    pub memory_mib: i64,
    /// How many whole NVIDIA GPUs it has.
    pub gpus: i64,
    /// Whether its processor is an Arm one.
    pub is_arm: bool,
    /// Whether it runs on AWS's Nitro, and so can be given prefixes of addresses.
    pub is_nitro: bool,
    /// The limits of its network on AWS, or `None` if they are not known.
    pub network: Option<Network>,
}

/// The network interfaces that the first network card of an EC2 instance can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Network {
    /// How many there can be.
    pub interfaces: i64,
    /// How many IPv4 addresses each can have, its own included.
    pub addresses: i64,
}

impl Cloud {
    /// The cloud whose rules a type's name follows, and the shape that they give it.
    pub fn read_name(instance_type: &str) -> Option<(Self, InstanceShape)> {
        let of_aws = || Some((Self::Aws, ec2::shape_of(instance_type)?));
        let of_azure = || Some((Self::Azure, azure::shape_of(instance_type)?));
        let of_google = || Some((Self::Google, gce::shape_of(instance_type)?));
        of_aws().or_else(of_azure).or_else(of_google)
    }

    /// The settings that the cloud's usual image gives the kubelet, with `max_pods` in place of its own limit.
    pub fn reservations(self, shape: InstanceShape, max_pods: Option<i64>) -> Reservations {
        match self {
            Self::Aws => {
                let by_addresses = eks::pods_with_addresses(shape, eks::Addressing::default());
                eks::reservations(shape, max_pods.unwrap_or(by_addresses), by_addresses)
            }
            Self::Azure => azure::reservations(shape, max_pods.unwrap_or(KUBELET_DEFAULT_MAX_PODS)),
            Self::Google => gce::reservations(shape, max_pods.unwrap_or(KUBELET_DEFAULT_MAX_PODS)),
        }
    }
}

impl InstanceShape {
    /// What a kubelet finds on such an instance, with its own default for the number of pods.
    pub fn visible_resources(self) -> ResourceList {
        let mut resources = ResourceList::from_iter([
            (CPU, Quantity::from_units(self.cpus)),
            (MEMORY, Quantity::from_bytes((self.memory_mib * VISIBLE_MEMORY_PER_MILLE / 1000) << 20)),
            (PODS, Quantity::from_units(KUBELET_DEFAULT_MAX_PODS)),
        ]);
        if self.gpus > 0 {
            resources.set(GPU, Quantity::from_units(self.gpus));
        }
        resources
    }
}

/// The form that every cloud's defaults have.
fn reserving(millicores: i64, memory_mib: i64, max_pods: i64) -> Reservations {
    Reservations {
        kube_reserved: ResourceList::from_iter([
            (CPU, Quantity::from_milli(millicores)),
            (MEMORY, Quantity::from_bytes(memory_mib << 20)),
        ]),
        eviction_hard: EvictionHard::with_memory_mib(100),
        max_pods: Some(Quantity::from_units(max_pods)),
        ..Reservations::default()
    }
}

/// The CPU that EKS and GKE reserve: 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_millicores(cpus: i64) -> i64 {
    let cores_between = |first: i64, last: i64| cpus.clamp(first, last) - first;
    let of_the_rest = cores_between(4, i64::from(i32::MAX)) * 5 / 2;
    cores_between(0, 1) * 60 + cores_between(1, 2) * 10 + cores_between(2, 4) * 5 + of_the_rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_has_its_names_and_its_reservations() {
        for (name, cpus, gib, millicores, pods) in [
            ("m5.large", 2, 8, 1930, 29),
            ("Standard_D4s_v5", 4, 16, 3860, 110),
            ("Standard_E16ps_v5", 16, 128, 15_740, 110),
            ("n2-highmem-8", 8, 64, 7910, 110),
            ("e2-custom-6-12288", 6, 12, 5915, 110),
        ] {
            let (cloud, shape) = Cloud::read_name(name).unwrap();
            let allocatable = cloud.reservations(shape, None).allocatable(&shape.visible_resources());
            assert_eq!((shape.cpus, shape.memory_mib), (cpus, gib << 10), "{name}");
            assert_eq!((allocatable.amount(CPU), allocatable.amount(PODS)), (millicores, pods), "{name}");
        }
        for name in ["Standard_NC24ads_A100_v4", "Standard_D3_v2", "a2-highgpu-1g", "n2-standard-0", "large", ""] {
            assert_eq!(Cloud::read_name(name), None, "{name}");
        }
    }

    #[test]
    fn every_name_that_the_rules_make_has_a_shape() {
        for name in ec2::usual_families().iter().flat_map(|family| ec2::types_of(family)).chain(azure::usual_types()) {
            assert!(Cloud::read_name(&name).is_some(), "{name}");
        }
        assert_eq!(ec2::types_of("c5").last().unwrap(), "c5.24xlarge");
        assert!(!ec2::types_of("m7i").contains(&"m7i.32xlarge".into()));
    }
}

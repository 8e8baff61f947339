//! The instance types that one NodePool may choose from, with the labels and the size of each.
//!
//! Upstream: `pkg/providers/instancetype/types.go` in aws/karpenter-provider-aws.

use std::collections::BTreeSet;

use plimsoll_model::cloud::{Cloud, GPU, InstanceShape, azure, ec2, eks};
use plimsoll_model::*;

use crate::fleet::Fleet;
use crate::pricing::Pricing;

const AWS_PREFIX: &str = "karpenter.k8s.aws/instance-";
const AUTO_MODE_PREFIX: &str = "eks.amazonaws.com/instance-";
const AZURE_PREFIX: &str = "karpenter.azure.com/sku-";
/// The endings of the keys whose values follow from a type's name and size.
#[rustfmt::skip]
const DERIVED: [&str; 13] = [
    "category", "family", "generation", "size", "cpu", "memory", "hypervisor", "cpu-manufacturer", "gpu-count",
    "gpu-manufacturer", "name", "version", "tenancy",
];
const GENERAL_KEYS: [&str; 4] = [INSTANCE_TYPE_LABEL, BETA_INSTANCE_TYPE_LABEL, ARCH_LABEL, "beta.kubernetes.io/arch"];

/// The ending of a key that a cloud's Karpenter sets from a node's type, such as `family`.
fn ending_of(key: &str) -> Option<&str> {
    [AWS_PREFIX, AUTO_MODE_PREFIX, AZURE_PREFIX].into_iter().find_map(|prefix| key.strip_prefix(prefix))
}

/// Whether a node has this label from its type.
pub(crate) fn is_of_type(key: &str) -> bool {
    GENERAL_KEYS.contains(&key) || ending_of(key).is_some()
}

/// Whether only the cloud knows the label's value for a type, as it does the bandwidth of its network.
pub(crate) fn is_known_only_to_cloud(key: &str) -> bool {
    ending_of(key).is_some_and(|ending| !DERIVED.contains(&ending))
}

/// One instance type.
pub(crate) struct Machine {
    pub(crate) labels: Labels,
    pub(crate) capacity: ResourceList,
    pub(crate) allocatable: ResourceList,
}

/// Finds out about types for one pool.
pub(crate) struct Machines<'a> {
    pub(crate) pool: &'a NodePool,
    pub(crate) class: Option<&'a NodeClass>,
    pub(crate) fleet: &'a Fleet,
    pub(crate) pricing: &'a Pricing,
    pub(crate) cloud: Option<Cloud>,
}

/// The cloud that a pool's node class, its requirements or else the cluster's nodes point to.
pub(crate) fn cloud_of(pool: &NodePool, fleet: &Fleet) -> Option<Cloud> {
    let hints = [&pool.node_class_group].into_iter().chain(pool.requirements.iter().map(|it| &it.key));
    let of_hint = |hint: &Str| match hint.split('/').next()? {
        "karpenter.k8s.aws" | "eks.amazonaws.com" => Some(Cloud::Aws),
        "karpenter.azure.com" => Some(Cloud::Azure),
        "karpenter.k8s.gcp" => Some(Cloud::Google),
        _ => None,
    };
    let of_nodes = || fleet.nodes_by_type.keys().find_map(|name| Some(Cloud::read_name(name)?.0));
    hints.filter_map(of_hint).next().or_else(|| of_nodes().filter(|_| pool.node_class_group.is_empty()))
}

impl Machines<'_> {
    /// The values to which the pool confines a label of its types, if it does. `name` stands for the type's own.
    pub(crate) fn named(&self, ending: &str) -> Option<&[Str]> {
        let is_about_it =
            |key: &str| ending_of(key) == Some(ending) || (ending == "name" && GENERAL_KEYS[..2].contains(&key));
        let mut requirements = self.pool.requirements.iter();
        requirements.find(|it| it.operator == Operator::In && is_about_it(&it.key)).map(|it| &it.values[..])
    }

    /// The names of all the types that are worth holding to the pool's requirements.
    pub(crate) fn candidates(&self) -> BTreeSet<Str> {
        if let Some(names) = self.named("name") {
            return names.iter().cloned().collect();
        }
        let mut names: BTreeSet<Str> =
            self.fleet.nodes_by_type.keys().chain(self.pricing.listed_types()).cloned().collect();
        names.retain(|name| Cloud::read_name(name).is_none_or(|(cloud, _)| self.cloud.is_none_or(|own| own == cloud)));
        match self.cloud {
            Some(Cloud::Aws) => {
                let families = self.named("family").map_or_else(ec2::usual_families, <[Str]>::to_vec);
                names.extend(families.iter().flat_map(|family| ec2::types_of(family)));
            }
            Some(Cloud::Azure) => names.extend(azure::usual_types()),
            Some(Cloud::Google) | None => {}
        }
        names
    }

    /// A type as a real node shows it, or else the user's file, or else its name. It is `None` if none of them does.
    pub(crate) fn machine(&self, name: &Str) -> Option<Machine> {
        let shape = self.shape(name);
        let labels = self.labels(name, shape);
        if let Some(node) = self.fleet.example(name, &self.pool.meta.name) {
            let own_labels = node.meta.labels.pairs().filter(|(key, _)| is_of_type(key));
            let capacity = node.capacity_or_allocatable().clone();
            return Some(Machine { labels: labels.with(own_labels), capacity, allocatable: node.allocatable.clone() });
        }
        let shape = shape?;
        let mut resources = shape.visible_resources();
        let usual_disk_gib = match self.cloud {
            Some(Cloud::Aws) if self.prefix() == AWS_PREFIX => 20,
            Some(Cloud::Aws) => 80,
            Some(Cloud::Azure) => 128,
            Some(Cloud::Google) | None => 100,
        };
        let sibling = self.fleet.nodes_by_pool.get(&self.pool.meta.name);
        let disk_of_sibling = sibling.and_then(|node| node.capacity_or_allocatable().get(EPHEMERAL_STORAGE));
        let disk = self.class.and_then(|class| class.disk).or(disk_of_sibling);
        resources.set(EPHEMERAL_STORAGE, disk.unwrap_or(Quantity::from_bytes(usual_disk_gib << 30)));
        let reservations = self.reservations(name, shape);
        Some(Machine {
            labels,
            capacity: reservations.capacity(&resources),
            allocatable: reservations.allocatable(&resources),
        })
    }

    fn shape(&self, name: &str) -> Option<InstanceShape> {
        let by_name = Cloud::read_name(name).map(|(_, shape)| shape);
        let rows = self.pricing.rows_of(name);
        let is_arm =
            || name.split_once('.').and_then(|(family, _)| ec2::Family::parse(family)).is_some_and(ec2::Family::is_arm);
        let mut shape = match rows.iter().find_map(|row| row.size) {
            Some((cpus, memory_mib)) => {
                let rest =
                    by_name.unwrap_or(InstanceShape { is_arm: is_arm(), is_nitro: true, ..InstanceShape::default() });
                InstanceShape { cpus, memory_mib, ..rest }
            }
            None => by_name?,
        };
        shape.gpus = rows.iter().find_map(|row| row.gpus).unwrap_or(shape.gpus);
        Some(shape)
    }

    fn reservations(&self, name: &str, shape: InstanceShape) -> Reservations {
        let mut reservations = self.class.map(|class| class.kubelet.clone()).unwrap_or_default();
        let listed_max_pods = self.pricing.rows_of(name).iter().find_map(|row| row.max_pods);
        let max_pods = reservations.max_pods.map(Quantity::units).or(listed_max_pods);
        let defaults = match self.cloud {
            Some(Cloud::Aws) if self.class.is_some_and(|class| class.reserves_by_max_pods) => {
                let max_pods = max_pods.unwrap_or_else(|| eks::pods_with_addresses(shape, eks::Addressing::default()));
                eks::reservations(shape, max_pods, max_pods)
            }
            Some(cloud) => cloud.reservations(shape, max_pods),
            // Of the clouds that are known, this one keeps most back.
            None => Cloud::Google.reservations(shape, max_pods),
        };
        reservations.fill_from(&defaults);
        reservations
    }

    fn prefix(&self) -> &'static str {
        match self.cloud {
            Some(Cloud::Azure) => AZURE_PREFIX,
            _ if self.pool.node_class_group == "eks.amazonaws.com" => AUTO_MODE_PREFIX,
            _ => AWS_PREFIX,
        }
    }

    /// The labels that follow from a type's name, and from its shape if that is known.
    pub(crate) fn labels(&self, name: &Str, shape: Option<InstanceShape>) -> Labels {
        let mut of_cloud: Vec<(&str, Str)> = Vec::new();
        if let Some(parsed) = azure::Name::parse(name) {
            of_cloud.extend([("name", name.clone()), ("family", parsed.family.into())]);
            of_cloud.push(("version", format_str!("{}", parsed.version)));
        } else if let Some((family, size)) = name.split_once('.') {
            of_cloud.extend([("family", family.into()), ("size", size.into()), ("tenancy", "default".into())]);
            if let Some(parsed) = ec2::Family::parse(family) {
                let maker = if parsed.options.starts_with('a') || matches!(family, "g5" | "g6" | "g6e" | "p5") {
                    "amd"
                } else {
                    "intel"
                };
                of_cloud
                    .extend([("category", parsed.series.into()), ("generation", format_str!("{}", parsed.generation))]);
                of_cloud.push(("cpu-manufacturer", if parsed.is_arm() { "aws" } else { maker }.into()));
            }
            of_cloud.extend(shape.map(|shape| ("hypervisor", if shape.is_nitro { "nitro" } else { "xen" }.into())));
        }
        if let Some(shape) = shape {
            of_cloud.extend([("cpu", format_str!("{}", shape.cpus)), ("memory", format_str!("{}", shape.memory_mib))]);
            if shape.gpus > 0 {
                of_cloud.extend([("gpu-count", format_str!("{}", shape.gpus)), ("gpu-manufacturer", "nvidia".into())]);
            }
        }
        if !matches!(self.cloud, Some(Cloud::Aws | Cloud::Azure)) {
            of_cloud.clear();
        }
        let arch = Str::from(if shape.is_some_and(|shape| shape.is_arm) { "arm64" } else { "amd64" });
        let general =
            GENERAL_KEYS.into_iter().map(Str::new_static).zip([name.clone(), name.clone(), arch.clone(), arch]);
        general
            .chain(of_cloud.into_iter().map(|(ending, value)| (format_str!("{}{ending}", self.prefix()), value)))
            .collect()
    }
}

/// Whether some types have a resource that no rule here tells, as one of AWS's own devices or addresses.
pub(crate) fn is_resource_known_only_to_cloud(name: &str) -> bool {
    name != GPU
        && ["vpc.amazonaws.com/", "aws.amazon.com/", "amd.com/", "habana.ai/"].iter().any(|it| name.starts_with(it))
}

//! The names of Azure's virtual machines, and what AKS reserves on them.
//!
//! Upstream: "Azure virtual machine sizes naming conventions", and "Node resource reservations in AKS" for 1.29 and later.

use super::{InstanceShape, reserving};
use crate::{Reservations, Str, format_str};

/// The parts of a name such as `Standard_D4as_v5`.
pub struct Name<'a> {
    /// The letters before the number, such as `D`.
    pub family: &'a str,
    /// The number, which since version 3 is that of the CPUs.
    pub cpus: i64,
    /// The small letters after it, of which `p` is for an Arm processor and `l` for half the memory.
    pub features: &'a str,
    /// The number after `_v`.
    pub version: u32,
}

impl<'a> Name<'a> {
    /// It is `None` for a name with an accelerator or with some of its CPUs turned off.
    pub fn parse(instance_type: &'a str) -> Option<Self> {
        let (size, version) = instance_type.strip_prefix("Standard_")?.split_once("_v")?;
        let (family, rest) = size.split_at(size.find(|letter: char| letter.is_ascii_digit())?);
        let features = rest.trim_start_matches(|letter: char| letter.is_ascii_digit());
        let cpus: u16 = rest[..rest.len() - features.len()].parse().ok().filter(|cpus| *cpus > 0)?;
        let is_plain = features.bytes().all(|byte| byte.is_ascii_lowercase());
        is_plain.then_some(Self { family, cpus: cpus.into(), features, version: version.parse().ok()? })
    }
}

pub(super) fn shape_of(instance_type: &str) -> Option<InstanceShape> {
    let name = Name::parse(instance_type)?;
    let gib_per_cpu = match (name.family, name.version) {
        ("D", 3..=6) if name.features.contains('l') => 2,
        ("D", 3..=6) => 4,
        // The largest sizes of this family have less than their share.
        ("E", 3..=6) if name.cpus <= 20 || (name.cpus <= 48 && !name.features.contains('p')) => 8,
        ("F", 2) => 2,
        _ => return None,
    };
    let memory_mib = (name.cpus * gib_per_cpu) << 10;
    Some(InstanceShape { cpus: name.cpus, memory_mib, is_arm: name.features.contains('p'), ..InstanceShape::default() })
}

/// The sizes of the general, the memory and the compute family, for a pool that names no type.
pub fn usual_types() -> Vec<Str> {
    let families = [("D", "s_v5", 96), ("D", "ps_v5", 64), ("E", "s_v5", 48), ("F", "s_v2", 64)];
    let mut names = Vec::new();
    for (family, ending, most_cpus) in families {
        let sizes = [2, 4, 8, 16, 32, 48, 64, 96].into_iter().filter(|cpus| *cpus <= most_cpus);
        names.extend(sizes.map(|cpus| format_str!("Standard_{family}{cpus}{ending}")));
    }
    names
}

/// AKS reserves 6% of the first core, 4% of the second, 2% of the next two and 1% of the rest.
pub(super) fn reservations(shape: InstanceShape, max_pods: i64) -> Reservations {
    let cores_between = |first: i64, last: i64| shape.cpus.clamp(first, last) - first;
    let of_the_first_four = cores_between(0, 1) * 60 + cores_between(1, 2) * 40 + cores_between(2, 4) * 20;
    let millicores = of_the_first_four + cores_between(4, i64::from(i32::MAX)) * 10;
    reserving(millicores, (20 * max_pods + 50).min(shape.memory_mib / 4), max_pods)
}

//! The names of Google's machine types, and what GKE reserves on them.
//!
//! Upstream: "Machine families resource and comparison guide", and "Plan GKE Standard node sizes".

use super::{InstanceShape, reserved_millicores, reserving};
use crate::Reservations;

pub(super) fn shape_of(machine_type: &str) -> Option<InstanceShape> {
    let number = |text: &str| text.parse::<u32>().ok().filter(|number| *number > 0).map(i64::from);
    let parts: Vec<&str> = machine_type.split('-').collect();
    let (series, cpus, memory_mib) = match parts[..] {
        ["custom", cpus, mib] => ("n1", number(cpus)?, number(mib)?),
        [series, "custom", cpus, mib] => (series, number(cpus)?, number(mib)?),
        [series, class, cpus] => (series, number(cpus)?, number(cpus)? * mib_per_cpu(series, class)?),
        _ => return None,
    };
    Some(InstanceShape { cpus, memory_mib, is_arm: series.ends_with('a'), ..InstanceShape::default() })
}

fn mib_per_cpu(series: &str, class: &str) -> Option<i64> {
    let of_each_class = match series {
        "n1" => [921, 3840, 6656],
        "e2" | "n2" | "n2d" => [1024, 4096, 8192],
        "c2" | "c2d" | "c3" | "c3d" | "c4a" | "n4" | "t2a" | "t2d" => [2048, 4096, 8192],
        _ => return None,
    };
    let place = ["highcpu", "standard", "highmem"].iter().position(|known| *known == class)?;
    Some(of_each_class[place])
}

/// GKE reserves 25% of the first 4 GiB, 20% of the next 4, 10% of the next 8, 6% up to 128 and 2% of the rest.
pub(super) fn reservations(shape: InstanceShape, max_pods: i64) -> Reservations {
    let steps = [(0, 4, 25), (4, 8, 20), (8, 16, 10), (16, 128, 6), (128, 1 << 30, 2)];
    let of_step =
        |(from, to, percent): (i64, i64, i64)| (shape.memory_mib.clamp(from << 10, to << 10) - (from << 10)) * percent;
    reserving(reserved_millicores(shape.cpus), steps.into_iter().map(of_step).sum::<i64>() / 100, max_pods)
}

//! Reads the settings by which a kubelet keeps resources back from pods.

use plimsoll_model::{EvictionHard, PODS, Reservations, ResourceList};

use crate::syntax::Value;

/// Applies a KubeletConfiguration over these settings. Its maps replace only the keys that they name.
pub(crate) fn apply_configuration(reservations: &mut Reservations, config: Value<'_>) {
    for (key, value) in config.map() {
        apply_setting(reservations, key.text(), value);
    }
}

/// Applies one field of a KubeletConfiguration.
pub(crate) fn apply_setting(reservations: &mut Reservations, key: &str, value: Value<'_>) {
    match key {
        "systemReserved" => merge_resources(&mut reservations.system_reserved, value),
        "kubeReserved" => merge_resources(&mut reservations.kube_reserved, value),
        "evictionHard" => merge_thresholds(&mut reservations.eviction_hard, value),
        "reservedSystemCPUs" => reservations.reserved_cpus = count_of_cpus(value),
        "maxPods" => reservations.max_pods = Some(value.quantity(PODS)),
        "podsPerCore" => reservations.pods_per_core = value.int(0..=i64::from(i32::MAX)).filter(|pods| *pods > 0),
        _ => {}
    }
}

/// Returns what is left for pods on a machine that has `resources`. A reservation that leaves nothing is reported at
/// `culprit`, with `help`.
pub(super) fn allocatable(
    reservations: &Reservations,
    resources: &ResourceList,
    culprit: Value<'_>,
    help: &str,
) -> ResourceList {
    let capacity = reservations.capacity(resources);
    for (name, reserved) in reservations.total(resources).iter() {
        if let Some(whole) = capacity.get(name).filter(|whole| reserved >= *whole && !reserved.is_zero()) {
            culprit.warn(format!("the reserved {name} leaves nothing of the {whole} assumed for the node"), help);
        }
    }
    reservations.allocatable(resources)
}

/// Merges a map of resources into `list`, where it replaces only the resources that it names.
pub(super) fn merge_resources(list: &mut ResourceList, map: Value<'_>) {
    let earlier = std::mem::replace(list, map.resource_list());
    list.fill_from(&earlier);
}

/// Merges a map from signals to thresholds. A null takes the signal's threshold away.
pub(super) fn merge_thresholds(thresholds: &mut EvictionHard, map: Value<'_>) {
    for (signal, written) in map.map() {
        let threshold = written.text().parse().ok();
        if threshold.is_none() && !written.is_null() {
            written.fail("this is not an eviction threshold", "write an amount such as 500Mi, or a percentage");
        }
        thresholds.set(signal.text(), threshold);
    }
}

/// Counts the CPUs in a list such as `0-1,4`. Returns `None` if it is empty, or after reporting that it is not one.
pub(super) fn count_of_cpus(list: Value<'_>) -> Option<i64> {
    if list.text().is_empty() {
        return None;
    }
    let count = list.text().split(',').map(count_in_range).sum::<Option<i64>>();
    if count.is_none() {
        list.fail("this is not a list of CPUs", "write their numbers, as in 0-1,4");
    }
    count
}

/// Counts the CPUs in a range such as `0-3`, or in a single number.
fn count_in_range(range: &str) -> Option<i64> {
    let (first, last) = range.split_once('-').unwrap_or((range, range));
    let first: u16 = first.trim().parse().ok()?;
    let last: u16 = last.trim().parse().ok()?;
    Some(i64::from(last.checked_sub(first)?) + 1)
}

//! What a request takes of a device's capacities.
//!
//! Upstream: `consumable_capacity.go` in `staging/src/k8s.io/dynamic-resource-allocation/structured/internal/incubating`.

use plimsoll_model::{DeviceCapacity, DeviceTraits, Quantity, ResourceList};

/// The amount of each capacity that the request would take. It is `None` if even the unused device cannot give that.
///
/// As upstream, names are compared as they are written, with or without a domain.
pub(super) fn share_of(device: &DeviceTraits, wanted: &ResourceList) -> Option<ResourceList> {
    let capacity_of = |name| device.capacity.iter().find(|(other, _)| other == name).map(|(_, capacity)| capacity);
    if !wanted.iter().all(|(name, amount)| capacity_of(name).is_some_and(|capacity| amount <= capacity.value)) {
        return None;
    }
    if !device.allows_multiple_allocations {
        return Some(ResourceList::default());
    }
    device
        .capacity
        .iter()
        .map(|(name, capacity)| Some((name.clone(), amount_of(capacity, wanted.get(name))?)))
        .collect()
}

fn amount_of(capacity: &DeviceCapacity, wanted: Option<Quantity>) -> Option<Quantity> {
    let Some(wanted) = wanted else { return Some(capacity.default.unwrap_or(capacity.value)) };
    if !capacity.valid_values.is_empty() {
        return capacity.valid_values.iter().copied().find(|valid| *valid >= wanted);
    }
    let least = capacity.min.unwrap_or_default();
    let amount = capacity.step.map_or(wanted.max(least), |step| wanted.rounded_up(least, step));
    Some(amount).filter(|amount| *amount <= capacity.max.unwrap_or(capacity.value))
}

/// Whether the device has enough for all these shares together.
pub(super) fn holds<'a>(device: &DeviceTraits, shares: impl Iterator<Item = &'a ResourceList> + Clone) -> bool {
    device.capacity.iter().all(|(name, capacity)| {
        let amounts = shares.clone().filter_map(|share| share.get(name));
        amounts.fold(Quantity::ZERO, |sum, amount| sum + amount) <= capacity.value
    })
}

//! The rules that 1.36 turns on, and the causes of a refusal. These follow upstream's source, and were not run there.

use super::*;
use crate::{Lack, extended_claim};

fn alike(count: usize) -> Vec<Device> {
    (0..count).map(|number| device(&format!("gpu-{number}"), &[("numa", number as i64 % 2)])).collect()
}

fn amounts(name: &str, units: i64) -> ResourceList {
    [(name, Quantity::from_units(units))].into_iter().collect()
}

fn lack(inventory: &Inventory, claim: &DeviceClaim) -> Lack {
    inventory.unmet(&[claim], &node(), Release::default()).unwrap().1.remove(0).lack
}

/// A search that gave up would be `TooManySteps`.
#[test]
fn one_device_more_than_there_is_fails_without_a_long_search() {
    let no_solution = Err(Refusal::NoSolution { has_invalid_pool: false });
    assert_eq!(take(&mut inventory(slice(alike(8))), "c", &claim([exactly("r", 9)])), no_solution);
    let singles = claim((0..31).map(|number| exactly(&format!("r{number}"), 1)));
    assert_eq!(take(&mut inventory(slice(alike(30))), "c", &singles), no_solution);
}

#[test]
fn a_refusal_says_whether_devices_are_missing_taken_tainted_or_constrained() {
    let mut devices = inventory(slice(alike(4)));
    assert_eq!(lack(&devices, &claim([exactly("r", 5)])), Lack::Matching(4));
    let constraints = vec![DeviceConstraint { attribute: NUMA.into(), ..Default::default() }];
    assert_eq!(lack(&devices, &DeviceClaim { constraints, ..claim([exactly("r", 3)]) }), Lack::Constraint(NUMA.into()));
    assert_eq!(lack(&devices, &claim([exactly("r", 3), exactly("s", 2)])), Lack::Together);
    take(&mut devices, "first", &claim([exactly("r", 3)])).unwrap();
    assert_eq!(lack(&devices, &claim([exactly("r", 2)])), Lack::Free(1));

    let tainted = Device { taints: vec![Taint::new("broken", Effect::NoSchedule)], ..device("gpu", &[]) };
    let mut devices = inventory(slice(vec![tainted]));
    assert_eq!(lack(&devices, &claim([exactly("r", 1)])), Lack::Tainted(1));
    let tolerant =
        ExactRequest { tolerations: vec![Toleration::exists("broken", Effect::NoSchedule)], ..exactly("r", 1) };
    assert_eq!(take(&mut devices, "c", &claim([tolerant])).unwrap(), ["gpu"]);
}

#[test]
fn partitions_share_their_pools_counters() {
    let part =
        |name, units| Device { consumes_counters: vec![("gpu".into(), amounts("memory", units))], ..device(name, &[]) };
    let parts = slice(vec![part("half-a", 40), part("whole", 80), part("half-b", 40)]);
    let mut devices =
        inventory(ResourceSlice { shared_counters: vec![("gpu".into(), amounts("memory", 80))], ..parts });
    let one = claim([exactly("r", 1)]);
    assert_eq!(take(&mut devices, "first", &one).unwrap(), ["half-a"]);
    assert_eq!(take(&mut devices, "second", &one).unwrap(), ["half-b"]);
    assert!(take(&mut devices, "third", &one).is_err());
}

#[test]
fn a_shared_device_takes_rounded_shares_until_it_is_used_up() {
    let units = |units| Some(Quantity::from_units(units));
    let capacity = DeviceCapacity {
        value: Quantity::from_units(10),
        default: units(2),
        min: units(2),
        step: units(2),
        ..Default::default()
    };
    let mut nic = device("nic", &[]);
    nic.traits = nic.traits.with(|traits| {
        traits.capacity = vec![("bandwidth".into(), capacity)];
        traits.allows_multiple_allocations = true;
    });
    let mut devices = inventory(slice(vec![nic]));
    let asking = |units| claim([ExactRequest { capacity: amounts("bandwidth", units), ..exactly("r", 1) }]);
    // 5 is rounded up to 6, and the default is 2.
    take(&mut devices, "first", &asking(5)).unwrap();
    take(&mut devices, "second", &claim([exactly("r", 1)])).unwrap();
    assert!(take(&mut devices, "third", &asking(3)).is_err());
    assert_eq!(take(&mut devices, "third", &asking(1)).unwrap(), ["nic"]);
}

#[test]
fn an_init_container_borrows_the_devices_of_the_containers_after_it() {
    let container = |name: &str, count| {
        let mut container = Container { name: name.into(), ..Default::default() };
        container.resources.requests = amounts("example.com/gpu", count);
        container
    };
    let spec = PodSpec {
        init_containers: vec![container("init", 3)],
        containers: vec![container("main", 2)],
        ..Default::default()
    };
    let (claim, mappings) = extended_claim(&spec, &[("example.com/gpu".into(), "any".into())]);
    let requests: Vec<_> = claim.alternatives().map(|it| (it.name.as_str(), it.count.unwrap())).collect();
    assert_eq!(requests, [("container-0-request-0", 1), ("container-1-request-0", 2)]);
    assert_eq!(mappings.iter().filter(|mapping| mapping.container == "init").count(), 2);
}

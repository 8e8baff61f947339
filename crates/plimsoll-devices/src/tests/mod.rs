//! Small inventories, and what the allocator and the selectors make of them.

mod examples;
mod search;
mod selectors;

use std::sync::Arc;

use plimsoll_model::*;

use crate::{Inventory, Refusal};

const DRIVER: &str = "gpu.example.com";
const NUMA: &str = "gpu.example.com/numa";

fn node() -> Node {
    Node { meta: Meta::named("", "node"), ..Node::default() }
}

fn device(name: &str, attributes: &[(&str, i64)]) -> Device {
    let attributes = attributes.iter().map(|(name, value)| ((*name).into(), Attribute::Int(*value))).collect();
    let traits = DeviceTraits { driver: DRIVER.into(), attributes, ..Default::default() };
    Device { name: name.into(), traits: traits.into(), ..Default::default() }
}

fn slice(devices: Vec<Device>) -> ResourceSlice {
    ResourceSlice {
        meta: Meta::named("", "slice"),
        pool: PoolName { driver: DRIVER.into(), name: "node".into() },
        n_slices_in_pool: 1,
        reach: Some(Reach::Node("node".into())),
        devices,
        ..Default::default()
    }
}

/// Has the class `any`, which selects every device.
fn inventory(slice: ResourceSlice) -> Inventory {
    let mut inventory = Inventory::default();
    let class = DeviceClass { meta: Meta::named("", "any"), ..Default::default() };
    for object in [Object::DeviceClass(class.into()), Object::ResourceSlice(slice.into())] {
        inventory.set_object(&object, true, &mut |_| {});
    }
    inventory
}

fn exactly(name: &str, count: usize) -> ExactRequest {
    ExactRequest { name: name.into(), class_name: "any".into(), count: Some(count), ..Default::default() }
}

fn claim(requests: impl IntoIterator<Item = ExactRequest>) -> DeviceClaim {
    let request = |only: ExactRequest| DeviceRequest { name: only.name.clone(), alternatives: vec![only] };
    DeviceClaim { requests: requests.into_iter().map(request).collect(), ..Default::default() }
}

/// Allocates a claim and stores it under this name. Returns the names of its devices.
fn take(inventory: &mut Inventory, name: &str, devices: &DeviceClaim) -> Result<Vec<Str>, Refusal> {
    let allocation = inventory.allocate(&[devices], &node(), Release::default())?.allocations().remove(0);
    let names = allocation.results.iter().map(|result| result.device.clone()).collect();
    let claim =
        ResourceClaim { meta: Meta::named("a", name), allocation: Some(Arc::new(allocation)), ..Default::default() };
    inventory.set_object(&Object::ResourceClaim(claim.into()), true, &mut |_| {});
    Ok(names)
}

//! The devices of the workload `devices`, in which each pod claims one GPU on nodes of eight.

use serde_json::{Value, json};

const API: &str = "resource.k8s.io/v1";
const DRIVER: &str = "gpu.example.com";
pub(crate) const N_NODES: usize = 1000;
const N_DEVICES: usize = 8;
/// Nine nodes in ten are open to these pods, so they take five sixths of those nodes' devices.
pub(crate) const MAX_PODS: usize = 6000;

/// The class, a slice for each node, and a claim for each of so many pods.
pub(crate) fn objects(nodes: &[Value], n_pods: usize) -> Vec<Value> {
    let object = |kind: &str, name: &str, spec| json!({"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec});
    let selectors = |expression: String| json!([{"cel": {"expression": expression}}]);
    let mut objects =
        vec![object("DeviceClass", DRIVER, json!({"selectors": selectors(format!("device.driver == '{DRIVER}'"))}))];
    for name in nodes.iter().filter_map(|node| node["metadata"]["name"].as_str()) {
        // As with real drivers, no two devices have the same attributes.
        let device = |index| {
            let attributes = json!({"uuid": {"string": format!("{name}-{index}")}, "model": {"string": "a100"}});
            json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}})
        };
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        let devices: Value = (0..N_DEVICES).map(device).collect();
        objects.push(object(
            "ResourceSlice",
            name,
            json!({"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}),
        ));
    }
    let is_large = selectors(format!("device.capacity['{DRIVER}'].memory.compareTo(quantity('40Gi')) >= 0"));
    let requests = json!([{"name": "gpu", "exactly": {"deviceClassName": DRIVER, "selectors": is_large}}]);
    objects.extend(
        (0..n_pods).map(|pod| object("ResourceClaim", &claim_name(pod), json!({"devices": {"requests": requests}}))),
    );
    objects
}

pub(crate) fn claim_name(pod: usize) -> String {
    format!("claim-{pod:07}")
}

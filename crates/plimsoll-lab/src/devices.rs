//! Devices for virtual nodes: what a driver would publish of them.

use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use plimsoll_client::{ApiPath, Client};
use plimsoll_model::{Kind, Quantity, Str};
use serde_json::{Map, Value, json};

/// One ResourceSlice holds no more.
const MAX_DEVICES: usize = 128;

/// Devices that are alike. It is parsed from text such as `gpu.example.com=4,model=a100,memory=80Gi`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Devices {
    /// The driver's name, which is also that of the devices' class.
    driver: Str,
    count: usize,
    attributes: Map<String, Value>,
    capacity: Map<String, Value>,
}

/// The text does not describe devices.
#[derive(Debug, thiserror::Error)]
#[error(
    "write DRIVER=COUNT, with 1 to {MAX_DEVICES} devices, and then any NAME=VALUE, as in gpu.example.com=4,model=a100"
)]
pub struct DevicesError;

impl FromStr for Devices {
    type Err = DevicesError;

    fn from_str(text: &str) -> Result<Self, DevicesError> {
        let mut pairs = text.split(',').map(|pair| pair.trim().split_once('=').ok_or(DevicesError));
        let (driver, count) = pairs.next().ok_or(DevicesError)??;
        let count = count.parse().ok().filter(|count| (1..=MAX_DEVICES).contains(count)).ok_or(DevicesError)?;
        let mut devices = Self { driver: driver.into(), count, attributes: Map::new(), capacity: Map::new() };
        for pair in pairs {
            let (name, value) = pair?;
            let has_unit = value.ends_with('i') && value.parse::<Quantity>().is_ok();
            let (list, entry) = match (value.parse::<i64>(), value.parse::<bool>()) {
                _ if has_unit => (&mut devices.capacity, json!({"value": value})),
                (Ok(number), _) => (&mut devices.attributes, json!({"int": number})),
                (_, Ok(truth)) => (&mut devices.attributes, json!({"bool": truth})),
                _ => (&mut devices.attributes, json!({"string": value})),
            };
            list.insert(name.into(), entry);
        }
        Ok(devices)
    }
}

impl Devices {
    fn class(&self) -> Value {
        let expression = format!("device.driver == {}", json!(self.driver));
        json!({"metadata": {"name": self.driver}, "spec": {"selectors": [{"cel": {"expression": expression}}]}})
    }

    /// The slice of one node, with the devices of `all` that this driver has.
    fn slice(&self, all: &[Self], node: &str) -> Value {
        let prefix = self.driver.split('.').next().unwrap_or_default();
        let own =
            all.iter().filter(|other| other.driver == self.driver).flat_map(|it| std::iter::repeat_n(it, it.count));
        let device = |(index, like): (usize, &Self)| {
            let mut attributes = like.attributes.clone();
            attributes.entry("index").or_insert(json!({"int": index}));
            json!({"name": format!("{prefix}-{index}"), "attributes": attributes, "capacity": like.capacity})
        };
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let devices: Value = own.enumerate().map(device).collect();
        json!({
            "metadata": {"generateName": format!("{node}-{prefix}-")},
            "spec": {"driver": self.driver, "nodeName": node, "pool": pool, "devices": devices},
        })
    }
}

fn one_for_each_driver(all: &[Devices]) -> impl Iterator<Item = &Devices> {
    let is_first =
        |(place, devices): &(usize, &Devices)| all[..*place].iter().all(|other| other.driver != devices.driver);
    all.iter().enumerate().filter(is_first).map(|(_, devices)| devices)
}

/// Has the API server vet the devices, so that no node is added for those that it would refuse.
pub(crate) async fn check(client: &Client, all: &[Devices], is_real: bool) -> Result<()> {
    ensure!(
        all.is_empty() || !is_real,
        "only a virtual node can be given devices, since a real one needs their driver"
    );
    for devices in one_for_each_driver(all) {
        let dry_run = ApiPath::all(Kind::ResourceSlice).query("dryRun", "All");
        let answer = client.post(&dry_run, &devices.slice(all, "node")).await;
        ensure!(
            !answer.as_ref().is_err_and(|error| error.is_not_found()),
            "devices need a lab of Kubernetes 1.34 or later"
        );
        answer.with_context(|| format!("cannot add the devices of {}", devices.driver))?;
    }
    Ok(())
}

/// Publishes the devices of one node, and their classes unless those exist. The slices go when the node does.
pub(crate) async fn publish(client: &Client, all: &[Devices], node: &str) -> Result<()> {
    for devices in one_for_each_driver(all) {
        match client.post(&ApiPath::all(Kind::DeviceClass), &devices.class()).await {
            Err(error) if !error.is_conflict() => return Err(error.into()),
            _ => {}
        }
        let stored: Value = client.read(&ApiPath::all(Kind::Node).join(node)).await?;
        let owner = json!({"apiVersion": "v1", "kind": "Node", "name": node, "uid": stored["metadata"]["uid"]});
        let mut slice = devices.slice(all, node);
        slice["metadata"]["ownerReferences"] = json!([owner]);
        client.post(&ApiPath::all(Kind::ResourceSlice), &slice).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_devices_of_one_driver_share_a_slice_and_each_value_has_its_type() {
        let all = ["gpu.example.com=1,model=a100,memory=80Gi", "gpu.example.com=2,numa=1,mig=true"]
            .map(|it| it.parse::<Devices>().unwrap());
        assert_eq!(one_for_each_driver(&all).count(), 1);
        let devices = &all[0].slice(&all, "n")["spec"]["devices"];
        assert_eq!(devices[0]["capacity"], json!({"memory": {"value": "80Gi"}}));
        assert_eq!(devices[2]["name"], "gpu-2");
        assert_eq!(devices[2]["attributes"], json!({"index": {"int": 2}, "mig": {"bool": true}, "numa": {"int": 1}}));
        assert!(["", "gpu", "gpu=0", "gpu=129", "gpu=1,model"].iter().all(|text| text.parse::<Devices>().is_err()));
    }
}

//! The machines of an eksctl node group: its instance types, or what its `instanceSelector` asks of one.

use plimsoll_model::cloud::{InstanceShape, ec2};
use plimsoll_model::{CPU, MEMORY, Quantity, Str};

use crate::node_size::NodeSize;
use crate::syntax::Value;

const DEFAULT_INSTANCE_TYPE: &str = "m5.large";

/// What a node group runs on.
pub(super) struct Machine {
    /// The instance type that the nodes are planned as, unless EC2 is left to choose one.
    pub(super) instance_type: Option<Str>,
    /// The shape of that type, or `None` if it is not known.
    pub(super) shape: Option<InstanceShape>,
    /// The shapes of the other types that the group mixes, with `None` for each that is not known.
    pub(super) alternatives: Vec<Option<InstanceShape>>,
}

impl Machine {
    /// Decodes the machine of the node `group`. A selector has the `fallback` size in what it leaves open.
    pub(super) fn decode(group: Value<'_>, fallback: &NodeSize) -> Self {
        let selector = group.get("instanceSelector");
        if selector.pairs().next().is_some() {
            let shape = Some(selected_shape(selector, fallback));
            return Self { instance_type: None, shape, alternatives: Vec::new() };
        }
        let written = instance_types(group);
        let name = written.first().map_or(DEFAULT_INSTANCE_TYPE.into(), |first| first.name());
        let shape = ec2::shape_of(&name);
        if shape.is_none() {
            let message = format!("the size of {name} is not known, so {fallback} are assumed");
            written.first().unwrap_or(&group).warn(message, "give it with --node-size");
        }
        let alternatives = written.iter().skip(1).map(|other| ec2::shape_of(other.str())).collect();
        Self { instance_type: Some(name), shape, alternatives }
    }
}

/// Finds the group's one instance type, or else those that it mixes.
fn instance_types(group: Value<'_>) -> Vec<Value<'_>> {
    let single = group.get("instanceType").present().filter(|instance_type| instance_type.text() != "mixed");
    if let Some(single) = single {
        return vec![single];
    }
    group.get("instanceTypes").list().chain(group.get("instancesDistribution").get("instanceTypes").list()).collect()
}

fn selected_shape(selector: Value<'_>, fallback: &NodeSize) -> InstanceShape {
    let fallback_cpus = fallback.resources.get(CPU).unwrap_or_default().units();
    let memory_bytes = selected_memory(selector.get("memory")).map(Quantity::units);
    InstanceShape {
        cpus: selector.get("vCPUs").int(1..=4096).unwrap_or(fallback_cpus),
        memory_mib: memory_bytes.unwrap_or(fallback.resources.amount(MEMORY)) >> 20,
        gpus: selector.get("gpus").int(0..=4096).unwrap_or(0),
        is_arm: selector.get("cpuArchitecture").str() == "arm64",
        is_nitro: true,
        network: None,
    }
}

fn selected_memory(memory: Value<'_>) -> Option<Quantity> {
    let gib = memory.text().trim_end_matches("GiB").trim();
    if gib.is_empty() {
        return None;
    }
    let amount = format!("{gib}Gi").parse().ok().filter(|amount| *amount > Quantity::ZERO);
    if amount.is_none() {
        memory.fail("this is not an amount of memory", "write it in GiB, as in 16GiB");
    }
    amount
}

//! The syntax of `--add-nodes` and `--node-size`.

use std::fmt;
use std::str::FromStr;

use plimsoll_model::*;

use super::registered;
use crate::decode::label_problem;
use crate::limits::MAX_NODES;

/// What a node offers. It is written `cpu=4,memory=16Gi`, and what is left out keeps its default.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSize(pub(crate) ResourceList);

impl Default for NodeSize {
    fn default() -> Self {
        Self(ResourceList::from_iter([
            (CPU, Quantity::from_units(4)),
            (MEMORY, Quantity::from_bytes(16 << 30)),
            (EPHEMERAL_STORAGE, Quantity::from_bytes(100 << 30)),
            (PODS, Quantity::from_units(110)),
        ]))
    }
}

impl NodeSize {
    fn set(&mut self, name: &str, amount: &str) -> Result<(), String> {
        if self.0.get(name).is_none() && !is_scalar(name) {
            return Err(format!(
                "`{name}` is not a resource: use cpu, memory, ephemeral-storage, pods, or a name such as nvidia.com/gpu"
            ));
        }
        let quantity = amount.parse().ok().filter(|quantity| *quantity >= Quantity::ZERO);
        self.0.set(
            name,
            quantity.ok_or_else(|| format!("`{amount}` is not a quantity: write {name} as in 4, 500m or 16Gi"))?,
        );
        Ok(())
    }
}

fn pair(text: &str) -> Result<(&str, &str), String> {
    text.trim().split_once('=').ok_or_else(|| format!("`{text}` is not KEY=VALUE"))
}

impl FromStr for NodeSize {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut size = Self::default();
        text.split(',').try_for_each(|setting| pair(setting).and_then(|(name, amount)| size.set(name, amount)))?;
        Ok(size)
    }
}

impl fmt::Display for NodeSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = |name| self.0.get(name).unwrap_or_default();
        write!(f, "{} CPUs and {} of memory", of(CPU), of(MEMORY))
    }
}

/// Nodes that are alike, written `3:cpu=4,memory=16Gi,label=disk=ssd,taint=gpu=yes:NoSchedule,zones=a+b`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeGroup {
    pub(super) count: u32,
    pub(super) prefix: Str,
    pub(super) size: NodeSize,
    pub(super) labels: Labels,
    pub(super) taints: Vec<Taint>,
    /// The nodes take these in turn.
    pub(super) zones: Vec<Str>,
}

impl FromStr for NodeGroup {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (count, settings) = text.split_once(':').unwrap_or((text, ""));
        let count = count.trim().parse().ok().filter(|count| *count <= MAX_NODES);
        let count = count.ok_or_else(|| {
            format!("start with a number of nodes up to the limit of {MAX_NODES}, as in 3:cpu=4,memory=16Gi")
        })?;
        let (size, labels, taints, zones) = Default::default();
        let mut group = Self { count, prefix: "node".into(), size, labels, taints, zones };
        let label = |key: &str, value: &str| match label_problem(key, true).or(label_problem(value, false)) {
            Some(rule) => Err(format!("`{key}={value}` is not a valid label: {rule}")),
            None => Ok((Str::from(key), Str::from(value))),
        };
        for setting in settings.split(',').filter(|setting| !setting.is_empty()) {
            match pair(setting)? {
                ("name", "") => return Err("`name` is empty: write it as in name=gpu".into()),
                ("name", prefix) => group.prefix = label(HOSTNAME_LABEL, prefix)?.1,
                ("label", text) => group.labels = group.labels.with([pair(text).and_then(|(key, value)| label(key, value))?]),
                ("os", os) => group.labels = group.labels.with([label(OS_LABEL, os)?]),
                ("arch", arch) => group.labels = group.labels.with([label(ARCH_LABEL, arch)?]),
                ("taint", taint) => group.taints.push(taint.parse().map_err(|error: TaintError| error.to_string())?),
                ("zones", count) if count.bytes().all(|byte| byte.is_ascii_digit()) => {
                    let count = count.parse().ok().filter(|count| (1..=26).contains(count));
                    let count = count.ok_or("give from 1 to 26 zones, or name them as in zones=a+b")?;
                    group.zones.extend((b'a'..=b'z').take(count).map(|it| format_str!("zone-{}", char::from(it))));
                }
                ("zone" | "zones", zones) => {
                    zones.split('+').try_for_each(|zone| label(ZONE_LABEL, zone).map(|(_, zone)| group.zones.push(zone)))?;
                }
                (name, amount) => group.size.set(name, amount).map_err(|problem| {
                    format!("{problem}; the other settings are label=KEY=VALUE, taint=KEY=VALUE:EFFECT, zones=A+B, os, arch and name")
                })?,
            }
        }
        Ok(group)
    }
}

impl NodeGroup {
    pub(crate) fn nodes(&self, is_taken: impl Fn(&str) -> bool) -> Vec<Node> {
        let names = (1u32..).map(|number| format_str!("{}-{number}", self.prefix)).filter(|name| !is_taken(name));
        let mut zones = self.zones.iter().cycle();
        let node = |name| {
            let labels = self.labels.with(zones.next().map(|zone| (ZONE_LABEL, zone.clone())));
            registered(name, &labels, self.taints.clone(), self.size.0.clone())
        };
        names.take(self.count as usize).map(node).collect()
    }
}

//! The checks that `plimsoll check` makes, and the nodes that a what-if is about.

use std::fmt;
use std::str::FromStr;

use crate::{Node, Str};

/// On an object, the checks that are to pass over it, between commas.
pub const IGNORE_ANNOTATION: &str = "plimsoll.dev/ignore";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Check {
    Rollout,
    Drain,
    ZoneLoss,
    AutoscaleMax,
    DaemonSet,
}

impl Check {
    pub const ALL: [Self; 5] = [Self::Rollout, Self::Drain, Self::ZoneLoss, Self::AutoscaleMax, Self::DaemonSet];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Rollout => "rollout",
            Self::Drain => "drain",
            Self::ZoneLoss => "zone-loss",
            Self::AutoscaleMax => "autoscale-max",
            Self::DaemonSet => "daemonset",
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|check| check.as_str() == name)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Checks(u8);

impl Checks {
    pub fn contains(self, check: Check) -> bool {
        self.0 >> check as u8 & 1 == 1
    }
}

impl FromIterator<Check> for Checks {
    fn from_iter<T: IntoIterator<Item = Check>>(checks: T) -> Self {
        Self(checks.into_iter().fold(0, |bits, check| bits | 1 << check as u8))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NodeChoice {
    Name(Str),
    Label(Str, Str),
}

impl NodeChoice {
    pub fn matches(&self, node: &Node) -> bool {
        match self {
            Self::Name(name) => node.meta.name == *name,
            Self::Label(key, value) => node.meta.labels.get(key) == Some(value),
        }
    }
}

impl FromStr for NodeChoice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let name = ["node/", "nodes/"].into_iter().find_map(|kind| text.strip_prefix(kind)).unwrap_or(text);
        match text.split_once('=') {
            _ if name.is_empty() || text.starts_with('=') || text.contains([',', '!']) => {
                Err("write one node's name or one LABEL=VALUE, such as topology.kubernetes.io/zone=a")
            }
            Some((key, value)) => Ok(Self::Label(key.into(), value.trim_start_matches('=').into())),
            None => Ok(Self::Name(name.into())),
        }
    }
}

impl fmt::Display for NodeChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => f.write_str(name),
            Self::Label(key, value) => write!(f, "{key}={value}"),
        }
    }
}

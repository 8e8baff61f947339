//! Nodes, their taints, and the tolerations that answer them.

use std::fmt;
use std::str::FromStr;

use crate::{Figure, Meta, ResourceList, Str};

pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    pub meta: Meta,
    pub unschedulable: bool,
    pub taints: Vec<Taint>,
    pub allocatable: ResourceList,
    /// Each name of each image on the node, with the image's size in bytes.
    pub images: Vec<(Str, i64)>,
    /// From Crane's annotations.
    pub figures: Vec<Figure>,
    /// Each with its type, such as `InternalIP`. These and the port are read only from a watch.
    pub addresses: Vec<(Str, Str)>,
    pub kubelet_port: Option<u16>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub const NAMES: [(&str, Self); 3] = [
        ("NoSchedule", Self::NoSchedule),
        ("PreferNoSchedule", Self::PreferNoSchedule),
        ("NoExecute", Self::NoExecute),
    ];
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Taint {
    pub key: Str,
    pub value: Str,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: Str::default(), effect }
    }

    pub fn is_tolerated_by(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    /// Whether it keeps a pod with these tolerations off the node.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated_by(tolerations)
    }
}

/// The syntax of `kubectl taint`.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a taint: write KEY=VALUE:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute")]
pub struct TaintError(String);

impl FromStr for Taint {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let parse = || {
            let (pair, effect) = text.rsplit_once(':')?;
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            let effect = Effect::NAMES.iter().find(|(name, _)| *name == effect)?.1;
            (!key.is_empty()).then(|| Self { key: key.into(), value: value.into(), effect })
        };
        parse().ok_or_else(|| TaintError(text.to_owned()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// Empty for every key.
    pub key: Str,
    /// `None` for the operator `Exists`.
    pub value: Option<Str>,
    /// `None` for every effect.
    pub effect: Option<Effect>,
}

impl Toleration {
    pub fn exists(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: None, effect: Some(effect) }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

impl From<&Taint> for Toleration {
    fn from(taint: &Taint) -> Self {
        Self { key: taint.key.clone(), value: Some(taint.value.clone()), effect: Some(taint.effect) }
    }
}

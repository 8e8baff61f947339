//! Nodes, their taints, and the tolerations that answer them.

use std::fmt;
use std::str::FromStr;

use crate::{BETA_INSTANCE_TYPE_LABEL, Figure, INSTANCE_TYPE_LABEL, Meta, ResourceList, Str, Version, ZONE_LABEL};

/// The key of the taint that a cordoned node has.
pub const UNSCHEDULABLE_TAINT: &str = "node.kubernetes.io/unschedulable";
/// The key of the taint that a node has while its `Ready` condition is `False`.
pub const NOT_READY_TAINT: &str = "node.kubernetes.io/not-ready";
/// The key of the taint that a node has while its kubelet does not report.
pub const UNREACHABLE_TAINT: &str = "node.kubernetes.io/unreachable";
/// The key of the taint by which an operator says that a node is off, so that its pods and volumes are freed.
pub const OUT_OF_SERVICE_TAINT: &str = "node.kubernetes.io/out-of-service";
/// The keys of the taints that Cluster Autoscaler and Karpenter put on a node which they have begun to remove.
pub const REMOVAL_TAINTS: [&str; 3] =
    ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"];
/// For how long a pod stays on a node that is not ready or is unreachable, unless it says otherwise.
pub const DEFAULT_TOLERATION_SECONDS: i64 = 300;

/// A machine that pods can be placed on.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Node {
    /// The node's name and labels.
    pub meta: Meta,
    /// Whether the node is cordoned.
    pub unschedulable: bool,
    /// The taints that keep pods off the node unless they tolerate them.
    pub taints: Vec<Taint>,
    /// What the node's `Ready` condition says.
    pub health: NodeHealth,
    /// When the kubelet last wrote that condition, in seconds since the Unix epoch. It is not read from a watch.
    pub last_heartbeat: Option<i64>,
    /// How much of each resource the node's pods may request in all.
    pub allocatable: ResourceList,
    /// What the machine has, before the kubelet keeps anything back. It is empty where that is not known.
    pub capacity: ResourceList,
    /// The name of the MachineSet or the MachinePool that owns the node's machine, under Cluster API.
    pub machine_owner: Option<Str>,
    /// Each name of each image on the node, with the image's size in bytes.
    pub images: Vec<(Str, i64)>,
    /// The features that the node's kubelet says it has.
    pub declared_features: Vec<Str>,
    /// The kubelet's version.
    pub kubelet_version: Option<Version>,
    /// The load figures in the annotations that Crane writes on the node.
    pub figures: Vec<Figure>,
    /// Each of the node's addresses, as its type, such as `InternalIP`, and the address. They are read only from a
    /// watch.
    pub addresses: Vec<(Str, Str)>,
    /// The port that the node's kubelet listens on. It is read only from a watch.
    pub kubelet_port: Option<u16>,
}

/// The status of a node's `Ready` condition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeHealth {
    /// The status is `True`, or the node has no such condition.
    #[default]
    Ready,
    /// The status is `False`: the kubelet runs, and reports that it cannot run pods.
    NotReady,
    /// The status is `Unknown`: nothing is heard from the kubelet.
    Unreachable,
}

impl Node {
    /// Whether the node has a taint with this key.
    pub fn has_taint(&self, key: &str) -> bool {
        self.taints.iter().any(|taint| taint.key == key)
    }

    /// Whether no kubelet answers for the node, by its condition or by its taints.
    pub fn is_unreachable(&self) -> bool {
        self.health == NodeHealth::Unreachable || self.has_taint(UNREACHABLE_TAINT)
    }

    /// Whether the node has been deleted, or a node autoscaler has begun to remove it.
    pub fn is_being_removed(&self) -> bool {
        self.meta.terminating || self.taints.iter().any(|taint| REMOVAL_TAINTS.contains(&taint.key.as_str()))
    }

    /// What the machine has, or where that is not known, what it offers to pods.
    pub fn capacity_or_allocatable(&self) -> &ResourceList {
        if self.capacity.is_empty() { &self.allocatable } else { &self.capacity }
    }

    /// The value of the node's zone label.
    pub fn zone(&self) -> Option<&Str> {
        self.meta.labels.get(ZONE_LABEL)
    }

    /// The cloud's name for the node's type of machine.
    pub fn instance_type(&self) -> Option<&Str> {
        self.meta.labels.get(INSTANCE_TYPE_LABEL).or_else(|| self.meta.labels.get(BETA_INSTANCE_TYPE_LABEL))
    }

    /// Returns the node as `kubectl cordon` leaves it, or with `is_cordoned` false, as `kubectl uncordon` does.
    pub fn cordoned(&self, is_cordoned: bool) -> Self {
        let mut node = Self { unschedulable: is_cordoned, ..self.clone() };
        node.taints.retain(|taint| taint.key != UNSCHEDULABLE_TAINT);
        if is_cordoned {
            node.taints.push(Taint::new(UNSCHEDULABLE_TAINT, Effect::NoSchedule));
        }
        node
    }
}

/// What a taint does to the pods that do not tolerate it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Effect {
    /// No new pod is placed on the node, and those that are there stay.
    NoSchedule,
    /// The node's score is lowered, but pods may still be placed on it.
    PreferNoSchedule,
    /// No new pod is placed on the node, and those that are there are evicted.
    NoExecute,
}

impl Effect {
    /// Every effect, after the name that it has in a manifest.
    pub const NAMES: [(&str, Self); 3] = [
        ("NoSchedule", Self::NoSchedule),
        ("PreferNoSchedule", Self::PreferNoSchedule),
        ("NoExecute", Self::NoExecute),
    ];
}

/// A mark on a node that keeps away the pods that do not tolerate it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Taint {
    /// The name by which a toleration picks the taint, such as `dedicated`.
    pub key: Str,
    /// The value that a toleration with the operator `Equal` must have. It may be empty.
    pub value: Str,
    /// What the taint does to the pods that do not tolerate it.
    pub effect: Effect,
}

impl Taint {
    /// Makes a taint with an empty value.
    pub fn new(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: Str::default(), effect }
    }

    /// Whether Kubernetes sets the taint itself, to show a node's state.
    pub fn is_of_node_state(&self) -> bool {
        self.key.starts_with("node.kubernetes.io/")
    }

    /// Whether any of these tolerations tolerates the taint.
    pub fn is_tolerated_by(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| toleration.tolerates(self))
    }

    /// Whether the taint keeps a pod with these tolerations off the node.
    ///
    /// Upstream: `pkg/scheduler/framework/plugins/helper/taint.go`.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated_by(tolerations)
    }
}

/// Writes the taint in the syntax of `kubectl taint`.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// The error for text that is not in the syntax of `kubectl taint`. It quotes the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{0}` is not a taint: write KEY=VALUE:EFFECT, where EFFECT is NoSchedule, PreferNoSchedule or NoExecute")]
pub struct TaintError(String);

impl FromStr for Taint {
    type Err = TaintError;

    fn from_str(text: &str) -> Result<Self, TaintError> {
        let error = || TaintError(text.to_owned());
        let (key_and_value, effect_name) = text.rsplit_once(':').ok_or_else(error)?;
        let (key, value) = key_and_value.split_once('=').unwrap_or((key_and_value, ""));
        let (_, effect) = Effect::NAMES.into_iter().find(|(name, _)| *name == effect_name).ok_or_else(error)?;
        if key.is_empty() {
            return Err(error());
        }
        Ok(Self { key: key.into(), value: value.into(), effect })
    }
}

/// One of a pod's `tolerations`, which lets it run on nodes with matching taints.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// The key of the taints that are tolerated. An empty key matches every taint.
    pub key: Str,
    /// The value that the taint must have. `None` stands for the operator `Exists`, which matches any value.
    pub value: Option<Str>,
    /// The effect that the taint must have. `None` matches every effect.
    pub effect: Option<Effect>,
    /// For how long a pod may stay on a node with a matching `NoExecute` taint. `None` is for ever.
    pub seconds: Option<i64>,
}

impl Toleration {
    /// Whether the two tolerate the same taints, for however long.
    pub fn differs_at_most_in_seconds_from(&self, other: &Self) -> bool {
        self.key == other.key && self.value == other.value && self.effect == other.effect
    }

    /// Makes a toleration of the taints with this key and effect, whatever their value.
    pub fn exists(key: &str, effect: Effect) -> Self {
        Self { key: key.into(), value: None, effect: Some(effect), seconds: None }
    }

    /// Whether the toleration matches the taint's key, value and effect.
    ///
    /// Upstream: `staging/src/k8s.io/api/core/v1/toleration.go`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
    }
}

impl From<&Taint> for Toleration {
    fn from(taint: &Taint) -> Self {
        Self { key: taint.key.clone(), value: Some(taint.value.clone()), effect: Some(taint.effect), seconds: None }
    }
}

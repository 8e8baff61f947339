//! The groups of nodes that Cluster Autoscaler sizes.

use std::str::FromStr;

use crate::{Kind, Meta, Node, Str};

/// The name of the ConfigMap in which Cluster Autoscaler reports on its groups.
pub const AUTOSCALER_STATUS_NAME: &str = "cluster-autoscaler-status";
/// The labels by which the clouds and their tools name a node's group.
pub const GROUP_LABELS: [&str; 6] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
];

/// A group of alike nodes, with the sizes between which Cluster Autoscaler keeps it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScalingGroup {
    /// The group's name as its source has it, which in a status is the cloud's own.
    pub meta: Meta,
    /// Where the group is stated.
    pub source: GroupSource,
    /// Its least and its greatest size. Without them, nothing sizes the group.
    pub bounds: Option<(u32, u32)>,
    /// Whether the autoscaler has failed to grow it, and has stopped trying for now.
    pub is_backed_off: bool,
    /// What a new node would be like in each of the group's zones, if the source says.
    pub templates: Vec<Node>,
}

/// Where a [`ScalingGroup`] is stated. Of two for one group, the greater counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupSource {
    /// An eksctl config states it, which does not show that the autoscaler runs.
    Eksctl,
    /// The annotations of an object of Cluster API state it.
    ClusterApi(Kind),
    /// The autoscaler's own status does.
    Status,
    /// The user does, with a flag.
    Flag,
}

impl ScalingGroup {
    /// A group that is known only by its name and its bounds.
    pub fn new(name: &str, source: GroupSource, bounds: (u32, u32)) -> Self {
        Self { meta: Meta::named("", name), source, bounds: Some(bounds), is_backed_off: false, templates: Vec::new() }
    }

    /// The kind of the object that states the group.
    pub fn kind(&self) -> Kind {
        if let GroupSource::ClusterApi(kind) = self.source { kind } else { Kind::ConfigMap }
    }
}

/// The error for text that is not a group with its bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("write the group's name with its least and its greatest size, as in workers=2:10")]
pub struct ScalingGroupError;

impl FromStr for ScalingGroup {
    type Err = ScalingGroupError;

    fn from_str(text: &str) -> Result<Self, ScalingGroupError> {
        let parse = || {
            let (name, bounds) = text.split_once('=').filter(|(name, _)| !name.is_empty())?;
            let (min, max) = bounds.split_once(':')?;
            let bounds = (min.trim().parse().ok()?, max.trim().parse().ok()?);
            (bounds.0 <= bounds.1).then(|| Self::new(name.trim(), GroupSource::Flag, bounds))
        };
        parse().ok_or(ScalingGroupError)
    }
}

impl Node {
    /// The name of the node's group by its labels, or else that of the object of Cluster API that owns its machine.
    pub fn group_name(&self) -> Option<&Str> {
        GROUP_LABELS.iter().find_map(|key| self.meta.labels.get(key)).or(self.machine_owner.as_ref())
    }
}

//! Why a cluster cannot be set up, or cannot do what it is asked.

use plimsoll_model::{GROUP_LABELS, MAX_PODS, NodeChoice, Str, some_of};
use plimsoll_pools::UnknownGroup;

use crate::ids::{Position, WorkloadId};

/// A fault in the input or the question. Trying again does not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// There is nowhere to place a pod.
    #[error("the input has no nodes")]
    NoNodes,
    /// The workloads together ask for more than [`MAX_PODS`].
    #[error("with {workload}, the input asks for more than the limit of {MAX_PODS} pods or claims")]
    TooManyPods {
        /// The workload that passes the limit.
        workload: WorkloadId,
        /// Where that workload is in the input.
        position: Position,
    },
    /// The user has stated the bounds of a group that no node is in.
    #[error("no node is in a group named {}", .0.name)]
    NoSuchGroup(UnknownGroup),
    /// A node's name or a label selects no node.
    #[error("{}", no_such_node(choice))]
    NoSuchNode {
        /// What was asked for.
        choice: NodeChoice,
        /// The names that exist, or the `KEY=VALUE` pairs that exist for the label's key.
        known: Vec<Str>,
    },
}

impl Error {
    /// What the user can do about it.
    pub fn cure(&self) -> String {
        match self {
            Self::NoNodes => {
                "give some: a dump (kubectl get nodes -o json), a kind config, or --add-nodes 3:cpu=4,memory=16Gi"
                    .into()
            }
            Self::TooManyPods { .. } => "lower `replicas`, or plan the workloads in parts".into(),
            Self::NoSuchGroup(group) if group.known.is_empty() => {
                format!("a node's group is the value of one of these labels: {}", GROUP_LABELS.join(", "))
            }
            Self::NoSuchGroup(group) => format!("the groups are {}", some_of(&group.known, 8)),
            Self::NoSuchNode { known, .. } if known.is_empty() => "check the label's key".into(),
            Self::NoSuchNode { known, .. } => format!("there are {}", some_of(known, 8)),
        }
    }

    /// Where in the input the fault is, if it is in one place.
    pub fn position(&self) -> Option<Position> {
        if let Self::TooManyPods { position, .. } = self { Some(*position) } else { None }
    }
}

fn no_such_node(choice: &NodeChoice) -> String {
    match choice {
        NodeChoice::Name(name) => format!("there is no node {name}"),
        NodeChoice::Label(..) => format!("no node has the label {choice}"),
    }
}

//! The result of letting a cluster settle.

use std::fmt;
use std::sync::Arc;

use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::{Key, Node, Pod, Str};
use plimsoll_scheduler::{Failure, Usage};

use crate::world::{State, World};
use crate::{Progress, Settings};

#[derive(Clone, Debug)]
pub struct Plan {
    /// The pods that the plan had to place and that exist at its end, in the order of the input.
    pub pods: Vec<PlannedPod>,
    pub workloads: Vec<WorkloadPlan>,
    /// Pods that the input shows on a node, and that are still there at the end.
    pub n_bound: usize,
    pub refusals: Vec<Refusal>,
    pub preempted: Vec<Preempted>,
    pub nodes: Vec<NodeLoad>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub struct PlannedPod {
    pub pod: Arc<Pod>,
    /// An index into [`Plan::workloads`].
    pub workload: Option<usize>,
    /// The node's name, or why the pod is Pending at the end.
    pub placement: Result<Str, Arc<Failure>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkloadId {
    pub kind: Str,
    pub key: Key,
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.key.name)
    }
}

#[derive(Clone, Debug)]
pub struct WorkloadPlan {
    pub id: WorkloadId,
    /// It is in the input, and not only named by pods there.
    pub is_given: bool,
    pub n_bound: usize,
    /// Pods of a StatefulSet that are never made, because one before them does not start.
    pub n_waiting: usize,
}

/// Pods or a claim that the API server would not create.
#[derive(Clone, Debug)]
pub struct Refusal {
    pub subject: WorkloadId,
    pub n_pods: usize,
    pub message: Arc<str>,
}

#[derive(Clone, Debug)]
pub struct Preempted {
    pub victim: Key,
    pub node: Str,
    pub by: Key,
}

#[derive(Clone, Debug)]
pub struct NodeLoad {
    pub node: Arc<Node>,
    pub usage: Vec<Usage>,
}

impl Plan {
    pub fn n_pending(&self) -> usize {
        self.pods.iter().filter(|pod| pod.placement.is_err()).count()
    }

    /// Whether everything that the input asks for runs.
    pub fn is_complete(&self) -> bool {
        self.n_pending() == 0 && self.refusals.is_empty()
    }
}

/// Creates and places every pod that the input calls for.
pub fn plan(input: &Input, settings: &Settings, progress: Progress<'_>) -> Result<Plan, Box<Diagnostic>> {
    let mut world = World::new(input, settings)?;
    world.settle(progress)?;
    let diagnostics = world.diagnostics();
    let World { scheduler, pods: mut tracked, workloads, refusals, preempted, .. } = world;
    let workloads = workloads.into_iter().map(|it| WorkloadPlan {
        n_waiting: it.n_waiting(),
        is_given: it.position.is_some(),
        id: it.id,
        n_bound: 0,
    });
    let (mut workloads, mut pods, mut n_bound) = (workloads.collect::<Vec<_>>(), Vec::with_capacity(tracked.len()), 0);
    tracked.sort_by_key(|tracked| tracked.position);
    for tracked in tracked {
        let placement = match tracked.state {
            State::Placed(node) => Ok(scheduler.node_name(node).clone()),
            State::Pending(failure) => Err(failure),
            State::Bound(_) => {
                n_bound += 1;
                tracked.workload.inspect(|i| workloads[*i].n_bound += 1);
                continue;
            }
            State::Queued | State::Gone => continue,
        };
        pods.push(PlannedPod { pod: tracked.pod, workload: tracked.workload, placement });
    }
    let nodes =
        scheduler.nodes().map(|(id, node)| NodeLoad { node: node.clone(), usage: scheduler.usage(id) }).collect();
    Ok(Plan { pods, workloads, n_bound, refusals, preempted, nodes, diagnostics })
}

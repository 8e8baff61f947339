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
        self.n_pending() == 0
            && self.refusals.is_empty()
            && self.workloads.iter().all(|workload| workload.n_waiting == 0)
    }
}

/// A cluster in which every decision has been made.
pub struct Settled<'a>(World<'a>);

/// Creates and places every pod that the input calls for.
pub fn settle<'a>(
    input: &'a Input,
    settings: &'a Settings,
    progress: Progress<'_>,
) -> Result<Settled<'a>, Box<Diagnostic>> {
    let mut world = World::new(input, settings)?;
    world.settle(progress)?;
    Ok(Settled(world))
}

impl Settled<'_> {
    pub fn plan(&self) -> Plan {
        let World { scheduler, workloads, refusals, preempted, .. } = &self.0;
        let workloads =
            workloads.iter().map(|it| WorkloadPlan { id: it.id.clone(), n_bound: 0, n_waiting: it.n_waiting() });
        let (mut workloads, mut pods, mut n_bound) = (workloads.collect::<Vec<_>>(), Vec::new(), 0);
        let mut in_order: Vec<_> = self.0.pods.iter().collect();
        in_order.sort_by_key(|tracked| tracked.position);
        for tracked in in_order {
            let placement = match &tracked.state {
                State::Placed(node) => Ok(scheduler.node_name(*node).clone()),
                State::Pending(failure) => Err(failure.clone()),
                State::Bound(_) => {
                    n_bound += 1;
                    tracked.workload.inspect(|i| workloads[*i].n_bound += 1);
                    continue;
                }
                State::Queued | State::Gone => continue,
            };
            pods.push(PlannedPod { pod: tracked.pod.clone(), workload: tracked.workload, placement });
        }
        let nodes =
            scheduler.nodes().map(|(id, node)| NodeLoad { node: node.clone(), usage: scheduler.usage(id) }).collect();
        Plan {
            pods,
            workloads,
            n_bound,
            refusals: refusals.clone(),
            preempted: preempted.clone(),
            nodes,
            diagnostics: self.0.diagnostics(),
        }
    }
}

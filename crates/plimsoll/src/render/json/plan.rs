//! The JSON of `plan`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::Duration;

use plimsoll_cluster::{Denial, Preempted, Refusal, RolloutEnd, Stall, StalledPod, WorkloadId};
use plimsoll_manifest::Input;
use plimsoll_model::Key;
use plimsoll_plan::{Disruption, Move, NodeLoad, Plan, PlannedPod, Rollout};
use plimsoll_scheduler::{Failure, Skew};
use serde::Serialize;
use serde_json::{Value, json};

use super::pools::{costs_json, nodes_added_json, total_cost_json};
use super::{Displayed, unjudged_json};
use crate::render::{changes, words};

/// How long the two stages of `plan` took.
pub(crate) struct Timing {
    /// The time spent on reading the input.
    pub(crate) read: Duration,
    /// The time spent on placing the pods and playing the changes.
    pub(crate) decision: Duration,
}

/// Writes the answer of `plan`.
pub(crate) fn plan(out: &mut dyn Write, plan: &Plan, input: &Input, timing: &Timing) -> io::Result<()> {
    let drains = plan.disruptions.iter().filter(|disruption| disruption.is_drain);
    let failures = plan.disruptions.iter().filter(|disruption| !disruption.is_drain);
    let uncounted = input.uncounted.iter().map(
        |object| json!({"namespace": object.key.namespace, "subject": format!("{}/{}", object.kind, object.key.name)}),
    );
    let output = PlanOutput {
        summary: Summary::new(plan, timing),
        pods: plan.pods.iter().map(|planned| PodOutput::new(plan, planned)).collect(),
        refused: plan.refusals.iter().map(refusal_json).collect(),
        stalled: plan.stalled.iter().map(stalled_json).collect(),
        lost: plan.lost.iter().map(|pod| pod.meta.key().to_string()).collect(),
        unjudged: unjudged_json(&plan.unjudged),
        preempted: plan.preempted.iter().map(preempted_json).collect(),
        rollouts: plan.rollouts.iter().map(|rollout| rollout_json(plan, rollout)).collect(),
        drains: drains.map(disruption_json).collect(),
        failures: failures.map(disruption_json).collect(),
        uncounted: uncounted.collect(),
        nodes_added: nodes_added_json(&plan.nodes_added),
        hourly_cost: total_cost_json(&plan.costs),
        pools: costs_json(&plan.costs),
        nodes: plan.nodes.iter().map(NodeOutput::new).collect(),
    };
    super::write(out, &output)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct PlanOutput<'a> {
    summary: Summary,
    pods: Vec<PodOutput<'a>>,
    refused: Vec<Value>,
    stalled: Vec<Value>,
    lost: Vec<String>,
    preempted: Vec<Value>,
    rollouts: Vec<Value>,
    drains: Vec<Value>,
    failures: Vec<Value>,
    uncounted: Vec<Value>,
    unjudged: Value,
    nodes_added: Value,
    hourly_cost: Value,
    pools: Value,
    nodes: Vec<NodeOutput<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Summary {
    nodes: usize,
    scheduled: usize,
    pending: usize,
    not_created: usize,
    already_bound: usize,
    read_seconds: f64,
    decision_seconds: f64,
}

impl Summary {
    fn new(plan: &Plan, timing: &Timing) -> Self {
        let n_pending = plan.n_pending();
        let n_refused: usize = plan.refusals.iter().map(|refusal| refusal.n_pods).sum();
        let n_waiting: usize = plan.workloads.iter().map(|workload| workload.n_waiting).sum();
        Self {
            nodes: plan.nodes.len(),
            scheduled: plan.pods.len() - n_pending,
            pending: n_pending,
            not_created: n_refused + n_waiting,
            already_bound: plan.bound.len(),
            read_seconds: timing.read.as_secs_f64(),
            decision_seconds: timing.decision.as_secs_f64(),
        }
    }
}

#[derive(Serialize)]
struct PodOutput<'a> {
    namespace: &'a str,
    name: &'a str,
    workload: Option<Displayed<&'a WorkloadId>>,
    node: Option<&'a str>,
    message: Option<Displayed<&'a Failure>>,
}

impl<'a> PodOutput<'a> {
    fn new(plan: &'a Plan, planned: &'a PlannedPod) -> Self {
        Self {
            namespace: &planned.pod.meta.namespace,
            name: &planned.pod.meta.name,
            workload: planned.workload.map(|index| Displayed(&plan.workloads[index].id)),
            node: planned.placement.as_deref().ok(),
            message: planned.placement.as_ref().err().map(|failure| Displayed(&**failure)),
        }
    }
}

#[derive(Serialize)]
struct NodeOutput<'a> {
    name: &'a str,
    requested: BTreeMap<&'a str, i64>,
    allocatable: BTreeMap<&'a str, i64>,
}

impl<'a> NodeOutput<'a> {
    fn new(load: &'a NodeLoad) -> Self {
        Self {
            name: &load.node.meta.name,
            requested: load.usage.iter().map(|usage| (usage.resource.as_str(), usage.requested)).collect(),
            allocatable: load.usage.iter().map(|usage| (usage.resource.as_str(), usage.allocatable)).collect(),
        }
    }
}

fn refusal_json(refusal: &Refusal) -> Value {
    json!({
        "namespace": refusal.subject.key.namespace,
        "subject": Displayed(&refusal.subject),
        "pods": refusal.n_pods,
        "message": words::rejection(&refusal.rejection),
    })
}

fn stalled_json(stalled: &StalledPod) -> Value {
    let reason = match stalled.stall {
        Stall::UnreachableNode => "unreachable",
        Stall::TerminatingOnUnreachableNode | Stall::Finalizer(_) | Stall::Overdue => "terminating",
        Stall::MultiAttach { .. } => "multiAttach",
    };
    let pod = stalled.pod.meta.key();
    json!({"pod": Displayed(pod), "node": stalled.node, "reason": reason, "message": words::stalled(stalled)})
}

fn preempted_json(preempted: &Preempted) -> Value {
    json!({"pod": Displayed(&preempted.victim), "node": preempted.node, "by": Displayed(&preempted.by)})
}

fn rollout_json(plan: &Plan, rollout: &Rollout) -> Value {
    let workload = &plan.workloads[rollout.workload].id;
    let state = match rollout.end {
        RolloutEnd::Complete => "complete",
        RolloutEnd::Stuck(_) => "stuck",
        RolloutEnd::Paused => "paused",
        RolloutEnd::Partitioned => "partitioned",
        RolloutEnd::OnDelete => "onDelete",
    };
    let message = match &rollout.end {
        RolloutEnd::Stuck(obstacle) => Some(words::obstacle(obstacle)),
        _ => None,
    };
    json!({
        "namespace": workload.key.namespace,
        "workload": Displayed(workload),
        "state": state,
        "message": message,
        "replicas": rollout.n_wanted,
        "updated": rollout.n_updated,
        "old": rollout.n_old,
        "preempted": Vec::from_iter(rollout.preempted.iter().map(Displayed)),
        "brokenSpreads": Value::from_iter(rollout.skews.iter().map(skew_json)),
    })
}

fn skew_json(broken: &Skew) -> Value {
    json!({"topologyKey": broken.topology_key, "skew": broken.skew, "maxSkew": broken.max_skew})
}

fn disruption_json(disruption: &Disruption) -> Value {
    let mut output = json!({"node": disruption.node});
    output["moves"] = disruption.moves.iter().map(move_json).collect();
    if disruption.is_drain {
        output["drained"] = disruption.blockers.is_empty().into();
        output["blockers"] = disruption.blockers.iter().map(|(pod, denial)| blocker_json(pod, denial)).collect();
    }
    output
}

fn move_json(moved: &Move) -> Value {
    json!({
        "pod": Displayed(moved.pod.meta.key()),
        "replacement": moved.replacement.as_ref().map(|replacement| &replacement.pod.meta.name),
        "node": changes::new_node(moved),
    })
}

fn blocker_json(pod: &Key, denial: &Denial) -> Value {
    let reason = match denial {
        Denial::Bare => "noController",
        Denial::EmptyDir => "emptyDir",
        Denial::Budget { .. } | Denial::BrokenBudget { .. } | Denial::Budgets(_) => "disruptionBudget",
        Denial::StaysTerminating(_) => "terminating",
    };
    json!({"pod": Displayed(pod), "reason": reason, "message": words::denial(denial)})
}

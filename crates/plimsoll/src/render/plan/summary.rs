//! What a plan comes to, for the terminal and for the page: the pods that do not run, and the totals.

use plimsoll_manifest::Input;
use plimsoll_plan::Plan;

use super::rows::WorkloadRow;
use crate::render::{changes, counted, unjudged, words};

/// A list of pods that do not run, or are not counted, under its heading.
pub(in crate::render) struct Section {
    pub(in crate::render) title: &'static str,
    pub(in crate::render) lines: Vec<String>,
}

/// Lists the workloads that have Pending pods, each with the message of its first.
pub(in crate::render) fn pending(rows: &[WorkloadRow<'_>]) -> Section {
    let mut lines = Vec::new();
    for row in rows {
        if let Some(first) = row.pending.first()
            && let Err(failure) = &first.placement
        {
            let pods = counted(row.pending.len(), "pod");
            lines.push(format!("{} in {} ({pods}): {failure}", row.name, first.pod.meta.namespace));
        }
    }
    Section { title: "Pending", lines }
}

/// The sections that follow the Pending pods, in their order.
pub(in crate::render) fn others(plan: &Plan, input: &Input) -> [Section; 5] {
    let not_judged = Section { title: "Not judged", lines: unjudged::lines(&plan.unjudged) };
    [not_created(plan), not_running(plan), preempted(plan), not_counted(input), not_judged]
}

/// Lists the pods that are stalled on their nodes, and those that a taint has ended.
fn not_running(plan: &Plan) -> Section {
    let mut lines = Vec::new();
    for stalled in &plan.stalled {
        lines.push(format!("{}/{}", stalled.pod.meta.namespace, words::stalled(stalled)));
    }
    for pod in &plan.lost {
        lines.push(format!("{} is evicted by a NoExecute taint, and has no controller", pod.meta.key()));
    }
    Section { title: "Not running", lines }
}

/// Lists what the API server refuses, and the StatefulSets whose later pods wait for an earlier one.
fn not_created(plan: &Plan) -> Section {
    let mut lines = Vec::new();
    for refusal in &plan.refusals {
        let subject = &refusal.subject;
        let namespace = &subject.key.namespace;
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        lines.push(format!("{subject}{place}: {}", words::rejection(&refusal.rejection)));
    }
    for workload in plan.workloads.iter().filter(|workload| workload.n_waiting > 0) {
        let id = &workload.id;
        let pods = counted(workload.n_waiting, "more pod");
        lines.push(format!("{id} in {}: {pods} cannot be made until the one before starts", id.key.namespace));
    }
    Section { title: "Not created", lines }
}

/// Lists the pods that were preempted, each with the pod that took its room.
fn preempted(plan: &Plan) -> Section {
    let mut lines = Vec::new();
    for preempted in &plan.preempted {
        lines.push(format!("{} on {}, for {}", preempted.victim, preempted.node, preempted.by));
    }
    Section { title: "Preempted", lines }
}

/// Lists the objects of the input that may have pods which the plan does not know of.
fn not_counted(input: &Input) -> Section {
    let lines = input.uncounted.iter().map(|object| format!("{}/{}", object.kind, object.key.name)).collect();
    Section { title: "Pods not counted", lines }
}

/// Sums a plan up, as in "2 pods scheduled, 1 Pending, on 3 nodes. 1 rollout stuck."
pub(in crate::render) fn totals(plan: &Plan, rows: &[WorkloadRow<'_>]) -> String {
    let n_pending = plan.n_pending();
    let mut text = format!("{} scheduled, {n_pending} Pending", counted(plan.pods.len() - n_pending, "pod"));
    let n_not_created: usize = rows.iter().map(|row| row.n_not_created).sum();
    if n_not_created > 0 {
        text += &format!(", {n_not_created} not created");
    }
    if !plan.stalled.is_empty() {
        text += &format!(", {} stalled", plan.stalled.len());
    }
    if !plan.preempted.is_empty() {
        text += &format!(", {} preempted", plan.preempted.len());
    }
    if !plan.bound.is_empty() {
        text += &format!(", {} already running", plan.bound.len());
    }
    text += &format!(", on {}", counted(plan.nodes.len(), "node"));
    if !plan.nodes_added.is_empty() {
        text += &format!(", {} of them new", plan.nodes_added.len());
    }
    text += ".";

    let n_stuck = plan.rollouts.iter().filter(|rollout| changes::is_stuck(rollout)).count();
    if n_stuck > 0 {
        text += &format!(" {} stuck.", counted(n_stuck, "rollout"));
    }
    let n_blocked = plan.disruptions.iter().filter(|disruption| !disruption.blockers.is_empty()).count();
    if n_blocked > 0 {
        text += &format!(" {} blocked.", counted(n_blocked, "drain"));
    }
    let n_lost = plan.n_lost();
    if n_lost > 0 {
        text += &format!(" {} lost.", counted(n_lost, "bare pod"));
    }
    text
}

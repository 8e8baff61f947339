//! Objects as a dump has them, and the questions that are asked of several `-f`.

use plimsoll_cluster::{Doubt, RolloutEnd};
use plimsoll_model::{Check, Checks};
use plimsoll_plan::{Answer, Edit, Fix, Plan, Report, Settings, Target, WhatIf, settle};

use super::{layers, object};

/// The header of a snapshot that was taken at noon and lists these kinds in full.
pub(crate) fn snapshot(kinds: &str) -> String {
    format!(
        "{{apiVersion: plimsoll.dev/v1alpha1, kind: Snapshot, format: 1, takenAt: '2026-01-01T12:00:00Z', kinds: [{kinds}]}}"
    )
}

/// A node of 4 CPUs. `ready` is the status of its condition, and `spec` may hold its taints.
pub(crate) fn node(name: &str, ready: &str, spec: &str) -> String {
    let status =
        format!("allocatable: {{cpu: 4, memory: 16Gi, pods: 110}}, conditions: [{{type: Ready, status: '{ready}'}}]");
    let meta = format!("{name}, uid: u, labels: {{kubernetes.io/hostname: {name}}}");
    object("v1", "Node", &meta, &format!("spec: {{{spec}}}, status: {{{status}}}"))
}

/// A running pod with the label `app: OWNER`. `owner` is `KIND/NAME`, and `name` may go on with more of the metadata.
pub(crate) fn pod_of(owner: &str, name: &str, spec: &str) -> String {
    let (kind, app) = owner.split_once('/').unwrap();
    let (kind, owner, hash) = match kind {
        "Deployment" => ("ReplicaSet", format!("{app}-abc"), ", pod-template-hash: abc"),
        _ => (kind, app.to_owned(), ""),
    };
    let reference = format!("ownerReferences: [{{kind: {kind}, name: {owner}, controller: true}}]");
    let meta = format!("{name}, uid: u, labels: {{app: {app}{hash}}}, {reference}");
    object("v1", "Pod", &meta, &format!("spec: {{{spec}}}, status: {{phase: Running}}"))
}

pub(crate) fn plan_of(nodes: &str, flags: &[&[String]], what_if: &WhatIf) -> Plan {
    let input = layers(nodes, flags);
    let mut settled = settle(&input, &Settings::default(), &mut |_, _| {}).unwrap();
    settled.disrupt(what_if, &mut |_, _| {}).unwrap();
    settled.plan()
}

pub(crate) fn check_of(check: Check, nodes: &str, objects: &[String]) -> Report {
    let input = layers(nodes, &[objects]);
    let mut settled = settle(&input, &Settings::default(), &mut |_, _| {}).unwrap();
    settled.check(Checks::from_iter([check]), std::num::NonZeroUsize::MIN, &mut |_, _| {})
}

pub(crate) fn explain_in(target: &str, nodes: &str, flags: &[&[String]]) -> Answer {
    let (kind, name) = target.split_once('/').unwrap();
    let target = Target { kind: kind.into(), name: name.into(), namespace: None };
    plimsoll_plan::explain(&layers(nodes, flags), &Settings::default(), &target, &mut |_, _| {}).unwrap()
}

pub(crate) fn failing(nodes: &[&str]) -> WhatIf {
    WhatIf { fail: nodes.iter().map(|node| node.parse().unwrap()).collect(), ..WhatIf::default() }
}

pub(crate) fn draining(node: &str) -> WhatIf {
    WhatIf { drain: vec![node.parse().unwrap()], ..WhatIf::default() }
}

pub(crate) fn doubts(plan: &Plan) -> Vec<Doubt> {
    plan.unjudged.iter().map(|unjudged| unjudged.doubt.clone()).collect()
}

pub(crate) fn is_stuck(plan: &Plan) -> bool {
    matches!(plan.rollouts[0].end, RolloutEnd::Stuck(_))
}

/// The kind of each edit of each fix, as in `NoSurge` or `Tolerate + NoSurge`.
pub(crate) fn kinds_of(fixes: &[Fix]) -> Vec<String> {
    let kind = |edit: &Edit| {
        let text = match edit {
            Edit::LoosenBudget(inner) => format!("{inner:?}"),
            Edit::Relax(inner) => format!("{inner:?}"),
            _ => format!("{edit:?}"),
        };
        text.split('(').next().unwrap().to_owned()
    };
    fixes.iter().map(|fix| Vec::from_iter(fix.edits.iter().map(kind)).join(" + ")).collect()
}

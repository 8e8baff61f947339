//! Clusters in a few lines of flow-style YAML.

#![allow(dead_code, reason = "each test file uses some of these")]

use plimsoll_manifest::{Input, Options};
use plimsoll_plan::{Answer, Plan, Settings, Target};

/// `nodes` is in the syntax of `--add-nodes`, with a space between groups.
pub(crate) fn input(nodes: &str, objects: &[String]) -> Input {
    let mut input = Input::parse("test", &objects.join("\n---\n"), &Options::default());
    assert!(!input.has_errors(), "{:#?}", input.diagnostics);
    nodes.split_whitespace().for_each(|group| input.add_nodes(&group.parse().unwrap()));
    input
}

pub(crate) fn plan(nodes: &str, objects: &[String]) -> Plan {
    plimsoll_plan::settle(&input(nodes, objects), &Settings::default(), &mut |_, _| {}).unwrap().plan()
}

pub(crate) fn explain(target: &str, nodes: &str, objects: &[String]) -> Answer {
    let (kind, name) = target.split_once('/').unwrap();
    let target = Target { kind: kind.into(), name: name.into(), namespace: None };
    plimsoll_plan::explain(&input(nodes, objects), &Settings::default(), &target, &mut |_, _| {}).unwrap()
}

/// How many pods are scheduled, and how many Pending.
pub(crate) fn counts(plan: &Plan) -> (usize, usize) {
    (plan.pods.len() - plan.n_pending(), plan.n_pending())
}

/// Each pod's node, or its message.
pub(crate) fn places(plan: &Plan) -> Vec<String> {
    plan.pods.iter().map(|pod| pod.placement.as_ref().map_or_else(ToString::to_string, ToString::to_string)).collect()
}

pub(crate) fn says(plan: &Plan, text: &str) -> bool {
    plan.diagnostics.iter().filter(|diagnostic| diagnostic.message.contains(text)).count() == 1
}

/// `name` may go on with more of the metadata.
pub(crate) fn object(version: &str, kind: &str, name: &str, body: &str) -> String {
    format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: {name}}}, {body}}}")
}

pub(crate) fn cpu(amount: &str) -> String {
    format!("containers: [{{name: main, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

pub(crate) fn pod(name: &str, spec: &str) -> String {
    object("v1", "Pod", name, &format!("spec: {{{spec}}}"))
}

/// A workload whose pods have the label `app: NAME`.
pub(crate) fn workload(kind: &str, name: &str, settings: &str, spec: &str) -> String {
    let app = name.split(',').next().unwrap();
    let version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
    let template = format!("template: {{metadata: {{labels: {{app: {app}}}}}, spec: {{{spec}}}}}");
    object(version, kind, name, &format!("spec: {{selector: {{matchLabels: {{app: {app}}}}}, {template}, {settings}}}"))
}

/// A required term per host. `kind` is `podAffinity` or `podAntiAffinity`.
pub(crate) fn required(kind: &str, app: &str, more: &str) -> String {
    let term =
        format!("{{labelSelector: {{matchLabels: {{app: {app}}}}}, topologyKey: kubernetes.io/hostname, {more}}}");
    format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
}

pub(crate) fn spread_by_host(app: &str) -> String {
    let rule = "maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule";
    format!("topologySpreadConstraints: [{{labelSelector: {{matchLabels: {{app: {app}}}}}, {rule}}}]")
}

pub(crate) fn priority(name: &str, value: i32) -> String {
    object("scheduling.k8s.io/v1", "PriorityClass", name, &format!("value: {value}"))
}

/// A running pod of the Deployment `web`, as a dump has it.
pub(crate) fn running(name: &str, node: &str, phase: &str) -> String {
    let owner = "ownerReferences: [{kind: ReplicaSet, name: web-abc, controller: true}]";
    let meta = format!("{name}, uid: u-{name}, labels: {{app: web, pod-template-hash: abc}}, {owner}");
    object("v1", "Pod", &meta, &format!("spec: {{nodeName: {node}, {}}}, status: {{phase: {phase}}}", cpu("1")))
}

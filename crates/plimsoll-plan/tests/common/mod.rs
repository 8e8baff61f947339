//! Clusters in a few lines of flow-style YAML.

#![allow(dead_code, reason = "the tests of the simulation use only some of these")]

pub(crate) mod dump;

use plimsoll_manifest::{Input, Options};
use plimsoll_plan::{Answer, Plan, Settings, Target};

/// `nodes` is in the syntax of `--add-nodes`, with a space between groups.
pub(crate) fn input(nodes: &str, objects: &[String]) -> Input {
    let mut input = Input::parse("test", &objects.join("\n---\n"), &Options::default());
    assert!(!input.has_errors(), "{:#?}", input.diagnostics);
    input.add_nodes(&Vec::from_iter(nodes.split_whitespace().map(|group| group.parse().unwrap())));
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
    let manual = if kind == "Job" { "manualSelector: true, " } else { "" };
    let selector = format!("{manual}selector: {{matchLabels: {{app: {app}}}}}");
    object(version, kind, name, &format!("spec: {{{selector}, {template}, {settings}}}"))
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

/// Each list of objects as a `-f` of its own.
pub(crate) fn layers(nodes: &str, flags: &[&[String]]) -> Input {
    let texts = Vec::from_iter(flags.iter().map(|objects| objects.join("\n---\n")));
    let mut input = Input::parse_each("test", &Vec::from_iter(texts.iter().map(String::as_str)), &Options::default());
    assert!(!input.has_errors(), "{:#?}", input.diagnostics);
    input.add_nodes(&Vec::from_iter(nodes.split_whitespace().map(|group| group.parse().unwrap())));
    input
}

/// For the pods of an app. `name` may go on with more of the metadata.
pub(crate) fn budget(name: &str, app: &str, limit: &str) -> String {
    let spec = format!("spec: {{selector: {{matchLabels: {{app: {app}}}}}, {limit}}}");
    object("policy/v1", "PodDisruptionBudget", name, &spec)
}

pub(crate) fn quota(hard: &str) -> String {
    object("v1", "ResourceQuota", "q", &format!("spec: {{hard: {{{hard}}}}}"))
}

pub(crate) fn strategy(surge: &str, unavailable: &str) -> String {
    format!("strategy: {{rollingUpdate: {{maxSurge: {surge}, maxUnavailable: {unavailable}}}}}")
}

/// A StatefulSet whose volumes are on one node, or with another provisioner, in one zone.
pub(crate) fn database(replicas: u32, provisioner: &str) -> Vec<String> {
    let class = format!("provisioner: {provisioner}, volumeBindingMode: WaitForFirstConsumer");
    let claim = "{metadata: {name: d}, spec: {storageClassName: c, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}";
    let settings = format!("replicas: {replicas}, volumeClaimTemplates: [{claim}]");
    vec![object("storage.k8s.io/v1", "StorageClass", "c", &class), workload("StatefulSet", "db", &settings, &cpu("1"))]
}

//! Plans that go by the load in their input.

mod common;

use std::time::Duration;

use common::*;
use plimsoll_load::{Model, WorkloadId};
use plimsoll_manifest::Severity;
use plimsoll_plan::{Answer, Settings, Target};

const NOON: i64 = 1_767_268_800;

fn node(name: &str) -> String {
    object("v1", "Node", name, "status: {allocatable: {cpu: 4, memory: 16Gi, pods: 110}}")
}

fn usage(kind: &str, name: &str, minute: u32, cpu: &str) -> String {
    let usage = format!("usage: {{cpu: {cpu}, memory: 1Gi}}");
    let usage = if kind == "PodMetrics" { format!("containers: [{{name: main, {usage}}}]") } else { usage };
    object("metrics.k8s.io/v1beta1", kind, name, &format!("timestamp: '2026-01-01T12:{minute:02}:00Z', {usage}"))
}

/// By requests the new pod goes to `hot`. The answer comes with what is said of the load.
fn explained(now: Option<i64>, more: &[String]) -> (Answer, Vec<(Severity, String)>) {
    let on = |name, node, request| {
        object("v1", "Pod", name, &format!("spec: {{nodeName: {node}, {}}}, status: {{phase: Running}}", cpu(request)))
    };
    let new = workload("Deployment", "new", "replicas: 1", &format!("schedulerName: plimsoll, {}", cpu("100m")));
    let input = input(
        "",
        &[&[node("hot"), node("cool"), on("hog", "hot", "100m"), on("idle", "cool", "2"), new], more].concat(),
    );
    let mut settings = Settings { now, ..Settings::default() };
    let (forecast, said) = plimsoll_plan::forecast(&input, &settings);
    settings.forecast = forecast;
    let target = Target { kind: "Deployment".into(), name: "new".into(), namespace: None };
    let answer = plimsoll_plan::explain(&input, &settings, &target, &mut |_, _| {}).unwrap();
    (answer, said.into_iter().map(|it| (it.severity, it.message)).collect())
}

#[track_caller]
fn check(now: Option<i64>, more: &[String], node: &str, said: &[(Severity, &str)]) {
    let (answer, diagnostics) = explained(now, more);
    assert!(matches!(&answer.outcome, plimsoll_plan::Outcome::Fits(it) if it == node), "{:?}", answer.nodes);
    let agree = diagnostics.iter().zip(said).all(|(it, (severity, words))| it.0 == *severity && it.1.contains(words));
    assert!(agree && diagnostics.len() == said.len(), "{diagnostics:?}");
}

fn of_nodes() -> Vec<String> {
    vec![usage("NodeMetrics", "hot", 0, "3600m"), usage("NodeMetrics", "cool", 0, "200m")]
}

#[test]
fn a_hot_node_is_avoided_by_its_own_usage_or_its_pods() {
    check(None, &[], "hot", &[(Severity::Note, "no usage")]);
    check(None, &of_nodes(), "cool", &[]);
    check(None, &[usage("PodMetrics", "hog", 0, "3600m"), usage("PodMetrics", "idle", 0, "200m")], "cool", &[]);
    let load = explained(None, &of_nodes()).0.nodes.iter().find(|it| it.name == "hot").unwrap().load.unwrap();
    assert_eq!(load.measured, Some([0.9, 0.0625]));
}

#[test]
fn cranes_annotations_stand_in_for_metrics() {
    let annotated = |name: &str, cpu: f32| {
        let figures =
            format!("cpu_usage_avg_5m: '{cpu},2026-01-01T12:00:00Z', mem_usage_avg_5m: '0.1,2026-01-01T12:00:00Z'");
        node(&format!("{name}, annotations: {{{figures}}}"))
    };
    let nodes = vec![annotated("hot", 0.9), annotated("cool", 0.05)];
    check(None, &nodes, "cool", &[]);
    let metrics = vec![usage("NodeMetrics", "hot", 0, "200m"), usage("NodeMetrics", "cool", 0, "3")];
    check(None, &[nodes, metrics].concat(), "hot", &[]);
}

#[test]
fn usage_must_be_fresh_by_now_or_else_the_snapshot_or_else_the_newest() {
    let stale = [(Severity::Warning, "on every node")];
    check(Some(NOON + 170), &of_nodes(), "cool", &[]);
    check(Some(NOON + 190), &of_nodes(), "hot", &stale);
    let header = "{apiVersion: plimsoll.dev/v1alpha1, kind: Snapshot, format: 1, takenAt: '2026-01-01T12:30:00Z'}";
    let snapshot = [of_nodes(), vec![header.into()]].concat();
    check(None, &snapshot, "hot", &stale);
    check(Some(NOON), &snapshot, "cool", &[]);
    let mixed = [usage("NodeMetrics", "hot", 0, "3600m"), usage("NodeMetrics", "cool", 9, "1")];
    check(None, &mixed, "hot", &[(Severity::Warning, "stand in for hot")]);
}

#[test]
fn a_checkpoint_tells_what_is_to_come_unless_it_is_damaged() {
    // Every evening `idle` fills its node.
    let mut model = Model::default();
    for step in 0..288 {
        let (time, is_evening) = (NOON as u64 - (288 - step) * 600, (24..60).contains(&(step % 144)));
        let usage = [if is_evening { 4000.0 } else { 100.0 }, 1e9];
        model.observe_workload(WorkloadId::new("default", "Pod", "idle"), Duration::from_secs(time), usage);
    }
    let with = |history: &str| {
        let saved =
            object("v1", "ConfigMap", "plimsoll-history", &format!("data: {{format: '1', history: '{history}'}}"));
        [usage("NodeMetrics", "hot", 0, "1500m"), usage("NodeMetrics", "cool", 0, "200m"), saved]
    };
    let history = model.checkpoint().history;
    check(None, &with(&history), "hot", &[]);
    check(None, &with(&history[4..]), "cool", &[(Severity::Warning, "is damaged")]);
}

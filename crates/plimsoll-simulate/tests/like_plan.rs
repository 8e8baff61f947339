//! `plan` and `simulate` play on one model, so with no time passing they end in the same state.

use std::collections::BTreeSet;

use fastrand::Rng;
use plimsoll_cluster::{Cluster, DrainOptions, PodState};
use plimsoll_manifest::{Input, Origin, Script};
use plimsoll_model::{Change, DEFAULT_TOLERATION_SECONDS, Kind, NodeChoice, Object, Scenario, ScenarioEvent};
use plimsoll_plan::WhatIf;
use plimsoll_simulate::{Policy, Settings, Simulation};

use crate::common::*;

const START: i64 = 1_750_000_000;
const N_NODES: u32 = 4;
const SIDECAR: &str = "{name: proxy, resources: {requests: {cpu: 300m}}}";
const CLAIM: &str =
    "spec: {storageClassName: zonal, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";

fn random_spec(rng: &mut Rng, name: &str) -> String {
    let rules = [
        String::new(),
        required("podAntiAffinity", name, ""),
        spread_by_host(name),
        "priorityClassName: high".into(),
        format!("volumes: [{{name: scratch, ephemeral: {{volumeClaimTemplate: {{{CLAIM}}}}}}}]"),
    ];
    format!("{}, {}", cpu(&format!("{}m", rng.u32(1..15) * 100)), rules[rng.usize(..rules.len())])
}

fn random_workload(rng: &mut Rng, kind: &str, name: &str) -> String {
    let replicas = format!("replicas: {}", rng.u32(1..5));
    let settings = match kind {
        "Deployment" => format!("{replicas}, {}", strategy(&rng.u32(..3).to_string(), "1")),
        "StatefulSet" => format!("{replicas}, volumeClaimTemplates: [{{metadata: {{name: data}}, {CLAIM}}}]"),
        _ => String::new(),
    };
    workload(kind, name, &settings, &random_spec(rng, name))
}

/// A dump of the Deployment `web`, whose pods have a sidecar that its template lacks.
fn meshed_dump(rng: &mut Rng) -> Vec<String> {
    let n_pods = rng.u32(1..4);
    let mut objects = vec![workload("Deployment", "web, uid: u", &format!("replicas: {n_pods}"), &cpu("1"))];
    for number in 1..=n_pods {
        let pod = running(&format!("web-{number}"), &format!("node-{number}"), "Running");
        objects.push(pod.replace("containers: [", &format!("containers: [{SIDECAR}, ")));
    }
    objects
}

/// A cluster, and an update that changes some of its workloads.
fn random_input(rng: &mut Rng) -> Input {
    let class = "provisioner: ebs.csi.aws.com, volumeBindingMode: WaitForFirstConsumer";
    let limits = format!("pods: {}, persistentvolumeclaims: {}", rng.u32(10..30), rng.u32(2..12));
    let mut first =
        vec![priority("high", 9), object("storage.k8s.io/v1", "StorageClass", "zonal", class), quota(&limits)];
    first.extend(meshed_dump(rng));
    let mut update = vec![workload("Deployment", "web", "", &cpu(&format!("{}m", rng.u32(1..10) * 100)))];
    for name in ["a", "b", "c"] {
        let kind = ["Deployment", "Deployment", "StatefulSet", "DaemonSet"][rng.usize(..4)];
        first.push(random_workload(rng, kind, name));
        if rng.bool() {
            first.push(budget(name, name, &format!("maxUnavailable: {}", rng.u32(..3))));
        }
        if rng.bool() {
            update.push(random_workload(rng, kind, name));
        }
    }
    layers(&format!("{N_NODES}:zones=2"), &[&first, &update])
}

/// Every pod, claim, volume, refusal and preemption of a cluster, one to a line.
fn state_of(cluster: &Cluster) -> Vec<String> {
    let mut lines = Vec::new();
    for (_, pod) in cluster.pods() {
        let place = match &pod.state {
            PodState::Bound { node, .. } => format!("on {node}, ready: {}", pod.state.is_ready()),
            PodState::Pending(failure) => format!("Pending: {failure}"),
            PodState::Stalled { node, stall } => format!("on {node}, stalled: {stall:?}"),
            PodState::Untried => panic!("{} was never tried", pod.pod.meta.name),
            PodState::Gone { .. } => continue,
        };
        let origin = if pod.is_given { "given" } else { "new" };
        lines.push(format!("{origin} pod {} {place} {:?}", pod.pod.meta.name, pod.pod.spec));
    }
    let storage = cluster.list(Kind::PersistentVolumeClaim).chain(cluster.list(Kind::PersistentVolume));
    lines.extend(storage.map(|object| format!("{object:?}")));
    lines.extend(cluster.refusals().map(|it| format!("refused {} of {}: {}", it.n_pods, it.subject, it.rejection)));
    lines.extend(cluster.preempted().iter().map(|it| format!("preempted {} for {}", it.victim, it.by)));
    for (_, workload) in cluster.workloads() {
        let rollout = if workload.n_old() > 0 { "stuck" } else { "complete" };
        lines.push(format!("{rollout}: {} has {} old pods of {}", workload.id, workload.n_old(), workload.n_wanted()));
    }
    lines
}

fn planned(input: &Input, what_if: &WhatIf) -> Vec<String> {
    let settings = plimsoll_plan::Settings { now: Some(START), ..Default::default() };
    let mut settled = plimsoll_plan::settle(input, &settings, &mut |_, _| {}).unwrap();
    settled.disrupt(what_if, &mut |_, _| {}).unwrap();
    state_of(settled.cluster())
}

fn simulated(input: &Input, scenario: Scenario) -> Vec<String> {
    let origin = Origin { file: "scenario".into(), line: 1 };
    let script =
        Script { scenario, origin, trace: Default::default(), manifests: Default::default(), diagnostics: Vec::new() };
    let settings = Settings { start: Some(START), ..Settings::default() };
    let mut simulation = Simulation::new(input, &script, &settings, &Policy::default()).unwrap();
    simulation.run(&mut |_, _| {}).unwrap();
    assert_no_claim_outlives_its_pod(simulation.cluster());
    state_of(simulation.cluster())
}

fn assert_no_claim_outlives_its_pod(cluster: &Cluster) {
    let existing = cluster.pods().filter(|(_, pod)| !pod.state.is_gone());
    let names: BTreeSet<_> = existing.map(|(_, pod)| &pod.pod.meta.name).collect();
    for owner in cluster.list(Kind::PersistentVolumeClaim).map(Object::meta).filter_map(|meta| meta.controller.as_ref())
    {
        assert!(names.contains(&owner.name), "the claim of {} is left", owner.name);
    }
}

fn assert_same(simulated: &[String], planned: &[String], seed: u64) {
    for (simulated, planned) in simulated.iter().zip(planned) {
        assert_eq!(simulated, planned, "seed {seed}");
    }
    assert_eq!(simulated.len(), planned.len(), "seed {seed}");
}

#[test]
fn a_simulation_of_no_duration_ends_as_a_plan_does() {
    let mut all = Vec::new();
    for seed in 0..300 {
        let input = random_input(&mut Rng::with_seed(seed));
        let state = planned(&input, &WhatIf::default());
        assert_same(&simulated(&input, Scenario::default()), &state, seed);
        all.extend(state);
    }
    // The comparison means something only if the inputs reach each of these.
    for (start, part) in [
        ("new pod web-", "proxy"),
        ("new pod", "Pending: "),
        ("PersistentVolumeClaim", "-scratch"),
        ("PersistentVolumeClaim", "data-"),
        ("refused", "requested: pods=1"),
        ("refused", "requested: persistentvolumeclaims=1"),
        ("preempted", ""),
        ("stuck", "Deployment/"),
        ("stuck", "StatefulSet/"),
    ] {
        let count = all.iter().filter(|line| line.starts_with(start) && line.contains(part)).count();
        assert!(count >= 10, "only {count} lines like {start} ... {part}");
    }
}

#[test]
fn a_drain_or_a_failure_ends_as_in_a_plan_if_pods_start_at_once() {
    for seed in 0..150 {
        let rng = &mut Rng::with_seed(seed);
        let input = random_input(rng);
        let nodes: NodeChoice = format!("node-{}", rng.u32(1..=N_NODES)).parse().unwrap();
        let (what_if, change) = if rng.bool() {
            let options = DrainOptions::default();
            (WhatIf { drain: vec![nodes.clone()], options, ..WhatIf::default() }, Change::Drain(nodes, false))
        } else {
            (WhatIf { fail: vec![nodes.clone()], ..WhatIf::default() }, Change::Fail(nodes))
        };
        // The pods of a node that fails are evicted only once their tolerations have run out.
        let duration = 2 + DEFAULT_TOLERATION_SECONDS as u64;
        let scenario = Scenario { duration, events: vec![ScenarioEvent { at: 1, change }], ..Scenario::default() };
        assert_same(&simulated(&input, scenario), &planned(&input, &what_if), seed);
    }
}

//! The sizer over days, judged by the sizes that it gives.

use plimsoll_simulate::{Outcome, SizeChange};

use crate::case::*;
use crate::common::*;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
const MIB: f64 = 1_048_576.0;
const CPU: &str = "default/web,cpu_milli";
const MEMORY: &str = "default/web,mem_mib";

fn web(replicas: u32, resources: &str) -> String {
    workload(
        "Deployment",
        "web",
        &format!("replicas: {replicas}"),
        &format!("containers: [{{name: main, resources: {{{resources}}}}}]"),
    )
}

fn roomy_web(replicas: u32) -> String {
    web(replicas, "requests: {cpu: 2, memory: 2Gi}")
}

fn vpa(mode: &str, more: &str) -> String {
    let spec = format!(
        "targetRef: {{apiVersion: apps/v1, kind: Deployment, name: web}}, updatePolicy: {{updateMode: '{mode}'}}, {more}"
    );
    object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "web", &format!("spec: {{{spec}}}"))
}

fn play(nodes: &str, objects: &[String], hours: u64, rows: &[(&str, &dyn Fn(u64) -> f64)]) -> Outcome {
    let spec = format!("duration: {hours}h, warmup: {}h, startupDelay: 60s", hours / 2);
    Case { load: &load_file(hours, rows), ..case(nodes, objects, &spec) }.run()
}

fn size_at(outcome: &Outcome, time: u64) -> &SizeChange {
    outcome.sizes.iter().rfind(|size| size.at <= time).unwrap()
}

/// From 0.4 at night to 1.6 at noon.
fn daily(time: u64) -> f64 {
    1.0 - 0.6 * (time as f64 / DAY as f64 * std::f64::consts::TAU).cos()
}

#[test]
fn cpu_follows_the_day_in_place_after_a_day_of_history() {
    let objects = [roomy_web(2), vpa("InPlaceOrRecreate", "")];
    let outcome = play("2:cpu=8", &objects, 72, &[(CPU, &|time| 500.0 * daily(time)), (MEMORY, &|_| 400.0)]);
    assert_eq!(size_at(&outcome, 22 * HOUR).cpu, 2000.0);
    for time in (2 * DAY..3 * DAY).step_by(600) {
        let size = size_at(&outcome, time);
        assert!((0.98..2.0).contains(&(size.cpu / (500.0 * daily(time)))), "{size:?} at {time}");
        assert!((400.0..500.0).contains(&(size.memory / MIB)), "{size:?}");
    }
    assert_eq!((outcome.stays.len(), outcome.resizes.unwrap().1), (2, 0));
}

#[test]
fn the_sizer_sees_no_future() {
    let objects = [roomy_web(2), vpa("InPlaceOrRecreate", "")];
    let parting = 40 * HOUR;
    let [calm, stormy] = [1.0, 3.0].map(|factor| {
        let usage = |time| 300.0 * daily(time) * if time >= parting { factor } else { 1.0 };
        play("2:cpu=8", &objects, 44, &[(CPU, &usage), (MEMORY, &usage)]).sizes
    });
    let until_then = |sizes: &[SizeChange]| Vec::from_iter(sizes.iter().filter(|size| size.at <= parting).cloned());
    assert!(until_then(&calm).len() > 5);
    assert_eq!(until_then(&calm), until_then(&stormy));
    assert_ne!(calm, stormy);
}

#[test]
fn with_an_hpa_it_settles_and_reserves_less_with_no_more_unserved() {
    let demand = |time| 7000.0 * daily(time);
    let rows: [(&str, &dyn Fn(u64) -> f64); 2] = [("default/web,cpu_milli_total", &demand), (MEMORY, &|_| 400.0)];
    let alone = play("8:cpu=8", &[roomy_web(4), hpa("web")], 96, &rows);
    let both = play("8:cpu=8", &[roomy_web(4), hpa("web"), vpa("InPlaceOrRecreate", "")], 96, &rows);
    assert!(both.figures.requested < 0.97 * alone.figures.requested, "{:?}\n{:?}", both.figures, alone.figures);
    assert!(both.figures.unserved <= alone.figures.unserved, "{:?}\n{:?}", both.figures, alone.figures);
    let [ours, theirs] = [&both, &alone].map(|outcome| &outcome.timeline.autoscaled[0].replicas);
    assert!(ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() <= 1.0), "{ours:?}\n{theirs:?}");
    assert!(both.sizes.iter().filter(|size| size.at > 3 * DAY).count() <= 2, "{:?}", both.sizes);
}

#[test]
fn memory_remembers_a_weekly_peak() {
    let memory = |time| if time % (7 * DAY) / HOUR == 30 { 1500.0 } else { 300.0 };
    let outcome =
        play("1:cpu=8", &[roomy_web(1), vpa("InPlace", "")], 8 * 24 + 8, &[(CPU, &|_| 100.0), (MEMORY, &memory)]);
    assert!(size_at(&outcome, 29 * HOUR).memory < 400.0 * MIB);
    assert!((1500.0..2000.0).contains(&(size_at(&outcome, 7 * DAY + 29 * HOUR).memory / MIB)));
}

#[test]
fn kills_raise_memory_at_once_and_do_not_compound() {
    let objects = [web(2, "requests: {cpu: 1, memory: 200Mi}, limits: {memory: 200Mi}"), vpa("InPlace", "")];
    let outcome = play("2:cpu=8", &objects, 4, &[(CPU, &|_| 100.0), (MEMORY, &|_| 400.0)]);
    assert!(size_at(&outcome, 600).memory >= 400.0 * MIB, "{:?}", outcome.sizes);
    assert!(size_at(&outcome, 4 * HOUR).memory <= 520.0 * MIB, "{:?}", outcome.sizes);
}

#[test]
fn an_eviction_needs_the_mode_a_budget_another_pod_and_room() {
    let evictions = |nodes: &str, objects: &[String], cpu: f64| {
        let outcome = play(nodes, objects, 26, &[(CPU, &|_| cpu), (MEMORY, &|_| 1700.0)]);
        assert_eq!(outcome.n_pending, 0);
        outcome.resizes.unwrap().1
    };
    let recreate = vpa("Recreate", "");
    assert_eq!(evictions("2:cpu=4", &[roomy_web(2), recreate.clone()], 300.0), 2);
    for mode in ["Off", "Initial", "InPlace"] {
        assert_eq!(evictions("2:cpu=4", &[roomy_web(2), vpa(mode, "")], 300.0), 0, "{mode}");
    }
    assert_eq!(evictions("2:cpu=4", &[roomy_web(1), recreate.clone()], 300.0), 0);
    assert_eq!(
        evictions("2:cpu=4", &[roomy_web(2), recreate.clone(), budget("b", "web", "maxUnavailable: 0")], 300.0),
        0
    );
    assert_eq!(evictions("2:cpu=4", &[roomy_web(2), recreate], 3900.0), 0);
    assert_eq!(evictions("2:cpu=4", &[roomy_web(2), vpa("InPlaceOrRecreate", "")], 3900.0), 0);
}

#[test]
fn policies_limit_ranges_and_quotas_bound_the_size() {
    let last_cpu = |policy: &str, others: &[String], usage: f64| {
        let objects =
            [&[roomy_web(2), vpa("InPlace", &format!("resourcePolicy: {{containerPolicies: [{policy}]}}"))], others]
                .concat();
        play("2:cpu=8", &objects, 26, &[(CPU, &|_| usage), (MEMORY, &|_| 400.0)]).sizes.last().unwrap().cpu
    };
    assert_eq!(last_cpu("{containerName: '*', minAllowed: {cpu: 700m}}", &[], 100.0), 700.0);
    assert_eq!(last_cpu("{containerName: main, maxAllowed: {cpu: 2500m}}", &[], 3000.0), 2500.0);
    assert_eq!(last_cpu("{containerName: main, controlledResources: [memory]}", &[], 100.0), 2000.0);
    let range = object("v1", "LimitRange", "r", "spec: {limits: [{type: Container, min: {cpu: 600m}}]}");
    assert_eq!(last_cpu("", &[range], 100.0), 600.0);
    assert_eq!(last_cpu("", &[quota("requests.cpu: 4500m")], 3000.0), 2000.0);
}

#[test]
fn a_minimum_for_the_whole_pod_bounds_the_size_too() {
    let range = object("v1", "LimitRange", "r", "spec: {limits: [{type: Pod, min: {cpu: 600m}}]}");
    let outcome =
        play("2:cpu=8", &[roomy_web(2), vpa("InPlace", ""), range], 26, &[(CPU, &|_| 100.0), (MEMORY, &|_| 400.0)]);
    assert_eq!(outcome.sizes.last().unwrap().cpu, 600.0);
}

#[test]
fn a_limit_stays_above_the_autoscalers_target() {
    let guaranteed = web(2, "limits: {cpu: 1, memory: 1Gi}");
    let rows: [(&str, &dyn Fn(u64) -> f64); 2] = [("default/web,cpu_milli_total", &|_| 60.0), (MEMORY, &|_| 400.0)];
    let outcome = play("2:cpu=8", &[guaranteed, hpa("web"), vpa("InPlace", "")], 30, &rows);
    assert_eq!(outcome.sizes.last().unwrap().cpu, 600.0);
}

#[test]
fn a_resize_that_restarts_is_rare_and_holds_up_no_other() {
    let resizes = |replicas: u32, resource: &str| {
        let policy = format!("resizePolicy: [{{resourceName: {resource}, restartPolicy: RestartContainer}}]");
        let container =
            format!("containers: [{{name: main, {policy}, resources: {{requests: {{cpu: 2, memory: 2Gi}}}}}}]");
        let objects = [workload("Deployment", "web", &format!("replicas: {replicas}"), &container), vpa("InPlace", "")];
        let outcome = play("2:cpu=8", &objects, 48, &[(CPU, &|time| 500.0 * daily(time)), (MEMORY, &|_| 400.0)]);
        (outcome.resizes.unwrap().0, outcome.sizes.last().unwrap().memory / MIB)
    };
    assert!((2..=6).contains(&resizes(2, "cpu").0));
    // The only pod may not be restarted for its memory.
    let (n_resizes, memory) = resizes(1, "memory");
    assert!(n_resizes > 10 && memory == 2048.0, "{n_resizes}, {memory}");
}

#[test]
fn the_ratio_of_limit_to_request_does_not_multiply_a_raise() {
    let objects = [web(2, "requests: {cpu: 1, memory: 100Mi}, limits: {memory: 400Mi}"), vpa("InPlace", "")];
    let outcome = play(
        "2:cpu=8,memory=64Gi",
        &objects,
        4,
        &[(CPU, &|_| 100.0), (MEMORY, &|time| if time < HOUR { 450.0 } else { 2100.0 })],
    );
    assert!((1400.0..2400.0).contains(&(size_at(&outcome, 4 * HOUR).memory / MIB)), "{:?}", outcome.sizes);
}

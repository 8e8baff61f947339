//! Plans that go by the load in their input.

use std::time::Duration;

use plimsoll_load::{Model, WorkloadId};
use plimsoll_manifest::{Input, Options, Severity};
use plimsoll_plan::{Answer, Settings, Target};
use plimsoll_scheduler::{Plugin, Profiles, Verdict};

use crate::common::*;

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
    (answer, said.into_iter().map(|diagnostic| (diagnostic.severity, diagnostic.message)).collect())
}

#[track_caller]
fn check(now: Option<i64>, more: &[String], node: &str, said: &[(Severity, &str)]) {
    let (answer, diagnostics) = explained(now, more);
    assert!(matches!(&answer.outcome, plimsoll_plan::Outcome::Fits(chosen) if chosen == node), "{:?}", answer.nodes);
    let agree = diagnostics
        .iter()
        .zip(said)
        .all(|((severity, message), (expected, words))| severity == expected && message.contains(words));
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
    let load = explained(None, &of_nodes()).0.nodes.iter().find(|node| node.name == "hot").unwrap().load.unwrap();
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
fn usage_must_be_fresh_by_now_or_else_the_snapshot_or_else_the_median() {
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
        let time = NOON as u64 - (288 - step) * 600;
        let is_evening = (24..60).contains(&(step % 144));
        let usage = [if is_evening { 4000.0 } else { 100.0 }, 1e9];
        model.observe_workload(WorkloadId::new("default", "Pod", "idle"), Duration::from_secs(time), usage);
    }
    let with = |history: &str| {
        let saved =
            object("v1", "ConfigMap", "plimsoll-history", &format!("data: {{format: '2', history: '{history}'}}"));
        [usage("NodeMetrics", "hot", 0, "1500m"), usage("NodeMetrics", "cool", 0, "200m"), saved]
    };
    let history = model.checkpoint().history;
    check(None, &with(&history), "hot", &[]);
    check(None, &with(&history[4..]), "cool", &[(Severity::Warning, "is damaged")]);
}

/// With both five-minute figures, written so long after noon.
fn annotated_at(name: &str, cpu: f32, time: &str) -> String {
    let written = format!("2026-01-01T12:{time}Z");
    node(&format!("{name}, annotations: {{cpu_usage_avg_5m: '{cpu},{written}', mem_usage_avg_5m: '0.1,{written}'}}"))
}

#[test]
fn an_annotation_counts_until_crane_would_drop_it() {
    let nodes = |time| [annotated_at("hot", 0.9, "00:00"), annotated_at("cool", 0.05, time)];
    check(None, &nodes("07:59"), "cool", &[]);
    check(None, &nodes("08:00"), "hot", &[(Severity::Warning, "stand in for hot")]);
}

#[test]
fn one_fast_clock_makes_no_other_node_stale() {
    check(None, &[of_nodes(), vec![node("fast"), usage("NodeMetrics", "fast", 10, "3")]].concat(), "cool", &[]);
}

#[test]
fn a_sample_without_a_timestamp_is_fresh() {
    let undated = usage("NodeMetrics", "a", 0, "3").replace("timestamp: '2026-01-01T12:00:00Z', ", "");
    let input = Input::parse("test", &format!("{}\n---\n{undated}", node("a")), &Options::default());
    let settings = Settings { now: Some(NOON), scheduler: Some("plimsoll".into()), ..Settings::default() };
    let forecast = plimsoll_plan::forecast(&input, &settings).0.unwrap();
    assert_eq!(forecast.node("a").map(|load| (load.measured[0], load.age)), Some((3000.0, Duration::ZERO)));
}

#[test]
fn an_image_does_not_draw_a_pod_to_a_hot_node() {
    let with_image =
        node("hot").replace("status: {", "status: {images: [{names: ['x:latest'], sizeBytes: 2000000000}], ");
    let new =
        workload("Deployment", "new", "replicas: 1", "schedulerName: plimsoll, containers: [{name: c, image: x}]");
    let more = [with_image, new, usage("NodeMetrics", "hot", 0, "3900m"), usage("NodeMetrics", "cool", 0, "2750m")];
    check(None, &more, "cool", &[]);
}

#[test]
fn dynamic_goes_by_metrics_where_annotations_are_lacking() {
    let nodes =
        [node("hot"), node("cool"), annotated_at("marked", 0.9, "00:00"), usage("NodeMetrics", "marked", 0, "1")];
    let input = input("", &[&nodes[..], &of_nodes(), &[pod("p", &cpu("1"))]].concat());
    let mut settings = Settings { scheduler: Some("crane-scheduler".into()), ..Settings::default() };
    settings.figures = plimsoll_plan::figures(&input, &settings);
    let target = Target { kind: "Pod".into(), name: "p".into(), namespace: None };
    let answer = plimsoll_plan::explain(&input, &settings, &target, &mut |_, _| {}).unwrap();
    let score = |name: &str| match &answer.nodes.iter().find(|node| node.name == name).unwrap().verdict {
        Verdict::Feasible(scores) => {
            scores.iter().find(|(plugin, _)| *plugin == Plugin::Dynamic).map(|(_, score)| *score)
        }
        _ => None,
    };
    // 5% of its CPU and 6.25% of its memory are in use.
    assert_eq!(["hot", "marked", "cool"].map(score), [None, None, Some(3 * 94)]);
}

/// Each profile has a name, its `plugins`, and one entry of `pluginConfig`.
fn profiles(each: &[(&str, &str, &str, &str)]) -> Profiles {
    let each = each.iter().map(|(name, plugins, plugin, args)| {
        format!(
            "{{schedulerName: {name}, plugins: {{{plugins}}}, pluginConfig: [{{name: {plugin}, args: {{{args}}}}}]}}"
        )
    });
    let head = "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration";
    let options = Options { known_plugins: Plugin::names().collect(), ..Options::default() };
    let input = Input::parse("test", &format!("{head}\nprofiles: [{}]", Vec::from_iter(each).join(", ")), &options);
    Profiles::new(&input.config.unwrap().0).unwrap()
}

#[test]
fn settings_that_have_no_effect_are_reported() {
    let limit = "hardLimit: {cpu: 30}";
    let packing = "scoringStrategy: {type: MostAllocated}";
    for (profile, words) in [
        (("plimsoll", "", "LoadAware", limit), None),
        (("a", "", "LoadAware", limit), Some("profile a: LoadAware is not enabled")),
        (("a", "score: {enabled: [{name: LoadAware}]}", "LoadAware", limit), Some("hardLimit has no effect")),
        (("a", "", "Dynamic", "policyConfigPath: p.yaml"), Some("Dynamic is not enabled")),
        (("a", "", "NodeResourcesFit", packing), None),
        (("plimsoll", "", "NodeResourcesFit", packing), Some("scoringStrategy has no effect")),
        (("plimsoll", "score: {disabled: [{name: LoadAware}]}", "NodeResourcesFit", packing), None),
    ] {
        let said = profiles(&[profile]).warnings();
        assert!(
            said.len() == words.iter().len() && words.is_none_or(|words| said[0].to_string().contains(words)),
            "{profile:?}: {said:?}"
        );
    }
}

#[test]
fn the_shortest_max_sample_age_of_the_profiles_with_the_plugin_holds() {
    let profiles = profiles(&[
        ("default-scheduler", "", "LoadAware", "maxSampleAge: 1s"),
        ("plimsoll", "", "LoadAware", "maxSampleAge: 10m"),
        ("a", "multiPoint: {enabled: [{name: LoadAware}]}", "LoadAware", "maxSampleAge: 3m"),
    ]);
    assert_eq!(profiles.max_sample_age(), Duration::from_secs(180));
    let said = Vec::from_iter(profiles.warnings().iter().map(ToString::to_string));
    assert_eq!(said[1..], ["profile plimsoll: maxSampleAge has no effect, as another profile's 180s holds for all"]);
}

fn load_policy(name: &str, spec: &str) -> String {
    object("plimsoll.dev/v1alpha1", "LoadPolicy", name, &format!("spec: {{{spec}}}"))
}

#[test]
fn the_strictest_load_policy_limits_a_plan() {
    let n_rejected = |limits: &[u8]| {
        let policies =
            limits.iter().map(|limit| load_policy(&format!("p{limit}"), &format!("hardLimit: {{cpu: {limit}}}")));
        let (answer, _) = explained(None, &[of_nodes(), policies.collect()].concat());
        answer
            .nodes
            .iter()
            .filter(|node| matches!(node.verdict, Verdict::Rejected { plugin: Plugin::LoadAware, .. }))
            .count()
    };
    assert_eq!([&[][..], &[80], &[80, 1], &[1, 80]].map(n_rejected), [0, 1, 2, 2]);
}

#[test]
fn a_load_policy_wins_over_the_arguments() {
    let profiles = profiles(&[("plimsoll", "", "LoadAware", "maxSampleAge: 10s")]);
    let age =
        |spec| profiles.clone().with_load_policies(&input("", &[load_policy("p", spec)]).objects).max_sample_age();
    assert_eq!(["maxSampleAge: 1h", ""].map(age), [3600, 180].map(Duration::from_secs));
}

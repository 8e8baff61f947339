//! What is said about manifests that the API server would refuse.

use plimsoll_manifest::Severity::{Note, Warning};
use plimsoll_manifest::{Input, Options};

use crate::common::*;

fn with_plugins(text: &str) -> Input {
    #[rustfmt::skip]
    let known_plugins = vec![
        "DefaultPreemption", "DynamicResources", "InterPodAffinity", "NodeAffinity", "NodeResourcesBalancedAllocation",
        "NodeResourcesFit", "PodTopologySpread", "VolumeBinding",
    ];
    Input::parse("in.yaml", text, &Options { known_plugins, ..Options::default() })
}

fn agrees(verdict: &str, input: &Input) -> bool {
    let mut messages = input.diagnostics.iter().filter(|it| it.severity > Note).map(|it| &it.message);
    let lacks_field = input.coverage.unjudged.iter().any(|it| it.reason.contains("refuses it until it has"));
    let is_refused = input.has_errors() || !input.coverage.refused.is_empty() || lacks_field;
    if verdict == "ok" {
        return !is_refused && messages.next().is_none();
    }
    match verdict.strip_prefix('?') {
        Some(field) => !is_refused && messages.any(|it| it.contains(&format!("{field}: unknown field"))),
        None => is_refused && messages.any(|it| it.contains(verdict)),
    }
}

#[test]
fn each_verdict_is_that_of_kubernetes() {
    let mut frame = "";
    let mut disagreements = Vec::new();
    for line in include_str!("data/validation.txt").lines().filter(|line| !line.starts_with('#')) {
        let (verdict, text) = line.split_once(' ').unwrap();
        if verdict == "=" {
            frame = text;
            continue;
        }
        let input = with_plugins(&frame.replace('%', text));
        if !agrees(verdict, &input) {
            let messages: Vec<_> = input.diagnostics.iter().map(|it| &it.message).collect();
            disagreements.push(format!("{line}\n    {messages:?}"));
        }
    }
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn a_misplaced_field_is_told_where_it_belongs() {
    let in_spec = [
        ("strategy: {maxSurge: 0}", "`maxSurge` under `spec.strategy.rollingUpdate`"),
        ("strategy: {maxsurge: 0}", "`maxSurge` under `spec.strategy.rollingUpdate`"),
        ("strategy: {replicas: 2}", "`replicas` under `spec`"),
        ("labels: {a: b}", "`labels` under `metadata`"),
        ("image: a", "`image` under `spec.template.spec.containers[]`"),
        ("podAntiAffinity: {}", "under `spec.template.spec.affinity`"),
        ("kind: a", "`kind` at the top level"),
        ("stratgy: {}", "did you mean `strategy`?"),
        ("colour: red", "remove it"),
    ];
    for (field, advice) in in_spec {
        warned(&format!("{DEPLOYMENT}  {field}"), 9, &["unknown field", advice]);
    }
    warned(&(pod("a") + "    resources: {cpu: 1}"), 9, &["under `limits` or `requests`"]);
    warned(&(pod("a") + "    tolerations: []"), 9, &["`tolerations` under `spec`"]);
    warned(&(pod("a") + "    livenessProbe: {tcpSocket: {port: 1, periodSeconds: 1}}"), 9, &["[0].livenessProbe`"]);
    says(&parse(&pod("a").replace("  name: a", "  labels: {}\nname: a")), Warning, 5, &["`name` under `metadata`"]);
}

#[test]
fn an_unknown_field_makes_its_object_unjudged() {
    let input = parse(&format!("{DEPLOYMENT}  replica: 2"));
    assert_eq!(first_workload(&input).replicas, 1);
    assert!(input.coverage.unjudged[0].reason.ends_with("without them: spec.replica"), "{:?}", input.coverage);
}

#[test]
fn a_refused_manifest_leaves_the_object_that_it_would_replace() {
    let update = format!("{DEPLOYMENT}  replicas: 5\n  strategy: {{type: Recreate, rollingUpdate: {{}}}}");
    let input = Input::parse_each("in.yaml", &[DEPLOYMENT, &update], &Options::default());
    assert_eq!(first_workload(&input).replicas, 1);
    assert_eq!(input.coverage.refused[0].field, "spec.strategy.rollingUpdate");
    says(&input, Warning, 10, &["would refuse", "Recreate"]);
}

#[test]
fn a_sketch_without_an_image_is_planned() {
    let input = warned(&pod("a").replace("    image: i\n", ""), 7, &["`image`", "would refuse"]);
    assert_eq!(names(&input), ["a"]);
    assert!(input.coverage.unjudged.is_empty());
}

#[test]
fn a_placeholder_breaks_no_rule() {
    accepted(
        &(pod("a")
            + "    imagePullPolicy: ${POLICY}\n    livenessProbe: {tcpSocket: {port: $PORT}, periodSeconds: $N}"),
    );
}

#[test]
fn a_stored_object_is_told_only_of_what_looks_like_a_slip() {
    let stored = DEPLOYMENT.replace("name: web", "name: web, uid: u");
    let input = accepted(&format!("{stored}  fromTheFuture: 1\n  minReadySeconds: 900\nstatus: {{replica: 1}}"));
    assert!(input.coverage.refused.is_empty() && input.coverage.unjudged.is_empty());
    warned(&format!("{stored}  strategy: {{maxSurge: 1}}"), 9, &["under `spec.strategy.rollingUpdate`"]);
}

#[test]
fn a_probe_of_a_port_that_has_no_such_name_is_pointed_out() {
    let probing = |port| {
        pod("a") + "    ports: [{name: web, containerPort: 80}]\n    readinessProbe: {httpGet: {port: " + port + "}}"
    };
    accepted(&probing("web"));
    warned(&probing("http"), 10, &["no port of this name"]);
}

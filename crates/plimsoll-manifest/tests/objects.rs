//! The types, fields and values of objects.

use plimsoll_manifest::Severity::{Error, Note, Warning};
use plimsoll_model::{Object, Phase, amount_of};

use crate::common::*;

/// The amount is on line 11.
fn requesting(resource: &str, amount: &str) -> String {
    format!("{}    resources:\n      requests:\n        {resource}: {amount}\n", pod("a"))
}

#[test]
fn quantities_are_exact_and_round_up() {
    let cases = [
        ("cpu", "0.5", 500),
        ("cpu", ".5", 500),
        ("cpu", "1", 1000),
        ("cpu", "1.1", 1100),
        ("cpu", "0.0001", 1),
        ("cpu", "null", 0),
        ("memory", "1e3", 1000),
        ("memory", "1.5Gi", 1536 << 20),
        ("memory", "100m", 1),
    ];
    for (resource, written, expected) in cases {
        let input = parse(&requesting(resource, written));
        let quantity = first_pod(&input).spec.containers[0].resources.requests.get(resource).unwrap();
        assert_eq!((amount_of(resource, quantity), input.has_errors()), (expected, false), "{written}");
    }
}

#[test]
fn unlikely_quantities_raise_a_warning() {
    for (resource, written, meant) in
        [("memory", "100m", "`100Mi`"), ("memory", "512", "`512Mi`"), ("cpu", "500M", "`500m`")]
    {
        warned(&requesting(resource, written), 11, &["used as written", meant]);
    }
}

#[test]
fn bad_quantities_get_their_path_and_spelling() {
    let cases = [("512MB", "`512Mi`"), ("1gi", "`1Gi`"), ("1K", "`1Ki`"), ("1 Gi", "`1Gi`"), ("\"\"", "256Mi")];
    for (written, fix) in cases {
        refused(&requesting("memory", written), 11, &["Pod/a", "spec.containers[0].resources.requests.memory", fix]);
    }
    refused(&requesting("cpu", "-1"), 11, &["negative"]);
    refused(&requesting("memroy", "1Gi"), 11, &["did you mean `memory`?"]);
}

#[test]
fn null_is_the_same_as_absent() {
    assert_eq!(accepted(&(pod("a") + "    resources:\n  volumes:\n")).objects, accepted(&pod("a")).objects);
    let nulls = DEPLOYMENT.replace("name: web", "name: web, creationTimestamp: null") + "  replicas:\n";
    assert_eq!(accepted(&nulls).objects, accepted(DEPLOYMENT).objects);
    let input = accepted(&(pod("a") + "  nodeSelector:\n    gpu:\n"));
    assert_eq!(first_pod(&input).spec.node_selector.get("gpu").unwrap(), "");
}

#[test]
fn scalars_follow_yaml_1_1() {
    refused(&(pod("a") + "  nodeSelector: {ssd: yes}"), 9, &["boolean", "quote it: \"yes\""]);
    refused(&pod("a\n  labels: {version: 1.10}"), 5, &["number", "quote it: \"1.10\""]);
    assert_eq!(first_pod(&accepted(&pod("a\n  labels: {day: 2024-01-01}"))).meta.labels.to_string(), "day=2024-01-01");
    assert_eq!(first_workload(&accepted(&format!("{DEPLOYMENT}  replicas: 010"))).replicas, 8);
    refused(&format!("{DEPLOYMENT}  replicas: \"2\""), 9, &["remove the quotes"]);
}

#[test]
fn removed_versions_are_planned_with_a_warning() {
    let old =
        DEPLOYMENT.replace("apps/v1", "extensions/v1beta1").replace("  selector: {matchLabels: {app: web}}\n", "");
    let input = warned(&old, 1, &["removed", "apps/v1"]);
    assert_eq!(first_workload(&input).selector.to_string(), "app=web");
    warned("apiVersion: policy/v1beta1\nkind: PodDisruptionBudget\nmetadata: {name: a}\n", 1, &["policy/v1`"]);

    let autoscaler = "apiVersion: autoscaling/v2beta2\nkind: HorizontalPodAutoscaler\nmetadata: {name: a}
spec: {maxReplicas: 4, scaleTargetRef: {apiVersion: apps/v1beta1, kind: Deployment, name: web}}";
    let input = warned(autoscaler, 1, &["autoscaling/v2`"]);
    let Object::Autoscaler(hpa) = &input.objects[0] else { panic!() };
    assert_eq!((&*hpa.spec.scale_target_ref.name, hpa.spec.min_replicas, hpa.spec.max_replicas), ("web", 1, 4));
}

#[test]
fn generated_names_are_stable_and_distinct() {
    let text = (pod("job-").replace("  name: job-", "  generateName: job-") + "---\n").repeat(2);
    let input = accepted(&text);
    let made = names(&input);
    assert!(made.len() == 2 && made.iter().all(|name| name.starts_with("job-") && name.len() == 9), "{made:?}");
    assert_eq!(made, names(&accepted(&text)));
}

#[test]
fn misspelt_and_misplaced_fields_are_not_obeyed() {
    let input = warned(&(pod("a") + "  NodeSelector: {a: b}"), 9, &["did you mean `nodeSelector`?"]);
    assert!(first_pod(&input).spec.node_selector.is_empty());
    let input = warned(&format!("{DEPLOYMENT}  nodeSelector: {{a: b}}"), 9, &["under `spec.template.spec`"]);
    assert!(first_workload(&input).template.spec.node_selector.is_empty());
}

#[test]
fn a_warning_does_not_hide_a_selector_that_matches_nothing() {
    let text = DEPLOYMENT.replace("{labels: {app: web}}", "{labels: {app: db}}") + "  replica: 2\n";
    refused(&text, 5, &["does not match"]);
}

#[test]
fn a_misspelt_type_is_never_skipped() {
    refused(&pod("a").replace("Pod", "pod"), 2, &["write `kind: Pod`"]);
    refused(&pod("a").replace("kind", "Kind"), 2, &["write `kind`"]);
    refused(&pod("a").replace("apiVersion: v1\n", ""), 1, &["`apiVersion: v1`"]);
    refused(&DEPLOYMENT.replace("apps/v1", "v1"), 1, &["write `apiVersion: apps/v1`"]);
    refused(&DEPLOYMENT.replace("apps/v1", "app/v1").replace("Dep", "dep"), 2, &["write `kind: Deployment`"]);
    warned("apiVersion: v1\nkind: Quota\nmetadata: {name: a}\n", 2, &["not planned"]);
}

#[test]
fn kinds_that_place_no_pods_raise_nothing() {
    for (version, kind) in [("v1", "Secret"), ("apps/v1", "ControllerRevision"), ("networking.k8s.io/v1", "Ingress")] {
        assert_eq!(parse(&format!("apiVersion: {version}\nkind: {kind}\nmetadata: {{name: a}}\n")).diagnostics, []);
    }
}

#[test]
fn custom_resources_are_listed_and_their_fields_left_alone() {
    let input = parse(
        "{apiVersion: jobset.x-k8s.io/v1alpha2, kind: JobSet, metadata: {name: a}, spec: {t: {containers: [], Foo: 1}}}
---
{apiVersion: monitoring.coreos.com/v1, kind: Prometheus, metadata: {name: b}}
---
{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, metadata: {name: c}}
---
{apiVersion: example.com/v1, kind: Deployment, metadata: {name: d}}",
    );
    says(&input, Warning, 0, &["pods not counted", "JobSet/a, Prometheus/b, Cluster/c"]);
    says(&input, Note, 0, &["not counted", "Deployment"]);
    assert_eq!((input.objects.len(), input.uncounted.len(), input.diagnostics.len()), (0, 3, 2));
}

#[test]
fn a_dumped_pod_keeps_its_owner_node_and_phase_and_may_have_newer_fields() {
    let metadata = "a\n  uid: u1\n  ownerReferences: [{kind: ReplicaSet, name: web-1, controller: true}]";
    let input = accepted(&(pod(metadata) + "  nodeName: n1\n  newField: 1\nstatus: {phase: Succeeded}\n"));
    let pod = first_pod(&input);
    assert_eq!(pod.meta.controller.as_ref().unwrap().name, "web-1");
    assert_eq!((pod.node_name.as_deref(), pod.status.phase), (Some("n1"), Some(Phase::Succeeded)));
}

#[test]
fn all_the_faults_of_an_object_come_in_one_run() {
    let input = parse(&(requesting("cpu", "lots") + "  hostNetwork: maybe\n  tolerations: {key: a}\n"));
    assert_eq!(error_lines(&input), [11, 12, 13]);
    says(&input, Error, 13, &["expected a list", "`- `"]);
}

#[test]
fn node_metrics_name_the_field_that_they_lack() {
    let metrics =
        |rest| format!("{{apiVersion: metrics.k8s.io/v1beta1, kind: NodeMetrics, metadata: {{name: a}}, {rest}}}");
    warned(&metrics("timestamp: '2026-01-01T00:00:00Z', usage: {cpu: 1}"), 1, &["`usage.memory` is missing"]);
    warned(&metrics("usage: {cpu: 1, memory: 1Gi}"), 1, &["`timestamp` is missing"]);
}

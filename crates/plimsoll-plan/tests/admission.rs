//! The messages here are those of kube-apiserver 1.34.3.

use plimsoll_cluster::{Doubt, Remark};

use crate::common::*;

fn limits(items: &str) -> String {
    object("v1", "LimitRange", "l", &format!("spec: {{limits: [{items}]}}"))
}

fn quota(spec: &str) -> String {
    object("v1", "ResourceQuota", "q", &format!("spec: {{{spec}}}"))
}

fn with_resources(resources: &str) -> String {
    pod("p", &format!("containers: [{{name: main, resources: {{{resources}}}}}]"))
}

#[test]
fn a_limit_becomes_the_request_ahead_of_a_limit_ranges_default() {
    let defaults = limits("{type: Container, defaultRequest: {cpu: 100m, memory: 1Gi}}");
    let usage = plan("1", &[defaults, with_resources("limits: {cpu: 700m}")]).nodes.remove(0).usage;
    assert_eq!((usage[1].requested, usage[2].requested), (700, 1 << 30));
}

#[test]
fn a_pod_that_the_api_server_would_refuse_is_never_pending() {
    for (policy, resources, message) in [
        (
            limits("{type: Container, max: {cpu: 1}}"),
            "limits: {cpu: 2}",
            "maximum cpu usage per Container is 1, but limit is 2",
        ),
        (
            limits("{type: Pod, min: {memory: 1Gi}}"),
            "",
            "minimum memory usage per Pod is 1Gi.  No request is specified",
        ),
        (
            limits("{type: Container, maxLimitRequestRatio: {cpu: 2}}"),
            "requests: {cpu: 1}, limits: {cpu: 3}",
            "cpu max limit to request ratio per Container is 2, but provided ratio is 3.000000",
        ),
        (
            limits("{type: Container, default: {cpu: 500m}}"),
            "requests: {cpu: 700m}",
            "spec.containers[0].resources.requests: Invalid value: \"700m\": must be less than or equal to cpu limit of 500m",
        ),
        (
            quota("hard: {limits.cpu: 1, memory: 1Gi}"),
            "",
            "failed quota: q: must specify limits.cpu for: main; memory for: main",
        ),
        (
            quota("hard: {pods: 0}, scopes: [BestEffort]"),
            "",
            "exceeded quota: q, requested: pods=1, used: pods=0, limited: pods=0",
        ),
    ] {
        let plan = plan("1", &[policy, with_resources(resources)]);
        assert_eq!(
            (plan.pods.len(), &*plan.refusals[0].rejection.to_string(), plan.is_complete()),
            (0, message, false)
        );
    }
}

#[test]
fn a_quota_stops_a_workload_part_way_and_counts_what_runs_already() {
    let running = pod("old, uid: u", &format!("nodeName: node-1, {}", cpu("500m")));
    let plan = plan(
        "1",
        &[quota("hard: {requests.cpu: 2}"), running, workload("Deployment", "web", "replicas: 5", &cpu("600m"))],
    );
    assert_eq!((counts(&plan), plan.refusals[0].n_pods), ((2, 0), 3));
    assert_eq!(
        plan.refusals[0].rejection.to_string(),
        "exceeded quota: q, requested: requests.cpu=600m, used: requests.cpu=1700m, limited: requests.cpu=2"
    );
}

#[test]
fn a_quota_leaves_pods_outside_its_scope_alone() {
    assert_eq!(counts(&plan("1", &[quota("hard: {pods: 0}, scopes: [BestEffort]"), pod("p", &cpu("1"))])), (1, 0));
}

#[test]
fn a_runtime_class_adds_its_overhead_and_its_node_selector() {
    let class = object(
        "node.k8s.io/v1",
        "RuntimeClass",
        "vm",
        "overhead: {podFixed: {cpu: 250m}}, scheduling: {nodeSelector: {vm: ok}}",
    );
    let sandboxed = pod("p", &format!("runtimeClassName: vm, {}", cpu("1")));
    assert_eq!(plan("1:cpu=64 1:label=vm=ok", &[class, sandboxed.clone()]).nodes[1].usage[1].requested, 1250);
    assert_eq!(
        plan("1", &[sandboxed]).refusals[0].rejection.to_string(),
        "pod rejected: RuntimeClass \"vm\" not found"
    );
}

#[test]
fn match_label_keys_keep_a_new_revision_clear_of_the_old_one() {
    let old =
        pod("old, uid: u, labels: {app: web, pod-template-hash: old}", &format!("nodeName: node-1, {}", cpu("1")));
    let with = |more| {
        let spec = format!("{}, {}", cpu("1"), required("podAntiAffinity", "web", more));
        counts(&plan("1", &[old.clone(), workload("Deployment", "web", "replicas: 2", &spec)]))
    };
    assert_eq!([with(""), with("matchLabelKeys: [pod-template-hash]")], [(0, 2), (1, 1)]);
}

#[test]
fn what_a_fragment_lacks_is_assumed_and_said_once() {
    let claims = "replicas: 3, volumeClaimTemplates: [{metadata: {name: d}, spec: {storageClassName: fast}}]";
    let plan = plan(
        "1",
        &[workload(
            "StatefulSet",
            "db, namespace: shop",
            claims,
            "priorityClassName: gold, containers: [{name: main}]",
        )],
    );
    assert_eq!(counts(&plan), (3, 0));
    assert_eq!(plan.remarks, [Remark::MissingNamespaces(vec!["shop".into()]), Remark::NoRequests(3)]);
    let doubts = Vec::from_iter(plan.unjudged.into_iter().map(|unjudged| unjudged.doubt));
    assert_eq!(doubts, [Doubt::PriorityClass("gold".into()), Doubt::StorageClass("fast".into())]);
}

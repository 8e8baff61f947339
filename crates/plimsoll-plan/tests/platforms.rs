//! Pods in a cluster of Linux and Windows nodes.

use crate::common::*;

/// The roomiest node, which kube-scheduler takes, has Linux.
const NODES: &str = "1:name=linux,cpu=64 \
    1:name=old,cpu=8,os=windows,label=node.kubernetes.io/windows-build=10.0.17763 \
    1:name=new,cpu=16,os=windows,label=node.kubernetes.io/windows-build=10.0.20348";

fn spec(image: &str, more: &str) -> String {
    format!("containers: [{{name: main, image: '{image}', resources: {{requests: {{cpu: 3}}}}}}], {more}")
}

fn place(nodes: &str, image: &str, more: &str) -> String {
    let class = "handler: h, scheduling: {nodeSelector: {node.kubernetes.io/windows-build: 10.0.17763}}";
    let class = object("node.k8s.io/v1", "RuntimeClass", "windows-2019", class);
    let plan = plan(nodes, &[class, pod("p", &spec(image, &format!("schedulerName: plimsoll, {more}")))]);
    assert!(!says(&plan, "cannot run"));
    places(&plan).remove(0)
}

#[test]
fn the_plimsoll_profile_puts_each_pod_where_it_can_run() {
    let host_process = "hostNetwork: true, securityContext: {windowsOptions: {hostProcess: true}}";
    for (image, more, node) in [
        ("app", "", "linux-1"),
        ("app", "os: {name: windows}", "new-1"),
        ("app", "runtimeClassName: windows-2019", "old-1"),
        ("app:ltsc2019", "", "old-1"),
        ("app:1809", "", "old-1"),
        ("app:1809", "os: {name: linux}", "linux-1"),
        ("app:2-ltsc2022", "", "new-1"),
        ("app", "initContainers: [{name: i, image: 'a:ltsc2019'}]", "old-1"),
        ("app:ltsc2019", host_process, "new-1"),
    ] {
        assert_eq!(place(NODES, image, more), node, "{image} {more}");
    }
}

#[test]
fn a_pod_that_no_node_can_run_says_why() {
    let message = place(NODES, "app:ltsc2025", "");
    assert!(message.contains("1 node(s) didn't match the pod's operating system"), "{message}");
    assert!(message.contains("2 node(s) didn't match the Windows build of the pod's images"), "{message}");
    assert!(place("1", "app:ltsc2022", "").contains("operating system"));
    assert_eq!(place("1", "app:1809", ""), "node-1");
}

#[test]
fn the_default_profile_places_as_kube_scheduler_does_and_warns() {
    let windows = "nodeSelector: {kubernetes.io/os: windows}";
    for (image, more, node, warning) in [
        ("app", "os: {name: windows}", "linux-1", "could land on linux-1, where it cannot run: it needs windows"),
        ("app", "os: {name: linux}", "linux-1", "could land on old-1, where it cannot run: it needs linux"),
        (
            "app:ltsc2022",
            windows,
            "new-1",
            "could land on old-1, where it cannot run: its images need Windows Server 2022",
        ),
        ("app", "", "linux-1", "could land on Linux or on Windows: Deployment/web in default"),
    ] {
        let plan = plan(NODES, &[workload("Deployment", "web", "replicas: 2", &spec(image, more))]);
        assert_eq!(places(&plan)[0], node);
        assert!(says(&plan, warning), "{:?}", plan.diagnostics);
    }
}

#[test]
fn a_pod_that_is_kept_to_the_right_nodes_draws_no_warning() {
    let tainted = "1 1:os=windows,taint=os=windows:NoSchedule";
    for (nodes, image, more) in [
        (NODES, "app:ltsc2022", "nodeSelector: {node.kubernetes.io/windows-build: 10.0.20348}"),
        (NODES, "app", "nodeSelector: {kubernetes.io/os: linux}"),
        (tainted, "app", "os: {name: linux}"),
        (tainted, "app", ""),
        ("2", "app:1809", ""),
    ] {
        assert!(!says(&plan(nodes, &[pod("p", &spec(image, more))]), "could land"), "{image} {more}");
    }
}

use plimsoll_plan::{Answer, Edit, Outcome, Settings, Target};
use plimsoll_scheduler::{Cause, Verdict};

use crate::common::*;

fn fixes(answer: &Answer) -> Vec<String> {
    let brief = |edit: &Edit| match edit {
        Edit::AddNodes(edit) => format!("add {} {} {}", edit.count, edit.labels, edit.at_least.amount("cpu")),
        Edit::LowerRequest(edit) => format!("lower to {}", edit.to),
        Edit::LabelNodes(edit) => format!("label {} {}", edit.nodes.len(), edit.labels),
        Edit::Tolerate(taints) => format!("tolerate {}", taints.0[0]),
        Edit::Relax(edit) => format!("{edit:?}"),
        Edit::DeletePods(pods) => format!("delete {}", pods.0[0].name),
        other => format!("{other:?}"),
    };
    answer
        .fixes
        .iter()
        .map(|fix| fix.edits.iter().map(brief).collect::<Vec<_>>().join(" + ").replace("  ", " "))
        .collect()
}

#[test]
fn a_pod_is_explained_with_no_other_unbound_pod_placed_first() {
    assert!(matches!(explain("Pod/b", "1", &[pod("a", &cpu("3")), pod("b", &cpu("3"))]).outcome, Outcome::Fits(_)));
}

#[test]
fn a_workload_that_fits_is_explained_as_the_plan_placed_its_first_pod() {
    let objects = [pod("a", &cpu("1")), workload("Deployment", "web", "replicas: 9", &cpu("1"))];
    let plan = plan("5", &objects);
    for (target, planned) in
        [("Deployment/web".to_owned(), &plan.pods[1]), (format!("Pod/{}", plan.pods[6].pod.meta.name), &plan.pods[6])]
    {
        let answer = explain(&target, "5", &objects);
        assert!(matches!(&answer.outcome, Outcome::Fits(node) if Ok(node) == planned.placement.as_ref()));
        assert_eq!((&answer.pod.meta.name, answer.fixes.len()), (&planned.pod.meta.name, 0));
    }
}

#[test]
fn a_workload_under_a_quota_is_explained_by_its_first_pod_or_else_by_the_refusal() {
    let under = |pods: u32| {
        let quota = object("v1", "ResourceQuota", "q", &format!("spec: {{hard: {{pods: {pods}}}}}"));
        explain("Deployment/web", "1", &[quota, workload("Deployment", "web", "replicas: 2", &cpu("1"))])
    };
    assert!(matches!(under(0).outcome, Outcome::Refused(_)));
    assert_eq!(under(1).n_stuck, 1);
    assert!(
        matches!(under(1).outcome, Outcome::Fits(_))
            && under(1).diagnostics.iter().any(|diagnostic| diagnostic.message.contains("exceeded quota"))
    );
}

#[test]
fn the_fixes_for_a_full_cluster_are_the_least_that_fit_every_replica() {
    let answer = explain("Deployment/web", "2", &[workload("Deployment", "web", "replicas: 5", &cpu("3"))]);
    assert_eq!(fixes(&answer), ["add 3 0", "lower to 1333"]);
    let Verdict::Rejected { causes, .. } = &answer.nodes[0].verdict else { panic!("{answer:?}") };
    assert_eq!(causes, &[Cause::Shortfall { resource: "cpu".into(), requested: 3000, free: 1000, allocatable: 4000 }]);
}

#[test]
fn a_pod_too_large_for_any_node_is_offered_a_larger_one() {
    assert_eq!(fixes(&explain("Pod/p", "2", &[pod("p", &cpu("6"))])), ["add 1 6000", "lower to 4000"]);
}

#[test]
fn a_fix_that_would_not_place_every_replica_is_not_offered() {
    let web = |replicas| {
        workload("Deployment", "web", replicas, &format!("{}, {}", cpu("1"), required("podAntiAffinity", "web", "")))
    };
    let with = |replicas| fixes(&explain("Deployment/web", "2 1:taint=x:NoSchedule", &[web(replicas)]));
    assert_eq!(with("replicas: 3"), ["add 1 0", "tolerate x:NoSchedule", "PreferPodAntiAffinity"]);
    assert_eq!(with("replicas: 4"), ["add 2 0", "PreferPodAntiAffinity"]);
}

#[test]
fn two_obstacles_get_fixes_of_two_changes() {
    let answer =
        explain("Pod/p", "3:taint=x:NoSchedule", &[pod("p", &format!("nodeSelector: {{disk: ssd}}, {}", cpu("1")))]);
    assert_eq!(
        fixes(&answer),
        ["tolerate x:NoSchedule + label 1 disk=ssd", "tolerate x:NoSchedule + PreferNodeAffinity"]
    );
}

#[test]
fn a_node_is_not_relabelled_as_something_it_is_not() {
    let answer =
        explain("Pod/p", "2", &[pod("p", &format!("nodeSelector: {{kubernetes.io/os: windows}}, {}", cpu("1")))]);
    assert_eq!(fixes(&answer), ["add 1 kubernetes.io/os=windows 0"]);
}

#[test]
fn a_spread_held_back_by_a_tainted_node_is_offered_the_taints_policy() {
    let web = workload("Deployment", "web", "replicas: 7", &format!("{}, {}", cpu("1m"), spread_by_host("web")));
    assert!(
        fixes(&explain("Deployment/web", "3 1:taint=x:NoSchedule", &[web])).contains(&"SpreadHonorsTaints".to_owned())
    );
}

#[test]
fn a_running_pod_is_explained_as_if_it_were_scheduled_anew() {
    let answer = explain("Pod/p", "1 1:cpu=64", &[pod("p, uid: u", &format!("nodeName: node-1, {}", cpu("4")))]);
    assert!(
        answer.bound_to.as_deref() == Some("node-1")
            && matches!(&answer.outcome, Outcome::Fits(node) if node == "node-2")
    );
    assert!(answer.nodes.iter().all(|node| matches!(node.verdict, Verdict::Feasible(_))));
}

#[test]
fn a_fix_leaves_the_running_pods_where_they_are_whether_or_not_their_owner_is_in_the_dump() {
    let pods = [running("a", "node-1", "Running"), running("b", "''", "Pending")];
    let with_owner = [&pods[..], &[workload("Deployment", "web, uid: u", "replicas: 1", &cpu("1"))]].concat();
    for dump in [&pods[..], &with_owner] {
        assert_eq!(fixes(&explain("Deployment/web", "1:cpu=1200m", dump)), ["add 1 0", "lower to 200"]);
    }
}

#[test]
fn a_fix_that_would_evict_a_pod_is_not_offered() {
    let web = workload("Deployment", "web", "replicas: 2", &format!("priority: 9, {}", cpu("3")));
    let bystander = pod("bare, uid: u", &format!("nodeName: node-2, {}", cpu("3")));
    assert_eq!(
        fixes(&explain("Deployment/web", "1 1:taint=x:NoSchedule", &[web, bystander])),
        ["add 1 0", "lower to 2000"]
    );
}

#[test]
fn new_nodes_allow_for_daemon_sets_for_earlier_pending_pods_and_for_zones() {
    let first = |nodes, objects: &[String]| fixes(&explain("Deployment/web", nodes, objects)).remove(0);
    let web = |settings, spec: &str| workload("Deployment", "web", settings, spec);
    assert_eq!(first("1", &[workload("DaemonSet", "agent", "", &cpu("500m")), web("", &cpu("6"))]), "add 1 6500");
    assert_eq!(first("1", &[workload("Deployment", "early", "replicas: 3", &cpu("3")), web("", &cpu("3"))]), "add 3 0");
    let by_zone = spread_by_host("web").replace("kubernetes.io/hostname", "topology.kubernetes.io/zone");
    assert_eq!(first("4:zones=4", &[web("replicas: 8", &format!("{by_zone}, {}", cpu("3")))]), "add 4 0");
}

#[test]
fn a_lower_request_respects_the_limit_range_and_cuts_only_the_container_at_fault() {
    let range = object("v1", "LimitRange", "l", "spec: {limits: [{type: Container, min: {cpu: 100m}}]}");
    let spec = format!("initContainers: [{{name: init, resources: {{requests: {{cpu: 8}}}}}}], {}", cpu("1"));
    let answer = explain("Pod/p", "1", &[range, pod("p", &spec)]);
    let Edit::LowerRequest(edit) = &answer.fixes[1].edits[0] else { panic!("{answer:?}") };
    assert_eq!(edit.lowered_requests(), [(Some("init".into()), "4".parse().unwrap())]);
}

#[test]
fn two_shortfalls_or_two_missing_claims_get_one_fix() {
    let large = pod("p", "containers: [{name: main, resources: {requests: {cpu: 6, memory: 2Gi}}}]");
    assert_eq!(fixes(&explain("Pod/p", "1:memory=1Gi", &[large]))[1], "lower to 4000 + lower to 1073741824");
    let claims = "volumes: [{persistentVolumeClaim: {claimName: a}}, {persistentVolumeClaim: {claimName: b}}]";
    let answer = explain("Pod/p", "1", &[pod("p", &format!("{claims}, {}", cpu("1")))]);
    assert!(matches!(&answer.fixes[0].edits[..], [Edit::CreateClaims(keys)] if keys.0.len() == 2));
}

#[test]
fn a_new_template_for_a_stuck_stateful_set_comes_with_the_deletion_of_its_pod() {
    let before = [workload("StatefulSet", "db", "replicas: 2", &cpu("1"))];
    let after = [workload("StatefulSet", "db", "replicas: 2", &cpu("9"))];
    let larger = [after[0].replace("name: main", "name: main, args: [new]")];
    let input = layers("2", &[&before, &after, &larger]);
    let target = Target { kind: "StatefulSet".into(), name: "db".into(), namespace: None };
    let answer = plimsoll_plan::explain(&input, &Settings::default(), &target, &mut |_, _| {}).unwrap();
    assert_eq!(fixes(&answer), ["add 2 9000", "lower to 4000 + delete db-1"]);
}

#[test]
fn a_lower_request_leaves_room_for_the_rollout_that_it_takes() {
    let before = [workload("Deployment", "web", "", &cpu("1"))];
    let after = [workload("Deployment", "web", "", &cpu("8"))];
    let target = Target { kind: "Deployment".into(), name: "web".into(), namespace: None };
    let input = layers("1", &[&before, &after]);
    let answer = plimsoll_plan::explain(&input, &Settings::default(), &target, &mut |_, _| {}).unwrap();
    assert_eq!(fixes(&answer), ["add 1 8000", "lower to 3000"]);
}

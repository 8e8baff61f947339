use plimsoll_cluster::{Doubt, Remark};

use crate::common::*;

#[test]
fn each_kind_makes_as_many_pods_as_its_controller_would() {
    let spec = cpu("1m");
    let cron = |more| {
        object(
            "batch/v1",
            "CronJob",
            "c",
            &format!("spec: {{jobTemplate: {{spec: {{template: {{spec: {{{spec}}}}}}}}}, {more}}}"),
        )
    };
    let template = format!("template: {{metadata: {{labels: {{a: b}}}}, spec: {{{spec}}}}}");
    for (workload, expected) in [
        (workload("Deployment", "w", "", &spec), 1),
        (workload("ReplicaSet", "w", "replicas: 0", &spec), 0),
        (workload("StatefulSet", "w", "replicas: 4", &spec), 4),
        (workload("DaemonSet", "w", "", &spec), 3),
        (workload("Job", "w", "parallelism: 5, completions: 2", &spec), 2),
        (workload("Job", "w", "suspend: true", &spec), 0),
        (object("v1", "ReplicationController", "w", &format!("spec: {{replicas: 2, {template}}}")), 2),
        (cron(""), 1),
        (cron("suspend: true"), 0),
    ] {
        assert_eq!(
            counts(&plan("3 1:taint=x:NoSchedule", std::slice::from_ref(&workload))),
            (expected, 0),
            "{workload}"
        );
    }
}

#[test]
fn names_and_places_are_the_same_in_every_run_and_names_do_not_repeat() {
    let names = || {
        plan("70", &[workload("Deployment", "web", "replicas: 3000", &cpu("1m"))])
            .pods
            .into_iter()
            .map(|planned| (planned.pod.meta.name.clone(), planned.placement))
    };
    assert!(names().eq(names()));
    assert_eq!(names().map(|(name, _)| name).collect::<std::collections::BTreeSet<_>>().len(), 3000);
}

#[test]
fn an_ordered_stateful_set_stops_at_its_first_pending_pod() {
    let ordered = plan("1", &[workload("StatefulSet", "db", "replicas: 5", &cpu("2"))]);
    assert_eq!(
        (counts(&ordered), ordered.workloads.first().unwrap().n_waiting, ordered.pods[2].pod.meta.name.as_str()),
        ((2, 1), 2, "db-2")
    );
    assert_eq!(
        counts(&plan("1", &[workload("StatefulSet", "db", "replicas: 5, podManagementPolicy: Parallel", &cpu("2"))])),
        (2, 3)
    );
}

#[test]
fn a_daemon_set_gets_a_pod_for_a_node_without_room() {
    let plan = plan("2 1:cpu=1", &[workload("DaemonSet", "agent", "", &cpu("2"))]);
    let message = "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) didn't satisfy plugin(s) [NodeAffinity]. \
        preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling.";
    assert_eq!(places(&plan), ["node-1", "node-2", message]);
}

#[test]
fn a_tainted_node_is_an_empty_domain_for_a_spread() {
    let web = workload("Deployment", "web", "replicas: 7", &format!("{}, {}", cpu("1m"), spread_by_host("web")));
    assert_eq!(counts(&plan("3 1:taint=x:NoSchedule", &[web])), (3, 4));
}

#[test]
fn pods_arrive_by_priority_and_then_in_the_order_of_the_input() {
    let urgent = pod("c", &format!("priorityClassName: high, {}", cpu("2")));
    let plan = plan("1", &[pod("a", &cpu("2")), pod("b", &cpu("2")), urgent, priority("high", 10)]);
    assert_eq!(plan.pods.iter().map(|planned| planned.placement.is_ok()).collect::<Vec<_>>(), [true, false, true]);
    assert!(plan.preempted.is_empty());
}

#[test]
fn a_pod_is_tried_again_once_the_pod_it_needs_is_placed() {
    let after = |name: &str, other: &str| {
        pod(
            &format!("{name}, labels: {{app: {name}}}"),
            &format!("{}, {}", cpu("1m"), required("podAffinity", other, "")),
        )
    };
    let places = places(&plan("9", &[after("a", "b"), after("b", "c"), pod("c, labels: {app: c}", &cpu("1m"))]));
    assert!(places[0].starts_with("node-") && places.iter().all(|place| *place == places[0]), "{places:?}");
}

#[test]
fn a_pending_pods_message_is_the_one_at_the_end() {
    let spec = format!("{}, {}", cpu("3"), required("podAffinity", "nobody", ""));
    assert!(places(&plan("1", &[pod("a", &spec), pod("b", &cpu("2"))]))[0].contains("1 Insufficient cpu"));
}

#[test]
fn a_dump_counts_each_pod_once_and_a_finished_pod_not_at_all() {
    let dump = [
        workload("Deployment", "web, uid: u", "replicas: 3", &cpu("1")),
        running("a", "node-1", "Running"),
        running("b", "gone", "Running"),
        running("c", "node-1", "Failed"),
    ];
    let plan = plan("1", &dump);
    assert_eq!((counts(&plan), plan.bound.len(), plan.nodes[0].usage[1].requested), ((1, 0), 2, 2000));
    assert!(plan.pods[0].pod.meta.name.starts_with("web-abc-"));
    assert!(plan.remarks.contains(&Remark::MissingNodes(vec!["gone".into()])));
}

#[test]
fn a_later_manifest_scales_a_running_workload_or_replaces_its_pods() {
    let over_dump = |settings, amount| {
        let dump = [
            workload("Deployment", "web, uid: u", "replicas: 2", &cpu("1")),
            running("a", "node-1", "Running"),
            running("b", "node-1", "Running"),
        ];
        let plan = plan("1", &[&dump[..], &[workload("Deployment", "web", settings, &cpu(amount))]].concat());
        (counts(&plan), plan.bound.len())
    };
    assert_eq!(over_dump("replicas: 3", "1"), ((1, 0), 2));
    assert_eq!(over_dump("replicas: 1", "1"), ((0, 0), 1));
    assert_eq!(over_dump("replicas: 2", "500m"), ((2, 0), 0));
    assert_eq!(over_dump("replicas: 2", "2"), ((1, 1), 1), "the second new pod has no room beside the last old one");
}

#[test]
fn a_victim_of_preemption_is_replaced_by_its_controller() {
    let urgent = pod("urgent", &format!("priorityClassName: high, {}", cpu("4")));
    let plan = plan("1 1:cpu=1", &[running("a", "node-1", "Running"), urgent, priority("high", 10)]);
    assert_eq!(
        (places(&plan), plan.preempted[0].victim.name.as_str()),
        (vec!["node-2".to_owned(), "node-1".to_owned()], "a")
    );
}

#[test]
fn a_budget_from_a_manifest_steers_preemption_while_it_allows_nothing() {
    let victim = |min_available| {
        let budget = object(
            "policy/v1",
            "PodDisruptionBudget",
            "b",
            &format!("spec: {{minAvailable: {min_available}, selector: {{matchLabels: {{app: web}}}}}}"),
        );
        let other = pod("other", &format!("nodeName: node-2, priorityClassName: mid, {}", cpu("1")));
        let urgent = pod("urgent", &format!("priorityClassName: high, {}", cpu("4")));
        plan("2", &[running("a", "node-1", "Running"), other, urgent, budget, priority("high", 10), priority("mid", 5)])
            .preempted[0]
            .victim
            .name
            .clone()
    };
    assert_eq!([victim("1"), victim("0%")], ["other", "a"]);
}

#[test]
fn an_autoscaler_raises_the_replicas_to_its_minimum() {
    let target = "scaleTargetRef: {apiVersion: apps/v1beta1, kind: Deployment, name: web}";
    let autoscaler = object(
        "autoscaling/v1",
        "HorizontalPodAutoscaler",
        "h",
        &format!("spec: {{minReplicas: 3, maxReplicas: 9, {target}}}"),
    );
    assert_eq!(counts(&plan("1", &[workload("Deployment", "web", "", &cpu("1m")), autoscaler])), (3, 0));
}

#[test]
fn a_template_that_names_its_node_answers_to_the_kubelet_alone() {
    let places = places(&plan(
        "1 1:taint=x:NoSchedule",
        &[workload("Deployment", "web", "replicas: 2", &format!("nodeName: node-2, {}", cpu("3")))],
    ));
    assert_eq!(
        places,
        ["node-2", "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) didn't match the requested node name."]
    );
}

#[test]
fn what_cannot_be_scheduled_faithfully_is_not_placed() {
    for (field, message) in [
        ("schedulingGates: [{name: a}, {name: b}]", "waiting for scheduling gates: [a b]"),
        ("workloadRef: {name: all}", "Plimsoll does not model the pod's workloadRef, and so does not place it"),
        ("schedulerName: mine", "no scheduler profile is named \"mine\""),
    ] {
        assert_eq!(places(&plan("1", &[pod("p", &format!("{field}, {}", cpu("1")))])), [message]);
    }
}

#[test]
fn too_many_pods_in_all_are_refused_before_any_is_made() {
    let input = input("1", &["a", "b"].map(|name| workload("Deployment", name, "replicas: 600000", &cpu("1"))));
    let error = plimsoll_plan::settle(&input, &Default::default(), &mut |_, _| {}).err().unwrap();
    assert!(error.message.contains("Deployment/b") && error.message.contains("limit of 1000000"), "{error:?}");
}

#[test]
fn applying_the_same_manifest_again_leaves_a_stuck_rollout_stuck() {
    let web = |name| workload("Deployment", name, "replicas: 1", &cpu("1"));
    let surge = running("b", "''", "Pending");
    let plan = plan("1:cpu=1", &[web("web, uid: u"), running("a", "node-1", "Running"), surge, web("web")]);
    assert_eq!((counts(&plan), plan.bound.len()), ((0, 1), 1));
}

#[test]
fn an_ordered_stateful_set_waits_for_a_pod_that_is_not_ready() {
    let owned = "db-0, uid: a, ownerReferences: [{kind: StatefulSet, name: db, controller: true}]";
    let body =
        format!("spec: {{nodeName: node-1, {}}}, status: {{conditions: [{{type: Ready, status: 'False'}}]}}", cpu("1"));
    let plan = plan(
        "1",
        &[workload("StatefulSet", "db, uid: u", "replicas: 3", &cpu("1")), object("v1", "Pod", owned, &body)],
    );
    assert_eq!((plan.pods.len(), plan.workloads.first().unwrap().n_waiting, plan.is_complete()), (0, 2, false));
}

#[test]
fn a_priority_class_is_learnt_from_a_dumped_pod_that_has_it() {
    let dumped = pod("a, uid: u", &format!("nodeName: gone, priorityClassName: high, priority: 9, {}", cpu("1")));
    assert_eq!(
        plan("1", &[dumped, pod("b", &format!("priorityClassName: high, {}", cpu("1")))]).pods[0].pod.priority(),
        9
    );
}

#[test]
fn a_pod_that_the_cluster_could_not_schedule_but_that_fits_here_is_pointed_out() {
    let status = "status: {conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: ports}]}";
    let dumped = |amount| object("v1", "Pod", "p, uid: u", &format!("spec: {{{}}}, {status}", cpu(amount)));
    let is_doubted = |amount| plan("1", &[dumped(amount)]).unjudged.iter().any(|it| it.doubt == Doubt::FitsOnlyHere);
    assert_eq!(["1", "9"].map(is_doubted), [true, false]);
}

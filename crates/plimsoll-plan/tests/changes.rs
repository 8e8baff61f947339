//! Rollouts, drains and failures in a plan.

use plimsoll_cluster::{Denial, DrainOptions, Obstacle, RolloutEnd};
use plimsoll_plan::{Plan, Settings, WhatIf, settle};

use crate::common::*;

fn after(nodes: &str, flags: &[&[String]], what_if: &WhatIf) -> Plan {
    let input = layers(nodes, flags);
    let settings = Settings::default();
    let mut settled = settle(&input, &settings, &mut |_, _| {}).unwrap();
    settled.disrupt(what_if, &mut |_, _| {}).unwrap();
    settled.plan()
}

/// How the first rollout ends, with its updated and old pods.
fn end(plan: &Plan) -> String {
    let Some(rollout) = plan.rollouts.first() else { return "none".into() };
    let end = match &rollout.end {
        RolloutEnd::Stuck(Obstacle::Pending(..)) => "Pending".into(),
        RolloutEnd::Stuck(Obstacle::Refused(_)) => "Refused".into(),
        other => format!("{other:?}"),
    };
    format!("{end} {} {}", rollout.n_updated, rollout.n_old)
}

fn version(spec: &str, version: u32) -> String {
    spec.replace("name: main", &format!("name: main, env: [{{name: V, value: v{version}}}]"))
}

/// Only the environment changes.
fn update(nodes: &str, others: &[String], kind: &str, settings: &str, spec: &str) -> Plan {
    let old = workload(kind, "web", settings, &version(spec, 1));
    let new = workload(kind, "web", settings, &version(spec, 2));
    after(nodes, &[&[others, &[old]].concat(), &[new]], &WhatIf::default())
}

fn draining(node: &str) -> WhatIf {
    WhatIf { drain: vec![node.parse().unwrap()], ..WhatIf::default() }
}

#[test]
fn a_rollout_without_room_goes_on_only_if_an_old_pod_may_go_first() {
    for (strategy, expected) in [
        (strategy("1", "0"), "Pending 0 4"),
        (strategy("25%", "24%"), "Pending 0 4"),
        (strategy("25%", "25%"), "Complete 4 0"),
        (strategy("0", "1%"), "Complete 4 0"),
        ("strategy: {type: Recreate}".into(), "Complete 4 0"),
        ("paused: true".into(), "Paused 0 4"),
    ] {
        let plan = update("1", &[], "Deployment", &format!("replicas: 4, {strategy}"), &cpu("1"));
        assert_eq!((end(&plan), plan.is_complete()), (expected.into(), !expected.starts_with("Pending")), "{strategy}");
    }
}

#[test]
fn a_quota_sticks_a_rollout_with_no_pod_pending() {
    let plan = update("3", &[quota("pods: 3")], "Deployment", "replicas: 3", &cpu("1"));
    assert_eq!((end(&plan), counts(&plan), plan.is_complete()), ("Refused 0 3".into(), (3, 0), false));
    assert_eq!(end(&update("3", &[quota("pods: 4")], "Deployment", "replicas: 3", &cpu("1"))), "Complete 3 0");
}

#[test]
fn a_quota_that_comes_with_the_update_does_not_hold_for_the_earlier_pods() {
    let old = workload("Deployment", "web", "replicas: 3", &cpu("1"));
    let new = workload("Deployment", "web", "replicas: 3", &cpu("2"));
    assert_eq!(end(&after("3", &[&[old], &[new, quota("pods: 1")]], &WhatIf::default())), "Refused 0 3");
}

#[test]
fn a_stateful_set_updates_from_the_last_down_to_its_partition() {
    let with = |strategy| {
        end(&update("2", &[], "StatefulSet", &format!("replicas: 5, updateStrategy: {strategy}"), &cpu("1")))
    };
    assert_eq!(
        ["{}", "{rollingUpdate: {partition: 3}}", "{type: OnDelete}"].map(with),
        ["Complete 5 0", "Partitioned 2 3", "OnDelete 0 5"]
    );
    let old = workload("StatefulSet", "db", "replicas: 3", &cpu("1"));
    let new = workload("StatefulSet", "db", "replicas: 3", &cpu("2"));
    let plan = after("1", &[&[old], &[new]], &WhatIf::default());
    let pending = plan.pods.iter().find(|planned| planned.placement.is_err()).unwrap();
    assert_eq!((end(&plan), pending.pod.meta.name.as_str()), ("Pending 1 1".into(), "db-1"));
}

#[test]
fn a_daemon_set_with_a_host_port_cannot_surge() {
    let spec = "containers: [{name: main, ports: [{containerPort: 80, hostPort: 80}]}]";
    let surge = "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}";
    assert_eq!(end(&update("3", &[], "DaemonSet", "", spec)), "Complete 3 0");
    assert_eq!(end(&update("3", &[], "DaemonSet", surge, spec)), "Pending 0 3");
    assert_eq!(end(&update("3", &[], "DaemonSet", surge, &cpu("1"))), "Complete 3 0");
}

#[test]
fn a_surge_preempts_and_the_victim_returns_when_the_old_pod_has_gone() {
    let others = [priority("high", 9), workload("Deployment", "batch", "", &cpu("2"))];
    let plan = update("1", &others, "Deployment", "", &format!("priorityClassName: high, {}", cpu("2")));
    assert_eq!((end(&plan), plan.preempted.len(), counts(&plan)), ("Complete 1 0".into(), 1, (2, 0)));
    assert_eq!(plan.rollouts[0].preempted, [plan.preempted[0].victim.clone()]);
}

#[test]
fn a_spread_that_counts_old_pods_can_end_up_broken() {
    let skews = |more: &str| {
        let spread = spread_by_host("web").replace("maxSkew", &format!("{more} maxSkew"));
        let broken = (2..12).filter(|replicas| {
            let settings = format!("replicas: {replicas}, {}", strategy("1", "0"));
            let plan = update("1:cpu=64 2", &[], "Deployment", &settings, &format!("{}, {spread}", cpu("100m")));
            plan.rollouts[0].skews.iter().any(|broken| broken.skew > 1)
        });
        broken.count()
    };
    assert!(skews("") > 0);
    assert_eq!(skews("matchLabelKeys: [pod-template-hash],"), 0);
}

#[test]
fn the_same_manifest_is_no_rollout_and_one_within_a_flag_only_replaces() {
    let small = workload("Deployment", "web", "", &cpu("1"));
    let large = workload("Deployment", "web", "", &cpu("3"));
    let none = WhatIf::default();
    assert_eq!(end(&after("1", &[std::slice::from_ref(&large); 2], &none)), "none");
    assert_eq!(end(&after("1", &[&[small, large]], &none)), "none");
}

#[test]
fn a_rollback_keeps_the_pods_that_are_left() {
    let good = [workload("Deployment", "web", "replicas: 4", &cpu("1"))];
    let bad = [workload("Deployment", "web", "replicas: 4", &cpu("9"))];
    let names = |plan: Plan| Vec::from_iter(plan.pods.iter().map(|planned| planned.pod.meta.name.clone()));
    let before = names(after("2", &[&good], &WhatIf::default()));
    let plan = after("2", &[&good, &bad, &good], &WhatIf::default());
    assert_eq!(end(&plan), "Complete 4 0");
    assert_eq!(names(plan).iter().filter(|name| before.contains(name)).count(), 3);
}

#[test]
fn a_manifest_without_replicas_leaves_the_size_of_a_running_workload() {
    let dump = workload("Deployment", "web, uid: u", "replicas: 3", &cpu("1"));
    let new = workload("Deployment", "web", "", &cpu("2"));
    assert_eq!(end(&after("3", &[&[dump], &[new]], &WhatIf::default())), "Complete 3 0");
}

#[test]
fn a_new_selector_is_refused() {
    let old = workload("Deployment", "web", "", &cpu("1"));
    let plan = after("1", &[std::slice::from_ref(&old), &[old.replace("app: web", "app: site")]], &WhatIf::default());
    assert!(plan.refusals[0].rejection.to_string().contains("immutable") && !plan.is_complete());
}

#[test]
fn a_drain_waits_for_each_replacement_and_stops_where_one_has_no_room() {
    let dump =
        [running("a", "node-1", "Running"), running("b", "node-1", "Running"), running("c", "node-1", "Running")];
    let with = |nodes, limit| {
        let plan = after(nodes, &[&dump, &[budget("b", "web", limit)]], &draining("node-1"));
        (plan.disruptions[0].moves.len(), plan.disruptions[0].blockers.len(), counts(&plan), plan.is_complete())
    };
    assert_eq!(with("2", "maxUnavailable: 1"), (3, 0, (3, 0), true));
    assert_eq!(with("1 1:cpu=1", "maxUnavailable: 1"), (2, 1, (1, 1), false));
    assert_eq!(with("2", "minAvailable: 3"), (0, 3, (0, 0), false));
    assert_eq!(with("2", "minAvailable: 67%"), (0, 3, (0, 0), false));
    assert_eq!(with("2", "minAvailable: 66%"), (3, 0, (3, 0), true));
}

#[test]
fn a_bare_pod_or_an_empty_dir_keeps_kubectl_from_evicting_anything() {
    let objects = [
        running("a", "node-1", "Running"),
        running("b", "node-1", "Running").replace("nodeName", "volumes: [{name: v, emptyDir: {}}], nodeName"),
        pod("bare", &format!("nodeName: node-1, {}", cpu("1m"))),
        workload("DaemonSet", "agent", "", &cpu("1m")),
    ];
    let with = |force, delete_emptydir_data| {
        let what_if = WhatIf { options: DrainOptions { force, delete_emptydir_data }, ..draining("node-1") };
        let drain = after("2", &[&objects], &what_if).disruptions.remove(0);
        (drain.moves.len(), Vec::from_iter(drain.blockers.into_iter().map(|(_, denial)| denial)))
    };
    assert_eq!(with(false, false), (0, vec![Denial::EmptyDir, Denial::Bare]));
    assert_eq!(with(true, false), (0, vec![Denial::EmptyDir]));
    assert_eq!(with(true, true), (3, vec![]));
}

#[test]
fn a_pod_with_a_local_volume_is_evicted_and_stays_pending() {
    let objects = database(1, "rancher.io/local-path");
    let node = places(&plan("2", &objects)).remove(0);
    let plan = after("2", &[&objects], &draining(&node));
    assert!(plan.disruptions[0].blockers.is_empty() && places(&plan)[0].contains("PersistentVolume's node affinity"));
}

#[test]
fn a_pool_is_replaced_without_a_pod_moving_twice() {
    let dump = [running("a", "old-1", "Running"), running("b", "old-2", "Running")];
    let plan = after("2:name=old,label=pool=old,cpu=64 1:name=new", &[&dump], &draining("pool=old"));
    let n_moves = Vec::from_iter(plan.disruptions.iter().map(|disruption| disruption.moves.len()));
    assert_eq!((places(&plan), n_moves), (vec!["new-1".to_owned(); 2], vec![1, 1]));
}

#[test]
fn a_failure_asks_no_budget_and_takes_daemons_and_bare_pods_with_it() {
    let objects = [
        running("a", "node-1", "Running"),
        budget("b", "web", "minAvailable: 1"),
        pod("bare", &format!("nodeName: node-3, {}", cpu("1m"))),
        workload("DaemonSet", "agent", "", &cpu("1m")),
    ];
    let fail = vec!["topology.kubernetes.io/zone=a".parse().unwrap()];
    let plan = after("4:zones=a+b", &[&objects], &WhatIf { fail, ..WhatIf::default() });
    assert_eq!((plan.nodes.len(), counts(&plan), plan.n_lost(), plan.is_complete()), (4, (3, 0), 1, false));
    let delete = vec!["topology.kubernetes.io/zone=a".parse().unwrap()];
    let plan = after("4:zones=a+b", &[&objects], &WhatIf { delete, ..WhatIf::default() });
    assert_eq!((plan.nodes.len(), counts(&plan), plan.n_lost(), plan.is_complete()), (2, (3, 0), 1, false));
}

#[test]
fn a_node_that_is_not_there_is_an_error_that_lists_those_that_are() {
    let input = input("2", &[pod("p", &cpu("1"))]);
    let settings = Settings::default();
    let error =
        settle(&input, &settings, &mut |_, _| {}).unwrap().disrupt(&draining("nod-1"), &mut |_, _| {}).unwrap_err();
    assert_eq!(
        (error.message.as_str(), error.help.as_deref()),
        ("there is no node nod-1", Some("there are node-1, node-2"))
    );
}

#[test]
fn a_sidecar_that_was_injected_is_counted_in_the_new_pods() {
    let proxy = "containers: [{name: proxy, resources: {requests: {cpu: 2}}}, ";
    let dump = workload("Deployment", "web, uid: u", "", &version(&cpu("1"), 1));
    let new = workload("Deployment", "web", "", &version(&cpu("1"), 2));
    let with = |pod| end(&after("1", &[&[dump.clone(), pod], std::slice::from_ref(&new)], &WhatIf::default()));
    let pod = running("a", "node-1", "Running");
    assert_eq!([pod.replace("containers: [", proxy), pod].map(with), ["Pending 0 1", "Complete 1 0"]);
}

#[test]
fn a_quantity_is_a_change_only_if_its_amount_is() {
    let with = |size| {
        workload(
            "Deployment",
            "web",
            "",
            &format!("{}, volumes: [{{name: v, emptyDir: {{sizeLimit: {size}}}}}]", cpu("1")),
        )
    };
    let to = |size| end(&after("1", &[&[with("1Gi")], &[with(size)]], &WhatIf::default()));
    assert_eq!(["1024Mi", "2Gi"].map(to), ["none", "Complete 1 0"]);
}

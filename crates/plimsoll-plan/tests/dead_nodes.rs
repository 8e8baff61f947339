//! Nodes that do not answer, pods that do not go, and volumes that one node holds.

use plimsoll_cluster::{Denial, Doubt, Stall};
use plimsoll_model::Check;
use plimsoll_plan::{Outcome, Plan, WhatIf};

use crate::common::dump::*;
use crate::common::*;

fn stalls(plan: &Plan) -> Vec<Stall> {
    plan.stalled.iter().map(|stalled| stalled.stall.clone()).collect()
}

/// The plan in which the node of a workload's only pod fails.
fn after_losing_its_node(workload: String) -> Plan {
    let objects = [workload];
    let node = places(&plan("2", &objects)).remove(0);
    plan_of("2", &[&objects], &failing(&[&node]))
}

fn on(node: &str) -> String {
    format!("nodeName: {node}, {}", cpu("1"))
}

#[test]
fn a_stateful_set_makes_no_second_pod_until_the_node_is_deleted() {
    let objects = [workload("StatefulSet", "db", "", &cpu("1"))];
    let failed = plan_of("2", &[&objects], &failing(&["node-1"]));
    assert_eq!(stalls(&failed), [Stall::TerminatingOnUnreachableNode]);
    assert!(counts(&failed) == (0, 0) && !failed.is_complete());
    let deleted = plan_of("2", &[&objects], &WhatIf { delete: failing(&["node-1"]).fail, ..WhatIf::default() });
    assert!(places(&deleted) == ["node-2"] && deleted.is_complete());
}

#[test]
fn a_pod_that_tolerates_a_lost_node_for_ever_is_not_replaced() {
    for (seconds, is_replaced) in [("", false), ("tolerationSeconds: 9000", true)] {
        let toleration =
            format!("{{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, {seconds}}}");
        let web = workload("Deployment", "web", "", &format!("{}, tolerations: [{toleration}]", cpu("1")));
        assert_eq!(after_losing_its_node(web).is_complete(), is_replaced);
    }
}

#[test]
fn a_job_that_awaits_termination_is_not_replaced() {
    for (settings, is_replaced) in [("", true), ("podReplacementPolicy: Failed", false)] {
        let job = workload("Job", "j", settings, &format!("restartPolicy: Never, {}", cpu("1")));
        assert_eq!(after_losing_its_node(job).is_complete(), is_replaced);
    }
}

#[test]
fn nothing_is_evicted_where_most_of_a_small_zone_fails() {
    let web = [workload("Deployment", "web", "replicas: 4", &cpu("100m"))];
    assert!(plan_of("4", &[&web], &failing(&["node-1", "node-2"])).is_complete());
    let most = plan_of("4", &[&web], &failing(&["node-1", "node-2", "node-3"]));
    assert_eq!(stalls(&most), [const { Stall::UnreachableNode }; 3]);
    assert!(plan_of("3:zones=a 1:zones=b", &[&web], &failing(&["topology.kubernetes.io/zone=a"])).is_complete());
}

#[test]
fn a_daemon_set_lacks_nothing_for_a_lost_node_whatever_it_tolerates() {
    for tolerations in ["[]", "[{operator: Exists}]"] {
        let agent = workload("DaemonSet", "agent", "", &format!("{}, tolerations: {tolerations}", cpu("1")));
        assert!(plan_of("3", &[&[agent]], &failing(&["node-1"])).is_complete());
    }
    let only_pods = [node("a", "Unknown", ""), node("b", "True", ""), pod_of("DaemonSet/agent", "p", &on("a"))];
    let plan = plan_of("", &[&only_pods], &WhatIf::default());
    assert!(plan.is_complete() && plan.pods.is_empty());
}

#[test]
fn a_recreate_rollout_waits_for_a_pod_on_a_lost_node() {
    for (strategy, sticks) in [("Recreate", true), ("RollingUpdate", false)] {
        let settings = format!("strategy: {{type: {strategy}}}");
        let dump = [
            node("a", "Unknown", ""),
            node("b", "True", ""),
            workload("Deployment", "web, uid: u", &settings, &cpu("1")),
            pod_of("Deployment/web", "p", &on("a")),
        ];
        let update = [workload("Deployment", "web", &settings, &cpu("2"))];
        assert_eq!(is_stuck(&plan_of("", &[&dump, &update], &WhatIf::default())), sticks);
        if sticks {
            assert_eq!(kinds_of(&explain_in("Deployment/web", "", &[&dump, &update]).fixes), ["FenceNodes"]);
        }
    }
}

#[test]
fn a_daemon_sets_rollout_passes_a_lost_node_with_a_larger_max_unavailable() {
    let dump = [
        node("a", "Unknown", ""),
        node("b", "True", ""),
        workload("DaemonSet", "agent, uid: u", "", &cpu("1")),
        pod_of("DaemonSet/agent", "p", &format!("tolerations: [{{operator: Exists, effect: NoExecute}}], {}", on("a"))),
        pod_of("DaemonSet/agent", "q", &on("b")),
    ];
    let update = |settings| [workload("DaemonSet", "agent", settings, &cpu("2"))];
    assert!(is_stuck(&plan_of("", &[&dump, &update("")], &WhatIf::default())));
    assert!(
        plan_of("", &[&dump, &update("updateStrategy: {rollingUpdate: {maxUnavailable: 2}}")], &WhatIf::default())
            .is_complete()
    );
    let fixes = explain_in("DaemonSet/agent", "", &[&dump, &update("")]).fixes;
    assert_eq!(kinds_of(&fixes), ["FenceNodes", "RaiseMaxUnavailable"]);
}

#[test]
fn a_pod_long_past_its_deletion_time_is_stuck_and_one_within_it_goes() {
    let finalizer = "'2026-01-01T11:59:59Z', deletionGracePeriodSeconds: 0, finalizers: [example.com/hold]";
    for (deletion, stall) in [
        ("'2026-01-01T12:00:20Z'", None),
        ("'2026-01-01T11:00:00Z'", Some(Stall::Overdue)),
        (finalizer, Some(Stall::Finalizer("example.com/hold".into()))),
    ] {
        let pod = pod_of("StatefulSet/db", &format!("db-0, deletionTimestamp: {deletion}"), &on("node-1"));
        let dump = [snapshot(""), workload("StatefulSet", "db, uid: u", "", &cpu("1")), pod];
        let plan = plan_of("2", &[&dump], &draining("node-1"));
        let blockers = Vec::from_iter(plan.disruptions[0].blockers.iter().map(|(_, denial)| denial.clone()));
        assert_eq!(blockers, Vec::from_iter(stall.clone().map(Denial::StaysTerminating)));
        assert_eq!(counts(&plan).0, usize::from(stall.is_none()));
        if stall.is_some() {
            let answer = explain_in("Pod/db-0", "2", &[&dump]);
            assert!(matches!(answer.outcome, Outcome::Stalled(_)));
            assert_eq!(kinds_of(&answer.fixes), ["ForceDelete"]);
        }
    }
}

#[test]
fn a_finished_pod_that_a_finalizer_holds_blocks_a_drain_and_no_rollout_but_a_stateful_sets() {
    let deletion =
        "deletionTimestamp: '2026-01-01T11:59:59Z', deletionGracePeriodSeconds: 0, finalizers: [a.test/hold]";
    for (kind, settings, is_replaced) in
        [("StatefulSet", "", false), ("Deployment", "strategy: {type: Recreate},", true)]
    {
        let pod =
            pod_of(&format!("{kind}/db"), &format!("db-0, {deletion}"), &on("node-1")).replace("Running", "Failed");
        let dump = [snapshot(""), workload(kind, "db, uid: u", settings, &cpu("1")), pod];
        let drained = plan_of("2", &[&dump], &draining("node-1"));
        let blockers = Vec::from_iter(drained.disruptions[0].blockers.iter().map(|(_, denial)| denial.clone()));
        assert_eq!(blockers, [Denial::StaysTerminating(Stall::Finalizer("a.test/hold".into()))], "{kind}");
        let updated = plan_of("2", &[&dump, &[workload(kind, "db", settings, &cpu("2"))]], &WhatIf::default());
        assert_eq!(updated.is_complete(), is_replaced, "{kind}");
    }
}

#[test]
fn a_no_execute_taint_asks_no_budget_and_ends_a_bare_pod() {
    let bare = object("v1", "Pod", "bare, uid: u", &format!("spec: {{{}}}", on("a")));
    let dump = [
        node("a", "True", "taints: [{key: retire, effect: NoExecute}]"),
        node("b", "True", ""),
        pod_of("Deployment/web", "p", &on("a")),
        budget("b", "web", "minAvailable: 1"),
        bare,
    ];
    let plan = plan_of("", &[&dump], &WhatIf::default());
    assert!(places(&plan) == ["b"] && plan.n_lost() == 1 && !plan.is_complete());
}

fn wiki(driver: &str, mode: &str, settings: &str, request: &str) -> Vec<String> {
    let claim =
        format!("spec: {{storageClassName: c, accessModes: [{mode}], resources: {{requests: {{storage: 1Gi}}}}}}");
    let volume = "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]";
    let mut objects = vec![
        object("storage.k8s.io/v1", "StorageClass", "c", "provisioner: disk.csi.example.com"),
        object("v1", "PersistentVolumeClaim", "data", &claim),
        workload("Deployment", "wiki", settings, &format!("{volume}, {}", cpu(request))),
    ];
    if !driver.is_empty() {
        objects.push(object("storage.k8s.io/v1", "CSIDriver", "disk.csi.example.com", &format!("spec: {{{driver}}}")));
    }
    objects
}

#[test]
fn only_a_volume_that_attaches_to_one_node_keeps_a_second_replica_from_starting() {
    let n_stalled =
        |driver, mode| plan_of("2", &[&wiki(driver, mode, "replicas: 2", "3")], &WhatIf::default()).stalled.len();
    assert_eq!(n_stalled("attachRequired: true", "ReadWriteOnce"), 1);
    assert_eq!(n_stalled("attachRequired: false", "ReadWriteOnce"), 0);
    assert_eq!(n_stalled("attachRequired: true", "ReadWriteMany"), 0);
    let unknown = plan_of("2", &[&wiki("", "ReadWriteOnce", "replicas: 2", "3")], &WhatIf::default());
    assert_eq!(doubts(&unknown), [Doubt::Attachment("data".into())]);
}

#[test]
fn a_volume_moves_with_a_drain_and_stays_with_a_lost_node() {
    let objects = wiki("attachRequired: true", "ReadWriteOnce", "", "3");
    assert!(plan_of("2", &[&objects], &draining("node-1")).is_complete());
    let failed = plan_of("2", &[&objects], &failing(&["node-1"]));
    assert!(stalls(&failed).contains(&Stall::MultiAttach { claim: "data".into(), attached_to: "node-1".into() }));
    let findings = check_of(Check::Rollout, "2", &objects).findings;
    assert_eq!(kinds_of(&findings[0].fixes), ["NoSurge", "Recreate"]);
}

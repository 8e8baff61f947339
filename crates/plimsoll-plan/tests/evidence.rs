//! What a dump reports, what it shows that admission does, and what it lacks.

use plimsoll_cluster::{BudgetFault, Denial, Doubt, Rejection, Remark};
use plimsoll_model::{Check, Pod};
use plimsoll_plan::{Plan, WhatIf};

use crate::common::dump::*;
use crate::common::*;

fn with_status(object: String, status: &str) -> String {
    format!("{}, status: {{{status}}}}}", object.strip_suffix('}').unwrap())
}

fn image(name: &str) -> String {
    format!("containers: [{{name: main, image: '{name}'}}]")
}

fn refused_web(spec: &str) -> String {
    let condition = "conditions: [{type: ReplicaFailure, status: 'True', reason: FailedCreate, message: forbidden}]";
    with_status(workload("Deployment", "web, uid: u", "", spec), condition)
}

fn messages(plan: &Plan) -> Vec<String> {
    plan.refusals.iter().map(|refusal| refusal.rejection.to_string()).collect()
}

#[test]
fn a_replica_failure_stands_until_a_change_may_have_cured_it() {
    let spec = |account: &str, tag: &str| format!("serviceAccountName: {account}, {}", image(tag));
    let dump = [refused_web(&spec("wbe", "a:1"))];
    assert_eq!(messages(&plan_of("1", &[&dump], &WhatIf::default())), ["forbidden"]);
    let before = Doubt::RefusedBefore("forbidden".into());
    let new_image =
        plan_of("1", &[&dump, &[workload("Deployment", "web", "", &spec("wbe", "a:2"))]], &WhatIf::default());
    assert!(messages(&new_image) == ["forbidden"] && doubts(&new_image).contains(&before));
    for cure in [workload("Deployment", "web", "", &spec("web", "a:1")), object("v1", "ServiceAccount", "wbe", "")] {
        let plan = plan_of("1", &[&dump, &[cure]], &WhatIf::default());
        assert!(plan.is_complete() && doubts(&plan).contains(&before));
    }
}

#[test]
fn a_replica_failure_that_the_model_explains_keeps_its_words_and_has_a_fix() {
    let dump = [snapshot("PriorityClass"), refused_web(&format!("priorityClassName: gold, {}", cpu("1")))];
    assert_eq!(messages(&plan_of("1", &[&dump], &WhatIf::default())), ["forbidden"]);
    assert_eq!(kinds_of(&explain_in("Deployment/web", "1", &[&dump]).fixes), ["CreateMissing"]);
}

#[test]
fn a_scheduler_that_has_left_a_pod_untouched_places_none() {
    let waiting = |time: &str| {
        let meta = format!("p, creationTimestamp: '2026-01-01T{time}Z'");
        object("v1", "Pod", &meta, &format!("spec: {{schedulerName: plimsoll, {}}}", cpu("1")))
    };
    let new = |name| pod(name, &format!("schedulerName: {name}, {}", cpu("1")));
    for (time, n_pending) in [("11:59:50", 0), ("11:50:00", 2)] {
        let objects = [snapshot(""), waiting(time), new("plimsoll"), new("default-scheduler")];
        assert_eq!(counts(&plan_of("1", &[&objects], &WhatIf::default())), (3 - n_pending, n_pending));
    }
}

#[test]
fn an_idle_cron_job_is_tried_only_by_check_and_explain() {
    let job = format!("jobTemplate: {{spec: {{template: {{spec: {{restartPolicy: Never, {}}}}}}}}}", cpu("9"));
    let dump = [object("batch/v1", "CronJob", "nightly, uid: u", &format!("spec: {{schedule: '@daily', {job}}}"))];
    assert!(plan_of("1", &[&dump], &WhatIf::default()).is_complete());
    assert_eq!(check_of(Check::Rollout, "1", &dump).findings[0].subject.kind, "CronJob");
    assert_eq!(explain_in("CronJob/nightly", "1", &[&dump]).n_stuck, 1);
}

fn web_with_finished_job(limit: &str, job_node: &str) -> Vec<String> {
    let finished = pod_of("Job/migrate", "done", &format!("nodeName: {job_node}, {}", cpu("1")));
    vec![
        workload("Deployment", "web", "replicas: 2", &cpu("3")),
        finished.replace("app: migrate", "app: web, job-name: migrate").replace("Running", "Succeeded"),
        budget("b", "web", limit),
    ]
}

#[test]
fn a_finished_pod_of_a_job_breaks_a_budget_that_needs_sizes_until_it_is_drained() {
    let blockers = |limit, job_node| {
        let mut plan = plan_of("3", &[&web_with_finished_job(limit, job_node)], &draining("node-1"));
        plan.disruptions.remove(0).blockers
    };
    let [(_, Denial::BrokenBudget { fault, .. })] = &blockers("maxUnavailable: 1", "node-3")[..] else { panic!() };
    assert!(matches!(&**fault, BudgetFault::NoScale { pod, .. } if pod.meta.name == "done"));
    assert!(blockers("minAvailable: 1", "node-3").is_empty());
    assert!(blockers("maxUnavailable: 1", "node-1").is_empty());
    let findings = check_of(Check::Drain, "3", &web_with_finished_job("maxUnavailable: 1", "node-3")).findings;
    assert_eq!(kinds_of(&findings[0].fixes), ["DeleteFinishedPods", "NarrowSelector", "StateMinimum"]);
}

#[test]
fn a_budget_whose_sync_has_failed_allows_nothing() {
    let condition = "{type: DisruptionAllowed, status: 'False', reason: SyncFailed, message: no scale}";
    let status = format!("disruptionsAllowed: 0, conditions: [{condition}]");
    let pods = ["node-1", "node-2"].map(|node| pod_of("Cluster/db", node, &format!("nodeName: {node}, {}", cpu("1"))));
    let dump = [&pods[..], &[with_status(budget("b, uid: u", "db", "maxUnavailable: 1"), &status)]].concat();
    let plan = plan_of("2", &[&dump], &draining("node-1"));
    assert!(matches!(plan.disruptions[0].blockers[..], [(_, Denial::BrokenBudget { .. })]));
}

/// A Deployment whose template asks for 1 CPU, and whose running pod has `actual`.
fn running_with(actual: &str, labels: &str) -> [String; 3] {
    let set = workload("ReplicaSet", "web-abc, uid: u", "", &cpu("1"))
        .replace("app: web-abc", "app: web, pod-template-hash: abc")
        .replace("uid: u", "uid: u, ownerReferences: [{kind: Deployment, name: web, controller: true}]");
    let running = pod_of("Deployment/web", "p", &format!("nodeName: node-1, {actual}"));
    let running = running.replace("labels: {", &format!("labels: {{{labels}"));
    [workload("Deployment", "web, uid: u", "", &cpu("1")), set, running]
}

/// The new pod of that Deployment's rollout to this template.
fn after_rollout(actual: &str, labels: &str, new: &str) -> (Pod, Vec<Doubt>) {
    let dump = running_with(actual, labels);
    let plan = plan_of("2:label=pool=a", &[&dump, &[workload("Deployment", "web", "", new)]], &WhatIf::default());
    (Pod::clone(&plan.pods[0].pod), doubts(&plan))
}

#[test]
fn what_a_running_pod_has_beyond_its_template_goes_to_the_new_one() {
    let container = "containers: [{name: main, resources: {requests: {cpu: 1, memory: 1Gi}}}]";
    let more = "nodeSelector: {pool: a}, tolerations: [{key: k, operator: Exists}], volumes: [{name: v, emptyDir: {}}]";
    let (pod, doubts) = after_rollout(&format!("{container}, {more}"), "mesh: 'on', ", &cpu("2"));
    assert_eq!((pod.spec.requests().amount("cpu"), pod.spec.requests().amount("memory")), (2000, 1 << 30));
    assert!(pod.spec.node_selector.get("pool").is_some() && pod.meta.labels.get("mesh").is_some());
    assert!(pod.spec.has_empty_dir && pod.spec.tolerations.iter().any(|toleration| toleration.key == "k"));
    assert_eq!(doubts, []);
}

#[test]
fn a_rewritten_request_carries_over_unless_the_update_changes_it() {
    let (pod, doubts) = after_rollout(&cpu("250m"), "", &cpu("1").replace("main", "main, image: new"));
    assert_eq!((pod.spec.requests().amount("cpu"), doubts), (250, vec![]));
    let (pod, doubts) = after_rollout(&cpu("250m"), "", &cpu("2"));
    assert_eq!((pod.spec.requests().amount("cpu"), doubts), (2000, vec![Doubt::ResourcesRewritten("main".into())]));
}

#[test]
fn no_fix_lowers_a_request_that_something_rewrites() {
    let scaled = [workload("Deployment", "web", "replicas: 3,", &cpu("1"))];
    let fixes = |actual| {
        kinds_of(&explain_in("Deployment/web", "1:cpu=2500m", &[&running_with(&cpu(actual), ""), &scaled]).fixes)
    };
    assert!(fixes("1").iter().any(|fix| fix.contains("LowerRequest")));
    assert_eq!(fixes("2"), ["AddNodes"]);
}

#[test]
fn a_namespaces_annotations_select_nodes_and_tolerate_taints() {
    let annotations = r#"{scheduler.alpha.kubernetes.io/node-selector: pool=b,
        scheduler.alpha.kubernetes.io/defaultTolerations: '[{"key": "own", "operator": "Exists"}]'}"#;
    let namespace = object("v1", "Namespace", &format!("default, annotations: {annotations}"), "");
    let other_pool = pod("q", &format!("nodeSelector: {{pool: a}}, {}", cpu("1")));
    let plan = plan("1 1:label=pool=b,taint=own=x:NoSchedule", &[namespace, pod("p", &cpu("1")), other_pool]);
    assert_eq!(places(&plan), ["node-2"]);
    assert_eq!(*plan.refusals[0].rejection, Rejection::NamespaceSelector);
}

#[test]
fn what_a_snapshot_lacks_is_missing_and_what_other_input_lacks_is_unjudged() {
    let claim = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";
    let volume =
        |class| format!("volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {{spec: {{{class}{claim}}}}}}}}}]");
    for (kind, spec, doubt) in [
        ("PriorityClass", "priorityClassName: gold".into(), Doubt::PriorityClass("gold".into())),
        ("ServiceAccount", "serviceAccountName: robot".into(), Doubt::ServiceAccount("robot".into())),
        ("StorageClass", volume("storageClassName: fast, "), Doubt::StorageClass("fast".into())),
        ("StorageClass", volume(""), Doubt::DefaultStorageClass),
    ] {
        let pod = pod("p", &format!("{spec}, {}", image("a")));
        let partial = plan("1", &[snapshot("Pod"), pod.clone()]);
        assert!(partial.is_complete() && doubts(&partial) == [doubt], "{spec}");
        let full = plan("1", &[snapshot(kind), pod]);
        assert!(!full.is_complete() && full.unjudged.is_empty(), "{spec}");
    }
}

#[test]
fn a_rollback_keeps_the_pods_of_its_controller_revision() {
    let revision = |hash: &str, number: u32, tag: &str| {
        let owner = "ownerReferences: [{kind: DaemonSet, name: agent, controller: true}]";
        let meta = format!("agent-{hash}, uid: u, labels: {{controller-revision-hash: {hash}}}, {owner}");
        let template = format!("{{metadata: {{labels: {{app: agent}}}}, spec: {{{}}}}}", image(tag));
        object(
            "apps/v1",
            "ControllerRevision",
            &meta,
            &format!("revision: {number}, data: {{spec: {{template: {template}}}}}"),
        )
    };
    let running = |node: &str, hash: &str, tag: &str| {
        let pod = pod_of("DaemonSet/agent", node, &format!("nodeName: {node}, {}", image(tag)));
        pod.replace("labels: {", &format!("labels: {{controller-revision-hash: {hash}, "))
    };
    let on_delete = "updateStrategy: {type: OnDelete}";
    let dump = [
        workload("DaemonSet", "agent, uid: u", on_delete, &image("a:2")),
        revision("old", 1, "a:1"),
        revision("new", 2, "a:2"),
        running("node-1", "old", "a:1"),
        running("node-2", "old", "a:1"),
        running("node-3", "new", "a:2"),
    ];
    let plan = plan_of("3", &[&dump, &[workload("DaemonSet", "agent", "", &image("a:1"))]], &WhatIf::default());
    assert!(places(&plan) == ["node-3"] && plan.is_complete());
}

#[test]
fn a_stateful_set_replaces_several_pods_at_once_unless_the_cluster_drops_the_field() {
    let settings = "replicas: 3, podManagementPolicy: Parallel, updateStrategy: {rollingUpdate: {maxUnavailable: 2}}";
    let first = workload("StatefulSet", "db", settings, &cpu("1"));
    let update = [workload("StatefulSet", "db", settings, &cpu("9"))];
    for (release, expected) in [("1.36", (2, 1)), ("1.37", (1, 2))] {
        let profiles = plimsoll_scheduler::Profiles::default().with_release(release.parse().unwrap());
        let settings = plimsoll_plan::Settings { profiles, ..Default::default() };
        let input = layers("3", &[std::slice::from_ref(&first), &update]);
        assert_eq!(counts(&plimsoll_plan::settle(&input, &settings, &mut |_, _| {}).unwrap().plan()), expected);
    }
    let stored = "replicas: 0, updateStrategy: {rollingUpdate: {partition: 0}}";
    let plan = plan_of(
        "3",
        &[&[first, workload("StatefulSet", "other, uid: u", stored, &cpu("1"))], &update],
        &WhatIf::default(),
    );
    assert_eq!(counts(&plan), (2, 1));
    assert!(plan.remarks.iter().any(|remark| matches!(remark, Remark::MaxUnavailableDropped(_))));
}

#[test]
fn with_max_unavailable_on_a_parallel_stateful_set_keeps_its_broken_pod() {
    for (limit, is_replaced) in [("", true), (", maxUnavailable: 1", false)] {
        let parallel = "podManagementPolicy: Parallel";
        let settings = format!("{parallel}, updateStrategy: {{rollingUpdate: {{partition: 0{limit}}}}}");
        let dump = [workload("StatefulSet", "db, uid: u", &settings, &cpu("9"))];
        let plan = plan_of("1", &[&dump, &[workload("StatefulSet", "db", parallel, &cpu("1"))]], &WhatIf::default());
        assert_eq!(plan.is_complete(), is_replaced, "{limit}");
    }
}

#[test]
fn a_stateful_set_that_is_made_again_adopts_its_revision_and_keeps_its_pods() {
    let data = format!(
        "revision: 1, data: {{spec: {{template: {{metadata: {{labels: {{app: db}}}}, spec: {{{}}}}}}}}}",
        cpu("1")
    );
    let revision = object("apps/v1", "ControllerRevision", "db-abc, uid: u, labels: {app: db}", &data);
    let meta = "db-0, uid: u, labels: {app: db, controller-revision-hash: db-abc}";
    let orphan =
        object("v1", "Pod", meta, &format!("spec: {{nodeName: node-1, {}}}, status: {{phase: Running}}", cpu("1")));
    let manifest = workload("StatefulSet", "db", "", &cpu("1"));
    let plan = plan_of("1", &[&[revision, orphan], &[manifest]], &WhatIf::default());
    assert!(plan.is_complete() && plan.pods.is_empty() && plan.rollouts.is_empty());
}

#[test]
fn a_controller_adopts_the_bare_pods_that_it_selects() {
    let bare = |name: &str| pod(&format!("{name}, labels: {{app: web}}"), &cpu("1"));
    let n_pods = |kind, name| plan("2", &[bare(name), workload(kind, "web", "replicas: 2", &cpu("1"))]).pods.len();
    assert_eq!(n_pods("ReplicaSet", "p"), 2);
    assert_eq!(n_pods("Deployment", "p"), 3);
    assert_eq!([n_pods("StatefulSet", "web-0"), n_pods("StatefulSet", "p")], [2, 3]);
}

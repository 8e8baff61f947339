//! `check`, and `capacity` for a workload.

use std::num::NonZeroUsize;

use plimsoll_cluster::{Obstacle, RolloutEnd};
use plimsoll_model::{Check, Checks};
use plimsoll_plan::{Edit, Finding, Report, Settings, Target, WhatIf, settle};

use crate::common::*;

fn report(checks: &[Check], nodes: &str, objects: &[String]) -> Report {
    let input = input(nodes, objects);
    let settings = Settings::default();
    settle(&input, &settings, &mut |_, _| {}).unwrap().check(
        checks.iter().copied().collect(),
        NonZeroUsize::MIN,
        &mut |_, _| {},
    )
}

/// The subject, how many workloads and places, and the fixes.
fn brief(finding: &Finding) -> String {
    let edit = |edit: &Edit| match edit {
        Edit::AddNodes(edit) => format!("AddNodes {}", edit.count),
        Edit::RaiseQuota(edit) => format!("RaiseQuota {}", edit.limits.iter().next().unwrap().1),
        Edit::MaxReplicas(sizes) => format!("MaxReplicas {}", sizes.0.iter().map(|(_, size)| size).sum::<u32>()),
        Edit::MoveVolumes(edit) => format!("MoveVolumes {}", edit.storage_class),
        Edit::LoosenBudget(edit) => format!("{edit:?}").split('(').next().unwrap().into(),
        Edit::Relax(edit) => format!("{edit:?}"),
        other => format!("{other:?}").split([' ', '(']).next().unwrap().into(),
    };
    let fixes = Vec::from_iter(finding.fixes.iter().map(|fix| Vec::from_iter(fix.edits.iter().map(edit)).join(" + ")));
    format!("{} {} {}: {}", finding.subject, finding.affected.len(), finding.places.len(), fixes.join(", "))
}

fn findings(check: Check, nodes: &str, objects: &[String]) -> Vec<String> {
    report(&[check], nodes, objects).findings.iter().map(brief).collect()
}

fn apart(name: &str, replicas: u32) -> String {
    let spec = format!("{}, {}", cpu("1m"), required("podAntiAffinity", "web", ""));
    workload("Deployment", name, &format!("replicas: {replicas}"), &spec)
}

fn class(name: &str, provisioner: &str) -> String {
    let body = format!("provisioner: {provisioner}, volumeBindingMode: WaitForFirstConsumer");
    object("storage.k8s.io/v1", "StorageClass", name, &body)
}

fn autoscaler(name: &str, most: u32) -> String {
    let spec = format!("spec: {{maxReplicas: {most}, scaleTargetRef: {{kind: Deployment, name: {name}}}}}");
    object("autoscaling/v1", "HorizontalPodAutoscaler", name, &spec)
}

#[test]
fn a_healthy_cluster_has_no_finding_but_that_a_stateful_set_waits_for_a_lost_node() {
    let objects = [
        apart("web", 3),
        budget("web", "web", "maxUnavailable: 1"),
        workload("Deployment", "api", "replicas: 4", &cpu("500m")),
        autoscaler("api", 12),
        workload("Deployment", "lone", "", &format!("{}, volumes: [{{name: v, emptyDir: {{}}}}]", cpu("1"))),
        workload("DaemonSet", "agent", "", &cpu("100m")),
        workload("Job", "batch", "parallelism: 2", &cpu("100m")),
        quota("pods: 40"),
    ];
    let report = report(&Check::ALL, "6:zones=3", &[&objects[..], &database(3, "nfs.csi.k8s.io")].concat());
    assert_eq!(Vec::from_iter(report.findings.iter().map(brief)), ["StatefulSet/db 1 3: FenceNodes"]);
    assert_eq!(Vec::from_iter(report.n_cases.iter().map(|(_, n_cases)| *n_cases)), [5, 6, 3, 1, 1]);
}

#[test]
fn each_kind_of_deadlock_has_its_fixes() {
    let ports = "containers: [{name: main, ports: [{containerPort: 80, hostPort: 80}]}]";
    let expected = |more: &str| [format!("Deployment/web 1 0: NoSurge, AddNodes 1, {more}")];
    assert_eq!(findings(Check::Rollout, "3", &[apart("web", 3)]), expected("PreferPodAntiAffinity + NoSurge"));
    let with_ports = workload("Deployment", "web", "replicas: 3", ports);
    assert_eq!(findings(Check::Rollout, "3", &[with_ports]), expected("DropHostPorts"));
    assert_eq!(
        findings(Check::Rollout, "1", &[workload("Deployment", "web", "", &cpu("3"))]),
        expected("LowerRequest")
    );
    let limited = [quota("pods: 2"), workload("Deployment", "web", "replicas: 2", &cpu("1"))];
    assert_eq!(findings(Check::Rollout, "3", &limited), ["Deployment/web 1 0: NoSurge, RaiseQuota 3"]);
}

#[test]
fn workloads_that_lack_the_same_room_are_one_finding() {
    let all = ["a", "b", "c", "d"].map(|name| workload("Deployment", name, "", &cpu("2")));
    assert_eq!(findings(Check::Rollout, "2", &all), ["Deployment/a 4 0: NoSurge, AddNodes 1"]);
    assert_eq!(findings(Check::Drain, "2", &all), ["Deployment/b 4 2: AddNodes 1"]);
}

#[test]
fn a_budget_that_blocks_many_nodes_is_one_finding() {
    let objects = [workload("Deployment", "web", "replicas: 3", &cpu("1")), budget("b", "web", "minAvailable: 3")];
    assert_eq!(findings(Check::Drain, "3", &objects), ["PodDisruptionBudget/b 1 3: AddReplica, AllowDisruption"]);
    let twice = [objects[0].clone(), budget("b", "web", "minAvailable: 1"), budget("c", "web", "minAvailable: 1")];
    assert_eq!(findings(Check::Drain, "3", &twice), ["PodDisruptionBudget/b 1 3: DeleteBudget"]);
}

#[test]
fn a_budget_in_front_of_a_lack_of_room_takes_two_changes() {
    let found = findings(Check::Drain, "2", &[apart("web", 2), budget("b", "web", "maxUnavailable: 0")]);
    assert!(found.len() == 1 && found[0].contains("AllowDisruption + AddNodes 1"), "{found:?}");
}

#[test]
fn bare_pods_and_local_volumes_stand_in_the_way_of_a_drain() {
    assert_eq!(findings(Check::Drain, "2", &[pod("a", &cpu("1")), pod("b", &cpu("1"))]).len(), 1);
    assert_eq!(findings(Check::Drain, "2", &[pod("a", &cpu("1"))]), ["Pod/a 1 1: GiveController"]);
    let local = database(1, "rancher.io/local-path");
    assert_eq!(findings(Check::Drain, "2", &local), ["StatefulSet/db 1 1: "]);
    let classes = [class("hostpath", "hostpath.csi.k8s.io"), class("nfs", "nfs.csi.k8s.io")];
    assert_eq!(findings(Check::Drain, "2", &[&local[..], &classes].concat()), ["StatefulSet/db 1 1: MoveVolumes nfs"]);
}

#[test]
fn a_zone_loss_finds_what_does_not_come_back_and_what_goes_all_at_once() {
    let zonal = [database(1, "ebs.csi.aws.com"), vec![class("gp3", "ebs.csi.aws.com")]].concat();
    assert_eq!(findings(Check::ZoneLoss, "2:zones=2", &zonal), ["StatefulSet/db 1 1: "]);
    let with_shared = [zonal, vec![class("efs", "efs.csi.aws.com")]].concat();
    assert_eq!(
        findings(Check::ZoneLoss, "2:zones=2", &with_shared),
        ["StatefulSet/db 1 1: MoveVolumes efs + FenceNodes"]
    );
    let together = [running("a", "node-1", "Running"), running("b", "node-3", "Running")];
    assert_eq!(findings(Check::ZoneLoss, "4:zones=2", &together), ["Deployment/web 1 1: SpreadOverZones"]);
    assert!(findings(Check::ZoneLoss, "4:zones=2", &together[..1]).is_empty());
    // A node in each zone: the one in the lost zone is of no use.
    let full = [workload("Deployment", "web", "replicas: 12", &cpu("1"))];
    assert_eq!(findings(Check::ZoneLoss, "3:zones=3", &full), ["Deployment/web 1 3: AddNodes 2, LowerRequest"]);
}

#[test]
fn maxima_that_fit_alone_may_not_fit_together() {
    let scaled = |name, most| [workload("Deployment", name, "", &cpu("1")), autoscaler(name, most)];
    assert!(findings(Check::AutoscaleMax, "2", &[scaled("a", 4), scaled("b", 4)].concat()).is_empty());
    let found = findings(Check::AutoscaleMax, "2", &[scaled("a", 7), scaled("b", 7)].concat());
    assert_eq!(found, ["Deployment/a 2 0: AddNodes 2, MaxReplicas 8"]);
    assert_eq!(findings(Check::AutoscaleMax, "2", &scaled("a", 2_000_000_000)), ["Deployment/a 1 0: MaxReplicas 8"]);
}

#[test]
fn a_daemon_set_without_room_is_reported_once() {
    let objects = [running("a", "node-1", "Running"), workload("DaemonSet", "agent", "", &cpu("1"))];
    let report = report(&[Check::DaemonSet, Check::Rollout], "1:cpu=1500m 1", &objects);
    assert_eq!(Vec::from_iter(report.findings.iter().map(brief)), ["DaemonSet/agent 1 0: RaisePriority, LowerRequest"]);
}

#[test]
fn the_worst_comes_first() {
    let objects = [&[apart("web", 2)][..], &database(1, "rancher.io/local-path")].concat();
    let order = Vec::from_iter(
        report(&Check::ALL, "2", &objects)
            .findings
            .iter()
            .map(|finding| format!("{:?} {}", finding.severity, finding.subject)),
    );
    assert_eq!(order, ["Outage StatefulSet/db", "Blocked Deployment/web", "Degraded Deployment/web"]);
}

#[test]
fn an_annotation_silences_the_checks_that_it_names() {
    let left = |objects: &[String]| {
        Vec::from_iter(report(&Check::ALL, "3", objects).findings.iter().map(|finding| finding.check))
    };
    let ignoring = |name, checks| format!("{name}, annotations: {{plimsoll.dev/ignore: '{checks}'}}");
    assert_eq!(left(&[apart(&ignoring("web", "rollout"), 3)]), [Check::Drain]);
    assert_eq!(left(&[apart(&ignoring("web", "drain, rollout"), 3)]), []);
    assert_eq!(left(&[apart("web", 3), object("v1", "Namespace", &ignoring("default", "all"), "")]), []);
    assert!(
        input("1", &[apart(&ignoring("web", "rolout"), 3)]).diagnostics[0].message.contains("`rolout` is not a check")
    );
}

#[test]
fn what_a_partial_dump_lacks_is_no_finding() {
    let claim = "volumes: [{name: v, persistentVolumeClaim: {claimName: unseen}}],";
    for more in [claim, "schedulerName: other,"] {
        let report = report(
            &Check::ALL,
            "2",
            &[running("a", "node-1", "Running").replace("nodeName", &format!("{more} nodeName"))],
        );
        assert!(report.findings.is_empty() && report.unjudged.iter().any(|it| it.subject.key.name == "web"));
    }
    let status = budget("b", "web", "minAvailable: 2}, status: {disruptionsAllowed: 1");
    assert!(findings(Check::Drain, "2", &[running("a", "node-1", "Running"), status]).is_empty());
}

fn random_cluster(rng: &mut fastrand::Rng) -> Vec<String> {
    let mut objects = vec![priority("high", 9), quota(&format!("pods: {}", rng.u32(8..30)))];
    for name in ["a", "b", "c", "d"] {
        let kind = ["Deployment", "Deployment", "StatefulSet", "DaemonSet"][rng.usize(..4)];
        let rule = [
            String::new(),
            required("podAntiAffinity", name, ""),
            spread_by_host(name),
            "priorityClassName: high".into(),
        ];
        let spec = format!("{}, {}", cpu(&format!("{}m", rng.u32(1..15) * 100)), rule[rng.usize(..4)]);
        let settings = if kind == "DaemonSet" { String::new() } else { format!("replicas: {}", rng.u32(1..6)) };
        objects.push(workload(kind, name, &settings, &spec));
        if rng.bool() {
            objects.push(budget(name, name, &format!("maxUnavailable: {}", rng.u32(..3))));
        }
        if kind == "Deployment" && rng.bool() {
            objects.push(autoscaler(name, 9));
        }
    }
    objects.extend(database(rng.u32(..3), "ebs.csi.aws.com"));
    objects
}

/// A trial that left anything behind would show in the plan, or in the next check.
#[test]
fn a_check_leaves_the_cluster_as_it_was_and_is_the_same_on_four_threads() {
    let settings = Settings::default();
    let mut n_findings = 0;
    for seed in 0..25 {
        let input = input("4:zones=2", &random_cluster(&mut fastrand::Rng::with_seed(seed)));
        let mut settled = settle(&input, &settings, &mut |_, _| {}).unwrap();
        let before = format!("{:?}", settled.plan());
        let [first, second, parallel] = [1, 1, 4].map(|n_threads| {
            let n_threads = NonZeroUsize::new(n_threads).unwrap();
            settled.check(Checks::from_iter(Check::ALL), n_threads, &mut |_, _| {})
        });
        assert!(format!("{first:?}") == format!("{second:?}"), "seed {seed}");
        assert!(format!("{first:?}") == format!("{parallel:?}"), "seed {seed}");
        assert!(format!("{:?}", settled.plan()) == before, "seed {seed}");
        n_findings += first.findings.len();
    }
    assert!(n_findings > 50, "{n_findings}");
}

#[test]
fn a_check_agrees_with_a_plan_of_each_drain_and_rollout() {
    let settings = Settings::default();
    let mut n_harmless_drains = 0;
    let mut n_harmful_drains = 0;
    for seed in 0..60 {
        let objects = random_cluster(&mut fastrand::Rng::with_seed(seed));
        if !plan("5:zones=2", &objects).is_complete() {
            continue;
        }
        let found = report(&[Check::Drain, Check::Rollout], "5:zones=2", &objects).findings;
        for node in (1..=5).map(|n| format!("node-{n}")) {
            let input = input("5:zones=2", &objects);
            let mut settled = settle(&input, &settings, &mut |_, _| {}).unwrap();
            settled
                .disrupt(&WhatIf { drain: vec![node.parse().unwrap()], ..WhatIf::default() }, &mut |_, _| {})
                .unwrap();
            let is_found = found.iter().any(|finding| finding.places.iter().any(|place| *place == node));
            assert_eq!(settled.plan().is_complete(), !is_found, "seed {seed}, {node}");
            if is_found {
                n_harmful_drains += 1;
            } else {
                n_harmless_drains += 1;
            }
        }
        for old in objects.iter().filter(|object| object.starts_with("{apiVersion: apps/v1")) {
            let input = layers("5:zones=2", &[&objects, &[old.replace("name: main", "name: main, args: [new]")]]);
            let plan = settle(&input, &settings, &mut |_, _| {}).unwrap().plan();
            let Some(rollout) = plan.rollouts.first() else { continue };
            let id = &plan.workloads[rollout.workload].id;
            let is_found = found.iter().any(|finding| finding.check == Check::Rollout && finding.affected.contains(id));
            assert_eq!(matches!(rollout.end, RolloutEnd::Stuck(_)), is_found, "seed {seed}, {id}");
        }
    }
    assert!(n_harmless_drains > 10, "{n_harmless_drains}");
    assert!(n_harmful_drains > 10, "{n_harmful_drains}");
}

#[test]
fn capacity_counts_up_to_what_stops_the_next_and_preempts_nothing() {
    let more = |target: &str, objects: &[String]| {
        let input = input("3", objects);
        let settings = Settings::default();
        let (kind, name) = target.split_once('/').unwrap();
        let target = Target { kind: kind.into(), name: name.into(), namespace: None };
        let capacity = settle(&input, &settings, &mut |_, _| {}).unwrap().capacity(&target, &mut |_, _| {}).unwrap();
        let why = match capacity.obstacle.unwrap() {
            Obstacle::Pending(_, failure) => failure.to_string(),
            other => format!("{other:?}"),
        };
        (
            capacity.n_more,
            ["Insufficient cpu", "anti-affinity", "quota"].into_iter().find(|cause| why.contains(cause)).unwrap(),
        )
    };
    let web = |kind| workload(kind, "web", "replicas: 2", &format!("priorityClassName: high, {}", cpu("1")));
    let others = [priority("high", 9), pod("low", &cpu("2"))];
    for kind in ["Deployment", "StatefulSet"] {
        assert_eq!(more(&format!("{kind}/web"), &[&others[..], &[web(kind)]].concat()), (8, "Insufficient cpu"));
    }
    assert_eq!(more("Pod/low", &others), (5, "Insufficient cpu"));
    assert_eq!(more("Deployment/web", &[apart("web", 1)]), (2, "anti-affinity"));
    assert_eq!(more("Deployment/web", &[apart("web", 4)]), (0, "anti-affinity"));
    assert_eq!(more("Deployment/web", &[web("Deployment"), quota("pods: 5")]), (3, "quota"));
}

#[test]
fn a_bare_pod_is_reported_by_one_check_only() {
    let checks = |all: &[Check]| {
        Vec::from_iter(report(all, "2:zones=2", &[pod("p", &cpu("1"))]).findings.iter().map(|finding| finding.check))
    };
    assert_eq!([checks(&Check::ALL), checks(&[Check::ZoneLoss])], [[Check::Drain], [Check::ZoneLoss]]);
}

#[test]
fn what_is_meant_or_was_so_before_is_no_finding() {
    let spare = workload("Deployment", "spare", "replicas: 2", &format!("priorityClassName: low, {}", cpu("3")));
    assert!(findings(Check::Drain, "2", &[priority("low", -1), spare]).is_empty());
    let at_most = [workload("Deployment", "web", "replicas: 5", &cpu("1")), autoscaler("web", 5)];
    assert!(findings(Check::AutoscaleMax, "1", &at_most).is_empty());
    let count = |name| {
        findings(Check::Drain, "1 1:cpu=1m", &[running("a", "node-1", "Running").replacen("uid: u-a", name, 1)]).len()
    };
    assert_eq!(["uid: a", "uid: a, annotations: {plimsoll.dev/ignore: drain}"].map(count), [1, 0]);
}

#[test]
fn a_stuck_rollout_has_room_for_no_more() {
    let old = [workload("Deployment", "web", "replicas: 2", &cpu("1"))];
    let new = [workload("Deployment", "web", "replicas: 2", &cpu("9"))];
    let input = layers("3", &[&old, &new]);
    let settings = Settings::default();
    let target = Target { kind: "Deployment".into(), name: "web".into(), namespace: None };
    assert_eq!(settle(&input, &settings, &mut |_, _| {}).unwrap().capacity(&target, &mut |_, _| {}).unwrap().n_more, 0);
}

#[test]
fn a_budget_that_waits_for_an_unready_pod_is_not_cured_by_wishing_it_ready() {
    let unready = "phase: Running, conditions: [{type: Ready, status: 'False'}]";
    let pods =
        [running("a", "node-1", "Running").replace("phase: Running", unready), running("b", "node-2", "Running")];
    let objects = [&pods[..], &[budget("b", "web", "minAvailable: 2")]].concat();
    let of_unready_pod = "PodDisruptionBudget/b 1 1: EvictUnhealthy, AddReplica, AllowDisruption";
    assert_eq!(findings(Check::Drain, "3", &objects), [of_unready_pod, "PodDisruptionBudget/b 1 1: DeleteBudget"]);
}

/// Past a size, fixes are tried from where the case ended. They must be those that a small cluster gets.
#[test]
fn the_loss_of_a_large_zone_has_the_same_fixes_as_that_of_a_small_one() {
    for n_databases in [2, 150] {
        let [zonal, database] = &database(1, "ebs.csi.aws.com")[..] else { panic!() };
        let mut objects = vec![zonal.clone(), class("efs", "efs.csi.aws.com")];
        objects.extend((0..n_databases).map(|number| database.replace("db", &format!("db{number}"))));
        let found = findings(Check::ZoneLoss, "4:cpu=100,zones=2", &objects);
        assert_eq!(found.len(), n_databases);
        assert!(found.iter().all(|finding| finding.ends_with(" 1 1: MoveVolumes efs + FenceNodes")), "{found:?}");
    }
}

#[test]
fn a_change_to_a_template_comes_with_what_its_own_rollout_needs() {
    // The old pods keep their required anti-affinity, so no new pod can join one of them.
    let expected = ["Deployment/web 1 3: AddNodes 1, PreferPodAntiAffinity + NoSurge"];
    assert_eq!(findings(Check::Drain, "3", &[apart("web", 3)]), expected);
}

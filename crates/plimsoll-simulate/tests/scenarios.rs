//! Scenarios of a few minutes or hours, judged by their logs.

use plimsoll_simulate::{Outcome, Policy, Scaling, Settings, Simulation, contenders};

use crate::case::*;
use crate::common::*;

fn web(kind: &str, settings: &str) -> String {
    workload(kind, "web", settings, &cpu("1"))
}

/// Each pod's time on its node, in order.
fn stays(outcome: &Outcome) -> String {
    let mut all = Vec::from_iter(outcome.stays.iter().map(|stay| (stay.bound, stay.ended.unwrap_or(u64::MAX))));
    all.sort_unstable();
    let show = |(from, to)| if to == u64::MAX { format!("{from}-") } else { format!("{from}-{to}") };
    Vec::from_iter(all.into_iter().map(show)).join(" ")
}

fn remarks(outcome: &Outcome) -> String {
    Vec::from_iter(outcome.diagnostics.iter().map(|diagnostic| diagnostic.message.as_str())).join("\n")
}

#[test]
fn rollouts_keep_their_strategy() {
    let rolling = |field: &str, settings: &str| format!("replicas: 3, {field}: {{rollingUpdate: {{{settings}}}}}");
    let cases = [
        ("Deployment", "replicas: 3, strategy: {type: Recreate}".into(), "0-100 0-100 0-100 100- 100- 100-"),
        ("Deployment", "replicas: 3".into(), "0-110 0-120 0-130 100- 110- 120-"),
        ("Deployment", "replicas: 4".into(), "0-100 0-110 0-110 0-120 100- 100- 110- 110-"),
        ("Deployment", "replicas: 2, minReadySeconds: 5".into(), "0-115 0-130 100- 115-"),
        ("Deployment", rolling("strategy", "maxSurge: 0, maxUnavailable: 2"), "0-100 0-100 0-110 100- 100- 110-"),
        ("Deployment", rolling("strategy", "maxSurge: 100%"), "0-110 0-110 0-110 100- 100- 100-"),
        ("StatefulSet", "replicas: 3".into(), "0-120 10-110 20-100 100- 110- 120-"),
        ("StatefulSet", "replicas: 2, podManagementPolicy: Parallel".into(), "0-100 0-110 100- 110-"),
        ("StatefulSet", rolling("updateStrategy", "partition: 2"), "0- 10- 20-100 100-"),
        ("StatefulSet", "replicas: 2, updateStrategy: {type: OnDelete}".into(), "0- 10-"),
        ("DaemonSet", String::new(), "0-100 0-110 0-120 100- 110- 120-"),
        ("DaemonSet", rolling("updateStrategy", "maxSurge: 2, maxUnavailable: 0"), "0-110 0-110 0-120 100- 100- 110-"),
    ];
    for (kind, settings, expected) in cases {
        let spec = format!("duration: 5m, startupDelay: 10s, events: [{{at: 100s, restart: {kind}/web}}]");
        assert_eq!(stays(&case("3", &[web(kind, &settings)], &spec).run()), expected, "{kind} {settings}");
    }
}

#[test]
fn a_rollout_without_room_for_its_surge_sticks() {
    let spec = "duration: 10m, events: [{at: 1m, restart: deploy/web}]";
    let outcome = case("1:cpu=2", &[web("Deployment", "replicas: 2")], spec).run();
    assert_eq!((&*stays(&outcome), outcome.n_pending), ("0- 0-", 1));
    assert!((outcome.figures.pending_hours * 60.0 - 9.0).abs() < 1e-9);
    assert!(remarks(&outcome).contains("earlier template") && remarks(&outcome).contains("Insufficient cpu"));
}

#[test]
fn a_refused_pod_is_created_once_the_quota_has_room() {
    let quota = object("v1", "ResourceQuota", "q", "spec: {hard: {pods: 2}}");
    let objects = [quota, pod("first", &cpu("1")), web("Deployment", "replicas: 3")];
    let outcome = case("1", &objects, "duration: 5m, events: [{at: 70s, delete: pod/first}]").run();
    assert_eq!((&*stays(&outcome), outcome.n_refused), ("0-70 0- 70-", 1));
    assert!(remarks(&outcome).contains("exceeded quota"));
}

#[test]
fn a_scale_down_takes_the_unready_and_then_those_of_a_dump_that_share_a_node() {
    let pods = [("a", "node-1"), ("b", "node-1"), ("c", "node-2")].map(|(name, node)| running(name, node, "Running"));
    let stored = workload("Deployment", "web, uid: u", "replicas: 3", &cpu("1"));
    let scale = |at, replicas| format!("{{at: {at}s, scale: deploy/web, replicas: {replicas}}}");
    let spec =
        format!("duration: 5m, startupDelay: 1m, events: [{}, {}, {}]", scale(10, 4), scale(20, 3), scale(30, 2));
    let outcome = case("2", &[&pods[..], &[stored]].concat(), &spec).run();
    assert_eq!(stays(&outcome), "0-30 0- 0- 10-20");
    assert_eq!(outcome.stays.iter().find(|stay| stay.ended == Some(30)).unwrap().pod, "b");
}

#[test]
fn a_victim_of_preemption_is_replaced_when_there_is_room() {
    let spec = "duration: 5m, events: [{at: 1m, apply: next}, {at: 2m, delete: pod/vip}]";
    let mut case = case("1:cpu=2", &[priority("high", 10), web("Deployment", "replicas: 2")], spec);
    case.applied = vec![pod("vip", &format!("priorityClassName: high, {}", cpu("1")))];
    assert_eq!(stays(&case.run()), "0-60 0- 60-120 120-");
}

#[test]
fn an_applied_template_rolls_out_and_a_deleted_workload_ends() {
    let spec = "duration: 5m, events: [{at: 1m, apply: next}, {at: 2m, apply: next}, {at: 4m, delete: deploy/web}]";
    let mut case = case("1", &[web("Deployment", "replicas: 1")], spec);
    case.applied = vec![workload("Deployment", "web", "replicas: 1", &cpu("2"))];
    let outcome = case.run();
    assert_eq!(
        (&*stays(&outcome), &outcome.timeline.nodes[0].cpu[..]),
        ("0-60 60-240", &[0.25, 0.5, 0.5, 0.5, 0.0][..])
    );
    assert!(remarks(&outcome).contains("changes nothing"));
}

#[test]
fn a_stateful_pod_returns_to_its_local_volume() {
    let class = "provisioner: rancher.io/local-path, volumeBindingMode: WaitForFirstConsumer";
    let claim = "{metadata: {name: d}, spec: {storageClassName: local, resources: {requests: {storage: 1Gi}}}}";
    let set = web("StatefulSet", &format!("replicas: 3, volumeClaimTemplates: [{claim}]"));
    let objects = [object("storage.k8s.io/v1", "StorageClass", "local", class), set];
    let spec = "duration: 5m, events: [{at: 1m, scale: sts/web, replicas: 0}, {at: 1m30s, apply: next}, {at: 2m, scale: sts/web, replicas: 3}]";
    let mut case = case("6", &objects, spec);
    case.applied = vec![workload("DaemonSet", "other", "", &cpu("1"))];
    let outcome = case.run();
    let places = Vec::from_iter(
        outcome.stays.iter().filter(|stay| stay.pod.starts_with("web")).map(|stay| (&stay.pod, &stay.node)),
    );
    assert_eq!((places.len(), &places[..3]), (6, &places[3..]));
}

#[test]
fn figures_count_what_follows_the_warm_up() {
    let limited = "containers: [{name: c, resources: {requests: {cpu: 100m}, limits: {cpu: 500m}}}]";
    let objects = [web("Deployment", "replicas: 2"), pod("capped", limited), pod("plain", &cpu("500m"))];
    let mut case = case("1:cpu=5", &objects, "duration: 10m, warmup: 2m, startupDelay: 3m");
    case.load = "series,metric,0,300\nweb,cpu_milli_total,1000,3100\ncapped,cpu_milli,9000\nghost,cpu_milli,1";
    let outcome = case.run();
    assert_eq!(outcome.timeline.nodes[0].cpu, [0.2, 0.2, 0.2, 0.4, 0.4, 0.82, 0.82, 0.82, 0.82, 0.82]);
    let figures = outcome.figures;
    assert_eq!((figures.hot_node_minutes, figures.hot_percent()), (5, 62.5));
    assert!((figures.pod_hours - 4.0 * 8.0 / 60.0).abs() < 1e-9);
    assert!((figures.unserved_percent().unwrap() - 100.0 * (1.0 + 5.0 * 1.1) / (3.0 + 5.0 * 3.1)).abs() < 1e-9);
    let remarks = remarks(&outcome);
    assert!(
        remarks.contains("match no workload: default/ghost") && remarks.contains("they request: Pod/plain"),
        "{remarks}"
    );
}

#[test]
fn each_autoscaler_acts_after_its_own_lag() {
    let mut case = case("2", &[web("Deployment", "replicas: 2"), hpa("web")], "duration: 20m");
    case.load = "series,metric,0,300,600\nweb,cpu_milli_total,1000,2000,1000";
    let under = |autoscaler| stays(&case.under(&Policy { scheduler: None, autoscaler }).unwrap());
    assert_eq!(under(None), "0- 0- 322-907 322-907");
    assert_eq!(under(Some(Scaling::Hpa)), under(None));
    assert!(under(Some(Scaling::Adaptive)).starts_with("0- 0- 315-"));
}

#[test]
fn no_decision_depends_on_later_load() {
    const T: u64 = 5400;
    let apps = ["a", "b", "c", "d"];
    let mut objects = Vec::from(apps.map(|name| workload("Deployment", name, "replicas: 2", &cpu("500m"))));
    objects.extend([workload("Deployment", "web", "replicas: 2", &cpu("500m")), hpa("web")]);
    let events = Vec::from_iter((1..30).map(|i| format!("{{at: {}m, restart: deploy/{}}}", i * 5, apps[i % 4])));
    let spec = format!("duration: 150m, startupDelay: 30s, events: [{}]", events.join(", "));
    let load = |later: [u32; 5]| {
        let [a, b, c, d, web] = later;
        let rows = format!(
            "a,cpu_milli,1500,1400,{a}\nb,cpu_milli,100,200,{b}\nc,cpu_milli,700,900,{c}\nd,cpu_milli,300,50,{d}"
        );
        format!("series,metric,0,1800,{T}\n{rows}\nweb,cpu_milli_total,500,900,{web}")
    };
    let loads = [load([1400, 200, 900, 50, 900]), load([50, 2500, 100, 1900, 2400])];
    let cases = loads.each_ref().map(|load| Case { load, ..case("5", &objects, &spec) });
    let (input, script) = cases[0].read();
    let policies = contenders(&input, &script, &Settings::default().profiles, &Policy::default());
    assert!(policies.len() >= 4);
    for policy in policies {
        let same = cases[0].under(&policy).unwrap().stays;
        let changed = cases[1].under(&policy).unwrap().stays;
        let until_then =
            |stays: &[plimsoll_simulate::Stay]| {
                let made = stays.iter().filter(|stay| stay.bound <= T);
                Vec::from_iter(made.map(|stay| {
                    (stay.pod.clone(), stay.node.clone(), stay.bound, stay.ended.filter(|ended| *ended <= T))
                }))
            };
        assert!(same.iter().any(|stay| stay.bound == T), "{policy:?}");
        assert_eq!(until_then(&same), until_then(&changed), "{policy:?}");
        assert_ne!(same, changed, "{policy:?}");
    }
}

#[test]
fn only_a_scheduler_that_knows_load_avoids_the_busy_node() {
    let on = |name, node, request| pod(name, &format!("nodeName: {node}, {}", cpu(request)));
    let objects = [on("busy", "node-1", "100m"), on("idle", "node-2", "2")];
    let mut case = case("2", &objects, "duration: 20m, events: [{at: 15m, apply: next}]");
    case.load = "series,metric,0\nbusy,cpu_milli,3000\nidle,cpu_milli,100";
    case.applied = vec![pod("new", &cpu("500m"))];
    let node = |name: &str| {
        case.under(&Policy { scheduler: Some(name.into()), autoscaler: None }).unwrap().stays[2].node.clone()
    };
    assert_eq!([node("default-scheduler"), node("plimsoll")], ["node-1", "node-2"]);
}

#[test]
fn crane_avoids_the_busy_node_once_it_has_figures() {
    let on = |name, node, request| pod(name, &format!("nodeName: {node}, {}", cpu(request)));
    let objects = [on("busy", "node-1", "100m"), on("idle", "node-2", "2")];
    let node = |at| {
        let spec = format!("duration: 20m, events: [{{at: {at}, apply: next}}]");
        let load = "series,metric,0\nbusy,cpu_milli,3500\nidle,cpu_milli,100";
        let case = Case { load, applied: vec![pod("new", &cpu("500m"))], ..case("2", &objects, &spec) };
        case.under(&Policy { scheduler: Some("crane-scheduler".into()), autoscaler: None }).unwrap().stays[2]
            .node
            .clone()
    };
    assert_eq!([node("10s"), node("15m")], ["node-1", "node-2"]);
}

#[test]
fn the_adaptive_policy_gives_up_the_spare_half_that_the_target_keeps() {
    let mut case = case("3", &[web("Deployment", "replicas: 9"), hpa("web")], "duration: 100m, warmup: 90m");
    case.load = "series,metric,0\nweb,cpu_milli_total,4500";
    let n_pods =
        |scaling| case.under(&Policy { scheduler: None, autoscaler: Some(scaling) }).unwrap().figures.pod_hours * 6.0;
    assert_eq!([Scaling::Hpa, Scaling::Adaptive].map(|scaling| n_pods(scaling).round()), [9.0, 5.0]);
}

#[test]
fn an_autoscaler_that_stood_aside_takes_over_and_an_idle_one_can_be_deleted() {
    let own = hpa("web").replace("autoscaling/v2", "plimsoll.dev/v1alpha1").replace("HorizontalPod", "");
    let dry = own.replace("maxReplicas", "dryRun: true, maxReplicas");
    for (other, deleted, expected) in [
        (&own, "hpa", "0- 0- 315- 315-"),
        (&own, "autoscaler", "0- 0- 322- 322-"),
        (&dry, "autoscaler", "0- 0- 322- 322-"),
        (&dry, "hpa", "0- 0-"),
    ] {
        let spec = format!("duration: 10m, events: [{{at: 1m, delete: {deleted}/web}}]");
        let mut case = case("2", &[web("Deployment", "replicas: 2"), other.clone(), hpa("web")], &spec);
        case.load = "series,metric,0,300\nweb,cpu_milli_total,1000,2000";
        assert_eq!(stays(&case.run()), expected, "{deleted} of {other}");
    }
}

#[test]
fn a_workload_has_a_demand_only_while_it_exists() {
    let deployment = web("Deployment", "replicas: 1");
    let load = "series,metric,0\nweb,cpu_milli_total,2000";
    for (first, event, expected) in [
        (&deployment, "delete: deploy/web", [1.0, 0.5]),
        (&hpa("web").replace("maxReplicas: 20", "maxReplicas: 1"), "apply: next", [1.0, 0.5]),
        (&deployment, "scale: deploy/web, replicas: 0", [2.0, 1.5]),
    ] {
        let spec = format!("duration: 1h, events: [{{at: 30m, {event}}}]");
        let case = Case { load, applied: vec![deployment.clone()], ..case("1", std::slice::from_ref(first), &spec) };
        let figures = case.run().figures;
        assert_eq!([figures.demand, figures.unserved].map(|hours| (hours * 1e6).round() / 1e6), expected, "{event}");
    }
}

#[test]
fn figures_that_would_mislead_come_with_a_warning() {
    let run = |objects: &[String], metric| {
        let load = format!("series,metric,0\nweb,{metric},1500");
        let case = Case { load: &load, ..case("2", objects, "duration: 2m") };
        case.under(&Policy { scheduler: None, autoscaler: Some(Scaling::Hpa) }).unwrap()
    };
    let scaled = [web("Deployment", "replicas: 1"), hpa("web").replace("maxReplicas: 20", "maxReplicas: 2")];
    assert_eq!(remarks(&run(&scaled, "cpu_milli_total")), "");
    let per_pod = run(&scaled, "cpu_milli");
    assert!(remarks(&per_pod).contains("do not lower what each uses: Deployment/web"));
    assert_eq!(per_pod.timeline.autoscaled[0].unserved, [0.0; 2]);
    let said = remarks(&run(&[workload("Deployment", "web", "replicas: 1", &cpu("0"))], "cpu_milli_total"));
    assert!(said.contains("counts as unserved: Deployment/web") && said.contains("has no autoscaler"), "{said}");
}

#[test]
fn the_columns_of_the_load_count_before_the_first_second_is_played() {
    // Its minutes alone are just within the limit, and its event would fail.
    let spec = "duration: 340d, events: [{at: 0s, restart: deploy/absent}]";
    let times = Vec::from_iter((0..20_000).map(|time| time.to_string())).join(",");
    let load = format!("series,metric,{times}\nweb,cpu_milli,1");
    let case = Case { load: &load, ..case("1", &[web("Deployment", "replicas: 4000")], spec) };
    let message = case.under(&Policy::default()).unwrap_err().message;
    assert!(message.contains("more than the limit"), "{message}");
}

#[test]
fn what_cannot_be_played_is_refused() {
    let error = |replicas, spec| {
        let outcome = case("1", &[web("Deployment", replicas)], spec).under(&Policy::default());
        outcome.unwrap_err().message
    };
    let absent = error("replicas: 1", "duration: 1h, events: [{at: 1m, restart: deploy/wbe}]");
    assert!(absent.contains("spec.events[0]: there is no Deployment/wbe"), "{absent}");
    assert!(error("replicas: 4000", "duration: 400d").contains("more than the limit"));
}

#[test]
fn a_drain_moves_one_pod_at_a_time_under_a_budget_and_a_failure_all_at_once() {
    let objects =
        [running("a", "node-1", "Running"), running("b", "node-1", "Running"), budget("b", "web", "maxUnavailable: 1")];
    let after = |event| {
        let spec = format!("duration: 10m, startupDelay: 30s, events: [{{at: 1m, {event}: node-1}}]");
        let outcome = case("2", &objects, &spec).run();
        assert!(outcome.stays[2..].iter().all(|stay| stay.node == "node-2"));
        (stays(&outcome), outcome.figures.node_minutes)
    };
    assert_eq!(after("drain"), ("0-60 0-90 60- 90-".into(), 20));
    assert_eq!(after("fail"), ("0-60 0-60 60- 60-".into(), 11));
}

#[test]
fn a_drain_that_cannot_finish_is_reported() {
    let spec = "duration: 5m, events: [{at: 1m, drain: node-1}]";
    let held = [running("a", "node-1", "Running"), budget("b", "web", "minAvailable: 1")];
    assert!(remarks(&case("2", &held, spec).run()).contains("a drain still waits"));
    let bare = [pod("p", &format!("nodeName: node-1, {}", cpu("1")))];
    assert!(remarks(&case("2", &bare, spec).run()).contains("evict nothing"));
    assert_eq!(stays(&case("2", &bare, &spec.replace("node-1", "node-1, force: true")).run()), "0-60");
}

#[test]
fn a_paused_rollout_still_scales() {
    let events = "[{at: 1m, restart: deploy/web}, {at: 70s, apply: next}, {at: 3m, scale: deploy/web, replicas: 0}]";
    let spec = format!("duration: 5m, startupDelay: 30s, events: {events}");
    let applied = vec![web("Deployment", "replicas: 4, paused: true")];
    let outcome = Case { applied, ..case("4", &[web("Deployment", "replicas: 4")], &spec) }.run();
    assert_eq!(stays(&outcome), "0-60 0-180 0-180 0-180 60-180 60-180");
}

#[test]
fn a_later_flag_rolls_out_once_the_earlier_pods_are_ready() {
    let (_, script) = case("1", &[], "duration: 5m, startupDelay: 30s").read();
    let input = layers("1", &[&[web("Deployment", "")], &[workload("Deployment", "web", "", &cpu("2"))]]);
    let outcome = Simulation::new(&input, &script, &Settings::default(), &Policy::default())
        .unwrap()
        .run(&mut |_, _| {})
        .unwrap();
    assert_eq!(stays(&outcome), "0-60 30-");
}

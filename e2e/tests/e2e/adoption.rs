//! The steps by which an operator comes to trust Plimsoll, each beside the real kube-scheduler.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::api::{Api, NODES, PODS, virtual_node};
use crate::checker::Checker;
use crate::harness::*;
use crate::proxy::{Proxy, Treatment};
use crate::scheduler::Scheduler;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Each with rules of another kind, and all of them with something to score.
fn mixed_pod(number: usize) -> Value {
    let app = format!("app-{}", number % 5);
    let selector = json!({"matchLabels": {"app": app}});
    let requests =
        json!({"cpu": format!("{}m", 100 + number % 7 * 90), "memory": format!("{}Mi", 200 + number % 4 * 500)});
    let term = json!({"labelSelector": selector, "topologyKey": "kubernetes.io/hostname"});
    let mut spec = match number % 5 {
        0 => json!({}),
        1 => {
            json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]})
        }
        2 => json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
        3 => {
            json!({"affinity": {"podAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 10, "podAffinityTerm": term}]}}})
        }
        _ => json!({"nodeSelector": {ZONE: "z1"}}),
    };
    spec["resources"] = json!({"requests": requests});
    let mut pod = pod(&format!("pod-{number}"), spec);
    pod["metadata"]["labels"] = json!({"app": app});
    pod
}

#[test]
fn a_shadow_agrees_with_kube_scheduler_and_only_reads() {
    const N_PODS: usize = 200;
    let lab = Lab::up("shadow", "--stock --no-metrics");
    let api = Api::of(&lab, "");
    for number in 0..45 {
        let labels = json!({ZONE: format!("z{}", number % 3)});
        assert!(api.create(NODES, &virtual_node(&format!("node-{number}"), 4 + number % 4 * 2, labels)));
    }
    lab.kubectl("wait nodes --all --for condition=Ready --timeout=120s");
    until("the nodes to take pods", || api.items(NODES).unwrap().iter().all(|node| node["spec"]["taints"].is_null()));
    let manual = std::fs::read_to_string("../docs/run.md").unwrap();
    let role =
        manual.split("kubectl create clusterrole plimsoll-shadow ").nth(1).unwrap().split("\nkubectl").next().unwrap();
    assert_contains(role, "--verb list,watch ");
    // The manual says to leave this kind out before 1.37.
    lab.kubectl(&format!("create clusterrole reader {}", role.replace("\\\n", "").replace(",devicetaintrules", "")));
    lab.kubectl("create clusterrolebinding reader --clusterrole reader --user reader");

    until("the role to take effect", || lab.can_i("watch pods --as reader"));

    let reader = Api::of(&lab, "--as reader");
    let methods = Arc::new(Mutex::new(std::collections::BTreeSet::new()));
    let proxy = Proxy::to(&reader.address);
    let seen = methods.clone();
    proxy.treat(move |request| {
        seen.lock().unwrap().insert(request.method.clone());
        if request.target.contains("csistoragecapacities") { Treatment::Refuse(404) } else { Treatment::Pass }
    });
    let mut shadow = Scheduler::through(&proxy.address, "--shadow --listen 127.0.0.1:0");
    shadow.says("in shadow");
    shadow.says("doing without CSIStorageCapacity");
    let count =
        |verdict: &str| shadow.metric(&lab, &format!("plimsoll_shadow_placements_total{{verdict=\"{verdict}")) as usize;

    // One at a time there is no race to explain anything.
    for number in 0..20 {
        assert!(api.create(PODS, &mixed_pod(number)));
        until("it to be bound", || !node_of(&api.get(&format!("{PODS}/pod-{number}"))).is_empty());
    }
    until("the judgements", || count("") == 20);
    assert_eq!(count("best"), 20);
    lab.apply((20..N_PODS).map(mixed_pod));
    until("the judgements", || count("") == N_PODS);
    println!("{} of {N_PODS} placements were races", count("race"));
    assert_eq!(count("best") + count("race"), N_PODS);

    // A scheduler that does worse is caught.
    let emptier = format!("{}-control-plane", lab.name);
    for (name, spec) in [
        ("astray", json!({"nodeSelector": {ZONE: "z1"}})),
        ("cramped", json!({"resources": {"requests": {"cpu": "1"}}})),
    ] {
        let mut pod = pod(name, spec);
        pod["spec"]["schedulerName"] = json!("plimsoll");
        let binding = json!({"metadata": {"name": name}, "target": {"name": emptier}});
        assert!(api.create(PODS, &pod) && api.create(&format!("{PODS}/{name}/binding"), &binding));
    }
    shadow.says(&format!("default/astray on {emptier}: infeasible; NodeAffinity rejects it"));
    shadow.says(&format!("default/cramped on {emptier}: worse; it scores"));
    let summary: Value = serde_json::from_str(&shadow.page(&lab, "/shadow", None).unwrap()).unwrap();
    assert_eq!([&summary["judged"], &summary["worse"], &summary["infeasible"]], [N_PODS + 2, 1, 1]);
    assert!(shadow.terminate());
    assert_contains(&shadow.log(), &format!("judged {} placements: ", N_PODS + 2));
    assert_eq!(Vec::from_iter(methods.lock().unwrap().iter()), ["GET"]);
}

#[test]
fn a_second_scheduler_counts_the_pods_of_the_first_and_then_takes_its_place() {
    let lab = Lab::up("handover", "--stock --no-metrics");
    as_a_second_scheduler(&lab);
    lab.kubectl("delete pods --all --force");

    let api = Api::of(&lab, "");
    let checker = Checker::start(&api, "default-scheduler");
    // kubeadm's flags, and its kubeconfig for the user system:kube-scheduler.
    let own = home().join("labs/handover/pki/scheduler.conf").display().to_string();
    let mut ours = Scheduler::start(&format!(
        "--replace-kube-scheduler --authentication-kubeconfig={own} --authorization-kubeconfig={own} \
         --bind-address=127.0.0.1 --kubeconfig={own} --leader-elect=true --secure-port={}",
        free_port()
    ));
    let n_bound = |ours: &Scheduler| {
        ours.metric(&lab, r#"scheduler_schedule_attempts_total{profile="default-scheduler",result="scheduled"}"#)
    };
    ours.says("standing by");
    checker.see_binds(40);
    assert_eq!(n_bound(&ours), 0.0);
    let token = lab.kubectl("create token default");
    for path in ["/livez", "/readyz", "/healthz"] {
        assert_eq!(ours.page(&lab, path, Some("nobody")).as_deref(), Ok("ok"));
    }
    assert_contains(&ours.page(&lab, "/metrics", Some("nobody")).unwrap_err().stderr, "logged in");
    assert_contains(&ours.page(&lab, "/metrics", Some(&token)).unwrap_err().stderr, "Forbidden");

    signal("TERM", &listed("handover")["processes"]["kube-scheduler"]);
    ours.says("leading");
    let holder = api.holder_of("kube-scheduler");
    lab.lab("restart kube-scheduler");
    until("kube-scheduler to stand by", || {
        lab.lab("logs kube-scheduler").matches("attempting to acquire leader lease").count() == 2
    });
    checker.judge("taking over from kube-scheduler");
    until("binds of its own", || n_bound(&ours) >= 20.0);
    assert_eq!(api.holder_of("kube-scheduler"), holder);
    assert_eq!(ours.metric(&lab, "leader_election_master_status"), 1.0);

    assert!(ours.terminate());
    assert_contains(&ours.log(), "released the Lease");
    assert!(!ours.log().lines().any(|line| line.contains("forbidden") && !line.contains("doing without")));
    checker.judge("handing back");
    assert_ne!(api.holder_of("kube-scheduler"), holder);
}

fn as_a_second_scheduler(lab: &Lab) {
    let linux = lab.node("control-plane");
    let windows = lab.node("worker");
    lab.lab("add-node --os windows --cpu 64");
    // Its credentials are refused at first, and are then renewed under it.
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let valid = std::fs::read_to_string(&lab.kubeconfig).unwrap();
    let mut stale: Value = serde_json::from_str(&lab.kubectl("config view --raw -o json")).unwrap();
    stale["users"][0]["user"] = json!({"token": "expired"});
    std::fs::write(&kubeconfig, stale.to_string()).unwrap();
    let second = Scheduler::start(&format!("--kubeconfig {}", kubeconfig.path().display()));
    second.says("Unauthorized");
    std::fs::write(&kubeconfig, valid).unwrap();
    let cpu = json!({"requests": {"cpu": "3"}});
    lab.apply([pod("theirs", json!({"nodeSelector": {"kubernetes.io/os": "linux"}, "resources": cpu}))]);
    assert_eq!(lab.runs("theirs"), linux);
    let ours = |os: &str| pod(os, json!({"schedulerName": "plimsoll", "os": {"name": os}, "resources": cpu}));
    lab.apply([ours("linux"), ours("windows")]);
    assert_eq!(lab.runs("windows"), windows);
    lab.stays_pending("linux", "1 Insufficient cpu, 1 node(s) didn't match the pod's operating system");
    lab.kubectl("delete pod theirs");
    assert_eq!(lab.runs("linux"), linux);
}

//! A lab of virtual nodes, which act as kubelets do without running any container.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn they_act_as_kubelets_do() {
    let lab = Lab::up("virtual", KIND_CONFIG);
    pods_that_do_not_belong_are_rejected(&lab);
    pods_start_and_end_as_annotated(&lab);
    load_is_shared_among_ready_pods(&lab);
    plimsoll_alone_runs_the_hpas(&lab);
    allocatable_follows_a_patch_of_capacity(&lab);
    a_node_fails_and_recovers(&lab);
    for component in listed("virtual")["processes"].as_object().unwrap().keys().filter(|name| *name != "supervisor") {
        lab.lab(&format!("restart {component}"));
    }
    lab.apply([pod("after-restart", json!({}))]);
    lab.runs("after-restart");
    until("metrics again", || lab.table("top pod after-restart") == ["after-restart 1m 1Mi"]);
    let at_once = std::thread::scope(|scope| {
        [(); 3].map(|()| scope.spawn(|| lab.lab("add-node"))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(std::collections::BTreeSet::from(at_once).len(), 3);
}

fn pods_that_do_not_belong_are_rejected(lab: &Lab) {
    lab.lab("add-node --os windows --taint os=windows:NoSchedule");
    let linux = lab.node("worker");
    let windows = lab.node("worker3");
    let node = lab.get(&format!("node {windows}"));
    assert_eq!(node["status"]["nodeInfo"]["operatingSystem"], "windows");
    assert_eq!(node["metadata"]["labels"]["node.kubernetes.io/windows-build"], "10.0.20348");
    let rejected = [
        ("large", "OutOfcpu", json!({"nodeName": linux, "resources": {"requests": {"cpu": "5"}}})),
        ("picky", "NodeAffinity", json!({"nodeName": linux, "nodeSelector": {"disk": "hdd"}})),
        ("foreign", "PodOSNotSupported", json!({"nodeName": windows, "os": {"name": "linux"}})),
    ];
    lab.apply(rejected.iter().map(|(name, _, spec)| pod(name, spec.clone())));
    for (name, reason, _) in rejected {
        let status = || Some(lab.get(&format!("pod {name}"))["status"].clone());
        assert_eq!(
            eventually("the pod to fail", || status().filter(|status| status["phase"] == "Failed"))["reason"],
            reason
        );
    }
    assert_contains(text(&lab.get("pod large")["status"]["message"]), "requested: 5000, used: 0, capacity: 4000");
}

fn pods_start_and_end_as_annotated(lab: &Lab) {
    let annotated = |name, key: &str, value: &str, spec: Value| {
        let mut pod = pod(name, spec);
        pod["metadata"]["annotations"] = json!({format!("lab.plimsoll.dev/{key}"): value});
        pod["spec"]["terminationGracePeriodSeconds"] = json!(3600);
        pod
    };
    lab.apply([
        annotated("slow", "startup-delay", "1h", json!({})),
        annotated("lingers", "shutdown-delay", "1h", json!({})),
    ]);
    lab.kubectl("create job once --image busybox");
    lab.kubectl("wait job/once --for condition=Complete --timeout=120s");
    lab.runs("lingers");
    until("a slow start", || {
        lab.get("pod slow")["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "ContainerCreating"
    });
    lab.kubectl("delete pod lingers --wait=false");
    lab.kubectl("delete pod slow --timeout=120s");
    assert!(lab.get("pod lingers")["metadata"]["deletionTimestamp"].is_string());
    assert_contains(
        &attempt(&mut lab.kubectl_command("logs job/once")).unwrap_or_else(|failure| failure.stderr),
        "--real",
    );
}

fn allocatable_follows_a_patch_of_capacity(lab: &Lab) {
    let node = lab.node("worker");
    for dongles in [json!("4"), json!("1"), Value::Null] {
        let patch = json!({"status": {"capacity": {"example.com/dongle": dongles}}});
        lab.kubectl(&format!("patch node {node} --subresource=status --patch {patch}"));
        until(&format!("{dongles} dongles to be allocatable"), || {
            lab.get(&format!("node {node}"))["status"]["allocatable"]["example.com/dongle"] == dongles
        });
    }
}

fn load_is_shared_among_ready_pods(lab: &Lab) {
    lab.apply([workload("Deployment", "web", 2, json!({}))]);
    lab.all_run("web", 2);
    lab.lab("load deployment/web --cpu 1");
    for replicas in [2, 4] {
        lab.kubectl(&format!("scale deployment web --replicas {replicas}"));
        let pod = &lab.all_run("web", replicas)[0];
        until("the pod's share", || {
            let cores = rate(lab, &node_of(pod), &["container_cpu_usage_seconds_total", &name_of(pod)]);
            (cores - 1.0 / replicas as f64).abs() < 0.005
        });
    }
    assert_contains(&attempt(&mut lab.command("load deployment/nope --cpu 1")).unwrap_err().stderr, "nope");
}

fn plimsoll_alone_runs_the_hpas(lab: &Lab) {
    lab.apply([workload("Deployment", "scaled", 1, json!({"resources": {"requests": {"cpu": "200m"}}}))]);
    lab.lab("load deployment/scaled --cpu 200m");
    lab.kubectl("autoscale deployment scaled --max 2 --cpu-percent 50");
    lab.all_run("scaled", 2);
    let managers = || lab.kubectl("get hpa scaled -o jsonpath={.metadata.managedFields[*].manager}");
    until("Plimsoll to write the status", || managers().contains("plimsoll"));
    // The built-in controller waits a period before it writes, so its silence would prove nothing.
    let log = lab.lab("logs kube-controller-manager");
    assert!(log.lines().any(|line| line.contains("is disabled") && line.contains("horizontal-pod-autoscaler")));
    lab.assert_plimsoll_met_no_refusal();
}

fn a_node_fails_and_recovers(lab: &Lab) {
    let node = lab.node("worker2");
    lab.apply([pod("stays", json!({"nodeName": node}))]);
    lab.runs("stays");
    lab.lab(&format!("fail-node {node}"));
    until("the node controller's taint", || {
        lab.get(&format!("node {node}"))["spec"]["taints"].to_string().contains("unreachable")
    });
    assert!(
        attempt(&mut lab.kubectl_command(&format!("get --raw /api/v1/nodes/{node}/proxy/metrics/resource"))).is_err()
    );
    lab.lab(&format!("recover-node {node}"));
    assert!(is_ready(&lab.get(&format!("node {node}"))));
    assert_eq!(lab.runs("stays"), node);
}

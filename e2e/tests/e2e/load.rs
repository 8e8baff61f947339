//! Placement by load, and the history behind it.

use serde_json::{Value, json};

use crate::harness::*;

const CHECKPOINT: &str = "configmap plimsoll-history -n kube-system";
/// In millicores, on nodes of 4,000. The first is hot, and has the fewest requests.
const USED: [usize; 4] = [3600, 1500, 1, 1];
/// Seven times its request.
const WEB_USES: usize = 35;

#[test]
fn pods_go_where_there_is_room_by_a_history_that_outlasts_a_restart() {
    let lab = Lab::up("load", "");
    lab.lab("add-node --count 3");
    let nodes = Vec::from_iter(lab.items("nodes").iter().map(name_of));
    let resident = |i: usize| {
        let spec = json!({"nodeName": nodes[i], "resources": cpu(if i == 0 { 10 } else { 1000 })});
        let mut pod = pod(&format!("resident-{i}"), spec);
        pod["metadata"]["annotations"] = uses(USED[i]);
        pod
    };
    let mut web = workload("Deployment", "web", 2, json!({"schedulerName": "plimsoll", "resources": cpu(5)}));
    web["spec"]["template"]["metadata"]["annotations"] = uses(WEB_USES);
    lab.apply((0..4).map(resident).chain([web]));
    // A pod teaches nothing in its first minute.
    until("the five workloads to have a history", || has_gauge(&lab, "plimsoll_load_workloads 5"));

    a_hot_node_is_avoided(&lab, &nodes[0]);

    lab.kubectl("scale deployment web --replicas 0");
    lab.all_run("web", 0);
    lab.lab("restart plimsoll");
    says(&lab, "restored the history of");
    until("fresh usage", || has_gauge(&lab, r#"plimsoll_load_nodes{source="usage"} 4"#));
    assert!(!has_gauge(&lab, "plimsoll_load_workloads 4"), "web is forgotten");
    lab.kubectl("scale deployment web --replicas 200");
    let pods = lab.all_run("web", 200);
    let counts = Vec::from_iter(nodes.iter().map(|node| pods.iter().filter(|pod| node_of(pod) == *node).count()));
    // An even share of the other three would take the second to 96%.
    assert!(counts[0] == 0 && (1..4).all(|i| USED[i] + counts[i] * WEB_USES <= 3200), "{counts:?}");

    a_damaged_checkpoint_is_replaced_and_a_newer_one_is_not(&lab);
    lab.assert_plimsoll_met_no_refusal();
}

fn a_hot_node_is_avoided(lab: &Lab, hot: &str) {
    let probe = |scheduler: &str| pod(scheduler, json!({"schedulerName": scheduler, "resources": cpu(100)}));
    lab.apply([probe("default-scheduler"), probe("plimsoll")]);
    assert_eq!(lab.runs("default-scheduler"), hot);
    assert_ne!(lab.runs("plimsoll"), hot);

    let answer = run(plimsoll("explain pod/plimsoll --live -o json --kubeconfig").arg(&lab.kubeconfig));
    let answer: Value = serde_json::from_str(&answer).unwrap();
    let report = answer["nodes"].as_array().unwrap().iter().find(|node| node["name"] == hot).unwrap();
    assert!(answer["node"] != hot && report["load"]["cpu"]["measuredPercent"].as_f64() > Some(80.0), "{answer}");
    lab.kubectl("delete pod default-scheduler plimsoll --force");
}

fn a_damaged_checkpoint_is_replaced_and_a_newer_one_is_not(lab: &Lab) {
    let snapshot = run(plimsoll("snapshot --kubeconfig").arg(&lab.kubeconfig));
    assert_eq!(snapshot.matches(r#""kind":"ConfigMap""#).count(), 1);
    assert_contains(&snapshot, r#""history":""#);

    let restart_with = |data: Value| {
        let n_releases = || lab.lab("logs plimsoll").matches("released the Lease").count();
        let n_before = n_releases();
        signal("TERM", &listed("load")["processes"]["plimsoll"]);
        // The scheduler's, after its last save, and the autoscaler's.
        until("Plimsoll to stop", || n_releases() >= n_before + 2);
        lab.kubectl(&format!("patch {CHECKPOINT} -p {}", json!({"data": data})));
        lab.lab("restart plimsoll");
    };
    restart_with(json!({"history": "AAAAAAAAAAAAAAAAAAAAAAAA"}));
    says(lab, "is damaged: its checksum does not match; history is learnt anew");
    until("history to be learnt anew", || {
        has_gauge(lab, "plimsoll_load_workloads 4") || has_gauge(lab, "plimsoll_load_workloads 5")
    });
    restart_with(json!({"format": "2"}));
    says(lab, "has format 2");
    let newer = lab.get(CHECKPOINT);
    assert!(text(&newer["data"]["history"]).len() > 4 * 160, "{newer}");
    lab.lab("restart plimsoll");
    assert_eq!(lab.get(CHECKPOINT), newer);
}

fn cpu(millicores: usize) -> Value {
    json!({"requests": {"cpu": format!("{millicores}m"), "memory": "10Mi"}})
}

fn uses(millicores: usize) -> Value {
    json!({"lab.plimsoll.dev/cpu": format!("{millicores}m")})
}

#[track_caller]
fn says(lab: &Lab, words: &str) {
    until(&format!("Plimsoll to say `{words}`"), || lab.lab("logs plimsoll").contains(words));
}

fn has_gauge(lab: &Lab, line: &str) -> bool {
    let log = lab.lab("logs plimsoll");
    let url = log.rsplit("listening on ").next().unwrap().lines().next().unwrap();
    let page =
        attempt(&mut lab.kubectl_command(&format!("get --raw /metrics --server {url} --insecure-skip-tls-verify")));
    page.is_ok_and(|page| page.lines().any(|it| it == line))
}

//! Placement by load, and the history behind it.

use std::path::Path;

use serde_json::{Value, json};

use crate::harness::*;

const CHECKPOINT: &str = "configmap plimsoll-history -n kube-system";
const BY_USAGE: &str = r#"nodes{source="usage"}"#;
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
    until("the five workloads to have a history", || gauge(&lab, "workloads") == 5);

    a_hot_node_is_avoided(&lab, &nodes[0]);
    a_load_policy_changes_the_next_placement(&lab, &nodes[0]);

    lab.kubectl("scale deployment web --replicas 0");
    lab.all_run("web", 0);
    lab.lab("restart plimsoll");
    says(&lab, "restored the history of");
    until("fresh usage", || gauge(&lab, BY_USAGE) == 4);
    assert!(gauge(&lab, "workloads") >= 5, "web is forgotten");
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

fn a_load_policy_changes_the_next_placement(lab: &Lab, hot: &str) {
    let policy = |name: &str, percent: u8| {
        let spec = json!({"hardLimit": {"cpu": percent}});
        json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "LoadPolicy", "metadata": {"name": name}, "spec": spec})
    };
    let observes = |generation: u64| {
        until("the policy to be observed", || lab.get("loadpolicy a")["status"]["observedGeneration"] == generation);
    };
    let spec =
        json!({"schedulerName": "plimsoll", "nodeSelector": {"kubernetes.io/hostname": hot}, "resources": cpu(1)});
    let on_hot = |name| pod(name, spec.clone());
    let mut unlimited = policy("a", 0);
    unlimited["spec"] = json!({});
    lab.apply([unlimited]);
    observes(1);
    lab.apply([on_hot("before")]);
    assert_eq!(lab.runs("before"), hot);

    lab.apply([policy("a", 60), policy("b", 70)]);
    observes(2);
    lab.apply([on_hot("after")]);
    lab.stays_pending("after", "1 node(s) would exceed the cpu load limit");
    let answer = output(plimsoll("explain pod/after --live --kubeconfig").arg(&lab.kubeconfig));
    assert_contains(&String::from_utf8_lossy(&answer.stdout), "the limit is 60%");
    until("both statuses", || {
        matches!(&lab.table("get loadpolicies")[..], [a, b]
            if a.starts_with("a 60 180s True False") && b.starts_with("b 70 180s True True"))
    });

    for (spec, words) in [
        (json!({"hardLimit": {"cpu": 101}}), "less than or equal to 100"),
        (json!({"maxSampleAge": "0s"}), "at least 1s"),
        (json!({"maxSampleAge": "soon"}), "should match"),
    ] {
        let patch = format!("patch loadpolicy a --type merge -p {}", json!({"spec": spec}));
        assert_contains(&attempt(&mut lab.kubectl_command(&patch)).unwrap_err().stderr, words);
    }
    lab.kubectl("delete loadpolicies --all");
    assert_eq!(lab.runs("after"), hot);
    lab.kubectl("delete pod before after --force");
}

fn a_damaged_checkpoint_is_replaced_and_a_newer_one_is_not(lab: &Lab) {
    let snapshot = run(plimsoll("snapshot --kubeconfig").arg(&lab.kubeconfig));
    let config_maps = Vec::from_iter(snapshot.lines().filter(|line| line.contains(r#""kind":"ConfigMap""#)));
    let n_named = |name: &str| config_maps.iter().filter(|line| line.contains(&format!(r#""name":"{name}"#))).count();
    assert_eq!([n_named("plimsoll-history"), n_named("plimsoll-sizes-")], [1, config_maps.len() - 1]);
    assert_contains(&snapshot, r#""history":""#);

    let restart_with = |data: Value| {
        let pid = listed("load")["processes"]["plimsoll"].clone();
        signal("TERM", &pid);
        until("Plimsoll to end", || !Path::new(&format!("/proc/{pid}")).exists());
        lab.kubectl(&format!("patch {CHECKPOINT} -p {}", json!({"data": data})));
        lab.lab("restart plimsoll");
    };
    restart_with(json!({"history": "AAAAAAAAAAAAAAAAAAAAAAAA"}));
    says(lab, "is damaged: its checksum does not match; history is learnt anew");
    until("history to be learnt anew", || gauge(lab, "workloads") >= 4);
    restart_with(json!({"format": "3"}));
    says(lab, "has format 3");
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

/// Of the lab's own Plimsoll, after `plimsoll_load_`. Zero while it cannot be read.
fn gauge(lab: &Lab, series: &str) -> usize {
    let log = lab.lab("logs plimsoll");
    let url = log.rsplit("listening on ").next().unwrap().lines().next().unwrap();
    let page =
        attempt(&mut lab.kubectl_command(&format!("get --raw /metrics --server {url} --insecure-skip-tls-verify")));
    let value = |line: &str| line.strip_prefix(&format!("plimsoll_load_{series} "))?.parse().ok();
    page.unwrap_or_default().lines().find_map(value).unwrap_or_default()
}

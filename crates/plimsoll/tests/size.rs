//! `size` and `rebalance`, through the binary.

mod common;

use common::*;
use serde_json::{Value, json};

const EXAMPLE: &str = "size -f examples/size --usage examples/size/usage.csv";

#[test]
fn the_manual_shows_what_size_prints() {
    let manual = include_str!("../../../docs/sizing.md");
    let shown = manual.split(&format!("$ plimsoll {EXAMPLE}\n")).nth(1).unwrap().split("[...]").next().unwrap();
    let answer = run(EXAMPLE, "");
    assert!(answer.code == 0 && answer.stdout.starts_with(shown), "{}", answer.stdout);
}

#[test]
fn the_patch_has_the_sizes_of_the_answer() {
    let answer = run(&format!("{EXAMPLE} -o json"), "").json();
    let patch = run(&format!("{EXAMPLE} -o patch"), "").stdout;
    for container in answer["containers"].as_array().unwrap() {
        let memory = &container["memoryMiB"];
        assert!(memory["recommended"].as_u64() > memory["peak"].as_u64(), "{container}");
        let is_patched = patch.contains(&format!("memory: {}Mi\n", memory["recommended"]));
        assert_eq!(is_patched, memory["recommended"] != memory["now"], "{container}");
    }
    assert_eq!(answer["drainOrder"].as_array().unwrap().len(), 3);
}

#[test]
fn with_too_little_history_there_is_no_number() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "series,metric,0,3600\ndefault/web,cpu_milli,10,10\ndefault/web,mem_mib,10,10\n").unwrap();
    let answer =
        run(&format!("size deployment/web -f examples/size -o json --usage {}", file.path().display()), "").json();
    let web = &answer["containers"][0];
    assert!(web["cpuMilli"]["recommended"].is_null() && web["memoryMiB"]["recommended"].is_null(), "{web}");
    assert!(web["reason"].as_str().unwrap().contains("a size needs 24 h"), "{web}");
    assert_eq!(answer["nodes"], json!({"now": 6, "after": 6}));
}

/// Two nodes of 4 CPUs. Four pods of a ReplicaSet use so many millicores each, on the first.
fn lopsided(millicores: u64, edit: impl Fn(&mut Value)) -> String {
    let usage = |millicores: u64| json!({"cpu": format!("{millicores}m"), "memory": "1Gi"});
    let mut objects = Vec::new();
    for (name, used) in [("a", 4 * millicores), ("b", 0)] {
        let size = json!({"cpu": "4", "memory": "16Gi", "pods": "110"});
        let status = json!({"allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]});
        objects.push(json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}));
        objects.push(json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "NodeMetrics", "metadata": {"name": name}, "usage": usage(used)}));
    }
    let labels = json!({"app": "web"});
    let container = json!({"name": "main", "image": "web", "resources": {"requests": {"cpu": "100m"}}});
    let spec = json!({"schedulerName": "plimsoll", "containers": [container]});
    objects.push(json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web", "uid": "set"},
        "spec": {"replicas": 4, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}}}));
    for name in ["web-1", "web-2", "web-3", "web-4"] {
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "set", "controller": true});
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec,
            "metadata": {"name": name, "uid": name, "labels": labels, "ownerReferences": [owner]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
        pod["spec"]["nodeName"] = "a".into();
        edit(&mut pod);
        objects.push(pod);
        objects.push(json!({"apiVersion": "metrics.k8s.io/v1beta1", "kind": "PodMetrics", "metadata": {"name": name},
            "containers": [{"name": "main", "usage": usage(millicores)}]}));
    }
    json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()
}

#[test]
fn one_move_cools_a_hot_node_and_a_cool_one_gets_none() {
    let plan = run("rebalance -f - -o json", lopsided(900, |_| {})).json();
    let [planned] = &plan["moves"].as_array().unwrap()[..] else { panic!("{plan}") };
    assert_eq!([&planned["from"], &planned["to"]], ["a", "b"]);
    let plan = run("rebalance -f - -o json", lopsided(700, |_| {})).json();
    assert_eq!([&plan["moves"], &plan["held"]], [&json!([]); 2]);
}

#[test]
fn a_pod_that_stays_has_its_reason() {
    let opted_out = |key: &str, value: &str| ("metadata", "annotations", json!({key: value}), "annotation");
    for (part, field, value, words) in [
        ("metadata", "ownerReferences", json!([]), "no controller"),
        ("spec", "volumes", json!([{"name": "scratch", "emptyDir": {}}]), "local data"),
        ("spec", "priority", json!(2_000_000_000), "system-critical"),
        opted_out("karpenter.sh/do-not-disrupt", "true"),
        opted_out("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
        opted_out("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
    ] {
        let cluster = lopsided(900, |pod| {
            pod[part][field] = value.clone();
            // The ReplicaSet would adopt a bare pod that has its label.
            if field == "ownerReferences" {
                pod["metadata"]["labels"] = json!({});
            }
        });
        let plan = run("rebalance -f - -o json", cluster).json();
        assert_eq!(plan["moves"], json!([]), "{value}");
        assert!(plan["held"][0]["reason"].as_str().is_some_and(|reason| reason.contains(words)), "{value}: {plan}");
    }
}

#[test]
fn one_sample_shows_use_and_recommends_nothing() {
    let answer = run("size -f - -o json", lopsided(900, |_| {})).json();
    let cpu = &answer["containers"][0]["cpuMilli"];
    assert_eq!([&cpu["now"], &cpu["peak"], &cpu["recommended"]], [&json!(100), &json!(900), &Value::Null]);
}

#[test]
fn a_fleet_that_shrinks_to_one_node_says_what_that_gives_up() {
    let capacity = "capacity --fewest-nodes -f examples/guide/nodes.yaml -f examples/guide/shop";
    assert_eq!(run(&format!("{capacity} -o json"), "").json()["leavesOne"], "node");
    let text = run(capacity, "").stdout;
    assert!(text.contains("One node is left") && !text.contains("nothing new"), "{text}");
}

//! `rebalance`, through the binary.

use serde_json::{Value, json};

use crate::common::*;
use crate::running::Running;

fn rebalance(cluster: Running) -> Value {
    run("rebalance -f - -o json", cluster.dump()).json()
}

fn destinations(cluster: Running) -> Vec<Value> {
    rebalance(cluster)["moves"].as_array().unwrap().iter().map(|planned| planned["to"].clone()).collect()
}

fn two_nodes(n_cpus: u64) -> Running {
    Running::default().node("a", n_cpus, 0).node("b", n_cpus, 0)
}

/// Two nodes of 4 CPUs. Four pods use so many millicores each, on the first.
fn lopsided(millicores: u64, edit: impl Fn(&mut Value)) -> Running {
    two_nodes(4).set("web", &["a"; 4], millicores, edit)
}

#[test]
fn one_move_cools_a_hot_node_and_a_cool_one_gets_none() {
    let plan = rebalance(lopsided(900, |_| {}));
    let [planned] = &plan["moves"].as_array().unwrap()[..] else { panic!("{plan}") };
    assert_eq!([&planned["from"], &planned["to"]], ["a", "b"]);
    let plan = rebalance(lopsided(700, |_| {}));
    assert_eq!([&plan["moves"], &plan["held"]], [&json!([]); 2]);
}

#[test]
fn a_pod_that_stays_has_its_reason() {
    let opted_out = |key: &str, value: &str| ("metadata", "annotations", json!({key: value}), "annotation");
    for (part, field, value, words) in [
        ("metadata", "ownerReferences", json!([]), "no controller"),
        ("spec", "volumes", json!([{"name": "scratch", "emptyDir": {}}]), "local data"),
        (
            "spec",
            "volumes",
            json!([{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}]),
            "ephemeral volume",
        ),
        ("spec", "schedulerName", json!("volcano"), "where volcano would put"),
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
        let plan = rebalance(cluster);
        assert_eq!(plan["moves"], json!([]), "{value}");
        assert!(plan["held"][0]["reason"].as_str().is_some_and(|reason| reason.contains(words)), "{value}: {plan}");
    }
}

#[test]
fn a_node_that_is_hot_with_small_pods_is_cooled() {
    let plan = rebalance(two_nodes(32).set("web", &["a"; 55], 550, |_| {}));
    assert!(plan["moves"].as_array().unwrap().len() >= 5, "{plan}");
}

#[test]
fn a_node_that_stays_hot_is_named() {
    let cluster = || Running::default().node("a", 4, 3800).node("b", 4, 0);
    assert_eq!(rebalance(cluster())["stillHot"], json!([{"node": "a", "resource": "cpu", "percent": 95}]));
    let text = run("rebalance -f -", cluster().dump()).stdout;
    assert!(text.starts_with("No pod can be moved.") && text.contains("a (95% of its cpu)"), "{text}");
}

#[test]
fn among_cool_nodes_the_replicas_stay_apart() {
    let cluster = Running::default().node("a", 16, 9000).node("b", 16, 0).node("c", 16, 5100);
    assert_eq!(destinations(cluster.set("web", &["a", "b"], 5000, |_| {})), ["c"]);
}

#[test]
fn an_old_pod_with_no_sample_is_in_its_nodes_sample() {
    let cluster = Running::default().node("a", 16, 0).node("b", 16, 11_000).set("web", &["a"; 5], 2600, |_| {});
    let mut cluster =
        cluster.set("idle", &["a"], 0, |pod| pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "4".into());
    cluster.objects.pop();
    let plan = rebalance(cluster);
    assert_eq!([&plan["moves"], &plan["stillHot"][0]["percent"]], [&json!([]), &json!(81)]);
}

#[test]
fn a_starved_node_is_not_relieved_by_starving_a_larger_one() {
    let beside = |millicores: u64| {
        Running::default().node("a", 4, 0).node("b", 64, millicores).set("web", &["a"; 4], 970, |_| {})
    };
    assert_eq!(destinations(beside(55_000)), ["b"]);
    assert!(destinations(beside(63_000)).is_empty());
}

#[test]
fn pods_that_cannot_move_hide_none_that_can() {
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "held"},
        "spec": {"selector": {"matchLabels": {"app": "held"}}, "maxUnavailable": 0}});
    let under_budget = two_nodes(16).set("held", &["a"; 12], 1000, |_| {}).with(budget);
    let pinned = two_nodes(16)
        .set("held", &["a"; 12], 1000, |pod| pod["spec"]["nodeSelector"] = json!({"kubernetes.io/hostname": "a"}));
    for cluster in [under_budget, pinned] {
        assert!(!destinations(cluster.set("web", &["a"; 4], 900, |_| {})).is_empty());
    }
}

#[test]
fn an_empty_node_of_karpenters_is_left_to_it_though_no_node_pool_is_seen() {
    let mut cluster = lopsided(900, |_| {});
    cluster.objects[1]["metadata"]["labels"]["karpenter.sh/nodepool"] = "general".into();
    let plan = rebalance(cluster);
    assert!(
        plan["moves"] == json!([]) && plan["held"][0]["reason"].as_str().unwrap().contains("node autoscaler"),
        "{plan}"
    );
}

#[test]
fn a_node_that_cannot_be_emptied_takes_pods() {
    let policy = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "RebalancePolicy", "metadata": {"name": "default"},
        "spec": {"emptyBelowPercent": 8}});
    let cluster = || lopsided(900, |_| {}).with(policy.clone());
    assert!(destinations(cluster()).is_empty());
    assert_eq!(destinations(cluster().set("lone", &["b"], 10, |_| {})), ["b"]);
}

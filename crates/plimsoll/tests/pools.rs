//! Clusters whose nodes Karpenter or Cluster Autoscaler adds, and what those cost. The answers are model-labelled: they
//! follow from the autoscalers' published rules, and neither was run.

#[allow(dead_code, reason = "other test files use the rest")]
use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const TYPE: &str = "node.kubernetes.io/instance-type";

/// Lays `more` over `base`, field by field.
fn merged(mut base: Value, more: Value) -> Value {
    match (&mut base, more) {
        (Value::Object(fields), Value::Object(more)) => {
            for (key, value) in more {
                let earlier = fields.remove(&key).unwrap_or_default();
                fields.insert(key, merged(earlier, value));
            }
            base
        }
        (_, more) => more,
    }
}

/// A node of 4 CPUs.
fn node(name: &str, zone: &str, labels: Value) -> Value {
    let usual = json!({ZONE: zone, TYPE: "m6i.xlarge", "kubernetes.io/hostname": name, "kubernetes.io/os": "linux"});
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": merged(usual, labels)},
        "status": {"capacity": {"cpu": "4", "memory": "16Gi", "pods": "58"},
            "allocatable": {"cpu": "3920m", "memory": "14Gi", "pods": "58"}}})
}

/// A NodePool with the three smaller sizes of m6i, in three zones.
fn node_pool(name: &str, spec: Value) -> Value {
    let usual = json!({"template": {"spec": {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
        "requirements": [
            {"key": TYPE, "operator": "In", "values": ["m6i.large", "m6i.xlarge", "m6i.2xlarge"]},
            {"key": ZONE, "operator": "In", "values": ["a", "b", "c"]},
            {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
        ],
    }}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": merged(usual, spec)})
}

fn workload(kind: &str, name: &str, cpu: &str, spec: Value) -> Value {
    let container = json!({"name": "main", "image": "example.com/app", "resources": {"requests": {"cpu": cpu}}});
    let usual = json!({"selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": name}, "spec": merged(usual, spec)})
}

fn web(replicas: u32, cpu: &str, pod_spec: Value) -> Value {
    workload("Deployment", "web", cpu, json!({"replicas": replicas, "template": {"spec": pod_spec}}))
}

fn status(text: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"status": text},
        "metadata": {"name": "cluster-autoscaler-status", "namespace": "kube-system"}})
}

fn run(arguments: &str, objects: &[Value]) -> crate::common::Run {
    crate::common::run(&format!("{arguments} -f - -o json"), json!({"kind": "List", "items": objects}).to_string())
}

#[track_caller]
fn ask(arguments: &str, objects: &[Value], status: i32) -> Value {
    let run = run(arguments, objects);
    assert_eq!(run.code, status, "{}{}", run.stdout, run.stderr);
    run.json()
}

/// One field of each node that is added, sorted.
fn added<'a>(answer: &'a Value, field: &str) -> Vec<&'a str> {
    let nodes = answer["nodesAdded"].as_array().unwrap();
    let mut values: Vec<_> = nodes.iter().map(|node| node[field].as_str().unwrap()).collect();
    values.sort_unstable();
    values
}

fn file(directory: &tempfile::TempDir, name: &str, text: &str) -> String {
    let path = directory.path().join(name);
    std::fs::write(&path, text).unwrap();
    path.display().to_string()
}

#[test]
fn a_pool_at_zero_adds_the_cheapest_type_that_holds_the_pods_beside_the_daemon_sets() {
    let mut objects = vec![node_pool("general", json!({})), web(1, "1500m", json!({}))];
    assert_eq!(added(&ask("plan", &objects, 0), "instanceType"), ["m6i.large"]);
    objects.push(workload("DaemonSet", "agent", "600m", json!({})));
    assert_eq!(added(&ask("plan", &objects, 0), "instanceType"), ["m6i.xlarge"]);
}

#[test]
fn with_fixed_nodes_no_pool_acts() {
    let objects = [node("n", "a", json!({})), node_pool("general", json!({})), web(2, "3", json!({}))];
    assert_eq!(ask("plan", &objects, 0)["summary"]["scheduled"], 2);
    assert_eq!(ask("plan --fixed-nodes", &objects, 1)["nodesAdded"], json!([]));
}

#[test]
fn the_heavier_pool_comes_first_until_its_limit() {
    let objects = [
        node_pool("any", json!({})),
        node_pool("preferred", json!({"weight": 10, "limits": {"cpu": 8}})),
        web(2, "7", json!({})),
    ];
    assert_eq!(added(&ask("plan", &objects, 0), "pool"), ["any", "preferred"]);
}

#[test]
fn a_spread_counts_the_zones_that_have_no_node_yet() {
    let spread = json!({"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}}});
    let objects = [node_pool("general", json!({})), web(3, "100m", json!({"topologySpreadConstraints": [spread]}))];
    let answer = ask("plan", &objects, 0);
    assert_eq!(added(&answer, "zone"), ["a", "b", "c"]);
    assert_eq!(answer["summary"]["nodes"], 3);
}

#[test]
fn explain_says_why_each_pool_cannot_help_and_its_fixes_name_the_pool() {
    let taints = json!({"template": {"spec": {"taints": [{"key": "gpu", "effect": "NoSchedule"}]}}});
    let pools = [node_pool("capped", json!({"limits": {"cpu": 4}})), node_pool("tainted", taints)];
    let reasons = |cpu| {
        let answer = ask("explain deployment/web", &[&pools[..], &[web(1, cpu, json!({}))]].concat(), 1);
        (json!([answer["pools"][0]["reason"], answer["pools"][1]["reason"]]), answer["fixes"].to_string())
    };
    let (found, fixes) = reasons("6");
    assert_eq!(found, json!(["taint", "limit"]));
    assert!(fixes.contains(r#""raisePoolLimit""#) && !fixes.contains("addNodes"), "{fixes}");
    assert_eq!(reasons("500").0, json!(["taint", "noType"]));
}

#[test]
fn a_pool_adds_nothing_in_a_lost_zone() {
    let own = node("n", "a", json!({"karpenter.sh/nodepool": "general"}));
    // With no node left at all, Kubernetes would evict nothing.
    let other = merged(node("other", "c", json!({})), json!({"spec": {"unschedulable": true}}));
    let cluster = |pod_spec| [own.clone(), other.clone(), node_pool("general", json!({})), web(1, "1", pod_spec)];
    let question = format!("plan --fail {ZONE}=a");
    assert_eq!(added(&ask(&question, &cluster(json!({})), 0), "zone"), ["b"]);
    assert_eq!(ask(&question, &cluster(json!({"nodeSelector": {ZONE: "a"}})), 1)["nodesAdded"], json!([]));
}

#[test]
fn a_type_whose_shape_is_unknown_is_unjudged_until_the_price_file_has_it() {
    let odd = json!({"template": {"spec": {"requirements": [{"key": TYPE, "operator": "In", "values": ["odd-1"]}]}}});
    let objects = [node("n", "a", json!({})), node_pool("general", odd), web(1, "6", json!({}))];
    assert!(ask("plan", &objects, 1)["unjudged"].to_string().contains("odd-1"));

    let directory = tempfile::tempdir().unwrap();
    let prices = file(&directory, "prices.csv", "instance_type,hourly,cpu,memory\nodd-1,0.5,8,32\nm6i.xlarge,0.25\n");
    let answer = ask(&format!("plan --prices {prices}"), &objects, 0);
    assert_eq!(answer["hourlyCost"], json!({"before": 0.25, "after": 0.75, "estimated": false}));
    assert_eq!(answer["unjudged"], json!([]));
}

#[test]
fn an_overlay_changes_which_type_is_cheapest() {
    let overlay = json!({"apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "deal"},
        "spec": {"price": "0.01", "requirements": [{"key": TYPE, "operator": "In", "values": ["m6i.2xlarge"]}]}});
    let answer = ask("plan", &[node_pool("general", json!({})), overlay, web(1, "1", json!({}))], 0);
    assert_eq!(added(&answer, "instanceType"), ["m6i.2xlarge"]);
    assert_eq!(answer["nodesAdded"][0]["hourlyPrice"], 0.01);
}

#[test]
fn each_clouds_group_grows_to_the_maximum_in_the_status() {
    let gke = "https://www.googleapis.com/compute/v1/projects/p/zones/a/instanceGroups/gke-prod-apps-1a2b3c4d-grp";
    for (label, name) in [
        ("eks.amazonaws.com/nodegroup", "eks-apps-12345678-1234-1234-1234-123456789abc"),
        ("cloud.google.com/gke-nodepool", gke),
        ("kubernetes.azure.com/agentpool", "aks-apps-12345678-vmss"),
    ] {
        let in_yaml = format!("nodeGroups:\n- name: {name}\n  health: {{minSize: 1, maxSize: 3}}\n");
        let in_text = format!("NodeGroups:\n  Name: {name}\n  Health: Healthy (ready=1 (minSize=1, maxSize=3))\n");
        for text in [in_yaml, in_text] {
            let answer =
                ask("plan", &[node("n", "a", json!({label: "apps"})), status(&text), web(4, "3", json!({}))], 1);
            assert_eq!(added(&answer, "pool"), ["apps", "apps"], "{text}");
            assert_eq!(answer["summary"]["pending"], 1);
        }
    }
}

#[test]
fn a_label_alone_does_not_make_a_group_grow() {
    let objects = [node("n", "a", json!({"eks.amazonaws.com/nodegroup": "apps"})), web(2, "3", json!({}))];
    let unstated = run("plan", &objects);
    assert_eq!((unstated.code, unstated.stderr.matches("keep their size").count()), (1, 1), "{}", unstated.stderr);
    assert_eq!(added(&ask("plan --node-group apps=1:5", &objects, 0), "pool"), ["apps"]);
    assert_eq!(run("plan --node-group aps=1:5", &objects).code, 2);
}

#[test]
fn a_group_of_cluster_api_grows_from_zero_by_its_annotations() {
    let group = json!({"apiVersion": "cluster.x-k8s.io/v1beta1", "kind": "MachineDeployment", "metadata": {
        "name": "workers", "annotations": {
            "cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size": "0",
            "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "5",
            "capacity.cluster-autoscaler.kubernetes.io/cpu": "8",
            "capacity.cluster-autoscaler.kubernetes.io/memory": "32Gi",
    }}});
    assert_eq!(
        added(&ask("plan", &[node("n", "a", json!({})), group, web(1, "6", json!({}))], 0), "pool"),
        ["workers"]
    );
}

#[test]
fn check_has_no_finding_that_a_pool_cures() {
    let own = node("n", "a", json!({"karpenter.sh/nodepool": "general"}));
    let objects = [own, node_pool("general", json!({})), web(1, "3", json!({}))];
    assert_eq!(ask("check --only rollout", &objects, 0)["findings"], json!([]));
    assert_eq!(ask("check --only rollout --fixed-nodes", &objects, 1)["findings"][0]["subject"], "Deployment/web");
}

#[test]
fn capacity_counts_what_the_pools_can_add() {
    let own = node("n", "a", json!({"eks.amazonaws.com/nodegroup": "apps"}));
    let answer = ask("capacity deployment/web --node-group apps=1:3", &[own, web(1, "1", json!({}))], 0);
    assert_eq!((&answer["more"], &answer["moreOnPresentNodes"]), (&json!(8), &json!(2)));
}

/// Six nodes with little on them. One has a pod that its budget never lets go.
fn idle_fleet() -> Vec<Value> {
    let labels = json!({"karpenter.sh/nodepool": "general", "karpenter.sh/capacity-type": "on-demand"});
    let mut objects: Vec<_> = (1..=6).map(|number| node(&format!("n{number}"), "a", labels.clone())).collect();
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "db"},
        "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}}});
    let db = workload("Deployment", "db", "100m", json!({"replicas": 1}));
    objects.extend([node_pool("general", json!({})), web(6, "800m", json!({})), db, budget]);
    objects
}

#[test]
fn the_drain_order_can_be_carried_out() {
    let answer = ask("capacity --fewest-nodes", &idle_fleet(), 0);
    let order = answer["drainOrder"].as_array().unwrap();
    assert_eq!(order.len(), 4, "{answer}");
    let drains: String = order.iter().map(|name| format!(" --drain {}", name.as_str().unwrap())).collect();
    let played = ask(&format!("plan --fixed-nodes --delete-emptydir-data{drains}"), &idle_fleet(), 0);
    assert_eq!(played["summary"]["pending"], 0);
}

#[test]
fn the_cheapest_fleet_takes_a_smaller_type_and_stays_above_its_bound() {
    let answer = ask("capacity --cheapest", &idle_fleet(), 0);
    let [now, best, bound] = ["now", "best", "lowerBound"].map(|field| answer["hourlyCost"][field].as_f64().unwrap());
    // The node with the budget's pod stays, and one of half its size holds the rest.
    assert_eq!((now, best), (1.152, 0.288), "{answer}");
    assert!(0.0 < bound && bound <= best);
    assert_eq!(added(&answer, "instanceType"), ["m6i.large"]);
}

#[test]
fn in_a_simulation_a_node_takes_time_to_start_and_goes_when_it_is_empty() {
    let own = node("n", "a", json!({"eks.amazonaws.com/nodegroup": "apps"}));
    let simulate = |delay| {
        let scenario = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Scenario", "spec": {
            "duration": "2h", "nodeStartupDelay": delay, "events": [
                {"at": "10m", "scale": "deployment/web", "replicas": 2},
                {"at": "60m", "scale": "deployment/web", "replicas": 1},
        ]}});
        let run = run("simulate --node-group apps=1:3", &[own.clone(), web(1, "3", json!({})), scenario]);
        let answer = run.json();
        answer.get("results").map_or(&answer, |results| &results[0]).clone()
    };
    let (quick, slow) = (simulate("60s"), simulate("10m"));
    assert_eq!((&quick["addedNodes"], &quick["removedNodes"]), (&json!(1), &json!(1)), "{quick}");
    let hours = |answer: &Value| answer["nodeHours"].as_f64().unwrap();
    // The second node is there from minute 11 until ten minutes after the scale-down.
    assert!((2.9..3.1).contains(&hours(&quick)), "{quick}");
    assert!((0.1..0.2).contains(&(hours(&quick) - hours(&slow))), "{slow}");
}

#[test]
fn plimsolls_own_profile_keeps_even_a_tolerant_pod_off_a_node_that_is_being_removed() {
    for key in ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"] {
        let leaving =
            merged(node("n", "a", json!({})), json!({"spec": {"taints": [{"key": key, "effect": "NoSchedule"}]}}));
        let objects = [leaving, web(1, "1", json!({"tolerations": [{"operator": "Exists"}]}))];
        ask("plan", &objects, 0);
        assert!(ask("plan --scheduler plimsoll", &objects, 1)["pods"].to_string().contains("being removed"));
    }
}

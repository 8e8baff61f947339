//! Devices and releases in the offline commands. The answers are model-labelled; `parity.rs` has the recorded ones.

#[allow(dead_code, reason = "other test files use the rest")]
use serde_json::{Value, json};

const API: &str = "resource.k8s.io/v1";
const CLASS: &str = "gpu.example.com";

fn node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "status": {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}}})
}

/// Nodes with four GPUs each, their class, and the template `gpus`, which asks for so many.
fn cluster(n_nodes: usize, n_gpus: usize) -> Vec<Value> {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": CLASS, "count": n_gpus}});
    let mut objects = vec![
        json!({"apiVersion": API, "kind": "DeviceClass", "metadata": {"name": CLASS}, "spec": {"extendedResourceName": "example.com/gpu"}}),
        json!({"apiVersion": API, "kind": "ResourceClaimTemplate", "metadata": {"name": "gpus"},
            "spec": {"spec": {"devices": {"requests": [request]}}}}),
    ];
    for name in (0..n_nodes).map(|number| format!("n{number}")) {
        let devices: Vec<_> = (0..4).map(|number| json!({"name": format!("gpu-{number}")})).collect();
        let pool = json!({"name": name, "generation": 1, "resourceSliceCount": 1});
        objects.push(node(&name));
        objects.push(json!({"apiVersion": API, "kind": "ResourceSlice", "metadata": {"name": name},
            "spec": {"driver": CLASS, "nodeName": name, "pool": pool, "devices": devices}}));
    }
    objects
}

fn deployment(replicas: usize, mut spec: Value) -> Value {
    let resources = spec.as_object_mut().unwrap().remove("container").unwrap_or(json!({"requests": {"cpu": "1"}}));
    spec["containers"] = json!([{"name": "main", "image": "example.com/train", "resources": resources}]);
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "train"}, "spec": {"replicas": replicas,
        "selector": {"matchLabels": {"app": "train"}}, "template": {"metadata": {"labels": {"app": "train"}}, "spec": spec}}})
}

fn train(replicas: usize) -> Value {
    deployment(replicas, json!({"resourceClaims": [{"name": "own", "resourceClaimTemplateName": "gpus"}]}))
}

fn run(arguments: &str, objects: &[Value], more: &[Value]) -> crate::common::Run {
    crate::common::run(
        &format!("{arguments} -f -"),
        json!({"kind": "List", "items": ([objects, more].concat())}).to_string(),
    )
}

fn ask(arguments: &str, objects: &[Value], more: &[Value]) -> Value {
    run(&format!("{arguments} -o json"), objects, more).json()
}

#[track_caller]
fn assert_says(run: &crate::common::Run, words: &str) {
    let text = format!("{} {}", run.stdout, run.stderr).split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(text.contains(words), "{text}");
}

#[test]
fn each_replica_gets_a_claim_and_explain_names_the_request_that_fails() {
    let objects = cluster(2, 3);
    assert_eq!(ask("plan", &objects, &[train(3)])["summary"]["scheduled"], 2);
    let words = "the request gpu of the claim own needs 3 devices of gpu.example.com, and all but 1 of those that match are taken";
    assert_says(&run("explain deployment/train", &objects, &[train(3)]), words);
}

#[test]
fn capacity_counts_devices() {
    assert_eq!(ask("capacity deployment/train", &cluster(3, 2), &[train(1)])["more"], 5);
    let packing = ask("capacity --fewest-nodes", &cluster(4, 2), &[train(4)]);
    assert_eq!((&packing["nodes"], &packing["lowerBound"]), (&json!(2), &json!(2)), "{packing}");
}

#[test]
fn a_rollout_needs_a_spare_device_unless_it_lets_one_go_first() {
    let stuck = run("check --only rollout", &cluster(1, 2), &[train(2)]);
    assert_eq!(stuck.code, 1);
    assert_says(&stuck, "needs 2 devices of gpu.example.com, and all that match are taken");
    let mut one_by_one = train(2);
    one_by_one["spec"]["strategy"] = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}});
    assert_eq!(run("check --only rollout", &cluster(1, 2), &[one_by_one]).code, 0);
}

#[test]
fn a_drained_pods_devices_come_free_and_its_replacement_needs_others() {
    assert_eq!(run("plan --drain n0", &cluster(2, 2), &[train(2)]).code, 0);
    assert_eq!(run("plan --drain n0", &cluster(2, 2), &[train(4)]).code, 1);
}

#[test]
fn a_quota_is_charged_for_each_claim() {
    let quota = json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "gpus"},
        "spec": {"hard": {"gpu.example.com.deviceclass.resource.k8s.io/devices": "5"}}});
    let more = [quota, train(3)];
    assert_eq!(ask("plan", &cluster(4, 2), &more)["summary"]["scheduled"], 2);
    assert_says(&run("plan", &cluster(4, 2), &more), "exceeded quota: gpus");
}

#[test]
fn pods_that_share_a_claim_follow_its_devices() {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": CLASS}});
    let claim = json!({"apiVersion": API, "kind": "ResourceClaim", "metadata": {"name": "one"}, "spec": {"devices": {"requests": [request]}}});
    let sharing = deployment(20, json!({"resourceClaims": [{"name": "shared", "resourceClaimName": "one"}]}));
    // One node has 16 CPUs.
    assert_eq!(ask("plan", &cluster(3, 1), &[claim, sharing])["summary"]["scheduled"], 16);
}

#[test]
fn a_class_serves_an_extended_resource_from_1_36_on() {
    let plain = [deployment(3, json!({"container": {"limits": {"example.com/gpu": "2"}}}))];
    assert_eq!(ask("plan --kubernetes 1.36", &cluster(1, 1), &plain)["summary"]["scheduled"], 2);
    assert_eq!(ask("plan --kubernetes 1.35", &cluster(1, 1), &plain)["summary"]["scheduled"], 0);
}

#[test]
fn what_the_input_does_not_show_of_devices_is_unjudged() {
    let objects = cluster(1, 1);
    for (left_out, words) in [
        ("ResourceClaimTemplate", "the ResourceClaimTemplate gpus is not in the input"),
        ("DeviceClass", "the DeviceClass gpu.example.com is not in the input"),
        ("ResourceSlice", "the input has no ResourceSlices"),
    ] {
        let rest: Vec<_> = objects.iter().filter(|object| object["kind"] != left_out).cloned().collect();
        let answer = ask("check", &rest, &[train(1)]);
        assert_eq!(answer["findings"], json!([]), "{left_out}");
        assert!(answer["unjudged"][0]["reason"].as_str().unwrap().contains(words), "{answer}");
    }
}

#[test]
fn an_apply_keeps_a_claims_devices_and_cannot_change_a_template() {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": CLASS, "count": 4}});
    let manifest = json!({"apiVersion": API, "kind": "ResourceClaim", "metadata": {"name": "all"}, "spec": {"devices": {"requests": [request]}}});
    let mut stored = manifest.clone();
    let result = |number| json!({"request": "gpu", "driver": CLASS, "pool": "n0", "device": format!("gpu-{number}")});
    stored["metadata"]["uid"] = "u".into();
    stored["status"] = json!({"allocation": {"devices": {"results": (0..4).map(result).collect::<Value>()}}});
    let dump = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&dump, json!({"kind": "List", "items": ([cluster(1, 1), vec![stored]].concat())}).to_string())
        .unwrap();
    let plan = format!("plan -f {}", dump.path().display());
    assert_eq!(ask(&plan, &[], &[manifest, train(1)])["summary"]["scheduled"], 0);
    assert_says(&run(&plan, &cluster(1, 2)[1..2], &[]), "field is immutable");
}

#[test]
fn a_gang_is_unjudged() {
    let gang = deployment(2, json!({"schedulingGroup": {"podGroupName": "all"}}));
    let answer = ask("plan", &[node("a")], &[gang]);
    assert_eq!(answer["summary"]["scheduled"], 0);
    assert!(answer["unjudged"].to_string().contains("schedulingGroup"), "{answer}");
}

#[test]
fn the_release_is_the_flags_or_else_the_newest_kubelets() {
    let tainted = |name, version| {
        let mut node = node(name);
        node["spec"] = json!({"taints": [{"key": "team", "value": "ml", "effect": "NoSchedule"}]});
        node["status"]["nodeInfo"] = json!({"kubeletVersion": version});
        node
    };
    let web = [deployment(1, json!({}))];
    let old = [tainted("a", "v1.30.2"), tainted("b", "v1.32.9-eks-113cf36")];
    assert_says(&run("plan -o wide", &old, &web), "untolerated taint {team: ml}");
    assert_says(&run("plan -o wide --kubernetes 1.34", &old, &web), "untolerated taint(s)");
    let newer = run("plan", &[tainted("a", "v1.30.2"), tainted("b", "v1.44.0")], &web);
    assert_eq!(newer.stderr.matches("Kubernetes 1.44 is not among").count(), 1, "{}", newer.stderr);
    assert_eq!(run("plan --kubernetes 1.44", &old, &web).code, 2);
}

#[test]
fn a_node_must_declare_the_features_that_a_pod_needs_from_1_36_on() {
    let host = [deployment(1, json!({"hostNetwork": true, "hostUsers": false}))];
    let mut unable = node("a");
    unable["status"]["nodeInfo"] = json!({"kubeletVersion": "v1.36.2"});
    let mut able = unable.clone();
    able["status"]["declaredFeatures"] = json!(["UserNamespacesHostNetworkSupport"]);
    assert_says(&run("plan -o wide", &[unable], &host), "didn't match Pod's required features");
    assert_eq!(run("plan", &[able], &host).code, 0);
}

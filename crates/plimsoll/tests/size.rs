//! `size`, through the binary.

use serde_json::{Value, json};

use crate::common::*;
use crate::running::{NOW, Running};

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

#[test]
fn one_sample_shows_use_and_recommends_nothing() {
    let answer =
        run("size -f - -o json", Running::default().node("a", 4, 0).set("web", &["a"; 4], 900, |_| {}).dump()).json();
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

/// Runs `size` on one pod that uses 50m and 300Mi, but for ten minutes a day at `peak` millicores.
fn size_of(cluster: Running, peak: u64, format: &str) -> Run {
    let times = || (0..8 * 86_400).step_by(300);
    let row = |value: &dyn Fn(u64) -> u64| String::from_iter(times().map(|time| format!(",{}", value(time))));
    let cpu = row(&|time| if time % 86_400 / 600 == 50 { peak } else { 50 });
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        "series,metric{}\ndefault/web,cpu_milli{cpu}\ndefault/web,mem_mib{}\n",
        row(&|time| time),
        row(&|_| 300)
    );
    std::fs::write(&file, text).unwrap();
    run(&format!("size -f - -o {format} --now {} --usage {}", NOW, file.path().display()), cluster.dump())
}

fn web(resources: Value, edit_pod: impl Fn(&mut Value)) -> Running {
    let mut cluster = Running::default().node("a", 8, 0).set("web", &["a"], 50, |pod| {
        pod["spec"]["containers"][0]["resources"] = resources.clone();
        edit_pod(pod);
    });
    let set = cluster.objects.iter_mut().find(|object| object["kind"] == "ReplicaSet").unwrap();
    set["spec"]["template"]["spec"]["containers"][0]["resources"] = resources;
    cluster
}

fn autoscaler(resource: &str) -> Value {
    let metric = json!({"type": "Resource", "resource": {"name": resource, "target": {"type": "Utilization", "averageUtilization": 50}}});
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"}, "maxReplicas": 9, "metrics": [metric]}})
}

#[test]
fn a_limit_that_falls_with_its_request_stays_above_the_peak_and_the_target() {
    let guaranteed = || {
        let size = json!({"cpu": "4", "memory": "2Gi"});
        web(json!({"requests": size, "limits": size}), |_| {})
    };
    let answer = size_of(guaranteed(), 2000, "json").json();
    assert_eq!(answer["containers"][0]["cpuMilli"]["recommendedLimit"], 2300, "{answer}");
    let answer = size_of(guaranteed().with(autoscaler("memory")), 50, "json").json();
    assert_eq!(answer["containers"][0]["memoryMiB"]["recommendedLimit"], 1229, "{answer}");
}

#[test]
fn the_patch_is_for_the_template_though_the_pods_have_been_resized() {
    let resized = || {
        web(json!({"requests": {"cpu": "1", "memory": "2Gi"}}), |pod| {
            pod["spec"]["containers"][0]["resources"]["requests"] = json!({"cpu": "100m", "memory": "348Mi"});
        })
    };
    let patch = size_of(resized().with(autoscaler("cpu")), 50, "patch").stdout;
    for line in ["averageValue: 500m\n", "cpu: 100m\n", "memory: 348Mi\n"] {
        assert!(patch.contains(line), "{patch}");
    }
    assert!(
        size_of(resized().with(autoscaler("cpu")), 50, "table").stdout.starts_with("1 of 1 container should change")
    );
}

#[test]
fn a_kill_far_below_the_limit_does_not_make_the_limit_the_request() {
    let killed = || {
        web(json!({"requests": {"cpu": "60m", "memory": "256Mi"}, "limits": {"memory": "8Gi"}}), |pod| {
            let kill = json!({"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2026-06-01T11:00:00Z"});
            pod["status"]["containerStatuses"] =
                json!([{"name": "main", "restartCount": 1, "lastState": {"terminated": kill}}]);
        })
    };
    let container = size_of(killed(), 50, "json").json()["containers"][0].take();
    let memory = &container["memoryMiB"];
    assert_eq!(
        [&container["risk"], &memory["recommended"], &memory["recommendedLimit"]],
        [&json!("oom-killed"), &json!(1200), &json!(10_240)]
    );

    let policy = json!({"containerPolicies": [{"containerName": "*", "maxAllowed": {"memory": "400Mi"}}]});
    let bounded = killed().with(json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": "web"},
        "spec": {"targetRef": {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web"}, "resourcePolicy": policy}}));
    assert_eq!(size_of(bounded, 50, "json").json()["containers"][0]["risk"], "oom-killed");
}

#[test]
fn no_size_is_given_that_a_limit_range_refuses() {
    let range = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "r"},
        "spec": {"limits": [{"type": "Pod", "maxLimitRequestRatio": {"cpu": "4"}}]}});
    let cluster = web(json!({"requests": {"cpu": "1", "memory": "348Mi"}, "limits": {"cpu": "2"}}), |_| {}).with(range);
    assert!(!size_of(cluster, 50, "patch").stdout.contains("cpu"));
}

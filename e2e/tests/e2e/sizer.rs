//! The sizer, on real kubelets and on virtual ones.

use serde_json::{Value, json};

use crate::harness::*;

pub(crate) fn vpa(name: &str, mode: &str, mut policy: Value) -> Value {
    policy["containerName"] = "*".into();
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "updatePolicy": {"updateMode": mode},
        "resourcePolicy": {"containerPolicies": [policy]},
    });
    json!({"apiVersion": "autoscaling.k8s.io/v1", "kind": "VerticalPodAutoscaler", "metadata": {"name": name}, "spec": spec})
}

/// A container that fills a buffer of 90 MiB, and then waits for ever on a pipe that nobody reads.
pub(crate) const HUNGRY: &str = "mkfifo /tmp/pipe; exec dd if=/dev/zero bs=90M 1<>/tmp/pipe";

fn pods_of(lab: &Lab, app: &str) -> Vec<Value> {
    lab.items(&format!("pods -l app={app}"))
}

fn millicores(resources: &Value) -> u64 {
    let cpu = text(&resources["requests"]["cpu"]);
    cpu.strip_suffix('m').map_or_else(|| cpu.parse().map(|cores: u64| cores * 1000), str::parse).unwrap_or(0)
}

/// The status of the container of an app's only pod, which shows what the kubelet has put into effect.
pub(crate) fn container(lab: &Lab, app: &str) -> Value {
    pods_of(lab, app).first().map(|pod| pod["status"]["containerStatuses"][0].clone()).unwrap_or_default()
}

/// A pod's first minute does not count, and the lab's sizer then needs a minute of history.
#[track_caller]
fn has_a_size(lab: &Lab, name: &str) {
    let provided = || condition(&lab.get(&format!("vpa {name}")), "RecommendationProvided");
    until("a part of a recommendation", || provided()["status"] == "True");
    until("all of it", || provided()["reason"] != "TooLittleHistory");
}

#[test]
fn real_pods_are_resized_in_place_and_a_killed_one_recovers() {
    let lab = Lab::up("sizer", "--real --node-size cpu=1,memory=2Gi");
    lab.lab("load-image /bin/busybox --tag busybox:test");
    let app = |name, replicas, script, resources| {
        workload("Deployment", name, replicas, json!({"command": ["sh", "-c", script], "resources": resources}))
    };
    let small = json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "64Mi"}});
    let roomy = json!({"requests": {"cpu": "200m", "memory": "200Mi"}, "limits": {"cpu": "250m"}});
    lab.apply([
        app("web", 1, "while :; do [ -f /tmp/busy ] || sleep 1; done", roomy),
        vpa("web", "InPlaceOrRecreate", json!({"controlledValues": "RequestsOnly"})),
        app("hungry", 1, HUNGRY, small.clone()),
        vpa("hungry", "InPlaceOrRecreate", json!({})),
        app("huge", 2, "sleep 1000", small),
        vpa("huge", "InPlaceOrRecreate", json!({"minAllowed": {"cpu": "64"}})),
    ]);
    let web = name_of(&lab.all_run("web", 1)[0]);
    let huge = Vec::from_iter(lab.all_run("huge", 2).iter().map(name_of));
    let first_container = container(&lab, "web")["containerID"].take();

    until("the killed pod to run with more memory", || {
        let status = container(&lab, "hungry");
        let started = text(&status["state"]["running"]["startedAt"]).parse::<jiff::Timestamp>();
        let has_lived = started.is_ok_and(|time| jiff::Timestamp::now().duration_since(time).as_secs() > 10);
        // If it dies just as it is resized, the kubelet misses that, and it is raised once more.
        has_lived && ["128Mi", "192Mi"].contains(&text(&status["resources"]["limits"]["memory"]))
    });
    let recovered = container(&lab, "hungry")["containerID"].take();

    has_a_size(&lab, "web");
    until("the idle pod to shrink", || (1..50).contains(&millicores(&container(&lab, "web")["resources"])));
    lab.kubectl(&format!("exec {web} -- touch /tmp/busy"));
    until("the busy pod to grow", || millicores(&container(&lab, "web")["resources"]) > 60);
    lab.kubectl(&format!("exec {web} -- rm /tmp/busy"));
    assert_eq!(container(&lab, "web")["containerID"], first_container);

    until("the size that fits no node to be held back", || {
        text(&condition(&lab.get("vpa huge"), "UpdateBlocked")["message"]).contains("no node has room")
    });
    history_outlasts_a_kill(&lab);
    assert_eq!(Vec::from_iter(lab.all_run("huge", 2).iter().map(name_of)), huge);
    assert_eq!(container(&lab, "hungry")["containerID"], recovered);
    lab.assert_plimsoll_met_no_refusal();
}

fn history_outlasts_a_kill(lab: &Lab) {
    // `size` reads only the checkpoint, so it shows what has been saved.
    let saved_peak = || {
        let answer = run(plimsoll("size deployment/web --live -o json --kubeconfig").arg(&lab.kubeconfig));
        serde_json::from_str::<Value>(&answer).unwrap()["containers"][0]["cpuMilli"]["peak"].as_u64()
    };
    let peak = eventually("the busy time to be saved", || saved_peak().filter(|peak| *peak > 40));
    signal("KILL", &listed("sizer")["processes"]["plimsoll"]);
    lab.lab("restart plimsoll");
    until("the history to be read", || lab.lab("logs plimsoll").contains("restored the history of 3 containers"));
    assert!(saved_peak() >= Some(peak));
}

#[test]
fn new_pods_are_sized_and_an_hpa_keeps_its_count() {
    let lab = Lab::up("sizer-virtual", "--nodes 2");
    let app = |name: &str| {
        let mut app =
            workload("Deployment", name, 2, json!({"resources": {"requests": {"cpu": "500m", "memory": "1Gi"}}}));
        app["spec"]["template"]["metadata"]["annotations"] =
            json!({"lab.plimsoll.dev/cpu": "100m", "lab.plimsoll.dev/memory": "200Mi"});
        app
    };
    let modes = [("evicted", "Recreate"), ("initial", "Initial"), ("advised", "Off"), ("scaled", "InPlace")];
    lab.apply(modes.into_iter().flat_map(|(name, mode)| [app(name), vpa(name, mode, json!({}))]).chain([app("other")]));
    lab.kubectl("autoscale deployment scaled --min=2 --max=10 --cpu-percent=50");
    let requests = |app: &str| {
        let mut all =
            Vec::from_iter(pods_of(&lab, app).iter().map(|pod| millicores(&pod["spec"]["containers"][0]["resources"])));
        all.sort_unstable();
        all
    };
    for (name, _) in modes {
        has_a_size(&lab, name);
    }

    until("the pods of the HPA to shrink", || requests("scaled").iter().all(|cpu| (100..250).contains(cpu)));
    assert_eq!(lab.get("hpa scaled")["spec"]["metrics"][0]["resource"]["target"]["averageValue"], "250m");
    lab.kubectl("scale deployment initial --replicas 3");
    lab.all_run("initial", 3);
    assert!(matches!(requests("initial")[..], [100..150, 500, 500]), "{:?}", requests("initial"));
    until("one pod to be replaced", || matches!(requests("evicted")[..], [100..150, _]));

    assert_eq!(requests("scaled").len(), 2);
    assert_eq!([requests("advised"), requests("other")], [[500, 500]; 2]);
    lab.assert_plimsoll_met_no_refusal();
}

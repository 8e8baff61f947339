//! Devices on a real API server, with the real claim controller.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::Api;
use crate::example::readme_line;
use crate::harness::*;
use crate::proxy::{Proxy, Request, Treatment};
use crate::scheduler::Scheduler;

const README: &str = include_str!("../../../examples/gpu/README.md");
const CLAIMS: &str = "/apis/resource.k8s.io/v1/resourceclaims";
const FLAGS: &str = "--only scheduler --leader-elect=false";

#[test]
fn the_walk_through_does_what_it_says() {
    let lab = Lab::up("gpu", "");
    let step = |start: &str| {
        let output = output(&mut readme_line(README, &lab, start));
        (
            output.status.code().unwrap(),
            String::from_utf8_lossy(&output.stdout).split_whitespace().collect::<Vec<_>>().join(" "),
        )
    };
    let add_node = |model: &str| {
        lab.lab(README.lines().find(|line| line.contains(model)).unwrap().trim_start_matches("plimsoll lab "))
    };
    add_node("model=a100");
    add_node("model=t4");
    for start in ["kubectl get resourceslices", "plimsoll plan", "kubectl apply", "kubectl rollout"] {
        assert_eq!(step(start).0, 0, "{start}");
    }
    assert_eq!(step("kubectl get resourceclaims").1.matches("allocated,reserved").count(), 2);
    let (status, findings) = step("plimsoll check");
    assert_eq!(status, 1);
    assert_contains(&findings, "maxSurge");
    step("kubectl scale");
    until("a Pending replica", || lab.kubectl("get pods -o yaml").contains("cannot allocate all claims"));
    let (_, explanation) = step("plimsoll explain");
    assert_contains(&explanation, "all that match are taken");
    assert_contains(&explanation, "none matches");
    add_node("model=h100");
    assert_eq!(step("kubectl wait").0, 0);
    lab.assert_plimsoll_met_no_refusal();

    lab.lab("remove-node gpu-worker");
    until("the node's slice to go", || lab.items("resourceslices").len() == 2);
}

fn template() -> Value {
    let devices = json!({"requests": [{"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com"}}]});
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": "gpu"},
        "spec": {"spec": {"devices": devices}}})
}

fn writes_allocation(request: &Request) -> bool {
    request.target.contains("/resourceclaims/") && request.target.ends_with("/status")
}

/// Every device that a claim has, as `POOL/NAME`. Fails if one is in two claims.
#[track_caller]
fn allocated<'a>(claims: impl IntoIterator<Item = &'a Value>) -> BTreeSet<String> {
    let results = claims.into_iter().filter_map(|claim| claim["status"]["allocation"]["devices"]["results"].as_array());
    let mut devices = BTreeSet::new();
    for result in results.flatten() {
        let device = format!("{}/{}", text(&result["pool"]), text(&result["device"]));
        assert!(devices.insert(device.clone()), "{device} is given twice");
    }
    devices
}

#[test]
fn no_kill_or_lost_answer_gives_a_device_twice_or_leaks_one() {
    const N_DEVICES: usize = 12;
    let lab = Lab::up("claims", "--stock --no-metrics");
    lab.lab("add-node --count 3 --devices gpu.example.com=4");
    let api = Api::of(&lab, "");
    let proxy = Proxy::to(&api.address);
    let events = api.lines(&format!("{CLAIMS}?watch=1&resourceVersion=0"));
    // It looks at every state that the claims have been in, until the claim named `end` comes.
    let watcher = std::thread::spawn(move || {
        let mut claims = std::collections::BTreeMap::new();
        for event in events {
            let name = name_of(&event["object"]);
            if name == "end" {
                return true;
            }
            claims.insert(name, if event["type"] == "DELETED" { Value::Null } else { event["object"].clone() });
            allocated(claims.values());
        }
        false
    });
    let spec =
        json!({"schedulerName": "plimsoll", "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]});
    lab.apply([template(), workload("Deployment", "train", N_DEVICES + 4, spec)]);
    until("the claims", || lab.items("resourceclaims").len() == N_DEVICES + 4);

    // Each scheduler dies with an allocation on its way or with its bind unsent. Some of those pods are deleted then.
    for round in 0..6 {
        let pid = Arc::new(AtomicUsize::new(0));
        let n_kills = Arc::new(AtomicUsize::new(0));
        let (victim, kills, api) = (pid.clone(), n_kills.clone(), api.clone());
        proxy.treat(move |request| {
            let binding = request.binding();
            let is_fatal = if round % 2 == 0 { binding.is_some() } else { writes_allocation(request) };
            if is_fatal && kills.fetch_add(1, SeqCst) == 0 {
                signal("KILL", eventually("its process", || Some(victim.load(SeqCst)).filter(|pid| *pid > 0)));
            }
            if let Some((pod, _)) = &binding {
                api.delete(&format!("{}/{pod}", crate::api::PODS));
                return Treatment::Refuse(403);
            }
            if is_fatal { Treatment::Late(Duration::from_millis(1500)) } else { Treatment::Pass }
        });
        let mut scheduler = Scheduler::through(&proxy.address, FLAGS);
        pid.store(scheduler.pid() as usize, SeqCst);
        until("the kill", || scheduler.has_ended());
        // Devices come free for the next round.
        if round % 2 == 0 {
            lab.kubectl("delete pods -l app=train --wait=false");
        }
    }

    let n_writes = AtomicUsize::new(0);
    proxy.treat(move |request| match writes_allocation(request).then(|| n_writes.fetch_add(1, SeqCst)) {
        Some(0 | 4) => Treatment::Deny,
        Some(1 | 5) => Treatment::Late(Duration::from_millis(700)),
        Some(2) => Treatment::Refuse(500),
        _ if request.target.starts_with(CLAIMS) && request.target.contains("watch=1") => Treatment::Lag,
        _ => Treatment::Pass,
    });
    let _scheduler = Scheduler::through(&proxy.address, FLAGS);
    let running = || lab.items("pods -l app=train").into_iter().filter(is_ready).collect::<Vec<_>>();
    for _ in 0..2 {
        until("every device to be in use", || running().len() == N_DEVICES);
        let claims = lab.items("resourceclaims");
        assert_eq!(allocated(&claims).len(), N_DEVICES);
        for pod in running() {
            let name = &pod["status"]["resourceClaimStatuses"][0]["resourceClaimName"];
            let status = &claims.iter().find(|claim| claim["metadata"]["name"] == *name).unwrap()["status"];
            assert_eq!(status["allocation"]["devices"]["results"][0]["pool"], node_of(&pod));
            assert_eq!(status["reservedFor"][0]["uid"], pod["metadata"]["uid"]);
        }
        lab.kubectl("delete pods -l app=train");
    }
    lab.kubectl("delete deployment train");
    until("every claim to go", || lab.items("resourceclaims").is_empty());
    let spec = template()["spec"]["spec"].take();
    lab.apply([
        json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {"name": "end"}, "spec": spec}),
    ]);
    assert!(watcher.join().unwrap(), "the watch ended early");
}

/// 1.34 has the fields of 1.36 behind feature gates, so its API server can vet what is written for them.
#[test]
fn the_api_server_takes_the_writes_of_1_36() {
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("kind.json");
    let gates = ["DRAExtendedResource", "DRAConsumableCapacity", "DRADeviceTaints", "DRADeviceBindingConditions"];
    let gates: Value = gates.into_iter().map(|gate| (gate, true)).collect();
    let cluster = json!({"apiVersion": "kind.x-k8s.io/v1alpha4", "kind": "Cluster", "featureGates": gates});
    std::fs::write(&config, cluster.to_string()).unwrap();
    let lab = Lab::up("gated", &format!("--no-metrics --config {}", config.display()));
    lab.lab("add-node --devices gpu.example.com=2");
    let profiles = json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": lab.kubeconfig}, "profiles": [{"schedulerName": "newer"}]});
    std::fs::write(&config, profiles.to_string()).unwrap();
    let _scheduler = Scheduler::start(&format!("--config {} --kubernetes 1.36 {FLAGS}", config.display()));
    let object = |kind: &str, name: &str, spec| json!({"apiVersion": "resource.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    let nic = json!({
        "name": "nic", "allowMultipleAllocations": true, "capacity": {"bandwidth": {"value": "10G"}},
        "taints": [{"key": "slow", "effect": "NoSchedule"}], "bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"],
    });
    let pool = json!({"name": "fabric", "generation": 1, "resourceSliceCount": 1});
    let selector = json!({"cel": {"expression": "device.driver == 'nic.example.com'"}});
    let request = json!({"deviceClassName": "nic", "capacity": {"requests": {"bandwidth": "4G"}}, "tolerations": [{"key": "slow", "operator": "Exists"}]});
    let parameters = json!({"opaque": {"driver": "nic.example.com", "parameters": {"mtu": 9000}}});
    lab.apply([
        object("ResourceSlice", "fabric", json!({"driver": "nic.example.com", "allNodes": true, "pool": pool, "devices": [nic]})),
        object("DeviceClass", "nic", json!({"selectors": [selector], "config": [parameters]})),
        object("ResourceClaim", "link", json!({"devices": {"requests": [{"name": "nic", "exactly": request}]}})),
        pod("linked", json!({"schedulerName": "newer", "resourceClaims": [{"name": "link", "resourceClaimName": "link"}]})),
        pod("plain", json!({"schedulerName": "newer", "resources": {"limits": {"deviceclass.resource.kubernetes.io/gpu.example.com": "2"}}})),
    ]);

    assert_eq!(lab.runs("plain"), lab.node("worker"));
    let name = lab.get("pod plain")["status"]["extendedResourceClaimStatus"]["resourceClaimName"].take();
    assert_eq!(allocated([&lab.get(&format!("resourceclaim {}", text(&name)))]).len(), 2);

    let devices = eventually("the share", || {
        Some(lab.get("resourceclaim link")["status"]["allocation"]["devices"].take()).filter(Value::is_object)
    });
    let result = &devices["results"][0];
    assert_eq!(result["consumedCapacity"], json!({"bandwidth": "4G"}));
    assert_eq!(devices["config"][0]["opaque"]["parameters"]["mtu"], 9000);
    let waiting = lab.get("pod linked");
    assert!(node_of(&waiting).is_empty() && waiting["status"]["nominatedNodeName"].is_string(), "{waiting}");
    let attached = json!({"type": "Attached", "status": "True", "reason": "Done", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let device = json!({"driver": "nic.example.com", "pool": "fabric", "device": "nic", "shareID": result["shareID"], "conditions": [attached]});
    let patch = json!({"status": {"devices": [device]}});
    lab.kubectl(&format!("patch resourceclaim link --subresource status --type merge -p {patch}"));
    lab.runs("linked");
    lab.kubectl("delete pod plain");
    until("the pod's claim to go", || lab.items("resourceclaims").len() == 1);
}

//! The rebalancer in a lab, while other pods compete for the room and its leader is killed.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::api::{Api, PODS};
use crate::harness::*;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Ends the competition when it is dropped, as it also is by a failure.
struct Until<'a>(&'a AtomicBool);

impl Drop for Until<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

fn requesting(millicores: u64) -> Value {
    json!({"schedulerName": "plimsoll", "resources": {"requests": {"cpu": format!("{millicores}m")}}})
}

/// Keeps making pods that want much of a node, and deletes each after a while.
fn compete(api: &Api, is_over: &AtomicBool) {
    for number in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let mut rival = pod(&format!("rival-{number}"), requesting(700));
        rival["metadata"]["labels"] = json!({"app": "rival"});
        api.create(PODS, &rival);
        api.delete(&format!("{PODS}/rival-{}", number - 6));
        std::thread::sleep(Duration::from_millis(500));
    }
}

#[test]
fn a_hot_node_cools_and_a_returned_zone_fills() {
    let folder = tempfile::tempdir().unwrap();
    let rules = json!([{"level": "Metadata", "resources": [{"group": "", "resources": ["pods/eviction"]}]}]);
    let lab = Lab::audited("rebalancer", "--rebalance --startup-delay 4s", &rules, folder.path());
    lab.kubectl(&format!("label nodes --all {ZONE}=zone-a"));
    lab.lab(&format!("add-node --label {ZONE}=zone-a"));
    lab.lab(&format!("add-node --count 2 --label {ZONE}=zone-b"));
    let zone_a = Vec::from_iter(lab.items(&format!("nodes -l {ZONE}=zone-a")).iter().map(name_of));
    let n_on = |app: &str, nodes: &[String]| {
        lab.items(&format!("pods -l app={app}")).iter().filter(|pod| nodes.contains(&node_of(pod))).count()
    };

    let mut hot = workload("Deployment", "hot", 4, requesting(100));
    hot["spec"]["template"]["metadata"]["annotations"] = json!({"lab.plimsoll.dev/cpu": "900m"});
    let mut spread = requesting(200);
    let selector = json!({"matchLabels": {"app": "spread"}});
    spread["topologySpreadConstraints"] =
        json!([{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector}]);
    let policy = json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "RebalancePolicy",
        "metadata": {"name": "default"}, "spec": {"hotForSeconds": 5}});
    lab.kubectl(&format!("cordon -l kubernetes.io/hostname!={}", zone_a[0]));
    lab.apply([policy, hot, workload("Deployment", "spread", 4, spread)]);
    lab.all_run("hot", 4);
    lab.all_run("spread", 4);

    let api = Api::of(&lab, "");
    let is_over = AtomicBool::new(false);
    let has_phase = |record: &Value, phases: &[&str]| phases.contains(&text(&record["status"]["phase"]));
    std::thread::scope(|scope| {
        let _competition = Until(&is_over);
        scope.spawn(|| compete(&api, &is_over));
        lab.kubectl("uncordon -l kubernetes.io/hostname");
        let leader = listed("rebalancer")["processes"]["plimsoll"].take();
        until("a move to be under way", || {
            let moves = api.items("/apis/plimsoll.dev/v1alpha1/moves").unwrap_or_default();
            moves.iter().any(|record| has_phase(record, &["Held", "Evicted"]))
        });
        signal("KILL", &leader);
        lab.lab("restart plimsoll");

        until("the zone to fill", || n_on("spread", &zone_a) == 2);
        until("the node to cool", || n_on("hot", &zone_a[..1]) < 4);
        until("every move to end", || lab.items("moves").iter().all(|it| has_phase(it, &["Completed", "Cancelled"])));
    });

    let completed = Vec::from_iter(lab.items("moves").into_iter().filter(|it| has_phase(it, &["Completed"])));
    assert_eq!(completed.len(), 3, "{completed:#?}");
    for record in &completed {
        let ending = format!("is ready on {}", text(&record["spec"]["to"]));
        assert!(text(&record["status"]["message"]).ends_with(&ending), "{record}");
    }
    let log = std::fs::read_to_string(folder.path().join("audit.log")).unwrap();
    let entries = Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    let pod_of = |entry: &Value| entry["objectRef"]["name"].to_string();
    let granted = Vec::from_iter(entries.iter().filter(|it| it["responseStatus"]["code"] == 201).map(pod_of));
    let moved = BTreeSet::from_iter(completed.iter().map(|it| it["spec"]["pod"].to_string()));
    // The kill may cut off the answer to one eviction that has taken effect, which is then not logged as granted.
    assert!((2..=3).contains(&granted.len()) && BTreeSet::from_iter(&granted).len() == granted.len(), "{granted:?}");
    assert!(granted.iter().all(|pod| moved.contains(pod)), "{granted:?}, {moved:?}");
    assert!(moved.is_subset(&entries.iter().map(pod_of).collect()), "{moved:?}, {log}");

    no_room_is_stranded(&lab);
    lab.assert_plimsoll_met_no_refusal();
}

/// Each node takes a pod that requests all that its pods leave.
fn no_room_is_stranded(lab: &Lab) {
    lab.kubectl("delete pods -l app=rival --force");
    let apps = [(lab.all_run("hot", 4), 100), (lab.all_run("spread", 4), 200)];
    let nodes = Vec::from_iter(lab.items("nodes").iter().map(name_of));
    lab.apply(nodes.iter().map(|node| {
        let on_node = |pods: &[Value]| pods.iter().filter(|pod| node_of(pod) == *node).count() as u64;
        let mut spec = requesting(4000 - apps.iter().map(|(pods, cpu)| on_node(pods) * cpu).sum::<u64>());
        spec["nodeSelector"] = json!({"kubernetes.io/hostname": node});
        pod(&format!("rest-of-{node}"), spec)
    }));
    for node in nodes {
        lab.runs(&format!("rest-of-{node}"));
    }
}

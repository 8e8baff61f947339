//! The lessons of a first course on scheduling, each as Kubernetes documents it.

use serde_json::{Value, json};

use crate::harness::*;

#[test]
fn under_kube_scheduler() {
    course(&Lab::up("multi-node-cluster", &format!("{KIND_CONFIG} --stock")));
}

/// A cluster takes seconds to start, so the lessons share one, and each leaves it as it found it.
fn course(lab: &Lab) {
    for lesson in [the_third_replica_waits_for_a_node, pods_choose_nodes, taints, draining, claims] {
        lesson(lab);
        lab.kubectl("delete deployments,statefulsets,pods --all");
        until("the pods to go", || lab.items("pods").is_empty());
    }
}

fn the_third_replica_waits_for_a_node(lab: &Lab) {
    let nodes = lab.items("nodes");
    assert_eq!(
        nodes.iter().map(name_of).collect::<Vec<_>>(),
        ["control-plane", "worker", "worker2"].map(|it| lab.node(it))
    );
    assert!(nodes.iter().all(is_ready));
    let role = "node-role.kubernetes.io/control-plane";
    assert_eq!(nodes[0]["spec"]["taints"], json!([{"key": role, "effect": "NoSchedule"}]));
    assert_eq!(nodes[0]["metadata"]["labels"][role], "");
    for (node, disk) in nodes[1..].iter().zip(["ssd", "hdd"]) {
        let labels = &node["metadata"]["labels"];
        assert_eq!(
            [&labels["tier"], &labels["disk"], &labels["kubernetes.io/hostname"]],
            ["web", disk, &name_of(node)]
        );
        assert_eq!(node["spec"]["taints"], Value::Null);
    }

    lab.kubectl("apply -f ../examples/three-nodes/web.yaml");
    let third = eventually("two of three replicas to run", || {
        let (ready, others): (Vec<_>, Vec<_>) = lab.items("pods").into_iter().partition(is_ready);
        (ready.len() == 2 && others.len() == 1).then(|| name_of(&others[0]))
    });
    lab.stays_pending(&third, "2 node(s) didn't match pod anti-affinity rules");
    let added = lab.node("worker3");
    assert_eq!(lab.lab("add-node --cpu 2 --memory 1Gi"), format!("node/{added} added"));
    assert_eq!(lab.runs(&third), added);
    let allocatable = &lab.get(&format!("node {added}"))["status"]["allocatable"];
    assert_eq!([&allocatable["cpu"], &allocatable["memory"]], ["2", "1Gi"]);
    lab.lab(&format!("remove-node {added}"));
    assert!(lab.get(&format!("pod {third}")).is_null() && lab.items("nodes").len() == 3);
}

fn pods_choose_nodes(lab: &Lab) {
    let disk = |value| json!({"matchExpressions": [{"key": "disk", "operator": "In", "values": [value]}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [disk("ssd")]}});
    let preferred = |value| json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": disk(value)}]});
    lab.apply([
        pod("named", json!({"nodeName": lab.node("control-plane")})),
        pod("selected", json!({"nodeSelector": {"disk": "hdd"}})),
        pod("required", json!({"affinity": {"nodeAffinity": required}})),
        pod("preferred", json!({"affinity": {"nodeAffinity": preferred("hdd")}})),
        pod("disappointed", json!({"affinity": {"nodeAffinity": preferred("tape")}})),
        pod("nowhere", json!({"nodeSelector": {"disk": "nvme"}})),
    ]);
    let [ssd, hdd] = ["worker", "worker2"].map(|role| lab.node(role));
    assert_eq!(
        ["named", "selected", "required", "preferred"].map(|pod| lab.runs(pod)),
        [&*lab.node("control-plane"), &hdd, &ssd, &hdd]
    );
    lab.runs("disappointed");
    lab.stays_pending("nowhere", "2 node(s) didn't match Pod's node affinity/selector");

    lab.kubectl(&format!("label node {ssd} disk-"));
    lab.apply([pod("late", json!({"affinity": {"nodeAffinity": required}}))]);
    lab.stays_pending("late", "didn't match Pod's node affinity/selector");
    lab.kubectl(&format!("label node {ssd} disk=nvme"));
    assert_eq!(lab.runs("nowhere"), ssd);
    assert!(is_ready(&lab.get("pod required")), "a running pod stays when its node loses the label");
    lab.kubectl(&format!("label node {ssd} disk=ssd --overwrite"));
    assert_eq!(lab.runs("late"), ssd);
}

fn taints(lab: &Lab) {
    let [tainted, other] = ["worker", "worker2"].map(|role| lab.node(role));
    let (there, tolerant) = (json!({"disk": "ssd"}), json!([{"key": "team", "operator": "Exists"}]));
    lab.kubectl(&format!("taint node {tainted} team=a:PreferNoSchedule"));
    lab.apply([workload("Deployment", "free", 2, json!({})), pod("insists", json!({"nodeSelector": there}))]);
    assert!(lab.all_run("free", 2).iter().all(|pod| node_of(pod) == other));
    assert_eq!(lab.runs("insists"), tainted);

    lab.kubectl(&format!("taint node {tainted} team=a:NoSchedule"));
    lab.apply([
        pod("repelled", json!({"nodeSelector": there})),
        pod("tolerant", json!({"nodeSelector": there, "tolerations": tolerant})),
    ]);
    lab.stays_pending("repelled", "untolerated taint");
    assert_eq!([lab.runs("tolerant"), lab.runs("insists")], [&*tainted; 2]);

    lab.kubectl(&format!("taint node {tainted} team=a:NoExecute"));
    until("NoExecute to evict", || lab.get("pod insists").is_null());
    assert!(is_ready(&lab.get("pod tolerant")));
    lab.kubectl(&format!("taint node {tainted} team-"));
    assert_eq!(lab.runs("repelled"), tainted);
}

fn draining(lab: &Lab) {
    let [first, second] = ["worker", "worker2"].map(|role| lab.node(role));
    lab.kubectl(&format!("cordon {second}"));
    lab.apply([workload("Deployment", "app", 3, json!({}))]);
    assert!(lab.all_run("app", 3).iter().all(|pod| node_of(pod) == first));

    lab.kubectl(&format!("drain {first} --timeout=120s"));
    let evicted = eventually("replacements", || Some(lab.items("pods")).filter(|pods| pods.len() == 3));
    evicted.iter().for_each(|pod| lab.stays_pending(&name_of(pod), "node(s) "));
    lab.kubectl(&format!("uncordon {second}"));
    assert!(lab.all_run("app", 3).iter().all(|pod| node_of(pod) == second));
    lab.kubectl(&format!("uncordon {first}"));
}

fn claims(lab: &Lab) {
    lab.apply([stateful_set("db", 2, json!({"volumeMounts": [{"name": "data", "mountPath": "/data"}]}))]);
    let (pods, volumes) = (lab.all_run("db", 2), lab.items("persistentvolumes"));
    for pod in &pods {
        let claim = format!("data-{}", name_of(pod));
        let volume = volumes.iter().find(|volume| volume["spec"]["claimRef"]["name"] == *claim).unwrap();
        let term = &volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"][0];
        assert_eq!(term["matchExpressions"][0]["values"], json!([node_of(pod)]));
        assert_eq!(volume["spec"]["storageClassName"], "standard");
    }
    let home = node_of(&pods[0]);
    lab.kubectl(&format!("cordon {home}"));
    lab.kubectl("delete pod db-0");
    lab.stays_pending("db-0", "node affinity");
    lab.kubectl(&format!("uncordon {home}"));
    assert_eq!(lab.runs("db-0"), home);
    lab.kubectl("delete statefulsets,persistentvolumeclaims --all");
    until("the volumes to go", || lab.items("persistentvolumes").is_empty());
}

//! The two parts that are installed only on request, and the sizer's webhook.

use serde_json::json;

use super::{OWN, on};
use crate::harness::*;
use crate::sizer::{HUNGRY, container, vpa};

#[test]
fn the_installed_webhook_sizes_a_replacement_and_fails_open() {
    let lab = Lab::up("install-sizer", "--real --stock --no-metrics --node-size cpu=2,memory=4Gi");
    lab.lab(&format!("load-image {}", std::env::var("PLIMSOLL_IMAGE").expect("run this with `cargo xtask e2e`")));
    lab.lab("load-image /bin/busybox --tag busybox:test");
    run(&mut on(&lab, "install --only sizer,rebalancer --manage-vpa --replicas 1 --timeout 200s"));

    // The kind comes after the sizer, which must notice it.
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version =
        json!({"name": "v1", "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
    let name = "verticalpodautoscalers.autoscaling.k8s.io";
    lab.apply([json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": name, "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {"group": "autoscaling.k8s.io", "scope": "Namespaced", "versions": [version],
            "names": {"kind": "VerticalPodAutoscaler", "plural": "verticalpodautoscalers"}},
    })]);
    lab.kubectl(&format!("wait --for condition=Established crd/{name}"));

    let resources = json!({"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "64Mi"}});
    let hungry = workload("Deployment", "hungry", 1, json!({"command": ["sh", "-c", HUNGRY], "resources": resources}));
    lab.apply([hungry, vpa("hungry", "Recreate", json!({}))]);
    until("a replacement with more memory", || container(&lab, "hungry")["resources"]["limits"]["memory"] == "128Mi");
    for part in ["sizer", "rebalancer"] {
        let log = lab.kubectl(&format!("logs deployment/plimsoll-{part} -n {OWN}"));
        assert!(log.contains("leading") && !log.to_lowercase().contains("forbidden"), "{log}");
    }

    lab.kubectl(&format!("scale deployment plimsoll-sizer -n {OWN} --replicas 0"));
    until("the sizer to end", || !lab.kubectl(&format!("get pods -n {OWN}")).contains("plimsoll-sizer"));
    lab.apply([pod("after", json!({"command": ["sleep", "1000"]}))]);
    lab.runs("after");

    run(&mut on(&lab, "uninstall --purge"));
    let left = lab.kubectl("get mutatingwebhookconfigurations,configmaps,leases,clusterroles -A -o name");
    assert!(!left.contains("plimsoll-size") && !left.contains("rebalancer"), "{left}");
}

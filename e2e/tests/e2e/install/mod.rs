//! Plimsoll as pods under their own service accounts, put in and taken out by its own commands and by Helm.

mod beside;
mod chart;
mod sizer;
mod static_pod;
mod upgrade;

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use self::chart::helm;
use crate::harness::*;

const OWN: &str = "plimsoll-system";
const ACCOUNTS: [&str; 3] = [
    "system:serviceaccount:plimsoll-system:plimsoll-scheduler",
    "system:serviceaccount:plimsoll-system:plimsoll-autoscaler",
    "system:serviceaccount:plimsoll-system:plimsoll",
];
const API_SERVICE: &str = "apiservice v1beta1.metrics.k8s.io";
/// What only `uninstall --purge` deletes.
const KEPT: [&str; 5] = [
    "ConfigMap kube-system/plimsoll-history",
    "CustomResourceDefinition /autoscalers.plimsoll.dev",
    "CustomResourceDefinition /loadpolicies.plimsoll.dev",
    "CustomResourceDefinition /moves.plimsoll.dev",
    "CustomResourceDefinition /rebalancepolicies.plimsoll.dev",
];

fn on(lab: &Lab, arguments: &str) -> Command {
    let mut command = plimsoll(arguments);
    command.env("KUBECONFIG", &lab.kubeconfig);
    command
}

/// Its warnings.
#[track_caller]
fn succeeds(command: &mut Command) -> String {
    let output = output(command);
    let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
    assert!(output.status.success(), "{command:?}: {stderr}");
    stderr
}

#[test]
fn it_runs_as_pods_and_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let lab = audited_lab(folder.path());
    let audit = folder.path().join("audit.log");
    lab.lab(&format!("load-image {}", std::env::var("PLIMSOLL_IMAGE").expect("run this with `cargo xtask e2e`")));
    lab.lab("load-image /bin/busybox --tag busybox:test");
    // A lab comes with the CRDs.
    run(&mut on(&lab, "uninstall --purge"));

    let install = || {
        run(&mut on(&lab, "install --timeout 200s"));
        // It returns only once the metrics API answers, and a second run restarts nothing.
        lab.kubectl("get --raw /apis/metrics.k8s.io/v1beta1/nodes");
        let before = lab.get(&format!("secret plimsoll-tls -n {OWN}"));
        run(&mut on(&lab, "install"));
        assert_eq!(lab.get(&format!("deployment plimsoll -n {OWN}"))["metadata"]["generation"], 1);
        assert_eq!(lab.get(&format!("secret plimsoll-tls -n {OWN}"))["data"], before["data"]);
    };
    let uninstall = || {
        assert_contains(&succeeds(&mut on(&lab, "uninstall")), "deployment/first in default");
        assert_nothing_was_refused(&audit);
    };
    walk(&lab, &audit, "first", 3, install, uninstall, &[]);

    let helm = |arguments: &str| {
        run(helm(arguments).env("KUBECONFIG", &lab.kubeconfig).args(["--namespace", OWN]));
    };
    let install = || helm("install plimsoll ../charts/plimsoll --create-namespace --set singleDeployment=true");
    let uninstall = || {
        assert_contains(&attempt(&mut on(&lab, "uninstall")).unwrap_err().stderr, "helm uninstall");
        helm("uninstall plimsoll");
    };
    let left = ["Lease kube-system/plimsoll", "Lease kube-system/plimsoll-autoscaler", "Namespace /plimsoll-system"];
    walk(&lab, &audit, "second", 1, install, uninstall, &left);
}

/// `name` is for its workload, and `left` is what `uninstall` leaves besides what is always kept.
fn walk(
    lab: &Lab,
    audit: &Path,
    name: &str,
    n_deployments: usize,
    install: impl Fn(),
    uninstall: impl Fn(),
    left: &[&str],
) {
    // It starts at once, so that its samples and the replicas' first rates are waited for together.
    let busy = json!({
        "schedulerName": "plimsoll",
        "command": ["sh", "-c", "while :; do :; done"],
        "resources": {"limits": {"cpu": "30m"}},
    });
    lab.apply([workload("Deployment", name, 1, busy)]);
    lab.kubectl(&format!("create namespace {name}"));
    install();
    let secret = || lab.get(&format!("secret plimsoll-tls -n {OWN}"))["data"].take();
    let first_keys = eventually("a certificate", || Some(secret()).filter(Value::is_object));
    lab.kubectl(&format!("annotate secret plimsoll-tls -n {OWN} plimsoll.dev/rotated-at-"));
    lab.apply([autoscaler(name, 2)]);
    lab.all_run(name, 2);
    let top_works = || lab.table("top pods").iter().any(|row| row.starts_with(name));
    until("`top pods`", top_works);
    until("a rotation", || secret()["tls.crt"] == first_keys["next.crt"]);
    assert_roles_are_narrow(lab);

    // The leader needs a peer to hand over to.
    until("every replica", || {
        lab.items(&format!("pods -n {OWN}")).iter().filter(|pod| is_ready(pod)).count() == 2 * n_deployments
    });
    let holder = lab.get("lease plimsoll -n kube-system")["spec"]["holderIdentity"].take();
    lab.kubectl(&format!("delete pod -n {OWN} {}", text(&holder).split('_').next().unwrap()));
    assert!(lab.get("configmap plimsoll-history -n kube-system")["data"]["history"].is_string());
    lab.apply([autoscaler(name, 3)]);
    lab.all_run(name, 3);
    until("`top pods` again", top_works);
    assert_nothing_was_refused(audit);

    uninstall();
    lab.kubectl(&format!("delete namespace {name} --wait=false"));
    let expected = BTreeSet::from_iter(KEPT.iter().chain(left).map(|name| name.to_string()));
    until(&format!("only {expected:?} to be left"), || inventory(lab) == Some(expected.clone()));
    assert_eq!(lab.get(&format!("autoscaler {name}"))["spec"]["maxReplicas"], 3);
    lab.kubectl(&format!("delete deployment/{name} namespace/{OWN} --ignore-not-found --wait=false"));
    run(&mut on(lab, "uninstall --purge"));
    until("a namespace to be deleted", || lab.get(&format!("namespace {name}")).is_null());
    until("nothing to be left", || inventory(lab).is_some_and(|objects| objects.is_empty()));
}

fn audited_lab(folder: &Path) -> Lab {
    // A request with a bad token has no user, and falls to the last rule.
    let rules = json!([
        {"level": "Metadata", "users": ACCOUNTS},
        {"level": "None", "userGroups": ["system:authenticated"]},
        {"level": "Metadata"},
    ]);
    Lab::audited("install", "--real --stock --no-metrics", &rules, folder)
}

/// Any use of CPU takes it to `most`.
fn autoscaler(name: &str, most: usize) -> Value {
    let target = json!({"type": "AverageValue", "averageValue": "1m"});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": name},
        "maxReplicas": most,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    });
    json!({"apiVersion": "plimsoll.dev/v1alpha1", "kind": "Autoscaler", "metadata": {"name": name}, "spec": spec})
}

fn assert_nothing_was_refused(audit: &Path) {
    let log = std::fs::read_to_string(audit).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let ours = Vec::from_iter(events.filter(|event| text(&event["userAgent"]).starts_with("plimsoll/")));
    let is_bind =
        |event: &Value| event["objectRef"]["subresource"] == "binding" && event["user"]["username"] == ACCOUNTS[0];
    assert!(ours.iter().any(is_bind), "no bind is in the audit log");
    let refused =
        Vec::from_iter(ours.iter().filter(|entry| matches!(entry["responseStatus"]["code"].as_u64(), Some(401 | 403))));
    assert!(refused.is_empty(), "{refused:#?}");
}

/// Of the roles that are bound to the service accounts.
fn assert_roles_are_narrow(lab: &Lab) {
    let roles = lab.items("clusterroles,roles -A");
    let mut bindings = lab.items("clusterrolebindings,rolebindings -A");
    bindings.retain(|binding| binding["subjects"][0]["namespace"] == OWN);
    assert!(!bindings.is_empty());
    for binding in bindings {
        let namespace = &binding["metadata"]["namespace"];
        let to = &binding["roleRef"];
        let role = roles.iter().find(|candidate| {
            candidate["metadata"]["name"] == to["name"] && candidate["metadata"]["namespace"] == *namespace
        });
        for rule in role.unwrap()["rules"].as_array().unwrap() {
            let is_metrics =
                rule["apiGroups"].as_array().unwrap().iter().all(|group| text(group).ends_with("metrics.k8s.io"));
            let may_be_wild =
                (is_metrics || rule["resources"] == json!(["*/scale"])) && !rule["verbs"].to_string().contains('*');
            assert!(may_be_wild || !rule.to_string().contains('*'), "{rule}");
            assert!(namespace == OWN || !rule["resources"].to_string().contains("secrets"), "{rule}");
        }
    }
}

/// The objects of every kind that have Plimsoll's name, label or namespace. `None` while a kind is coming or going.
fn inventory(lab: &Lab) -> Option<BTreeSet<String>> {
    let kinds = attempt(&mut lab.kubectl_command("api-resources --verbs=list -o name")).ok()?;
    let kinds =
        Vec::from_iter(kinds.lines().filter(|kind| !kind.starts_with("events") && *kind != "componentstatuses"));
    let list = attempt(&mut lab.kubectl_command(&format!("get {} -A -o json", kinds.join(",")))).ok()?;
    let list: Value = serde_json::from_str(&list).unwrap();
    let entry = |object: &Value| {
        let metadata = &object["metadata"];
        let name = name_of(object);
        let entry = format!("{} {}/{name}", text(&object["kind"]), text(&metadata["namespace"]));
        let is_ours = entry.contains("plimsoll") || metadata["labels"]["app.kubernetes.io/name"] == "plimsoll";
        // Kubernetes makes these in each namespace, and the APIService for a CRD's group.
        let is_derived = ["default", "kube-root-ca.crt", "v1alpha1.plimsoll.dev"].contains(&name.as_str());
        (is_ours && !is_derived && !name.starts_with("plimsoll-lab:")).then_some(entry)
    };
    Some(list["items"].as_array()?.iter().filter_map(entry).collect())
}

fn add_service_monitor_kind(lab: &Lab) {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": "ServiceMonitor", "plural": "servicemonitors"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    });
    let metadata = json!({"name": "servicemonitors.monitoring.coreos.com"});
    lab.apply([json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})]);
    until("the kind", || attempt(&mut lab.kubectl_command("get servicemonitors")).is_ok());
}

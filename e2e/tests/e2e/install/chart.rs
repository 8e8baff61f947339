//! `charts/plimsoll`, held to `plimsoll install --dry-run`.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::harness::*;

pub(super) fn helm(arguments: &str) -> Command {
    let mut helm = Command::new(std::env::var_os("HELM").expect("run this with `cargo xtask e2e`"));
    helm.env("HOME", home().join("helm-home")).args(arguments.split_whitespace());
    helm
}

const EVERY_SETTING: &str = "
only: [scheduler, metrics, autoscaler, sizer, rebalancer]
manageVpa: true
manageHpa: true
kubeletInsecureTls: true
imagePullSecrets: [{name: registry}]
replicas: 3
resources: {requests: {cpu: null}, limits: {memory: 1Gi}}
priorityClassName: system-cluster-critical
nodeSelector: {pool: system}
tolerations: [{key: CriticalAddonsOnly, operator: Exists}]
affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: {}}]}}
podLabels: {team: shop, app.kubernetes.io/name: other}
podAnnotations: {note: 'a: <b> & \"c\"'}
hostNetwork: true
extraArgs: [-v=3, '--prometheus-header=A=b: c']
extraVolumes: [{name: token, secret: {secretName: prometheus}}]
extraVolumeMounts: [{name: token, mountPath: /token}]
schedulerConfig:
  apiVersion: kubescheduler.config.k8s.io/v1
  kind: KubeSchedulerConfiguration
  profiles: [{schedulerName: batch, percentageOfNodesToScore: 50}]
";

/// By kind, namespace and name.
fn objects(command: &mut Command) -> BTreeMap<String, Value> {
    let all: Vec<Value> = serde_saphyr::from_multiple(&run(command)).unwrap();
    let key = |object: &Value| {
        format!("{} {}/{}", text(&object["kind"]), text(&object["metadata"]["namespace"]), name_of(object))
    };
    all.into_iter().map(|object| (key(&object), object)).collect()
}

#[test]
fn the_chart_gives_the_objects_of_install() {
    let mut cases = vec![
        (String::new(), String::new()),
        ("--image example.com/a:1".into(), "--set image=example.com/a:1".into()),
        ("--manage-hpa --kubelet-insecure-tls".into(), "--set manageHpa=true,kubeletInsecureTls=true".into()),
        ("--manage-vpa --rebalance".into(), "--set manageVpa=true,rebalance=true".into()),
        ("--only sizer,rebalancer".into(), "--set only={sizer,rebalancer}".into()),
    ];
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, EVERY_SETTING).unwrap();
    for more in ["", "--set singleDeployment=true", "--set port=9000,hostNetwork=false"] {
        let values = format!("--values {} {more}", file.path().display());
        cases.push((values.replace(',', " --set "), values));
    }
    let parts = ["scheduler", "metrics", "autoscaler"];
    for only in parts.iter().zip(parts.iter().cycle().skip(1)).flat_map(|(a, b)| [a.to_string(), format!("{a},{b}")]) {
        cases.push((format!("--only {only}"), format!("--set only={{{only}}}")));
    }
    for (flags, values) in cases {
        let mut ours = objects(&mut plimsoll(&format!("install --dry-run -n own {flags}")));
        let charts =
            objects(&mut helm(&format!("template plimsoll ../charts/plimsoll -n own --include-crds {values}")));
        // Helm makes it apart from the chart.
        ours.remove("Namespace /own").unwrap();
        assert_eq!(Vec::from_iter(charts.keys()), Vec::from_iter(ours.keys()), "{flags}");
        for (key, object) in ours {
            assert_eq!(charts[&key], object, "{key}, with {flags}");
        }
    }
}

#[test]
fn the_chart_refuses_what_install_refuses() {
    run(&mut helm("lint --strict ../charts/plimsoll"));
    for (values, words) in [
        ("only={scheduler},manageHpa=true", "needs `autoscaler`"),
        ("replica=3", "replica"),
        ("schedulerConfig.kind=KubeSchedulerConfiguration", "default-scheduler"),
    ] {
        let refusal = attempt(&mut helm(&format!("template ../charts/plimsoll --set {values}")));
        assert_contains(&refusal.unwrap_err().stderr, words);
    }
}

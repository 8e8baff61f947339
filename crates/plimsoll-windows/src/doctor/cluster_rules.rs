//! What can be seen before any Windows node has joined: the network's settings, and DaemonSets that would follow it.

use std::collections::BTreeSet;

use plimsoll_client::json::{items, text};
use plimsoll_model::{ARCH_LABEL, Key, Labels, Meta, Node, OS_LABEL, Object, WINDOWS};
use plimsoll_scheduler::{Profiles, Scheduler};
use serde_json::Value;

use super::{Check, Finding, Subject};
use crate::facts::{Facts, is_for_windows};

pub(super) fn observe(facts: &Facts) -> Vec<Finding> {
    let flannel = facts.flannel.iter().filter_map(|(key, configuration)| flannel_backend(facts, key, configuration));
    let calico = facts.calico.iter().filter_map(|((kind, name), spec)| calico_settings(kind, name, spec));
    flannel.chain(calico).chain(os_selectors(facts)).collect()
}

fn flannel_backend(facts: &Facts, key: &Key, configuration: &str) -> Option<Finding> {
    let found = |problem: String| {
        Subject::object("ConfigMap", key).has(Check::FlannelBackend, problem).fix(
            r#"In net-conf.json set "Backend": {"Type": "vxlan", "VNI": 4096, "Port": 4789}, and restart flannel on every node. Pods lose their network meanwhile"#,
        )
    };
    let configuration: Value = match serde_json::from_str(configuration) {
        Ok(configuration) => configuration,
        Err(error) => return Some(found(format!("flannel's net-conf.json is not JSON: {error}."))),
    };
    // Go reads keys in any case.
    let field = |map: &Value, name: &str| {
        map.as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value.clone())
    };
    let backend = field(&configuration, "Backend").unwrap_or_default();
    let setting = |name, default: Value| field(&backend, name).unwrap_or(default);
    let (kind, vni, port) = (setting("Type", "udp".into()), setting("VNI", 1.into()), setting("Port", 8472.into()));
    match text(&kind) {
        "vxlan" if vni == 4096 && port == 4789 => None,
        "vxlan" => Some(found(format!(
            "flannel's VXLAN uses VNI {vni} and port {port}. Windows needs VNI 4096 and port 4789."
        ))),
        // It works with other manifests than SIG Windows'.
        "host-gw" if facts.windows_nodes().any(|it| it.is_ready == Some(true)) => None,
        _ => Some(found(format!(
            "flannel's backend is {kind}. Its Windows DaemonSet needs vxlan, with VNI 4096 and port 4789."
        ))),
    }
}

fn calico_settings(kind: &str, name: &str, spec: &Value) -> Option<Finding> {
    let network = &spec["calicoNetwork"];
    let is_unfit = |mode: &str| mode.starts_with("IPIP") || mode.ends_with("CrossSubnet");
    let lacks: Vec<(bool, &str)> = match kind {
        "Installation" => vec![
            (network["windowsDataplane"] != "HNS", "spec.calicoNetwork.windowsDataplane: HNS"),
            (spec["serviceCIDRs"][0].is_null(), "spec.serviceCIDRs"),
            (
                items(&network["ipPools"]).any(|it| is_unfit(text(&it["encapsulation"]))),
                "encapsulation: VXLAN in its IP pool",
            ),
        ],
        "IPPool" if spec["disabled"] != true => vec![
            (matches!(text(&spec["ipipMode"]), "Always" | "CrossSubnet"), "spec.ipipMode: Never"),
            (is_unfit(text(&spec["vxlanMode"])), "spec.vxlanMode: Always"),
        ],
        "IPPool" => Vec::new(),
        _ => vec![(spec["strictAffinity"] != true, "spec.strictAffinity: true")],
    };
    let lacks = Vec::from_iter(lacks.into_iter().filter_map(|(is_lacking, setting)| is_lacking.then_some(setting)));
    let subject = Subject::object(kind, &Key { namespace: "".into(), name: name.into() });
    let finding =
        subject.has(Check::CalicoSettings, format!("For Windows nodes, Calico needs {}.", lacks.join(" and ")));
    (!lacks.is_empty()).then(|| finding.fix("Change it as the head of `plimsoll windows manifests` shows"))
}

fn os_selectors(facts: &Facts) -> Vec<Finding> {
    let mut nodes = Vec::from_iter(facts.windows_nodes().map(|it| it.node.clone()));
    let has_joined = !nodes.is_empty();
    if !has_joined {
        let labels = Labels::from_iter([(OS_LABEL, WINDOWS), (ARCH_LABEL, "amd64")]);
        nodes.push(Node { meta: Meta { labels, ..Meta::named("", WINDOWS) }, ..Node::default() });
    }
    let mut scheduler = Scheduler::new(Profiles::default());
    for mut node in nodes {
        // These go once the node is well, and the pods then come.
        node.taints.retain(|taint| !taint.key.starts_with("node.kubernetes.io/"));
        scheduler.apply(&Object::Node(node.into()));
    }
    let running =
        facts.pods.values().filter(|it| it.is_well && facts.is_on_windows(&it.pod)).map(|it| Subject::pod(&it.pod));
    let running = BTreeSet::from_iter(running.map(|it| (it.namespace, it.name)));
    let finding = |(key, set): (&Key, &crate::facts::DaemonSet)| {
        let (spec, subject) = (&set.workload.template.spec, Subject::object("DaemonSet", key));
        // An image may have a variant for each system.
        if is_for_windows(spec) || running.contains(&(subject.namespace.clone(), subject.name.clone())) {
            return None;
        }
        let nodes = scheduler.eligible_nodes(spec);
        let verb = if has_joined {
            "puts a pod on Windows nodes"
        } else {
            "will put a pod on any Windows node without a taint"
        };
        let message = format!("It has no OS selector, so it {verb}, where a Linux image cannot run.");
        let mut finding =
            subject.has(Check::OsSelector, message).fix(format!("Add the nodeSelector `{OS_LABEL}: linux`"));
        finding.nodes.extend(nodes.iter().filter(|_| has_joined).map(|node| scheduler.node_name(*node).clone()));
        finding.is_inference = spec.os.is_none();
        (!nodes.is_empty()).then_some(finding)
    };
    facts.daemon_sets.iter().filter_map(finding).collect()
}

//! The example's cluster as it is, mended, and then broken in one way at a time.

use crate::common::*;

const CAUSES: &str = "mount-path? containerd-version cni-folders?";
const SYMPTOMS: &str = "network-down<mount-path cni-config<network-down kube-proxy-down<network-down";
const RUNNING: &str = "ready: true, state: {running: {}}";
const CRASHING: &str = "ready: false, state: {waiting: {reason: CrashLoopBackOff}}";

/// Returns the text with each old part, which must be in it, replaced by the new.
fn changed(text: &str, changes: &[(&str, &str)]) -> String {
    let mut text = text.to_owned();
    for (old, new) in changes {
        assert!(text.contains(old), "{old}");
        text = text.replace(old, new);
    }
    text
}

/// Returns the example's dump with all its faults mended.
fn healthy() -> String {
    changed(
        CRASH_LOOP,
        &[("1.6.6", "1.7.28"), ("10.0.17763", "10.0.20348"), ("\"False\"", "\"True\""), (CRASHING, RUNNING)],
    )
}

/// Outlines the diagnosis of the healthy cluster with more objects, which are given one on a line.
fn healthy_with(objects: &str) -> String {
    outline(&diagnose(&format!("{}---\n{}", healthy(), objects.replace("\n{", "\n---\n{")), &[]))
}

/// Outlines the diagnosis of the healthy cluster after these changes to its text.
fn broken(changes: &[(&str, &str)]) -> String {
    outline(&diagnose(&changed(&healthy(), changes), &[]))
}

/// Returns a running pod with these fields in its spec, and these in the status of its one container.
fn pod(spec: &str, state: &str) -> String {
    let status = format!("phase: Running, containerStatuses: [{{name: c, {state}}}]");
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: p}}, spec: {{{spec}}}, status: {{{status}}}}}")
}

#[test]
fn a_crash_loop_gets_its_causes_in_order_and_then_its_symptoms() {
    let diagnosis = diagnose(CRASH_LOOP, &[]);
    assert_eq!(outline(&diagnosis), format!("{CAUSES} {SYMPTOMS}"));
    assert_eq!(diagnosis.findings[0].subject.to_string(), "DaemonSet/kube-flannel-ds-windows-amd64");
    assert!(diagnosis.collect.is_empty());
}

#[test]
fn logs_add_evidence_to_what_the_objects_show() {
    let kube_proxy = "Cannot index into a null array.\n+ $subnet = $hnsNetwork.Subnets[0].AddressPrefix";
    let flannel = "==== START logs for container kube-flannel of pod kube-flannel/kube-flannel-ds-windows-amd64-9qzdn ====\n\
        Cannot find path 'C:\\C\\1\\etc\\kube-flannel\\net-conf.json'==== END logs for container kube-flannel\n";
    let diagnosis = diagnose(&format!("{CRASH_LOOP}{flannel}"), &[kube_proxy]);
    assert_eq!(outline(&diagnosis), format!("{CAUSES} {SYMPTOMS}"));
    assert!(diagnosis.findings[0].evidence[0].source.starts_with("the log of kube-flannel/kube-flannel-ds-"));
    assert_eq!(diagnosis.findings[5].evidence[0].source, "log, line 1");
}

#[test]
fn a_healthy_mixed_cluster_has_no_finding_whatever_it_has_got_over() {
    let about = "{kind: Pod, namespace: kube-system, name: kube-proxy-windows-x7k2p}";
    let event = format!(
        "{{apiVersion: v1, kind: Event, type: Warning, involvedObject: {about}, message: cni plugin not initialized}}"
    );
    let linux = pod("nodeName: control-plane, containers: [{name: c, image: 'a:1809'}]", CRASHING);
    assert_eq!(healthy_with(&format!("{event}\n{linux}")), "");
    assert_eq!(
        outline(&diagnose(&format!("{}---\n{event}", changed(&healthy(), &[(RUNNING, "ready: false")])), &[])),
        "mount-path? cni-config<mount-path"
    );
}

#[test]
fn versions_must_be_within_the_skew() {
    let kubelet = |version: &str| format!("{version}, containerRuntimeVersion: \"containerd://1.7");
    let skew = |version| broken(&[(&kubelet("v1.27.4"), &kubelet(version))]);
    assert_eq!(["v1.28.0", "v1.27.9", "v1.25.0", "v1.24.9"].map(skew), ["version-skew?", "", "", "version-skew?"]);
    let server = |version| {
        healthy_with(&pod(&format!("containers: [{{name: c, image: 'k/kube-apiserver:{version}'}}]"), RUNNING))
    };
    assert_eq!(["v1.30.1", "v1.31.0"].map(server), ["", "version-skew version-skew"]);
}

#[test]
fn the_networks_settings_are_checked_before_and_after_a_join() {
    let no_windows = ("kubernetes.io/os: windows", "kubernetes.io/os: linux");
    for change in [(", \"VNI\": 4096", ""), ("4789", "8472"), ("vxlan", "wireguard"), ("}}'", "'")] {
        assert_eq!([broken(&[change]), broken(&[change, no_windows])], ["flannel-backend"; 2]);
    }
    assert_eq!(broken(&[("podCIDR: 10.244.1.0/24", "")]), "pod-cidr");
    assert_eq!(broken(&[("podCIDR: 10.244.0.0/24", ""), no_windows]), "pod-cidr");

    let calico = |kind: &str, spec: &str| {
        let object = format!(
            "{{apiVersion: operator.tigera.io/v1, kind: {kind}, metadata: {{name: default}}, spec: {{{spec}}}}}"
        );
        outline(&diagnose(&object, &[]))
    };
    let installation = "serviceCIDRs: [a], calicoNetwork: {windowsDataplane: HNS, ipPools: [{encapsulation: VXLAN}]}";
    for (kind, right, (old, new)) in [
        ("Installation", installation, ("VXLAN", "VXLANCrossSubnet")),
        ("Installation", installation, ("HNS", "Disabled")),
        ("IPPool", "ipipMode: Never", ("Never", "Always")),
        ("IPAMConfig", "strictAffinity: true", ("true", "false")),
    ] {
        assert_eq!([calico(kind, right), calico(kind, &right.replace(old, new))], ["", "calico-settings"]);
    }
}

#[test]
fn a_daemon_set_without_a_selector_is_found_unless_a_taint_keeps_it_off() {
    let unselected = ("nodeSelector: {kubernetes.io/os: linux}", "");
    assert_eq!(broken(&[unselected]), "os-selector?");
    assert_eq!(broken(&[unselected, ("kubernetes.io/os: windows", "kubernetes.io/os: linux")]), "os-selector?");
    assert_eq!(broken(&[unselected, ("key: node.kubernetes.io/not-ready", "key: os")]), "");
    // Its pod runs there, so its image has both variants.
    assert_eq!(broken(&[unselected, ("name: kube-proxy-windows,", "name: kube-proxy,")]), "");
}

#[test]
fn an_image_or_a_sandbox_for_another_host_is_found() {
    let on_windows = |image: &str, state| {
        healthy_with(&pod(&format!("nodeName: win-1, containers: [{{name: c, image: '{image}'}}]"), state))
    };
    assert_eq!(on_windows("a:ltsc2019", CRASHING), "image-build pod-failing<image-build");
    assert_eq!(on_windows("a:ltsc2022", CRASHING), "pod-failing");
    assert_eq!(on_windows("a:ltsc2019", RUNNING), "");
    assert_eq!(broken(&[("pause:3.6", "pause:3.5")]), "sandbox-build?");
    assert_eq!(broken(&[("pause:3.6", "pause:3.5"), ("10.0.20348", "10.0.17763")]), "");
}

#[test]
fn kube_proxy_can_fail_by_itself() {
    let running = format!("kube-proxy, {RUNNING}");
    let crashing = format!("kube-proxy, {CRASHING}");
    let crashes = (running.as_str(), crashing.as_str());
    assert_eq!(broken(&[crashes]), "kube-proxy-down");
    assert!(!diagnose(&changed(&healthy(), &[crashes]), &[]).collect.is_empty());
    assert_eq!(broken(&[crashes, ("/mounts/var", "/var")]), "mount-path? kube-proxy-down<mount-path");
    assert_eq!(
        broken(&[crashes, ("/mounts/var", "/var"), ("-flannel-host", "-calico-host")]),
        "kube-proxy-flavour kube-proxy-down<kube-proxy-flavour"
    );
}

#[test]
fn a_fault_of_one_node_does_not_explain_anothers() {
    let node = "{apiVersion: v1, kind: Node, metadata: {name: NAME}, spec: {podCIDR: a}, \
        status: {nodeInfo: {operatingSystem: windows, containerRuntimeVersion: 'containerd://1.6.21'}}}";
    let crashing = changed(&healthy(), &[(RUNNING, CRASHING), ("v0.14.0", "v0.24.0")]);
    let diagnosis = diagnose(&[crashing, node.replace("NAME", "a"), node.replace("NAME", "b")].join("\n---\n"), &[]);
    assert_eq!(outline(&diagnosis), "containerd-version network-down kube-proxy-down<network-down");
    assert_eq!(Vec::from_iter(&diagnosis.findings[0].nodes), ["a", "b"]);
}

#[test]
fn a_node_that_lacks_its_add_ons_is_told_so() {
    let without = |name: &str| {
        let list = CRASH_LOOP.replace("1.6.6", "1.7.28").replace(CRASHING, RUNNING);
        let kept: Vec<_> = list.split("\n- ").filter(|item| !item.contains(name)).collect();
        let items = kept.join("\n- ");
        let linux = pod("nodeName: control-plane, containers: [{name: c, image: flannel}]", RUNNING);
        outline(&diagnose(&format!("{items}\n---\n{linux}"), &[]))
    };
    assert_eq!(without("-hostprocess"), "network-missing? cni-config<network-missing");
    assert_eq!(without("kube-proxy-windows"), "cni-config kube-proxy-missing?");
}

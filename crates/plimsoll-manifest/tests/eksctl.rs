//! The nodes of an eksctl config.

mod common;

use common::*;
use plimsoll_model::{ARCH_LABEL, OS_LABEL, ZONE_LABEL};

/// The group is on line 5.
fn with_group(fields: &str) -> String {
    let head = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: c, region: eu-west-1}";
    format!("{head}\nmanagedNodeGroups:\n- {{name: g, {fields}}}\n")
}

#[test]
fn the_count_falls_back_on_the_bounds() {
    for (fields, count) in [("desiredCapacity: 3, minSize: 1", 3), ("minSize: 0", 0), ("maxSize: 1", 1), ("", 2)] {
        assert_eq!(nodes(&accepted(&with_group(fields))).len(), count, "{fields}");
    }
}

#[test]
fn sizes_come_from_the_instance_type_or_selector() {
    let cases = [
        ("", (2, 8, 0), "amd64"),
        ("instanceType: t3.medium", (2, 4, 0), "amd64"),
        ("instanceType: c6g.2xlarge", (8, 16, 0), "arm64"),
        ("instanceTypes: [r5.xlarge, m5.large]", (4, 32, 0), "amd64"),
        ("instanceType: g5.12xlarge", (48, 192, 4), "amd64"),
        ("instanceSelector: {vCPUs: 8, memory: 32GiB, gpus: 1}", (8, 32, 1), "amd64"),
    ];
    for (fields, size, arch) in cases {
        let input = accepted(&with_group(fields));
        let of = |name| nodes(&input)[0].allocatable.amount(name);
        assert_eq!((of("cpu") / 1000, of("memory") >> 30, of("nvidia.com/gpu")), size, "{fields}");
        assert_eq!(label(nodes(&input)[0], ARCH_LABEL), Some(arch));
    }
    warned(&with_group("instanceType: z9.metal"), 5, &["not known", "--node-size"]);
}

#[test]
fn nodes_get_their_labels_and_take_zones_in_turn() {
    let input = accepted(&with_group("spot: true, amiFamily: WindowsServer2022CoreContainer, labels: {ci: true}"));
    let keys = [ZONE_LABEL, OS_LABEL, "eks.amazonaws.com/capacityType", "ci"];
    assert_eq!(keys.map(|key| label(nodes(&input)[1], key).unwrap()), ["eu-west-1b", "windows", "SPOT", "true"]);
    assert_eq!(label(nodes(&input)[1], "node.kubernetes.io/windows-build").unwrap(), "10.0.20348");
    assert_eq!(names(&input), ["c-g-1", "c-g-2"]);
}

#[test]
fn taints_are_a_list_or_a_map() {
    for taints in ["taints: [{key: a, value: b, effect: NoExecute}]", "taints: {a: 'b:NoExecute'}"] {
        assert_eq!(nodes(&accepted(&with_group(taints)))[0].taints, ["a=b:NoExecute".parse().unwrap()]);
    }
}

#[test]
fn what_would_change_the_nodes_unseen_is_reported() {
    warned(&with_group("desiredcapacity: 9"), 5, &["did you mean `desiredCapacity`?"]);
    warned(&with_group("").replace("managedNodeGroups", "managedNodegroups"), 4, &["`managedNodeGroups`?"]);
    warned(&(with_group("") + "fargateProfiles: [{name: f}]"), 6, &["Fargate is not simulated"]);
    refused(&(with_group("") + "- name: g"), 6, &["a second node group"]);
    refused(&with_group("instanceSelector: {memory: lots}"), 5, &["not an amount of memory"]);
}

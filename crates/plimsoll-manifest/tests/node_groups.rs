//! The syntax of `--add-nodes` and `--node-size`.

use plimsoll_manifest::{Input, NodeGroup, NodeSize};
use plimsoll_model::{ARCH_LABEL, HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL};

use crate::common::*;

fn added(groups: &[&str]) -> Input {
    let mut input = Input::default();
    input.add_nodes(&Vec::from_iter(groups.iter().map(|group| group.parse().unwrap())));
    input
}

#[test]
fn what_is_left_out_keeps_its_default() {
    let input = added(&["1", "1:cpu=500m,nvidia.com/gpu=2"]);
    let size =
        |i: usize| ["cpu", "memory", "pods", "nvidia.com/gpu"].map(|name| nodes(&input)[i].allocatable.amount(name));
    assert_eq!([size(0), size(1)], [[4000, 16 << 30, 110, 0], [500, 16 << 30, 110, 2]]);
    assert_eq!("memory=8Gi".parse::<NodeSize>().unwrap().to_string(), "4 CPUs and 8Gi of memory");
}

#[test]
fn names_never_collide() {
    assert_eq!(names(&added(&["2", "0", "1", "1:name=gpu"])), ["node-1", "node-2", "node-3", "gpu-1"]);
}

#[test]
fn labels_and_taints_are_set() {
    let input = added(&["1:label=disk=ssd,os=windows,arch=arm64,taint=gpu=yes:NoSchedule"]);
    let node = nodes(&input)[0];
    let labels = ["disk", OS_LABEL, ARCH_LABEL, HOSTNAME_LABEL].map(|key| label(node, key).unwrap());
    assert_eq!(labels, ["ssd", "windows", "arm64", "node-1"]);
    assert_eq!(node.taints, ["gpu=yes:NoSchedule".parse().unwrap()]);
}

#[test]
fn nodes_take_zones_in_turn() {
    let input = added(&["3:zones=a+b", "2:zones=2"]);
    let zones: Vec<_> = nodes(&input).iter().map(|node| label(node, ZONE_LABEL).unwrap()).collect();
    assert_eq!(zones, ["a", "b", "a", "zone-a", "zone-b"]);
}

#[test]
fn mistakes_are_explained() {
    let cases = [
        ("cpu=4", "start with a number"),
        ("100001", "limit of 100000"),
        ("3:cpu", "not KEY=VALUE"),
        ("3:ram=4Gi", "`ram` is not a resource"),
        ("3:memory=16GB", "`16GB` is not a quantity"),
        ("3:cpu=-1", "not a quantity"),
        ("3:label=a b=c", "not a valid label"),
        ("3:taint=a=b:Never", "NoSchedule"),
        ("3:zones=27", "1 to 26"),
        ("3:name=", "empty"),
    ];
    for (text, words) in cases {
        let error = text.parse::<NodeGroup>().unwrap_err().to_string();
        assert!(error.contains(words), "{text}: {error}");
    }
}

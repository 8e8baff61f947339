//! The nodes of a kind config.

mod common;

use common::*;
use plimsoll_manifest::{Input, Options, Severity};
use plimsoll_model::{CONTROL_PLANE_LABEL, HOSTNAME_LABEL, Node};

const HEAD: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";

/// The worker is on line 5, and its patch on line 7.
fn with_worker_patch(patch: &str) -> String {
    format!("{HEAD}nodes:\n- role: control-plane\n- role: worker\n  kubeadmConfigPatches:\n  - '{patch}'\n")
}

fn joining(arguments: &str) -> String {
    with_worker_patch(&format!("{{kind: JoinConfiguration, nodeRegistration: {{kubeletExtraArgs: {arguments}}}}}"))
}

fn taint_keys(node: &Node) -> Vec<&str> {
    node.taints.iter().map(|taint| taint.key.as_str()).collect()
}

#[test]
fn no_nodes_means_one_control_plane_without_its_taint() {
    let input = accepted(HEAD);
    let [node] = nodes(&input)[..] else { panic!() };
    assert_eq!((label(node, HOSTNAME_LABEL), label(node, CONTROL_PLANE_LABEL)), (Some("kind-control-plane"), Some("")));
    assert!(node.taints.is_empty());
    says(&input, Severity::Note, 1, &["4 CPUs and 16Gi", "--node-size"]);
}

#[test]
fn nodes_are_numbered_by_role_and_default_to_the_control_plane() {
    let input = accepted(&format!("{HEAD}name: c\nnodes: [{{role: worker}}, {{}}, {{role: worker}}, {{}}]"));
    assert_eq!(names(&input), ["c-worker", "c-control-plane", "c-worker2", "c-control-plane2", "standard"]);
    assert_eq!((taint_keys(nodes(&input)[0]), taint_keys(nodes(&input)[1])), (vec![], vec![CONTROL_PLANE_LABEL]));
}

#[test]
fn what_kind_would_refuse_is_reported() {
    refused(&format!("{HEAD}nodes: [{{role: worker}}]"), 3, &["no control-plane"]);
    refused(&format!("{HEAD}nodes: [{{role: master}}]"), 3, &["worker, control-plane"]);
    refused(&HEAD.replace("Cluster", "cluster"), 1, &["write `kind: Cluster`"]);
    warned(&format!("{HEAD}nodes: [{{cpu: 2}}]"), 3, &["unknown field"]);
    warned(&format!("{HEAD}name: My_Cluster"), 3, &["refuse this name"]);
    warned(&format!("{HEAD}nodes:\n- role: worker\n  role: control-plane"), 5, &["duplicate key"]);
    warned(&joining("{node-labels: node-role.kubernetes.io/worker=}"), 5, &["would not start"]);
    accepted(&joining("{node-labels: \"topology.kubernetes.io/zone=a,node.kubernetes.io/pool=b,x-k8s.io/c=d\"}"));
}

#[test]
fn labels_need_no_quotes() {
    let input = accepted(&format!("{HEAD}nodes:\n- labels: {{ready: true, ssd: yes, version: 1.10}}"));
    assert_eq!(["ready", "ssd", "version"].map(|key| label(nodes(&input)[0], key).unwrap()), ["true", "yes", "1.10"]);
}

#[test]
fn a_patch_replaces_the_labels_in_either_form() {
    for arguments in ["{node-labels: \"a=b,c=d\"}", "[{name: node-labels, value: \"a=b,c=d\"}]"] {
        let input = accepted(&(joining(arguments) + "  labels: {e: f}\n"));
        assert_eq!(["a", "c", "e"].map(|key| label(nodes(&input)[1], key)), [Some("b"), Some("d"), None]);
    }
}

#[test]
fn a_patch_taints_and_shrinks_a_node() {
    let text =
        joining("{register-with-taints: \"gpu=yes:NoSchedule\", system-reserved: \"cpu=1500m\", max-pods: \"9\"}");
    let options = Options { node_size: "cpu=2".parse().unwrap(), ..Options::default() };
    let input = clean(Input::parse("kind.yaml", &text, &options));
    assert_eq!(nodes(&input).iter().map(|node| node.allocatable.amount("cpu")).collect::<Vec<_>>(), [2000, 500]);
    assert_eq!((taint_keys(nodes(&input)[1]), nodes(&input)[1].allocatable.amount("pods")), (vec!["gpu"], 9));
    warned(&joining("{system-reserved: cpu=8}"), 5, &["leaves nothing", "--node-size"]);
}

#[test]
fn cluster_patches_go_first_and_the_first_nodes_kubelet_configuration_is_for_all() {
    let input = accepted(&format!(
        "{HEAD}kubeadmConfigPatches:
- '{{kind: JoinConfiguration, nodeRegistration: {{kubeletExtraArgs: {{node-labels: from=cluster}}}}}}'
- '{{kind: KubeletConfiguration, systemReserved: {{cpu: 1}}}}'
nodes:
- kubeadmConfigPatches: ['{{kind: KubeletConfiguration, systemReserved: {{memory: 1Gi}}}}']
- role: worker
- role: worker
  kubeadmConfigPatches: ['{{kind: JoinConfiguration, nodeRegistration: {{kubeletExtraArgs: {{node-labels: from=node}}}}}}']"
    ));
    let nodes = nodes(&input);
    assert_eq!(nodes.iter().map(|node| label(node, "from")).collect::<Vec<_>>(), [None, Some("cluster"), Some("node")]);
    assert_eq!(["cpu", "memory"].map(|name| nodes[2].allocatable.amount(name)), [3000, 15 << 30]);
}

#[test]
fn a_patch_that_does_nothing_is_reported() {
    warned(&with_worker_patch("{kind: InitConfiguration}"), 7, &["write `kind: JoinConfiguration`"]);
    warned(&joining("{}").replace("kubeletExtraArgs", "kubeletExtraArg"), 7, &["did you mean `kubeletExtraArgs`?"]);
    refused(&with_worker_patch("a: b: c"), 7, &["in this patch"]);
    refused(&joining("{register-with-taints: gpu=yes:Never}"), 7, &["KEY=VALUE:EFFECT"]);
}

#[test]
fn two_nodes_cannot_share_a_name() {
    let patch = "{kind: JoinConfiguration, nodeRegistration: {name: kind-control-plane}}";
    refused(&with_worker_patch(patch), 5, &["a second node is named"]);
}

//! Input that is too large, too deep or too repetitive is refused by name.

use plimsoll_manifest::limits::{MAX_DEPTH, MAX_ENTRIES, MAX_FILE_BYTES, MAX_NODES, MAX_PODS, MAX_TERMS};
use plimsoll_manifest::{Input, Options, Severity};

use crate::common::*;

/// The start of an object whose fields are not looked at.
const UNREAD: &str = "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a}\n";

// Elsewhere a file of this length may really take the space.
#[cfg(unix)]
#[test]
fn file_size() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    says(&Input::read(&[file.path().into()], &Options::default()), Severity::Error, 0, &["limit of 4 GiB"]);
}

#[test]
fn nesting() {
    for opener in ["[", "{\"a\":", "- ", "{\"managedFields\":"] {
        refused(&opener.repeat(50_000), 1, &["limit of 200 levels"]);
    }
    let nested = |depth| format!("{UNREAD}x: {}{}", "[".repeat(depth), "]".repeat(depth));
    accepted(&nested(MAX_DEPTH - 1));
    refused(&nested(MAX_DEPTH), 4, &["limit of 200 levels"]);
}

#[test]
fn nesting_that_aliases_add_counts_too() {
    let nested = |depth, inner: &str| format!("{}{inner}{}", "[".repeat(depth), "]".repeat(depth));
    let chain = |last| {
        let anchors = format!("x: &a [[], {}, []]\ny: &b {{k: {}}}", nested(49, "1"), nested(49, "*a"));
        format!("{UNREAD}{anchors}\nz: {}", nested(last, "*b"))
    };
    accepted(&chain(MAX_DEPTH - 101));
    refused(&chain(MAX_DEPTH - 100), 6, &["limit of 200 levels", "alias"]);
}

#[test]
fn aliases_inside_aliases() {
    let levels: String = (0..20).map(|i| format!(", &a{} [{}]", i + 1, format!("*a{i}, ").repeat(9))).collect();
    refused(&format!("{UNREAD}x: [&a0 x{levels}]"), 4, &["aliases expand", "limit"]);
    refused(&format!("{UNREAD}x: &a [*a]"), 4, &["contains itself"]);
}

#[test]
fn aliases_of_long_text() {
    let repeated = |times| format!("{UNREAD}x: [&a {}{}]", "x".repeat(64_000), ", *a".repeat(times));
    accepted(&repeated(50));
    refused(&repeated(1000), 4, &["aliases expand", "limit"]);
}

#[test]
fn replicas() {
    assert_eq!(first_workload(&accepted(&format!("{DEPLOYMENT}  replicas: {MAX_PODS}"))).replicas, MAX_PODS);
    for count in ["1000001", "99999999999999999999", "1e30", "-1", "1.5"] {
        refused(&format!("{DEPLOYMENT}  replicas: {count}"), 9, &["from 0 to 1000000"]);
    }
}

#[test]
fn entries_and_terms() {
    let list = |key: &str, count: usize| format!("{}  {key}: [{}]", pod("a"), "{}, ".repeat(count));
    refused(&list("tolerations", MAX_ENTRIES + 1), 9, &["limit of 10000"]);
    refused(&list("topologySpreadConstraints", MAX_TERMS + 1), 9, &["limit of 100"]);
}

#[test]
fn made_up_nodes() {
    let head = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: c}\nnodeGroups:\n- name: a";
    refused(&format!("{head}\n- {{name: b, minSize: {MAX_NODES}}}"), 6, &["limit of 100000"]);
    let labels: String = (0..100).map(|i| format!("k{i}: a, ")).collect();
    refused(
        &format!("{head}\n- {{name: b, minSize: 50000, labels: {{{labels}}}}}"),
        6,
        &["labels and taints", "limit"],
    );
}

/// Returns an eksctl config of one line, with this many nodes.
fn eksctl_config(name: usize, n_nodes: u32) -> String {
    let head = format!("apiVersion: eksctl.io/v1alpha5, kind: ClusterConfig, metadata: {{name: c{name}}}");
    format!("--- {{{head}, nodeGroups: [{{name: a, minSize: {n_nodes}}}]}}\n")
}

#[test]
fn the_nodes_of_all_configs_count_together_and_none_is_made() {
    let input = parse(&String::from_iter((0..100).map(|name| eksctl_config(name, MAX_NODES))));
    assert_eq!(error_lines(&input), [2]);
    assert!(input.diagnostics.iter().any(|diagnostic| diagnostic.message.contains("more nodes than the limit")));
    assert_eq!(input.objects, []);

    let with_kind = parse(&(eksctl_config(0, MAX_NODES) + "--- {kind: Cluster, apiVersion: kind.x-k8s.io/v1alpha4}"));
    assert_eq!(error_lines(&with_kind), [2]);
    let with_node = parse(&(eksctl_config(0, MAX_NODES) + "--- {kind: Node, apiVersion: v1, metadata: {name: a}}"));
    assert_eq!(error_lines(&with_node), [1]);
    let replaced = accepted(&(eksctl_config(0, MAX_NODES) + &eksctl_config(0, 1)));
    assert_eq!(nodes(&replaced).len(), 1);
}

#[test]
fn added_nodes_count_with_each_other_and_with_the_input() {
    for counts in [vec![MAX_NODES - 1], vec![MAX_NODES / 2; 100]] {
        let mut input = accepted(&eksctl_config(0, 2));
        input.add_nodes(&Vec::from_iter(counts.iter().map(|count| count.to_string().parse().unwrap())));
        says(&input, Severity::Error, 0, &["limit of 100000", "--add-nodes"]);
        assert_eq!(nodes(&input).len(), 2);
    }
}

#[test]
fn a_flood_of_warnings_is_cut_short_and_hides_no_error() {
    let fields: String = (0..5000).map(|i| format!("  field{i}: 1\n")).collect();
    let input = parse(&format!("{}{fields}  priority: high\n", pod("a")));
    assert!(input.diagnostics.len() < 500);
    assert_eq!(error_lines(&input), [5009]);
}

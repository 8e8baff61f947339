//! How objects are packed into a file: documents, lists, streams and aliases.

use plimsoll_manifest::Severity::{Error, Note};
use plimsoll_model::Object;

use crate::common::*;

const SPEC: &str = "spec: {containers: [{name: c, image: i}]}";

#[test]
fn empty_documents_are_skipped() {
    let input = accepted(&format!("---\n# only a comment\n---\n{}--- # note\n\n---\n{}---\n", pod("a"), pod("b")));
    assert_eq!(names(&input), ["a", "b"]);
    assert_eq!([0, 1].map(|i| input.origin(i).unwrap().to_string()), ["in.yaml:4", "in.yaml:15"]);
}

#[test]
fn a_comment_may_touch_the_separator() {
    assert_eq!(names(&accepted(&format!("{}---# note\n{}", pod("a"), pod("b")))), ["a", "b"]);
}

#[test]
fn lists_are_flattened() {
    let list = |items: &str| format!(r#"{{"apiVersion": "v1", "kind": "List", "items": {items}}}"#);
    let nested = list(&format!("[{}, {}]", json_pod("a"), list(&format!("[{}]", json_pod("b")))));
    for text in [nested.clone(), nested.replace('"', "").replace(':', ": ")] {
        assert_eq!(names(&accepted(&text)), ["a", "b"]);
    }
    assert!(clean(read_bytes(list("null").as_bytes())).objects.is_empty());
}

#[test]
fn items_inherit_the_kind_of_their_list() {
    let input = accepted(&format!("apiVersion: v1\nitems:\n- metadata: {{name: a}}\n  {SPEC}\nkind: PodList\n"));
    assert_eq!((first_pod(&input).meta.name.as_str(), input.diagnostics.len()), ("a", 0));
}

#[test]
fn a_misspelt_list_loses_nothing() {
    assert_eq!(names(&accepted(&format!("apiVersion: v1\nkind: list\nitems:\n- {}\n", json_pod("a")))), ["a"]);
    refused(&format!("apiVersion: v1\nkind: List\nItems:\n- {}\n", json_pod("a")), 3, &["write `items`"]);
}

#[test]
fn json_objects_may_follow_one_another() {
    let [a, b, c] = ["a", "b", "c"].map(json_pod);
    for text in [format!("{a}{b}\n{c}"), format!("{a}\n---\n{b}\n---\n{c}"), format!("[{a}, {b}, {c}]")] {
        assert_eq!(names(&accepted(&text)), ["a", "b", "c"]);
    }
}

#[test]
fn the_logs_of_a_cluster_dump_are_skipped() {
    let logs = "==== START logs for container c of pod default/a ====\n---\n{ [ x==== END logs for container c ====\n";
    assert_eq!(names(&accepted(&format!("{}\n{logs}{}\n", json_pod("a"), json_pod("b")))), ["a", "b"]);
}

#[test]
fn nodes_and_pods_are_known_by_their_shape() {
    let node = "metadata: {name: n1}\nstatus: {allocatable: {pods: 10}}";
    let input = accepted(&format!("{node}\n---\nmetadata: {{name: a}}\n{SPEC}\n"));
    assert!(matches!(input.objects[..], [Object::Node(_), Object::Pod(_)]));
    says(&input, Note, 0, &["shape", "Node, Pod"]);
}

#[test]
fn aliases_and_merge_keys_are_expanded() {
    let text = pod("a").replace("name: a", "name: a\n  labels: &l {disk: ssd, tier: web}");
    let input = accepted(&format!("{text}  nodeSelector: {{<<: *l, tier: db}}\n"));
    assert_eq!(first_pod(&input).spec.node_selector.to_string(), "disk=ssd,tier=db");
}

#[test]
fn an_alias_cannot_reach_an_earlier_document() {
    refused(&format!("{}---\n{}", pod("&n a"), pod("*n")), 13, &["same document"]);
}

#[test]
fn the_last_of_two_equal_keys_wins() {
    let input = warned(&format!("{DEPLOYMENT}  replicas: 2\n  replicas: 3\n"), 10, &["duplicate key `replicas`"]);
    assert_eq!(first_workload(&input).replicas, 3);
}

#[test]
fn a_forgotten_separator_is_an_error() {
    let input = parse(&(pod("a") + &pod("b")));
    says(&input, Error, 10, &["missing `---`?"]);
    assert_eq!(input.diagnostics.len(), 1);
}

#[test]
fn a_forgotten_dash_in_a_list_is_an_error() {
    let items = (pod("a") + &pod("b")).replace('\n', "\n  ");
    refused(&format!("apiVersion: v1\nkind: List\nitems:\n- {items}"), 13, &["`kind` appears twice"]);
}

#[test]
fn what_follows_a_document_end_is_not_planned() {
    assert_eq!(names(&warned(&format!("{}...\n{}", pod("a"), pod("b")), 10, &["kubectl would not apply"])), ["a"]);
    assert_eq!(names(&accepted(&format!("{}...\n---\n{}...\n", pod("a"), pod("b")))), ["a", "b"]);
}

#[test]
fn what_follows_a_whole_object_is_not_planned() {
    let indented = format!("  {}", pod("a").replace('\n', "\n  "));
    let text = format!("{}\n{}", indented.trim_end(), pod("b"));
    assert_eq!(names(&warned(&text, 9, &["kubectl would not apply"])), ["a"]);
    refused(&format!(" {}", pod("a")), 2, &["after the end of the document"]);
}

#[test]
fn yaml_may_follow_one_json_object() {
    assert_eq!(names(&accepted(&format!("{}\n{}", json_pod("a"), pod("b")))), ["a", "b"]);
    refused(&format!("{}\n{}\n{}", json_pod("a"), json_pod("b"), pod("c")), 3, &["invalid JSON"]);
    refused(&format!("{}\n{}", json_pod("a"), json_pod("b").replace("}]}}", "}]}")), 2, &["invalid JSON"]);
}

#[test]
fn any_kind_of_space_may_follow_the_separator() {
    assert_eq!(names(&accepted(&format!("{}---\u{a0}\n{}", pod("a"), pod("b")))), ["a", "b"]);
}

#[test]
fn a_directive_and_content_on_the_separator_are_read() {
    assert_eq!(names(&accepted(&format!("%YAML 1.1\n---\n{}--- {}\n", pod("a"), json_pod("b")))), ["a", "b"]);
}

#[test]
fn every_bad_document_is_reported_by_its_line_in_the_file() {
    let input = parse(&format!("{}---\na: b: c\n---\n{}---\n{{\"a\": 1 \"b\": 2}}\n", pod("a"), pod("b")));
    assert_eq!((names(&input), error_lines(&input)), (vec!["a", "b"], vec![10, 21]));
    let excerpt = input.diagnostics[0].excerpt.as_ref().unwrap();
    assert_eq!((excerpt.text.as_str(), excerpt.highlight.clone()), ("a: b: c", 4..5));
}

#[test]
fn every_bad_item_of_a_list_is_reported() {
    let items = format!("- metadata: {{name: 1}}\n  {SPEC}\n").repeat(300);
    assert_eq!(error_lines(&parse(&format!("apiVersion: v1\nkind: PodList\nitems:\n{items}"))).len(), 300);
}

#[test]
fn json_that_is_cut_off_says_so() {
    let text = format!("[\n{},\n{}", json_pod("a"), json_pod("b"));
    refused(&text[..text.len() - 3], 3, &["cut off"]);
}

#[test]
fn helms_progress_lines_are_skipped_but_a_fragment_is_not() {
    let input = accepted(&format!("Pulled: registry/chart:1\nDigest: sha256:00\n---\n{}", pod("a")));
    says(&input, Note, 1, &["Helm"]);
    assert_eq!(names(&input), ["a"]);
    refused(&format!("{}---\n{SPEC}\n", pod("a")), 10, &["fragment"]);
}

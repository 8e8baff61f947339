//! Lists that are large enough to be read in parallel mean what their items mean one by one.

use crate::common::*;

const N_ITEMS: usize = 700;

/// One line each, padded so that the list passes 600 KiB.
fn items() -> Vec<String> {
    let item = |i| {
        let metadata =
            format!(r#""p{i}","labels":{{"n":"v{}"}},"annotations":{{"a":"]}}\"{}"}}"#, i % 7, "x".repeat(900));
        json_pod("?").replace("\"?\"", &metadata)
    };
    (0..N_ITEMS).map(item).collect()
}

/// In both forms the first item is on line 3, and the kind comes last, as kubectl writes it.
fn lists(items: &[String], kind: &str) -> [String; 2] {
    let lists = [
        format!("{{\"apiVersion\": \"v1\",\n\"items\": [\n{}\n], \"kind\": \"{kind}\"}}", items.join(",\n")),
        format!("apiVersion: v1\nitems:\n- {}\nkind: {kind}\n", items.join("\n- ")),
    ];
    assert!(lists.iter().all(|list| list.len() > 600 << 10));
    lists
}

#[test]
fn objects_and_their_lines_are_the_same() {
    let expected = accepted(&items().join("\n---\n")).objects;
    let untyped: Vec<_> = items().iter().map(|item| item.replace(r#""apiVersion":"v1","kind":"Pod","#, "")).collect();
    for text in [lists(&items(), "List"), lists(&untyped, "PodList")].concat() {
        let input = parse(&text);
        assert_eq!(input.diagnostics, []);
        assert!(input.objects.len() == N_ITEMS && input.objects == expected);
        assert!((0..N_ITEMS).all(|i| input.origin(i).unwrap().line as usize == i + 3));
    }
}

#[test]
fn block_style_items_stay_whole() {
    let script = format!("    args:\n    - |\n{}", format!("      - {}\n", "x".repeat(300)).repeat(3));
    let pods: Vec<_> = (0..N_ITEMS).map(|i| pod(&format!("p{i}")) + &script).collect();
    let expected = accepted(&pods.join("---\n")).objects;
    for indent in ["", "  "] {
        let item = |pod: &String| format!("{indent}- {}\n", pod.trim_end().replace('\n', &format!("\n{indent}  ")));
        let text = format!("apiVersion: v1\nkind: List\nitems:\n{}", pods.iter().map(item).collect::<String>());
        assert!(text.len() > 600 << 10 && accepted(&text).objects == expected);
    }
}

#[test]
fn faults_keep_their_lines() {
    let mut items = items();
    for i in [0, 350, N_ITEMS - 1] {
        items[i] = items[i].replace(r#""image":"i""#, r#""image":1"#);
    }
    for text in lists(&items, "List") {
        assert_eq!(error_lines(&parse(&text)), [3, 353, 702]);
    }
}

#[test]
fn a_syntax_error_keeps_its_line() {
    let mut items = items();
    items[600] = items[600].replace(r#""image":"i""#, r#""image":"i" "j""#);
    for text in lists(&items, "List") {
        assert_eq!(error_lines(&parse(&text)), [603]);
    }
}

#[test]
fn an_alias_may_reach_across_the_list() {
    let mut items = items();
    items[0] = items[0].replace(r#""image":"i""#, r#""image": &image "first""#);
    items[N_ITEMS - 1] = items[N_ITEMS - 1].replace(r#""image":"i""#, r#""image": *image"#);
    let [_, yaml] = lists(&items, "List");
    let mut input = accepted(&yaml);
    input.objects.drain(..N_ITEMS - 1);
    assert_eq!(first_pod(&input).spec.containers[0].image, "first");
}

#[test]
fn a_forgotten_separator_after_the_list_is_an_error() {
    let [_, yaml] = lists(&items(), "List");
    refused(&(yaml + &pod("a")), 705, &["missing `---`?"]);
}

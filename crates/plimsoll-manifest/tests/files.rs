//! Directories, encodings, and objects that are spread over several files.

use plimsoll_manifest::Severity::{Error, Note, Warning};
use plimsoll_manifest::{Input, Options};

use crate::common::*;

fn read_folder(files: &[(&str, &str)], recursive: bool) -> Input {
    let files: Vec<_> = files.iter().map(|(name, text)| (*name, text.as_bytes())).collect();
    Input::read(&[folder(&files).path().into()], &Options { recursive, ..Options::default() })
}

#[test]
fn an_empty_file_is_accepted_unless_it_is_the_whole_input() {
    for empty in ["", "# nothing\n", "null\n", "---\n---\n"] {
        says(&read_bytes(empty.as_bytes()), Error, 0, &["the input is empty", "pipe"]);
        assert_eq!(names(&clean(read_folder(&[("a.yaml", &pod("a")), ("b.json", empty)], false))), ["a"]);
    }
}

#[test]
fn a_directory_gives_its_manifests_and_lists_the_rest() {
    let files = [
        ("a.yaml", &*pod("a")),
        ("b.yml", &pod("b")),
        ("c.json", &json_pod("c")),
        ("deeper/d.yaml", &pod("d")),
        ("notes.txt", &pod("e")),
        ("patch.json", r#"[{"op": "remove", "path": "/spec"}]"#),
        ("values.yaml", "replicaCount: 2\nresources: []\n"),
    ];
    let shallow = read_folder(&files, false);
    assert_eq!(names(&shallow), ["a", "b", "c"]);
    says(&shallow, Note, 0, &["skipped", "notes.txt", "patch.json", "values.yaml"]);
    says(&shallow, Warning, 0, &["deeper", "-R"]);
    assert_eq!(names(&clean(read_folder(&files, true))), ["a", "b", "c", "d"]);
}

#[test]
fn a_values_file_that_is_named_outright_is_an_error() {
    says(&read_bytes(b"replicaCount: 2\n"), Error, 1, &["not a Kubernetes object"]);
}

#[test]
fn a_missing_file_does_not_hide_the_faults_of_others() {
    let folder = folder(&[("bad.yaml", b"a: b: c\n")]);
    let input = Input::read(&["gone.yaml", "bad.yaml"].map(|name| folder.path().join(name)), &Options::default());
    says(&input, Error, 0, &["cannot read", "gone.yaml"]);
    says(&input, Error, 1, &["invalid YAML"]);
}

#[test]
fn the_directory_form_of_a_cluster_dump_is_read() {
    let pods = format!(r#"{{"kind": "PodList", "apiVersion": "v1", "items": [{}]}}"#, json_pod("a"));
    let input = read_folder(&[("default/pods.json", &pods), ("default/a/logs.txt", "started: {\n")], true);
    assert_eq!(names(&clean(input)), ["a"]);
}

#[test]
fn a_kustomization_is_never_planned() {
    let input = read_folder(&[("kustomization.yaml", "resources: [a.yaml]\n"), ("a.yaml", &pod("a"))], false);
    assert!(input.objects.is_empty());
    says(&input, Error, 0, &["kubectl kustomize"]);
    let typed = "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n";
    for text in [typed, "resources: [a.yaml]\n", "bases: [../base]\n"] {
        let input = read_bytes(text.as_bytes());
        assert_eq!(error_lines(&input), [1]);
        assert!(input.diagnostics[0].help.as_ref().unwrap().contains("kubectl kustomize"));
    }
}

#[test]
fn crlf_and_byte_order_marks_change_nothing() {
    let plain = format!("{}---\n{}", pod("a"), pod("b"));
    let marked = format!("\u{feff}{}---\n\u{feff}{}", pod("a"), pod("b"));
    for text in [plain.replace('\n', "\r\n"), marked] {
        assert_eq!(clean(read_bytes(text.as_bytes())).objects, accepted(&plain).objects);
    }
}

#[test]
fn utf16_needs_its_byte_order_mark() {
    for (order, name) in [(u16::to_le_bytes as fn(u16) -> [u8; 2], "UTF-16 LE"), (u16::to_be_bytes, "UTF-16 BE")] {
        for text in [pod("a"), json_pod("a")] {
            let bytes: Vec<_> = format!("\u{feff}{text}").encode_utf16().flat_map(order).collect();
            assert_eq!(names(&clean(read_bytes(&bytes))), ["a"]);
            says(&read_bytes(&bytes[2..]), Error, 0, &[name, "UTF-8"]);
        }
    }
}

#[test]
fn a_comment_need_not_be_utf8() {
    assert_eq!(names(&clean(read_bytes(&[b"# \xd6\xd0\xce\xc4\n", pod("a").as_bytes()].concat()))), ["a"]);
}

#[test]
fn binary_files_are_named_for_what_they_are() {
    says(&read_bytes(b"\x1f\x8b\x08\0"), Error, 0, &["compressed"]);
    says(&read_bytes(b"\x7fELF\x02\x01\x01\0"), Error, 0, &["not text"]);
}

#[test]
fn the_last_copy_of_an_object_wins() {
    let input = read_folder(&[("a.yaml", DEPLOYMENT), ("b.yaml", &format!("{DEPLOYMENT}  replicas: 5\n"))], false);
    assert_eq!((input.objects.len(), first_workload(&input).replicas), (1, 5));
    says(&input, Note, 1, &["Deployment/web replaces", "a.yaml:1"]);
    assert!(input.origin(0).unwrap().file.ends_with("b.yaml") && input.updates.is_empty());
}

#[test]
fn a_manifest_is_an_update_to_the_dumped_workload() {
    let dumped = DEPLOYMENT.replace("name: web", "name: web, uid: u1");
    let input = read_folder(&[("a.yaml", &dumped), ("b.yaml", &format!("{DEPLOYMENT}  replicas: 5\n"))], false);
    assert!(matches!(&input.updates[0].replaced[&0], plimsoll_model::Object::Workload(old) if old.replicas == 1));
    assert_eq!(first_workload(&input).replicas, 5);
}

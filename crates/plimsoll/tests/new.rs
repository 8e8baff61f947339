//! `plimsoll new`, held to the examples.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// Runs `plimsoll new WHAT DIRECTORY FLAGS`.
fn new(what: &str, directory: &Path, flags: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_plimsoll")).args(["new", what]).arg(directory).args(flags).output().unwrap()
}

/// Asserts that the command refused its input, with these words.
#[track_caller]
fn assert_refused(output: &Output, words: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{words}: {stderr}");
    assert!(stderr.contains(words), "{words}: {stderr}");
}

/// Returns the text of each file under a directory, by its path from there.
fn files(root: &Path) -> BTreeMap<PathBuf, String> {
    let mut files = BTreeMap::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            // Following a README leaves these.
            if path.ends_with("target") || path.ends_with("config/crd.yaml") {
                continue;
            }
            if path.is_dir() {
                directories.push(path);
            } else {
                files.insert(path.strip_prefix(root).unwrap().to_owned(), fs::read_to_string(&path).unwrap());
            }
        }
    }
    files
}

#[test]
fn the_plugin_example_is_the_output_but_for_its_dependency() {
    let directory = tempfile::tempdir().unwrap();
    assert!(new("plugin", directory.path(), &["--plimsoll", "https://example.com/plimsoll.git"]).status.success());
    let mut example = files(Path::new("../../examples/plugin"));
    let manifest = example.get_mut(Path::new("Cargo.toml")).unwrap();
    let examples_own = format!(r#"path = "../../crates/plimsoll", version = "{}""#, env!("CARGO_PKG_VERSION"));
    *manifest = manifest.replace(&examples_own, r#"git = "https://example.com/plimsoll.git""#);
    assert_eq!(files(directory.path()), example);
}

#[test]
fn by_default_the_project_depends_on_this_checkout() {
    let directory = tempfile::tempdir().unwrap();
    assert!(new("plugin", directory.path(), &[]).status.success());
    let manifest = fs::read_to_string(directory.path().join("Cargo.toml")).unwrap();
    let path = manifest.split("plimsoll = { path = ").nth(1).unwrap().split(" }").next().unwrap();
    let path: String = serde_json::from_str(path).unwrap();
    assert!(Path::new(&path).is_absolute() && Path::new(&path).join("Cargo.toml").exists(), "{path}");
}

#[test]
fn nothing_is_written_beside_a_file_that_is_in_the_way_or_for_a_wrong_source() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("sample.yaml"), "mine").unwrap();
    for (flags, words) in [(&[][..], "has sample.yaml already"), (&["--plimsoll", "src"], "src has no crates/plimsoll")]
    {
        assert_refused(&new("plugin", directory.path(), flags), words);
        assert_eq!(files(directory.path()), BTreeMap::from([("sample.yaml".into(), "mine".into())]));
    }
}

#[test]
fn the_operator_example_is_the_output() {
    let directory = tempfile::tempdir().unwrap();
    let flags = ["--domain", "example.com", "--group", "demo", "--kind", "Widget"];
    assert!(new("operator", directory.path(), &flags).status.success());
    assert_eq!(files(directory.path()), files(Path::new("../../examples/operator")));
}

#[test]
fn an_operator_keeps_none_of_the_examples_names() {
    let directory = tempfile::tempdir().unwrap();
    let flags = ["--domain", "acme.test", "--group", "zoo", "--kind", "FieldMouse", "--plural", "fieldmice"];
    assert!(new("operator", directory.path(), &flags).status.success());
    let all = files(directory.path()).into_values().collect::<String>();
    assert!(!all.to_lowercase().contains("widget") && !all.contains("example.com"));
    assert!(all.contains("kubectl get fieldmice.zoo.acme.test") && all.contains("struct FieldMouseSpec"));
}

#[test]
fn a_name_that_kubernetes_or_rust_would_refuse_is_refused_first() {
    let directory = tempfile::tempdir().unwrap();
    for (flag, value, words) in [
        ("--kind", "widget", "start with a capital"),
        ("--kind", "A\"B", "start with a capital"),
        ("--kind", "Option", "MyOption"),
        ("--kind", "No", "MyNo"),
        ("--group", "Demo", "lower-case"),
        ("--domain", "a..b", "lower-case"),
        ("--domain", "k8s.io", "reserved"),
        ("--domain", &["a"; 125].join("."), "over 253"),
        ("--plural", "1s", "such as widgets"),
    ] {
        assert_refused(&new("operator", directory.path(), &[flag, value]), words);
    }
    assert!(files(directory.path()).is_empty());
}

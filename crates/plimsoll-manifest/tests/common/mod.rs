//! Small manifests, and assertions on what reading them gives.

use std::fs;

use plimsoll_manifest::{Diagnostic, Input, Options, Severity};
use plimsoll_model::{Node, Object, Pod, Workload};
use tempfile::TempDir;

/// Returns a pod's manifest of eight lines. It ends inside the container, so what follows can add to that, to the spec
/// or to the object.
pub(crate) fn pod(name: &str) -> String {
    format!("apiVersion: v1\nkind: Pod\nmetadata:\n  name: {name}\nspec:\n  containers:\n  - name: c\n    image: i\n")
}

pub(crate) fn json_pod(name: &str) -> String {
    let spec = r#"{"containers":[{"name":"c","image":"i"}]}"#;
    format!(r#"{{"apiVersion":"v1","kind":"Pod","metadata":{{"name":"{name}"}},"spec":{spec}}}"#)
}

/// A Deployment's manifest of eight lines, which ends inside the spec.
pub(crate) const DEPLOYMENT: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: c, image: i}]}
";

pub(crate) fn parse(text: &str) -> Input {
    Input::parse("in.yaml", text, &Options::default())
}

pub(crate) fn folder(files: &[(&str, &[u8])]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, bytes) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    folder
}

pub(crate) fn read_bytes(bytes: &[u8]) -> Input {
    Input::read(&[folder(&[("in.yaml", bytes)]).path().join("in.yaml")], &Options::default())
}

/// Asserts that reading raised nothing worse than a note, and returns the input.
#[track_caller]
pub(crate) fn clean(input: Input) -> Input {
    assert!(
        input.diagnostics.iter().all(|diagnostic| diagnostic.severity == Severity::Note),
        "{:#?}",
        input.diagnostics
    );
    input
}

/// Asserts that `text` is read with nothing worse than a note, and returns the input.
#[track_caller]
pub(crate) fn accepted(text: &str) -> Input {
    clean(parse(text))
}

pub(crate) fn names(input: &Input) -> Vec<&str> {
    input.objects.iter().map(|object| object.meta().name.as_str()).collect()
}

pub(crate) fn nodes(input: &Input) -> Vec<&Node> {
    let mut nodes = Vec::new();
    for object in &input.objects {
        if let Object::Node(node) = object {
            nodes.push(node.as_ref());
        }
    }
    nodes
}

#[track_caller]
pub(crate) fn first_pod(input: &Input) -> &Pod {
    let Object::Pod(pod) = &input.objects[0] else { panic!("not a pod: {:?}", input.objects[0]) };
    pod
}

#[track_caller]
pub(crate) fn first_workload(input: &Input) -> &Workload {
    let Object::Workload(workload) = &input.objects[0] else { panic!("not a workload: {:?}", input.objects[0]) };
    workload
}

pub(crate) fn label<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.meta.labels.get(key).map(|value| value.as_str())
}

pub(crate) fn line(diagnostic: &Diagnostic) -> u32 {
    diagnostic.origin.as_ref().map_or(0, |origin| origin.line)
}

pub(crate) fn error_lines(input: &Input) -> Vec<u32> {
    input.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).map(line).collect()
}

/// Asserts a diagnostic on this line (0 for none) whose message and help hold all the `words`.
#[track_caller]
pub(crate) fn says(input: &Input, severity: Severity, at: u32, words: &[&str]) {
    let matches = |diagnostic: &&Diagnostic| {
        let text = format!("{}\n{}", diagnostic.message, diagnostic.help.as_deref().unwrap_or_default());
        diagnostic.severity == severity && line(diagnostic) == at && words.iter().all(|word| text.contains(word))
    };
    let Some(found) = input.diagnostics.iter().find(matches) else {
        panic!("no {severity:?} on line {at} with {words:?} in {:#?}", input.diagnostics);
    };
    assert!(severity == Severity::Note || found.help.is_some(), "no fix in {found:#?}");
    assert!(severity != Severity::Error || at == 0 || found.excerpt.is_some(), "no excerpt in {found:#?}");
}

/// Asserts that reading `text` gives an error on the line `at` that holds all the `words`.
#[track_caller]
pub(crate) fn refused(text: &str, at: u32, words: &[&str]) {
    says(&parse(text), Severity::Error, at, words);
}

/// Asserts that reading `text` gives no error, and a warning on the line `at` that holds all the `words`.
#[track_caller]
pub(crate) fn warned(text: &str, at: u32, words: &[&str]) -> Input {
    let input = parse(text);
    says(&input, Severity::Warning, at, words);
    assert!(!input.has_errors(), "{:#?}", input.diagnostics);
    input
}

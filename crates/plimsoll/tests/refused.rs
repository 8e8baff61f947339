//! Manifests that the API server refuses. Their files are in `data/answers`, a folder for each.

#[allow(dead_code, reason = "other test files use the rest")]
use crate::common::Run;

/// Runs the binary on one file of a case, with four made-up nodes.
fn ask(question: &str, file: &str) -> Run {
    crate::common::run(
        &format!("{question} -f crates/plimsoll/tests/data/answers/{file} --add-nodes 4:cpu=4 -o json"),
        "",
    )
}

/// `maxSurge` belongs under `rollingUpdate`. Seen with a server-side dry run on Kubernetes 1.34.3.
#[test]
fn misplaced_max_surge() {
    let run = ask("plan", "misplaced-max-surge/misplaced-maxsurge.yaml");
    assert!(run.stderr.contains("`maxSurge` under `spec.strategy.rollingUpdate`"), "{}", run.stderr);
    assert_eq!(run.json()["unjudged"][0]["subject"], "Deployment/web");
}

/// Seen with a server-side dry run on Kubernetes 1.34.3.
#[test]
fn no_surge_and_none_unavailable() {
    let file = "no-surge-and-none-unavailable/both-zero.yaml";
    let message = "spec.strategy.rollingUpdate.maxUnavailable: Invalid value: 0: may not be 0 when `maxSurge` is 0";
    let run = ask("plan", file);
    assert_eq!(run.code, 1, "{}", run.stderr);
    assert_eq!(run.json()["refused"][0]["message"], message);
    assert_eq!(run.json()["summary"]["scheduled"], 0);

    let run = ask("explain deployment/web", file);
    assert_eq!(run.code, 1, "{}", run.stderr);
    assert!(run.stdout.contains(message), "{}", run.stdout);
}

#[test]
fn check_does_not_pass_a_refused_manifest_for_fine() {
    let report = ask("check", "no-surge-and-none-unavailable/both-zero.yaml").json();
    assert!(
        report["unjudged"][0]["reason"].as_str().unwrap().contains("may not be 0 when `maxSurge` is 0"),
        "{report}"
    );
}

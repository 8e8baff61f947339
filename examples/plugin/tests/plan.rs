//! The plugins, through the program itself. No cluster is needed.

use std::process::Command;

/// Each line of the answer, with one space between its words.
fn answer(command: &str) -> Vec<String> {
    let line = format!("{command} --config config.yaml -f nodes.yaml -f sample.yaml");
    let output = Command::new(env!("CARGO_BIN_EXE_my-scheduler")).args(line.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")).collect()
}

#[test]
fn a_pod_takes_the_cheapest_node_that_its_team_may_use() {
    let lines = answer("plan -o wide");
    for (pod, node) in [("web", "cheap"), ("training", "reserved")] {
        assert!(lines.iter().any(|line| line.contains(pod) && line.contains(node)), "{lines:#?}");
    }
}

#[test]
fn explain_gives_the_reason_and_the_weighted_score() {
    let lines = answer("explain pod/web");
    assert!(lines.contains(&"TeamNodes rejects 1 node: node(s) belonged to team ml".into()), "{lines:#?}");
    assert!(lines.iter().any(|line| line.starts_with("cheap ") && line.ends_with(" 400")), "{lines:#?}");
}

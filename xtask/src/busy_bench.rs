//! Prints the table of `docs/performance.md` for a busy fleet.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::bench::list_file;
use crate::busy_fleet::Fleet;

const SIZES: [usize; 2] = [300, 3000];
const ZONE: &str = "topology.kubernetes.io/zone=zone-0";
const RUNS: usize = 3;

pub(crate) fn run(binary: &Path) -> Result<()> {
    let [few, many] = SIZES;
    let small = time_questions(binary, few)?;
    let large = time_questions(binary, many)?;
    println!(
        "\n| Question | {few} nodes, CPU s | {many} nodes, CPU s | Growth | Times one plan |\n|---|---|---|---|---|"
    );
    let one_plan = large[0].1;
    for ((question, small), (_, large)) in small.into_iter().zip(large) {
        println!("| {question} | {small:.2} | {large:.2} | {:.1} | {:.1} |", large / small, large / one_plan);
    }
    Ok(())
}

/// The CPU seconds of each question, with a plain `plan` first.
fn time_questions(binary: &Path, n_nodes: usize) -> Result<Vec<(&'static str, f64)>> {
    let fleet = Fleet::new(n_nodes);
    let dump = list_file(&fleet.dump, &[])?;
    let rollout = list_file(&fleet.rollout, &[])?;
    let urgent = list_file(&fleet.urgent, &[])?;
    let stuck = format!("deployment/{}", fleet.stuck_deployment());
    let questions: [(&str, &[&str]); 8] = [
        ("`plan`", &["plan"]),
        ("`plan --fail` of a zone", &["plan", "--fail", ZONE]),
        ("`plan --drain` of a zone", &["plan", "--drain", ZONE]),
        ("A rollout of every workload", &["plan", "-f", &rollout.path().to_string_lossy()]),
        ("Two preempting pods a node", &["plan", "-f", &urgent.path().to_string_lossy()]),
        ("`explain` of a Pending Deployment", &["explain", &stuck]),
        ("`check`", &["check"]),
        ("`capacity --fewest-nodes`", &["capacity", "--fewest-nodes"]),
    ];
    let mut times = Vec::new();
    for (question, arguments) in questions {
        let mut command = Command::new(binary);
        command.args([arguments[0], "-o", "json", "-f"]).arg(dump.path()).args(&arguments[1..]);
        let mut runs = (0..RUNS).map(|_| cpu_seconds(&mut command)).collect::<Result<Vec<_>>>()?;
        runs.sort_by(f64::total_cmp);
        times.push((question, runs[RUNS / 2]));
    }
    Ok(times)
}

fn cpu_seconds(command: &mut Command) -> Result<f64> {
    let before = crate::children_cpu_millis()?;
    let output = command.stdout(Stdio::null()).output()?;
    ensure!(matches!(output.status.code(), Some(0 | 1)), "{}", String::from_utf8_lossy(&output.stderr));
    Ok((crate::children_cpu_millis()? - before) / 1000.0)
}

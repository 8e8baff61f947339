//! Prints the tables of `docs/performance.md`.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};

use crate::peer::Peer;
use crate::workloads::{Backlog, Workload, nodes, with_load};

const RUNS: usize = 5;

#[derive(Args)]
pub(crate) struct Options {
    #[command(flatten)]
    backlog: Backlog,
    /// How many of the pods kube-scheduler is timed on; 0 leaves it out
    #[arg(long, default_value_t = 2000)]
    peer_pods: usize,
    /// Time the plimsoll profile, with usage for every node and workload
    #[arg(long)]
    load: bool,
}

struct Timing {
    process: f64,
    read: f64,
    decision: f64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let (binary, nodes) = (crate::build("release")?, nodes(options.backlog.nodes));
    let workloads = options.backlog.workloads();
    // Ours first, so that the control plane takes no CPU from it.
    let time = |mut pods: Vec<Value>| {
        let samples = if options.load { with_load(&nodes, &mut pods) } else { Vec::new() };
        time_plan(&binary, &[&nodes[..], &samples].concat(), &pods)
    };
    let ours = workloads.iter().map(|it| time(it.pods(options.backlog.pods))).collect::<Result<Vec<_>>>()?;

    println!("| Pods (mixed) | Whole run, s | Reading, s | Deciding, s |\n|---|---|---|---|");
    for n_pods in [options.backlog.nodes * 3, options.backlog.nodes * 30] {
        let Timing { process, read, decision } = time(Workload::Mixed.pods(n_pods))?;
        println!("| {n_pods} | {process:.2} | {read:.2} | {decision:.2} |");
    }

    let peer = (options.peer_pods > 0).then(|| Peer::start(&nodes)).transpose()?;
    println!("\n| Workload | Plimsoll, µs | kube-scheduler, µs | Times faster |\n|---|---|---|---|");
    let mut logarithms = Vec::new();
    for (workload, timing) in workloads.iter().zip(ours) {
        let (name, ours) = (workload.name(), timing.decision * 1e6 / options.backlog.pods as f64);
        let first = &workload.pods(options.backlog.pods)[..options.peer_pods.min(options.backlog.pods)];
        match peer.as_ref().map(|peer| peer.decision_seconds(first)).transpose()? {
            Some(seconds) => {
                println!("| {name} | {ours:.1} | {:.0} | {:.0} |", seconds * 1e6, seconds * 1e6 / ours);
                logarithms.push((seconds * 1e6 / ours).ln());
            }
            None => println!("| {name} | {ours:.1} | | |"),
        }
    }
    if !logarithms.is_empty() {
        println!("| geometric mean | | | {:.0} |", (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp());
    }
    Ok(())
}

/// The median of several runs of the whole program.
fn time_plan(binary: &Path, nodes: &[Value], pods: &[Value]) -> Result<Timing> {
    let file = tempfile::NamedTempFile::new()?;
    let items: Vec<_> = nodes.iter().chain(pods).map(Value::to_string).collect();
    std::fs::write(&file, format!(r#"{{"apiVersion":"v1","kind":"List","items":[{}]}}"#, items.join(",")))?;
    let once = |_| {
        let started = Instant::now();
        let output = Command::new(binary).args(["plan", "-o", "json", "-f"]).arg(file.path()).output()?;
        let process = started.elapsed().as_secs_f64();
        let answer: Value = serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        let summary = &answer["summary"];
        ensure!(summary["scheduled"] == json!(pods.len()), "not every pod was placed; give it more nodes: {summary}");
        let seconds = |field: &str| summary[field].as_f64().context("the summary has no timings");
        Ok(Timing { process, read: seconds("readSeconds")?, decision: seconds("decisionSeconds")? })
    };
    let mut timings = (0..RUNS).map(once).collect::<Result<Vec<_>>>()?;
    timings.sort_by(|a, b| a.process.total_cmp(&b.process));
    Ok(timings.swap_remove(RUNS / 2))
}

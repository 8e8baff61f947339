//! Prints the tables of `docs/performance.md`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::gpus;
use crate::peer::Peer;
use crate::workloads::{Backlog, Workload, as_deployments, nodes, with_load};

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
    /// Time this other build of plimsoll in turn with ours, instead of kube-scheduler
    #[arg(long, value_name = "PROGRAM")]
    against: Option<PathBuf>,
}

/// The seconds that one plan takes: as a whole process, in reading, and in deciding.
struct Timing {
    process: f64,
    read: f64,
    decision: f64,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let binary = crate::build("release")?;
    if let Some(other) = &options.against {
        return compare_builds(options, [&binary, other]);
    }
    let nodes = nodes(options.backlog.nodes);
    let mut workloads = options.backlog.workloads().to_vec();
    let has_devices = workloads.contains(&Workload::Devices) && !options.load;
    workloads.retain(|workload| *workload != Workload::Devices);
    // The pods that show a workload's load would take room that `preemption` has none of to spare.
    workloads.retain(|workload| !options.load || *workload != Workload::Preemption);
    // Ours first, so that the control plane takes no CPU from it.
    let time = |workload: Workload, n_pods: usize| {
        let mut pods = workload.pods(n_pods);
        let samples = if options.load { with_load(&nodes, &mut pods) } else { Vec::new() };
        time_plan(&binary, &[nodes.clone(), workload.background(&nodes), samples].concat(), &pods)
    };
    let ours = workloads.iter().map(|workload| time(*workload, options.backlog.pods)).collect::<Result<Vec<_>>>()?;

    if options.backlog.is_whole() && !options.load {
        println!("| Pods (mixed) | Whole run, s | Reading, s | Deciding, s |\n|---|---|---|---|");
        for n_pods in [options.backlog.nodes * 3, options.backlog.nodes * 30] {
            let Timing { process, read, decision } = time(Workload::Mixed, n_pods)?;
            println!("| {n_pods} | {process:.2} | {read:.2} | {decision:.2} |");
        }
        crate::busy_bench::run(&binary)?;
    }

    let peer = (options.peer_pods > 0 && !workloads.is_empty()).then(|| Peer::start(&nodes)).transpose()?;
    println!("\n| Workload | Plimsoll, µs | kube-scheduler, µs | Times faster |\n|---|---|---|---|");
    let mut logarithms = Vec::new();
    for (workload, timing) in workloads.iter().zip(ours) {
        let name = workload.name();
        let ours = timing.decision * 1e6 / options.backlog.pods as f64;
        let first = &workload.pods(options.backlog.pods)[..options.peer_pods.min(options.backlog.pods)];
        let Some(peer) = &peer else {
            println!("| {name} | {ours:.1} | | |");
            continue;
        };
        peer.delete_pods()?;
        peer.create_background(&workload.background(&nodes))?;
        let theirs = peer.decision_seconds(first)? * 1e6;
        println!("| {name} | {ours:.1} | {theirs:.0} | {:.0} |", theirs / ours);
        if *workload != Workload::Preemption {
            logarithms.push((theirs / ours).ln());
        }
    }
    if !logarithms.is_empty() {
        println!(
            "| geometric mean, without preemption | | | {:.0} |",
            (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp()
        );
    }
    drop(peer);
    if has_devices { time_devices(&binary, options) } else { Ok(()) }
}

/// Prints the row of `devices`, which has a cluster of its own.
fn time_devices(binary: &Path, options: &Options) -> Result<()> {
    let nodes = nodes(gpus::N_NODES);
    let pods = Workload::Devices.pods(options.backlog.pods.min(gpus::MAX_PODS));
    let cluster = [nodes.clone(), gpus::objects(&nodes, pods.len())].concat();
    let ours = time_plan(binary, &cluster, &pods)?.decision * 1e6 / pods.len() as f64;
    let first = &pods[..options.peer_pods.min(pods.len())];
    if first.is_empty() {
        println!("| devices | {ours:.1} | | |");
        return Ok(());
    }
    let peer = Peer::start(&nodes)?;
    peer.create_background(&gpus::objects(&nodes, first.len()))?;
    let theirs = peer.decision_seconds(first)? * 1e6;
    println!("| devices | {ours:.1} | {theirs:.0} | {:.0} |", theirs / ours);
    Ok(())
}

/// Prints the least of many runs of each build. They take turns, so that a slow minute of the machine hits both.
fn compare_builds(options: &Options, builds: [&Path; 2]) -> Result<()> {
    const TURNS: usize = 15;
    let backlog = &options.backlog;
    let mut cases = Vec::new();
    for workload in backlog.workloads_with_room() {
        let nodes = nodes(backlog.nodes);
        let mut pods = workload.pods(backlog.pods);
        let samples = if options.load { with_load(&nodes, &mut pods) } else { Vec::new() };
        cases.push((workload.name(), "plan", list_file(&[nodes, samples].concat(), &pods)?));
    }
    cases.push(("large".into(), "plan", list_file(&nodes(backlog.nodes), &Workload::Mixed.pods(backlog.nodes * 30))?));
    cases.push(("check".into(), "check", list_file(&nodes(1000), &as_deployments(Workload::Mixed.pods(30_000)))?));

    println!("| Workload | Deciding, ms | The other's | Whole run, ms | The other's |\n|---|---|---|---|---|");
    for (name, command, file) in cases {
        let mut deciding = [f64::MAX; 2];
        let mut whole = [f64::MAX; 2];
        for turn in 0..TURNS * 2 {
            let build = turn % 2;
            let started = Instant::now();
            let output = Command::new(builds[build]).args([command, "-o", "json", "-f"]).arg(file.path()).output()?;
            whole[build] = whole[build].min(started.elapsed().as_secs_f64() * 1e3);
            let answer: Value = serde_json::from_slice(&output.stdout)?;
            let seconds = answer["summary"]["decisionSeconds"].as_f64().context("the summary has no timings")?;
            deciding[build] = deciding[build].min(seconds * 1e3);
        }
        println!("| {name} | {:.1} | {:.1} | {:.1} | {:.1} |", deciding[0], deciding[1], whole[0], whole[1]);
    }
    Ok(())
}

pub(crate) fn list_file(nodes: &[Value], others: &[Value]) -> Result<NamedTempFile> {
    let file = NamedTempFile::new()?;
    let items: Vec<_> = nodes.iter().chain(others).map(Value::to_string).collect();
    std::fs::write(&file, format!(r#"{{"apiVersion":"v1","kind":"List","items":[{}]}}"#, items.join(",")))?;
    Ok(file)
}

/// Returns the seconds that the whole program takes, and its answer, in the median of several runs.
fn time(binary: &Path, command: &str, nodes: &[Value], others: &[Value]) -> Result<(f64, Value)> {
    let file = list_file(nodes, others)?;
    let once = |_| {
        let started = Instant::now();
        let output = Command::new(binary).args([command, "-o", "json", "-f"]).arg(file.path()).output()?;
        Ok((started.elapsed().as_secs_f64(), output))
    };
    let mut runs = (0..RUNS).map(once).collect::<Result<Vec<_>>>()?;
    runs.sort_by(|(left, _), (right, _)| left.total_cmp(right));
    let (seconds, output) = &runs[RUNS / 2];
    let answer = serde_json::from_slice(&output.stdout);
    Ok((*seconds, answer.with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?))
}

fn time_plan(binary: &Path, nodes: &[Value], pods: &[Value]) -> Result<Timing> {
    let (process, answer) = time(binary, "plan", nodes, pods)?;
    let summary = &answer["summary"];
    ensure!(summary["scheduled"] == json!(pods.len()), "not every pod was placed; give it more nodes: {summary}");
    let seconds = |field: &str| summary[field].as_f64().context("the summary has no timings");
    Ok(Timing { process, read: seconds("readSeconds")?, decision: seconds("decisionSeconds")? })
}

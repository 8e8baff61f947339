//! Prints the lab's figures in `docs/performance.md`.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;

use crate::lab::{Lab, THREE_NODES};

const RUNS: usize = 5;

#[derive(Args)]
pub(crate) struct Options {
    #[arg(long, default_value_t = 1000)]
    nodes: usize,
    #[arg(long, default_value_t = 10_000)]
    pods: usize,
    /// How long they must stay Ready
    #[arg(long, default_value_t = 300)]
    seconds: u64,
    /// Also time real nodes, which needs root
    #[arg(long)]
    real: bool,
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let started = Instant::now();
    work().map(|result| (started.elapsed().as_secs_f64(), result))
}

/// From starting etcd and the API server to its `/readyz`, as the supervisor saw it.
fn api_server_seconds(lab: &Lab) -> Result<f64> {
    let log = lab.lab("logs supervisor")?;
    let seconds =
        log.split("the API server is ready after ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
    seconds.context("the supervisor's log does not say when the API server was ready")
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let binary = crate::build("release")?;
    println!("| Nodes | `up`, s | of which the API server, s | the rest, s | `add-node`, s |\n|---|---|---|---|---|");
    for (kind, flags) in [("virtual", &[][..]), ("real", &["--real"])].into_iter().take(1 + usize::from(options.real)) {
        let mut columns: [Vec<f64>; 4] = Default::default();
        for _ in 0..RUNS {
            let (up, lab) = Lab::up(&binary, THREE_NODES, flags)?;
            let (api_server, (add, _)) = (api_server_seconds(&lab)?, timed(|| lab.lab("add-node"))?);
            columns.iter_mut().zip([up, api_server, up - api_server, add]).for_each(|(all, one)| all.push(one));
        }
        let medians = columns.map(|mut all| format!("{:.2}", all.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1));
        println!("| {kind} | {} |", medians.join(" | "));
    }
    if options.nodes > 0 { at_scale(&binary, options) } else { Ok(()) }
}

fn at_scale(binary: &Path, &Options { nodes, pods, seconds, .. }: &Options) -> Result<()> {
    let (_, lab) = Lab::up(binary, THREE_NODES, &[])?;
    let (adding, _) = timed(|| lab.lab(&format!("add-node --count {}", nodes.saturating_sub(3).max(1))))?;
    let (starting, _) = timed(|| {
        lab.kubectl(&format!("create deployment many --image none --replicas {pods}"))?;
        lab.kubectl("rollout status deployment/many --timeout=20m")
    })?;
    // A condition that lapses, even between two looks, gets a new time.
    let readiness = || {
        let ready = r#".status.conditions[?(@.type=="Ready")]"#;
        lab.kubectl(&format!(
            "get nodes,pods -o jsonpath={{range.items[*]}}{{{ready}.status}},{{{ready}.lastTransitionTime}};{{end}}"
        ))
    };
    let before = readiness()?;
    std::thread::sleep(Duration::from_secs(seconds));
    let after = readiness()?;
    let n_steady = before.split(';').zip(after.split(';')).filter(|(a, b)| a == b && a.starts_with("True")).count();
    println!("\n{nodes} nodes were ready after {adding:.1} s, and {pods} pods after {starting:.1} s more.");
    println!(
        "{n_steady} of the {} stayed Ready for {seconds} s. The supervisor's peak: {} MiB.",
        nodes + pods,
        crate::peak_mib(&lab.entry["processes"]["supervisor"])?
    );
    Ok(())
}

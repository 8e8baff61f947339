//! Prints the lab's figures in `docs/performance.md`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde_json::Value;

const NAME: &str = "lab-bench";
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

/// A lab that is brought down when this is dropped.
struct Lab {
    binary: PathBuf,
    entry: Value,
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let started = Instant::now();
    work().map(|result| (started.elapsed().as_secs_f64(), result))
}

impl Lab {
    fn up(binary: &Path, flags: &[&str]) -> Result<(f64, Self)> {
        let config = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/three-nodes/kind.yaml");
        let (seconds, _) =
            timed(|| output(Command::new(binary).args(["lab", "up", "--name", NAME, "--config", config]).args(flags)))?;
        let list: Value = serde_json::from_str(&output(Command::new(binary).args(["lab", "list", "-o", "json"]))?)?;
        let entry = list["labs"].as_array().and_then(|labs| labs.iter().find(|lab| lab["name"] == NAME));
        Ok((seconds, Self { binary: binary.into(), entry: entry.cloned().unwrap_or_default() }))
    }

    fn lab(&self, arguments: &str) -> Result<String> {
        output(Command::new(&self.binary).arg("lab").args(arguments.split(' ')).args(["--name", NAME]))
    }

    fn kubectl(&self, arguments: &str) -> Result<String> {
        let path = |field: &'static str| self.entry[field].as_str().unwrap_or(field);
        output(Command::new(path("kubectl")).env("KUBECONFIG", path("kubeconfig")).args(arguments.split(' ')))
    }

    /// From starting etcd and the API server to its `/readyz`, as the supervisor saw it.
    fn api_server_seconds(&self) -> Result<f64> {
        let log = self.lab("logs supervisor")?;
        let seconds =
            log.split("the API server is ready after ").nth(1).and_then(|rest| rest.split(' ').next()?.parse().ok());
        seconds.context("the supervisor's log does not say when the API server was ready")
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        _ = self.lab("down");
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let binary = crate::build("release")?;
    println!("| Nodes | `up`, s | of which the API server, s | the rest, s | `add-node`, s |\n|---|---|---|---|---|");
    for (kind, flags) in [("virtual", &[][..]), ("real", &["--real"])].into_iter().take(1 + usize::from(options.real)) {
        let mut columns: [Vec<f64>; 4] = Default::default();
        for _ in 0..RUNS {
            let (up, lab) = Lab::up(&binary, flags)?;
            let (api_server, (add, _)) = (lab.api_server_seconds()?, timed(|| lab.lab("add-node"))?);
            columns.iter_mut().zip([up, api_server, up - api_server, add]).for_each(|(all, one)| all.push(one));
        }
        let medians = columns.map(|mut all| format!("{:.2}", all.select_nth_unstable_by(RUNS / 2, f64::total_cmp).1));
        println!("| {kind} | {} |", medians.join(" | "));
    }
    if options.nodes > 0 { at_scale(&binary, options) } else { Ok(()) }
}

fn at_scale(binary: &Path, &Options { nodes, pods, seconds, .. }: &Options) -> Result<()> {
    let (_, lab) = Lab::up(binary, &[])?;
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

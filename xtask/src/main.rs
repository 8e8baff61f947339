//! Project chores, run as `cargo xtask`.

#![allow(clippy::disallowed_methods, reason = "a benchmark needs the clock")]

mod adapter_bench;
mod bench;
mod busy_bench;
mod busy_fleet;
mod differ;
mod dist;
mod e2e;
mod gpus;
mod image;
mod lab;
mod lab_bench;
mod metrics_bench;
mod packages;
mod peer;
mod reaction_bench;
mod record;
mod run_bench;
mod schema;
mod smoke;
mod workloads;
mod workspace;

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

const JSON_MESSAGES: &str = "--message-format=json-render-diagnostics";

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Time `plimsoll plan` beside the real kube-scheduler, whose programs are in $KUBE_BIN or on PATH
    Bench(bench::Options),
    /// Time `plimsoll run` and the real kube-scheduler, each binding the same pods through a real API server
    BenchRun(workloads::Backlog),
    /// Time `plimsoll run` binding pods while a metrics adapter answers, and while it never does
    BenchAdapter(workloads::Backlog),
    /// Time `plimsoll lab`, and hold a large one steady
    BenchLab(lab_bench::Options),
    /// Time a step in load to the change of `replicas`, with our autoscaler and with Kubernetes' own
    BenchReaction(reaction_bench::Options),
    /// Measure the memory and CPU of the metrics and autoscaler parts in a large lab
    BenchMetrics(metrics_bench::Options),
    /// Package the crates, install the program from a local registry of them, and run a plan with it
    CheckPackages,
    /// Play drawn changes on real Kubernetes, and compare what happens with what Plimsoll said
    Differ(differ::Options),
    /// Write a release's files for one target to target/dist, and try the archive
    Dist(dist::Options),
    /// Write the krew manifest and the checksums again, for the files of several targets or for another address
    DistIndex(dist::index::Options),
    /// Run the end-to-end tests, after installing what they need
    E2e(e2e::Options),
    /// Build the container image, as an OCI archive, with no Docker
    Image(image::Options),
    /// Record the decisions in a file of test data again, from the kube-scheduler in $KUBE_BIN
    Record(record::Options),
    /// Write the table of the API's types again, from the OpenAPI of a lab's API server
    Schema,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(&options),
        Task::BenchRun(options) => run_bench::run(&options),
        Task::BenchAdapter(options) => adapter_bench::run(&options),
        Task::BenchLab(options) => lab_bench::run(&options),
        Task::BenchReaction(options) => reaction_bench::run(&options),
        Task::BenchMetrics(options) => metrics_bench::run(&options),
        Task::CheckPackages => packages::check(),
        Task::Differ(options) => differ::run(&options),
        Task::Dist(options) => dist::run(&options),
        Task::DistIndex(options) => dist::index::run(&options),
        Task::E2e(options) => e2e::run(&options),
        Task::Image(options) => image::build(&options).map(drop),
        Task::Record(options) => record::run(&options),
        Task::Schema => schema::run(),
    }
}

/// Returns a command that runs Cargo.
///
/// `cargo run` describes this package in variables that some build scripts watch. They are removed, since they would
/// make those scripts run again.
fn cargo() -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    let is_about_us = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in std::env::vars_os() {
        if name.to_str().is_some_and(is_about_us) {
            cargo.env_remove(name);
        }
    }
    cargo
}

/// Builds the program with one of Cargo's profiles, and says where it is.
fn build(profile: &str) -> Result<PathBuf> {
    executable_from(cargo().args(["build", "--profile", profile, JSON_MESSAGES]))
}

/// Builds the program without symbols, and says where it is. It takes the place of the profile's own until the next
/// `cargo build`.
fn build_to_ship(profile: &str, target: Option<&str>, is_static: bool) -> Result<PathBuf> {
    let mut rustc = cargo();
    rustc.args(["rustc", "--locked", "--package=plimsoll", "--bin=plimsoll", "--profile", profile, JSON_MESSAGES]);
    if let Some(target) = target {
        rustc.args(["--target", target]);
    }
    // Flags given so reach only the last crate, so the rest of an ordinary build is used as it is.
    rustc.arg("--");
    if is_static {
        rustc.arg("-Ctarget-feature=+crt-static");
    }
    executable_from(rustc.arg("-Cstrip=symbols"))
}

/// Runs a command that must succeed, and returns what it printed.
fn stdout_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(output.status.success(), "{} ended with {}", command.get_program().display(), output.status);
    Ok(String::from_utf8(output.stdout)?)
}

/// Runs a build that has [`JSON_MESSAGES`], and returns the path of the program that it made.
fn executable_from(build: &mut Command) -> Result<PathBuf> {
    let output = build.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the build failed");
    let mut messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).context("cargo named no executable")
}

/// Returns the most memory that a process has had resident.
fn peak_mib(pid: impl std::fmt::Display) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kib =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<u64>().ok());
    Ok(kib.context("no VmHWM")? >> 10)
}

/// Returns the processor time that a process has used, in all its threads.
fn cpu_millis(pid: u32) -> Result<f64> {
    // The twelfth and thirteenth fields are user and system time.
    millis_in_stat(pid, 11)
}

/// The CPU time of this process's children that have ended.
fn children_cpu_millis() -> Result<f64> {
    millis_in_stat(std::process::id(), 13)
}

/// Adds up two times in a process's `stat` file. Fields count from after the command's name, which may hold spaces.
fn millis_in_stat(pid: u32, first_field: usize) -> Result<f64> {
    const MILLIS_A_TICK: f64 = 10.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(first_field).take(2);
    Ok(times.map(str::parse::<f64>).sum::<Result<f64, _>>()? * MILLIS_A_TICK)
}

//! Project chores, run as `cargo xtask`.

#![allow(clippy::disallowed_methods, reason = "a benchmark needs the clock")]

mod bench;
mod peer;
mod workloads;

use clap::Parser;

#[derive(Parser)]
#[command(name = "cargo xtask")]
enum Task {
    /// Time `plimsoll plan` beside the real kube-scheduler, whose programs are in $KUBE_BIN or on PATH
    Bench(bench::Options),
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Bench(options) => bench::run(&options),
    }
}

//! The commands. Each has a module with its flags, which reads the input, asks the core, and renders the answer.

mod capacity;
mod check;
mod diff;
mod explain;
mod input;
mod install;
#[cfg(unix)]
mod lab;
mod new;
mod plan;
mod prometheus;
mod rebalance;
mod run;
mod simulate;
mod size;
mod snapshot;
mod windows;

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use plimsoll_scheduler::Registry;

use crate::stop::Stop;

const EXIT_STATUS: &str = "Exit status: 0 if all is well, 1 if a pod cannot run, a change sticks or an autoscaler cannot scale, 2 on bad input.";

/// Decides where Kubernetes pods run, as kube-scheduler does, and says why.
#[derive(Parser)]
#[command(name = "plimsoll", version, after_help = EXIT_STATUS)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Show where every pod would land, which would stay Pending, and how a rollout or a drain would end
    #[command(after_help = format!("Examples:
  plimsoll plan -f examples/three-nodes
  helm template ./chart | plimsoll plan -f - --add-nodes 3:cpu=4,memory=16Gi
  kubectl get nodes,pods -A -o json | plimsoll plan -f - -f app.yaml
  plimsoll plan --live -f app.yaml
  plimsoll plan --live --drain pool=old --add-nodes 3:cpu=8,memory=32Gi

{EXIT_STATUS}"))]
    Plan(plan::PlanArgs),
    /// Show why one pod fits or does not, node by node, and what would fix it; how an autoscaler gets its size; or all that is stuck
    #[command(after_help = format!("Examples:
  plimsoll explain deployment/web -f examples/three-nodes
  plimsoll explain pod/db-0 -n shop -f cluster.json
  plimsoll explain pod/db-0 --live
  plimsoll explain hpa/web --live
  plimsoll explain node/worker-3 --live
  plimsoll explain --live

{EXIT_STATUS}"))]
    Explain(explain::ExplainArgs),
    /// Try every next rollout, drain and zone loss, and report what would go wrong, with a fix
    #[command(after_help = "Examples:
  plimsoll check --live
  plimsoll check -f cluster.json -f app.yaml --only rollout,drain

Exit status: 0 with no finding, 1 with one, 2 on bad input.")]
    Check(check::CheckArgs),
    /// Judge a change to manifests by what it would break, for a pull request
    #[command(after_help = "Examples:
  plimsoll diff -f cluster.json --base main/deploy --head deploy
  helm template ./chart | plimsoll diff --live --server-dry-run --head - -o github

Exit status: 0 with no new finding, 1 with one, 2 on bad input.")]
    Diff(diff::DiffArgs),
    /// Show how many more replicas of a workload fit, or how few nodes hold everything
    #[command(after_help = "Examples:
  plimsoll capacity deployment/web --live
  plimsoll capacity --fewest-nodes -f dump.json

Exit status: 0 if there is room, 1 if not, 2 on bad input.")]
    Capacity(capacity::CapacityArgs),
    /// Show what each container should request, and how many nodes that would save
    #[command(after_help = "Examples:
  plimsoll size --live --prometheus-address http://localhost:9090
  plimsoll size deployment/web -f cluster.json -o patch
  plimsoll size -f examples/size --usage examples/size/usage.csv -o html > sizes.html

Exit status: 0 whether or not there is something to save, 2 on bad input.")]
    Size(size::SizeArgs),
    /// Show which pods the rebalancer would move and where, and why others stay; nothing is moved
    #[command(after_help = "Examples:
  plimsoll rebalance --live
  plimsoll rebalance -f cluster.json -f policy.yaml

Exit status: 0 whether or not there is something to move, 2 on bad input.")]
    Rebalance(rebalance::RebalanceArgs),
    /// Play days of load and rollouts in seconds, to compare schedulers and autoscalers
    #[command(after_help = "Examples:
  plimsoll simulate -f examples/simulate --compare
  plimsoll simulate -f cluster.json -f scenario.yaml --scheduler plimsoll --log pods.csv

Exit status: 0 if every pod runs at the end, 1 if one is Pending or refused then, 2 on bad input.")]
    Simulate(simulate::SimulateArgs),
    /// Schedule pods on a live cluster, beside kube-scheduler or in its place
    #[command(after_help = "Examples:
  plimsoll run --shadow --listen 127.0.0.1:10260
  plimsoll run
  plimsoll run --replace-kube-scheduler --kubeconfig /etc/kubernetes/scheduler.conf")]
    Run(Box<run::RunArgs>),
    /// Run Plimsoll in a cluster, or upgrade it there; existing workloads are not affected
    #[command(after_help = "Examples:
  plimsoll install --image example.com/plimsoll:1.0
  plimsoll install --values values.yaml --set replicas=3 --diff
  plimsoll install --only scheduler --dry-run
  plimsoll install --crds-only

An upgrade keeps the settings that it is not given. A failure leaves the cluster as it was.")]
    Install(Box<install::InstallArgs>),
    /// Remove what `install` put in a cluster
    Uninstall(install::UninstallArgs),
    /// Save what planning needs from a cluster, without Secrets, environment values or commands
    #[command(after_help = "Examples:
  plimsoll snapshot -o cluster.json
  plimsoll plan -f cluster.json -f app.yaml")]
    Snapshot(snapshot::SnapshotArgs),
    /// Run a local cluster with several nodes, without Docker
    #[cfg(unix)]
    #[command(subcommand)]
    Lab(lab::Command),
    /// Join a Windows Server to a cluster, or find out why its pods fail
    #[command(subcommand)]
    Windows(windows::Command),
    /// Write a project to start from
    #[command(subcommand)]
    New(new::Command),
    /// Print a shell completion script
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
    /// Write a man page for each command into a directory that exists
    #[command(hide = true)]
    Man { directory: PathBuf },
}

/// Runs the command that the process's arguments name. Profiles may enable the `plugins`.
pub(crate) fn main(plugins: &Registry) -> ExitCode {
    let all_is_well = match parse_arguments().command {
        Command::Plan(args) => plan::run(&args, plugins),
        Command::Explain(args) => explain::run(&args, plugins),
        Command::Check(args) => check::run(&args, plugins),
        Command::Diff(args) => diff::run(&args, plugins),
        Command::Capacity(args) => capacity::run(&args, plugins),
        Command::Size(args) => size::run(&args, plugins).map(|()| true),
        Command::Rebalance(args) => rebalance::run(&args, plugins).map(|()| true),
        Command::Simulate(args) => simulate::run(&args, plugins),
        Command::Run(args) => run::run(&args, plugins).map(|()| true),
        Command::Install(args) => install::install(&args),
        Command::Uninstall(args) => install::uninstall(&args).map(|()| true),
        Command::Snapshot(args) => snapshot::run(&args).map(|()| true),
        #[cfg(unix)]
        Command::Lab(command) => lab::run(command).map(|()| true),
        Command::Windows(command) => windows::run(&command),
        Command::New(command) => new::run(&command).map(|()| true),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
            print(|out| out.write_all(&script)).map(|()| true)
        }
        Command::Man { directory } => {
            clap_mangen::generate_to(Cli::command(), directory).map(|()| true).map_err(Stop::Output)
        }
    };
    match all_is_well {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(Stop::BadInput) => ExitCode::from(2),
        Err(Stop::Output(error)) => {
            _ = writeln!(io::stderr(), "error: cannot write the answer: {error}");
            ExitCode::from(2)
        }
    }
}

/// kubectl runs a program named `kubectl-plimsoll` for `kubectl plimsoll`, and the help should say the latter.
fn parse_arguments() -> Cli {
    let mut arguments = std::env::args_os();
    let mut program = arguments.next().unwrap_or_default();
    if Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-plimsoll") {
        program = "kubectl plimsoll".into();
    }
    Cli::parse_from([program].into_iter().chain(arguments))
}

/// Writes to stdout, in colour only on a terminal. A reader that has gone away is no error.
fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Stop> {
    let mut out = BufWriter::with_capacity(1 << 16, anstream::AutoStream::always(io::stdout().lock()));
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

//! `plimsoll lab`, which makes a local cluster and changes it while it runs.

mod args;
mod logs;

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use anyhow::Context;
use plimsoll_lab::{DEFAULT_NAME, Lab, Load, NewNodes, Options, Pace, Progress};
use plimsoll_manifest::{Diagnostic, KindCluster};
use plimsoll_model::{OS_LABEL, WINDOWS, WINDOWS_BUILD_LABEL, WindowsServer};

pub(crate) use args::Command;

use crate::commands::print;
use crate::progress::{self, Meter};
use crate::render;
use crate::stop::Stop;
use args::{AddNodeArgs, LabArgs, LoadArgs, Os, UpArgs};

/// Carries out one of the subcommands of `lab`.
pub(crate) fn run(command: Command) -> Result<(), Stop> {
    match command {
        Command::Up(args) => up(args),
        Command::Down(lab) => down(&lab),
        Command::List { output } => {
            let labs = Lab::list()?;
            print(|out| render::lab::list(out, &labs, output))
        }
        Command::AddNode(args) => add_nodes(args),
        Command::RemoveNode(args) => {
            open(&args.lab)?.remove_node(&args.node)?;
            say(&format!("node/{} removed", args.node))
        }
        Command::FailNode(args) => {
            open(&args.lab)?.fail_node(&args.node)?;
            say(&format!("node/{} failed", args.node))
        }
        Command::RecoverNode(args) => {
            open(&args.lab)?.recover_node(&args.node)?;
            say(&format!("node/{} recovered", args.node))
        }
        Command::Load(args) => set_load(args),
        Command::LoadImage { file, tag, lab } => load_image(&open(&lab)?, &file, tag),
        Command::Exec { lab, command } => exec(&lab, &command),
        Command::Logs { component, tail, follow, lab } => match component {
            Some(component) => logs::show_one(&open(&lab)?, &component, tail, follow),
            None => logs::show_all(&open(&lab)?, tail),
        },
        Command::Restart { component, lab } => {
            open(&lab)?.restart(&component)?;
            say(&format!("{component} restarted"))
        }
        Command::Internal { role, folder } => run_internal(&role, &folder),
    }
}

fn open(args: &LabArgs) -> anyhow::Result<Lab> {
    Lab::open(args.name.as_deref())
}

/// Prints the one line that says what a command has done.
fn say(line: &str) -> Result<(), Stop> {
    print(|out| writeln!(out, "{}", render::plain(line)))
}

fn up(args: UpArgs) -> Result<(), Stop> {
    let started_at = progress::now();
    let node_size = args.node_size.unwrap_or_default();
    let cluster = match &args.config {
        Some(path) => {
            let (cluster, diagnostics) = KindCluster::read(path, args.name.as_deref(), &node_size);
            render::diagnostics(&diagnostics);
            cluster.ok_or(Stop::BadInput)?
        }
        None => {
            let name = args.name.as_deref().unwrap_or(DEFAULT_NAME);
            match args.nodes.or(args.zones.map(u16::from)) {
                Some(n_nodes) if n_nodes < args.zones.unwrap_or(0).into() => {
                    return Err(
                        anyhow::anyhow!("there are more zones than nodes; raise --nodes, or lower --zones").into()
                    );
                }
                Some(n_nodes) => KindCluster::of_workers(name, &node_size, n_nodes, args.zones.unwrap_or(0)),
                None => KindCluster::single(name, &node_size),
            }
        }
    };
    let n_nodes = cluster.nodes.len();
    let default_pace = Pace::default();
    let options = Options {
        cluster,
        real: args.real,
        stock: args.stock,
        metrics: !args.no_metrics,
        rebalance: args.rebalance,
        kubernetes: args.kubernetes,
        kubeconfig: args.kubeconfig.clone(),
        retain: args.retain,
        pace: Pace {
            startup_delay: args.startup_delay.unwrap_or(default_pace.startup_delay),
            sample_interval: args.sample_interval.unwrap_or(default_pace.sample_interval),
        },
    };
    let lab = Lab::up(options, &mut reporter())?;
    let users_kubeconfig = args.kubeconfig.and_then(|path| std::path::absolute(path).ok());
    let kubeconfig = users_kubeconfig.unwrap_or_else(|| lab.kubeconfig());
    print(|out| render::lab::ready(out, &lab, n_nodes, progress::now() - started_at, &kubeconfig))
}

fn down(args: &LabArgs) -> Result<(), Stop> {
    let Some(name) = Lab::down(args.name.as_deref(), &mut reporter())? else {
        render::diagnostics(&[Diagnostic::note("there is no such lab, so nothing was removed")]);
        return Ok(());
    };
    say(&format!("lab/{name} removed"))
}

fn add_nodes(args: AddNodeArgs) -> Result<(), Stop> {
    let lab = open(&args.lab)?;
    for name in lab.add_nodes(&new_nodes(args)?, &mut reporter())? {
        say(&format!("node/{name} added"))?;
    }
    Ok(())
}

fn new_nodes(args: AddNodeArgs) -> anyhow::Result<NewNodes> {
    // These are joined into the form of `up --node-size`, so that both commands accept the same.
    let mut resources = vec![format!("cpu={}", args.cpu), format!("memory={}", args.memory)];
    resources.extend(args.resource);
    let size = resources.join(",").parse()?;

    let mut labels = Vec::new();
    if args.os == Os::Windows {
        labels.push((OS_LABEL.into(), WINDOWS.into()));
        labels.push((WINDOWS_BUILD_LABEL.into(), WindowsServer::V2022.build().into()));
    }
    // The user's labels come last, and so can give another build.
    labels.extend(args.label);
    Ok(NewNodes { count: args.count as usize, size, labels, taints: args.taint, devices: args.devices })
}

fn set_load(args: LoadArgs) -> Result<(), Stop> {
    let (kind, name) = args.target;
    let load = Load { kind, namespace: args.namespace, name, cpu: args.cpu, memory: args.memory };
    open(&args.lab)?.set_load(&load)?;
    say(&format!("{}/{} loaded", load.kind.to_lowercase(), load.name))
}

fn load_image(lab: &Lab, file: &Path, tag: Option<String>) -> Result<(), Stop> {
    progress::spin("importing", || lab.load_image(file, tag.as_deref()))?;
    say(&format!("{} loaded", tag.unwrap_or_else(|| file.display().to_string())))
}

/// Runs the command, and exits as it did. As in a shell, an end by a signal gives 128 and the signal's number.
fn exec(lab: &LabArgs, command: &[OsString]) -> Result<(), Stop> {
    let (program, arguments) = command.split_first().context("give a command")?;
    let status = open(lab)?.exec(program, arguments)?;
    std::process::exit(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
}

fn run_internal(role: &str, folder: &Path) -> Result<(), Stop> {
    crate::log::to_stderr(0);
    plimsoll_lab::run_internal(role, folder).map_err(|error| {
        // This is on one line and in the form of Kubernetes' programs, for `up` to find in the log.
        eprintln!("Error: {error:#}");
        Stop::BadInput
    })
}

/// Returns the function that shows a lab's progress on stderr.
fn reporter() -> impl FnMut(Progress<'_>) {
    struct Download {
        name: String,
        meter: Meter,
    }
    let mebibytes = |bytes: u64| (bytes >> 20) as usize;
    // Dropping this clears its bar from the terminal.
    let mut current: Option<Download> = None;
    move |progress| match progress {
        Progress::Download { name, done, total } => {
            if current.as_ref().is_some_and(|download| download.name != name) {
                current = None;
            }
            let start = || Download { name: name.into(), meter: Meter::new(format!("{name}, MiB")) };
            current.get_or_insert_with(start).meter.update(mebibytes(done), mebibytes(total.unwrap_or(done)));
        }
        Progress::Step(step) => {
            current = None;
            _ = std::io::stderr().write_all(format!("{}\n", render::plain(step)).as_bytes());
        }
        Progress::Warning(warning) => render::diagnostics(&[Diagnostic::warning(warning)]),
    }
}

//! `plimsoll simulate`: plays a Scenario under one policy, or under several side by side.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::{Args, ValueEnum, ValueHint};
use plimsoll_manifest::{Diagnostic, Input, Options, Script, Severity};
use plimsoll_model::Str;
use plimsoll_scheduler::Registry;
use plimsoll_simulate::{Outcome, Policy, Scaling, Settings, Simulation, contenders};

use super::input::{InputArgs, Loaded};
use crate::progress::Meter;
use crate::render;
use crate::stop::Stop;

/// The number of policies is limited because each has a thread and a cluster of its own.
const MAX_POLICIES: usize = 64;

#[derive(Args)]
pub(crate) struct SimulateArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Run every autoscaler this way [default: as its kind says]
    #[arg(long, value_enum)]
    autoscaler: Option<Autoscaler>,
    /// Run every scheduler profile and both autoscalers side by side; --scheduler or --autoscaler holds one still
    #[arg(long)]
    compare: bool,
    /// Write a CSV row for each pod that was bound. With --compare, each policy has a file, named after this one
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    log: Option<PathBuf>,
    /// Write a CSV row for each workload at the start, and for each change in what its pods request
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    size_log: Option<PathBuf>,
    /// Run the rebalancer, with the input's RebalancePolicy if it has one
    #[arg(long)]
    rebalance: bool,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Autoscaler {
    /// Kubernetes' own controller, with metrics-server
    Hpa,
    /// An Autoscaler in its adaptive mode
    Adaptive,
}

impl From<Autoscaler> for Scaling {
    fn from(autoscaler: Autoscaler) -> Self {
        match autoscaler {
            Autoscaler::Hpa => Self::Hpa,
            Autoscaler::Adaptive => Self::Adaptive,
        }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    /// A row for each policy
    #[default]
    Table,
    /// For programs
    Json,
    /// One page that needs nothing else, with heat maps and replicas against demand
    Html,
}

/// Runs the simulations and prints their figures. Returns whether every pod runs at the end, under every policy.
pub(crate) fn run(args: &SimulateArgs, plugins: &Registry) -> Result<bool, Stop> {
    let Loaded { input, settings, namespace } = args.input.load(plugins)?;
    let script = read_script(&input, namespace)?;
    let asked = Policy { scheduler: settings.scheduler, autoscaler: args.autoscaler.map(Scaling::from) };
    let settings = Settings {
        profiles: settings.profiles,
        start: settings.now,
        has_fixed_nodes: settings.has_fixed_nodes,
        prices: settings.prices,
        rebalances: args.rebalance,
    };
    let policies = if args.compare { contenders(&input, &script, &settings.profiles, &asked) } else { vec![asked] };
    if policies.len() > MAX_POLICIES {
        let error = Diagnostic::error(format!("there are more policies to compare than the limit of {MAX_POLICIES}"));
        return Err(Box::new(error.help("give --config fewer profiles, or pick one with --scheduler")).into());
    }
    // A run may be long, so a log that cannot be written is reported before it.
    let mut taken = files_read(args, &input, &script);
    let logs = open_logs(args.log.as_deref(), args.compare, &policies, &mut taken)?;
    let size_logs = open_logs(args.size_log.as_deref(), args.compare, &policies, &mut taken)?;

    let outcomes = run_in_parallel(&input, &script, &settings, &policies)?;
    render::diagnostics(&merged_diagnostics(&outcomes, &input));
    for (log, outcome) in logs.into_iter().zip(&outcomes) {
        log.write(|out| render::simulate::write_log(out, &outcome.stays))?;
    }
    for (log, outcome) in size_logs.into_iter().zip(&outcomes) {
        log.write(|out| render::simulate::write_size_log(out, &outcome.sizes))?;
    }
    super::print(|out| match args.output {
        Format::Table => render::simulate::write(out, &outcomes),
        Format::Json => render::json::simulation(out, &outcomes),
        Format::Html => render::html::simulation::write(out, &short_name(&script), &outcomes),
    })?;
    Ok(outcomes.iter().all(|outcome| outcome.n_pending == 0 && outcome.n_refused == 0))
}

/// Reads the input's Scenario with the files that it names, and prints what is wrong with them.
fn read_script(input: &Input, namespace: Option<Str>) -> Result<Script, Stop> {
    let mut options = Options::default();
    if let Some(namespace) = namespace {
        options.namespace = namespace;
    }
    let script = Script::read(input, &options)?;
    render::diagnostics(&script.diagnostics);
    if script.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error) {
        return Err(Stop::BadInput);
    }
    Ok(script)
}

/// Names the Scenario by its file and that file's directory. The page is for passing on, so it shows no more of the
/// path than that.
fn short_name(script: &Script) -> String {
    let components = Vec::from_iter(Path::new(&*script.origin.file));
    let last_two = &components[components.len().saturating_sub(2)..];
    PathBuf::from_iter(last_two).to_string_lossy().into_owned()
}

/// Runs each policy on a thread of its own, and returns the outcomes in the order of the policies.
fn run_in_parallel(
    input: &Input,
    script: &Script,
    settings: &Settings,
    policies: &[Policy],
) -> Result<Vec<Outcome>, Box<Diagnostic>> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for policy in policies {
            // The last policy is the slowest as a rule, so its progress stands for that of all.
            let is_last = Some(policy) == policies.last();
            let mut meter = is_last.then(|| Meter::new("simulating hours"));
            let mut progress = move |done, total| {
                if let Some(meter) = &mut meter {
                    meter.update(done, total);
                }
            };
            threads.push(scope.spawn(move || Simulation::new(input, script, settings, policy)?.run(&mut progress)));
        }
        let results = threads.into_iter().map(|thread| thread.join());
        results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// Gathers the notes and warnings of all runs. What holds under every policy is said once, and the rest names its
/// policy.
fn merged_diagnostics(outcomes: &[Outcome], input: &Input) -> Vec<Diagnostic> {
    let diagnostics_of = |outcome: &Outcome| {
        let mut diagnostics = render::remarks::diagnostics(&outcome.remarks, input);
        diagnostics.extend(render::unjudged::warnings(&outcome.unjudged));
        diagnostics.extend_from_slice(&outcome.diagnostics);
        diagnostics
    };
    let of_each_run: Vec<_> = outcomes.iter().map(diagnostics_of).collect();
    let mut merged = Vec::new();
    let mut is_first_run = true;
    for (outcome, diagnostics) in outcomes.iter().zip(&of_each_run) {
        for diagnostic in diagnostics {
            let is_common = of_each_run.iter().all(|others| others.contains(diagnostic));
            if !is_common {
                let message = format!("with {}: {}", names_in(&outcome.policy).join(" and "), diagnostic.message);
                merged.push(Diagnostic { message, ..diagnostic.clone() });
            } else if is_first_run {
                merged.push(diagnostic.clone());
            }
        }
        is_first_run = false;
    }
    merged
}

/// Returns the names of the scheduler and the autoscaler that a policy sets.
fn names_in(policy: &Policy) -> Vec<&str> {
    [policy.scheduler.as_deref(), policy.autoscaler.map(Scaling::as_str)].into_iter().flatten().collect()
}

/// Returns the canonical paths of all files that the simulation reads, which no log may replace.
fn files_read(args: &SimulateArgs, input: &Input, script: &Script) -> Vec<PathBuf> {
    let mut origins = vec![&script.origin];
    origins.extend((0..input.objects.len()).filter_map(|position| input.origin(position)));
    origins.extend(input.config.as_ref().map(|(_, origin)| origin));
    origins.extend(input.checkpoint.as_ref().map(|(_, origin)| origin));
    let mut paths: BTreeSet<&Path> = origins.iter().map(|origin| Path::new(&*origin.file)).collect();
    paths.extend(args.input.files.iter().map(PathBuf::as_path));

    // A Scenario names its load and its manifests from its own directory.
    let directory = Path::new(&*script.origin.file).parent().unwrap_or(Path::new(""));
    let named_by_scenario = script.scenario.load.iter().chain(script.manifests.keys()).map(|name| directory.join(name));
    let all = paths.into_iter().map(PathBuf::from).chain(named_by_scenario);
    all.filter_map(|path| path.canonicalize().ok()).filter(|path| path.is_file()).collect()
}

/// Opens a log for each policy, if a path is given. No log may be one of the `taken` files, and each joins those.
fn open_logs(
    path: Option<&Path>,
    is_compared: bool,
    policies: &[Policy],
    taken: &mut Vec<PathBuf>,
) -> anyhow::Result<Vec<Log>> {
    let Some(path) = path else { return Ok(Vec::new()) };
    let mut logs = Vec::new();
    for policy in policies {
        let log = Log::open(if is_compared { path_for_policy(path, policy) } else { path.into() }, taken)?;
        taken.extend(log.path.canonicalize().ok().filter(|path| path.is_file()));
        logs.push(log);
    }
    Ok(logs)
}

/// Puts the policy's names before the extension, so that `log.csv` becomes `log.plimsoll.hpa.csv`.
fn path_for_policy(path: &Path, policy: &Policy) -> PathBuf {
    let extension = path.extension().map(|extension| extension.to_string_lossy());
    let mut parts = names_in(policy);
    parts.extend(extension.as_deref());
    // A profile's name must not lead into another directory.
    path.with_extension(parts.join(".").replace(std::path::is_separator, "-"))
}

/// An open file for what happened under one policy.
struct Log {
    path: PathBuf,
    file: File,
}

impl Log {
    /// Opens the file without emptying it, so that an earlier log stays until there is a new one.
    fn open(path: PathBuf, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let is_input = path.canonicalize().is_ok_and(|canonical| inputs.contains(&canonical));
        ensure!(!is_input, "{}: it is part of the input, or another log; give it another name", cannot_write(&path));
        let opened = File::options().write(true).create(true).truncate(false).open(&path);
        let file = opened.with_context(|| cannot_write(&path))?;
        Ok(Self { path, file })
    }

    fn write(self, rows: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
        let write = || {
            // A pipe or a device cannot be emptied.
            if self.file.metadata()?.is_file() {
                self.file.set_len(0)?;
            }
            let mut out = BufWriter::new(&self.file);
            rows(&mut out)?;
            out.flush()
        };
        write().with_context(|| cannot_write(&self.path))
    }
}

fn cannot_write(log: &Path) -> String {
    format!("cannot write the log {}", log.display())
}

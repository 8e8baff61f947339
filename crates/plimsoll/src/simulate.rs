//! `plimsoll simulate`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::{Args, ValueEnum, ValueHint};
use plimsoll_manifest::{Diagnostic, Input, Options, Script, Severity};
use plimsoll_plan::Settings;
use plimsoll_plan::simulate::{Outcome, Policy, Scaling, contenders, simulate};

use crate::args::InputArgs;
use crate::progress::Meter;
use crate::{Stop, commands, render};

#[derive(Args)]
pub(crate) struct SimulateArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Run every autoscaler this way [default: as its kind says]
    #[arg(long, value_enum)]
    autoscaler: Option<Autoscaler>,
    /// Run the built-in schedulers and both autoscalers side by side; --scheduler or --autoscaler holds one still
    #[arg(long)]
    compare: bool,
    /// Write a CSV row for each pod that was bound. With --compare, each policy has a file, named after this one
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    log: Option<PathBuf>,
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

/// Returns whether every pod runs at the end, under every policy.
pub(crate) fn run(args: &SimulateArgs) -> Result<bool, Stop> {
    let (input, settings, namespace) = commands::load(&args.input)?;
    let options = Options { namespace: namespace.unwrap_or(Options::default().namespace), ..Options::default() };
    let script = Script::read(&input, &options)?;
    render::diagnostics(&script.diagnostics);
    if script.diagnostics.iter().any(|it| it.severity == Severity::Error) {
        return Err(Stop::BadInput);
    }
    let autoscaler = args.autoscaler.map(|it| match it {
        Autoscaler::Hpa => Scaling::Hpa,
        Autoscaler::Adaptive => Scaling::Adaptive,
    });
    let asked = Policy { scheduler: settings.scheduler.clone(), autoscaler };
    let policies = if args.compare { contenders(&input, &script, &settings, &asked) } else { vec![asked] };
    let outcomes = run_all(&input, &script, &settings, &policies)?;
    render::diagnostics(&remarks(&outcomes));
    if let Some(path) = &args.log {
        for outcome in &outcomes {
            let path = if args.compare { log_of(path, &outcome.policy) } else { path.clone() };
            write_log(&path, outcome).with_context(|| format!("cannot write the log {}", path.display()))?;
        }
    }
    commands::print(|out| match args.output {
        Format::Table => render::simulate::table(out, &outcomes),
        Format::Json => render::simulate::json(out, &outcomes),
        Format::Html => {
            // The page is for passing on, so it does not show the whole path.
            let path = Vec::from_iter(Path::new(&*script.origin.file).iter());
            let name = PathBuf::from_iter(&path[path.len().saturating_sub(2)..]);
            render::html::simulation::write(out, &name.to_string_lossy(), &outcomes)
        }
    })?;
    Ok(outcomes.iter().all(|outcome| outcome.n_pending + outcome.n_refused == 0))
}

/// Each in a thread of its own. The last, which is the slowest as a rule, shows its progress.
fn run_all(
    input: &Input,
    script: &Script,
    settings: &Settings,
    policies: &[Policy],
) -> Result<Vec<Outcome>, Box<Diagnostic>> {
    std::thread::scope(|scope| {
        let threads = Vec::from_iter(policies.iter().map(|policy| {
            let mut meter = (Some(policy) == policies.last()).then(|| Meter::new("simulating hours"));
            let mut progress = move |done, total| meter.iter_mut().for_each(|it| it.update(done, total));
            scope.spawn(move || simulate(input, script, settings, policy, &mut progress))
        }));
        threads.into_iter().map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

/// What holds under all policies is said once, and the rest names its policy.
fn remarks(outcomes: &[Outcome]) -> Vec<Diagnostic> {
    let mut all = Vec::new();
    for (i, outcome) in outcomes.iter().enumerate() {
        for remark in &outcome.diagnostics {
            if !outcomes.iter().all(|other| other.diagnostics.contains(remark)) {
                let message = format!("with {}: {}", words(&outcome.policy).join(" and "), remark.message);
                all.push(Diagnostic { message, ..remark.clone() });
            } else if i == 0 {
                all.push(remark.clone());
            }
        }
    }
    all
}

fn words(policy: &Policy) -> Vec<&str> {
    policy.scheduler.as_deref().into_iter().chain(policy.autoscaler.map(Scaling::as_str)).collect()
}

/// `log.csv` becomes `log.plimsoll.hpa.csv`.
fn log_of(path: &Path, policy: &Policy) -> PathBuf {
    let extension = path.extension().map(|it| it.to_string_lossy());
    let parts = Vec::from_iter(words(policy).into_iter().chain(extension.as_deref()));
    path.with_extension(parts.join(".").replace(std::path::is_separator, "-"))
}

fn write_log(path: &Path, outcome: &Outcome) -> std::io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    render::simulate::log(&mut file, &outcome.stays)?;
    file.flush()
}

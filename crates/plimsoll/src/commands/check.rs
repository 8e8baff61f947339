//! `plimsoll check`: tries every next rollout, drain and zone loss, and reports what would go wrong.

use std::mem::ManuallyDrop;
use std::num::NonZeroUsize;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use plimsoll_model::{Check, Checks};
use plimsoll_scheduler::Registry;

use super::input::InputArgs;
use crate::flags::FindingsFormat;
use crate::progress::{self, Meter};
use crate::render;
use crate::review::Located;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    input: InputArgs,
    /// The checks to make, between commas [default: all]
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    #[arg(value_parser = check_parser())]
    only: Vec<Check>,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: FindingsFormat,
}

/// No check has the name that `--only` was given.
#[derive(Debug, thiserror::Error)]
#[error("there is no such check")]
struct UnknownCheck;

/// Parses a check's name in such a way that the help and the completions list all the names.
fn check_parser() -> impl TypedValueParser<Value = Check> {
    let names = PossibleValuesParser::new(Check::ALL.map(Check::as_str));
    names.try_map(|name| Check::from_name(&name).ok_or(UnknownCheck))
}

/// Makes the checks and prints their findings. Returns whether there is none.
pub(crate) fn run(args: &CheckArgs, plugins: &Registry) -> Result<bool, Stop> {
    let is_wanted = |check: &Check| args.only.is_empty() || args.only.contains(check);
    let checks = Checks::from_iter(Check::ALL.into_iter().filter(is_wanted));
    let mut loaded = args.input.load(plugins)?;
    loaded.add_usage();

    let started = progress::now();
    let mut settled = loaded.settle()?;
    let n_threads = std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let report = Meter::run("trying changes", |progress| settled.check(checks, n_threads, progress));
    let decision_time = progress::now() - started;

    // The process is about to end, so the time to free a large plan would be wasted.
    let plan = ManuallyDrop::new(settled.plan());
    loaded.report(&plan.remarks, &[&plan.diagnostics[..], &report.diagnostics].concat());
    if matches!(args.output, FindingsFormat::Json | FindingsFormat::Html) {
        render::diagnostics(&render::unjudged::warnings(&report.unjudged));
    }
    let findings = Located::in_input(&report.findings, &loaded.input);
    let review = render::check::review(&report, &findings);
    super::print(|out| match args.output {
        FindingsFormat::Json => render::json::report(out, &report, &findings, decision_time),
        FindingsFormat::Html => render::html::report::check(out, &report, &plan, &loaded.input, &loaded.settings),
        FindingsFormat::Github => render::ci::github(out, &review),
        FindingsFormat::Markdown => render::ci::markdown(out, &review),
        FindingsFormat::Sarif => render::json::sarif(out, &review),
        format => render::check::write(out, &report, &findings, format == FindingsFormat::Wide),
    })?;
    Ok(report.findings.is_empty())
}

//! `plimsoll check`.

use std::mem::ManuallyDrop;

use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use plimsoll_model::{Check, Checks};

use crate::args::{InputArgs, ReportFormat};
use crate::commands::{load_with_usage, print, settle};
use crate::progress::{self, Meter};
use crate::{Stop, render};

#[derive(Args)]
pub(crate) struct CheckArgs {
    #[command(flatten)]
    input: InputArgs,
    /// The checks to make, between commas [default: all]
    #[arg(long, value_name = "CHECK", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(Check::ALL.map(Check::as_str)).try_map(|it| Check::from_name(&it).ok_or("")))]
    only: Vec<Check>,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: ReportFormat,
}

pub(crate) fn run(args: &CheckArgs) -> Result<bool, Stop> {
    let (input, settings, _) = load_with_usage(&args.input)?;
    let deciding = progress::now();
    let mut settled = settle(&input, &settings)?;
    let checks = Checks::from_iter(Check::ALL.into_iter().filter(|it| args.only.is_empty() || args.only.contains(it)));
    let mut meter = Meter::new("trying changes");
    let report = settled.check(checks, &mut |done, total| meter.update(done, total));
    let seconds = (progress::now() - deciding).as_secs_f64();
    drop(meter);
    let plan = ManuallyDrop::new(settled.plan());
    render::diagnostics(&[&plan.diagnostics[..], &report.diagnostics].concat());
    print(|out| match args.output {
        ReportFormat::Json => render::check::json(out, &report, seconds),
        ReportFormat::Html => render::html::report::check(out, &report, &plan, &input, &settings),
        format => render::check::write(out, &report, format == ReportFormat::Wide),
    })?;
    Ok(report.findings.is_empty())
}

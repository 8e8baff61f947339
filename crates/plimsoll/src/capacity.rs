//! `plimsoll capacity`.

use clap::Args;
use plimsoll_model::Str;
use plimsoll_plan::Target;

use crate::args::{Format, InputArgs, kind_and_name};
use crate::commands::{load_with_usage, print, settle};
use crate::progress::Meter;
use crate::{Stop, render};

#[derive(Args)]
pub(crate) struct CapacityArgs {
    /// The workload to add replicas to, or a pod to add copies of, such as deployment/web
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    target: (Str, Str),
    #[command(flatten)]
    input: InputArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub(crate) fn run(args: &CapacityArgs) -> Result<bool, Stop> {
    let (input, settings, namespace) = load_with_usage(&args.input)?;
    let mut settled = settle(&input, &settings)?;
    render::diagnostics(&settled.diagnostics());
    let ((kind, name), mut meter) = (args.target.clone(), Meter::new("adding replicas"));
    let capacity = settled.capacity(&Target { kind, name, namespace }, &mut |done, total| meter.update(done, total))?;
    drop(meter);
    print(|out| match args.output {
        Format::Json => render::capacity::json(out, &capacity),
        _ => render::capacity::write(out, &capacity),
    })?;
    Ok(capacity.n_more > 0)
}

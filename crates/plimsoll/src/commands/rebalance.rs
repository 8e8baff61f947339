//! `plimsoll rebalance`: which pods the rebalancer would move, and where.

use clap::Args;
use plimsoll_manifest::Diagnostic;
use plimsoll_model::some_of;
use plimsoll_scheduler::Registry;

use super::input::InputArgs;
use crate::flags::Format;
use crate::stop::Stop;
use crate::{progress, render};

#[derive(Args)]
pub(crate) struct RebalanceArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub(crate) fn run(args: &RebalanceArgs, plugins: &Registry) -> Result<(), Stop> {
    let loaded = args.input.load(plugins)?;
    let mut answer = progress::spin("trying moves", || plimsoll_plan::rebalance(&loaded.input, &loaded.settings))?;
    if !answer.has_usage {
        let warning = Diagnostic::warning("the input has no usage, so it is not known whether any node is hot");
        answer.diagnostics.push(warning.help("a snapshot or --live has it, or add NodeMetrics and PodMetrics with -f"));
    } else if !answer.plan.unmeasured.is_empty() {
        let nodes = some_of(&answer.plan.unmeasured, 6);
        answer.diagnostics.push(Diagnostic::warning(format!(
            "usage is stale or missing, so these are neither cooled nor given pods: {nodes}"
        )));
    }
    render::diagnostics(&answer.diagnostics);
    super::print(|out| match args.output {
        Format::Json => render::json::rebalancing(out, &answer),
        format => render::rebalance::write(out, &answer, format == Format::Wide),
    })
}

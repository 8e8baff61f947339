//! `plimsoll plan`.

use std::mem::ManuallyDrop;

use clap::Args;
use plimsoll_cluster::DrainOptions;
use plimsoll_model::NodeChoice;
use plimsoll_plan::WhatIf;
use plimsoll_scheduler::Registry;

use super::input::InputArgs;
use crate::flags::ReportFormat;
use crate::progress::{self, Meter};
use crate::render;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    input: InputArgs,
    /// Evict the pods of these nodes, as `kubectl drain --ignore-daemonsets` does
    #[arg(long, value_name = "NODE|LABEL=VALUE")]
    drain: Vec<NodeChoice>,
    /// Let a drain delete pods that have no controller
    #[arg(long, requires = "drain")]
    force: bool,
    /// Let a drain evict pods that have emptyDir volumes
    #[arg(long, requires = "drain")]
    delete_emptydir_data: bool,
    /// Make these nodes unreachable, such as topology.kubernetes.io/zone=a
    #[arg(long, value_name = "NODE|LABEL=VALUE")]
    fail: Vec<NodeChoice>,
    /// Fail these nodes and delete them too, as a cloud does with machines that are gone
    #[arg(long, value_name = "NODE|LABEL=VALUE")]
    delete_node: Vec<NodeChoice>,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: ReportFormat,
}

/// Returns whether everything runs, and every change goes through.
pub(crate) fn run(args: &PlanArgs, plugins: &Registry) -> Result<bool, Stop> {
    let started = progress::now();
    let mut loaded = args.input.load(plugins)?;
    let read = progress::now();
    loaded.add_usage();
    let mut settled = loaded.settle()?;
    let options = DrainOptions { force: args.force, delete_emptydir_data: args.delete_emptydir_data };
    let what_if =
        WhatIf { fail: args.fail.clone(), delete: args.delete_node.clone(), drain: args.drain.clone(), options };
    Meter::run("moving pods", |progress| settled.disrupt(&what_if, progress))?;
    let timing = render::json::Timing { read: read - started, decision: progress::now() - read };
    let plan = ManuallyDrop::new(settled.plan());
    loaded.report(&plan.remarks, &plan.diagnostics);
    if matches!(args.output, ReportFormat::Json | ReportFormat::Html) {
        render::diagnostics(&render::unjudged::warnings(&plan.unjudged));
    }
    super::print(|out| match args.output {
        ReportFormat::Json => render::json::plan(out, &plan, &loaded.input, &timing),
        ReportFormat::Html => {
            render::html::report::plan(out, &plan, &settled.stuck_pods(), &loaded.input, &loaded.settings)
        }
        format => render::plan::write(out, &plan, &loaded.input, format == ReportFormat::Wide),
    })?;
    Ok(plan.is_complete())
}

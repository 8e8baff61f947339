//! `plimsoll capacity`: how many more replicas of a workload fit, or how few or how cheap nodes hold everything.

use std::mem::ManuallyDrop;

use clap::Args;
use plimsoll_manifest::kind_and_name;
use plimsoll_model::Str;
use plimsoll_plan::{Checking, Settled, Target};
use plimsoll_scheduler::Registry;

use super::input::InputArgs;
use crate::flags::Format;
use crate::progress::Meter;
use crate::render;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct CapacityArgs {
    /// The workload to add replicas to, or a pod to add copies of, such as deployment/web
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name, required_unless_present = "fleet")]
    target: Option<(Str, Str)>,
    /// Find how few of the nodes hold every pod, and which can go
    #[arg(long, conflicts_with = "target", group = "fleet")]
    fewest_nodes: bool,
    /// Find the cheapest fleet that holds every pod, from the present nodes and the pools' types
    #[arg(long, conflicts_with = "target", group = "fleet")]
    cheapest: bool,
    /// Say which findings of `check` the new fleet would add, even on a cluster of over 500 nodes
    #[arg(long, requires = "fleet")]
    always_check: bool,
    #[command(flatten)]
    input: InputArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// Answers the question that the arguments ask. Returns whether there is room.
pub(crate) fn run(args: &CapacityArgs, plugins: &Registry) -> Result<bool, Stop> {
    let mut loaded = args.input.load(plugins)?;
    loaded.add_usage();
    let mut settled = loaded.settle()?;
    loaded.report(&settled.remarks(), settled.diagnostics());
    let checking = if args.always_check { Checking::Always } else { Checking::UnlessLarge };
    // The parser demands a target, `--fewest-nodes` or `--cheapest`.
    match args.target.clone() {
        Some((kind, name)) => {
            let target = Target { kind, name, namespace: loaded.namespace.clone() };
            count_more_replicas(&mut settled, &target, args.output)
        }
        None if args.cheapest => find_cheapest(&mut settled, checking, args.output),
        None => find_fewest_nodes(ManuallyDrop::into_inner(settled), checking, args.output),
    }
}

fn count_more_replicas(settled: &mut Settled<'_>, target: &Target, output: Format) -> Result<bool, Stop> {
    let capacity = Meter::run("adding replicas", |progress| settled.capacity(target, progress))?;
    super::print(|out| match output {
        Format::Json => render::json::capacity(out, &capacity),
        Format::Table | Format::Wide => render::capacity::write(out, &capacity),
    })?;
    Ok(capacity.n_more > 0)
}

fn find_cheapest(settled: &mut Settled<'_>, checking: Checking, output: Format) -> Result<bool, Stop> {
    let cheapest = Meter::run("trying fleets", |progress| settled.cheapest(checking, progress));
    super::print(|out| match output {
        Format::Json => render::json::cheapest(out, &cheapest),
        format => render::removal::write_cheapest(out, &cheapest, format == Format::Wide),
    })?;
    Ok(cheapest.n_unplaced == 0)
}

fn find_fewest_nodes(settled: Settled<'_>, checking: Checking, output: Format) -> Result<bool, Stop> {
    let packing = Meter::run("packing", |progress| settled.fewest_nodes(checking, progress));
    super::print(|out| match output {
        Format::Json => render::json::packing(out, &packing),
        format => render::packing::write(out, &packing, format == Format::Wide),
    })?;
    Ok(packing.is_complete())
}

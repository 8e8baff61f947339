//! `plimsoll size`: what each container should request, and what the fleet would come to.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum, ValueHint};
use plimsoll_cluster::WorkloadIndex;
use plimsoll_manifest::{Diagnostic, Options, Trace, kind_and_name};
use plimsoll_model::Str;
use plimsoll_plan::{Checking, Settled, Target, stored_histories};
use plimsoll_scheduler::Registry;
use plimsoll_sizing::Histories;

use super::input::{InputArgs, Loaded};
use super::prometheus::PrometheusArgs;
use crate::progress::Meter;
use crate::render;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct SizeArgs {
    /// The one workload to size, such as deployment/web [default: all]
    #[arg(value_name = "KIND/NAME", value_parser = kind_and_name)]
    target: Option<(Str, Str)>,
    /// Take the past usage from a load file, as `simulate` reads them
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    usage: Option<PathBuf>,
    /// Say which findings of `check` the result would add, even on a cluster of over 500 nodes
    #[arg(long)]
    always_check: bool,
    #[command(flatten)]
    input: InputArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    prometheus: PrometheusArgs,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, ValueEnum)]
enum Format {
    /// The containers that matter most
    #[default]
    Table,
    /// Every container, namespace and node
    Wide,
    /// For programs
    Json,
    /// Strategic merge patches, for Kustomize or `kubectl patch`
    Patch,
    /// One page that needs nothing else, with each container's use against its requests
    Html,
    /// A row for each container
    Csv,
}

pub(crate) fn run(args: &SizeArgs, plugins: &Registry) -> Result<(), Stop> {
    let mut loaded = args.input.load(plugins)?;
    loaded.add_usage();
    let mut settled = loaded.settle()?;
    render::diagnostics(settled.diagnostics());
    let target = args.target.clone().map(|(kind, name)| Target { kind, name, namespace: loaded.namespace.clone() });
    let workloads = settled.workloads_to_size(target.as_ref())?;
    let histories = read_histories(args, &loaded, &settled, &workloads)?;
    let checking = if args.always_check { Checking::Always } else { Checking::UnlessLarge };
    let sizing = Meter::run("trying the sizes", |progress| settled.size(&workloads, &histories, checking, progress));
    if sizing.containers.iter().all(|container| container.history.is_none()) {
        let warning = Diagnostic::warning("there is no history of these containers, so nothing is recommended");
        render::diagnostics(&[
            warning.help("pass --prometheus-address or --usage, or let the sizer of `plimsoll run` watch for a day")
        ]);
    }
    if matches!(args.output, Format::Patch | Format::Csv) {
        render::diagnostics(&render::size::warnings(&sizing));
    }
    if args.output == Format::Patch {
        let (patches, warnings) = render::size::patches(&sizing);
        render::diagnostics(&warnings);
        let yaml = plimsoll_install::objects::to_yaml(&patches)?;
        return super::print(|out| out.write_all(yaml.as_bytes()));
    }
    super::print(|out| match args.output {
        Format::Json => render::json::sizing(out, &sizing),
        Format::Html => render::html::size::write(out, &sizing),
        Format::Csv => render::size::write_csv(out, &sizing),
        format => render::size::write(out, &sizing, format == Format::Wide),
    })
}

/// Puts all the sources together. Of two histories of one container the longer counts, with the peaks of both.
fn read_histories(
    args: &SizeArgs,
    loaded: &Loaded,
    settled: &Settled<'_>,
    workloads: &[WorkloadIndex],
) -> Result<Histories, Stop> {
    let (mut histories, mut warnings) = stored_histories(&loaded.input);
    if let Some(path) = &args.usage {
        let namespace = loaded.namespace.clone().unwrap_or(Options::default().namespace);
        let trace = Trace::read_file(path, &Options { namespace, ..Options::default() })?;
        warnings.extend(settled.add_load(&trace, workloads, &mut histories));
    }
    if let Some(prometheus) = args.prometheus.client()? {
        let until = loaded.settings.now.map(|now| Duration::from_secs(now.max(0).unsigned_abs()));
        Meter::run("asking Prometheus", |progress| {
            prometheus.read_histories(settled.cluster(), workloads, until, &mut histories, progress)
        })?;
    }
    settled.add_kills(&mut histories);
    render::diagnostics(&warnings);
    Ok(histories)
}

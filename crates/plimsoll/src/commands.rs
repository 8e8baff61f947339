//! Each command returns whether all is well.

use std::io::{self, BufWriter, Write};
use std::mem::ManuallyDrop;

use plimsoll_manifest::{Diagnostic, Input, Options, some_of};
use plimsoll_model::{AutoscalerKind, Str};
use plimsoll_plan::{DrainOptions, Outcome, Settings, Settled, Target, WhatIf};
use plimsoll_scheduler::Profiles;
use plimsoll_snapshot::Snapshot;

use crate::args::{ExplainArgs, Format, InputArgs, PlanArgs, ReportFormat};
use crate::progress::{self, Meter};
use crate::{Stop, render, snapshot};

pub(crate) fn plan(args: &PlanArgs) -> Result<bool, Stop> {
    let reading = progress::now();
    let (input, mut settings, _) = load(&args.input)?;
    let deciding = progress::now();
    add_forecast(&input, &mut settings);
    let mut settled = settle(&input, &settings)?;
    let options = DrainOptions { force: args.force, delete_emptydir_data: args.delete_emptydir_data };
    settled.disrupt(&WhatIf { fail: args.fail.clone(), drain: args.drain.clone(), options })?;
    let timing = render::json::Timing { read: deciding - reading, decision: progress::now() - deciding };
    let plan = ManuallyDrop::new(settled.plan());
    render::diagnostics(&plan.diagnostics);
    print(|out| match args.output {
        ReportFormat::Json => render::json::plan(out, &plan, &input, &timing),
        ReportFormat::Html => render::html::report::plan(out, &plan, &input, &settings),
        format => render::plan::write(out, &plan, &input, format == ReportFormat::Wide),
    })?;
    Ok(plan.is_complete())
}

pub(crate) fn explain(args: &ExplainArgs) -> Result<bool, Stop> {
    if let Some(kind) = AutoscalerKind::from_name(&args.target.0) {
        return crate::autoscaler::explain(args, kind);
    }
    let (input, settings, namespace) = load_with_usage(&args.input)?;
    let (kind, name) = args.target.clone();
    let (target, mut meter) = (Target { kind, name, namespace }, Meter::new("trying fixes"));
    let answer = plimsoll_plan::explain(&input, &settings, &target, &mut |done, total| meter.update(done, total))?;
    drop(meter);
    render::diagnostics(&answer.diagnostics);
    print(|out| match args.output {
        Format::Json => render::json::answer(out, &answer),
        format => render::explain::write(out, &answer, format == Format::Wide),
    })?;
    Ok(answer.n_stuck == 0 && matches!(answer.outcome, Outcome::Fits(_)))
}

pub(crate) fn settle<'a>(input: &'a Input, settings: &'a Settings) -> Result<ManuallyDrop<Settled<'a>>, Stop> {
    let mut meter = Meter::new("placing pods");
    Ok(ManuallyDrop::new(plimsoll_plan::settle(input, settings, &mut |done, total| meter.update(done, total))?))
}

pub(crate) fn load_with_usage(args: &InputArgs) -> Result<Loaded, Stop> {
    let (input, mut settings, namespace) = load(args)?;
    add_forecast(&input, &mut settings);
    Ok((input, settings, namespace))
}

fn add_forecast(input: &Input, settings: &mut Settings) {
    let (forecast, diagnostics) = plimsoll_plan::forecast(input, settings);
    render::diagnostics(&diagnostics);
    settings.forecast = forecast;
    settings.figures = plimsoll_plan::figures(input, settings);
}

pub(crate) fn warn_of_profiles(profiles: &Profiles) {
    let warnings = profiles.warnings().into_iter().map(|(problem, cure)| Diagnostic::warning(problem).help(cure));
    render::diagnostics(&Vec::from_iter(warnings));
}

/// With the namespace that `-n` or the live context names.
///
/// The input is never freed: the process is about to end, and freeing a large one takes a tenth of the run.
type Loaded = (ManuallyDrop<Input>, Settings, Option<Str>);

pub(crate) fn load(args: &InputArgs) -> Result<Loaded, Stop> {
    read(args, args.live.then(|| snapshot::take(&args.source)).transpose()?)
}

pub(crate) fn read(args: &InputArgs, live: Option<Snapshot>) -> Result<Loaded, Stop> {
    let namespace = args.namespace.clone().or_else(|| live.as_ref().map(|it| it.namespace.as_str().into()));
    let options = Options {
        namespace: namespace.clone().unwrap_or(Options::default().namespace),
        recursive: args.recursive,
        node_size: args.node_size.clone().unwrap_or_default(),
        known_plugins: crate::app::plugins().names().collect(),
    };
    let mut input = ManuallyDrop::new(progress::spin("reading", || match live {
        Some(live) => Input::read_over_cluster(&live.server, &live.text, &args.files, &options),
        None => Input::read(&args.files, &options),
    }));
    if let Some(path) = &args.config {
        input.read_config(path, &options);
    } else if let Some((_, origin)) = input.config.clone().filter(|_| !input.has_errors()) {
        input
            .diagnostics
            .push(Diagnostic::note("planning with the profiles of this KubeSchedulerConfiguration").at(origin));
    }
    input.read_policies(&options);
    args.add_nodes.iter().for_each(|group| input.add_nodes(group));
    render::diagnostics(&input.diagnostics);
    if input.has_errors() {
        return Err(Stop::BadInput);
    }
    let profiles = match &input.config {
        Some((config, origin)) => Profiles::with_registry(config, &crate::app::plugins())
            .map_err(|error| Box::new(Diagnostic::error(error.to_string()).at(origin.clone())))?,
        None => Profiles::default(),
    };
    warn_of_profiles(&profiles);
    let profiles = profiles.with_policy(input.policy.as_ref()).with_load_policies(&input.objects);
    if let Some(name) = args.scheduler.as_ref().filter(|name| !profiles.names().any(|known| known == *name)) {
        let help = format!("the profiles are {}; --config adds more", some_of(profiles.names(), 10));
        return Err(Box::new(Diagnostic::error(format!("no profile is named {name}")).help(help)).into());
    }
    let settings = Settings {
        profiles,
        scheduler: args.scheduler.clone(),
        now: args.now.map(|now| now.as_second()),
        forecast: None,
        figures: None,
    };
    Ok((input, settings, namespace))
}

/// Writes to stdout, in colour only on a terminal. A reader that has gone away is no error.
pub(crate) fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Stop> {
    let mut out = BufWriter::with_capacity(1 << 16, anstream::AutoStream::always(io::stdout().lock()));
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

//! `plimsoll explain`, for a pod, a workload, an autoscaler, a node or the whole cluster.

use clap::Args;
use plimsoll_manifest::{Diagnostic, Input, KindNameError, kind_and_name};
use plimsoll_model::{Autoscaler, AutoscalerKind, Kind, Object, Str};
use plimsoll_plan::{Outcome, Target};
use plimsoll_scheduler::Registry;

use super::input::InputArgs;
use crate::flags::Format;
use crate::progress::{self, Meter};
use crate::render;
use crate::review::Located;
use crate::stop::Stop;

#[derive(Args)]
pub(crate) struct ExplainArgs {
    /// A pod, a workload, an autoscaler or a node, such as pod/db-0, deployment/web or hpa/web [default: all that is stuck]
    #[arg(value_name = "KIND/NAME", value_parser = target)]
    target: Option<(Str, Str)>,
    #[command(flatten)]
    input: InputArgs,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn target(text: &str) -> Result<(Str, Str), String> {
    match text.split_once('/') {
        Some((kind, name)) if Kind::from_kubectl_word(kind) == Some(Kind::Node) && !name.is_empty() => {
            Ok((Kind::Node.name().into(), name.into()))
        }
        _ => kind_and_name(text).map_err(|error| match error {
            KindNameError::UnknownKind => format!("{error}, or else node"),
            KindNameError::NotKindAndName => error.to_string(),
        }),
    }
}

/// Returns whether the target runs in full, or for an autoscaler, whether it can work out a size.
pub(crate) fn run(args: &ExplainArgs, plugins: &Registry) -> Result<bool, Stop> {
    let Some((kind, name)) = args.target.clone() else { return explain_stuck(args, None, plugins) };
    if kind == Kind::Node.name() {
        return explain_stuck(args, Some(&name), plugins);
    }
    if let Some(kind) = AutoscalerKind::from_name(&kind) {
        return explain_autoscaler(args, kind, name, plugins);
    }
    let mut loaded = args.input.load(plugins)?;
    loaded.add_usage();
    let target = Target { kind, name, namespace: loaded.namespace.clone() };
    let answer = Meter::run("trying fixes", |progress| {
        plimsoll_plan::explain(&loaded.input, &loaded.settings, &target, progress)
    })?;
    loaded.report(&answer.remarks, &answer.diagnostics);
    super::print(|out| match args.output {
        Format::Json => render::json::answer(out, &answer),
        format => render::explain::write(out, &answer, format == Format::Wide),
    })?;
    Ok(answer.n_stuck == 0 && matches!(answer.outcome, Outcome::Fits(_)))
}

/// Lists what holds up the drain of a node, or with none, all that is stuck. Returns whether there is nothing.
fn explain_stuck(args: &ExplainArgs, node: Option<&Str>, plugins: &Registry) -> Result<bool, Stop> {
    let started = progress::now();
    let mut loaded = args.input.load(plugins)?;
    loaded.add_usage();
    let mut settled = loaded.settle()?;
    let (mut report, if_none) = match node {
        Some(node) => (settled.explain_drain(node)?, format!("Nothing holds up a drain of {node}.")),
        None => (progress::spin("trying fixes", || settled.stuck()), "Nothing is stuck.".into()),
    };
    if let Some(namespace) = args.input.namespace.as_ref().filter(|_| node.is_none()) {
        report.findings.retain(|finding| finding.affected.iter().any(|id| id.key.namespace == *namespace));
    }
    loaded.report(&settled.remarks(), settled.diagnostics());
    let findings = Located::in_input(&report.findings, &loaded.input);
    super::print(|out| match args.output {
        Format::Json => render::json::report(out, &report, &findings, progress::now() - started),
        format => render::check::write_stuck(out, &report, &findings, &if_none, format == Format::Wide),
    })?;
    Ok(findings.is_empty())
}

fn explain_autoscaler(args: &ExplainArgs, kind: AutoscalerKind, name: Str, plugins: &Registry) -> Result<bool, Stop> {
    // With --live the autoscaler's own controller reads what it needs, so no snapshot is taken.
    let loaded = args.input.load_over(None, plugins)?;
    let target = Target { kind: kind.as_str().into(), name, namespace: loaded.namespace.clone() };
    let written = plimsoll_plan::find_autoscaler(&loaded.input, &target);
    let situation = if args.input.live {
        let written = written.ok();
        note_unused_files(&loaded.input, written.as_deref());
        let source = args.input.source.source();
        progress::spin("reading the cluster", || {
            plimsoll_live::inspect(&source, kind, target.namespace.as_deref(), &target.name, written.as_deref())
        })?
    } else {
        plimsoll_plan::situation(&loaded.input, &written?, loaded.settings.now)
    };
    let explanation =
        situation.explain(&plimsoll_autoscale::Settings { release: loaded.input.release, ..Default::default() });
    let others = plimsoll_plan::other_workloads(&situation, if args.input.live { &[] } else { &loaded.input.objects });
    super::print(|out| match args.output {
        Format::Json => render::json::autoscaler(out, &situation, &explanation, &others),
        format => render::autoscaler::write(out, &situation, &explanation, &others, format == Format::Wide),
    })?;
    Ok(explanation.decision.desired().is_some())
}

fn note_unused_files(input: &Input, used: Option<&Autoscaler>) {
    let is_used = |object: &Object| matches!(object, Object::Autoscaler(autoscaler) if Some(&**autoscaler) == used);
    if !input.objects.iter().all(is_used) {
        let note = "with --live only this autoscaler's spec is taken from -f; its target and pods are the cluster's";
        render::diagnostics(&[Diagnostic::note(note)]);
    }
}

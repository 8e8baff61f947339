//! `plimsoll explain hpa/NAME` and `autoscaler/NAME`.

use plimsoll_autoscale::Settings;
use plimsoll_manifest::Diagnostic;
use plimsoll_model::{AutoscalerKind, Object};
use plimsoll_plan::Target;

use crate::args::{ExplainArgs, Format};
use crate::commands::{print, read};
use crate::{Stop, progress, render};

pub(crate) fn explain(args: &ExplainArgs, kind: AutoscalerKind) -> Result<bool, Stop> {
    let (input, _, namespace) = read(&args.input, None)?;
    let target = Target { kind: kind.as_str().into(), name: args.target.1.clone(), namespace };
    let written = plimsoll_plan::find_autoscaler(&input, &target);
    let situation = if args.input.live {
        let written = written.ok();
        let is_used = |it: &Object| matches!(it, Object::Autoscaler(it) if Some(it) == written.as_ref());
        if !input.objects.iter().all(is_used) {
            let note =
                "with --live only this autoscaler's spec is taken from -f; its target and pods are the cluster's";
            render::diagnostics(&[Diagnostic::note(note)]);
        }
        let (source, Target { name, namespace, .. }) = (args.input.source.source(), &target);
        let inspect = || plimsoll_live::inspect(&source, kind, namespace.as_deref(), name, written.as_deref());
        progress::spin("reading the cluster", inspect)?
    } else {
        plimsoll_plan::situation(&input, &written?, args.input.now.map(|now| now.as_second()))
    };
    let explanation = situation.explain(&Settings::default());
    print(|out| match args.output {
        Format::Json => render::json::autoscaler(out, &situation, &explanation),
        format => render::autoscaler::write(out, &situation, &explanation, format == Format::Wide),
    })?;
    Ok(explanation.decision.desired().is_some())
}

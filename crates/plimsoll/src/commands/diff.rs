//! `plimsoll diff`: judges a change to manifests by what it breaks.

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use plimsoll_cluster::{Doubt, Unjudged, WorkloadId};
use plimsoll_manifest::{Change, Diagnostic, ManifestId, Side};
use plimsoll_model::UnjudgedObject;
use plimsoll_plan::{Checking, Question, Settings};
use plimsoll_scheduler::Registry;

use super::input::{InputArgs, add_usage};
use super::snapshot;
use crate::flags::FindingsFormat;
use crate::render::diff::Verdict;
use crate::review::{Located, dry_run};
use crate::stop::Stop;
use crate::{progress, render};

const FRESH_SECONDS: i64 = 24 * 3600;

#[derive(Args)]
pub(crate) struct DiffArgs {
    #[command(flatten)]
    input: InputArgs,
    /// The manifests before the change. What they have and the head lacks is removed
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath)]
    base: Vec<PathBuf>,
    /// The manifests after the change: a file, a directory, or - for standard input
    #[arg(long, value_name = "FILE", value_hint = ValueHint::AnyPath, required = true)]
    head: Vec<PathBuf>,
    /// Fail too if something that changes cannot be judged
    #[arg(long)]
    strict: bool,
    /// Make it an error if the snapshot is over a day old
    #[arg(long)]
    require_fresh: bool,
    /// Put each changed object and a pod of each changed template through the API server's dry run, which stores nothing
    #[arg(long, requires = "live")]
    server_dry_run: bool,
    /// Play every case of `check`, even on a cluster of over 200 nodes
    #[arg(long)]
    always_check: bool,
    /// Output format
    #[arg(short, long, value_enum, default_value_t)]
    output: FindingsFormat,
}

/// Returns whether the change passes.
pub(crate) fn run(args: &DiffArgs, plugins: &Registry) -> Result<bool, Stop> {
    if [&args.input.files, &args.base, &args.head].into_iter().flatten().filter(|it| *it == Path::new("-")).count() > 1
    {
        return Err(
            Box::new(Diagnostic::error("standard input is named twice").help("put one of them in a file")).into()
        );
    }
    render::set_quiet(args.input.quiet);
    let snapshot = if args.input.live { Some(snapshot::take(&args.input.source)?) } else { None };
    let options = args.input.options(snapshot.as_ref(), plugins);
    let mut change = Change::read(&args.base, &args.head, &options);
    let mut dry_run = dry_run::Outcome::default();
    if args.server_dry_run && !change.has_errors() {
        dry_run = progress::spin("dry run", || dry_run::judge(&mut change, &args.input.source.source(), &options))?;
    }
    let live = snapshot.as_ref().map(|snapshot| (snapshot.server.as_str(), snapshot.text.as_str()));
    let mut sides = ManuallyDrop::new(progress::spin("reading", || change.sides(live, &args.input.files, &options)));
    for side in sides.iter_mut() {
        side.input.diagnostics.clear();
        args.input.complete(&mut side.input, &options);
    }
    change.diagnostics.extend(sides[1].input.diagnostics.iter().cloned().chain(staleness(args, &sides[0])));
    render::diagnostics(&change.diagnostics);
    if change.has_errors() {
        return Err(Stop::BadInput);
    }

    let [before, after] = &*sides;
    let mut settings: Settings = args.input.settings(&after.input, plugins)?;
    add_usage(&mut settings, &before.input);
    let id = |id: &ManifestId| WorkloadId { kind: id.kind.clone(), key: id.key.clone() };
    let question = Question {
        sides: [before, after],
        settings: &settings,
        changed: change.changed_manifests().map(|(new, _)| id(&new.id)).collect(),
        removed: change.removed.iter().map(id).collect(),
        checking: if args.always_check { Checking::Always } else { Checking::UnlessLarge },
    };
    let diff = progress::spin("trying the change", || plimsoll_plan::diff(&question))?;

    let mut unjudged = unjudged_changes(&change, dry_run, &diff.unjudged_changes);
    let passes = diff.new.is_empty() && (unjudged.is_empty() || !args.strict);
    unjudged.extend(diff.other_unjudged.iter().cloned());
    let verdict = Verdict {
        passes,
        new: Located::in_change(&diff.new, &change),
        n_changed: change.changed.len(),
        removed: &question.removed,
        unjudged,
        diff: &diff,
    };
    super::print(|out| match args.output {
        FindingsFormat::Json => render::json::diff(out, &verdict),
        FindingsFormat::Html => render::html::report::diff(out, &verdict),
        FindingsFormat::Github => render::ci::github(out, &verdict.review()),
        FindingsFormat::Markdown => render::ci::markdown(out, &verdict.review()),
        FindingsFormat::Sarif => render::json::sarif(out, &verdict.review()),
        format => render::diff::write(out, &verdict, format == FindingsFormat::Wide),
    })?;
    Ok(passes)
}

/// All that is not known of the objects that change, without what a dry run has settled.
fn unjudged_changes(change: &Change, dry_run: dry_run::Outcome, of_model: &[Unjudged]) -> Vec<Unjudged> {
    let unread = change.unjudged().into_iter().chain(dry_run.unjudged);
    let entry = |UnjudgedObject { kind, key, reason }| Unjudged {
        subject: WorkloadId { kind, key },
        doubt: Doubt::Unread(reason),
    };
    let is_open = |it: &&Unjudged| match it.doubt {
        Doubt::PodSecurity(_) | Doubt::MayBeInjected(_) | Doubt::ResourcesRewritten(_) | Doubt::RefusedBefore(_) => {
            !dry_run.admitted.contains(&it.subject)
        }
        // The change's own entry for an operator's resource says this already.
        Doubt::MakesPods | Doubt::Owner => false,
        _ => true,
    };
    unread.map(entry).chain(of_model.iter().filter(is_open).cloned()).collect()
}

fn staleness(args: &DiffArgs, cluster: &Side) -> Option<Diagnostic> {
    #[allow(clippy::disallowed_methods, reason = "the command line is the driver that reads the clock")]
    let now = args.input.now.unwrap_or_else(jiff::Timestamp::now).as_second();
    let problem = match cluster.input.taken_at {
        Some(taken_at) if now - taken_at > FRESH_SECONDS => {
            format!("the snapshot is {} hours old", (now - taken_at) / 3600)
        }
        None if args.require_fresh => "the cluster is no snapshot, so its age is not known".into(),
        _ => return None,
    };
    let diagnostic = if args.require_fresh { Diagnostic::error(problem) } else { Diagnostic::warning(problem) };
    Some(diagnostic.help("take a new one with `plimsoll snapshot`, or pass --live"))
}

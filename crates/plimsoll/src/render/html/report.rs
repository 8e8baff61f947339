//! The page of a plan or a check: the verdict, what is wrong, and then the nodes.

use std::io::{self, Write};

use plimsoll_manifest::{Diagnostic, Input};
use plimsoll_model::IGNORE_ANNOTATION;
use plimsoll_plan::{Disruption, Finding, Plan, Report, Settings, measured};

use super::{Escaped, end_page, nodes, start_page};
use crate::render::diff::Verdict;
use crate::render::finding::{self, Detail};
use crate::render::plan::{rows, summary};
use crate::render::{changes, check, counted, fixes, pools, unjudged};
use crate::review::Located;

/// A list shows this many items, and the rest are folded away.
const MOST_SHOWN: usize = 10;
/// In a longer list of drained or failed nodes, each starts with its pods folded away.
const MOST_UNFOLDED_DISRUPTIONS: usize = 3;

/// Writes the answer of `plan`, with the fixes for what is `stuck` at its end.
pub(crate) fn plan(
    out: &mut dyn Write,
    plan: &Plan,
    stuck: &[Finding],
    input: &Input,
    settings: &Settings,
) -> io::Result<()> {
    start_page(out, "Plimsoll plan")?;
    let rows = rows::by_workload(plan);
    let is_complete = plan.is_complete();
    let headline = if is_complete { "The plan goes through" } else { "The plan does not go through" };
    write_verdict(out, is_complete, headline, &summary::totals(plan, &rows))?;

    let curable = Vec::from_iter(stuck.iter().filter(|finding| !finding.fixes.is_empty()).map(Located::nowhere));
    write_section(out, "Fixes", &curable, write_finding)?;
    write_section(out, "Rollouts", &changes::stuck_rollouts_first(plan), |out, rollout| {
        let tone = if changes::is_stuck(rollout) { Tone::Bad } else { Tone::Neutral };
        write_item(out, tone, &changes::describe_rollout(plan, rollout))
    })?;
    let added = pools::added_lines(&plan.nodes_added);
    write_section(out, "Nodes added", &added, |out, line| write_item(out, Tone::Neutral, line))?;
    write_section(out, "Cost", &pools::cost_lines(&plan.costs), |out, line| write_item(out, Tone::Neutral, line))?;
    for section in [summary::pending(&rows)].into_iter().chain(summary::others(plan, input)) {
        write_section(out, section.title, &section.lines, |out, line| write_item(out, Tone::Bad, line))?;
    }
    let (drains, failures) = plan.disruptions.iter().partition(|disruption| disruption.is_drain);
    write_disruptions(out, "Failures", failures)?;
    write_disruptions(out, "Drains", drains)?;

    write_notes(out, &[&input.diagnostics, &plan.diagnostics])?;
    nodes::write(out, plan, input, &measured(input, settings), &[])?;
    end_page(out)
}

/// Writes the answer of `check`. The `plan` is the state that every check started from.
pub(crate) fn check(
    out: &mut dyn Write,
    report: &Report,
    plan: &Plan,
    input: &Input,
    settings: &Settings,
) -> io::Result<()> {
    start_page(out, "Plimsoll check")?;
    let findings = &report.findings;
    let mut headline = if findings.is_empty() { "No findings".into() } else { counted(findings.len(), "finding") };
    if report.n_silenced > 0 {
        headline += &format!(", {} silenced", report.n_silenced);
    }
    write_verdict(out, findings.is_empty(), &headline, &check::coverage(report))?;

    write_section(out, "Findings", &Located::in_input(findings, input), write_finding)?;
    if let Some(first) = findings.first() {
        writeln!(
            out,
            "<p>Each fix has been tried. To accept a finding, annotate its subject, as in \
             <code>{IGNORE_ANNOTATION}: {}</code>.</p>",
            first.check.as_str()
        )?;
    }

    let not_judged = unjudged::lines(&report.unjudged);
    write_section(out, "Not judged", &not_judged, |out, line| write_item(out, Tone::Bad, line))?;
    write_notes(out, &[&input.diagnostics, &plan.diagnostics, &report.diagnostics])?;
    nodes::write(out, plan, input, &measured(input, settings), findings)?;
    end_page(out)
}

/// Writes the answer of `diff`.
pub(crate) fn diff(out: &mut dyn Write, verdict: &Verdict<'_>) -> io::Result<()> {
    start_page(out, "Plimsoll diff")?;
    let mut effects = verdict.effects();
    write_verdict(out, verdict.passes, &verdict.headline(), &effects.pop().unwrap_or_default())?;
    write_section(out, "New findings", &verdict.new, write_finding)?;
    write_section(out, "What else it does", &effects, |out, line| write_item(out, Tone::Neutral, line))?;
    write_section(out, "Not judged", &unjudged::lines(&verdict.unjudged), |out, line| {
        write_item(out, Tone::Bad, line)
    })?;
    end_page(out)
}

/// Whether an item of a list is marked as bad news.
#[derive(Clone, Copy)]
enum Tone {
    Neutral,
    Bad,
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Neutral => "",
            Self::Bad => "bad",
        }
    }
}

fn write_verdict(out: &mut dyn Write, is_good: bool, headline: &str, detail: &str) -> io::Result<()> {
    let class = if is_good { "good" } else { "bad" };
    let sign = if is_good { '✓' } else { '✗' };
    let headline = Escaped(headline);
    writeln!(out, r#"<div class="verdict {class}"><b>{sign} {headline}</b><p>{}</p></div>"#, Escaped(detail))
}

/// Writes a list under a title, or nothing at all if it is empty.
fn write_section<T>(
    out: &mut dyn Write,
    title: &str,
    items: &[T],
    write_one: impl Fn(&mut dyn Write, &T) -> io::Result<()>,
) -> io::Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    writeln!(out, "<h2>{title}</h2>")?;
    let (shown, folded) = items.split_at(items.len().min(MOST_SHOWN));
    for item in shown {
        write_one(out, item)?;
    }
    if !folded.is_empty() {
        writeln!(out, "<details><summary>{} more</summary>", folded.len())?;
        for item in folded {
            write_one(out, item)?;
        }
        writeln!(out, "</details>")?;
    }
    Ok(())
}

fn write_item(out: &mut dyn Write, tone: Tone, text: &str) -> io::Result<()> {
    writeln!(out, r#"<div class="item {}">{}</div>"#, tone.class(), Escaped(text))
}

fn write_finding(out: &mut dyn Write, located: &Located<'_>) -> io::Result<()> {
    let found = located.finding;
    let severity = finding::severity_name(found.severity);
    let place = located.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
    write!(
        out,
        r#"<div class="item bad"><h3><mark>{severity}</mark> {}</h3>"#,
        Escaped(finding::title(found) + &place)
    )?;
    let [brief, full] = [Detail::Brief, Detail::Full].map(|detail| finding::message(found, detail));
    write!(out, "<p>{}</p>", Escaped(&brief))?;
    if full != brief {
        write!(out, "<details><summary>In full</summary><p>{}</p></details>", Escaped(full))?;
    }
    for (fix, patch) in found.fixes.iter().zip(&located.patches) {
        write!(out, "<p><b>Fix:</b> {}.</p>", Escaped(fixes::summary(fix)))?;
        if let Some(patch) = patch {
            let lines = Vec::from_iter(patch.lines().map(|line| Escaped(line).to_string()));
            write!(out, "<details><summary>Patch</summary><pre>{}</pre></details>", lines.join("\n"))?;
        }
    }
    if found.fixes.is_empty() && found.has_had_search {
        write!(out, "<p>No small change that was tried cures it.</p>")?;
    }
    writeln!(out, "</div>")
}

/// The blocked drains come first, and then the nodes whose pods do not all run again.
fn write_disruptions(out: &mut dyn Write, title: &str, mut disruptions: Vec<&Disruption>) -> io::Result<()> {
    disruptions.sort_by_cached_key(|disruption| (disruption.blockers.is_empty(), is_harmless(disruption)));
    let is_short_list = disruptions.len() <= MOST_UNFOLDED_DISRUPTIONS;
    write_section(out, title, &disruptions, |out, disruption| write_disruption(out, disruption, is_short_list))
}

fn is_harmless(disruption: &Disruption) -> bool {
    disruption.blockers.is_empty() && disruption.moves.iter().all(|moved| changes::new_node(moved).is_some())
}

fn write_disruption(out: &mut dyn Write, disruption: &Disruption, is_in_short_list: bool) -> io::Result<()> {
    let headline = changes::disruption_headline(disruption);
    let lines = changes::disruption_details(disruption);
    let tone = if is_harmless(disruption) { Tone::Neutral } else { Tone::Bad };
    if lines.is_empty() {
        return write_item(out, tone, &headline);
    }
    let starts_open = is_in_short_list && (lines.len() <= MOST_SHOWN || !disruption.blockers.is_empty());
    write!(out, r#"<details class="item {}"{}>"#, tone.class(), if starts_open { " open" } else { "" })?;
    write!(out, r#"<summary>{}</summary><p class="lines">"#, Escaped(headline))?;
    for line in lines {
        writeln!(out, "{}", Escaped(line))?;
    }
    writeln!(out, "</p></details>")
}

/// The page repeats the diagnostics, because whoever is sent it does not see stderr.
fn write_notes(out: &mut dyn Write, lists: &[&[Diagnostic]]) -> io::Result<()> {
    let notes = Vec::from_iter(lists.iter().copied().flatten());
    write_section(out, "Notes on the input", &notes, |out, note| write_item(out, Tone::Neutral, &note.message))
}

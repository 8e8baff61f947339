//! The findings of `check`, and of `explain` for a whole cluster or a node, for people.

use std::io::{self, Write};

use plimsoll_model::{Check, IGNORE_ANNOTATION};
use plimsoll_plan::Report;

use super::ci::Review;
use super::finding::{self, Detail};
use super::{BAD, BOLD, GOOD, counted, fixes, limit_unless_wide, plain, styled, unjudged, write_wrapped};
use crate::review::Located;

const MOST_FINDINGS: usize = 30;
const INDENT: &str = "  ";

/// Writes the answer of `check`.
pub(crate) fn write(out: &mut dyn Write, report: &Report, findings: &[Located<'_>], is_wide: bool) -> io::Result<()> {
    write_body(out, report, findings, is_wide)?;
    let style = if findings.is_empty() { GOOD } else { BAD };
    writeln!(out, "{} {}", styled(style, headline(report)), coverage(report))?;
    if let Some(first) = report.findings.first() {
        let annotation = format!("{IGNORE_ANNOTATION}: {}", first.check.as_str());
        writeln!(out, "Each fix has been tried. To accept a finding, annotate its subject, as in `{annotation}`.")?;
    }
    Ok(())
}

/// Writes what is stuck, or else says `if_none`.
pub(crate) fn write_stuck(
    out: &mut dyn Write,
    report: &Report,
    findings: &[Located<'_>],
    if_none: &str,
    is_wide: bool,
) -> io::Result<()> {
    write_body(out, report, findings, is_wide)?;
    if findings.is_empty() {
        writeln!(out, "{}", styled(GOOD, if_none))
    } else {
        writeln!(out, "{} Each fix has been tried.", styled(BAD, headline(report)))
    }
}

fn write_body(out: &mut dyn Write, report: &Report, findings: &[Located<'_>], is_wide: bool) -> io::Result<()> {
    write_findings(out, findings, is_wide)?;
    if !unjudged::lines(&report.unjudged).is_empty() {
        unjudged::write(out, &report.unjudged, is_wide)?;
        writeln!(out)?;
    }
    Ok(())
}

/// The answer of `check` as a review of a pull request.
pub(crate) fn review<'a>(report: &'a Report, findings: &'a [Located<'a>]) -> Review<'a> {
    let notes = vec![coverage(report)];
    Review { passes: findings.is_empty(), headline: headline(report), findings, notes, unjudged: &report.unjudged }
}

fn headline(report: &Report) -> String {
    let silenced = if report.n_silenced > 0 { format!(", {} silenced", report.n_silenced) } else { String::new() };
    format!("{}{silenced}.", counted(report.findings.len(), "finding"))
}

/// Writes each finding, with an empty line after it.
pub(super) fn write_findings(out: &mut dyn Write, findings: &[Located<'_>], is_wide: bool) -> io::Result<()> {
    let most = limit_unless_wide(MOST_FINDINGS, is_wide);
    for located in findings.iter().take(most) {
        write_finding(out, located, is_wide)?;
    }
    if findings.len() > most {
        writeln!(out, "... and {} more (-o wide shows all)\n", findings.len() - most)?;
    }
    Ok(())
}

fn write_finding(out: &mut dyn Write, located: &Located<'_>, is_wide: bool) -> io::Result<()> {
    let found = located.finding;
    let severity = format!("[{}]", finding::severity_name(found.severity));
    let place = located.origin.as_ref().map(|origin| format!(" ({origin})")).unwrap_or_default();
    writeln!(out, "{} {}{}", styled(BAD, severity), styled(BOLD, finding::title(found)), plain(&place))?;
    write_wrapped(out, INDENT, &finding::message(found, if is_wide { Detail::Full } else { Detail::Brief }))?;
    for (fix, patch) in found.fixes.iter().zip(&located.patches) {
        write_wrapped(out, INDENT, &format!("Fix: {}.", fixes::summary(fix)))?;
        for line in patch.iter().filter(|_| is_wide).flat_map(|patch| patch.lines()) {
            writeln!(out, "    {}", plain(line))?;
        }
    }
    if found.fixes.is_empty() && found.has_had_search {
        write_wrapped(out, INDENT, "No small change that was tried cures it.")?;
    }
    writeln!(out)
}

/// Says how many cases each check played.
pub(super) fn coverage(report: &Report) -> String {
    let mut tried = Vec::new();
    for &(check, n_cases) in &report.n_cases {
        if n_cases == 0 {
            continue;
        }
        tried.push(match check {
            Check::Rollout => counted(n_cases, "rollout"),
            Check::Drain => counted(n_cases, "drain"),
            Check::ZoneLoss => format!("the loss of {}", counted(n_cases, "zone")),
            Check::AutoscaleMax => "the autoscalers' maxima".into(),
            Check::DaemonSet => counted(n_cases, "DaemonSet"),
        });
    }
    if tried.is_empty() { "There was nothing to try.".into() } else { format!("Tried {}.", tried.join(", ")) }
}

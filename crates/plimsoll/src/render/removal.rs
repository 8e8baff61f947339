//! A cheaper fleet, and the steps to a smaller one, for people.

use std::io::{self, Write};

use plimsoll_model::some_of;
use plimsoll_plan::{Cheapest, FailureDomain, Finding, MAX_NODES_CHECKED_UNASKED, Removal};
use plimsoll_pools::Price;

use super::{
    BAD, GOOD, counted, finding, limit_unless_wide, plain, pools, styled, unjudged, write_heading, write_indented,
};

const MOST_LINES: usize = 10;

/// Writes the answer of `capacity --cheapest`.
pub(crate) fn write_cheapest(out: &mut dyn Write, cheapest: &Cheapest, is_wide: bool) -> io::Result<()> {
    let Cheapest { now, best, .. } = *cheapest;
    let saving = (1.0 - best.hourly / now.hourly) * 100.0;
    let headline = match cheapest.removal.drain_order.len() {
        0 if cheapest.removal.nodes_added.is_empty() => {
            format!("No fleet was found for less than the present {} an hour.", pools::hourly(now))
        }
        _ if saving > 0.0 => format!(
            "A fleet for {} an hour does, in place of {}: {saving:.0}% less.",
            pools::hourly(best),
            pools::hourly(now)
        ),
        _ => format!("The pods need a fleet for {} an hour, in place of {}.", pools::hourly(best), pools::hourly(now)),
    };
    writeln!(out, "{}", styled(if cheapest.n_unplaced == 0 { GOOD } else { BAD }, headline))?;
    writeln!(out, "None costs less than {}.", pools::hourly(Price { hourly: cheapest.lower_bound, ..best }))?;
    if cheapest.is_out_of_steps {
        writeln!(out, "The search ran out of steps, so a cheaper fleet may exist.")?;
    }
    if cheapest.n_unplaced > 0 {
        writeln!(out, "Left out: {} with no place. `plimsoll plan` says why.", counted(cheapest.n_unplaced, "pod"))?;
    }
    if now.is_estimate || best.is_estimate {
        writeln!(out, "{}", pools::estimate_note())?;
    }
    write(out, &cheapest.removal, is_wide)?;
    unjudged::write(out, &cheapest.unjudged, is_wide)
}

/// Writes which nodes to add, and which to drain.
pub(super) fn write_steps(out: &mut dyn Write, removal: &Removal, is_wide: bool) -> io::Result<()> {
    let most = limit_unless_wide(MOST_LINES, is_wide);
    if !removal.nodes_added.is_empty() {
        write_heading(out, "Add first")?;
        write_lines(out, pools::added_lines(&removal.nodes_added), most)?;
    }
    if removal.drain_order.is_empty() {
        return Ok(());
    }
    write_heading(
        out,
        &format!("Cordon {}, and drain them in this order", counted(removal.drain_order.len(), "node")),
    )?;
    writeln!(out, "  {}", plain(&some_of(&removal.drain_order, most)))
}

/// Writes the steps that have been played, and what the fleet that they leave gives up.
pub(super) fn write(out: &mut dyn Write, removal: &Removal, is_wide: bool) -> io::Result<()> {
    write_steps(out, removal, is_wide)?;
    if removal.drain_order.is_empty() {
        return Ok(());
    }
    let most = limit_unless_wide(MOST_LINES, is_wide);
    write_heading(out, "What that gives up")?;
    if let Some(line) = last_domain_line(removal) {
        write_indented(out, line)?;
    }
    match &removal.gives_up {
        None => write_indented(
            out,
            &format!("It is not checked on over {MAX_NODES_CHECKED_UNASKED} nodes without --always-check."),
        ),
        Some(findings) if findings.is_empty() && removal.leaves_one.is_some() => Ok(()),
        Some(findings) if findings.is_empty() => write_indented(out, "`plimsoll check` finds nothing new."),
        Some(findings) => {
            let line = |finding: &Finding| {
                format!("[{}] {}", finding::severity_name(finding.severity), finding::title(finding))
            };
            write_lines(out, findings.iter().map(line).collect(), most)
        }
    }
}

pub(super) fn last_domain_line(removal: &Removal) -> Option<&'static str> {
    Some(match removal.leaves_one? {
        FailureDomain::Node => "One node is left, so its drain or its loss stops every pod.",
        FailureDomain::Zone => "One zone is left, so its loss stops every pod.",
    })
}

pub(super) fn last_domain_name(removal: &Removal) -> Option<&'static str> {
    removal.leaves_one.map(|domain| if domain == FailureDomain::Node { "node" } else { "zone" })
}

pub(super) fn write_lines(out: &mut dyn Write, lines: Vec<String>, most: usize) -> io::Result<()> {
    for line in lines.iter().take(most) {
        super::write_wrapped(out, "  ", line)?;
    }
    if lines.len() > most { writeln!(out, "  ... and {} more (-o wide shows all)", lines.len() - most) } else { Ok(()) }
}

//! The moves of `rebalance`, for people.

use std::io::{self, Write};

use indexmap::IndexMap;
use plimsoll_model::some_of;
use plimsoll_plan::Rebalancing;
use plimsoll_rebalance::HotNode;

use super::table::Table;
use super::{BAD, BOLD, GOOD, counted, limit_unless_wide, styled, unjudged, write_heading, write_wrapped};

const MOST_ROWS: usize = 20;

/// Writes the answer of `rebalance`.
pub(crate) fn write(out: &mut dyn Write, answer: &Rebalancing, is_wide: bool) -> io::Result<()> {
    let plan = &answer.plan;
    let headline = match (plan.pause, plan.moves.len()) {
        (Some(pause), _) => styled(BAD, format!("Nothing would be moved: {pause}.")),
        (None, 0) if !plan.held.is_empty() || !plan.still_hot.is_empty() => styled(BOLD, "No pod can be moved."),
        (None, 0) if answer.has_usage => styled(GOOD, "No pod needs to move."),
        (None, 0) => styled(BOLD, "No pod needs to move for a spread or an affinity."),
        (None, count) => styled(BOLD, format!("{} would be moved within an hour.", counted(count, "pod"))),
    };
    writeln!(out, "{headline}")?;
    let most = limit_unless_wide(MOST_ROWS, is_wide);
    if !plan.moves.is_empty() {
        let mut table = Table::new(["POD", "FROM", "TO", "REASON"]);
        for planned in &plan.moves {
            table.push([
                planned.pod.meta.key().to_string(),
                planned.from.to_string(),
                planned.to.to_string(),
                planned.goal.to_string(),
            ]);
        }
        writeln!(out)?;
        table.write_at_most(out, most)?;
    }
    if !plan.still_hot.is_empty() {
        let words = |node: &HotNode| format!("{} ({}% of its {})", node.name, node.percent, node.resource.name());
        write_heading(out, "Still hot")?;
        write_wrapped(out, "  ", &some_of(plan.still_hot.iter().map(words), limit_unless_wide(5, is_wide)))?;
    }
    if !plan.held.is_empty() {
        write_heading(out, "Staying")?;
        let mut by_reason = IndexMap::<String, Vec<_>>::new();
        for held in &plan.held {
            by_reason.entry(held.to_string()).or_default().push(held.pod.meta.key());
        }
        for (reason, pods) in by_reason.iter().take(most) {
            write_wrapped(out, "  ", &format!("{}: {reason}", some_of(pods, limit_unless_wide(3, is_wide))))?;
        }
        if by_reason.len() > most {
            writeln!(out, "  ... and {} more (-o wide shows all)", by_reason.len() - most)?;
        }
    }
    unjudged::write(out, &answer.unjudged, is_wide)
}

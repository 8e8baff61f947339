//! A plan for people: a screenful whatever its size, or with `-o wide`, every pod and node.

mod nodes;
mod pods;
pub(super) mod rows;
pub(super) mod summary;

use std::io::{self, Write};

use plimsoll_manifest::Input;
use plimsoll_model::WorkloadKind;
use plimsoll_plan::{Plan, PlannedPod};

use super::{BAD, GOOD, changes, limit_unless_wide, pools, shell_word, styled, write_heading, write_indented};
use rows::WorkloadRow;

const MOST_LINES_IN_A_SECTION: usize = 10;
/// Only this many drained or failed nodes are shown with their pods. The others get a line each.
const MOST_DETAILED_DISRUPTIONS: usize = 3;

/// Writes the answer of `plan`.
pub(crate) fn write(out: &mut dyn Write, plan: &Plan, input: &Input, is_wide: bool) -> io::Result<()> {
    let rows = rows::by_workload(plan);
    if is_wide {
        pods::write_each_pod(out, plan)?;
    } else {
        pods::write_by_workload(out, &rows)?;
    }
    nodes::write(out, &plan.nodes, is_wide)?;

    let most_lines = limit_unless_wide(MOST_LINES_IN_A_SECTION, is_wide);
    write_section(out, "Nodes added", pools::added_lines(&plan.nodes_added).into_iter(), most_lines)?;
    pools::write_costs(out, &plan.costs)?;
    let rollouts = changes::stuck_rollouts_first(plan);
    let rollout_lines = rollouts.into_iter().map(|rollout| changes::describe_rollout(plan, rollout));
    write_section(out, "Rollouts", rollout_lines, most_lines)?;
    write_disruptions(out, plan, is_wide)?;

    let mut sections = Vec::new();
    // The table of every pod has said already why each is Pending.
    if !is_wide {
        sections.push(summary::pending(&rows));
    }
    sections.extend(summary::others(plan, input));
    for section in sections {
        write_section(out, section.title, section.lines.into_iter(), most_lines)?;
    }

    let style = if plan.is_complete() { GOOD } else { BAD };
    writeln!(out, "\n{}", styled(style, summary::totals(plan, &rows)))?;
    write_hint(out, plan, &rows)
}

/// Writes the drained and failed nodes, with the blocked drains first.
fn write_disruptions(out: &mut dyn Write, plan: &Plan, is_wide: bool) -> io::Result<()> {
    let mut disruptions = Vec::from_iter(&plan.disruptions);
    disruptions.sort_by_key(|disruption| disruption.blockers.is_empty());
    let n_detailed = limit_unless_wide(MOST_DETAILED_DISRUPTIONS, is_wide).min(disruptions.len());
    let (detailed, others) = disruptions.split_at(n_detailed);
    let most_lines = limit_unless_wide(MOST_LINES_IN_A_SECTION, is_wide);
    for disruption in detailed {
        let mut lines = changes::disruption_details(disruption);
        if lines.is_empty() {
            lines.push("It has no pods to move.".into());
        }
        write_section(out, &changes::disruption_headline(disruption), lines.into_iter(), most_lines)?;
    }
    write_section(out, "Other nodes", others.iter().copied().map(changes::disruption_headline), most_lines)
}

/// Writes up to `most` lines under a title, or nothing at all if there are no lines.
fn write_section(
    out: &mut dyn Write,
    title: &str,
    lines: impl ExactSizeIterator<Item = String>,
    most: usize,
) -> io::Result<()> {
    let n_lines = lines.len();
    if n_lines == 0 {
        return Ok(());
    }
    write_heading(out, title)?;
    for line in lines.take(most) {
        write_indented(out, &line)?;
    }
    if n_lines > most {
        writeln!(out, "  ... and {} more (-o wide shows all)", n_lines - most)?;
    }
    Ok(())
}

/// Gives the command that explains the first Pending pod.
fn write_hint(out: &mut dyn Write, plan: &Plan, rows: &[WorkloadRow<'_>]) -> io::Result<()> {
    // `explain` knows of no drain or failure, so it would answer another question.
    if !plan.disruptions.is_empty() {
        return Ok(());
    }
    let Some(pending) = rows.iter().find_map(|row| row.pending.first()) else { return Ok(()) };
    let mut arguments = shell_word(&explain_target(plan, pending));
    let namespace = &pending.pod.meta.namespace;
    if namespace != "default" {
        arguments += &format!(" -n {}", shell_word(namespace));
    }
    writeln!(out, "For the reasons and the fixes, run `plimsoll explain {arguments}` with the same input.")
}

/// Names the pod's workload if `explain` knows its kind, and otherwise the pod itself.
fn explain_target(plan: &Plan, planned: &PlannedPod) -> String {
    match planned.workload.map(|index| &plan.workloads[index].id) {
        Some(workload) if WorkloadKind::from_name(&workload.kind).is_some() => {
            format!("{}/{}", workload.kind.to_lowercase(), workload.key.name)
        }
        _ => format!("pod/{}", planned.pod.meta.name),
    }
}

//! A simulation's figures as a table, and its log as CSV.

use std::io::{self, Write};

use plimsoll_pools::Price;
use plimsoll_simulate::{HOT, Outcome, Scaling, SizeChange, Stay, Timeline};

use super::table::Table;
use super::{MIB, counted, csv_cell, pools};

/// Writes the answer of `simulate`, with a row for each policy.
pub(crate) fn write(out: &mut dyn Write, outcomes: &[Outcome]) -> io::Result<()> {
    let Some(first) = outcomes.first() else { return Ok(()) };
    writeln!(out, "{}. A node is hot above {}% CPU.\n", describe_run(&first.timeline), HOT * 100.0)?;
    let mut table = Table::new([
        "SCHEDULER",
        "AUTOSCALER",
        "HOT-NODE-MINUTES",
        "HOT",
        "MEAN-CPU",
        "PENDING-MINUTES",
        "UNSERVED",
        "POD-HOURS",
        "REQUESTED-CORE-HOURS",
        "RESIZES",
        "MOVES",
        "NODES",
        "COST",
    ]);
    for Outcome { policy, figures, node_changes, is_cost_estimated, resizes, n_moves, .. } in outcomes {
        table.push([
            policy.scheduler.as_deref().unwrap_or_default().into(),
            policy.autoscaler.map_or("", Scaling::as_str).into(),
            figures.hot_node_minutes.to_string(),
            format!("{:.2}%", figures.hot_percent()),
            format!("{:.0}%", figures.utilisation * 100.0),
            // Rounded up, so that 0 means that no pod ever waited.
            format!("{:.0}", (figures.pending_hours * 60.0).ceil()),
            figures.unserved_percent().map(|percent| format!("{percent:.3}%")).unwrap_or_default(),
            format!("{:.1}", figures.pod_hours),
            resizes.map(|_| format!("{:.1}", figures.requested)).unwrap_or_default(),
            resizes.map(|(n_in_place, n_evicted)| (n_in_place + n_evicted).to_string()).unwrap_or_default(),
            n_moves.map(|count| count.to_string()).unwrap_or_default(),
            node_changes.map(|(n_added, n_removed)| format!("+{n_added}/-{n_removed}")).unwrap_or_default(),
            node_changes
                .map(|_| pools::hourly(Price { hourly: figures.cost, is_estimate: *is_cost_estimated }))
                .unwrap_or_default(),
        ]);
    }
    table.write(out)
}

fn describe_run(timeline: &Timeline) -> String {
    let nodes = counted(timeline.n_nodes_at_start, "node");
    let mut text = format!("{nodes} for {}", duration(timeline.duration - timeline.warmup));
    if timeline.warmup > 0 {
        text += &format!(", after a warm-up of {}", duration(timeline.warmup));
    }
    text
}

/// Writes a number of seconds as a Scenario would have it, such as `1h30m`.
fn duration(seconds: u64) -> String {
    let part = |count: u64, unit: char| if count > 0 { format!("{count}{unit}") } else { String::new() };
    [part(seconds / 3600, 'h'), part(seconds / 60 % 60, 'm'), part(seconds % 60, 's')].concat()
}

/// Writes the file of `--log`, with a row for each pod that was bound.
pub(crate) fn write_log(out: &mut dyn Write, stays: &[Stay]) -> io::Result<()> {
    writeln!(out, "workload,pod,node,bound_s,ended_s")?;
    for Stay { workload, pod, node, bound, ended } in stays {
        let ended = ended.map(|time| time.to_string()).unwrap_or_default();
        writeln!(out, "{},{},{},{bound},{ended}", csv_cell(workload), csv_cell(pod), csv_cell(node))?;
    }
    Ok(())
}

/// Writes the file of `--size-log`.
pub(crate) fn write_size_log(out: &mut dyn Write, sizes: &[SizeChange]) -> io::Result<()> {
    writeln!(out, "workload,at_s,cpu_milli,mem_mib")?;
    for SizeChange { workload, at, cpu, memory } in sizes {
        let [cpu, memory] = [*cpu, memory / MIB].map(|amount| (amount * 1000.0).round() / 1000.0);
        writeln!(out, "{},{at},{cpu},{memory}", csv_cell(workload))?;
    }
    Ok(())
}

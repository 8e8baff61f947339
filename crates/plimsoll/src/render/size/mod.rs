//! The sizes of `size`, for people and as CSV.

mod patch;
mod reason;

use std::io::{self, Write};

use plimsoll_load::Resource;
use plimsoll_manifest::Diagnostic;
use plimsoll_plan::{Finding, MAX_NODES_CHECKED_UNASKED, SizedContainer, Sizing};
use plimsoll_pools::Price;

use super::finding::{self, Detail};
use super::table::Table;
use super::{
    BAD, BOLD, GOOD, counted, csv_cell, limit_unless_wide, pools, removal, styled, unjudged, words, write_heading,
    write_wrapped,
};
pub(crate) use patch::patches;
pub(super) use reason::{reason, risk_name};

const MOST_CONTAINERS: usize = 15;
const MOST_NAMESPACES: usize = 10;

/// Converts millicores or bytes to whole millicores or MiB, rounding up.
pub(super) fn in_units(resource: Resource, amount: i64) -> i64 {
    if resource == Resource::Memory { amount.max(0).unsigned_abs().div_ceil(1 << 20) as i64 } else { amount }
}

/// Writes a request and what it becomes, as in `2 -> 250m`.
pub(super) fn change(container: &SizedContainer<'_>, resource: Resource) -> String {
    let amount = &container.amounts[resource];
    arrow(resource, amount.now.request, amount.recommended.map_or(amount.now.request, |size| size.request))
}

pub(super) fn arrow(resource: Resource, now: i64, after: i64) -> String {
    let [now, after] = [now, after].map(|amount| words::amount(resource.name(), amount));
    if now == after { now } else { format!("{now} -> {after}") }
}

/// Says in a sentence or two what the sizes come to.
pub(super) fn headline(sizing: &Sizing<'_>) -> String {
    let is_changed = |it: &&SizedContainer<'_>| {
        it.has_stale_template || it.amounts.iter().any(|it| it.recommended.is_some_and(|size| size != it.now))
    };
    let n_changed = sizing.containers.iter().filter(is_changed).count();
    let n_unknown = sizing.containers.iter().filter(|it| it.amounts.iter().all(|it| it.recommended.is_none())).count();
    let all = counted(sizing.containers.len(), "container");
    if n_changed == 0 {
        return match n_unknown {
            0 => format!("Nothing to change in {all}."),
            _ if n_unknown == sizing.containers.len() => format!("{n_unknown} of {all} cannot be sized."),
            _ => format!("No change is recommended. {n_unknown} of {all} cannot be sized."),
        };
    }
    let [now, after] = sizing.hourly_cost.map(pools::hourly);
    let [n_now, n_after] = sizing.n_nodes;
    let fleet = if n_now == n_after {
        format!("The pods still need {}", counted(n_now, "node"))
    } else {
        format!(
            "The pods then need {} in place of {n_now}, for {after} an hour in place of {now}",
            counted(n_after, "node")
        )
    };
    format!("{n_changed} of {all} should change. {fleet}.")
}

pub(super) fn finding_line(finding: &Finding) -> String {
    format!(
        "[{}] {}: {}",
        finding::severity_name(finding.severity),
        finding::title(finding),
        finding::message(finding, Detail::Brief)
    )
}

/// Says what the new sizes and the smaller fleet would break, one line each.
pub(super) fn new_findings(sizing: &Sizing<'_>) -> Vec<String> {
    let mut lines: Vec<String> =
        sizing.stuck.iter().chain(sizing.removal.gives_up.iter().flatten()).map(finding_line).collect();
    lines.splice(0..0, removal::last_domain_line(&sizing.removal).map(String::from));
    if sizing.removal.gives_up.is_none() {
        lines.push(format!(
            "`plimsoll check` is not run on over {MAX_NODES_CHECKED_UNASKED} nodes without --always-check."
        ));
    }
    lines
}

/// What must not be missed while the answer goes to a file.
pub(crate) fn warnings(sizing: &Sizing<'_>) -> Vec<Diagnostic> {
    let stuck = sizing.stuck.iter().take(MOST_CONTAINERS).map(|finding| Diagnostic::warning(finding_line(finding)));
    stuck.chain(unjudged::warnings(&sizing.unjudged)).collect()
}

/// Writes the answer of `size`.
pub(crate) fn write(out: &mut dyn Write, sizing: &Sizing<'_>, is_wide: bool) -> io::Result<()> {
    let style = if !sizing.stuck.is_empty() {
        BAD
    } else if sizing.changed.is_empty() {
        BOLD
    } else {
        GOOD
    };
    writeln!(out, "{}", styled(style, headline(sizing)))?;
    let most = limit_unless_wide(MOST_CONTAINERS, is_wide);
    if !sizing.containers.is_empty() {
        writeln!(out)?;
        containers_table(sizing).write_at_most(out, most)?;
        write_heading(out, "Why")?;
        let mut by_reason = indexmap::IndexMap::<String, Vec<String>>::new();
        for container in sizing.containers.iter().take(most) {
            by_reason
                .entry(reason(container))
                .or_default()
                .push(format!("{}/{}", container.subject.key.name, container.name));
        }
        for (reason, names) in by_reason {
            write_wrapped(out, "  ", &format!("{}: {reason}", plimsoll_model::some_of(names, 3)))?;
        }
    }
    if !sizing.changed.is_empty() {
        write_result(out, sizing, is_wide)?;
    }
    unjudged::write(out, &sizing.unjudged, is_wide)
}

fn containers_table(sizing: &Sizing<'_>) -> Table {
    let mut table = Table::new([
        "NAMESPACE",
        "WORKLOAD",
        "CONTAINER",
        "PODS",
        "CPU",
        "CPU-PEAK",
        "MEMORY",
        "MEMORY-PEAK",
        "SAVES",
        "RISK",
    ]);
    for container in &sizing.containers {
        let peak = |resource: Resource| {
            container.amounts[resource].peak.map(|peak| reason::usage(resource, peak)).unwrap_or_default()
        };
        let saving = pools::hourly(Price { hourly: container.saving, is_estimate: true });
        table.push([
            container.subject.key.namespace.to_string(),
            container.subject.to_string(),
            container.name.to_string(),
            container.n_pods.to_string(),
            change(container, Resource::Cpu),
            peak(Resource::Cpu),
            change(container, Resource::Memory),
            peak(Resource::Memory),
            if container.saving > 0.0 { saving } else { String::new() },
            container.risk.map_or("", risk_name).into(),
        ]);
    }
    table
}

fn write_result(out: &mut dyn Write, sizing: &Sizing<'_>, is_wide: bool) -> io::Result<()> {
    write_heading(out, "By namespace")?;
    let mut table = Table::new(["NAMESPACE", "CPU", "MEMORY", "HOURLY-COST"]);
    for namespace in &sizing.namespaces {
        let [now, after] = namespace.requests;
        let [cpu, memory] = Resource::ALL.map(|resource| arrow(resource, now[resource], after[resource]));
        table.push([namespace.name.to_string(), cpu, memory, namespace.hourly_cost.map(pools::hourly).join(" -> ")]);
    }
    table.write_at_most(out, limit_unless_wide(MOST_NAMESPACES, is_wide))?;
    if sizing.hourly_cost.iter().any(|price| price.is_estimate) {
        writeln!(out, "{}", pools::estimate_note())?;
    }
    removal::write_steps(out, &sizing.removal, is_wide)?;
    write_heading(out, "What that gives up")?;
    let mut lines = new_findings(sizing);
    if lines.is_empty() {
        lines.push("`plimsoll check` finds nothing new.".into());
    }
    removal::write_lines(out, lines, limit_unless_wide(MOST_NAMESPACES, is_wide))
}

/// Writes a row for each container. A cell is empty where nothing is known.
pub(crate) fn write_csv(out: &mut dyn Write, sizing: &Sizing<'_>) -> io::Result<()> {
    writeln!(
        out,
        "namespace,subject,container,pods,cpu_milli,cpu_milli_recommended,cpu_milli_peak,mem_mib,mem_mib_recommended,mem_mib_peak,hourly_saving,risk,reason"
    )?;
    for container in &sizing.containers {
        let mut cells = vec![
            csv_cell(&container.subject.key.namespace),
            csv_cell(&container.subject.to_string()),
            csv_cell(&container.name),
            container.n_pods.to_string(),
        ];
        for resource in Resource::ALL {
            let amount = &container.amounts[resource];
            let figures = [
                Some(amount.now.request),
                amount.recommended.map(|size| size.request),
                amount.peak.map(|peak| peak as i64),
            ];
            cells.extend(figures.map(|figure| figure.map(|it| in_units(resource, it).to_string()).unwrap_or_default()));
        }
        cells.extend([
            format!("{:.6}", container.saving),
            container.risk.map_or("", risk_name).into(),
            csv_cell(&reason(container)),
        ]);
        writeln!(out, "{}", cells.join(","))?;
    }
    Ok(())
}

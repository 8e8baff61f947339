//! The page of `size`, with each container's use against its old and its new request.

use std::io::{self, Write};

use plimsoll_load::Resource;
use plimsoll_plan::{SizedContainer, Sizing};
use plimsoll_sizing::CELL_SECONDS;

use super::{Escaped, end_page, start_page};
use crate::render::size::{arrow, change, headline, new_findings, reason, risk_name};
use crate::render::{counted, pools, unjudged, words};

const MOST_CONTAINERS: usize = 200;
const MOST_LINES: usize = 30;
/// The size of a chart, in the units of its `viewBox`. The labels of its two lines are to the right of the plot.
const PLOT_WIDTH: f32 = 400.0;
const PLOT_HEIGHT: f32 = 70.0;
const LABEL_HEIGHT: f32 = 12.0;

/// Writes the answer of `size`.
pub(crate) fn write(out: &mut dyn Write, sizing: &Sizing<'_>) -> io::Result<()> {
    start_page(out, "What pods should request")?;
    let class = if !sizing.stuck.is_empty() {
        "bad"
    } else if sizing.changed.is_empty() {
        ""
    } else {
        "good"
    };
    writeln!(out, r#"<div class="verdict {class}"><b>{}</b></div>"#, Escaped(headline(sizing)))?;
    if !sizing.changed.is_empty() {
        write_namespaces(out, sizing)?;
    }
    write_list(out, "What that gives up", &new_findings(sizing))?;
    write_list(out, "Not judged", &unjudged::lines(&sizing.unjudged))?;
    writeln!(out, "<h2>Containers</h2>\n<p>Those at risk come first, and then those that would save most.</p>")?;
    let hours = CELL_SECONDS / 3600;
    write!(out, r#"<div class="key"><span><i class="use"></i>the busiest pod's peak in each {hours} hours</span>"#)?;
    writeln!(out, r#"<span><i class="old"></i>requested now</span><span><i class="new"></i>recommended</span></div>"#)?;
    for container in sizing.containers.iter().take(MOST_CONTAINERS) {
        write_container(out, container)?;
    }
    if sizing.containers.len() > MOST_CONTAINERS {
        writeln!(out, "<p>{} more are in <code>-o csv</code>.</p>", sizing.containers.len() - MOST_CONTAINERS)?;
    }
    end_page(out)
}

fn write_namespaces(out: &mut dyn Write, sizing: &Sizing<'_>) -> io::Result<()> {
    write!(out, r#"<h2>By namespace</h2><div class="wide"><table><thead><tr>"#)?;
    for heading in ["Namespace", "CPU requested", "Memory requested", "Hourly cost"] {
        write!(out, r#"<th scope="col">{heading}</th>"#)?;
    }
    writeln!(out, "</tr></thead><tbody>")?;
    for namespace in sizing.namespaces.iter().take(MOST_LINES) {
        let [now, after] = namespace.requests;
        let [cpu, memory] = Resource::ALL.map(|resource| arrow(resource, now[resource], after[resource]));
        write!(out, r#"<tr><th scope="row">{}</th>"#, Escaped(&namespace.name))?;
        for cell in [cpu, memory, namespace.hourly_cost.map(pools::hourly).join(" -> ")] {
            write!(out, "<td>{}</td>", Escaped(cell.replace("->", "→")))?;
        }
        writeln!(out, "</tr>")?;
    }
    writeln!(out, "</tbody></table></div>")?;
    if sizing.namespaces.len() > MOST_LINES {
        writeln!(out, "<p>{} more are in <code>-o wide</code>.</p>", sizing.namespaces.len() - MOST_LINES)?;
    }
    if sizing.hourly_cost.iter().any(|price| price.is_estimate) {
        writeln!(out, "<p>{}</p>", Escaped(pools::estimate_note()))?;
    }
    Ok(())
}

fn write_list(out: &mut dyn Write, title: &str, lines: &[String]) -> io::Result<()> {
    if !lines.is_empty() {
        writeln!(out, "<h2>{title}</h2>")?;
    }
    for line in lines.iter().take(MOST_LINES) {
        writeln!(out, r#"<div class="item"><p>{}</p></div>"#, Escaped(line))?;
    }
    if lines.len() > MOST_LINES {
        writeln!(out, "<p>{} more are in <code>-o wide</code>.</p>", lines.len() - MOST_LINES)?;
    }
    Ok(())
}

fn write_container(out: &mut dyn Write, container: &SizedContainer<'_>) -> io::Result<()> {
    let class = if container.risk.is_some() { "bad" } else { "" };
    write!(out, r#"<div class="item {class}"><h3>{}, {} "#, Escaped(&container.subject), Escaped(&container.name))?;
    write!(
        out,
        "<small>in {}, {}</small>",
        Escaped(&container.subject.key.namespace),
        counted(container.n_pods, "pod")
    )?;
    if let Some(risk) = container.risk {
        write!(out, " <mark>{}</mark>", risk_name(risk))?;
    }
    writeln!(out, r#"</h3><p>{}</p><div class="pair">"#, Escaped(reason(container)))?;
    for (resource, title) in [(Resource::Cpu, "CPU"), (Resource::Memory, "Memory")] {
        let change = Escaped(change(container, resource).replace("->", "→"));
        write!(out, "<figure><figcaption>{title}<small>{change}</small></figcaption>")?;
        write!(out, r#"<svg viewBox="0 0 490 {}" role="img" aria-label="{title}: {change}">"#, PLOT_HEIGHT + 16.0)?;
        write_chart(out, container, resource)?;
        writeln!(out, "</svg></figure>")?;
    }
    writeln!(out, "</div></div>")
}

fn write_chart(out: &mut dyn Write, container: &SizedContainer<'_>, resource: Resource) -> io::Result<()> {
    let amount = &container.amounts[resource];
    let mut peaks: Vec<Option<f32>> = container.history.iter().flat_map(|history| history.peaks(resource)).collect();
    let span = match (peaks.len() as u64 * CELL_SECONDS / 3600, amount.peak) {
        (0, None) => "no usage is known".into(),
        (0, Some(_)) => "one sample".into(),
        (hours @ ..48, _) => format!("the last {hours} hours"),
        (hours, _) => format!("the last {} days", hours / 24),
    };
    if peaks.is_empty() {
        peaks.push(amount.peak);
    }
    let new = amount.recommended.map(|size| size.request).filter(|new| *new != amount.now.request);
    let top = peaks.iter().flatten().copied().fold(amount.now.request.max(new.unwrap_or(1)) as f32, f32::max);
    let y_of = |value: f32| PLOT_HEIGHT - (PLOT_HEIGHT - 6.0) * value / top;
    write!(out, r#"<path class="area use" d="M0 {PLOT_HEIGHT}"#)?;
    for (n_drawn, peak) in (1..).zip(&peaks) {
        write!(out, "V{:.1}H{:.0}", y_of(peak.unwrap_or(0.0)), PLOT_WIDTH * n_drawn as f32 / peaks.len() as f32)?;
    }
    write!(out, r#"V{PLOT_HEIGHT}z"/><text y="{}">{span}</text>"#, PLOT_HEIGHT + 13.0)?;
    let mut lines = vec![("old", "now", amount.now.request)];
    lines.extend(new.map(|new| ("new", "new", new)));
    lines.sort_by_key(|(.., request)| std::cmp::Reverse(*request));
    // The lower label moves down where the two would overlap.
    let mut least_baseline = 0.0;
    for (class, label, request) in lines {
        let y = y_of(request as f32);
        let baseline = f32::max(y + 4.0, least_baseline);
        least_baseline = baseline + LABEL_HEIGHT;
        write!(out, r#"<path class="line {class}" d="M0 {y:.1}H{PLOT_WIDTH}"/>"#)?;
        write!(
            out,
            r#"<text x="{}" y="{baseline:.1}">{label} {}</text>"#,
            PLOT_WIDTH + 6.0,
            words::amount(resource.name(), request)
        )?;
    }
    Ok(())
}

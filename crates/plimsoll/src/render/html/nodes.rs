//! Nodes by zone: a tile and a row for each, with its pods.
//!
//! Pods are text, not elements, and long lists of rows are folded. A browser then lays out little of a large cluster,
//! and its own search still finds every name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::HashMap;
use plimsoll_manifest::{Input, some_of};
use plimsoll_model::{Check, Meta, Node, Object, PODS, Str, ZONE_LABEL};
use plimsoll_plan::{Finding, Measured, NodeLoad, Plan};
use plimsoll_scheduler::Usage;

use super::Text;
use crate::render::plan::{percent, pool_of};
use crate::render::{counted, words};

/// In a larger cluster the tiles are small, and the rows are folded in groups of this many.
const MOST_ROWS: usize = 100;

/// The worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    Failed,
    Blocked,
    Finding,
    Drained,
    Cordoned,
}

impl Mark {
    fn sign_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Failed => ("×", "failed"),
            Self::Blocked => ("!", "drain blocked"),
            Self::Finding => ("!", "drain finding"),
            Self::Drained => ("D", "drained"),
            Self::Cordoned => ("C", "cordoned"),
        }
    }
}

struct Entry<'a> {
    /// Names make poor anchors, as they may be anything.
    id: usize,
    node: &'a Node,
    /// `None` if it failed.
    load: Option<&'a NodeLoad>,
    used: Option<[f32; 2]>,
    mark: Option<Mark>,
    running: Vec<&'a Meta>,
    new: Vec<&'a Meta>,
}

impl Entry<'_> {
    fn fullest(&self) -> Option<(i128, &Str)> {
        self.load?.usage.iter().map(|it| (percent(it.requested, it.allocatable), &it.resource)).max()
    }
}

pub(super) fn write(
    out: &mut dyn Write,
    plan: &Plan,
    input: &Input,
    measured: &Measured,
    findings: &[Finding],
) -> io::Result<()> {
    let mut all = entries(plan, input, measured, findings);
    all.sort_by_cached_key(|it| (it.mark.is_none(), it.mark, Reverse(it.fullest().map(|it| it.0)), it.id));
    let (has_use, is_large) = (all.iter().any(|it| it.used.is_some()), all.len() > MOST_ROWS);
    let mut zones = BTreeMap::<_, Vec<_>>::new();
    all.iter().for_each(|it| zones.entry(it.node.meta.labels.get(ZONE_LABEL)).or_default().push(it));
    writeln!(out, "<h2>Nodes</h2>")?;
    key(out, &all, measured, has_use)?;
    for (zone, nodes) in zones {
        let zone = Text(zone.map_or("No zone".into(), |it| format!("Zone {it}")));
        let bars = if has_use { 4 } else { 2 };
        writeln!(out, r#"<section style="--bars:{bars}"><h3>{zone} <small>{}</small></h3>"#, totals(&nodes))?;
        write!(out, r#"<div class="map{}">"#, if is_large { " dense" } else { "" })?;
        nodes.iter().try_for_each(|it| tile(out, it))?;
        writeln!(out, "</div>")?;
        if is_large { folded(out, &nodes, has_use) } else { rows(out, &nodes, has_use) }?;
        writeln!(out, "</section>")?;
    }
    Ok(())
}

fn entries<'a>(plan: &'a Plan, input: &'a Input, measured: &Measured, findings: &[Finding]) -> Vec<Entry<'a>> {
    let drains = findings.iter().filter(|it| it.check == Check::Drain);
    let mut marks = HashMap::from_iter(drains.flat_map(|it| &it.places).map(|node| (node, Mark::Finding)));
    marks.extend(plan.disruptions.iter().map(|it| match (it.is_drain, it.blockers.is_empty()) {
        (false, _) => (&it.node, Mark::Failed),
        (true, false) => (&it.node, Mark::Blocked),
        (true, true) => (&it.node, Mark::Drained),
    }));
    let mut nodes = BTreeMap::from_iter(input.objects.iter().filter_map(|object| match object {
        Object::Node(it) if marks.get(&it.meta.name) == Some(&Mark::Failed) => Some((&it.meta.name, (&**it, None))),
        _ => None,
    }));
    nodes.extend(plan.nodes.iter().map(|it| (&it.node.meta.name, (&*it.node, Some(it)))));
    let [mut running, mut new] = [&plan.bound, &plan.pods].map(|pods| {
        let mut by_node = HashMap::<_, Vec<_>>::default();
        for (node, pod) in pods.iter().filter_map(|it| Some((it.placement.as_ref().ok()?, &it.pod))) {
            by_node.entry(node).or_default().push(&pod.meta);
        }
        by_node.values_mut().for_each(|pods| pods.sort_by_key(|it| (&it.namespace, &it.name)));
        by_node
    });
    let entries = nodes.into_iter().enumerate().map(|(id, (name, (node, load)))| Entry {
        id,
        node,
        load,
        used: load.and(measured.nodes.get(name).copied()),
        mark: marks.get(name).copied().or(node.unschedulable.then_some(Mark::Cordoned)),
        running: running.remove(name).unwrap_or_default(),
        new: new.remove(name).unwrap_or_default(),
    });
    entries.collect()
}

fn key(out: &mut dyn Write, all: &[Entry<'_>], measured: &Measured, has_use: bool) -> io::Result<()> {
    write!(out, "<p>Each tile is a node, filled by its fullest resource. Select a tile or a row to see its pods, ")?;
    write!(out, "or search the page for a name. ")?;
    if has_use {
        let time = measured.time.and_then(|it| jiff::Timestamp::from_second(it).ok());
        let time = time.map_or(String::new(), |it| format!(" at {} UTC", it.strftime("%F %R")));
        write!(out, "Use was measured{time}, so it lacks the pods that are new here.")?;
    } else {
        write!(out, "The input has no usage for these nodes, so only requests are shown.")?;
    }
    write!(out, r#"</p><div class="key"><span><i class="asked"></i>requested</span>"#)?;
    if has_use {
        write!(out, r#"<span><i class="used"></i>used, in the right half</span>"#)?;
    }
    let marks = Vec::from_iter(all.iter().filter_map(|it| it.mark));
    for same in marks.chunk_by(PartialEq::eq) {
        let (sign, name) = same[0].sign_and_name();
        write!(out, "<span><mark>{sign}</mark> {name} ({})</span>", same.len())?;
    }
    writeln!(out, "</div>")
}

/// Of the CPU and the memory of those nodes that have an amount, in percent.
fn fill(nodes: &[&Entry<'_>], amount: fn(&Entry<'_>, &Usage, usize) -> Option<i64>) -> [Option<i128>; 2] {
    [0, 1].map(|i| {
        let each = nodes.iter().filter_map(|it| {
            let usage = &it.load?.usage[1 + i];
            Some((amount(it, usage, i)?, usage.allocatable))
        });
        each.reduce(|a, b| (a.0.saturating_add(b.0), a.1.saturating_add(b.1))).map(|(part, all)| percent(part, all))
    })
}

fn requested(nodes: &[&Entry<'_>]) -> [Option<i128>; 2] {
    fill(nodes, |_, usage, _| Some(usage.requested))
}

fn used(nodes: &[&Entry<'_>]) -> [Option<i128>; 2] {
    fill(nodes, |it, _, i| Some(it.used?[i] as i64))
}

fn n_pods(nodes: &[&Entry<'_>]) -> String {
    let (n_running, n_new) = nodes.iter().fold((0, 0), |sum, it| (sum.0 + it.running.len(), sum.1 + it.new.len()));
    let all = counted(n_running + n_new, "pod");
    if n_new == 0 { all } else { format!("{all}, {n_new} new") }
}

fn totals(nodes: &[&Entry<'_>]) -> String {
    let mut text = format!("{} · {}", counted(nodes.len(), "node"), n_pods(nodes));
    for (name, shares) in [("requested", requested(nodes)), ("used", used(nodes))] {
        if let [Some(cpu), Some(memory)] = shares {
            text += &format!(" · {name}: {cpu}% of CPU, {memory}% of memory");
        }
    }
    text
}

fn tile(out: &mut dyn Write, it: &Entry<'_>) -> io::Result<()> {
    write!(out, r##"<a href="#n{}" title="{}: "##, it.id, Text(&it.node.meta.name))?;
    if let Some((sign, name)) = it.mark.map(Mark::sign_and_name) {
        return write!(out, r#"{name}">{sign}</a>"#);
    }
    let (share, resource) = it.fullest().map_or((0, PODS), |(share, resource)| (share, resource.as_str()));
    write!(out, "{share}% of {} requested", Text(resource))?;
    match used(&[it]).into_iter().flatten().max() {
        Some(used) => write!(out, r#", {used}% used" class="both" style="--r:{share};--u:{used}"></a>"#),
        None => write!(out, r#"" style="--r:{share}"></a>"#),
    }
}

fn folded(out: &mut dyn Write, nodes: &[&Entry<'_>], has_use: bool) -> io::Result<()> {
    writeln!(out, "<details><summary>Nodes and their pods, the marked and the fullest first</summary>")?;
    if nodes.len() <= MOST_ROWS {
        rows(out, nodes, has_use)?;
    } else {
        for (group, first) in nodes.chunks(MOST_ROWS).zip((1..).step_by(MOST_ROWS)) {
            let (last, totals) = (first + group.len() - 1, totals(group));
            writeln!(out, r#"<details class="item"><summary>{first} to {last} <small>{totals}</small></summary>"#)?;
            rows(out, group, has_use)?;
            writeln!(out, "</details>")?;
        }
    }
    writeln!(out, "</details>")
}

fn rows(out: &mut dyn Write, nodes: &[&Entry<'_>], has_use: bool) -> io::Result<()> {
    let headings = ["Node", "CPU requested", "Memory requested", "CPU used", "Memory used"];
    let n_bars = if has_use { 4 } else { 2 };
    write!(out, r#"<div class="head">"#)?;
    headings[..=n_bars].iter().try_for_each(|it| write!(out, "<span>{it}</span>"))?;
    writeln!(out, "</div>")?;
    for it in nodes.iter().copied() {
        write!(out, r#"<details class="node"><summary><span>{} "#, Text(&it.node.meta.name))?;
        it.mark.iter().try_for_each(|mark| write!(out, "<mark>{}</mark> ", mark.sign_and_name().1))?;
        write!(out, "<small>{}</small></span>", n_pods(&[it]))?;
        for share in requested(&[it]).into_iter().chain(used(&[it])).take(n_bars) {
            match share {
                Some(share) => write!(out, r#"<i style="--v:{share}">{share}%</i>"#),
                None => write!(out, "<i>–</i>"),
            }?;
        }
        // A link to what is inside a closed row opens it.
        write!(out, r#"</summary><p id="n{}">{}"#, it.id, Text(facts(it)))?;
        pods(out, "New", &it.new)?;
        pods(out, "Running", &it.running)?;
        writeln!(out, "</p></details>")?;
    }
    Ok(())
}

fn facts(it: &Entry<'_>) -> String {
    let Some(load) = it.load else { return "It is gone, with its pods.".into() };
    let amounts = load.usage.iter().filter(|it| it.requested > 0 || it.allocatable > 0).map(|it| {
        let [requested, all] = [it.requested, it.allocatable]
            .map(|amount| if it.resource == PODS { amount.to_string() } else { words::amount(&it.resource, amount) });
        format!("{} {requested}/{all}", it.resource)
    });
    let mut text = format!("Pool: {}. Requested: {}.", pool_of(load), Vec::from_iter(amounts).join(", "));
    text.extend((!it.node.taints.is_empty()).then(|| format!(" Taints: {}.", some_of(&it.node.taints, 8))));
    text
}

fn pods(out: &mut dyn Write, title: &str, pods: &[&Meta]) -> io::Result<()> {
    if !pods.is_empty() {
        write!(out, "\n<b>{title}</b>")?;
    }
    for same in pods.chunk_by(|a, b| a.namespace == b.namespace) {
        write!(out, "\n{}: {}", Text(&same[0].namespace), Text(&same[0].name))?;
        same[1..].iter().try_for_each(|it| write!(out, ", {}", Text(&it.name)))?;
    }
    Ok(())
}

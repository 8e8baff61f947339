//! One pod's scheduling decision for people: the outcome, each node's verdict, and the fixes.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use indexmap::IndexMap;
use plimsoll_model::{Str, some_of};
use plimsoll_plan::{Answer, Eviction, Outcome};
use plimsoll_scheduler::{Cause, Failure, NodeReport, Plugin, Reason, Verdict};

use super::table::Table;
use super::{
    BAD, BOLD, GOOD, counted, fixes, limit_unless_wide, load, plain, pools, styled, unjudged, words, write_heading,
    write_indented,
};

const MOST_SCORED_NODES: usize = 10;
const MOST_CAUSES: usize = 5;
const MOST_VICTIMS: usize = 10;
const HOW_TO_READ_SCORES: &str = "Each score is a plugin's 0 to 100 times its weight. The highest total wins, so only differences between nodes count.";

/// Writes the answer of `explain` for a pod or a workload.
pub(crate) fn write(out: &mut dyn Write, answer: &Answer, is_wide: bool) -> io::Result<()> {
    write_outcome(out, answer)?;
    let nodes = best_first(answer);
    let most_nodes = limit_unless_wide(MOST_SCORED_NODES, is_wide);
    write_scores(out, &nodes, most_nodes)?;
    load::write(out, &nodes, most_nodes)?;
    write_rejections(out, &answer.nodes, limit_unless_wide(MOST_CAUSES, is_wide))?;
    if let Some(eviction) = &answer.preemption {
        write_preemption(out, eviction, limit_unless_wide(MOST_VICTIMS, is_wide))?;
    }
    if !answer.pools.is_empty() {
        write_heading(out, "No pool adds a node")?;
        for line in pools::refusal_lines(&answer.pools) {
            write_indented(out, &line)?;
        }
    }
    write_fixes(out, answer)?;
    unjudged::write(out, &answer.unjudged, is_wide)
}

fn write_outcome(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    let pod = answer.pod.meta.key();
    if let Some(node) = &answer.bound_to {
        let preface = format!("{pod} is on {node}. This is what would happen if it were scheduled anew.");
        writeln!(out, "{}\n", plain(&preface))?;
    }
    match &answer.outcome {
        Outcome::Fits(node) => {
            writeln!(out, "{}", styled(GOOD, format!("{pod} fits, and goes to {node}.")))?;
            for line in pools::added_lines(answer.node_added.as_slice()) {
                writeln!(out, "That is a new node. The pool {}", plain(&line))?;
            }
            if answer.n_stuck > 0 {
                let stuck = counted(answer.n_stuck, "pod");
                writeln!(out, "{}", styled(BAD, format!("But {stuck} of its workload will not run.")))?;
            }
            if let Some(recorded) =
                answer.pod.status.unschedulable_message.as_ref().filter(|_| answer.node_added.is_none())
            {
                let recorded = plain(recorded);
                writeln!(out, "The dump may be partial or stale: the cluster's scheduler said \"{recorded}\"")?;
            }
        }
        Outcome::Pending(failure) => {
            writeln!(out, "{}", styled(BAD, format!("{pod} is Pending.")))?;
            writeln!(out, "{}", plain(&failure.to_string()))?;
            for claim in &answer.unbound_claims {
                write_indented(out, &words::unbound_claim(claim))?;
            }
        }
        Outcome::Refused(rejection) => {
            writeln!(out, "{}", styled(BAD, format!("The API server would refuse a pod for {pod}.")))?;
            writeln!(out, "{}", plain(&words::rejection(rejection)))?;
        }
        Outcome::Stalled(stalled) => {
            writeln!(out, "{}", styled(BAD, format!("{pod} on {} {}.", stalled.node, words::stall(&stalled.stall))))?;
        }
    }
    Ok(())
}

/// Orders the nodes: the chosen one, then the other feasible ones by their scores, and last the rejected ones.
fn best_first(answer: &Answer) -> Vec<&NodeReport> {
    let is_chosen = |node: &NodeReport| matches!(&answer.outcome, Outcome::Fits(chosen) if *chosen == node.name);
    let mut nodes = Vec::from_iter(&answer.nodes);
    nodes.sort_by_key(|node| (!is_chosen(node), Reverse(node.verdict.total())));
    nodes
}

/// A feasible node, with its weighted scores.
struct ScoredNode<'a> {
    name: &'a Str,
    scores: &'a [(Plugin, i64)],
    total: i64,
}

impl<'a> ScoredNode<'a> {
    fn new(node: &'a NodeReport) -> Option<Self> {
        let Verdict::Feasible(scores) = &node.verdict else { return None };
        Some(Self { name: &node.name, scores, total: node.verdict.total()? })
    }
}

fn write_scores(out: &mut dyn Write, nodes: &[&NodeReport], most: usize) -> io::Result<()> {
    let feasible: Vec<_> = nodes.iter().copied().filter_map(ScoredNode::new).collect();
    let Some(best) = feasible.first() else { return Ok(()) };

    let mut headings = vec!["NODE", "TOTAL"];
    headings.extend(best.scores.iter().map(|(plugin, _)| column_name(*plugin)));
    let mut table = Table::new(headings);
    for node in feasible.iter().take(most) {
        let mut cells = vec![node.name.to_string(), node.total.to_string()];
        cells.extend(node.scores.iter().map(|(_, score)| score.to_string()));
        table.push(cells);
    }
    writeln!(out)?;
    table.write(out)?;

    if feasible.len() > most {
        writeln!(out, "... and {} (-o wide shows all)", counted(feasible.len() - most, "more feasible node"))?;
    }
    let n_tied = feasible.iter().filter(|node| node.total == best.total).count();
    if n_tied > 1 {
        writeln!(out, "{n_tied} nodes tie; kube-scheduler would pick any of them.")?;
    }
    if let Some(runner_up) = feasible.iter().find(|node| node.total < best.total) {
        writeln!(out, "{}", plain(&deciding_scores(best, runner_up)))?;
    }
    if feasible.len() > 1 {
        writeln!(out, "{HOW_TO_READ_SCORES}")?;
    }
    Ok(())
}

fn column_name(plugin: Plugin) -> &'static str {
    plugin.name().trim_start_matches("NodeResources")
}

/// Says by how much the best node leads another, and which plugins make up that lead, the most favourable first.
fn deciding_scores(best: &ScoredNode<'_>, runner_up: &ScoredNode<'_>) -> String {
    let mut leads = Vec::new();
    for ((plugin, score), (_, other_score)) in best.scores.iter().zip(runner_up.scores) {
        if score != other_score {
            leads.push((*plugin, score - other_score));
        }
    }
    leads.sort_by_key(|(_, lead)| Reverse(*lead));
    let parts: Vec<_> = leads.iter().map(|(plugin, lead)| format!("{} {lead:+}", column_name(*plugin))).collect();
    format!("{} beats {} by {}: {}.", best.name, runner_up.name, best.total - runner_up.total, parts.join(", "))
}

/// A node that a filter rejected.
struct RejectedNode<'a> {
    name: &'a Str,
    causes: &'a [Cause],
}

/// The nodes that were rejected for the very same causes, and so share a line.
struct CauseGroup<'a> {
    causes: &'a [Cause],
    names: Vec<&'a Str>,
}

/// Writes a section for each filter and set of reasons, with up to `most` lines of causes.
fn write_rejections(out: &mut dyn Write, nodes: &[NodeReport], most: usize) -> io::Result<()> {
    let mut by_reasons = BTreeMap::<(Plugin, &[Reason]), Vec<RejectedNode<'_>>>::new();
    for node in nodes {
        if let Verdict::Rejected { plugin, reasons, causes } = &node.verdict {
            by_reasons.entry((*plugin, reasons)).or_default().push(RejectedNode { name: &node.name, causes });
        }
    }
    for ((plugin, reasons), rejected) in by_reasons {
        let title = format!("{plugin} rejects {}", counted(rejected.len(), "node"));
        writeln!(out, "\n{}: {}", styled(BOLD, title), plain(&some_of(reasons, usize::MAX)))?;
        let groups = group_by_causes(rejected);
        for group in groups.iter().take(most) {
            let explanations: Vec<_> = if group.causes.is_empty() {
                reasons.iter().map(words::reason).collect()
            } else {
                group.causes.iter().map(words::cause).collect()
            };
            // The names share their line with the causes, so there is room for fewer of them than of lines.
            let names = some_of(&group.names, most.saturating_sub(2));
            write_indented(out, &format!("{names}: {}", explanations.join("; ")))?;
        }
        let n_hidden = groups.iter().skip(most).map(|group| group.names.len()).sum();
        if n_hidden > 0 {
            writeln!(out, "  ... and {} (-o wide shows all)", counted(n_hidden, "more node"))?;
        }
    }
    Ok(())
}

/// Among nodes that are short of a resource, the nearest misses come first. The rest keep their order.
fn group_by_causes(mut nodes: Vec<RejectedNode<'_>>) -> Vec<CauseGroup<'_>> {
    nodes.sort_by_key(|node| match node.causes.first() {
        Some(Cause::Shortfall { free, .. }) => Reverse(*free),
        _ => Reverse(0),
    });
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for node in nodes {
        groups.entry(node.causes).or_default().push(node.name);
    }
    groups.into_iter().map(|(causes, names)| CauseGroup { causes, names }).collect()
}

fn write_preemption(out: &mut dyn Write, eviction: &Eviction, most: usize) -> io::Result<()> {
    write_heading(out, "Preemption")?;
    let victims = some_of(&eviction.victims, most);
    write_indented(out, &format!("The pod would evict {victims}, and then run on {}.", eviction.node))?;
    if eviction.n_budget_violations > 0 {
        writeln!(out, "  That breaks a disruption budget for {}.", counted(eviction.n_budget_violations, "pod"))?;
    }
    Ok(())
}

fn write_fixes(out: &mut dyn Write, answer: &Answer) -> io::Result<()> {
    if answer.fixes.is_empty() {
        let fits_no_node =
            matches!(&answer.outcome, Outcome::Pending(failure) if matches!(**failure, Failure::Unfit { .. }));
        if fits_no_node && answer.preemption.is_none() {
            writeln!(out, "\nNone of the small changes that were tried gets it running.")?;
        }
        return Ok(());
    }
    write_heading(out, "Fixes, each tried and seen to work")?;
    for (number, fix) in (1..).zip(&answer.fixes) {
        write_indented(out, &format!("{number}. {}.", fixes::summary(fix)))?;
    }
    Ok(())
}

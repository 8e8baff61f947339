//! How few nodes hold every pod, for people.

use std::collections::BTreeSet;
use std::io::{self, Write};

use plimsoll_model::{Str, some_of};
use plimsoll_plan::{Immovable, Packing, UnplacedPod};
use plimsoll_scheduler::Failure;

use super::{BAD, GOOD, counted, limit_unless_wide, plain, removal, styled, unjudged, write_indented};

const MOST_NAMES: usize = 10;

/// Writes the answer of `capacity --fewest-nodes`. With `-o wide` it lists every pod that moves.
pub(crate) fn write(out: &mut dyn Write, packing: &Packing, is_wide: bool) -> io::Result<()> {
    let most = limit_unless_wide(MOST_NAMES, is_wide);
    write_headline(out, packing)?;

    let moves: Vec<_> = packing.pods.iter().filter(|packed| packed.from.as_ref() != Some(&packed.node)).collect();
    let moved = counted(moves.len(), "pod");
    writeln!(out, "The input uses {}; this packing puts {moved} elsewhere.", packing.n_in_use)?;
    write_nodes(out, "Can go", Vec::from_iter(&packing.removable), most)?;
    write_nodes(out, "Kept for a pod that names its node", nodes_kept_for(packing, Immovable::Pinned), most)?;
    write_nodes(out, "Kept for a pod that cannot be judged", nodes_kept_for(packing, Immovable::Unjudged), most)?;
    if is_wide {
        for packed in moves {
            let from = packed.from.as_deref().unwrap_or("no node");
            write_indented(out, &format!("{}: {from} -> {}", packed.pod.meta.key(), packed.node))?;
        }
    }

    write_unplaced(out, packing, most)?;
    if packing.n_uncreated > 0 {
        let pods = counted(packing.n_uncreated, "pod");
        writeln!(out, "Left out: {pods} that would not be created. `plimsoll plan` says why.")?;
    }
    let n_drained = packing.removal.drain_order.len();
    if n_drained < packing.removable.len() {
        writeln!(
            out,
            "With budgets and the scheduler's own choices, a drain empties only {}.",
            counted(n_drained, "node")
        )?;
    }
    removal::write(out, &packing.removal, is_wide)?;
    unjudged::write(out, &packing.unjudged, is_wide)
}

fn write_headline(out: &mut dyn Write, packing: &Packing) -> io::Result<()> {
    let n_kept = packing.kept.len();
    let nodes = counted(n_kept + packing.removable.len(), "node");
    let verb = if n_kept == 1 { "holds" } else { "hold" };
    let headline = if packing.is_complete() {
        styled(GOOD, format!("{n_kept} of {nodes} {verb} everything."))
    } else {
        styled(BAD, format!("{n_kept} of {nodes} {verb} the pods that have a place."))
    };
    writeln!(out, "{headline}")?;
    if packing.lower_bound == n_kept {
        writeln!(out, "No packing has fewer.")?;
    } else {
        writeln!(out, "No packing has fewer than {}.", packing.lower_bound)?;
    }
    if packing.is_out_of_steps {
        writeln!(out, "The search ran out of steps, so a better packing may exist.")?;
    }
    Ok(())
}

/// Returns, in the order of their names, the nodes that have a pod which cannot move for this reason.
fn nodes_kept_for(packing: &Packing, reason: Immovable) -> Vec<&Str> {
    let pods = packing.pods.iter().filter(|packed| packed.immovable == Some(reason));
    let nodes: BTreeSet<_> = pods.map(|packed| &packed.node).collect();
    nodes.into_iter().collect()
}

fn write_nodes(out: &mut dyn Write, label: &str, nodes: Vec<&Str>, most: usize) -> io::Result<()> {
    if nodes.is_empty() {
        return Ok(());
    }
    writeln!(out, "{label}: {}", plain(&some_of(nodes, most)))
}

fn write_unplaced(out: &mut dyn Write, packing: &Packing, most: usize) -> io::Result<()> {
    let unplaced = &packing.unplaced;
    if unplaced.is_empty() {
        return Ok(());
    }
    writeln!(out, "No place was found for {}:", counted(unplaced.len(), "pod"))?;
    for UnplacedPod { pod, failure } in unplaced.iter().take(most) {
        write_indented(out, &format!("{}: {}", pod.meta.key(), why_unplaced(failure.as_deref())))?;
    }
    if unplaced.len() > most {
        writeln!(out, "  and {} more, which -o wide lists", unplaced.len() - most)?;
    }
    Ok(())
}

/// Says why a pod that the packing leaves out had no node in the input either.
pub(super) fn why_unplaced(failure: Option<&Failure>) -> String {
    match failure {
        Some(failure) => failure.to_string(),
        None => "it was preempted, and has no controller".into(),
    }
}

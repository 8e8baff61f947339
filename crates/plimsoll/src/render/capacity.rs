//! How many more replicas of a workload fit, for people.

use std::io::{self, Write};

use plimsoll_cluster::Obstacle;
use plimsoll_plan::Capacity;
use plimsoll_scheduler::{Failure, Preemption};

use super::{BAD, GOOD, counted, plain, pools, styled, unjudged, words, write_indented};

/// Writes the answer of `capacity` for a workload or a pod.
pub(crate) fn write(out: &mut dyn Write, capacity: &Capacity) -> io::Result<()> {
    let style = if capacity.n_more > 0 { GOOD } else { BAD };
    writeln!(out, "{}", styled(style, headline(capacity)))?;
    if !capacity.nodes_added.is_empty() {
        let nodes = counted(capacity.nodes_added.len(), "node");
        let price = pools::hourly(capacity.nodes_added.iter().map(|added| added.price).sum());
        let n_present = capacity.n_more_on_present_nodes;
        writeln!(out, "The present nodes take {n_present}. For the rest the pools add {nodes}, at {price} an hour.")?;
    }
    writeln!(out, "The next: {}", plain(&why_no_more(capacity)))?;
    for line in pools::refusal_lines(&capacity.pools) {
        write_indented(out, &format!("The pool {line}"))?;
    }
    if let Some(Obstacle::Pending(_, failure)) = &capacity.obstacle
        && let Failure::Unfit { preemption: Preemption::Evict { .. }, .. } = **failure
    {
        writeln!(out, "It would preempt pods of lower priority, which does not count as fitting.")?;
    }
    unjudged::write(out, &capacity.unjudged, false)
}

fn headline(capacity: &Capacity) -> String {
    let Capacity { subject, n_running, n_more, .. } = capacity;
    let verb = if *n_more == 1 { "fits" } else { "fit" };
    if subject.kind == "Pod" {
        format!("{} like {subject} {verb}.", counted(*n_more, "more pod"))
    } else {
        format!("{} of {subject} {verb}, beside the {n_running} on nodes.", counted(*n_more, "more replica"))
    }
}

/// Says what stops the first replica that does not fit.
pub(super) fn why_no_more(capacity: &Capacity) -> String {
    match &capacity.obstacle {
        Some(obstacle) => words::obstacle(obstacle),
        None => format!("the count stops at the limit of {} pods", capacity.limit),
    }
}

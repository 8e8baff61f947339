//! How many more replicas fit.

use std::io::{self, Write};

use plimsoll_manifest::limits::MAX_PODS;
use plimsoll_plan::{Capacity, Obstacle};
use plimsoll_scheduler::{Failure, Preemption};
use serde_json::json;

use super::{BAD, GOOD, counted, plain, styled, words};

fn message(capacity: &Capacity) -> String {
    capacity
        .obstacle
        .as_ref()
        .map_or_else(|| format!("the count stops at the limit of {MAX_PODS} pods"), words::obstacle)
}

pub(crate) fn write(out: &mut dyn Write, capacity: &Capacity) -> io::Result<()> {
    let Capacity { subject, n_running, n_more, obstacle } = capacity;
    let (noun, verb) =
        (if subject.kind == "Pod" { "more pod" } else { "more replica" }, if *n_more == 1 { "fits" } else { "fit" });
    let headline = match subject.kind.as_str() {
        "Pod" => format!("{} like {subject} {verb}.", counted(*n_more, noun)),
        _ => format!("{} of {subject} {verb}, beside the {n_running} on nodes.", counted(*n_more, noun)),
    };
    writeln!(out, "{}", styled(if *n_more > 0 { GOOD } else { BAD }, headline))?;
    writeln!(out, "The next: {}", plain(&message(capacity)))?;
    let preempts = |it: &Failure| matches!(it, Failure::Unfit { preemption: Preemption::Evict { .. }, .. });
    if matches!(obstacle, Some(Obstacle::Pending(_, failure)) if preempts(failure)) {
        writeln!(out, "It would preempt pods of lower priority, which does not count as fitting.")?;
    }
    Ok(())
}

pub(crate) fn json(out: &mut dyn Write, capacity: &Capacity) -> io::Result<()> {
    let Capacity { subject, n_running, n_more, .. } = capacity;
    let answer = json!({
        "subject": subject.to_string(),
        "namespace": subject.key.namespace,
        "running": n_running,
        "more": n_more,
        "message": message(capacity),
    });
    super::json::write(out, &answer)
}

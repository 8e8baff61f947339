//! Answers as JSON, with a module for each command.
//!
//! The fields' names are a promise to programs: add to them, and change none.
//!
//! A struct's fields are written in their order, and the keys of a `json!` object in alphabetical order. Lists with an
//! entry for each pod of a plan are structs that borrow their text, because a `Value` would copy every name.

mod autoscaler;
mod capacity;
mod check;
mod diff;
mod explain;
mod fixes;
mod plan;
mod pools;
mod rebalance;
mod sarif;
mod simulate;
mod size;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use plimsoll_cluster::Unjudged;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

pub(crate) use autoscaler::autoscaler;
pub(crate) use capacity::{capacity, cheapest, packing};
pub(crate) use check::report;
pub(crate) use diff::diff;
pub(crate) use explain::answer;
pub(crate) use plan::{Timing, plan};
pub(crate) use rebalance::rebalancing;
pub(crate) use sarif::sarif;
pub(crate) use simulate::simulation;
pub(crate) use size::sizing;

/// Writes a value as indented JSON, and ends the line.
pub(super) fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    // Through a buffer of a known type, the many small writes are not virtual calls.
    let mut out = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer_pretty(&mut out, value)?;
    writeln!(out)?;
    out.flush()
}

/// A value that is written as the string that it displays as, without that string being built first.
struct Displayed<T>(T);

impl<T: Display> Serialize for Displayed<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Lists what an answer could not cover, in the same form for every command.
fn unjudged_json(unjudged: &[Unjudged]) -> Value {
    let entry = |Unjudged { subject, doubt }: &Unjudged| json!({"subject": Displayed(subject), "namespace": subject.key.namespace, "reason": super::unjudged::reason(doubt)});
    unjudged.iter().map(entry).collect()
}

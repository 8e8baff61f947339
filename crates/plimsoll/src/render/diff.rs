//! The answer of `diff`, for people.

use std::io::{self, Write};

use plimsoll_cluster::{Unjudged, WorkloadId};
use plimsoll_model::some_of;
use plimsoll_plan::Diff;

use super::ci::Review;
use super::{BAD, GOOD, check, counted, finding, pools, styled, unjudged, write_wrapped};
use crate::review::Located;

const MOST_NAMES: usize = 6;

/// What `diff` has found, tied to the change's files.
pub(crate) struct Verdict<'a> {
    pub(crate) passes: bool,
    pub(crate) new: Vec<Located<'a>>,
    /// How many manifests are new or different.
    pub(crate) n_changed: usize,
    pub(crate) removed: &'a [WorkloadId],
    pub(crate) unjudged: Vec<Unjudged>,
    pub(crate) diff: &'a Diff,
}

impl Verdict<'_> {
    /// Says in a sentence whether the change passes.
    pub(super) fn headline(&self) -> String {
        match (self.new.len(), self.passes) {
            (0, true) if self.n_changed + self.removed.len() == 0 => "Nothing changes.".into(),
            (0, true) => "The change breaks nothing that was tried.".into(),
            (0, false) => "The change cannot be judged in full.".into(),
            (n_new, _) => format!("The change brings {}.", counted(n_new, "new finding")),
        }
    }

    /// What else the change does, in a sentence each.
    pub(super) fn effects(&self) -> Vec<String> {
        let diff = self.diff;
        let mut lines = Vec::new();
        if !diff.fixed.is_empty() {
            lines.push(format!("It fixes {}.", some_of(diff.fixed.iter().map(finding::title), MOST_NAMES)));
        }
        if !self.removed.is_empty() {
            lines.push(format!("It removes {}.", some_of(self.removed.iter().map(finding::name_of), MOST_NAMES)));
        }
        lines.extend(pools::added_lines(&diff.nodes_added).into_iter().map(|line| format!("The pool {line}.")));
        let [before, after] = diff.hourly_cost.map(pools::hourly);
        if before != after {
            let mark = if after.starts_with('~') { ", by an estimate" } else { "" };
            lines.push(format!("An hour of the nodes costs {after} in place of {before}{mark}."));
        }
        let mut counts = format!(
            "Objects changed: {}. Findings from before: {}.",
            self.n_changed + self.removed.len(),
            diff.n_existing
        );
        if diff.is_narrowed {
            counts += " Only the cases that the change can reach were played; --always-check plays all.";
        }
        lines.push(counts);
        lines
    }

    /// The verdict as a review of a pull request.
    pub(crate) fn review(&self) -> Review<'_> {
        Review {
            passes: self.passes,
            headline: self.headline(),
            findings: &self.new,
            notes: self.effects(),
            unjudged: &self.unjudged,
        }
    }
}

/// Writes the answer of `diff`.
pub(crate) fn write(out: &mut dyn Write, verdict: &Verdict<'_>, is_wide: bool) -> io::Result<()> {
    check::write_findings(out, &verdict.new, is_wide)?;
    writeln!(out, "{}", styled(if verdict.passes { GOOD } else { BAD }, verdict.headline()))?;
    for line in verdict.effects() {
        write_wrapped(out, "", &line)?;
    }
    if !is_wide && verdict.new.iter().any(|located| located.patches.iter().any(Option::is_some)) {
        writeln!(out, "Each fix has been tried. -o wide shows the patches.")?;
    }
    unjudged::write(out, &verdict.unjudged, is_wide)
}

//! The smallest changes that get a Pending pod running. A fix is offered only after a plan with it has worked.

mod candidates;
mod edit;

use plimsoll_manifest::Input;
use plimsoll_model::Object;

pub use edit::Edit;

use crate::subject::{Subject, Trial};
use crate::{Outcome, Progress, Settings};

/// More changes at once are no longer a small fix.
const MAX_EDITS: usize = 3;
const MAX_FIXES: usize = 6;
/// Each trial is a whole plan, so a large input gets fewer: about this many pods are placed in the search.
const EFFORT: usize = 3_000_000;

/// Changes that work together.
#[derive(Clone, Debug)]
pub struct Fix {
    pub edits: Vec<Edit>,
}

struct Search<'a> {
    input: &'a Input,
    settings: &'a Settings,
    subject: Subject,
    baseline: &'a Trial,
}

/// Tries single changes, then pairs, then triples, and stops at the first size at which any works.
pub(crate) fn search(
    input: &Input,
    settings: &Settings,
    subject: Subject,
    baseline: &Trial,
    progress: Progress<'_>,
) -> Vec<Fix> {
    let search = Search { input, settings, subject, baseline };
    let size = input
        .objects
        .iter()
        .map(|it| if let Object::Workload(workload) = it { 1 + workload.replicas as usize } else { 1 });
    let budget = (EFFORT / size.sum::<usize>()).clamp(12, 150);
    let mut level: Vec<_> = candidates::of(baseline, input).into_iter().map(|edit| vec![edit]).collect();
    // A pod that is short of two resources needs both lowered, and that is still one idea.
    let lowered: Vec<_> =
        level.iter().flatten().filter(|edit| matches!(edit, Edit::LowerRequest { .. })).cloned().collect();
    level.extend((lowered.len() > 1).then_some(lowered));
    let (mut fixes, mut n_tried) = (Vec::<Fix>::new(), 0);
    while fixes.is_empty() && !level.is_empty() {
        let mut next = Vec::<Vec<Edit>>::new();
        for edits in level.into_iter().take(budget - n_tried) {
            progress(n_tried, budget);
            n_tried += 1;
            let is_variant = |fix: &Fix| fix.edits.iter().all(|a| edits.iter().any(|b| a.is_variant_of(b)));
            if fixes.len() == MAX_FIXES || fixes.iter().any(is_variant) {
                continue;
            }
            match search.try_edits(&edits) {
                Ok(()) => fixes.push(search.shrink(Fix { edits })),
                Err(Some(trial)) if edits.len() < MAX_EDITS => {
                    for more in candidates::of(&trial, input)
                        .into_iter()
                        .filter(|more| !edits.iter().any(|it| it.repeats(more)))
                    {
                        let longer: Vec<_> = edits.iter().cloned().chain([more]).collect();
                        if !next.iter().any(|other| other.iter().all(|edit| longer.contains(edit))) {
                            next.push(longer);
                        }
                    }
                }
                Err(_) => {}
            }
        }
        level = next;
    }
    fixes
}

impl Search<'_> {
    /// Works if all the subject's pods run, and no more of the others are left out or preempted than before.
    fn try_edits(&self, edits: &[Edit]) -> Result<(), Option<Box<Trial>>> {
        let mut input = self.input.clone();
        edits.iter().for_each(|edit| edit.apply(&mut input, &self.baseline.editable));
        let trial = self.subject.try_on(&input, self.settings, None).map_err(|_| None)?;
        let is_harmless =
            trial.n_others_stuck <= self.baseline.n_others_stuck && trial.n_preempted <= self.baseline.n_preempted;
        let runs = trial.n_stuck == 0 && matches!(trial.answer.outcome, Outcome::Fits(_));
        if runs && is_harmless { Ok(()) } else { Err(Some(Box::new(trial))) }
    }

    /// Bisects each edit that has a size down to the least that still works.
    fn shrink(&self, mut fix: Fix) -> Fix {
        for i in 0..fix.edits.len() {
            let Some((mut fails, mut works)) = fix.edits[i].extent() else { continue };
            while fails.abs_diff(works) > 1 {
                let mut edits = fix.edits.clone();
                let middle = fails.midpoint(works);
                edits[i].resize(middle);
                match self.try_edits(&edits) {
                    Ok(()) => (fix, works) = (Fix { edits }, middle),
                    Err(_) => fails = middle,
                }
            }
        }
        fix
    }
}

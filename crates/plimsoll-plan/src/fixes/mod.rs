//! The smallest changes that cure a problem. A fix is offered only after the engine has played it, and it has worked.

pub(crate) mod candidates;
mod edit;

use plimsoll_manifest::Input;
use plimsoll_model::Object;

pub use edit::Edit;
pub(crate) use edit::clones;

use crate::subject::{Subject, Trial};
use crate::{Outcome, Progress, Settings};

/// More changes at once are no longer a small fix.
const MAX_EDITS: usize = 3;
/// Each trial is a whole plan, so a large input gets fewer: about this many pods are placed in the search.
const EFFORT: usize = 3_000_000;

/// Changes that work together.
#[derive(Clone, Debug)]
pub struct Fix {
    pub edits: Vec<Edit>,
}

/// Plays some edits. If they do not work and the flag is set, it says what might help on top of them.
pub(crate) type Try<'a> = &'a mut dyn FnMut(&[Edit], bool) -> Result<(), Vec<Edit>>;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub(crate) n_trials: usize,
    pub(crate) n_fixes: usize,
}

/// Tries single changes, then pairs, then triples, and stops at the first size at which any works.
pub(crate) fn search(first: Vec<Edit>, limits: Limits, attempt: Try<'_>, progress: Progress<'_>) -> Vec<Fix> {
    // A pod that is short of two resources needs both lowered, and that is still one idea.
    let lowered = Vec::from_iter(first.iter().filter(|edit| matches!(edit, Edit::LowerRequest { .. })).cloned());
    let mut level =
        Vec::from_iter(first.into_iter().map(|edit| vec![edit]).chain((lowered.len() > 1).then_some(lowered)));
    let (mut fixes, mut n_tried) = (Vec::<Fix>::new(), 0);
    while fixes.is_empty() && !level.is_empty() {
        let mut next = Vec::<Vec<Edit>>::new();
        for edits in level.into_iter().take(limits.n_trials - n_tried) {
            progress(n_tried, limits.n_trials);
            n_tried += 1;
            let is_variant = |fix: &Fix| fix.edits.iter().all(|a| edits.iter().any(|b| a.is_variant_of(b)));
            if fixes.len() == limits.n_fixes || fixes.iter().any(is_variant) {
                continue;
            }
            let Err(further) = attempt(&edits, fixes.is_empty() && edits.len() < MAX_EDITS) else {
                fixes.push(shrink(Fix { edits }, None, attempt));
                continue;
            };
            for more in further.into_iter().filter(|more| !edits.iter().any(|it| it.repeats(more))) {
                let longer: Vec<_> = edits.iter().cloned().chain([more]).collect();
                if !next.iter().any(|other| other.iter().all(|edit| longer.contains(edit))) {
                    next.push(longer);
                }
            }
        }
        level = next;
    }
    fixes
}

/// Bisects each edit that has a size down to the least that still works, but not below its size in `least`.
pub(crate) fn shrink(mut fix: Fix, least: Option<&Fix>, attempt: Try<'_>) -> Fix {
    for i in 0..fix.edits.len() {
        let Some((mut fails, mut works)) = fix.edits[i].extent() else { continue };
        if let Some((_, size)) = least.and_then(|it| it.edits[i].extent()) {
            fails = size - (size - fails).signum();
        }
        while fails.abs_diff(works) > 1 {
            let mut edits = fix.edits.clone();
            let middle = fails.midpoint(works);
            edits[i].resize(middle);
            match attempt(&edits, false) {
                Ok(()) => (fix, works) = (Fix { edits }, middle),
                Err(_) => fails = middle,
            }
        }
    }
    fix
}

/// A fix works if all the subject's pods run, and no more of the others are left out or preempted than before.
pub(crate) fn for_pod(
    input: &Input,
    settings: &Settings,
    subject: Subject,
    baseline: &Trial,
    progress: Progress<'_>,
) -> Vec<Fix> {
    let size = input
        .objects
        .iter()
        .map(|it| if let Object::Workload(workload) = it { 1 + workload.replicas as usize } else { 1 });
    let limits = Limits { n_trials: (EFFORT / size.sum::<usize>()).clamp(12, 150), n_fixes: 6 };
    // Other Pending pods may take the new nodes first.
    let guesses = |trial: &Trial| candidates::of(&trial.answer, trial.n_stuck + trial.n_others_stuck, input);
    let mut attempt = |edits: &[Edit], wants_more: bool| {
        let mut input = input.clone();
        edits.iter().for_each(|edit| edit.apply(&mut input, &baseline.editable));
        let trial = subject.try_on(&input, settings, None).map_err(|_| Vec::new())?;
        let is_harmless = trial.n_others_stuck <= baseline.n_others_stuck && trial.n_preempted <= baseline.n_preempted;
        let runs = trial.n_stuck == 0 && matches!(trial.answer.outcome, Outcome::Fits(_));
        if runs && is_harmless { Ok(()) } else { Err(if wants_more { guesses(&trial) } else { Vec::new() }) }
    };
    let first = baseline.is_rolling.then_some(Edit::NoSurge).into_iter().chain(guesses(baseline));
    search(first.collect(), limits, &mut attempt, progress)
}

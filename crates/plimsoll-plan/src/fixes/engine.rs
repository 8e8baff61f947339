//! Tries edits, and searches for the smallest sets of them that work.

use plimsoll_cluster::Cluster;

use super::damage::Damage;
use super::edit::Edit;
use super::edits::{DeletePods, MoveVolumes, NoSurge, has_lost_volume};
use super::evidence::Evidence;
use super::remedy::{Remedy, Scope};
use crate::settings::Progress;

/// More changes at once are no longer a small fix.
const MAX_EDITS: usize = 3;
/// More fixes than this are no longer a choice that a reader can make.
const MAX_FIXES: usize = 6;
/// Where a trial makes more changes than this, one fix is enough, and its size need only be within a tenth of the least.
const COSTLY_CHANGES: usize = 5000;

/// Changes that were made together, after which the failing case ended well.
#[derive(Clone, Debug)]
pub struct Fix {
    /// The changes, in the order in which they were found.
    pub edits: Vec<Edit>,
}

/// Edits that are tried together, as one idea.
pub(crate) type Suggestion = Vec<Edit>;

/// Something that goes wrong, and can be played again.
pub(crate) trait Case {
    /// Lets edits of the cluster take effect before pods are edited, so that new nodes get their DaemonSets' pods.
    fn prepare(&self, cluster: &mut Cluster);

    /// Plays the case on a cluster that has just been edited, and judges how it ends for the scope.
    fn play_again(&self, cluster: &mut Cluster, scope: &Scope, wants_evidence: bool) -> Verdict;
}

/// How a case ends for the workloads that a fix is for.
pub(crate) enum Verdict {
    Cured,
    /// It still fails. There is evidence only if it was asked for, and may lead to further edits.
    Fails(Option<Box<Evidence>>),
}

/// Tries fixes for one case. It leaves the cluster as it finds it, which is as it is before the case.
pub(crate) struct Engine<'a> {
    pub(crate) cluster: &'a mut Cluster,
    case: &'a dyn Case,
    scope: &'a Scope,
    damage: &'a Damage,
    /// Whether a trial has made so many changes that the search should make do with fewer.
    is_costly: bool,
}

/// What a trial that has failed points to.
#[derive(Default)]
struct Leads {
    /// What it would take for an edited template to be rolled out, if its rollout has stuck.
    for_rollout: Option<Box<Edit>>,
    /// What might help on top of the edits that were tried.
    further: Vec<Edit>,
}

impl Evidence {
    /// What might help, likeliest first. The cluster must be as the failing case left it.
    pub(crate) fn suggestions(&self, cluster: &mut Cluster) -> Vec<Suggestion> {
        let edits = self.suggested_edits(cluster);
        // A pod that is short of two resources needs both lowered, and that is still one idea.
        let lowered: Suggestion = edits.iter().filter(|edit| matches!(edit, Edit::LowerRequest(_))).cloned().collect();
        let mut suggestions: Vec<Suggestion> = edits.into_iter().map(|edit| vec![edit]).collect();
        if lowered.len() > 1 {
            suggestions.push(lowered);
        }
        suggestions
    }

    fn suggested_edits(&self, cluster: &mut Cluster) -> Vec<Edit> {
        // No change to the pod or to the nodes that are left brings a volume back.
        if self.is_zone_loss && self.pending_pod().is_some_and(|pod| has_lost_volume(pod, cluster)) {
            return MoveVolumes::suggest(self, cluster).into_iter().map(Edit::MoveVolumes).collect();
        }
        Edit::suggest_all(self, cluster)
    }
}

impl<'a> Engine<'a> {
    pub(crate) fn new(cluster: &'a mut Cluster, case: &'a dyn Case, scope: &'a Scope, damage: &'a Damage) -> Self {
        Self { cluster, case, scope, damage, is_costly: false }
    }

    /// Makes the edits in a trial, and plays the case again. Every fix that is shown has passed here.
    fn try_edits(&mut self, edits: &[Edit], wants_further: bool) -> Result<(), Leads> {
        self.cluster.trial(|cluster| {
            let n_changes_before = cluster.n_changes();
            // The cluster is made ready before the pods change, since their rollout may need it.
            for edit in edits.iter().filter(|edit| !edit.edits_pods()) {
                edit.apply(cluster, self.scope).map_err(|_| Leads::default())?;
            }
            self.case.prepare(cluster);
            for edit in edits.iter().filter(|edit| edit.edits_pods()) {
                edit.apply(cluster, self.scope).map_err(|_| Leads::default())?;
            }
            let verdict = self.case.play_again(cluster, self.scope, wants_further);
            self.is_costly |= cluster.n_changes() - n_changes_before > COSTLY_CHANGES;
            match verdict {
                Verdict::Cured if self.damage.is_exceeded(cluster, self.scope) => Err(Leads::default()),
                Verdict::Cured => Ok(()),
                Verdict::Fails(evidence) => Err(Leads {
                    for_rollout: unstick_rollout(cluster, self.scope).map(Box::new),
                    further: evidence.map(|evidence| evidence.suggested_edits(cluster)).unwrap_or_default(),
                }),
            }
        })
    }

    /// Whether these edits cure the case.
    pub(crate) fn works(&mut self, edits: &[Edit]) -> bool {
        self.try_edits(edits, false).is_ok()
    }

    /// Tries the suggestions, then pairs, then triples, and stops at the first size at which any works.
    pub(crate) fn search(&mut self, mut level: Vec<Suggestion>, max_trials: usize, progress: Progress<'_>) -> Vec<Fix> {
        let mut fixes: Vec<Fix> = Vec::new();
        let mut n_tried = 0;
        while fixes.is_empty() && !level.is_empty() {
            let mut next_level = Vec::new();
            for mut edits in level.into_iter().take(max_trials - n_tried) {
                progress(n_tried, max_trials);
                n_tried += 1;
                let is_covered_by = |fix: &Fix| fix.edits.iter().all(|a| edits.iter().any(|b| a.is_variant_of(b)));
                let n_wanted = if self.is_costly { 1 } else { MAX_FIXES };
                if fixes.len() >= n_wanted || fixes.iter().any(is_covered_by) {
                    continue;
                }
                let wants_further = fixes.is_empty() && edits.len() < MAX_EDITS;
                match self.try_with_rollout(&mut edits, wants_further) {
                    Ok(()) => fixes.push(self.shrink(Fix { edits }, None)),
                    Err(further) => extend_level(&mut next_level, &edits, further),
                }
            }
            level = next_level;
        }
        fixes
    }

    /// Tries the edits. If they change a template whose rollout then sticks, it adds what that takes, and tries again.
    fn try_with_rollout(&mut self, edits: &mut Vec<Edit>, wants_further: bool) -> Result<(), Vec<Edit>> {
        let Err(leads) = self.try_edits(edits, wants_further) else { return Ok(()) };
        let is_new = |more: &Edit| !edits.iter().any(|edit| edit.is_variant_of(more));
        let Some(for_rollout) = leads
            .for_rollout
            .map(|edit| *edit)
            .filter(|more| edits.len() < MAX_EDITS && edits.iter().any(Edit::edits_pods) && is_new(more))
        else {
            return Err(leads.further);
        };
        let with_rollout: Vec<Edit> = edits.iter().cloned().chain([for_rollout]).collect();
        if !self.works(&with_rollout) {
            return Err(leads.further);
        }
        *edits = with_rollout;
        Ok(())
    }

    /// Bisects each edit that has a size down to the least that still works, but not below its size in `floor`.
    fn shrink(&mut self, mut fix: Fix, floor: Option<&Fix>) -> Fix {
        for place in 0..fix.edits.len() {
            let Some(extent) = fix.edits[place].extent() else { continue };
            let mut works = extent.size;
            let mut fails = match floor.and_then(|floor| floor.edits[place].extent()) {
                Some(floor) => floor.size - (floor.size - extent.no_op_size).signum(),
                None => extent.no_op_size,
            };
            while fails.abs_diff(works) > self.tolerance(works.abs_diff(extent.no_op_size)) {
                let middle = fails.midpoint(works);
                let mut smaller = fix.edits.clone();
                smaller[place].resize(middle);
                if self.works(&smaller) {
                    fix.edits = smaller;
                    works = middle;
                } else {
                    fails = middle;
                }
            }
        }
        fix
    }

    /// How far above the least that works an edit of this size may stay.
    fn tolerance(&self, size: u64) -> u64 {
        if self.is_costly { (size / 10).max(1) } else { 1 }
    }

    /// Grows another case's fix by what is suggested for this one, as little as makes it work here too.
    pub(crate) fn enlarge(&mut self, fix: &Fix, suggestions: &[Suggestion]) -> Option<Fix> {
        let mut larger = fix.clone();
        for edit in &mut larger.edits {
            if let Some(suggested) = suggestions.iter().flatten().find(|suggested| edit.is_variant_of(suggested)) {
                edit.enlarge(suggested);
            }
        }
        if larger.edits == fix.edits || !self.works(&larger.edits) {
            return None;
        }
        Some(self.shrink(larger, Some(fix)))
    }
}

/// The edit that may let a stuck rollout of the scope go on.
fn unstick_rollout(cluster: &Cluster, scope: &Scope) -> Option<Edit> {
    if let Some(deletion) = DeletePods::stuck(cluster, &scope.workloads) {
        return Some(Edit::DeletePods(deletion));
    }
    scope.workloads.iter().any(|workload| cluster[*workload].n_to_replace() > 0).then_some(Edit::NoSurge(NoSurge))
}

/// Adds `edits` with each of the further ones to the level, unless it has that set, or a part of it, already.
fn extend_level(level: &mut Vec<Suggestion>, edits: &[Edit], further: Vec<Edit>) {
    for more in further {
        let mut longer = edits.to_vec();
        match longer.iter_mut().find(|edit| edit.repeats(&more)) {
            Some(edit) => edit.enlarge(&more),
            None => longer.push(more),
        }
        if longer == edits {
            continue;
        }
        if !level.iter().any(|other| other.iter().all(|edit| longer.contains(edit))) {
            level.push(longer);
        }
    }
}

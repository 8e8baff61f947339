//! Ties findings to the files that people review: the line that causes each, and a patch for each fix.

pub(crate) mod dry_run;
mod edits;

use foldhash::HashMap;
use plimsoll_cluster::{Obstacle, Rejection, WorkloadId};
use plimsoll_manifest::{Change, Input, Manifest, Origin};
use plimsoll_model::{Check, Kind};
use plimsoll_plan::{Finding, Problem};

/// Each patch is checked by reading its file again, so only so many findings get theirs.
const MAX_PATCHED: usize = 50;

/// A finding, with its place in the user's files.
pub(crate) struct Located<'a> {
    pub(crate) finding: &'a Finding,
    /// What tells the finding from others of its list that have the same check, subject and sort of problem.
    pub(crate) distinction: Option<String>,
    pub(crate) origin: Option<Origin>,
    /// For each of the finding's fixes, a unified diff that makes it, if it is an edit of manifests that are at hand.
    pub(crate) patches: Vec<Option<String>>,
}

impl<'a> Located<'a> {
    pub(crate) fn nowhere(finding: &'a Finding) -> Self {
        Self { finding, distinction: None, origin: None, patches: vec![None; finding.fixes.len()] }
    }

    /// Each finding at the manifest of its subject. An object of a dump has no line that anybody would edit.
    pub(crate) fn in_input(findings: &'a [Finding], input: &Input) -> Vec<Self> {
        let manifests = input.objects.iter().enumerate().filter(|(_, object)| !object.meta().stored);
        let places: HashMap<_, _> =
            manifests.map(|(index, it)| (WorkloadId::new(it.kind(), it.meta()), index)).collect();
        let origin_of =
            |finding: &Finding| input.origin(*places.get(&finding.subject)?).filter(|it| it.line > 0).cloned();
        tell_apart(
            findings.iter().map(|finding| Self { origin: origin_of(finding), ..Self::nowhere(finding) }).collect(),
        )
    }

    /// The findings that a change causes, each at the changed field that is most likely to blame.
    pub(crate) fn in_change(findings: &'a [Finding], change: &Change) -> Vec<Self> {
        tell_apart(
            findings
                .iter()
                .enumerate()
                .map(|(place, finding)| Self::blamed(finding, change, place < MAX_PATCHED))
                .collect(),
        )
    }

    fn blamed(finding: &'a Finding, change: &Change, wants_patches: bool) -> Self {
        let ranked = change.changed_manifests().filter_map(|(new, old)| Some((suspicion(finding, new)?, new, old)));
        let culprit = ranked.min_by_key(|(suspicion, ..)| *suspicion);
        let origin = culprit.map(|(_, new, old)| change.origin_of_change(new, old, &field_at_fault(finding, new, old)));
        // A removal has no line in the head, so what suffers from it stands in.
        let of_subject = || Some(change.head.find(&finding.subject.kind, &finding.subject.key)?.origin.clone());
        let patches = finding
            .fixes
            .iter()
            .map(|fix| wants_patches.then(|| edits::patch(fix, finding, &change.head)).flatten())
            .collect();
        Self { finding, distinction: None, origin: origin.or_else(of_subject), patches }
    }
}

/// One subject may have a finding for each zone, with a fix of its own. Those are told apart by their first places.
fn tell_apart(mut list: Vec<Located<'_>>) -> Vec<Located<'_>> {
    let mut by_id = HashMap::<String, Vec<&mut Located<'_>>>::default();
    for located in &mut list {
        by_id.entry(crate::render::finding::id(located)).or_default().push(located);
    }
    for alike in by_id.into_values().filter(|alike| alike.len() > 1) {
        let mut n_seen = HashMap::<String, usize>::default();
        for located in alike {
            let place = located.finding.places.iter().min().map(ToString::to_string).unwrap_or_default();
            let number = *n_seen.entry(place.clone()).and_modify(|count| *count += 1).or_insert(1);
            located.distinction = Some(if number == 1 { place } else { format!("{place}:{number}") });
        }
    }
    list
}

/// How a changed manifest is tied to a finding, from the closest tie on.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Suspicion {
    IsItsAutoscaler,
    IsSubject,
    IsAffected,
    RulesItsNamespace,
    RulesTheCluster,
    TakesRoom,
}

fn suspicion(finding: &Finding, manifest: &Manifest) -> Option<Suspicion> {
    let is = |id: &WorkloadId| id.kind == manifest.id.kind && id.key == manifest.id.key;
    let namespace = &manifest.id.key.namespace;
    let is_target = |id: &WorkloadId| edits::scales(manifest, id);
    if finding.check == Check::AutoscaleMax && finding.affected.iter().any(is_target) {
        Some(Suspicion::IsItsAutoscaler)
    } else if is(&finding.subject) {
        Some(Suspicion::IsSubject)
    } else if finding.affected.iter().any(|id| is(id) || is_target(id)) {
        Some(Suspicion::IsAffected)
    } else if manifest.template_pointer().is_some() {
        Some(Suspicion::TakesRoom)
    } else if matches!(Kind::from_name(&manifest.id.kind)?, Kind::Service | Kind::ConfigMap) {
        None
    } else if *namespace == finding.subject.key.namespace {
        Some(Suspicion::RulesItsNamespace)
    } else {
        namespace.is_empty().then_some(Suspicion::RulesTheCluster)
    }
}

/// The path of the field that the finding itself points to. It is empty where only the difference can tell.
fn field_at_fault(finding: &Finding, new: &Manifest, old: Option<&Manifest>) -> String {
    let shortage = finding.hindrance.as_ref().and_then(|hindrance| hindrance.shortage.as_ref());
    match (&finding.problem, new.template_pointer(), shortage) {
        (Problem::Refused(rejection), ..) => match &**rejection {
            Rejection::Invalid { field, .. } => field.clone(),
            Rejection::Immutable(field) => (*field).into(),
            _ => String::new(),
        },
        (Problem::Stuck(Obstacle::Pending(..)), Some(template), Some(shortage)) if old.is_none() => {
            format!("{}.spec.containers[0].resources.requests.{}", template.replace('/', "."), shortage.resource)
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use plimsoll_model::Key;
    use plimsoll_plan::{Moment, Severity};

    use super::*;

    #[test]
    fn findings_of_one_subject_have_an_id_each() {
        let subject = WorkloadId { kind: "Pod".into(), key: Key { namespace: "shop".into(), name: "a".into() } };
        let finding = |check, place: &str| Finding {
            check,
            places: vec![place.into()],
            ..Finding::of_one(subject.clone(), Problem::Returns, Severity::Degraded, Moment::InCase)
        };
        let findings = [(Check::Drain, "n"), (Check::ZoneLoss, "b"), (Check::ZoneLoss, "c"), (Check::ZoneLoss, "c")];
        let findings = findings.map(|(check, place)| finding(check, place));
        let ids =
            Vec::from_iter(Located::in_input(&findings, &Input::default()).iter().map(crate::render::finding::id));
        let endings = Vec::from_iter(ids.iter().map(|id| id.split_once("Pod/a").unwrap().1));
        assert_eq!(endings, ["", ":b", ":c", ":c:2"]);
    }
}

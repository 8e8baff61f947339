//! A change to a team's manifests: what it adds, alters and removes.

mod hooks;
mod manifests;
pub(crate) mod outline;
mod patch;

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use plimsoll_model::{Kind, Object, RefusedObject, UnjudgedObject};
use serde_json::Value as Json;

use crate::decode::Item;
use crate::diagnostic::{Diagnostic, Origin, Severity};
use crate::{Input, Options};
pub(crate) use hooks::Release;
pub use manifests::{Manifest, ManifestId, Manifests};

/// The manifests before and after a change.
pub struct Change {
    /// The manifests before it. With none, it removes nothing.
    pub base: Manifests,
    /// The manifests after it.
    pub head: Manifests,
    /// The places among the head's manifests of those that are new or differ, each with its place in the base.
    pub changed: Vec<(usize, Option<usize>)>,
    /// What the base has and the head lacks.
    pub removed: Vec<ManifestId>,
    /// What is wrong with the manifests. The faults of those that do not change are left out, unless they are errors.
    pub diagnostics: Vec<Diagnostic>,
}

impl Change {
    /// Reads the two sides as `kubectl apply -f` reads files.
    pub fn read(base: &[PathBuf], head: &[PathBuf], options: &Options) -> Self {
        let (base, head) = rayon::join(|| Manifests::read(base, options), || Manifests::read(head, options));
        let in_base: HashMap<&ManifestId, usize> = base.all.iter().map(|it| &it.id).zip(0..).collect();
        let mut changed = Vec::new();
        for (place, manifest) in head.all.iter().enumerate() {
            let old = in_base.get(&manifest.id).copied();
            if old.is_none_or(|old| base.all[old].json != manifest.json) {
                changed.push((place, old));
            }
        }
        let in_head: HashSet<&ManifestId> = head.all.iter().map(|manifest| &manifest.id).collect();
        let gone = base.all.iter().filter(|it| !in_head.contains(&it.id) && !hooks::outlives_its_manifest(&it.json));
        let removed = gone.map(|manifest| manifest.id.clone()).collect();
        let mut change = Self { base, head, changed, removed, diagnostics: Vec::new() };
        change.gather_diagnostics();
        change
    }

    fn gather_diagnostics(&mut self) {
        for mut diagnostic in std::mem::take(&mut self.base.diagnostics) {
            let is_in_a_file = diagnostic.origin.as_ref().is_some_and(|origin| origin.line > 0);
            if diagnostic.severity == Severity::Error {
                // A change that mends a broken manifest has to be able to pass.
                if is_in_a_file {
                    diagnostic.severity = Severity::Warning;
                }
                self.diagnostics.push(diagnostic);
            }
        }
        let changed: HashSet<usize> = self.changed.iter().map(|(place, _)| *place).collect();
        for diagnostic in std::mem::take(&mut self.head.diagnostics) {
            let manifest = diagnostic.origin.as_ref().and_then(|origin| self.head.place_at(origin));
            if diagnostic.severity == Severity::Error || manifest.is_none_or(|place| changed.contains(&place)) {
                self.diagnostics.push(diagnostic);
            }
        }
        if self.head.all.is_empty() && !self.has_errors() {
            let help = "check that the command which renders it has worked; as it stands, it would remove everything";
            self.diagnostics.push(Diagnostic::error("the head is empty: it holds no objects").help(help));
        }
    }

    /// Whether any diagnostic is an error, so that the change cannot be judged.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// The manifests that are new or differ, each with its version in the base.
    pub fn changed_manifests(&self) -> impl Iterator<Item = (&Manifest, Option<&Manifest>)> + Clone {
        self.changed.iter().map(|(new, old)| (&self.head.all[*new], old.map(|old| &self.base.all[old])))
    }

    /// The changed objects that make or shape pods in a way that the model lacks.
    pub fn unjudged(&self) -> Vec<UnjudgedObject> {
        let entry = |(new, old): (&Manifest, Option<&Manifest>)| {
            let has_new_labels = |old: &Manifest| old.json["metadata"]["labels"] != new.json["metadata"]["labels"];
            let reason = if new.id.kind == Kind::Namespace.name() && old.is_some_and(has_new_labels) {
                "its labels change, and webhooks and Pod Security go by them"
            } else {
                new.doubt?
            };
            Some(UnjudgedObject { kind: new.id.kind.clone(), key: new.id.key.clone(), reason: reason.into() })
        };
        self.changed_manifests().filter_map(entry).collect()
    }

    /// Notes that the API server refuses the manifest at this place in the head, or its pods, in these words.
    pub fn refuse(&mut self, place: usize, field: String, problem: String) {
        let manifest = &mut self.head.all[place];
        let refused = RefusedObject { kind: manifest.id.kind.clone(), key: manifest.id.key.clone(), field, problem };
        let origin = manifest.origin.clone();
        manifest.items = vec![(Item::Refused(Box::new(refused)), origin)];
    }

    /// Gives the workload at this place in the head the pods that the API server's admission makes of its template.
    pub fn plan_as_admitted(&mut self, place: usize, pod: &Json, options: &Options) {
        let Some(Object::Pod(pod)) = Input::parse("the dry run", &pod.to_string(), options).objects.pop() else {
            return;
        };
        for (item, _) in &mut self.head.all[place].items {
            if let Item::Object(Object::Workload(workload), _) | Item::Unnamed(Object::Workload(workload)) = item {
                let template = &mut Arc::make_mut(workload).template;
                template.spec = pod.spec.with(|spec| {
                    // The model's own admission fills these in, and refuses a pod that comes with them.
                    spec.priority = template.spec.priority;
                    spec.never_preempts = template.spec.never_preempts;
                    spec.overhead = template.spec.overhead.clone();
                    spec.service_account_name = template.spec.service_account_name.clone();
                    spec.volumes = template.spec.volumes.clone();
                });
            }
        }
    }

    /// Where the change is written that most likely causes a finding: in `field`, or else in the first field that
    /// differs and bears on scheduling.
    pub fn origin_of_change(&self, new: &Manifest, old: Option<&Manifest>, field: &str) -> Origin {
        let named = outline::segments(field);
        let differing = old.map(|old| outline::differing_paths(&old.json, &new.json)).unwrap_or_default();
        let is_idle = |path: &&Vec<String>| {
            path.iter().any(|it| matches!(it.as_str(), "image" | "env" | "annotations" | "labels" | "command" | "args"))
        };
        let within = differing.iter().filter(|path| !named.is_empty() && path.starts_with(&named));
        let first = |paths: &mut dyn Iterator<Item = &Vec<String>>| paths.map(|it| new.outline.offset_of(it)).min();
        let offset = first(&mut within.into_iter())
            .or_else(|| first(&mut differing.iter().filter(|path| !is_idle(path))).filter(|_| named.len() < 2))
            .or_else(|| (!named.is_empty()).then(|| new.outline.offset_of(&named)))
            .or_else(|| first(&mut differing.iter()));
        offset.map_or_else(|| new.origin.clone(), |offset| self.head.origin_at(new, offset))
    }
}

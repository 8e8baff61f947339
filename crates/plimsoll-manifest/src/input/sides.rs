//! The cluster with a change's base applied, and with its head applied over that.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use plimsoll_model::{Key, Kind, Object, ResourceList, Str, Update};

use super::merge::Merger;
use super::{FileContent, Input};
use crate::change::{Change, Manifest, ManifestId, Release};
use crate::decode::Reading;
use crate::diagnostic::{Diagnostic, Severity};
use crate::options::Options;

/// The cluster on one side of a change.
pub struct Side {
    /// The cluster's objects, with the manifests applied.
    pub input: Input,
    /// The Jobs and pods that run as hooks, and then end.
    pub hooks: Vec<Object>,
}

impl Change {
    /// Reads the cluster from a fresh snapshot of a server and from files, and returns it before and after the change.
    /// The errors and warnings about it are added to the change's.
    pub fn sides(&mut self, live: Option<(&str, &str)>, paths: &[PathBuf], options: &Options) -> [Side; 2] {
        let reading = Reading::new(options);
        let start = live.map_or_else(Merger::default, |(server, text)| Merger::of_snapshot(server, text, &reading));
        let mut merger = Input::read_on_top(start, paths, &reading, options.recursive);
        let is_grave = |diagnostic: &Diagnostic| diagnostic.severity > Severity::Note;
        self.diagnostics.extend(merger.input.diagnostics.drain(..).filter(is_grave));

        let is_installed = |manifest: &Manifest| manifest.maker_of_pods().is_some_and(|object| merger.has(object));
        let is_upgrade = !self.base.all.is_empty() || self.head.all.iter().any(is_installed);
        let release = if is_upgrade { Release::Upgrade } else { Release::Install };
        let [old_hooks, new_hooks] = [&self.base, &self.head].map(|side| {
            let running = side.all.iter().filter(|manifest| manifest.runs_on(release) == Some(true));
            running.filter_map(Manifest::maker_of_pods).cloned().collect()
        });
        apply(&mut merger, self.base.all.iter_mut(), release);
        let before = merger.clone().finish();
        let changed: HashSet<usize> = self.changed.iter().map(|(place, _)| *place).collect();
        let head = self.head.all.iter_mut().enumerate().filter(|(place, _)| changed.contains(place));
        apply(&mut merger, head.map(|(_, manifest)| manifest), release);
        let mut after = merger.finish();
        after.remove(&self.removed);
        self.diagnostics.extend(after.diagnostics.iter().filter(|it| it.severity == Severity::Error).cloned());
        [Side { input: before, hooks: old_hooks }, Side { input: after, hooks: new_hooks }]
    }
}

/// Applies manifests as one `-f`. Of the hooks, only those are applied that run and make no pod.
fn apply<'a>(merger: &mut Merger, manifests: impl Iterator<Item = &'a mut Manifest>, release: Release) {
    let stays = |it: &&mut Manifest| it.runs_on(release).is_none_or(|runs| runs && it.maker_of_pods().is_none());
    let items = manifests.filter(stays).flat_map(|manifest| std::mem::take(&mut manifest.items)).collect();
    merger.add_file(FileContent { items, diagnostics: Vec::new(), foreign: false });
    merger.end_argument();
}

impl Input {
    /// Takes objects out, with all that the garbage collector would then delete.
    fn remove(&mut self, removed: &[ManifestId]) {
        if removed.is_empty() {
            return;
        }
        let mut gone: HashSet<(Str, Key)> = removed.iter().map(|id| (id.kind.clone(), id.key.clone())).collect();
        let mut is_kept = vec![true; self.objects.len()];
        let mut n_known = 0;
        while n_known != gone.len() {
            n_known = gone.len();
            for (object, is_kept) in self.objects.iter().zip(&mut is_kept).filter(|(_, is_kept)| **is_kept) {
                if goes_with(object, &gone) {
                    *is_kept = false;
                    gone.insert((object.kind().into(), object.meta().key()));
                }
            }
        }
        // A quota's status still counts what has gone, so its use is worked out afresh.
        let namespaces: HashSet<&Str> = gone.iter().map(|(_, key)| &key.namespace).collect();
        let earlier = self.updates.iter_mut().flat_map(|update| update.replaced.values_mut());
        for object in self.objects.iter_mut().chain(earlier) {
            if let Object::ResourceQuota(quota) = object
                && namespaces.contains(&quota.meta.namespace)
            {
                Arc::make_mut(quota).used = ResourceList::default();
            }
        }
        self.uncounted.retain(|it| !gone.contains(&(it.kind.clone(), it.key.clone())));
        self.coverage.refused.retain(|it| !gone.contains(&(it.kind.clone(), it.key.clone())));
        self.keep_only(&is_kept);
    }

    fn keep_only(&mut self, is_kept: &[bool]) {
        let mut n_kept_before = vec![0];
        for (index, is_kept) in is_kept.iter().enumerate() {
            n_kept_before.push(n_kept_before[index] + usize::from(*is_kept));
        }
        for Update { replaced, added } in &mut self.updates {
            let kept = std::mem::take(replaced).into_iter().filter(|(index, _)| is_kept[*index]);
            *replaced = kept.map(|(index, old)| (n_kept_before[index], old)).collect();
            *added = n_kept_before[added.start]..n_kept_before[added.end];
        }
        let mut flags = is_kept.iter();
        self.objects.retain(|_| flags.next() == Some(&true));
        let mut flags = is_kept.iter();
        self.origins.retain(|_| flags.next() == Some(&true));
    }
}

/// Whether the object is one of these, or its owner or its namespace is.
fn goes_with(object: &Object, gone: &HashSet<(Str, Key)>) -> bool {
    let meta = object.meta();
    let has = |kind: &str, namespace: &str, name: &str| {
        gone.contains(&(kind.into(), Key { namespace: namespace.into(), name: name.into() }))
    };
    has(object.kind(), &meta.namespace, &meta.name)
        || has(Kind::Namespace.name(), "", &meta.namespace)
        || meta.controller.as_ref().is_some_and(|owner| has(&owner.kind, &meta.namespace, &owner.name))
        || meta.deployment_name().is_some_and(|name| has(Kind::Deployment.name(), &meta.namespace, name))
}

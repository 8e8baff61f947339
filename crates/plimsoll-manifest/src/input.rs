//! Everything that a command was given, as one set of objects.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::{
    Checkpoint, DynamicPolicy, Key, Object, Scenario, SchedulerConfiguration, Str, format_str, name_suffix, stable_hash,
};
use rayon::prelude::*;

use crate::decode::{Item, Output, Reading};
use crate::diagnostic::Lines;
use crate::limits::MAX_CLUSTERS;
use crate::source::{Listing, Source, kustomization};
use crate::update::{Update, Updates};
use crate::{Diagnostic, NodeGroup, NodeSize, Origin, Severity, file, some_of};

#[derive(Clone, Debug)]
pub struct Options {
    /// For objects that name none.
    pub namespace: Str,
    pub recursive: bool,
    /// For the nodes of a kind config, which has no way to say.
    pub node_size: NodeSize,
    /// The plugins that a KubeSchedulerConfiguration may enable.
    pub known_plugins: Vec<&'static str>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            namespace: "default".into(),
            recursive: false,
            node_size: NodeSize::default(),
            known_plugins: Vec::new(),
        }
    }
}

/// A custom resource whose pods a plan cannot know.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uncounted {
    pub kind: Str,
    pub key: Key,
}

#[derive(Clone, Debug, Default)]
pub struct Input {
    /// In the order of the input. An object that is given again keeps its first place.
    pub objects: Vec<Object>,
    /// How `objects` came to be as they are, where that takes a rollout.
    pub updates: Vec<Update>,
    pub config: Option<(SchedulerConfiguration, Origin)>,
    /// For the profiles that have none of their own.
    pub policy: Option<Arc<DynamicPolicy>>,
    pub checkpoint: Option<(Checkpoint, Origin)>,
    /// Of the latest snapshot, in seconds since the Unix epoch.
    pub taken_at: Option<i64>,
    pub scenario: Option<(Scenario, Origin)>,
    pub uncounted: Vec<Uncounted>,
    pub diagnostics: Vec<Diagnostic>,
    origins: Vec<Origin>,
}

/// One file's content, with its offsets turned into lines.
pub(crate) struct FileContent {
    pub(crate) items: Vec<(Item, Origin)>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Nothing in it looks like a Kubernetes object.
    pub(crate) foreign: bool,
}

impl FileContent {
    pub(crate) fn read(source: &Source, reading: &Reading<'_>) -> Self {
        match source.text() {
            Ok(text) => Self::parse(source, &text, reading),
            Err(problem) => Self { items: Vec::new(), diagnostics: vec![*problem], foreign: false },
        }
    }

    fn parse(source: &Source, text: &str, reading: &Reading<'_>) -> Self {
        Self::parse_outermost(source, text, reading).with_embedded_policies(reading)
    }

    pub(crate) fn parse_outermost(source: &Source, text: &str, reading: &Reading<'_>) -> Self {
        let Output { items, findings, n_foreign, .. } = file::read(text, reading);
        let n_errors = findings.iter().filter(|finding| finding.diagnostic.severity == Severity::Error).count();
        let foreign = source.discovered && items.is_empty() && n_foreign > 0 && n_errors == n_foreign;
        let mut lines = Lines::new(&source.name, text);
        let items = items.into_iter().map(|(item, at)| (item, lines.origin(at))).collect();
        Self { items, diagnostics: findings.into_iter().map(|finding| lines.locate(finding)).collect(), foreign }
    }

    /// For text that the user never sees. A message names its object already, so the namespace replaces the line.
    fn without_lines(mut self) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.excerpt = None;
            let Some(origin) = &mut diagnostic.origin else { continue };
            let line = std::mem::take(&mut origin.line);
            if let Ok(i) = self.items.binary_search_by_key(&line, |(_, origin)| origin.line)
                && let Item::Object(object) = &self.items[i].0
                && !object.meta().namespace.is_empty()
            {
                origin.file = format!("{}, namespace {}", origin.file, object.meta().namespace).into();
            }
        }
        self.items.iter_mut().for_each(|(_, origin)| origin.line = 0);
        self
    }
}

impl Input {
    /// Reads files, directories and `-` for standard input, as `kubectl apply -f` does.
    pub fn read(paths: &[PathBuf], options: &Options) -> Self {
        Self::read_into(Merger::default(), paths, &Reading::new(options), options.recursive)
    }

    /// Reads `paths` on top of a snapshot that has just been taken from `server`.
    pub fn read_over_cluster(server: &str, snapshot: &str, paths: &[PathBuf], options: &Options) -> Self {
        let (mut merger, reading) = (Merger::default(), Reading::new(options));
        merger.add(FileContent::parse(&Source::new(Path::new(server), false), snapshot, &reading).without_lines());
        merger.end_flag();
        Self::read_into(merger, paths, &reading, options.recursive)
    }

    fn read_into(mut merger: Merger, paths: &[PathBuf], reading: &Reading<'_>, recursive: bool) -> Self {
        let mut listing = Listing::default();
        let ends = BTreeSet::from_iter(paths.iter().map(|path| {
            listing.add(path, recursive);
            listing.sources.len()
        }));
        let contents: Vec<_> = listing.sources.par_iter().map(|source| FileContent::read(source, reading)).collect();
        let n_earlier = merger.n_items;
        merger.input.diagnostics.append(&mut listing.problems);
        for (i, (source, content)) in listing.sources.iter().zip(contents).enumerate() {
            if content.foreign {
                listing.skipped_files.push(source.name.to_string())
            } else {
                merger.add(content)
            }
            if ends.contains(&(i + 1)) {
                merger.end_flag();
            }
        }
        if let Some((Scenario { load: Some(load), .. }, origin)) = &merger.input.scenario {
            listing.skipped_files.retain(|file| Path::new(file) != crate::script::beside(origin, load));
        }
        let notes = &mut merger.input.diagnostics;
        if !listing.skipped_files.is_empty() {
            notes.push(Diagnostic::note(format!("skipped, as not manifests: {}", some_of(&listing.skipped_files, 8))));
        }
        notes.extend(listing.directories_warning());
        if merger.n_items == n_earlier && !paths.is_empty() && !merger.input.has_errors() {
            let help = "if it comes through a pipe, check that the command before it worked";
            merger.input.diagnostics.push(Diagnostic::error("the input is empty: it holds no objects").help(help));
        }
        merger.finish()
    }

    /// Reads text that is already in memory, as if from a file called `name`.
    pub fn parse(name: &str, text: &str, options: &Options) -> Self {
        Self::parse_each(name, &[text], options)
    }

    /// The same, with each text as a `-f` of its own.
    pub fn parse_each(name: &str, texts: &[&str], options: &Options) -> Self {
        let mut merger = Merger::default();
        for text in texts {
            merger.add(FileContent::parse(&Source::new(Path::new(name), false), text, &Reading::new(options)));
            merger.end_flag();
        }
        merger.finish()
    }

    /// Takes the profiles from a KubeSchedulerConfiguration, which may be inside a ConfigMap.
    pub fn read_config(&mut self, path: &Path, options: &Options) {
        let source = Source::new(path, false);
        let name = source.name.clone();
        let mut content = FileContent::read(&source, &Reading::new(options));
        self.policy = content.policy().or(self.policy.take());
        let embedded = content.items.iter().find_map(|(item, _)| match item {
            Item::EmbeddedConfig { key, text } => {
                Some((Source::new(Path::new(&format!("{} ({key})", source.name)), false), text))
            }
            _ => None,
        });
        if let Some((source, text)) = embedded {
            let inner = FileContent::parse(&source, text, &Reading::new(options));
            // The rest of the file is not in use, but for a policy.
            let outer = std::mem::replace(&mut content, inner).diagnostics.into_iter();
            self.diagnostics.extend(outer.filter(|it| it.origin.as_ref().is_some_and(|at| at.file != name)));
        }
        self.diagnostics.extend(content.diagnostics);
        self.config = content.items.into_iter().rev().find_map(|(item, origin)| match item {
            Item::Config(config) => Some((*config, origin)),
            _ => None,
        });
        if self.config.is_none() && !self.has_errors() {
            let error = Diagnostic::error(format!("{} holds no KubeSchedulerConfiguration", source.name));
            self.diagnostics.push(error.help("pass manifests and kind configs with -f").at(source.origin()));
        }
    }

    /// Adds made-up nodes, under names that no other node has.
    pub fn add_nodes(&mut self, group: &NodeGroup) {
        let nodes = self.objects.iter().filter(|object| matches!(object, Object::Node(_)));
        let taken: BTreeSet<_> = nodes.map(|node| node.meta().name.clone()).collect();
        let nodes = group.nodes(|name| taken.contains(name));
        self.objects.extend(nodes.into_iter().map(|node| Object::Node(Arc::new(node))));
    }

    /// Where the object at this index of `objects` is written, unless it is made up.
    pub fn origin(&self, index: usize) -> Option<&Origin> {
        self.origins.get(index)
    }

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

/// Puts files together. A later object replaces an earlier one with the same name.
#[derive(Default)]
struct Merger {
    input: Input,
    updates: Updates,
    n_items: usize,
    places: HashMap<(&'static str, Key), usize>,
    n_generated: HashMap<Str, u32>,
    clusters: Vec<(Str, Vec<Object>, Diagnostic, Origin)>,
    /// What is said once for many objects, with the names of those objects.
    remarks: BTreeMap<(Severity, &'static str), BTreeSet<Str>>,
}

impl Merger {
    fn add(&mut self, content: FileContent) {
        self.n_items += content.items.len();
        self.input.diagnostics.extend(content.diagnostics);
        self.places.reserve(content.items.len());
        for (item, origin) in content.items {
            match item {
                Item::Object(object) => self.add_object(object, origin),
                Item::Unnamed(mut object) => {
                    self.generate_name(&mut object);
                    self.add_object(object, origin);
                }
                Item::Cluster(_) if self.clusters.len() >= MAX_CLUSTERS => {
                    let error = Diagnostic::error(format!("more cluster configs than the limit of {MAX_CLUSTERS}"));
                    self.input.diagnostics.push(error.help("pass one cluster config at a time").at(origin));
                }
                Item::Cluster(cluster) => {
                    if let Some(i) = self.clusters.iter().position(|(name, ..)| *name == cluster.name) {
                        let message =
                            format!("the cluster {} replaces the one in {}", cluster.name, self.clusters.remove(i).3);
                        self.input.diagnostics.push(Diagnostic::note(message).at(origin.clone()));
                    }
                    self.clusters.push((cluster.name, cluster.objects, Diagnostic::note(cluster.assumptions), origin));
                }
                Item::Config(config) => self.input.config = Some((*config, origin)),
                Item::Policy(policy) => self.input.policy = Some(policy),
                Item::Scenario(scenario) => {
                    if let Some((_, earlier)) = self.input.scenario.replace((*scenario, origin.clone())) {
                        let warning = Diagnostic::warning(format!("this Scenario replaces the one at {earlier}"));
                        self.input.diagnostics.push(warning.help("pass one at a time").at(origin));
                    }
                }
                Item::EmbeddedConfig { .. } => {
                    let note =
                        Diagnostic::note("this ConfigMap holds a KubeSchedulerConfiguration, which is not in use");
                    self.input.diagnostics.push(note.help("to plan with it, pass the file with --config").at(origin));
                }
                Item::Kustomization => {
                    let directory = Path::new(&*origin.file).parent().filter(|it| !it.as_os_str().is_empty());
                    let directory = directory.map_or(".".into(), Path::to_string_lossy).into_owned();
                    self.input.diagnostics.push(kustomization(&directory).at(origin));
                }
                Item::Checkpoint(checkpoint) => self.input.checkpoint = Some((*checkpoint, origin)),
                Item::Snapshot(warnings, taken_at) => {
                    self.input.taken_at = self.input.taken_at.max(taken_at);
                    let file = Origin { line: 0, ..origin };
                    self.input.diagnostics.extend(warnings.into_iter().map(|it| it.at(file.clone())));
                }
                Item::Uncounted(uncounted) => self.input.uncounted.push(*uncounted),
                Item::Remark { severity, topic, subject } => {
                    _ = self.remarks.entry((severity, topic)).or_default().insert(subject)
                }
                Item::Lab(_) | Item::Written { .. } | Item::EmbeddedPolicy { .. } | Item::Irrelevant => {}
            }
        }
    }

    fn end_flag(&mut self) {
        self.updates.close(&self.input.objects);
    }

    fn generate_name(&mut self, object: &mut Object) {
        let meta = match object {
            Object::Pod(pod) => &mut Arc::make_mut(pod).meta,
            Object::Workload(workload) => &mut Arc::make_mut(workload).meta,
            _ => return,
        };
        let count = self.n_generated.entry(meta.name.clone()).or_default();
        let seed = stable_hash(&meta.name).wrapping_add(u64::from(*count) * 7_368_787) % 27u64.pow(5);
        *count += 1;
        meta.name = format_str!("{}{}", meta.name, name_suffix(seed, 5));
    }

    fn add_object(&mut self, object: Object, origin: Origin) {
        let input = &mut self.input;
        let i = match self.places.entry((object.kind(), object.meta().key())) {
            Entry::Occupied(place) => *place.get(),
            Entry::Vacant(place) => {
                place.insert(input.objects.len());
                input.objects.push(object);
                return input.origins.push(origin);
            }
        };
        if input.objects[i] != object {
            let message = format!("{}/{} replaces the one at {}", object.kind(), object.meta().name, input.origins[i]);
            input.diagnostics.push(Diagnostic::note(message).at(origin.clone()));
        } else {
            let topic = (Severity::Note, "given more than once, and counted once");
            self.remarks.entry(topic).or_default().insert(format_str!("{}/{}", object.kind(), object.meta().name));
        }
        match (&input.objects[i], &object) {
            // Applying a claim's or a volume's manifest again does not unbind it.
            (Object::PersistentVolumeClaim(old), Object::PersistentVolumeClaim(new))
                if old.phase.is_some() && new.phase.is_none() =>
            {
                return;
            }
            (Object::PersistentVolume(old), Object::PersistentVolume(new)) if old.meta.stored && !new.meta.stored => {
                return;
            }
            _ => {}
        }
        (input.objects[i], input.origins[i]) = (self.updates.apply(i, &input.objects[i], object), origin);
    }

    fn finish(mut self) -> Input {
        if self.clusters.len() > 1 {
            let names = some_of(self.clusters.iter().map(|(name, ..)| name), 8);
            let warning =
                Diagnostic::warning(format!("the input describes several clusters, which are planned as one: {names}"));
            self.input.diagnostics.push(warning.help("pass one cluster config at a time"));
        }
        for (_, objects, assumptions, origin) in std::mem::take(&mut self.clusters) {
            // What is given outright beats what a config implies.
            for object in objects {
                if !self.places.contains_key(&(object.kind(), object.meta().key())) {
                    self.add_object(object, origin.clone());
                }
            }
            self.input.diagnostics.push(assumptions.at(origin));
        }
        let input = &mut self.input;
        input.updates = self.updates.all;
        for ((severity, topic), subjects) in self.remarks {
            input.diagnostics.push(Diagnostic::new(severity, format!("{topic}: {}", some_of(subjects, 8))));
        }
        let mut seen = BTreeSet::new();
        input.uncounted.retain(|it| seen.insert((it.kind.clone(), it.key.clone())));
        if !input.uncounted.is_empty() {
            let names = some_of(input.uncounted.iter().map(|it| format!("{}/{}", it.kind, it.key.name)), 20);
            let warning = Diagnostic::warning(format!("pods not counted, as an operator makes them: {names}"));
            input
                .diagnostics
                .push(warning.help("to count them, add a dump of their pods or a Deployment of the same size"));
        }
        self.input
    }
}

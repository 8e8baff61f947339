//! Everything that a command was given, as one set of objects.

mod apply;
mod content;
mod merge;
mod release;
mod scheduler_config;
mod sides;
mod update;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use plimsoll_model::{
    Checkpoint, Coverage, DynamicPolicy, Object, Release, Scenario, SchedulerConfiguration, SizesCheckpoint, Str,
    Update, Version, some_of,
};
use rayon::prelude::*;

pub(crate) use content::FileContent;
use merge::Merger;
pub use sides::Side;

use crate::decode::Reading;
use crate::decode::nodes::{NodeCount, NodeGroup};
use crate::diagnostic::{Diagnostic, Origin, Severity};
use crate::options::Options;
use crate::source::{Listing, Source, relative_to};
use crate::uncounted::Uncounted;

/// The objects and settings in all of a command's files, with what was found wrong in them.
#[derive(Clone, Debug, Default)]
pub struct Input {
    /// The objects in their final form, in the order of the input. One that is given again keeps its first place.
    pub objects: Vec<Object>,
    /// The steps by which `objects` came to be as they are, where that takes a rollout.
    pub updates: Vec<Update>,
    /// The KubeSchedulerConfiguration to plan with, and where it is written.
    pub config: Option<(SchedulerConfiguration, Origin)>,
    /// Crane's DynamicSchedulerPolicy, for the profiles that have none of their own.
    pub policy: Option<Arc<DynamicPolicy>>,
    /// The stored history of the workloads' load, and where it is written.
    pub checkpoint: Option<(Checkpoint, Origin)>,
    /// The pieces of the sizer's history of containers, and where each is written.
    pub sizes_checkpoints: Vec<(SizesCheckpoint, Origin)>,
    /// When the latest snapshot in the input was taken, in seconds since the Unix epoch.
    pub taken_at: Option<i64>,
    /// The version of the API server that a snapshot in the input was taken from.
    server_version: Option<Version>,
    /// The release that decides. See [`Self::follow_release`].
    pub release: Release,
    /// How complete the objects are, and which manifests are refused or cannot be judged.
    pub coverage: Coverage,
    /// The Scenario to simulate, and where it is written.
    pub scenario: Option<(Scenario, Origin)>,
    /// The custom resources whose pods are missing from `objects`.
    pub uncounted: Vec<Uncounted>,
    /// The errors, warnings and notes that reading gave.
    pub diagnostics: Vec<Diagnostic>,
    /// Where each of `objects` is written. Nodes that [`Self::add_nodes`] makes up come last, and have no entry.
    origins: Vec<Origin>,
}

impl Input {
    /// Reads files, directories and `-` for standard input, as `kubectl apply -f` does.
    pub fn read(paths: &[PathBuf], options: &Options) -> Self {
        Self::read_on_top(Merger::default(), paths, &Reading::new(options), options.recursive).finish()
    }

    /// Reads `paths` on top of the text of a snapshot that has just been taken from `server`.
    pub fn read_over_cluster(server: &str, snapshot: &str, paths: &[PathBuf], options: &Options) -> Self {
        let reading = Reading::new(options);
        Self::read_on_top(Merger::of_snapshot(server, snapshot, &reading), paths, &reading, options.recursive).finish()
    }

    /// Reads `paths` in parallel, and merges them in order over what `merger` has already.
    fn read_on_top(mut merger: Merger, paths: &[PathBuf], reading: &Reading<'_>, recursive: bool) -> Merger {
        let mut listing = Listing::default();
        // These are the numbers of files that have been listed when each path ends.
        let mut argument_ends = BTreeSet::new();
        for path in paths {
            listing.add(path, recursive);
            argument_ends.insert(listing.sources.len());
        }
        let contents: Vec<_> = listing.sources.par_iter().map(|source| FileContent::read(source, reading)).collect();

        merger.input.diagnostics.append(&mut listing.problems);
        let mut has_items = false;
        for (position, (source, content)) in listing.sources.iter().zip(contents).enumerate() {
            if content.foreign {
                listing.skipped_files.push(source.name.to_string());
            } else {
                has_items |= !content.items.is_empty();
                merger.add_file(content);
            }
            if argument_ends.contains(&(position + 1)) {
                merger.end_argument();
            }
        }

        merger.input.report_skipped(listing);
        if !has_items && !paths.is_empty() && !merger.input.has_errors() {
            let help = "if it comes through a pipe, check that the command before it worked";
            merger.input.diagnostics.push(Diagnostic::error("the input is empty: it holds no objects").help(help));
        }
        merger
    }

    /// Says which files and directories were passed over.
    fn report_skipped(&mut self, mut listing: Listing) {
        // A Scenario's load file lies among the manifests, and is read later.
        if let Some((Scenario { load: Some(load), .. }, origin)) = &self.scenario {
            let load_file = relative_to(origin, load);
            listing.skipped_files.retain(|file| Path::new(file) != load_file);
        }
        if !listing.skipped_files.is_empty() {
            let files = some_of(&listing.skipped_files, 8);
            self.diagnostics.push(Diagnostic::note(format!("skipped, as not manifests: {files}")));
        }
        self.diagnostics.extend(listing.directories_warning());
    }

    /// Reads text that is already in memory, as if from a file called `name`.
    pub fn parse(name: &str, text: &str, options: &Options) -> Self {
        Self::parse_each(name, &[text], options)
    }

    /// Reads texts that are already in memory, each as if it were a `-f` of its own for a file called `name`.
    pub fn parse_each(name: &str, texts: &[&str], options: &Options) -> Self {
        let mut merger = Merger::default();
        for text in texts {
            merger.add_file(FileContent::parse(&Source::given(name), text, &Reading::new(options)));
            merger.end_argument();
        }
        merger.finish()
    }

    /// Adds made-up nodes, under names that no other node has. If they would take the input past the limit on nodes,
    /// none is added and there is an error among the diagnostics.
    pub fn add_nodes(&mut self, groups: &[NodeGroup]) {
        if groups.is_empty() {
            return;
        }
        let count = NodeCount::among(&self.objects) + groups.iter().map(NodeGroup::node_count).sum();
        if let Err(excess) = count.check() {
            self.diagnostics.push(excess.into());
            return;
        }
        let existing = self.objects.iter().filter(|object| matches!(object, Object::Node(_)));
        let mut taken_names: BTreeSet<Str> = existing.map(|node| node.meta().name.clone()).collect();
        for group in groups {
            for node in group.nodes(|name| taken_names.contains(name)) {
                taken_names.insert(node.meta.name.clone());
                self.objects.push(Object::Node(Arc::new(node)));
            }
        }
    }

    /// Returns where the object at this index of `objects` is written, unless it is made up.
    pub fn origin(&self, index: usize) -> Option<&Origin> {
        self.origins.get(index)
    }

    /// Whether any diagnostic is an error, so that no answer from this input can be trusted.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }
}

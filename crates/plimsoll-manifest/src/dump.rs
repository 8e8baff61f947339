//! Objects as they are written, and logs, for a reader that needs more than the model holds.

use std::path::{Path, PathBuf};

use plimsoll_model::{Key, Str, some_of};

use crate::decode::{Item, Purpose, Reading};
use crate::input::FileContent;
use crate::source::{Listing, Source};
use crate::{Diagnostic, Options, Severity};

/// What some files hold of the kinds that a reader asked for, undecoded.
#[derive(Debug, Default)]
pub struct Dump {
    /// Each object's kind, and its JSON, in the order of the input.
    pub objects: Vec<(Str, Box<str>)>,
    /// The logs that were among the objects or beside them, and those that were added.
    pub logs: Vec<Log>,
    /// What could not be read, and what was skipped.
    pub diagnostics: Vec<Diagnostic>,
}

/// The output of a container or of a service on a node.
#[derive(Clone, Debug)]
pub struct Log {
    /// What messages call the log: its file, or `the log of NAMESPACE/POD`.
    pub name: String,
    /// The pod that wrote the log, where the dump shows that.
    pub pod: Option<Key>,
    /// The lines of the log, as they were written.
    pub text: String,
}

impl Dump {
    /// Keeps the objects of these kinds, and the logs that `kubectl cluster-info dump` puts among them.
    pub fn read(paths: &[PathBuf], kinds: &[&str], options: &Options) -> Self {
        let mut listing = Listing::default();
        for path in paths {
            listing.add(path, options.recursive);
        }
        let mut dump = Self::default();
        dump.diagnostics.append(&mut listing.problems);
        let mut skipped = Vec::new();
        for source in &listing.sources {
            match source.text() {
                Ok(text) => {
                    let holds_objects = dump.add(source, &text, kinds, options);
                    if !holds_objects {
                        skipped.push(source.name.to_string());
                    }
                }
                Err(problem) => dump.diagnostics.push(*problem),
            }
        }
        for file in &listing.skipped_files {
            let path = Path::new(file);
            if path.is_file() && (file.ends_with(".log") || path.ends_with("logs.txt")) {
                dump.add_log(path);
            } else {
                skipped.push(file.clone());
            }
        }
        if !skipped.is_empty() {
            let note = Diagnostic::note(format!("skipped, as neither objects nor logs: {}", some_of(&skipped, 8)));
            dump.diagnostics.push(note.help("give a log with --log"));
        }
        dump.diagnostics.extend(listing.directories_warning());
        dump
    }

    /// Keeps the objects of these kinds from text that is already in memory. `name` is what messages call it.
    pub fn parse(name: &str, text: &str, kinds: &[&str]) -> Self {
        let mut dump = Self::default();
        dump.add(&Source::new(Path::new(name), false), text, kinds, &Options::default());
        dump
    }

    /// Reads a log from a file, or from standard input if `path` is `-`.
    pub fn add_log(&mut self, path: &Path) {
        let source = Source::new(path, false);
        let pod = pod_of_log_file(path);
        match source.log() {
            Ok(text) if text.trim().is_empty() && pod.is_none() => {
                let warning = Diagnostic::warning(format!("{} is empty", source.name));
                self.diagnostics
                    .push(warning.help("for a container that has just restarted, use `kubectl logs --previous`"));
            }
            Ok(text) => self.logs.push(Log { name: source.name.to_string(), pod, text }),
            Err(problem) => self.diagnostics.push(*problem),
        }
    }

    /// Says whether any of the diagnostics is an error.
    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error)
    }

    /// Returns false, and adds nothing, for a file that was found in a directory and holds something other than objects.
    fn add(&mut self, source: &Source, text: &str, kinds: &[&str], options: &Options) -> bool {
        let content =
            FileContent::parse_outermost(source, text, &Reading::with_purpose(options, Purpose::Dump { kinds }));
        if content.foreign {
            return false;
        }
        if content.items.is_empty() && !source.discovered {
            let error = Diagnostic::error(format!("{} holds no Kubernetes objects", source.name));
            self.diagnostics.push(error.help("give the output of `kubectl get -o json` here, and a log with --log"));
        }
        self.diagnostics.extend(content.diagnostics);
        for (item, _) in content.items {
            if let Item::Written { kind, json, .. } = item {
                self.objects.push((kind, json));
            }
        }
        self.logs.extend(text.split("==== START logs for container ").skip(1).filter_map(embedded_log));
        true
    }
}

/// A dump to a directory keeps each log in `NAMESPACE/POD/logs.txt`.
fn pod_of_log_file(path: &Path) -> Option<Key> {
    if !path.ends_with("logs.txt") {
        return None;
    }
    let folder_name = |levels_up: usize| path.ancestors().nth(levels_up)?.file_name()?.to_str();
    Some(Key { namespace: folder_name(2)?.into(), name: folder_name(1)?.into() })
}

/// Reads a log that a dump has among its objects. `block` starts with `CONTAINER of pod NAMESPACE/NAME ====`.
fn embedded_log(block: &str) -> Option<Log> {
    let (title, rest) = block.split_once('\n')?;
    let (namespace, name) = title.split_once(" of pod ")?.1.split(' ').next()?.split_once('/')?;
    let pod = Key { namespace: namespace.into(), name: name.into() };
    Some(Log {
        name: format!("the log of {pod}"),
        pod: Some(pod),
        text: rest.split("==== END logs for ").next()?.into(),
    })
}

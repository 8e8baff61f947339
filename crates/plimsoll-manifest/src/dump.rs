//! Objects as they are written, and logs, for a reader that needs more than the model holds.

use std::path::{Path, PathBuf};

use plimsoll_model::{Key, Str};

use crate::decode::{Item, Purpose, Reading};
use crate::input::FileContent;
use crate::source::{Listing, Source};
use crate::syntax::Value;
use crate::{Diagnostic, Options, Severity, some_of};

#[derive(Debug, Default)]
pub struct Dump {
    /// Each object's kind, and its JSON, in the order of the input.
    pub objects: Vec<(Str, Box<str>)>,
    pub logs: Vec<Log>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Clone, Debug)]
pub struct Log {
    pub name: String,
    pub pod: Option<Key>,
    pub text: String,
}

impl Dump {
    /// Keeps the objects of these kinds, and the logs that `kubectl cluster-info dump` puts among them.
    pub fn read(paths: &[PathBuf], kinds: &[&str], options: &Options) -> Self {
        let (mut dump, mut listing) = (Self::default(), Listing::default());
        paths.iter().for_each(|path| listing.add(path, options.recursive));
        dump.diagnostics.append(&mut listing.problems);
        let mut skipped = Vec::new();
        for source in &listing.sources {
            match source.text() {
                Ok(text) if dump.add(source, &text, kinds, options) => {}
                Ok(_) => skipped.push(source.name.to_string()),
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

    /// Reads text that is already in memory.
    pub fn parse(name: &str, text: &str, kinds: &[&str]) -> Self {
        let mut dump = Self::default();
        dump.add(&Source::new(Path::new(name), false), text, kinds, &Options::default());
        dump
    }

    /// `path` may be `-`.
    pub fn add_log(&mut self, path: &Path) {
        let source = Source::new(path, false);
        // A dump to a directory has NAMESPACE/POD/logs.txt.
        let folder = |depth: usize| Some(path.ancestors().nth(depth)?.file_name()?.to_str()?.into());
        let pod = folder(2).zip(folder(1)).filter(|_| path.ends_with("logs.txt"));
        let pod = pod.map(|(namespace, name)| Key { namespace, name });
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

    pub fn has_errors(&self) -> bool {
        self.diagnostics.iter().any(|it| it.severity == Severity::Error)
    }

    /// False for a file that was found in a directory and holds something else.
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
        self.objects.extend(content.items.into_iter().filter_map(|(item, _)| match item {
            Item::Written { kind, json } => Some((kind, json)),
            _ => None,
        }));
        self.logs.extend(text.split("==== START logs for container ").skip(1).filter_map(embedded_log));
        true
    }
}

/// `block` starts with `CONTAINER of pod NAMESPACE/NAME ====`.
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

/// Without `managedFields`, which is often the larger part.
pub(crate) fn json_of(object: Value<'_>) -> Box<str> {
    let mut json = object.to_json();
    if let Some(metadata) = json.get_mut("metadata").and_then(|it| it.as_object_mut()) {
        metadata.remove("managedFields");
    }
    json.to_string().into()
}

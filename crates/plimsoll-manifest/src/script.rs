//! A Scenario with the files that it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plimsoll_model::{Change, Object, Scenario};

use crate::decode::nodes::NodeCount;
use crate::diagnostic::{Diagnostic, Origin};
use crate::input::Input;
use crate::options::Options;
use crate::source::{Source, relative_to};
use crate::trace::Trace;

/// A Scenario with all its files read, so that it can be played without IO.
#[derive(Clone, Debug)]
pub struct Script {
    /// The Scenario, whose paths are as they were written.
    pub scenario: Scenario,
    /// Where the Scenario is written.
    pub origin: Origin,
    /// The content of the Scenario's load file, which is empty if it names none.
    pub trace: Trace,
    /// The objects that each `apply` event applies, by the path that the event gives.
    pub manifests: BTreeMap<PathBuf, Vec<Object>>,
    /// What was found wrong in those manifests.
    pub diagnostics: Vec<Diagnostic>,
}

impl Script {
    /// Reads the files that the input's Scenario names.
    ///
    /// It fails if there is no Scenario, a file is missing, the load cannot be read, or the events bring too many
    /// nodes. The faults of the manifests are left in `diagnostics`.
    pub fn read(input: &Input, options: &Options) -> Result<Self, Box<Diagnostic>> {
        let Some((scenario, origin)) = input.scenario.clone() else {
            let help =
                "add one: {apiVersion: plimsoll.dev/v1alpha1, kind: Scenario, spec: {duration: 48h, load: load.csv}}";
            return Err(Box::new(Diagnostic::error("the input has no Scenario").help(help)));
        };
        let trace = match &scenario.load {
            Some(path) => Trace::read_file(&find_file(&origin, path)?, options)?,
            None => Trace::default(),
        };

        let mut manifests = BTreeMap::new();
        let mut diagnostics = Vec::new();
        let mut node_count = NodeCount::among(&input.objects);
        for event in &scenario.events {
            let Change::Apply(path) = &event.change else { continue };
            if manifests.contains_key(path) {
                continue;
            }
            let file = find_file(&origin, path)?;
            if has_objects_from(input, &file) {
                let message = format!("{} is applied by an event, and is also there from the start", file.display());
                let help = "if it is not meant to be, move it out of -f's reach";
                diagnostics.push(Diagnostic::warning(message).help(help));
            }
            let applied = Input::read(&[file], options);
            node_count = node_count + NodeCount::among(&applied.objects);
            node_count.check().map_err(|excess| Diagnostic::from(excess).at(origin.clone()))?;
            diagnostics.extend(applied.diagnostics);
            manifests.insert(path.clone(), applied.objects);
        }
        Ok(Self { scenario, origin, trace, manifests, diagnostics })
    }
}

/// Resolves a path that is written in the Scenario at `origin`, and checks that something is there.
fn find_file(origin: &Origin, path: &Path) -> Result<PathBuf, Box<Diagnostic>> {
    let file = relative_to(origin, path);
    if !file.exists() {
        let error = Diagnostic::error(format!("the Scenario names {}, which is not there", file.display()));
        return Err(Box::new(error.help("give the path from the Scenario's own directory").at(origin.clone())));
    }
    Ok(file)
}

impl Trace {
    /// Reads a load file. A series that names no namespace is in that of the options.
    pub fn read_file(file: &Path, options: &Options) -> Result<Self, Box<Diagnostic>> {
        let source = Source::given(file);
        let text = source.text().map_err(|error| error.help("the load must be a CSV file, in UTF-8"))?;
        Self::parse(&source.name, &text, &options.namespace)
    }
}

fn has_objects_from(input: &Input, file: &Path) -> bool {
    let mut origins = (0..input.objects.len()).filter_map(|index| input.origin(index));
    origins.any(|origin| Path::new(&*origin.file) == file)
}

//! A Scenario with the files that it names.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use plimsoll_model::{Change, Object, Scenario};

use crate::source::Source;
use crate::{Diagnostic, Input, Options, Origin, Trace};

#[derive(Clone, Debug)]
pub struct Script {
    pub scenario: Scenario,
    pub origin: Origin,
    pub trace: Trace,
    /// What the `apply` events apply.
    pub manifests: BTreeMap<PathBuf, Vec<Object>>,
    pub diagnostics: Vec<Diagnostic>,
}

/// Where a path that a Scenario names leads.
pub(crate) fn beside(scenario: &Origin, path: &Path) -> PathBuf {
    Path::new(&*scenario.file).parent().unwrap_or(Path::new("")).join(path)
}

impl Script {
    /// The faults of the manifests are left in `diagnostics`.
    pub fn read(input: &Input, options: &Options) -> Result<Self, Box<Diagnostic>> {
        let help =
            "add one: {apiVersion: plimsoll.dev/v1alpha1, kind: Scenario, spec: {duration: 48h, load: load.csv}}";
        let missing = || Diagnostic::error("the input has no Scenario").help(help);
        let (scenario, origin) = input.scenario.clone().ok_or_else(missing)?;
        let find = |path: &Path| {
            let found = beside(&origin, path);
            let error = Diagnostic::error(format!("the Scenario names {}, which is not there", found.display()));
            let error = error.help("give the path from the Scenario's own directory").at(origin.clone());
            if found.exists() { Ok(found) } else { Err(Box::new(error)) }
        };
        let mut trace = Trace::default();
        if let Some(path) = &scenario.load {
            let source = Source::new(&find(path)?, false);
            let text = source.text().map_err(|error| error.help("the load must be a CSV file, in UTF-8"))?;
            trace = Trace::parse(&source.name, &text, &options.namespace)?;
        }
        let (mut manifests, mut diagnostics) = (BTreeMap::new(), Vec::new());
        for event in &scenario.events {
            let Change::Apply(path) = &event.change else { continue };
            if manifests.contains_key(path) {
                continue;
            }
            let found = find(path)?;
            if (0..input.objects.len()).filter_map(|i| input.origin(i)).any(|it| Path::new(&*it.file) == found) {
                let message = format!("{} is applied by an event, and is also there from the start", found.display());
                diagnostics
                    .push(Diagnostic::warning(message).help("if it is not meant to be, move it out of -f's reach"));
            }
            let applied = Input::read(&[found], options);
            diagnostics.extend(applied.diagnostics);
            manifests.insert(path.clone(), applied.objects);
        }
        Ok(Self { scenario, origin, trace, manifests, diagnostics })
    }
}

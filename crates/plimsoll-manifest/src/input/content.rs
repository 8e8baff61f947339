//! What one file holds, with offsets turned into lines.

use std::sync::Arc;

use plimsoll_model::DynamicPolicy;

use crate::decode::{Item, Output, Reading};
use crate::diagnostic::{Diagnostic, Lines, Origin, Severity};
use crate::file;
use crate::source::Source;

/// The items of one file, and what was found wrong in it.
pub(crate) struct FileContent {
    pub(crate) items: Vec<(Item, Origin)>,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// Whether the file was only found in a directory, and nothing in it looks like a Kubernetes object.
    pub(crate) foreign: bool,
}

impl FileContent {
    pub(super) fn read(source: &Source, reading: &Reading<'_>) -> Self {
        match source.text() {
            Ok(text) => Self::parse(source, &text, reading),
            Err(problem) => Self { items: Vec::new(), diagnostics: vec![*problem], foreign: false },
        }
    }

    /// Decodes a file's text, and the policies that are text in its ConfigMaps.
    pub(crate) fn parse(source: &Source, text: &str, reading: &Reading<'_>) -> Self {
        let mut content = Self::parse_outermost(source, text, reading);
        for (item, origin) in &mut content.items {
            let Item::EmbeddedPolicy { key, text } = item else { continue };
            let embedded = Self::parse_outermost(&Source::embedded(&origin.file, key), text, reading);
            *item = embedded.policy().map_or(Item::Irrelevant, Item::Policy);
            content.diagnostics.extend(embedded.diagnostics);
        }
        content
    }

    /// Decodes a file's text, and leaves the text in its ConfigMaps as it is.
    pub(crate) fn parse_outermost(source: &Source, text: &str, reading: &Reading<'_>) -> Self {
        let Output { items, findings, n_foreign } = file::read(text, reading);
        let n_errors = findings.iter().filter(|finding| finding.diagnostic.severity == Severity::Error).count();
        let holds_only_other_things = items.is_empty() && n_foreign > 0 && n_errors == n_foreign;
        let mut lines = Lines::new(&source.name, text);
        Self {
            items: items.into_iter().map(|(item, offset)| (item, lines.origin(offset))).collect(),
            diagnostics: findings.into_iter().map(|finding| lines.locate(finding)).collect(),
            foreign: source.discovered && holds_only_other_things,
        }
    }

    /// Returns the last DynamicSchedulerPolicy in the file.
    pub(super) fn policy(&self) -> Option<Arc<DynamicPolicy>> {
        self.items.iter().rev().find_map(|(item, _)| match item {
            Item::Policy(policy) => Some(policy.clone()),
            _ => None,
        })
    }

    /// Removes lines and excerpts, for a snapshot whose text the user never sees. A message names its object already,
    /// so the object's namespace takes the place of the line.
    pub(super) fn without_lines(mut self) -> Self {
        for diagnostic in &mut self.diagnostics {
            diagnostic.excerpt = None;
            let Some(origin) = &mut diagnostic.origin else { continue };
            if let Some(namespace) = namespace_on_line(&self.items, origin.line) {
                origin.file = format!("{}, namespace {namespace}", origin.file).into();
            }
            origin.line = 0;
        }
        for (_, origin) in &mut self.items {
            origin.line = 0;
        }
        self
    }
}

/// Returns the namespace of the object on this line of a snapshot, which has one object on each line.
fn namespace_on_line(items: &[(Item, Origin)], line: u32) -> Option<&str> {
    let position = items.binary_search_by_key(&line, |(_, origin)| origin.line).ok()?;
    let (Item::Object(object, _), _) = &items[position] else { return None };
    Some(object.meta().namespace.as_str()).filter(|namespace| !namespace.is_empty())
}

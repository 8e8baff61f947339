use std::io::Write;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use plimsoll_manifest::{Diagnostic, Severity};

use super::{counted, plain};

/// Prints to stderr, errors last. Past a screenful or so of each severity, the rest are only counted.
pub(crate) fn diagnostics(all: &[Diagnostic]) {
    let mut stderr = anstream::stderr().lock();
    for (severity, noun, most) in
        [(Severity::Note, "note", 25), (Severity::Warning, "warning", 50), (Severity::Error, "error", 500)]
    {
        let mut of_severity = all.iter().filter(|diagnostic| diagnostic.severity == severity);
        for diagnostic in of_severity.by_ref().take(most) {
            _ = writeln!(stderr, "{}", render(diagnostic));
        }
        if let more @ 1.. = of_severity.count() {
            _ = writeln!(stderr, "... and {}", counted(more, &format!("more {noun}")));
        }
    }
}

fn render(diagnostic: &Diagnostic) -> String {
    let level = match diagnostic.severity {
        Severity::Note => Level::NOTE,
        Severity::Warning => Level::WARNING,
        Severity::Error => Level::ERROR,
    };
    let mut group = Group::with_title(level.primary_title(plain(&diagnostic.message)));
    match (&diagnostic.origin, &diagnostic.excerpt) {
        (Some(origin), Some(excerpt)) => {
            let (text, highlight) = (&excerpt.text, &excerpt.highlight);
            let [before, marked, after] =
                [&text[..highlight.start], &text[highlight.clone()], &text[highlight.end..]].map(plain);
            let marks = AnnotationKind::Primary.span(before.len()..before.len() + marked.len());
            let snippet = Snippet::source(format!("{before}{marked}{after}")).line_start(origin.line as usize);
            group = group.element(snippet.path(plain(&origin.file)).annotation(marks));
        }
        (Some(origin), None) => group = group.element(Origin::path(plain(&origin.to_string()).into_owned())),
        (None, _) => {}
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(Level::HELP.message(plain(help)));
    }
    Renderer::styled().render(&[group])
}

//! Notes, warnings and errors on stderr, laid out as a compiler's are.

use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use plimsoll_manifest::{Diagnostic, Severity};

use super::{counted, plain};

const MOST_NOTES: usize = 25;
const MOST_WARNINGS: usize = 50;
const MOST_ERRORS: usize = 500;

static IS_QUIET: AtomicBool = AtomicBool::new(false);

/// Says whether notes are left out from now on.
pub(crate) fn set_quiet(is_quiet: bool) {
    IS_QUIET.store(is_quiet, Ordering::Relaxed);
}

/// Prints diagnostics to stderr, with the errors last. Past a limit for each severity, the rest are only counted.
pub(crate) fn diagnostics(diagnostics: &[Diagnostic]) {
    let mut stderr = anstream::stderr().lock();
    for severity in [Severity::Note, Severity::Warning, Severity::Error] {
        let (noun, most) = match severity {
            Severity::Note if IS_QUIET.load(Ordering::Relaxed) => continue,
            Severity::Note => ("more note", MOST_NOTES),
            Severity::Warning => ("more warning", MOST_WARNINGS),
            Severity::Error => ("more error", MOST_ERRORS),
        };
        let mut of_severity = diagnostics.iter().filter(|diagnostic| diagnostic.severity == severity);
        // If stderr cannot be written, there is nowhere left to say so.
        for diagnostic in of_severity.by_ref().take(most) {
            _ = writeln!(stderr, "{}", render(diagnostic));
        }
        let n_hidden = of_severity.count();
        if n_hidden > 0 {
            _ = writeln!(stderr, "... and {}", counted(n_hidden, noun));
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
            // Escaping changes lengths, so the parts are escaped one by one and the highlight is measured anew.
            let before = plain(&excerpt.text[..excerpt.highlight.start]);
            let highlighted = plain(&excerpt.text[excerpt.highlight.clone()]);
            let after = plain(&excerpt.text[excerpt.highlight.end..]);
            let underline = AnnotationKind::Primary.span(before.len()..before.len() + highlighted.len());
            let snippet = Snippet::source(format!("{before}{highlighted}{after}")).line_start(origin.line as usize);
            group = group.element(snippet.path(plain(&origin.file)).annotation(underline));
        }
        (Some(origin), None) => group = group.element(Origin::path(plain(&origin.to_string()).into_owned())),
        (None, _) => {}
    }
    if let Some(help) = &diagnostic.help {
        group = group.element(Level::HELP.message(plain(help)));
    }
    Renderer::styled().render(&[group])
}

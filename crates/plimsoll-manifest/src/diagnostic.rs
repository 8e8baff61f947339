use std::fmt;
use std::ops::Range;
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// An assumption that was made, or something that was left out.
    Note,
    /// The input is probably not what its author meant.
    Warning,
    /// No answer can be trusted until this is fixed.
    Error,
}

/// Where something is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub file: Arc<str>,
    /// From 1; 0 for the file as a whole.
    pub line: u32,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.line == 0 { f.write_str(&self.file) } else { write!(f, "{}:{}", self.file, self.line) }
    }
}

/// The line at fault, or a window on it if it is long.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Excerpt {
    pub text: String,
    pub highlight: Range<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// The cure.
    pub help: Option<String>,
    pub origin: Option<Origin>,
    pub excerpt: Option<Excerpt>,
}

impl Diagnostic {
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self { severity, message: message.into(), help: None, origin: None, excerpt: None }
    }

    pub fn error(message: impl Into<String>) -> Self {
        Self::new(Severity::Error, message)
    }

    pub fn warning(message: impl Into<String>) -> Self {
        Self::new(Severity::Warning, message)
    }

    pub fn note(message: impl Into<String>) -> Self {
        Self::new(Severity::Note, message)
    }

    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub fn at(self, origin: Origin) -> Self {
        Self { origin: Some(origin), ..self }
    }

    /// Ties the diagnostic to some bytes of a file's text.
    pub(crate) fn spanning(self, at: usize, len: usize) -> Finding {
        Finding { diagnostic: self, span: at..at + len }
    }
}

/// The first few of `items`, and how many more there are.
pub fn some_of<T: fmt::Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A diagnostic whose line is not worked out yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Finding {
    pub(crate) diagnostic: Diagnostic,
    pub(crate) span: Range<usize>,
}

/// Turns offsets into lines, in one pass over the text when they come in order.
pub(crate) struct Lines<'a> {
    text: &'a str,
    file: Arc<str>,
    /// Where the white space at the end of the text starts.
    end: usize,
    offset: usize,
    line: usize,
}

impl<'a> Lines<'a> {
    pub(crate) fn new(file: &Arc<str>, text: &'a str) -> Self {
        Self { text, file: file.clone(), end: text.trim_end().len(), offset: 0, line: 1 }
    }

    pub(crate) fn origin(&mut self, offset: usize) -> Origin {
        let count = |range: Range<usize>| memchr::memchr_iter(b'\n', &self.text.as_bytes()[range]).count();
        let offset = offset.min(self.text.len());
        self.line = if offset < self.offset {
            self.line - count(offset..self.offset)
        } else {
            self.line + count(self.offset..offset)
        };
        self.offset = offset;
        Origin { file: self.file.clone(), line: self.line as u32 }
    }

    pub(crate) fn locate(&mut self, Finding { diagnostic, span }: Finding) -> Diagnostic {
        let text = self.text;
        let at = text.floor_char_boundary(span.start.min(self.end));
        let (from, to) = (text.floor_char_boundary(at.saturating_sub(70)), text.floor_char_boundary(at + 70));
        let start = text[from..at].rfind('\n').map_or(from, |i| from + i + 1);
        let end = text[at..to].find(['\n', '\r']).map_or(to, |i| at + i);
        let highlight = at - start..text.ceil_char_boundary(span.end.clamp(at, end)) - start;
        let excerpt = Excerpt { text: text[start..end].to_owned(), highlight };
        Diagnostic { origin: Some(self.origin(at)), excerpt: Some(excerpt), ..diagnostic }
    }
}

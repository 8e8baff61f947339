//! A place in a YAML document, and the white space, comments and line breaks around it.

use std::ops::Range;

/// The column of a block list or map, to the right of which its values lie. The document itself has -1.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Column(pub(super) isize);

impl Column {
    pub(super) const OF_DOCUMENT: Self = Self(-1);
}

/// Moves forward through a document. It is cheap to copy, which is how a reader looks ahead.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'t> {
    /// The file, up to the end of the document.
    pub(super) text: &'t str,
    /// The offset in the file.
    pub(super) at: usize,
    line_start: usize,
}

impl<'t> Cursor<'t> {
    pub(super) fn new(file: &'t str, document: Range<usize>) -> Self {
        Self { text: &file[..document.end], at: document.start, line_start: document.start }
    }

    /// Returns the bytes from here to the end of the document.
    #[inline]
    pub(super) fn rest(&self) -> &'t [u8] {
        &self.text.as_bytes()[self.at..]
    }

    #[inline]
    pub(super) fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// Moves past `byte` if it is next, and says whether it was.
    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        let is_next = self.peek() == Some(byte);
        self.at += usize::from(is_next);
        is_next
    }

    /// Moves past the ASCII characters that are `wanted`, and returns them.
    #[inline]
    pub(super) fn eat_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'t str {
        let start = self.at;
        self.at += self.rest().iter().take_while(|byte| wanted(**byte)).count();
        &self.text[start..self.at]
    }

    /// Moves past spaces and tabs, and returns them.
    #[inline]
    pub(super) fn eat_blanks(&mut self) -> &'t str {
        self.eat_while(|byte| matches!(byte, b' ' | b'\t'))
    }

    /// Moves past a line break if one is next, and returns what it stands for in a scalar.
    #[inline]
    pub(super) fn eat_line_break(&mut self) -> Option<char> {
        let len = line_break_len(self.rest())?;
        let meaning = match &self.text[self.at..self.at + len] {
            "\u{2028}" => '\u{2028}',
            "\u{2029}" => '\u{2029}',
            _ => '\n',
        };
        self.at += len;
        self.line_start = self.at;
        Some(meaning)
    }

    /// Moves to the end of the line, and returns what it has passed.
    pub(super) fn eat_line(&mut self) -> &'t str {
        let start = self.at;
        while !self.is_at_line_end() {
            self.at += 1;
        }
        &self.text[start..self.at]
    }

    /// Moves past blanks and a comment, but not to another line. A comment needs no space before it.
    #[inline]
    pub(super) fn skip_blanks_and_comment(&mut self) {
        self.eat_blanks();
        if self.peek() == Some(b'#') {
            self.eat_line();
        }
    }

    /// Moves to the next thing that is not white space or a comment.
    #[inline]
    pub(super) fn skip_to_token(&mut self) {
        self.skip_blanks_and_comment();
        while self.eat_line_break().is_some() {
            self.skip_blanks_and_comment();
        }
    }

    /// Moves to a column of the line that starts at this offset.
    #[inline]
    pub(super) fn move_to_line(&mut self, line_start: usize, column: usize) {
        self.line_start = line_start;
        self.at = line_start + column;
    }

    #[inline]
    pub(super) fn column(&self) -> Column {
        Column((self.at - self.line_start) as isize)
    }

    /// Returns what is before the cursor on its line, if that is only spaces and tabs.
    #[inline]
    pub(super) fn indentation(&self) -> Option<&'t str> {
        let before = &self.text[self.line_start..self.at];
        before.bytes().rev().all(|byte| matches!(byte, b' ' | b'\t')).then_some(before)
    }

    /// Whether the cursor has not moved to another line since it was at `offset`.
    pub(super) fn is_on_line_of(&self, offset: usize) -> bool {
        self.line_start <= offset
    }

    #[inline]
    pub(super) fn is_at_line_end(&self) -> bool {
        self.at == self.text.len() || line_break_len(self.rest()).is_some()
    }

    /// Whether `indicator` is next, with white space or the end after it.
    #[inline]
    pub(super) fn is_at_word(&self, indicator: &str) -> bool {
        self.rest().strip_prefix(indicator.as_bytes()).is_some_and(starts_with_separation)
    }

    /// Whether `---` or `...` starts the line here.
    #[inline]
    pub(super) fn is_at_document_marker(&self) -> bool {
        self.at == self.line_start && (self.is_at_word("---") || self.is_at_word("..."))
    }

    /// Whether a line such as `%YAML 1.1` starts here.
    pub(super) fn is_at_directive(&self) -> bool {
        self.at == self.line_start && (self.is_at_word("%YAML") || self.is_at_word("%TAG"))
    }

    /// Whether the document has no more text, or something starts here that only comes between documents.
    #[inline]
    pub(super) fn is_at_document_end(&self) -> bool {
        self.at == self.text.len() || self.is_at_document_marker() || self.is_at_directive()
    }
}

/// Whether the bytes start with white space, or there are none.
#[inline]
pub(super) fn starts_with_separation(bytes: &[u8]) -> bool {
    matches!(bytes, [] | [b' ' | b'\t', ..]) || line_break_len(bytes).is_some()
}

/// Returns the length of the line break that the bytes start with. YAML 1.1 counts U+0085, U+2028 and U+2029 too.
#[inline]
fn line_break_len(bytes: &[u8]) -> Option<usize> {
    match bytes {
        // kubectl drops one carriage return from the end of each line before it parses.
        [b'\r', b'\r', b'\n', ..] | [0xe2, 0x80, 0xa8 | 0xa9, ..] => Some(3),
        [b'\r', b'\n', ..] | [0xc2, 0x85, ..] => Some(2),
        [b'\n' | b'\r', ..] => Some(1),
        _ => None,
    }
}

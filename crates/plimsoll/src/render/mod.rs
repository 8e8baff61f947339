//! Answers in words.
//!
//! Each command has a module that writes its answer for a terminal. [`json`] and [`html`] write the same answers in
//! their formats, and take their sentences from those modules, so that all three say the same.
//!
//! Whatever comes from the input passes through [`plain`] on its way to a terminal.

pub(crate) mod autoscaler;
pub(crate) mod capacity;
mod changes;
pub(crate) mod check;
pub(crate) mod ci;
mod diagnostic;
pub(crate) mod diff;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod finding;
mod fixes;
pub(crate) mod html;
pub(crate) mod json;
#[cfg(unix)]
pub(crate) mod lab;
mod load;
pub(crate) mod packing;
pub(crate) mod plan;
mod pools;
pub(crate) mod rebalance;
pub(crate) mod remarks;
pub(crate) mod removal;
pub(crate) mod simulate;
pub(crate) mod size;
pub(crate) mod snapshot;
mod table;
pub(crate) mod unjudged;
mod usage;
mod words;

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use anstyle::{AnsiColor, Style};

pub(crate) use diagnostic::{diagnostics, set_quiet};

/// The columns at which paragraphs are wrapped where stdout is no terminal.
const PIPE_WIDTH: usize = 120;
const MIB: f64 = 1_048_576.0;

const BOLD: Style = Style::new().bold();
const GOOD: Style = AnsiColor::Green.on_default().bold();
const BAD: Style = AnsiColor::Red.on_default().bold();

/// Spells out the characters that a terminal would obey instead of showing.
pub(crate) fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(is_terminal_command) {
        return text.into();
    }
    let mut escaped = String::new();
    for character in text.chars() {
        if is_terminal_command(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

/// Besides the control characters, Unicode has some that break a line or change the direction of writing.
fn is_terminal_command(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes the text [`plain`], and gives it the style if stdout is a terminal that wants colour.
fn styled(style: Style, text: impl Display) -> String {
    static WANTS_COLOUR: LazyLock<bool> =
        LazyLock::new(|| anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never);
    let style = if *WANTS_COLOUR { style } else { Style::new() };
    format!("{style}{}{style:#}", plain(&text.to_string()))
}

/// Starts a section of an answer with an empty line and a bold title.
fn write_heading(out: &mut dyn Write, title: &str) -> io::Result<()> {
    writeln!(out, "\n{}", styled(BOLD, title))
}

/// Writes one line of a section, indented and made [`plain`].
fn write_indented(out: &mut dyn Write, line: &str) -> io::Result<()> {
    writeln!(out, "  {}", plain(line))
}

/// Writes a paragraph, made [`plain`], in lines that fit the terminal.
fn write_wrapped(out: &mut dyn Write, indent: &str, text: &str) -> io::Result<()> {
    static WIDTH: LazyLock<usize> =
        LazyLock::new(|| terminal_size::terminal_size_of(io::stdout()).map_or(PIPE_WIDTH, |(width, _)| width.0.into()));
    let lines = wrapped(&plain(text), WIDTH.saturating_sub(indent.len()));
    lines.iter().try_for_each(|line| writeln!(out, "{indent}{line}"))
}

/// Breaks text at spaces. A word that is wider than a line stays whole, so that a name can be copied.
fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            // GitHub Actions would obey a line of a log that starts with two colons.
            Some(line) if line.chars().count() + word.chars().count() < width || word.starts_with("::") => {
                *line += &format!(" {word}");
            }
            _ => lines.push(word.into()),
        }
    }
    lines
}

/// Returns how many items of a list to show: all of them with `-o wide`, and otherwise the usual number.
fn limit_unless_wide(usual: usize, is_wide: bool) -> usize {
    if is_wide { usize::MAX } else { usual }
}

/// Puts a number before a noun with a regular plural, as in `1 pod` and `2 pods`.
fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// Keeps a name in one cell, which a spreadsheet does not take for a formula. No name that an API server accepts is
/// changed.
fn csv_cell(name: &str) -> String {
    let mut text = plain(name).into_owned();
    let looks_like_formula = name.trim_start().starts_with(['=', '+', '-', '@']);
    if looks_like_formula {
        text.insert(0, '\'');
    }
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// Quotes text for a command that people will copy.
fn shell_word(text: &str) -> String {
    let is_safe = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./_".contains(&byte));
    if is_safe { text.into() } else { format!("'{}'", plain(text).replace('\'', r"'\''")) }
}

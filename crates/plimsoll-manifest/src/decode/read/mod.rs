//! Reads a [`Value`] as the type that the API wants there, and says how to fix it where it is something else.
//!
//! No reader returns an error. It reports the fault at the value's place and returns an empty result, so that decoding
//! goes on and every fault is found. A null or an absent field gives the empty result without a report.
//!
//! Checks for slips that an API server would have refused are made only while the tree is `strict`, which it is for
//! objects that were written by hand.

mod labels;
mod quantity;
mod spelling;
mod time;

use std::ops::RangeInclusive;

use plimsoll_model::Str;

pub(crate) use labels::{is_dns_word, is_subdomain, label_problem};
pub(crate) use spelling::{Fields, NO_ADVICE, UNKNOWN_FIELD, closest};
pub use time::go_duration;

use crate::diagnostic::Diagnostic;
use crate::limits::MAX_ENTRIES;
use crate::syntax::{Value, ValueType};

/// A type of value that a field can have.
#[derive(Clone, Copy)]
struct Expected {
    kind: ValueType,
    /// What messages call the type.
    name: &'static str,
}

const MAP: Expected = Expected { kind: ValueType::Map, name: "a map" };
const LIST: Expected = Expected { kind: ValueType::List, name: "a list" };
const TEXT: Expected = Expected { kind: ValueType::String, name: "text" };
const BOOLEAN: Expected = Expected { kind: ValueType::Bool, name: "true or false" };
const WHOLE_NUMBER: Expected = Expected { kind: ValueType::Number, name: "a whole number" };
const NUMBER: Expected = Expected { kind: ValueType::Number, name: "a number" };

pub(super) const CURLY_QUOTES: [char; 4] = ['“', '”', '‘', '’'];

impl<'a> Value<'a> {
    /// Reports an error at this value.
    pub(crate) fn fail(self, message: impl Into<String>, help: impl Into<String>) {
        self.report(Diagnostic::error(message).help(help));
    }

    /// Reports a warning at this value.
    pub(crate) fn warn(self, message: impl Into<String>, help: impl Into<String>) {
        self.report(Diagnostic::warning(message).help(help));
    }

    /// Whether the object was written by hand, and so may have slips that an API server would have refused.
    pub(crate) fn is_strict(self) -> bool {
        self.tree.strict.get()
    }

    /// Returns a boolean or a number as the file spells it, such as `yes` or `1.10`.
    pub(crate) fn as_written(self) -> &'a str {
        self.tree.text[self.offset()..].split([' ', '\t', ',', '}', ']', '\r', '\n']).next().unwrap_or_default()
    }

    /// Reports that the value is not what the field takes, which `wanted` describes, as in `a list`.
    pub(crate) fn mismatch(self, wanted: &str) {
        if self.is_unsubstituted() {
            self.fail_as_placeholder();
            return;
        }
        let (message, help) = self.mismatch_words(wanted);
        self.fail(message, help);
    }

    /// Whether the value is text in which a variable or a template has not been replaced.
    pub(crate) fn is_unsubstituted(self) -> bool {
        is_placeholder(self.text()) || is_template(self.text())
    }

    /// Returns the message and the cure for a value that is not `wanted`.
    pub(crate) fn mismatch_words(self, wanted: &str) -> (String, String) {
        let text = self.text();
        let words = |found: &str, help: &str| (format!("expected {wanted}, but {found}"), help.to_owned());
        let write_wanted = format!("write {wanted} here");
        match self.kind() {
            ValueType::Bool if wanted == TEXT.name => {
                let written = self.as_written();
                words(&format!("YAML reads `{written}` as a boolean"), &format!("quote it: \"{written}\""))
            }
            ValueType::Number if wanted == TEXT.name => {
                let written = brief(self.as_written());
                words(&format!("`{written}` is a number"), &format!("quote it: \"{written}\""))
            }
            ValueType::String if text.parse::<f64>().is_ok() || matches!(text, "true" | "false") => {
                words(&format!("\"{}\" is text", brief(text)), "remove the quotes")
            }
            ValueType::Map if wanted == LIST.name => words("this is a map", "start each entry with `- `"),
            ValueType::Map => words("this is a map", &write_wanted),
            ValueType::List if wanted == MAP.name => words("this is a list", "remove the `- ` before its entries"),
            ValueType::List => words("this is a list", &write_wanted),
            _ if wanted == MAP.name => {
                words(&format!("found `{}`", brief(text)), "write `key: value`, with a space after the colon")
            }
            _ => words(&format!("found `{}`", brief(text)), &write_wanted),
        }
    }

    fn fail_as_placeholder(self) {
        let message = format!("placeholder not substituted: `{}`", brief(self.text()));
        self.fail(message, "put the real value in, for example with envsubst, and plan the result");
    }

    /// Whether the value has the expected type. Null is the same as absent, and anything else is reported.
    fn check_type(self, expected: Expected) -> bool {
        let found = self.kind();
        if found != expected.kind && found != ValueType::Null {
            self.mismatch(expected.name);
        }
        found == expected.kind
    }

    /// Returns the field `key` of a map. Unlike [`Self::peek`], it reports a value that is not a map.
    pub(crate) fn get(self, key: &str) -> Self {
        self.check_type(MAP);
        self.peek(key)
    }

    /// Returns the field `key` of a map, and reports it if it is missing.
    pub(crate) fn require(self, key: &str) -> Self {
        let field = self.get(key);
        if field.is_null() && matches!(self.kind(), ValueType::Map | ValueType::Null) && self.is_strict() {
            self.fail(format!("`{key}` is missing"), format!("add `{key}`; the API server requires it"));
        }
        field
    }

    /// Whether a list or a map has at most `most` entries. If it has more, that is reported.
    fn check_len(self, count_entries: impl FnOnce() -> usize, most: usize) -> bool {
        // The size is known without a walk, and is never less than the number of entries.
        let has_too_many = self.size() > most && !self.tree.is_from_server && count_entries() > most;
        if has_too_many {
            self.fail(format!("more entries than the limit of {most}"), "remove some");
        }
        !has_too_many
    }

    /// Returns the items of a list. Unlike [`Self::items`], it reports a value that is not a list, or is too long.
    pub(crate) fn list(self) -> impl Iterator<Item = Self> {
        self.list_of_at_most(MAX_ENTRIES)
    }

    /// Returns the items of a list, or none after reporting that there are more than `most`.
    pub(crate) fn list_of_at_most(self, most: usize) -> impl Iterator<Item = Self> {
        let is_readable = self.check_type(LIST) && self.check_len(|| self.items().count(), most);
        self.items().take_while(move |_| is_readable)
    }

    /// Returns the keys and values of a map. Unlike [`Self::pairs`], it reports a value that is not a map, or is too
    /// large.
    pub(crate) fn map(self) -> impl Iterator<Item = (Self, Self)> {
        let is_readable = self.check_type(MAP) && self.check_len(|| self.pairs().count(), MAX_ENTRIES);
        self.pairs().take_while(move |_| is_readable)
    }

    /// Reads text, whatever it holds.
    pub(crate) fn str(self) -> &'a str {
        if self.check_type(TEXT) { self.text() } else { "" }
    }

    /// Reads text that scheduling compares with other text, where a placeholder or a curly quote would change the plan.
    pub(crate) fn name(self) -> Str {
        let text = self.str();
        self.check_literal(text);
        text.into()
    }

    /// Reads a name, or returns `None` if it is absent or empty.
    pub(crate) fn optional_name(self) -> Option<Str> {
        Some(self.name()).filter(|name| !name.is_empty())
    }

    /// Reads a list of names.
    pub(crate) fn names(self) -> Vec<Str> {
        self.list().map(Self::name).collect()
    }

    /// Whether the value's `text` is meant as it stands. A placeholder or a curly quote is reported.
    fn check_literal(self, text: &str) -> bool {
        let is_ordinary = |byte: u8| byte.is_ascii() && !matches!(byte, b'$' | b'<' | b'{');
        if !self.is_strict() || text.bytes().all(is_ordinary) {
            return true;
        }
        if text.contains(CURLY_QUOTES) {
            let straight = text.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
            let message = format!("the curly quotes in {} are part of the value", brief(text));
            self.fail(message, format!("use straight ones: {}", brief(&straight)));
            return false;
        }
        if is_template(text) {
            let message = format!("placeholder not substituted: `{}` is read as it stands", brief(text));
            self.warn(message, "render the template first, for example: helm template CHART | plimsoll plan -f -");
            return false;
        }
        if is_placeholder(text) {
            self.fail_as_placeholder();
            return false;
        }
        true
    }

    /// Reads a boolean, which is false if it is absent.
    pub(crate) fn flag(self) -> bool {
        self.check_type(BOOLEAN) && self.text() == "true"
    }

    /// Reads a whole number, and reports one outside `range`.
    pub(crate) fn int<T: TryFrom<i64> + Into<i64> + Copy>(self, range: RangeInclusive<T>) -> Option<T> {
        if !self.check_type(WHOLE_NUMBER) {
            return None;
        }
        let least: i64 = (*range.start()).into();
        let most: i64 = (*range.end()).into();
        let Some(number) = parse_whole_number(self.text()).filter(|number| (least..=most).contains(number)) else {
            self.fail_as_out_of_range(format!("write a whole number from {least} to {most}"));
            return None;
        };
        T::try_from(number).ok()
    }

    /// Reads a number, and reports one outside `range`.
    pub(crate) fn number(self, range: RangeInclusive<f64>) -> Option<f64> {
        if !self.check_type(NUMBER) {
            return None;
        }
        let number = self.text().parse().ok().filter(|number| range.contains(number));
        if number.is_none() {
            self.fail_as_out_of_range(format!("write a number from {} to {}", range.start(), range.end()));
        }
        number
    }

    fn fail_as_out_of_range(self, help: String) {
        self.fail(format!("{} is outside the limits for this field", brief(self.text())), help);
    }

    /// Reads one of a fixed set of words, and returns the value that `choices` pairs it with. Returns `None` if the
    /// word is absent or empty, or after reporting another word.
    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.str();
        if let Some((_, value)) = choices.iter().find(|(word, _)| *word == text) {
            return Some(*value);
        }
        // A template is only a warning where any text will do, but here it is an error like any wrong word.
        if !text.is_empty() && (is_template(text) || self.check_literal(text)) {
            let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
            let help = match closest(text, words.iter().copied()) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => format!("write one of {}", words.join(", ")),
            };
            self.fail(format!("`{}` is not a value of this field", brief(text)), help);
        }
        None
    }
}

/// Parses a whole number, which may also be written as `3.0` or `1e3`.
fn parse_whole_number(text: &str) -> Option<i64> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    let float: f64 = text.parse().ok()?;
    (float.fract() == 0.0).then_some(float as i64)
}

/// Returns the start of a text that may be of any length, for quoting in a message.
pub(crate) fn brief(text: &str) -> String {
    let end = text.floor_char_boundary(80);
    let ellipsis = if end < text.len() { "…" } else { "" };
    format!("{}{ellipsis}", &text[..end])
}

/// Whether the text holds `${VAR}`, `$(VAR)`, `$VAR`, `<<NAME>>` or `<name>`.
pub(super) fn is_placeholder(text: &str) -> bool {
    let starts_variable = |character: char| character.is_ascii_alphabetic() || "{(_".contains(character);
    let has_variable = text.split('$').skip(1).any(|after_dollar| after_dollar.starts_with(starts_variable));
    has_variable || text.split_once('<').is_some_and(|(_, rest)| rest.contains('>'))
}

/// Whether the text holds an action of a template that has not been rendered, as Helm's charts do.
fn is_template(text: &str) -> bool {
    text.contains("{{")
}

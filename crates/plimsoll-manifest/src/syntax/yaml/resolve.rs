//! What a YAML scalar means to kubectl, which follows YAML 1.1.
//!
//! Upstream: `resolve.go` in `go.yaml.in/yaml/v2`, and `yaml.go` in `sigs.k8s.io/yaml`.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::syntax::ValueType;

/// How a scalar's tag, or else its style, says that it is to be read.
#[derive(Clone, Copy)]
pub(super) enum Tag {
    /// The scalar is a null, a boolean or a number if it looks like one.
    Typed,
    /// The scalar is text. Any tag that kubectl does not know means this.
    Text,
    /// The scalar is text, of which `<<` still merges.
    Merge,
    /// The scalar is text in Base64.
    Binary,
}

impl Tag {
    /// Reads a tag such as `!!int`, `!<tag:yaml.org,2002:int>` or `!own`.
    pub(super) fn parse(written: &str) -> Self {
        let verbatim = || written.strip_prefix("!<tag:yaml.org,2002:")?.strip_suffix('>');
        match written.strip_prefix("!!").or_else(verbatim) {
            Some("int" | "float" | "bool" | "null") => Self::Typed,
            Some("binary") => Self::Binary,
            Some("merge") => Self::Merge,
            None if written == "!" => Self::Merge,
            _ => Self::Text,
        }
    }

    pub(super) fn allows_merge(self) -> bool {
        matches!(self, Self::Typed | Self::Merge)
    }

    /// Returns the type of a scalar with this tag, and its value as JSON would spell it, unless it can have none.
    pub(super) fn resolve(self, text: &str) -> Option<(ValueType, Cow<'_, str>)> {
        match self {
            Self::Typed => Some(by_its_look(text)),
            Self::Text | Self::Merge => Some((ValueType::String, text.into())),
            Self::Binary => {
                let bytes = BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()?;
                Some((ValueType::String, String::from_utf8_lossy(&bytes).into_owned().into()))
            }
        }
    }
}

/// Spells a number as the key of a map, where kubectl gives a fraction 32 bits and Go's shortest form.
pub(super) fn number_as_key(number: &str) -> String {
    if let Ok(whole) = number.parse::<i64>() {
        return whole.to_string();
    }
    let value: f32 = number.parse().unwrap_or_default();
    let scientific = format!("{value:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    match exponent.parse().unwrap_or(0) {
        -4..6 => value.to_string(),
        exponent => format!("{digits}e{exponent:+03}"),
    }
}

fn by_its_look(text: &str) -> (ValueType, Cow<'_, str>) {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => (ValueType::Null, text.into()),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            (ValueType::Bool, "true".into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            (ValueType::Bool, "false".into())
        }
        _ if text.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '+' | '-' | '.')) => {
            number(text).map_or((ValueType::String, text.into()), |number| (ValueType::Number, number))
        }
        _ => (ValueType::String, text.into()),
    }
}

/// Returns the number in decimal, if the text is one.
fn number(text: &str) -> Option<Cow<'_, str>> {
    let plain: Cow<'_, str> =
        if text.contains('_') && !text.starts_with('.') { text.replace('_', "").into() } else { text.into() };
    let unsigned = plain.strip_prefix(['+', '-']).unwrap_or(&plain);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', _, ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    if radix != 10
        && !digits.starts_with('+')
        && let Ok(value) = u64::from_str_radix(digits, radix)
    {
        return Some(format!("{}{value}", if plain.starts_with('-') { "-" } else { "" }).into());
    }
    let numeric = unsigned.starts_with(|first: char| first.is_ascii_digit() || first == '.');
    (numeric && unsigned.parse::<f64>().is_ok_and(f64::is_finite)).then_some(plain)
}

/// Whether a plain scalar can be seen at a glance to be no number, boolean or null. The longest of those words is `false`.
#[inline]
pub(super) fn is_surely_text(text: &str) -> bool {
    match text.as_bytes().first() {
        Some(b'f' | b'F' | b'n' | b'N' | b'o' | b'O' | b't' | b'T' | b'y' | b'Y') => text.len() > "false".len(),
        Some(first) => first.is_ascii_alphabetic(),
        None => false,
    }
}

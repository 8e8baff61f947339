//! Reads a [`Value`] as the type that the API wants there, and says how to fix it where it is something else.

use std::time::Duration;

use plimsoll_model::{CPU, Labels, Quantity, QuantityError, ResourceList, Str, is_bytes};

use super::fields::Fields;
use crate::Diagnostic;
use crate::limits::MAX_ENTRIES;
use crate::syntax::{Kind, Value};

/// Unknown fields that are pointed out in one map; advice for each takes a search.
const MAX_UNKNOWN: usize = 200;
const SUBSTITUTE: &str = "put the real value in, for example with envsubst, and plan the result";

impl<'a> Value<'a> {
    pub(crate) fn fail(self, message: impl Into<String>, help: impl Into<String>) {
        self.report(Diagnostic::error(message).help(help));
    }

    pub(crate) fn warn(self, message: impl Into<String>, help: impl Into<String>) {
        self.report(Diagnostic::warning(message).help(help));
    }

    /// A boolean or a number as the file spells it.
    pub(crate) fn as_written(self) -> &'a str {
        self.tree.text[self.offset()..].split([' ', '\t', ',', '}', ']', '\r', '\n']).next().unwrap_or_default()
    }

    pub(crate) fn mismatch(self, wanted: &str) {
        if is_placeholder(self.text()) || self.text().contains("{{") {
            return self.fail(format!("placeholder not substituted: `{}`", brief(self.text())), SUBSTITUTE);
        }
        let written = || self.as_written();
        let (found, help) = match (self.kind(), wanted) {
            (Kind::Bool, "text") => {
                (format!("YAML reads `{}` as a boolean", written()), format!("quote it: \"{}\"", written()))
            }
            (Kind::Number, "text") => {
                (format!("`{}` is a number", brief(written())), format!("quote it: \"{}\"", brief(written())))
            }
            (Kind::String, _) if self.text().parse::<f64>().is_ok() || matches!(self.text(), "true" | "false") => {
                (format!("\"{}\" is text", brief(self.text())), "remove the quotes".into())
            }
            (Kind::Map, "a list") => ("this is a map".into(), "start each entry with `- `".into()),
            (Kind::List, "a map") => ("this is a list".into(), "remove the `- ` before its entries".into()),
            (Kind::Map, _) => ("this is a map".into(), format!("write {wanted} here")),
            (Kind::List, _) => ("this is a list".into(), format!("write {wanted} here")),
            (_, "a map") => {
                (format!("found `{}`", brief(self.text())), "write `key: value`, with a space after the colon".into())
            }
            _ => (format!("found `{}`", brief(self.text())), format!("write {wanted} here")),
        };
        self.fail(format!("expected {wanted}, but {found}"), help);
    }

    /// Whether the value is of this kind. Null is the same as absent, and anything else is reported.
    fn expect(self, kind: Kind, wanted: &str) -> bool {
        let found = self.kind();
        if found != kind && found != Kind::Null {
            self.mismatch(wanted);
        }
        found == kind
    }

    pub(crate) fn get(self, key: &str) -> Self {
        self.expect(Kind::Map, "a map");
        self.peek(key)
    }

    /// The field `key`, which must be there.
    pub(crate) fn require(self, key: &str) -> Self {
        let field = self.get(key);
        if field.is_null() && matches!(self.kind(), Kind::Map | Kind::Null) && self.tree.strict.get() {
            self.fail(format!("`{key}` is missing"), format!("add `{key}`; the API server requires it"));
        }
        field
    }

    /// Warns of the keys that are not among `fields`, and so have no effect.
    pub(crate) fn only(self, fields: &Fields) -> Self {
        if self.tree.strict.get() {
            for (key, _) in self.pairs().filter(|(key, _)| !fields.names.contains(&key.text())).take(MAX_UNKNOWN) {
                key.warn("unknown field, so it has no effect", fields.advice(key.text()));
            }
        }
        self
    }

    /// For a map with many fields that are not read: warns of the keys that look like slips for those that are.
    pub(crate) fn spelt_as(self, read: &[&str]) -> Self {
        for (key, _) in self.pairs().filter(|(key, _)| !read.contains(&key.text())) {
            if let Some(meant) = closest(key.text(), read.iter().copied()) {
                key.warn("unknown field, so it has no effect", format!("did you mean `{meant}`?"));
            }
        }
        self
    }

    fn is_within(self, count: impl FnOnce() -> usize, most: usize) -> bool {
        let too_many = self.size() > most && !self.tree.is_from_server && count() > most;
        if too_many {
            self.fail(format!("more entries than the limit of {most}"), "remove some");
        }
        !too_many
    }

    pub(crate) fn list(self) -> impl Iterator<Item = Self> {
        self.list_of_at_most(MAX_ENTRIES)
    }

    pub(crate) fn list_of_at_most(self, most: usize) -> impl Iterator<Item = Self> {
        let readable = self.expect(Kind::List, "a list") && self.is_within(|| self.items().count(), most);
        self.items().take_while(move |_| readable)
    }

    pub(crate) fn map(self) -> impl Iterator<Item = (Self, Self)> {
        let readable = self.expect(Kind::Map, "a map") && self.is_within(|| self.pairs().count(), MAX_ENTRIES);
        self.pairs().take_while(move |_| readable)
    }

    pub(crate) fn str(self) -> &'a str {
        if self.expect(Kind::String, "text") { self.text() } else { "" }
    }

    /// Text that scheduling compares with other text.
    pub(crate) fn name(self) -> Str {
        let text = self.str();
        self.is_as_meant(text);
        text.into()
    }

    pub(crate) fn optional_name(self) -> Option<Str> {
        Some(self.name()).filter(|name| !name.is_empty())
    }

    pub(crate) fn names(self) -> Vec<Str> {
        self.list().map(Self::name).collect()
    }

    /// Reports placeholders and curly quotes.
    fn is_as_meant(self, text: &str) -> bool {
        if !self.tree.strict.get() || text.bytes().all(|byte| byte.is_ascii() && !matches!(byte, b'$' | b'<' | b'{')) {
            return true;
        }
        if text.contains(['“', '”', '‘', '’']) {
            let straight = text.replace(['“', '”'], "\"").replace(['‘', '’'], "'");
            self.fail(
                format!("the curly quotes in {} are part of the value", brief(text)),
                format!("use straight ones: {}", brief(&straight)),
            );
        } else if text.contains("{{") {
            let message = format!("placeholder not substituted: `{}` is read as it stands", brief(text));
            self.warn(message, "render the template first, for example: helm template CHART | plimsoll plan -f -");
        } else if is_placeholder(text) {
            self.fail(format!("placeholder not substituted: `{}`", brief(text)), SUBSTITUTE);
        } else {
            return true;
        }
        false
    }

    fn label_part(self, is_key: bool) -> Str {
        let text = self.str();
        if self.is_as_meant(text)
            && self.tree.strict.get()
            && self.kind() == Kind::String
            && let Some(rule) = label_problem(text, is_key)
        {
            self.fail(format!("`{}` is not a valid label {}", brief(text), if is_key { "key" } else { "value" }), rule);
        }
        text.into()
    }

    pub(crate) fn label_key(self) -> Str {
        self.label_part(true)
    }

    pub(crate) fn label_value(self) -> Str {
        self.label_part(false)
    }

    pub(crate) fn labels(self) -> Labels {
        if self.is_null() {
            Labels::default()
        } else {
            self.map().map(|(key, value)| (key.label_key(), value.label_value())).collect()
        }
    }

    /// Labels as kind and eksctl read them: they take a boolean or a number for the text that `spell` gives.
    pub(crate) fn loose_labels(self, spell: fn(Self) -> &'a str) -> Labels {
        let value =
            |it: Self| if matches!(it.kind(), Kind::Bool | Kind::Number) { spell(it).into() } else { it.label_value() };
        self.map().map(|(key, it)| (key.label_key(), value(it))).collect()
    }

    pub(crate) fn flag(self) -> bool {
        self.expect(Kind::Bool, "true or false") && self.text() == "true"
    }

    pub(crate) fn int<T: TryFrom<i64> + Into<i64> + Copy>(self, range: std::ops::RangeInclusive<T>) -> Option<T> {
        if !self.expect(Kind::Number, "a whole number") {
            return None;
        }
        let (least, most) = ((*range.start()).into(), (*range.end()).into());
        let whole =
            || self.text().parse::<f64>().ok().filter(|number| number.fract() == 0.0).map(|number| number as i64);
        let number = self.text().parse().ok().or_else(whole).filter(|number| (least..=most).contains(number));
        if number.is_none() {
            self.fail(
                format!("{} is outside the limits for this field", brief(self.text())),
                format!("write a whole number from {least} to {most}"),
            );
        }
        number.and_then(|number| T::try_from(number).ok())
    }

    pub(crate) fn number(self, range: std::ops::RangeInclusive<f64>) -> Option<f64> {
        if !self.expect(Kind::Number, "a number") {
            return None;
        }
        let number = self.text().parse().ok().filter(|number| range.contains(number));
        if number.is_none() {
            self.fail(
                format!("{} is outside the limits for this field", brief(self.text())),
                format!("write a number from {} to {}", range.start(), range.end()),
            );
        }
        number
    }

    /// One of a fixed set of words. `None` if it is absent or empty.
    pub(crate) fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.str();
        let found = choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
        if found.is_none() && !text.is_empty() && (text.contains("{{") || self.is_as_meant(text)) {
            let names = || choices.iter().map(|(name, _)| *name);
            let all = || format!("write one of {}", names().collect::<Vec<_>>().join(", "));
            self.fail(
                format!("`{}` is not a value of this field", brief(text)),
                closest(text, names()).map_or_else(all, |it| format!("did you mean `{it}`?")),
            );
        }
        found
    }

    /// Seconds since the Unix epoch.
    pub(crate) fn time(self) -> Option<i64> {
        self.timestamp().map(|it| it.as_second())
    }

    pub(crate) fn timestamp(self) -> Option<jiff::Timestamp> {
        let parsed = self.present()?.str().parse();
        parsed.inspect_err(|_| self.fail("this is not a time", "write it as 2025-01-31T12:00:00Z")).ok()
    }

    pub(crate) fn duration(self) -> Option<Duration> {
        let parsed = go_duration(self.present()?.text());
        if parsed.is_none() {
            self.fail("this is not a duration of under a day", "write it as in 15s or 1m30s");
        }
        parsed
    }

    pub(crate) fn quantity(self, resource: &str) -> Quantity {
        let text = self.text().trim();
        let parsed = match self.kind() {
            Kind::Null => return Quantity::ZERO,
            Kind::String | Kind::Number if !is_placeholder(text) && !text.contains("{{") => text.parse::<Quantity>(),
            _ => {
                self.mismatch("a quantity");
                return Quantity::ZERO;
            }
        };
        match parsed {
            Ok(quantity) if quantity < Quantity::ZERO => {
                self.fail(format!("{} is negative", brief(text)), "write 0 or more")
            }
            Ok(quantity) => {
                if let Some((means, meant)) = unlikely(resource, text, quantity).filter(|_| self.tree.strict.get()) {
                    self.warn(
                        format!("`{}` is {means}, and is used as written", brief(text)),
                        format!("did you mean `{meant}`?"),
                    );
                }
                return quantity;
            }
            Err(error) if self.is_as_meant(text) => {
                self.fail(format!("`{}` is not a quantity: {error}", brief(text)), respell(resource, text, &error));
            }
            Err(_) => {}
        }
        Quantity::ZERO
    }

    pub(crate) fn resource_list(self) -> ResourceList {
        self.map().map(|(name, amount)| (name.name(), amount.quantity(name.text()))).collect()
    }
}

/// As Go writes it, and under a day.
pub fn go_duration(text: &str) -> Option<Duration> {
    let parsed = if text == "0" { jiff::SignedDuration::ZERO } else { text.parse().ok()? };
    Duration::try_from(parsed).ok().filter(|_| parsed.as_hours() < 24)
}

/// The start of a text that may be of any length.
pub(crate) fn brief(text: &str) -> String {
    let end = text.floor_char_boundary(80);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

/// `${VAR}`, `$(VAR)`, `$VAR`, `<<NAME>>` or `<name>`.
pub(super) fn is_placeholder(text: &str) -> bool {
    let variable =
        text.split('$').skip(1).any(|rest| rest.starts_with(|it: char| it.is_ascii_alphabetic() || "{(_".contains(it)));
    variable || text.split_once('<').is_some_and(|(_, rest)| rest.contains('>'))
}

/// The rule that a label's key or value breaks.
pub(crate) fn label_problem(text: &str, is_key: bool) -> Option<&'static str> {
    let is_word = |word: &str, most: usize| {
        let edges = [word.bytes().next(), word.bytes().last()];
        word.len() <= most
            && edges.iter().all(|edge| edge.is_some_and(|byte| byte.is_ascii_alphanumeric()))
            && word.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
    };
    let valid = match text.split_once('/') {
        Some((prefix, name)) => is_key && is_word(prefix, 253) && is_word(name, 63),
        None => is_word(text, 63) || (text.is_empty() && !is_key),
    };
    (!valid).then_some("use up to 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end; a key may have a `domain/` first")
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn closest<'c>(word: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<&'c str> {
    let word = (word.len() < 100).then(|| word.to_ascii_lowercase())?;
    let slack = |candidate: &str| 1 + candidate.len() / 10;
    candidates
        .into_iter()
        .filter(|it| it.len().abs_diff(word.len()) <= slack(it))
        .map(|it| (strsim::osa_distance(&word, &it.to_ascii_lowercase()), it))
        .filter(|(distance, it)| *distance <= slack(it))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, it)| it)
}

/// What a valid quantity means and what was probably meant, where the two are far apart.
fn unlikely(resource: &str, text: &str, quantity: Quantity) -> Option<(String, String)> {
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let resource = resource.rsplit_once('.').map_or(resource, |(_, name)| name);
    let (suffix, size) = (&text[number.len()..], quantity.to_f64());
    if is_bytes(resource) && size > 0.0 && size < 65_536.0 && matches!(suffix, "" | "m") {
        Some((format!("{size} byte{}", if size > 1.0 { "s" } else { "" }), format!("{number}Mi")))
    } else if resource == CPU && size > 0.0 && matches!(suffix, "M" | "Mi" | "G" | "Gi") {
        Some((format!("{size} cores"), format!("{number}{}", if suffix.starts_with('M') { "m" } else { "" })))
    } else {
        None
    }
}

fn respell(resource: &str, text: &str, error: &QuantityError) -> String {
    let QuantityError::Suffix(suffix) = error else {
        return "write a number with an optional suffix, such as 500m or 256Mi".into();
    };
    let (number, unit) = (brief(&text[..text.len() - suffix.len()]), suffix.trim().to_ascii_uppercase());
    match unit.trim_end_matches('B').trim_end_matches('I') {
        "M" if resource == CPU => format!("write `{number}m`"),
        "K" => format!("write `{number}Ki`, or `{number}k` for powers of ten"),
        letter @ ("M" | "G" | "T" | "P") => {
            format!("write `{number}{letter}i`, or `{number}{letter}` for powers of ten")
        }
        _ if suffix.starts_with(',') => "write the number with a point and without commas".into(),
        _ => "the suffixes are m, k, M, G, T, P, E and Ki, Mi, Gi, Ti, Pi, Ei".into(),
    }
}

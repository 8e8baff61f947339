//! Compares what is written with a type of the API, at every depth.

use plimsoll_model::{Feature, Quantity};

use super::advice::{self, Place};
use super::faults::{Faults, is_unset, shown};
use crate::decode::closest;
use crate::decode::read::{NO_ADVICE, UNKNOWN_FIELD, brief};
use crate::schema::{Field, Shape, Type};
use crate::syntax::{Value, ValueType};

/// At most this many unknown fields are pointed out in one object, since the advice for each takes a search.
const MAX_UNKNOWN_FIELDS: usize = 200;

/// How a value differs from its type.
#[derive(Default)]
pub(super) struct Mismatches<'a> {
    pub(super) unknown: Vec<UnknownField<'a>>,
    pub(super) faults: Faults<'a>,
    /// The keys that only some releases know, each with the feature of those.
    pub(super) newer: Vec<(Feature, Value<'a>)>,
}

/// A key that its map's type does not have.
pub(super) struct UnknownField<'a> {
    pub(super) key: Value<'a>,
    /// What was most likely meant.
    pub(super) advice: Option<String>,
    pub(super) is_in_status: bool,
}

impl UnknownField<'_> {
    /// Warns of the field and of who would refuse it, unless a decoder has had something to say about it.
    pub(super) fn report(&self, refuser: Option<&str>) {
        if self.key.is_reported() {
            return;
        }
        let refusal = refuser.map(|program| format!("; {program} would refuse it")).unwrap_or_default();
        self.key.warn(format!("{UNKNOWN_FIELD}{refusal}"), self.advice.as_deref().unwrap_or(NO_ADVICE));
    }
}

/// Finds unknown fields, values of the wrong type, words that are not among a field's choices, and missing fields.
pub(super) fn compare<'a>(value: Value<'a>, r#type: &'static Type) -> Mismatches<'a> {
    Walk::run(value, r#type, true)
}

/// Finds only unknown fields and values of the wrong type.
pub(super) fn compare_types<'a>(value: Value<'a>, r#type: &'static Type) -> Mismatches<'a> {
    Walk::run(value, r#type, false)
}

struct Walk<'a> {
    found: Mismatches<'a>,
    /// The maps that hold the value at hand, from the outermost in.
    places: Vec<Place<'a>>,
    checks_content: bool,
    /// The API server drops the status of a manifest, once it has decoded it.
    is_in_status: bool,
}

impl<'a> Walk<'a> {
    fn run(value: Value<'a>, r#type: &'static Type, checks_content: bool) -> Mismatches<'a> {
        let mut walk = Self { found: Mismatches::default(), places: Vec::new(), checks_content, is_in_status: false };
        walk.object(value, r#type);
        walk.found
    }

    fn object(&mut self, map: Value<'a>, r#type: &'static Type) {
        self.places.push(Place { map, r#type });
        for (key, value) in map.pairs() {
            let Some(field) = r#type.field(key.text()) else {
                self.note_unknown(key, value);
                continue;
            };
            let was_in_status = self.is_in_status;
            self.is_in_status |= field.name == "status";
            if let Some(feature) = field.needs.filter(|_| !self.is_in_status) {
                self.found.newer.push((feature, key));
            }
            self.value(value, &field.shape);
            self.is_in_status = was_in_status;
        }
        if self.checks_content && !self.is_in_status {
            for field in r#type.fields.iter().filter(|field| field.is_required) {
                self.require(map, field);
            }
        }
        self.places.pop();
    }

    fn note_unknown(&mut self, key: Value<'a>, value: Value<'a>) {
        if self.found.unknown.len() < MAX_UNKNOWN_FIELDS {
            let advice = advice::for_unknown_field(key.text(), value, &self.places);
            self.found.unknown.push(UnknownField { key, advice, is_in_status: self.is_in_status });
        }
    }

    fn require(&mut self, map: Value<'a>, field: &Field) {
        let value = map.peek(field.name);
        let is_missing = !value.is_list() && is_unset(value);
        // A workload's decoder speaks of a missing selector, and puts the template's labels in its place.
        if !is_missing || field.name == "selector" {
            return;
        }
        self.found.faults.missing(map, field.name, format!("add `{}`", field.name));
    }

    fn value(&mut self, value: Value<'a>, shape: &'static Shape) {
        match (shape, value.kind()) {
            (Shape::Any, _) | (_, ValueType::Null | ValueType::Deferred) => {}
            (Shape::Object(name), ValueType::Map) => {
                if let Some(r#type) = Type::named(name) {
                    self.object(value, r#type);
                }
            }
            (Shape::List(item), ValueType::List) => value.items().for_each(|it| self.value(it, item)),
            (Shape::Map(entry), ValueType::Map) => value.pairs().for_each(|(_, it)| self.value(it, entry)),
            (Shape::Choice(words), ValueType::String) => self.choice(value, words),
            (Shape::Quantity, ValueType::String) if value.text().trim().parse::<Quantity>().is_err() => {
                self.found.faults.invalid(value, "must be a quantity", "write a number and a unit, such as 256Mi");
            }
            (Shape::Integer | Shape::IntOrString, ValueType::Number) if is_whole(value) => {}
            (Shape::String | Shape::IntOrString | Shape::Quantity, ValueType::String)
            | (Shape::Number | Shape::Quantity, ValueType::Number)
            | (Shape::Boolean, ValueType::Bool) => {}
            _ => {
                let (problem, help) = value.mismatch_words(wanted(shape));
                self.found.faults.refuse(value, problem, help);
            }
        }
    }

    fn choice(&mut self, value: Value<'a>, words: &[&'static str]) {
        let text = value.text();
        if !self.checks_content || self.is_in_status || text.is_empty() || words.contains(&text) {
            return;
        }
        let help = match closest(&brief(text), words.iter().copied()) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None => format!("write one of {}", words.join(", ")),
        };
        self.found.faults.refuse(value, format!("Unsupported value: {}", shown(value)), help);
    }
}

fn is_whole(number: Value<'_>) -> bool {
    number.text().parse::<f64>().is_ok_and(|number| number.fract() == 0.0)
}

/// Returns what messages call a shape.
fn wanted(shape: &Shape) -> &'static str {
    match shape {
        Shape::Any | Shape::String | Shape::Choice(_) => "text",
        Shape::Integer => "a whole number",
        Shape::Number => "a number",
        Shape::Boolean => "true or false",
        Shape::IntOrString => "a whole number or text",
        Shape::Quantity => "a quantity",
        Shape::List(_) => "a list",
        Shape::Map(_) | Shape::Object(_) => "a map",
    }
}

//! Where each field of a manifest lies in its file.

use std::ops::Range;

use serde_json::Value as Json;

use crate::syntax::Value;

/// One value, with the fields or the items in it.
#[derive(Clone, Debug)]
pub(crate) struct Outline {
    /// The field's name, or the item's number.
    pub(super) name: String,
    /// Where the field's name starts. For an item it is where the value does.
    pub(super) start: usize,
    /// Where the value lies. The end is wrong for an alias and for a scalar of several lines.
    pub(super) value: Range<usize>,
    /// Whether it is a list or a map between brackets.
    pub(super) is_flow: bool,
    pub(super) children: Vec<Outline>,
}

impl Outline {
    pub(crate) fn of(object: Value<'_>) -> Self {
        Self::new(String::new(), object.offset(), object)
    }

    fn new(name: String, start: usize, value: Value<'_>) -> Self {
        let fields = value.pairs().map(|(key, field)| Self::new(key.text().into(), key.offset(), field));
        let items = value.items().zip(0..).map(|(item, number)| Self::new(format!("{number}"), item.offset(), item));
        let children: Vec<Self> = fields.chain(items).collect();
        let at = value.offset();
        let text = value.tree.text;
        let rest = text.get(at..).unwrap_or_default();
        let is_flow = (value.is_map() || value.is_list()) && rest.starts_with(['{', '[']);
        let inner_end = children.last().map(|last| last.value.end);
        let end = match (rest.chars().next(), inner_end) {
            _ if is_flow => {
                let from = inner_end.unwrap_or(at);
                text.get(from..).and_then(|after| after.find(['}', ']'])).map_or(at, |close| from + close + 1)
            }
            (_, Some(inner_end)) => inner_end,
            (Some(quote @ ('"' | '\'')), None) => at + rest[1..].find(quote).map_or(0, |close| close + 2),
            _ => at + value.text().len(),
        };
        Self { name, start, value: at..end, is_flow, children }
    }

    pub(super) fn child(&self, name: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.name == name)
    }

    /// Where the field at this path starts, or else the nearest field around it that is written.
    pub(super) fn offset_of(&self, path: &[String]) -> usize {
        let next = path.first().and_then(|name| self.child(name));
        next.map_or(self.start, |child| child.offset_of(&path[1..]))
    }
}

/// Splits a path such as `spec.containers[0].resources`.
pub(super) fn segments(field: &str) -> Vec<String> {
    field.split(['.', '[', ']']).filter(|segment| !segment.is_empty()).map(String::from).collect()
}

/// The paths of the innermost fields and items in which two values differ.
pub(super) fn differing_paths(old: &Json, new: &Json) -> Vec<Vec<String>> {
    let inner: Vec<(String, &Json, &Json)> = match (old, new) {
        _ if old == new => return Vec::new(),
        (Json::Object(old_fields), Json::Object(new_fields)) => {
            let names = new_fields.keys().chain(old_fields.keys().filter(|name| !new_fields.contains_key(*name)));
            names.map(|name| (name.clone(), &old[name], &new[name])).collect()
        }
        (Json::Array(old_items), Json::Array(new_items)) => {
            let numbers = 0..old_items.len().max(new_items.len());
            numbers.map(|number| (number.to_string(), &old[number], &new[number])).collect()
        }
        _ => return vec![Vec::new()],
    };
    let mut paths = Vec::new();
    for (name, old, new) in inner {
        paths.extend(differing_paths(old, new).into_iter().map(|rest| [vec![name.clone()], rest].concat()));
    }
    paths
}

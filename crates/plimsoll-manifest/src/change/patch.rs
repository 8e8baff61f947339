//! Turns an edit of manifests into a patch of their files, which leaves comments and layout as they are.

use std::collections::BTreeMap;
use std::ops::Range;

use serde_json::Value as Json;

use super::outline::Outline;
use super::{Manifest, Manifests};
use crate::Options;
use crate::source::Source;

/// Without quotes, YAML 1.1 reads these as something else.
const NOT_STRINGS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];

impl Manifests {
    /// A unified diff that gives each of these manifests its new content. It is `None` for a file that git could not
    /// patch, and where the edit would not read back as it was meant, as when it falls in an anchor.
    pub fn patch(&self, edits: &[(&Manifest, Json)]) -> Option<String> {
        let mut by_file = BTreeMap::<&str, Splices<'_>>::new();
        for (manifest, new) in edits {
            let file = &manifest.origin.file;
            let splices = by_file.entry(file).or_insert_with(|| Splices { text: &self.texts[file], all: Vec::new() });
            splices.edit(&manifest.outline, &manifest.json, new, false);
        }
        let mut patch = String::new();
        for (file, splices) in by_file {
            let old = splices.text;
            let new = splices.apply().filter(|_| !self.unpatchable.contains(file))?;
            let meant = |old: Json| edits.iter().find(|(it, _)| it.json == old).map_or(old, |(_, new)| new.clone());
            if !contents_of(old).into_iter().map(meant).eq(contents_of(&new)) {
                return None;
            }
            let name = file.trim_start_matches("./").trim_start_matches('/');
            let diff = similar::TextDiff::from_lines(old, &new);
            patch += &diff.unified_diff().header(&format!("a/{name}"), &format!("b/{name}")).to_string();
        }
        Some(patch).filter(|patch| !patch.is_empty())
    }
}

fn contents_of(text: &str) -> Vec<Json> {
    let mut manifests = Manifests::default();
    manifests.add(&Source::given("edited"), text.into(), &Options::default());
    manifests.all.into_iter().map(|manifest| manifest.json).collect()
}

/// Parts of one file's text, each with what takes its place.
struct Splices<'a> {
    text: &'a str,
    all: Vec<(Range<usize>, String)>,
}

impl Splices<'_> {
    fn apply(mut self) -> Option<String> {
        self.all.sort_by_key(|(range, _)| (range.start, range.end));
        let line_end = if self.text.contains("\r\n") { "\r\n" } else { "\n" };
        let mut edited = String::new();
        let mut n_copied = 0;
        for (range, new) in &self.all {
            edited += self.text.get(n_copied..range.start)?;
            edited += &new.replace('\n', line_end);
            n_copied = range.end;
        }
        Some(edited + self.text.get(n_copied..)?)
    }

    /// The spaces that bring a new line to the column of this offset.
    fn indent_at(&self, offset: usize) -> String {
        let before = self.text.get(..offset).unwrap_or_default();
        " ".repeat(before.chars().rev().take_while(|letter| *letter != '\n').count())
    }

    fn edit(&mut self, outline: &Outline, old: &Json, new: &Json, is_in_flow: bool) {
        let is_flow = is_in_flow || outline.is_flow;
        match (old, new) {
            _ if old == new => {}
            (Json::Object(old), Json::Object(new)) if old.keys().any(|name| new.contains_key(name)) => {
                let mut last_kept: Option<&Outline> = None;
                for (place, field) in outline.children.iter().enumerate() {
                    let next = outline.children.get(place + 1);
                    let is_any_later_kept = outline.children[place..].iter().any(|it| new.contains_key(&it.name));
                    match (old.get(&field.name).zip(new.get(&field.name)), next, last_kept) {
                        (Some((old, new)), ..) => {
                            self.edit(field, old, new, is_flow);
                            last_kept = Some(field);
                        }
                        (None, Some(next), _) if is_any_later_kept => self.remove(field.start..next.start),
                        (None, None, Some(kept)) => self.remove(kept.value.end..field.value.end),
                        (None, ..) => {}
                    }
                }
                let Some(first) = outline.children.first().map(|field| field.start) else { return };
                let indent = self.indent_at(first);
                for (name, value) in new.iter().filter(|(name, _)| !old.contains_key(*name)) {
                    let separator = if is_flow { ", ".into() } else { format!("\n{indent}") };
                    self.all.push((first..first, field_text(name, value, &indent, is_flow) + &separator));
                }
            }
            (Json::Array(old), Json::Array(new)) if old.len() == new.len() => {
                for ((item, old), new) in outline.children.iter().zip(old).zip(new) {
                    self.edit(item, old, new, is_flow);
                }
            }
            // An item has no name before it, and a scalar leaves the name as it is.
            _ if outline.start == outline.value.start || is_scalar(old) && is_scalar(new) => {
                self.all.push((outline.value.clone(), if is_in_flow { new.to_string() } else { flow_text(new) }));
            }
            _ => {
                let text = field_text(&outline.name, new, &self.indent_at(outline.start), is_in_flow);
                self.all.push((outline.start..outline.value.end, text));
            }
        }
    }

    fn remove(&mut self, range: Range<usize>) {
        self.all.push((range, String::new()));
    }
}

fn is_scalar(value: &Json) -> bool {
    !value.is_object() && !value.is_array() && !value.is_null()
}

/// A value on one line. A string goes without quotes only where no YAML reader could take it for anything else.
fn flow_text(value: &Json) -> String {
    let is_plain = |text: &&str| {
        let is_word = text.starts_with(|it: char| it.is_ascii_alphabetic()) && text.len() > 5;
        let is_amount = text.ends_with(['m', 'i']) && text.starts_with(|it: char| it.is_ascii_digit());
        (is_word || is_amount) && text.chars().all(|it| it.is_ascii_alphanumeric() || "-./".contains(it))
    };
    value.as_str().filter(is_plain).map_or_else(|| value.to_string(), String::from)
}

/// A field whose name starts at the column of `indent`. Between brackets it is JSON, which YAML reads too.
fn field_text(name: &str, value: &Json, indent: &str, is_flow: bool) -> String {
    if is_flow {
        return format!("{}: {value}", Json::from(name));
    }
    let is_plain = name.starts_with(|it: char| it.is_ascii_alphabetic())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "-./_".contains(it))
        && !NOT_STRINGS.iter().any(|word| word.eq_ignore_ascii_case(name));
    let name = if is_plain { name.into() } else { Json::from(name).to_string() };
    let inner = format!("{indent}  ");
    let map_text = |fields: &serde_json::Map<String, Json>| {
        Vec::from_iter(fields.iter().map(|(name, it)| field_text(name, it, &inner, false))).join(&format!("\n{inner}"))
    };
    match value {
        Json::Object(fields) if !fields.is_empty() => format!("{name}:\n{inner}{}", map_text(fields)),
        Json::Array(items) if !items.is_empty() => {
            let item_text = |item: &Json| match item.as_object().filter(|fields| !fields.is_empty()) {
                Some(fields) => format!("\n{indent}- {}", map_text(fields)),
                None => format!("\n{indent}- {}", flow_text(item)),
            };
            format!("{name}:{}", String::from_iter(items.iter().map(item_text)))
        }
        _ => format!("{name}: {}", flow_text(value)),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const BLOCK: &str = "# Ours\napiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  size: 4 # why\n  \
        name: 'é b'\n  items:\n  - one: 1\n    two: [x, {y: z}]\n  - three\n  last:\n    only: {}\n";

    fn edited(text: &str, edit: impl FnOnce(&mut Json)) -> Option<String> {
        let mut manifests = Manifests::default();
        manifests.add(&Source::given("a.yaml"), text.into(), &Options::default());
        let mut new = manifests.all[0].json.clone();
        edit(&mut new);
        manifests.patch(&[(&manifests.all[0], new)])
    }

    #[test]
    fn only_the_value_changes() {
        let patch = edited(BLOCK, |json| json["spec"]["size"] = json!("500m")).unwrap();
        assert!(patch.starts_with("--- a/a.yaml\n+++ b/a.yaml\n"), "{patch}");
        assert!(patch.contains("\n-  size: 4 # why\n+  size: 500m # why\n "), "{patch}");
    }

    #[test]
    fn an_edit_of_an_anchor_that_is_used_again_has_no_patch() {
        let text = "apiVersion: example.com/v1\nkind: Thing\nmetadata: {name: a}\nspec:\n  a: &it {b: 1}\n  c: *it\n";
        assert_eq!(edited(text, |json| json["spec"]["a"]["b"] = json!(2)), None);
    }

    /// A patch is given only if it reads back as it was meant, so it is enough that there is one.
    #[test]
    fn any_field_can_be_set_added_or_removed_in_each_layout() {
        let in_json = format!("{:#}", contents_of(BLOCK)[0]);
        let maps = ["/spec", "/spec/items/0", "/spec/items/0/two/1", "/spec/last", "/spec/last/only"];
        let names = ["size", "name", "items", "last", "one", "two", "y", "only", "new"];
        let values =
            [json!(7), json!("no"), json!("a: b"), json!({"k": [{"l": 1, "m": "n"}, 2]}), json!([]), json!({})];
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..600 {
            let text = [BLOCK.into(), BLOCK.replace('\n', "\r\n"), in_json.clone()][rng.usize(..3)].clone();
            let (map, name) = (rng.choice(maps).unwrap(), rng.choice(names).unwrap());
            let value = rng.choice(&values).filter(|_| rng.bool());
            let mut has_changed = false;
            let patch = edited(&text, |json| {
                let fields = json.pointer_mut(map).unwrap().as_object_mut().unwrap();
                let old = fields.remove(name);
                fields.extend(value.map(|value| (name.into(), value.clone())));
                has_changed = old.as_ref() != value;
            });
            assert_eq!(patch.is_some(), has_changed, "{map}/{name} = {value:?} in {text}");
        }
    }
}

//! One parsed object, as a flat array in document order. Text is borrowed from the file wherever it can be.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use foldhash::HashMap;

use crate::diagnostic::Finding;

/// The type of a value, as JSON has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueType {
    Null,
    Bool,
    Number,
    String,
    /// A list, whose entry is followed by those of its items.
    List,
    /// A map, whose entry is followed by those of its keys and values in turn.
    Map,
    /// An item of a JSON list, left for another tree to parse.
    Deferred,
}

/// One value or key of a [`Tree`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    pub(super) kind: ValueType,
    /// The text is in the tree's buffer, not in the file.
    buffered: bool,
    /// A key that a later one of the same name replaces.
    pub(super) shadowed: bool,
    /// A key that came with `<<`.
    pub(super) merged: bool,
    /// Where it starts in the file.
    pub(super) at: u32,
    /// A scalar's text. For a list or map, the number of entries that it spans, and where it ends in the file.
    from: u32,
    to: u32,
}

/// A parsed document, with the findings that decoders report while they read it.
pub(crate) struct Tree<'t> {
    /// The whole file, which offsets count from.
    pub(crate) text: &'t str,
    pub(super) entries: Vec<Entry>,
    /// The text of the scalars that had escapes, or that YAML spells in another way than JSON.
    buffer: String,
    /// Keys that repeat an earlier key of their map, by their place in the file and their name.
    pub(crate) duplicates: Vec<(usize, String)>,
    /// Equal text means equal values, as there are no aliases.
    pub(crate) is_json: bool,
    /// An API server has bounded its size, and what that accepts must be read however many entries it has.
    pub(crate) is_from_server: bool,
    pub(crate) findings: RefCell<Vec<Finding>>,
    /// The object being decoded was written by hand, so look for slips that an API server would have refused.
    pub(crate) strict: Cell<bool>,
    /// The entry of the object being decoded, from which messages give their paths.
    pub(super) subject: Cell<usize>,
}

impl<'t> Tree<'t> {
    pub(crate) fn new(text: &'t str) -> Self {
        Self {
            text,
            entries: Vec::new(),
            buffer: String::new(),
            duplicates: Vec::new(),
            is_json: false,
            is_from_server: false,
            findings: RefCell::default(),
            strict: Cell::new(true),
            subject: Cell::new(0),
        }
    }

    pub(super) fn reset(&mut self, is_json: bool) {
        self.entries.clear();
        self.buffer.clear();
        self.duplicates.clear();
        self.is_json = is_json;
    }

    /// Adds a value whose text is at this range of the file.
    pub(super) fn push(&mut self, kind: ValueType, at: usize, text: Range<usize>) {
        let at = at as u32;
        let from = text.start as u32;
        let to = text.end as u32;
        self.entries.push(Entry { kind, buffered: false, shadowed: false, merged: false, at, from, to });
    }

    /// Adds a scalar whose value is not how it is spelt in the file.
    pub(super) fn push_decoded(&mut self, kind: ValueType, at: usize, text: &str) {
        let at = at as u32;
        let from = self.buffer.len() as u32;
        self.buffer.push_str(text);
        self.entries.push(Entry {
            kind,
            buffered: true,
            shadowed: false,
            merged: false,
            at,
            from,
            to: self.buffer.len() as u32,
        });
    }

    /// Begins a list or a map, and returns its entry for [`Self::close`].
    pub(super) fn open(&mut self, kind: ValueType, at: usize) -> usize {
        self.push(kind, at, 0..0);
        self.entries.len() - 1
    }

    /// Ends a list or a map, at this offset of the file.
    pub(super) fn close(&mut self, index: usize, end: usize) {
        let size = self.entries.len() - index;
        let entry = &mut self.entries[index];
        entry.from = size as u32;
        entry.to = end as u32;
        // A map of three entries is itself, one key and its value.
        if entry.kind == ValueType::Map && size > 3 {
            self.shadow_repeated_keys(index);
        }
    }

    fn shadow_repeated_keys(&mut self, map: usize) {
        // Most maps are small, and keys that differ in length or in their last letter cannot be equal.
        let mut seen = 0u128;
        let mut may_repeat = false;
        for key in self.keys(map) {
            let text = self.bytes_of(key);
            let bit = 1 << ((text.len() * 29 + usize::from(text.last().copied().unwrap_or(0))) % 128);
            may_repeat |= seen & bit != 0;
            seen |= bit;
        }
        if !may_repeat {
            return;
        }
        let mut last = HashMap::default();
        let repeats: Vec<_> =
            self.keys(map).filter_map(|key| Some((last.insert(self.text_of(key), key)?, key))).collect();
        for (earlier, later) in repeats {
            self.entries[earlier].shadowed = true;
            if !self.entries[earlier].merged && !self.entries[later].merged {
                self.duplicates.push((self.entries[later].at as usize, self.text_of(later).to_owned()));
            }
        }
    }

    /// Returns the entry after this one and all that it holds.
    #[inline]
    pub(super) fn next(&self, index: usize) -> usize {
        let entry = &self.entries[index];
        index + if matches!(entry.kind, ValueType::List | ValueType::Map) { entry.from as usize } else { 1 }
    }

    /// Returns how many levels of lists and maps a value has. A scalar has none.
    pub(super) fn depth_of(&self, index: usize) -> usize {
        if !matches!(self.entries[index].kind, ValueType::List | ValueType::Map) {
            return 0;
        }
        let children = self.children(index + 1..self.next(index), 0);
        1 + children.map(|child| self.depth_of(child)).max().unwrap_or(0)
    }

    pub(super) fn items(&self, list: usize) -> impl Iterator<Item = usize> {
        self.children(list + 1..self.next(list), 0)
    }

    /// Returns the entries of a map's keys. Each key's value is the entry after it.
    pub(super) fn keys(&self, map: usize) -> impl Iterator<Item = usize> {
        self.children(map + 1..self.next(map), 1)
    }

    /// Finds the entry of the key `name`. Decoders ask for many keys that are not there, and most differ in length.
    #[inline]
    pub(super) fn find(&self, map: usize, name: &str) -> Option<usize> {
        self.keys(map).find(|&key| {
            let entry = &self.entries[key];
            (entry.to - entry.from) as usize == name.len() && !entry.shadowed && self.bytes_of(key) == name.as_bytes()
        })
    }

    #[inline]
    fn bytes_of(&self, index: usize) -> &[u8] {
        let entry = &self.entries[index];
        &(if entry.buffered { &self.buffer } else { self.text }).as_bytes()[entry.from as usize..entry.to as usize]
    }

    /// Steps over whole values in `entries`. With a `skip` of 1, each step is over a key and its value.
    #[inline]
    pub(super) fn children(&self, entries: Range<usize>, skip: usize) -> impl Iterator<Item = usize> {
        let Range { start: mut at, end } = entries;
        std::iter::from_fn(move || {
            let child = (at < end).then_some(at)?;
            at = self.next(child + skip);
            Some(child)
        })
    }

    #[inline]
    pub(super) fn text_of(&self, index: usize) -> &str {
        let entry = &self.entries[index];
        &(if entry.buffered { &self.buffer } else { self.text })[entry.from as usize..entry.to as usize]
    }

    /// Where a list, a map or a deferred item lies in the file.
    pub(super) fn span_of(&self, index: usize) -> Range<usize> {
        self.entries[index].at as usize..self.entries[index].to as usize
    }
}

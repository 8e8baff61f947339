//! Puts what the parser finds into a [`Tree`], with kubectl's rules for keys, aliases and merges.

use std::ops::Range;

use super::resolve::{self, Tag};
use crate::limits::{ALIAS_ALLOWANCE, ALIAS_RATIO, BYTES_PER_VALUE, MAX_ALIASED, MAX_DEPTH};
use crate::syntax::tree::Entry;
use crate::syntax::{Help, SyntaxError, Tree, ValueType};

pub(super) const ALIAS_HELP: &str = "an alias can name only an anchor earlier in the same document";

/// One `&name` in a document. A name may be given again, and is then another anchor.
#[derive(Clone, Copy)]
pub(super) struct AnchorId(usize);

/// A scalar as it is written.
pub(super) struct Scalar<'s> {
    pub(super) text: &'s str,
    /// Whether the scalar has neither quotes nor a `|` or `>`.
    pub(super) is_plain: bool,
    pub(super) tag: Option<Tag>,
    /// The scalar's offset in the file.
    pub(super) at: usize,
}

/// Adds a document's values to a tree, in the order in which they are written.
pub(super) struct Builder<'a, 't> {
    tree: &'a mut Tree<'t>,
    /// The lists and maps that have begun and not ended, the innermost last.
    open: Vec<Open>,
    /// The value of each anchor, once that value has ended.
    anchors: Vec<Option<Anchored>>,
    /// The size of the document as it is written, in values, where a long scalar counts as several.
    n_written: usize,
    /// How many values anchors and aliases have copied, counted in the same way.
    n_aliased: usize,
}

struct Anchored {
    /// A copy, since merging moves the tree's entries about.
    entries: Vec<Entry>,
    /// What one use adds to `n_aliased`.
    cost: usize,
    /// How many levels of lists and maps one use adds.
    depth: usize,
}

struct Open {
    index: usize,
    anchor: Option<AnchorId>,
    /// Set for a map whose key has come and whose value has not.
    key: Option<PendingKey>,
}

struct PendingKey {
    index: usize,
    /// The key is `<<`.
    is_merge: bool,
}

impl<'a, 't> Builder<'a, 't> {
    pub(super) fn new(tree: &'a mut Tree<'t>) -> Self {
        Self { tree, open: Vec::new(), anchors: Vec::new(), n_written: 0, n_aliased: 0 }
    }

    pub(super) fn new_anchor(&mut self) -> AnchorId {
        self.anchors.push(None);
        AnchorId(self.anchors.len() - 1)
    }

    fn expects_key(&self) -> bool {
        self.open.last().is_some_and(|open| self.tree.entries[open.index].kind == ValueType::Map && open.key.is_none())
    }

    pub(super) fn scalar(&mut self, scalar: Scalar<'_>, anchor: Option<AnchorId>) -> Result<(), SyntaxError> {
        let Scalar { text, is_plain, tag, at } = scalar;
        // A tag overrides the quotes.
        let tag = tag.unwrap_or(if is_plain { Tag::Typed } else { Tag::Text });
        let (kind, value) =
            tag.resolve(text).ok_or_else(|| SyntaxError::yaml(at, "this value does not fit its tag"))?;
        let start = at + usize::from(!is_plain && self.tree.text[at..].starts_with(['"', '\'']));
        let is_verbatim = self.tree.text[start..].starts_with(&*value);
        if is_verbatim {
            self.tree.push(kind, at, start..start + value.len());
        } else {
            self.tree.push_decoded(kind, at, &value);
        }
        self.n_written += 1 + text.len() / BYTES_PER_VALUE;
        self.finish(self.tree.entries.len() - 1, anchor, text == "<<" && tag.allows_merge())
    }

    /// Adds the plain scalar that stands in this part of one line, and has no anchor or tag.
    #[inline]
    pub(super) fn word(&mut self, span: Range<usize>) -> Result<(), SyntaxError> {
        let text = &self.tree.text[span.clone()];
        if !resolve::is_surely_text(text) {
            return self.scalar(Scalar { text, is_plain: true, tag: None, at: span.start }, None);
        }
        self.n_written += 1 + text.len() / BYTES_PER_VALUE;
        self.tree.push(ValueType::String, span.start, span);
        self.finish(self.tree.entries.len() - 1, None, false)
    }

    /// Begins a list or a map.
    pub(super) fn open(&mut self, kind: ValueType, at: usize, anchor: Option<AnchorId>) -> Result<(), SyntaxError> {
        if self.open.len() >= MAX_DEPTH {
            return Err(SyntaxError::too_deep(at));
        }
        self.n_written += 1;
        self.open.push(Open { index: self.tree.open(kind, at), anchor, key: None });
        Ok(())
    }

    /// Ends the innermost list or map.
    pub(super) fn close(&mut self, at: usize) -> Result<(), SyntaxError> {
        let Some(Open { index, anchor, .. }) = self.open.pop() else { return Ok(()) };
        self.tree.close(index, at);
        self.finish(index, anchor, false)
    }

    /// Adds a copy of the anchor's value.
    pub(super) fn alias(&mut self, AnchorId(anchor): AnchorId, at: usize) -> Result<(), SyntaxError> {
        // The parser has seen the anchor, so its value can only be missing because it has not ended yet.
        let Some(Anchored { cost, depth, .. }) = self.anchors[anchor] else {
            return Err(SyntaxError::yaml(at, "an anchor contains itself").with_fallback(ALIAS_HELP));
        };
        // Whatever walks the tree by recursion relies on this limit.
        if self.open.len() + depth > MAX_DEPTH {
            let help = Help::Certain("this alias brings its anchor's levels with it; use fewer aliases inside aliases");
            return Err(SyntaxError { help, ..SyntaxError::too_deep(at) });
        }
        self.spend(cost, at)?;
        let index = self.tree.entries.len();
        self.tree.entries.extend(self.anchors[anchor].iter().flat_map(|anchored| &anchored.entries));
        self.finish(index, None, false)
    }

    /// Counts copied values, and fails once they are out of all proportion to the document.
    fn spend(&mut self, n_values: usize, at: usize) -> Result<(), SyntaxError> {
        self.n_aliased += n_values;
        let limit = (ALIAS_ALLOWANCE + ALIAS_RATIO * self.n_written).min(MAX_ALIASED);
        if self.n_aliased <= limit {
            return Ok(());
        }
        let message = format!("aliases expand to more than the limit of {limit} values for a document of this size");
        Err(SyntaxError { at, message, help: Help::Certain("use fewer aliases inside aliases, or split the document") })
    }

    /// Files a complete value under its anchor and in its parent.
    #[inline(always)]
    fn finish(&mut self, index: usize, anchor: Option<AnchorId>, is_merge_key: bool) -> Result<(), SyntaxError> {
        let at = self.tree.entries[index].at;
        if let Some(AnchorId(anchor)) = anchor {
            let tree = &*self.tree;
            let scalars = (index..tree.entries.len())
                .filter(|i| !matches!(tree.entries[*i].kind, ValueType::List | ValueType::Map));
            let copy = tree.entries[index..].to_vec();
            let cost = copy.len() + scalars.map(|i| tree.text_of(i).len() / BYTES_PER_VALUE).sum::<usize>();
            let depth = tree.depth_of(index);
            self.spend(cost, at as usize)?;
            self.anchors[anchor] = Some(Anchored { entries: copy, cost, depth });
        }
        let is_key = self.expects_key();
        let Some(parent) = self.open.last_mut() else { return Ok(()) };
        if is_key {
            parent.key = Some(PendingKey { index, is_merge: is_merge_key });
            return self.turn_into_key(index);
        }
        match parent.key.take() {
            Some(key) if key.is_merge => self.merge(key.index),
            _ => Ok(()),
        }
    }

    /// Turns the last value, which is at `index`, into the text that JSON needs for a key.
    fn turn_into_key(&mut self, index: usize) -> Result<(), SyntaxError> {
        let Entry { kind, at, .. } = self.tree.entries[index];
        match kind {
            ValueType::List | ValueType::Map => return Err(SyntaxError::key_is_not_text(at as usize)),
            ValueType::Number => {
                let key = resolve::number_as_key(self.tree.text_of(index));
                self.tree.entries.truncate(index);
                self.tree.push_decoded(ValueType::String, at as usize, &key);
            }
            _ => self.tree.entries[index].kind = ValueType::String,
        }
        Ok(())
    }

    /// Replaces `<<` and its value with the entries of the maps that it names. As the last of two equal keys wins,
    /// they replace keys before them, as in kubectl; of a list of maps, the first wins.
    fn merge(&mut self, key: usize) -> Result<(), SyntaxError> {
        let tree = &mut *self.tree;
        let value = key + 1;
        let maps: Vec<_> =
            if tree.entries[value].kind == ValueType::List { tree.items(value).collect() } else { vec![value] };
        let mut merged = Vec::new();
        for &map in maps.iter().rev() {
            if tree.entries[map].kind != ValueType::Map {
                return Err(SyntaxError::yaml(tree.entries[key].at as usize, "`<<` takes a map or a list of maps"));
            }
            for key in tree.keys(map) {
                let mut entry = tree.entries[key];
                entry.merged = true;
                merged.push(entry);
                merged.extend_from_slice(&tree.entries[key + 1..tree.next(key + 1)]);
            }
        }
        tree.entries.truncate(key);
        tree.entries.extend(merged);
        Ok(())
    }
}

//! The structure of a YAML document: lists and maps, by indentation or in brackets.
//!
//! A key can only be a scalar, since kubectl turns the document into JSON. So a scalar is read first, and the `:` after
//! it tells that it begins a map.

use std::borrow::Cow;

use foldhash::HashMap;

use super::block_scalar;
use super::builder::{ALIAS_HELP, AnchorId, Builder, Scalar};
use super::cursor::{Column, Cursor, starts_with_separation};
use super::flow_scalar::{self, Context};
use super::resolve::Tag;
use super::usual_line::UsualLine;
use crate::syntax::{SyntaxError, ValueType};

type Parsed<T = ()> = Result<T, SyntaxError>;

/// Reads a document from left to right, and tells a [`Builder`] what it finds.
pub(super) struct Parser<'a, 't> {
    cursor: Cursor<'t>,
    builder: Builder<'a, 't>,
    /// The latest anchor of each name.
    anchors: HashMap<&'t str, AnchorId>,
}

/// The `&anchor` and the `!tag` that may come before a value.
#[derive(Clone, Copy, Default)]
struct Properties {
    anchor: Option<AnchorId>,
    tag: Option<Tag>,
}

/// A scalar or an alias that has been read, and may still turn out to be a key.
struct Leaf<'t> {
    at: usize,
    content: LeafContent<'t>,
}

enum LeafContent<'t> {
    Plain(Cow<'t, str>),
    /// The scalar is quoted or is a block, so it is text whatever it looks like.
    Text(Cow<'t, str>),
    Alias(AnchorId),
}

/// What comes before a value in a block, which decides what the value may be.
#[derive(Clone, Copy, PartialEq, Eq)]
enum After {
    /// After `key:`, a list or a map must start on a new line. A list may be in the key's own column.
    Key,
    /// After a `?` or a `:` that starts an entry, they may also start on the same line.
    EntryIndicator,
    /// After a `-`, or at the start of the document, they may start on the same line, and must be further right.
    Dash,
}

impl<'a, 't> Parser<'a, 't> {
    pub(super) fn new(cursor: Cursor<'t>, builder: Builder<'a, 't>) -> Self {
        Self { cursor, builder, anchors: HashMap::default() }
    }

    /// Reads the document's value, if it has one, and returns the offset of what follows that.
    pub(super) fn document(mut self) -> Parsed<usize> {
        self.cursor.skip_to_token();
        while self.cursor.is_at_directive() {
            self.cursor.eat_line();
            self.cursor.skip_to_token();
        }
        self.skip_marker("---");
        if !self.cursor.is_at_document_end() {
            self.block_value(Column::OF_DOCUMENT, After::Dash)?;
        }
        self.cursor.skip_to_token();
        self.skip_marker("...");
        Ok(self.cursor.at)
    }

    fn skip_marker(&mut self, marker: &str) {
        if self.cursor.is_at_document_marker() && self.cursor.is_at_word(marker) {
            self.cursor.at += marker.len();
            self.cursor.skip_to_token();
        }
    }

    fn fail<T>(&self, problem: &str) -> Parsed<T> {
        Err(SyntaxError::yaml(self.cursor.at, problem))
    }

    /// Moves to the next token outside brackets, and says whether it is the first on its line.
    fn next_block_token(&mut self) -> Parsed<bool> {
        self.cursor.skip_to_token();
        let Some(indentation) = self.cursor.indentation() else { return Ok(false) };
        if indentation.contains('\t') && self.cursor.peek().is_some() {
            return self.fail("a tab is used for indentation");
        }
        Ok(true)
    }

    /// Reads a value of the list or map at `parent`. It is null if the next token belongs to something else.
    fn block_value(&mut self, parent: Column, after: After) -> Parsed {
        let empty_at = self.cursor.at;
        // Properties on a line of their own are those of a whole map, and not of its first key.
        let mut outer = Properties::default();
        loop {
            let starts_line = self.next_block_token()?;
            if self.cursor.is_at_document_end() || (starts_line && !self.is_inside(parent, after)) {
                return self.add_leaf(Leaf::empty(empty_at), outer);
            }
            let start = self.cursor;
            let can_nest = starts_line || after != After::Key;
            if can_nest && let Some(line) = self.usual_line() {
                self.builder.open(ValueType::Map, start.at, outer.anchor)?;
                self.usual_entries(line)?;
                return self.rest_of_block_map(start.column());
            }
            let inner = self.properties()?;
            if self.cursor.is_at_line_end() {
                outer = self.join(outer, inner)?;
                continue;
            }
            let has_properties = self.cursor.at > start.at;
            if can_nest && !has_properties && self.cursor.is_at_word("-") {
                return self.block_list(outer, start.column() == parent);
            }
            if can_nest && !has_properties && self.cursor.is_at_word("?") {
                self.builder.open(ValueType::Map, start.at, outer.anchor)?;
                self.explicit_entry(start.column())?;
                return self.rest_of_block_map(start.column());
            }
            if matches!(self.cursor.peek(), Some(b'[' | b'{')) {
                self.flow_collection(self.join(outer, inner)?)?;
                return if self.is_at_colon() { Err(SyntaxError::key_is_not_text(start.at)) } else { Ok(()) };
            }
            if matches!(self.cursor.peek(), Some(b'|' | b'>')) {
                let at = self.cursor.at;
                let content = LeafContent::Text(block_scalar::read(&mut self.cursor, parent)?.into());
                return self.add_leaf(Leaf { at, content }, self.join(outer, inner)?);
            }

            let leaf = self.block_leaf(parent, has_properties)?;
            if !self.is_at_colon() {
                return self.add_leaf(leaf, self.join(outer, inner)?);
            }
            if !can_nest || !self.cursor.is_on_line_of(start.at) {
                return self.fail("mapping values are not allowed in this context");
            }
            self.builder.open(ValueType::Map, start.at, outer.anchor)?;
            self.implicit_entry(leaf, inner, start.column())?;
            return self.rest_of_block_map(start.column());
        }
    }

    /// Whether the token that starts this line is part of a value of the list or map at `parent`.
    fn is_inside(&self, parent: Column, after: After) -> bool {
        if self.cursor.column() != parent {
            return self.cursor.column() > parent;
        }
        matches!(self.cursor.peek(), Some(b'|' | b'>')) || (after != After::Dash && self.cursor.is_at_word("-"))
    }

    /// Moves past blanks, and says whether the `:` that ends a key in a block is next.
    fn is_at_colon(&mut self) -> bool {
        self.cursor.eat_blanks();
        self.cursor.is_at_word(":")
    }

    /// Moves to the next token, and says whether it is an entry of the list or map at `column`.
    fn has_next_entry(&mut self, column: Column) -> Parsed<bool> {
        let starts_line = self.next_block_token()?;
        if self.cursor.is_at_document_end() || self.cursor.column() < column {
            return Ok(false);
        }
        if !starts_line {
            return self.fail("the value before this is complete, and the line goes on");
        }
        if self.cursor.column() > column {
            return self.fail("this line is not in line with the keys or dashes above it");
        }
        Ok(true)
    }

    /// Reads the list whose first dash is next. If it `shares_column` with a map's keys, the next key ends it.
    fn block_list(&mut self, properties: Properties, shares_column: bool) -> Parsed {
        let column = self.cursor.column();
        self.builder.open(ValueType::List, self.cursor.at, properties.anchor)?;
        while self.cursor.is_at_word("-") {
            self.cursor.at += 1;
            self.block_value(column, After::Dash)?;
            if !self.has_next_entry(column)? {
                return self.builder.close(self.cursor.at);
            }
        }
        if !shares_column {
            return self.fail("expected `- `, as this line is in line with the items of a list");
        }
        self.builder.close(self.cursor.at)
    }

    /// Reads the entries of the map at `column` that follow its first, and closes it.
    fn rest_of_block_map(&mut self, column: Column) -> Parsed {
        while self.has_next_entry(column)? {
            if let Some(line) = self.usual_line() {
                self.usual_entries(line)?;
                continue;
            }
            if self.cursor.is_at_word("?") {
                self.explicit_entry(column)?;
                continue;
            }
            let start = self.cursor.at;
            let properties = self.properties()?;
            let starts_key = matches!(self.cursor.peek(), Some(b'"' | b'\'' | b'*'))
                || flow_scalar::starts_plain(&self.cursor, Context::Block(column))
                || (self.cursor.at > start && self.cursor.is_at_word(":"));
            if !starts_key || self.cursor.is_at_line_end() {
                return Err(SyntaxError::yaml(start, "expected a key, as this line is in line with the keys of a map"));
            }
            let key = self.block_leaf(column, self.cursor.at > start)?;
            if !self.is_at_colon() || !self.cursor.is_on_line_of(start) {
                return Err(SyntaxError::yaml(start, "expected `: ` after this key"));
            }
            self.implicit_entry(key, properties, column)?;
        }
        self.builder.close(self.cursor.at)
    }

    fn usual_line(&self) -> Option<UsualLine> {
        UsualLine::at_start_of(self.cursor.rest(), self.cursor.column().0 as usize)
    }

    /// Reads the entry that starts with this line, and those like it that follow at once.
    fn usual_entries(&mut self, mut line: UsualLine) -> Parsed {
        let column = self.cursor.column();
        loop {
            let colon = self.cursor.at + line.key_len;
            self.builder.word(self.cursor.at..colon)?;
            self.cursor.at = colon + 1;
            let Some(value) = line.value else { return self.block_value(column, After::Key) };
            let start = colon + ": ".len();
            self.builder.word(start..start + value.len)?;
            self.cursor.move_to_line(start + value.len + 1, value.next_indent);
            match self.usual_line().filter(|_| self.cursor.column() == column) {
                Some(next) => line = next,
                None => return Ok(()),
            }
        }
    }

    /// Reads the rest of `key: value` from its colon on.
    fn implicit_entry(&mut self, key: Leaf<'t>, properties: Properties, column: Column) -> Parsed {
        self.add_leaf(key, properties)?;
        self.cursor.at += 1;
        self.block_value(column, After::Key)
    }

    /// Reads `? key`, and the `: value` on a later line if there is one.
    fn explicit_entry(&mut self, column: Column) -> Parsed {
        let start = self.cursor.at;
        self.cursor.at += 1;
        self.block_value(column, After::EntryIndicator)?;
        if !self.has_next_entry(column)? || !self.cursor.is_at_word(":") {
            return self.add_leaf(Leaf::empty(start), Properties::default());
        }
        self.cursor.at += 1;
        self.block_value(column, After::EntryIndicator)
    }

    /// Reads a scalar or an alias outside brackets. A key that `has_properties` needs nothing else.
    fn block_leaf(&mut self, parent: Column, has_properties: bool) -> Parsed<Leaf<'t>> {
        match self.leaf(Context::Block(parent))? {
            Some(leaf) => Ok(leaf),
            None if has_properties && self.cursor.is_at_word(":") => Ok(Leaf::empty(self.cursor.at)),
            None if self.cursor.is_at_word("-") => self.fail("a list cannot start on the line of its key"),
            None => self.fail("a value cannot start with this character"),
        }
    }

    /// Reads `[...]` or `{...}`.
    fn flow_collection(&mut self, properties: Properties) -> Parsed {
        let opening = self.cursor.at;
        let is_map = self.cursor.peek() == Some(b'{');
        let closing = if is_map { b'}' } else { b']' };
        self.builder.open(if is_map { ValueType::Map } else { ValueType::List }, opening, properties.anchor)?;
        self.cursor.at += 1;
        let mut expects_entry = true;
        loop {
            self.cursor.skip_to_token();
            if self.cursor.eat(closing) {
                return self.builder.close(self.cursor.at);
            }
            if self.cursor.is_at_document_end() {
                return Err(SyntaxError::yaml(opening, "this bracket is never closed"));
            }
            if expects_entry {
                self.flow_entry(is_map)?;
            } else if !self.cursor.eat(b',') {
                return self.fail(&format!("expected `,` or `{}`", char::from(closing)));
            }
            expects_entry = !expects_entry;
        }
    }

    /// Reads what lies between two commas. In a list, `key: value` is a map of one entry.
    fn flow_entry(&mut self, is_in_map: bool) -> Parsed {
        let start = self.cursor.at;
        let is_explicit_key = self.cursor.eat(b'?');
        let properties = self.flow_properties()?;
        if matches!(self.cursor.peek(), Some(b'[' | b'{')) {
            self.flow_collection(properties)?;
            self.cursor.skip_to_token();
            let is_key = is_explicit_key || self.cursor.peek() == Some(b':');
            return if is_key { Err(SyntaxError::key_is_not_text(start)) } else { Ok(()) };
        }
        let leaf = self.leaf(Context::Flow)?.unwrap_or(Leaf::empty(start));
        if self.cursor.at == start {
            return self.fail("expected a value");
        }
        self.cursor.skip_to_token();
        if self.cursor.peek() == Some(b':') && !is_explicit_key && !self.cursor.is_on_line_of(start) {
            return self.fail("this key starts on an earlier line; is a comma missing?");
        }
        let has_colon = self.cursor.eat(b':');
        if !is_in_map && !is_explicit_key && !has_colon {
            return self.add_leaf(leaf, properties);
        }

        if !is_in_map {
            self.builder.open(ValueType::Map, start, None)?;
        }
        self.add_leaf(leaf, properties)?;
        if has_colon {
            self.flow_value()?;
        } else {
            self.add_leaf(Leaf::empty(start), Properties::default())?;
        }
        if is_in_map { Ok(()) } else { self.builder.close(self.cursor.at) }
    }

    /// Reads what follows a key's colon inside brackets, which may be nothing.
    fn flow_value(&mut self) -> Parsed {
        let empty_at = self.cursor.at;
        let properties = self.flow_properties()?;
        if matches!(self.cursor.peek(), Some(b'[' | b'{')) {
            return self.flow_collection(properties);
        }
        let leaf = self.leaf(Context::Flow)?.unwrap_or(Leaf::empty(empty_at));
        self.add_leaf(leaf, properties)
    }

    /// Reads a scalar or an alias, if one is next.
    fn leaf(&mut self, context: Context) -> Parsed<Option<Leaf<'t>>> {
        let at = self.cursor.at;
        let content = match self.cursor.peek() {
            Some(quote @ (b'"' | b'\'')) => LeafContent::Text(flow_scalar::quoted(&mut self.cursor, quote)?),
            Some(b'*') => {
                let name = self.anchor_name()?;
                let unknown = || SyntaxError::yaml(at, "this alias has no anchor").with_fallback(ALIAS_HELP);
                LeafContent::Alias(*self.anchors.get(name).ok_or_else(unknown)?)
            }
            _ if flow_scalar::starts_plain(&self.cursor, context) => {
                LeafContent::Plain(flow_scalar::plain(&mut self.cursor, context))
            }
            _ => return Ok(None),
        };
        Ok(Some(Leaf { at, content }))
    }

    fn add_leaf(&mut self, leaf: Leaf<'t>, properties: Properties) -> Parsed {
        let Properties { anchor, tag } = properties;
        let at = leaf.at;
        match leaf.content {
            LeafContent::Plain(text) => self.builder.scalar(Scalar { text: &text, is_plain: true, tag, at }, anchor),
            LeafContent::Text(text) => self.builder.scalar(Scalar { text: &text, is_plain: false, tag, at }, anchor),
            LeafContent::Alias(named) if anchor.is_none() && tag.is_none() => self.builder.alias(named, at),
            LeafContent::Alias(_) => Err(SyntaxError::yaml(at, "an alias cannot have an anchor or a tag")),
        }
    }

    /// Reads the properties that are next on this line, and the blanks and any comment after them.
    fn properties(&mut self) -> Parsed<Properties> {
        let mut properties = Properties::default();
        loop {
            let next = match self.cursor.peek() {
                Some(b'&') => Properties { anchor: Some(self.anchor()?), tag: None },
                Some(b'!') => Properties { anchor: None, tag: Some(self.tag()?) },
                _ => return Ok(properties),
            };
            properties = self.join(properties, next)?;
            self.cursor.skip_blanks_and_comment();
        }
    }

    /// Reads the properties that are next inside brackets, where they may be on several lines.
    fn flow_properties(&mut self) -> Parsed<Properties> {
        let mut properties = Properties::default();
        self.cursor.skip_to_token();
        while matches!(self.cursor.peek(), Some(b'&' | b'!')) {
            let on_this_line = self.properties()?;
            properties = self.join(properties, on_this_line)?;
            self.cursor.skip_to_token();
        }
        Ok(properties)
    }

    fn join(&self, first: Properties, second: Properties) -> Parsed<Properties> {
        if first.anchor.and(second.anchor).is_some() || first.tag.and(second.tag).is_some() {
            return self.fail("a value can have only one anchor and one tag");
        }
        Ok(Properties { anchor: first.anchor.or(second.anchor), tag: first.tag.or(second.tag) })
    }

    fn anchor(&mut self) -> Parsed<AnchorId> {
        let name = self.anchor_name()?;
        let anchor = self.builder.new_anchor();
        self.anchors.insert(name, anchor);
        Ok(anchor)
    }

    /// Reads the name that follows `&` or `*`.
    fn anchor_name(&mut self) -> Parsed<&'t str> {
        let start = self.cursor.at;
        self.cursor.at += 1;
        let name = self.cursor.eat_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-'));
        let is_ended = starts_with_separation(self.cursor.rest())
            || matches!(self.cursor.peek(), Some(b'?' | b':' | b',' | b']' | b'}' | b'%' | b'@' | b'`'));
        if name.is_empty() || !is_ended {
            return Err(SyntaxError::yaml(start, "the name of an anchor can have only letters, digits, `-` and `_`"));
        }
        Ok(name)
    }

    fn tag(&mut self) -> Parsed<Tag> {
        let start = self.cursor.at;
        let written = self.cursor.eat_while(|byte| byte.is_ascii_graphic() && !b"\"#\\^`{|}".contains(&byte));
        if !starts_with_separation(self.cursor.rest()) {
            return Err(SyntaxError::yaml(start, "a value that starts with `!` is a tag, and this is not a valid one"));
        }
        Ok(Tag::parse(written))
    }
}

impl Leaf<'_> {
    /// Returns the scalar that stands where nothing is written.
    fn empty(at: usize) -> Self {
        Self { at, content: LeafContent::Plain("".into()) }
    }
}

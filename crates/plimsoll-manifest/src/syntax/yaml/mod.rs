//! One YAML document to a [`Tree`], as kubectl reads it.
//!
//! kubectl's parser follows YAML 1.1, and loosely. It takes text that YAML 1.2 forbids, such as `"x"# note` or a closing
//! bracket that is not indented, and it reads some in another way, such as `{a:}`. So the grammar here is that parser's,
//! and not the specification's.
//!
//! Upstream: `scannerc.go`, `parserc.go` and `decode.go` in `go.yaml.in/yaml/v2`.

mod block_scalar;
mod builder;
mod cursor;
mod flow_scalar;
mod parser;
mod resolve;
mod usual_line;

use std::ops::Range;

use super::{SyntaxError, Tree, split};
use builder::Builder;
use cursor::Cursor;
use parser::Parser;

/// Parses the document that lies at `range` in the file, and refuses anything after its value.
pub(crate) fn parse(tree: &mut Tree<'_>, range: Range<usize>) -> Result<(), SyntaxError> {
    match parse_first_value(tree, range)? {
        Some(rest) => Err(SyntaxError::after_the_end(rest)),
        None => Ok(()),
    }
}

/// Parses the first value of the document at `range`, which is all that kubectl reads of it. Returns where the rest
/// starts, if there is more.
pub(crate) fn parse_first_value(tree: &mut Tree<'_>, range: Range<usize>) -> Result<Option<usize>, SyntaxError> {
    tree.reset(false);
    let text = tree.text;
    check_characters(text, range.clone())?;
    let end = Parser::new(Cursor::new(text, range.clone()), Builder::new(tree)).document()?;
    Ok(split::content_start(text, end..range.end))
}

fn check_characters(text: &str, range: Range<usize>) -> Result<(), SyntaxError> {
    let is_forbidden = |byte: &u8| byte.is_ascii_control() && !matches!(byte, b'\t' | b'\n' | b'\r');
    let bytes = &text.as_bytes()[range.clone()];
    // A pass that never stops early can use vector instructions.
    if !bytes.iter().fold(false, |found, byte| found | is_forbidden(byte)) {
        return Ok(());
    }
    let at = range.start + bytes.iter().position(is_forbidden).unwrap_or_default();
    let error = SyntaxError::yaml(at, format_args!("it has the control character U+{:04X}", text.as_bytes()[at]));
    Err(error.with_fallback("remove it; text that is copied from a terminal may have colour codes in it"))
}

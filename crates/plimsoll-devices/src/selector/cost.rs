//! A bound on the memory and the stack that an expression takes, which is worked out before it runs.
//!
//! The interpreter counts only the turns of loops. Without this, thirty bindings that each double a string would fill
//! the memory. The API server refuses such an expression, but a manifest has not been there yet.

use cel::IdedExpr;
use cel::common::ast::{EntryExpr, Expr, LiteralValue, operators};

/// The most elements or bytes that any value may come to have.
const MAX_SIZE: f64 = 1e7;
/// How deep the tree may be. Chains such as `a + b + c` nest without brackets.
const MAX_DEPTH: usize = 100;
/// A tree of this depth can be evaluated on any thread. A build without optimisation takes over 20 KiB for each level.
const SHALLOW_DEPTH: usize = 24;
/// What a device's maps and texts are taken to have.
const SIZE_OF_INPUT: f64 = 64.0;
/// The most that `lists.range` makes.
pub(super) const MAX_RANGE: usize = 10_000;

pub(super) fn is_bounded(program: &IdedExpr) -> bool {
    size(program, &mut Vec::new(), MAX_DEPTH).is_some()
}

pub(super) fn is_shallow(program: &IdedExpr) -> bool {
    size(program, &mut Vec::new(), SHALLOW_DEPTH).is_some()
}

/// An upper bound on the size of the value. It is `None` if that of any part is too great, or if the tree has
/// more levels than so many.
fn size<'a>(node: &'a IdedExpr, bound: &mut Vec<(&'a str, f64)>, levels: usize) -> Option<f64> {
    let levels = levels.checked_sub(1)?;
    let mut sizes = |parts: Vec<&'a IdedExpr>| -> Option<Vec<f64>> {
        parts.into_iter().map(|part| size(part, bound, levels)).collect()
    };
    let total = match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => text.len() as f64,
        Expr::Literal(LiteralValue::Bytes(bytes)) => bytes.len() as f64,
        Expr::Literal(_) | Expr::Unspecified => 1.0,
        Expr::Ident(name) => bound.iter().rfind(|(other, _)| other == name).map_or(SIZE_OF_INPUT, |(_, size)| *size),
        Expr::Select(select) => sizes(vec![&select.operand])?[0],
        Expr::List(list) => sizes(list.elements.iter().collect())?.iter().sum(),
        Expr::Map(map) => {
            let entries = map.entries.iter().map(|entry| &entry.expr);
            let parts =
                entries.flat_map(|it| if let EntryExpr::MapEntry(it) = it { vec![&it.key, &it.value] } else { vec![] });
            sizes(parts.collect())?.iter().sum()
        }
        Expr::Struct(_) => return None,
        Expr::Call(call) => {
            let parts = sizes(call.target.as_deref().into_iter().chain(&call.args).collect())?;
            size_of_call(&call.func_name, &parts)
        }
        Expr::Comprehension(walk) => {
            let ends = sizes(vec![&walk.iter_range, &walk.accu_init])?;
            // `cel.bind` is a loop over an empty list.
            let n_turns =
                if matches!(&walk.iter_range.expr, Expr::List(it) if it.elements.is_empty()) { 0.0 } else { ends[0] };
            let n_outer = bound.len();
            bound.extend([&walk.iter_var].into_iter().chain(&walk.iter_var2).map(|name| (name.as_str(), ends[0])));
            bound.push((&walk.accu_var, 1.0));
            size(&walk.loop_cond, bound, levels)?;
            let step = size(&walk.loop_step, bound, levels)?;
            let is_logical = matches!(&walk.accu_init.expr, Expr::Literal(LiteralValue::Boolean(_)));
            bound.truncate(n_outer);
            bound.push((&walk.accu_var, if is_logical { 1.0 } else { ends[1] + n_turns * step }));
            let result = size(&walk.result, bound, levels)?;
            bound.truncate(n_outer);
            result
        }
    };
    (total <= MAX_SIZE).then_some(total.max(1.0))
}

fn size_of_call(function: &str, arguments: &[f64]) -> f64 {
    use operators::*;
    match function {
        LOGICAL_AND | LOGICAL_OR | LOGICAL_NOT | EQUALS | NOT_EQUALS | LESS | LESS_EQUALS | GREATER
        | GREATER_EQUALS | IN => 1.0,
        "range" | "lists.range" => MAX_RANGE as f64,
        "replace" | "join" | "format" => arguments.iter().product(),
        // Quoting and encoding make a text longer.
        "quote" | "encode" | "strings.quote" | "base64.encode" => 2.0 * arguments.iter().sum::<f64>(),
        _ => arguments.iter().sum(),
    }
}

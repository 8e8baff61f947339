//! From text to a tree for one object at a time. Nothing here knows Kubernetes' kinds.

pub(crate) mod hints;
pub(crate) mod json;
mod scalar;
pub(crate) mod split;
#[cfg(test)]
mod tests;
mod tree;
mod value;
pub(crate) mod yaml;

pub(crate) use tree::{Kind, Tree};
pub(crate) use value::Value;

use crate::limits::MAX_DEPTH;

#[derive(Debug)]
pub(crate) struct SyntaxError {
    pub(crate) at: usize,
    pub(crate) message: String,
    /// Set where the cause is certain, so that no guess should replace it.
    pub(crate) help: Option<&'static str>,
}

impl SyntaxError {
    fn new(at: usize, message: impl Into<String>) -> Self {
        Self { at, message: message.into(), help: None }
    }

    fn too_deep(at: usize) -> Self {
        let help = Some("no Kubernetes object nests this deeply; look for a bracket that is never closed");
        Self { at, message: format!("nesting is deeper than the limit of {MAX_DEPTH} levels"), help }
    }
}

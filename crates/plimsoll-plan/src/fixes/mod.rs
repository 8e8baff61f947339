//! The one engine of fixes, for `explain` and `check` alike.
//!
//! A fix is a few real edits of objects. The engine makes them inside a trial, plays the failing case again, and
//! offers the fix only if the case then ends well and no other workload is worse off.

mod damage;
mod edit;
pub mod edits;
mod engine;
mod evidence;
mod remedy;

pub(crate) use damage::Damage;
pub use edit::Edit;
pub use engine::Fix;
pub(crate) use engine::{Case, Engine, Suggestion, Verdict};
pub(crate) use evidence::{Demand, Evidence};
pub(crate) use remedy::Scope;

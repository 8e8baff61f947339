//! The command line. It reads the input, asks the core, and renders the answer; it decides nothing.
//!
//! As a library it is that same program, to which [`App`] adds your own [`Filter`] and [`Score`] plugins.
//! `plimsoll new plugin DIR` writes a project to start from.

#![deny(missing_docs)]

mod app;
mod commands;
mod flags;
mod log;
mod plugin;
mod progress;
mod render;
mod review;
mod stop;

pub use app::App;
pub use plugin::{Filter, Node, Pod, Score};

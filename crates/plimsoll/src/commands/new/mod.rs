//! `plimsoll new`, which writes a project to start from. Each project is one of the examples, with small changes.

/// Makes an array of [`ExampleFile`]s from the paths of files in one folder of `examples/`.
///
/// Each is read through a link in `embedded/`, so that this crate's package holds it. The links' names end in `.in`,
/// since Cargo leaves out a folder that has a `Cargo.toml`, and Git refuses a link that is named `.gitignore`.
macro_rules! example_files {
    ($example:literal: $($path:literal),*) => {
        [$(super::ExampleFile {
            path: $path,
            text: include_str!(concat!("../../../embedded/", $example, "/", $path, ".in")),
        }),*]
    };
}

mod operator;
mod plugin;

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use clap::Subcommand;
use plimsoll_manifest::Diagnostic;
use plimsoll_model::some_of;

use crate::render;
use crate::stop::Stop;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// An operator on kube-rs, with a resource, a reconcile function, and all that it takes to deploy them
    Operator(operator::OperatorArgs),
    /// A scheduler with a filter and a score plugin of its own
    Plugin(plugin::PluginArgs),
}

/// A file of an example, which is built into this program.
struct ExampleFile {
    /// Its path within the example.
    path: &'static str,
    text: &'static str,
}

/// A file to write.
struct ProjectFile {
    /// Its path within the project.
    path: &'static str,
    text: String,
}

/// Carries out one of the subcommands of `new`.
pub(crate) fn run(command: &Command) -> Result<(), Stop> {
    match command {
        Command::Operator(args) => write_project(&args.directory, &operator::files(args)?),
        Command::Plugin(args) => write_project(&args.directory, &plugin::files(args)?),
    }
}

/// Writes the files, unless any of them exists.
fn write_project(directory: &Path, files: &[ProjectFile]) -> Result<(), Stop> {
    // A link that leads nowhere is in the way too.
    let exists = |path: &&str| directory.join(path).symlink_metadata().is_ok();
    let in_the_way: Vec<_> = files.iter().map(|file| file.path).filter(exists).collect();
    if !in_the_way.is_empty() {
        let error = Diagnostic::error(format!("{} has {} already", directory.display(), some_of(in_the_way, 5)));
        return Err(Box::new(error.help("nothing was written; give a new directory")).into());
    }
    for file in files {
        let path = directory.join(file.path);
        create_file(&path, &file.text).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let line = format!("wrote {} files in {}; its README.md says what to do next", files.len(), directory.display());
    super::print(|out| writeln!(out, "{}", render::plain(&line)))
}

fn create_file(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    File::create_new(path)?.write_all(text.as_bytes())
}

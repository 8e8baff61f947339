//! The command line. It reads the input, asks the core, and renders the answer; it decides nothing.
//!
//! As a library it is that same program, to which [`App`] adds your own [`Filter`] and [`Score`] plugins.
//! `plimsoll new plugin DIR` writes a project to start from.

#![warn(missing_docs)]

mod app;
mod args;
mod autoscaler;
mod capacity;
mod check;
mod commands;
mod install;
#[cfg(unix)]
mod lab;
mod log;
mod new;
mod plugin;
mod progress;
mod render;
mod run;
mod simulate;
mod snapshot;
mod windows;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use plimsoll_manifest::Diagnostic;

pub use app::App;
use args::{Cli, Command};
pub use plugin::{Filter, Node, Pod, Score};

/// Why a command has no answer.
enum Stop {
    /// The reason is on stderr already.
    BadInput,
    Output(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Output(error)
    }
}

impl From<Box<Diagnostic>> for Stop {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        render::diagnostics(&[*diagnostic]);
        Self::BadInput
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Box::new(Diagnostic::error(format!("{error:#}"))).into()
    }
}

/// kubectl runs a program named `kubectl-plimsoll` for `kubectl plimsoll`, and the help should say the latter.
fn parse_arguments() -> Cli {
    let mut arguments = std::env::args_os();
    let program = arguments.next().unwrap_or_default();
    let is_plugin = Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-plimsoll");
    Cli::parse_from([if is_plugin { "kubectl plimsoll".into() } else { program }].into_iter().chain(arguments))
}

fn run_command() -> ExitCode {
    let all_is_well = match parse_arguments().command {
        Command::Plan(args) => commands::plan(&args),
        Command::Explain(args) => commands::explain(&args),
        Command::Check(args) => check::run(&args),
        Command::Capacity(args) => capacity::run(&args),
        Command::Simulate(args) => simulate::run(&args),
        Command::Run(args) => run::run(&args).map(|()| true),
        Command::Install(args) => install::install(&args).map(|()| true),
        Command::Uninstall(args) => install::uninstall(&args).map(|()| true),
        Command::Snapshot(args) => snapshot::run(&args).map(|()| true),
        #[cfg(unix)]
        Command::Lab(command) => lab::run(command).map(|()| true),
        Command::Windows(command) => windows::run(&command),
        Command::New(command) => new::run(&command).map(|()| true),
        Command::Completion { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "plimsoll", &mut script);
            commands::print(|out| out.write_all(&script)).map(|()| true)
        }
    };
    match all_is_well {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(Stop::BadInput) => ExitCode::from(2),
        Err(Stop::Output(error)) => {
            _ = writeln!(io::stderr(), "error: cannot write the answer: {error}");
            ExitCode::from(2)
        }
    }
}

use std::process::ExitCode;

/// The `plimsoll` program, with all its commands.
#[derive(Default)]
pub struct App {}

impl App {
    /// The program as it is shipped.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs the command that the process's arguments name.
    pub fn main(self) -> ExitCode {
        crate::run_command()
    }
}

//! Runs a user's command as a guest of the lab, which it does not outlive.

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::{Context, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::folder::Folder;
use crate::lab::block_on;
use crate::process::{Process, tie_to_parent};
use crate::{Lab, real};

/// Guests are recorded under this prefix, so that `down` ends them. A lab is not broken when one ends.
pub(crate) const GUEST: &str = "exec.";

impl Folder {
    pub(crate) fn enter_as_guest(&self) -> Result<()> {
        self.record(&format!("{GUEST}{}", std::process::id()), &Process::of(std::process::id()))
    }

    pub(crate) fn leave_as_guest(&self) {
        self.forget(&format!("{GUEST}{}", std::process::id()));
    }
}

impl Lab {
    /// Runs a command in the lab's network, with `$KUBECONFIG` set. On Linux, what it leaves running is ended with it.
    pub fn exec(&self, program: &OsString, arguments: &[OsString]) -> Result<ExitStatus> {
        let supervisor = self.check_is_supervised()?;
        if self.is_real() {
            real::enter_network(&supervisor)?;
        }
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;
        let status = block_on(async {
            // Ctrl-C reaches the command too, which decides what it means.
            let (_interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
            self.folder.enter_as_guest()?;
            let mut command = tokio::process::Command::new(program);
            let child = tie_to_parent(command.args(arguments).env("KUBECONFIG", self.kubeconfig())).spawn();
            let mut child = child.with_context(|| format!("cannot start {}", program.display()))?;
            tokio::select! {
                _ = child.wait() => {}
                _ = terminate.recv() => child.start_kill()?,
            }
            Ok(child.wait().await?)
        });
        #[cfg(target_os = "linux")]
        end_orphans();
        self.folder.leave_as_guest();
        status
    }
}

/// Each that ends hands its own children to this process. A child's id is not reused until it is waited for.
#[cfg(target_os = "linux")]
fn end_orphans() {
    let own = std::process::id().to_string();
    let child = |entry: std::fs::DirEntry| {
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        (String::from_utf8_lossy(&stat).rsplit_once(')')?.1.split_whitespace().nth(1)? == own).then_some(())?;
        let pid = nix::unistd::Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        nix::sys::signal::kill(pid, nix::sys::signal::SIGKILL).ok()?;
        nix::sys::wait::waitpid(pid, None).ok()
    };
    while std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).count() > 0 {}
}

//! The processes that a lab owns. Each is recorded with its start time, since the system reuses ids.

use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use crate::files::write_private;
use crate::folder::Folder;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Process {
    pub(crate) pid: i32,
    started: String,
}

impl Process {
    pub(crate) fn of(pid: u32) -> Self {
        let pid = pid.cast_signed();
        Self { pid, started: start_time(pid).unwrap_or_default() }
    }

    pub(crate) fn is_running(&self) -> bool {
        // To `kill`, an id under 1 means whole groups of processes.
        self.pid > 0 && start_time(self.pid).is_some_and(|started| started == self.started)
    }

    pub(crate) fn signal(&self, signal: Signal) {
        if self.is_running() {
            _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    pub(crate) async fn ended(&self) {
        while self.is_running() {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Sends the signal, and says whether the process ended in time.
    pub(crate) fn stop(&self, signal: Signal, patience: Duration) -> bool {
        self.signal(signal);
        let deadline = Instant::now() + patience;
        while self.is_running() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        !self.is_running()
    }
}

/// `None` for a process that has ended, though its parent may not have noticed yet.
#[cfg(target_os = "linux")]
fn start_time(pid: i32) -> Option<String> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let (state, n_threads, ticks) = (*fields.first()?, *fields.get(17)?, *fields.get(19)?);
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    (!matches!(state, "Z" | "X") || n_threads != "1").then(|| format!("{}/{ticks}", boot.trim()))
}

#[cfg(not(target_os = "linux"))]
fn start_time(pid: i32) -> Option<String> {
    let mut ps = std::process::Command::new("ps");
    let output = ps.args(["-o", "stat=,lstart=", "-p", &pid.to_string()]).env("TZ", "UTC").env("LC_ALL", "C").output();
    let text = String::from_utf8(output.ok()?.stdout).ok()?;
    let (state, started) = text.trim().split_once(' ')?;
    (!state.starts_with('Z')).then(|| started.trim().to_owned())
}

impl Folder {
    fn record_file(&self, component: &str) -> PathBuf {
        self.join(format!("processes/{component}.json"))
    }

    pub(crate) fn record(&self, component: &str, process: &Process) -> Result<()> {
        write_private(&self.record_file(component), serde_json::to_vec(process)?)
    }

    pub(crate) fn forget(&self, component: &str) {
        _ = fs::remove_file(self.record_file(component));
    }

    pub(crate) fn process(&self, component: &str) -> Option<Process> {
        serde_json::from_slice(&fs::read(self.record_file(component)).ok()?).ok()
    }

    /// By the component's name.
    pub(crate) fn processes(&self) -> Vec<(String, Process)> {
        let files = fs::read_dir(self.join("processes")).into_iter().flatten().flatten();
        let names = files.filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".json")?.to_owned()));
        let mut all: Vec<_> = names.filter_map(|name| self.process(&name).map(|process| (name, process))).collect();
        all.sort_by(|a, b| a.0.cmp(&b.0));
        all
    }

    pub(crate) fn open_log(&self, component: &str) -> Result<File> {
        let path = self.log(component);
        let file = File::options().create(true).append(true).mode(0o600).open(&path);
        file.with_context(|| format!("cannot write {}", path.display()))
    }

    /// A command that runs in this folder and writes to the component's log.
    pub(crate) fn command(&self, component: &str, program: impl AsRef<std::ffi::OsStr>) -> Result<Command> {
        let (mut command, log) = (Command::new(program), self.open_log(component)?);
        command.current_dir(self.path()).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// Starts a process and records it. One that cannot be recorded is not left running.
    pub(crate) fn spawn(&self, component: &str, command: &mut Command) -> Result<(Child, Process)> {
        let program = command.as_std().get_program().display().to_string();
        let mut child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let process = Process::of(child.id().unwrap_or_default());
        self.record(component, &process).inspect_err(|_| _ = child.start_kill())?;
        Ok((child, process))
    }
}

/// On Linux, has the kernel kill the command's process when the calling thread ends.
pub(crate) fn tie_to_parent(command: &mut Command) -> &mut Command {
    #[cfg(target_os = "linux")]
    #[allow(unsafe_code, reason = "a system call between fork and exec")]
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| Ok(nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?));
    }
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_took_over_a_recorded_id_is_left_alone() {
        let mut child = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        let own = Process::of(child.id());
        let earlier = Process { started: "an earlier boot".into(), ..own.clone() };
        assert!(earlier.stop(Signal::SIGKILL, Duration::ZERO));
        assert!(own.is_running() && child.try_wait().unwrap().is_none());
        assert!(own.stop(Signal::SIGKILL, Duration::from_secs(30)));
        assert!(!child.wait().unwrap().success());
    }
}

//! Runs a program to its end, within a time limit.

use std::io::{self, Read};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

const POLL: Duration = Duration::from_millis(2);
/// How much of the output is kept, and how much of its end an error quotes.
const MAX_OUTPUT: u64 = 4 << 20;
const N_QUOTED_LINES: usize = 6;

/// Returns all that the program printed.
pub(super) fn run(command: &mut Command, limit: Duration) -> Result<String> {
    let (program, deadline) = (command.get_program().display().to_string(), Instant::now() + limit);
    let (mut reader, writer) = io::pipe()?;
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let mut child = loop {
        match command.spawn() {
            // Another thread's fork can hold a file that was just written open for a moment.
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy && Instant::now() < deadline => {
                thread::sleep(POLL)
            }
            spawned => break spawned.with_context(|| format!("cannot run {program}"))?,
        }
    };
    // The pipe ends only when our own copies of it are closed too.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let (sender, printed) = mpsc::channel();
    thread::spawn(move || {
        let mut bytes = Vec::new();
        _ = reader.by_ref().take(MAX_OUTPUT).read_to_end(&mut bytes);
        _ = io::copy(&mut reader, &mut io::sink());
        _ = sender.send(String::from_utf8_lossy(&bytes).into_owned());
    });
    let output = printed.recv_timeout(limit).unwrap_or_default();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if Instant::now() < deadline => thread::sleep(POLL),
            None => {
                _ = child.kill();
                _ = child.wait();
                bail!("{program} did not finish within {} s", limit.as_secs());
            }
        }
    };
    if !status.success() {
        let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
        bail!("{program} failed ({status}): {}", lines[lines.len().saturating_sub(N_QUOTED_LINES)..].join("\n"));
    }
    Ok(output)
}

//! The archive that a user downloads: the program, its completions and man pages, and the licences.

use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{smoke, stdout_of, workspace};

pub(super) const EXTENSION: &str = ".tar.gz";
/// Each shell, with the name under which it looks for a program's completions.
const COMPLETIONS: [(&str, &str); 4] =
    [("bash", "plimsoll.bash"), ("zsh", "_plimsoll"), ("fish", "plimsoll.fish"), ("powershell", "_plimsoll.ps1")];

pub(super) struct Contents<'a> {
    pub(super) program: &'a Path,
    /// A build that runs on this machine, which writes the completions and the man pages.
    pub(super) runnable: &'a Path,
    /// The licences of the third-party crates in the program.
    pub(super) licences: &'a str,
}

/// Writes an archive with one folder, `name`. It holds no owner and no real time, so the same files give the same bytes.
pub(super) fn write(contents: &Contents<'_>, name: &str, archive: &Path) -> Result<()> {
    let staging = tempfile::tempdir()?;
    let folder = staging.path();
    stage(contents, folder)?;
    let mut files = Vec::new();
    for directory in ["", "completions", "man"] {
        for entry in fs::read_dir(folder.join(directory))? {
            files.push(Path::new(directory).join(entry?.file_name()));
        }
    }
    // The order of a directory's entries differs between file systems.
    files.sort();

    // This task is built without optimisation, in which a compressor of its own would take minutes.
    let mut gzip = Command::new("gzip");
    gzip.arg("-n").stdin(Stdio::piped()).stdout(File::create(archive)?);
    let mut gzip = gzip.spawn().context("cannot run gzip")?;
    let mut tar = tar::Builder::new(gzip.stdin.take().context("gzip has no input")?);
    tar.mode(tar::HeaderMode::Deterministic);
    for file in files {
        tar.append_path_with_name(folder.join(&file), Path::new(name).join(&file))?;
    }
    drop(tar.into_inner()?);
    ensure!(gzip.wait()?.success(), "cannot compress {}", archive.display());
    Ok(())
}

fn stage(contents: &Contents<'_>, folder: &Path) -> Result<()> {
    fs::copy(contents.program, folder.join("plimsoll"))?;
    for file in ["CHANGELOG.md", "LICENSE", "README.md"] {
        fs::copy(workspace::path(file), folder.join(file))?;
    }
    fs::write(folder.join("THIRD-PARTY-LICENSES"), contents.licences)?;
    fs::create_dir(folder.join("completions"))?;
    for (shell, file) in COMPLETIONS {
        let script = stdout_of(Command::new(contents.runnable).args(["completion", shell]))?;
        fs::write(folder.join("completions").join(file), script)?;
    }
    fs::create_dir(folder.join("man"))?;
    stdout_of(Command::new(contents.runnable).arg("man").arg(folder.join("man"))).map(drop)
}

/// Unpacks the archive outside the checkout with the system's `tar`, and tries what is in it.
pub(super) fn check(archive: &Path, name: &str) -> Result<()> {
    let outside = tempfile::tempdir()?;
    stdout_of(Command::new("tar").arg("-xzf").arg(archive).current_dir(&outside))?;
    let folder = outside.path().join(name);
    for file in ["man/plimsoll-plan.1", "completions/plimsoll.bash"] {
        let text = fs::read_to_string(folder.join(file)).with_context(|| format!("the archive has no {file}"))?;
        ensure!(text.contains("drain"), "{file} does not know the flags of `plan`");
    }
    smoke::plan(&folder.join("plimsoll"))
}

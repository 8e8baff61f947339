//! Reads, locks and replaces a file that is the user's. Paths are absolute, and may be symbolic links.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown, lchown};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{AccessFlags, access, geteuid};

const MAX_BYTES: u64 = 64 << 20;
const MAX_LINKS: usize = 40;
/// kubectl holds the lock for a few milliseconds.
const LOCK_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub(super) struct Owner {
    pub(super) user: u32,
    pub(super) group: Option<u32>,
}

impl Owner {
    pub(super) fn behind_sudo() -> Option<Self> {
        let id = |name| env::var(name).ok()?.parse().ok();
        Some(Self { user: id("SUDO_UID").filter(|_| geteuid().is_root())?, group: id("SUDO_GID") })
    }
}

/// kubectl's convention: whoever makes `PATH.lock` may write.
pub(super) struct Lock(PathBuf);

impl Lock {
    pub(super) fn take(path: &Path) -> Result<Self> {
        let create = |lock: &Path| match File::create_new(lock) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            created => created.map(|_| true).with_context(|| format!("cannot make {}", lock.display())),
        };
        Self::retry(path, create).map(Self)
    }

    pub(super) fn wait_until_free(path: &Path) -> Result<()> {
        Self::retry(path, |lock| Ok(lock.symlink_metadata().is_err())).map(drop)
    }

    fn retry(path: &Path, succeeds: impl Fn(&Path) -> Result<bool>) -> Result<PathBuf> {
        let (lock, deadline) = (path.with_added_extension("lock"), Instant::now() + LOCK_PATIENCE);
        while !succeeds(&lock)? {
            ensure!(Instant::now() < deadline, "it is locked; if no kubectl is running, remove {}", lock.display());
            thread::sleep(Duration::from_millis(10));
        }
        Ok(lock)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}

/// `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<String>> {
    let metadata = match fs::metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        metadata => metadata?,
    };
    ensure!(!metadata.is_dir(), "it is a directory");
    ensure!(metadata.is_file(), "it is not a regular file");
    ensure!(metadata.len() <= MAX_BYTES, "it is larger than the limit of {} MiB", MAX_BYTES >> 20);
    Ok(Some(String::from_utf8(fs::read(path)?).ok().context("it is not UTF-8 text")?))
}

/// Where the links lead, whether or not a file is there.
fn target(path: &Path) -> Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(next);
    }
    bail!("its symbolic links go round in a circle")
}

pub(super) fn check_writable(path: &Path) -> Result<()> {
    let target = target(path)?;
    ensure!(!target.is_dir() && !path.as_os_str().as_encoded_bytes().ends_with(b"/"), "it is a directory");
    if let Ok(metadata) = fs::metadata(&target) {
        ensure!(metadata.is_file(), "it is not a regular file");
        ensure!(!metadata.permissions().readonly() && access(&target, AccessFlags::W_OK).is_ok(), "it is read-only");
        ensure!(geteuid().is_root() || geteuid().as_raw() == metadata.uid(), "it belongs to another user");
    }
    // The lock goes beside the link, and the new content beside its target.
    for directory in [path, &target].into_iter().filter_map(|it| it.ancestors().skip(1).find(|it| it.exists())) {
        ensure!(directory.is_dir(), "{} is not a directory", directory.display());
        access(directory, AccessFlags::W_OK).with_context(|| format!("cannot write in {}", directory.display()))?;
    }
    Ok(())
}

pub(super) fn create_parents(path: &Path, owner: Option<Owner>) -> Result<()> {
    let target = target(path)?;
    let missing: Vec<_> = target.ancestors().skip(1).take_while(|it| !it.exists()).collect();
    for directory in missing.into_iter().rev() {
        let made = match DirBuilder::new().mode(0o700).create(directory) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            made => made.and_then(|()| owner.map_or(Ok(()), |it| lchown(directory, Some(it.user), it.group))),
        };
        made.with_context(|| format!("cannot make {}", directory.display()))?;
    }
    Ok(())
}

/// A reader sees the old content or the new. The file keeps its owner, and a new one gets `owner`.
pub(super) fn replace(path: &Path, text: &str, owner: Option<Owner>) -> Result<()> {
    let target = target(path)?;
    let mut file = tempfile::NamedTempFile::new_in(target.parent().context("it is a directory")?)?;
    file.write_all(text.as_bytes())?;
    let kept = fs::metadata(&target).ok().map(|it| Owner { user: it.uid(), group: Some(it.gid()) });
    if let Some(Owner { user, group }) = kept.or(owner) {
        // A user may be unable to give a file its old group, which has no rights at mode 0600 anyway.
        let changed = fchown(&file, Some(user), group).or_else(|_| fchown(&file, Some(user), None));
        changed.context("cannot keep its owner")?;
    }
    file.as_file().sync_all()?;
    file.persist(&target).map_err(|it| it.error)?;
    Ok(())
}

pub(super) fn remove(path: &Path) -> Result<()> {
    Ok(fs::remove_file(target(path)?)?)
}

//! Taking a lab apart, which one command does at a time.
//!
//! A folder's path outlives its lab, and may soon be the next one's. So whoever removes a lab locks its `lab.json`
//! before stopping anything, and ends the commands that work in the folder, `up` among them, before deleting it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;

use crate::exec::GUEST;
use crate::folder::Folder;
use crate::real;
use crate::supervisor::SUPERVISOR;

pub(crate) struct Removal<'a> {
    folder: &'a Folder,
    _lock: File,
}

impl<'a> Removal<'a> {
    /// Waits for anyone else who is at it. `None` if they removed the lab.
    pub(crate) fn begin(folder: &'a Folder) -> Result<Option<Self>> {
        Self::lock(folder, |file| file.lock().map(|()| true))
    }

    /// `None` if someone else is at it. A guest must not wait for them, as they wait for it to end.
    pub(crate) fn try_begin(folder: &'a Folder) -> Result<Option<Self>> {
        Self::lock(folder, |file| {
            loop {
                match file.try_lock() {
                    Ok(()) => return Ok(true),
                    Err(TryLockError::Error(error)) => return Err(error),
                    Err(TryLockError::WouldBlock) if Self::is_under_way(folder) => return Ok(false),
                    // Someone was only asking.
                    Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(1)),
                }
            }
        })
    }

    fn lock(folder: &'a Folder, take: impl FnOnce(&File) -> io::Result<bool>) -> Result<Option<Self>> {
        let path = folder.definition_file();
        let lock = || match File::options().write(true).open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
            Ok(file) => Ok((take(&file)? && file.metadata()?.nlink() > 0).then_some(Self { folder, _lock: file })),
        };
        lock().with_context(|| format!("cannot lock {}", path.display()))
    }

    pub(crate) fn is_under_way(folder: &Folder) -> bool {
        let file = File::open(folder.definition_file());
        file.is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    /// Ends the processes and removes the cgroups. Namespaces and mounts go with their last process.
    pub(crate) fn stop_all(&self) -> Result<()> {
        // These stop their children themselves, and so leave no zombies. `up` is first, as it starts the supervisor.
        for prefix in [GUEST, SUPERVISOR] {
            for (_, parent) in self.folder.processes().iter().filter(|(name, _)| name.starts_with(prefix)) {
                parent.stop(Signal::SIGTERM, Duration::from_secs(15));
            }
        }
        // Twice, for a supervisor that hung and started something as it was killed.
        for (name, process) in (0..2).flat_map(|_| self.folder.processes()) {
            ensure!(
                process.stop(Signal::SIGKILL, Duration::from_secs(30)),
                "cannot stop {name} (process {}); run this as the user who started the lab",
                process.pid
            );
        }
        real::remove_cgroups(self.folder)
    }

    /// The definition goes last, so that a removal that is cut short can be finished.
    pub(crate) fn delete_folder(self) -> Result<()> {
        let (folder, definition) = (self.folder.path(), self.folder.definition_file());
        let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for path in entries.filter(|path| *path != definition).chain([definition.clone()]) {
            let removed = if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) };
            if removed.as_ref().is_err_and(|error| error.kind() != ErrorKind::NotFound) {
                return removed.with_context(|| format!("cannot remove {}", path.display()));
            }
        }
        match fs::remove_dir(folder) {
            // The next lab may have taken the empty directory's place.
            Err(_) if self.folder.exists() => Ok(()),
            removed => removed.with_context(|| format!("cannot remove {}", folder.display())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_who_waited_to_remove_a_lab_spares_the_next_of_its_name() {
        let home = tempfile::tempdir().unwrap();
        let folder = Folder::at(&home.path().join("lab"));
        let create = || fs::create_dir(folder.path()).and_then(|()| fs::write(folder.definition_file(), "")).unwrap();
        create();
        assert!(!Removal::is_under_way(&folder));
        let first = Removal::begin(&folder).unwrap().unwrap();
        assert!(Removal::is_under_way(&folder) && Removal::try_begin(&folder).unwrap().is_none());
        let second = Removal::lock(&folder, |file| {
            first.delete_folder().unwrap();
            create();
            file.lock().map(|()| true)
        });
        assert!(second.unwrap().is_none());
        assert!(Removal::try_begin(&folder).unwrap().is_some());
    }
}

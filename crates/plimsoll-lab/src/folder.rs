//! Where labs live, and what is where in a lab's folder.

use std::fs;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use plimsoll_client::{Client, Source};

use crate::definition::Definition;
use crate::files::{create_private_directory, write_private};

/// A node's name, which starts with the lab's, must fit in a label's 63 characters.
const MAX_NAME_LEN: usize = 48;

#[derive(Clone, Debug)]
pub(crate) struct Folder(PathBuf);

fn labs() -> Result<PathBuf> {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = variable("PLIMSOLL_HOME")
        .or_else(|| Some(variable("XDG_STATE_HOME")?.join("plimsoll")))
        .or_else(|| Some(std::env::home_dir()?.join(".local/state/plimsoll")))
        .context("there is no home directory to keep labs in; set PLIMSOLL_HOME")?;
    let home = std::path::absolute(home)?;
    ensure!(
        !home.to_string_lossy().contains(':'),
        "KUBECONFIG cannot hold the `:` in {}; set PLIMSOLL_HOME to a path without one",
        home.display()
    );
    Ok(home.join("labs"))
}

fn is_valid_name(name: &str) -> bool {
    let is_label = |label: &str| {
        label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
            && !label.is_empty()
            && label.trim_matches('-') == label
    };
    name.len() <= MAX_NAME_LEN && name.split('.').all(is_label)
}

impl Folder {
    pub(crate) fn at(path: &Path) -> Self {
        Self(path.into())
    }

    /// Where the lab of this name is, or would be.
    pub(crate) fn named(name: &str) -> Result<Self> {
        ensure!(
            is_valid_name(name),
            "`{name}` cannot name a lab: use up to {MAX_NAME_LEN} lower-case letters and digits, with `-` or `.` between them"
        );
        Ok(Self(labs()?.join(name)))
    }

    pub(crate) fn all() -> Result<Vec<Self>> {
        let labs = labs()?;
        let entries = match fs::read_dir(&labs) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| format!("cannot list {}", labs.display()))?,
        };
        let mut all: Vec<_> = entries.flatten().map(|entry| Self(entry.path())).collect();
        all.retain(|folder| folder.exists() && is_valid_name(folder.name()));
        all.sort_by(|a, b| a.0.cmp(&b.0));
        Ok(all)
    }

    pub(crate) fn name(&self) -> &str {
        self.0.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// A directory without this file is not a lab, and is never touched.
    pub(crate) fn exists(&self) -> bool {
        self.definition_file().is_file()
    }

    pub(crate) fn check_is_free(&self) -> Result<()> {
        let name = self.name();
        ensure!(
            !self.exists(),
            "there is a lab named {name} already: pick another --name, or remove it with `plimsoll lab down --name {name}`"
        );
        let is_empty = fs::read_dir(&self.0).map_or(!self.0.exists(), |mut entries| entries.next().is_none());
        ensure!(is_empty, "{} is in the way, and is not a lab: pick another --name or PLIMSOLL_HOME", self.0.display());
        Ok(())
    }

    /// It appears with its definition in it, and this process as a guest. Of two that try at once, one succeeds.
    pub(crate) fn create(&self, definition: &Definition) -> Result<()> {
        create_private_directory(&labs()?)?;
        let draft = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o700)).tempdir_in(labs()?)?;
        let folder = Self::at(draft.path());
        ["logs", "processes"].iter().try_for_each(|name| create_private_directory(&folder.join(name)))?;
        folder.enter_as_guest()?;
        write_private(&folder.definition_file(), serde_json::to_vec_pretty(definition)?)?;
        if let Err(error) = fs::rename(&draft, &self.0) {
            self.check_is_free()?;
            bail!("cannot make {}: {error}", self.0.display());
        }
        Ok(())
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.0.join(path)
    }

    pub(crate) fn definition_file(&self) -> PathBuf {
        self.join("lab.json")
    }

    pub(crate) fn definition(&self) -> Result<Definition> {
        let text = fs::read(self.definition_file()).context("its lab.json cannot be read");
        text.and_then(|text| Definition::parse(&text)).with_context(|| format!("cannot open the lab {}", self.name()))
    }

    /// It exists once `up` has finished.
    pub(crate) fn ready_file(&self) -> PathBuf {
        self.join("ready")
    }

    /// How to take the lab out of the user's kubeconfig again.
    pub(crate) fn merged_file(&self) -> PathBuf {
        self.join("merged.json")
    }

    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.join("kubeconfig")
    }

    pub(crate) async fn client(&self) -> Result<Client> {
        Ok(Client::connect(&Source { kubeconfig: Some(self.kubeconfig()), context: None }).await?)
    }

    pub(crate) fn log(&self, component: &str) -> PathBuf {
        self.join(format!("logs/{component}.log"))
    }

    /// The end of a log, on one line, for a message about a process that stopped.
    pub(crate) fn last_words(&self, component: &str) -> String {
        let read = || -> std::io::Result<Vec<u8>> {
            let (mut file, mut end) = (fs::File::open(self.log(component))?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(64 << 10)))?;
            file.read_to_end(&mut end).map(|_| end)
        };
        let text = String::from_utf8_lossy(&read().unwrap_or_default()).into_owned();
        // A Go program that is given a bad flag prints its whole usage around the error.
        let error = text.lines().rfind(|line| line.starts_with("Error: ") || line.starts_with("error: "));
        let last = error.or_else(|| text.lines().rfind(|line| !line.trim().is_empty())).unwrap_or("nothing");
        last.chars().take(1000).collect()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_cannot_leave_the_directory_of_labs() {
        for name in ["", ".", "..", "a/b", "-a", "a..b", "A", &"a".repeat(49)] {
            assert!(!super::is_valid_name(name), "{name}");
        }
        assert!(super::is_valid_name("v1.34-test"));
    }
}

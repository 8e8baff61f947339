//! Versions of Kubernetes. They go into paths and URLs, so they are held as numbers.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{Context, Error, Result};

use super::{API_SERVER, DEFAULT_KUBERNETES, command};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Version {
    major: u16,
    minor: u16,
    /// `None` stands for any.
    pub(super) patch: Option<u16>,
}

impl Version {
    /// The numbers of a version that may go on, as `1.30.2-eks-1552ad0` does.
    pub(super) fn leading(text: &str) -> Option<Self> {
        text.split(['-', '+']).next()?.parse().ok().filter(|it: &Self| it.patch.is_some())
    }

    pub(super) fn includes(self, other: Self) -> bool {
        self == other || self == Self { patch: None, ..other }
    }

    pub(super) fn accepts(self, reported: &str) -> bool {
        Self::leading(reported).is_some_and(|it| self.includes(it))
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |part: &str| part.parse().ok().filter(|number: &u16| number.to_string() == part);
        let numbers: Option<Vec<_>> = text.strip_prefix('v').unwrap_or(text).split('.').map(number).collect();
        match numbers.as_deref() {
            Some(&[major, minor]) => Ok(Self { major, minor, patch: None }),
            Some(&[major, minor, patch]) => Ok(Self { major, minor, patch: Some(patch) }),
            _ => anyhow::bail!("`{text}` is not a Kubernetes version; write it as in 1.33 or {DEFAULT_KUBERNETES}"),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        self.patch.map_or(Ok(()), |patch| write!(f, ".{patch}"))
    }
}

/// What the directory's kube-apiserver says that it is, without the `v`.
pub(super) fn reported_in(directory: &Path) -> Result<String> {
    let program = directory.join(API_SERVER);
    let output = command::run(Command::new(&program).arg("--version"), Duration::from_secs(60))?;
    let version = output.lines().find_map(|line| line.trim().strip_prefix("Kubernetes v"));
    version.map(str::to_owned).with_context(|| format!("`{} --version` names no version", program.display()))
}

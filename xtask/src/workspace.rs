//! What Cargo knows about this checkout and this machine.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{cargo, stdout_of};

/// The version of every crate in the workspace.
pub(crate) const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Returns the path of a file, given from the top of the checkout.
pub(crate) fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(relative)
}

/// Returns this machine's target triple.
pub(crate) fn host() -> Result<String> {
    let about = stdout_of(cargo().args(["--version", "--verbose"]))?;
    Ok(about.lines().find_map(|line| line.strip_prefix("host: ")).context("cargo names no host")?.into())
}

/// The output of `cargo metadata`.
pub(crate) struct Metadata(Value);

impl Metadata {
    /// Reads it, with the packages that one target needs.
    pub(crate) fn read(target: &str) -> Result<Self> {
        let flags = ["metadata", "--locked", "--format-version=1", "--filter-platform", target];
        Ok(Self(serde_json::from_str(&stdout_of(cargo().args(flags))?)?))
    }

    /// Returns where Cargo puts what it has made.
    pub(crate) fn target_directory(&self) -> Result<&Path> {
        self.0["target_directory"].as_str().map(Path::new).context("cargo names no target directory")
    }

    pub(crate) fn package(&self, name: &str, version: &str) -> Result<&Value> {
        let mut packages = self.0["packages"].as_array().into_iter().flatten();
        let found = packages.find(|package| package["name"] == name && package["version"] == version);
        found.with_context(|| format!("cargo does not describe {name} {version}"))
    }
}

/// Returns the directory of a package, as `cargo metadata` or a build's message describes it.
pub(crate) fn directory_of(package: &Value) -> Result<&Path> {
    package["manifest_path"].as_str().and_then(|path| Path::new(path).parent()).context("cargo names no manifest")
}

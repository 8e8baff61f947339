//! The two files that list a release's others: the krew manifest and the checksums.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use serde_json::json;

use super::{archive, name_for};
use crate::workspace::VERSION;

const CHECKSUMS: &str = "SHA256SUMS";
/// krew wants a manifest to be named as its plugin.
const KREW_MANIFEST: &str = "plimsoll.yaml";

#[derive(Args)]
pub(crate) struct Options {
    /// The files that `dist` wrote, for one target or several
    pub(super) directory: PathBuf,
    /// The address under which those files will be served [default: the directory's own, as file://]
    #[arg(long)]
    pub(super) url: Option<String>,
}

/// A system and a processor, as Go and krew name them.
pub(super) struct Platform {
    os: &'static str,
    pub(super) arch: &'static str,
}

impl Platform {
    pub(super) fn of(target: &str) -> Result<Self> {
        let arch = match target.split('-').next() {
            Some("x86_64") => "amd64",
            Some("aarch64") => "arm64",
            _ => bail!("releases are for x86_64 and aarch64, and {target} is neither"),
        };
        let os = ["linux", "darwin"].into_iter().find(|os| target.contains(os));
        Ok(Self { os: os.with_context(|| format!("releases are for Linux and macOS, and {target} is neither"))?, arch })
    }

    pub(super) fn is_linux(&self) -> bool {
        self.os == "linux"
    }
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let directory = &std::path::absolute(&options.directory)?;
    let url = options.url.clone().unwrap_or_else(|| format!("file://{}", directory.display()));
    fs::write(directory.join(KREW_MANIFEST), krew_manifest(directory, url.trim_end_matches('/'))?)?;
    let mut checksums = String::new();
    for name in file_names(directory)?.iter().filter(|name| *name != CHECKSUMS) {
        checksums += &format!("{}  {name}\n", sha256(&directory.join(name))?);
    }
    fs::write(directory.join(CHECKSUMS), &checksums)?;
    print!("{}:\n{checksums}", directory.display());
    Ok(())
}

/// Returns a manifest with a platform for each archive in the directory.
fn krew_manifest(directory: &Path, url: &str) -> Result<String> {
    let mut platforms = String::new();
    for file in file_names(directory)? {
        let Some(folder) = file.strip_suffix(archive::EXTENSION) else { continue };
        let target = folder.strip_prefix(&name_for("")).with_context(|| format!("{file} is not of {VERSION}"))?;
        let Platform { os, arch } = Platform::of(target)?;
        // YAML reads JSON's strings.
        let uri = json!(format!("{url}/{file}"));
        let sha256 = sha256(&directory.join(&file))?;
        platforms += &format!(
            r#"    - selector:
        matchLabels: {{os: {os}, arch: {arch}}}
      uri: {uri}
      sha256: "{sha256}"
      bin: plimsoll
      files:
        - {{from: {folder}/plimsoll, to: .}}
        - {{from: {folder}/LICENSE, to: .}}
        - {{from: {folder}/THIRD-PARTY-LICENSES, to: .}}
"#
        );
    }
    ensure!(!platforms.is_empty(), "{} has no archive", directory.display());
    Ok(format!(
        "apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: plimsoll
spec:
  version: v{VERSION}
  shortDescription: Show where pods would run, and why
  description: |
    Makes kube-scheduler's decisions on manifests or on a live cluster. It says
    where each pod lands, which stay Pending, why, and what would fix it.
  platforms:
{platforms}"
    ))
}

fn file_names(directory: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| format!("cannot read {}", directory.display()))? {
        names.push(entry?.file_name().to_string_lossy().into_owned());
    }
    names.sort();
    Ok(names)
}

fn sha256(file: &Path) -> Result<String> {
    let bytes = fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    Ok(ring::digest::digest(&ring::digest::SHA256, &bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
}

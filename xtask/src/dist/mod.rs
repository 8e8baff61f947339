//! Writes the files of a release for one target. `docs/packages.md` describes them.

mod archive;
pub(crate) mod index;
mod sbom;

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use clap::Args;

use crate::workspace::{self, Metadata, VERSION};
use crate::{e2e, image, stdout_of};

#[derive(Args)]
pub(crate) struct Options {
    /// Cargo's profile
    #[arg(long, default_value = "release")]
    profile: String,
    /// The target's triple, for Linux or macOS [default: this machine's]
    #[arg(long, value_name = "TRIPLE")]
    target: Option<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let host = workspace::host()?;
    let target = options.target.as_deref().unwrap_or(&host);
    let platform = index::Platform::of(target)?;
    let is_native = target == host;
    let metadata = Metadata::read(target)?;
    let target_directory = metadata.target_directory()?;
    let output = target_directory.join("dist");
    // The index lists all that is there, so nothing of an earlier run may stay.
    if output.exists() {
        fs::remove_dir_all(&output)?;
    }
    fs::create_dir_all(&output)?;

    // Naming this machine as the target would make Cargo compile everything again.
    let program = crate::build_to_ship(&options.profile, (!is_native).then_some(target), platform.is_linux())?;
    let runnable = if is_native { program.clone() } else { crate::build("dev")? };
    let name = name_for(target);
    let crates = sbom::Crates::of_program(&metadata, target)?;
    fs::write(output.join(format!("{name}.cdx.json")), format!("{:#}\n", crates.cyclonedx()))?;
    let archive = output.join(format!("{name}{}", archive::EXTENSION));
    let contents = archive::Contents { program: &program, runnable: &runnable, licences: &crates.licence_texts()? };
    archive::write(&contents, &name, &archive)?;

    if is_native {
        archive::check(&archive, &name)?;
    } else {
        eprintln!("note: the program is for another machine, so it has not been run, and no image is made of it");
    }
    if is_native && platform.is_linux() {
        let image = output.join(format!("plimsoll-{VERSION}-image-{}.tar", platform.arch));
        image::write(&program, &plimsoll_image::normalise(image::TAG)?, &image)?;
    }
    if platform.is_linux() {
        package_chart(&output, &target_directory.join("e2e"))?;
    }
    index::run(&index::Options { directory: output, url: None })
}

/// Returns the name of a target's archive without its extension, which is also that of the folder in it.
fn name_for(target: &str) -> String {
    format!("plimsoll-{VERSION}-{target}")
}

/// Packages the chart. If Helm is missing, it is installed under `tools`.
fn package_chart(output: &Path, tools: &Path) -> Result<()> {
    let helm = e2e::find_or_fetch("helm", "kubernetes-helm", tools)?;
    let chart = workspace::path("charts/plimsoll");
    let about = stdout_of(Command::new(&helm).args(["show", "chart"]).arg(&chart))?;
    for field in ["version", "appVersion"] {
        let expected = format!("{field}: {VERSION}");
        ensure!(about.lines().any(|line| line == expected), "Chart.yaml should have `{expected}`, as the crates do");
    }
    stdout_of(Command::new(&helm).arg("package").arg(&chart).arg("--destination").arg(output)).map(drop)
}

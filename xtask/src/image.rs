//! Builds the container image: the program, linked statically, and nothing else.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;

pub(crate) const TAG: &str = concat!("plimsoll:", env!("CARGO_PKG_VERSION"));

#[derive(Args)]
pub(crate) struct Options {
    /// Cargo's profile
    #[arg(long, default_value = "release")]
    profile: String,
    /// The image's name
    #[arg(long, value_name = "NAME:TAG", default_value = TAG, value_parser = plimsoll_image::normalise)]
    tag: String,
    /// The archive to write [default: target/PROFILE/plimsoll-image.tar]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Options {
    pub(crate) fn for_tests() -> Self {
        Self { profile: "dev".into(), tag: TAG.into(), output: None }
    }
}

/// Builds the image, and returns the path of its archive. The static program takes the place of the profile's own until
/// the next `cargo build`.
pub(crate) fn build(options: &Options) -> Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the image holds a program for this system; build it on Linux");
    let binary = crate::build_to_ship(&options.profile, None, true)?;
    let output = options.output.clone().unwrap_or_else(|| binary.with_file_name("plimsoll-image.tar"));
    write(&binary, &options.tag, &output)?;
    Ok(output)
}

/// Writes the image of a static program, and describes it.
pub(crate) fn write(binary: &Path, tag: &str, output: &Path) -> Result<()> {
    let image = plimsoll_image::unprivileged(binary, tag)?;
    fs::write(output, &image.archive).with_context(|| format!("cannot write {}", output.display()))?;
    println!("file    {}\nname    {tag}\ndigest  {}", output.display(), image.digest);
    println!("size    {:.1} MB", image.archive.len() as f64 / 1e6);
    Ok(())
}

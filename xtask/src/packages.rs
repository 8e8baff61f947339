//! Packages the crates, installs the program from a local registry of them, and runs a plan with it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::workspace::{self, Metadata};
use crate::{JSON_MESSAGES, cargo, smoke, stdout_of};

/// The folder of a registry's index that has the names which start as ours do.
const INDEX_FOLDER: &str = "index/pl/im";

pub(crate) fn check() -> Result<()> {
    let metadata = Metadata::read(&workspace::host()?)?;
    let target = metadata.target_directory()?;
    // The installation builds each package that the program needs, so Cargo need not build them one by one.
    stdout_of(cargo().args(["package", "--quiet", "--workspace", "--locked", "--no-verify", "--allow-dirty"]))?;

    // Cargo takes a registry's version to be immutable. A new path makes a new registry, of which nothing is cached.
    let outside = tempfile::tempdir()?;
    let registry = outside.path().join("registry");
    let url = format!("file://{}", registry.display());
    write_registry(&target.join("package/tmp-registry"), &registry)?;
    let config = outside.path().join("config.toml");
    fs::write(&config, cargo_config(&url, &registry)?)?;

    let mut install = cargo();
    install.args(["install", "plimsoll", "--locked", "--debug", "--index", &url, "--root=.", JSON_MESSAGES]);
    install.arg("--config").arg(config).current_dir(&outside);
    // Third-party crates have the same source and settings as in the checkout, so what it has compiled is used again.
    install.env("CARGO_BUILD_BUILD_DIR", target).arg("--target-dir=target");
    let output = install.stderr(Stdio::inherit()).output()?;
    remove_leftovers(&output.stdout, &url, target)?;
    ensure!(output.status.success(), "the packages do not install");
    smoke::plan(&outside.path().join("bin/plimsoll"))
}

/// Copies the registry that `cargo package` has staged, so that our crates find each other in the copy.
fn write_registry(staged: &Path, registry: &Path) -> Result<()> {
    fs::create_dir_all(registry.join(INDEX_FOLDER))?;
    let files = fs::read_dir(staged.join(INDEX_FOLDER)).context("cargo staged no registry")?;
    for file in files {
        let file = file?;
        let mut entry: Value = serde_json::from_slice(&fs::read(file.path())?)?;
        for dependency in entry["deps"].as_array_mut().into_iter().flatten() {
            if dependency["name"].as_str().is_some_and(|name| name.starts_with("plimsoll")) {
                dependency["registry"] = Value::Null;
            }
        }
        fs::write(registry.join(INDEX_FOLDER).join(file.file_name()), entry.to_string())?;
        let package = format!("{}-{}.crate", file.file_name().display(), workspace::VERSION);
        fs::copy(staged.join(&package), registry.join(&package))?;
    }
    Ok(())
}

/// Returns settings that serve `url` from a directory, and that have the checkout's `dev` profile.
fn cargo_config(url: &str, registry: &Path) -> Result<String> {
    // TOML reads JSON's strings.
    let mut config = format!("[source.ours]\nregistry = {}\nreplace-with = \"files\"\n", json!(url));
    config += &format!("[source.files]\nlocal-registry = {}\n", json!(registry));
    let mut is_in_profile = false;
    for line in fs::read_to_string(workspace::path("Cargo.toml"))?.lines() {
        if line.starts_with('[') {
            is_in_profile = line.starts_with("[profile.dev");
        }
        if is_in_profile {
            config += &format!("{line}\n");
        }
    }
    Ok(config)
}

/// Removes the sources that Cargo unpacked from the registry at `url`, and the libraries that it compiled from them.
/// No later build can use them.
fn remove_leftovers(messages: &[u8], url: &str, target: &Path) -> Result<()> {
    let mut sources = BTreeSet::<PathBuf>::new();
    for message in serde_json::Deserializer::from_slice(messages).into_iter::<Value>().flatten() {
        let is_ours = message["package_id"].as_str().is_some_and(|id| id.contains(url));
        if message["reason"] != "compiler-artifact" || !is_ours {
            continue;
        }
        sources.insert(workspace::directory_of(&message)?.into());
        let files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        for file in files.filter(|file| Path::new(file).starts_with(target)) {
            fs::remove_file(file)?;
        }
    }
    Ok(sources.iter().try_for_each(fs::remove_dir_all)?)
}

//! Packages the crates, installs the program from a local registry of them, and runs a plan with it.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::workspace::{self, Metadata, VERSION};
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
    stdout_of(Command::new("cp").arg("-R").arg(target.join("package/tmp-registry")).arg(&registry))?;
    let config = outside.path().join("config.toml");
    fs::write(&config, cargo_config(&url, &registry)?)?;

    let mut install = cargo();
    install.args(["install", "plimsoll", "--locked", "--debug", "--registry=ours", "--root=.", JSON_MESSAGES]);
    install.arg("--config").arg(config).current_dir(&outside);
    // Third-party crates have the same source and settings as in the checkout, so what it has compiled is used again.
    install.arg("--target-dir").arg(target);
    let output = install.stderr(Stdio::inherit()).output()?;
    let installed = outside.path().join("bin/plimsoll");
    remove_leftovers(&output.stdout, &url, target, &installed)?;
    ensure!(output.status.success(), "the packages do not install");
    smoke::plan(&installed)
}

/// Returns settings that serve `url` from a directory and take our crates from it, with the checkout's `dev` profile.
fn cargo_config(url: &str, registry: &Path) -> Result<String> {
    // TOML reads JSON's strings.
    let mut config = format!("[registries.ours]\nindex = {}\n", json!(url));
    config += &format!("[source.ours]\nregistry = {}\nreplace-with = \"files\"\n", json!(url));
    config += &format!("[source.files]\nlocal-registry = {}\n", json!(registry));
    // A package looks for all its dependencies in the default registry.
    config += "[patch.crates-io]\n";
    for entry in fs::read_dir(registry.join(INDEX_FOLDER)).context("cargo staged no registry")? {
        let name = entry?.file_name();
        if name != "plimsoll" {
            config += &format!("{} = {{ version = \"={VERSION}\", registry = \"ours\" }}\n", name.display());
        }
    }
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

/// Removes the sources that Cargo unpacked from the registry at `url`, and what it compiled from them.
/// No later build can use them.
fn remove_leftovers(messages: &[u8], url: &str, target: &Path, installed: &Path) -> Result<()> {
    let mut sources = BTreeSet::<PathBuf>::new();
    let mut outputs = vec![installed.to_owned()];
    for message in serde_json::Deserializer::from_slice(messages).into_iter::<Value>().flatten() {
        let is_ours = message["package_id"].as_str().is_some_and(|id| id.contains(url));
        if message["reason"] == "compiler-artifact" && is_ours {
            sources.insert(workspace::directory_of(&message)?.into());
            outputs.extend(serde_json::from_value::<Vec<PathBuf>>(message["filenames"].clone())?);
        }
    }
    // Cargo names the program only by a hard link, which it may have moved into the installation.
    let identity = |file: &Path| fs::metadata(file).ok().map(|about| (about.dev(), about.ino()));
    let outputs: BTreeSet<_> = outputs.iter().filter_map(|file| identity(file)).collect();
    for entry in fs::read_dir(target.join("debug/deps"))? {
        let file = entry?.path();
        if identity(&file).is_some_and(|file| outputs.contains(&file)) {
            fs::remove_file(file)?;
        }
    }
    Ok(sources.iter().try_for_each(fs::remove_dir_all)?)
}

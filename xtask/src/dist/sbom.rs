//! The crates that the program is made of, as a CycloneDX document and as their licences' texts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::workspace::{self, Metadata, VERSION};
use crate::{cargo, stdout_of};

/// How the names of the files with a crate's terms start, in upper case.
const LICENCE_FILES: [&str; 5] = ["COPYING", "COPYRIGHT", "LICENCE", "LICENSE", "NOTICE"];

/// The program's crate and all that it links, by their package URLs.
pub(super) struct Crates<'a>(BTreeMap<String, Crate<'a>>);

struct Crate<'a> {
    /// Its entry in `cargo metadata`.
    package: &'a Value,
    /// The package URLs of its direct dependencies.
    dependencies: BTreeSet<String>,
}

impl<'a> Crates<'a> {
    /// Asks `cargo tree`, since the graph in `cargo metadata` has the features of the examples and the tests too.
    pub(super) fn of_program(metadata: &'a Metadata, target: &str) -> Result<Self> {
        let mut tree = cargo();
        tree.args(["tree", "--locked", "--package=plimsoll", "--edges=normal,no-proc-macro", "--target", target]);
        let mut crates = BTreeMap::<String, Crate<'a>>::new();
        let mut ancestors = Vec::<String>::new();
        for line in stdout_of(tree.args(["--prefix=depth", "--format= {p}", "--color=never"]))?.lines() {
            let (depth, name, version) = parse_line(line).with_context(|| format!("cargo tree printed `{line}`"))?;
            let purl = purl(name, version);
            ancestors.truncate(depth);
            if let Some(parent) = ancestors.last().and_then(|parent| crates.get_mut(parent)) {
                parent.dependencies.insert(purl.clone());
            }
            let package = metadata.package(name, version)?;
            crates.entry(purl.clone()).or_insert(Crate { package, dependencies: BTreeSet::new() });
            ancestors.push(purl);
        }
        Ok(Self(crates))
    }

    /// Returns a CycloneDX 1.5 document. It has no time and no serial number, so that a commit always gives the same.
    pub(super) fn cyclonedx(&self) -> Value {
        let program_purl = purl("plimsoll", VERSION);
        let mut program = Value::Null;
        let mut libraries = Vec::new();
        let mut dependencies = Vec::new();
        for (purl, item) in &self.0 {
            if *purl == program_purl {
                program = component("application", purl, item.package);
            } else {
                libraries.push(component("library", purl, item.package));
            }
            dependencies.push(json!({"ref": purl, "dependsOn": item.dependencies}));
        }
        json!({
            "bomFormat": "CycloneDX",
            "specVersion": "1.5",
            "version": 1,
            "metadata": {"component": program},
            "components": libraries,
            "dependencies": dependencies,
        })
    }

    /// Returns each third-party crate's licence, with the texts that its package holds.
    pub(super) fn licence_texts(&self) -> Result<String> {
        let mut texts = String::new();
        for (purl, Crate { package, .. }) in self.0.iter().filter(|(_, item)| !item.package["source"].is_null()) {
            texts += &format!("==== {purl}: {}\n\n", licence(package).unwrap_or_default());
            for file in licence_files(workspace::directory_of(package)?)? {
                texts += &format!("{}\n", String::from_utf8_lossy(&fs::read(file)?));
            }
        }
        Ok(texts)
    }
}

/// Finds the files with a package's terms. Code that it has taken from others has its own, in a folder further down.
fn licence_files(directory: &Path) -> Result<BTreeSet<PathBuf>> {
    let mut files = BTreeSet::new();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().to_uppercase();
        if entry.file_type()?.is_dir() {
            files.extend(licence_files(&entry.path())?);
        } else if LICENCE_FILES.iter().any(|start| name.starts_with(start)) && !name.ends_with(".RS") {
            files.insert(entry.path());
        }
    }
    Ok(files)
}

/// Reads the depth, name and version from a line such as `2 serde v1.0.0 (*)`.
fn parse_line(line: &str) -> Option<(usize, &str, &str)> {
    let mut words = line.split_whitespace();
    Some((words.next()?.parse().ok()?, words.next()?, words.next()?.strip_prefix('v')?))
}

fn purl(name: &str, version: &str) -> String {
    format!("pkg:cargo/{name}@{}", version.replace('+', "%2B"))
}

fn component(kind: &str, purl: &str, package: &Value) -> Value {
    let mut component =
        json!({"type": kind, "bom-ref": purl, "purl": purl, "name": package["name"], "version": package["version"]});
    if let Some(expression) = licence(package) {
        component["licenses"] = json!([{"expression": expression}]);
    }
    component
}

/// Returns a package's licence as an SPDX expression. Old packages write a slash for `OR`.
fn licence(package: &Value) -> Option<String> {
    Some(package["license"].as_str()?.split('/').map(str::trim).collect::<Vec<_>>().join(" OR "))
}

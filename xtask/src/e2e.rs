//! Installs what the end-to-end tests need, and runs them. The lab fetches Kubernetes itself.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;

/// Debian's packages, each with a file that it provides.
const PACKAGES: [(&str, &str); 11] = [
    ("containerd", "/usr/bin/containerd"),
    ("runc", "/usr/sbin/runc"),
    ("containernetworking-plugins", "/usr/lib/cni/ptp"),
    ("iproute2", "/sbin/ip"),
    ("iptables", "/usr/sbin/iptables"),
    ("procps", "/bin/kill"),
    ("busybox-static", "/usr/share/doc/busybox-static"),
    ("apache2-utils", "/usr/bin/ab"),
    ("chromium", "/usr/bin/chromium"),
    ("curl", "/usr/bin/curl"),
    ("openssl", "/usr/bin/openssl"),
];

/// The environment in which the operator's project is built, as it is in no workspace.
const OPERATOR_BUILD: [(&str, &str); 2] = [("CARGO_PROFILE_DEV_DEBUG", "false"), ("CARGO_TARGET_DIR", "target")];

#[derive(Args)]
pub(crate) struct Options {
    /// More flags for every `lab up`, such as "--stock --kubernetes 1.29"
    #[arg(long, value_name = "FLAGS", default_value = "", allow_hyphen_values = true)]
    up: String,
    /// For the test harness, such as a part of a test's name
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    filters: Vec<String>,
}

pub(crate) fn run(options: &Options) -> Result<()> {
    let is_root = Command::new("id").arg("-u").output()?.stdout == b"0\n";
    install(is_root)?;
    // In this order, since the static program takes the place of the ordinary one.
    let image = crate::image::build(&crate::image::Options::for_tests())?;
    let binary = crate::build("dev")?;
    // This also leaves the example's program beside ours, for the walk through its README.
    let example = crate::cargo().args(["test", "--locked", "--package=my-scheduler"]).status()?;
    ensure!(example.success(), "the tests of examples/plugin failed");
    let home = binary.ancestors().nth(2).context("the binary is outside the target directory")?.join("e2e");
    build_operator(&binary, &home.join("operator"))?;
    unpack_prometheus(&home.join("prometheus"), is_root)?;
    let helm = find_or_fetch("helm", "kubernetes-helm", &home)?;
    let pwsh = find_or_fetch("pwsh", "powershell", &home)?;
    let mut tests = crate::cargo();
    // With the program's package selected too, the dependencies that have been compiled for it are used again.
    tests.args(["test", "--locked", "--package=plimsoll-e2e", "--package=plimsoll", "--test=e2e"]);
    tests.env("PLIMSOLL", &binary).env("PLIMSOLL_HOME", home);
    tests.env("PLIMSOLL_E2E_UP", &options.up).env("PLIMSOLL_IMAGE", image).env("HELM", helm).env("PWSH", pwsh);
    // The tests spend much of their time waiting for samples and windows.
    if std::env::var_os("RUST_TEST_THREADS").is_none() {
        tests.env("RUST_TEST_THREADS", std::thread::available_parallelism()?.get().clamp(4, 6).to_string());
    }
    if !is_root {
        // Real nodes need it.
        tests.args(["--config", r#"target."cfg(unix)".runner = ["sudo", "--preserve-env"]"#]);
    }
    ensure!(tests.arg("--").args(&options.filters).status()?.success(), "the end-to-end tests failed");
    Ok(())
}

/// Writes a project and builds it, so that the walk through its README does not compile beside the other tests.
fn build_operator(plimsoll: &Path, project: &Path) -> Result<()> {
    for entry in
        std::fs::read_dir(project).into_iter().flatten().flatten().filter(|entry| entry.file_name() != "target")
    {
        std::fs::remove_dir_all(entry.path()).or_else(|_| std::fs::remove_file(entry.path()))?;
    }
    let mut new = Command::new(plimsoll);
    new.args(["new", "operator", "--domain=acme.test", "--group=shop", "--kind=Policy"]).arg(project);
    ensure!(succeeds(&mut new), "cannot write the operator");
    // Cargo keeps the versions that are locked for the example.
    std::fs::copy(concat!(env!("CARGO_MANIFEST_DIR"), "/../Cargo.lock"), project.join("Cargo.lock"))?;
    let mut build = crate::cargo();
    build.args(["build", "--all-targets"]).envs(OPERATOR_BUILD).current_dir(project);
    ensure!(succeeds(&mut build), "the new operator does not build");
    Ok(())
}

/// Installs those of Debian's packages that are missing.
fn install(is_root: bool) -> Result<()> {
    let missing: Vec<&str> =
        PACKAGES.iter().filter(|(_, file)| !Path::new(file).exists()).map(|(package, _)| *package).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let is_installed = succeeds(apt_get(is_root).arg("update"))
        && succeeds(apt_get(is_root).args(["install", "--yes", "--no-install-recommends"]).args(&missing));
    ensure!(is_installed, "cannot install {}", missing.join(", "));
    Ok(())
}

/// Unpacks Debian's package of Prometheus. It is not installed, as that would start a service.
fn unpack_prometheus(directory: &Path, is_root: bool) -> Result<()> {
    if directory.exists() {
        return Ok(());
    }
    let work = directory.with_extension("partial");
    _ = std::fs::remove_dir_all(&work);
    std::fs::create_dir_all(&work)?;
    let download = || succeeds(Command::new("apt-get").args(["-qq", "download", "prometheus"]).current_dir(&work));
    ensure!(download() || succeeds(apt_get(is_root).arg("update")) && download(), "cannot download prometheus");
    let package = std::fs::read_dir(&work)?.next().context("apt-get left no package")??.path();
    ensure!(succeeds(Command::new("dpkg-deb").arg("--extract").args([&package, &work])), "cannot unpack prometheus");
    std::fs::remove_file(package)?;
    Ok(std::fs::rename(work, directory)?)
}

/// Finds a program in `$KUBE_BIN` or on PATH, or else installs this package of conda-forge in a folder under `home`.
pub(crate) fn find_or_fetch(name: &str, package: &str, home: &Path) -> Result<PathBuf> {
    let directory = home.join(name);
    // An environment cannot be moved into place, as its programs hold its path.
    let fetched = directory.join("bin").join(name);
    let mark = directory.join("complete");
    if let Some(found) = locate(name) {
        return Ok(found);
    }
    if mark.exists() {
        return Ok(fetched);
    }
    let conda = ["micromamba", "mamba", "conda"].into_iter().find_map(locate);
    let mut create = Command::new(conda.with_context(|| format!("{name} is missing; put it or micromamba on PATH"))?);
    _ = std::fs::remove_dir_all(&directory);
    create.args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"]);
    ensure!(
        succeeds(create.arg(&directory).arg(package)),
        "cannot fetch {package} from conda-forge; put {name} on PATH"
    );
    std::fs::write(mark, "")?;
    Ok(fetched)
}

fn locate(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let directories = std::env::var_os("KUBE_BIN").map(PathBuf::from).into_iter().chain(std::env::split_paths(&path));
    directories.flat_map(|directory| std::path::absolute(directory.join(name))).find(|program| program.is_file())
}

fn apt_get(is_root: bool) -> Command {
    let mut command = Command::new(if is_root { "env" } else { "sudo" });
    command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]);
    command
}

fn succeeds(command: &mut Command) -> bool {
    command.status().is_ok_and(|status| status.success())
}

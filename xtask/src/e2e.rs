//! Installs what the end-to-end tests need, and runs them. The lab fetches Kubernetes itself.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;

/// Debian's packages, each with a file that it provides.
const PACKAGES: [(&str, &str); 10] = [
    ("containerd", "/usr/bin/containerd"),
    ("runc", "/usr/sbin/runc"),
    ("containernetworking-plugins", "/usr/lib/cni/ptp"),
    ("iproute2", "/sbin/ip"),
    ("iptables", "/usr/sbin/iptables"),
    ("procps", "/bin/kill"),
    ("busybox-static", "/usr/share/doc/busybox-static"),
    ("apache2-utils", "/usr/bin/ab"),
    ("curl", "/usr/bin/curl"),
    ("openssl", "/usr/bin/openssl"),
];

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
    let binary = crate::build("dev")?;
    let home = binary.ancestors().nth(2).context("the binary is outside the target directory")?.join("e2e");
    let mut tests = crate::cargo();
    tests.args(["test", "--locked", "--package=plimsoll-e2e"]).env("PLIMSOLL", &binary).env("PLIMSOLL_HOME", home);
    tests.env("PLIMSOLL_E2E_UP", &options.up);
    if !is_root {
        // Real nodes need it.
        tests.args(["--config", r#"target."cfg(unix)".runner = ["sudo", "--preserve-env"]"#]);
    }
    ensure!(tests.arg("--").args(&options.filters).status()?.success(), "the end-to-end tests failed");
    Ok(())
}

fn install(is_root: bool) -> Result<()> {
    let missing: Vec<_> = PACKAGES.iter().filter(|(_, file)| !Path::new(file).exists()).map(|it| it.0).collect();
    if missing.is_empty() {
        return Ok(());
    }
    for arguments in [vec!["update"], [&["install", "--yes", "--no-install-recommends"], &missing[..]].concat()] {
        let mut command = Command::new(if is_root { "env" } else { "sudo" });
        let status = command.args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]).args(arguments).status();
        ensure!(status.is_ok_and(|status| status.success()), "cannot install {}", missing.join(", "));
    }
    Ok(())
}

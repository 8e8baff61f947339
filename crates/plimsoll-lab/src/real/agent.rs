//! What runs inside a real node: it starts the node's programs, and then imports the images that it is told to.

use std::fs::{self, File};
use std::io::{Write, stderr, stdin, stdout};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use nix::mount::{MsFlags, mount, umount};

use super::machine::Machine;
use super::{configs, network};
use crate::definition::Definition;

/// The answer to a line from the supervisor, unless it is an error's text.
pub(super) const DONE: &str = "done";

/// What the kubelet and kube-proxy set when they can, and which no namespace contains.
const MACHINE_WIDE: [&str; 8] = [
    "/proc/sys/vm/overcommit_memory",
    "/proc/sys/vm/panic_on_oom",
    "/proc/sys/kernel/panic",
    "/proc/sys/kernel/panic_on_oops",
    "/proc/sys/kernel/keys/root_maxkeys",
    "/proc/sys/kernel/keys/root_maxbytes",
    "/proc/sys/net/netfilter/nf_conntrack_max",
    "/sys/module/nf_conntrack/parameters/hashsize",
];

pub(super) fn run(machine: &Machine, lab: &Definition) -> Result<()> {
    check_is_powerless(&fs::read_to_string("/proc/self/uid_map")?, &MACHINE_WIDE.map(Path::new))?;
    fs::write("/proc/sys/net/ipv4/ip_forward", "1")?;
    let (address, gateway) = (machine.address(), network::GATEWAY);
    network::ip(&format!(
        "link set lo up\naddress add {address}/24 dev eth0\nlink set eth0 up\nroute add default via {gateway}"
    ))?;
    _ = std::os::unix::fs::symlink("/run", "/var/run");

    let snapshotter = if has_overlayfs() { "overlayfs" } else { "native" };
    fs::write(configs::CONTAINERD, configs::containerd(snapshotter))?;
    keep("containerd", &["--config", configs::CONTAINERD])?;
    while UnixStream::connect(configs::CONTAINERD_SOCKET).is_err() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let mut archives: Vec<_> = fs::read_dir(configs::IMAGES)?.flatten().map(|file| file.path()).collect();
    archives.sort();
    archives.iter().try_for_each(|archive| import(archive, snapshotter))?;
    let identity = [format!("--node-ip={address}"), format!("--hostname-override={}", machine.name)];
    keep(
        "kubelet",
        &["--config", configs::KUBELET, "--kubeconfig", configs::KUBELET_CLIENT, &identity[0], &identity[1]],
    )?;
    if lab.kube_proxy_mode != "none" {
        keep("kube-proxy", &["--config", configs::KUBE_PROXY])?;
    }
    writeln!(stdout(), "{DONE}")?;

    for archive in stdin().lines() {
        match import(&Path::new(configs::IMAGES).join(archive?), snapshotter) {
            Ok(()) => writeln!(stdout(), "{DONE}")?,
            Err(error) => writeln!(stdout(), "{}", format!("{error:#}").replace('\n', " "))?,
        }
    }
    Ok(())
}

/// Opening a file for writing changes nothing in it.
fn check_is_powerless(uid_map: &str, settings: &[&Path]) -> Result<()> {
    let has_host_root = uid_map.lines().any(|range| range.split_whitespace().nth(1).is_none_or(|first| first == "0"));
    ensure!(!has_host_root, "refusing to start a kubelet whose root user is the host's");
    if let Some(setting) = settings.iter().find(|setting| File::options().write(true).open(setting).is_ok()) {
        bail!("refusing to start a kubelet that could change {} for the whole machine", setting.display());
    }
    Ok(())
}

/// A user namespace has it from Linux 5.11, and not on top of every file system.
fn has_overlayfs() -> bool {
    let probe = || -> Result<()> {
        ["lower", "upper", "work", "merged"]
            .iter()
            .try_for_each(|it| fs::create_dir_all(format!("/var/probe/{it}")))?;
        let layers = "lowerdir=/var/probe/lower,upperdir=/var/probe/upper,workdir=/var/probe/work,userxattr";
        mount(Some("overlay"), "/var/probe/merged", Some("overlay"), MsFlags::empty(), Some(layers))?;
        Ok(umount("/var/probe/merged")?)
    };
    let works = probe().is_ok();
    _ = fs::remove_dir_all("/var/probe");
    works
}

fn command(program: &str) -> Command {
    let mut command = Command::new(Path::new(configs::BIN).join(program));
    let path = format!("{}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", configs::BIN);
    command.env_clear().env("PATH", path).stdin(Stdio::null());
    command
}

/// Starts a program without which the node cannot go on.
fn keep(program: &'static str, arguments: &[&str]) -> Result<()> {
    let child = command(program).args(arguments).stdout(stderr()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("cannot start {program}"))?;
    let log = child.stderr.take().map(std::io::BufReader::new).context("no pipe")?;
    std::thread::spawn(move || {
        let mut last = String::new();
        for line in std::io::BufRead::split(log, b'\n').map_while(Result::ok) {
            last = String::from_utf8_lossy(&line).into_owned();
            _ = stderr().write_all(format!("{program}: {last}\n").as_bytes());
        }
        _ = child.wait();
        _ = writeln!(stderr(), "Error: {program} ended: {last}");
        std::process::exit(1);
    });
    Ok(())
}

fn import(archive: &Path, snapshotter: &str) -> Result<()> {
    let arguments = ["--namespace=k8s.io", "images", "import", "--snapshotter", snapshotter];
    let output = command("ctr").args(arguments).arg(archive).output().context("cannot start ctr")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    ensure!(!output.stdout.is_empty(), "the archive names no image; save it with a tag, as in `docker save NAME:TAG`");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_that_could_change_a_setting_does_not_start() {
        let (writable, rootless) = (tempfile::NamedTempFile::new().unwrap(), "0 1879048192 65536\n");
        let absent = writable.path().join("absent");
        assert!(check_is_powerless(rootless, &[&absent]).is_ok());
        let error = check_is_powerless(rootless, &[&absent, writable.path()]).unwrap_err().to_string();
        assert!(error.contains(writable.path().to_str().unwrap()), "{error}");
        assert!(check_is_powerless("         0          0 4294967295\n", &[]).is_err());
    }
}

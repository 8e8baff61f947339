//! How a process that starts as the host's root becomes a node that has no power over the host.
//!
//! It builds the node's root file system, enters new namespaces, and takes the ids that the supervisor maps for it.
//! Its child is the node's process 1, and that one's child is the agent. When any of the three ends, the node does.

use std::fs::{self, File, Permissions};
use std::io::{Write, stdin, stdout};
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::stat::{Mode, umask};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Gid, Uid, pivot_root, setgroups, sethostname, setresgid, setresuid};

use super::cgroups::{self, Hierarchy};
use super::machine::{self, Machine};
use super::{agent, configs, host};
use crate::definition::Definition;
use crate::folder::Folder;
use crate::programs::locate;

/// The host's programs and libraries, which a node may read.
const SYSTEM: [&str; 9] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib64", "/nix", "/etc/alternatives", "/etc/ld.so.cache", "/etc/protocols"];
const NONE: Option<&str> = None;

pub(crate) fn become_machine(folder: &Folder, name: &str) -> Result<()> {
    let (lab, machine) = (folder.definition()?, Machine::load(folder, name)?);
    _ = prctl::set_name(c"plimsoll-node");
    umask(Mode::from_bits_truncate(0o022));
    wait_for_supervisor()?;
    let hierarchies = cgroups::hierarchies()?;
    unshare(CloneFlags::CLONE_NEWNS)?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    enter_root(folder, &lab, &machine).context("cannot make the node's file system")?;
    let namespaces = CloneFlags::CLONE_NEWUSER
        | CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWUTS
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWCGROUP;
    unshare(namespaces).context("cannot make the node's namespaces")?;
    writeln!(stdout(), "{}", agent::DONE)?;

    wait_for_supervisor()?;
    let (user, group) = (Uid::from_raw(0), Gid::from_raw(0));
    setgroups(&[]).and(setresgid(group, group, group)).and(setresuid(user, user, user))?;
    // A change of user resets both, and the kubelet reads /proc/1.
    prctl::set_pdeathsig(Signal::SIGKILL).and(prctl::set_dumpable(true))?;
    continue_in_child()?;
    continue_in_child()?;
    sethostname(&machine.name)?;
    mount_kernel_file_systems(&hierarchies).context("cannot mount /proc, /sys and cgroups in the node")?;
    agent::run(&machine, &lab)
}

fn wait_for_supervisor() -> Result<()> {
    ensure!(stdin().read_line(&mut String::new())? > 0, "the supervisor has gone");
    Ok(())
}

/// Returns in a new process. The old one reaps orphans until the new one ends, and then exits.
fn continue_in_child() -> Result<()> {
    #[allow(unsafe_code, reason = "a system call")]
    // SAFETY: this process has one thread, or the kernel would have refused it a user namespace.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Child => Ok(prctl::set_pdeathsig(Signal::SIGKILL)?),
        ForkResult::Parent { child } => {
            while waitpid(None, None).is_ok_and(|status| status.pid() != Some(child)) {}
            std::process::exit(1)
        }
    }
}

/// A node's root file system while it is being built. It is made anew at each start, so that nothing that the node
/// left there can mislead the host's root.
struct Root {
    path: PathBuf,
    owner: Option<u32>,
}

impl Root {
    /// Where a path of the node is for now. The directories above it are made.
    fn place(&self, path: impl AsRef<Path>) -> Result<PathBuf> {
        let path = path.as_ref().strip_prefix("/")?;
        let mut place = self.path.clone();
        for part in path.parent().into_iter().flatten() {
            place.push(part);
            ensure!(!place.is_symlink(), "/{} leads through a link", path.display());
            self.directory(&place)?;
        }
        Ok(self.path.join(path))
    }

    fn directory(&self, place: &Path) -> Result<()> {
        if !place.exists() {
            fs::create_dir(place).and_then(|()| lchown(place, self.owner, self.owner))?;
        }
        Ok(())
    }

    fn file(&self, path: &str, content: &str) -> Result<()> {
        let place = self.place(path)?;
        fs::write(&place, content)?;
        let is_secret = path.starts_with("/etc/kubernetes/");
        fs::set_permissions(&place, Permissions::from_mode(if is_secret { 0o600 } else { 0o644 }))?;
        Ok(lchown(&place, self.owner, self.owner)?)
    }

    fn bind(&self, source: &Path, path: impl AsRef<Path>, read_only: bool) -> Result<()> {
        let place = self.place(&path)?;
        let bind = || -> Result<()> {
            ensure!(!place.is_symlink(), "it is a link");
            if source.is_dir() {
                self.directory(&place)?;
            } else if !place.exists() {
                File::create_new(&place)?;
            }
            // Mounts further down would stay writable, so a read-only one leaves them out.
            let below = if read_only { MsFlags::empty() } else { MsFlags::MS_REC };
            mount(Some(source), &place, NONE, MsFlags::MS_BIND | below, NONE)?;
            if read_only {
                mount(NONE, &place, NONE, MsFlags::MS_BIND | MsFlags::MS_REMOUNT | MsFlags::MS_RDONLY, NONE)?;
            }
            Ok(())
        };
        bind().with_context(|| format!("cannot mount {} at {}", source.display(), path.as_ref().display()))
    }
}

fn enter_root(folder: &Folder, lab: &Definition, machine: &Machine) -> Result<()> {
    let (directory, id) = (machine::directory(folder, &machine.name), machine.root_id());
    let root = Root { path: directory.join("root"), owner: Some(id) };
    mount(
        Some("node"),
        &root.path,
        Some("tmpfs"),
        MsFlags::empty(),
        Some(format!("mode=755,uid={id},gid={id}").as_str()),
    )?;
    for path in SYSTEM.map(Path::new).into_iter().filter(|path| path.exists()) {
        match fs::read_link(path) {
            Ok(target) if path.parent() == Some(Path::new("/")) => symlink(target, root.place(path)?)?,
            _ => root.bind(path, path, true)?,
        }
    }
    for (path, content) in configs::files(folder, lab, machine)? {
        root.file(path, &content)?;
    }
    for name in ["kubelet", "kube-proxy"] {
        root.bind(lab.programs.path(name)?, format!("{}/{name}", configs::BIN), true)?;
    }
    for name in ["containerd", "containerd-shim-runc-v2", "ctr", "runc"] {
        root.bind(
            &locate(name).with_context(|| format!("{name} is missing"))?,
            format!("{}/{name}", configs::BIN),
            true,
        )?;
    }
    root.bind(&host::cni_directory().context("the CNI plugins are missing")?, configs::CNI_BIN, true)?;
    root.bind(&folder.join("images"), configs::IMAGES, true)?;
    root.bind(&directory.join("var"), "/var", false)?;
    root.bind(&directory.join("volumes"), "/var/local-path-provisioner", false)?;
    root.bind(Path::new("/dev"), "/dev", false)?;
    // The kernel lets a user namespace mount these two only while whole ones are in view.
    for (kind, path) in [("proc", "/proc"), ("sysfs", "/sys")] {
        root.directory(&root.place(path)?)?;
        mount(Some(kind), &root.place(path)?, Some(kind), MsFlags::empty(), NONE)?;
    }
    for extra in &machine.mounts {
        root.bind(&extra.host_path, &extra.node_path, extra.read_only)?;
    }
    std::env::set_current_dir(&root.path)?;
    pivot_root(".", ".")?;
    umount2(".", MntFlags::MNT_DETACH)?;
    Ok(std::env::set_current_dir("/")?)
}

fn mount_kernel_file_systems(hierarchies: &[Hierarchy]) -> Result<()> {
    let new = |kind: &str, path: &str, options: &str| -> Result<()> {
        fs::create_dir_all(path)?;
        mount(Some(kind), path, Some(kind), MsFlags::empty(), Some(options))
            .with_context(|| format!("{kind} at {path}"))
    };
    new("proc", "/proc", "")?;
    new("sysfs", "/sys", "")?;
    new("tmpfs", "/run", "mode=755")?;
    new("tmpfs", "/tmp", "mode=1777")?;
    new("tmpfs", "/dev/shm", "mode=1777")?;
    if hierarchies.iter().any(Hierarchy::is_v2) {
        new("cgroup2", "/sys/fs/cgroup", "")?;
    } else {
        new("tmpfs", "/sys/fs/cgroup", "mode=755")?;
        for Hierarchy { controllers, .. } in hierarchies {
            let name = controllers.trim_start_matches("name=");
            new("cgroup", &format!("/sys/fs/cgroup/{name}"), controllers)?;
            for one in name.split(',').filter(|one| *one != name) {
                symlink(name, format!("/sys/fs/cgroup/{one}"))?;
            }
        }
    }
    // Pods' volumes are mounted in one namespace and used in others.
    Ok(mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_SHARED, NONE)?)
}

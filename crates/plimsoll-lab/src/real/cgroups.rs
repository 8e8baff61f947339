//! A node's cgroups. In each hierarchy `LAB/node.NAME` holds the node's limits, out of its reach, and `LAB/node.NAME/root`
//! is given to the node as its whole tree.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::machine::Machine;
use crate::files::write_private;
use crate::folder::Folder;

const PREFIX: &str = "plimsoll-";
const PERIOD_MICROS: i64 = 100_000;
const V2_NEEDED: [&str; 4] = ["cpu", "cpuset", "memory", "pids"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Hierarchy {
    /// As /proc/self/cgroup lists them, such as `cpu,cpuacct`. Empty for cgroup v2.
    pub(super) controllers: String,
    /// The directory under which labs make theirs.
    parent: PathBuf,
}

impl Hierarchy {
    pub(super) fn is_v2(&self) -> bool {
        self.controllers.is_empty()
    }

    fn has(&self, controller: &str) -> bool {
        self.controllers.split(',').any(|it| it == controller)
    }
}

/// Those of cgroup v1, if the memory controller is there, or else the one of v2.
pub(super) fn hierarchies() -> Result<Vec<Hierarchy>> {
    let found = parse(&fs::read_to_string("/proc/self/cgroup")?, &fs::read_to_string("/proc/self/mountinfo")?);
    ensure!(!found.is_empty(), "--real needs cgroups, and none is mounted; mount cgroup2 at /sys/fs/cgroup");
    if let [only] = found.as_slice()
        && only.is_v2()
    {
        let file = only.parent.join("cgroup.subtree_control");
        let enabled = fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        if let Some(name) = V2_NEEDED.iter().find(|name| !enabled.split_whitespace().any(|it| it == **name)) {
            bail!("--real needs the {name} cgroup controller: run `echo +{name} > {}`", file.display());
        }
    }
    Ok(found)
}

fn parse(own: &str, mounts: &str) -> Vec<Hierarchy> {
    let mounted = |kind: &str, controller: &str| {
        mounts.lines().find_map(|line| {
            let (front, back) = line.split_once(" - ")?;
            let (front, back): (Vec<_>, Vec<_>) = (front.split(' ').collect(), back.split(' ').collect());
            let matches =
                back[0] == kind && (controller.is_empty() || back.get(2)?.split(',').any(|it| it == controller));
            matches.then_some((*front.get(3)?, *front.get(4)?))
        })
    };
    let v1 = own.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':').filter(|it| !it.0.is_empty())?;
        let (root, point) = mounted("cgroup", controllers.split(',').next()?)?;
        let parent = Path::new(point).join(Path::new(path).strip_prefix(root).ok()?);
        Some(Hierarchy { controllers: controllers.into(), parent })
    });
    let v1: Vec<_> = v1.collect();
    if v1.iter().any(|it| it.has("memory")) {
        return v1;
    }
    // In v2 a cgroup with processes, as our own is, cannot hand controllers down.
    let v2 = mounted("cgroup2", "").map(|(_, point)| Hierarchy { controllers: String::new(), parent: point.into() });
    v2.into_iter().collect()
}

/// A lab's directory in each hierarchy.
pub(super) struct Cgroups(Vec<(Hierarchy, PathBuf)>);

fn set(directory: &Path, file: &str, value: impl ToString) -> Result<()> {
    let path = directory.join(file);
    fs::write(&path, value.to_string()).with_context(|| format!("cannot write {}", path.display()))
}

fn make(hierarchy: &Hierarchy, directory: &Path) -> Result<()> {
    fs::create_dir(directory).with_context(|| format!("cannot make the cgroup {}", directory.display()))?;
    if hierarchy.has("cpuset") {
        for file in ["cpuset.cpus", "cpuset.mems"] {
            set(directory, file, fs::read_to_string(directory.with_file_name(file))?)?;
        }
    }
    Ok(())
}

fn hand_controllers_down(directory: &Path) -> Result<()> {
    let controllers = fs::read_to_string(directory.join("cgroup.controllers"))?;
    let all: Vec<_> = controllers.split_whitespace().map(|name| format!("+{name}")).collect();
    set(directory, "cgroup.subtree_control", all.join(" "))
}

impl Cgroups {
    pub(super) fn create(folder: &Folder) -> Result<Self> {
        // Two users, or two values of PLIMSOLL_HOME, may have labs of one name.
        let name = format!("{PREFIX}{}-{:08x}", folder.name(), fastrand::u32(..));
        let all: Vec<_> = hierarchies()?.into_iter().map(|it| (it.clone(), it.parent.join(&name))).collect();
        let paths: Vec<_> = all.iter().map(|(_, path)| path).collect();
        write_private(&folder.join("cgroups.json"), serde_json::to_vec(&paths)?)?;
        for (hierarchy, directory) in &all {
            make(hierarchy, directory)?;
            hierarchy.is_v2().then(|| hand_controllers_down(directory)).transpose()?;
        }
        Ok(Self(all))
    }

    /// Makes the machine's cgroups, and moves its first process in.
    pub(super) fn admit(&self, machine: &Machine, pid: i32) -> Result<()> {
        let (quota, memory) = (machine.capacity.milli_cpu * PERIOD_MICROS / 1000, machine.capacity.memory);
        for (hierarchy, lab) in &self.0 {
            let limits = lab.join(machine.component());
            make(hierarchy, &limits)?;
            if hierarchy.is_v2() {
                set(&limits, "cpu.max", format!("{quota} {PERIOD_MICROS}"))?;
                set(&limits, "memory.max", memory)?;
                hand_controllers_down(&limits)?;
            }
            if hierarchy.has("cpu") {
                set(&limits, "cpu.cfs_period_us", PERIOD_MICROS)?;
                set(&limits, "cpu.cfs_quota_us", quota)?;
            }
            if hierarchy.has("memory") {
                set(&limits, "memory.limit_in_bytes", memory)?;
            }
            make(hierarchy, &limits.join("root"))?;
            set(&limits.join("root"), "cgroup.procs", pid)?;
        }
        Ok(())
    }

    /// Gives the machine its tree, once its process has made a cgroup namespace there.
    pub(super) fn delegate(&self, machine: &Machine, pid: i32) -> Result<()> {
        let id = Some(machine.root_id());
        for (hierarchy, lab) in &self.0 {
            let mut owned = vec![lab.join(machine.component()).join("root")];
            if hierarchy.is_v2() {
                let leaf = owned[0].join("init");
                make(hierarchy, &leaf)?;
                set(&leaf, "cgroup.procs", pid)?;
                hand_controllers_down(&owned[0])?;
                owned.push(leaf);
            }
            for directory in owned {
                std::os::unix::fs::chown(&directory, id, id)?;
                fs::read_dir(&directory)?.try_for_each(|file| std::os::unix::fs::chown(file?.path(), id, id))?;
            }
        }
        Ok(())
    }

    pub(super) fn remove(&self, machine: &Machine) -> Result<()> {
        self.0.iter().try_for_each(|(_, lab)| remove_when_empty(&lab.join(machine.component())))
    }
}

/// Removes the cgroups that the folder records.
pub(crate) fn remove_all(folder: &Folder) -> Result<()> {
    let Ok(text) = fs::read(folder.join("cgroups.json")) else { return Ok(()) };
    let paths: Vec<PathBuf> = serde_json::from_slice(&text).unwrap_or_default();
    let is_ours = |path: &&PathBuf| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(PREFIX));
    paths.iter().filter(is_ours).try_for_each(|path| remove_when_empty(path))
}

/// The processes of a PID namespace take a moment to follow its first.
fn remove_when_empty(directory: &Path) -> Result<()> {
    let deadline = Instant::now() + Duration::from_secs(30);
    loop {
        match remove_tree(directory) {
            Err(error) if error.kind() == ErrorKind::ResourceBusy && Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(20));
            }
            Err(error) if error.kind() != ErrorKind::NotFound => {
                bail!("cannot remove the cgroup {}: {error}", directory.display())
            }
            _ if directory.exists() => {}
            _ => return Ok(()),
        }
    }
}

fn remove_tree(directory: &Path) -> std::io::Result<()> {
    // In cgroup v1 a frozen process does not die until it is thawed.
    if let Ok(mut state) = fs::File::options().write(true).open(directory.join("freezer.state")) {
        _ = std::io::Write::write_all(&mut state, b"THAWED");
    }
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            remove_tree(&entry.path())?;
        }
    }
    fs::remove_dir(directory)
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n";

    fn found(own: &str, mounts: &str) -> Vec<(String, PathBuf)> {
        parse(own, mounts).into_iter().map(|it| (it.controllers, it.parent)).collect()
    }

    #[test]
    fn v1_hierarchies_continue_from_our_own_cgroup() {
        let mounts = "31 30 0:27 / /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n\
                      32 30 0:28 /docker/1 /cg/memory rw - cgroup cgroup rw,memory\n";
        let own = "3:rdma:/\n2:cpu,cpuacct:/user.slice\n1:memory:/docker/1/job\n0::/\n";
        assert_eq!(
            found(own, &format!("{V2}{mounts}")),
            [("cpu,cpuacct".into(), "/cg/cpu,cpuacct/user.slice".into()), ("memory".into(), "/cg/memory/job".into())]
        );
    }

    #[test]
    fn v2_starts_from_its_root() {
        assert_eq!(found("0::/user.slice/session-1.scope\n", V2), [(String::new(), "/sys/fs/cgroup".into())]);
        assert_eq!(found("0::/\n", ""), []);
    }
}

//! What the search for programs takes from its surroundings.

use std::env;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf, absolute};

/// All paths are absolute.
pub(super) struct Environment {
    pub(super) kube_bin: Option<PathBuf>,
    pub(super) path: Vec<PathBuf>,
    pub(super) cache: Option<PathBuf>,
    pub(super) kubernetes_mirror: String,
    pub(super) etcd_mirror: String,
    pub(super) proxy: Option<ureq::Proxy>,
    /// As Rust names them.
    pub(super) os: &'static str,
    pub(super) arch: &'static str,
}

impl Environment {
    pub(super) fn current() -> Self {
        let directory = |name| env::var_os(name).and_then(|path| absolute(path).ok());
        let url = |name, default: &str| {
            let url = env::var(name).ok().filter(|url| !url.is_empty());
            url.as_deref().unwrap_or(default).trim_end_matches('/').to_owned()
        };
        let caches = directory("XDG_CACHE_HOME").or_else(|| Some(directory("HOME")?.join(".cache")));
        Self {
            kube_bin: directory("KUBE_BIN"),
            path: env::split_paths(&env::var_os("PATH").unwrap_or_default()).flat_map(absolute).collect(),
            cache: directory("PLIMSOLL_HOME").map(|home| home.join("cache")).or(caches.map(|it| it.join("plimsoll"))),
            kubernetes_mirror: url("PLIMSOLL_KUBERNETES_MIRROR", "https://dl.k8s.io"),
            etcd_mirror: url("PLIMSOLL_ETCD_MIRROR", "https://github.com/etcd-io/etcd/releases/download"),
            proxy: ureq::Proxy::try_from_env(),
            os: env::consts::OS,
            arch: env::consts::ARCH,
        }
    }

    /// `$KUBE_BIN`, then the rest of PATH.
    pub(super) fn directories(&self) -> impl Iterator<Item = &PathBuf> {
        self.kube_bin.iter().chain(self.path.iter().filter(|it| Some(*it) != self.kube_bin.as_ref()))
    }

    pub(super) fn locate(&self, name: &str) -> Option<PathBuf> {
        self.directories().map(|directory| directory.join(name)).find(|path| is_program(path))
    }
}

pub(super) fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0)
}

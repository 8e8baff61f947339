use std::collections::HashMap;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use ring::digest::{SHA256, digest};
use tempfile::TempDir;

use super::release::{ETCD_VERSION, hex};
use super::*;

const NAMES: [&str; 3] = [ETCD, API_SERVER, "kube-scheduler"];
const SCHEDULER_URL: &str = "/release/v1.29.3/bin/linux/amd64/kube-scheduler";

#[derive(Default)]
struct Site {
    /// Each body, with the length that is announced for it.
    pages: HashMap<String, (Vec<u8>, usize)>,
    requests: Vec<String>,
}

/// A machine with nothing installed, and a mirror that has Kubernetes 1.29.3 and etcd.
struct World {
    folder: TempDir,
    environment: Environment,
    site: Arc<Mutex<Site>>,
}

fn script(version: &str) -> String {
    format!("#!/bin/sh\necho Kubernetes v{version}\n")
}

fn serve(site: Arc<Mutex<Site>>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let (path, mut site) = (head[0].split(' ').nth(1).unwrap(), site.lock().unwrap());
            site.requests.push(path.into());
            let (status, (body, len)) = site.pages.get(path).map_or((404, (vec![], 0)), |page| (200, page.clone()));
            _ = write!(stream, "HTTP/1.1 {status} X\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n");
            _ = stream.write_all(&body);
        }
    });
    url
}

impl World {
    fn new() -> Self {
        let (folder, site) = (TempDir::new().unwrap(), Arc::default());
        let url = serve(Arc::clone(&site));
        let environment = Environment {
            kube_bin: None,
            path: vec![folder.path().join("path")],
            cache: Some(folder.path().join("cache")),
            kubernetes_mirror: url.clone(),
            etcd_mirror: url,
            proxy: None,
            os: "linux",
            arch: "x86_64",
        };
        let world = Self { folder, environment, site };
        world.publish_releases();
        world
    }

    fn publish(&self, path: &str, body: impl Into<Vec<u8>>) {
        let body = body.into();
        self.site.lock().unwrap().pages.insert(path.into(), (body.clone(), body.len()));
    }

    fn publish_releases(&self) {
        let program = script("1.29.3");
        self.publish("/release/stable-1.29.txt", "v1.29.3\n");
        for name in [API_SERVER, KUBECTL, "kube-scheduler", "kubelet"] {
            let path = format!("/release/v1.29.3/bin/linux/amd64/{name}");
            self.publish(&format!("{path}.sha256"), hex(digest(&SHA256, program.as_bytes())));
            self.publish(&path, program.clone());
        }
        let stem = format!("etcd-v{ETCD_VERSION}-linux-amd64");
        let mut archive = tar::Builder::new(flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        for name in ["etcdctl", ETCD] {
            let mut header = tar::Header::new_gnu();
            header.set_size(name.len() as u64);
            archive.append_data(&mut header, format!("{stem}/{name}"), name.as_bytes()).unwrap();
        }
        let archive = archive.into_inner().unwrap().finish().unwrap();
        let sums = format!("{}  other.zip\n{}  {stem}.tar.gz\n", "0".repeat(64), hex(digest(&SHA256, &archive)));
        self.publish(&format!("/v{ETCD_VERSION}/SHA256SUMS"), sums);
        self.publish(&format!("/v{ETCD_VERSION}/{stem}.tar.gz"), archive);
    }

    fn install(&self, directory: &str, names: &[&str], text: &str) -> PathBuf {
        let directory = self.folder.path().join(directory);
        fs::create_dir_all(&directory).unwrap();
        for name in names {
            fs::write(directory.join(name), text).unwrap();
            fs::set_permissions(directory.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        }
        directory
    }

    /// The programs, and the warnings on the way.
    fn find(&self, names: &[&str], version: Option<&str>) -> (Result<Programs>, String) {
        let mut warnings = String::new();
        let found = Programs::find_in(&self.environment, names, version, &mut |progress| {
            if let Progress::Warning(warning) = progress {
                warnings += warning;
            }
        });
        (found, warnings)
    }

    fn error(&self, version: &str) -> String {
        format!("{:#}", self.find(&NAMES, Some(version)).0.unwrap_err())
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.site.lock().unwrap().requests)
    }
}

#[test]
fn kube_bin_comes_first_unless_it_has_another_version() {
    let mut world = World::new();
    let (own, path) =
        (world.install("own", &NAMES, &script("1.31.0+x")), world.install("path", &NAMES, &script("1.3.1")));
    world.environment.kube_bin = Some(own.clone());
    let programs = world.find(&NAMES, None).0.unwrap();
    assert_eq!((programs.kubernetes.as_str(), programs.path(ETCD).unwrap()), ("1.31.0+x", &*own.join(ETCD)));
    assert!(programs.kubectl().is_none() && programs.path("kubelet").is_err());
    let (programs, warnings) = world.find(&NAMES, Some("v1.3"));
    assert_eq!(programs.unwrap().path(API_SERVER).unwrap(), path.join(API_SERVER));
    assert!(warnings.contains("it has Kubernetes 1.31.0+x, not 1.3"), "{warnings}");
    assert!(world.take_requests().is_empty());
}

#[test]
fn kubernetes_comes_from_one_place_and_etcd_from_any() {
    let mut world = World::new();
    world.environment.kube_bin = Some(world.install("own", &[API_SERVER], &script("1.31.0")));
    let path = world.install("path", &NAMES[1..], &script("1.30.0"));
    let (programs, warnings) = world.find(&NAMES, None);
    let programs = programs.unwrap();
    assert_eq!(programs.path(API_SERVER).unwrap(), path.join(API_SERVER));
    assert!(warnings.contains("it has no kube-scheduler"), "{warnings}");
    assert_eq!(fs::read_to_string(programs.path(ETCD).unwrap()).unwrap(), ETCD);
}

#[test]
fn only_numbers_make_a_version() {
    let world = World::new();
    for version in ["", "1", "latest", "1.29.", "1.29.3.1", "1.+29", "1.29/../x", "1.29.3-rc.1"] {
        assert!(world.error(version).contains("not a Kubernetes version"), "{version}");
    }
}

#[test]
fn a_release_is_downloaded_once_and_added_to() {
    let world = World::new();
    let programs = world.find(&NAMES, Some("1.29")).0.unwrap();
    assert!(programs.kubernetes == "1.29.3" && programs.kubectl().is_some());
    world.take_requests();
    for version in ["1.29", "1.29.3"] {
        assert_eq!(world.find(&NAMES, Some(version)).0.unwrap().paths, programs.paths);
    }
    assert!(world.take_requests().is_empty());
    world.find(&["kubelet"], Some("1.29.3")).0.unwrap();
    assert_eq!(world.take_requests().len(), 2);
}

#[test]
fn a_failed_download_is_not_kept() {
    let good = script("1.29.3").into_bytes();
    for (page, words) in [
        (Some((b"other".to_vec(), 5)), "not the published"),
        (Some((good[..5].to_vec(), good.len())), "check the network"),
        (Some((vec![0], 1 << 30)), "limit of 512 MiB"),
        (None, "404"),
    ] {
        let world = World::new();
        match page {
            Some(page) => world.site.lock().unwrap().pages.insert(SCHEDULER_URL.into(), page),
            None => world.site.lock().unwrap().pages.remove(SCHEDULER_URL),
        };
        let error = world.error("1.29.3");
        assert!(error.contains(words) && error.contains(SCHEDULER_URL), "{error}");
        assert_eq!(fs::read_dir(world.folder.path().join("cache/partial")).unwrap().count(), 0);
        world.publish_releases();
        let programs = world.find(&NAMES, Some("1.29.3")).0.unwrap();
        assert_eq!(fs::read(programs.path("kube-scheduler").unwrap()).unwrap(), good);
    }
}

#[test]
fn a_mirrors_nonsense_is_refused() {
    let world = World::new();
    world.publish("/release/stable-1.29.txt", "../x");
    assert!(world.error("1.29").contains("does not name a release"));
    world.publish(&format!("{SCHEDULER_URL}.sha256"), "<html>");
    assert!(world.error("1.29.3").contains("no SHA-256 checksum"));
}

#[test]
fn two_fetches_at_once_download_once() {
    let world = World::new();
    thread::scope(|scope| _ = [(); 2].map(|()| scope.spawn(|| world.find(&NAMES, Some("1.29.3")).0.unwrap())));
    assert_eq!(world.take_requests().iter().filter(|path| *path == SCHEDULER_URL).count(), 1);
}

#[test]
fn conda_comes_before_the_release() {
    let world = World::new();
    let package = world.install("package", &NAMES, &script("1.29.9"));
    let conda =
        format!("#!/bin/sh\n[ \"$8\" = kubernetes-server=1.29 ] && mkdir \"$7\" && cp -R {package:?} \"$7/bin\"\n");
    world.install("path", &["mamba"], &conda);
    assert_eq!(world.find(&NAMES, Some("1.29")).0.unwrap().kubernetes, "1.29.9");
    assert!(world.take_requests().is_empty());
    let (programs, warnings) = world.find(&NAMES, Some("1.29.3"));
    assert_eq!(programs.unwrap().kubernetes, "1.29.3");
    assert!(warnings.contains("mamba failed"), "{warnings}");
}

#[test]
fn macos_is_told_what_to_install() {
    let mut world = World::new();
    world.environment.os = "macos";
    assert!(world.error("1.29").contains("install micromamba"));
}

#[test]
fn a_program_that_hangs_is_stopped() {
    let error = command::run(Command::new("sleep").arg("60"), Duration::from_millis(20)).unwrap_err();
    assert!(error.to_string().contains("did not finish"));
}

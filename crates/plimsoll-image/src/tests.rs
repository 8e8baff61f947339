use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::Value;
use tempfile::TempDir;

use super::*;
use crate::archive::sha256;

type Files = BTreeMap<String, (tar::Header, Vec<u8>)>;

fn files(archive: &[u8]) -> Files {
    let read = |mut entry: tar::Entry<'_, &[u8]>| {
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        (entry.path().unwrap().display().to_string(), (entry.header().clone(), content))
    };
    tar::Archive::new(archive).entries().unwrap().map(|entry| read(entry.unwrap())).collect()
}

/// The tag, the config and the layer's files, once the digests are seen to match.
fn opened(archive: &[u8]) -> (Value, Value, Files) {
    let outer = files(archive);
    let parsed = |path: &str| serde_json::from_slice::<Value>(&outer[path].1).unwrap();
    let path_of = |descriptor: &Value| {
        let path = format!("blobs/{}", descriptor["digest"].as_str().unwrap().replace(':', "/"));
        assert_eq!(path, format!("blobs/sha256/{}", sha256(&outer[&path].1)));
        assert_eq!(descriptor["size"], outer[&path].1.len());
        path
    };
    assert_eq!(parsed("oci-layout")["imageLayoutVersion"], "1.0.0");
    let entry = &parsed("index.json")["manifests"][0];
    let (tag, manifest) = (&entry["annotations"]["io.containerd.image.name"], parsed(&path_of(entry)));
    let [config, layer] = [&manifest["config"], &manifest["layers"][0]].map(path_of);
    assert_eq!(parsed("manifest.json"), json!([{ "Config": config, "RepoTags": [tag], "Layers": [layer] }]));
    let config = parsed(&config);
    assert_eq!(config["rootfs"]["diff_ids"], json!([manifest["layers"][0]["digest"]]));
    (tag.clone(), config["config"].clone(), files(&outer[&layer].1))
}

/// What `convert` writes, given a file of this name and content.
fn converted(name: &str, content: &[u8], convert: impl Fn(&Path, &Path) -> Result<()>) -> Result<Vec<u8>, String> {
    let folder = TempDir::new().unwrap();
    let [from, to]: [PathBuf; 2] = [name, "out.tar"].map(|name| folder.path().join(name));
    fs::write(&from, content).unwrap();
    let result = convert(&from, &to);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1 + usize::from(result.is_ok()));
    result.map(|()| fs::read(to).unwrap()).map_err(|error| format!("{error:#}"))
}

fn wrapped(name: &str, program: &[u8]) -> Result<Vec<u8>, String> {
    converted(name, program, |from, to| Ok(fs::write(to, wrap(from, "web")?.archive)?))
}

fn program() -> Vec<u8> {
    Machine::current().unwrap().pause()
}

#[test]
fn a_binary_becomes_the_same_image_each_time() {
    let archive = wrapped("server", &program()).unwrap();
    assert_eq!(archive, wrapped("server", &program()).unwrap());
    let (tag, config, layer) = opened(&archive);
    assert_eq!(tag, "docker.io/library/web:latest");
    assert_eq!(config, json!({ "Env": ["PATH=/bin"], "Entrypoint": ["/bin/server"] }));
    let modes: Vec<_> = layer.iter().map(|(path, (header, _))| (path.as_str(), header.mode().unwrap())).collect();
    assert_eq!(modes, [("bin/", 0o755), ("bin/server", 0o755), ("tmp/", 0o1777)]);
    assert_eq!(layer["bin/server"].1, program());
}

#[test]
fn an_unprivileged_image_depends_on_the_content_of_its_binary_alone() {
    let image = |program: &[u8], tag, modified| {
        let folder = TempDir::new().unwrap();
        let path = folder.path().join("server");
        fs::write(&path, program).unwrap();
        let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(modified);
        File::options().append(true).open(&path).unwrap().set_modified(time).unwrap();
        unprivileged(&path, tag)
    };
    let first = image(&program(), "web:1", 1_000_000_000).unwrap();
    assert_eq!(first.archive, image(&program(), "web:1", 1_500_000_000).unwrap().archive);
    assert_eq!(first.digest, image(&program(), "web:2", 0).unwrap().digest);
    assert_ne!(first.digest, image(&[program(), vec![0]].concat(), "web:1", 0).unwrap().digest);
    let index: Value = serde_json::from_slice(&files(&first.archive)["index.json"].1).unwrap();
    assert_eq!(index["manifests"][0]["digest"], first.digest);

    let (_, config, layer) = opened(&first.archive);
    assert_eq!(config, json!({ "Env": ["PATH=/"], "Entrypoint": ["/server"], "User": "65532:65532" }));
    let (header, content) = &layer["server"];
    assert_eq!((layer.len(), header.mode().unwrap(), header.mtime().unwrap(), content), (1, 0o755, 0, &program()));

    let mut dynamic = program();
    dynamic[64] = 3;
    assert!(format!("{:#}", image(&dynamic, "web:1", 0).err().unwrap()).contains("dynamically linked"));
}

#[test]
fn busybox_gets_its_applets_and_a_shell() {
    let (_, config, layer) = opened(&wrapped(BUSYBOX, &program()).unwrap());
    assert_eq!(config, json!({ "Env": ["PATH=/bin"], "Cmd": ["sh"] }));
    assert_eq!(layer["bin/httpd"].0.link_name().unwrap().unwrap(), Path::new(BUSYBOX));
}

#[test]
fn what_could_not_run_is_refused() {
    let changed = |at: usize, byte| {
        let mut program = program();
        program[at] = byte;
        program
    };
    for (content, words) in [
        (b"#!/bin/sh".to_vec(), "not a Linux program"),
        (changed(18, 40), "another kind of processor"),
        (changed(16, 1), "object file"),
        (changed(64, 3), "dynamically linked"),
        (changed(39, 0xff), "cut short"),
    ] {
        assert!(wrapped("a", &content).unwrap_err().contains(words), "{words}");
    }
    assert!((0..68).all(|len| Machine::current().unwrap().check_static(&program()[..len]).is_err()));
}

#[test]
fn names_are_completed_as_the_kubelet_completes_them() {
    for (short, full) in [
        ("web:1.0", "docker.io/library/web:1.0"),
        ("me/my--web_1", "docker.io/me/my--web_1:latest"),
        ("index.docker.io/web", "docker.io/library/web:latest"),
        ("localhost:5000/web", "localhost:5000/web:latest"),
        (PAUSE, PAUSE),
    ] {
        assert_eq!(reference::normalise(short).unwrap(), full);
    }
    for name in ["", "Web", "web:", "web:-1", "a//b", "../a", "a b", "a..b", "web@sha256:00", "a.b:x/c"] {
        assert!(reference::normalise(name).is_err(), "{name}");
    }
}

#[test]
fn only_a_whole_image_archive_is_unpacked() {
    let image = wrapped("a", &program()).unwrap();
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(&image).unwrap();
    let gzipped = encoder.finish().unwrap();
    assert_eq!([&image, &gzipped].map(|it| converted("in", it, unpack).unwrap()), [&image[..]; 2]);
    for (content, words) in [
        (&program()[..], "pass --tag"),
        (b"", "not a tar"),
        (&image[..1000], "cut short"),
        (&gzipped[..gzipped.len() / 2], "cannot load"),
        (&layer("a", b"").unwrap(), "holds no image"),
    ] {
        assert!(converted("in", content, unpack).unwrap_err().contains(words), "{words}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn pause_ignores_its_children_and_sleeps_until_it_is_killed() {
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;
    const SIGKILL: i32 = 9;
    const SIGCHLD: i32 = 17;

    let (tag, _, layer) = opened(&pause().unwrap().archive);
    assert_eq!(tag, PAUSE);
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("pause");
    fs::write(&path, &layer["bin/pause"].1).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    let attempts = || (0..1000).inspect(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
    // Another test's fork can hold the file open for a moment.
    let mut child = attempts().find_map(|_| std::process::Command::new(&path).spawn().ok()).unwrap();
    let settled = attempts().any(|_| {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t")).unwrap();
        status.contains("State:\tS") && u64::from_str_radix(ignored, 16).unwrap() & 1 << (SIGCHLD - 1) != 0
    });
    child.kill().unwrap();
    assert_eq!((settled, child.wait().unwrap().signal()), (true, Some(SIGKILL)));
}

//! Container images that are made with no registry and no build tool, as archives that `ctr images import` reads.

mod archive;
mod elf;
mod reference;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde_json::json;
use tar::EntryType;
use tempfile::NamedTempFile;

pub use archive::Image;
use archive::header;
use elf::Machine;
pub use reference::normalise;

/// The sandbox image.
pub const PAUSE: &str = "localhost/plimsoll/pause:1";

/// A binary is wrapped in memory.
const MAX_BINARY_BYTES: u64 = 1 << 30;
const MAX_ARCHIVE_BYTES: u64 = 32 << 30;
/// The `nonroot` of distroless images. It is a number, so that the kubelet can check `runAsNonRoot`.
const NON_ROOT: &str = "65532:65532";
const BUSYBOX: &str = "busybox";
/// A fixed list, since asking the binary would mean running it on the host.
const APPLETS: &str = "ash awk base64 basename cat chmod chown cp cut date dd df dirname du echo env expr false find \
    free grep gzip head hostname httpd id ifconfig ip kill ln ls md5sum mkdir mktemp mount mv nc netstat nslookup ping \
    printf ps pwd readlink rm rmdir sed seq sh sha256sum sleep sort stat sync tail tar tee test timeout top touch tr \
    true uname uniq uptime vi watch wc wget which whoami xargs yes";

/// An image that runs the binary as `/bin/NAME`, as root and with a `/tmp`.
pub fn wrap(binary: &Path, tag: &str) -> Result<Image> {
    let (tag, machine) = (normalise(tag)?, Machine::current()?);
    let (name, program) = read_static(binary, machine)?;
    in_bin(name, &program, &tag, machine)
}

/// An image whose only file is the binary, as `/NAME`, run by a user who can write nothing.
pub fn unprivileged(binary: &Path, tag: &str) -> Result<Image> {
    let (tag, machine) = (normalise(tag)?, Machine::current()?);
    let (name, program) = read_static(binary, machine)?;
    let mut layer = tar::Builder::new(Vec::new());
    layer.append_data(&mut header(EntryType::Regular, 0o755, program.len()), name, &program[..])?;
    let execution = json!({ "Env": ["PATH=/"], "Entrypoint": [format!("/{name}")], "User": NON_ROOT });
    Ok(Image::new(layer.into_inner()?, execution, &tag, machine)?)
}

/// The image [`PAUSE`].
pub fn pause() -> Result<Image> {
    let machine = Machine::current()?;
    in_bin("pause", &machine.pause(), PAUSE, machine)
}

/// The binary's name and content.
fn read_static(binary: &Path, machine: Machine) -> Result<(&str, Vec<u8>)> {
    let read = || {
        let name = binary.file_name().and_then(|name| name.to_str()).context("its name is not UTF-8; rename it")?;
        let metadata = fs::metadata(binary)?;
        ensure!(metadata.is_file(), "it is not a file");
        ensure!(metadata.len() <= MAX_BINARY_BYTES, "it is larger than the limit of {} GiB", MAX_BINARY_BYTES >> 30);
        let program = fs::read(binary)?;
        machine.check_static(&program)?;
        Ok((name, program))
    };
    read().with_context(|| format!("cannot make an image of {}", binary.display()))
}

/// Writes the plain tar of an image archive, which may be gzipped.
pub fn unpack(archive: &Path, out: &Path) -> Result<()> {
    let unwritable = || format!("cannot write {}", out.display());
    let mut plain = NamedTempFile::new_in(out.parent().unwrap_or(Path::new("."))).with_context(unwritable)?;
    copy_plain(archive, plain.as_file_mut()).with_context(|| format!("cannot load {}", archive.display()))?;
    plain.persist(out).map(drop).with_context(unwritable)
}

fn copy_plain(archive: &Path, plain: &mut File) -> Result<()> {
    const CURE: &str = "make one with `docker save` or `podman save`";
    let (mut start, mut rest) = first_block(Box::new(BufReader::new(File::open(archive)?)))?;
    if start.starts_with(&[0x1f, 0x8b]) {
        (start, rest) = first_block(Box::new(MultiGzDecoder::new(io::Cursor::new(start).chain(rest))))?;
    }
    if start.starts_with(elf::MAGIC) {
        bail!("it is a program, not an image archive; to make an image of it, pass --tag NAME");
    }
    ensure!(start.get(257..262) == Some(b"ustar"), "it is not a tar or gzipped tar archive; {CURE}");
    plain.write_all(&start)?;
    let len = io::copy(&mut rest.take(MAX_ARCHIVE_BYTES), plain)?;
    ensure!(len < MAX_ARCHIVE_BYTES, "it is larger than the limit of {} GiB", MAX_ARCHIVE_BYTES >> 30);
    plain.rewind()?;
    let (mut has_index, len) = (false, len + start.len() as u64);
    for entry in tar::Archive::new(plain).entries_with_seek()? {
        let entry = entry.with_context(|| format!("it is damaged; {CURE}"))?;
        ensure!(entry.raw_file_position().saturating_add(entry.size()) <= len, "it is cut short; {CURE}");
        let path = entry.path_bytes();
        has_index |= matches!(path.strip_prefix(b"./").unwrap_or(&path), b"manifest.json" | b"index.json");
    }
    ensure!(has_index, "it holds no image, as it has no manifest.json or index.json; {CURE}");
    Ok(())
}

/// The first 512 bytes, which tell the format, and the rest.
fn first_block(mut reader: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    reader.by_ref().take(512).read_to_end(&mut start)?;
    Ok((start, reader))
}

fn in_bin(name: &str, program: &[u8], tag: &str, machine: Machine) -> Result<Image> {
    // As in the busybox image, so that a pod's `args` may name an applet.
    let (start, command) = if name == BUSYBOX { ("Cmd", "sh".into()) } else { ("Entrypoint", format!("/bin/{name}")) };
    Ok(Image::new(layer(name, program)?, json!({ "Env": ["PATH=/bin"], start: [command] }), tag, machine)?)
}

fn layer(name: &str, program: &[u8]) -> io::Result<Vec<u8>> {
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_data(&mut header(EntryType::Directory, 0o755, 0), "bin/", io::empty())?;
    tar.append_data(&mut header(EntryType::Regular, 0o755, program.len()), format!("bin/{name}"), program)?;
    for applet in APPLETS.split_whitespace().filter(|_| name == BUSYBOX) {
        tar.append_link(&mut header(EntryType::Symlink, 0o777, 0), format!("bin/{applet}"), BUSYBOX)?;
    }
    tar.append_data(&mut header(EntryType::Directory, 0o1777, 0), "tmp/", io::empty())?;
    tar.into_inner()
}

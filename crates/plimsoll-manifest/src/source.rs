//! Finds the files behind `-f`, and turns their bytes into text.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::limits::{MAX_FILE_BYTES, MAX_LOG_BYTES};
use crate::{Diagnostic, Origin, some_of};

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

pub(crate) struct Source {
    pub(crate) path: PathBuf,
    pub(crate) name: Arc<str>,
    /// It was found in a directory, so it may well not be a manifest.
    pub(crate) discovered: bool,
}

#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) sources: Vec<Source>,
    pub(crate) skipped_files: Vec<String>,
    pub(crate) skipped_directories: Vec<String>,
    pub(crate) problems: Vec<Diagnostic>,
}

impl Listing {
    pub(crate) fn add(&mut self, path: &Path, recursive: bool) {
        if path != Path::new("-") && path.is_dir() {
            self.add_directory(path, recursive);
        } else {
            self.sources.push(Source::new(path, false));
        }
    }

    pub(crate) fn directories_warning(&self) -> Option<Diagnostic> {
        let message = format!("skipped directories: {}", some_of(&self.skipped_directories, 8));
        (!self.skipped_directories.is_empty()).then(|| Diagnostic::warning(message).help("add -R to read them"))
    }

    fn add_directory(&mut self, directory: &Path, recursive: bool) {
        let name = directory.display().to_string();
        if let Some(file) = KUSTOMIZATIONS.iter().map(|file| directory.join(file)).find(|file| file.is_file()) {
            return self.problems.push(kustomization(&name).at(Source::new(&file, true).origin()));
        }
        let entries = fs::read_dir(directory).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut paths: Vec<PathBuf> = match entries {
            Ok(paths) => paths,
            Err(error) => return self.problems.push(unreadable(&name, &error)),
        };
        paths.sort();
        for path in paths {
            let extension = path.extension().and_then(|it| it.to_str()).map(str::to_ascii_lowercase);
            let hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            if !path.is_dir() {
                // A pipe or a device would block the run, and nobody means to plan one that lies in a folder.
                let special = path.exists() && !path.is_file();
                match extension.as_deref() {
                    Some("yaml" | "yml" | "json") if !special => self.sources.push(Source::new(&path, true)),
                    _ if hidden => {}
                    _ => self.skipped_files.push(path.display().to_string()),
                }
            } else if !recursive {
                self.skipped_directories.extend((!hidden).then(|| path.display().to_string()));
            } else if path.is_symlink() {
                self.skipped_files.push(path.display().to_string());
            } else if !path.ends_with(".git") {
                self.add_directory(&path, recursive);
            }
        }
    }
}

pub(crate) fn kustomization(directory: &str) -> Diagnostic {
    Diagnostic::error(format!("{directory} is a kustomization; its bases and patches are not objects to plan"))
        .help(format!("render it first: kubectl kustomize {directory} | plimsoll plan -f -"))
}

fn unreadable(name: &str, error: &io::Error) -> Diagnostic {
    let help = match error.kind() {
        _ if name.starts_with("http://") || name.starts_with("https://") => "download it first, or pipe it into `-f -`",
        io::ErrorKind::PermissionDenied => "check its permissions",
        _ => "check the path; give a file, a directory for `-f`, or `-` for standard input",
    };
    Diagnostic::error(format!("cannot read {name}: {error}")).help(help)
}

impl Source {
    pub(crate) fn new(path: &Path, discovered: bool) -> Self {
        let name = if path == Path::new("-") { "<stdin>".into() } else { path.display().to_string().into() };
        Self { path: path.to_owned(), name, discovered }
    }

    pub(crate) fn origin(&self) -> Origin {
        Origin { file: self.name.clone(), line: 0 }
    }

    pub(crate) fn text(&self) -> Result<String, Box<Diagnostic>> {
        self.read(encoding, MAX_FILE_BYTES, TOO_LARGE)
    }

    /// Windows' tools append UTF-16 to UTF-8, and leave marks out, so a log is read in whatever way gives its ASCII.
    pub(crate) fn log(&self) -> Result<String, Box<Diagnostic>> {
        let encoding = |start: &[u8]| match start {
            _ if start.starts_with(b"ElfFile") => Err(("is an event log", "save it as text in Event Viewer")),
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => encoding(start),
            _ => Ok(Encoding::Utf8),
        };
        let too_large = ("is larger than the limit of 256 MiB for a log", "keep its end, as with `tail`");
        Ok(self.read(encoding, MAX_LOG_BYTES, too_large)?.replace('\0', ""))
    }

    fn read(
        &self,
        encoding: fn(&[u8]) -> Result<Encoding, Refusal>,
        limit: u64,
        too_large: Refusal,
    ) -> Result<String, Box<Diagnostic>> {
        let unreadable = |error| Box::new(unreadable(&self.name, &error));
        let (mut reader, size): (Box<dyn Read>, u64) = if self.path == Path::new("-") {
            (Box::new(io::stdin().lock()), 0)
        } else {
            let file = fs::File::open(&self.path).map_err(unreadable)?;
            let size = file.metadata().map_err(unreadable)?.len();
            (Box::new(file), size)
        };
        let refuse = |(problem, help): Refusal| {
            Box::new(Diagnostic::error(format!("{} {problem}", self.name)).help(help).at(self.origin()))
        };
        if size > limit {
            return Err(refuse(too_large));
        }
        // The start alone tells the encoding, so an endless stream of the wrong thing is refused at once.
        let mut bytes = Vec::with_capacity(size as usize + 1);
        reader.by_ref().take(256).read_to_end(&mut bytes).map_err(unreadable)?;
        let encoding = encoding(&bytes).map_err(refuse)?;
        reader.take(limit).read_to_end(&mut bytes).map_err(unreadable)?;
        if bytes.len() as u64 > limit {
            return Err(refuse(too_large));
        }
        let text = decode(bytes, encoding);
        if text.len() as u64 > limit { Err(refuse(too_large)) } else { Ok(text) }
    }
}

type Refusal = (&'static str, &'static str);

const TOO_LARGE: Refusal =
    ("is larger than the limit of 4 GiB", "split it, for example into one file for each namespace");

#[derive(Clone, Copy)]
enum Encoding {
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

fn encoding(start: &[u8]) -> Result<Encoding, Refusal> {
    const RESAVE: &str = "save it as UTF-8";
    match start {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err(("is encoded as UTF-32", RESAVE)),
        [0xff, 0xfe, ..] => Ok(Encoding::Utf16(u16::from_le_bytes)),
        [0xfe, 0xff, ..] => Ok(Encoding::Utf16(u16::from_be_bytes)),
        [1..=127, 0, 1..=127, 0, ..] => Err(("looks like UTF-16 LE without a byte order mark", RESAVE)),
        [0, 1..=127, 0, 1..=127, ..] => Err(("looks like UTF-16 BE without a byte order mark", RESAVE)),
        [0x1f, 0x8b, ..] | [b'P', b'K', 3, 4, ..] => Err(("is compressed", "unpack it first")),
        _ if start.contains(&0) => Err(("is not text", "pass YAML or JSON")),
        _ => Ok(Encoding::Utf8),
    }
}

fn decode(bytes: Vec<u8>, encoding: Encoding) -> String {
    let mut text = match encoding {
        Encoding::Utf8 => {
            String::from_utf8(bytes).unwrap_or_else(|it| String::from_utf8_lossy(it.as_bytes()).into_owned())
        }
        Encoding::Utf16(unit) => char::decode_utf16(bytes.as_chunks::<2>().0.iter().map(|pair| unit(*pair)))
            .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect(),
    };
    if memchr::memchr(b'\n', text.as_bytes()).is_none() && text.contains('\r') {
        text = text.replace('\r', "\n");
    }
    // Files that were joined with `cat` keep their byte order marks.
    if memchr::memmem::find(text.as_bytes(), "\n\u{feff}".as_bytes()).is_some() {
        text = text.replace("\n\u{feff}", "\n");
    }
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    text
}

//! Finds the files behind `-f`, and reads their text.

use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::diagnostic::{Diagnostic, Origin};
use crate::encoding::{Encoding, Refusal};
use crate::limits::{MAX_FILE_BYTES, MAX_LOG_BYTES};
use plimsoll_model::some_of;

/// The path that stands for standard input.
const STDIN: &str = "-";
const KUSTOMIZATION_FILES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// How many bytes at the start of a file are looked at to tell its encoding.
const SNIFFED_BYTES: u64 = 256;

/// The files that some paths lead to, and those that were passed over on the way.
#[derive(Default)]
pub(crate) struct Listing {
    pub(crate) sources: Vec<Source>,
    pub(crate) skipped_files: Vec<String>,
    pub(crate) skipped_directories: Vec<String>,
    pub(crate) problems: Vec<Diagnostic>,
}

impl Listing {
    /// Adds a file, or the manifests in a directory.
    pub(crate) fn add(&mut self, path: &Path, recursive: bool) {
        if path != Path::new(STDIN) && path.is_dir() {
            self.add_directory(path, recursive);
        } else {
            self.sources.push(Source::given(path));
        }
    }

    /// Returns the warning for the directories that were passed over, if any were.
    pub(crate) fn directories_warning(&self) -> Option<Diagnostic> {
        if self.skipped_directories.is_empty() {
            return None;
        }
        let message = format!("skipped directories: {}", some_of(&self.skipped_directories, 8));
        Some(Diagnostic::warning(message).help("add -R to read them"))
    }

    fn add_directory(&mut self, directory: &Path, recursive: bool) {
        let name = directory.display().to_string();
        if let Some(file) = KUSTOMIZATION_FILES.iter().map(|file| directory.join(file)).find(|file| file.is_file()) {
            self.problems.push(kustomization_error(&name).at(Source::given(&file).origin()));
            return;
        }
        let paths = match sorted_entries(directory) {
            Ok(paths) => paths,
            Err(error) => {
                self.problems.push(unreadable(&name, &error));
                return;
            }
        };
        for path in paths {
            if path.is_dir() {
                self.add_subdirectory(&path, recursive);
            } else if is_manifest_file(&path) {
                self.sources.push(Source::new(&path, true));
            } else if !is_hidden(&path) {
                self.skipped_files.push(path.display().to_string());
            }
        }
    }

    fn add_subdirectory(&mut self, path: &Path, recursive: bool) {
        if !recursive {
            if !is_hidden(path) {
                self.skipped_directories.push(path.display().to_string());
            }
        } else if path.is_symlink() {
            // A link could lead back to a directory above it.
            self.skipped_files.push(path.display().to_string());
        } else if !path.ends_with(".git") {
            self.add_directory(path, recursive);
        }
    }
}

fn sorted_entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory)? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

fn is_manifest_file(path: &Path) -> bool {
    // A pipe or a device would block the run, and nobody means to plan one that lies in a folder.
    let is_special = path.exists() && !path.is_file();
    let extension = path.extension().and_then(|extension| extension.to_str()).map(str::to_ascii_lowercase);
    !is_special && matches!(extension.as_deref(), Some("yaml" | "yml" | "json"))
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

/// Returns the error for a directory that has to be rendered before it can be planned.
pub(crate) fn kustomization_error(directory: &str) -> Diagnostic {
    Diagnostic::error(format!("{directory} is a kustomization; its bases and patches are not objects to plan"))
        .help(format!("render it first: kubectl kustomize {directory} | plimsoll plan -f -"))
}

fn unreadable(name: &str, error: &io::Error) -> Diagnostic {
    let help = if name.starts_with("http://") || name.starts_with("https://") {
        "download it first, or pipe it into `-f -`"
    } else if error.kind() == io::ErrorKind::PermissionDenied {
        "check its permissions"
    } else {
        "check the path; give a file, a directory for `-f`, or `-` for standard input"
    };
    Diagnostic::error(format!("cannot read {name}: {error}")).help(help)
}

/// Resolves a path that is written in the file at `origin`, and so is relative to that file's directory.
pub(crate) fn relative_to(origin: &Origin, path: &Path) -> PathBuf {
    Path::new(&*origin.file).parent().unwrap_or(Path::new("")).join(path)
}

/// A file to read, or standard input.
pub(crate) struct Source {
    pub(crate) path: PathBuf,
    /// What messages call the file.
    pub(crate) name: Arc<str>,
    /// Whether the file was only found in a directory, and so may well not be a manifest.
    pub(crate) discovered: bool,
}

/// How one sort of file is read.
struct Format {
    detect_encoding: fn(&[u8]) -> Result<Encoding, Refusal>,
    max_bytes: u64,
    too_large: Refusal,
}

const MANIFEST: Format = Format {
    detect_encoding: Encoding::of_manifest,
    max_bytes: MAX_FILE_BYTES,
    too_large: Refusal {
        problem: "is larger than the limit of 4 GiB",
        help: "split it, for example into one file for each namespace",
    },
};

const LOG: Format = Format {
    detect_encoding: Encoding::of_log,
    max_bytes: MAX_LOG_BYTES,
    too_large: Refusal {
        problem: "is larger than the limit of 256 MiB for a log",
        help: "keep its end, as with `tail`",
    },
};

impl Source {
    pub(crate) fn new(path: &Path, discovered: bool) -> Self {
        let name = if path == Path::new(STDIN) { "<stdin>".into() } else { path.display().to_string().into() };
        Self { path: path.to_owned(), name, discovered }
    }

    /// Makes the source for a file that the user has named.
    pub(crate) fn given(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref(), false)
    }

    /// Makes the source for text under `key` in a ConfigMap of `file`. It serves only to name that text in messages.
    pub(crate) fn embedded(file: &str, key: &str) -> Self {
        Self::given(format!("{file} ({key})"))
    }

    /// Returns the place that stands for the file as a whole.
    pub(crate) fn origin(&self) -> Origin {
        Origin { file: self.name.clone(), line: 0 }
    }

    /// Reads the file as a manifest or other input of Plimsoll's.
    pub(crate) fn text(&self) -> Result<String, Box<Diagnostic>> {
        self.read(&MANIFEST)
    }

    /// Reads the file as a log. Windows' tools append UTF-16 to UTF-8, and dropping its zero bytes recovers the ASCII.
    pub(crate) fn log(&self) -> Result<String, Box<Diagnostic>> {
        Ok(self.read(&LOG)?.replace('\0', ""))
    }

    fn read(&self, format: &Format) -> Result<String, Box<Diagnostic>> {
        let unreadable = |error| Box::new(unreadable(&self.name, &error));
        let refused = |refusal: Refusal| {
            let error = Diagnostic::error(format!("{} {}", self.name, refusal.problem));
            Box::new(error.help(refusal.help).at(self.origin()))
        };
        let check_size =
            |n_bytes: u64| if n_bytes > format.max_bytes { Err(refused(format.too_large)) } else { Ok(()) };

        let (mut reader, expected_size) = self.open().map_err(unreadable)?;
        check_size(expected_size)?;
        // The start alone tells the encoding, so an endless stream of the wrong thing is refused at once.
        let mut bytes = Vec::with_capacity(expected_size as usize + 1);
        reader.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        let encoding = (format.detect_encoding)(&bytes).map_err(refused)?;
        reader.take(format.max_bytes).read_to_end(&mut bytes).map_err(unreadable)?;
        check_size(bytes.len() as u64)?;

        // Text can grow as it is decoded.
        let text = encoding.decode(bytes);
        check_size(text.len() as u64)?;
        Ok(text)
    }

    /// Returns a reader of the file, and the file's size, which is 0 where it is not known.
    fn open(&self) -> io::Result<(Box<dyn Read>, u64)> {
        if self.path == Path::new(STDIN) {
            return Ok((Box::new(io::stdin().lock()), 0));
        }
        let file = fs::File::open(&self.path)?;
        let size = file.metadata()?.len();
        Ok((Box::new(file), size))
    }
}

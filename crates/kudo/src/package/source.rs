//! Finds and reads a package's files, within limits and without leaving the package.
//!
//! An archive is unpacked in memory and stands for a folder at its own path, so `./cache` is
//! inside it and `../cache` is beside it.

use std::{
    collections::BTreeMap,
    fmt::Display,
    fs::{self, File},
    io::{self, Read},
    path::{Component, Path, PathBuf},
};

use flate2::read::MultiGzDecoder;

use super::PackageError;

pub(super) const OPERATOR_FILE: &str = "operator.yaml";
pub(super) const PARAMETERS_FILE: &str = "params.yaml";
pub(super) const TEMPLATES: &str = "templates";

/// Turns the bytes of a file into text.
pub type Decode = fn(&[u8]) -> io::Result<String>;

/// These two hold for a package and its dependencies together.
const MAX_ENTRIES: usize = 10_000;
const MAX_BYTES: u64 = 64 << 20;

pub(super) struct Files {
    pub(super) operator: String,
    pub(super) parameters: String,
    pub(super) templates: BTreeMap<String, String>,
}

pub(super) struct Source {
    decode: Decode,
    /// What archives hold. A link, or anything else that is not a plain file, has no content.
    unpacked: BTreeMap<PathBuf, Option<Vec<u8>>>,
    entries: usize,
    bytes_left: u64,
}

impl Source {
    pub(super) fn new(decode: Decode) -> Self {
        Self {
            decode,
            unpacked: BTreeMap::new(),
            entries: 0,
            bytes_left: MAX_BYTES,
        }
    }

    /// Where `relative` leads from the package at `root`.
    pub(super) fn resolve(&self, root: &Path, relative: &str) -> PathBuf {
        let mut path = root.to_owned();
        for part in Path::new(relative).components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if self.is_unpacked(&path) => drop(path.pop()),
                _ => path.push(part),
            }
        }
        path
    }

    pub(super) fn read(&mut self, root: &Path) -> Result<Files, PackageError> {
        let in_root = |error| PackageError::new(root, error);
        if !self.is_unpacked(&root.join(OPERATOR_FILE)) && !root.is_dir() {
            let archive = self.bytes(root, None).map_err(in_root)?;
            self.unpack(root, &archive).map_err(in_root)?;
        }
        let mut templates = BTreeMap::new();
        let folder = root.join(TEMPLATES);
        for path in self.list(&folder, root)? {
            let parts = path.strip_prefix(&folder).unwrap_or(&path).iter();
            let parts: Vec<_> = parts.map(|part| part.to_string_lossy()).collect();
            let is_hidden = parts.iter().any(|part| part.starts_with('.'));
            if !is_hidden && parts.last().is_some_and(|name| name.contains(".yaml")) {
                templates.insert(parts.join("/"), self.text(&path, root)?);
            }
        }
        Ok(Files {
            operator: self.text(&root.join(OPERATOR_FILE), root)?,
            parameters: self.text(&root.join(PARAMETERS_FILE), root)?,
            templates,
        })
    }

    fn is_unpacked(&self, path: &Path) -> bool {
        self.unpacked.keys().any(|file| file.starts_with(path)) && !path.is_dir()
    }

    /// The files below `folder`, which need not exist.
    fn list(&mut self, folder: &Path, root: &Path) -> Result<Vec<PathBuf>, PackageError> {
        let unpacked = self.unpacked.keys().filter(|it| it.starts_with(folder));
        let mut files: Vec<_> = unpacked.cloned().collect();
        let mut folders = Vec::from_iter(folder.is_dir().then(|| folder.to_owned()));
        while let Some(folder) = folders.pop() {
            let mut visit = || {
                confine(&folder, root)?;
                for entry in fs::read_dir(&folder)? {
                    self.count_entry()?;
                    let path = entry?.path();
                    if path.is_dir() {
                        folders.push(path);
                    } else {
                        files.push(path);
                    }
                }
                io::Result::Ok(())
            };
            visit().map_err(|error| PackageError::new(&folder, error))?;
        }
        Ok(files)
    }

    fn text(&mut self, path: &Path, root: &Path) -> Result<String, PackageError> {
        let bytes = self.bytes(path, Some(root));
        (bytes.and_then(|bytes| (self.decode)(&bytes))).map_err(|it| PackageError::new(path, it))
    }

    fn bytes(&mut self, path: &Path, root: Option<&Path>) -> io::Result<Vec<u8>> {
        let not_plain = || io::Error::other("it is not a plain file");
        if let Some(content) = self.unpacked.get(path) {
            return content.clone().ok_or_else(not_plain);
        }
        let metadata = fs::metadata(path).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => {
                io::Error::other("it does not exist")
            }
            _ => error,
        })?;
        if !metadata.is_file() {
            return Err(not_plain());
        }
        root.map_or(Ok(()), |root| confine(path, root))?;
        self.take(File::open(path)?)
    }

    fn take(&mut self, reader: impl Read) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = reader.take(self.bytes_left + 1).read_to_end(&mut bytes)?;
        self.bytes_left = self.bytes_left.checked_sub(read as u64).ok_or_else(|| {
            let problem = format!("the package is larger than {} MiB", MAX_BYTES >> 20);
            io::Error::new(io::ErrorKind::FileTooLarge, problem)
        })?;
        Ok(bytes)
    }

    fn count_entry(&mut self) -> io::Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            let problem = format!("the package has more than {MAX_ENTRIES} files");
            return Err(io::Error::other(problem));
        }
        Ok(())
    }

    /// Puts the archive's outermost folder with an `operator.yaml` at `root`.
    fn unpack(&mut self, root: &Path, archive: &[u8]) -> io::Result<()> {
        let tar = match self.take(MultiGzDecoder::new(archive)) {
            Err(error) if error.kind() == io::ErrorKind::FileTooLarge => return Err(error),
            tar => tar.map_err(not_an_archive)?,
        };
        let mut files = BTreeMap::new();
        for entry in tar::Archive::new(&*tar).entries().map_err(not_an_archive)? {
            let entry = entry.map_err(not_an_archive)?;
            self.count_entry()?;
            let kind = entry.header().entry_type();
            if !kind.is_dir() {
                let path = entry_path(&entry.path()?)?;
                let mut content = Vec::new();
                if kind.is_file() {
                    entry.take(MAX_BYTES).read_to_end(&mut content)?;
                }
                files.insert(path, kind.is_file().then_some(content));
            }
        }
        let top = top_folder(&files)?;
        for (path, content) in files {
            if let Ok(inside) = path.strip_prefix(&top) {
                self.unpacked.insert(root.join(inside), content);
            }
        }
        Ok(())
    }
}

fn not_an_archive(error: impl Display) -> io::Error {
    let problem = format!("it is neither a folder nor a whole .tgz archive ({error})");
    io::Error::other(problem)
}

/// A link could otherwise send any of the user's files to the cluster.
fn confine(path: &Path, root: &Path) -> io::Result<()> {
    if path.canonicalize()?.starts_with(root.canonicalize()?) {
        Ok(())
    } else {
        Err(io::Error::other("it is a link that leaves the package"))
    }
}

fn entry_path(path: &Path) -> io::Result<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    if !parts.clone().all(|it| matches!(it, Component::Normal(_))) {
        let problem = format!("the entry {} leaves the archive", path.display());
        return Err(io::Error::other(problem));
    }
    Ok(parts.collect())
}

fn top_folder<T>(files: &BTreeMap<PathBuf, T>) -> io::Result<PathBuf> {
    let manifests = files.keys().filter(|path| path.ends_with(OPERATOR_FILE));
    let mut folders: Vec<_> = manifests.filter_map(|path| path.parent()).collect();
    let depth = |folder: &Path| folder.iter().count();
    folders.sort_by_key(|folder| depth(folder));
    match folders[..] {
        [] => Err(io::Error::other(format!("it holds no {OPERATOR_FILE}"))),
        [first, second, ..] if depth(first) == depth(second) => Err(io::Error::other(format!(
            "it holds several packages, such as {} and {}",
            first.display(),
            second.display()
        ))),
        [top, ..] => Ok(top.to_owned()),
    }
}
